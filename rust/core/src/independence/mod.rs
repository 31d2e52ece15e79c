//! Tests of independence by HSIC (Gretton et al. 2007).
//!
//! 1. [`hsic_test`] checks the `options`, drops incomplete rows, and has each variable `prepared`.
//!    `rarity.rs` chooses the estimator.
//! 2. `pair.rs` tries the spectral null where that is wanted and valid, and else permutes. A screen
//!    joins here, once for each column.
//! 3. For either null, `plan.rs` decides which variables are factored, and picks an engine by `cost`.
//! 4. `spectral/` reads the p-value from the two spectra; `permuted/` is HSIC as a statistic for
//!    `resample`. `seam.rs` adjusts it where the draws are shifts of a series.
//!
//! `adaptive/` takes the place of steps 2 to 4 where many bandwidths are tried.
//! `clustered/` takes that of step 4 where whole clusters are the units.
//! `grouped/` finds the p-value where rows are shuffled within groups.
//! `blockwise.rs` has the same test for rows that no one machine holds.
//! `column/` takes that of steps 2 to 4 for most columns of a screen.
//! `joint/` is the test of more than two variables.

pub(crate) mod adaptive;
pub(crate) mod blockwise;
mod by_sample;
pub(crate) mod clustered;
pub(crate) mod column;
mod cost;
mod grouped;
mod joint;
mod options;
mod pair;
mod permuted;
mod plan;
mod prepared;
mod rarity;
mod seam;
mod spectral;

use crate::alignment::ensure_pair;
use crate::error::{Result, ensure_equal};
use crate::estimator::Estimator;
use crate::lowrank::Reduced;
use crate::memory::ensure_fits;
pub use crate::resample::{Blindness, Resampling};
use crate::resample::{Scheme, Stopping};
use crate::variable::{RowCopy, Variable};
use adaptive::Ladder;
pub(crate) use grouped::drawn_together;
pub use joint::{JointOptions, JointResult, joint_test};
pub(crate) use options::{MIN_ROWS, POOR_FACTOR, SMALL_TEST_ROWS};
pub use options::{Method, Missing, Null, TestOptions};
pub(crate) use pair::PairTest;
pub use pair::TestResult;
pub(crate) use plan::for_rereading;
pub use prepared::Untestable;
pub(crate) use prepared::{Prepared, ROWS_PER_REPEAT, complete_rows};
pub(crate) use rarity::Rarity;
pub(crate) use spectral::{
    Effort, Spectrum, Term, estimates, has_spectral_null, log_pvalue_of, log_tail, needs_entries,
};

/// Tests whether the rows behind `x` are independent of those behind `y`.
///
/// A bare [`Matrix`](crate::Matrix) gets [`Kernel::AUTO`](crate::Kernel::AUTO), so the units of its columns do not matter.
/// It fails for a variable that is [`Untestable`], except a constant one, whose
/// p-value is 1.
///
/// ```
/// use kernalign::independence::{TestOptions, hsic_test};
/// use kernalign::Matrix;
///
/// let x: Vec<f64> = (-50..50).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// let (x, y) = (Matrix::row_major(&x, 100, 1)?, Matrix::row_major(&y, 100, 1)?);
/// assert_eq!(hsic_test(x, y, &TestOptions::default())?.pvalue, 0.001);
///
/// // A ripple is too fine for the median bandwidth, but not for a ladder of them.
/// let ripple: Vec<f64> = (0..100).map(|row| (0.7 * f64::from(row)).sin()).collect();
/// let ripple = Matrix::row_major(&ripple, 100, 1)?;
/// assert!(hsic_test(x, ripple, &TestOptions::default())?.pvalue > 0.05);
/// assert!(hsic_test(x, ripple, &TestOptions::default().adaptive([true; 2]))?.pvalue < 0.01);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_test<'a>(
    x: impl Into<Variable<'a>>,
    y: impl Into<Variable<'a>>,
    options: &TestOptions<'_>,
) -> Result<TestResult> {
    let (x, y): (Variable<'_>, Variable<'_>) = (x.into(), y.into());
    ensure_equal(x.n(), y.n(), || format!("{} needs as many rows as {}", y.name(), x.name()))?;
    options.validate()?;
    let scheme = options.resampling.scheme(x.n())?;
    ensure_fits::<f64>(options.draws(), 2)?;
    [&x, &y].into_iter().try_for_each(Variable::ensure_symmetric)?;
    if options.missing == Missing::Refuse {
        return test_complete([&x, &y], &*scheme, options);
    }
    let rows = complete_rows(&[&x, &y], options.incomplete)?;
    let [x_copy, y_copy] = &mut <[RowCopy; 2]>::default();
    let (x, y) = (x.select(&rows, x_copy)?, y.select(&rows, y_copy)?);
    test_complete([&x, &y], &*scheme.select(&rows)?, options)
}

fn test_complete(
    variables: [&Variable<'_>; 2],
    scheme: &dyn Scheme,
    options: &TestOptions<'_>,
) -> Result<TestResult> {
    scheme.ensure_enough_orders()?;
    let x = Prepared::new(variables[0], scheme)?.testable_or_constant()?;
    let y = Prepared::new(variables[1], scheme)?.testable_or_constant()?;
    ensure_pair(&x.gram, &y.gram, options.estimator != Some(Estimator::Biased))?;
    let estimator =
        options.estimator.unwrap_or_else(|| Rarity::of(&x.gram).estimator(&Rarity::of(&y.gram)));
    let stopping = Stopping::Fixed(options.draws());
    let test = PairTest { options, scheme, estimator, stopping, y_spectrum: None };
    if let Some(groups) = scheme.groups() {
        let within = test.within(variables, &groups)?;
        let (x, y) = (x.under(&within.kernels[0])?, y.under(&within.kernels[1])?);
        let whole = test.statistic([x.gram, y.gram].map(Reduced::new))?;
        return Ok(within.reporting(TestResult { kernels: [x.kernel, y.kernel], ..whole }));
    }
    if options.is_adaptive() {
        let ladders = Ladder::of_both([x, y], options)?;
        return Ok(adaptive::test(&ladders, scheme, estimator, options)?.result);
    }
    let grams = [for_rereading(x.gram, options)?, for_rereading(y.gram, options)?];
    Ok(TestResult { kernels: [x.kernel, y.kernel], ..test.run(grams.map(Reduced::new))? })
}

#[cfg(test)]
mod tests;
