//! ‖Fᵀ·G[π]‖² for two sets of features.

use std::ops::Range;

use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes, Rows};
use crate::linalg::{Axis, DEPTH, Dot, Output, PANEL, Panels, padded, panel_width, product};
use crate::matrix::{blocks, nth_block};
use crate::memory::ensure_fits;
use crate::moments::{Columns, co_moments};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// Products of features are skipped while together they cannot reach this share of the scale.
const NEGLIGIBLE: f64 = 1e-11;
/// Rows are summed in working precision over this many packed blocks, and from there in `f64`.
const CHUNK_BLOCKS: usize = 16;
/// Beyond this size, rows are fetched a block ahead. Wider rows take long enough to multiply for
/// that to gain nothing.
const CACHED_BYTES: usize = 1 << 21;
const MAX_FETCHED_WIDTH: usize = 40;

/// One thread's scratch space.
#[derive(Default)]
pub(super) struct Space<T> {
    gathered: Panels<T>,
    values: Aligned<T>,
    totals: Aligned<f64>,
}

pub(super) struct FeaturePair<'f, T> {
    features: [&'f Features<'f>; 2],
    /// The product of the two norms, which bounds that of Fᵀ·G[π] even without cancellation.
    bound: f64,
    /// F, one packed block per stretch of rows.
    fixed: Vec<Panels<T>>,
    moving: Rows<T>,
    /// Stripes of the moving features, each with the number of fixed ones that matter to it.
    stripes: Vec<(Range<usize>, usize)>,
}

impl<'f, T: Real> FeaturePair<'f, T> {
    pub fn new(features: [&'f Features<'f>; 2], scale: f64) -> Result<Self> {
        let [fixed, moving] = features;
        let (n, rank, moving) = (fixed.rows(), fixed.cols(), moving.to_rows::<T>()?);
        ensure_fits::<T>(n, rank.next_multiple_of(MAX_LANES))?;
        let mut packed: Vec<Panels<T>> =
            (0..n.div_ceil(DEPTH)).map(|_| Panels::default()).collect();
        let cycles = 4.0 * (n * rank) as f64;
        Job::each_mut(
            &mut packed,
            cycles,
            |(exact, rounded): &mut (Panels<f64>, Aligned<T>), block, panels| {
                // Centred and scaled in `f64`, and only then rounded.
                fixed.pack(Lanes::Rows, nth_block(block, DEPTH, n), 0..rank, exact);
                exact.unpack(rounded.reserve(exact.lanes * rank));
                let axis = |len, stride| Axis { range: 0..len, stride, subset: None };
                panels.pack(rounded, &axis(rank, 1), &axis(exact.lanes, rank));
                Ok(())
            },
        )?;

        // (f·g)² ≤ ‖f‖²‖g‖² under every permutation, and later Nyström features are ever smaller.
        let (mut fixed_squares, mut moving_squares) = (vec![0.0; rank], vec![0.0; moving.width]);
        for panels in &packed {
            let mut squares = vec![T::default(); rank.next_multiple_of(PANEL)];
            panels.add_squares(&mut squares);
            add_to(&mut fixed_squares, &squares);
        }
        vectorize!(_ => for row in moving.values.chunks_exact(moving.width) {
            for (square, &value) in moving_squares.iter_mut().zip(row) {
                *square += Into::<f64>::into(value).powi(2);
            }
        });
        let width = vectorize!(simd => panel_width::<T, _>(simd)).max(MAX_LANES);
        let allowance = NEGLIGIBLE * scale / moving.width.div_ceil(width) as f64;
        let height = |stripe: &[f64]| {
            let (weight, mut skipped) = (sum(stripe), 0.0);
            let negligible = fixed_squares.iter().rev().take_while(|&square| {
                skipped += square * weight;
                skipped <= allowance
            });
            rank - negligible.count()
        };
        let mut stripes: Vec<(Range<usize>, usize)> = Vec::new();
        for stripe in blocks(0..moving.width, width) {
            let height = height(&moving_squares[stripe.clone()]);
            match stripes.last_mut() {
                Some((last, same)) if *same == height => last.end = stripe.end,
                _ => stripes.push((stripe, height)),
            }
        }
        let bound = (sum(&fixed_squares) * sum(&moving_squares)).sqrt();
        Ok(Self { features, bound, fixed: packed, moving, stripes })
    }

    /// One sum for each of `orders`.
    pub fn fill(&self, orders: &[&[usize]], sums: &mut [f64], space: &mut Space<T>) -> Result<()> {
        let (n, moving, Space { gathered, values, totals }) =
            (orders[0].len(), &self.moving, space);
        // Spare lanes hold zeros, and so add nothing.
        let stride = vectorize!(simd => padded::<T, _>(simd, moving.width));
        let order_len = self.fixed[0].lanes.next_multiple_of(MAX_LANES) * stride;
        let (values, totals) =
            (values.reserve(orders.len() * order_len), totals.reserve(orders.len() * order_len));
        totals.fill(0.0);
        let is_far =
            size_of_val(&moving.values[..]) > CACHED_BYTES && moving.width <= MAX_FETCHED_WIDTH;
        for chunk in blocks(0..self.fixed.len(), CHUNK_BLOCKS) {
            checkpoint()?;
            values.fill(T::default());
            for block in chunk {
                for (index, values) in values.chunks_exact_mut(order_len).enumerate() {
                    let (range, subset) = (nth_block(block, DEPTH, n), Some(orders[index]));
                    let across = Axis { range: 0..moving.width, stride: 1, subset: None };
                    gathered.pack(
                        &moving.values,
                        &across,
                        &Axis { range, stride: moving.width, subset },
                    );
                    // The rows that are gathered next arrive while these are multiplied.
                    let (order, later) = ((index + 1) % orders.len(), (index + 1) / orders.len());
                    let next =
                        orders[order].get(nth_block(block + later, DEPTH, n)).unwrap_or_default();
                    let mut shares = next.chunks(DEPTH.div_ceil(self.stripes.len()));
                    for (stripe, height) in &self.stripes {
                        for &row in shares.next().filter(|_| is_far).unwrap_or_default() {
                            prefetch(&moving.values[row * moving.width..][..moving.width]);
                        }
                        let values = &mut values[stripe.start..];
                        let out = Output { values, stride, accumulate: true, upper_only: false };
                        let left = self.fixed[block].stripe(0..*height);
                        product(Dot, left, gathered.stripe(stripe.clone()), out);
                    }
                }
            }
            vectorize!(_ => add_to(totals, values));
        }
        for (sum, totals) in sums.iter_mut().zip(totals.chunks_exact(order_len)) {
            *sum = dot(totals, totals);
        }
        Ok(())
    }
}

impl FeaturePair<'_, f32> {
    /// The most by which rounding and the skipped products can have moved a `sum` from [`Self::fill`].
    pub fn error(&self, sum: f64) -> f64 {
        let roundings = (DEPTH + CHUNK_BLOCKS + 8) as f64;
        let norm = roundings * f64::from(f32::EPSILON) / 2.0 * self.bound;
        (2.0 * sum.sqrt() + norm) * norm + NEGLIGIBLE * self.bound.powi(2)
    }

    /// One sum in `f64`.
    pub fn precise_sum(&self, order: &[usize]) -> Result<f64> {
        let moving = self.features[1].select(Some(order));
        let sets = [self.features[0], &moving]
            .map(|features| Columns { features, range: 0..features.cols() });
        let products = co_moments(&sets, &[(0, 1)], Precision::Double)?.remove(0);
        Ok(dot(&products, &products))
    }
}
