//! The sums that one task finds for one operand or two, and how they join those of the whole matrix.

use std::ops::Range;

use super::accumulate::{Classes, Lines, Tiles, Totals, accumulate};
use super::reading::Reading;
use super::sums::Side;
use crate::error::Result;
use crate::exec::Grid;
use crate::gram::TileSpace;
use crate::matrix::with_values;
use crate::simd::{MAX_LANES, add_to, vectorize};

/// What a read takes in besides the operands' tiles. Each covers the whole matrix.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras<'e> {
    /// Those of the symmetry probe, if it is wanted.
    pub weights: Option<&'e [f64]>,
    pub classes: Option<Classes<'e>>,
}

pub(super) struct Partial<const N: usize> {
    pub totals: Totals,
    rows: Range<usize>,
    /// For each operand in turn: the sums along the task's rows, their diagonal entries, and the sums
    /// along the columns of its tiles, each padded to whole vectors.
    lines: Vec<f64>,
    /// Where the next tile's columns start among those.
    passed: usize,
}

impl<const N: usize> Partial<N> {
    pub fn new(grid: &Grid, task: usize) -> Self {
        let (rows, tiles) = grid.task(task);
        let width: usize = tiles.map(|cols| cols.len().next_multiple_of(MAX_LANES)).sum();
        let lines = zeros(N * (2 * rows.len() + width));
        Self { totals: Totals::default(), rows, lines, passed: 0 }
    }

    /// Reads the task's next tile.
    pub fn add_tile(
        &mut self,
        (grid, cols): (&Grid, Range<usize>),
        readings: [&Reading<'_>; N],
        Extras { weights, classes }: Extras<'_>,
        spaces: &mut [TileSpace; N],
        flat: &mut [f64],
    ) -> Result<()> {
        let (rows, height) = (self.rows.clone(), self.rows.len());
        let mut tiles = [None; N];
        for ((tile, reading), space) in tiles.iter_mut().zip(readings).zip(spaces) {
            *tile = Some(reading.tile(space, rows.clone(), cols.clone(), grid.part())?);
        }
        let weights = weights.map(|both| both.split_at(both.len() / 2));
        let tiles = Tiles {
            tiles: tiles.map(|tile| tile.expect("just read")),
            shifts: readings.map(|reading| reading.shift),
            diagonal: rows.start as isize - cols.start as isize,
            upper_only: grid.symmetric && rows == cols,
            probe: weights
                .map(|(u, v)| [rows.start, cols.start].map(|start| [&u[start..], &v[start..]])),
            classes: classes.map(|Classes { codes: [down, across], entries }| Classes {
                codes: [&down[rows.start..], &across[cols.start..]],
                entries,
            }),
        };
        let mut lines = Lines {
            rows: [(); N].map(|()| &mut [][..]),
            cols: [(); N].map(|()| &mut [][..]),
            flat,
        };
        let len = self.lines.len() / N;
        for (side, own) in self.lines.chunks_exact_mut(len).enumerate() {
            let (tile, shift) = (tiles.tiles[side], tiles.shifts[side]);
            let first = rows.start.max(cols.start);
            if first < rows.end.min(cols.end) {
                let diagonal =
                    &mut own[height..][first - rows.start..rows.end.min(cols.end) - rows.start];
                let start = (first - rows.start) * tile.row_stride + first - cols.start;
                with_values!(tile, data => for (step, out) in diagonal.iter_mut().enumerate() {
                    *out = Into::<f64>::into(data[start + step * (tile.row_stride + 1)]) - shift;
                });
            }
            (lines.rows[side], lines.cols[side]) = own.split_at_mut(2 * height + self.passed);
        }
        self.totals.add(accumulate(&tiles, lines), if grid.symmetric { 2.0 } else { 1.0 });
        self.passed += cols.len().next_multiple_of(MAX_LANES);
        Ok(())
    }

    pub fn join(&self, (grid, task): (&Grid, usize), sides: &mut [Side<'_>; N]) {
        let (rows, tiles) = grid.task(task);
        let lines = self.lines.chunks_exact(self.lines.len() / N);
        vectorize!(_ => for ((side, lines), square) in sides.iter_mut().zip(lines).zip(self.totals.squares) {
            let (row_sums, rest) = lines.split_at(rows.len());
            let (diagonal, mut col_sums) = rest.split_at(rows.len());
            side.square += square;
            add_to(&mut side.rows[rows.clone()], row_sums);
            add_to(&mut side.diagonal[rows.clone()], diagonal);
            // The columns of a tile are the rows of its mirror image.
            let target = if grid.symmetric { &mut side.rows } else { &mut side.cols };
            for cols in tiles.clone() {
                add_to(&mut target[cols.clone()], col_sums);
                col_sums = &col_sums[cols.len().next_multiple_of(MAX_LANES)..];
            }
        });
    }
}

impl<'g> Side<'g> {
    /// The sums before any task has joined them.
    pub(super) fn blank(name: &'g str, n: usize) -> Self {
        Self { name, rows: zeros(n), cols: zeros(n), diagonal: zeros(n), ..Self::default() }
    }

    /// After the last task has joined.
    pub(super) fn complete(&mut self, grid: &Grid) {
        if grid.symmetric {
            self.cols.copy_from_slice(&self.rows);
        }
    }
}

/// Not from `calloc`: it is slow for short vectors, and the untouched pages of long ones would fault
/// twice, on the read and the write of `+=`. The compiler turns to it for any zero that it can see.
fn zeros(len: usize) -> Vec<f64> {
    let mut values = Vec::with_capacity(len);
    vectorize!(_ => values.extend(std::iter::repeat_n(std::hint::black_box(0.0), len)));
    values
}
