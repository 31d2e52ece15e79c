//! The inverse of a shrunk covariance of k rows and many more columns, in time k² per column.
//!
//! With columns scaled so that the target is the identity, the covariance is λ(I + aZᵀZ), where Z is
//! the scatter's factor. By the Woodbury identity its inverse is (I - aZᵀ(I + aZZᵀ)⁻¹Z) / λ.

use super::covariance::{Covariance, ensure_finite};
use super::scatter::{Scatter, TASK_COLUMNS};
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::linalg::{Axis, DEPTH, Dot, LinearMap, Output, Panels, Whitening};
use crate::linalg::{multiply, padded, product};
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::try_zeros;
use crate::simd::*;

/// The identity subtracts terms that are as large as the trace of aZZᵀ. Beyond this much for each
/// column, which means a λ under about 1e-6, too few digits would be left.
const MAX_TRACE_PER_COLUMN: f64 = 1e6;
/// The most tasks that share the columns. Each has a sum of its own.
const MAX_TASKS: usize = 16;

/// ZZᵀ, for some columns of a covariance that has only a factor, and Z times some points.
pub(super) struct RowProducts<'a> {
    scatter: &'a Scatter,
    /// What the scatter is divided by.
    divisor: f64,
    /// One over the root of each column's target; 0 for a column that is left out.
    standardise: Vec<f64>,
    /// The same, but 0 for a constant column too: what turns the factor into Z.
    factors: Vec<f64>,
    count: usize,
    /// The points, row-major, in the units of the scatter.
    points: Vec<f64>,
    /// The upper triangle of the products of Z's rows and then the points, in rows of `stride` values.
    products: Vec<f64>,
    stride: usize,
}

/// The inverse of a shrunk covariance.
pub(super) struct WideInverse<'a> {
    rows: RowProducts<'a>,
    /// The inverse of the Cholesky factor of I + aZZᵀ, times √a; k × k and row-major.
    inverse: Vec<f64>,
    /// The log-determinant of I + aZZᵀ.
    log_det: f64,
    pub shrinkage: f64,
}

impl<'a> RowProducts<'a> {
    pub fn new(
        covariance: &'a Covariance<'a>,
        columns: &[usize],
        target: &[f64],
        points: Vec<f64>,
    ) -> Result<Self> {
        let (scatter, divisor) = (covariance.scatter()?, covariance.divisor);
        let cols = scatter.cols;
        let rows = (scatter.factor.len() + points.len()) / cols;
        let (mut standardise, mut factors) = (vec![0.0; cols], vec![0.0; cols]);
        for &col in columns {
            standardise[col] = target[col].sqrt().recip();
            factors[col] = if covariance.variances[col] > 0.0 { standardise[col] } else { 0.0 };
        }
        let stride = vectorize!(simd => padded::<f64, _>(simd, rows));
        let mut products = try_zeros::<f64>(stride, stride)?;
        let task_cols = cols.div_ceil(MAX_TASKS).next_multiple_of(4 * DEPTH);
        let tasks = if rows == 0 { 0 } else { cols.div_ceil(task_cols) };
        Job { tasks, cycles: (rows * rows / 16 + 2 * rows) as f64 * cols as f64 }.fold(
            |(block, panels, sums): &mut (Aligned<f64>, Panels<f64>, Aligned<f64>), task| {
                let sums = sums.try_reserve(stride * stride)?;
                for (index, part) in blocks(nth_block(task, task_cols, cols), DEPTH).enumerate() {
                    checkpoint()?;
                    let block = block.try_reserve(rows * part.len())?;
                    let sources = scatter.factor.chunks(cols).chain(points.chunks(cols));
                    vectorize!(_ => for (out, row) in block.chunks_mut(part.len()).zip(sources) {
                        let row = &row[part.clone()];
                        prefetch_after(row, DEPTH);
                        let pairs = row.iter().zip(&factors[part.clone()]);
                        out.iter_mut().zip(pairs).for_each(|(out, (value, scale))| *out = value * scale);
                    });
                    let axis = |len, stride| Axis { range: 0..len, stride, subset: None };
                    panels.pack(block, &axis(rows, part.len()), &axis(part.len(), 1));
                    let out = Output { values: sums, stride, accumulate: index > 0, upper_only: true };
                    product(Dot, &*panels, &*panels, out);
                }
                let mut copy = try_zeros(stride, stride)?;
                copy.copy_from_slice(sums);
                Ok(copy)
            },
            |_, sums: Vec<f64>| vectorize!(_ => add_to(&mut products, &sums)),
        )?;
        Ok(Self {
            scatter,
            divisor,
            standardise,
            factors,
            count: columns.len(),
            points,
            products,
            stride,
        })
    }

    fn len(&self) -> usize {
        self.scatter.rows().rows
    }

    /// The sum of squares of the scaled covariance's entries, which ZZᵀ and ZᵀZ share.
    pub fn sum_squares(&self) -> f64 {
        let of_row = |row: usize| {
            let upper = &self.products[row * self.stride..][row..self.len()];
            2.0 * dot(upper, upper) - upper[0].powi(2)
        };
        (0..self.len()).map(of_row).sum::<f64>() / self.divisor.powi(2)
    }

    /// `None` if the shrinkage is too slight for this way of inverting.
    pub fn invert(self, shrinkage: f64) -> Result<Option<WideInverse<'a>>> {
        let (k, gain) = (self.len(), (1.0 - shrinkage) / (shrinkage * self.divisor));
        let entry = |i: usize, j: usize| gain * self.products[i * self.stride + j];
        let trace: f64 = (0..k).map(|i| entry(i, i)).sum();
        let is_accurate = trace <= MAX_TRACE_PER_COLUMN * self.count as f64;
        let in_range = self.standardise.iter().filter(|scale| scale.powi(2).is_normal()).count();
        if !is_accurate || in_range < self.count {
            return Ok(None);
        }
        let whitening = Whitening::new(&vec![0.0; k], |i, j| f64::from(i == j) + entry(i, j))?;
        let (lower, mut inverse) = (whitening.inverse(), try_zeros(k, k)?);
        for row in 0..lower.rows {
            (0..=row).for_each(|col| inverse[row * k + col] = lower.get(row, col) * gain.sqrt());
        }
        let log_det = whitening.log_det;
        Ok((lower.rows == k).then_some(WideInverse { rows: self, inverse, log_det, shrinkage }))
    }
}

impl WideInverse<'_> {
    /// Σ⁻¹ times each of the points, in the units in which the data are stored.
    pub fn solve(&self, scales: &[f64]) -> Result<Vec<f64>> {
        let RowProducts { scatter, standardise, factors, points, products, stride, .. } =
            &self.rows;
        let (k, cols, count) = (self.rows.len(), scales.len(), points.len() / scales.len());
        let inverse = Matrix::strided(&self.inverse, k, k, k);
        let half = multiply(inverse, Matrix::strided(&products[k..], k, count, *stride))?;
        let amounts = multiply(Matrix::strided(&half, k, count, count).transposed(), inverse)?;
        let (mut weights, tasks) = (try_zeros::<f64>(count, cols)?, cols.div_ceil(TASK_COLUMNS));
        Job { tasks, cycles: (k * (count / 4 + 1) * cols) as f64 }.fold(
            |(), task| {
                let part = nth_block(task, TASK_COLUMNS, cols);
                combine_rows(k, &amounts, count, part.len(), |row| {
                    &scatter.factor[row * cols..][part.clone()]
                })
            },
            |task, explained| {
                let part = nth_block(task, TASK_COLUMNS, cols);
                for (point, explained) in explained.chunks(part.len()).enumerate() {
                    for (col, explained) in part.clone().zip(explained) {
                        let own = points[point * cols + col] * standardise[col].powi(2);
                        let rest = own - explained * factors[col].powi(2);
                        weights[point * cols + col] = rest / self.shrinkage * scales[col];
                    }
                }
            },
        )?;
        ensure_finite(&weights).map(|()| weights)
    }

    /// A diagonal D and a map M with vᵀΣ⁻¹v = ‖Dv‖² - ‖Mv‖², and the log-determinant of Σ, in the
    /// units in which the data are stored.
    pub fn quadratic_form(&self, scales: &[f64]) -> Result<(Vec<f64>, LinearMap, f64)> {
        let RowProducts { scatter, standardise, factors, .. } = &self.rows;
        let (k, cols, root) = (self.rows.len(), scales.len(), self.shrinkage.sqrt());
        let diagonal: Vec<f64> =
            (0..cols).map(|col| standardise[col] / root * scales[col]).collect();
        let inverse = Matrix::strided(&self.inverse, k, k, k);
        let mut weights = multiply(inverse, scatter.rows())?;
        for row in weights.chunks_mut(cols) {
            (0..cols).for_each(|col| row[col] = row[col] * factors[col] * diagonal[col]);
        }
        weights.resize(k.max(1) * cols, 0.0);
        ensure_finite(&diagonal).and_then(|()| ensure_finite(&weights))?;
        let log_scales: f64 =
            diagonal.iter().filter(|&&scale| scale > 0.0).map(|scale| scale.ln()).sum();
        Ok((diagonal, LinearMap::new(&weights, cols)?, self.log_det - 2.0 * log_scales))
    }
}

/// The row-major product of `amounts`, which is `count` × `k`, and `k` rows of `len` values.
///
/// With so few results, packing the rows for a general product would take longer than this loop.
fn combine_rows<'r>(
    k: usize,
    amounts: &[f64],
    count: usize,
    len: usize,
    row: impl Fn(usize) -> &'r [f64],
) -> Result<Vec<f64>> {
    let mut sums = try_zeros::<f64>(count, len)?;
    for first in (0..k).step_by(4) {
        let [a, b, c, d] = [0, 1, 2, 3].map(|next| &row((first + next).min(k - 1))[..len]);
        vectorize!(_ => for (sums, amounts) in sums.chunks_exact_mut(len).zip(amounts.chunks(k)) {
            let amount = [0, 1, 2, 3].map(|next| amounts.get(first + next).copied().unwrap_or(0.0));
            for at in 0..len {
                sums[at] += (amount[0] * a[at] + amount[1] * b[at]) + (amount[2] * c[at] + amount[3] * d[at]);
            }
        });
    }
    Ok(sums)
}
