//! The conditional test of two variables.

use super::given::{Given, validate};
use super::residuals::{Residuals, values_per_row};
use super::statistic;
use crate::error::{Error, Limit, Remedy, Result, ensure_equal};
use crate::exec::Job;
use crate::independence::{self, Missing, TestOptions, TestResult, complete_rows};
use crate::variable::{RowCopy, Variable};

/// With more rows, one variable keeps all threads busy, and more at once would only take memory.
const MAX_ROWS_AT_ONCE: usize = 50_000;

/// Roughly the values per row in the leverages, the modifiers and the features of the other variable.
const SHARED_VALUES: usize = 32;

/// Tests whether `x` and `y` are independent given some other columns.
///
/// Kernels apply to what is left of the measurements once those columns are regressed out, and the
/// result's `cka` is partial. If they determine `x` or `y`, the p-value is 1; if they are constant, this
/// is [`independence::hsic_test`]. Options that ask for permutations are refused.
///
/// ```
/// use kernalign::independence::TestOptions;
/// use kernalign::{Matrix, conditional};
///
/// let wave = |step: f64| (0..500).map(move |row| (step * f64::from(row * row)).sin());
/// let z: Vec<f64> = wave(1.0).collect();
/// let effect = |step| z.iter().zip(wave(step)).map(|(z, noise)| 3.0 * z * z + noise).collect();
/// let (x, y): (Vec<f64>, Vec<f64>) = (effect(1.3), effect(1.7));
/// let [x, y, z] = [&x, &y, &z].map(|values| Matrix::row_major(values, 500, 1).unwrap());
///
/// // The common cause z explains all the dependence of x and y, and x does not explain that of y and z.
/// let options = TestOptions::default();
/// assert!(conditional::hsic_test(x, y, z, &options)?.pvalue > 0.01);
/// assert!(conditional::hsic_test(z, y, x, &options)?.pvalue < 0.01);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_test<'a>(
    x: impl Into<Variable<'a>>,
    y: impl Into<Variable<'a>>,
    given: impl Into<Given<'a>>,
    options: &TestOptions<'_>,
) -> Result<TestResult> {
    let (x, y, given): (Variable<'_>, Variable<'_>, Given<'_>) = (x.into(), y.into(), given.into());
    ensure_equal(x.n(), y.n(), || format!("{} needs as many rows as {}", y.name(), x.name()))?;
    given.ensure_shape(x.n(), x.name())?;
    validate(options)?;
    [&x, &y].into_iter().try_for_each(Variable::ensure_symmetric)?;
    let rows = match options.missing {
        Missing::Refuse => (0..x.n()).collect(),
        Missing::Omit => complete_rows(&[&x, &y, &given.columns.into()], options.incomplete)?,
    };
    ensure_within([&x, &y], given, options)?;
    let [x_copy, y_copy] = &mut <[RowCopy; 2]>::default();
    let (x, y) = (x.select(&rows, x_copy)?, y.select(&rows, y_copy)?);
    let Some(basis) = given.basis(&rows)? else {
        return independence::hsic_test(x, y, &options.incomplete(None));
    };
    let pair = Job { tasks: 2, cycles: cycles_at_once(rows.len(), 2) }
        .collect(|(), side| Residuals::new(&basis, [&x, &y][side], side, options))?;
    statistic::test(&basis, [&pair[0], &pair[1]], options.estimator)
}

/// Fails at once unless the test fits in `max_memory`.
fn ensure_within(
    pair: [&Variable<'_>; 2],
    given: Given<'_>,
    options: &TestOptions<'_>,
) -> Result<()> {
    let (n, [x, y]) =
        (pair[0].n(), [0, 1].map(|side| values_per_row(pair[side], options.ranks[side])));
    let own = if n <= MAX_ROWS_AT_ONCE { x + y } else { x.max(y) };
    let size = 8.0 * n as f64 * (own + 2 * given.columns.cols + SHARED_VALUES) as f64;
    if size <= options.max_memory {
        return Ok(());
    }
    Err(Error::TooLarge {
        what: format!("a conditional test of {n} rows"),
        size,
        limit: Limit::MaxMemory(options.max_memory),
        remedy: Remedy::Other("test a random sample of the rows"),
    })
}

/// The cost by which a [`Job`] decides to prepare `count` variables of `n` rows at once.
pub(super) fn cycles_at_once(n: usize, count: usize) -> f64 {
    if n <= MAX_ROWS_AT_ONCE { 5e3 * n as f64 * count as f64 } else { 0.0 }
}
