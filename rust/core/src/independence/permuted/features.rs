//! The cross sum ‖Fᵀ·G[π]‖² of two sets of features, as one matrix product for each order π.

use std::ops::Range;

use super::cross_sums::{CrossSums, DiagonalTerm, FactorPair};
use crate::alignment::Split;
use crate::error::Result;
use crate::exec::{Job, checkpoint, num_threads};
use crate::features::{Lanes, RowSource, Rows};
use crate::gram::Factor;
use crate::independence::cost::{FactorShape, factored_draw_cycles};
use crate::linalg::{Axis, DEPTH, Dot, Output, PANEL, Panels, padded, panel_width, product};
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::ensure_fits;
use crate::resample::{OrderBuffer, Resampler};
use crate::route::Route;
use crate::simd::*;

const TASK_CYCLES: f64 = 1e6;
/// Orders that share one read of F.
const TOGETHER: usize = 4;
/// Products of features are skipped while together they cannot reach this share of the largest sum.
const NEGLIGIBLE: f64 = 1e-11;
/// A larger G is fetched a block ahead, unless its rows are so wide that the product hides the wait.
const CACHED_BYTES: usize = 1 << 21;
const MAX_PREFETCHED_WIDTH: usize = 40;

pub(super) struct FeatureSums<'g> {
    n: usize,
    /// F is the factor of y, so each order must be inverted.
    inverse: bool,
    diagonal: DiagonalTerm,
    /// Where outliers are set apart, F and G are the bulks of these.
    split: Option<[Split<'g>; 2]>,
    /// F, packed in blocks of `DEPTH` rows.
    fixed: Vec<Panels<f64>>,
    moving: Rows,
    /// Stripes of the moving features, each with the number of leading fixed features that it meets.
    stripes: Vec<(Range<usize>, usize)>,
}

/// Space for the orders, for one packed block of G[π], and for Fᵀ·G[π] of each order.
type Scratch = ([OrderBuffer; TOGETHER], Panels<f64>, Aligned<f64>);

impl<'g> FeatureSums<'g> {
    /// Classes are written out as features. `scale` bounds every cross sum.
    pub fn new(pair: FactorPair<'g>, scale: f64) -> Result<Self> {
        let fixed = match pair.fixed {
            Factor::Features(features) => packed(features)?,
            classes => {
                let Rows { values, width } = classes.to_rows()?;
                packed(&RowSource::raw(Matrix::row_major(&values, pair.n, width)?))?
            }
        };
        let (rank, moving) = (fixed[0].lanes, pair.moving.to_rows()?);
        let mut stripes = stripes(&fixed, &moving, scale);
        if !Route::SkippedProducts.take_if(stripes.iter().any(|&(_, met)| met < rank)) {
            stripes = vec![(0..moving.width, rank)];
        }
        let FactorPair { n, inverse, diagonal, .. } = pair;
        Ok(Self { n, inverse, diagonal, split: None, fixed, moving, stripes })
    }

    /// The unbiased sums of features whose outliers are set apart.
    pub fn of_split(split: [Split<'g>; 2]) -> Result<Self> {
        let [x, y] = &split;
        let (n, fixed, moving) =
            (x.sums.lines.len(), packed(&x.bulk_source())?, y.bulk_source().to_rows()?);
        let weight = 2.0 / (n as f64 - 2.0);
        let diagonal =
            DiagonalTerm { weight, fixed: x.sums.lines.clone(), moving: y.sums.lines.clone() };
        let stripes = vec![(0..moving.width, fixed[0].lanes)];
        Ok(Self { n, inverse: false, diagonal, split: Some(split), fixed, moving, stripes })
    }

    /// Fills a few `sums`, from draw `first` on, in one pass over F.
    fn fill_together(
        &self,
        resampler: &Resampler<'_>,
        first: usize,
        sums: &mut [f64],
        (buffers, gathered, products): &mut Scratch,
    ) -> Result<()> {
        let Self { n, inverse, moving: Rows { values: moving, width }, .. } = self;
        let orders = (buffers.iter_mut().zip(first..first + sums.len()))
            .map(|(buffer, draw)| checkpoint().map(|()| buffer.draw(resampler, draw, *inverse)))
            .collect::<Result<Vec<&[usize]>>>()?;
        // Spare lanes hold zeros, and so add nothing.
        let stride = vectorize!(simd => padded::<f64, _>(simd, *width));
        let len = self.fixed[0].lanes.next_multiple_of(MAX_LANES) * stride;
        let products = products.reserve(orders.len() * len);
        products.fill(0.0);
        let prefetches = size_of_val(&moving[..]) > CACHED_BYTES && *width <= MAX_PREFETCHED_WIDTH;
        let across = Axis { range: 0..*width, stride: 1, subset: None };
        for (block, fixed) in self.fixed.iter().enumerate() {
            if (block + 1).is_multiple_of(16) {
                checkpoint()?;
            }
            for (index, values) in products.chunks_exact_mut(len).enumerate() {
                let (range, subset) = (nth_block(block, DEPTH, *n), Some(orders[index]));
                gathered.pack(moving, &across, &Axis { range, stride: *width, subset });
                // The rows that are gathered next arrive while these are multiplied.
                let (order, later) = ((index + 1) % orders.len(), (index + 1) / orders.len());
                let next = orders[order].get(nth_block(block + later, DEPTH, *n));
                let next = next.filter(|_| prefetches).unwrap_or_default();
                let mut shares = next.chunks(DEPTH.div_ceil(self.stripes.len()));
                for (stripe, met) in &self.stripes {
                    for &row in shares.next().unwrap_or_default() {
                        prefetch_after(self.moving.row(row), 0);
                    }
                    let values = &mut values[stripe.start..];
                    let out = Output { values, stride, accumulate: true, upper_only: false };
                    product(Dot, fixed.stripe(0..*met), gathered.stripe(stripe.clone()), out);
                }
            }
        }
        for ((sum, order), products) in sums.iter_mut().zip(orders).zip(products.chunks(len)) {
            let gross = match &self.split {
                Some([x, y]) => x.off_diagonal(y, order, products, stride),
                None => dot(products, products),
            };
            *sum = gross - self.diagonal.sum(order);
        }
        Ok(())
    }
}

impl CrossSums for FeatureSums<'_> {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let (n, ranks) = (self.n, [self.fixed[0].lanes, self.moving.width]);
        let cycles =
            factored_draw_cycles(n, ranks.map(|rank| FactorShape { rank, classes: false }));
        // At least a dozen tasks, so that threads finish together.
        let per_task = ((TASK_CYCLES / cycles) as usize).max(TOGETHER).min(sums.len() / 12).max(1);
        ensure_fits::<usize>(n, (2 * TOGETHER.min(per_task) + 1) * num_threads())?;
        let cycles = cycles * sums.len() as f64;
        Job::each_mut(sums.chunks_mut(per_task), cycles, |scratch, task, sums| {
            let starts = (first + task * per_task..).step_by(TOGETHER);
            let mut groups = starts.zip(sums.chunks_mut(TOGETHER));
            groups.try_for_each(|(start, sums)| self.fill_together(resampler, start, sums, scratch))
        })
    }
}

/// The features in blocks of `DEPTH` rows, with a lane for each feature.
fn packed(features: &RowSource<'_>) -> Result<Vec<Panels<f64>>> {
    let (n, rank) = (features.rows(), features.cols());
    ensure_fits::<f64>(n, rank.next_multiple_of(MAX_LANES))?;
    let mut packed: Vec<_> = (0..n.div_ceil(DEPTH)).map(|_| Panels::default()).collect();
    Job::each_mut(&mut packed, 4.0 * (n * rank) as f64, |(), block, panels| {
        features.pack(Lanes::Columns, nth_block(block, DEPTH, n), 0..rank, panels);
        Ok(())
    })?;
    Ok(packed)
}

/// Later Nyström features are ever smaller, and (f·g)² ≤ ‖f‖²‖g‖² under every order. So the last
/// features of one side need not meet the last of the other.
fn stripes(fixed: &[Panels<f64>], moving: &Rows, scale: f64) -> Vec<(Range<usize>, usize)> {
    let rank = fixed[0].lanes;
    let mut fixed_squares = vec![0.0; rank.next_multiple_of(PANEL)];
    fixed.iter().for_each(|block| block.add_squares(&mut fixed_squares));
    let mut moving_squares = vec![0.0; moving.width];
    vectorize!(_ => for row in moving.values.chunks_exact(moving.width) {
        moving_squares.iter_mut().zip(row).for_each(|(square, value)| *square += value * value);
    });
    let width = vectorize!(simd => panel_width::<f64, _>(simd)).max(MAX_LANES);
    let allowance = NEGLIGIBLE * scale / moving.width.div_ceil(width) as f64;
    let mut stripes: Vec<(Range<usize>, usize)> = Vec::new();
    for moving in blocks(0..moving.width, width) {
        let (weight, mut skipped) = (sum(&moving_squares[moving.clone()]), 0.0);
        let negligible = fixed_squares[..rank].iter().rev().take_while(|&square| {
            skipped += square * weight;
            skipped <= allowance
        });
        let fixed = rank - negligible.count();
        match stripes.last_mut() {
            Some((last, met)) if *met == fixed => last.end = moving.end,
            _ => stripes.push((moving, fixed)),
        }
    }
    stripes
}
