//! The shape of one centred kernel matrix, as the spectral null needs it.

use super::saddlepoint::Term;
use crate::alignment::{Observed, Outline};
use crate::error::{Error, Result};
use crate::features::Features;
use crate::gram::{Factor, Gram, TileSpace};
use crate::kernel::spread_index;
use crate::labels::Labels;
use crate::linalg::symmetric_eigen;
use crate::lowrank::Reduced;
use crate::matrix::Matrix;
use crate::moments::{Columns, co_moments};
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::dot;

/// Up to this many features or classes, all eigenvalues are computed.
const MAX_WHOLE_RANK: usize = 512;
/// Otherwise a Nyström factor of this rank gives the leading ones.
const SKETCH_RANK: usize = 96;
/// Eigenvalues beyond these are lumped together.
const LEADING: usize = 32;
/// The rows from which third moments are estimated.
const SAMPLE_ROWS: usize = 512;

#[derive(Clone)]
pub(crate) struct Spectrum {
    /// Positive eigenvalues of the U-centred matrix, scaled to norm 1, with their multiplicities.
    pub(super) terms: Vec<Term>,
    /// The skewness of the entries off the diagonal, or a bound on it.
    pub entry_skewness: f64,
    measured: bool,
}

impl Spectrum {
    pub fn of(gram: &Gram<'_>, outline: &Outline) -> Result<Self> {
        let (n, norm) = (gram.n() as f64, outline.unbiased_norm.sqrt());
        // No entry of a positive semi-definite matrix exceeds the geometric mean of two on its diagonal.
        let entry_skewness =
            outline.trace / norm * (1.0 + n * outline.diagonal_variation() / outline.trace.powi(2));
        let mut spectrum = Self { terms: Vec::new(), entry_skewness, measured: false };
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

        let (mut leading, rest_squares, rest_cubes);
        if let Some(factor) = gram.factor().filter(|factor| factor.width() <= MAX_WHOLE_RANK) {
            leading = scaled((eigenvalues(factor)?, gram.exponent()));
            let rest = leading.split_off(LEADING.min(leading.len()));
            (rest_squares, rest_cubes) = (powers(&rest, 2), powers(&rest, 3));
        } else {
            leading = scaled(sketched_eigenvalues(gram)?);
            leading.truncate(LEADING);
            let sample = Sample::of(gram)?;
            (spectrum.entry_skewness, spectrum.measured) = (sample.entry_skewness(), true);
            (rest_squares, rest_cubes) =
                (1.0 - powers(&leading, 2), sample.cubed_eigenvalues()? - powers(&leading, 3));
        }
        spectrum.terms.extend(leading.iter().map(|&weight| Term { weight, degrees: 1.0 }));
        if rest_squares > 0.0 && rest_cubes > 0.0 {
            // Equal eigenvalues with the same sums of squares and of cubes.
            let weight = (rest_cubes / rest_squares).min(rest_squares.sqrt());
            spectrum.terms.push(Term { weight, degrees: rest_squares / (weight * weight) });
        }
        let excess = (powers(&leading, 2) + rest_squares.max(0.0)).sqrt().max(1.0);
        spectrum.terms.iter_mut().for_each(|term| term.weight /= excess);
        Ok(spectrum)
    }

    /// For a side that meets many others. `None` if U-centring leaves nothing of it.
    pub fn prepared(gram: &Gram<'_>) -> Result<Option<Self>> {
        let observed = match Observed::factored(gram, gram, true, true)? {
            Some(observed) => observed,
            None => Observed::tiled(gram, gram, true)?.0,
        };
        let Some([outline, _]) = observed.outlines.as_ref().filter(|_| observed.scale() > 0.0)
        else {
            return Ok(None);
        };
        let mut spectrum = Self::of(gram, outline)?;
        spectrum.measure_entry_skewness(gram)?;
        Ok(Some(spectrum))
    }

    /// Replaces a bound by an estimate.
    pub fn measure_entry_skewness(&mut self, gram: &Gram<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.measured, true) {
            self.entry_skewness = self.entry_skewness.min(Sample::of(gram)?.entry_skewness());
        }
        Ok(())
    }
}

/// Those of AᵀA, ascending.
fn eigenvalues(factor: Factor<'_>) -> Result<Vec<f64>> {
    let matrix = match factor {
        Factor::Features(features) => column_products(features)?,
        Factor::Classes { labels, gap } => {
            let (n, counts) =
                (labels.codes().len() as f64, labels.counts().iter().map(|&count| count as f64));
            let row = |(i, a)| {
                counts.clone().enumerate().map(move |(j, b)| gap * a * (f64::from(i == j) - b / n))
            };
            counts.clone().enumerate().flat_map(row).collect()
        }
    };
    Ok(symmetric_eigen(&matrix, factor.width())?.0)
}

/// The upper triangle of ZᵀZ.
fn column_products(features: &Features<'_>) -> Result<Vec<f64>> {
    let columns = [Columns { features, range: 0..features.cols() }];
    Ok(co_moments(&columns, &[(0, 0)], Precision::Double)?.remove(0))
}

/// Lower bounds on the leading eigenvalues, with their power of two. None for an indefinite matrix.
fn sketched_eigenvalues(gram: &Gram<'_>) -> Result<(Vec<f64>, i32)> {
    let mut reduced = Reduced::new(gram.clone());
    match reduced.approximate_by_nystrom(SKETCH_RANK, 0) {
        Err(Error::InvalidInput(_)) => return Ok((Vec::new(), 0)),
        outcome => outcome?,
    }
    let sketch = reduced.gram()?;
    Ok((eigenvalues(sketch.factor().expect("features are a factor"))?, sketch.exponent()))
}

/// The U-centred matrix of some rows, scaled to norm 1. `None` inside if it is zero.
struct Sample {
    entries: Option<Vec<f64>>,
    size: usize,
}

impl Sample {
    fn of(gram: &Gram<'_>) -> Result<Self> {
        let size = gram.n().min(SAMPLE_ROWS);
        let rows: Vec<usize> = (0..size).map(|draw| spread_index(draw, size, gram.n())).collect();
        let (gram, mut space) = (gram.clone().standardised().0, TileSpace::default());
        let excerpt = gram.excerpt(&rows, Some(&rows))?;
        let block = Gram::dense(excerpt.tile(&mut space, 0..size)?)?;
        let partner = Gram::delta(Labels::new(0..size))?;
        let (observed, [centred, _]) = Observed::tiled(&block, &partner, true)?;
        let mut centred_space = TileSpace::default();
        let (values, stride) = centred.tile(&mut centred_space, 0..size, 0..size)?;
        let scale = observed.norms[0].sqrt().recip();
        let entry = |index: usize| {
            if index.is_multiple_of(size + 1) {
                0.0
            } else {
                values[index / size * stride + index % size] * scale
            }
        };
        Ok(Self { entries: scale.is_finite().then(|| (0..size * size).map(entry).collect()), size })
    }

    fn entry_skewness(&self) -> f64 {
        let cubes = |entries: &Vec<f64>| entries.iter().map(|entry| entry.powi(3)).sum::<f64>();
        // A sample that saw nothing says that the matrix is all in rare pairs.
        self.entries
            .as_ref()
            .map_or(f64::INFINITY, |entries| (self.size as f64 * cubes(entries)).abs())
    }

    /// tr(K³).
    fn cubed_eigenvalues(&self) -> Result<f64> {
        let Some(entries) = &self.entries else { return Ok(0.0) };
        let squared =
            column_products(&Features::raw(Matrix::row_major(entries, self.size, self.size)?))?;
        Ok(2.0 * dot(&squared, entries))
    }
}
