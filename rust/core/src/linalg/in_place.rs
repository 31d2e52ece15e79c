//! Sums between a few rows and many, which are read where they lie. Packing those would cost more
//! than the sums do.

use super::product::Term;
use crate::matrix::blocks;
use crate::scalar::Real;
use crate::simd::*;

/// The rows of the right operand in a register block.
const ACROSS: usize = 4;

/// Rows that start `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    pub count: usize,
}

impl<'a, T> Strided<'a, T> {
    /// `N` rows from `first` on. Those past the last repeat it.
    #[inline(always)]
    fn block<const N: usize>(self, first: usize, depth: usize) -> [&'a [T]; N] {
        let mut rows = [&[][..]; N];
        for step in 0..N {
            rows[step] = &self.values[(first + step).min(self.count - 1) * self.stride..][..depth];
        }
        rows
    }
}

/// Entry (i, j) of `out`, whose rows are `stride` apart and padded, is the sum of `term` over the
/// first `depth` values of row i of `few` and row j of `many`. The depth is at least a vector.
pub(crate) fn product_in_place<T: Real>(
    term: impl Term<T>,
    [few, many]: [Strided<'_, T>; 2],
    depth: usize,
    out: &mut [T],
    stride: usize,
) {
    // The sums take half of the registers.
    vectorize!(simd => match has_many_registers(simd) {
        true => in_blocks::<T, _, 4>(simd, term, [few, many], depth, out, stride),
        false => in_blocks::<T, _, 2>(simd, term, [few, many], depth, out, stride),
    });
}

#[inline(always)]
fn in_blocks<T: Real, S: Simd, const DOWN: usize>(
    simd: S,
    term: impl Term<T>,
    [few, many]: [Strided<'_, T>; 2],
    depth: usize,
    out: &mut [T],
    stride: usize,
) {
    for col in (0..many.count).step_by(ACROSS) {
        let (right, ahead) = (many.block(col, depth), ACROSS * many.stride);
        for rows in blocks(0..few.count, DOWN) {
            let out = &mut out[rows.start * stride + col..];
            if rows.len() > DOWN / 2 {
                let left = few.block::<DOWN>(rows.start, depth);
                put(simd, register_block(simd, term, left, right, ahead), out, stride);
                continue;
            }
            for row in 0..rows.len() {
                let left = few.block::<1>(rows.start + row, depth);
                put(
                    simd,
                    register_block(simd, term, left, right, ahead),
                    &mut out[row * stride..],
                    stride,
                );
            }
        }
    }
}

#[inline(always)]
fn put<T: Real, S: Simd, const DOWN: usize>(
    _: S,
    sums: [[Vector<T, S>; ACROSS]; DOWN],
    out: &mut [T],
    stride: usize,
) {
    for row in 0..DOWN {
        let out = &mut out[row * stride..][..ACROSS];
        for col in 0..ACROSS {
            out[col] = sums[row][col].reduce_sum();
        }
    }
}

/// Fetches what lies `ahead` of the right operand's rows.
#[inline(always)]
fn register_block<T: Real, S: Simd, F: Term<T>, const DOWN: usize>(
    simd: S,
    term: F,
    left: [&[T]; DOWN],
    right: [&[T]; ACROSS],
    ahead: usize,
) -> [[Vector<T, S>; ACROSS]; DOWN] {
    let (len, zero, depth) = (lanes::<T, S>(simd), splat::<T, S>(simd, 0.0), left[0].len());
    let mut sums = [[zero; ACROSS]; DOWN];
    for step in 0..depth / len {
        add_step(
            simd,
            term,
            (left, right),
            [step * len, ahead],
            #[inline(always)]
            |values| values,
            &mut sums,
        );
    }
    if !depth.is_multiple_of(len) {
        // The last vector overlaps the one before it.
        let overlap = splat::<T, S>(simd, (len - depth % len) as f64);
        let is_new = lane_numbers::<T, S>(simd).simd_ge(overlap);
        add_step(
            simd,
            term,
            (left, right),
            [depth - len, ahead],
            #[inline(always)]
            |values| is_new.select(values, zero),
            &mut sums,
        );
    }
    sums
}

/// Adds what `keep` leaves of the vectors at `first`.
#[inline(always)]
fn add_step<T: Real, S: Simd, F: Term<T>, const DOWN: usize>(
    simd: S,
    term: F,
    (left, right): ([&[T]; DOWN], [&[T]; ACROSS]),
    [first, ahead]: [usize; 2],
    keep: impl Fn(Vector<T, S>) -> Vector<T, S>,
    sums: &mut [[Vector<T, S>; ACROSS]; DOWN],
) {
    let mut own = [splat::<T, S>(simd, 0.0); DOWN];
    let weights = if let Some(weights) = term.weights() {
        load::<T, S>(simd, &weights[first..])
    } else {
        own[0]
    };
    for row in 0..DOWN {
        own[row] = keep(load::<T, S>(simd, &left[row][first..]));
    }
    for col in 0..ACROSS {
        prefetch_at(right[col].as_ptr(), ahead + first);
        let other = keep(load::<T, S>(simd, &right[col][first..]));
        for row in 0..DOWN {
            term.add::<S>(own[row], other, weights, &mut sums[row][col]);
        }
    }
}
