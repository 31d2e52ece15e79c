//! The route for two sets of classes: a contingency table for each permutation.

use super::permutations::Permutations;
use crate::alignment::Observed;
use crate::error::{Error, Result};
use crate::exec::{Job, checkpoint_at, num_threads};
use crate::gram::{Classes, Factor, Gram};
use crate::labels::Labels;
use crate::memory::ensure_fits;

/// Shuffling one row and counting it.
const ROW_CYCLES: usize = 10;
const TASK_CYCLES: usize = 1 << 18;

pub(super) struct Contingency<'c> {
    /// The rows of each class of x.
    members: Vec<Vec<usize>>,
    x: Classes<'c>,
    y: Classes<'c>,
    /// Those of y, in half the cache that they would take as they are.
    codes: Vec<u32>,
    /// The weight of each class of y.
    weights: Vec<f64>,
    /// For each class of x and of y: factors of what the estimator leaves out for a row in both.
    diagonals: [Vec<f64>; 2],
}

impl<'c> Contingency<'c> {
    /// `None` unless both sides are classes.
    pub fn new(grams: [&'c Gram<'c>; 2], observed: &Observed) -> Result<Option<Self>> {
        let [Some(Factor::Classes(of_x)), Some(Factor::Classes(of_y))] = grams.map(Gram::factor)
        else {
            return Ok(None);
        };
        let (x, y) = (of_x.labels, of_y.labels);
        let n = y.codes().len();
        if u32::try_from(y.counts().len()).is_err() {
            return Err(Error::InvalidInput("a test takes fewer than 2³² classes".into()));
        }
        // The members of up to n classes, and each thread's codes and counts.
        ensure_fits::<usize>(n, 8 + 2 * num_threads())?;
        let by_class = |labels: &Labels, side: usize, weight: f64| {
            let mut values = vec![0.0; labels.counts().len()];
            if let (Some(outlines), true) = (&observed.outlines, observed.unbiased) {
                let rows = labels.codes().iter().zip(&outlines[side].diagonal);
                rows.for_each(|(&code, entry)| values[code] = weight * entry);
            }
            values
        };
        Ok(Some(Self {
            members: x.members(),
            x: of_x,
            y: of_y,
            codes: y.codes().iter().map(|&code| code as u32).collect(),
            weights: (0..y.counts().len()).map(|class| of_y.weight(class)).collect(),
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
                counts.resize(self.weights.len(), 0);
                for (draw, sum) in (first + task * per_task..).zip(sums) {
                    codes.clone_from(&self.codes);
                    permutations.shuffle(draw, codes);
                    *sum = self.sum(codes, counts)?;
                }
                Ok(())
            },
        )
    }

    /// The weighted Σ (observed - expected)² over the table, less the diagonal's part. `counts` holds
    /// zeros, before and after.
    fn sum(&self, codes: &[u32], counts: &mut [usize]) -> Result<f64> {
        let (n, sizes, all_blocks) = (codes.len() as f64, self.y.labels.counts(), self.y.total());
        let mut total = 0.0;
        for (class, (members, own)) in self.members.iter().zip(&self.diagonals[0]).enumerate() {
            checkpoint_at(class)?;
            let partners = members.iter().map(|&row| codes[row] as usize);
            partners.clone().for_each(|code| counts[code] += 1);
            let (share, cells) = (members.len() as f64 / n, counts.len());
            // Empty cells are summed as a whole, in whole numbers, so that nothing cancels.
            let (mut squares, mut empty_blocks, mut diagonal) = (0.0, all_blocks, 0.0);
            let take = |code: usize| {
                let count = std::mem::take(&mut counts[code]) as f64;
                if count > 0.0 {
                    squares += self.weights[code] * (count - share * sizes[code] as f64).powi(2);
                    empty_blocks -= self.y.block_sum(code);
                    diagonal += count * self.diagonals[1][code];
                }
            };
            if members.len() < cells {
                partners.for_each(take)
            } else {
                (0..cells).for_each(take)
            }
            let empty = self.y.gap * (empty_blocks as u64) as f64 * share * share;
            total += self.x.weight(class) * (squares + empty) - own * diagonal;
        }
        Ok(total)
    }
}
