//! Completing a symmetric matrix from its upper triangle.

use crate::scalar::Real;
use crate::simd::*;

/// Entries that cost less than this are computed twice rather than mirrored.
pub(crate) const MIRROR_CYCLES: f64 = 1.0;

/// Copies each entry above the diagonal of an `n` × `n` matrix to its place below. Its rows and
/// columns are padded to whole vectors.
pub(crate) fn mirror_upper<T: Real>(values: &mut [T], n: usize, stride: usize) {
    vectorize!(simd => {
        let len = lanes::<T, _>(simd);
        for row in (0..n).step_by(len) {
            for col in (0..=row).step_by(len) {
                let mut square = [splat::<T, _>(simd, 0.0); MAX_LANES];
                for lane in 0..len {
                    square[lane] = load::<T, _>(simd, &values[(col + lane) * stride + row..]);
                }
                transpose(&mut square);
                for lane in 0..len {
                    let target = &mut values[(row + lane) * stride + col..];
                    let diagonal = splat::<T, _>(simd, (row + lane - col) as f64);
                    let is_below = lane_numbers::<T, _>(simd).simd_lt(diagonal);
                    store(is_below.select(square[lane], load::<T, _>(simd, target)), target);
                }
            }
        }
    });
}
