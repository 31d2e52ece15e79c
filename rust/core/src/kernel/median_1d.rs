//! The exact median distance within one column, without forming the pairs.

use super::middle::middle_of;
use super::spread::golden_phase;
use crate::error::Result;
use crate::exec::{checkpoint, sort_by};

/// The median of the non-zero differences between `values`, which are finite and not all equal.
pub(super) fn median_difference(values: Vec<f64>) -> Result<f64> {
    // Whole numbers sort fastest. This map keeps the order of floats, and is its own inverse.
    let ordered = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let mut keys: Vec<i64> =
        values.into_iter().map(|value| ordered(value.to_bits() as i64)).collect();
    sort_by(&mut keys, i64::cmp)?;
    let values: Vec<f64> =
        keys.into_iter().map(|key| f64::from_bits(ordered(key) as u64)).collect();
    let n = values.len();
    let mut pairs =
        Candidates { values: &values, start: (1..=n).collect(), end: vec![n; n], below: 0 };
    checkpoint()?;
    pairs.start = pairs.cut(|difference| difference <= 0.0);
    let total = pairs.count(&pairs.end);
    let ranks = [(total - 1) / 2, total / 2];

    // Each round brackets the middle between two values from a sample, and drops the rest.
    let mut found = [None; 2];
    loop {
        checkpoint()?;
        let open: Vec<usize> = (0..2).filter(|&i| found[i].is_none()).map(|i| ranks[i]).collect();
        let count = pairs.count(&pairs.end);
        if let (Some(&first), Some(&last)) = (open.first(), open.last())
            && count <= 2 * n + 3000
        {
            let [low, high] =
                middle_of(&mut pairs.sample(count, count), first - pairs.below, last - pairs.below);
            found = [found[0].or(Some(low)), found[1].or(Some(high))];
        }
        if let [Some(low), Some(high)] = found {
            return Ok(low.midpoint(high));
        }
        let size = (n / 2).clamp(256, 1 << 16);
        let mut sample = pairs.sample(count, size);
        let position = ((open[0] - pairs.below) as f64 / count as f64 * size as f64) as usize;
        let margin = 3 * size.isqrt() / 2;
        for at in [position.saturating_sub(margin), (position + margin).min(size - 1)] {
            checkpoint()?;
            let pivot = f64::from_bits(*sample.select_nth_unstable(at).1);
            pairs.narrow(pivot, at < position, ranks, &mut found);
        }
    }
}

/// The pairs (i, j) with j in `start[i]..end[i]`; their differences rise with j and fall with i.
struct Candidates<'a> {
    values: &'a [f64],
    start: Vec<usize>,
    end: Vec<usize>,
    /// The number of non-zero differences dropped for being smaller.
    below: usize,
}

impl Candidates<'_> {
    /// For each i, the first candidate j whose difference is not `small`.
    fn cut(&self, small: impl Fn(f64) -> bool) -> Vec<usize> {
        let mut j = 0;
        let advance = |((&value, &start), &end): ((&f64, &usize), &usize)| {
            j = j.max(start);
            // Four at a time without a branch, since the number of steps is unpredictable but small.
            while j < end {
                let ahead = &self.values[j..self.values.len().min(j + 4)];
                let steps = match ahead.first_chunk::<4>() {
                    Some(four) => four.iter().map(|next| usize::from(small(next - value))).sum(),
                    None => ahead.iter().filter(|&next| small(next - value)).count(),
                };
                j = end.min(j + steps);
                if steps < 4 {
                    break;
                }
            }
            j
        };
        self.values.iter().zip(&self.start).zip(&self.end).map(advance).collect()
    }

    /// The number of candidates before a cut.
    fn count(&self, cut: &[usize]) -> usize {
        cut.iter().zip(&self.start).map(|(cut, start)| cut - start).sum()
    }

    /// The bits of `size` differences spread over all `count` candidates.
    fn sample(&self, count: usize, size: usize) -> Vec<u64> {
        let (mut i, mut passed) = (0, 0);
        let stretch = count as f64 / size as f64;
        let pick = |draw: usize| {
            // As `spread_index`, without its divisions; which pairs are drawn affects only the time.
            let phase = f64::from(golden_phase(draw)) / (1_u64 << 32) as f64;
            let spread = (((draw as f64 + phase) * stretch) as usize).min(count - 1);
            let index = if size == count { draw } else { spread };
            while passed + self.end[i] - self.start[i] <= index {
                passed += self.end[i] - self.start[i];
                i += 1;
            }
            (self.values[self.start[i] + index - passed] - self.values[i]).to_bits()
        };
        (0..size).map(pick).collect()
    }

    /// Drops the candidates equal to `pivot`, and those on a side of it that holds no open rank.
    fn narrow(
        &mut self,
        pivot: f64,
        likely_low: bool,
        ranks: [usize; 2],
        found: &mut [Option<f64>; 2],
    ) {
        // The likelier side comes first, since one cut usually settles it.
        let mut equal = [0; 2];
        for drop_low in [likely_low, !likely_low] {
            let cut = match drop_low {
                true => self.cut(|difference| difference <= pivot),
                false => self.cut(|difference| difference < pivot),
            };
            let boundary = self.below + self.count(&cut);
            equal[usize::from(drop_low)] = boundary;
            if (0..2).all(|i| found[i].is_some() || (ranks[i] >= boundary) == drop_low) {
                match drop_low {
                    true => (self.start, self.below) = (cut, boundary),
                    false => self.end = cut,
                }
                return;
            }
        }
        // The ranks are neighbours, so at least one of them falls on the pivot.
        for (rank, found) in ranks.iter().zip(found) {
            if (equal[0]..equal[1]).contains(rank) {
                *found = Some(pivot);
            }
        }
    }
}
