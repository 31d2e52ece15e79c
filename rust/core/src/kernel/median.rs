//! The median rule for bandwidths.

use std::ops::RangeInclusive;

use super::median_1d::median_difference;
use super::memo::Memo;
use super::{Measure, Pairwise, Profile};
use crate::error::{Error, Result};
use crate::exec::Grid;
use crate::features::{Features, Summary};
use crate::matrix::{Matrix, Values, with_values};
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::{Precision, Real, binary_exponent, times_power_of_two};
use crate::simd::*;

/// With more rows and more than one column, the median is that of this many.
pub(crate) const MAX_ROWS: usize = 1000;
/// A copy of those rows then takes at most 32 MiB.
const MAX_GATHERED_COLUMNS: usize = 4096;
/// Fewer pairs than this bracket too little to be worth drawing.
const MIN_PILOT: usize = 50;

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
    median_distance(x, &Summary::of(x, None)?, Measure::SquaredL2)?.ok_or_else(|| no_median(x))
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
    ensure_fits::<f64>(x.rows, if x.cols == 1 { 6 } else { 2 })?;
    let (median, memo) = match x.cols {
        1 => (median_difference((0..x.rows).map(|row| x.get(row, 0)).collect())?, None),
        _ => median_between_rows(x, summary, measure, remember)?,
    };
    if !(1e-307..f64::INFINITY).contains(&median) {
        return Err(Error::Numerical(format!(
            "the median distance within {} is beyond the range of float64; rescale the data",
            x.name
        )));
    }
    Ok(Some((median, memo)))
}

/// One index from stretch `draw` of `0..count` cut into `size`. Its place within the stretch follows
/// the golden ratio, since even steps would see only one phase of periodic data.
pub(crate) fn spread_index(draw: usize, size: usize, count: usize) -> usize {
    let start = |draw: usize| count / size * draw + count % size * draw / size;
    let phase = u128::from(golden_phase(draw));
    start(draw) + ((phase * (start(draw + 1) - start(draw)) as u128) >> 32) as usize
}

/// The fractional part of `draw` times the golden ratio, in 32 bits.
pub(super) fn golden_phase(draw: usize) -> u32 {
    (draw as u32).wrapping_mul(2_654_435_761)
}

/// The values of ranks `first` and `last`, equal or adjacent, among the bits of non-negative floats.
pub(super) fn middle_of(bits: &mut [u64], first: usize, last: usize) -> [f64; 2] {
    let (smaller, &mut high, _) = bits.select_nth_unstable(last);
    let low = if first == last { high } else { smaller.iter().copied().fold(0, u64::max) };
    [low, high].map(f64::from_bits)
}

fn median_between_rows(
    x: Matrix<'_>,
    summary: &Summary,
    measure: Measure,
    remember: bool,
) -> Result<(f64, Option<Memo>)> {
    let size = x.rows.min(MAX_ROWS);
    let chosen: Vec<usize> = (0..size).map(|draw| spread_index(draw, size, x.rows)).collect();
    let mut features = Features { subset: (size < x.rows).then_some(&chosen), ..Features::raw(x) };
    let (single, double): (Vec<f32>, Vec<f64>);
    if size < x.rows && !x.is_row_major() && x.cols <= MAX_GATHERED_COLUMNS {
        // Every tile would gather these rows from all over the columns again.
        features = Features::raw(match x.values {
            Values::Single(data) => {
                single = gather(data, x, &chosen)?;
                Matrix::column_major(&single, size, x.cols)?
            }
            Values::Double(data) => {
                double = gather(data, x, &chosen)?;
                Matrix::column_major(&double, size, x.cols)?
            }
        });
    }
    let exponent = binary_exponent(
        typical_difference(x, &chosen, summary).unwrap_or(summary.largest_spread()),
    );
    let scale = |_| times_power_of_two(1.0, -exponent);
    let mut pairs = Pairwise::radial(features, None, summary, scale, (measure, Profile::Identity));
    if remember {
        pairs.remember()?;
    }

    let mut middle = select_middle(&pairs)?;
    let fits_single = |middle: [f64; 2]| middle.iter().all(|value| (1e-25..1e25).contains(value));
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
    Ok((times_power_of_two(distance(low).midpoint(distance(high)), exponent), pairs.memo))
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
    let mut gaps: Vec<f64> = pairs.map(widest).filter(|&gap| gap > 0.0).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    gaps.get(gaps.len().saturating_sub(1) / 2).copied()
}

/// The two middle non-zero measures; `None` if there are none.
fn select_middle(pairs: &Pairwise<'_>) -> Result<Option<[f64; 2]>> {
    for bracket in pilot_bracket(pairs).into_iter().chain([0.0..=f64::INFINITY]) {
        let Tally { non_zero, below, mut inside } = tally(pairs, &bracket)?;
        if non_zero == 0 {
            break;
        }
        let (first, last) = ((non_zero - 1) / 2, non_zero / 2);
        if below <= first && last < below + inside.len() {
            return Ok(Some(middle_of(&mut inside, first - below, last - below)));
        }
    }
    Ok(None)
}

/// A range that almost surely holds the median, from a few pairs. Only what falls in it is stored.
fn pilot_bracket(pairs: &Pairwise<'_>) -> Option<RangeInclusive<f64>> {
    let n = pairs.left.rows();
    // One pair alone costs as much as a few dozen in a tile.
    let size = Some(n * n / (256 + 12 * pairs.left.cols())).filter(|&size| size >= MIN_PILOT)?;
    let pair = |draw| spread_index(draw, size, n * n);
    let distances = (0..size).map(pair).map(|pair| pairs.distance(pair / n, pair % n).to_bits());
    let mut sample: Vec<u64> = distances.filter(|&bits| bits != 0).collect();
    let (middle, margin) = (sample.len() / 2, 7 * sample.len().isqrt() / 4);
    (margin < middle / 2).then(|| {
        let mut at = |rank| f64::from_bits(*sample.select_nth_unstable(rank).1);
        // Widened, since tiles round differently and ties may lie on either end.
        at(middle - margin) * (1.0 - 1e-4)..=at(middle + margin) * (1.0 + 1e-4)
    })
}

#[derive(Default)]
struct Tally {
    non_zero: usize,
    /// Not zero, and below the bracket.
    below: usize,
    inside: Vec<u64>,
}

fn tally(pairs: &Pairwise<'_>, bracket: &RangeInclusive<f64>) -> Result<Tally> {
    let grid = Grid::half(pairs.left.rows(), pairs.tile_side(), pairs.cycles_per_entry() + 0.5);
    let mut total = Tally::default();
    grid.job().fold(
        |workspace, task| {
            let (mut tally, (rows, tiles)) = (Tally::default(), grid.task(task));
            for cols in tiles {
                let diagonal = rows == cols;
                let tile = pairs.tile(workspace, rows.clone(), cols)?;
                with_values!(tile, data => vectorize!(simd => tally.add(simd, data, tile, diagonal, bracket)));
            }
            Ok(tally)
        },
        |_, part| {
            total.non_zero += part.non_zero;
            total.below += part.below;
            total.inside.extend(part.inside);
        },
    )?;
    Ok(total)
}

impl Tally {
    #[inline(always)]
    fn add<T: Real, S: Simd>(
        &mut self,
        simd: S,
        data: &[T],
        tile: Matrix<'_>,
        diagonal: bool,
        bracket: &RangeInclusive<f64>,
    ) {
        let (len, zero) = (lanes::<T, S>(simd), splat::<T, S>(simd, 0.0));
        let (low, high) =
            (splat::<T, S>(simd, *bracket.start()), splat::<T, S>(simd, *bracket.end()));
        let mut kept = vec![T::default(); tile.cols + len];
        let (mut non_zero, mut not_below) = (0, 0);
        for row in 0..tile.rows {
            let (values, mut count) = (&data[row * tile.row_stride..], 0);
            for col in (if diagonal { row + 1 } else { 0 }..tile.cols).step_by(len) {
                let mut vector = load_padded::<T, S>(simd, &values[col..]);
                if col + len > tile.cols {
                    let used = splat::<T, S>(simd, (tile.cols - col) as f64);
                    vector = lane_numbers::<T, S>(simd).simd_lt(used).select(vector, zero);
                }
                let positive = vector.simd_gt(zero);
                let reaches = positive & vector.simd_ge(low);
                let inside = reaches & vector.simd_le(high);
                store(vector.compress(inside), &mut kept[count..]);
                count += inside.to_bitmask().count_ones() as usize;
                non_zero += positive.to_bitmask().count_ones() as usize;
                not_below += reaches.to_bitmask().count_ones() as usize;
            }
            self.inside
                .extend(kept[..count].iter().map(|&value| Into::<f64>::into(value).to_bits()));
        }
        self.non_zero += non_zero;
        self.below += non_zero - not_below;
    }
}
