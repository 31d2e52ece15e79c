//! Matrices of distances: turning one into a kernel matrix, and refusing one that is passed as such.

use super::Gram;
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Job;
use crate::kernel::{Bandwidth, Kernel, Measure, Profile, Recipe, median_of_entries};
use crate::matrix::{Matrix, with_values};
use crate::scalar::Real;

/// Distances computed in `f32` may fall below zero by this share of the largest.
const ROUNDING: f64 = 1e-5;
/// On the diagonal they may be the root of such an error.
const DIAGONAL_ROUNDING: f64 = 1e-2;
/// The rows that one task writes.
const BAND: usize = 64;

/// Writes the matrix of `kernel` at the given square matrix of `distances` d to `out`, row by row.
///
/// [`Kernel::Distance`] gives -d/2 and [`Kernel::Linear`] gives -d²/2, which centre to the same
/// matrices as those kernels of points at these distances. RBF, Laplacian and Matérn kernels apply
/// their function of the distance; their median is that of all non-zero distances.
///
/// ```
/// use kernalign::{Kernel, Matrix, kernel_from_distances_into};
///
/// let (d, mut k) = (Matrix::row_major(&[0.0, 3.0, 3.0, 0.0], 2, 2)?, [0.0_f64; 4]);
/// kernel_from_distances_into(d, &Kernel::Linear, &mut k)?;
/// assert_eq!(k, [0.0, -4.5, -4.5, 0.0]);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn kernel_from_distances_into<T: Real>(
    distances: Matrix<'_>,
    kernel: &Kernel,
    out: &mut [T],
) -> Result<()> {
    let (d, n) = (distances.in_memory_order(), distances.rows);
    ensure_equal(n, distances.cols, || format!("{} must be square, or condensed", d.name))?;
    Gram::dense(distances)?
        .ensure_symmetric("the distance between two rows is the same both ways")?;
    ensure_equal(n * n, out.len(), || "the output needs one value per entry".into())?;
    if let Some((row, col)) = first_non_distance(d) {
        return Err(Error::InvalidInput(format!(
            "{} holds no distances: entry [{row}, {col}] is {:?}, but distances are zero on the \
             diagonal and never negative",
            d.name,
            d.get(row, col)
        )));
    }
    // Entries are `profile(weight·(scale·d)^power)`.
    let (scale, power, weight, profile) = match kernel.recipe()? {
        Recipe::Distance => (1.0, 1, -0.5, Profile::Identity),
        Recipe::Features { unit_rows: false } => (1.0, 2, -0.5, Profile::Identity),
        Recipe::Radial { measure, factor, bandwidth, profile } => {
            let sigma = match bandwidth {
                // Without a median all distances are 0, and any bandwidth gives ones.
                Bandwidth::Median => median_of_entries(d)?.unwrap_or(1.0),
                Bandwidth::Fixed(sigma) => *sigma,
                Bandwidth::PerColumn(_) => return Err(no_function_of_distance()),
            };
            (factor / sigma, if measure == Measure::L1 { 1 } else { 2 }, 1.0, profile)
        }
        _ => return Err(no_function_of_distance()),
    };
    Job::each_mut(out.chunks_mut(BAND * n), 4.0 * (n * n) as f64, |(), band, out| {
        for (row, out) in (band * BAND..).zip(out.chunks_exact_mut(n)) {
            with_values!(d, data => for (out, &value) in out.iter_mut().zip(&data[row * d.row_stride..]) {
                let r = scale * Into::<f64>::into(value).max(0.0);
                *out = T::from_f64(weight * if power == 1 { r } else { r * r });
            });
            out[row] = T::default();
        }
        profile.apply(out, false);
        Ok(())
    })?;
    Matrix::row_major(out, n, n)?.ensure_finite().map_err(|_| {
        Error::Numerical(format!("the squares of {} overflow; rescale the distances", d.name))
    })
}

fn no_function_of_distance() -> Error {
    Error::InvalidInput(
        "distances take the distance or linear kernel, or an RBF, Laplacian or Matérn kernel with \
         one bandwidth"
            .into(),
    )
}

/// The first entry of a square matrix that is off zero on the diagonal, or negative, beyond rounding.
fn first_non_distance(d: Matrix<'_>) -> Option<(usize, usize)> {
    // By the triangle inequality, any row holds half of the largest distance.
    let largest = (0..d.cols).map(|col| d.get(0, col)).fold(0.0, f64::max);
    let (slack, own_slack) = (ROUNDING * largest, DIAGONAL_ROUNDING * largest);
    let diagonal = (0..d.rows).find(|&row| d.get(row, row).abs() > own_slack).map(|row| (row, row));
    let negative = |row: usize| {
        with_values!(d, data => data[row * d.row_stride..][..d.cols]
            .iter()
            .position(|&value| Into::<f64>::into(value) < -slack)
            .map(|col| (row, col)))
    };
    diagonal.or_else(|| (0..d.rows).find_map(negative))
}

/// Fails if a square matrix holds distances. As a kernel matrix, they would reverse every score.
pub(super) fn ensure_no_distances(matrix: Matrix<'_>) -> Result<()> {
    let (d, n) = (matrix.in_memory_order(), matrix.rows);
    let has_positive = || (0..n * n).any(|at| d.get(at / n, at % n) > 0.0);
    if first_non_distance(d).is_some() || !has_positive() {
        return Ok(());
    }
    matrix.ensure_finite()?;
    Err(Error::InvalidInput(format!(
        "{} has a zero diagonal and no negative entry, so it holds distances rather than a kernel; \
         turn them into one with KernelMatrix.from_distances, or wrap it in KernelMatrix to use it \
         as it is",
        matrix.name
    )))
}
