//! The factored route: ‖Fᵀ·G[π]‖² for each permutation π, in time linear in n.

use super::feature_pair::{FeaturePair, Space};
use super::permutations::{Order, Permutations};
use super::plan::Cost;
use crate::alignment::Observed;
use crate::error::Result;
use crate::exec::{Job, checkpoint, num_threads};
use crate::features::Rows;
use crate::gram::{Factor, Gram};
use crate::matrix::blocks;
use crate::memory::ensure_fits;
use crate::scalar::Precision;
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
pub(super) fn cost(n: usize, draws: f64, x: Shape, y: Shape, precision: Precision) -> Cost {
    let [a, b] = [x, y]
        .map(|side| if side.classes { 0.0 } else { side.rank.next_multiple_of(MAX_LANES) as f64 });
    // Drawing a permutation and fetching one row through it take about 20 cycles.
    let share = if precision == Precision::Single { 0.6 } else { 1.0 };
    let per_row = draws * (20.0 + share * (a.max(b) / 2.0 + a * b / 20.0)) + (a + b).powi(2) / 32.0;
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
    Features(FeaturePair<'s, f64>),
    /// In `f32`. A sum that rounding could carry across the observed one is redone in `f64`.
    Rounded {
        features: FeaturePair<'s, f32>,
        observed: f64,
        tolerance: f64,
    },
    /// The weight and the rows of every class but the largest, whose sum follows from the others.
    Mixed {
        classes: Vec<(f64, Vec<usize>)>,
        largest_weight: f64,
        moving: Rows,
    },
}

#[derive(Default)]
struct Scratch {
    orders: [Order; TOGETHER],
    double: Space<f64>,
    single: Space<f32>,
}

impl<'s> Sums<'s> {
    pub fn new(
        grams: [&'s Gram<'s>; 2],
        observed: &Observed,
        precision: Precision,
    ) -> Result<Self> {
        let mut factors =
            grams.map(|gram| gram.factor().expect("the plan chose sides with factors"));
        let shape = |factor: Factor<'_>| Shape {
            rank: factor.width(),
            classes: matches!(factor, Factor::Classes(_)),
        };
        let (n, [x, y]) = (grams[0].n(), factors.map(shape));
        // The diagonals, and the members of up to n classes.
        ensure_fits::<f64>(n, 8)?;
        // Classes stay in place; of two sets of features, the wider.
        let inverse = (y.classes, y.rank) > (x.classes, x.rank);
        let mut diagonals = observed
            .outlines
            .as_ref()
            .filter(|_| observed.unbiased)
            .map(|[x, y]| [x.diagonal.clone(), y.diagonal.clone()]);
        if inverse {
            factors.reverse();
            diagonals.iter_mut().for_each(|diagonals| diagonals.reverse());
        }
        let layout = match factors {
            [Factor::Features(fixed), Factor::Features(moving)]
                if precision == Precision::Single =>
            {
                let features = FeaturePair::new([fixed, moving], observed.scale())?;
                let (identity, tolerance) = ((0..n).collect::<Vec<_>>(), observed.tie_tolerance(n));
                let observed =
                    features.precise_sum(&identity)? - left_out(diagonals.as_ref(), &identity);
                Layout::Rounded { features, observed, tolerance }
            }
            [Factor::Features(fixed), Factor::Features(moving)] => {
                Layout::Features(FeaturePair::new([fixed, moving], observed.scale())?)
            }
            [Factor::Classes(of), Factor::Features(moving)] => {
                let weights = (0..).map(|class| of.weight(class));
                let members = of.labels.members().into_iter().zip(weights);
                let mut classes: Vec<_> = members.map(|(rows, weight)| (weight, rows)).collect();
                classes.sort_by_key(|(_, rows)| rows.len());
                let largest_weight = classes.pop().map_or(0.0, |(weight, _)| weight);
                Layout::Mixed { classes, largest_weight, moving: moving.to_rows()? }
            }
            [_, Factor::Classes(_)] => {
                unreachable!("classes come first, and two have their own route")
            }
        };
        let cycles = cost(n, 1.0, x, y, precision).cycles - cost(n, 0.0, x, y, precision).cycles;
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
        let Scratch { orders, double, single } = scratch;
        let draws = orders.iter_mut().zip(first..first + sums.len());
        let pause = || if self.cycles > TASK_CYCLES { checkpoint() } else { Ok(()) };
        let orders = draws
            .map(|(order, draw)| pause().map(|()| order.draw(permutations, draw, self.inverse)));
        let orders = orders.collect::<Result<Vec<&[usize]>>>()?;
        match &self.layout {
            Layout::Features(features) => features.fill(&orders, sums, double)?,
            Layout::Rounded { features, .. } => features.fill(&orders, sums, single)?,
            Layout::Mixed { classes, largest_weight, moving } => {
                for (sum, order) in sums.iter_mut().zip(&orders) {
                    pause()?;
                    *sum = mixed_sum(classes, *largest_weight, moving, order);
                }
            }
        }
        for (sum, order) in sums.iter_mut().zip(orders) {
            pause()?;
            let left_out = left_out(self.diagonals.as_ref(), order);
            if let Layout::Rounded { features, observed, tolerance } = &self.layout
                && (*sum - left_out - observed).abs() <= features.error(*sum) + tolerance
            {
                *sum = features.precise_sum(order)?;
            }
            *sum -= left_out;
        }
        Ok(())
    }
}

/// The weighted product of the diagonals, if the estimator leaves it out.
fn left_out(diagonals: Option<&[Vec<f64>; 2]>, order: &[usize]) -> f64 {
    let (Some([fixed, moving]), n) = (diagonals, order.len() as f64) else { return 0.0 };
    // Several chains, since one would wait on its own results.
    let mut sums = [0.0; 4];
    for (fixed, rows) in fixed.chunks(4).zip(order.chunks(4)) {
        for (sum, (fixed, &row)) in sums.iter_mut().zip(fixed.iter().zip(rows)) {
            *sum += fixed * moving[row];
        }
    }
    n / (n - 2.0) * sums.iter().sum::<f64>()
}

/// The weighted squared norms of the per-class sums of the permuted, centred rows.
fn mixed_sum(
    classes: &[(f64, Vec<usize>)],
    largest_weight: f64,
    moving: &Rows,
    order: &[usize],
) -> f64 {
    const GROUP: usize = 4;
    vectorize!(simd => {
        let (len, zero) = (lanes::<f64, _>(simd), splat::<f64, _>(simd, 0.0));
        let mut total = zero;
        for cols in blocks(0..moving.width, GROUP * len) {
            let (vectors, mut squares, mut of_all) = (cols.len().div_ceil(len), [zero; GROUP], [zero; GROUP]);
            for (weight, members) in classes {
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
                    (squares[i], of_all[i]) = (sums[i].mul_add(sums[i] * *weight, squares[i]), of_all[i] + sums[i]);
                }
            }
            for i in 0..GROUP {
                // Lanes past the last column read the next row.
                let used = (lane_numbers::<f64, _>(simd) + (i * len) as f64).simd_lt(cols.len() as f64);
                total += used.select(of_all[i].mul_add(of_all[i] * largest_weight, squares[i]), zero);
            }
        }
        total.reduce_sum()
    })
}
