//! The route for two sets of classes: a contingency table for each permutation.

use super::permutations::Permutations;
use crate::alignment::Observed;
use crate::error::{Error, Result};
use crate::exec::{Job, checkpoint_at, num_threads};
use crate::gram::{Factor, Gram};
use crate::labels::Labels;
use crate::memory::ensure_fits;

/// Shuffling one row and counting it.
const ROW_CYCLES: usize = 10;
const TASK_CYCLES: usize = 1 << 18;

pub(super) struct Contingency<'c> {
    /// The rows of each class of x.
    members: Vec<Vec<usize>>,
    y: &'c Labels,
    /// Those of y, in half the cache that they would take as they are.
    codes: Vec<u32>,
    /// The product of the two kernels' steps from another class to the same.
    scale: f64,
    /// For each class of x and of y: factors of what the estimator leaves out for a row in both.
    diagonals: [Vec<f64>; 2],
}

impl<'c> Contingency<'c> {
    /// `None` unless both sides are classes.
    pub fn new(
        grams: [&'c Gram<'c>; 2],
        observed: &Observed,
        unbiased: bool,
    ) -> Result<Option<Self>> {
        let [
            Some(Factor::Classes { labels: x, gap }),
            Some(Factor::Classes { labels: y, gap: other }),
        ] = grams.map(Gram::factor)
        else {
            return Ok(None);
        };
        let n = y.codes().len();
        if u32::try_from(y.counts().len()).is_err() {
            return Err(Error::InvalidInput("a test takes fewer than 2³² classes".into()));
        }
        // The members of up to n classes, and each thread's codes and counts.
        ensure_fits::<usize>(n, 8 + 2 * num_threads())?;
        let by_class = |labels: &Labels, side: usize, weight: f64| {
            let mut values = vec![0.0; labels.counts().len()];
            if let (Some(outlines), true) = (&observed.outlines, unbiased) {
                let rows = labels.codes().iter().zip(&outlines[side].diagonal);
                rows.for_each(|(&code, entry)| values[code] = weight * entry);
            }
            values
        };
        Ok(Some(Self {
            members: x.members(),
            y,
            codes: y.codes().iter().map(|&code| code as u32).collect(),
            scale: gap * other,
            diagonals: [by_class(x, 0, n as f64 / (n as f64 - 2.0)), by_class(y, 1, 1.0)],
        }))
    }

    /// Fills `sums` with those of the draws from `first` on, up to a constant.
    pub fn fill(&self, permutations: &Permutations, first: usize, sums: &mut [f64]) -> Result<()> {
        let per_draw = ROW_CYCLES * self.codes.len();
        let (per_task, cycles) =
            (TASK_CYCLES.div_ceil(per_draw), per_draw as f64 * sums.len() as f64);
        Job::each_mut(
            sums.chunks_mut(per_task),
            cycles,
            |(codes, counts): &mut (Vec<_>, Vec<_>), task, sums| {
                counts.resize(self.y.counts().len(), 0);
                for (draw, sum) in (first + task * per_task..).zip(sums) {
                    codes.clone_from(&self.codes);
                    permutations.shuffle(draw, codes);
                    *sum = self.sum(codes, counts)?;
                }
                Ok(())
            },
        )
    }

    /// Σ (observed - expected)² over the table, less the constant Σ expected² and the diagonal's
    /// part. `counts` holds zeros, before and after.
    fn sum(&self, codes: &[u32], counts: &mut [usize]) -> Result<f64> {
        let (n, mut total, mut left_out) = (codes.len() as i128, 0, 0.0);
        for (class, (members, own)) in self.members.iter().zip(&self.diagonals[0]).enumerate() {
            checkpoint_at(class)?;
            let partners = members.iter().map(|&row| codes[row] as usize);
            partners.clone().for_each(|code| counts[code] += 1);
            let (mut squares, mut with_expected, mut diagonal, cells) = (0, 0, 0.0, counts.len());
            let take = |code: usize| {
                let count = std::mem::take(&mut counts[code]);
                squares += count * count;
                with_expected += count * self.y.counts()[code];
                diagonal += count as f64 * self.diagonals[1][code];
            };
            if members.len() < cells {
                partners.for_each(take)
            } else {
                (0..cells).for_each(take)
            }
            total += n * squares as i128 - 2 * members.len() as i128 * with_expected as i128;
            left_out += own * diagonal;
        }
        Ok(self.scale * total as f64 / n as f64 - left_out)
    }
}
