//! The shape of one centred kernel matrix, as the spectral null needs it.

use super::saddlepoint::Term;
use crate::alignment::{Observed, Outline};
use crate::error::{Error, Result};
use crate::features::{Features, spread_rows};
use crate::gram::{Factor, Gram, TileSpace};
use crate::linalg::symmetric_eigenvalues;
use crate::lowrank::Reduced;
use crate::matrix::Matrix;
use crate::moments::{Columns, co_moments};
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::{add_up, dot, sum, vectorize};

/// Up to this many features or classes, all eigenvalues are computed.
const MAX_WHOLE_RANK: usize = 512;
/// So they are for a kernel of up to this many samples.
const MAX_WHOLE_ROWS: usize = 100;
/// Otherwise a Nyström factor of this rank gives the leading ones.
const SKETCH_RANK: usize = 64;
/// Eigenvalues beyond these are lumped together.
const LEADING: usize = 32;
/// A sketch that leaves less of the trace than this share of the norm has all eigenvalues that matter:
/// their errors add up to no more.
const SLIGHT_REST: f64 = 0.01;
/// The rows from which third moments are estimated.
pub(super) const SAMPLE_ROWS: usize = 512;
/// A sample whose mean square is below this share of the whole matrix's has missed rare entries.
const FAIR_SHARE: f64 = 0.8;
/// A side is nearly one feature if its leading eigenvalue is this share of the norm.
const DOMINANT: f64 = 0.9;
/// Such a feature moves in steps if its square has up to this many values.
const FEW_VALUES: usize = 3;

#[derive(Clone)]
pub(crate) struct Spectrum {
    /// Positive eigenvalues of the U-centred matrix, scaled to norm 1, with their multiplicities.
    pub(super) terms: Vec<Term>,
    /// Bounds, until they are measured.
    pub(super) entries: Moments,
    /// The variance of the diagonal, over that of the other entries. For one feature, its kurtosis less 1.
    pub(super) row_variance: f64,
    /// For nearly one feature with few values, their spacing in standard deviations; else 0.
    pub(super) step: f64,
    estimates: Option<Moments>,
}

/// The standardised moments of the entries off the diagonal, in absolute value.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    pub skewness: f64,
    pub kurtosis: f64,
}

impl Spectrum {
    /// `None` for an indefinite matrix, whose negative eigenvalues a sketch cannot find.
    pub fn of(gram: &Gram<'_>, outline: &Outline) -> Result<Option<Self>> {
        let (n, norm) = (outline.n as f64, outline.unbiased_norm.sqrt());
        let row_variance = n * outline.diagonal_variation / outline.unbiased_norm;
        // No entry of a positive semi-definite matrix exceeds the geometric mean of two on its diagonal.
        let mean_square = (outline.trace / norm).powi(2) + row_variance;
        let entries = Moments { skewness: mean_square, kurtosis: mean_square * mean_square };
        let mut spectrum =
            Self { terms: Vec::new(), entries, row_variance, step: 0.0, estimates: None };
        // U-centring lowers every eigenvalue by the mean of the diagonal.
        let scaled = |(values, exponent): (Vec<f64>, i32)| {
            let scale = |value| {
                (times_power_of_two(value, exponent - outline.exponent) - outline.trace / (n - 1.0))
                    / norm
            };
            values
                .into_iter()
                .rev()
                .map(scale)
                .take_while(|&value| value > 1e-6)
                .collect::<Vec<f64>>()
        };
        let powers =
            |values: &[f64], power| values.iter().map(|value| value.powi(power)).sum::<f64>();

        let (found, is_whole) = match (&outline.eigenvalues, gram.factor()) {
            (Some(known), _) => ((known.clone(), outline.exponent), true),
            (_, Some(factor)) if factor.width() <= MAX_WHOLE_RANK => {
                ((eigenvalues(factor)?, gram.exponent()), true)
            }
            _ if gram.samples_read().is_some() && outline.n <= MAX_WHOLE_ROWS => {
                ((centred_eigenvalues(gram)?, gram.exponent()), true)
            }
            _ => {
                let Some((values, power)) = sketched_eigenvalues(gram)? else { return Ok(None) };
                let seen = times_power_of_two(sum(&values), power - outline.exponent);
                // A stored matrix may be indefinite, and then the trace bounds nothing.
                let is_whole = gram.stored().is_none() && outline.trace - seen < SLIGHT_REST * norm;
                ((values, power), is_whole)
            }
        };
        let mut leading = scaled(found);
        let rest = leading.split_off(LEADING.min(leading.len()));
        let (rest_squares, rest_cubes) = if is_whole {
            // The entries keep their bounds, which err toward larger p-values.
            (powers(&rest, 2), powers(&rest, 3))
        } else {
            let mut entries = Vec::with_capacity(gram.n().min(SAMPLE_ROWS).pow(2));
            let keep = |row: &[f64]| entries.extend_from_slice(row);
            spectrum.entries = *spectrum.estimates.insert(Sample::of(gram, keep)?.moments(outline));
            (1.0 - powers(&leading, 2), cubed_eigenvalues(&entries)? - powers(&leading, 3))
        };
        spectrum.terms.extend(leading.iter().map(|&weight| Term { weight, degrees: 1.0 }));
        if rest_squares > 0.0 && rest_cubes > 0.0 {
            // Equal eigenvalues with the same sums of squares and of cubes.
            let weight = (rest_cubes / rest_squares).min(rest_squares.sqrt());
            spectrum.terms.push(Term { weight, degrees: rest_squares / (weight * weight) });
        }
        let excess = (powers(&leading, 2) + rest_squares.max(0.0)).sqrt().max(1.0);
        spectrum.terms.iter_mut().for_each(|term| term.weight /= excess);
        if spectrum.leading() > DOMINANT {
            spectrum.step = step(outline);
        }
        Ok(Some(spectrum))
    }

    /// For a side that meets many others. `None` if U-centring leaves nothing of it, or it is indefinite.
    pub fn prepared(gram: &Gram<'_>) -> Result<Option<Self>> {
        let observed = match Observed::factored(gram, gram, true, true)? {
            Some(observed) => observed,
            None => Observed::tiled(gram, gram, true)?.0,
        };
        let Some([outline, _]) = observed.outlines.as_ref().filter(|_| observed.scale() > 0.0)
        else {
            return Ok(None);
        };
        let Some(mut spectrum) = Self::of(gram, outline)? else { return Ok(None) };
        spectrum.estimate(gram, outline)?;
        Ok(Some(spectrum))
    }

    /// The largest eigenvalue.
    pub fn leading(&self) -> f64 {
        self.terms.first().map_or(0.0, |term| term.weight)
    }

    /// Replaces the bounds by estimates.
    pub fn measure_entries(&mut self, gram: &Gram<'_>, outline: &Outline) -> Result<()> {
        self.entries = self.estimate(gram, outline)?;
        Ok(())
    }

    fn estimate(&mut self, gram: &Gram<'_>, outline: &Outline) -> Result<Moments> {
        match self.estimates {
            Some(known) => Ok(known),
            None => Ok(*self.estimates.insert(Sample::of(gram, |_| ())?.moments(outline))),
        }
    }
}

/// The diagonal holds the squares of a lone feature, and the two values nearest 0 lie either side of it.
fn step(outline: &Outline) -> f64 {
    let mean = outline.trace / outline.n as f64;
    let mut values = first_values(&outline.diagonal, mean);
    if values.len() > FEW_VALUES {
        return 0.0;
    }
    values.sort_by(f64::total_cmp);
    values.iter().cycle().take(2).map(|entry| (1.0 + entry / mean).max(0.0).sqrt()).sum()
}

/// The distinct entries of a diagonal that had this `mean`, until there are more than a few.
pub(super) fn first_values(diagonal: &[f64], mean: f64) -> Vec<f64> {
    let mut values: Vec<f64> = Vec::new();
    for &entry in diagonal {
        if values.iter().all(|seen| (seen - entry).abs() > 1e-5 * mean) {
            values.push(entry);
        }
        if values.len() > FEW_VALUES {
            break;
        }
    }
    values
}

/// Those of AᵀA, ascending.
fn eigenvalues(factor: Factor<'_>) -> Result<Vec<f64>> {
    let matrix = match factor {
        Factor::Features(features) => column_products(features, Precision::Double)?,
        Factor::Classes { labels, gap } => {
            let (n, counts) =
                (labels.codes().len() as f64, labels.counts().iter().map(|&count| count as f64));
            let row = |(i, a)| {
                counts.clone().enumerate().map(move |(j, b)| gap * a * (f64::from(i == j) - b / n))
            };
            counts.clone().enumerate().flat_map(row).collect()
        }
    };
    symmetric_eigenvalues(&matrix, factor.width())
}

/// Those of HKH, ascending, without the operand's power of two.
fn centred_eigenvalues(gram: &Gram<'_>) -> Result<Vec<f64>> {
    let mut entries = vec![0.0; gram.n() * gram.n()];
    gram.clone().times_power_of_two(-gram.exponent()).write_centered(&mut entries)?;
    symmetric_eigenvalues(&entries, gram.n())
}

/// The upper triangle of ZᵀZ.
fn column_products(features: &Features<'_>, precision: Precision) -> Result<Vec<f64>> {
    let columns = [Columns { features, range: 0..features.cols() }];
    Ok(co_moments(&columns, &[(0, 0)], precision)?.remove(0))
}

/// Lower bounds on the leading eigenvalues, with their power of two. `None` for an indefinite matrix.
fn sketched_eigenvalues(gram: &Gram<'_>) -> Result<Option<(Vec<f64>, i32)>> {
    let mut reduced = Reduced::new(gram.clone());
    match reduced.approximate_by_nystrom(SKETCH_RANK, 0) {
        Err(Error::InvalidInput(_)) => return Ok(None),
        outcome => outcome?,
    }
    let sketch = reduced.gram()?;
    Ok(Some((eigenvalues(sketch.factor().expect("features are a factor"))?, sketch.exponent())))
}

/// Of the entries of a U-centred matrix.
fn root_mean_square(squared_norm: f64, n: usize) -> f64 {
    (squared_norm / (n as f64 * (n as f64 - 3.0))).sqrt()
}

/// The U-centred matrix of some rows, scaled to norm 1.
struct Sample {
    /// The sums of those powers of its entries.
    cubes: f64,
    fourths: f64,
    size: usize,
    /// The root mean square of the entries before scaling, and its power of two.
    spread: (f64, i32),
}

impl Sample {
    /// `visit` sees each row of the matrix, unless it is zero.
    fn of(gram: &Gram<'_>, mut visit: impl FnMut(&[f64])) -> Result<Self> {
        let size = gram.n().min(SAMPLE_ROWS);
        let rows = spread_rows(size, gram.n());
        let ((gram, power), mut space) = (gram.clone().standardised(), TileSpace::default());
        let excerpt = gram.excerpt(&rows, Some(&rows))?;
        let block = Gram::dense(excerpt.tile(&mut space, 0..size)?)?;
        let (observed, [centred, _]) = Observed::tiled(&block, &block, true)?;
        let spread = (root_mean_square(observed.norms[0], size), centred.exponent() + power);
        let mut sample = Self { cubes: 0.0, fourths: 0.0, size, spread };
        let scale = observed.norms[0].sqrt().recip();
        if !scale.is_finite() {
            return Ok(sample);
        }
        // Row by row, since screening does this for every column and fresh pages are slow.
        let mut row_space = TileSpace::default();
        let mut entries = vec![0.0; size];
        for row in 0..size {
            let values = centred.tile(&mut row_space, row..row + 1, 0..size)?.0;
            let [cubes, fourths] = vectorize!(simd => {
                entries.iter_mut().zip(values).for_each(|(entry, value)| *entry = value * scale);
                entries[row] = 0.0;
                add_up(simd, [&entries], #[inline(always)] |[k]| [k * k * k, (k * k) * (k * k)])
            });
            (sample.cubes, sample.fourths) = (sample.cubes + cubes, sample.fourths + fourths);
            visit(&entries);
        }
        Ok(sample)
    }

    fn moments(&self, whole: &Outline) -> Moments {
        let (size, n) = (self.size as f64, whole.n);
        // What the sample has missed is taken to lie in entries as large as any can be.
        let spread = root_mean_square(whole.unbiased_norm, n);
        let seen = times_power_of_two(self.spread.0 / spread, self.spread.1 - whole.exponent);
        let missed = (1.0 - seen * seen / FAIR_SHARE).max(0.0);
        let peak =
            (whole.diagonal.iter().copied().fold(0.0, f64::max) + whole.trace / n as f64) / spread;
        Moments {
            skewness: (size * self.cubes).abs() + missed * peak,
            kurtosis: size * size * self.fourths + missed * peak * peak,
        }
    }
}

/// tr(K³), from all the entries of K or from none. Single precision errs far less than sampling does.
fn cubed_eigenvalues(entries: &[f64]) -> Result<f64> {
    let size @ 1.. = entries.len().isqrt() else { return Ok(0.0) };
    let rows = Features::raw(Matrix::row_major(entries, size, size)?);
    Ok(2.0 * dot(&column_products(&rows, Precision::Single)?, entries))
}
