//! Short dot products, written straight to their place in the output.
//!
//! They cost no more than storing them does, so a tile in between would double the time.

use std::ops::Range;

use super::{Measure, Pairwise, Profile};
use crate::error::Result;
use crate::exec::Job;
use crate::features::Lanes;
use crate::linalg::{Dot, Output, PANEL, Panels, product};
use crate::scalar::Real;
use crate::simd::*;

/// Rows written together: whole register blocks, and few enough streams for the hardware to follow.
const STRIP: usize = 8;
/// The right operand is packed whole. Beyond the first size it leaves the second-level cache, and
/// each read of it must serve a whole panel of rows.
const CACHED_BYTES: usize = 1 << 19;
const MAX_PACKED_BYTES: usize = 1 << 23;
/// This much of a register block's right operand stays in the first-level cache.
const MAX_COLUMNS: usize = 192;
/// Beyond this length of a row, it pays to compute half of a symmetric matrix and mirror it.
const MAX_SYMMETRIC_BYTES: usize = 128;
/// With fewer rows, the overlaps at the edges cost what is saved.
const MIN_ROWS: usize = 4 * PANEL;
const TASK_ENTRIES: usize = 1 << 17;

impl Pairwise<'_> {
    /// Whether [`Self::write_products`] applies.
    pub fn has_short_products<T: Real>(&self) -> bool {
        let (bytes, m) = (self.left.cols() * size_of::<T>(), self.right().rows());
        let most =
            if self.right.is_some() { MAX_COLUMNS * size_of::<T>() } else { MAX_SYMMETRIC_BYTES };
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
        let strip_rows = if m * d * size_of::<T>() <= CACHED_BYTES { STRIP } else { PANEL };
        let right_energy: f64 = right.iter().map(|(_, panels)| energy(panels)).sum();
        // The last band takes the remainder too, so that none is shorter than a strip.
        let height = (TASK_ENTRIES / m).min(n / 8).max(1).next_multiple_of(PANEL);
        let mut finite = vec![true; n / height];
        let bands = finite.iter_mut().map(|finite| {
            let len = if out.len() < 2 * height * m { out.len() } else { height * m };
            (out.split_off_mut(..len).expect("within its length"), finite)
        });
        let cycles = (n * m) as f64 * self.cycles_per_entry();
        Job::each_mut(bands, cycles, |left: &mut Panels<T>, index, (band, finite)| {
            for rows in covering(band.len() / m, strip_rows) {
                let first = index * height + rows.start;
                self.left.pack(Lanes::Rows, first..first + rows.len(), 0..d, left);
                let is_safe = self.cannot_overflow::<T>(energy(left) + right_energy);
                let strips = band[rows.start * m..rows.end * m].chunks_exact_mut(strip_rows * m);
                for (strip, row) in strips.zip((0..).step_by(strip_rows)) {
                    for (col, right) in &right {
                        let values = &mut strip[*col..];
                        let out =
                            Output { values, stride: m, accumulate: false, upper_only: false };
                        product(Dot, left.stripe(row..row + strip_rows), right, out);
                    }
                    self.profile.apply(strip, self.relative);
                    *finite &= is_safe || are_finite(strip);
                }
            }
            Ok(())
        })?;
        Ok(!finite.contains(&false))
    }

    /// Whether products of at most this size give finite entries, which then need no check.
    fn cannot_overflow<T: Real>(&self, bound: f64) -> bool {
        // Twice as much leaves room for rounding.
        let mut largest = [T::from_f64(2.0 * bound)];
        match self.profile {
            // Their magnitude is greatest at the greatest product, and has no limit.
            Profile::Identity | Profile::Power { .. } => self.profile.apply(&mut largest, false),
            Profile::Decay | Profile::Matern(_) | Profile::NegativeHalfRoot => return false,
        }
        largest[0].into().is_finite()
    }
}

/// The sum of all squares, which bounds the product of any two lanes. It is not finite if one of
/// them is not.
fn energy<T: Real>(panels: &Panels<T>) -> f64 {
    let mut squares = vec![T::default(); panels.lanes.next_multiple_of(PANEL)];
    panels.add_squares(&mut squares);
    squares.into_iter().map(Into::into).sum()
}

/// Up to two ranges, whose lengths are multiples of `step`, that cover `0..len`. They may overlap.
fn covering(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::once(0..len - len % step).chain((!len.is_multiple_of(step)).then(|| len - step..len))
}
