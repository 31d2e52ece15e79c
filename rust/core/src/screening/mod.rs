//! Testing many columns against one outcome.

mod correction;
mod outcome;

pub use correction::Correction;
use outcome::Outcome;

use crate::error::{Error, Result, ensure_equal};
use crate::exec::{Job, checkpoint};
use crate::independence::{
    MIN_ROWS, Missing, Untestable, ensure_rows_left, ensure_shuffles, prepare,
};
use crate::kernel::Kernel;
use crate::labels::Labels;
use crate::matrix::{Matrix, nth_block};
use crate::memory::ensure_fits;
use crate::scalar::Precision;
use crate::variable::{Selection, Variable, select_groups};

/// Neighbouring columns of a row-major matrix share cache lines.
const TASK_COLUMNS: usize = 4;

/// The settings of [`hsic_screen`].
#[derive(Debug, Clone, PartialEq)]
pub struct ScreenOptions<'a> {
    /// The smallest p-value that permutations must be able to reach: see [`Correction::resolution`].
    /// By default 1e-4.
    pub resolution: f64,
    /// Whether to use the U-statistic. By default it is used unless rare values make it blind.
    pub unbiased: Option<bool>,
    /// With [`Missing::Omit`], each column is tested on the rows that it and the outcome both have.
    pub missing: Missing,
    /// Permute within these groups only.
    pub groups: Option<&'a Labels>,
    /// One seed gives one result, which for each column does not depend on the other columns.
    pub seed: u64,
}

impl Default for ScreenOptions<'_> {
    fn default() -> Self {
        Self { resolution: 1e-4, unbiased: None, missing: Missing::Refuse, groups: None, seed: 0 }
    }
}

/// The outcome of [`hsic_screen`].
#[derive(Debug, Clone, PartialEq)]
pub struct Screen {
    /// One test for each column.
    pub columns: Vec<Screened>,
    /// For an outcome of samples, a kernel that gives the same tests: the one that was used, unless
    /// the columns have different rows.
    pub kernel: Option<Kernel>,
}

/// The test of one column.
#[derive(Debug, Clone, PartialEq)]
pub struct Screened {
    /// HSIC.
    pub statistic: f64,
    /// CKA by the same estimator; 0 where it would be 0/0.
    pub cka: f64,
    /// The natural logarithm of the p-value, which stays finite where the p-value underflows.
    pub log_pvalue: f64,
    /// Whether the statistic is the U-statistic.
    pub unbiased: bool,
    /// The larger of the shares of the two kernels' traces that were left out; 0 for an exact test.
    pub error: f64,
    /// The kernel that was used, with its bandwidth in numbers.
    pub kernel: Kernel,
    /// The number of rows that were tested.
    pub n_samples: usize,
    /// Why it could not be tested. Its scores are then 0, and its p-value is 1.
    pub skipped: Option<Untestable>,
}

/// Tests each column of `x`, with its own one of `kernels`, for independence of `y`.
///
/// P-values come from the spectral null where it is valid, and else from as many permutations as
/// their size calls for.
///
/// ```
/// use kernalign::{Gram, Kernel, Labels, Matrix, ScreenOptions, hsic_screen};
///
/// // The first column follows the classes, and the second does not.
/// let values: Vec<f64> = (0..200).flat_map(|row| [f64::from(row), f64::from(row % 2)]).collect();
/// let x = Matrix::row_major(&values, 200, 2)?;
/// let y = Gram::balanced_delta(Labels::new((0..200).map(|row| row < 100)))?;
/// let columns = hsic_screen(x, &[&Kernel::AUTO; 2], &y, &ScreenOptions::default())?.columns;
/// assert!(columns[0].log_pvalue < -20.0 && columns[1].log_pvalue > -1.0);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_screen<'a>(
    x: Matrix<'_>,
    kernels: &[&Kernel],
    y: impl Into<Variable<'a>>,
    options: &ScreenOptions<'_>,
) -> Result<Screen> {
    let y: Variable<'_> = y.into();
    ensure_equal(x.cols, kernels.len(), || format!("each column of {} needs a kernel", x.name))?;
    if !(options.resolution > 0.0 && options.resolution < 1.0) {
        return Err(Error::InvalidInput("the resolution must lie between 0 and 1".into()));
    }
    ensure_equal(x.rows, y.n(), || format!("{} needs as many rows as {}", y.name(), x.name))?;
    if x.rows < MIN_ROWS {
        let message = format!("a screen needs at least {MIN_ROWS} rows, not {}; give more", x.rows);
        return Err(Error::InsufficientData(message));
    }
    options.for_tests().check(x.rows)?;
    // The rows that the outcome has.
    let mut rows: Vec<usize> = (0..x.rows).collect();
    match options.missing {
        Missing::Refuse => x.ensure_finite()?,
        Missing::Omit => {
            x.ensure_no_infinity()?;
            y.retain_complete(&mut rows)?;
            ensure_rows_left(rows.len(), x.rows)?;
        }
    }
    let (mut store, groups) = (Selection::default(), select_groups(options.groups, &rows)?);
    let options = &ScreenOptions { groups: groups.as_ref(), ..*options };
    let y = y.select(&rows, &mut store)?;
    ensure_shuffles(options.groups)?;
    let (gram, used) = prepare(&y, options.groups)?;
    let reduced = Outcome::reduce(gram, options.seed, 1)?;
    let outcome = Outcome::shared(&reduced, options)?;

    let cycles = x.cols as f64 * (3e5 + 500.0 * x.rows as f64);
    let parts = Job { tasks: x.cols.div_ceil(TASK_COLUMNS), cycles }.collect(
        |values: &mut Vec<f64>, task| {
            let test = |col: usize| {
                checkpoint()?;
                ensure_fits::<f64>(x.rows, 4)?;
                values.clear();
                values.extend(rows.iter().map(|&row| x.get(row, col)));
                let name = format!("column {col} of {}", x.name);
                let column = Matrix::row_major(values, rows.len(), 1)?.named(&name);
                match options.missing == Missing::Omit && values.iter().any(|value| value.is_nan())
                {
                    true => test_incomplete(column, kernels[col], &y, options),
                    false => outcome.test(column, kernels[col]),
                }
            };
            nth_block(task, TASK_COLUMNS, x.cols).map(test).collect::<Result<Vec<_>>>()
        },
    )?;
    let columns = parts.concat();
    let kernel = match y {
        Variable::Samples(_, given) if columns.iter().any(|each| each.n_samples < rows.len()) => {
            Some(given.clone())
        }
        _ => used,
    };
    Ok(Screen { columns, kernel })
}

/// The test of the rows that a column has, as if there were no others.
fn test_incomplete(
    column: Matrix<'_>,
    kernel: &Kernel,
    y: &Variable<'_>,
    options: &ScreenOptions<'_>,
) -> Result<Screened> {
    let rows: Vec<usize> = (0..column.rows).filter(|&row| !column.get(row, 0).is_nan()).collect();
    let groups = select_groups(options.groups, &rows)?;
    if rows.len() < MIN_ROWS || ensure_shuffles(groups.as_ref()).is_err() {
        return Ok(Screened::skipped(Untestable::TooFewRows, kernel.clone(), rows.len()));
    }
    let (mut store, options) =
        (Selection::default(), ScreenOptions { groups: groups.as_ref(), ..*options });
    let (gram, used) = y.select(&rows, &mut store)?.resolve()?;
    if Untestable::of(&gram, used.as_ref(), options.groups)?.is_some() {
        return Ok(Screened::skipped(Untestable::OutcomeUntestable, kernel.clone(), rows.len()));
    }
    let reduced = Outcome::reduce(gram.in_precision(Precision::Double), options.seed, 1)?;
    let values: Vec<f64> = rows.iter().map(|&row| column.get(row, 0)).collect();
    let column = Matrix::row_major(&values, rows.len(), 1)?.named(column.name);
    Outcome::alone(&reduced, &options)?.test(column, kernel)
}

impl Screened {
    fn skipped(reason: Untestable, kernel: Kernel, n_samples: usize) -> Self {
        let (statistic, cka, log_pvalue, error, skipped) = (0.0, 0.0, 0.0, 0.0, Some(reason));
        Self { statistic, cka, log_pvalue, unbiased: true, error, kernel, n_samples, skipped }
    }
}
