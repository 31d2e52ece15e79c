//! The dense route: Σ Kᵢⱼ·L[π(i), π(j)], entry by entry.

mod gathered;
mod transposed;

use std::ops::Range;

use super::permutations::Permutations;
use super::plan::Cost;
use crate::alignment::Centred;
use crate::error::Result;
use crate::gram::TileSpace;
use crate::matrix::blocks;
use crate::simd::*;

/// Row numbers are `u16`, to leave the caches to the values. The triangle would take 16 GiB here.
pub(super) const MAX_ROWS: usize = 1 << 16;
/// Up to this many rows, both whole matrices stay in the cache.
const MAX_CACHED_ROWS: usize = 512;
/// Rows computed together, and columns per tile.
const BAND: usize = 32;
const TILE_COLS: usize = 512;

/// With no `draws`, the cost of the statistic alone.
pub(super) fn cost(n: usize, draws: f64, entry_cycles: f64) -> Cost {
    let pairs = n as f64 * n as f64 / 2.0;
    let (per_pair, batches) = match n {
        0..=MAX_CACHED_ROWS => (0.75, draws.min(2.0)),
        _ => (1.0, (draws / gathered::BATCH as f64).ceil()),
    };
    let cycles =
        pairs * (per_pair * draws + entry_cycles * (1.0 + batches)) + 20.0 * n as f64 * draws;
    let bytes = match n {
        _ if draws == 0.0 => 0.0,
        0..=MAX_ROWS => 8.0 * pairs,
        _ => f64::INFINITY,
    };
    Cost { cycles, bytes }
}

/// Fills `sums` with those of the draws from `first` on.
pub(super) fn fill(
    matrices: &[Centred<'_>; 2],
    permutations: &Permutations,
    first: usize,
    sums: &mut [f64],
) -> Result<()> {
    // Narrower vectors gain less from it, and so lose that sooner to the reads.
    let most = MAX_CACHED_ROWS * vectorize!(simd => lanes::<f32, _>(simd)) / MAX_LANES;
    match matrices[0].gram().n() <= most {
        true => transposed::fill(matrices, permutations, first, sums),
        false => gathered::fill(matrices, permutations, first, sums),
    }
}

/// Passes each stretch of each row to `visit`, with its row and first column.
fn read_band(
    matrix: &Centred<'_>,
    space: &mut TileSpace,
    rows: Range<usize>,
    cols: Range<usize>,
    mut visit: impl FnMut(usize, usize, &[f64]),
) -> Result<()> {
    for cols in blocks(cols, TILE_COLS) {
        let (values, stride) = matrix.tile(space, rows.clone(), cols.clone())?;
        for (row, values) in rows.clone().zip(values.chunks(stride)) {
            visit(row, cols.start, &values[..cols.len()]);
        }
    }
    Ok(())
}
