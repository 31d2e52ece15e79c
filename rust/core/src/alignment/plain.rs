//! The inner product of two stored matrices, which needs none of the other sums.

use crate::error::Result;
use crate::exec::Job;
use crate::gram::Gram;
use crate::matrix::{Matrix, nth_block};
use crate::scalar::{Real, Values};
use crate::simd::*;

/// Few enough for the rounding errors of one sum not to build up.
const TASK_ENTRIES: usize = 1 << 15;
/// Beside a smaller product, terms that underflowed might have mattered.
const MIN_PRODUCT: f64 = 1e-250;

/// `None` unless both lie alike in one stretch of memory, need no check, and have a product in range.
pub(super) fn product(a: &Gram<'_>, b: &Gram<'_>) -> Result<Option<f64>> {
    let (Some((a, false)), Some((b, false))) = (a.stored(), b.stored()) else { return Ok(None) };
    let layout = |matrix: Matrix<'_>| {
        (matrix.precision(), matrix.rows, matrix.row_stride, matrix.col_stride)
    };
    let is_contiguous = matches!((a.row_stride, a.col_stride), (1, n) | (n, 1) if n == a.rows);
    if layout(a) != layout(b) || !is_contiguous {
        return Ok(None);
    }
    let (len, mut total) = (a.rows * a.rows, 0.0);
    Job { tasks: len.div_ceil(TASK_ENTRIES), cycles: len as f64 / 4.0 }.fold(
        |(), task| {
            let part = nth_block(task, TASK_ENTRIES, len);
            Ok(match (a.values, b.values) {
                (Values::Single(a), Values::Single(b)) => inner(&a[part.clone()], &b[part]),
                (Values::Double(a), Values::Double(b)) => inner(&a[part.clone()], &b[part]),
                _ => unreachable!("their types were compared"),
            })
        },
        |_, part| total += part,
    )?;
    Ok(Some(total).filter(|total| (MIN_PRODUCT..f64::INFINITY).contains(&total.abs())))
}

/// [`dot`], except that a square fetches and widens each value only once.
fn inner<T: Real>(a: &[T], b: &[T]) -> f64 {
    /// Enough sums for none to wait on its own results.
    const CHAINS: usize = 8;
    if !std::ptr::eq(a, b) {
        return dot(a, b);
    }
    vectorize!(simd => {
        let (len, mut chains) = (lanes::<f64, _>(simd), [splat::<f64, _>(simd, 0.0); CHAINS]);
        let groups = a.chunks_exact(CHAINS * len);
        let rest = groups.remainder();
        for group in groups {
            for index in 0..CHAINS {
                let values = load::<f64, _>(simd, &group[index * len..]);
                chains[index] = values.mul_add(values, chains[index]);
            }
        }
        chains.iter().fold(dot(rest, rest), #[inline(always)] |total, chain| total + chain.reduce_sum())
    })
}
