//! A symmetric matrix as QTQᵀ, with T tridiagonal. That is enough to solve with any multiple of the
//! identity added, and takes a fraction of the time of its eigenvectors.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_right_in_place_scratch as rotation_scratch,
    apply_block_householder_sequence_on_the_right_in_place_with_conj as rotate,
};
use faer::{Conj, Mat, MatMut, Par};

use crate::error::Result;
use crate::exec::run_detached;

/// The reflections that are applied together, by matrix products.
const BLOCK: usize = 32;
/// Up to this many rows, a reduction is too short to need interrupting.
const MAX_INLINE: usize = 768;

pub(crate) struct Tridiagonal {
    /// T on and just below the diagonal, and under that the reflections whose product is Q.
    packed: Mat<f64>,
    blocks: Mat<f64>,
}

impl Tridiagonal {
    /// Of the matrix with this lower triangle.
    pub fn new(mut packed: Mat<f64>) -> Result<Self> {
        let n = packed.nrows();
        let reduce = move || {
            let mut blocks = Mat::zeros(BLOCK.min(n), n - 1);
            let scratch = tridiag_in_place_scratch::<f64>(n, Par::Seq, Default::default());
            let mut scratch = MemBuffer::new(scratch);
            let stack = MemStack::new(&mut scratch);
            tridiag_in_place(packed.as_mut(), blocks.as_mut(), Par::Seq, stack, Default::default());
            Ok(Self { packed, blocks })
        };
        if n <= MAX_INLINE { reduce() } else { run_detached(reduce) }
    }

    /// The entry of T on the diagonal of a row, and the one before it.
    pub fn row(&self, row: usize) -> (f64, f64) {
        (self.packed[(row, row)], if row == 0 { 0.0 } else { self.packed[(row, row - 1)] })
    }

    /// Multiplies `rows` by Q.
    pub fn rotate(&self, rows: MatMut<'_, f64>) {
        let len = self.packed.nrows() - 1;
        if len > 0 {
            let mut scratch = MemBuffer::new(rotation_scratch::<f64>(len, BLOCK, rows.nrows()));
            let (basis, stack) =
                (self.packed.submatrix(1, 0, len, len), MemStack::new(&mut scratch));
            rotate(
                basis,
                self.blocks.as_ref(),
                Conj::No,
                rows.subcols_mut(1, len),
                Par::Seq,
                stack,
            );
        }
    }
}
