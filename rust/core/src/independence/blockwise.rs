//! The spectral test, from the merged co-moments of features that all blocks share.

use super::plan::{DEFAULT_FOURIER_RANK, Plan};
use super::spectral::log_pvalue;
use super::spectrum::{SAMPLE_ROWS, first_values};
use crate::alignment::blockwise::CoMoments;
use crate::error::{Result, ensure_equal};
use crate::features::Features;
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::lowrank::{FourierMap, MAX_EXACT_RANK, NystromOptions};
use crate::matrix::Matrix;
use crate::random::derive_seed;
use crate::scalar::Precision;

/// Up to this many rows, a test in memory is exact by default.
pub const WHOLE_TEST_ROWS: usize = Plan::SMALL_ROWS;
/// The most features of a factor that is exact to rounding error.
pub const EXACT_RANK: usize = MAX_EXACT_RANK;
/// How many [`spread_rows`](crate::blockwise::spread_rows) the check of the spectral null reads.
pub const SPECTRUM_ROWS: usize = SAMPLE_ROWS;

/// The rank of Fourier or Nyström features in a test of `n` rows.
pub fn default_rank(n: usize, fourier: bool) -> usize {
    if fourier { DEFAULT_FOURIER_RANK } else { NystromOptions::default_rank(n) }
}

/// The map that a test in memory draws for `side` (0 for x) from `seed`. `x` holds the
/// [`CENTRE_ROWS`](crate::blockwise::CENTRE_ROWS), and the bandwidth is given in numbers.
pub fn fourier_map(
    x: Matrix<'_>,
    kernel: &Kernel,
    rank: usize,
    (seed, side): (u64, u64),
) -> Result<FourierMap> {
    Ok(FourierMap::draw(x, kernel, rank, derive_seed(seed, side))?.0)
}

/// What their Nyström `features` leave of the diagonal entries of the rows of `x`.
pub fn unexplained(x: Matrix<'_>, kernel: &Kernel, features: Matrix<'_>) -> Result<Vec<f64>> {
    features.ensure_not_empty()?;
    ensure_equal(x.rows, features.rows, || "each row needs its features".into())?;
    let mut left = Gram::samples(x, kernel)?.in_precision(Precision::Double).diagonal()?;
    let explained = Features::raw(features).squared_norms()?;
    left.iter_mut().zip(explained).for_each(|(left, explained)| *left -= explained);
    Ok(left)
}

/// The few diagonal entries of a block that tell the spectral null all it needs of them: the first
/// distinct ones, and the largest. `whole` holds the co-moments of all rows.
pub fn diagonal_marks(whole: &CoMoments, features: [Matrix<'_>; 2]) -> Result<[Vec<f64>; 2]> {
    let marks = |side: usize| {
        let (diagonal, mean) = whole.diagonal_at(side, features[side])?;
        let mut marks = first_values(&diagonal, mean);
        marks.extend(diagonal.into_iter().reduce(f64::max));
        Ok(marks)
    };
    Ok([marks(0)?, marks(1)?])
}

/// The statistic and its p-value; `None` where the spectral null is invalid.
///
/// `samples` are the features of the [`SPECTRUM_ROWS`], with the kernel of the co-moments; `marks`
/// are the [`diagonal_marks`] of all blocks in turn; `classes` tells which sides are class indicators.
pub fn spectral_test(
    whole: &CoMoments,
    samples: [&Gram<'_>; 2],
    marks: [&[f64]; 2],
    classes: [bool; 2],
    unbiased: bool,
) -> Result<Option<(f64, f64)>> {
    let Some(observed) = whole.observed(unbiased, classes, marks)? else { return Ok(None) };
    let log_pvalue = log_pvalue(samples, &observed, [None; 2])?;
    Ok(log_pvalue.map(|log_pvalue| (observed.statistic, log_pvalue.exp())))
}
