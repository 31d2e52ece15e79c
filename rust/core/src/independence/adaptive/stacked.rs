//! The draws of all pairs of rungs at once, where both variables have several.
//!
//! As in the dense engine, the triangle of K is streamed, and a row of L is gathered from. Here an
//! entry of L is one vector with a lane for each rung, so one gather serves every pair. Entries are
//! `f32`, which is ample for ranking the draws.

use std::ops::Range;

use fearless_simd::f32x8;

use super::draws::{Draws, divisor};
use super::ladder::{Ladder, MULTIPLES};
use super::limits::{ensure_room, ensure_rows};
use crate::alignment::{Centred, Observed};
use crate::error::Result;
use crate::exec::{Job, Progress, checkpoint, num_threads};
use crate::gram::{Gram, TileSpace};
use crate::independence::cost::MAX_DENSE_ROWS;
use crate::independence::grouped::AboutGroups;
use crate::independence::options::MIN_ROWS;
use crate::independence::permuted::{BatchOrders, read_band, row_start};
use crate::matrix::{blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::resample::Resampler;
use crate::scalar::times_power_of_two;
use crate::simd::*;

const LANES: usize = 8;
const _: () = assert!(MULTIPLES.len() == 6, "`sum_batch` has a case for each number of rungs");
/// The rows that are computed together.
const BAND: usize = 16;
/// This many draws share one computation of L.
const BATCH: usize = 512;
/// The cycles to compute one entry of one rung, beside those of its kernel, and to use one of all.
const ENTRY_CYCLES: f64 = 4.0;
/// Sums in `f32` resolve a deviation of this share of their size to three digits.
const RESOLUTION: f64 = 1e-4;

pub(super) fn applies(ladders: &[Ladder<'_>; 2], n: usize) -> bool {
    n >= MIN_ROWS && ladders.iter().all(|ladder| ladder.rungs.len() > 1)
}

/// `None` if the draws differ too little for `f32`, or groups leave no room.
pub(super) fn draws(
    ladders: &[Ladder<'_>; 2],
    unbiased: bool,
    max_memory: f64,
    resampler: &Resampler<'_>,
    count: usize,
) -> Result<Option<Draws>> {
    let n = resampler.scheme.n();
    let (depth, groups) = (ladders[0].rungs.len() as f64, resampler.scheme.groups());
    // Groups take the whole matrices of x, which the other engine holds only one at a time.
    if groups.is_some() && 10.0 * depth * (n as f64).powi(2) > max_memory {
        return Ok(None);
    }
    ensure_room(n, 4.0 * depth * row_start(n, n) as f64, max_memory)?;
    ensure_rows(n, MAX_DENSE_ROWS)?;
    // A batch of orders both ways, and for each thread a band of L.
    ensure_fits::<f32>(n, BATCH + 2 * BAND * LANES * num_threads())?;
    let (progress, batches) = (Progress::begin(), count.div_ceil(BATCH));
    // Preparing takes about a tenth as long as one batch.
    progress.report(0, 10 * batches);
    let mut grams =
        ladders.each_ref().map(|of| Vec::from_iter(of.rungs.iter().map(|it| it.gram.clone())));
    let within: Vec<_>;
    if let Some(groups) = groups {
        let centred = grams[0].iter().map(|gram| AboutGroups::new(gram, &groups.labels));
        within = centred.collect::<Result<_>>()?;
        grams[0] = within.iter().map(AboutGroups::gram).collect::<Result<_>>()?;
    }
    let [k, l] = grams.each_ref().map(|grams| {
        grams.iter().map(|gram| Layer::new(gram, unbiased)).collect::<Result<Vec<_>>>()
    });
    let (k, l) = (k?, l?);
    let triangle = store_triangle(&k, n)?;
    let pairs = k.len() * l.len();
    let mut values = try_zeros(count, pairs)?;
    for (batch, sums) in values.chunks_mut(BATCH * pairs).enumerate() {
        progress.report(batch, batches);
        let orders = BatchOrders::new(resampler, batch * BATCH..batch * BATCH + sums.len() / pairs);
        sum_batch(&triangle, k.len(), &l, &orders, sums)?;
    }
    let unit = |k: &Layer<'_>, l: &Layer<'_>| k.norm * l.norm / divisor(n, unbiased);
    let units = k.iter().flat_map(|k| l.iter().map(move |l| unit(k, l))).collect();
    let draws = Draws { values, units, strengths: Vec::new() };
    let is_resolved =
        |&(mean, deviation): &(f64, f64)| deviation > RESOLUTION * mean.abs().max(1e-2 / n as f64);
    Ok(draws.moments().iter().all(is_resolved).then_some(draws))
}

/// The matrix of one rung, with norm 1.
///
/// Off the diagonal it is U-centred. The biased estimator differs from that only by a product of
/// diagonals, which is given apart, so a matrix near the identity keeps its digits.
struct Layer<'g> {
    centred: Centred<'g>,
    /// What takes tiles to norm 1.
    weight: f64,
    diagonal: Vec<f64>,
    /// The norm in the kernel's own units.
    norm: f64,
}

impl<'g> Layer<'g> {
    fn new(gram: &'g Gram<'_>, unbiased: bool) -> Result<Self> {
        let (observed, [centred, _]) = Observed::tiled(gram, gram, true)?;
        let [own_sums, _] = observed.null_sums.expect("the rows are enough for U-centring");
        let n = gram.n() as f64;
        let share = if unbiased { 0.0 } else { n / (n - 2.0) };
        let norm = (own_sums.unbiased_norm + share * own_sums.diagonal_variation).sqrt();
        let inverse = if norm > 0.0 { norm.recip() } else { 0.0 };
        Ok(Self {
            weight: times_power_of_two(inverse, centred.exponent() - own_sums.exponent),
            diagonal: own_sums
                .diagonal
                .iter()
                .map(|entry| entry * share.sqrt() * inverse)
                .collect(),
            norm: times_power_of_two(norm, own_sums.exponent),
            centred,
        })
    }

    fn cycles_per_entry(&self) -> f64 {
        self.centred.gram().cycles_per_entry() + ENTRY_CYCLES
    }
}

/// The upper triangle with the layers of each entry side by side. Entries off the diagonal are
/// doubled, to stand for their mirror images.
fn store_triangle(layers: &[Layer<'_>], n: usize) -> Result<Vec<f32>> {
    let depth = layers.len();
    let mut triangle = try_zeros(row_start(n, n), depth)?;
    let mut rest = &mut triangle[..];
    let bands = blocks(0..n, BAND).map(|rows| {
        let len = depth * (row_start(rows.end, n) - row_start(rows.start, n));
        (rest.split_off_mut(..len).expect("the bands add up to the triangle"), rows)
    });
    let cycles = (row_start(n, n) * depth) as f64 * layers[0].cycles_per_entry();
    Job::each_mut(bands, cycles, |space, _, (band, rows): (&mut [f32], Range<usize>)| {
        let start = |row| row_start(row, n) - row_start(rows.start, n);
        for (lane, layer) in layers.iter().enumerate() {
            read_band(&layer.centred, space, rows.clone(), rows.start..n, |row, col, values| {
                let skipped = row.saturating_sub(col);
                let entries = band[depth * (start(row) + col + skipped - row)..].chunks_mut(depth);
                for (entry, value) in entries.zip(&values[skipped..]) {
                    entry[lane] = (2.0 * layer.weight * value) as f32;
                }
            })?;
            rows.clone()
                .for_each(|row| band[depth * start(row) + lane] = layer.diagonal[row] as f32);
        }
        Ok(())
    })?;
    Ok(triangle)
}

/// Adds the sums of one batch of orders to `sums`. K has `depth` layers.
fn sum_batch(
    triangle: &[f32],
    depth: usize,
    l: &[Layer<'_>],
    orders: &BatchOrders,
    sums: &mut [f64],
) -> Result<()> {
    let (n, count) = (l[0].diagonal.len(), sums.len() / (depth * l.len()));
    let add_row = match depth {
        2 => add_row::<2>,
        3 => add_row::<3>,
        4 => add_row::<4>,
        5 => add_row::<5>,
        _ => add_row::<6>,
    };
    let band = |(space, rows_of_l): &mut (TileSpace, Aligned<f32>), band| {
        // The stride is a power of two, so that a mask can stand in for the bounds check.
        let (rows, stride) = (nth_block(band, BAND, n), n.next_power_of_two());
        let entries = rows_of_l.try_reserve(BAND * stride * LANES)?.as_chunks_mut::<LANES>().0;
        let start = |row: usize| (row - rows.start) * stride;
        for (lane, layer) in l.iter().enumerate() {
            read_band(&layer.centred, space, rows.clone(), 0..n, |row, col, values| {
                for (entry, value) in entries[start(row) + col..].iter_mut().zip(values) {
                    entry[lane] = (layer.weight * value) as f32;
                }
            })?;
            rows.clone()
                .for_each(|row| entries[start(row) + row][lane] = layer.diagonal[row] as f32);
        }
        let mut part = vec![[0.0; LANES]; count * depth];
        for (partner, row_of_l) in rows.clone().zip(entries.chunks_exact(stride)) {
            checkpoint()?;
            add_row(triangle, row_of_l, orders, partner, &mut part);
        }
        Ok(part)
    };
    let per_entry = l.len() as f64 * l[0].cycles_per_entry() + count as f64 * ENTRY_CYCLES / 2.0;
    Job { tasks: n.div_ceil(BAND), cycles: (n * n) as f64 * per_entry }.fold(band, |_, part| {
        sums.chunks_exact_mut(l.len()).zip(&part).for_each(|(sums, lanes)| add_to(sums, lanes));
    })
}

/// For each order, adds the products of row `partner` of L with the row of K that it meets.
fn add_row<const DEPTH: usize>(
    triangle: &[f32],
    row_of_l: &[[f32; LANES]],
    orders: &BatchOrders,
    partner: usize,
    sums: &mut [[f32; LANES]],
) {
    let (triangle, n, rows) = (triangle.as_chunks::<DEPTH>().0, orders.n, orders.rows_of(partner));
    let row_of_k = |row: usize| &triangle[row_start(row, n)..][..n - row];
    vectorize!(simd => for (draw, sums) in sums.as_chunks_mut::<DEPTH>().0.iter_mut().enumerate() {
        // The hardware needs a few cache lines to recognise each new stream.
        let next = row_of_k((*rows.get(draw + 1).unwrap_or(&rows[draw])).into()).as_flattened();
        prefetch_after(&next[..next.len().min(256)], 0);
        let row = usize::from(rows[draw]);
        let found = gathered_products(simd, row_of_k(row), row_of_l, &orders.order(draw)[row..]);
        for rung in 0..DEPTH {
            store(found[rung] + f32x8::from_slice(simd, &sums[rung]), &mut sums[rung]);
        }
    });
}

/// Σ weights[j][rung]·table[indices[j]] for each rung, for a table whose length is a power of two.
#[inline(always)]
fn gathered_products<S: Simd, const DEPTH: usize>(
    simd: S,
    weights: &[[f32; DEPTH]],
    table: &[[f32; LANES]],
    indices: &[u16],
) -> [f32x8<S>; DEPTH] {
    let mask = table.len() - 1;
    let table = &table[..=mask];
    let ((weights, last_weights), (indices, last_indices)) =
        (weights.as_chunks::<2>(), indices.as_chunks::<2>());
    // Two chains of additions, since one would wait on its own results.
    let mut chains = [[f32x8::splat(simd, 0.0); DEPTH]; 2];
    for (weights, indices) in weights.iter().zip(indices) {
        for chain in 0..2 {
            let entry = f32x8::from_slice(simd, &table[usize::from(indices[chain]) & mask]);
            for rung in 0..DEPTH {
                let weight = f32x8::splat(simd, weights[chain][rung]);
                chains[chain][rung] = weight.mul_add(entry, chains[chain][rung]);
            }
        }
    }
    let [mut sums, others] = chains;
    for (weights, &index) in last_weights.iter().zip(last_indices) {
        let entry = f32x8::from_slice(simd, &table[usize::from(index) & mask]);
        for rung in 0..DEPTH {
            sums[rung] = f32x8::splat(simd, weights[rung]).mul_add(entry, sums[rung]);
        }
    }
    for rung in 0..DEPTH {
        sums[rung] += others[rung];
    }
    sums
}
