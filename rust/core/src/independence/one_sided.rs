//! The one-sided route. With L = GGᵀ, each sum is Σ gᵀKg over the permuted columns g of G, so a
//! tile of K times a block of many such columns is one matrix product, and K is never stored.

use super::factored::Shape;
use super::permutations::{Order, Permutations};
use super::plan::Cost;
use crate::alignment::Centred;
use crate::error::Result;
use crate::exec::{Grid, Job, Progress, num_threads};
use crate::features::Rows;
use crate::gram::TileSpace;
use crate::linalg::{Axis, DEPTH, Dot, Output, Panels, padded, panel_width, product};
use crate::matrix::nth_block;
use crate::memory::{ensure_fits, try_zeros};
use crate::simd::*;

/// From about this many columns of G, the dense route is faster.
pub(super) const BREAK_EVEN_RANK: usize = 16;
/// Permuted columns per pass over K: enough to hide the cost of its tiles, and few enough to stay in cache.
const BATCH_COLUMNS: usize = 256;

/// The number of permutations per pass that `spare` bytes allow, and the cost with it.
pub(super) fn cost(
    n: usize,
    draws: f64,
    shape: Shape,
    entry_cycles: f64,
    spare: f64,
) -> (usize, Cost) {
    let rank = (shape.rank - usize::from(shape.classes)).max(1);
    let (n, draw_bytes) = (n as f64, 16.0 * n as f64 * rank as f64);
    let batch = BATCH_COLUMNS
        .div_ceil(rank)
        .min((spare / draw_bytes - 1.0) as usize)
        .min(draws as usize)
        .max(1);
    let per_pair =
        draws * rank as f64 / 14.0 + (entry_cycles + 1.0) * ((draws / batch as f64).ceil() + 1.0);
    let cycles = n * n / 2.0 * per_pair + n * draws * (10.0 + 3.0 * rank as f64);
    (batch, Cost { cycles, bytes: draw_bytes * (batch + 1) as f64 })
}

/// Fills `sums` with those of the draws from `first` on. `inverse` says that the factor is that of x.
pub(super) fn fill(
    whole: &Centred<'_>,
    factor: &Rows,
    inverse: bool,
    batch: usize,
    permutations: &Permutations,
    first: usize,
    sums: &mut [f64],
) -> Result<()> {
    let (n, rank) = (whole.gram().n(), factor.width);
    let mut permuted = try_zeros(batch * rank, n)?;
    ensure_fits::<f64>(n, (batch * rank).next_multiple_of(MAX_LANES) + 2 * num_threads())?;
    let mut packed: Vec<Panels<f64>> = (0..n.div_ceil(DEPTH)).map(|_| Panels::default()).collect();
    let (progress, batches) = (Progress::begin(), sums.len().div_ceil(batch));
    for (index, sums) in sums.chunks_mut(batch).enumerate() {
        progress.report(index, batches);
        let columns = sums.len() * rank;
        let cycles = 3.0 * (columns * n) as f64;
        Job::each_mut(
            permuted[..columns * n].chunks_mut(rank * n),
            cycles,
            |order: &mut Order, draw, target| {
                let order = order.draw(permutations, first + index * batch + draw, inverse);
                for (col, target) in target.chunks_exact_mut(n).enumerate() {
                    target
                        .iter_mut()
                        .zip(order)
                        .for_each(|(target, &row)| *target = factor.row(row)[col]);
                }
                Ok(())
            },
        )?;
        Job::each_mut(&mut packed, cycles, |(), block, panels| {
            let along = Axis { range: nth_block(block, DEPTH, n), stride: 1, subset: None };
            panels.pack(&permuted, &Axis { range: 0..columns, stride: n, subset: None }, &along);
            Ok(())
        })?;
        for (sum_of_draw, forms) in
            sums.iter_mut().zip(quadratic_forms(whole, &packed)?.chunks(rank))
        {
            *sum_of_draw = sum(forms);
        }
    }
    Ok(())
}

#[derive(Default)]
struct Scratch {
    space: TileSpace,
    tile: Panels<f64>,
    products: Aligned<f64>,
}

/// gᵀKg for each lane g of `packed`, which holds one block per stretch of rows.
fn quadratic_forms(k: &Centred<'_>, packed: &[Panels<f64>]) -> Result<Vec<f64>> {
    let columns = packed[0].lanes;
    let stride = vectorize!(simd => padded::<f64, _>(simd, columns));
    let grid = Grid::half(k.gram().n(), DEPTH, k.gram().cycles_per_entry() + columns as f64 / 14.0);
    let task = |Scratch { space, tile, products }: &mut Scratch, task| {
        let (rows, tiles) = grid.task(task);
        let mut forms = vec![0.0; stride];
        for cols in tiles {
            // The mirror image has the rows along its lanes, as packing wants them.
            let (values, row_stride) = k.tile(space, cols.clone(), rows.clone())?;
            let axis = |len, stride| Axis { range: 0..len, stride, subset: None };
            tile.pack(values, &axis(rows.len(), 1), &axis(cols.len(), row_stride));
            if k.unbiased && rows == cols {
                tile.clear_diagonal();
            }
            let out = Output {
                values: products.reserve(DEPTH * stride),
                stride,
                accumulate: false,
                upper_only: false,
            };
            product(Dot, &*tile, &packed[cols.start / DEPTH], out);
            let (own, weight) = (&packed[rows.start / DEPTH], if rows == cols { 1.0 } else { 2.0 });
            vectorize!(simd => {
                let (len, width) = (lanes::<f64, _>(simd), panel_width::<f64, _>(simd));
                for first in (0..columns).step_by(len) {
                    let mut total = splat::<f64, _>(simd, 0.0);
                    for (g, kg) in own.panel(simd, first).chunks_exact(width).zip(products.chunks_exact(stride)) {
                        total += load::<f64, _>(simd, &g[first % width..]) * load::<f64, _>(simd, &kg[first..]);
                    }
                    store(total.mul_add(weight, load::<f64, _>(simd, &forms[first..])), &mut forms[first..]);
                }
            });
        }
        Ok(forms)
    };
    let mut forms = vec![0.0; columns];
    grid.job().fold(task, |_, part| add_to(&mut forms, &part))?;
    Ok(forms)
}
