//! Co-moments: products between columns, summed over the rows.

use std::ops::Range;
use std::sync::Mutex;

use crate::error::Result;
use crate::exec::{Job, Progress, checkpoint};
use crate::features::{Features, Lanes};
use crate::linalg::{DEPTH, Dot, Output, Panels, add_column_products, padded, product};
use crate::matrix::{blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// The side of the tiles of a result.
const TILE: usize = 192;
/// With up to this many entries in the results, threads share out the rows, each summing its own
/// copy. With more, they pack a chunk of rows together and then share out the tiles.
const MAX_COPIED_ENTRIES: usize = 1 << 16;
/// Rows are summed in working precision over this many packed blocks, and from there in `f64`.
const CHUNK_BLOCKS: usize = 8;
/// A thread that works alone takes fewer, as many as stay in its second-level cache.
const LONE_CHUNK_BYTES: usize = 1 << 18;
/// Sets of up to this many columns are multiplied along their rows, [`NARROW_ROWS`] at a time.
const MAX_NARROW_COLUMNS: usize = 14;
const NARROW_ROWS: usize = 4 * DEPTH;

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
    let plan = Plan::new(sets, pairs);
    let is_narrow = sets.iter().all(|set| set.range.len() <= MAX_NARROW_COLUMNS);
    if plan.entries > MAX_COPIED_ENTRIES && !is_narrow {
        return plan.sum::<T>(0..n, true, &mut Scratch::default());
    }
    // A power of two of equal tasks divides evenly among the usual thread counts.
    let task_rows = n.div_ceil(n.div_ceil(32 * DEPTH).next_power_of_two().max(2)).max(DEPTH);
    let mut totals: Vec<Vec<f64>> = Vec::new();
    Job { tasks: n.div_ceil(task_rows), cycles: plan.cycles(n) }.fold(
        |scratch, task| match is_narrow {
            true => plan.sum_narrow::<T>(nth_block(task, task_rows, n), scratch),
            false => plan.sum::<T>(nth_block(task, task_rows, n), false, scratch),
        },
        |task, parts| match task {
            0 => totals = parts,
            _ => totals.iter_mut().zip(parts).for_each(|(total, part)| add_to(total, &part)),
        },
    )?;
    Ok(totals)
}

struct Plan<'p> {
    sets: &'p [Columns<'p>],
    pairs: &'p [(usize, usize)],
    tiles: Vec<Tile>,
    entries: usize,
}

struct Tile {
    pair: usize,
    rows: Range<usize>,
    cols: Range<usize>,
}

#[derive(Default)]
struct Scratch<T> {
    /// Block by block, one for each set.
    packed: Vec<Panels<T>>,
    tile: Aligned<T>,
}

impl<'p> Plan<'p> {
    fn new(sets: &'p [Columns<'p>], pairs: &'p [(usize, usize)]) -> Self {
        let mut tiles = Vec::new();
        for (pair, &(a, b)) in pairs.iter().enumerate() {
            for cols in blocks(0..sets[b].range.len(), TILE) {
                let height = if a == b { cols.end } else { sets[a].range.len() };
                tiles.extend(blocks(0..height, TILE).map(|rows| Tile {
                    pair,
                    rows,
                    cols: cols.clone(),
                }));
            }
        }
        let entries =
            tiles.iter().map(|tile| tile.rows.len() * tile.cols.len().max(MAX_LANES)).sum();
        Self { sets, pairs, tiles, entries }
    }

    fn cycles(&self, rows: usize) -> f64 {
        rows as f64 * (self.entries as f64 / 16.0 + 10.0)
    }

    /// The results over `rows`, chunk by chunk. If `shared`, threads share out each chunk.
    fn sum<T: Real>(
        &self,
        rows: Range<usize>,
        shared: bool,
        scratch: &mut Scratch<T>,
    ) -> Result<Vec<Vec<f64>>> {
        let width = |set: usize| self.sets[set].range.len();
        let totals = self.pairs.iter().map(|&(a, b)| try_zeros(width(a), width(b)));
        let mut totals = totals.collect::<Result<Vec<Vec<f64>>>>()?;
        let lanes: usize = (0..self.sets.len()).map(width).sum();
        let cached = LONE_CHUNK_BYTES / (lanes * DEPTH * size_of::<T>());
        let chunk_blocks = if shared { CHUNK_BLOCKS } else { cached.clamp(1, CHUNK_BLOCKS) };
        ensure_fits::<f64>(lanes, rows.len().min(chunk_blocks * DEPTH))?;
        let bands = totals.iter_mut().zip(self.pairs).map(|(total, &(_, b))| {
            total.chunks_mut(TILE * width(b)).map(Mutex::new).collect::<Vec<_>>()
        });
        let bands: Vec<_> = bands.collect();
        let (progress, chunks) = (Progress::begin(), rows.len().div_ceil(chunk_blocks * DEPTH));
        for (index, chunk) in blocks(rows.clone(), chunk_blocks * DEPTH).enumerate() {
            progress.report(index, chunks);
            checkpoint()?;
            let count = chunk.len().div_ceil(DEPTH) * self.sets.len();
            scratch.packed.resize_with(count.max(scratch.packed.len()), Panels::default);
            let pack = |index: usize, panels: &mut Panels<T>| {
                let set = &self.sets[index % self.sets.len()];
                let block = nth_block(index / self.sets.len(), DEPTH, chunk.len());
                let rows = chunk.start + block.start..chunk.start + block.end;
                set.features.pack(Lanes::Columns, rows, set.range.clone(), panels);
            };
            let add = |index: usize, packed: &[Panels<T>], values: &mut Aligned<T>| {
                let tile = &self.tiles[index];
                let stride = self.multiply(tile, packed, values);
                let mut band =
                    bands[tile.pair][tile.rows.start / TILE].lock().expect("a task panicked");
                self.flush(tile, values.chunks_exact(stride), &mut band, chunk.start > rows.start);
            };
            let packed = &mut scratch.packed[..count];
            if !shared {
                packed.iter_mut().enumerate().for_each(|(index, panels)| pack(index, panels));
                (0..self.tiles.len()).for_each(|index| add(index, packed, &mut scratch.tile));
            } else {
                let cycles = self.cycles(chunk.len());
                Job::each_mut(packed.iter_mut(), cycles, |(), index, panels| {
                    pack(index, panels);
                    Ok(())
                })?;
                Job { tasks: self.tiles.len(), cycles }.run(|values, index| {
                    add(index, packed, values);
                    Ok(())
                })?;
            }
        }
        drop(bands);
        Ok(totals)
    }

    fn sum_narrow<T: Real>(
        &self,
        rows: Range<usize>,
        Scratch { packed, .. }: &mut Scratch<T>,
    ) -> Result<Vec<Vec<f64>>> {
        let width = |set: usize| self.sets[set].range.len();
        let mut totals: Vec<_> =
            self.pairs.iter().map(|&(a, b)| vec![0.0; width(a) * width(b)]).collect();
        packed.resize_with(self.sets.len(), Panels::default);
        for rows in blocks(rows, NARROW_ROWS) {
            checkpoint()?;
            for (set, panels) in self.sets.iter().zip(&mut *packed) {
                set.features.pack(Lanes::Rows, rows.clone(), set.range.clone(), panels);
            }
            for (&(a, b), total) in self.pairs.iter().zip(&mut totals) {
                add_column_products(&packed[a], &packed[b], a == b, total);
            }
        }
        Ok(totals)
    }

    /// One tile over all the packed blocks. Returns its stride.
    fn multiply<T: Real>(
        &self,
        tile: &Tile,
        packed: &[Panels<T>],
        values: &mut Aligned<T>,
    ) -> usize {
        let (a, b) = self.pairs[tile.pair];
        let [height, stride] = [&tile.rows, &tile.cols]
            .map(|lanes| vectorize!(simd => padded::<T, _>(simd, lanes.len())));
        let upper_only = a == b && tile.rows == tile.cols;
        for (index, block) in packed.chunks_exact(self.sets.len()).enumerate() {
            let out = Output {
                values: values.reserve(height * stride),
                stride,
                accumulate: index > 0,
                upper_only,
            };
            product(
                Dot,
                block[a].stripe(tile.rows.clone()),
                block[b].stripe(tile.cols.clone()),
                out,
            );
        }
        stride
    }

    fn flush<'v, T: Real>(
        &self,
        tile: &Tile,
        rows: impl Iterator<Item = &'v [T]>,
        band: &mut [f64],
        accumulate: bool,
    ) {
        let (a, b) = self.pairs[tile.pair];
        let triangular = a == b && tile.rows == tile.cols;
        vectorize!(_ => for (row, (total, part)) in band.chunks_exact_mut(self.sets[b].range.len()).zip(rows).enumerate() {
            let first = if triangular { row } else { 0 };
            let (total, part) = (&mut total[tile.cols.clone()][first..], &part[first..]);
            if accumulate {
                add_to(total, part);
            } else {
                // Reading new memory before writing it would take two page faults.
                total.iter_mut().zip(part).for_each(|(total, &part)| *total = part.into());
            }
        });
    }
}
