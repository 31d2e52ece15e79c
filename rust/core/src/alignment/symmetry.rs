//! Checking that a matrix is symmetric without reading it twice.
//!
//! For fixed pseudo-random u and v, uᵀKv - vᵀKu has about the size of ‖K - Kᵀ‖, and costs little
//! beside the other sums. Entries are compared only when it is larger than rounding explains.

use super::sums::Side;
use crate::error::{Error, Result};
use crate::exec::checkpoint;
use crate::matrix::{Matrix, blocks};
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

/// Compares every entry with its mirror image. `advice` ends the message.
pub(super) fn ensure_symmetric(matrix: Matrix<'_>, advice: &str) -> Result<()> {
    let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
    let mut worst = (0.0, 0, 0);
    for rows in blocks(0..matrix.rows, 32) {
        checkpoint()?;
        for col in rows.start..matrix.cols {
            for row in rows.start..rows.end.min(col + 1) {
                let (upper, lower) = (matrix.get(row, col), matrix.get(col, row));
                least = if upper < least { upper } else { least };
                most = if upper > most { upper } else { most };
                if (upper - lower).abs() > worst.0 {
                    worst = ((upper - lower).abs(), row, col);
                }
            }
        }
    }
    // A share of the range allows for a matrix computed in single precision, whatever it is stored in.
    let (share, epsilon) = match matrix.precision() {
        Precision::Single => (1e-4, f32::EPSILON.into()),
        Precision::Double => (1e-5, f64::EPSILON),
    };
    let (gap, row, col) = worst;
    if gap <= share * most - share * least + 8.0 * epsilon * most.max(-least) {
        return Ok(());
    }
    Err(Error::InvalidInput(format!(
        "{} is not symmetric: entry [{row}, {col}] is {:?} but [{col}, {row}] is {:?}; {advice}",
        matrix.name,
        matrix.get(row, col),
        matrix.get(col, row)
    )))
}
