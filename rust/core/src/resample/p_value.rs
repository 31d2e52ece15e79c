//! The p-value of a permutation test.

use super::resampler::Resampler;
use crate::error::{Error, Result};
use crate::memory::try_zeros;

/// A sequential test stops at this many values as large as the observed one. Its p-value then has a
/// relative error of about a fifth, however small it is.
pub(crate) const EXCEEDANCES: usize = 25;
/// The most draws that a sequential test asks for at once.
const MAX_BATCH: usize = 1 << 16;

/// A statistic that can be computed for permuted rows. Large values are evidence against the null.
pub(crate) trait PermutedStatistic {
    /// Sets `values[i]` to the statistic of draw `first + i`, up to a constant that all draws share.
    /// Draw 0 is the observed data; computing it as the others are makes equal values round equally.
    fn fill(&self, resampler: &Resampler<'_>, first: usize, values: &mut [f64]) -> Result<()>;

    /// Values this close to the observed one are ties. It must exceed the rounding error of `fill`.
    fn tie_tolerance(&self) -> f64;

    /// Whether each value depends on all draws, as when statistics are standardised over them. `fill`
    /// is then called once, for draw 0 and all others, and must treat them all alike.
    fn needs_all_draws(&self) -> bool {
        false
    }
}

/// How many draws a test takes, unless its scheme has fewer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Stopping {
    /// Exactly this many.
    Fixed(usize),
    /// At most this many, and fewer once the p-value is plainly large (Besag and Clifford 1991).
    Sequential(usize),
}

impl Stopping {
    pub fn is_sequential(self) -> bool {
        matches!(self, Self::Sequential(_))
    }
}

pub(crate) struct PValue {
    pub value: f64,
    /// By how much each draw exceeds the observed value. A sequential test keeps none.
    pub excesses: Vec<f64>,
}

/// The chance of a statistic at least as large as the observed one. Ties count against rejection, and
/// the observed data count as a draw, so the test is valid for any number of draws.
pub(crate) fn p_value(
    statistic: &dyn PermutedStatistic,
    resampler: &Resampler<'_>,
    stopping: Stopping,
) -> Result<PValue> {
    let (Stopping::Fixed(limit) | Stopping::Sequential(limit)) = stopping;
    let (is_sequential, tolerance) = (stopping.is_sequential(), statistic.tie_tolerance());
    let limit = limit.min(resampler.most_draws());
    let (mut drawn, mut reached, mut observed, mut excesses) = (0, 0, 0.0, Vec::new());
    while drawn < limit {
        let count = match is_sequential && !statistic.needs_all_draws() {
            true => (drawn / 2).clamp(2 * EXCEEDANCES, MAX_BATCH).min(limit - drawn),
            false => limit,
        };
        let first = if drawn == 0 { 0 } else { drawn + 1 };
        let mut values = try_zeros(count + usize::from(first == 0), 1)?;
        statistic.fill(resampler, first, &mut values)?;
        if first == 0 {
            observed = values.remove(0);
        }
        for value in &mut values {
            *value -= observed;
            if value.is_nan() {
                let message = "the statistic is undefined for a permutation; rescale the data";
                return Err(Error::Numerical(message.into()));
            }
            drawn += 1;
            reached += usize::from(*value >= -tolerance);
            if is_sequential && reached == EXCEEDANCES {
                return Ok(PValue { value: reached as f64 / drawn as f64, excesses });
            }
        }
        if !is_sequential {
            excesses = values;
        }
    }
    Ok(PValue { value: (1 + reached) as f64 / (1 + drawn) as f64, excesses })
}
