//! Matrices with a row for each sample, which are written and summed block by block.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};

/// The rows of a block. A few hundred columns of it stay in the cache.
const BLOCK_ROWS: usize = 256;
/// Each task of a sum has a total of its own, so more tasks would spend their time on merging.
const MAX_SUM_TASKS: usize = 256;

/// A row-major matrix of many rows and few columns.
pub(crate) struct Tall {
    pub values: Vec<f64>,
    pub rows: usize,
    pub cols: usize,
}

impl Tall {
    pub fn zeros(rows: usize, cols: usize) -> Result<Self> {
        Ok(Self { values: try_zeros(rows, cols)?, rows, cols })
    }

    /// The matrix whose blocks `write(scratch, rows, block)` fills, on all threads.
    pub fn by_blocks<S: Default>(
        (rows, cols): (usize, usize),
        cycles_per_row: f64,
        write: impl Fn(&mut S, Range<usize>, MatMut<'_, f64>) + Sync,
    ) -> Result<Self> {
        let mut tall = Self::zeros(rows, cols)?;
        let parts = tall.values.chunks_mut(BLOCK_ROWS * cols.max(1));
        Job::each_mut(parts, cycles_per_row * rows as f64, |scratch, index, values| {
            let rows = nth_block(index, BLOCK_ROWS, rows);
            let block = MatMut::from_row_major_slice_mut(values, rows.len(), cols);
            write(scratch, rows, block);
            Ok(())
        })?;
        Ok(tall)
    }

    /// Calls `visit` with each block of `n` rows in turn.
    pub fn each_block(n: usize, mut visit: impl FnMut(Range<usize>)) -> Result<()> {
        blocks(0..n, BLOCK_ROWS).try_for_each(|rows| checkpoint().map(|()| visit(rows)))
    }

    pub fn as_mat(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.rows, self.cols)
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.cols..][..self.cols]
    }

    pub fn column(&self, col: usize) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.values[col..].iter().step_by(self.cols).copied()
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::strided(&self.values, self.rows, self.cols, self.cols)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }
}

/// The matrix of this `shape` to which `add(scratch, rows, total)` adds each block of `n` rows.
pub(crate) fn sum_over_blocks<S: Default>(
    n: usize,
    shape: (usize, usize),
    cycles_per_row: f64,
    add: impl Fn(&mut S, Range<usize>, MatMut<'_, f64>) + Sync,
) -> Result<Mat<f64>> {
    ensure_fits::<f64>(4 * shape.0, shape.1)?;
    let task_rows = n.div_ceil(MAX_SUM_TASKS).next_multiple_of(2 * BLOCK_ROWS);
    let mut total = Mat::zeros(shape.0, shape.1);
    Job { tasks: n.div_ceil(task_rows), cycles: cycles_per_row * n as f64 }.fold(
        |scratch, task| {
            let mut part = Mat::zeros(shape.0, shape.1);
            for rows in blocks(nth_block(task, task_rows, n), BLOCK_ROWS) {
                checkpoint()?;
                add(scratch, rows, part.as_mut());
            }
            Ok(part)
        },
        |_, part: Mat<f64>| total += part,
    )?;
    Ok(total)
}

/// AB, on this thread.
pub(crate) fn times(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    add_product(out.as_mut(), a, b);
    out
}

/// Adds AB to `out`.
pub(crate) fn add_product(out: MatMut<'_, f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>) {
    matmul(out, Accum::Add, a, b, 1.0, Par::Seq);
}

/// Adds the lower triangle of AᵀA to that of `out`.
pub(crate) fn add_lower_gram(out: MatMut<'_, f64>, a: MatRef<'_, f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(out, lower, Accum::Add, a.transpose(), full, a, full, 1.0, Par::Seq);
}

/// Sets `out` to ALᵀ for a lower triangular L.
pub(crate) fn times_lower_transposed(out: MatMut<'_, f64>, a: MatRef<'_, f64>, l: MatRef<'_, f64>) {
    let (upper, full) = (BlockStructure::TriangularUpper, BlockStructure::Rectangular);
    triangular::matmul(out, full, Accum::Replace, a, full, l.transpose(), upper, 1.0, Par::Seq);
}
