//! The test of rows that are held in blocks: the spectral null, from the merged co-moments of features
//! that all blocks share.

use super::options::{Method, Null, SMALL_TEST_ROWS, TestOptions};
pub use super::plan::FOURIER_ERROR_ROWS;
use super::plan::unreproduced_share;
use super::rarity::Rarity;
pub use super::spectral::SAMPLE_ROWS as SPECTRUM_ROWS;
use super::spectral::{Spectrum, first_values, log_pvalue};
use crate::alignment::Observed;
use crate::alignment::blockwise::CoMoments;
use crate::error::{Result, ensure_equal};
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::kernel::{ClassKernel, Kernel};
use crate::lowrank::{FourierMap, MAX_EXACT_RANK, table_features};
use crate::matrix::Matrix;
use crate::scalar::Precision;

/// With more features, as of a column with long tails, one machine takes less time than their products.
const NARROW_RANK: usize = 64;

/// What a test of blocks tries, in turn.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TestSchedule {
    /// The features to look for. The first that are found serve; only exact ones may not be.
    pub attempts: Vec<FeatureAttempt>,
    /// Whether one machine runs [`hsic_test`](crate::independence::hsic_test) on all rows, if no features are found
    /// or the spectral null is invalid.
    pub in_memory: bool,
}

/// One kind of features for x and y.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct FeatureAttempt {
    /// Never [`Method::Auto`]. Exact features reproduce the kernels to rounding error.
    pub method: Method,
    /// The most features of x and of y.
    pub ranks: [usize; 2],
    /// The seed of their random choices.
    pub seed: u64,
}

/// The schedule for `n` rows, by the rules of a test in memory. `fits` tells whether one machine could
/// hold them all. `None` if the options call for permutations of more than 5,000 rows.
pub fn schedule_test(
    n: usize,
    fits: bool,
    options: &TestOptions<'_>,
) -> Result<Option<TestSchedule>> {
    options.validate()?;
    if n <= SMALL_TEST_ROWS {
        return Ok(Some(TestSchedule { attempts: Vec::new(), in_memory: true }));
    }
    if !options.wants_spectral_null(n) || !options.resampling.allows_spectral_null(n)? {
        return Ok(None);
    }
    let in_memory = fits && n <= Null::Spectral.exact_rows();
    let rank =
        if in_memory && options.method == Method::Auto { NARROW_RANK } else { MAX_EXACT_RANK };
    // The seed is fixed, since it moves an exact result only by rounding.
    let exact = FeatureAttempt { method: Method::Exact, ranks: [rank; 2], seed: 0 };
    let exact = options.tries_exact().then_some(exact);
    let (ranks, seed) = (options.approximate_ranks(n), options.seed);
    let method = options.approximation().filter(|_| !(exact.is_some() && in_memory));
    let approximate = method.map(|method| FeatureAttempt { method, ranks, seed });
    Ok(Some(TestSchedule { attempts: exact.into_iter().chain(approximate).collect(), in_memory }))
}

/// The map that a test in memory draws from `seed` for y, or else for x. `rows` are the
/// [`CENTRE_ROWS`](crate::blockwise::CENTRE_ROWS), and the bandwidth is given in numbers.
pub fn fourier_map(
    rows: Matrix<'_>,
    kernel: &Kernel,
    rank: usize,
    seed: u64,
    is_y: bool,
) -> Result<FourierMap> {
    let seed = TestOptions::default().seed(seed).factor_seeds()[usize::from(is_y)];
    Ok(FourierMap::draw(rows, kernel, rank, seed)?.0)
}

/// The share of the kernel that Fourier features leave out, as a test in memory reports it. `rows` are
/// the [`FOURIER_ERROR_ROWS`], and `features` are theirs.
pub fn fourier_error(rows: Matrix<'_>, kernel: &Kernel, features: Matrix<'_>) -> Result<f64> {
    ensure_equal(rows.rows, features.rows, || "each row needs its features".into())?;
    let whole = Gram::samples(rows, kernel)?.in_precision(Precision::Double);
    unreproduced_share(&whole, &Gram::samples(features, &Kernel::Linear)?)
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

/// The outcome of [`spectral_test`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct SpectralResult {
    /// HSIC.
    pub statistic: f64,
    /// CKA by the same estimator; 0 where it would be 0/0.
    pub cka: f64,
    /// The chance of a statistic at least as large under independence.
    pub pvalue: f64,
    /// The estimator of `statistic` and `cka`.
    pub estimator: Estimator,
}

/// The test of the rows behind `whole`; `None` where the spectral null is invalid. The default
/// `estimator` knows of rare values only from `classes`.
///
/// `samples` are the features of the [`SPECTRUM_ROWS`], with the kernel of the co-moments; `marks`
/// are the [`diagonal_marks`] of all blocks in turn; `classes` are those of the sides whose features
/// are [`ClassCounts::features`].
pub fn spectral_test(
    whole: &CoMoments,
    samples: [&Gram<'_>; 2],
    marks: [&[f64]; 2],
    classes: [Option<&ClassCounts>; 2],
    estimator: Option<Estimator>,
) -> Result<Option<SpectralResult>> {
    // Each side is judged alone, since rare values on both sides have no spectral null anyway.
    let allows = |of: &&ClassCounts| Rarity::of_classes(&of.counts).allows_unbiased();
    let estimator = estimator.unwrap_or_else(|| match classes.iter().flatten().all(allows) {
        true => Estimator::Unbiased,
        false => Estimator::Biased,
    });
    let are_classes = classes.map(|side| side.is_some());
    let found = whole.observed(estimator == Estimator::Unbiased, are_classes, marks)?;
    let Some(observed @ Observed { null_sums: Some(null_sums), .. }) = &found else {
        return Ok(None);
    };
    let spectrum = |side: usize| {
        let of = classes[side].filter(|_| null_sums[side].unbiased_norm > 0.0);
        of.map(|of| Spectrum::of_classes(&of.counts, &of.kernel, &null_sums[side])).transpose()
    };
    let known = [spectrum(0)?, spectrum(1)?];
    let log_pvalue = log_pvalue(samples, observed, known.each_ref().map(Option::as_ref))?;
    let (statistic, cka) = (observed.statistic, observed.cka());
    Ok(log_pvalue.map(|log| SpectralResult { statistic, cka, pvalue: log.exp(), estimator }))
}
