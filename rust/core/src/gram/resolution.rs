//! Refusing kernels whose values are so large that `f64` cannot hold what tells the rows apart.
//!
//! Centring then leaves only rounding error, as it does of a kernel that is truly constant. The
//! distances between a few rows tell the two cases apart.

use super::{Form, Gram, Margin};
use crate::error::{Error, Result};
use crate::features::{CENTRE_ROWS, spread_rows};
use crate::kernel::{Measure, Pairwise, Profile};
use crate::scalar::times_power_of_two;
use crate::simd::{place_of_largest, sum};

/// What centring leaves of distances must exceed their noise by this factor, in squares: four digits.
const MIN_DISTANCE_SIGNAL: f64 = 1e8;
/// The errors of polynomials fall on all entries and average out, so two digits are enough.
const MIN_POWER_SIGNAL: f64 = 1e4;
/// Lengths that differ by less than this share are nearly equal.
const CLOSE: f64 = 1e-5;
/// A factor stops at a share of the trace, and so misses rows that hold less than this of it.
const MIN_FACTORED: f64 = 1e-10;

impl Gram<'_> {
    /// Fails if `norm`, the centred sum of squares of `n` rows, is lost in its `noise` although the
    /// rows differ. Both are in tile units over 2^`exponent`.
    pub(crate) fn ensure_resolved(
        &self,
        n: usize,
        [norm, noise]: [f64; 2],
        exponent: i32,
    ) -> Result<()> {
        let Form::Computed { pairwise, .. } = &self.form else { return Ok(()) };
        let is_lost = match pairwise.profile {
            Profile::NegativeHalfRoot if norm < MIN_DISTANCE_SIGNAL * noise => {
                usual_distance(pairwise).is_some_and(|usual| {
                    let entry = times_power_of_two(usual / 2.0, -exponent);
                    (n as f64 * entry).powi(2) < MIN_DISTANCE_SIGNAL * noise
                })
            }
            Profile::Power { .. } if norm < MIN_POWER_SIGNAL * noise => {
                let length = pairwise.left.data.rough_medians().into_iter().fold(0.0, f64::hypot);
                usual_distance(pairwise).is_some_and(|usual| usual < CLOSE * length)
            }
            _ => false,
        };
        if is_lost { Err(self.unresolved()) } else { Ok(()) }
    }

    /// Likewise for a factor of the distance kernel, given its diagonal. Centring leaves nothing of
    /// an offset, of one far row, or of two on opposite sides, so the rest must not be lost beside those.
    pub(crate) fn ensure_factor_resolves(&self, diagonal: &[f64]) -> Result<()> {
        let Form::Computed { pairwise, exponent, margin: Margin::HalfNorm | Margin::HalfRadius } =
            &self.form
        else {
            return Ok(());
        };
        // In the units of the tiles, in which the rows spread over about 1.
        let mut rest: Vec<f64> =
            diagonal.iter().map(|&entry| times_power_of_two(entry, -exponent)).collect();
        let is_offset = MIN_FACTORED * sum(&rest) > rest.len() as f64;
        let first = place_of_largest(&rest);
        let largest = std::mem::take(&mut rest[first]);
        let second = place_of_largest(&rest);
        if pairwise.distance(first, second).sqrt() > (1.0 - CLOSE) * (largest + rest[second]) {
            rest[second] = 0.0;
        }
        let is_dwarfed = sum(&rest) < MIN_FACTORED * largest;
        let is_lost = |usual| is_offset || usual < MIN_FACTORED * largest;
        if (is_offset || is_dwarfed) && usual_distance(pairwise).is_some_and(is_lost) {
            return Err(self.unresolved());
        }
        Ok(())
    }

    fn unresolved(&self) -> Error {
        Error::Numerical(format!(
            "a row of {} lies so far from the others, or all so far from zero, that float64 cannot \
             hold what tells them apart; remove any code for missing values, and centre the columns",
            self.name
        ))
    }
}

/// About the lower median of the non-zero distances between some pairs of rows, as tiles scale them.
fn usual_distance(pairwise: &Pairwise<'_>) -> Option<f64> {
    // Squares would vanish beside a row near the largest float.
    let distances = Pairwise { measure: Measure::L1, ..pairwise.clone() };
    let rows = spread_rows(CENTRE_ROWS, pairwise.left.rows());
    let sums = rows.windows(2).map(|pair| distances.distance(pair[0], pair[1]));
    let mut sums: Vec<f64> = sums.filter(|&sum| sum > 0.0).collect();
    sums.sort_unstable_by(f64::total_cmp);
    sums.get(sums.len().saturating_sub(1) / 2).map(|sum| sum / (pairwise.left.cols() as f64).sqrt())
}
