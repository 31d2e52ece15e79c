//! Tests of independence by HSIC (Gretton et al. 2007).

pub(crate) mod blockwise;
mod contingency;
mod dense;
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

pub use permutations::Permutations;
pub(crate) use plan::Plan;
use plan::Route;
pub(crate) use shuffled::Shuffled;
pub(crate) use spectrum::Spectrum;

use crate::alignment::{Observed, Operand, ensure_pair};
use crate::error::{Error, Result, ensure_equal};
use crate::gram::Gram;
use crate::labels::Labels;
use crate::memory::ensure_fits;
use crate::scalar::Precision;

/// How the kernel matrices are represented.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Exact up to 5,000 rows and wherever both kernels factor to rounding error; else Nyström.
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
    /// Shuffling the rows of y.
    Permutation,
    /// A weighted sum of chi-squares (Zhang et al. 2018). Where that is invalid, the test permutes.
    Spectral,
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
    /// By default [`Null::Permutation`].
    pub null: Null,
    /// By default 999.
    pub permutations: usize,
    /// Use the U-statistic, as by default.
    pub unbiased: bool,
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
            null: Null::Permutation,
            permutations: 999,
            unbiased: true,
            groups: None,
            max_memory: crate::memory::DEFAULT_BUDGET,
            seed: 0,
        }
    }
}

/// The outcome of [`hsic_test`], and what was really used to reach it.
#[derive(Debug, Clone, PartialEq)]
pub struct TestResult {
    /// HSIC.
    pub statistic: f64,
    /// The chance of a statistic at least as large under independence.
    pub pvalue: f64,
    /// The statistic of each permutation; empty for the spectral null. An approximate test of `f32`
    /// samples rounds these as that type does, except where that could change the p-value.
    pub null_distribution: Vec<f64>,
    /// Never [`Method::Auto`].
    pub method: Method,
    /// [`Null::Permutation`] also where the spectral null was asked for but is invalid.
    pub null: Null,
    /// The number of features or classes of x and of y; `None` for a whole matrix.
    pub ranks: [Option<usize>; 2],
}

/// Tests whether the rows behind `x` are independent of those behind `y`.
///
/// ```
/// use kernalign::{Bandwidth, Gram, Kernel, Matrix, TestOptions, hsic_test};
///
/// let x: Vec<f64> = (-50..50).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// let rbf = |values| Gram::samples(Matrix::row_major(values, 100, 1)?, &Kernel::Rbf(Bandwidth::Median));
/// assert_eq!(hsic_test(&rbf(&x)?, &rbf(&y)?, &TestOptions::default())?.pvalue, 0.001);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_test<'a>(
    x: impl Operand<'a>,
    y: impl Operand<'a>,
    options: &TestOptions<'_>,
) -> Result<TestResult> {
    let mut grams =
        [x.into(), y.into()].map(|gram| gram.into_owned().in_precision(Precision::Double));
    ensure_pair(&grams[0], &grams[1], options.unbiased)?;
    check_options(grams[0].n(), options)?;
    grams.iter().try_for_each(check_operand)?;
    if options.method == Method::Nystrom {
        grams = grams.map(|gram| gram.with_rounded_memo().unwrap_or(gram));
    }
    if Plan::rereads_entries(grams[0].n(), options) {
        grams.iter_mut().try_for_each(Gram::remember)?;
    }
    // Groups make the rows unequal, which the spectral null cannot express.
    if options.null == Null::Spectral && options.groups.is_none() && grams[0].n() >= 4 {
        let plan = Plan::new(grams.clone(), options, Null::Spectral)?;
        if let (observed, Some(log_pvalue)) = spectral_outcome(&plan, options.unbiased, None)? {
            return Ok(TestResult {
                statistic: observed.statistic,
                pvalue: log_pvalue.exp(),
                null_distribution: Vec::new(),
                method: plan.method,
                null: Null::Spectral,
                ranks: plan.ranks(),
            });
        }
    }
    permutation_test(&Plan::new(grams, options, Null::Permutation)?, options)
}

pub(crate) fn check_options(n: usize, options: &TestOptions<'_>) -> Result<()> {
    let invalid = |message: &str| Err(Error::InvalidInput(message.into()));
    if options.permutations == 0 {
        return invalid("n_permutations must be at least 1");
    }
    if options.max_memory.is_nan() || options.max_memory <= 0.0 {
        return invalid("max_memory must be a positive number of bytes");
    }
    if options.ranks.contains(&Some(0)) {
        return invalid("rank must be at least 1");
    }
    if options.method == Method::Exact && options.ranks != [None; 2] {
        return invalid("an exact test has no rank to set; drop rank, or use method=\"nystrom\"");
    }
    // Copies of both operands' labels or row scales, and the members of the groups.
    ensure_fits::<usize>(n, 12)?;
    if let Some(groups) = options.groups {
        ensure_equal(n, groups.codes().len(), || "groups needs one label per row".into())?;
        if groups.counts().len() == n && n > 1 {
            return invalid(
                "every row is a group of its own, so nothing can be permuted; drop groups",
            );
        }
    }
    ensure_fits::<f64>(options.permutations, 2)
}

pub(crate) fn check_operand(gram: &Gram<'_>) -> Result<()> {
    gram.ensure_symmetric(
        "a test needs a symmetric kernel matrix; if its rows are samples, name a kernel",
    )
}

/// The statistic and, where the spectral null is valid, the logarithm of its p-value.
pub(crate) fn spectral_outcome(
    plan: &Plan<'_>,
    unbiased: bool,
    of_y: Option<&Spectrum>,
) -> Result<(Observed, Option<f64>)> {
    let [x, y] = plan.grams()?;
    let factored = match plan.route {
        Route::Factored => Observed::factored(&x, &y, unbiased, true)?,
        _ => None,
    };
    let observed = match factored {
        Some(observed) => observed,
        None => Observed::tiled(&x, &y, unbiased)?.0,
    };
    let log_pvalue = spectral::log_pvalue([&x, &y], &observed, unbiased, of_y)?;
    Ok((observed, log_pvalue))
}

fn permutation_test(plan: &Plan<'_>, options: &TestOptions<'_>) -> Result<TestResult> {
    let grams = plan.grams()?;
    let permutations = Permutations::new(grams[0].n(), options.groups, options.seed);
    let mut shuffled = Shuffled::new(plan, &grams, options, false)?;
    let excesses = shuffled.next_excesses(&permutations, options.permutations)?;
    let reached = excesses.iter().filter(|&&excess| shuffled.reaches(excess)).count();
    Ok(TestResult {
        statistic: shuffled.observed.statistic,
        pvalue: (1 + reached) as f64 / (1 + excesses.len()) as f64,
        null_distribution: excesses
            .into_iter()
            .map(|excess| shuffled.observed.statistic_with(excess))
            .collect(),
        method: plan.method,
        null: Null::Permutation,
        ranks: plan.ranks(),
    })
}
