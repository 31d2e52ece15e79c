//! The packed layout from which products read.

mod packing;
mod statistics;

use std::ops::Range;
use std::slice::ChunksExact;

pub(crate) use packing::Axis;

use super::narrow::Runs;
use crate::scalar::Real;
use crate::simd::*;

/// Whole panels on every instruction set.
pub(crate) const PANEL: usize = 2 * MAX_LANES;

/// The number of lanes in a panel: two vectors.
#[inline(always)]
pub(crate) fn panel_width<T: Real, S: Simd>(simd: S) -> usize {
    2 * lanes::<T, S>(simd)
}

/// `count` rounded up to whole panels.
#[inline(always)]
pub(crate) fn padded<T: Real, S: Simd>(simd: S, count: usize) -> usize {
    count.next_multiple_of(panel_width::<T, S>(simd))
}

/// A `lanes` × `depth` block, where products sum over depth. It is cut into panels of a few lanes;
/// within a panel, the lanes of one depth step lie together. Spare lanes hold zeros.
#[derive(Default)]
pub(crate) struct Panels<T> {
    values: Aligned<T>,
    pub lanes: usize,
    pub depth: usize,
    /// The distance between panels.
    pitch: usize,
    /// The lanes of each.
    width: usize,
}

/// Some lanes of a packed block, starting at a whole panel.
#[derive(Clone, Copy)]
pub(crate) struct Stripe<'a, T> {
    pub(super) panels: &'a Panels<T>,
    pub(super) first: usize,
    pub(super) lanes: usize,
}

impl<'a, T> From<&'a Panels<T>> for Stripe<'a, T> {
    fn from(panels: &'a Panels<T>) -> Self {
        Self { panels, first: 0, lanes: panels.lanes }
    }
}

impl<'a, T: Real> Stripe<'a, T> {
    /// Without its first `count` lanes, so that it may start within a panel.
    #[inline(always)]
    pub(super) fn after(self, count: usize) -> Self {
        Self { first: self.first + count, lanes: self.lanes - count, ..self }
    }

    /// The first `depth` steps. Each starts at the first lane, and holds the rest of that panel.
    #[inline(always)]
    pub(super) fn steps<S: Simd>(self, simd: S, depth: usize) -> ChunksExact<'a, T> {
        let width = panel_width::<T, S>(simd);
        // The last step may reach into the extra one.
        let start = self.first / width * self.panels.pitch + self.first % width;
        self.panels.values[start..][..depth * width].chunks_exact(width)
    }
}

impl<T: Real> Panels<T> {
    pub fn stripe(&self, lanes: Range<usize>) -> Stripe<'_, T> {
        Stripe { panels: self, first: lanes.start, lanes: lanes.len() }
    }

    /// The panel that holds lane `first`.
    #[inline(always)]
    pub fn panel<S: Simd>(&self, simd: S, first: usize) -> &[T] {
        let width = panel_width::<T, S>(simd);
        &self.values[first / width * self.pitch..][..self.depth * width]
    }

    /// The steps from `first` on, as columns. Those past the last repeat it.
    #[inline(always)]
    pub(super) fn runs<const N: usize>(&self, first: usize) -> Runs<'_, T, N> {
        let column = |step: usize| &self.values[(first + step).min(self.depth - 1) * self.width..];
        Runs { columns: std::array::from_fn(column), pitch: self.pitch }
    }

    #[inline(always)]
    pub fn panel_mut<S: Simd>(&mut self, simd: S, first: usize) -> &mut [T] {
        let width = panel_width::<T, S>(simd);
        &mut self.values[first / width * self.pitch..][..self.depth * width]
    }

    /// Zeroes step i of each lane i.
    pub fn clear_diagonal(&mut self) {
        for lane in 0..self.lanes.min(self.depth) {
            let at = self.start_of(lane) + lane * self.width;
            self.values[at] = T::default();
        }
    }

    fn start_of(&self, lane: usize) -> usize {
        lane / self.width * self.pitch + lane % self.width
    }

    /// One lane's values, in order of depth.
    pub fn lane(&self, lane: usize) -> Vec<T> {
        let start = self.start_of(lane);
        (0..self.depth).map(|step| self.values[start + step * self.width]).collect()
    }

    /// One step's values, in order of lanes.
    pub fn step(&self, step: usize) -> impl Iterator<Item = T> {
        let (width, panels) = (self.width, self.values.chunks(self.pitch));
        panels.flat_map(move |panel| &panel[step * width..][..width]).copied().take(self.lanes)
    }
}
