//! A column of numbers in standard units, with its long tails drawn in.

use std::array::from_fn;

use crate::error::Result;
use crate::exec::{checkpoint, checkpoint_at, sort_by};
use crate::memory::ensure_fits;

/// A column with no more distinct values than this is discrete.
pub(super) const MAX_LEVELS: usize = 20;
/// The distance between the first and the last decile of a standard normal variable.
const NORMAL_DECILE_RANGE: f64 = 2.563;
/// Standardised values are capped here, so that their fourth powers stay finite.
const FARTHEST: f64 = 1e60;
/// The quantiles that judge a warp. They run from the least value to the greatest.
const QUANTILES: usize = 33;
/// Quantiles with less than this share of their variance off the normal line need no warp.
const NORMAL_ENOUGH: f64 = 0.03;
/// A warp must divide that share by this much.
const MIN_GAIN: f64 = 1.5;
/// Beyond this many standard units, any warp is better than none: a fill value would be all that is fitted.
const MAX_PLAIN_RANGE: f64 = 1e6;

/// The scores of a column: a smooth, rising function of its values that is roughly normal.
///
/// Ranks would be simpler, but they are a rough function, which spoils a precise fit.
pub(super) struct Scores {
    pub values: Vec<f64>,
    /// The distinct scores, ascending.
    pub distinct: Vec<f64>,
    /// The most frequent score, and its share of the rows.
    pub mode: (f64, f64),
    /// One standard unit, in the units of the column.
    pub unit: f64,
    /// The least distance between two values, in standard units.
    pub least_gap: f64,
    pub warp: Option<Warp>,
}

/// What is kept of a column whose scores are not just its standardised values.
pub(super) struct Warp {
    pub standardised: Vec<f64>,
    /// The sum over the rows of the logarithm of the slope of the warp.
    pub log_jacobian: f64,
}

impl Scores {
    pub fn new(column: impl ExactSizeIterator<Item = f64>) -> Result<Self> {
        ensure_fits::<f64>(column.len(), 3)?;
        // Halves have finite differences.
        let mut values: Vec<f64> = column.map(|value| value / 2.0).collect();
        let mut distinct = sorted(values.clone())?;
        let ties = distinct.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
        let mut mode =
            ties.map_or((0.0, 1.0), |run| (run[0], run.len() as f64 / values.len() as f64));
        distinct.dedup();
        let (centre, unit) = (quantile(&distinct, 0.5), spread(&distinct).max(f64::MIN_POSITIVE));
        for value in values.iter_mut().chain(&mut distinct).chain([&mut mode.0]) {
            *value = ((*value - centre) / unit).clamp(-FARTHEST, FARTHEST);
        }
        distinct.dedup();
        let gaps = distinct.windows(2).map(|pair| pair[1] - pair[0]);
        let least_gap = gaps.fold(f64::INFINITY, f64::min);
        let mut scores = Self { values, distinct, mode, unit: 2.0 * unit, least_gap, warp: None };
        if !scores.is_discrete()
            && let Some((origin, width)) = best_warp(&scores.distinct)
        {
            scores.apply_warp(origin, width)?;
        }
        Ok(scores)
    }

    pub fn is_discrete(&self) -> bool {
        self.distinct.len() <= MAX_LEVELS
    }

    /// The values in standard units, before any warp.
    pub fn standardised(&self) -> &[f64] {
        self.warp.as_ref().map_or(&self.values, |warp| &warp.standardised)
    }

    /// Replaces each score v by asinh((v - `origin`) / `width`), in standard units again.
    fn apply_warp(&mut self, origin: f64, width: f64) -> Result<()> {
        let warped = |value: f64| ((value - origin) / width).asinh();
        let [low, centre, high] = [0.1, 0.5, 0.9].map(|at| warped(quantile(&self.distinct, at)));
        let unit = (high - low) / NORMAL_DECILE_RANGE;
        let mut warp = Warp { standardised: self.values.clone(), log_jacobian: 0.0 };
        for (row, value) in warp.standardised.iter().enumerate() {
            checkpoint_at(row)?;
            warp.log_jacobian -= (unit * (value - origin).hypot(width)).ln();
        }
        let all = self.values.iter_mut().chain(&mut self.distinct).chain([&mut self.mode.0]);
        for (index, value) in all.enumerate() {
            checkpoint_at(index)?;
            *value = (warped(*value) - centre) / unit;
        }
        self.distinct.dedup();
        self.warp = Some(warp);
        Ok(())
    }
}

/// The origin and width of the asinh that brings the quantiles nearest to normal ones, if any helps.
/// About the centre it draws in both tails; from either end it is nearly a logarithm.
fn best_warp(distinct: &[f64]) -> Option<(f64, f64)> {
    let (count, last) = (distinct.len() as f64, QUANTILES - 1);
    let shares: [f64; QUANTILES] =
        from_fn(|k| 1.0 / (1.0 + (2.0 * count - 1.0).powf(1.0 - 2.0 * k as f64 / last as f64)));
    let quantiles = shares.map(|share| quantile(distinct, (share * count - 0.5) / (count - 1.0)));
    // Tukey's lambda distribution, which is nearly normal. These have a mean of 0.
    let normal = shares.map(|share| share.powf(0.14) - (1.0 - share).powf(0.14));
    let misfit = |values: [f64; QUANTILES]| {
        let mean = values.iter().sum::<f64>() / QUANTILES as f64;
        let centred = values.map(|value| value - mean);
        let dot =
            |a: [f64; QUANTILES], b| a.iter().zip(b).map(|(a, b): (_, f64)| a * b).sum::<f64>();
        1.0 - dot(centred, normal).powi(2) / (dot(centred, centred) * dot(normal, normal))
    };
    let plain = misfit(quantiles);
    if plain <= NORMAL_ENOUGH {
        return None;
    }
    let from_ends = [2, 5, 8, 12, 16].into_iter().flat_map(|k| [(0, k), (last, last - k)]);
    let from_ends =
        from_ends.map(|(end, k)| (quantiles[end], (quantiles[k] - quantiles[end]).abs()));
    let candidates = [2.0, 1.0, 0.5, 0.25].map(|width| (0.0, width)).into_iter().chain(from_ends);
    let has_far_value = quantiles[last] - quantiles[0] > MAX_PLAIN_RANGE;
    let mut best = (if has_far_value { f64::INFINITY } else { plain / MIN_GAIN }, None);
    for (origin, width) in candidates {
        let found = misfit(quantiles.map(|value| ((value - origin) / width).asinh()));
        // From a far outlier, the other values would differ only by rounding.
        if found < best.0 && origin.abs().max(width) < 1e3 {
            best = (found, Some((origin, width)));
        }
    }
    best.1
}

pub(super) fn sorted(mut values: Vec<f64>) -> Result<Vec<f64>> {
    // Whole numbers compare faster. This map keeps the order of floats, and is its own inverse.
    let flip = |bits: &mut i64| *bits ^= ((*bits >> 63) as u64 >> 1) as i64;
    let keys: &mut [i64] = bytemuck::cast_slice_mut(&mut values);
    keys.iter_mut().for_each(flip);
    sort_by(keys, i64::cmp)?;
    keys.iter_mut().for_each(flip);
    Ok(values)
}

/// The quantile of ascending values, interpolated.
pub(super) fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share.clamp(0.0, 1.0) * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[place as usize], sorted[place.ceil() as usize]);
    low + (high - low) * place.fract()
}

/// A robust standard deviation of ascending values.
pub(super) fn spread(sorted: &[f64]) -> f64 {
    (quantile(sorted, 0.9) - quantile(sorted, 0.1)) / NORMAL_DECILE_RANGE
}

/// The same of values in any order.
pub(super) fn spread_of_unsorted(mut values: Vec<f64>) -> Result<f64> {
    // Only the two values beside each decile need to be in their places.
    let mut done = 0;
    for share in [0.1, 0.9] {
        let place = share * (values.len() - 1) as f64;
        for place in done.max(place as usize)..=place.ceil() as usize {
            checkpoint()?;
            values[done..].select_nth_unstable_by(place - done, f64::total_cmp);
            done = place + 1;
        }
    }
    Ok(spread(&values))
}
