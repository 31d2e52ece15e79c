//! Sums and order within a packed block.

use super::{Panels, panel_width};
use crate::scalar::Real;
use crate::simd::*;

impl<T: Real> Panels<T> {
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
