//! Class means and scatter matrices, gathered batch by batch.

use std::ops::Range;

use super::means::{Batch, ClassMeans, Points, overflow};
use super::rows::{has_contiguous_rows, transpose_into};
use super::scatter::{Scatter, add_upper, column_products};
use super::second_pass::{Regression, Residuals};
use crate::error::{Error, Result};
use crate::exec::{Job, checkpoint};
use crate::matrix::{Matrix, blocks, nth_block, with_values};
use crate::memory::{ensure_fits, gibibytes, try_reserve, try_zeros};
use crate::scalar::{Precision, binary_exponent, times_power_of_two};
use crate::simd::*;

/// The entries of a batch of rows. It is read twice, for means and for scatter, so it fits in cache.
const BATCH_ENTRIES: usize = 1 << 21;
/// The rows that one task centres and multiplies, unless the columns are very many.
const SEGMENT_ROWS: usize = 1024;
/// The rows that are transposed or centred between checkpoints.
const BAND_ROWS: usize = 512;
/// The entries that one task centres, of rows that are kept as a factor.
const TASK_ENTRIES: usize = 1 << 15;

/// The means and scatter matrices of numbered classes: all that a fit needs to know of its data.
#[derive(Debug, Clone)]
pub(super) struct ClassScatter {
    pub classes: ClassMeans,
    /// Whether one scatter matrix serves all classes.
    pub pooled: bool,
    /// The coarsest type in which any row was stored.
    pub precision: Precision,
    /// Whether any part came in format 1, whose products never had their digits restored.
    pub is_rounded: bool,
    /// The matrices, with each column scaled by [`Self::exponents`].
    pub scatter: Vec<Scatter>,
}

impl ClassScatter {
    pub fn zeros(classes: usize, cols: usize, pooled: bool) -> Result<Self> {
        ensure_fits::<f64>(8 * classes, cols)?;
        let scatter = vec![Scatter::zero(cols); if pooled { 1 } else { classes }];
        let classes = ClassMeans::zeros(classes, cols);
        Ok(Self { classes, pooled, precision: Precision::Double, is_rounded: false, scatter })
    }

    /// One pass over the rows. A matrix of fewer than `kept_rows` rows keeps them as its factor. The
    /// others hold products, which if ill-conditioned lack digits until [`Self::restore_digits`].
    pub fn of(all: Batch<'_>, classes: usize, pooled: bool, kept_rows: usize) -> Result<Self> {
        let cols = all.x.cols;
        let mut this = Self { precision: all.x.precision(), ..Self::zeros(classes, cols, pooled)? };
        let mut counts = vec![0; this.scatter.len()];
        if pooled && all.weights.is_none() {
            counts[0] = all.x.rows;
        } else {
            this.placed(all).for_each(|(matrix, _)| counts[matrix] += 1);
        }
        ensure_room(&counts, classes, cols)?;
        for (scatter, &count) in this.scatter.iter_mut().zip(&counts) {
            match count < kept_rows {
                true => try_reserve(&mut scatter.factor, count * cols)?,
                false => scatter.products = try_zeros(cols, cols)?,
            }
        }
        let indices: Vec<usize> = (0..classes).collect();
        for_batches(all, classes, |batch, rows| {
            let means = ClassMeans::of(batch, classes).or_else(|error| match error {
                Error::Interrupted => Err(error),
                _ => all.x.locate_non_finite_in(rows).and(Err(error)),
            })?;
            let centres = this.absorb(&means, &indices);
            this.add_scatter(batch, &centres)
        })?;
        this.checked()
    }

    /// Turns ill-conditioned products into a factor, by a second pass over the rows of [`Self::of`].
    pub fn restore_digits(&mut self, all: Batch<'_>) -> Result<()> {
        let (tasks, cols) = (self.scatter.len(), self.cols());
        let regressions = Job { tasks, cycles: tasks as f64 * (cols as f64).powi(3) / 16.0 }
            .collect(|(), matrix| Regression::of(&self.scatter[matrix]))?;
        if regressions.iter().all(Option::is_none) {
            return Ok(());
        }
        let mut totals: Vec<Option<Residuals>> = (0..tasks).map(|_| None).collect();
        let scales = self.scales();
        for_batches(all, self.classes.weights.len(), |batch, _| {
            let members = self.members(batch);
            let wanted = regressions.iter().zip(&members).enumerate();
            for_segments(
                Deviations { batch, centres: &self.classes.means, scales: &scales },
                wanted.filter_map(|(matrix, (each, rows))| {
                    Some(((matrix, each.as_ref()?), &rows[..]))
                }),
                |(_, regression), deviations| regression.residuals(deviations),
                |(matrix, _), part| match &mut totals[matrix] {
                    Some(total) => total.add(&part),
                    empty => {
                        *empty = Some(part);
                        Ok(())
                    }
                },
            )
        })?;
        for ((scatter, regression), total) in self.scatter.iter_mut().zip(regressions).zip(totals) {
            if let (Some(regression), Some(total)) = (regression, total) {
                *scatter = regression.finish(&total)?;
            }
        }
        Ok(())
    }

    /// Adds `other`, whose class `c` is class `indices[c]` here.
    pub fn add(mut self, other: &Self, indices: &[usize]) -> Result<Self> {
        let cols = self.cols();
        let centres = self.absorb(&other.classes, indices);
        self.precision = self.precision.min(other.precision);
        self.is_rounded |= other.is_rounded;
        let changes: Vec<i32> =
            other.exponents().iter().zip(self.exponents()).map(|(from, to)| from - to).collect();
        for (matrix, &index) in other.scatter.iter().zip(indices) {
            let rescaled = changes.iter().any(|&change| change != 0).then(|| {
                let mut copy = matrix.clone();
                copy.rescale(&changes);
                copy
            });
            let total = &mut self.scatter[if self.pooled { 0 } else { index }];
            total.add(rescaled.as_ref().unwrap_or(matrix))?;
        }
        // The gap between two merged means adds the scatter of `other`'s means about `centres`.
        let scales = self.scales();
        for (class, &index) in indices.iter().enumerate() {
            let (mean, centre) = (other.classes.means.point(class), centres.point(class));
            let root = other.classes.weights[class].sqrt();
            let gap = (0..cols).map(|col| (mean.low[col] - centre.low[col]) * scales[col] * root);
            self.scatter[if self.pooled { 0 } else { index }].add_rows(&gap.collect::<Vec<_>>())?;
        }
        self.checked()
    }

    /// Bounds the size of each matrix, after some calls of [`Self::add`].
    pub fn compact(&mut self) -> Result<()> {
        self.scatter.iter_mut().try_for_each(Scatter::compact_if_large)
    }

    pub fn cols(&self) -> usize {
        self.classes.means.cols
    }

    /// For each column, the exponent e for which squares of `value / 2^e` neither overflow nor
    /// underflow. It is 0 for ordinary data.
    pub fn exponents(&self) -> Vec<i32> {
        let exponent = |&magnitude: &f64| match magnitude {
            1e-18..1e18 => 0,
            _ => binary_exponent(magnitude) / 64 * 64,
        };
        self.classes.magnitudes.iter().map(exponent).collect()
    }

    /// For each column, 2 to the power of minus its exponent.
    pub fn scales(&self) -> Vec<f64> {
        let scale =
            |exponent: i32| if exponent == 0 { 1.0 } else { times_power_of_two(1.0, -exponent) };
        self.exponents().into_iter().map(scale).collect()
    }

    /// Scales every column as though it held a value of this size at least.
    pub fn raise_magnitudes(&mut self, least: f64) {
        self.change_classes(|classes| {
            classes.magnitudes.iter_mut().for_each(|each| *each = each.max(least))
        });
    }

    fn absorb(&mut self, other: &ClassMeans, indices: &[usize]) -> Points {
        self.change_classes(|classes| classes.absorb(other, indices))
    }

    /// Also rescales the scatter, if the change moves the exponents.
    fn change_classes<R>(&mut self, change: impl FnOnce(&mut ClassMeans) -> R) -> R {
        let before = self.exponents();
        let result = change(&mut self.classes);
        let changes: Vec<i32> =
            before.iter().zip(self.exponents()).map(|(from, to)| from - to).collect();
        if changes.iter().any(|&change| change != 0) {
            self.scatter.iter_mut().for_each(|scatter| scatter.rescale(&changes));
        }
        result
    }

    /// Each row that has weight, after the matrix to which it belongs.
    fn placed(&self, batch: Batch<'_>) -> impl Iterator<Item = (usize, usize)> {
        let rows = (0..batch.x.rows).filter(move |&row| batch.weight(row) > 0.0);
        rows.map(move |row| (if self.pooled { 0 } else { batch.classes[row] }, row))
    }

    /// The rows of each matrix.
    fn members(&self, batch: Batch<'_>) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.scatter.len()];
        self.placed(batch).for_each(|(matrix, row)| members[matrix].push(row));
        members
    }

    /// Adds the weighted outer product of each row minus the centre of its class.
    fn add_scatter(&mut self, batch: Batch<'_>, centres: &Points) -> Result<()> {
        let (cols, members) = (self.cols(), self.members(batch));
        let deviations = Deviations { batch, centres, scales: &self.scales() };
        let (mut summed, task_rows) = (Vec::new(), TASK_ENTRIES.div_ceil(cols));
        for (matrix, (scatter, rows)) in self.scatter.iter_mut().zip(&members).enumerate() {
            if scatter.has_products() {
                summed.push((matrix, &rows[..]));
                continue;
            }
            let lengths = (rows.len() * cols, task_rows * cols);
            Job::append(&mut scatter.factor, lengths, 2.0 * lengths.0 as f64, |task, out| {
                deviations.write(&rows[nth_block(task, task_rows, rows.len())], out);
            })?;
        }
        for_segments(
            deviations,
            summed.into_iter(),
            |_, values| column_products(Matrix::strided(values, values.len() / cols, cols, cols)),
            |matrix, part| add_upper(&mut self.scatter[matrix].products, &part, cols),
        )
    }

    /// Fails if a sum has overflowed. A factor's squares are summed, and checked, by the fit.
    fn checked(self) -> Result<Self> {
        let cols = self.cols();
        let diagonals = self.scatter.iter().flat_map(|each| each.products.iter().step_by(cols + 1));
        let mut values = diagonals.chain(&self.classes.weights).chain(&self.classes.means.low);
        if values.all(|value| value.is_finite()) { Ok(self) } else { Err(overflow()) }
    }
}

/// Fails unless matrices of these `counts` of rows fit in memory, with a model and room to work in.
fn ensure_room(counts: &[usize], classes: usize, cols: usize) -> Result<()> {
    let heights = counts.iter().map(|&count| count.min(cols));
    let (all, largest) = (heights.clone().sum::<usize>(), heights.max().unwrap_or(0));
    let needed = 2 * all + 8 * classes + if largest < cols { largest } else { 4 * cols };
    ensure_fits::<f64>(needed, cols).map_err(|_| {
        let gib = gibibytes(needed as f64 * cols as f64 * 8.0);
        Error::OutOfMemory(format!(
            "the covariances of {classes} classes in {cols} columns need {gib:.1} GiB, which \
             cannot be allocated; use fewer columns or classes"
        ))
    })
}

/// Calls `take` with each batch, whose rows are contiguous, and with its place among `all`.
fn for_batches(
    all: Batch<'_>,
    classes: usize,
    mut take: impl FnMut(Batch<'_>, Range<usize>) -> Result<()>,
) -> Result<()> {
    let (n, cols) = (all.x.rows, all.x.cols);
    // Enough rows to outweigh the cost, once per batch, of adding up matrices and means.
    let for_classes = (64 * classes).min(8 * BATCH_ENTRIES / cols).max(classes);
    let batch_rows = (BATCH_ENTRIES / cols).max(4 * cols).max(for_classes);
    let mut buffer =
        if has_contiguous_rows(all.x) { Vec::new() } else { try_zeros(batch_rows.min(n), cols)? };
    for rows in blocks(0..n, batch_rows) {
        checkpoint()?;
        let batch = Batch {
            x: contiguous_rows(all.x.block(rows.clone(), 0..cols), &mut buffer)?,
            classes: &all.classes[rows.clone()],
            weights: all.weights.map(|weights| &weights[rows.clone()]),
        };
        take(batch, rows)?;
    }
    Ok(())
}

/// Cuts each of the `groups` of rows into segments, whose row-major deviations threads pass to
/// `work`, and passes the results to `merge` in order.
fn for_segments<'r, K: Copy + Sync, R: Send>(
    deviations: Deviations<'_>,
    groups: impl Iterator<Item = (K, &'r [usize])>,
    work: impl Fn(K, &[f64]) -> Result<R> + Sync,
    mut merge: impl FnMut(K, R) -> Result<()> + Send,
) -> Result<()> {
    let (cols, mut segments) = (deviations.scales.len(), Vec::new());
    for (key, rows) in groups.filter(|(_, rows)| !rows.is_empty()) {
        let count = rows.len().div_ceil(SEGMENT_ROWS.max(2 * cols));
        segments.extend(rows.chunks(rows.len().div_ceil(count)).map(|rows| (key, rows)));
    }
    let rows: usize = segments.iter().map(|(_, rows)| rows.len() + 8).sum();
    let cycles = rows as f64 * (cols * cols / 32 + cols + 16) as f64;
    let mut merged = Ok(());
    Job { tasks: segments.len(), cycles }.fold(
        |scratch: &mut Aligned<f64>, task| {
            let (key, rows) = segments[task];
            let values = scratch.try_reserve(rows.len() * cols)?;
            for (rows, out) in rows.chunks(BAND_ROWS).zip(values.chunks_mut(BAND_ROWS * cols)) {
                checkpoint()?;
                deviations.write(rows, out);
            }
            work(key, values)
        },
        |task, part| merged = merged.clone().and_then(|()| merge(segments[task].0, part)),
    )?;
    merged
}

/// `(row - centre of its class) · scales · √weight` for each row of a batch.
#[derive(Clone, Copy)]
struct Deviations<'a> {
    batch: Batch<'a>,
    centres: &'a Points,
    scales: &'a [f64],
}

impl Deviations<'_> {
    /// Writes those of the given rows, row-major.
    fn write(self, rows: &[usize], out: &mut [f64]) {
        let Self { batch, centres, scales } = self;
        with_values!(batch.x, data => vectorize!(_ => {
            for (&row, out) in rows.iter().zip(out.chunks_exact_mut(scales.len())) {
                let (centre, root) = (centres.point(batch.classes[row]), batch.weight(row).sqrt());
                let values = &data[row * batch.x.row_stride..];
                centre.subtract(values, out, |value, col| value * scales[col] * root);
            }
        }));
    }
}

/// `x` itself if its rows are contiguous, and else a row-major copy in `buffer`.
fn contiguous_rows<'a>(x: Matrix<'a>, buffer: &'a mut [f64]) -> Result<Matrix<'a>> {
    if has_contiguous_rows(x) {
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
