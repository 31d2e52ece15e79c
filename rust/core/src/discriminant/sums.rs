//! Class means and scatter matrices, gathered batch by batch.

use super::means::{Batch, ClassMeans, Points, overflow};
use super::rows::{has_whole_rows, transpose_into};
use crate::error::{Error, Result};
use crate::exec::{Job, checkpoint};
use crate::features::Features;
use crate::matrix::{Matrix, blocks, nth_block, with_values};
use crate::memory::{ensure_fits, gibibytes, try_zeros};
use crate::moments::{Columns, co_moments};
use crate::scalar::{Precision, binary_exponent, times_power_of_two};
use crate::simd::*;

/// A batch is read twice, for its means and for its scatter; the second time it is in a cache.
const BATCH_ENTRIES: usize = 1 << 21;
/// The rows that one task centres and multiplies, unless the columns are very many.
const SEGMENT_ROWS: usize = 1024;
/// The rows that are transposed, centred or added between checkpoints.
const BAND_ROWS: usize = 512;

/// Everything that a discriminant needs to know of its data.
#[derive(Debug, Clone)]
pub(super) struct Sums {
    pub classes: ClassMeans,
    /// Whether one scatter matrix serves all classes.
    pub pooled: bool,
    /// The coarsest type in which any row was stored.
    pub precision: Precision,
    /// The upper triangles of the row-major matrices, with each column in its [`Self::units`].
    pub scatter: Vec<f64>,
}

impl Sums {
    pub fn zeros(classes: usize, cols: usize, pooled: bool) -> Result<Self> {
        let matrices = if pooled { 1 } else { classes };
        // A model takes as much again, and a few matrices to work in.
        let needed = (2 * matrices + 4).saturating_mul(cols).saturating_add(8 * classes);
        ensure_fits::<f64>(needed, cols).map_err(|_| {
            let gib = gibibytes(needed as f64 * cols as f64 * 8.0);
            Error::OutOfMemory(format!(
                "the covariances of {classes} classes in {cols} columns need {gib:.1} GiB, which \
                 cannot be allocated; use fewer columns or classes"
            ))
        })?;
        let (classes, scatter) =
            (ClassMeans::zeros(classes, cols), try_zeros(matrices * cols, cols)?);
        Ok(Self { classes, pooled, precision: Precision::Double, scatter })
    }

    pub fn of(all: Batch<'_>, classes: usize, pooled: bool) -> Result<Self> {
        let (n, cols) = (all.x.rows, all.x.cols);
        let mut this = Self { precision: all.x.precision(), ..Self::zeros(classes, cols, pooled)? };
        let places: Vec<usize> = (0..classes).collect();
        // Enough rows to outweigh the cost, once per batch, of adding up matrices and means.
        let for_classes = (64 * classes).min(8 * BATCH_ENTRIES / cols).max(classes);
        let batch_rows = (BATCH_ENTRIES / cols).max(4 * cols).max(for_classes);
        let mut buffer =
            if has_whole_rows(all.x) { Vec::new() } else { try_zeros(batch_rows.min(n), cols)? };
        for rows in blocks(0..n, batch_rows) {
            checkpoint()?;
            let batch = Batch {
                x: whole_rows(all.x.block(rows.clone(), 0..cols), &mut buffer)?,
                classes: &all.classes[rows.clone()],
                weights: all.weights.map(|weights| &weights[rows.clone()]),
            };
            let means = ClassMeans::of(batch, classes).or_else(|error| match error {
                Error::Interrupted => Err(error),
                _ => all.x.locate_non_finite_in(rows).and(Err(error)),
            })?;
            let centres = this.absorb(&means, &places);
            this.add_scatter(batch, &centres, &places)?;
        }
        this.checked()
    }

    /// Adds `other`, whose class `c` is class `places[c]` here.
    pub fn add(mut self, other: &Self, places: &[usize]) -> Result<Self> {
        let cols = self.cols();
        let is_empty = self.classes.weights.iter().all(|&weight| weight == 0.0);
        let joins_classes = !is_empty || !places.is_sorted_by(|a, b| a < b);
        let mut centres = self.absorb(&other.classes, places);
        self.precision = self.precision.min(other.precision);
        let changes: Vec<i32> =
            other.units().iter().zip(self.units()).map(|(from, to)| from - to).collect();
        for (matrix, &place) in other.scatter.chunks(cols * cols).zip(places) {
            let rescaled = changes.iter().any(|&change| change != 0).then(|| {
                let mut copy = matrix.to_vec();
                rescale(&mut copy, &changes);
                copy
            });
            let at = if self.pooled { 0 } else { place * cols * cols };
            add_upper(&mut self.scatter[at..], rescaled.as_deref().unwrap_or(matrix), cols)?;
        }
        if joins_classes {
            // What joining adds is the scatter of the means themselves about those centres.
            let means = &other.classes.means;
            centres.low.iter_mut().zip(&means.low).for_each(|(centre, low)| *centre -= low);
            let batch = Batch {
                x: Matrix::strided(&means.high, places.len(), cols, cols),
                classes: &(0..places.len()).collect::<Vec<_>>(),
                weights: Some(&other.classes.weights),
            };
            self.add_scatter(batch, &centres, places)?;
        }
        self.checked()
    }

    pub fn cols(&self) -> usize {
        self.classes.means.cols
    }

    /// For each column, the power of two by which it is divided so that squares neither overflow
    /// nor vanish. It is 2⁰ for ordinary data.
    pub fn units(&self) -> Vec<i32> {
        let unit = |&magnitude: &f64| binary_exponent(magnitude) / 64 * 64;
        self.classes.magnitudes.iter().map(unit).collect()
    }

    /// [`ClassMeans::absorb`], keeping the scatter in step with the units.
    fn absorb(&mut self, other: &ClassMeans, places: &[usize]) -> Points {
        let before = self.units();
        let centres = self.classes.absorb(other, places);
        let changes: Vec<i32> =
            before.iter().zip(self.units()).map(|(from, to)| from - to).collect();
        if changes.iter().any(|&change| change != 0) {
            rescale(&mut self.scatter, &changes);
        }
        centres
    }

    /// Adds the weighted outer product of each row minus the centre of its class.
    fn add_scatter(&mut self, batch: Batch<'_>, centres: &Points, places: &[usize]) -> Result<()> {
        let cols = self.cols();
        let scales: Vec<f64> =
            self.units().iter().map(|&unit| times_power_of_two(1.0, -unit)).collect();
        let mut members = vec![Vec::new(); self.scatter.len() / (cols * cols)];
        for (row, &class) in
            batch.classes.iter().enumerate().filter(|&(row, _)| batch.weight(row) > 0.0)
        {
            members[if self.pooled { 0 } else { places[class] }].push(row);
        }
        let mut segments = Vec::new();
        for (matrix, rows) in members.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let count = rows.len().div_ceil(SEGMENT_ROWS.max(2 * cols));
            segments.extend(rows.chunks(rows.len().div_ceil(count)).map(|rows| (matrix, rows)));
        }
        let cycles =
            (batch.x.rows + 8 * segments.len()) as f64 * (cols * cols / 32 + cols + 16) as f64;
        let mut added = Ok(());
        Job { tasks: segments.len(), cycles }.fold(
            |scratch: &mut Aligned<f64>, task| {
                let rows = segments[task].1;
                let deviations = scratch.try_reserve(rows.len() * cols)?;
                for (rows, out) in
                    rows.chunks(BAND_ROWS).zip(deviations.chunks_mut(BAND_ROWS * cols))
                {
                    checkpoint()?;
                    write_deviations(batch, rows, centres, &scales, out);
                }
                let features = &Features::raw(Matrix::strided(deviations, rows.len(), cols, cols));
                co_moments(&[Columns { features, range: 0..cols }], &[(0, 0)], Precision::Double)
            },
            |task, parts| {
                let total = &mut self.scatter[segments[task].0 * cols * cols..];
                added = added.clone().and_then(|()| add_upper(total, &parts[0], cols));
            },
        )?;
        added
    }

    fn checked(self) -> Result<Self> {
        let cols = self.cols();
        let diagonals =
            self.scatter.chunks(cols * cols).flat_map(|matrix| matrix.iter().step_by(cols + 1));
        let mut values = diagonals.chain(&self.classes.weights).chain(&self.classes.means.low);
        if values.all(|value| value.is_finite()) { Ok(self) } else { Err(overflow()) }
    }
}

/// Some rows, each less its centre, times the column scales and the root of its weight.
fn write_deviations(
    batch: Batch<'_>,
    rows: &[usize],
    centres: &Points,
    scales: &[f64],
    out: &mut [f64],
) {
    with_values!(batch.x, data => vectorize!(_ => {
        for (&row, out) in rows.iter().zip(out.chunks_exact_mut(scales.len())) {
            let (centre, root) = (centres.point(batch.classes[row]), batch.weight(row).sqrt());
            let values = &data[row * batch.x.row_stride..];
            centre.subtract(values, out, |value, col| value * scales[col] * root);
        }
    }));
}

fn whole_rows<'a>(x: Matrix<'a>, buffer: &'a mut [f64]) -> Result<Matrix<'a>> {
    if has_whole_rows(x) {
        return Ok(x);
    }
    let buffer = &mut buffer[..x.rows * x.cols];
    let cycles = buffer.len() as f64;
    Job::each_mut(buffer.chunks_mut(BAND_ROWS * x.cols), cycles, |(), band, out| {
        transpose_into(x.block(nth_block(band, BAND_ROWS, x.rows), 0..x.cols), out);
        Ok(())
    })?;
    Ok(Matrix::strided(buffer, x.rows, x.cols, x.cols))
}

/// Adds the upper triangle of `part` to that of the first matrix in `total`.
pub(super) fn add_upper(total: &mut [f64], part: &[f64], cols: usize) -> Result<()> {
    for band in blocks(0..cols, BAND_ROWS) {
        checkpoint()?;
        vectorize!(_ => for row in band {
            let upper = row * (cols + 1)..(row + 1) * cols;
            add_to(&mut total[upper.clone()], &part[upper]);
        });
    }
    Ok(())
}

/// Multiplies row and column `j` of each matrix by 2^`exponents[j]`.
pub(super) fn rescale(matrices: &mut [f64], exponents: &[i32]) {
    for (row, row_exponent) in matrices.chunks_mut(exponents.len()).zip(exponents.iter().cycle()) {
        for (value, exponent) in row.iter_mut().zip(exponents) {
            *value = times_power_of_two(*value, row_exponent + exponent);
        }
    }
}
