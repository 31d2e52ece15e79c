//! How the tiled route reads one operand, and how it reads again when a pass lost digits.
//!
//! The first pass subtracts one typical entry, which is enough for nearly all input. Its own sums
//! show when it was not, and then a remedy applies: centre the rows on medians, compute entries
//! more precisely, scale by a power of two, or subtract row and column means.

use std::borrow::Cow;
use std::ops::Range;

use super::sums::{Centring, Side, u_offsets};
use crate::error::{Error, Result};
use crate::exec::Grid;
use crate::gram::{Affine, Form, Gram, Margin, TileSpace, write_tiles};
use crate::kernel::Kernel;
use crate::matrix::{Matrix, Part};
use crate::scalar::{Precision, Real, binary_exponent, times_power_of_two};
use crate::simd::add_to;

/// Centring may cancel this factor of the sum of squares: four of the sixteen digits.
pub(super) const MAX_CANCELLATION: f64 = 1e4;
/// Computed entries may outweigh the centred ones by these factors, in squares. Their rounding
/// errors then stay below 1e-5 of the score, or 1e-12 in double precision.
const MAX_SINGLE_BULK: f64 = 1e4;
const MAX_DOUBLE_BULK: f64 = 1e8;
/// Those errors average out over the entries, so few entries are allowed less.
const SINGLE_BULK_PER_ENTRY: f64 = 8.0;
/// Sums of squares from which no later product overflows or underflows.
const SAFE_ENERGY: Range<f64> = 1e-100..1e100;
/// Below this, entries that underflowed in `f32` may have mattered.
const MIN_SINGLE_ENERGY: f64 = 1e-40;
/// With so few rows, and so many cycles an entry, a typical entry costs nearly as much as them all.
const FEW_ROWS: usize = 96;
const COSTLY_ENTRY: f64 = 16.0;

pub(super) struct Reading<'g> {
    pub gram: Cow<'g, Gram<'g>>,
    /// The rows of the whole operand. Blockwise, `gram` has only some of them.
    pub n: usize,
    /// Subtracted from the tiles by the loop that sums them.
    pub shift: f64,
    /// Applied to the tiles before that; absent on a first pass.
    pub affine: Option<Box<Affine>>,
    /// The power of two that `affine` takes out, once one has been chosen.
    pub exponent: Option<i32>,
    /// The noise level, once means have been subtracted.
    pub noise: Option<f64>,
}

impl<'g> Reading<'g> {
    pub fn new(mut gram: Cow<'g, Gram<'g>>) -> Result<Self> {
        // Products of centred rows lie around zero.
        let needs_shift = gram.n() > 1
            && !matches!(
                gram.form,
                Form::Computed { margin: Margin::MeanProduct | Margin::RoughProduct, .. }
            );
        if needs_shift && gram.n() <= FEW_ROWS && gram.cycles_per_entry() > COSTLY_ENTRY {
            gram.to_mut().remember()?;
        }
        let shift = if needs_shift { typical_entry(&gram)? } else { 0.0 };
        Ok(Self { n: gram.n(), gram, shift, affine: None, exponent: None, noise: None })
    }

    pub fn tile<'t>(
        &'t self,
        space: &'t mut TileSpace,
        rows: Range<usize>,
        cols: Range<usize>,
        part: Part,
    ) -> Result<Matrix<'t>> {
        self.gram.tile(space, rows, cols, part, self.affine.as_deref())
    }

    /// Fills in what `side` needs to know about this reading.
    pub fn describe(&self, side: &mut Side<'_>, centring: Centring, margins: bool) -> Result<()> {
        let exponent = self.exponent.unwrap_or(0);
        side.exponent = self.gram.exponent() + exponent;
        side.noise = self.noise.unwrap_or_else(|| self.noise_of(side, centring));
        if margins {
            let mut margin = match &self.gram.form {
                Form::Computed { pairwise, .. } => self.gram.margin(&pairwise.left)?,
                _ => vec![0.0; self.gram.n()],
            };
            let scale = times_power_of_two(1.0, -exponent);
            margin.iter_mut().for_each(|term| *term *= scale);
            side.row_margin = margin.iter().map(|term| term + self.total_shift()).collect();
            side.col_margin = margin;
            if let Some(affine) = &self.affine {
                add_to(&mut side.row_margin, &affine.row);
                add_to(&mut side.col_margin, &affine.col);
            }
        }
        Ok(())
    }

    fn total_shift(&self) -> f64 {
        self.shift + self.affine.as_ref().map_or(0.0, |affine| affine.shift)
    }

    /// About the sum of squares before the shift, given that after it.
    fn bulk(&self, energy: f64) -> f64 {
        energy + (self.n as f64 * self.total_shift()).powi(2)
    }

    /// The sum of squares that rounding to `f64` may leave of a pass that subtracted no means.
    fn noise_of(&self, side: &Side<'_>, centring: Centring) -> f64 {
        let energy = side.energy(centring);
        let rounded = if self.gram.rounding().is_some() { self.bulk(energy) } else { energy };
        (8.0 * f64::EPSILON).powi(2) * rounded
    }

    pub fn is_centred(&self) -> bool {
        self.noise.is_some()
    }

    /// Fails if centring took away so much that rounding hides the rest.
    pub fn ensure_resolved(&self, side: &Side<'_>, centring: Centring) -> Result<()> {
        if self.gram.rounding().is_none() || centring == Centring::None {
            return Ok(());
        }
        let sums = [side.norm(self.n, centring), side.noise];
        self.gram.ensure_resolved(self.n, sums, self.exponent.unwrap_or(0))
    }

    /// Writes the tiles as they are now read, in the operand's own units.
    pub fn write<T: Real>(self, out: &mut [T]) -> Result<()> {
        let (n, exponent) = (self.gram.n(), self.gram.exponent() + self.exponent.unwrap_or(0));
        let affine = self
            .affine
            .map(|affine| Affine { after: times_power_of_two(1.0, exponent), ..*affine });
        write_tiles(&self.gram, (n, n), false, affine.as_ref(), out)
    }

    /// Changes the reading if `side`, its outcome, cannot be trusted. Returns whether it did.
    pub fn improve(&mut self, side: &Side<'_>, centring: Centring) -> Result<bool> {
        if let Form::Computed { pairwise, margin: Margin::RoughProduct, .. } = &self.gram.form {
            // Whatever is amiss, the first remedy is to check and centre all the rows.
            let x = pairwise.left.data;
            let is_amiss = self.improve_by(side, centring, |_| Ok(Some(1.0)))?;
            if is_amiss {
                *self = Self::new(Cow::Owned(Gram::samples(x, &Kernel::Linear)?))?;
            }
            return Ok(is_amiss);
        }
        if centring == Centring::Unbiased
            && !self.is_centred()
            && side.energy(centring) > MAX_CANCELLATION * side.norm(self.n, centring)
            && let Some(gram) = self.gram.about_medians()
        {
            *self = Self::new(Cow::Owned(gram))?;
            return Ok(true);
        }
        self.improve_by(side, centring, |gram| largest_entry(gram, centring != Centring::Unbiased))
    }

    /// Likewise, where `largest` stands for [`largest_entry`] of the whole operand.
    pub fn improve_by(
        &mut self,
        side: &Side<'_>,
        centring: Centring,
        largest: impl FnOnce(&Gram<'_>) -> Result<Option<f64>>,
    ) -> Result<bool> {
        if self.is_centred() {
            return Ok(false);
        }
        let (energy, norm) = (side.energy(centring), side.norm(self.n, centring));
        let bulk = self.bulk(energy);
        let rounded_away = match self.gram.rounding() {
            Some(Precision::Single) => {
                let most = MAX_SINGLE_BULK.min(SINGLE_BULK_PER_ENTRY * (self.n as f64).powi(2));
                !(bulk <= most * norm && (MIN_SINGLE_ENERGY..f64::INFINITY).contains(&bulk))
            }
            Some(Precision::Double) => bulk > MAX_DOUBLE_BULK * norm,
            None => false,
        };
        if rounded_away && self.sharpen()? {
            return Ok(true);
        }
        if !SAFE_ENERGY.contains(&bulk) && self.exponent.is_none() {
            return self.rescale(largest(&self.gram)?);
        }
        if energy > MAX_CANCELLATION * norm {
            self.subtract_means(side, centring);
            return Ok(true);
        }
        Ok(false)
    }

    /// Computes entries in `f64` and, where they crowd around the profile's value at zero, without it.
    fn sharpen(&mut self) -> Result<bool> {
        let typical = times_power_of_two(self.total_shift(), self.exponent.unwrap_or(0));
        let mut gram = Gram::clone(&self.gram);
        let Form::Computed { pairwise, .. } = &mut gram.form else { return Ok(false) };
        let relative =
            pairwise.relative || (typical - pairwise.profile.at_zero()).abs() < typical.abs() / 2.0;
        if (pairwise.precision, pairwise.relative) == (Precision::Double, relative) {
            return Ok(false);
        }
        (pairwise.precision, pairwise.relative) = (Precision::Double, relative);
        *self = Self { n: self.n, ..Self::new(Cow::Owned(gram))? };
        Ok(true)
    }

    /// Brings the largest entry near 1. This is also where a NaN or an infinity is reported.
    fn rescale(&mut self, largest: Option<f64>) -> Result<bool> {
        let Some(largest) = largest else {
            self.gram.ensure_finite()?;
            return Err(Error::Numerical(format!(
                "the kernel values of {} overflow float64; rescale the data",
                self.gram.name
            )));
        };
        let exponent = binary_exponent(largest);
        self.exponent = Some(exponent);
        if largest > 0.0 {
            let (n, before) = (self.n, times_power_of_two(1.0, -exponent));
            self.affine = Some(Box::new(Affine {
                before,
                shift: self.shift * before,
                ..Affine::identity((n, n))
            }));
            self.shift = 0.0;
        }
        Ok(largest > 0.0)
    }

    /// Makes the tiles those of the centred matrix, from the sums of a pass that subtracted no means.
    pub fn subtract_means(&mut self, side: &Side<'_>, centring: Centring) {
        let size = self.n;
        let n = size as f64;
        self.noise = Some(self.noise_of(side, centring));
        let mut affine =
            self.affine.take().unwrap_or_else(|| Affine::identity((size, size)).into());
        affine.shift += std::mem::take(&mut self.shift);
        for (means, lines) in [(&mut affine.row, &side.rows), (&mut affine.col, &side.cols)] {
            *means = if centring == Centring::Unbiased {
                u_offsets(lines, n)
            } else {
                let half = side.total() / (2.0 * n * n);
                lines
                    .iter()
                    .zip(&side.diagonal)
                    .map(|(line, own)| (line + own) / n - half)
                    .collect()
            };
        }
        self.affine = Some(affine);
    }
}

/// About the median of a few entries off the diagonal. Being an entry, it cancels a constant matrix exactly.
fn typical_entry(gram: &Gram<'_>) -> Result<f64> {
    let n = gram.n();
    let (mut space, size) = (TileSpace::default(), (n / 2).min(3));
    let corner = gram.tile(&mut space, 0..size, n - size..n, Part::Whole, None)?;
    let median = |[a, b, c]: [f64; 3]| a.min(b).max(a.max(b).min(c));
    Ok(median(
        [0, 1, 2].map(|row| {
            median([0, 1, 2].map(|col| corner.get(row.min(size - 1), col.min(size - 1))))
        }),
    ))
}

/// The largest magnitude in the tiles, or `None` if one of them is not finite.
pub(super) fn largest_entry(gram: &Gram<'_>, with_diagonal: bool) -> Result<Option<f64>> {
    let (n, side) = (gram.n(), gram.tile_side());
    let grid = Grid::full((n, n), (side, side), gram.cycles_per_entry() + 2.0);
    // The bits of magnitudes sort as the magnitudes do, with infinity and NaN last.
    let mut largest = 0;
    grid.job().fold(
        |space, task| {
            let (mut largest, (rows, tiles)) = (0, grid.task(task));
            for cols in tiles {
                let tile = gram.tile(space, rows.clone(), cols.clone(), Part::Whole, None)?;
                for (i, j) in (0..tile.rows).flat_map(|i| (0..tile.cols).map(move |j| (i, j))) {
                    let entry = tile.get(i, j);
                    if with_diagonal || rows.start + i != cols.start + j || !entry.is_finite() {
                        largest = entry.abs().to_bits().max(largest);
                    }
                }
            }
            Ok(largest)
        },
        |_, part| largest = largest.max(part),
    )?;
    Ok(Some(f64::from_bits(largest)).filter(|largest| largest.is_finite()))
}
