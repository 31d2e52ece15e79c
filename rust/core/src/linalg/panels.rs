//! The packed layout from which products read.

use std::ops::Range;
use std::slice::ChunksExact;

use super::narrow::Runs;
use crate::matrix::blocks;
use crate::scalar::Real;
use crate::simd::*;

/// Steps may lie anywhere in memory, so they are fetched about this many values ahead.
const VALUES_AHEAD: usize = 384;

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

/// Some rows, or some columns, of a strided matrix.
#[derive(Clone)]
pub(crate) struct Axis<'a> {
    pub range: Range<usize>,
    pub stride: usize,
    /// Where given, `range` counts through these indices.
    pub subset: Option<&'a [usize]>,
}

impl Axis<'_> {
    #[inline(always)]
    fn offset(&self, step: usize) -> usize {
        let position = self.range.start + step;
        self.stride * self.subset.map_or(position, |subset| subset[position])
    }

    fn is_contiguous(&self) -> bool {
        self.stride == 1 && self.subset.is_none()
    }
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

    pub fn pack<U: Real>(&mut self, data: &[U], across: &Axis<'_>, along: &Axis<'_>) {
        (self.lanes, self.depth) = (across.range.len(), along.range.len());
        vectorize!(simd => {
            let width = panel_width::<T, _>(simd);
            // The extra step keeps the panels out of each other's cache sets.
            (self.width, self.pitch) = (width, (self.depth + 1) * width);
            self.values.reserve(self.lanes.div_ceil(width) * self.pitch);
            if across.is_contiguous() {
                self.copy(simd, data, across, along);
            } else if along.is_contiguous() && across.subset.is_none() && across.stride == self.depth && self.depth <= 4 {
                let data = &data[across.offset(0) + along.offset(0)..][..self.lanes * self.depth];
                match self.depth {
                    2 => self.deal::<_, _, 2>(simd, data),
                    3 => self.deal::<_, _, 3>(simd, data),
                    _ => self.deal::<_, _, 4>(simd, data),
                }
            } else if along.is_contiguous() {
                self.transpose(simd, data, across, along);
            } else {
                self.gather(simd, data, across, along);
            }
        });
    }

    #[inline(always)]
    fn copy<S: Simd, U: Real>(&mut self, simd: S, data: &[U], across: &Axis<'_>, along: &Axis<'_>) {
        let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
        let (full, zero) = (self.lanes / width, splat::<T, S>(simd, 0.0));
        let (pitch, spare_from) = (self.pitch, self.lanes % width);
        let values = &mut *self.values;
        let (ahead, line) = (VALUES_AHEAD.div_ceil(self.lanes.max(1)), 64 / size_of::<U>());
        let fetch = |start: usize, count: usize| {
            (0..count).step_by(line).for_each(|at| prefetch_near(data.as_ptr(), start + at));
        };
        for step in 0..self.depth {
            let source = &data[along.offset(step) + across.offset(0)..];
            let later = along.offset((step + ahead).min(self.depth - 1)) + across.offset(0);
            for (panel, source) in source[..full * width].chunks_exact(width).enumerate() {
                fetch(later + panel * width, width);
                let target = &mut values[panel * pitch + step * width..][..width];
                store(load::<T, S>(simd, source), target);
                store(load::<T, S>(simd, &source[len..]), &mut target[len..]);
            }
            if spare_from > 0 {
                fetch(later + full * width, spare_from + line - 1);
                for half in [0, len] {
                    let source = source.get(full * width + half..).unwrap_or_default();
                    let used = splat::<T, S>(simd, spare_from as f64 - half as f64);
                    let is_used = lane_numbers::<T, S>(simd).simd_lt(used);
                    let vector = is_used.select(load_padded::<T, S>(simd, source), zero);
                    store(vector, &mut values[full * pitch + step * width + half..]);
                }
            }
        }
    }

    #[inline(always)]
    fn transpose<S: Simd, U: Real>(
        &mut self,
        simd: S,
        data: &[U],
        across: &Axis<'_>,
        along: &Axis<'_>,
    ) {
        let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
        let (count, depth) = (self.lanes, self.depth);
        for first in (0..padded::<T, S>(simd, count)).step_by(len) {
            let mut sources: [&[U]; MAX_LANES] = [&[]; MAX_LANES];
            for (lane, source) in (first..count).zip(&mut sources[..len]) {
                *source = &data[across.offset(lane) + along.offset(0)..];
            }
            let target = &mut self.panel_mut(simd, first)[first % width..];
            // Whole squares of real lanes, which need no checks, and then the rest.
            let whole = if first + len <= count { depth / len * len } else { 0 };
            let mut square = [splat::<T, S>(simd, 0.0); MAX_LANES];
            for (index, target) in target.chunks_mut(len * width).take(whole / len).enumerate() {
                for lane in 0..len {
                    prefetch_near(sources[lane].as_ptr(), (index + 3) * len);
                    square[lane] = load::<T, S>(simd, &sources[lane][index * len..]);
                }
                transpose(&mut square);
                let target = &mut target[..(len - 1) * width + len];
                for step in 0..len {
                    store(square[step], &mut target[step * width..]);
                }
            }
            for steps in blocks(whole..depth, len) {
                for lane in 0..len {
                    let source = sources[lane].get(steps.start..).unwrap_or_default();
                    square[lane] = load_padded::<T, S>(simd, source);
                }
                transpose(&mut square);
                for (step, &vector) in square[..len].iter().enumerate() {
                    if step < steps.len() {
                        store(vector, &mut target[(steps.start + step) * width..]);
                    }
                }
            }
        }
    }

    /// For lanes too short to fill the squares of a transposition, which lie end to end in `data`.
    #[inline(always)]
    fn deal<S: Simd, U: Real, const DEPTH: usize>(&mut self, simd: S, data: &[U]) {
        let width = panel_width::<T, S>(simd);
        for (index, source) in data.as_chunks::<DEPTH>().0.chunks(width).enumerate() {
            let target = &mut self.panel_mut(simd, index * width)[..DEPTH * width];
            if source.len() < width {
                target.fill(T::default());
            }
            for (lane, values) in source.iter().enumerate().take(width) {
                for step in 0..DEPTH {
                    target[step * width + lane] = T::from_f64(values[step].into());
                }
            }
        }
    }

    #[inline(always)]
    fn gather<S: Simd, U: Real>(
        &mut self,
        simd: S,
        data: &[U],
        across: &Axis<'_>,
        along: &Axis<'_>,
    ) {
        let width = panel_width::<T, S>(simd);
        let offsets: Vec<usize> = (0..self.lanes).map(|lane| across.offset(lane)).collect();
        // Step by step, so that the lanes which share a cache line are read together.
        for step in 0..self.depth {
            let (source, next) =
                (&data[along.offset(step)..], along.offset((step + 1).min(self.depth - 1)));
            for (panel, offsets) in offsets.chunks(width).enumerate() {
                let target = &mut self.values[panel * self.pitch + step * width..][..width];
                target.fill(T::default());
                for (target, &offset) in target.iter_mut().zip(offsets) {
                    prefetch_at(data.as_ptr(), next + offset);
                    *target = T::from_f64(source[offset].into());
                }
            }
        }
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

    /// Sorts the few finite values of each lane.
    pub fn sort_steps(&mut self) {
        vectorize!(simd => {
            let (len, width, depth) = (lanes::<T, _>(simd), panel_width::<T, _>(simd), self.depth);
            for first in (0..self.lanes).step_by(len) {
                let values = &mut self.panel_mut(simd, first)[first % width..];
                // Neighbours swap, at even and at odd places in turn.
                for round in 0..depth {
                    for step in (round % 2..depth - 1).step_by(2) {
                        let pair = &mut values[step * width..][..width + len];
                        let (a, b) = (load::<T, _>(simd, pair), load::<T, _>(simd, &pair[width..]));
                        store(a.min(b), pair);
                        store(a.max(b), &mut pair[width..]);
                    }
                }
            }
        });
    }

    /// Writes the lanes one after another.
    pub fn unpack<U: Real>(&self, out: &mut [U]) {
        vectorize!(simd => {
            let (len, width) = (lanes::<T, _>(simd), panel_width::<T, _>(simd));
            for used in blocks(0..self.lanes, len) {
                let panel = &self.panel(simd, used.start)[used.start % width..];
                for steps in blocks(0..self.depth, len) {
                    // The last square overlaps the one before it, where there is one.
                    let first = steps.end.saturating_sub(len);
                    let mut square = [splat::<T, _>(simd, 0.0); MAX_LANES];
                    for step in 0..len {
                        square[step] = load::<T, _>(simd, &panel[(first + step).min(self.depth - 1) * width..]);
                    }
                    transpose(&mut square);
                    for (lane, vector) in square[..len].iter().enumerate() {
                        if lane < used.len() {
                            prefetch_at(out.as_ptr(), (used.start + len + lane) * self.depth + steps.start);
                            convert(vector.as_slice(), &mut out[(used.start + lane) * self.depth..][first..steps.end]);
                        }
                    }
                }
            }
        });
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
