//! Running sums down the columns of a dense matrix, in one read of it where it lies.

use std::ops::Range;

use crate::error::Result;
use crate::exec::Job;
use crate::matrix::{Matrix, nth_block, with_values};
use crate::scalar::Real;
use crate::simd::*;

/// The entries that one task reads: a fraction of a millisecond.
const TASK_ENTRIES: usize = 1 << 18;
/// The columns whose running sums stay in the first-level cache.
const MAX_WIDTH: usize = 1024;
/// The rows whose weights stay in the second-level cache.
const MAX_HEIGHT: usize = 8192;
/// Rows whose sums stay in registers.
const BAND: usize = 8;

/// `K` sums for each column, which start at 0, over rows that have `W` weights each. The rows come in
/// any order.
pub(crate) trait Scan<const K: usize, const W: usize> {
    /// Adds a value in each lane. One that equals the `origin` and has weights of 1 must add nothing.
    fn add<S: Simd>(
        sums: &mut [S::f64s; K],
        values: S::f64s,
        origin: S::f64s,
        weights: [S::f64s; W],
    );

    /// The sums over two sets of rows together.
    fn merge(a: [f64; K], b: [f64; K]) -> [f64; K];
}

/// The sums of `F`, by column. Without `weights`, all are 1.
pub(crate) fn scan<F: Scan<K, W>, const K: usize, const W: usize>(
    x: Matrix<'_>,
    weights: Option<[&[f64]; W]>,
    origin: &[f64],
) -> Result<[Vec<f64>; K]> {
    let mut total = zeros(x.cols);
    let width = if x.is_row_major() { MAX_WIDTH } else { TASK_ENTRIES / x.rows.min(MAX_HEIGHT) };
    let height = TASK_ENTRIES / width.min(x.cols);
    let (across, down) = (x.cols.div_ceil(width), x.rows.div_ceil(height));
    let cols_of = |task: usize| nth_block(task % across, width, x.cols);
    Job { tasks: across * down, cycles: x.rows as f64 * x.cols as f64 }.fold(
        |(), task| {
            let (rows, cols) = (nth_block(task / across, height, x.rows), cols_of(task));
            let weights = weights.map(|all| all.map(|weights| &weights[rows.clone()]));
            let (x, origin) = (x.block(rows, cols.clone()), &origin[cols]);
            Ok(with_values!(x, data => vectorize!(simd => if x.is_row_major() && x.row_stride > 1 {
                scan_rows::<_, _, F, K, W>(simd, data, x, weights, origin)
            } else {
                scan_columns::<_, _, F, K, W>(simd, data, x, weights, origin)
            })))
        },
        |task, part| merge::<F, K, W>(&mut total, cols_of(task), &part),
    )?;
    Ok(total)
}

fn zeros<const K: usize>(len: usize) -> [Vec<f64>; K] {
    [(); K].map(|()| vec![0.0; len])
}

fn merge<F: Scan<K, W>, const K: usize, const W: usize>(
    total: &mut [Vec<f64>; K],
    cols: Range<usize>,
    part: &[Vec<f64>; K],
) {
    let total = total.each_mut().map(|sums| &mut sums[cols.clone()]);
    let part = part.each_ref().map(|sums| &sums[..cols.len()]);
    for col in 0..cols.len() {
        let both = F::merge(std::array::from_fn(|k| total[k][col]), part.map(|sums| sums[col]));
        (0..K).for_each(|k| total[k][col] = both[k]);
    }
}

#[inline(always)]
fn scan_rows<S: Simd, U: Real, F: Scan<K, W>, const K: usize, const W: usize>(
    simd: S,
    data: &[U],
    x: Matrix<'_>,
    weights: Option<[&[f64]; W]>,
    origin: &[f64],
) -> [Vec<f64>; K] {
    let (mut origins, padded) = (origin.to_vec(), x.cols.next_multiple_of(lanes::<f64, S>(simd)));
    origins.resize(padded, 0.0);
    // Lanes past the end of a row hold the next one's values, and their slots are never read.
    let mut slots = zeros(padded);
    let banded = x.rows.min(rows_in_bounds(data, x.row_stride, padded)) / BAND * BAND;
    let rows = WeightedRows { data, stride: x.row_stride, weights, origins: &origins };
    for first in (0..banded).step_by(BAND) {
        rows.add::<S, F, K, BAND>(simd, first, &mut slots);
    }
    for row in banded..x.rows {
        rows.add::<S, F, K, 1>(simd, row, &mut slots);
    }
    slots
}

/// Row-major data.
struct WeightedRows<'a, U, const W: usize> {
    data: &'a [U],
    stride: usize,
    weights: Option<[&'a [f64]; W]>,
    /// Padded to whole vectors.
    origins: &'a [f64],
}

impl<U: Real, const W: usize> WeightedRows<'_, U, W> {
    /// Adds `R` rows. If they are several, the data must reach to the padded end of each.
    #[inline(always)]
    fn add<S: Simd, F: Scan<K, W>, const K: usize, const R: usize>(
        &self,
        simd: S,
        first: usize,
        slots: &mut [Vec<f64>; K],
    ) {
        let (len, padded) = (lanes::<f64, S>(simd), self.origins.len());
        let (mut rows, mut weights): ([&[U]; R], _) = ([&[]; R], [[1.0; R]; W]);
        for r in 0..R {
            let row = &self.data[(first + r) * self.stride..];
            // With equal lengths, one bounds check serves all the rows.
            rows[r] = if R > 1 { &row[..padded] } else { row };
        }
        if let Some(all) = self.weights {
            for w in 0..W {
                weights[w].copy_from_slice(&all[w][first..][..R]);
            }
        }
        for (index, origin) in self.origins.chunks_exact(len).enumerate() {
            let (col, origin) = (index * len, load::<f64, S>(simd, origin));
            let mut sums = [origin; K];
            for k in 0..K {
                sums[k] = load::<f64, S>(simd, &slots[k][col..]);
            }
            for r in 0..R {
                // The hardware does not follow several streams within one page.
                prefetch_l2(
                    rows[r].as_ptr(),
                    (BAND * self.stride).max(prefetch_distance::<U>()) + col,
                );
                let values = match R {
                    1 => load_padded::<f64, S>(simd, &rows[r][col..]),
                    _ => load::<f64, S>(simd, &rows[r][col..]),
                };
                let mut own = [origin; W];
                for w in 0..W {
                    own[w] = splat::<f64, S>(simd, weights[w][r]);
                }
                F::add::<S>(&mut sums, values, origin, own);
            }
            for k in 0..K {
                store(sums[k], &mut slots[k][col..]);
            }
        }
    }
}

#[inline(always)]
fn scan_columns<S: Simd, U: Real, F: Scan<K, W>, const K: usize, const W: usize>(
    simd: S,
    data: &[U],
    x: Matrix<'_>,
    weights: Option<[&[f64]; W]>,
    origin: &[f64],
) -> [Vec<f64>; K] {
    let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
    let (one, whole) = (splat::<f64, S>(simd, 1.0), x.rows / (2 * len) * (2 * len));
    let mut total = zeros(x.cols);
    for (col, &origin) in origin.iter().enumerate() {
        let (values, origin) = (&data[col * x.col_stride..], splat::<f64, S>(simd, origin));
        // Two chains, since one would wait on its own results.
        let mut chains = [[zero; K]; 2];
        for (index, values) in values[..whole].chunks_exact(2 * len).enumerate() {
            prefetch_after(values, prefetch_distance::<U>());
            for half in 0..2 {
                let mut own = [one; W];
                if let Some(all) = weights {
                    for w in 0..W {
                        own[w] = load::<f64, S>(
                            simd,
                            &all[w][2 * index * len..][..2 * len][half * len..],
                        );
                    }
                }
                F::add::<S>(
                    &mut chains[half],
                    load::<f64, S>(simd, &values[half * len..]),
                    origin,
                    own,
                );
            }
        }
        for row in (whole..x.rows).step_by(len) {
            let (used, mut own) =
                (lane_indices::<f64, S>(simd).simd_lt((x.rows - row) as f64), [one; W]);
            if let Some(all) = weights {
                for w in 0..W {
                    own[w] = used.select(load_padded::<f64, S>(simd, &all[w][row..]), one);
                }
            }
            let values = used.select(load_padded::<f64, S>(simd, &values[row..]), origin);
            F::add::<S>(&mut chains[0], values, origin, own);
        }
        let mut sums = [0.0; K];
        for lane in 0..len {
            let mut parts = [sums; 2];
            for k in 0..K {
                (parts[0][k], parts[1][k]) = (chains[0][k][lane], chains[1][k][lane]);
            }
            sums = F::merge(sums, F::merge(parts[0], parts[1]));
        }
        for k in 0..K {
            total[k][col] = sums[k];
        }
    }
    total
}
