//! One tile of dot products or distances between rows.

use std::ops::Range;

use super::Pairwise;
use super::buffers::{Buffers, Window};
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::linalg::{CappedDifference, DEPTH, Difference, Dot, Output, product};
use crate::matrix::{blocks, nth_block};
use crate::scalar::Real;
use crate::simd::*;

/// Up to this many columns, differences cost no more than the expansion and its check.
pub(super) const MAX_DIRECT_COLUMNS: usize = 4;
/// Wider data is shared out by columns too, since it may have too few rows for two tiles.
const SLAB: usize = 4096;
/// Only rows that are not cut stay packed, and landmarks are costly to gather from columns again.
const GATHERED_SLAB: usize = 3 * SLAB;
/// A lone tile is cut into about this many slabs, unless adding them up would then take long.
const LONE_TILE_SLABS: usize = 8;
const MIN_SLAB: usize = 768;

/// What is summed over the columns of two rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Dot,
    SquaredL2,
    L1,
}

impl Pairwise<'_> {
    /// Leaves the measure between the given rows in `buffers`. With `upper_only`, each row of a
    /// diagonal tile starts at the vector that holds its diagonal entry.
    pub(super) fn measure_tile<T: Real>(
        &self,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        upper_only: bool,
    ) -> Result<()> {
        if let Some(memo) = self.usable_memo() {
            buffers.prepare(window);
            memo.read(self, window, &mut buffers.values, buffers.stride);
            return Ok(());
        }
        if self.measure == Measure::SquaredL2 && !self.is_direct() && !self.is_lopsided() {
            self.sum_terms(buffers, window, Measure::Dot, upper_only)?;
            if vectorize!(simd => self.expand(simd, buffers, window, upper_only)) {
                return Ok(());
            }
        }
        self.sum_terms(buffers, window, self.measure, upper_only)
    }

    pub(super) fn is_diagonal(&self, [rows, cols]: Window<'_>) -> bool {
        self.right.is_none() && rows == cols
    }

    fn sum_terms<T: Real>(
        &self,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        term: Measure,
        upper_only: bool,
    ) -> Result<()> {
        let d = self.left.cols();
        let is_lone = self.left.rows().max(self.right().rows()) <= self.tile_side();
        let meets_landmarks = self.left.subset.is_some() && self.right().subset.is_none();
        let width = match is_lone {
            true => d.div_ceil(LONE_TILE_SLABS).clamp(MIN_SLAB, SLAB),
            false if meets_landmarks && !self.left.data.is_row_major() => GATHERED_SLAB,
            false => SLAB,
        };
        if d <= width {
            self.sum_slab(buffers, window, 0..d, term, upper_only)?;
        } else {
            buffers.prepare(window);
            buffers.sides.iter_mut().zip(window).for_each(|(side, rows)| side.clear_norms(rows));
            // Packing a row costs as much as its products with 16 others.
            let bytes = (window[0].len() + 16) * (window[1].len() + 16) * size_of::<T>();
            let cycles = bytes as f64 * d as f64 / 160.0;
            // A power of two of equal slabs divides evenly among the usual thread counts.
            let width = d.div_ceil(d.div_ceil(width).next_power_of_two());
            Job { tasks: d.div_ceil(width), cycles }.fold(
                |part: &mut Buffers<T>, slab| {
                    self.sum_slab(part, window, nth_block(slab, width, d), term, upper_only)?;
                    let norms = part.sides.each_ref().map(|side| side.squared_norms.clone());
                    Ok((std::mem::take(&mut part.values), norms))
                },
                |slab, (values, norms)| {
                    match slab {
                        0 => buffers.values = values,
                        _ => buffers.add(&values, window[0].len(), upper_only),
                    }
                    for (side, norms) in buffers.sides.iter_mut().zip(norms) {
                        add_to(&mut side.squared_norms, &norms);
                    }
                },
            )?;
        }
        Ok(())
    }

    fn sum_slab<T: Real>(
        &self,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        slab: Range<usize>,
        term: Measure,
        upper_only: bool,
    ) -> Result<()> {
        buffers.prepare(window);
        if self.is_lopsided() && slab.len() >= MAX_LANES {
            self.sum_lopsided(buffers, window, slab);
            return Ok(());
        }
        let Buffers { sides, weights, values, stride, .. } = buffers;
        let used_sides = if self.is_diagonal(window) { 1 } else { 2 };
        for (side, rows) in sides[..used_sides].iter_mut().zip(window) {
            side.begin(rows, &slab, term);
        }
        for (index, cols) in blocks(slab.clone(), DEPTH).enumerate() {
            let accumulate = index > 0;
            if accumulate {
                checkpoint()?;
            }
            let (mut places, features) = ([0; 2], [&self.left, self.right()]);
            for side in 0..used_sides {
                places[side] = sides[side].pack(features[side], index, term != self.measure);
            }
            let [left, right] = [0, used_sides - 1].map(|side| &sides[side].blocks[places[side]]);
            let out = Output { values, stride: *stride, accumulate, upper_only };
            weights.clear();
            if term != Measure::Dot {
                let sign = |col| if self.is_categorical(col) { -1.0 } else { 1.0 };
                let weight = |col| T::from_f64(sign(col) * self.left.column(col).scale);
                weights.extend(cols.clone().map(weight));
            }
            match term {
                Measure::Dot => product(Dot, left, right, out),
                Measure::SquaredL2 if self.categorical.is_some() => {
                    product(CappedDifference(weights), left, right, out)
                }
                Measure::SquaredL2 => product(Difference::squared(weights), left, right, out),
                Measure::L1 => product(Difference::absolute(weights), left, right, out),
            }
        }
        Ok(())
    }
}
