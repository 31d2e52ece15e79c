//! Quantities with one value per row.

use std::ops::Range;

use super::source::{Lanes, RowSource};
use super::split::sum_rows;
use crate::error::{Error, Result};
use crate::exec::{Job, checkpoint, checkpoint_at};
use crate::labels::Labels;
use crate::linalg::{DEPTH, Panels, panel_width};
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::Real;
use crate::simd::*;

/// Rows per packed block: whole panels on every instruction set.
const BLOCK_ROWS: usize = 64;
/// Narrow rows come in larger blocks, of about this many entries.
const BLOCK_ENTRIES: usize = 2048;
const TASK_ENTRIES: usize = 1 << 17;

/// Features written out, row by row.
pub(crate) struct Rows<T = f64> {
    pub values: Vec<T>,
    pub width: usize,
}

impl Rows {
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::strided(&self.values, self.values.len() / self.width, self.width, self.width)
    }

    /// Subtracts from each row the mean of its class, and returns those means. Rows without features
    /// get one of zeros, since products need a column.
    pub fn subtract_means(&mut self, classes: &Labels) -> Result<Self> {
        let (codes, sizes) = (classes.codes(), classes.counts());
        if self.width == 0 {
            *self = Self { values: try_zeros(codes.len(), 1)?, width: 1 };
        }
        let (width, mut means) = (self.width, try_zeros::<f64>(sizes.len(), self.width)?);
        for (row, &class) in codes.iter().enumerate() {
            checkpoint_at(row)?;
            let (mean, share) = (&mut means[class * width..], (sizes[class] as f64).recip());
            mean.iter_mut().zip(self.row(row)).for_each(|(mean, value)| *mean += share * value);
        }
        for (row, (values, &class)) in self.values.chunks_exact_mut(width).zip(codes).enumerate() {
            checkpoint_at(row)?;
            values.iter_mut().zip(&means[class * width..]).for_each(|(value, mean)| *value -= mean);
        }
        Ok(Self { values: means, width })
    }
}

impl<'a> RowSource<'a> {
    /// Scales every row to length 1; a zero row stays zero.
    pub fn unit_rows(data: Matrix<'a>) -> Result<Self> {
        let mut norms = Self::raw(data).raw_norms()?;
        for (row, norm) in norms.iter_mut().enumerate().filter(|(_, norm)| **norm > 0.0) {
            *norm = norm.recip();
            if *norm == 0.0 || norm.is_infinite() {
                return Err(Error::RowOverflow { name: data.name.into(), row });
            }
        }
        Ok(Self::raw(data).with_row_scale(norms))
    }

    /// A whole copy, for work that reads the rows many times in random order.
    pub fn to_rows<T: Real>(&self) -> Result<Rows<T>> {
        self.columns_to_rows(0..self.cols())
    }

    /// The same for some of the columns.
    pub fn columns_to_rows<T: Real>(&self, cols: Range<usize>) -> Result<Rows<T>> {
        let mut values = try_zeros(self.rows(), cols.len())?;
        self.write_columns(cols.clone(), &mut values)?;
        Ok(Rows { values, width: cols.len() })
    }

    /// Fills `values` with the rows, one after another.
    pub fn write_rows<T: Real>(&self, values: &mut [T]) -> Result<()> {
        self.write_columns(0..self.cols(), values)
    }

    fn write_columns<T: Real>(&self, cols: Range<usize>, values: &mut [T]) -> Result<()> {
        let (n, width) = (self.rows(), cols.len());
        let height = block_rows(width);
        let blocks = values.chunks_mut(height * width);
        Job::each_mut(blocks, 2.0 * (n * width) as f64, |panels: &mut Panels<f64>, block, out| {
            self.pack(Lanes::Rows, nth_block(block, height, n), cols.clone(), panels);
            panels.unpack(out);
            Ok(())
        })
    }

    /// The length of each row as stored, whatever its magnitude. Fails on empty or non-finite input.
    pub fn raw_norms(&self) -> Result<Vec<f64>> {
        let x = self.data;
        x.ensure_not_empty()?;
        let mut norms = RowSource::raw(x).select(self.subset).squared_norms()?;
        if !all_finite(&norms) {
            x.locate_non_finite()?;
        }
        for (row, norm) in norms.iter_mut().enumerate() {
            // Squares that overflowed or vanished are summed again, without squaring.
            *norm = match (1e-280..f64::INFINITY).contains(norm) {
                true => norm.sqrt(),
                false => self.nonzeros(row).fold(0.0, |norm, (_, value)| norm.hypot(value)),
            };
        }
        Ok(norms)
    }

    pub fn all_rows_but_one_are_equal(&self) -> bool {
        let usual = if self.rows() > 2 && !self.rows_are_equal(0, 1) { 2 } else { 0 };
        (0..self.rows()).filter(|&row| !self.rows_are_equal(row, usual)).nth(1).is_none()
    }

    /// The squared length of each row, as it is read.
    pub fn squared_norms(&self) -> Result<Vec<f64>> {
        if self.is_sparse() {
            return sum_rows(self, |_, value| value * value);
        }
        self.per_row(|panels, _, totals| panels.add_squares(totals))
    }

    /// The dot product of each row, as it is read, with `vector`.
    pub fn dots(&self, vector: &[f64]) -> Result<Vec<f64>> {
        if self.is_sparse() {
            return sum_rows(self, |col, value| value * vector[col]);
        }
        self.per_row(|panels, first_col, totals| {
            vectorize!(simd => {
                let width = panel_width::<f64, _>(simd);
                for first in (0..panels.lanes).step_by(width) {
                    let mut sums = [0.0; MAX_LANES];
                    let steps = panels.panel(simd, first).chunks_exact(width);
                    for (step, factor) in steps.zip(&vector[first_col..]) {
                        for lane in 0..width {
                            sums[lane] += step[lane] * factor;
                        }
                    }
                    add_to(&mut totals[first..], &sums[..width]);
                }
            });
        })
    }

    /// For each column as it is read, the sum of its values in `rows`, and that of their squares.
    pub fn column_sums(&self, rows: Range<usize>) -> Result<[Vec<f64>; 2]> {
        let (d, task_rows) = (self.cols(), task_rows(self.cols()));
        let mut totals = [try_zeros(d, 1)?, try_zeros(d, 1)?];
        let tasks = Vec::from_iter(blocks(rows.clone(), task_rows));
        Job { tasks: tasks.len(), cycles: 2.0 * rows.len() as f64 * d as f64 }.fold(
            |panels: &mut Panels<f64>, task| {
                checkpoint()?;
                let [mut sums, mut squares] = [vec![0.0; d], vec![0.0; d]];
                for rows in blocks(tasks[task].clone(), block_rows(d)) {
                    for cols in blocks(0..d, DEPTH) {
                        self.pack(Lanes::Rows, rows.clone(), cols.clone(), panels);
                        panels.add_step_moments(&mut sums[cols.clone()], &mut squares[cols]);
                    }
                }
                Ok([sums, squares])
            },
            |_, parts| totals.iter_mut().zip(parts).for_each(|(total, part)| add_to(total, &part)),
        )?;
        Ok(totals)
    }

    /// Has `add` visit every packed block with its first column and the totals of its rows.
    fn per_row(&self, add: impl Fn(&Panels<f64>, usize, &mut [f64]) + Sync) -> Result<Vec<f64>> {
        let (n, d) = (self.rows(), self.cols());
        let task_rows = task_rows(d);
        ensure_fits::<f64>(n, 2)?;
        let mut totals = try_zeros(n.next_multiple_of(BLOCK_ROWS), 1)?;
        let cycles = 2.0 * n as f64 * d as f64;
        Job::each_mut(totals.chunks_mut(task_rows), cycles, |panels, task, totals| {
            checkpoint()?;
            for rows in blocks(nth_block(task, task_rows, n), block_rows(d)) {
                for cols in blocks(0..d, DEPTH) {
                    self.pack(Lanes::Rows, rows.clone(), cols.clone(), panels);
                    add(panels, cols.start, &mut totals[rows.start - task * task_rows..]);
                }
            }
            Ok(())
        })?;
        totals.truncate(n);
        Ok(totals)
    }
}

fn block_rows(width: usize) -> usize {
    (BLOCK_ENTRIES / width.max(1) / BLOCK_ROWS).max(1) * BLOCK_ROWS
}

fn task_rows(width: usize) -> usize {
    TASK_ENTRIES.div_ceil(width).next_multiple_of(block_rows(width))
}
