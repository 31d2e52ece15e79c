//! From strided matrices to panels, and back.

use std::ops::Range;

use super::panels::{Panels, padded, panel_width};
use crate::matrix::blocks;
use crate::scalar::Real;
use crate::simd::*;

/// Steps may lie anywhere in memory, so they are prefetched about this many values ahead.
const VALUES_AHEAD: usize = 384;

/// Some rows, or some columns, of a strided matrix.
#[derive(Clone)]
pub(crate) struct Axis<'a> {
    pub range: Range<usize>,
    /// The number of values from one row, or column, to the next.
    pub stride: usize,
    /// If given, `range` holds positions in this list of row or column numbers.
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

impl<T: Real> Panels<T> {
    /// Packs the block of `data` that has one lane for each index of `across`, and one step for each
    /// index of `along`.
    pub fn pack<U: Real>(&mut self, data: &[U], across: &Axis<'_>, along: &Axis<'_>) {
        (self.lanes, self.depth) = (across.range.len(), along.range.len());
        vectorize!(simd => {
            let width = panel_width::<T, _>(simd);
            // One unused step keeps the panels out of each other's cache sets.
            (self.width, self.pitch) = (width, (self.depth + 1) * width);
            self.values.reserve(self.lanes.div_ceil(width) * self.pitch);
            if across.is_contiguous() {
                self.copy(simd, data, across, along);
            } else if along.is_contiguous() {
                self.transpose(simd, data, across, along);
            } else {
                self.gather(simd, data, across, along);
            }
        });
    }

    /// Packs lanes that are adjacent in `data`.
    #[inline(always)]
    fn copy<S: Simd, U: Real>(&mut self, simd: S, data: &[U], across: &Axis<'_>, along: &Axis<'_>) {
        let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
        let (full, zero) = (self.lanes / width, splat::<T, S>(simd, 0.0));
        let (pitch, last_lanes) = (self.pitch, self.lanes % width);
        let values = &mut *self.values;
        let (ahead, line) = (VALUES_AHEAD.div_ceil(self.lanes.max(1)), 64 / size_of::<U>());
        let prefetch_run = |start: usize, count: usize| {
            (0..count).step_by(line).for_each(|at| prefetch_l1(data.as_ptr(), start + at));
        };
        for step in 0..self.depth {
            let source = &data[along.offset(step) + across.offset(0)..];
            let later = along.offset((step + ahead).min(self.depth - 1)) + across.offset(0);
            for (panel, source) in source[..full * width].chunks_exact(width).enumerate() {
                prefetch_run(later + panel * width, width);
                let target = &mut values[panel * pitch + step * width..][..width];
                store(load::<T, S>(simd, source), target);
                store(load::<T, S>(simd, &source[len..]), &mut target[len..]);
            }
            if last_lanes > 0 {
                prefetch_run(later + full * width, last_lanes + line - 1);
                for half in [0, len] {
                    let source = source.get(full * width + half..).unwrap_or_default();
                    let used = splat::<T, S>(simd, last_lanes as f64 - half as f64);
                    let is_used = lane_indices::<T, S>(simd).simd_lt(used);
                    let vector = is_used.select(load_padded::<T, S>(simd, source), zero);
                    store(vector, &mut values[full * pitch + step * width + half..]);
                }
            }
        }
    }

    /// Packs lanes whose steps are adjacent in `data`, by transposing squares in registers.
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
            let mut square = [splat::<T, S>(simd, 0.0); MAX_LANES];
            // Full squares need no padding, which makes them a third faster than the rest.
            let whole = if first + len <= count { depth / len * len } else { 0 };
            for (index, target) in target.chunks_mut(len * width).take(whole / len).enumerate() {
                for lane in 0..len {
                    prefetch_l1(sources[lane].as_ptr(), (index + 3) * len);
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

    /// Packs a block that is contiguous along neither axis, value by value.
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
                    prefetch_l2(data.as_ptr(), next + offset);
                    *target = T::from_f64(source[offset].into());
                }
            }
        }
    }

    /// Writes each step to `out` as a row, padded to whole panels, with `stride` from one to the next.
    pub fn unpack_steps(&self, out: &mut [T], stride: usize) {
        vectorize!(simd => {
            let width = panel_width::<T, _>(simd);
            for first in (0..self.lanes).step_by(width) {
                for (step, values) in self.panel(simd, first).chunks_exact(width).enumerate() {
                    out[step * stride + first..][..width].copy_from_slice(values);
                }
            }
        });
    }

    /// Writes the block to `out` as a row-major `lanes` × `depth` matrix.
    pub fn unpack<U: Real>(&self, out: &mut [U]) {
        let (depth, out) = (self.depth, &mut out[..self.lanes * self.depth]);
        vectorize!(simd => {
            let (len, width) = (lanes::<T, _>(simd), panel_width::<T, _>(simd));
            for used in blocks(0..self.lanes, len) {
                let panel = &self.panel(simd, used.start)[used.start % width..];
                for steps in blocks(0..depth, len) {
                    // The last square overlaps the one before it. If the depth is less than a
                    // vector, each lane's store overwrites the excess of the previous lane's.
                    let first = steps.end.saturating_sub(len);
                    let mut square = [splat::<T, _>(simd, 0.0); MAX_LANES];
                    for step in 0..len {
                        square[step] = load::<T, _>(simd, &panel[(first + step).min(depth - 1) * width..]);
                    }
                    transpose(&mut square);
                    let out = &mut out[used.start * depth + first..];
                    if let Some(out) = out.get_mut(..(len - 1) * depth + len) {
                        for lane in 0..len {
                            prefetch_l2(out.as_ptr(), (len + lane) * depth);
                            store_as(square[lane], &mut out[lane * depth..][..len]);
                        }
                    } else {
                        for lane in 0..used.len() {
                            store_as(square[lane], &mut out[lane * depth..][..len.min(depth)]);
                        }
                    }
                }
            }
        });
    }
}
