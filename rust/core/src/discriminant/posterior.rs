//! From rows of scores, padded with -∞ to whole vectors, to classes and probabilities.

use crate::scalar::{Precision, Real};
use crate::simd::*;

/// The largest score, and the least that differs from it only by rounding.
#[inline(always)]
fn top<S: Simd>(simd: S, scores: &[f64]) -> (f64, f64) {
    let mut largest = splat::<f64, S>(simd, f64::NEG_INFINITY);
    for scores in scores.chunks_exact(lanes::<f64, S>(simd)) {
        largest = largest.max(load::<f64, S>(simd, scores));
    }
    let largest = largest.reduce_max();
    (largest, largest - 16.0 * f64::EPSILON * (1.0 + largest.abs()))
}

/// The first class with the largest score, for each row.
pub(super) fn best_classes(scores: &[f64], stride: usize, out: &mut [usize]) {
    vectorize!(simd => for (scores, out) in scores.chunks_exact(stride).zip(out) {
        let (len, (_, tied)) = (lanes::<f64, _>(simd), top(simd, scores));
        // Without branches, which would be mispredicted.
        let none = splat::<f64, _>(simd, stride as f64);
        let (mut first, mut classes) = (none, lane_numbers::<f64, _>(simd));
        for scores in scores.chunks_exact(len) {
            first = first.min(load::<f64, _>(simd, scores).simd_ge(tied).select(classes, none));
            classes += len as f64;
        }
        *out = first.reduce_min() as usize;
    });
}

/// Turns scores into probabilities, or their logarithms. Tied classes get equal ones.
pub(super) fn normalise(scores: &mut [f64], stride: usize, logarithms: bool) {
    vectorize!(simd => for scores in scores.chunks_exact_mut(stride) {
        let (len, zero) = (lanes::<f64, _>(simd), splat::<f64, _>(simd, 0.0));
        let ((largest, tied), mut total) = (top(simd, scores), zero);
        for scores in scores.chunks_exact_mut(len) {
            let score = load::<f64, _>(simd, scores);
            let gap = score.simd_ge(tied).select(zero, score - largest);
            let [parts] = exp_parts::<f64, _, 1>(simd, [-gap]);
            let odds = parts.minus(zero);
            total += odds;
            store(if logarithms { gap } else { odds }, scores);
        }
        let total = total.reduce_sum();
        let (factor, term) = if logarithms { (1.0, -total.ln()) } else { (total.recip(), 0.0) };
        for scores in scores.chunks_exact_mut(len) {
            store(load::<f64, _>(simd, scores) * factor + term, scores);
        }
    });
}

/// Copies the first `width` values of each row. Finite values stay finite.
pub(super) fn write<T: Real>(values: &[f64], stride: usize, out: &mut [T], width: usize) {
    vectorize!(_ => for (values, out) in values.chunks_exact(stride).zip(out.chunks_exact_mut(width)) {
        for (out, &value) in out.iter_mut().zip(values) {
            let overflows = T::PRECISION == Precision::Single && value.is_finite();
            *out = T::from_f64(if overflows { value.clamp(f32::MIN.into(), f32::MAX.into()) } else { value });
        }
    });
}
