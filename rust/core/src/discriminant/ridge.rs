//! How well some features predict classes, and with which ridge.
//!
//! LDA is a regression of the class indicators (Hastie et al. 1995), so the ridge that suits one
//! suits the other. On axes where the scatter is tridiagonal, a row's leverage under any ridge takes
//! one pass over its features, and with it comes its leave-one-out error.

use faer::{Mat, MatMut, MatRef};

use super::rows::transpose_into;
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Job;
use crate::labels::Labels;
use crate::linalg::{Tridiagonal, add_lower_gram, sum_over_blocks, times};
use crate::matrix::{Matrix, nth_block, with_values};
use crate::memory::{ensure_fits, try_zeros};
use crate::simd::*;

/// The rows that one task rotates and scores.
const TASK_ROWS: usize = 192;
/// The rows whose leverages are summed together, in registers.
const STRIP: usize = 32;

/// The outcome of [`choose_ridge`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RidgeChoice {
    /// What is added to each variance, as a share of `variance`.
    pub ridge: f64,
    /// The leave-one-out squared error, as a share of the indicators' variance: about 1 for useless
    /// features, and 0 for perfect ones.
    pub error: f64,
    /// The sum of the features' variances.
    pub variance: f64,
}

/// The one of `ridges` under which a regression on `features` predicts left-out labels best.
///
/// ```
/// use kernalign::discriminant::choose_ridge;
/// use kernalign::{Labels, Matrix};
///
/// let features = Matrix::row_major(&[0.0, 0.1, 0.0, 0.9, 1.0, 1.0], 6, 1)?;
/// let useful = choose_ridge(features, &Labels::new([0, 0, 0, 1, 1, 1]), &[0.001, 1.0])?;
/// let useless = choose_ridge(features, &Labels::new([0, 1, 0, 1, 0, 0]), &[0.001, 1.0])?;
/// assert!(useful.ridge == 0.001 && useful.error < 0.05);
/// assert!(useless.ridge == 1.0 && useless.error > 1.0);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn choose_ridge(features: Matrix<'_>, labels: &Labels, ridges: &[f64]) -> Result<RidgeChoice> {
    let (n, rank, codes) = (features.rows, features.cols, labels.codes());
    ensure_equal(n, codes.len(), || "each row of the features needs one label".into())?;
    features.ensure_dense("the input of a discriminant")?;
    features.ensure_not_empty()?;
    features.ensure_finite()?;
    if ridges.is_empty() || !ridges.iter().all(|ridge| ridge.is_finite() && *ridge > 0.0) {
        let complaint = "must be one or more positive numbers".into();
        return Err(Error::InvalidOption { option: "ridges", complaint });
    }
    let shares: Vec<f64> = labels.counts().iter().map(|&count| count as f64 / n as f64).collect();
    let classes = shares.len();
    if classes < 2 {
        return Err(Error::InvalidInput("the labels have only one class; give two or more".into()));
    }
    ensure_fits::<f64>(rank, classes * (ridges.len() + 1))?;
    let (centred, mut class_sums) = centre(features, codes, &shares)?;
    let cycles = (rank * (rank / 16 + 4)) as f64;
    let mut scatter = sum_over_blocks(n, (rank, rank), cycles, |(), rows, total| {
        add_lower_gram(
            total,
            MatRef::from_row_major_slice(
                &centred[rows.start * rank..rows.end * rank],
                rows.len(),
                rank,
            ),
        );
    })?;
    let total: f64 = (0..rank).map(|col| scatter[(col, col)]).sum();
    if !total.is_normal() {
        let message = "the kernel's features are constant or out of range; check the data's scale";
        return Err(Error::Numerical(message.into()));
    }

    // At a trace of 1, the reduction can neither overflow nor underflow.
    scatter *= total.recip();
    let axes = Tridiagonal::new(scatter)?;
    axes.rotate(class_sums.as_mut());
    class_sums *= total.recip();
    let systems: Vec<System> =
        ridges.iter().map(|&ridge| System::new(&axes, rank, ridge)).collect();
    let mut slopes =
        Mat::from_fn(rank, classes * ridges.len(), |row, col| class_sums[(col % classes, row)]);
    (0..slopes.ncols()).for_each(|col| systems[col / classes].solve(slopes.col_as_slice_mut(col)));

    let mut errors = vec![0.0; ridges.len()];
    let cycles = (n * rank * (rank + (classes + 4) * ridges.len())) as f64 / 8.0;
    Job { tasks: n.div_ceil(TASK_ROWS), cycles }.fold(
        |scratch: &mut Aligned<f64>, task| {
            let rows = nth_block(task, TASK_ROWS, n);
            let height = rows.len().next_multiple_of(STRIP);
            let block = scratch.try_reserve(height * rank)?;
            transpose_into(
                Matrix::strided(&centred[rows.start * rank..], height, rank, rank).transposed(),
                block,
            );
            axes.rotate(MatMut::from_column_major_slice_mut(block, height, rank));
            let fitted =
                times(MatRef::from_column_major_slice(block, height, rank), slopes.as_ref());
            let error = |(index, system): (usize, &System)| {
                let fitted = fitted.subcols(index * classes, classes);
                let misses = squared_misses(fitted, &codes[rows.clone()], &shares);
                let terms = misses.zip(system.leverages(block));
                terms.map(|(miss, own)| miss / (1.0 - 1.0 / n as f64 - own / total).powi(2)).sum()
            };
            Ok(systems.iter().enumerate().map(error).collect())
        },
        |_, part: Vec<f64>| add_to(&mut errors, &part),
    )?;
    let mut best =
        RidgeChoice { ridge: ridges[0], error: f64::INFINITY, variance: total / n as f64 };
    for (&ridge, error) in ridges.iter().zip(errors) {
        let error = error / (n as f64 * (1.0 - dot(&shares, &shares)));
        if error < best.error {
            best = RidgeChoice { ridge, error, ..best };
        }
    }
    Ok(best)
}

/// The rows less their mean, padded with zeros to whole strips, and their sum in each class.
fn centre(features: Matrix<'_>, codes: &[usize], shares: &[f64]) -> Result<(Vec<f64>, Mat<f64>)> {
    let (n, rank) = (features.rows, features.cols);
    let mut centred = try_zeros::<f64>(n.next_multiple_of(STRIP), rank)?;
    let (mut sums, mut total) = (vec![0.0; shares.len() * rank], vec![0.0; rank]);
    // Sums relative to one row keep their digits under an offset.
    let origin = features.row(0);
    with_values!(features, data => vectorize!(_ => for (row, out) in centred.chunks_mut(rank).take(n).enumerate() {
        let values = &data[row * features.row_stride..];
        for (col, (out, origin)) in out.iter_mut().zip(origin.iter()).enumerate() {
            *out = Into::<f64>::into(values[col * features.col_stride]) - origin;
        }
        add_to(&mut sums[codes[row] * rank..][..rank], out);
    }));
    sums.chunks(rank).for_each(|sums| add_to(&mut total, sums));
    let shift: Vec<f64> = total.iter().map(|sum| -sum / n as f64).collect();
    vectorize!(_ => for row in centred.chunks_mut(rank).take(n) {
        add_to(row, &shift);
    });
    let of_class = |class: usize, col: usize| sums[class * rank + col] - shares[class] * total[col];
    Ok((centred, Mat::from_fn(shares.len(), rank, of_class)))
}

/// For each row, the squared distance between its centred class indicators and their `fitted` values.
fn squared_misses(
    fitted: MatRef<'_, f64>,
    codes: &[usize],
    shares: &[f64],
) -> impl Iterator<Item = f64> {
    codes.iter().enumerate().map(move |(row, &code)| {
        let miss = |class: usize| fitted[(row, class)] + shares[class] - f64::from(class == code);
        (0..shares.len()).map(|class| miss(class).powi(2)).sum()
    })
}

/// T + ridge·I as LDLᵀ: for each row, the entry of L before its diagonal, and one over that of D.
struct System(Vec<(f64, f64)>);

impl System {
    fn new(axes: &Tridiagonal, rank: usize, ridge: f64) -> Self {
        let mut inverse = 0.0;
        let eliminate = |row: usize| {
            let (diagonal, before) = axes.row(row);
            let multiple = before * inverse;
            // Only rounding can take a pivot below the ridge.
            inverse = ((diagonal - multiple * before).max(0.0) + ridge).recip();
            (multiple, inverse)
        };
        Self((0..rank).map(eliminate).collect())
    }

    fn solve(&self, values: &mut [f64]) {
        let mut carried = 0.0;
        for (value, (multiple, inverse)) in values.iter_mut().zip(&self.0) {
            carried = *value - multiple * carried;
            *value = carried * inverse;
        }
        carried = 0.0;
        for (value, (multiple, _)) in values.iter_mut().zip(&self.0).rev() {
            *value -= carried;
            carried = multiple * *value;
        }
    }

    /// zᵀ(LDLᵀ)⁻¹z for each row z of a column-major block of whole strips.
    fn leverages(&self, block: &[f64]) -> Vec<f64> {
        let height = block.len() / self.0.len();
        let mut all = Vec::with_capacity(height);
        vectorize!(_ => for first in (0..height).step_by(STRIP) {
            let (mut carried, mut sums) = ([0.0; STRIP], [0.0; STRIP]);
            for (col, &(multiple, inverse)) in self.0.iter().enumerate() {
                let values = &block[col * height + first..][..STRIP];
                for row in 0..STRIP {
                    carried[row] = values[row] - multiple * carried[row];
                    sums[row] += carried[row] * carried[row] * inverse;
                }
            }
            all.extend(sums);
        });
        all
    }
}
