//! Many rows: each pair is visited once, through a gather.
//!
//! One row of L stays in the first-level cache while a batch of permutations gathers from it. The
//! triangle of K is stored and streamed; rows of L are computed again for each batch.

use super::{BAND, cost, read_band};
use crate::alignment::Centred;
use crate::error::Result;
use crate::exec::{Job, checkpoint, num_threads};
use crate::gram::TileSpace;
use crate::independence::permutations::{Order, Permutations};
use crate::matrix::{blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::simd::{add_to, prefetch, prefetch_at};

/// Permutations that share one computation of L.
pub(super) const BATCH: usize = 256;
/// With more rows the triangle leaves the caches, and this many entries cover the wait for memory.
const MAX_CACHED_TRIANGLE: usize = 2048;
const AHEAD: usize = 768;

pub(super) fn fill(
    [k, l]: &[Centred<'_>; 2],
    permutations: &Permutations,
    first: usize,
    sums: &mut [f64],
) -> Result<()> {
    let n = k.gram().n();
    let triangle = store_triangle(k)?;
    // For each thread, a band of L and a batch of orders both ways.
    ensure_fits::<f64>(n, (2 * BAND + BATCH / 2) * num_threads())?;
    let cycles = cost(n, sums.len() as f64, 0.0).cycles;
    Job::each_mut(sums.chunks_mut(BATCH), cycles, |order: &mut Order, batch, sums| {
        let (mut forward, mut backward) =
            (Vec::with_capacity(sums.len() * n), vec![0; sums.len() * n]);
        for draw in 0..sums.len() {
            for (row, &partner) in
                order.draw(permutations, first + batch * BATCH + draw, false).iter().enumerate()
            {
                forward.push(partner as u16);
                backward[partner * sums.len() + draw] = row as u16;
            }
        }
        let count = sums.len();
        let band = |(space, rows_of_l): &mut (TileSpace, Vec<f64>), band| {
            // A power of two, so that a mask can stand in for the bounds check.
            let (rows, stride) = (nth_block(band, BAND, n), n.next_power_of_two());
            rows_of_l.resize(BAND * stride, 0.0);
            read_band(l, space, rows.clone(), 0..n, |row, col, values| {
                rows_of_l[(row - rows.start) * stride + col..][..values.len()]
                    .copy_from_slice(values);
            })?;
            let mut part = vec![0.0; count];
            for (partner, row_of_l) in rows.zip(rows_of_l.chunks_exact_mut(stride)) {
                checkpoint()?;
                if l.unbiased {
                    row_of_l[partner] = 0.0;
                }
                let rows_of_k = &backward[partner * count..][..count];
                let row_of_k = |row: usize| &triangle[row_start(row, n)..][..n - row];
                for (draw, &row) in rows_of_k.iter().enumerate() {
                    let (row, next) =
                        (usize::from(row), (*rows_of_k.get(draw + 1).unwrap_or(&row)).into());
                    let indices = &forward[draw * n + row..][..n - row];
                    let (row, next) = (row_of_k(row), row_of_k(next));
                    // The hardware needs a few cache lines to recognise each new stream.
                    prefetch(&next[..next.len().min(128)]);
                    part[draw] += match n > MAX_CACHED_TRIANGLE {
                        true => gathered_dot::<true>([row, next], row_of_l, indices),
                        false => gathered_dot::<false>([row, next], row_of_l, indices),
                    };
                }
            }
            Ok(part)
        };
        Job { tasks: n.div_ceil(BAND), cycles: cost(n, count as f64, 0.0).cycles }
            .fold(band, |_, part| add_to(sums, &part))
    })
}

/// Where a row begins in a triangle that holds each row from its diagonal entry on.
fn row_start(row: usize, n: usize) -> usize {
    row * (2 * n + 1 - row) / 2
}

/// The upper triangle, with entries off the diagonal doubled to stand for their mirror images.
fn store_triangle(k: &Centred<'_>) -> Result<Vec<f64>> {
    let n = k.gram().n();
    let mut triangle = try_zeros(row_start(n, n), 1)?;
    let mut rest = &mut triangle[..];
    let bands = blocks(0..n, BAND).map(|rows| {
        let len = row_start(rows.end, n) - row_start(rows.start, n);
        (rest.split_off_mut(..len).expect("the bands add up to the triangle"), rows)
    });
    let cycles = cost(n, 1.0, k.gram().cycles_per_entry()).cycles;
    Job::each_mut(bands, cycles, |space, _, (band, rows)| {
        read_band(k, space, rows.clone(), rows.start..n, |row, col, values| {
            let skipped = row.saturating_sub(col);
            let target =
                &mut band[row_start(row, n) - row_start(rows.start, n) + (col + skipped - row)..];
            target
                .iter_mut()
                .zip(&values[skipped..])
                .for_each(|(target, value)| *target = 2.0 * value);
            if col <= row {
                target[0] = if k.unbiased { 0.0 } else { values[skipped] };
            }
        })
    })?;
    Ok(triangle)
}

/// Σ weights[j]·table[indices[j]]. Plain loads beat the gather instructions of current CPUs.
/// If `FAR`, weights are fetched ahead, and after them the `next` ones.
#[inline]
fn gathered_dot<const FAR: bool>(
    [weights, next]: [&[f64]; 2],
    table: &[f64],
    indices: &[u16],
) -> f64 {
    let mask = table.len() - 1;
    let table = &table[..=mask];
    let turn = if FAR { weights.len().saturating_sub(AHEAD) / 8 } else { 0 };
    let streams = [weights.as_ptr(), next.as_ptr().wrapping_sub(weights.len())];
    let ((weights, last_weights), (indices, last_indices)) =
        (weights.as_chunks::<8>(), indices.as_chunks::<8>());
    let mut chains = [0.0; 8];
    for (steps, stream) in [0..turn, turn..weights.len()].into_iter().zip(streams) {
        let pairs = weights[steps.clone()].iter().zip(&indices[steps.clone()]);
        for (step, (weights, indices)) in steps.zip(pairs) {
            if FAR {
                prefetch_at(stream, 8 * step + AHEAD);
            }
            for lane in 0..8 {
                chains[lane] += weights[lane] * table[usize::from(indices[lane]) & mask];
            }
        }
    }
    let rest = last_weights
        .iter()
        .zip(last_indices)
        .map(|(weight, &index)| weight * table[usize::from(index) & mask]);
    chains.iter().sum::<f64>() + rest.sum::<f64>()
}
