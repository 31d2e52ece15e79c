//! Tests of independence by HSIC (Gretton et al. 2007).

pub(crate) mod blockwise;
mod checks;
mod contingency;
mod dense;
mod estimator;
mod factored;
mod feature_pair;
mod one_sided;
mod permutations;
mod plan;
mod rare;
mod saddlepoint;
mod shuffled;
mod spectral;
mod spectrum;

pub use checks::Untestable;
pub(crate) use checks::{MIN_ROWS, ensure_shuffles};
pub(crate) use estimator::Rarity;
pub use permutations::Permutations;
pub(crate) use plan::{POOR_FACTOR, Plan};
pub(crate) use shuffled::Shuffled;
pub(crate) use spectrum::Spectrum;

use crate::alignment::{Observed, ensure_pair};
use crate::error::{Error, Result, ensure_equal};
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::labels::Labels;
use crate::lowrank::Reduced;
use crate::scalar::Precision;
use crate::variable::{NEEDS_SYMMETRY, Selection, Variable, select_groups};

const DEFAULT_PERMUTATIONS: usize = 999;

/// How the kernel matrices are represented.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Exact while that is affordable: up to 5,000 rows, with the spectral null up to 100,000, and
    /// wherever both kernels factor to rounding error. Beyond that it is Nyström, unless that would
    /// leave out over a tenth of a kernel and an exact test takes no more than minutes.
    Auto,
    /// The statistic of the whole matrices, to 1e-9 of √(HSIC(K, K)·HSIC(L, L)) or better.
    Exact,
    /// Randomly pivoted Nyström factors.
    Nystrom,
    /// Random Fourier features.
    Fourier,
}

/// Where the distribution of the statistic under independence comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Null {
    /// Permutations up to 5,000 rows, or when their number is given; else the spectral null.
    Auto,
    /// Shuffling the rows of y.
    Permutation,
    /// A weighted sum of chi-squares (Zhang et al. 2018). Where that is invalid, the test permutes.
    Spectral,
}

/// What to do with samples that hold NaN.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Missing {
    /// Fail, and name the first.
    #[default]
    Refuse,
    /// Test the other rows.
    Omit,
}

/// The settings of [`hsic_test`].
#[derive(Debug, Clone, PartialEq)]
pub struct TestOptions<'a> {
    /// By default [`Method::Auto`].
    pub method: Method,
    /// The most features for x and for y, where they are approximated.
    pub ranks: [Option<usize>; 2],
    /// Which of x and y are factors already, never to be approximated further.
    pub kept: [bool; 2],
    /// By default [`Null::Auto`].
    pub null: Null,
    /// By default 999.
    pub permutations: Option<usize>,
    /// Whether to use the U-statistic. By default it is used unless rare values make it blind.
    pub unbiased: Option<bool>,
    /// By default [`Missing::Refuse`].
    pub missing: Missing,
    /// Permute within these groups only.
    pub groups: Option<&'a Labels>,
    /// The most bytes to take beside the input; by default 4 GiB.
    pub max_memory: f64,
    /// One seed gives one result, by every exact route and at any thread count.
    pub seed: u64,
}

impl Default for TestOptions<'_> {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            ranks: [None; 2],
            kept: [false; 2],
            null: Null::Auto,
            permutations: None,
            unbiased: None,
            missing: Missing::Refuse,
            groups: None,
            max_memory: crate::memory::DEFAULT_BUDGET,
            seed: 0,
        }
    }
}

impl TestOptions<'_> {
    /// The number of permutations.
    fn draws(&self) -> usize {
        self.permutations.unwrap_or(DEFAULT_PERMUTATIONS)
    }

    fn is_unbiased(&self) -> bool {
        self.unbiased != Some(false)
    }

    /// Whether a test of `n` rows tries the spectral null.
    fn is_spectral(&self, n: usize) -> bool {
        let is_wanted = match self.null {
            Null::Auto => n > Plan::SMALL_ROWS && self.permutations.is_none(),
            null => null == Null::Spectral,
        };
        // Groups make the rows unequal, which the spectral null cannot express.
        is_wanted && self.groups.is_none() && n >= MIN_ROWS
    }
}

/// The outcome of [`hsic_test`], and what was really used to reach it.
#[derive(Debug, Clone, PartialEq)]
pub struct TestResult {
    /// HSIC.
    pub statistic: f64,
    /// CKA by the same estimator: the strength of the dependence. It is 0 where it would be 0/0.
    pub cka: f64,
    /// The chance of a statistic at least as large under independence.
    pub pvalue: f64,
    /// The statistic of each permutation; empty for the spectral null. An approximate test of `f32`
    /// samples rounds these as that type does, except where that could change the p-value.
    pub null_distribution: Vec<f64>,
    /// Never [`Method::Auto`].
    pub method: Method,
    /// Never [`Null::Auto`], and [`Null::Permutation`] also where the spectral null was asked for but is invalid.
    pub null: Null,
    /// The number of features or classes of x and of y; `None` for a whole matrix.
    pub ranks: [Option<usize>; 2],
    /// For an approximate test, the share of each kernel that was left out: of its trace for Nyström
    /// factors, and of its centred squared norm for Fourier features.
    pub errors: Option<[f64; 2]>,
    /// Whether the statistic is the U-statistic.
    pub unbiased: bool,
    /// For samples, the kernel that was used, with its bandwidth in numbers.
    pub kernels: [Option<Kernel>; 2],
    /// The number of rows that were tested.
    pub n_samples: usize,
}

/// Tests whether the rows behind `x` are independent of those behind `y`.
///
/// A bare [`Matrix`](crate::Matrix) gets [`Kernel::AUTO`], so the units of its columns do not matter.
/// It fails for a variable that is [`Untestable`], except a constant one, whose p-value is 1.
///
/// ```
/// use kernalign::{Matrix, TestOptions, hsic_test};
///
/// let x: Vec<f64> = (-50..50).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// let (x, y) = (Matrix::row_major(&x, 100, 1)?, Matrix::row_major(&y, 100, 1)?);
/// assert_eq!(hsic_test(x, y, &TestOptions::default())?.pvalue, 0.001);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_test<'a>(
    x: impl Into<Variable<'a>>,
    y: impl Into<Variable<'a>>,
    options: &TestOptions<'_>,
) -> Result<TestResult> {
    let (x, y): (Variable<'_>, Variable<'_>) = (x.into(), y.into());
    ensure_equal(x.n(), y.n(), || format!("{} needs as many rows as {}", y.name(), x.name()))?;
    options.check(x.n())?;
    if options.missing == Missing::Refuse {
        return test_complete([&x, &y], options);
    }
    let mut rows = (0..x.n()).collect();
    [&x, &y].iter().try_for_each(|variable| variable.retain_complete(&mut rows))?;
    ensure_rows_left(rows.len(), x.n())?;
    let ([of_x, of_y], groups) =
        (&mut <[Selection; 2]>::default(), select_groups(options.groups, &rows)?);
    let options = TestOptions { groups: groups.as_ref(), ..options.clone() };
    test_complete([&x.select(&rows, of_x)?, &y.select(&rows, of_y)?], &options)
}

pub(crate) fn ensure_rows_left(complete: usize, n: usize) -> Result<()> {
    if complete >= MIN_ROWS.min(n) {
        return Ok(());
    }
    Err(Error::InsufficientData(format!(
        "only {complete} of the {n} rows have no missing value; drop the columns that are mostly missing"
    )))
}

/// The variable's matrix in `f64`, checked for a test, and its kernel if it has samples.
pub(crate) fn prepare<'a>(
    variable: &Variable<'a>,
    groups: Option<&Labels>,
) -> Result<(Gram<'a>, Option<Kernel>)> {
    let (gram, kernel) = variable.resolve()?;
    gram.ensure_symmetric(NEEDS_SYMMETRY)?;
    Untestable::refuse(&gram, kernel.as_ref(), groups)?;
    Ok((gram.in_precision(Precision::Double), kernel))
}

fn test_complete([x, y]: [&Variable<'_>; 2], options: &TestOptions<'_>) -> Result<TestResult> {
    ensure_shuffles(options.groups)?;
    let ((x, of_x), (y, of_y)) = (prepare(x, options.groups)?, prepare(y, options.groups)?);
    ensure_pair(&x, &y, options.is_unbiased())?;
    let unbiased =
        options.unbiased.or_else(|| Some(Rarity::of(&y).allows_unbiased_with(&Rarity::of(&x))));
    let options = &TestOptions { unbiased, ..options.clone() };
    let (n, mut grams) = (x.n(), [x, y]);
    if options.method == Method::Nystrom {
        grams = grams.map(|gram| gram.with_rounded_memo().unwrap_or(gram));
    }
    if Plan::rereads_entries(n, options) {
        grams.iter_mut().try_for_each(Gram::remember)?;
    }
    let result =
        |plan: &Plan<'_>, observed: &Observed, pvalue, null_distribution: Vec<f64>| TestResult {
            statistic: observed.statistic,
            cka: observed.cka(),
            pvalue,
            method: plan.method,
            null: if null_distribution.is_empty() { Null::Spectral } else { Null::Permutation },
            null_distribution,
            ranks: plan.ranks(),
            errors: plan.errors(),
            unbiased: observed.unbiased,
            kernels: [of_x.clone(), of_y.clone()],
            n_samples: n,
        };
    if options.is_spectral(n) {
        let plan = Plan::new(grams.clone().map(Reduced::new), options, Null::Spectral)?;
        if let (observed, Some(log_pvalue)) = spectral_outcome(&plan, options.is_unbiased(), None)?
        {
            return Ok(result(&plan, &observed, log_pvalue.exp(), Vec::new()));
        }
    }
    let plan = Plan::new(grams.map(Reduced::new), options, Null::Permutation)?;
    let (grams, permutations) = (plan.grams()?, Permutations::new(n, options.groups, options.seed));
    let mut shuffled = Shuffled::new(&plan, &grams, options, false)?;
    let excesses = shuffled.next_excesses(&permutations, options.draws())?;
    let reached = excesses.iter().filter(|&&excess| shuffled.reaches(excess)).count();
    let pvalue = (1 + reached) as f64 / (1 + excesses.len()) as f64;
    let statistics = excesses.into_iter().map(|excess| shuffled.observed.statistic_with(excess));
    Ok(result(&plan, &shuffled.observed, pvalue, statistics.collect()))
}

/// The statistic and, where the spectral null is valid, the logarithm of its p-value.
pub(crate) fn spectral_outcome(
    plan: &Plan<'_>,
    unbiased: bool,
    of_y: Option<&Spectrum>,
) -> Result<(Observed, Option<f64>)> {
    let grams = plan.grams()?;
    let (observed, _) = plan.observe(&grams, unbiased)?;
    let log_pvalue = spectral::log_pvalue(plan.spectrum_sources(&grams), &observed, [None, of_y])?;
    Ok((observed, log_pvalue))
}
