//! Co-moments: products between columns, summed over the rows.

use std::ops::Range;
use std::sync::Mutex;

use crate::error::Result;
use crate::exec::{Job, Progress, checkpoint};
use crate::features::{Lanes, RowSource};
use crate::linalg::{Axis, DEPTH, Dot, Output, PANEL, Panels, padded, product};
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// The side of the tiles of a result, in columns.
const TILE: usize = 192;
/// With up to this many entries in the results, threads share out the rows, each summing its own
/// copy. With more, they pack a chunk of rows together and then share out the tiles.
const MAX_COPIED_ENTRIES: usize = 1 << 16;
/// A chunk of this many rows is summed in working precision, and the chunks are added up in `f64`.
const CHUNK_ROWS: usize = 8 * DEPTH;
/// Fewer narrow sets than this gain nothing from being packed as one.
pub(crate) const MIN_SIDE_BY_SIDE: usize = 6;

/// Some columns of a set of features.
#[derive(Clone)]
pub(crate) struct Columns<'a> {
    pub features: &'a RowSource<'a>,
    pub range: Range<usize>,
}

impl<'a> Columns<'a> {
    pub fn all(features: &'a RowSource<'a>) -> Self {
        Self { features, range: 0..features.cols() }
    }
}

/// What [`co_moments`] multiplies.
pub(crate) trait ColumnSet: Sync {
    fn rows(&self) -> usize;

    fn width(&self) -> usize;

    /// Packs some rows, with a lane for each column.
    fn pack<T: Real>(&self, rows: Range<usize>, out: &mut Panels<T>, spare: &mut Aligned<T>);
}

impl ColumnSet for Columns<'_> {
    fn rows(&self) -> usize {
        self.features.rows()
    }

    fn width(&self) -> usize {
        self.range.len()
    }

    fn pack<T: Real>(&self, rows: Range<usize>, out: &mut Panels<T>, _: &mut Aligned<T>) {
        self.features.pack(Lanes::Columns, rows, self.range.clone(), out);
    }
}

/// Several sets side by side. Apart, narrow ones would leave most lanes of a product empty.
impl ColumnSet for Vec<Columns<'_>> {
    fn rows(&self) -> usize {
        self[0].rows()
    }

    fn width(&self) -> usize {
        self.iter().map(Columns::width).sum()
    }

    fn pack<T: Real>(&self, rows: Range<usize>, out: &mut Panels<T>, spare: &mut Aligned<T>) {
        if let [only] = &self[..] {
            return only.pack(rows, out, spare);
        }
        let (stride, mut first) = (rows.len().next_multiple_of(PANEL), 0);
        let columns = spare.reserve(self.width() * stride);
        for Columns { features, range } in self {
            features.pack(Lanes::Rows, rows.clone(), range.clone(), out);
            out.unpack_steps(&mut columns[first * stride..], stride);
            first += range.len();
        }
        let along = Axis { range: 0..rows.len(), stride: 1, subset: None };
        out.pack(columns, &Axis { range: 0..first, stride, subset: None }, &along);
    }
}

/// The dot product of each two `vectors` of one length, in the upper triangle of a row-major matrix.
pub(crate) fn dot_products(vectors: &[&[f64]]) -> Result<Vec<f64>> {
    let (count, n) = (vectors.len(), vectors[0].len());
    if count < MIN_SIDE_BY_SIDE || n == 0 {
        let mut products = try_zeros(count, count)?;
        for i in 0..count {
            (i..count).for_each(|j| products[i * count + j] = dot(vectors[i], vectors[j]));
        }
        return Ok(products);
    }
    let columns = vectors.iter().map(|vector| Matrix::strided(vector, n, 1, 1));
    let sources: Vec<_> = columns.map(RowSource::raw).collect();
    let all: Vec<_> = sources.iter().map(Columns::all).collect();
    Ok(co_moments(&[all], &[(0, 0)], Precision::Double)?.remove(0))
}

/// AᵀB, row-major, for each pair (A, B) of indices into `sets`, which all have the same rows.
/// A set paired with itself gets only its upper triangle, and zeros below.
pub(crate) fn co_moments(
    sets: &[impl ColumnSet],
    pairs: &[(usize, usize)],
    precision: Precision,
) -> Result<Vec<Vec<f64>>> {
    match precision {
        Precision::Single => co_moments_in::<f32>(sets, pairs),
        Precision::Double => co_moments_in::<f64>(sets, pairs),
    }
}

fn co_moments_in<T: Real>(
    sets: &[impl ColumnSet],
    pairs: &[(usize, usize)],
) -> Result<Vec<Vec<f64>>> {
    let n = sets[0].rows();
    let tiling = Tiling::new(sets, pairs);
    if tiling.entries > MAX_COPIED_ENTRIES {
        return tiling.sum::<T>(0..n, true, &mut Vec::new());
    }
    // A power of two of equal tasks divides evenly among the usual thread counts.
    let task_rows = n.div_ceil(n.div_ceil(32 * DEPTH).next_power_of_two().max(2)).max(DEPTH);
    let mut totals: Vec<Vec<f64>> = Vec::new();
    Job { tasks: n.div_ceil(task_rows), cycles: tiling.cycles(n) }.fold(
        |scratch, task| tiling.sum::<T>(nth_block(task, task_rows, n), false, scratch),
        |task, parts| match task {
            0 => totals = parts,
            _ => totals.iter_mut().zip(parts).for_each(|(total, part)| add_to(total, &part)),
        },
    )?;
    Ok(totals)
}

/// The results of one call, cut into tiles.
struct Tiling<'p, C> {
    sets: &'p [C],
    pairs: &'p [(usize, usize)],
    tiles: Vec<Tile>,
    /// The number of entries in all tiles, counting a row as at least one vector.
    entries: usize,
}

/// A block of the result for `pairs[pair]`.
struct Tile {
    pair: usize,
    rows: Range<usize>,
    cols: Range<usize>,
}

impl<'p, C: ColumnSet> Tiling<'p, C> {
    fn new(sets: &'p [C], pairs: &'p [(usize, usize)]) -> Self {
        let mut tiles = Vec::new();
        for (pair, &(a, b)) in pairs.iter().enumerate() {
            for cols in blocks(0..sets[b].width(), TILE) {
                let height = if a == b { cols.end } else { sets[a].width() };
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

    fn width(&self, set: usize) -> usize {
        self.sets[set].width()
    }

    /// The results over `rows`, chunk by chunk. If `parallel`, threads share out each chunk.
    /// `packed` is scratch space: for each block of a chunk's rows, one entry per set.
    fn sum<T: Real>(
        &self,
        rows: Range<usize>,
        parallel: bool,
        packed: &mut Vec<Panels<T>>,
    ) -> Result<Vec<Vec<f64>>> {
        let sets = self.sets;
        let totals = self.pairs.iter().map(|&(a, b)| try_zeros(self.width(a), self.width(b)));
        let mut totals = totals.collect::<Result<Vec<Vec<f64>>>>()?;
        let columns = sets.iter().map(C::width).sum();
        ensure_fits::<f64>(columns, rows.len().min(CHUNK_ROWS))?;
        // Each result has a lock for each band of tiles.
        let bands = totals.iter_mut().zip(self.pairs).map(|(total, &(_, b))| {
            total.chunks_mut(TILE * self.width(b)).map(Mutex::new).collect::<Vec<_>>()
        });
        let bands: Vec<_> = bands.collect();
        let (progress, chunks) = (Progress::begin(), rows.len().div_ceil(CHUNK_ROWS));
        for (index, chunk) in blocks(rows, CHUNK_ROWS).enumerate() {
            progress.report(index, chunks);
            checkpoint()?;
            let cycles = if parallel { self.cycles(chunk.len()) } else { 0.0 };
            packed.resize_with(chunk.len().div_ceil(DEPTH) * sets.len(), Panels::default);
            Job::each_mut(packed.iter_mut(), cycles, |spare, index, panels| {
                let set = &sets[index % sets.len()];
                let block = nth_block(index / sets.len(), DEPTH, chunk.len());
                let rows = chunk.start + block.start..chunk.start + block.end;
                set.pack(rows, panels, spare);
                Ok(())
            })?;
            Job { tasks: self.tiles.len(), cycles }.run(|values, index| {
                let tile = &self.tiles[index];
                self.add_tile(tile, packed, values, &bands[tile.pair][tile.rows.start / TILE]);
                Ok(())
            })?;
        }
        drop(bands);
        Ok(totals)
    }

    /// Computes one tile over a packed chunk in the scratch `values`, and adds it to its `band`.
    fn add_tile<T: Real>(
        &self,
        tile: &Tile,
        packed: &[Panels<T>],
        values: &mut Aligned<T>,
        band: &Mutex<&mut [f64]>,
    ) {
        let (a, b) = self.pairs[tile.pair];
        let [height, stride] = [&tile.rows, &tile.cols]
            .map(|lanes| vectorize!(simd => padded::<T, _>(simd, lanes.len())));
        let values = values.reserve(height * stride);
        let upper_only = a == b && tile.rows == tile.cols;
        for (index, block) in packed.chunks_exact(self.sets.len()).enumerate() {
            let out = Output { values, stride, accumulate: index > 0, upper_only };
            let left = block[a].stripe(tile.rows.clone());
            product(Dot, left, block[b].stripe(tile.cols.clone()), out);
        }
        let mut band = band.lock().expect("a task panicked");
        let rows = band.chunks_exact_mut(self.width(b)).zip(values.chunks_exact(stride));
        vectorize!(_ => for (row, (total, part)) in rows.enumerate() {
            let first = if upper_only { row } else { 0 };
            add_to(&mut total[tile.cols.clone()][first..], &part[first..]);
        });
    }
}
