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

/// What one depth step adds to the entry of a pair of lanes.
pub(crate) trait Term<T: Real>: Copy {
    fn add<S: Simd>(self, step: usize, a: Vector<T, S>, b: Vector<T, S>, sum: &mut Vector<T, S>);
}

/// a·b.
#[derive(Clone, Copy)]
pub(crate) struct Dot;

/// (w·(a - b))², with one weight per step.
#[derive(Clone, Copy)]
pub(crate) struct SquaredDifference<'a, T>(pub &'a [T]);

/// w·|a - b|, with one weight per step.
#[derive(Clone, Copy)]
pub(crate) struct AbsoluteDifference<'a, T>(pub &'a [T]);

impl<T: Real> Term<T> for Dot {
    #[inline(always)]
    fn add<S: Simd>(self, _: usize, a: Vector<T, S>, b: Vector<T, S>, sum: &mut Vector<T, S>) {
        *sum = a.mul_add(b, *sum);
    }
}

impl<T: Real> Term<T> for SquaredDifference<'_, T> {
    #[inline(always)]
    fn add<S: Simd>(self, step: usize, a: Vector<T, S>, b: Vector<T, S>, sum: &mut Vector<T, S>) {
        let difference = (a - b) * self.0[step];
        *sum = difference.mul_add(difference, *sum);
    }
}

impl<T: Real> Term<T> for AbsoluteDifference<'_, T> {
    #[inline(always)]
    fn add<S: Simd>(self, step: usize, a: Vector<T, S>, b: Vector<T, S>, sum: &mut Vector<T, S>) {
        *sum = (a - b).abs().mul_add(self.0[step], *sum);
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

/// A stretch of a product's work, as fractions of [`Share::WHOLE`].
#[derive(Clone, Copy)]
pub(crate) struct Share {
    from: usize,
    to: usize,
}

impl Share {
    const WHOLE: usize = 1 << 16;

    /// The same stretch of `range`.
    pub fn of(self, range: &Range<usize>) -> Range<usize> {
        let at = |fraction: usize| range.start + range.len() * fraction / Self::WHOLE;
        at(self.from)..at(self.to)
    }
}

/// Called all through a product, to fetch that share of what the next one will read. Memory then
/// works while the arithmetic does.
pub(crate) type Ahead<'a> = Option<&'a dyn Fn(Share)>;

/// Entry (i, j) of `out` is the sum over depth of `term` for lane i of `left` and lane j of `right`.
pub(crate) fn product<'p, T: Real>(
    term: impl Term<T>,
    left: impl Into<Stripe<'p, T>>,
    right: impl Into<Stripe<'p, T>>,
    out: Output<'_, T>,
) {
    product_with(term, left.into(), right.into(), out, None);
}

pub(crate) fn product_with<T: Real>(
    term: impl Term<T>,
    left: Stripe<'_, T>,
    right: Stripe<'_, T>,
    out: Output<'_, T>,
    ahead: Ahead<'_>,
) {
    // The sums take half of the registers: AVX-512 has 32, narrower sets may have only 16.
    vectorize!(simd => match lanes::<f64, _>(simd) {
        _ if left.lanes == 1 => in_register_blocks::<T, _, 1>(simd, term, left, right, out, ahead),
        8 => in_register_blocks::<T, _, 8>(simd, term, left, right, out, ahead),
        _ => in_register_blocks::<T, _, 4>(simd, term, left, right, out, ahead),
    });
}

#[inline(always)]
fn in_register_blocks<T: Real, S: Simd, const ROWS: usize>(
    simd: S,
    term: impl Term<T>,
    left: Stripe<'_, T>,
    right: Stripe<'_, T>,
    out: Output<'_, T>,
    ahead: Ahead<'_>,
) {
    let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
    let count = left.lanes.div_ceil(ROWS) * right.lanes.div_ceil(width);
    let step =
        ahead.map_or(0, |_| Share::WHOLE.div_ceil(count.max(1)) << u32::from(out.upper_only));
    let mut fetched = 0;
    for rows in blocks(0..left.lanes, LEFT_LANES) {
        for col in (0..right.lanes).step_by(width) {
            let end = if out.upper_only { rows.end.min(col + width) } else { rows.end };
            let b = right.panels.panel(simd, right.first + col);
            for row in (rows.start..end).step_by(ROWS) {
                if let Some(fetch) = ahead.filter(|_| fetched < Share::WHOLE) {
                    fetch(Share { from: fetched, to: Share::WHOLE.min(fetched + step) });
                    fetched += step;
                }
                let (a, group) = (left.panels.panel(simd, left.first + row), row % width / ROWS);
                let sums = match right.lanes - col > len {
                    true => register_block::<T, S, ROWS, 2>(simd, term, a, group, b),
                    false => register_block::<T, S, ROWS, 1>(simd, term, a, group, b),
                };
                for (offset, sums) in sums.into_iter().enumerate() {
                    let target = &mut out.values[(row + offset) * out.stride + col..][..width];
                    for (half, mut sum) in sums.into_iter().enumerate() {
                        if out.accumulate {
                            sum += load::<T, S>(simd, &target[half * len..]);
                        }
                        store(sum, &mut target[half * len..]);
                    }
                }
            }
        }
    }
}

/// The `group`th `ROWS` lanes of panel `a` against the first `HALVES` of panel `b`.
#[inline(always)]
pub(super) fn register_block<T: Real, S: Simd, const ROWS: usize, const HALVES: usize>(
    simd: S,
    term: impl Term<T>,
    a: &[T],
    group: usize,
    b: &[T],
) -> [[Vector<T, S>; 2]; ROWS] {
    let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
    let mut sums = [[splat::<T, S>(simd, 0.0); 2]; ROWS];
    for (step, (a, b)) in a.chunks_exact(width).zip(b.chunks_exact(width)).enumerate() {
        let b = [load::<T, S>(simd, b), load::<T, S>(simd, &b[len..])];
        let a = &a[group * ROWS..][..ROWS];
        for row in 0..ROWS {
            let a = Vector::<T, S>::splat(simd, a[row]);
            for half in 0..HALVES {
                term.add::<S>(step, a, b[half], &mut sums[row][half]);
            }
        }
    }
    sums
}
