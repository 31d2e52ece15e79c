//! The spectral test, from the merged co-moments of features that all blocks share.

use super::Rarity;
use super::plan::{AFFORDABLE_SPECTRAL_ROWS, DEFAULT_FOURIER_RANK, Plan};
use super::spectral::log_pvalue;
use super::spectrum::{SAMPLE_ROWS, Spectrum, first_values};
use crate::alignment::Observed;
use crate::alignment::blockwise::CoMoments;
use crate::error::{Result, ensure_equal};
use crate::features::Features;
use crate::gram::Gram;
use crate::kernel::{ClassKernel, Kernel};
use crate::lowrank::{FourierMap, MAX_EXACT_RANK, NystromOptions, table_features};
use crate::matrix::Matrix;
use crate::random::derive_seed;
use crate::scalar::Precision;

/// Up to this many rows, a test in memory is exact by default, under the spectral null.
pub const EXACT_TEST_ROWS: usize = AFFORDABLE_SPECTRAL_ROWS;
/// Up to this many rows, it permutes by default.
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

/// The classes of a whole variable, with their kernel.
#[derive(Debug, Clone)]
pub struct ClassCounts {
    kernel: ClassKernel,
    counts: Vec<usize>,
}

impl ClassCounts {
    /// For a delta kernel, or for the ordinal one, whose bandwidth is a number and which also reads each
    /// class's value.
    pub fn new(kernel: &Kernel, values: &[f64], counts: Vec<usize>, name: &str) -> Result<Self> {
        ensure_equal(values.len(), counts.len(), || "each class needs a value".into())?;
        Ok(Self { kernel: ClassKernel::new(kernel, values, &counts, name)?, counts })
    }

    /// A square matrix with a row of features for each class, whose products are the kernel.
    pub fn features(&self) -> Result<Vec<f64>> {
        let size = self.counts.len();
        match &self.kernel {
            ClassKernel::Table { entries, .. } => table_features(entries, size),
            diagonal => {
                Ok((0..size * size).map(|at| diagonal.entry(at / size, at % size).sqrt()).collect())
            }
        }
    }
}

/// The statistic, its CKA and its p-value, and whether they are unbiased; `None` where the spectral null
/// is invalid. The default estimator knows of rare values only from `classes`.
///
/// `samples` are the features of the [`SPECTRUM_ROWS`], with the kernel of the co-moments; `marks`
/// are the [`diagonal_marks`] of all blocks in turn; `classes` are those of the sides whose features
/// are [`ClassCounts::features`].
pub fn spectral_test(
    whole: &CoMoments,
    samples: [&Gram<'_>; 2],
    marks: [&[f64]; 2],
    classes: [Option<&ClassCounts>; 2],
    unbiased: Option<bool>,
) -> Result<Option<([f64; 3], bool)>> {
    let are_classes = classes.map(|side| side.is_some());
    // Rare values on both sides have no spectral null anyway.
    let allows = |of: &&ClassCounts| Rarity::of_classes(&of.counts).allows_unbiased();
    let unbiased = unbiased.unwrap_or_else(|| classes.iter().flatten().all(allows));
    let found = whole.observed(unbiased, are_classes, marks)?;
    let Some(observed @ Observed { outlines: Some(outlines), .. }) = &found else {
        return Ok(None);
    };
    let spectrum = |side: usize| {
        let of = classes[side].filter(|_| outlines[side].unbiased_norm > 0.0);
        of.map(|of| Spectrum::of_classes(&of.counts, &of.kernel, &outlines[side])).transpose()
    };
    let known = [spectrum(0)?, spectrum(1)?];
    let log_pvalue = log_pvalue(samples, observed, known.each_ref().map(Option::as_ref))?;
    Ok(log_pvalue
        .map(|log_pvalue| ([observed.statistic, observed.cka(), log_pvalue.exp()], unbiased)))
}
