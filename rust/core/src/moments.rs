//! Co-moments: products between columns, summed over the rows.

use std::ops::Range;

use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes};
use crate::linalg::{DEPTH, Dot, Output, Panels, padded, product};
use crate::matrix::{blocks, nth_block};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// The most rows that one task sums in working precision; tasks are added in `f64`.
const MAX_TASK_ROWS: usize = 4096;

/// Some columns of a set of features.
#[derive(Clone)]
pub(crate) struct Columns<'a> {
    pub features: &'a Features<'a>,
    pub range: Range<usize>,
}

/// AᵀB, row-major, for each pair (A, B) of indices into `sets`, which all have the same rows.
/// A set paired with itself gets only its upper triangle, and zeros below.
pub(crate) fn co_moments(
    sets: &[Columns<'_>],
    pairs: &[(usize, usize)],
    precision: Precision,
) -> Result<Vec<Vec<f64>>> {
    match precision {
        Precision::Single => co_moments_in::<f32>(sets, pairs),
        Precision::Double => co_moments_in::<f64>(sets, pairs),
    }
}

fn co_moments_in<T: Real>(sets: &[Columns<'_>], pairs: &[(usize, usize)]) -> Result<Vec<Vec<f64>>> {
    let n = sets[0].features.rows();
    let width = |set: usize| sets[set].range.len();
    let stride = |set: usize| vectorize!(simd => padded::<T, _>(simd, width(set)));
    let mut totals: Vec<_> = pairs.iter().map(|&(a, b)| vec![0.0; width(a) * width(b)]).collect();
    let entries: usize = pairs.iter().map(|&(a, b)| stride(a) * stride(b)).sum();
    // A power of two of equal tasks divides evenly among the usual thread counts.
    let task_rows = n.div_ceil(n.div_ceil(MAX_TASK_ROWS).next_power_of_two().max(2)).max(DEPTH / 2);

    let task = |packed: &mut Vec<Panels<T>>, task: usize| {
        packed.resize_with(sets.len(), Panels::default);
        let mut parts: Vec<_> = pairs.iter().map(|_| Aligned::<T>::default()).collect();
        for (index, rows) in blocks(nth_block(task, task_rows, n), DEPTH).enumerate() {
            checkpoint()?;
            for (set, panels) in sets.iter().zip(packed.iter_mut()) {
                set.features.pack(Lanes::Columns, rows.clone(), set.range.clone(), panels);
            }
            for (&(a, b), part) in pairs.iter().zip(&mut parts) {
                let (values, stride) = (part.reserve(stride(a) * stride(b)), stride(b));
                let out = Output { values, stride, accumulate: index > 0, upper_only: a == b };
                product(Dot, &packed[a], &packed[b], out);
            }
        }
        Ok(parts)
    };
    let merge = |_, parts: Vec<Aligned<T>>| {
        for ((&(a, b), total), part) in pairs.iter().zip(&mut totals).zip(parts) {
            let rows = total.chunks_exact_mut(width(b)).zip(part.chunks_exact(stride(b)));
            vectorize!(_ => for (row, (total, part)) in rows.enumerate() {
                let first = if a == b { row } else { 0 };
                add_to(&mut total[first..], &part[first..]);
            });
        }
    };
    Job { tasks: n.div_ceil(task_rows), cycles: n as f64 * entries as f64 / 16.0 }
        .fold(task, merge)?;
    Ok(totals)
}
