//! Testing all pairs of columns. Each test is the one that a screen would make.
//!
//! 1. `table.rs` looks at each column alone, and groups those that lack the same rows.
//! 2. `shared.rs` factors each `column` of such groups once, and tests the pairs whose spectral null is
//!    valid.
//! 3. `screened.rs` gives all other pairs to screens.

mod column;
mod options;
mod outcomes;
mod screened;
mod shared;
mod table;

use crate::error::{Error, Remedy, Result, ensure_equal};
use crate::exec::checkpoint;
use crate::independence::{MIN_ROWS, Missing, Untestable, complete_rows};
use crate::kernel::Kernel;
use crate::linalg::mirror_upper;
use crate::matrix::Matrix;
use crate::memory::try_zeros;
use crate::resample::Scheme;
use crate::route::Route;
use crate::variable::Variable;
pub use options::PairsOptions;
use outcomes::Outcomes;
use screened::Screens;
use shared::Shared;
pub use table::Table;
use table::{Pattern, Survey};

/// Factors are shared only where each column takes part in about this many pairs, or more.
const PAIRS_PER_COLUMN: usize = 2;

/// The outcome of [`hsic_pairs`]. Its matrices are row-major, with a row for each column of the table.
///
/// A pair that was not tested has CKA 0 and p-values of 1. So has a column with itself, except that its
/// CKA is 1 unless it is skipped.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PairTests {
    /// The strength of each dependence.
    pub cka: Vec<f64>,
    /// The p-value of each pair alone.
    pub pvalues: Vec<f64>,
    /// The p-values after the correction.
    pub adjusted_pvalues: Vec<f64>,
    /// Whether each pair was tested.
    pub tested: Vec<bool>,
    /// Whether its CKA is the unbiased one.
    pub unbiased: Vec<bool>,
    /// The number of rows that both columns have.
    pub n_samples: Vec<usize>,
    /// For each column of the table, and of the other one: why it can be tested against none.
    pub skipped: [Vec<Option<Untestable>>; 2],
    /// Likewise each column's kernel on all the rows that it has, with the bandwidth in numbers.
    pub kernels: [Vec<Kernel>; 2],
    /// The largest share of a kernel's trace that a test left out; 0 if all are exact.
    pub error: f64,
}

/// Tests each column of `table` for independence of each other one, or of each column of `other`.
///
/// ```
/// use kernalign::pairs::{PairsOptions, Table, hsic_pairs};
/// use kernalign::{Kernel, Matrix};
///
/// // The third column is the square of the first.
/// let wave = |step: f64, row: i32| (step * f64::from(row * row)).sin();
/// let row = |row| [wave(1.0, row), wave(1.7, row), wave(1.0, row).powi(2)];
/// let values: Vec<f64> = (0..200).flat_map(row).collect();
/// let auto = Kernel::AUTO;
/// let kernels = [&auto; 3];
/// let table = Table::new(Matrix::row_major(&values, 200, 3)?, &kernels)?;
/// let pairs = hsic_pairs(table, None, &PairsOptions::default())?;
/// assert!(pairs.adjusted_pvalues[1] > 0.05 && pairs.adjusted_pvalues[2] < 1e-6);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_pairs(
    table: Table<'_>,
    other: Option<Table<'_>>,
    options: &PairsOptions<'_>,
) -> Result<PairTests> {
    options.validate()?;
    let y = other.unwrap_or(table).values;
    ensure_shapes(table.values, other.map(|other| other.values))?;
    let scheme = &*options.resampling.scheme(y.rows)?;
    let rows = usable_rows(table.values, options)?;
    scheme.select(&rows)?.ensure_enough_orders()?;
    // The matrices come first, so that too many columns are refused at once.
    let mut outcomes = Outcomes::new(table.values.cols, y.cols, other.is_none())?;
    let mut adjusted_pvalues: Vec<f64> = try_zeros(table.values.cols, y.cols)?;
    let mut n_samples = try_zeros(table.values.cols, y.cols)?;

    let survey = |table| Survey::new(table, &rows, scheme, options.missing);
    let (of_table, of_other) = (survey(table)?, other.map(survey).transpose()?);
    let sides = [&of_table, of_other.as_ref().unwrap_or(&of_table)];
    for (place, a) in sides[0].patterns.iter().enumerate() {
        checkpoint()?;
        for (other_place, b) in sides[1].patterns.iter().enumerate() {
            let count = a.rows.count_shared(&b.rows);
            for i in &a.columns {
                b.columns.iter().for_each(|j| n_samples[i * y.cols + j] = count);
            }
            if other.is_some() || place <= other_place {
                share_factors(sides, [a, b], scheme, options, &mut outcomes)?;
            }
        }
    }
    let remarks = Screens { sides, options, n_samples: rows.len() }.test(&mut outcomes)?;

    adjusted_pvalues.fill(1.0);
    for (at, adjusted) in outcomes.places().zip(outcomes.adjusted(options.correction)?) {
        adjusted_pvalues[at] = adjusted;
    }
    let skipped = skipped_columns(sides, &outcomes, &remarks.reasons);
    let kernels = sides.map(|side| side.columns.iter().map(|own| own.kernel.clone()).collect());
    let Outcomes { mut cka, mut pvalues, mut unbiased, mut tested, .. } = outcomes;
    if other.is_none() {
        for matrix in [&mut cka, &mut pvalues, &mut adjusted_pvalues] {
            checkpoint().map(|()| mirror_upper(matrix, y.cols, y.cols))?;
        }
        [&mut unbiased, &mut tested].into_iter().for_each(|of| mirror_upper(of, y.cols, y.cols));
        (0..y.cols).for_each(|i| cka[i * y.cols + i] = f64::from(skipped[0][i].is_none()));
    }
    let error = remarks.error;
    Ok(PairTests {
        cka,
        pvalues,
        adjusted_pvalues,
        tested,
        unbiased,
        n_samples,
        skipped,
        kernels,
        error,
    })
}

fn ensure_shapes(x: Matrix<'_>, other: Option<Matrix<'_>>) -> Result<()> {
    [x].iter().chain(&other).try_for_each(Matrix::ensure_not_empty)?;
    if let Some(y) = other {
        ensure_equal(x.rows, y.rows, || format!("{} needs as many rows as {}", y.name, x.name))?;
    } else if x.cols < 2 {
        let advice = "give more, or another table to test it against";
        return Err(Error::InvalidInput(format!(
            "{} has one column, and no pair; {advice}",
            x.name
        )));
    }
    if x.rows >= MIN_ROWS {
        return Ok(());
    }
    let problem = format!("a test needs at least {MIN_ROWS} rows, not {}", x.rows);
    let remedy = Remedy::Other("give more");
    Err(Error::TooFewRows { problem, rows: x.rows as f64, limit: MIN_ROWS, remedy })
}

/// The rows of `x` that have their given values and their cluster.
fn usable_rows(x: Matrix<'_>, options: &PairsOptions<'_>) -> Result<Vec<usize>> {
    options.given.iter().try_for_each(|given| given.ensure_shape(x.rows, x.name))?;
    if options.missing == Missing::Refuse {
        return Ok((0..x.rows).collect());
    }
    // Without given columns, a constant stands in for them.
    let zeros: Vec<f64> = try_zeros(x.rows, 1)?;
    let given = options.given.map_or(Matrix::row_major(&zeros, x.rows, 1)?, |given| given.columns);
    complete_rows(&[&Variable::from(given)], options.incomplete)
}

/// Tests the columns of one pattern against those of another, if that pays.
fn share_factors(
    surveys: [&Survey<'_>; 2],
    patterns @ [a, b]: [&Pattern; 2],
    scheme: &dyn Scheme,
    options: &PairsOptions<'_>,
    outcomes: &mut Outcomes,
) -> Result<()> {
    let (symmetric, [height, width]) = (std::ptr::eq(a, b), patterns.map(|of| of.columns.len()));
    let pays = match symmetric {
        true => height > PAIRS_PER_COLUMN + 1,
        false => height * width >= PAIRS_PER_COLUMN * (height + width),
    };
    if !(pays && options.given.is_none() && scheme.allows_spectral_null()) {
        return Ok(());
    }
    let rows = &a.rows.shared(&b.rows);
    let [x, y] = [0, 1].map(|side| {
        let columns = patterns[side].columns.iter().copied();
        columns.filter(|&col| surveys[side].is_testable(col)).collect::<Vec<_>>()
    });
    if !Route::SharedFactors.take_if(rows.len() >= MIN_ROWS && !x.is_empty() && !y.is_empty()) {
        return Ok(());
    }
    let (sides, scheme) = ([(surveys[0], &x[..]), (surveys[1], &y[..])], &*scheme.select(rows)?);
    Shared { sides, symmetric, rows, scheme, estimator: options.estimator }.test(outcomes)
}

/// The reason of each column that has no test, where the fault is its own.
fn skipped_columns(
    sides: [&Survey<'_>; 2],
    outcomes: &Outcomes,
    reasons: &[Vec<Option<Untestable>>; 2],
) -> [Vec<Option<Untestable>>; 2] {
    let mut has_test = sides.map(|side| vec![false; side.columns.len()]);
    for at in outcomes.places() {
        (has_test[0][at / outcomes.width], has_test[1][at % outcomes.width]) = (true, true);
    }
    [0, 1].map(|side| {
        // A column of a lone table is on either side of some of its pairs.
        let roles = if outcomes.symmetric { [0, 1] } else { [side; 2] };
        let of_pairs = |col: usize| {
            let mut own = roles.iter().filter_map(|&role| reasons[role][col]);
            own.find(|&reason| reason != Untestable::OutcomeUntestable)
                .filter(|_| roles.iter().all(|&role| !has_test[role][col]))
        };
        let columns = sides[side].columns.iter().enumerate();
        columns.map(|(col, alone)| alone.skipped.or_else(|| of_pairs(col))).collect()
    })
}
