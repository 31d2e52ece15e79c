//! The median rule for bandwidths.

use super::median_1d::median_difference;
use super::memo::Memo;
use super::middle::{middle_of, select_middle};
use super::{Bandwidth, Measure, Pairwise, Profile};
use crate::error::{Error, Result};
use crate::exec::checkpoint;
use crate::features::{Features, Summary, positive_median, spread_rows};
use crate::matrix::Matrix;
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::{Precision, Real, SINGLE_RANGE, Values, binary_exponent, times_power_of_two};

/// With more rows and more than one column, the median is that of this many.
pub(crate) const MAX_ROWS: usize = 1000;
/// A copy of those rows then takes at most 32 MiB.
const MAX_GATHERED_COLUMNS: usize = 4096;
/// Up to this many rows, all distances cost little more than those of the sample, and from this many
/// columns on it pays to keep them.
const MAX_REMEMBERED_ROWS: usize = 1280;
const MIN_REMEMBERED_COLUMNS: usize = 400;

/// The median of the non-zero Euclidean distances between the rows of `x`.
///
/// It is exact for one column, and for up to 1,000 rows. Otherwise it takes one row from each of
/// 1,000 equal stretches by a fixed rule; should those all be equal, it is the median distance from
/// that row to the rows that differ. It fails when all rows are equal.
///
/// ```
/// let x = kernalign::Matrix::row_major(&[0.0, 1.0, 3.0, 7.0], 4, 1)?;
/// assert_eq!(kernalign::median_bandwidth(x)?, 3.5);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn median_bandwidth(x: Matrix<'_>) -> Result<f64> {
    median_distance(x, &summary_for_median(x)?, Measure::SquaredL2)?.ok_or_else(|| no_median(x))
}

/// A rough one will do where the median reads every row, and so meets any that is not finite.
pub(crate) fn summary_for_median(x: Matrix<'_>) -> Result<Summary> {
    let rough = if x.rows <= MAX_ROWS { Summary::rough(x) } else { None };
    rough.map_or_else(|| Summary::of(x, None), Ok)
}

pub(crate) fn no_median(x: Matrix<'_>) -> Error {
    Error::Numerical(format!(
        "all rows of {} are equal, so there is no median distance; give the bandwidth as a number",
        x.name
    ))
}

/// `None` when all rows are equal.
pub(super) fn median_distance(
    x: Matrix<'_>,
    summary: &Summary,
    measure: Measure,
) -> Result<Option<f64>> {
    Ok(median_and_memo(x, summary, measure, false)?.map(|(median, _)| median))
}

impl<'a> Pairwise<'a> {
    /// The rows of `x` with each column times `factor` over their median distance. Costly distances
    /// serve both to find it and as the kernel's. `None` when all rows are equal.
    pub fn at_median(
        x: Matrix<'a>,
        summary: &Summary,
        factor: f64,
        formula: (Measure, Profile),
    ) -> Result<Option<Self>> {
        Ok(median_and_memo(x, summary, formula.0, true)?.map(|(median, memo)| {
            let pairs = Self::radial(Features::raw(x), None, summary, |_| factor / median, formula);
            Self {
                median: Some(median),
                memo: memo.and_then(|memo| memo.for_scale_of(&pairs)),
                ..pairs
            }
        }))
    }
}

fn median_and_memo(
    x: Matrix<'_>,
    summary: &Summary,
    measure: Measure,
    remember: bool,
) -> Result<Option<(f64, Option<Memo>)>> {
    if summary.largest_spread() == 0.0 {
        return Ok(None);
    }
    // One column is copied and cut in several places; of more, distances to one row may be held.
    ensure_fits::<f64>(x.rows, if x.cols == 1 { 5 } else { 2 })?;
    let (median, memo) = match x.cols {
        1 => (median_difference(x.transposed().row(0))?, None),
        _ => median_between_rows(x, summary, measure, remember)?,
    };
    ensure_in_range(median, x)?;
    Ok(Some((median, memo)))
}

fn ensure_in_range(median: f64, x: Matrix<'_>) -> Result<()> {
    if (Bandwidth::MIN..f64::INFINITY).contains(&median) {
        return Ok(());
    }
    Err(Error::Numerical(format!(
        "the median distance within {} is beyond the range of float64; rescale the data",
        x.name
    )))
}

fn median_between_rows(
    x: Matrix<'_>,
    summary: &Summary,
    measure: Measure,
    remember: bool,
) -> Result<(f64, Option<Memo>)> {
    let chosen = spread_rows(MAX_ROWS, x.rows);
    let exponent = binary_exponent(
        typical_difference(x, &chosen, summary).unwrap_or(summary.largest_spread()),
    );
    let (scale, formula) = (times_power_of_two(1.0, -exponent), (measure, Profile::Identity));
    let mut pairs = Pairwise::radial(Features::raw(x), None, summary, |_| scale, formula);
    let most = if x.cols >= MIN_REMEMBERED_COLUMNS { MAX_REMEMBERED_ROWS } else { MAX_ROWS };
    if remember && x.rows <= most {
        pairs.remember()?;
    }
    let (median, memo) = median_of(pairs, &chosen)?;
    Ok((times_power_of_two(median, exponent), memo))
}

/// The median distance between rows that are not all equal, with each column over its scale.
pub(super) fn median_of_scaled(
    x: Matrix<'_>,
    summary: &Summary,
    scales: &[f64],
    categorical: Option<Vec<bool>>,
) -> Result<f64> {
    ensure_fits::<f64>(x.rows, 2)?;
    scales.iter().try_for_each(|&scale| ensure_in_range(scale, x))?;
    let formula = (Measure::SquaredL2, Profile::Identity);
    let pairs = Pairwise::radial(Features::raw(x), None, summary, |c| scales[c].recip(), formula);
    let pairs = Pairwise { categorical: categorical.map(Into::into), ..pairs };
    Ok(median_of(pairs, &spread_rows(MAX_ROWS, x.rows))?.0)
}

/// The median distance between the `chosen` rows, in the units of `pairs`, and its memo if still valid.
fn median_of(pairs: Pairwise<'_>, chosen: &[usize]) -> Result<(f64, Option<Memo>)> {
    let (single, double): (Vec<f32>, Vec<f64>);
    let (x, measure, mut pairs) = (pairs.left.data, pairs.measure, pairs);
    if chosen.len() < x.rows {
        if pairs.memo.is_some() || x.is_row_major() || x.cols > MAX_GATHERED_COLUMNS {
            pairs.left.subset = Some(chosen);
        } else {
            // Every tile would gather these rows from all over the columns again.
            pairs.left.data = match x.values {
                Values::Single(data) => {
                    single = gather(data, x, chosen)?;
                    Matrix::column_major(&single, chosen.len(), x.cols)?
                }
                Values::Double(data) => {
                    double = gather(data, x, chosen)?;
                    Matrix::column_major(&double, chosen.len(), x.cols)?
                }
            };
        }
    }

    let mut middle = select_middle(&pairs)?;
    let fits_single = |middle: [f64; 2]| middle.iter().all(|value| SINGLE_RANGE.contains(value));
    if pairs.precision == Precision::Single && !middle.is_some_and(fits_single) {
        (pairs.precision, pairs.memo) = (Precision::Double, None);
        middle = select_middle(&pairs)?;
    }
    let [low, high] = middle.unwrap_or_else(|| {
        (pairs.left.data, pairs.left.subset) = (x, None);
        let distances = (0..x.rows).map(|row| pairs.distance(chosen[0], row).to_bits());
        let mut bits: Vec<u64> = distances.filter(|&bits| bits != 0).collect();
        let count = bits.len();
        middle_of(&mut bits, (count - 1) / 2, count / 2)
    });
    let distance = |value: f64| if measure == Measure::L1 { value } else { value.sqrt() };
    Ok((distance(low).midpoint(distance(high)), pairs.memo))
}

/// Some rows of a column-major matrix, in the same order.
fn gather<T: Real>(data: &[T], x: Matrix<'_>, rows: &[usize]) -> Result<Vec<T>> {
    let mut values = try_zeros(rows.len(), x.cols)?;
    for (out, column) in values.chunks_exact_mut(rows.len()).zip(data.chunks(x.col_stride)) {
        out.iter_mut().zip(rows).for_each(|(out, &row)| *out = column[row]);
    }
    Ok(values)
}

/// A unit in which typical squared distances neither overflow nor vanish, whatever the outliers.
fn typical_difference(x: Matrix<'_>, rows: &[usize], summary: &Summary) -> Option<f64> {
    // No other column could change the unit by much once a gap is near the largest spread.
    let enough = summary.largest_spread() / 1024.0;
    let widest = |pair: &[usize]| {
        let mut gaps = (0..x.cols).map(|col| (x.get(pair[0], col) - x.get(pair[1], col)).abs());
        let widen =
            |widest: f64, gap: f64| if gap <= enough { Ok(widest.max(gap)) } else { Err(gap) };
        gaps.try_fold(0.0, widen).unwrap_or_else(|gap| gap)
    };
    let pairs = rows.windows(2).step_by(rows.len().div_ceil(5));
    positive_median(pairs.map(widest), 1)
}

/// The median of the positive entries above the diagonal of a square matrix; `None` if there is none.
pub(crate) fn median_of_entries(matrix: Matrix<'_>) -> Result<Option<f64>> {
    ensure_fits::<u64>(matrix.rows, matrix.rows / 2)?;
    let mut bits = Vec::with_capacity(matrix.rows * (matrix.rows - 1) / 2);
    for row in 0..matrix.rows {
        checkpoint()?;
        let entries = (row + 1..matrix.cols).map(|col| matrix.get(row, col));
        bits.extend(entries.filter(|&entry| entry > 0.0).map(f64::to_bits));
    }
    let count = bits.len();
    let middle = (count > 0).then(|| middle_of(&mut bits, (count - 1) / 2, count / 2));
    Ok(middle.map(|[low, high]| low.midpoint(high)))
}
