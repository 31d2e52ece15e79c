//! Confidence intervals for unbiased CKA, and for the difference of two scores on the same rows.

mod bounds;
mod jackknife;
mod median;

use crate::alignment::row_products;
use crate::error::{Error, Remedy, Result};
use crate::gram::Gram;
use crate::kernel::require;
use jackknife::Estimate;

/// Leaving one row out must leave the four that the unbiased estimator needs.
const MIN_ROWS: usize = 5;

/// The result of [`cka_interval`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CkaInterval {
    /// Unbiased CKA, less that of any baseline.
    pub estimate: f64,
    /// Its standard error.
    pub stderr: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// For each row, n - 1 times the amount by which the estimate without it falls below the mean of
    /// such estimates. The kernels stay as they are.
    pub influence: Vec<f64>,
}

/// An interval that holds the population's CKA of `a` and `b` with probability `confidence`, if the
/// rows are independent draws. With a `baseline`, it is for CKA(a, b) - CKA(a, baseline).
///
/// ```
/// use kernalign::{Gram, Kernel, Matrix, cka_interval};
///
/// let x: Vec<f64> = (0..200).map(|row| f64::from(row).sin()).collect();
/// let y: Vec<f64> = (0..200).map(|row| f64::from(row).sin() + f64::from(7 * row).cos()).collect();
/// let a = Gram::samples(Matrix::row_major(&x, 200, 1)?, &Kernel::Linear)?;
/// let b = Gram::samples(Matrix::row_major(&y, 200, 1)?, &Kernel::Linear)?;
///
/// let interval = cka_interval(&a, &b, None, 0.95)?;
/// assert!(0.3 < interval.low && interval.low < 0.5 && 0.5 < interval.high);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn cka_interval<'g>(
    a: &Gram<'g>,
    b: &Gram<'g>,
    baseline: Option<&Gram<'g>>,
    confidence: f64,
) -> Result<CkaInterval> {
    require(0.0 < confidence && confidence < 1.0, "confidence", "between 0 and 1", confidence)?;
    if a.n() < MIN_ROWS {
        let problem = format!("an interval needs at least {MIN_ROWS} rows, not {}", a.n());
        let (rows, remedy) = (a.n() as f64, Remedy::Other("give more"));
        return Err(Error::TooFewRows { problem, rows, limit: MIN_ROWS, remedy });
    }
    let grams: Vec<_> = [a, b].into_iter().chain(baseline).collect();
    let rows = row_products(&grams)?;
    let medians = grams.iter().map(|gram| median::Median::of(gram, &rows.sample));
    let medians = medians.collect::<Result<Vec<_>>>()?;
    let score = |other: usize| {
        let mut estimate = Estimate::new(&grams, &rows, other)?;
        for (own, partner) in [(0, other), (other, 0)] {
            if let Some(median) = &medians[own] {
                median.add_effect(&rows.entries[partner], &mut estimate.terms);
            }
        }
        Ok::<_, Error>(estimate)
    };

    let z = bounds::normal_quantile(confidence);
    let mut estimate = score(1)?;
    let mut spread = estimate.spread();
    let mut ends = bounds::of_score(&spread, z);
    if is_discrete(a, &rows.sample) && is_discrete(b, &rows.sample) {
        ends[0] = ends[0].min(bounds::of_unseen_disagreement(&rows.squares[..2], confidence));
    }
    if baseline.is_some() {
        let subtracted = score(2)?;
        let parts = [spread, subtracted.spread()];
        estimate.subtract(&subtracted);
        spread = estimate.spread();
        ends = bounds::of_difference(&spread, &parts, z);
    }
    let ([low, high], stderr) = (ends, spread.variance.sqrt());
    Ok(CkaInterval { estimate: estimate.value, stderr, low, high, influence: estimate.influence })
}

/// Whether most rows have an equal among the `sample`, judging by a few.
fn is_discrete(gram: &Gram<'_>, sample: &[usize]) -> bool {
    let has_equal = |&&i: &&usize| sample.iter().any(|&j| i != j && gram.rows_are_equal(i, j));
    let few = sample.iter().step_by(sample.len().div_ceil(8));
    2 * few.clone().filter(has_equal).count() > few.len()
}
