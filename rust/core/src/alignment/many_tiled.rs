//! The tiled route for many operands. At each place in the grid, every operand's tile is built
//! once and laid out flat in `f64`; the sums of all pairs are dot products of those.

use std::ops::Range;
use std::sync::Mutex;

use super::pairs::Pairs;
use super::reading::Reading;
use super::sums::{Centring, ManySums, Side};
use super::tiled::in_memory_order;
use super::vetting::{probe_weights, vet};
use crate::error::Result;
use crate::exec::{Grid, Job};
use crate::gram::{Gram, TileSpace};
use crate::linalg::{DOT_BLOCK, Runs, dot_block, panel_width};
use crate::matrix::{Matrix, blocks, nth_block, with_values};
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::Real;
use crate::simd::*;

/// The flat tiles of one thread hold at most this many entries, unless tiles would be tiny.
const MAX_FLAT_ENTRIES: usize = 1 << 22;
const MIN_SIDE: usize = 32;
/// Threads can share one tile by its operands, and then each row is packed only once.
const MAX_LONE_TILE: usize = 320;
/// Beside stored matrices they are cut to about this, which stays in the second-level cache.
const CACHED_FLAT_ENTRIES: usize = 1 << 16;
const STORED_WIDTH: usize = 512;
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
            let height = (CACHED_FLAT_ENTRIES / (count * n.min(STORED_WIDTH))).clamp(8, side);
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
    // The weights of the probe.
    ensure_fits::<f64>(grams[0].n(), 2)?;
    let cycles = grams.iter().map(|gram| 1e3 * gram.cycles_per_entry()).sum();
    let mut readings = Job { tasks: grams.len(), cycles }
        .collect(|(), index| Reading::new(in_memory_order(grams[index], grams)))?;
    loop {
        let (mut sums, skews) = Pass::new(grams, &readings, pairs).run()?;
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
            *side = Pass::new(&[gram], alone, Pairs::All).run()?.0.sides.remove(0);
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
    grid: Grid,
    /// The first operands of the blocks that hold a wanted pair.
    blocks: Vec<(usize, usize)>,
    /// u and then v of the symmetry probe.
    weights: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    /// One for each operand.
    flats: Vec<Aligned<f64>>,
    /// One for each thread that has helped with a tile.
    spaces: Mutex<Vec<TileSpace>>,
}

type BlockSums = [[f64; DOT_BLOCK]; DOT_BLOCK];

/// One operand's sums over one task.
#[derive(Clone)]
struct Lines {
    rows: Vec<f64>,
    diagonal: Vec<f64>,
    /// Tile after tile, each padded to whole vectors.
    cols: Vec<f64>,
    skew: f64,
}

/// A tile's place in the grid.
struct Window {
    rows: Range<usize>,
    cols: Range<usize>,
    /// Only the entries above the diagonal count; their mirror images are in the same tile.
    triangular: bool,
    /// Where its columns start in [`Lines::cols`].
    offset: usize,
}

impl Window {
    fn padded_width(&self) -> usize {
        self.cols.len().next_multiple_of(MAX_LANES)
    }

    /// The columns of a row that its flat form holds: whole vectors.
    fn kept(&self, row: usize) -> Range<usize> {
        (if self.triangular { row / MAX_LANES * MAX_LANES } else { 0 })..self.padded_width()
    }
}

impl<'p, 'g> Pass<'p, 'g> {
    fn new(grams: &'p [&'g Gram<'g>], readings: &'p [Reading<'g>], pairs: Pairs) -> Self {
        let count = grams.len();
        let wanted = |&(g, h): &(usize, usize)| {
            let members = |block| nth_block(block, DOT_BLOCK, count);
            members(g).any(|i| members(h).any(|j| pairs.include(i, j)))
        };
        let blocks = Pairs::All.among(count.div_ceil(DOT_BLOCK)).filter(wanted);
        Self {
            grams,
            readings,
            grid: grid(grams, pairs),
            blocks: blocks.map(|(g, h)| (g * DOT_BLOCK, h * DOT_BLOCK)).collect(),
            weights: probe_weights(grams[0].n()),
        }
    }

    /// Also returns each operand's symmetry probe.
    fn run(&self) -> Result<(ManySums<'g>, Vec<f64>)> {
        let (n, count, symmetric) = (self.grams[0].n(), self.grams.len(), self.grid.symmetric);
        let (mut cross, mut skews) = (try_zeros(count, count)?, vec![0.0; count]);
        let blank = |gram: &&'g Gram<'g>| {
            let (rows, cols, diagonal) = (try_zeros(n, 1)?, try_zeros(n, 1)?, try_zeros(n, 1)?);
            Ok(Side { name: gram.name, rows, cols, diagonal, ..Side::default() })
        };
        let mut sides = self.grams.iter().map(blank).collect::<Result<Vec<_>>>()?;
        let mut totals = vec![BlockSums::default(); self.blocks.len()];
        self.grid.job().fold(
            |scratch, task| self.run_task(task, scratch),
            |task, (products, lines)| {
                add_blocks(&mut totals, &products);
                let (rows, _) = self.grid.task(task);
                for ((side, skew), lines) in sides.iter_mut().zip(&mut skews).zip(lines) {
                    *skew += lines.skew;
                    add_to(&mut side.rows[rows.clone()], &lines.rows);
                    add_to(&mut side.diagonal[rows.clone()], &lines.diagonal);
                    // The columns of a tile are the rows of its mirror image.
                    let target = if symmetric { &mut side.rows } else { &mut side.cols };
                    for window in self.windows(task) {
                        add_to(&mut target[window.cols], &lines.cols[window.offset..]);
                    }
                }
            },
        )?;
        for (&(first_i, first_j), block) in self.blocks.iter().zip(totals) {
            for (i, row) in (first_i..count).zip(block) {
                for (j, total) in (first_j..count).zip(row) {
                    cross[i * count + j] = if symmetric { 2.0 * total } else { total };
                }
            }
        }
        for (index, side) in sides.iter_mut().enumerate() {
            side.square = cross[index * count + index];
            if symmetric {
                side.cols.copy_from_slice(&side.rows);
            }
            self.readings[index].describe(side, false)?;
        }
        Ok((ManySums { cross, sides }, skews))
    }

    fn windows(&self, task: usize) -> impl Iterator<Item = Window> {
        let (rows, tiles) = self.grid.task(task);
        tiles.scan(0, move |offset, cols| {
            let triangular = self.grid.symmetric && rows == cols;
            let window = Window { rows: rows.clone(), cols, triangular, offset: *offset };
            *offset += window.padded_width();
            Some(window)
        })
    }

    fn run_task(&self, task: usize, scratch: &mut Scratch) -> Result<(Vec<BlockSums>, Vec<Lines>)> {
        let (count, rows) = (self.grams.len(), vec![0.0; self.grid.task(task).0.len()]);
        let cols = vec![0.0; self.windows(task).map(|window| window.padded_width()).sum()];
        let mut lines = vec![Lines { diagonal: rows.clone(), rows, cols, skew: 0.0 }; count];
        let mut products = vec![BlockSums::default(); self.blocks.len()];
        let per_entry: f64 = self.grams.iter().map(|gram| gram.cycles_per_entry()).sum();
        for window in self.windows(task) {
            let len: usize = (0..window.rows.len()).map(|row| window.kept(row).len()).sum();
            scratch.flats.resize_with(count, Aligned::default);
            // Few rows make too few tiles to share out, so idle threads help within a tile.
            let operands = scratch.flats.iter_mut().zip(&mut lines);
            Job::each_mut(operands, len as f64 * per_entry, |(), index, (flat, lines)| {
                let spaces = || scratch.spaces.lock().expect("a task panicked");
                let mut space = spaces().pop().unwrap_or_default();
                space.forget_rows();
                self.read_tile(index, &window, &mut space, flat.reserve(len), lines)?;
                spaces().push(space);
                Ok(())
            })?;
            let (size, cycles) = (TASK_RUNS * RUN, (len * self.blocks.len()) as f64);
            Job { tasks: len.div_ceil(size), cycles }.fold(
                |(), task| Ok(self.dot_blocks(&scratch.flats, nth_block(task, size, len))),
                |_, part| add_blocks(&mut products, &part),
            )?;
        }
        Ok((products, lines))
    }

    fn read_tile(
        &self,
        index: usize,
        window: &Window,
        space: &mut TileSpace,
        flat: &mut [f64],
        lines: &mut Lines,
    ) -> Result<()> {
        let (reading, Window { rows, cols, .. }) = (&self.readings[index], window);
        let tile = reading.tile(space, rows.clone(), cols.clone(), self.grid.part())?;
        with_values!(tile, data => vectorize!(simd => {
            flatten(simd, (data, tile), reading.shift, &self.weights, window, flat, lines)
        }));
        for at in rows.start.max(cols.start)..rows.end.min(cols.end) {
            let entry = tile.get(at - rows.start, at - cols.start);
            lines.diagonal[at - rows.start] = entry - reading.shift;
        }
        Ok(())
    }

    fn dot_blocks(&self, flats: &[Aligned<f64>], entries: Range<usize>) -> Vec<BlockSums> {
        let (mut totals, last) =
            (vec![BlockSums::default(); self.blocks.len()], self.grams.len() - 1);
        vectorize!(simd => for run in blocks(entries, RUN) {
            let width = panel_width::<f64, _>(simd);
            // A short last block repeats its last operand.
            let members = |first: usize| {
                let tile = |step: usize| &flats[(first + step).min(last)][run.start..];
                Runs { columns: std::array::from_fn(tile), pitch: width }
            };
            for (total, &(i, j)) in totals.iter_mut().zip(&self.blocks) {
                let sums: BlockSums = dot_block(simd, members(i), members(j), run.len() / width);
                add_to(total.as_flattened_mut(), sums.as_flattened());
            }
        });
        totals
    }
}

fn add_blocks(totals: &mut [BlockSums], parts: &[BlockSums]) {
    add_to(totals.as_flattened_mut().as_flattened_mut(), parts.as_flattened().as_flattened());
}

/// Writes the entries that count, less `shift`, to `flat` with zeros for the others, and adds up
/// their rows, their columns and the symmetry probe.
#[inline(always)]
fn flatten<S: Simd>(
    simd: S,
    (data, tile): (&[impl Real], Matrix<'_>),
    shift: f64,
    weights: &[f64],
    window: &Window,
    mut flat: &mut [f64],
    lines: &mut Lines,
) {
    let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
    let (u, v) = weights.split_at(weights.len() / 2);
    let [row_weights, [u, v]] =
        [&window.rows, &window.cols].map(|at| [&u[at.start..], &v[at.start..]]);
    let mut skew = zero;
    for row in 0..tile.rows {
        let (kept, source) = (window.kept(row), &data[row * tile.row_stride..]);
        let out = flat.split_off_mut(..kept.len()).expect("sized for the window");
        let diagonal = (window.rows.start + row) as f64 - window.cols.start as f64;
        let least = if window.triangular { diagonal } else { 0.0 };
        let mut index = lane_numbers::<f64, S>(simd) + kept.start as f64;
        let (col_sums, [mut row_sum, mut with_u, mut with_v]) =
            (&mut lines.cols[window.offset..][kept.clone()], [zero; 3]);
        let targets = out.chunks_exact_mut(len).zip(col_sums.chunks_exact_mut(len));
        let weights = u[kept.clone()].chunks_exact(len).zip(v[kept.clone()].chunks_exact(len));
        for (step, ((out, col_sum), (u, v))) in targets.zip(weights).enumerate() {
            let col = kept.start + step * len;
            prefetch_at(source.as_ptr(), col + 2 * tile.row_stride);
            let used =
                index.simd_ge(least) & index.simd_ne(diagonal) & index.simd_lt(tile.cols as f64);
            let values = load_padded::<f64, S>(simd, source.get(col..).unwrap_or_default());
            let values = used.select(values - shift, zero);
            store(values, out);
            store(load::<f64, S>(simd, col_sum) + values, col_sum);
            (row_sum, index) = (row_sum + values, index + len as f64);
            with_u = values.mul_add(load::<f64, S>(simd, u), with_u);
            with_v = values.mul_add(load::<f64, S>(simd, v), with_v);
        }
        lines.rows[row] += row_sum.reduce_sum();
        skew += with_v * row_weights[0][row] - with_u * row_weights[1][row];
    }
    lines.skew += skew.reduce_sum();
}
