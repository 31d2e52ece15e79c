//! The cross sum of two factors, one of which has nearly all rows the same, as sparse data do.
//!
//! The moving side's centred rows add up to zero, so the common row can be subtracted from the
//! fixed side without changing Fᵀ·G[π]. Then only the partners of the rare rows need to be drawn.

use std::array::from_fn;

use super::cross_sums::{CrossSums, FactorPair};
use crate::alignment::Observed;
use crate::error::Result;
use crate::features::Rows;
use crate::gram::{Factor, Gram};
use crate::independence::rarity::{rare_among, rare_rows};
use crate::memory::ensure_fits;
use crate::resample::{PartialDraws, Resampler, Scheme};
use crate::simd::*;

/// Whole orders are faster when more than one row in this many is rare.
const ROWS_PER_RARE: usize = 8;
/// Classes are written out as features, one column each, up to this many.
const MAX_CLASSES: usize = 32;
/// The fixed features whose sums are in flight at once.
const TOGETHER: usize = 4;

pub(super) struct RareRows {
    draws: PartialDraws,
    fixed: Vec<f64>,
    moving: Rows,
    common: CommonRow,
    diagonals: [Vec<f64>; 2],
}

/// The same sums, of parts that others hold.
pub(crate) struct RareSums<'s> {
    pub draws: &'s PartialDraws,
    /// The rare rows less the common one, column-major.
    pub fixed: &'s [f64],
    pub moving: &'s Rows,
    pub common: &'s CommonRow,
    /// For the unbiased estimator, the diagonal of the rare rows less the common one, times the weight
    /// of that term; and the moving side's diagonal.
    pub diagonals: [&'s [f64]; 2],
}

/// The row that most of the moving side's rows equal, or else any row. The partners that do are
/// summed as one, so two sparse variables cost only where their rare rows meet.
pub(crate) struct CommonRow {
    row: usize,
    is_common: Vec<bool>,
}

impl CommonRow {
    pub fn of(rows: &Rows) -> Self {
        let (n, are_equal) = (rows.values.len() / rows.width, |a, b| rows.row(a) == rows.row(b));
        let row = rare_among(n, n / 2, are_equal).map_or(0, |(_, common)| common);
        Self { row, is_common: (0..n).map(|other| are_equal(row, other)).collect() }
    }
}

impl RareRows {
    /// `None` unless a side has few rare rows, and `scheme` allows partial draws. `factors` are those
    /// of `grams`.
    pub fn new(
        grams: &[Gram<'_>; 2],
        factors: [Factor<'_>; 2],
        observed: &Observed,
        scheme: &dyn Scheme,
    ) -> Result<Option<Self>> {
        let is_wide =
            |of: &Factor<'_>| matches!(of, Factor::Classes(_)) && of.width() > MAX_CLASSES;
        if factors.iter().any(is_wide) {
            return Ok(None);
        }
        let n = scheme.n();
        let splits =
            (0..2).filter_map(|side| Some((side, rare_rows(&grams[side], n / ROWS_PER_RARE)?)));
        let Some((side, (ref rare, common))) = splits.min_by_key(|(_, (rare, _))| rare.len())
        else {
            return Ok(None);
        };
        // The rare rows, and their features.
        ensure_fits::<usize>(n, 1 + factors[side].width() / 4)?;
        let Some(strata) = scheme.strata() else { return Ok(None) };
        let FactorPair { fixed, moving, mut diagonal, .. } =
            FactorPair::new(factors, side, observed, n);
        if let Some(&usual) = diagonal.fixed.get(common) {
            diagonal.fixed =
                rare.iter().map(|&row| diagonal.weight * (diagonal.fixed[row] - usual)).collect();
        }
        let all = &fixed.to_rows()?;
        let column = |col| rare.iter().map(move |&row| all.row(row)[col] - all.row(common)[col]);
        let fixed = (0..all.width).flat_map(column).collect();
        let (draws, diagonals) =
            (PartialDraws::new(strata, rare), [diagonal.fixed, diagonal.moving]);
        let moving = moving.to_rows()?;
        Ok(Some(Self { draws, fixed, common: CommonRow::of(&moving), moving, diagonals }))
    }
}

impl RareSums<'_> {
    /// Sets `sums[i]` to the cross sum of draw `first + i`, up to a constant that all draws share.
    pub fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let cycles = self.fixed.len() * (self.moving.width.div_ceil(8) + 1) + 20;
        let count = self.draws.len();
        let totals = Vec::from_iter(self.fixed.chunks_exact(count).map(sum));
        let sum = |partners: &[usize]| vectorize!(simd => self.sum(simd, partners, &totals));
        resampler.fill_partial(self.draws, first, sums, cycles as f64, sum)
    }

    /// The cross sum when rare row i meets row `partners[i]`. `totals` are those of the fixed features.
    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, partners: &[usize], totals: &[f64]) -> f64 {
        let (len, zero, moving) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0), &self.moving);
        let mut meetings = Vec::with_capacity(partners.len());
        meetings.extend(
            partners.iter().copied().enumerate().filter(|&(_, row)| !self.common.is_common[row]),
        );
        let mut total = zero;
        for col in (0..moving.width).step_by(len) {
            // Lanes past the last column read the next row.
            let used = lane_indices::<f64, S>(simd).simd_lt((moving.width - col) as f64);
            let common =
                load_padded::<f64, S>(simd, &moving.values[self.common.row * moving.width + col..]);
            for first in (0..totals.len()).step_by(TOGETHER) {
                // Places past the last feature repeat it, and are not counted.
                let features: [usize; TOGETHER] = from_fn(|at| (first + at).min(totals.len() - 1));
                let weights =
                    features.map(|at| &self.fixed[at * partners.len()..][..partners.len()]);
                let mut crosses = [zero; TOGETHER];
                for at in 0..TOGETHER {
                    crosses[at] = common * totals[features[at]];
                }
                for &(place, row) in &meetings {
                    let row =
                        load_padded::<f64, S>(simd, &moving.values[row * moving.width + col..])
                            - common;
                    for at in 0..TOGETHER {
                        crosses[at] = row.mul_add(weights[at][place], crosses[at]);
                    }
                }
                for &cross in &crosses[..TOGETHER.min(totals.len() - first)] {
                    total += used.select(cross * cross, zero);
                }
            }
        }
        let [own, theirs] = self.diagonals;
        total.reduce_sum()
            - own.iter().zip(partners).map(|(own, &row)| own * theirs[row]).sum::<f64>()
    }
}

impl CrossSums for RareRows {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let Self { draws, fixed, moving, common, diagonals: [own, theirs] } = self;
        RareSums { draws, fixed, moving, common, diagonals: [own, theirs] }
            .fill(resampler, first, sums)
    }
}
