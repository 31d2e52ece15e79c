//! The scratch space in which a tile is built, and which of its packed rows are kept for the next.

use std::ops::Range;

use super::Measure;
use super::lopsided::FewRows;
use crate::features::{Features, Lanes};
use crate::linalg::{DEPTH, PANEL, Panels, padded};
use crate::scalar::Real;
use crate::simd::*;

/// The rows of the left operand and of the right one.
pub(super) type Window<'w> = [&'w Range<usize>; 2];

/// A tile under construction, with the packed rows that it came from.
#[derive(Default)]
pub(super) struct Buffers<T> {
    pub sides: [Side<T>; 2],
    pub few: FewRows<T>,
    pub weights: Vec<T>,
    pub values: Aligned<T>,
    pub stride: usize,
}

/// One operand's packed rows. Rows that are asked for twice running are kept, as a band's are.
#[derive(Default)]
pub(super) struct Side<T> {
    /// One for each stretch of columns while the rows are kept; else the first serves them all.
    pub blocks: Vec<Panels<T>>,
    content: Option<(Range<usize>, Range<usize>, Measure)>,
    state: State,
    pub squared_norms: Vec<T>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Passing,
    Keeping,
    Kept,
}

impl<T: Real> Side<T> {
    pub fn begin(&mut self, rows: &Range<usize>, slab: &Range<usize>, term: Measure) {
        let content = Some((rows.clone(), slab.clone(), term));
        self.state = match (self.content == content, self.state) {
            (true, State::Kept) => return,
            (false, _) if slab.len() > DEPTH => State::Passing,
            _ => State::Keeping,
        };
        self.content = content;
        self.clear_norms(rows);
    }

    pub fn clear_norms(&mut self, rows: &Range<usize>) {
        self.squared_norms.clear();
        self.squared_norms.resize(rows.len().next_multiple_of(PANEL), T::default());
    }

    /// Makes stretch `index` of the columns ready, and returns its place in `blocks`.
    pub fn pack(&mut self, features: &Features<'_>, index: usize, with_norms: bool) -> usize {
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

impl<T: Real> Buffers<T> {
    pub fn forget_rows(&mut self) {
        self.sides.iter_mut().for_each(|side| side.content = None);
        self.few.content = None;
    }

    /// Adds the first `height` rows of another tile of the same shape.
    pub fn add(&mut self, other: &[T], height: usize, upper_only: bool) {
        let rows = self.values.chunks_exact_mut(self.stride).zip(other.chunks_exact(self.stride));
        vectorize!(simd => for (row, (total, part)) in rows.take(height).enumerate() {
            let first = if upper_only { row - row % lanes::<T, _>(simd) } else { 0 };
            add_to(&mut total[first..], &part[first..]);
        });
    }

    /// Sizes the tile for a window.
    pub fn prepare(&mut self, window: Window<'_>) -> &mut [T] {
        let [height, width] =
            window.map(|rows| vectorize!(simd => padded::<T, _>(simd, rows.len())));
        self.stride = width;
        self.values.reserve(height * width)
    }
}
