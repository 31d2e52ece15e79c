//! Short dot products, written straight to their place in the output.
//!
//! They cost no more than storing them does, so a tile in between would double the time.

use std::ops::Range;

use super::{Measure, Pairwise};
use crate::error::Result;
use crate::exec::Job;
use crate::features::Lanes;
use crate::linalg::{DEPTH, Dot, Output, Panels, product};
use crate::scalar::Real;
use crate::simd::*;

/// Whole panels on every instruction set.
const PANEL: usize = 2 * MAX_LANES;
/// Rows written together: whole register blocks, and few enough streams for the hardware to follow.
const STRIP: usize = 8;
/// The right operand is packed whole, and must stay in the second-level cache.
const MAX_PACKED_BYTES: usize = 1 << 19;
/// Beyond this length of a row, it pays to compute half of a symmetric matrix and mirror it.
const MAX_SYMMETRIC_BYTES: usize = 128;
/// With fewer rows, the overlaps at the edges cost what is saved.
const MIN_ROWS: usize = 4 * PANEL;
const TASK_ENTRIES: usize = 1 << 17;

impl Pairwise<'_> {
    /// Whether [`Self::write_products`] applies.
    pub fn has_short_products<T: Real>(&self) -> bool {
        let (bytes, m) = (self.left.cols() * size_of::<T>(), self.right().rows());
        let most = if self.right.is_some() { DEPTH * size_of::<T>() } else { MAX_SYMMETRIC_BYTES };
        (self.measure, self.precision) == (Measure::Dot, T::PRECISION)
            && self.left.rows().min(m) >= MIN_ROWS
            && bytes <= most.min(MAX_PACKED_BYTES / m)
    }

    /// Writes all entries row by row, and returns whether they are finite.
    pub fn write_products<T: Real>(&self, mut out: &mut [T]) -> Result<bool> {
        let (n, m, d) = (self.left.rows(), self.right().rows(), self.left.cols());
        let mut right = Vec::new();
        for cols in covering(m, PANEL) {
            let mut panels = Panels::default();
            self.right().pack(Lanes::Rows, cols.clone(), 0..d, &mut panels);
            right.push((cols.start, panels));
        }
        // The last band takes the remainder too, so that none is shorter than a strip.
        let height = (TASK_ENTRIES / m).min(n / 8).max(1).next_multiple_of(PANEL);
        let mut finite = vec![true; n / height];
        let bands = finite.iter_mut().map(|finite| {
            let len = if out.len() < 2 * height * m { out.len() } else { height * m };
            (out.split_off_mut(..len).expect("within its length"), finite)
        });
        let cycles = (n * m) as f64 * self.cycles_per_entry();
        Job::each_mut(bands, cycles, |left: &mut Panels<T>, index, (band, finite)| {
            for rows in covering(band.len() / m, STRIP) {
                let first = index * height + rows.start;
                self.left.pack(Lanes::Rows, first..first + rows.len(), 0..d, left);
                let strips = band[rows.start * m..rows.end * m].chunks_exact_mut(STRIP * m);
                for (strip, row) in strips.zip((0..).step_by(STRIP)) {
                    for (col, right) in &right {
                        let values = &mut strip[*col..];
                        let out =
                            Output { values, stride: m, accumulate: false, upper_only: false };
                        product(Dot, left.stripe(row..row + STRIP), right, out);
                    }
                    self.profile.apply(strip, self.relative);
                    *finite &= are_finite(strip);
                }
            }
            Ok(())
        })?;
        Ok(!finite.contains(&false))
    }
}

/// Up to two ranges, whose lengths are multiples of `step`, that cover `0..len`. They may overlap.
fn covering(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::once(0..len - len % step).chain((!len.is_multiple_of(step)).then(|| len - step..len))
}

fn are_finite<T: Real>(values: &[T]) -> bool {
    vectorize!(simd => {
        let len = lanes::<T, _>(simd);
        let mut finite = load::<T, _>(simd, &values[values.len() - len..]).is_finite();
        for values in values.chunks_exact(len) {
            finite &= load::<T, _>(simd, values).is_finite();
        }
        finite.all_true()
    })
}
