//! The spectral null: under independence HSIC is nearly Σ λᵢμⱼχ², over the eigenvalues of the two
//! centred matrices.
//!
//! The mean and the variance used here are the exact ones over all permutations; the eigenvalues
//! give only the shape. That shape is wrong when a few rows, or a few pairs of rows, carry much of
//! both matrices, and then there is no p-value.

use super::saddlepoint::{Term, log_tail};
use super::spectrum::Spectrum;
use crate::alignment::{Observed, Outline};
use crate::error::Result;
use crate::gram::Gram;

/// The limit on the product of the sides' row concentrations, over n. For one feature a side, the
/// concentration is its kurtosis, and this is the excess kurtosis of their correlation.
const MAX_CONCENTRATION: f64 = 0.1;
/// The limit on the skewness that single pairs of rows add to the statistic.
const MAX_PAIR_SKEWNESS: f64 = 0.04;

/// `None` where the spectral null is invalid.
pub(super) fn log_pvalue(
    grams: [&Gram<'_>; 2],
    observed: &Observed,
    unbiased: bool,
    of_y: Option<&Spectrum>,
) -> Result<Option<f64>> {
    if observed.scale() == 0.0 {
        return Ok(Some(0.0));
    }
    let (Some([x, y]), n) = (&observed.outlines, grams[0].n() as f64) else { return Ok(None) };
    let [x_variation, y_variation] =
        [x, y].map(|side| side.diagonal_variation() / side.unbiased_norm);
    let concentration = (1.0 + n * x_variation) * (1.0 + n * y_variation) / n;
    if !(x.unbiased_norm > 0.0 && y.unbiased_norm > 0.0 && concentration <= MAX_CONCENTRATION) {
        return Ok(None);
    }
    let mut spectra =
        [Spectrum::of(grams[0], x)?, of_y.cloned().map_or_else(|| Spectrum::of(grams[1], y), Ok)?];
    let too_skewed = |[x, y]: &[Spectrum; 2]| {
        2.0_f64.sqrt() * x.entry_skewness * y.entry_skewness / n > MAX_PAIR_SKEWNESS
    };
    if too_skewed(&spectra) {
        // So far the skewnesses may be mere bounds.
        for (spectrum, gram) in spectra.iter_mut().zip(grams) {
            spectrum.measure_entry_skewness(gram)?;
        }
        if too_skewed(&spectra) {
            return Ok(None);
        }
    }

    // In units of the product of the U-centred norms. The diagonals add to the biased statistic a
    // term that is uncorrelated with the rest.
    let unit = |side: &Outline| side.unbiased_norm.sqrt();
    let (mut mean, mut variance) = (0.0, 2.0 / (n * (n - 3.0)));
    if !unbiased {
        mean = (x.trace / unit(x)) * (y.trace / unit(y)) / (n - 1.0);
        variance += (n / (n - 2.0)).powi(2) * x_variation * y_variation / (n - 1.0);
    }
    let z = (observed.cross / unit(x) / unit(y) - mean) / variance.sqrt();
    let pair = |a: &Term, b: &Term| Term {
        weight: a.weight * b.weight / 2.0_f64.sqrt(),
        degrees: a.degrees * b.degrees,
    };
    let terms: Vec<Term> = spectra[0]
        .terms
        .iter()
        .flat_map(|a| spectra[1].terms.iter().map(move |b| pair(a, b)))
        .collect();
    Ok(Some(log_tail(&terms, z)).filter(|log_pvalue| !log_pvalue.is_nan()))
}
