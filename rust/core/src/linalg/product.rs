//! The register-blocked loop behind dot products, distances and co-moments.

use std::ops::Range;

use super::panels::{Stripe, panel_width};
use crate::matrix::blocks;
use crate::scalar::Real;
use crate::simd::*;

/// The depth of one packed block: a panel of each operand fits in the first-level cache.
pub(crate) const DEPTH: usize = 128;

/// This many lanes of the left operand stay in the second-level cache.
const LEFT_LANES: usize = 128;
/// Its steps are fetched this far ahead, since the hardware does so too late.
const STEPS_AHEAD: usize = 6;

/// What one depth step adds to the entry of a pair of lanes.
pub(crate) trait Term<T: Real>: Copy {
    /// The vectors of the right operand in a register block: three leave no register to spare.
    const VECTORS: usize = 2;

    /// One for each step, if it has any.
    fn weights(&self) -> Option<&[T]>;

    fn add<S: Simd>(
        self,
        a: Vector<T, S>,
        b: Vector<T, S>,
        weight: Vector<T, S>,
        sum: &mut Vector<T, S>,
    );
}

/// a·b.
#[derive(Clone, Copy)]
pub(crate) struct Dot;

/// (w·(a - b))² if `SQUARED`, and else w·|a - b|, with one weight per step.
#[derive(Clone, Copy)]
pub(crate) struct Difference<'a, T, const SQUARED: bool>(&'a [T]);

impl<'a, T> Difference<'a, T, true> {
    pub fn squared(weights: &'a [T]) -> Self {
        Self(weights)
    }
}

impl<'a, T> Difference<'a, T, false> {
    pub fn absolute(weights: &'a [T]) -> Self {
        Self(weights)
    }
}

impl<T: Real> Term<T> for Dot {
    const VECTORS: usize = 3;

    #[inline(always)]
    fn weights(&self) -> Option<&[T]> {
        None
    }

    #[inline(always)]
    fn add<S: Simd>(
        self,
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: Vector<T, S>,
        sum: &mut Vector<T, S>,
    ) {
        *sum = a.mul_add(b, *sum);
    }
}

impl<T: Real, const SQUARED: bool> Term<T> for Difference<'_, T, SQUARED> {
    #[inline(always)]
    fn weights(&self) -> Option<&[T]> {
        Some(self.0)
    }

    #[inline(always)]
    fn add<S: Simd>(
        self,
        a: Vector<T, S>,
        b: Vector<T, S>,
        weight: Vector<T, S>,
        sum: &mut Vector<T, S>,
    ) {
        *sum = if SQUARED {
            let difference = (a - b) * weight;
            difference.mul_add(difference, *sum)
        } else {
            (a - b).abs().mul_add(weight, *sum)
        };
    }
}

/// (w·(a - b))², but no more than w² in the steps whose weight is negative.
#[derive(Clone, Copy)]
pub(crate) struct CappedDifference<'a, T>(pub &'a [T]);

impl<T: Real> Term<T> for CappedDifference<'_, T> {
    #[inline(always)]
    fn weights(&self) -> Option<&[T]> {
        Some(self.0)
    }

    #[inline(always)]
    fn add<S: Simd>(
        self,
        a: Vector<T, S>,
        b: Vector<T, S>,
        weight: Vector<T, S>,
        sum: &mut Vector<T, S>,
    ) {
        let simd = weight.token();
        let is_capped = weight.simd_lt(splat::<T, S>(simd, 0.0));
        let cap = is_capped.select(weight * weight, splat::<T, S>(simd, f64::INFINITY));
        let difference = (a - b) * weight;
        *sum += (difference * difference).min(cap);
    }
}

/// A row-major target, with rows and columns padded to whole panels.
pub(crate) struct Output<'a, T> {
    pub values: &'a mut [T],
    pub stride: usize,
    /// Add to the values rather than replace them.
    pub accumulate: bool,
    /// Entries below the diagonal may be left as they are.
    pub upper_only: bool,
}

/// Entry (i, j) of `out` is the sum over depth of `term` for lane i of `left` and lane j of `right`.
pub(crate) fn product<'p, T: Real, F: Term<T>>(
    term: F,
    left: impl Into<Stripe<'p, T>>,
    right: impl Into<Stripe<'p, T>>,
    out: Output<'_, T>,
) {
    of_stripes(term, left.into(), right.into(), out);
}

/// Apart, so that it is compiled once for all kinds of operands.
fn of_stripes<T: Real, F: Term<T>>(
    term: F,
    left: Stripe<'_, T>,
    right: Stripe<'_, T>,
    out: Output<'_, T>,
) {
    // The sums take three quarters of the registers.
    vectorize!(simd => match has_many_registers(simd) {
        _ if left.lanes == 1 => in_register_blocks::<T, _, F, 1>(simd, term, left, right, out),
        true => in_register_blocks::<T, _, F, 8>(simd, term, left, right, out),
        false => in_register_blocks::<T, _, F, 4>(simd, term, left, right, out),
    });
}

#[inline(always)]
fn in_register_blocks<T: Real, S: Simd, F: Term<T>, const ROWS: usize>(
    simd: S,
    term: F,
    left: Stripe<'_, T>,
    right: Stripe<'_, T>,
    mut out: Output<'_, T>,
) {
    let len = lanes::<T, S>(simd);
    let vectors = right.lanes.div_ceil(len);
    for rows in blocks(0..left.lanes, LEFT_LANES) {
        for group in vector_groups(vectors, F::VECTORS) {
            let end = if out.upper_only { rows.end.min(group.end * len) } else { rows.end };
            for row in (rows.start..end).step_by(ROWS) {
                let first = if out.upper_only { group.start.max(row / len) } else { group.start };
                let (a, b) = (left.after(row), right.after(first * len));
                let (at, depth) = (row * out.stride + first * len, left.panels.depth);
                out.fetch::<ROWS>(at, (group.end - first) * len);
                match group.end - first {
                    1 => {
                        out.put(simd, at, register_block::<T, S, ROWS, 1>(simd, term, a, b, depth))
                    }
                    3 if F::VECTORS == 3 => {
                        out.put(simd, at, register_block::<T, S, ROWS, 3>(simd, term, a, b, depth))
                    }
                    _ => {
                        out.put(simd, at, register_block::<T, S, ROWS, 2>(simd, term, a, b, depth))
                    }
                }
            }
        }
    }
    // The spare half of the last panel.
    if vectors % 2 == 1 && !out.accumulate {
        for row in 0..left.lanes.next_multiple_of(ROWS) {
            store(splat::<T, S>(simd, 0.0), &mut out.values[row * out.stride + vectors * len..]);
        }
    }
}

/// Cuts `count` vectors into groups of up to `size`. Where it can, it leaves no vector alone.
#[inline(always)]
pub(super) fn vector_groups(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    let whole = if size == 3 && count % 3 == 1 { count.saturating_sub(4) } else { count };
    blocks(0..whole, size).chain(blocks(whole..count, 2))
}

impl<T: Real> Output<'_, T> {
    /// Asks for the next block that needs memory: this one if it is added to, which takes long enough,
    /// and else the one beside it.
    #[inline(always)]
    fn fetch<const ROWS: usize>(&self, at: usize, width: usize) {
        let first = if self.accumulate { at } else { at + width };
        for at in (first..first + width).step_by(64 / size_of::<T>()) {
            (0..ROWS).for_each(|row| prefetch_near(self.values.as_ptr(), at + row * self.stride));
        }
    }

    #[inline(always)]
    fn put<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        at: usize,
        sums: [[Vector<T, S>; VECTORS]; ROWS],
    ) {
        let len = lanes::<T, S>(simd);
        let (stride, accumulate) = (self.stride, self.accumulate);
        let values = &mut self.values[at..];
        for row in 0..ROWS {
            let target = &mut values[row * stride..][..VECTORS * len];
            for vector in 0..VECTORS {
                let (mut sum, target) = (sums[row][vector], &mut target[vector * len..]);
                if accumulate {
                    sum += load::<T, S>(simd, target);
                }
                store(sum, target);
            }
        }
    }
}

/// The first `ROWS` lanes of `a` against the first `VECTORS` of `b`, over the first `depth` steps.
#[inline(always)]
pub(super) fn register_block<T: Real, S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    term: impl Term<T>,
    a: Stripe<'_, T>,
    b: Stripe<'_, T>,
    depth: usize,
) -> [[Vector<T, S>; VECTORS]; ROWS] {
    let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
    let mut sums = [[splat::<T, S>(simd, 0.0); VECTORS]; ROWS];
    // Always three, since only a zip of a fixed length needs no bounds checks.
    let (second, last) = (b.after(len * usize::from(VECTORS > 1)), b.after(len * (VECTORS - 1)));
    let b = b.steps(simd, depth).zip(second.steps(simd, depth)).zip(last.steps(simd, depth));
    for (step, (a, ((b0, b1), b2))) in a.steps(simd, depth).zip(b).enumerate() {
        let b = [load::<T, S>(simd, b0), load::<T, S>(simd, b1), load::<T, S>(simd, b2)];
        prefetch_near(a.as_ptr(), STEPS_AHEAD * width);
        let weight = Vector::<T, S>::splat(
            simd,
            term.weights().map_or(T::default(), |weights| weights[step]),
        );
        for row in 0..ROWS {
            let a = Vector::<T, S>::splat(simd, a[row]);
            for vector in 0..VECTORS {
                term.add::<S>(a, b[vector], weight, &mut sums[row][vector]);
            }
        }
    }
    sums
}
