//! Checking an operand, above all its symmetry, from the sums of a pass and without another read.
//!
//! For fixed pseudo-random u and v, uᵀKv - vᵀKu has about the size of ‖K - Kᵀ‖, and costs little
//! beside the other sums. Entries are compared only when it is larger than rounding explains.

use super::reading::Reading;
use super::sums::{Centring, Side};
use crate::error::Result;
use crate::gram::Gram;
use crate::matrix::Matrix;
use crate::scalar::Precision;
use crate::simd::{MAX_LANES, vectorize};

const NOT_A_KERNEL: &str = "if its rows are samples, name a kernel, as in kernel=\"rbf\" or \
    kernel=\"linear\"; to use it as it is, wrap it in KernelMatrix";
const NEEDS_SYMMETRY: &str = "the unbiased estimator is defined for symmetric matrices only";

/// The operand's matrix if it must be symmetric, with what to say if it is not.
pub(super) fn suspect<'g>(
    gram: &Gram<'g>,
    centring: Centring,
) -> Option<(Matrix<'g>, &'static str)> {
    match gram.stored()? {
        (matrix, true) => Some((matrix, NOT_A_KERNEL)),
        (matrix, false) => (centring == Centring::Unbiased).then_some((matrix, NEEDS_SYMMETRY)),
    }
}

/// The checks of an operand that wait for its final sums and its symmetry probe.
pub(super) fn vet(
    gram: &Gram<'_>,
    reading: &Reading<'_>,
    side: &Side<'_>,
    skew: f64,
    centring: Centring,
) -> Result<()> {
    // The unbiased sums skip the diagonal, and with it any NaN there.
    if centring == Centring::Unbiased && side.diagonal.iter().any(|entry| !entry.is_finite()) {
        gram.ensure_finite()?;
    }
    if let Some((matrix, advice)) = suspect(gram, centring)
        && (reading.affine.is_some() || !is_evident(matrix, side, skew))
    {
        gram.ensure_symmetric(advice)?;
    }
    reading.ensure_resolved(side, centring)
}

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
fn is_evident(matrix: Matrix<'_>, side: &Side<'_>, skew: f64) -> bool {
    let rounding = if matrix.precision() == Precision::Single { 3e-7 } else { 1e-11 };
    let bound = rounding * side.square.sqrt();
    let lines = side.rows.iter().zip(&side.cols);
    let lines_agree =
        vectorize!(_ => lines.fold(true, |all, (row, col)| all & ((row - col).abs() <= bound)));
    lines_agree && skew.abs() <= bound
}
