//! One tile of dot products or distances between rows.

use std::ops::Range;

use super::Pairwise;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes};
use crate::linalg::{
    AbsoluteDifference, DEPTH, Dot, Output, Panels, SquaredDifference, padded, product,
};
use crate::matrix::{blocks, nth_block};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// Up to this many columns, differences cost no more than the expansion and its check.
pub(super) const MAX_DIRECT_COLUMNS: usize = 4;
/// Wider data is shared out by columns too, since it may have too few rows for two tiles.
const SLAB: usize = 4096;
/// A lone tile is cut into about this many slabs, unless adding them up would then take long.
const LONE_TILE_SLABS: usize = 8;
const MIN_SLAB: usize = 768;
/// Redoing one pair alone costs about as much as this many entries of a tile of differences.
const ENTRIES_PER_REPAIR: usize = 48;

/// What is summed over the columns of two rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Dot,
    SquaredL2,
    L1,
}

/// A tile under construction, with the packed rows that it came from.
#[derive(Default)]
pub(super) struct Buffers<T> {
    sides: [Side<T>; 2],
    weights: Vec<T>,
    pub values: Aligned<T>,
    pub stride: usize,
}

/// One operand's packed rows. Rows that are asked for twice running are kept, as a band's are.
#[derive(Default)]
struct Side<T> {
    /// One for each stretch of columns while the rows are kept; else the first serves them all.
    blocks: Vec<Panels<T>>,
    content: Option<(Range<usize>, Range<usize>, Measure)>,
    state: State,
    squared_norms: Vec<T>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Passing,
    Keeping,
    Kept,
}

impl<T: Real> Side<T> {
    fn begin(&mut self, rows: &Range<usize>, slab: &Range<usize>, term: Measure) {
        let content = Some((rows.clone(), slab.clone(), term));
        self.state = match (self.content == content, self.state) {
            (true, State::Kept) => return,
            (false, _) if slab.len() > DEPTH => State::Passing,
            _ => State::Keeping,
        };
        self.content = content;
        self.clear_norms(rows);
    }

    fn clear_norms(&mut self, rows: &Range<usize>) {
        self.squared_norms.clear();
        self.squared_norms.resize(rows.len().next_multiple_of(2 * MAX_LANES), T::default());
    }

    /// Makes stretch `index` of the columns ready, and returns its place in `blocks`.
    fn pack(&mut self, features: &Features<'_>, index: usize, with_norms: bool) -> usize {
        let place = if self.state == State::Passing { 0 } else { index };
        if let (State::Passing | State::Keeping, Some((rows, slab, term))) =
            (self.state, &self.content)
        {
            self.blocks.resize_with(self.blocks.len().max(place + 1), Panels::default);
            let first = slab.start + index * DEPTH;
            let (cols, panels) = (first..slab.end.min(first + DEPTH), &mut self.blocks[place]);
            if self.state == State::Keeping && cols.end == slab.end {
                self.state = State::Kept;
            }
            match term {
                _ if with_norms => {
                    features.pack_with_norms(rows.clone(), cols, panels, &mut self.squared_norms)
                }
                Measure::Dot => features.pack(Lanes::Rows, rows.clone(), cols, panels),
                // Differences are exact on the stored values, and would not be after centring.
                _ => features.pack_raw(Lanes::Rows, rows.clone(), cols, panels),
            }
        }
        place
    }
}

/// The rows of the left operand and of the right one.
type Window<'w> = [&'w Range<usize>; 2];

impl Pairwise<'_> {
    /// Leaves the measure between the given rows in `buffers`. With `upper_only`, each row of a
    /// diagonal tile starts at the vector that holds its diagonal entry.
    pub(super) fn measure_tile<T: Real>(
        &self,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        upper_only: bool,
    ) -> Result<()> {
        if let Some(memo) = self.usable_memo() {
            buffers.prepare(window);
            memo.read(self, window, &mut buffers.values, buffers.stride);
            return Ok(());
        }
        if self.measure == Measure::SquaredL2 && self.left.cols() > MAX_DIRECT_COLUMNS {
            self.sum_terms(buffers, window, Measure::Dot, upper_only)?;
            if vectorize!(simd => self.expand(simd, buffers, window, upper_only)) {
                return Ok(());
            }
        }
        self.sum_terms(buffers, window, self.measure, upper_only)
    }

    pub(super) fn is_diagonal(&self, [rows, cols]: Window<'_>) -> bool {
        self.right.is_none() && rows == cols
    }

    fn sum_terms<T: Real>(
        &self,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        term: Measure,
        upper_only: bool,
    ) -> Result<()> {
        let d = self.left.cols();
        let is_lone = self.left.rows().max(self.right().rows()) <= self.tile_side();
        let width = if is_lone { d.div_ceil(LONE_TILE_SLABS).clamp(MIN_SLAB, SLAB) } else { SLAB };
        if d <= width {
            self.sum_slab(buffers, window, 0..d, term, upper_only)?;
        } else {
            buffers.prepare(window);
            buffers.sides.iter_mut().zip(window).for_each(|(side, rows)| side.clear_norms(rows));
            let cycles =
                (window[0].len() + 16) as f64 * (window[1].len() + 16) as f64 * d as f64 / 16.0;
            // A power of two of equal slabs divides evenly among the usual thread counts.
            let width = d.div_ceil(d.div_ceil(width).next_power_of_two());
            Job { tasks: d.div_ceil(width), cycles }.fold(
                |part: &mut Buffers<T>, slab| {
                    self.sum_slab(part, window, nth_block(slab, width, d), term, upper_only)?;
                    let norms = part.sides.each_ref().map(|side| side.squared_norms.clone());
                    Ok((std::mem::take(&mut part.values), norms))
                },
                |slab, (values, norms)| {
                    match slab {
                        0 => buffers.values = values,
                        _ => buffers.add(&values, window[0].len(), upper_only),
                    }
                    for (side, norms) in buffers.sides.iter_mut().zip(norms) {
                        add_to(&mut side.squared_norms, &norms);
                    }
                },
            )?;
        }
        Ok(())
    }

    fn sum_slab<T: Real>(
        &self,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        slab: Range<usize>,
        term: Measure,
        upper_only: bool,
    ) -> Result<()> {
        buffers.prepare(window);
        let Buffers { sides, weights, values, stride } = buffers;
        let used_sides = if self.is_diagonal(window) { 1 } else { 2 };
        for (side, rows) in sides[..used_sides].iter_mut().zip(window) {
            side.begin(rows, &slab, term);
        }
        for (index, cols) in blocks(slab.clone(), DEPTH).enumerate() {
            let accumulate = index > 0;
            if accumulate {
                checkpoint()?;
            }
            let (mut places, features) = ([0; 2], [&self.left, self.right()]);
            for side in 0..used_sides {
                places[side] = sides[side].pack(features[side], index, term != self.measure);
            }
            let [left, right] = [0, used_sides - 1].map(|side| &sides[side].blocks[places[side]]);
            let out = Output { values, stride: *stride, accumulate, upper_only };
            weights.clear();
            if term != Measure::Dot {
                weights.extend(cols.clone().map(|col| T::from_f64(self.left.column(col).scale)));
            }
            match term {
                Measure::Dot => product(Dot, left, right, out),
                Measure::SquaredL2 => product(SquaredDifference(weights), left, right, out),
                Measure::L1 => product(AbsoluteDifference(weights), left, right, out),
            }
        }
        Ok(())
    }

    /// Turns dot products into ‖a‖² + ‖b‖² - 2a·b, and redoes directly the pairs for which that
    /// cancels or overflows. Gives up, returning false, when there are many.
    #[inline(always)]
    fn expand<T: Real, S: Simd>(
        &self,
        simd: S,
        buffers: &mut Buffers<T>,
        window: Window<'_>,
        upper_only: bool,
    ) -> bool {
        let ([rows, cols], len) = (window, lanes::<T, S>(simd));
        let diagonal = self.is_diagonal(window);
        let row_norms = &buffers.sides[0].squared_norms;
        let col_norms = &buffers.sides[usize::from(!diagonal)].squared_norms[..buffers.stride];
        // Keeps the relative error of a squared distance near 1e-6, or 1e-13 in double precision.
        let least_share = if T::PRECISION == Precision::Single { 1.0 / 16.0 } else { 1.0 / 512.0 };
        let (least_share, minus_two) =
            (splat::<T, S>(simd, least_share), splat::<T, S>(simd, -2.0));
        let limit = rows.len() + rows.len() * cols.len() / ENTRIES_PER_REPAIR;
        let (mut doubtful, stride) = (Vec::new(), buffers.stride);
        let set_diagonal = |values: &mut [T], value: f64| {
            let own = values.iter_mut().step_by(stride + 1);
            own.take(if diagonal { rows.len() } else { 0 })
                .for_each(|own| *own = T::from_f64(value));
        };
        // It would cancel, and send every row the slow way.
        set_diagonal(&mut buffers.values, f64::NEG_INFINITY);
        for (row, values) in
            buffers.values.chunks_exact_mut(buffers.stride).take(rows.len()).enumerate()
        {
            let row_norm = Vector::<T, S>::splat(simd, row_norms[row]);
            let mut sound = least_share.simd_eq(least_share);
            let start = if upper_only { row - row % len } else { 0 };
            for (values, col_norms) in
                values[start..].chunks_exact_mut(len).zip(col_norms[start..].chunks_exact(len))
            {
                prefetch_near(values.as_ptr(), 8 * len);
                let norms = row_norm + load::<T, S>(simd, col_norms);
                let squared = load::<T, S>(simd, values).mul_add(minus_two, norms);
                store(squared, values);
                sound &= squared.simd_gt(norms * least_share);
            }
            if sound.all_true() {
                continue;
            }
            for first in (start..cols.len()).step_by(len) {
                let bound = (row_norm + load::<T, S>(simd, &col_norms[first..])) * least_share;
                let mut lanes = (!load::<T, S>(simd, &values[first..]).simd_gt(bound)).to_bitmask();
                while lanes != 0 {
                    let col = first + lanes.trailing_zeros() as usize;
                    doubtful.extend((col < cols.len()).then_some((row, col)));
                    lanes &= lanes - 1;
                }
            }
            if doubtful.len() > limit {
                return false;
            }
        }
        set_diagonal(&mut buffers.values, 0.0);
        for (row, col) in doubtful {
            let exact = self.distance(rows.start + row, cols.start + col);
            buffers.values[row * buffers.stride + col] = T::from_f64(exact);
        }
        true
    }
}

impl<T: Real> Buffers<T> {
    pub fn forget_rows(&mut self) {
        self.sides.iter_mut().for_each(|side| side.content = None);
    }

    /// Adds the first `height` rows of another tile of the same shape.
    fn add(&mut self, other: &[T], height: usize, upper_only: bool) {
        let rows = self.values.chunks_exact_mut(self.stride).zip(other.chunks_exact(self.stride));
        vectorize!(simd => for (row, (total, part)) in rows.take(height).enumerate() {
            let first = if upper_only { row - row % lanes::<T, _>(simd) } else { 0 };
            add_to(&mut total[first..], &part[first..]);
        });
    }

    /// Sizes the tile for a window.
    fn prepare(&mut self, window: Window<'_>) -> &mut [T] {
        let [height, width] =
            window.map(|rows| vectorize!(simd => padded::<T, _>(simd, rows.len())));
        self.stride = width;
        self.values.reserve(height * width)
    }
}
