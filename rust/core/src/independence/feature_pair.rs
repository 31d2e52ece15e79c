//! ‖Fᵀ·G[π]‖² for two sets of features.

use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes, Rows};
use crate::linalg::{Axis, DEPTH, Dot, Output, Panels, product};
use crate::matrix::{blocks, nth_block};
use crate::memory::ensure_fits;
use crate::simd::*;

/// Products of features are skipped while together they cannot reach this share of the scale.
const NEGLIGIBLE: f64 = 1e-11;

pub(super) struct FeaturePair {
    /// F, one packed block per stretch of rows.
    fixed: Vec<Panels<f64>>,
    moving: Rows,
    /// For each stripe of moving features, how many of the fixed ones matter.
    heights: Vec<usize>,
}

impl FeaturePair {
    pub fn new(fixed: &Features<'_>, moving: &Features<'_>, scale: f64) -> Result<Self> {
        let (n, rank, moving) = (fixed.rows(), fixed.cols(), moving.to_rows()?);
        ensure_fits::<f64>(n, rank.next_multiple_of(MAX_LANES))?;
        let mut packed: Vec<Panels<f64>> =
            (0..n.div_ceil(DEPTH)).map(|_| Panels::default()).collect();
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
        Ok(Self {
            fixed: packed,
            heights: moving_squares.chunks(MAX_LANES).map(height).collect(),
            moving,
        })
    }

    /// One sum for each of `orders`.
    pub fn fill(
        &self,
        orders: &[&[usize]],
        sums: &mut [f64],
        gathered: &mut Panels<f64>,
        values: &mut Aligned<f64>,
    ) -> Result<()> {
        let (n, moving) = (orders[0].len(), &self.moving);
        // Each stripe has its own block of results. Spare lanes hold zeros, and so add nothing.
        let stripe_len = self.fixed[0].lanes.next_multiple_of(MAX_LANES) * MAX_LANES;
        let order_len = self.heights.len() * stripe_len;
        let values = values.reserve(orders.len() * order_len);
        values.fill(0.0);
        for (block, fixed) in self.fixed.iter().enumerate() {
            if block % 16 == 15 {
                checkpoint()?;
            }
            for (index, values) in values.chunks_exact_mut(order_len).enumerate() {
                let along = Axis {
                    range: nth_block(block, DEPTH, n),
                    stride: moving.width,
                    subset: Some(orders[index]),
                };
                gathered.pack(
                    &moving.values,
                    &Axis { range: 0..moving.width, stride: 1, subset: None },
                    &along,
                );
                // The rows to gather next lie all over memory, so they are fetched during these products.
                let upcoming = nth_block(block + (index + 1) / orders.len(), DEPTH, n);
                let upcoming = orders[(index + 1) % orders.len()].get(upcoming).unwrap_or_default();
                let steps: usize =
                    self.heights.iter().map(|height| height.div_ceil(MAX_LANES)).sum();
                let mut upcoming = upcoming.chunks(DEPTH.div_ceil(steps.max(1)));
                let stripes = blocks(0..moving.width, MAX_LANES).zip(&self.heights);
                for ((stripe, &height), values) in stripes.zip(values.chunks_mut(stripe_len)) {
                    for (lanes, values) in
                        blocks(0..height, MAX_LANES).zip(values.chunks_mut(MAX_LANES * MAX_LANES))
                    {
                        upcoming
                            .next()
                            .unwrap_or_default()
                            .iter()
                            .for_each(|&row| prefetch(moving.row(row)));
                        let out = Output {
                            values,
                            stride: MAX_LANES,
                            accumulate: true,
                            upper_only: false,
                        };
                        product(Dot, fixed.stripe(lanes), gathered.stripe(stripe.clone()), out);
                    }
                }
            }
        }
        sums.iter_mut()
            .zip(values.chunks_exact(order_len))
            .for_each(|(sum, values)| *sum = dot(values, values));
        Ok(())
    }
}
