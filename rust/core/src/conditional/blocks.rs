//! Blocks of rows of a tall matrix, written into buffers that are used again.

use std::ops::Range;

use faer::reborrow::{IntoConst, ReborrowMut};
use faer::{MatMut, MatRef};

use crate::matrix::blocks;

/// Writes some columns on the given rows to a row-major block of zeros.
pub(super) type Writer<'w> = &'w (dyn Fn(Range<usize>, MatMut<'_, f64>) + Sync);

/// The [`Writer`] of some whole columns.
pub(super) fn write_columns(
    columns: &[impl AsRef<[f64]>],
    rows: Range<usize>,
    mut out: MatMut<'_, f64>,
) {
    for (col, column) in columns.iter().enumerate() {
        let values = column.as_ref()[rows.clone()].iter().enumerate();
        values.for_each(|(place, &value)| out[(place, col)] = value);
    }
}

pub(super) fn zeros(rows: usize, cols: usize, values: &mut Vec<f64>) -> MatMut<'_, f64> {
    values.clear();
    values.resize(rows * cols, 0.0);
    MatMut::from_row_major_slice_mut(values, rows, cols)
}

pub(super) fn written_by<'v>(
    write: Writer<'_>,
    rows: Range<usize>,
    width: usize,
    values: &'v mut Vec<f64>,
) -> MatRef<'v, f64> {
    let mut block = zeros(rows.len(), width, values);
    write(rows, block.rb_mut());
    block.into_const()
}

pub(super) fn row_major<'v>(block: MatRef<'_, f64>, values: &'v mut Vec<f64>) -> MatMut<'v, f64> {
    let mut copy = zeros(block.nrows(), block.ncols(), values);
    transpose_into(copy.rb_mut(), block);
    copy
}

/// Copies a column-major block to a row-major one, in strips whose lines stay in the cache.
pub(super) fn transpose_into(mut out: MatMut<'_, f64>, block: MatRef<'_, f64>) {
    for cols in blocks(0..block.ncols(), 8) {
        out.rb_mut()
            .subcols_mut(cols.start, cols.len())
            .copy_from(block.subcols(cols.start, cols.len()));
    }
}
