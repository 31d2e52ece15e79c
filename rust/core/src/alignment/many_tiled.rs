//! The tiled route for many operands. At each place in the grid, every operand's tile is built
//! once and laid out flat in `f64`; the sums of all pairs are dot products of those.

use std::ops::Range;
use std::sync::Mutex;

use super::accumulate::flat_len;
use super::pairs::Pairs;
use super::partial::{Extras, Partial};
use super::reading::Reading;
use super::sums::{Centring, ManySums, Side};
use super::tiled::in_memory_order;
use super::vetting::{probe_weights, suspect, vet};
use crate::error::Result;
use crate::exec::{Grid, Job};
use crate::gram::{Gram, TileSpace};
use crate::linalg::{DOT_BLOCK, Runs, dot_block, panel_width};
use crate::matrix::{blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::simd::*;

/// The flat tiles of one thread hold at most this many entries, unless tiles would be tiny.
const MAX_FLAT_ENTRIES: usize = 1 << 22;
const MIN_SIDE: usize = 32;
/// Threads can share one tile by its operands, and then each row is packed only once.
const MAX_LONE_TILE: usize = 320;
/// Beside stored matrices they are cut to about this, which stays in the second-level cache.
const CACHED_FLAT_ENTRIES: usize = 1 << 16;
const STORED_WIDTH: usize = 256;
/// This much of a dozen flat tiles stays in the first-level cache.
const RUN: usize = 256;
const TASK_RUNS: usize = 16;

pub(super) fn cycles(grams: &[&Gram<'_>], pairs: Pairs) -> f64 {
    grid(grams, pairs).job().cycles
}

fn grid(grams: &[&Gram<'_>], pairs: Pairs) -> Grid {
    let (n, count) = (grams[0].n(), grams.len());
    let cycles = grams.iter().map(|gram| gram.cycles_per_entry() + 0.5).sum::<f64>()
        + pairs.among(count).count() as f64 / 8.0;
    let mut side = grams.iter().map(|gram| gram.tile_side()).fold(MIN_SIDE, usize::max);
    if n <= MAX_LONE_TILE {
        side = n.next_multiple_of(MIN_SIDE);
    }
    while side > MIN_SIDE && count * side * side > MAX_FLAT_ENTRIES {
        side = side.div_ceil(2 * MIN_SIDE) * MIN_SIDE;
    }
    match grams.iter().any(|gram| gram.stored().is_some()) {
        true => {
            let height =
                (CACHED_FLAT_ENTRIES / (count * n.min(STORED_WIDTH))).clamp(8, side) / 4 * 4;
            Grid::full((n, n), (height, STORED_WIDTH), cycles)
        }
        false => Grid::half(n, side, cycles),
    }
}

pub(super) fn sums<'g>(
    grams: &[&'g Gram<'_>],
    pairs: Pairs,
    centring: Centring,
) -> Result<ManySums<'g>> {
    let cycles = grams.iter().map(|gram| 1e3 * gram.cycles_per_entry()).sum();
    let mut readings = Job { tasks: grams.len(), cycles }
        .collect(|(), index| Reading::new(in_memory_order(grams[index], grams)))?;
    loop {
        let (mut sums, skews) = Pass::new(grams, &readings, pairs, centring).run()?;
        let mut again = false;
        for (index, side) in sums.sides.iter_mut().enumerate() {
            again |= improve(grams[index], &mut readings[index], side, centring)?;
        }
        if !again {
            for (index, side) in sums.sides.iter().enumerate() {
                vet(grams[index], &readings[index], side, skews[index], centring)?;
            }
            return Ok(sums);
        }
    }
}

/// Whether the operand's products need another pass. One that reads as all zeros is looked into
/// alone, so that a dead layer does not cost a pass over all the others.
fn improve<'g>(
    gram: &'g Gram<'_>,
    reading: &mut Reading<'g>,
    side: &mut Side<'g>,
    centring: Centring,
) -> Result<bool> {
    while reading.improve(side, centring)? {
        if side.energy(centring) == 0.0 {
            let alone = std::slice::from_ref(&*reading);
            *side = Pass::new(&[gram], alone, Pairs::All, centring).run()?.0.sides.remove(0);
        }
        if side.energy(centring) != 0.0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// One traversal.
struct Pass<'p, 'g> {
    grams: &'p [&'g Gram<'g>],
    readings: &'p [Reading<'g>],
    centring: Centring,
    grid: Grid,
    /// The first operands of the blocks that hold a wanted pair of different operands.
    blocks: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Scratch {
    /// One for each operand.
    flats: Vec<Aligned<f64>>,
    /// One for each thread that has helped with a tile.
    spaces: Mutex<Vec<[TileSpace; 1]>>,
}

type BlockSums = [[f64; DOT_BLOCK]; DOT_BLOCK];

impl<'p, 'g> Pass<'p, 'g> {
    fn new(
        grams: &'p [&'g Gram<'g>],
        readings: &'p [Reading<'g>],
        pairs: Pairs,
        centring: Centring,
    ) -> Self {
        let count = grams.len();
        let wanted = |&(g, h): &(usize, usize)| {
            let members = |block| nth_block(block, DOT_BLOCK, count);
            members(g).any(|i| members(h).any(|j| i < j && pairs.include(i, j)))
        };
        let blocks = Pairs::All.among(count.div_ceil(DOT_BLOCK)).filter(wanted);
        let blocks = blocks.map(|(g, h)| (g * DOT_BLOCK, h * DOT_BLOCK)).collect();
        Self { grams, readings, centring, grid: grid(grams, pairs), blocks }
    }

    /// Also returns each operand's symmetry probe.
    fn run(&self) -> Result<(ManySums<'g>, Vec<f64>)> {
        let (n, count) = (self.grams[0].n(), self.grams.len());
        // Three vectors a side, and the weights of the probe.
        ensure_fits::<f64>(n, 3 * count + 2)?;
        let (mut cross, mut skews) = (try_zeros(count, count)?, vec![0.0; count]);
        let mut sides: Vec<_> = self.grams.iter().map(|gram| Side::blank(gram.name, n)).collect();
        let (mut totals, weights) =
            (vec![BlockSums::default(); self.blocks.len()], probe_weights(n));
        self.grid.job().fold(
            |scratch, task| self.run_task(task, &weights, scratch),
            |task, (products, parts)| {
                add_blocks(&mut totals, &products);
                for ((side, skew), part) in sides.iter_mut().zip(&mut skews).zip(parts) {
                    *skew += part.totals.skew[0];
                    part.join((&self.grid, task), std::array::from_mut(side));
                }
            },
        )?;
        for (&(first_i, first_j), block) in self.blocks.iter().zip(totals) {
            for (i, row) in (first_i..count).zip(block) {
                for (j, total) in (first_j..count).zip(row) {
                    cross[i * count + j] = if self.grid.symmetric { 2.0 * total } else { total };
                }
            }
        }
        for (side, reading) in sides.iter_mut().zip(self.readings) {
            side.complete(&self.grid);
            reading.describe(side, self.centring, false)?;
        }
        Ok((ManySums { cross, sides }, skews))
    }

    fn run_task(
        &self,
        task: usize,
        weights: &[f64],
        Scratch { flats, spaces }: &mut Scratch,
    ) -> Result<(Vec<BlockSums>, Vec<Partial<1>>)> {
        let mut parts: Vec<_> = self.grams.iter().map(|_| Partial::new(&self.grid, task)).collect();
        let mut products = vec![BlockSums::default(); self.blocks.len()];
        let per_entry: f64 = self.grams.iter().map(|gram| gram.cycles_per_entry()).sum();
        let ((rows, tiles), spaces) = (self.grid.task(task), &*spaces);
        let spaces = || spaces.lock().expect("a task panicked");
        flats.resize_with(self.grams.len(), Aligned::default);
        for cols in tiles {
            let len = flat_len(rows.len(), cols.len(), self.grid.symmetric && rows == cols);
            // Few rows make too few tiles to share out, so idle threads help within a tile.
            let operands = flats.iter_mut().zip(&mut parts);
            Job::each_mut(operands, len as f64 * per_entry, |(), index, (flat, part)| {
                let mut space = spaces().pop().unwrap_or_default();
                space[0].forget_rows();
                let weights = suspect(self.grams[index], self.centring).map(|_| weights);
                let (place, reading) = ((&self.grid, cols.clone()), [&self.readings[index]]);
                let extras = Extras { weights, classes: None };
                part.add_tile(place, reading, extras, &mut space, flat.reserve(len))?;
                spaces().push(space);
                Ok(())
            })?;
            let (size, cycles) = (TASK_RUNS * RUN, (len * self.blocks.len()) as f64);
            Job { tasks: len.div_ceil(size), cycles }.fold(
                |(), task| Ok(self.dot_blocks(flats, nth_block(task, size, len))),
                |_, part| add_blocks(&mut products, &part),
            )?;
        }
        Ok((products, parts))
    }

    fn dot_blocks(&self, flats: &[Aligned<f64>], entries: Range<usize>) -> Vec<BlockSums> {
        let (mut totals, last) =
            (vec![BlockSums::default(); self.blocks.len()], self.grams.len() - 1);
        vectorize!(simd => for run in blocks(entries, RUN) {
            let width = panel_width::<f64, _>(simd);
            for (total, &(i, j)) in totals.iter_mut().zip(&self.blocks) {
                let [mut left, mut right] = [[&[][..]; DOT_BLOCK]; 2];
                for step in 0..DOT_BLOCK {
                    // A short last block repeats its last operand.
                    left[step] = &flats[(i + step).min(last)][run.start..];
                    right[step] = &flats[(j + step).min(last)][run.start..];
                }
                let (left, right) = (Runs { columns: left, pitch: width }, Runs { columns: right, pitch: width });
                let sums: BlockSums = dot_block(simd, left, right, run.len() / width);
                add_to(total.as_flattened_mut(), sums.as_flattened());
            }
        });
        totals
    }
}

fn add_blocks(totals: &mut [BlockSums], parts: &[BlockSums]) {
    add_to(totals.as_flattened_mut().as_flattened_mut(), parts.as_flattened().as_flattened());
}
