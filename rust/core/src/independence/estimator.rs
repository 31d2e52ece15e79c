//! The choice between the unbiased and the biased statistic.
//!
//! The unbiased one leaves out the diagonals, and so needs two rows to meet on both sides. Where values
//! are so rare that a single row with both is already unlikely, that row shows only in the diagonals.
//! No permutation changes what is compared here, so the test stays valid.

use crate::alignment::{Observed, Outline};
use crate::error::Result;

/// A variable has rare values if its diagonal varies this much more than its other entries. A normal
/// one under the linear kernel has 2, and a binary one passes this below 17% of ones.
const RARE: f64 = 3.0;
/// For two binary variables, the diagonals' weight is one over the expected number of rows with both
/// rare values. Beyond these weights they decide: for two variables with rare values, and for any.
const RARE_WEIGHT: f64 = 0.5;
const ANY_WEIGHT: f64 = 10.0;
/// A diagonal that varies by less than this share of its mean, in squares, is constant.
const NOISE: f64 = 1e-18;

/// What `observe` gives for the estimator that was asked for or, without a wish, that suits the data.
/// Its argument is whether to be unbiased.
pub(super) fn with_estimator<T>(
    unbiased: Option<bool>,
    observe: impl Fn(bool) -> Result<(Observed, T)>,
) -> Result<(Observed, T)> {
    let first = observe(unbiased.unwrap_or(true))?;
    let is_blind = unbiased.is_none() && first.0.outlines.as_ref().is_some_and(is_blind);
    if is_blind { observe(false) } else { Ok(first) }
}

fn is_blind(outlines: &[Outline; 2]) -> bool {
    let n = outlines[0].n as f64;
    let variance = |side: &Outline| match side.diagonal_variation * n > NOISE * side.trace.powi(2) {
        true => n * side.diagonal_variation / side.unbiased_norm.max(0.0),
        false => 0.0,
    };
    let [x, y] = outlines.each_ref().map(variance);
    let least = if x.min(y) > RARE { RARE_WEIGHT } else { ANY_WEIGHT };
    x.min(y) > 0.0 && x * y / n > least
}
