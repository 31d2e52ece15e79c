//! The test of whether some samples come from one distribution.

use super::pool::Pool;
use super::score::{ensure_sizes, ensure_two_samples, kernel_weight, mmd_from_hsic};
use crate::alignment::SampleSums;
use crate::error::{Error, Result};
use crate::estimator::Estimator;
use crate::independence::{
    Method, Missing, Null, PairTest, Prepared, Rarity, TestOptions, TestResult, adaptive,
    for_rereading,
};
use crate::kernel::Kernel;
use crate::lowrank::Reduced;
use crate::matrix::Matrix;
use crate::memory::{ensure_fits, try_zeros};
use crate::resample::{Moves, Resampling, RowValues, Scheme, Stopping};
use crate::variable::Variable;

/// Single rows whose statistics differ by less than this share of the largest are tied.
const TIE_SHARE: f64 = 1e-10;

/// The outcome of [`mmd_test`], and what was really used to reach it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MmdTestResult {
    /// MMD² for two samples. For more, a weighted mean of `pairwise`.
    pub statistic: f64,
    /// The chance of a statistic at least as large, if all samples have one distribution.
    pub pvalue: f64,
    /// MMD² of each two samples under the one kernel, row-major, with zeros on the diagonal.
    pub pairwise: Vec<f64>,
    /// For two samples, a value for each row of the first and then of the second: its mean of the
    /// centred kernel over the first, less that over the second. It is NaN for an omitted row.
    pub witness: Option<Vec<f64>>,
    /// The statistic of each permutation; empty for the spectral null.
    pub null_distribution: Vec<f64>,
    /// Never [`Method::Auto`].
    pub method: Method,
    /// Never [`Null::Auto`].
    pub null: Null,
    /// The number of features or classes that stood for the kernel; `None` for its whole matrix.
    pub rank: Option<usize>,
    /// For an approximate test, the share of the kernel that was left out.
    pub error: Option<f64>,
    /// The estimator of `statistic`, `pairwise` and `witness`.
    pub estimator: Estimator,
    /// The kernel that was used, with its bandwidth in numbers.
    pub kernel: Kernel,
    /// The number of rows that were tested, in all samples together.
    pub n_samples: usize,
}

/// Tests whether two or more `samples` come from one distribution.
///
/// It is the [`hsic_test`](crate::independence::hsic_test) of the pooled rows against the sample that
/// each came from, so groups and clusters have one label for each pooled row, and only the first of the ranks counts.
/// A single row is ranked among all rows of the other sample, unless `options` set a number of permutations
/// or are adaptive.
///
/// ```
/// use kernalign::independence::TestOptions;
/// use kernalign::{Kernel, Matrix, mmd::mmd_test};
///
/// let narrow: Vec<f64> = (-30..30).map(f64::from).collect();
/// let wide: Vec<f64> = (-20..20).map(|x| f64::from(9 * x)).collect();
/// let samples = [Matrix::row_major(&narrow, 60, 1)?, Matrix::row_major(&wide, 40, 1)?];
/// assert_eq!(mmd_test(&samples, &Kernel::AUTO, &TestOptions::default())?.pvalue, 0.001);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn mmd_test(
    samples: &[Matrix<'_>],
    kernel: &Kernel,
    options: &TestOptions<'_>,
) -> Result<MmdTestResult> {
    ensure_two_samples(samples.len())?;
    options.validate()?;
    if options.resampling == Resampling::Series {
        let complaint = "cannot be that of series, since separate samples share no time".into();
        return Err(Error::InvalidOption { option: "resampling", complaint });
    }
    let n = samples.iter().map(Matrix::rows).sum();
    let scheme = options.resampling.scheme(n)?;
    ensure_fits::<f64>(options.draws(), 2)?;
    let name = |at: usize| samples[at].name.to_owned();
    if options.missing == Missing::Refuse {
        let needs_rows =
            options.method == Method::Fourier || options.is_adaptive() || scheme.groups().is_some();
        let pool = Pool::of_all(samples, (!needs_rows).then_some(kernel))?;
        return test_pool(
            &pool.with_lone_categories_joined(kernel)?,
            name,
            kernel,
            &*scheme,
            options,
        );
    }
    let (pool, places) = Pool::of_complete(samples, options.incomplete)?;
    let pool = pool.with_lone_categories_joined(kernel)?;
    let mut result = test_pool(&pool, name, kernel, &*scheme.select(&places)?, options)?;
    if let Some(witness) = &mut result.witness {
        let mut of_all = try_zeros(n, 1)?;
        of_all.fill(f64::NAN);
        places.iter().zip(&*witness).for_each(|(&place, &value)| of_all[place] = value);
        *witness = of_all;
    }
    Ok(result)
}

/// Whether one of the samples is so small that [`mmd_test`] takes the biased estimator by default.
/// The unbiased one ignores each row's value with itself, which is much of what such a sample shows.
///
/// ```
/// assert!(kernalign::mmd::has_small_sample(&[100, 100, 3]));
/// assert!(!kernalign::mmd::has_small_sample(&[3, 3]));
/// ```
pub fn has_small_sample(sizes: &[usize]) -> bool {
    Rarity::of_classes(sizes).has_tiny_class()
}

fn test_pool(
    pool: &Pool<'_>,
    name: impl Fn(usize) -> String,
    kernel: &Kernel,
    scheme: &dyn Scheme,
    options: &TestOptions<'_>,
) -> Result<MmdTestResult> {
    let (sizes, n) = (pool.samples.counts(), scheme.n());
    ensure_sizes(sizes, options.estimator.unwrap_or(Estimator::Biased), name)?;
    ensure_comparable(pool, scheme)?;
    let (variable, resolved) = pool.variable(kernel);
    let pooled = Prepared::new(&variable, scheme)?.testable_or_constant()?;
    let estimator = options.estimator.unwrap_or_else(|| match has_small_sample(sizes) {
        true => Estimator::Biased,
        false => Rarity::of(&pooled.gram).estimator(&Rarity::of_classes(sizes)),
    });
    // Classes have no bandwidth to choose.
    let options =
        &options.adaptive([options.is_adaptive() && pooled.gram.classes().is_none(), false]);
    let stopping = Stopping::Fixed(options.draws());
    let test = PairTest { options, scheme, estimator, stopping, y_spectrum: None };
    if let Some(groups) = scheme.groups() {
        let within = test.within([&variable, &Variable::Gram(pool.labels()?)], &groups)?;
        let Prepared { gram, kernel, .. } = pooled.under(&within.kernels[0])?;
        let (whole, sums) = test.statistic_by_sample([gram, pool.labels()?].map(Reduced::new))?;
        let kernel = kernel.expect("samples have a kernel");
        return MmdTestResult::new((within.reporting(whole), sums), sizes, kernel);
    }
    if options.is_adaptive() {
        let (mut result, sums) =
            adaptive::test_by_sample(pooled, pool.labels()?, scheme, estimator, options)?;
        let kernel = result.kernels[0].take().expect("samples have a kernel");
        return MmdTestResult::new((result, sums), sizes, kernel);
    }
    let (gram, kernel) = (for_rereading(pooled.gram, options)?, pooled.kernel);
    // One row against the others has n outcomes, and no smooth tail.
    let lone_row = [[1, n - 1], [n - 1, 1]].iter().position(|lone| lone == sizes);
    let options = &lone_row.map_or(*options, |_| options.null(Null::Permutation));
    let test = PairTest { options, ..test };
    let pair = [gram, pool.labels()?].map(Reduced::new);
    let kernel = kernel.or(resolved).expect("samples have a kernel");
    match lone_row.filter(|_| options.permutations.is_none() && scheme.allows_spectral_null()) {
        None => MmdTestResult::new(test.run_by_sample(pair)?, sizes, kernel),
        Some(side) => {
            let (result, sums) = test.statistic_by_sample(pair)?;
            let values = sums.of_single_rows();
            Ok(MmdTestResult::new((result, sums), sizes, kernel)?.ranked(side * (n - 1), values))
        }
    }
}

/// Fails if no draw of `scheme` could change the statistic.
fn ensure_comparable(pool: &Pool<'_>, scheme: &dyn Scheme) -> Result<()> {
    let codes = pool.samples.codes();
    if pool.samples.counts().len() == codes.len() {
        let problem = "each sample has one row, so no test can tell them apart; samples hold their \
                       observations as rows";
        return Err(Error::InsufficientData(problem.into()));
    }
    let are_equal = &|a: usize, b: usize| codes[a] == codes[b];
    let values = RowValues { are_equal, categories: Some(&pool.samples), samples: None };
    if scheme.blindness(&values).is_some() {
        let problem = match scheme.moves() {
            Moves::Clusters(_) => {
                "each sample lies within one cluster, and whole clusters are the units; to compare \
                 the rows, drop clusters"
            }
            _ => {
                "no group has rows in two samples, and groups shuffles rows only within a group; to \
                 compare whole groups, give their labels as clusters instead"
            }
        };
        return Err(Error::InvalidInput(problem.into()));
    }
    scheme.ensure_enough_orders()
}

impl MmdTestResult {
    fn new(
        (test, sums): (TestResult, SampleSums),
        sizes: &[usize],
        kernel: Kernel,
    ) -> Result<Self> {
        let (estimator, unbiased) = (test.estimator, test.estimator == Estimator::Unbiased);
        let weight = kernel_weight(&kernel, test.n_samples);
        let weighted = |values: Vec<f64>| values.into_iter().map(|value| weight * value).collect();
        let statistic = mmd_from_hsic(weight * test.statistic, sizes, estimator)?;
        let (scale, is_pair) = (mmd_from_hsic(weight, sizes, estimator)?, sizes.len() == 2);
        // An offset from the statistic keeps ties with it exact.
        let rescaled = |hsic: f64| statistic + (hsic - test.statistic) * scale;
        Ok(Self {
            statistic,
            pvalue: test.pvalue,
            pairwise: match is_pair {
                true => vec![0.0, statistic, statistic, 0.0],
                false => weighted(sums.pairwise(unbiased)?),
            },
            witness: is_pair.then(|| weighted(sums.witness(unbiased))),
            null_distribution: test.null_distribution.into_iter().map(rescaled).collect(),
            method: test.method,
            null: test.null,
            rank: test.ranks[0],
            error: test.errors.map(|errors| errors[0]),
            estimator,
            kernel,
            n_samples: test.n_samples,
        })
    }

    /// With the exact p-value of a sample that is one `row`, given the statistic of each row in its place.
    fn ranked(self, row: usize, mut values: Vec<f64>) -> Self {
        let tolerance = TIE_SHARE * values.iter().copied().fold(0.0, f64::max);
        let (n, observed) = (values.len() as f64, values.remove(row));
        let reached = values.iter().filter(|&&value| value >= observed - tolerance).count();
        let weight = kernel_weight(&self.kernel, self.n_samples);
        values.iter_mut().for_each(|value| *value = self.statistic + weight * (*value - observed));
        let pvalue = (1 + reached) as f64 / n;
        Self { pvalue, null_distribution: values, null: Null::Permutation, ..self }
    }
}
