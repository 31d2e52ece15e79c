//! The measure between a few rows and many, as when new rows meet the training rows.

use std::ops::Range;

use super::buffers::{Buffers, Window};
use super::{Measure, Pairwise};
use crate::features::Lanes;
use crate::linalg::{Difference, Dot, Panels, Strided, product_in_place};
use crate::matrix::with_values;
use crate::scalar::Real;
use crate::simd::*;

/// Each entry costs a sum across a vector, which takes this many columns to repay.
pub(crate) const COLUMNS_PER_ROW: usize = 4;
/// Beyond these many rows, packing the others pays. Differences take three times the arithmetic.
const MAX_DOT_ROWS: usize = 32;
const MAX_DISTANCE_ROWS: usize = 8;

/// The few rows as they are to be read, one after another, and the weights of their columns.
#[derive(Default)]
pub(super) struct FewRows<T> {
    /// The rows and the columns that are held.
    pub content: Option<[Range<usize>; 2]>,
    packed: Panels<T>,
    values: Aligned<T>,
    weights: Vec<T>,
}

impl Pairwise<'_> {
    /// Whether the left operand has few rows, and the right one can be read as it is stored.
    pub(super) fn is_lopsided(&self) -> bool {
        let (Some(right), d) = (&self.right, self.left.cols()) else { return false };
        let is_dot = self.measure == Measure::Dot;
        let most = if is_dot { MAX_DOT_ROWS } else { MAX_DISTANCE_ROWS };
        (d >= MAX_LANES && self.categorical.is_none())
            && self.left.rows() <= most.min(d / COLUMNS_PER_ROW)
            && (right.data.is_row_major() && right.data.precision() == self.precision)
            && (self.left.subset.is_none() && right.subset.is_none())
            && (right.columns.is_none() || !is_dot)
    }

    /// Sums the measure over the columns of `slab`.
    pub(super) fn sum_lopsided<T: Real>(
        &self,
        Buffers { few, values: out, stride, .. }: &mut Buffers<T>,
        [rows, cols]: Window<'_>,
        slab: Range<usize>,
    ) {
        let (right, depth) = (self.right(), slab.len());
        let content = Some([rows.clone(), slab.clone()]);
        if few.content != content {
            few.content = content;
            few.weights.clear();
            if self.measure == Measure::Dot {
                self.left.pack(Lanes::Rows, rows.clone(), slab.clone(), &mut few.packed);
            } else {
                self.left.pack_raw(Lanes::Rows, rows.clone(), slab.clone(), &mut few.packed);
                few.weights
                    .extend(slab.clone().map(|col| T::from_f64(self.left.column(col).scale)));
            }
            few.packed.unpack(few.values.reserve(rows.len() * depth));
        }
        let many = right.data.block(cols.clone(), slab);
        let values = with_values!(many, data => bytemuck::cast_slice(data));
        let sides = [
            Strided { values: &few.values, stride: depth, count: rows.len() },
            Strided { values, stride: many.row_stride, count: many.rows },
        ];
        let (weights, stride) = (&few.weights[..], *stride);
        match self.measure {
            Measure::Dot => product_in_place(Dot, sides, depth, out, stride),
            Measure::SquaredL2 => {
                product_in_place(Difference::squared(weights), sides, depth, out, stride)
            }
            Measure::L1 => {
                product_in_place(Difference::absolute(weights), sides, depth, out, stride)
            }
        }
        for row in out.chunks_exact_mut(stride).take(rows.len()) {
            row[cols.len()..].fill(T::default());
            let scales = right.row_scale.iter().flat_map(|scales| &scales[cols.clone()]);
            row.iter_mut().zip(scales).for_each(|(value, &scale)| *value *= T::from_f64(scale));
        }
    }
}
