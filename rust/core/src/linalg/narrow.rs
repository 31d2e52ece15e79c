//! Products between a few long columns. Vectors run along the rows, so that none is left half empty.

use super::panels::{Panels, panel_width};
use crate::matrix::blocks;
use crate::scalar::Real;
use crate::simd::*;

/// This many columns meet as many others in registers.
const BLOCK: usize = 3;

/// Adds AᵀB to `totals`, row by row, for blocks with one lane per row. With `upper_only`, entries
/// below the diagonal are left as they are.
pub(crate) fn add_column_products<T: Real>(
    a: &Panels<T>,
    b: &Panels<T>,
    upper_only: bool,
    totals: &mut [f64],
) {
    vectorize!(simd => for rows in blocks(0..a.depth, BLOCK) {
        for cols in blocks(if upper_only { rows.start } else { 0 }..b.depth, BLOCK) {
            let sums = register_block(simd, (a, rows.start), (b, cols.start));
            for i in 0..BLOCK {
                for j in 0..BLOCK {
                    let (row, col) = (rows.start + i, cols.start + j);
                    if row < rows.end && col < cols.end && !(upper_only && col < row) {
                        totals[row * b.depth + col] += Into::<f64>::into(sums[i][j].reduce_sum());
                    }
                }
            }
        }
    });
}

#[inline(always)]
fn register_block<T: Real, S: Simd>(
    simd: S,
    (a, first_a): (&Panels<T>, usize),
    (b, first_b): (&Panels<T>, usize),
) -> [[Vector<T, S>; BLOCK]; BLOCK] {
    let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
    let mut sums = [[splat::<T, S>(simd, 0.0); BLOCK]; BLOCK];
    // A short last block repeats its last column.
    let starts = |first: usize, depth: usize| -> [usize; BLOCK] {
        std::array::from_fn(|step| (first + step).min(depth - 1) * width)
    };
    let (a_starts, b_starts) = (starts(first_a, a.depth), starts(first_b, b.depth));
    for (a, b) in a.each_panel(simd).zip(b.each_panel(simd)) {
        for half in [0, len] {
            for i in 0..BLOCK {
                let left = load::<T, S>(simd, &a[a_starts[i]..][..width][half..]);
                for j in 0..BLOCK {
                    let right = load::<T, S>(simd, &b[b_starts[j]..][..width][half..]);
                    sums[i][j] = left.mul_add(right, sums[i][j]);
                }
            }
        }
    }
    sums
}
