//! The factored route: ‖Fᵀ·G[π]‖² for each permutation π, in time linear in n.

use super::permutations::{Order, Permutations};
use super::plan::Cost;
use crate::alignment::Observed;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes, Rows};
use crate::gram::{Factor, Gram};
use crate::labels::Labels;
use crate::linalg::{Axis, DEPTH, Dot, Output, Panels, product};
use crate::matrix::{blocks, nth_block};
use crate::simd::*;

/// Products of features are skipped while together they cannot reach this share of the scale.
const NEGLIGIBLE: f64 = 1e-11;
const TASK_CYCLES: f64 = 1e6;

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
    diagonals: Option<[&'s [f64]; 2]>,
    n: usize,
    cycles: f64,
}

enum Layout<'s> {
    /// `heights` has, for each stripe of moving features, how many fixed ones matter.
    Features {
        fixed: Vec<Panels<f64>>,
        moving: Rows,
        heights: Vec<usize>,
    },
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
    order: Order,
    gathered: Panels<f64>,
    values: Aligned<f64>,
    counts: Vec<usize>,
}

impl<'s> Sums<'s> {
    pub fn new(grams: [&'s Gram<'s>; 2], observed: &'s Observed, unbiased: bool) -> Result<Self> {
        let mut factors =
            grams.map(|gram| gram.factor().expect("the plan chose sides with factors"));
        let shape = |factor: Factor<'_>| Shape {
            rank: factor.width(),
            classes: matches!(factor, Factor::Classes { .. }),
        };
        let (n, [x, y]) = (grams[0].n(), factors.map(shape));
        // Classes stay in place; of two sets of features, the wider.
        let inverse = (y.classes, y.rank) > (x.classes, x.rank);
        let mut diagonals = observed
            .outlines
            .as_ref()
            .filter(|_| unbiased)
            .map(|[x, y]| [&x.diagonal[..], &y.diagonal[..]]);
        if inverse {
            factors.reverse();
            diagonals.iter_mut().for_each(|diagonals| diagonals.reverse());
        }
        let layout = match factors {
            [Factor::Features(fixed), Factor::Features(moving)] => {
                pack_features(fixed, moving, observed.scale())?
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
        let per_task = ((TASK_CYCLES / self.cycles) as usize).min(sums.len() / 16).max(1);
        let cycles = self.cycles * sums.len() as f64;
        Job::each_mut(sums.chunks_mut(per_task), cycles, |scratch, task, sums| {
            for (draw, sum) in (first + task * per_task..).zip(sums) {
                *sum = self.sum(permutations, draw, scratch)?;
            }
            Ok(())
        })
    }

    fn sum(&self, permutations: &Permutations, draw: usize, scratch: &mut Scratch) -> Result<f64> {
        let Scratch { order, gathered, values, counts } = scratch;
        let order = order.draw(permutations, draw, self.inverse);
        let whole = match &self.layout {
            Layout::Features { fixed, moving, heights } => {
                features_sum(fixed, moving, heights, order, gathered, values)?
            }
            Layout::Mixed { classes, gap, moving } => gap * mixed_sum(classes, moving, order),
            Layout::Classes { classes, gap, moving } => {
                gap * classes_sum(classes, moving, order, counts)
            }
        };
        let Some([fixed, moving]) = self.diagonals else { return Ok(whole) };
        let mut chains = [0.0; 4];
        for (fixed, order) in fixed.chunks(4).zip(order.chunks(4)) {
            chains
                .iter_mut()
                .zip(fixed)
                .zip(order)
                .for_each(|((chain, fixed), &row)| *chain += fixed * moving[row]);
        }
        let n = self.n as f64;
        Ok(whole - n / (n - 2.0) * chains.iter().sum::<f64>())
    }
}

fn pack_features(
    fixed: &Features<'_>,
    moving: &Features<'_>,
    scale: f64,
) -> Result<Layout<'static>> {
    let (n, rank, moving) = (fixed.rows(), fixed.cols(), moving.to_rows()?);
    let mut packed: Vec<Panels<f64>> = (0..n.div_ceil(DEPTH)).map(|_| Panels::default()).collect();
    Job::each_mut(&mut packed, 2.0 * (n * rank) as f64, |(), block, panels| {
        fixed.pack(Lanes::Columns, nth_block(block, DEPTH, n), 0..rank, panels);
        Ok(())
    })?;

    // (f·g)² ≤ ‖f‖²‖g‖² under every permutation, and later Nyström features are ever smaller.
    let mut fixed_squares = vec![0.0; rank.next_multiple_of(MAX_LANES)];
    packed.iter().for_each(|panels| panels.add_squares(&mut fixed_squares));
    let mut moving_squares = vec![0.0; moving.width];
    for row in moving.values.chunks_exact(moving.width) {
        moving_squares.iter_mut().zip(row).for_each(|(square, value)| *square += value * value);
    }
    let allowance = NEGLIGIBLE * scale / moving.width.div_ceil(MAX_LANES) as f64;
    let height = |stripe: &[f64]| {
        let (weight, mut skipped) = (sum(stripe), 0.0);
        let negligible = fixed_squares[..rank].iter().rev().take_while(|&square| {
            skipped += square * weight;
            skipped <= allowance
        });
        rank - negligible.count()
    };
    Ok(Layout::Features {
        fixed: packed,
        heights: moving_squares.chunks(MAX_LANES).map(height).collect(),
        moving,
    })
}

fn features_sum(
    fixed: &[Panels<f64>],
    moving: &Rows,
    heights: &[usize],
    order: &[usize],
    gathered: &mut Panels<f64>,
    values: &mut Aligned<f64>,
) -> Result<f64> {
    // Each stripe has its own block of results. Spare lanes hold zeros, and so add nothing.
    let block_len = fixed[0].lanes.next_multiple_of(MAX_LANES) * MAX_LANES;
    let values = values.reserve(heights.len() * block_len);
    values.fill(0.0);
    for (index, (fixed, rows)) in fixed.iter().zip(blocks(0..order.len(), DEPTH)).enumerate() {
        if index % 64 == 63 {
            checkpoint()?;
        }
        let along = Axis { range: rows, stride: moving.width, subset: Some(order) };
        gathered.pack(
            &moving.values,
            &Axis { range: 0..moving.width, stride: 1, subset: None },
            &along,
        );
        for ((stripe, &height), values) in
            blocks(0..moving.width, MAX_LANES).zip(heights).zip(values.chunks_mut(block_len))
        {
            let out = Output { values, stride: MAX_LANES, accumulate: true, upper_only: false };
            product(Dot, fixed.stripe(0..height), gathered.stripe(stripe), out);
        }
    }
    Ok(dot(values, values))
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
