//! Checking that a matrix is symmetric without reading it twice.
//!
//! For fixed pseudo-random u and v, uᵀKv - vᵀKu has about the size of ‖K - Kᵀ‖, and costs little
//! beside the other sums. Entries are compared only when it is larger than rounding explains.

use super::sums::Side;
use crate::matrix::Matrix;
use crate::scalar::Precision;
use crate::simd::{MAX_LANES, vectorize};

/// u and then v for `n` rows, each padded to whole vectors.
pub(super) fn probe_weights(n: usize) -> Vec<f64> {
    let weight = |index: u32| {
        let mixed = (index + 1).wrapping_mul(0x9E37_79B1);
        f64::from((mixed ^ (mixed >> 15)).wrapping_mul(0x2C1B_3C6D) as i32) * 0.5_f64.powi(31)
    };
    let count = 2 * n.next_multiple_of(MAX_LANES);
    let mut weights = Vec::with_capacity(count);
    vectorize!(_ => weights.extend((0..count as u32).map(weight)));
    weights
}

/// Whether the sums of a pass over `matrix` vouch for its symmetry.
pub(super) fn is_evident(matrix: Matrix<'_>, side: &Side<'_>, skew: f64) -> bool {
    let rounding = if matrix.precision() == Precision::Single { 3e-7 } else { 1e-11 };
    let bound = rounding * side.square.sqrt();
    let lines_agree = side
        .rows
        .iter()
        .zip(&side.cols)
        .fold(true, |all, (row, col)| all & ((row - col).abs() <= bound));
    lines_agree && skew.abs() <= bound
}
