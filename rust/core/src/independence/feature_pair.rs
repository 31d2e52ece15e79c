//! ‖Fᵀ·G[π]‖² for two sets of features.

use std::ops::Range;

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
    /// Stripes of the moving features, each with the number of fixed ones that matter to it.
    stripes: Vec<(Range<usize>, usize)>,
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
        let mut stripes: Vec<(Range<usize>, usize)> = Vec::new();
        for stripe in blocks(0..moving.width, MAX_LANES) {
            let height = height(&moving_squares[stripe.clone()]);
            match stripes.last_mut() {
                Some((last, same)) if *same == height => last.end = stripe.end,
                _ => stripes.push((stripe, height)),
            }
        }
        Ok(Self { fixed: packed, moving, stripes })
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
        // Spare lanes hold zeros, and so add nothing.
        let stride = moving.width.next_multiple_of(MAX_LANES);
        let order_len = self.fixed[0].lanes.next_multiple_of(MAX_LANES) * stride;
        let values = values.reserve(orders.len() * order_len);
        values.fill(0.0);
        for (block, fixed) in self.fixed.iter().enumerate() {
            if block % 16 == 15 {
                checkpoint()?;
            }
            for (order, values) in orders.iter().zip(values.chunks_exact_mut(order_len)) {
                let along = Axis {
                    range: nth_block(block, DEPTH, n),
                    stride: moving.width,
                    subset: Some(order),
                };
                gathered.pack(
                    &moving.values,
                    &Axis { range: 0..moving.width, stride: 1, subset: None },
                    &along,
                );
                for (stripe, height) in &self.stripes {
                    let values = &mut values[stripe.start..];
                    let out = Output { values, stride, accumulate: true, upper_only: false };
                    let (left, right) = (fixed.stripe(0..*height), gathered.stripe(stripe.clone()));
                    product(Dot, left, right, out);
                }
            }
        }
        sums.iter_mut()
            .zip(values.chunks_exact(order_len))
            .for_each(|(sum, values)| *sum = dot(values, values));
        Ok(())
    }
}
