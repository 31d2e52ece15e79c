//! The packed layout from which products read.
//!
//! An operand is a set of *lanes*, each a vector of `depth` values, and a product sums over the
//! depth for each pair of lanes. In a kernel tile the lanes are samples; in a covariance they are
//! columns. A *step* is one index of depth. A *panel* holds as many lanes as fill two SIMD vectors,
//! step after step, so that a product reads it from start to end.

use std::ops::Range;
use std::slice::ChunksExact;

use crate::scalar::Real;
use crate::simd::*;

/// A number of lanes that is a multiple of the panel width, for any float type and instruction set.
pub(crate) const PANEL: usize = 2 * MAX_LANES;

/// The number of lanes in a panel: two vectors.
#[inline(always)]
pub(crate) fn panel_width<T: Real, S: Simd>(simd: S) -> usize {
    2 * lanes::<T, S>(simd)
}

/// `count` lanes, rounded up to a multiple of the panel width.
#[inline(always)]
pub(crate) fn padded<T: Real, S: Simd>(simd: S, count: usize) -> usize {
    count.next_multiple_of(panel_width::<T, S>(simd))
}

/// A packed block of `lanes` × `depth` values. The unused lanes of the last panel hold zeros.
#[derive(Default)]
pub(crate) struct Panels<T> {
    pub(super) values: Aligned<T>,
    pub lanes: usize,
    pub depth: usize,
    /// The number of values from the start of one panel to that of the next: `depth + 1` steps.
    pub(super) pitch: usize,
    /// The number of lanes in a panel.
    pub(super) width: usize,
}

/// A range of the lanes of a packed block. An operand of a product starts on a panel.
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
    /// The stripe without its first `count` lanes. It may then start within a panel.
    #[inline(always)]
    pub(super) fn after(self, count: usize) -> Self {
        Self { first: self.first + count, lanes: self.lanes - count, ..self }
    }

    /// The first `depth` steps, each from the stripe's first lane to the end of that lane's panel.
    #[inline(always)]
    pub(super) fn steps<S: Simd>(self, simd: S, depth: usize) -> ChunksExact<'a, T> {
        let width = panel_width::<T, S>(simd);
        // A stripe that starts within a panel ends in the unused step between panels.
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

    #[inline(always)]
    pub fn panel_mut<S: Simd>(&mut self, simd: S, first: usize) -> &mut [T] {
        let width = panel_width::<T, S>(simd);
        &mut self.values[first / width * self.pitch..][..self.depth * width]
    }

    /// Zeroes entry (lane i, step i) for each i.
    pub fn clear_diagonal(&mut self) {
        for lane in 0..self.lanes.min(self.depth) {
            let at = self.start_of(lane) + lane * self.width;
            self.values[at] = T::default();
        }
    }

    /// Zeroes some steps of some lanes.
    pub fn clear(&mut self, lanes: Range<usize>, steps: Range<usize>) {
        for lane in lanes {
            let start = self.start_of(lane);
            steps.clone().for_each(|step| self.values[start + step * self.width] = T::default());
        }
    }

    /// The index of a lane's first value.
    fn start_of(&self, lane: usize) -> usize {
        lane / self.width * self.pitch + lane % self.width
    }

    /// One lane's values, in order of depth.
    #[cfg(test)]
    pub fn lane(&self, lane: usize) -> Vec<T> {
        let start = self.start_of(lane);
        (0..self.depth).map(|step| self.values[start + step * self.width]).collect()
    }

    /// Adds each depth step's sum over the lanes to `sums`, and its sum of squares to `squares`.
    pub fn add_step_moments(&self, sums: &mut [T], squares: &mut [T]) {
        vectorize!(simd => {
            let (len, width) = (lanes::<T, _>(simd), panel_width::<T, _>(simd));
            for step in 0..self.depth {
                let [mut sum, mut square] = [splat::<T, _>(simd, 0.0); 2];
                for first in (0..self.lanes).step_by(len) {
                    let value = load::<T, _>(simd, &self.panel(simd, first)[step * width + first % width..]);
                    (sum, square) = (sum + value, value.mul_add(value, square));
                }
                sums[step] += sum.reduce_sum();
                squares[step] += square.reduce_sum();
            }
        });
    }

    /// Adds each lane's sum of squares to `totals`, which is padded to whole panels.
    pub fn add_squares(&self, totals: &mut [T]) {
        vectorize!(simd => {
            let (len, width) = (lanes::<T, _>(simd), panel_width::<T, _>(simd));
            for first in (0..self.lanes).step_by(width) {
                let mut sums = [splat::<T, _>(simd, 0.0); 2];
                for step in self.panel(simd, first).chunks_exact(width) {
                    for half in 0..2 {
                        let value = load::<T, _>(simd, &step[half * len..]);
                        sums[half] = value.mul_add(value, sums[half]);
                    }
                }
                for half in 0..2 {
                    let totals = &mut totals[first + half * len..];
                    store(sums[half] + load::<T, _>(simd, totals), totals);
                }
            }
        });
    }
}
