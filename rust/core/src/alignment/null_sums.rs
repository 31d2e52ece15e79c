//! What a null distribution needs of one operand.

use super::sums::{Centring, OperandSums};
use crate::simd::{dot, sum};

/// The sums of one operand that determine the mean and variance of HSIC under permutation.
#[derive(Clone)]
pub(crate) struct NullSums {
    pub n: usize,
    /// The diagonal of HKH, less its mean. Blockwise, only the entries that the spectral null needs.
    pub diagonal: Vec<f64>,
    /// The sum of its squares.
    pub diagonal_variation: f64,
    /// The eigenvalues of HKH, ascending, where they are known already.
    pub eigenvalues: Option<Vec<f64>>,
    pub trace: f64,
    /// The squared norm after U-centring.
    pub unbiased_norm: f64,
    /// These are in units of 2^`exponent`.
    pub exponent: i32,
}

impl NullSums {
    /// Of a centred matrix with this `diagonal` and this squared `norm`.
    pub fn of_centred(diagonal: Vec<f64>, norm: f64, exponent: i32) -> Self {
        Self::new(OperandSums { exponent, ..OperandSums::centred(diagonal.len(), norm, diagonal) })
    }

    /// The variance of the diagonal, over that of the other entries. For one feature, its kurtosis less 1.
    pub fn row_variance(&self) -> f64 {
        self.n as f64 * self.diagonal_variation / self.unbiased_norm
    }

    pub(super) fn new(side: OperandSums) -> Self {
        let (n, total, unbiased_norm) =
            (side.n as f64, side.total(), side.norm(Centring::Unbiased));
        // A centred matrix has no row sums, and its diagonal stays as it is.
        let mut diagonal = side.diagonal;
        for (own, row) in diagonal.iter_mut().zip(&side.rows) {
            *own = *own - 2.0 * (row + *own) / n + total / (n * n);
        }
        let trace = sum(&diagonal);
        diagonal.iter_mut().for_each(|entry| *entry -= trace / n);
        Self {
            n: side.n,
            diagonal_variation: dot(&diagonal, &diagonal),
            diagonal,
            eigenvalues: None,
            trace,
            unbiased_norm,
            exponent: side.exponent,
        }
    }
}
