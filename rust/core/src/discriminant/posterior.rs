//! From rows of scores, padded with -∞ to whole vectors, to classes and probabilities.

use std::hint::select_unpredictable;

use crate::scalar::{Precision, Real};
use crate::simd::*;

#[inline(always)]
fn largest<S: Simd>(simd: S, scores: &[f64]) -> f64 {
    let mut largest = splat::<f64, S>(simd, f64::NEG_INFINITY);
    for scores in scores.chunks_exact(lanes::<f64, S>(simd)) {
        largest = largest.max(load::<f64, S>(simd, scores));
    }
    largest.reduce_max()
}

/// The least score that differs from `score` only by rounding.
#[inline(always)]
fn least_tied(score: f64) -> f64 {
    score - 16.0 * f64::EPSILON * (1.0 + score.abs())
}

/// The first of `classes` with the largest score, for each row; without branches to mispredict.
pub(super) fn best_classes(scores: &[f64], stride: usize, classes: usize, out: &mut [usize]) {
    let rows = scores.chunks_exact(stride).zip(out);
    if classes == 2 {
        return rows.for_each(|(row, out)| *out = usize::from(row[0] < least_tied(row[1])));
    }
    vectorize!(simd => for (scores, out) in rows {
        let (len, tied) = (lanes::<f64, _>(simd), least_tied(largest(simd, scores)));
        let mut first = 0;
        for (index, scores) in scores.chunks_exact(len).enumerate().rev() {
            let best = load::<f64, _>(simd, scores).simd_ge(tied).to_bitmask();
            first = select_unpredictable(best != 0, index * len + best.trailing_zeros() as usize, first);
        }
        *out = first;
    });
}

/// Turns scores into probabilities, or their logarithms. Tied classes get equal ones.
pub(super) fn normalise(scores: &mut [f64], stride: usize, logarithms: bool) {
    vectorize!(simd => for scores in scores.chunks_exact_mut(stride) {
        let (len, zero) = (lanes::<f64, _>(simd), splat::<f64, _>(simd, 0.0));
        let (largest, mut total) = (largest(simd, scores), zero);
        let tied = least_tied(largest);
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
