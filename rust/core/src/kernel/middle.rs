//! The middle of all pairwise measures, found without storing most of them.

use std::ops::RangeInclusive;

use super::Pairwise;
use crate::error::Result;
use crate::exec::Grid;
use crate::features::{golden_phase, spread_index};
use crate::matrix::{Matrix, Part, with_values};
use crate::scalar::Real;
use crate::simd::*;

/// Fewer pairs than this bracket too little to be worth drawing.
const MIN_PILOT: usize = 50;
/// From this many values on, a vector pass to drop most of them pays for its sample.
const MIN_SIFTED: usize = 1024;

/// The values of ranks `first` and `last`, equal or adjacent, among the bits of non-negative floats.
pub(super) fn middle_of(bits: &mut [u64], first: usize, last: usize) -> [f64; 2] {
    if bits.len() >= MIN_SIFTED
        && let Some((below, kept)) = sift(bits, first, last)
    {
        return middle_of(&mut bits[..kept], first - below, last - below);
    }
    let (smaller, &mut high, _) = bits.select_nth_unstable(last);
    let low = if first == last { high } else { smaller.iter().copied().fold(0, u64::max) };
    [low, high].map(f64::from_bits)
}

/// Moves the values around the two ranks to the front. Returns how many are smaller than those, and
/// how many they are; `None`, with nothing changed, if a sample misses the ranks or leaves most.
fn sift(bits: &mut [u64], first: usize, last: usize) -> Option<(usize, usize)> {
    let (count, size) = (bits.len(), 2 * bits.len().isqrt());
    let stretch = count / size;
    let pick = |draw: usize| bits[draw * stretch + ((golden_phase(draw) as usize * stretch) >> 32)];
    let mut sample: Vec<u64> = (0..size).map(pick).collect();
    let (place, margin) = (first / stretch, 3 * size.isqrt() / 2);
    let mut at = |rank: usize| (rank < size).then(|| *sample.select_nth_unstable(rank).1);
    let low = place.checked_sub(margin).and_then(&mut at).unwrap_or(0);
    let high = at(place + margin).unwrap_or(u64::MAX);
    vectorize!(simd => {
        let (below, reached) = bits.iter().fold((0, 0), |(below, reached), &value| {
            (below + usize::from(value < low), reached + usize::from(value <= high))
        });
        if first < below || reached <= last || reached - below > count / 2 {
            return None;
        }
        // As floats, which compare as these bits do.
        let values: &mut [f64] = bytemuck::cast_slice_mut(bits);
        let (low, high) = (f64::from_bits(low), f64::from_bits(high).min(f64::INFINITY));
        let (len, mut kept) = (lanes::<f64, _>(simd), 0);
        for start in (0..count / len * len).step_by(len) {
            let vector = load::<f64, _>(simd, &values[start..]);
            let inside = vector.simd_ge(low) & vector.simd_le(high);
            store(vector.compress(inside), &mut values[kept..]);
            kept += inside.to_bitmask().count_ones() as usize;
        }
        for at in count / len * len..count {
            values[kept] = values[at];
            kept += usize::from((low..=high).contains(&values[at]));
        }
        Some((below, kept))
    })
}

/// The two middle non-zero measures; `None` if there are none. Fails if a row is not finite.
pub(super) fn select_middle(pairs: &Pairwise<'_>) -> Result<Option<[f64; 2]>> {
    for bracket in pilot_bracket(pairs).into_iter().chain([0.0..=f64::INFINITY]) {
        let Tally { non_zero, below, mut inside, overflowed } = tally(pairs, &bracket)?;
        if overflowed {
            pairs.left.data.ensure_finite()?;
        }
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
    let size = Some(n * n / (512 + 24 * pairs.left.cols())).filter(|&size| size >= MIN_PILOT)?;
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
    /// A measure is NaN or infinite.
    overflowed: bool,
}

fn tally(pairs: &Pairwise<'_>, bracket: &RangeInclusive<f64>) -> Result<Tally> {
    let grid = Grid::half(pairs.left.rows(), pairs.tile_side(), pairs.cycles_per_entry() + 0.5);
    let mut total = Tally::default();
    grid.job().fold(
        |workspace, task| {
            let (mut tally, (rows, tiles)) = (Tally::default(), grid.task(task));
            for cols in tiles {
                let diagonal = rows == cols;
                let tile = pairs.tile(workspace, rows.clone(), cols, Part::Upper)?;
                with_values!(tile, data => vectorize!(simd => tally.add(simd, data, tile, diagonal, bracket)));
            }
            Ok(tally)
        },
        |_, part| {
            total.non_zero += part.non_zero;
            total.below += part.below;
            total.overflowed |= part.overflowed;
            match total.inside.is_empty() {
                true => total.inside = part.inside,
                false => total.inside.extend(part.inside),
            }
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
        if bracket.end().is_infinite() {
            self.inside.reserve(tile.rows * tile.cols / (1 + usize::from(diagonal)));
        }
        let (mut non_zero, mut not_below, mut finite) = (0, 0, zero.is_finite());
        for row in 0..tile.rows {
            let (values, mut count) = (&data[row * tile.row_stride..], 0);
            for col in (if diagonal { row + 1 } else { 0 }..tile.cols).step_by(len) {
                let mut vector = load_padded::<T, S>(simd, &values[col..]);
                if col + len > tile.cols {
                    let used = splat::<T, S>(simd, (tile.cols - col) as f64);
                    vector = lane_numbers::<T, S>(simd).simd_lt(used).select(vector, zero);
                }
                finite &= vector.is_finite();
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
        self.overflowed |= !finite.all_true();
        self.non_zero += non_zero;
        self.below += non_zero - not_below;
    }
}
