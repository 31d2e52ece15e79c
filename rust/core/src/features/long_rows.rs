//! Products between a few long rows, as in a small batch of a wide layer. Vectors run along the
//! rows, which then need no transposing and no padding, and are read only once.

use std::ops::Range;

use super::summary::rough_rows;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::linalg::{DOT_BLOCK, PANEL, Runs, dot_block, panel_width};
use crate::matrix::{Matrix, blocks, nth_block, with_values};
use crate::scalar::Real;
use crate::simd::*;

/// With more rows or shorter ones, packed products are faster.
const MAX_ROWS: usize = 112;
const MIN_COLUMNS_PER_ROW: usize = 6;
/// So much of each row is summed in working precision. A block of rows stays in the first-level cache.
const STRETCH_BYTES: usize = 4096;
/// A power of two of equal tasks divides evenly among the usual thread counts.
const MAX_TASKS: usize = 8;

impl Matrix<'_> {
    /// The n × n products between the rows, less the mean of a few of them, in the data's own
    /// precision and with no checks. `None` unless the rows are few and long.
    pub(crate) fn rough_products(&self) -> Result<Option<Vec<f64>>> {
        let (n, d) = (self.rows, self.cols);
        if !self.is_row_major() || !(1..=MAX_ROWS.min(d / MIN_COLUMNS_PER_ROW)).contains(&n) {
            return Ok(None);
        }
        let mut products = with_values!(self, data => upper_products(data, *self))?;
        for row in 0..n {
            (0..row).for_each(|col| products[row * n + col] = products[col * n + row]);
        }
        Ok(Some(products))
    }
}

fn upper_products<T: Real>(data: &[T], x: Matrix<'_>) -> Result<Vec<f64>> {
    let (n, d, longest) = (x.rows, x.cols, STRETCH_BYTES / size_of::<T>());
    let width = d.div_ceil(d.div_ceil(longest).next_power_of_two().min(MAX_TASKS));
    let stretch = width.div_ceil(width.div_ceil(longest)).next_multiple_of(PANEL);
    // An odd number of cache lines keeps the rows out of each other's cache sets.
    let (pitch, mut total) = (stretch + 64 / size_of::<T>(), Vec::new());
    // Half of the products, at 96 bytes a cycle; copying a row costs as much as eight of them.
    let cycles = (n * (n + 16) * size_of::<T>()) as f64 * d as f64 / 192.0;
    Job { tasks: d.div_ceil(width), cycles }.fold(
        |scratch: &mut Aligned<T>, task| {
            let mut products = vec![0.0; n * n];
            let (centre, rows) = scratch.reserve((1 + n) * pitch).split_at_mut(pitch);
            for cols in blocks(nth_block(task, width, d), stretch) {
                checkpoint()?;
                let (length, products) = (cols.len(), &mut products[..]);
                vectorize!(simd => write_centred(simd, data, x, cols, centre, rows));
                // The sums take half of the registers.
                vectorize!(simd => match has_many_registers(simd) {
                    true => add_products::<T, _, 4>(simd, rows, [n, length, pitch], products),
                    false => add_products::<T, _, DOT_BLOCK>(simd, rows, [n, length, pitch], products),
                });
            }
            Ok(products)
        },
        |task, part| match task {
            0 => total = part,
            _ => vectorize!(_ => add_to(&mut total, &part)),
        },
    )?;
    Ok(total)
}

/// Writes a stretch of each row, and zeros up to a whole panel. Rows lie as far apart as `centre`,
/// which is scratch space, is long.
#[inline(always)]
fn write_centred<T: Real, S: Simd>(
    simd: S,
    data: &[T],
    x: Matrix<'_>,
    cols: Range<usize>,
    centre: &mut [T],
    out: &mut [T],
) {
    let (len, few) = (lanes::<T, S>(simd), rough_rows(x).min(x.rows));
    let row = |row: usize| &data[row * x.row_stride..][cols.clone()];
    let share = T::from_f64(1.0 / few as f64);
    centre.fill(T::default());
    for index in 0..few {
        let pairs = centre.iter_mut().zip(row(index * (x.rows / few)));
        pairs.for_each(|(centre, &value)| *centre += value * share);
    }
    for (index, out) in out.chunks_exact_mut(centre.len()).enumerate() {
        let (values, whole) = (row(index), cols.len() / len * len);
        let steps = values.chunks_exact(len).zip(centre.chunks_exact(len));
        for (out, (values, centre)) in out.chunks_exact_mut(len).zip(steps) {
            prefetch_at(values.as_ptr(), x.row_stride);
            store(load::<T, S>(simd, values) - load::<T, S>(simd, centre), out);
        }
        for first in (whole..cols.len().next_multiple_of(PANEL)).step_by(len) {
            let values = load_padded::<T, S>(simd, values.get(first..).unwrap_or_default());
            store(values - load::<T, S>(simd, &centre[first..]), &mut out[first..]);
        }
    }
}

/// Adds to the entries on and above the diagonal, and to some below.
#[inline(always)]
fn add_products<T: Real, S: Simd, const N: usize>(
    simd: S,
    rows: &[T],
    [n, length, pitch]: [usize; 3],
    totals: &mut [f64],
) {
    let width = panel_width::<T, S>(simd);
    // A short last block repeats its last row.
    let runs = |first: usize| Runs::<T, N> {
        columns: std::array::from_fn(|step| &rows[(first + step).min(n - 1) * pitch..]),
        pitch: width,
    };
    for down in blocks(0..n, N) {
        for across in blocks(down.start..n, N) {
            let sums =
                dot_block(simd, runs(down.start), runs(across.start), length.div_ceil(width));
            for (row, sums) in down.clone().zip(&sums) {
                add_to(&mut totals[row * n..][across.clone()], sums);
            }
        }
    }
}
