//! The factored route: ‖Fᵀ·G[π]‖² for each permutation π, in time linear in n.

use super::feature_pair::FeaturePair;
use super::permutations::{Order, Permutations};
use super::plan::Cost;
use crate::alignment::Observed;
use crate::error::Result;
use crate::exec::{Job, checkpoint, num_threads};
use crate::features::Rows;
use crate::gram::{Factor, Gram};
use crate::labels::Labels;
use crate::linalg::Panels;
use crate::matrix::blocks;
use crate::memory::ensure_fits;
use crate::simd::*;

const TASK_CYCLES: f64 = 1e6;
/// Permutations that share one read of the fixed side.
const TOGETHER: usize = 4;

/// What the cost of a route depends on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    pub rank: usize,
    pub classes: bool,
}

/// With no `draws`, the cost of the statistic alone.
pub(super) fn cost(n: usize, draws: f64, x: Shape, y: Shape) -> Cost {
    let [a, b] = [x, y]
        .map(|side| if side.classes { 0.0 } else { side.rank.next_multiple_of(MAX_LANES) as f64 });
    // Drawing a permutation and fetching one row through it take about 20 cycles.
    let per_row = draws * (20.0 + a.max(b) / 2.0 + a * b / 20.0) + (a + b).powi(2) / 32.0;
    Cost {
        cycles: n as f64 * per_row,
        bytes: if draws > 0.0 { 8.0 * n as f64 * (a + b) } else { 0.0 },
    }
}

/// Two factors, laid out so that one can be read through any permutation.
pub(super) struct Sums<'s> {
    layout: Layout<'s>,
    /// The side that stays in place is y.
    inverse: bool,
    /// For the unbiased estimator, the diagonals whose product it leaves out; the fixed side's first.
    diagonals: Option<[Vec<f64>; 2]>,
    n: usize,
    cycles: f64,
}

enum Layout<'s> {
    Features(FeaturePair),
    /// The rows of every class but the largest, whose sum follows from the others.
    Mixed {
        classes: Vec<Vec<usize>>,
        gap: f64,
        moving: Rows,
    },
    Classes {
        classes: Vec<Vec<usize>>,
        gap: f64,
        moving: &'s Labels,
    },
}

#[derive(Default)]
struct Scratch {
    orders: [Order; TOGETHER],
    gathered: Panels<f64>,
    values: Aligned<f64>,
    counts: Vec<usize>,
}

impl<'s> Sums<'s> {
    pub fn new(grams: [&'s Gram<'s>; 2], observed: &Observed, unbiased: bool) -> Result<Self> {
        let mut factors =
            grams.map(|gram| gram.factor().expect("the plan chose sides with factors"));
        let shape = |factor: Factor<'_>| Shape {
            rank: factor.width(),
            classes: matches!(factor, Factor::Classes { .. }),
        };
        let (n, [x, y]) = (grams[0].n(), factors.map(shape));
        // The diagonals, and the members of up to n classes.
        ensure_fits::<f64>(n, 8)?;
        // Classes stay in place; of two sets of features, the wider.
        let inverse = (y.classes, y.rank) > (x.classes, x.rank);
        let mut diagonals = observed
            .outlines
            .as_ref()
            .filter(|_| unbiased)
            .map(|[x, y]| [x.diagonal.clone(), y.diagonal.clone()]);
        if inverse {
            factors.reverse();
            diagonals.iter_mut().for_each(|diagonals| diagonals.reverse());
        }
        let layout = match factors {
            [Factor::Features(fixed), Factor::Features(moving)] => {
                Layout::Features(FeaturePair::new(fixed, moving, observed.scale())?)
            }
            [Factor::Classes { labels, gap }, Factor::Features(moving)] => {
                let mut classes = labels.members();
                classes.sort_by_key(Vec::len);
                classes.pop();
                Layout::Mixed { classes, gap, moving: moving.to_rows()? }
            }
            [Factor::Classes { labels, gap }, Factor::Classes { labels: moving, gap: other }] => {
                Layout::Classes { classes: labels.members(), gap: gap * other, moving }
            }
            [Factor::Features(_), Factor::Classes { .. }] => unreachable!("classes come first"),
        };
        let cycles = cost(n, 1.0, x, y).cycles - cost(n, 0.0, x, y).cycles;
        Ok(Self { layout, inverse, diagonals, n, cycles })
    }

    /// Fills `sums` with those of the draws from `first` on, up to a constant.
    pub fn fill(&self, permutations: &Permutations, first: usize, sums: &mut [f64]) -> Result<()> {
        let per_task =
            ((TASK_CYCLES / self.cycles) as usize).max(TOGETHER).min(sums.len() / 12).max(1);
        ensure_fits::<usize>(self.n, (2 * TOGETHER.min(per_task) + 1) * num_threads())?;
        let cycles = self.cycles * sums.len() as f64;
        Job::each_mut(sums.chunks_mut(per_task), cycles, |scratch, task, sums| {
            let starts = (first + task * per_task..).step_by(TOGETHER);
            starts
                .zip(sums.chunks_mut(TOGETHER))
                .try_for_each(|(start, sums)| self.fill_few(permutations, start, sums, scratch))
        })
    }

    fn fill_few(
        &self,
        permutations: &Permutations,
        first: usize,
        sums: &mut [f64],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Scratch { orders, gathered, values, counts } = scratch;
        let draws = orders.iter_mut().zip(first..first + sums.len());
        let pause = || if self.cycles > TASK_CYCLES { checkpoint() } else { Ok(()) };
        let orders = draws
            .map(|(order, draw)| pause().map(|()| order.draw(permutations, draw, self.inverse)));
        let orders = orders.collect::<Result<Vec<&[usize]>>>()?;
        let mut each = |sum_for: &mut dyn FnMut(&[usize]) -> f64| {
            let mut draws = sums.iter_mut().zip(&orders);
            draws.try_for_each(|(sum, order)| pause().map(|()| *sum = sum_for(order)))
        };
        match &self.layout {
            Layout::Features(features) => features.fill(&orders, sums, gathered, values)?,
            Layout::Mixed { classes, gap, moving } => {
                each(&mut |order| gap * mixed_sum(classes, moving, order))?
            }
            Layout::Classes { classes, gap, moving } => {
                each(&mut |order| gap * classes_sum(classes, moving, order, counts))?
            }
        }
        if let Some([fixed, moving]) = &self.diagonals {
            let n = self.n as f64;
            for (sum, order) in sums.iter_mut().zip(orders) {
                pause()?;
                *sum -= n / (n - 2.0)
                    * fixed.iter().zip(order).map(|(fixed, &row)| fixed * moving[row]).sum::<f64>();
            }
        }
        Ok(())
    }
}

/// The squared norm of the per-class sums of the permuted, centred rows.
fn mixed_sum(classes: &[Vec<usize>], moving: &Rows, order: &[usize]) -> f64 {
    const GROUP: usize = 4;
    vectorize!(simd => {
        let (len, zero) = (lanes::<f64, _>(simd), splat::<f64, _>(simd, 0.0));
        let mut total = zero;
        for cols in blocks(0..moving.width, GROUP * len) {
            let (vectors, mut squares, mut of_all) = (cols.len().div_ceil(len), [zero; GROUP], [zero; GROUP]);
            for members in classes {
                let mut sums = [zero; GROUP];
                for &member in members {
                    let row = &moving.values[order[member] * moving.width + cols.start..];
                    for i in 0..GROUP {
                        if i < vectors {
                            sums[i] += load_padded::<f64, _>(simd, &row[i * len..]);
                        }
                    }
                }
                for i in 0..GROUP {
                    (squares[i], of_all[i]) = (sums[i].mul_add(sums[i], squares[i]), of_all[i] + sums[i]);
                }
            }
            for i in 0..GROUP {
                // Lanes past the last column read the next row.
                let used = (lane_numbers::<f64, _>(simd) + (i * len) as f64).simd_lt(cols.len() as f64);
                total += used.select(of_all[i].mul_add(of_all[i], squares[i]), zero);
            }
        }
        total.reduce_sum()
    })
}

/// Σ (observed - expected)² over the contingency table, less the constant Σ expected².
fn classes_sum(
    classes: &[Vec<usize>],
    moving: &Labels,
    order: &[usize],
    counts: &mut Vec<usize>,
) -> f64 {
    counts.resize(moving.counts().len(), 0);
    let n = order.len() as i128;
    let mut total = 0;
    for members in classes {
        let codes = members.iter().map(|&member| moving.codes()[order[member]]);
        let (mut squares, mut met) = (0, 0);
        for code in codes.clone() {
            squares += 2 * counts[code] + 1;
            counts[code] += 1;
            met += moving.counts()[code];
        }
        if members.len() < counts.len() {
            codes.for_each(|code| counts[code] = 0)
        } else {
            counts.fill(0)
        }
        total += n * squares as i128 - 2 * members.len() as i128 * met as i128;
    }
    total as f64 / n as f64
}
