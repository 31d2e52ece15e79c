//! The tiled route over pairs of blocks. All blocks are read alike, and read again by the same
//! rules as in memory when a pass lost digits.

use std::borrow::Cow;

use super::{BlockSummary, Score};
use crate::alignment::accumulate::Totals;
use crate::alignment::partial::Extras;
use crate::alignment::reading::{Reading, largest_entry};
use crate::alignment::sums::{Side, Sums};
use crate::alignment::{ensure_pair, tiled};
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Grid;
use crate::gram::{Affine, Form, Gram};
use crate::kernel::{Bandwidth, Kernel, Recipe};
use crate::matrix::Matrix;
use crate::scalar::Precision;
use crate::simd::add_to;

/// How every block of one variable is read.
#[derive(Debug, Clone, PartialEq)]
pub struct BlockReading {
    /// Compute entries in `f64`, whatever the data's type.
    pub double: bool,
    /// Leave out the kernel's value at distance zero.
    pub relative: bool,
    /// Subtracted from each entry as it is summed.
    pub shift: f64,
    /// The power of two taken out of the entries, once one has been chosen.
    pub exponent: Option<i32>,
    /// The factor and the shift that entries get first.
    pub affine: Option<(f64, f64)>,
    /// The noise level, once means are subtracted.
    pub noise: Option<f64>,
    /// With `affine`, what is subtracted for each row at hand.
    pub means: Vec<f64>,
}

/// Some rows of one variable.
#[derive(Debug, Clone)]
pub struct Part<'a> {
    /// The rows.
    pub rows: Matrix<'a>,
    /// Its bandwidth must be given in numbers.
    pub kernel: &'a Kernel,
    /// That of all rows.
    pub summary: BlockSummary,
    /// `None` to choose one from these rows.
    pub reading: Option<BlockReading>,
}

/// Sums over tiles of both kernel matrices. Those of different tiles add up, row by row.
#[derive(Debug, Clone, PartialEq)]
pub struct TileSums {
    /// ⟨K, L⟩, ‖K‖² and ‖L‖² off the diagonal.
    pub totals: [f64; 3],
    /// For each row: its sum in K without the diagonal, its diagonal entry, and the same for L.
    pub lines: [Vec<f64>; 4],
}

/// What the sums of a whole pass lead to.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// The score.
    Settled(f64),
    /// The pass lost digits: make another with these readings, whose means are those of all rows.
    Again(Box<[BlockReading; 2]>),
}

impl BlockReading {
    fn of(reading: Reading<'_>) -> Self {
        let Reading { gram, shift, affine, exponent, noise, .. } = reading;
        Self {
            double: gram.rounding() == Some(Precision::Double),
            relative: matches!(&gram.form, Form::Computed { pairwise, .. } if pairwise.relative),
            shift,
            exponent,
            affine: affine.as_ref().map(|affine| (affine.before, affine.shift)),
            noise,
            means: affine.map(|affine| affine.row).unwrap_or_default(),
        }
    }
}

impl<'a> Part<'a> {
    /// A reading for the first pass.
    pub fn first_reading(&self) -> Result<BlockReading> {
        self.read(self.rows.rows).map(BlockReading::of)
    }

    /// The largest magnitude among the entries between these rows, or infinity.
    pub fn largest_entry(&self, score: Score) -> Result<f64> {
        let gram = self.read(self.rows.rows)?.gram;
        Ok(largest_entry(&gram, !score.unbiased)?.unwrap_or(f64::INFINITY))
    }

    /// `at_hand` is the number of rows that have means.
    fn read(&self, at_hand: usize) -> Result<Reading<'a>> {
        if matches!(self.kernel.recipe()?, Recipe::Radial { bandwidth: Bandwidth::Median, .. }) {
            let message = "all blocks need the same bandwidth; give it as a number";
            return Err(Error::InvalidInput(message.into()));
        }
        self.rows.ensure_not_empty()?;
        self.summary.ensure_width(self.rows.cols)?;
        let (mut gram, n) =
            (Gram::part(self.rows, self.kernel, &self.summary.columns)?, self.summary.rows);
        let Some(&BlockReading { double, relative, shift, exponent, affine, noise, ref means }) =
            self.reading.as_ref()
        else {
            return Ok(Reading { n, ..Reading::new(Cow::Owned(gram))? });
        };
        if let Form::Computed { pairwise, .. } = &mut gram.form {
            pairwise.relative = relative;
        }
        let gram = gram.in_precision(if double { Precision::Double } else { Precision::Single });
        if affine.is_some() {
            ensure_equal(at_hand, means.len(), || "each row needs a mean".into())?;
        }
        let affine = affine.map(|(before, shift)| Affine {
            before,
            shift,
            row: means.clone(),
            col: means.clone(),
            after: 1.0,
        });
        Ok(Reading {
            gram: Cow::Owned(gram),
            n,
            shift,
            affine: affine.map(Box::new),
            exponent,
            noise,
        })
    }
}

impl TileSums {
    /// Of one block with itself; or, with `split`, of two stacked blocks with each other, both ways.
    pub fn of(parts: &[Part<'_>; 2], split: Option<usize>) -> Result<Self> {
        let size = parts[0].rows.rows;
        let [a, b] = [parts[0].read(size)?, parts[1].read(size)?];
        ensure_pair(&a.gram, &b.gram, false)?;
        let grid = match split {
            None => tiled::grid(&a.gram, &b.gram),
            Some(split) if (1..size).contains(&split) => {
                let side = a.gram.tile_side().max(b.gram.tile_side());
                let cycles = a.gram.cycles_per_entry() + b.gram.cycles_per_entry();
                Grid::corner(split, size, side, cycles)
            }
            Some(_) => return Err(Error::InvalidInput("a block is empty".into())),
        };
        let ([mut k, mut l], Totals { cross, .. }) =
            tiled::pass_over(grid, [&a, &b], Extras::default(), [""; 2])?;
        let mut totals = [cross, k.square, l.square];
        if split.is_some() {
            // The columns of the corner are the rows of its mirror image.
            add_to(&mut k.rows, &k.cols);
            add_to(&mut l.rows, &l.cols);
            totals = totals.map(|total| 2.0 * total);
        }
        Ok(Self { totals, lines: [k.rows, k.diagonal, l.rows, l.diagonal] })
    }

    /// Judges the sums of a whole pass. `parts` hold any few rows, with the readings of that pass.
    /// On the rare occasion that it is needed, `largest` gives [`Part::largest_entry`] of all rows
    /// of a variable.
    pub fn verdict(
        self,
        parts: &[Part<'_>; 2],
        score: Score,
        mut largest: impl FnMut(usize) -> Result<f64>,
    ) -> Result<Verdict> {
        let n = parts[0].summary.rows;
        score.check(n)?;
        for lines in &self.lines {
            ensure_equal(n, lines.len(), || "each row needs its sums".into())?;
        }
        let Self { totals: [cross, squares @ ..], lines: [k_rows, k_own, l_rows, l_own] } = self;
        let side = |index: usize, rows: Vec<f64>, diagonal| Side {
            name: parts[index].rows.name,
            square: squares[index],
            cols: rows.clone(),
            rows,
            diagonal,
            ..Side::default()
        };
        let mut sums = Sums { n, cross, sides: [side(0, k_rows, k_own), side(1, l_rows, l_own)] };
        let (mut readings, mut improved) = ([parts[0].read(n)?, parts[1].read(n)?], false);
        for (index, (reading, side)) in readings.iter_mut().zip(&mut sums.sides).enumerate() {
            reading.describe(side, score.centring(), false)?;
            improved |= reading.improve_by(side, score.centring(), |_| {
                Ok(Some(largest(index)?).filter(|largest| largest.is_finite()))
            })?;
        }
        if improved {
            return Ok(Verdict::Again(Box::new(readings.map(BlockReading::of))));
        }
        for (reading, side) in readings.iter().zip(&sums.sides) {
            reading.ensure_resolved(side, score.centring())?;
        }
        score.of(&sums.products(score.centring())).map(Verdict::Settled)
    }
}
