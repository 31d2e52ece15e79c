//! The spectral null: under independence HSIC is nearly Σ λᵢμⱼχ², over the eigenvalues of the two
//! centred matrices.
//!
//! `spectrum.rs` describes one matrix. Its `eigenvalues` come from the sizes of its `classes`, from its
//! factor, or from a `sketch`; the moments of its entries come from a `sample` of its rows. This file
//! joins two spectra, and `saddlepoint.rs` gives the tail.
//!
//! The mean and the variance used here are the exact ones over all permutations; the eigenvalues
//! give only the shape. Rare rows and rare pairs of rows make the true tail heavier than that. A
//! little of this is allowed for as extra skewness; with more, there is no p-value. `outliers.rs` then
//! has one if only a few rows of features are to blame, and their `bulk` is well-behaved.
//!
//! The constants are empirical. `make simulations T=tail` checks them against permutations.

mod bulk;
mod classes;
mod eigenvalues;
mod outliers;
mod partners;
mod saddlepoint;
mod sample;
mod sketch;
mod spectrum;
mod within_groups;

pub(super) use outliers::{beside_outliers, is_dominated};
pub(crate) use sample::Effort;
pub use sample::SAMPLE_ROWS;
pub(crate) use spectrum::Spectrum;
pub(super) use spectrum::first_values;
use std::f64::consts::SQRT_2;
pub(super) use within_groups::GroupedNull;

use crate::alignment::{NullSums, Observed};
use crate::error::Result;
use crate::exec::Job;
use crate::gram::Gram;
use crate::resample::Stopping;
use crate::route::Route;
pub(crate) use saddlepoint::{Term, log_tail};

/// With fewer rows, tied data have too few outcomes for any smooth tail.
const MIN_ROWS: usize = 30;
/// Beyond this extra skewness, allowing for it no longer keeps the tail at 1e-5.
const MAX_SKEWNESS: f64 = 0.2;
/// Below this skewness, allowing for a mere bound costs too little power to be worth an estimate.
const SLIGHT_SKEWNESS: f64 = 0.02;
/// The skewness that raises the tail at 1e-5 as much as a unit of excess kurtosis from single rows.
const ROW_KURTOSIS_WEIGHT: f64 = 0.5;
/// Steps of the correlation below this many standard deviations move the tail at 1e-4 by under a third.
const SLIGHT_STEP: f64 = 0.15;
/// A null narrower than this share of its mean is lost in the rounding of the biased statistic, as
/// when a kernel matrix is nearly the identity.
const MIN_SPREAD: f64 = 1e-9;
/// Draws are spared if, under the worst null, no more than this many could be expected to reach the statistic.
const MAX_EXPECTED_REACH: f64 = 0.25;
/// Up to this many standard deviations, the margin of a rough estimate moves a p-value by a few percent.
const MAX_ROUGH_DEVIATE: f64 = 3.0;

/// The order in which estimates replace the bounds on the moments of the entries, for as long as a test
/// [`needs_entries`]. A side that is found symmetric spares the estimate for the other, and y's may be known.
const ESTIMATES: [(usize, Effort); 4] =
    [(1, Effort::Rough), (0, Effort::Rough), (1, Effort::Full), (0, Effort::Full)];

/// The logarithm of the p-value; `None` where the spectral null is invalid. A `known` spectrum spares
/// finding that of its side.
pub(crate) fn log_pvalue(
    grams: [&Gram<'_>; 2],
    observed: &Observed,
    known: [Option<&Spectrum>; 2],
) -> Result<Option<f64>> {
    if observed.scale() == 0.0 {
        return Ok(Some(0.0));
    }
    let Some([x, y]) = &observed.null_sums else { return Ok(None) };
    let n = x.n as f64;
    if !(has_spectral_null(x) && has_spectral_null(y)) {
        return Ok(None);
    }
    // Only sides without a factor take long enough for a second thread.
    let is_costly = (0..2).all(|side| {
        known[side].is_none() && grams[side].factor().is_none() && grams[side].classes().is_none()
    });
    let job = Job { tasks: 2, cycles: if is_costly { 1e4 * n } else { 0.0 } };
    let found = job.collect(|(), side| match known[side] {
        None => Spectrum::of(grams[side], [x, y][side]),
        known => Ok(known.cloned()),
    })?;
    let Ok([Some(of_x), Some(of_y)]) = <[_; 2]>::try_from(found) else { return Ok(None) };
    log_pvalue_with([of_x, of_y], grams.map(Some), [x, y], observed)
}

/// [`log_pvalue`] from both spectra. One that has all its estimates needs no matrix among `grams`.
pub(super) fn log_pvalue_with(
    mut spectra: [Spectrum; 2],
    grams: [Option<&Gram<'_>>; 2],
    [x, y]: [&NullSums; 2],
    observed: &Observed,
) -> Result<Option<f64>> {
    let (n, unbiased) = (x.n as f64, observed.unbiased);
    if x.n < MIN_ROWS {
        return Ok(None);
    }
    for (side, effort) in estimates([x, y], observed) {
        if needs_entries(spectra.each_ref(), n, unbiased) {
            spectra[side].measure_entries(grams[side], [x, y][side], effort)?;
        }
    }
    if extra_skewness(spectra.each_ref(), n, unbiased) > MAX_SKEWNESS {
        return Ok(None);
    }
    let [of_x, of_y] = &mut spectra;
    let step = of_y.step(grams[1], y, 0.0)? / n.sqrt();
    let step = step * of_x.step(grams[0], x, SLIGHT_STEP / step)?;
    Ok(log_pvalue_of([of_x, of_y], [x, y], observed.cross, step, unbiased))
}

impl Spectrum {
    /// [`log_pvalue`] of `x`, where this is the complete spectrum of y.
    pub(crate) fn log_pvalue_against(
        &self,
        x: &Gram<'_>,
        sums: [&NullSums; 2],
        observed: &Observed,
    ) -> Result<Option<f64>> {
        let Some(of_x) = Self::of(x, sums[0])? else { return Ok(None) };
        log_pvalue_with([of_x, self.clone()], [Some(x), None], sums, observed)
    }
}

/// Whether a matrix with these sums has enough rows, and anything off its diagonal.
pub(crate) fn has_spectral_null(sums: &NullSums) -> bool {
    sums.n >= MIN_ROWS && sums.unbiased_norm > 0.0
}

/// The [`ESTIMATES`] for a test. Where its p-value is small, they are all full ones.
pub(crate) fn estimates(
    sums: [&NullSums; 2],
    observed: &Observed,
) -> impl Iterator<Item = (usize, Effort)> {
    let z = standardised(sums, observed.cross, observed.unbiased);
    let is_usual = z.is_some_and(|z| z <= MAX_ROUGH_DEVIATE);
    ESTIMATES.into_iter().filter(move |&(_, effort)| is_usual || effort == Effort::Full)
}

/// Whether the bounds on the moments of the entries are loose enough to cost a test some power.
pub(crate) fn needs_entries(spectra: [&Spectrum; 2], n: f64, unbiased: bool) -> bool {
    extra_skewness(spectra, n, unbiased) > SLIGHT_SKEWNESS
}

/// [`log_pvalue`] of the inner product `cross`, once all is known about both sides. Their correlation
/// moves in steps of `step` standard deviations.
pub(crate) fn log_pvalue_of(
    spectra: [&Spectrum; 2],
    sums: [&NullSums; 2],
    cross: f64,
    step: f64,
    unbiased: bool,
) -> Option<f64> {
    let skewness = extra_skewness(spectra, sums[0].n as f64, unbiased);
    if skewness > MAX_SKEWNESS {
        return None;
    }
    let z = standardised(sums, cross, unbiased)?;
    let z = z - continuity_correction(z, step);
    Route::SpectralNull.taken();
    Some(log_tail(&product_terms(spectra), z, skewness)).filter(|log_pvalue| !log_pvalue.is_nan())
}

/// The logarithm of the least p-value that a sequential test can give, if the `observed` statistic is
/// so far out that it would almost surely end there. Cantelli's inequality holds for any null.
pub(crate) fn log_floor(
    sums: [&NullSums; 2],
    observed: &Observed,
    stopping: Stopping,
) -> Option<f64> {
    let Stopping::Sequential(limit) = stopping else { return None };
    let cross = observed.cross - observed.tie_tolerance(sums[0].n);
    let z = standardised(sums, cross, observed.unbiased)
        .filter(|_| sums.into_iter().all(has_spectral_null))?;
    let draws = limit as f64 + 1.0;
    Route::VarianceBound.take_if(z > (draws / MAX_EXPECTED_REACH).sqrt()).then(|| -draws.ln())
}

/// The inner product `cross`, in standard deviations above its mean over all permutations.
fn standardised(sums @ [x, y]: [&NullSums; 2], cross: f64, unbiased: bool) -> Option<f64> {
    let [mean, variance] = mean_and_variance(sums, x.n as f64, unbiased)?;
    Some((cross / x.unbiased_norm.sqrt() / y.unbiased_norm.sqrt() - mean) / variance.sqrt())
}

/// Those of the inner product over all permutations, in units of the product of the U-centred norms.
/// `None` if the variance is lost in the rounding of the mean.
fn mean_and_variance([x, y]: [&NullSums; 2], n: f64, unbiased: bool) -> Option<[f64; 2]> {
    let (mut mean, mut variance) = (0.0, 2.0 / (n * (n - 3.0)));
    // The diagonals add to the biased statistic a term that is uncorrelated with the rest.
    if !unbiased {
        let trace = |side: &NullSums| side.trace / side.unbiased_norm.sqrt();
        mean = trace(x) * trace(y) / (n - 1.0);
        variance += x.row_variance() * y.row_variance() / ((n - 2.0).powi(2) * (n - 1.0));
    }
    (variance.sqrt() >= MIN_SPREAD * mean).then_some([mean, variance])
}

/// The chi-squares of the standardised inner product.
fn product_terms([x, y]: [&Spectrum; 2]) -> Vec<Term> {
    let pair = |a: &Term, b: &Term| Term {
        weight: a.weight * b.weight / SQRT_2,
        degrees: a.degrees * b.degrees,
    };
    x.terms.iter().flat_map(|a| y.terms.iter().map(move |b| pair(a, b))).collect()
}

/// What the eigenvalues miss of the tail, expressed as skewness.
fn extra_skewness([x, y]: [&Spectrum; 2], n: f64, unbiased: bool) -> f64 {
    // The third cumulant, and half the fourth, that come from a pair of rows meeting another. Leaving
    // out the negative eigenvalues has already added to the third.
    let allowed = x.negative_cubes * y.cubes() + y.negative_cubes * x.cubes();
    let third = SQRT_2 * (x.entries.skewness * y.entries.skewness / n - 2.0 * allowed).max(0.0);
    let excess = |side: &Spectrum| (side.entries.kurtosis - 3.0).max(0.0);
    let pairs = third + excess(x) * excess(y) / (n * n);
    // For one feature a side, the excess kurtosis of their correlation.
    let excess = |side: &Spectrum| {
        if unbiased { side.row_excess } else { (side.row_variance - 2.0).max(0.0) }
    };
    pairs + ROW_KURTOSIS_WEIGHT * excess(x) * excess(y) / n
}

/// Yates's correction, for a standardised square `z` whose root moves by whole steps.
fn continuity_correction(z: f64, step: f64) -> f64 {
    let root = (1.0 + SQRT_2 * z).max(0.0).sqrt();
    let shift = root.min(step / 2.0);
    shift * (2.0 * root - shift) / SQRT_2
}

#[cfg(test)]
mod tests;
