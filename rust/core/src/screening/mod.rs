//! Testing many columns against one outcome.

mod column;
mod correction;
mod factored;
mod grouped;
mod options;

use crate::error::{Error, Remedy, Result, ensure_equal};
use crate::exec::{Job, checkpoint};
use crate::independence::column::SparseColumn;
use crate::independence::{MIN_ROWS, Missing, Prepared, Untestable, complete_rows};
use crate::kernel::Kernel;
use crate::matrix::{Matrix, nth_block};
use crate::memory::ensure_fits;
use crate::resample::Scheme;
use crate::variable::{RowCopy, Variable};
use column::Outcome;
pub use column::Screened;
pub use correction::Correction;
use factored::outcome_with_factor;
pub use options::ScreenOptions;

/// The columns in one task. Neighbouring columns of a row-major matrix share cache lines.
const TASK_COLUMNS: usize = 4;

/// The outcome of [`hsic_screen`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Screen {
    /// One test for each column.
    pub columns: Vec<Screened>,
    /// For an outcome of samples, a kernel that gives the same tests: the one that was used, unless
    /// the columns have different rows, or those are in groups.
    pub kernel: Option<Kernel>,
}

/// Tests each column of `x`, with its own one of `kernels`, for independence of `y`.
///
/// P-values come from the spectral null where it is valid, and else from as many permutations as
/// their size calls for.
///
/// ```
/// use kernalign::screening::{ScreenOptions, hsic_screen};
/// use kernalign::{Gram, Kernel, Labels, Matrix};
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
    options.validate()?;
    ensure_equal(x.rows, y.n(), || format!("{} needs as many rows as {}", y.name(), x.name))?;
    if x.rows < MIN_ROWS {
        let problem = format!("a screen needs at least {MIN_ROWS} rows, not {}", x.rows);
        let remedy = Remedy::Other("give more");
        return Err(Error::TooFewRows { problem, rows: x.rows as f64, limit: MIN_ROWS, remedy });
    }
    let scheme = options.resampling.scheme(x.rows)?;
    // The rows that the outcome has.
    let rows = match options.missing {
        Missing::Refuse => x.ensure_finite().map(|()| (0..x.rows).collect())?,
        Missing::Omit => {
            x.rows_with_nan().and_then(|_| complete_rows(&[&y], options.incomplete))?
        }
    };
    y.ensure_symmetric()?;
    let (mut copy, scheme) = (RowCopy::default(), &*scheme.select(&rows)?);
    let y = y.select(&rows, &mut copy)?;
    scheme.ensure_enough_orders()?;
    let Prepared { gram, kernel: used, .. } = Prepared::new(&y, scheme)?.testable_or_constant()?;
    let factored = outcome_with_factor(gram, options.outcome_seed(), SparseColumn::is_in(x))?;
    let outcome = Outcome::for_many((&y, &factored), scheme, options)?;

    // The place of each row among those that are tested.
    let mut places = vec![None; if rows.len() < x.rows { x.rows } else { 0 }];
    if !places.is_empty() {
        rows.iter().enumerate().for_each(|(place, &row)| places[row] = Some(place));
    }
    let placed = |(row, value)| Some((places.get(row).copied().unwrap_or(Some(row))?, value));

    let cycles = 2e5 * x.cols as f64 + 300.0 * x.stored_count() as f64;
    let parts = Job { tasks: x.cols.div_ceil(TASK_COLUMNS), cycles }.collect(
        |values: &mut Vec<f64>, task| {
            let test = |col: usize| {
                checkpoint()?;
                let nonzeros = x.transposed().nonzeros(col).filter_map(placed);
                if let Some(screened) = outcome.test_sparse(nonzeros, kernels[col])? {
                    return Ok(screened);
                }
                ensure_fits::<f64>(x.rows, 4)?;
                values.clear();
                let all = x.column(col);
                values.extend(rows.iter().map(|&row| all[row]));
                let name =
                    format!("column {} of {}", options.first_column.saturating_add(col), x.name);
                let column = Matrix::row_major(values, rows.len(), 1)?.named(&name);
                match options.missing == Missing::Omit && values.iter().any(|value| value.is_nan())
                {
                    true => test_incomplete(column, kernels[col], &y, scheme, options),
                    false => outcome.test(column, kernels[col]),
                }
            };
            nth_block(task, TASK_COLUMNS, x.cols).map(test).collect::<Result<Vec<_>>>()
        },
    )?;
    let columns = parts.concat();
    let has_gaps = columns.iter().any(|each| each.n_samples < rows.len());
    let kernel = match y {
        Variable::Samples(_, given) if has_gaps || scheme.groups().is_some() => Some(given.clone()),
        _ => used,
    };
    Ok(Screen { columns, kernel })
}

/// The test of the rows that a column has, as if there were no others.
fn test_incomplete(
    column: Matrix<'_>,
    kernel: &Kernel,
    y: &Variable<'_>,
    scheme: &dyn Scheme,
    options: &ScreenOptions<'_>,
) -> Result<Screened> {
    let rows: Vec<usize> = (0..column.rows).filter(|&row| !column.get(row, 0).is_nan()).collect();
    let skipped = |reason| Ok(Screened::skipped(reason, kernel.clone(), rows.len()));
    let scheme = &*scheme.select(&rows)?;
    if rows.len() < MIN_ROWS || scheme.ensure_enough_orders().is_err() {
        return skipped(Untestable::TooFewRows);
    }
    let [x_copy, y_copy] = &mut <[RowCopy; 2]>::default();
    let variable = y.select(&rows, y_copy)?;
    let y = Prepared::new(&variable, scheme)?;
    if y.untestable.is_some() {
        return skipped(Untestable::OutcomeUntestable);
    }
    let factored = outcome_with_factor(y.gram, options.outcome_seed(), false)?;
    let outcome = Outcome::for_one((&variable, factored), scheme, options)?;
    outcome.test(x_copy.gather(column, &rows)?, kernel)
}
