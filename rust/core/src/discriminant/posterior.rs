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
pub(super) fn normalise(
    scores: &mut [f64],
    [stride, classes]: [usize; 2],
    logarithms: bool,
    scratch: &mut Aligned<f64>,
) {
    vectorize!(simd => {
        let (len, zero) = (lanes::<f64, _>(simd), splat::<f64, _>(simd, 0.0));
        // One vector for each class and one lane for each row, so that few classes fill the vectors.
        let (turned, mut square) = (scratch.reserve(stride * len), [zero; MAX_LANES]);
        for rows in scores.chunks_mut(stride * len) {
            let last = rows.len() / stride - 1;
            for (first, turned) in (0..stride).step_by(len).zip(turned.chunks_exact_mut(len * len)) {
                for lane in 0..len {
                    square[lane] = load::<f64, _>(simd, &rows[lane.min(last) * stride + first..]);
                }
                transpose(&mut square);
                (0..len).for_each(#[inline(always)] |lane| store(square[lane], &mut turned[lane * len..]));
            }
            let [factor, term] = exponentiate(simd, &mut turned[..classes * len], logarithms);
            for (first, turned) in (0..stride).step_by(len).zip(turned.chunks_exact(len * len)) {
                for lane in 0..len {
                    square[lane] = load::<f64, _>(simd, &turned[lane * len..]) * factor + term;
                }
                transpose(&mut square);
                for lane in 0..len {
                    if lane <= last {
                        store(square[lane], &mut rows[lane * stride + first..]);
                    }
                }
            }
        }
    });
}

/// Replaces the scores of each class by their odds against the best, or the logarithms of those.
/// Returns the factor and the term that normalise them.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, scores: &mut [f64], logarithms: bool) -> [S::f64s; 2] {
    let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
    let (mut best, mut total) = (splat::<f64, S>(simd, f64::NEG_INFINITY), zero);
    for scores in scores.chunks_exact(len) {
        best = best.max(load::<f64, S>(simd, scores));
    }
    let tied = S::f64s::from_fn(
        simd,
        #[inline(always)]
        |lane| least_tied(best[lane]),
    );
    for scores in scores.chunks_exact_mut(len) {
        let score = load::<f64, S>(simd, scores);
        let gap = score.simd_ge(tied).select(zero, score - best);
        let [parts] = exp_parts::<f64, S, 1>(simd, [-gap]);
        let odds = parts.minus(zero);
        total += odds;
        store(if logarithms { gap } else { odds }, scores);
    }
    match logarithms {
        true => [
            zero + 1.0,
            S::f64s::from_fn(
                simd,
                #[inline(always)]
                |lane| -total[lane].ln(),
            ),
        ],
        false => [(zero + 1.0) / total, zero],
    }
}

/// Copies the first `width` values of each row. Finite values stay finite.
pub(super) fn write<T: Real>(values: &[f64], stride: usize, out: &mut [T], width: usize) {
    vectorize!(simd => {
        let (len, most) = (lanes::<f64, _>(simd), splat::<f64, _>(simd, f32::MAX.into()));
        for (values, start) in values.chunks_exact(stride).zip((0..out.len()).step_by(width)) {
            for (values, at) in values.chunks_exact(len).zip((start..start + width).step_by(len)) {
                let mut vector = load::<f64, _>(simd, values);
                if T::PRECISION == Precision::Single {
                    vector = vector.is_finite().select(vector.min(most).max(-most), vector);
                }
                // Whole vectors are quicker, and the next row overwrites any excess.
                match out.get_mut(at..at + len) {
                    Some(out) => store_as(vector, out),
                    None => store_as(vector, &mut out[at..]),
                }
            }
        }
    });
}
