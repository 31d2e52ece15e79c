//! MMD², from HSIC.

use super::pool::Pool;
use crate::error::{Error, Remedy, Result};
use crate::estimator::Estimator;
use crate::kernel::Kernel;
use crate::matrix::Matrix;

/// The squared maximum mean discrepancy between the rows of `x` and those of `y`.
///
/// A median bandwidth comes from the pooled rows. The unbiased estimator leaves out each row's value
/// with itself, so it needs two rows in each sample, and may be negative.
///
/// ```
/// use kernalign::{Estimator, Kernel, Matrix, mmd::mmd};
///
/// let x = Matrix::row_major(&[0.0, 2.0], 2, 1)?;
/// let y = Matrix::row_major(&[3.0, 4.0, 5.0], 3, 1)?;
/// // Under the linear kernel, it is the squared distance between the means.
/// assert!((mmd(x, y, &Kernel::Linear, Estimator::Biased)? - 9.0).abs() < 1e-13);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn mmd(x: Matrix<'_>, y: Matrix<'_>, kernel: &Kernel, estimator: Estimator) -> Result<f64> {
    let samples = [x, y];
    let pool = Pool::of_all(&samples, Some(kernel))?.with_lone_categories_joined(kernel)?;
    ensure_sizes(pool.samples.counts(), estimator, |at| samples[at].name.into())?;
    let (variable, labels) = (pool.variable(kernel).0, pool.labels()?);
    if let Some(hsic) = estimator.hsic_in_one_read(&variable, &(&labels).into())? {
        return mmd_from_hsic(hsic, pool.samples.counts(), estimator);
    }
    let (gram, used) = variable.resolve()?;
    let weight = used.map_or(1.0, |used| kernel_weight(&used, gram.n()));
    mmd_from_hsic(weight * estimator.hsic(&gram, &labels)?, pool.samples.counts(), estimator)
}

/// What MMD multiplies a kernel of `n` pooled rows by. The entries of the balanced delta and ordinal
/// kernels shrink as 1/n, so without this the same difference would look smaller in more rows.
///
/// ```
/// use kernalign::{Kernel, mmd::kernel_weight};
///
/// assert_eq!([Kernel::BalancedDelta, Kernel::Delta].map(|k| kernel_weight(&k, 50)), [50.0, 1.0]);
/// ```
pub fn kernel_weight(kernel: &Kernel, n: usize) -> f64 {
    if matches!(kernel, Kernel::BalancedDelta | Kernel::Ordinal(_)) { n as f64 } else { 1.0 }
}

/// The statistic of [`mmd_test`](super::mmd_test), given the HSIC between the pooled rows and the
/// [`balanced_delta`](crate::Gram::balanced_delta) kernel of samples of these `sizes`.
///
/// ```
/// use kernalign::{Estimator, mmd::mmd_from_hsic};
///
/// assert_eq!(mmd_from_hsic(0.25, &[2, 2], Estimator::Biased)?, 4.0);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn mmd_from_hsic(hsic: f64, sizes: &[usize], estimator: Estimator) -> Result<f64> {
    ensure_sizes(sizes, estimator, |_| "a sample".into())?;
    let sizes = || sizes.iter().map(|&size| size as f64);
    let (n, count) = (sizes().sum::<f64>(), sizes().len() as f64);
    // HSIC is a weighted sum of the MMD² of all pairs of samples. This is the sum of the weights.
    let weights = match estimator {
        Estimator::Biased => sizes().map(|m| m * (n - m)).sum::<f64>() / (2.0 * n.powi(3)),
        Estimator::Unbiased => {
            let half_mean = (n - count) / (2.0 * (n - 1.0));
            let sum: f64 = sizes().map(|m| (n - m) * (m - 1.0 - m * half_mean)).sum();
            sum / (n * (n - 2.0) * (n - 3.0))
        }
    };
    Some(hsic / weights).filter(|mmd| mmd.is_finite()).ok_or_else(|| {
        Error::Numerical("the MMD of the samples overflows float64; rescale them".into())
    })
}

pub(super) fn ensure_two_samples(count: usize) -> Result<()> {
    let problem = || format!("a comparison needs at least two samples, not {count}");
    if count < 2 { Err(Error::InsufficientData(problem())) } else { Ok(()) }
}

/// Fails unless every sample has enough rows for the estimator.
pub(super) fn ensure_sizes(
    sizes: &[usize],
    estimator: Estimator,
    name: impl Fn(usize) -> String,
) -> Result<()> {
    ensure_two_samples(sizes.len())?;
    let (limit, need, advice) = match estimator {
        Estimator::Biased => (1, "MMD needs a row", "drop it"),
        Estimator::Unbiased => (2, "the unbiased estimator needs two rows", "use the biased one"),
    };
    let Some(at) = sizes.iter().position(|&size| size < limit) else { return Ok(()) };
    let problem = format!("{need} in each sample, and {} has {}", name(at), sizes[at]);
    Err(Error::TooFewRows { problem, rows: sizes[at] as f64, limit, remedy: Remedy::Other(advice) })
}
