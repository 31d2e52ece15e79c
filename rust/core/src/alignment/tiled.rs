//! The tiled route: visit both matrices one tile at a time. It serves every pair of operands.

use std::borrow::Cow;

use super::Request;
use super::accumulate::{Lines, TilePair, Totals, accumulate};
use super::reading::Reading;
use super::sums::{Centring, Side, Sums};
use super::vetting::{probe_weights, suspect, vet};
use crate::error::Result;
use crate::exec::Grid;
use crate::gram::{Form, Gram, TileSpace};
use crate::memory::ensure_fits;
use crate::scalar::Real;
use crate::simd::{MAX_LANES, add_to};

/// Stored matrices are read in long runs, which memory delivers fastest.
const STORED_TILE: (usize, usize) = (128, 4096);
/// Beside a stored matrix, computed tiles are as wide as the cache allows.
const MIXED_TILE: (usize, usize) = (32, 1024);

pub(super) fn cycles(a: &Gram<'_>, b: &Gram<'_>) -> f64 {
    grid(a, b).job().cycles
}

pub(super) fn grid(a: &Gram<'_>, b: &Gram<'_>) -> Grid {
    let (n, cycles) = (a.n(), a.cycles_per_entry() + b.cycles_per_entry());
    match (a.stored(), b.stored()) {
        (None, None) => Grid::half(n, a.tile_side().max(b.tile_side()), cycles),
        (Some((a, _)), Some((b, _))) if a.is_row_major() && b.is_row_major() => {
            Grid::full((n, n), STORED_TILE, cycles)
        }
        _ => Grid::full((n, n), MIXED_TILE, cycles),
    }
}

/// Makes passes until their sums can be trusted. Also returns how the last one read the operands.
pub(super) fn settle<'g>(
    a: &'g Gram<'_>,
    b: &'g Gram<'_>,
    request: Request,
) -> Result<(Sums<'g>, [Reading<'g>; 2])> {
    let mut readings =
        [Reading::new(in_memory_order(a, &[b]))?, Reading::new(in_memory_order(b, &[a]))?];
    ensure_fits::<f64>(a.n(), 4)?;
    let suspects = [a, b].map(|gram| suspect(gram, request.centring));
    let weights = suspects.iter().any(Option::is_some).then(|| probe_weights(a.n()));
    let weights = weights.as_ref().map(|both| both.split_at(both.len() / 2));
    loop {
        let (mut sums, skews) = pass(readings.each_ref(), weights, [a.name, b.name])?;
        let mut improved = false;
        for (reading, side) in readings.iter_mut().zip(&mut sums.sides) {
            reading.describe(side, request.margins)?;
            improved |= reading.improve(side, request.centring)?;
        }
        if improved {
            continue;
        }
        for (index, gram) in [a, b].into_iter().enumerate() {
            vet(gram, &readings[index], &sums.sides[index], skews[index], request.centring)?;
        }
        return Ok((sums, readings));
    }
}

/// Reads a column-major matrix as its transpose, unless that would change the sums: only when both
/// operands may be asymmetric, and the other is not transposed too.
pub(super) fn in_memory_order<'g>(gram: &'g Gram<'_>, others: &[&Gram<'_>]) -> Cow<'g, Gram<'g>> {
    let is_fixed = |other: &&Gram<'_>| matches!(other.stored(), Some((matrix, false)) if matrix.is_row_major());
    match gram.stored() {
        Some((matrix, symmetric))
            if !matrix.is_row_major() && (symmetric || !others.iter().any(is_fixed)) =>
        {
            Cow::Owned(Gram {
                form: Form::Dense { matrix: matrix.transposed(), symmetric },
                name: gram.name,
            })
        }
        _ => Cow::Borrowed(gram),
    }
}

pub(super) fn write_centred<T: Real>(gram: &Gram<'_>, out: &mut [T]) -> Result<()> {
    let mut reading = Reading::new(Cow::Borrowed(gram))?;
    while !reading.is_centred() {
        let (Sums { sides: [side, _], .. }, _) = pass([&reading; 2], None, [gram.name; 2])?;
        if !reading.improve(&side, Centring::Biased)? {
            reading.subtract_means(&side, Centring::Biased);
        }
    }
    reading.write(out)
}

/// What one task found. `lines` holds, for each operand in turn: the sums along the task's rows,
/// their diagonal entries, and the sums along the columns of its tiles.
struct Partial {
    totals: Totals,
    lines: Vec<f64>,
}

/// One traversal. Also returns each operand's symmetry probe.
fn pass<'g>(
    readings: [&Reading<'_>; 2],
    weights: Option<(&[f64], &[f64])>,
    names: [&'g str; 2],
) -> Result<(Sums<'g>, [f64; 2])> {
    pass_over(grid(&readings[0].gram, &readings[1].gram), readings, weights, names)
}

/// Likewise, over the tiles of `grid` alone.
pub(super) fn pass_over<'g>(
    grid: Grid,
    readings: [&Reading<'_>; 2],
    weights: Option<(&[f64], &[f64])>,
    names: [&'g str; 2],
) -> Result<(Sums<'g>, [f64; 2])> {
    let n = readings[0].gram.n();
    // Three vectors a side, and the margins and means that follow from them.
    ensure_fits::<f64>(n, 14)?;
    // Not `vec!`, whose untouched pages would fault twice: on the read and the write of `+=`.
    let zeros = || std::iter::repeat_n(0.0, n).collect::<Vec<_>>();
    let mut sides = names.map(|name| Side {
        name,
        rows: zeros(),
        cols: zeros(),
        diagonal: zeros(),
        ..Side::default()
    });
    let mut totals = Totals::default();
    grid.job().fold(
        |spaces, task| run_task(readings, weights, &grid, task, spaces),
        |task, part| {
            totals.add(part.totals, 1.0);
            let (rows, tiles) = grid.task(task);
            for (side, lines) in sides.iter_mut().zip(part.lines.chunks_exact(part.lines.len() / 2))
            {
                let (row_sums, rest) = lines.split_at(rows.len());
                let (diagonal, mut col_sums) = rest.split_at(rows.len());
                add_to(&mut side.rows[rows.clone()], row_sums);
                add_to(&mut side.diagonal[rows.clone()], diagonal);
                for cols in tiles.clone() {
                    // The columns of a tile are the rows of its mirror image.
                    let target = if grid.symmetric { &mut side.rows } else { &mut side.cols };
                    add_to(&mut target[cols.clone()], col_sums);
                    col_sums = &col_sums[cols.len().next_multiple_of(MAX_LANES)..];
                }
            }
        },
    )?;
    for (side, square) in sides.iter_mut().zip(totals.squares) {
        side.square = square;
        if grid.symmetric {
            side.cols.copy_from_slice(&side.rows);
        }
    }
    Ok((Sums { n, cross: totals.cross, sides }, totals.skew))
}

fn run_task(
    [a, b]: [&Reading<'_>; 2],
    weights: Option<(&[f64], &[f64])>,
    grid: &Grid,
    task: usize,
    [a_space, b_space]: &mut [TileSpace; 2],
) -> Result<Partial> {
    let (rows, tiles) = grid.task(task);
    let height = rows.len();
    let width: usize = tiles.clone().map(|cols| cols.len().next_multiple_of(MAX_LANES)).sum();
    let mut part =
        Partial { totals: Totals::default(), lines: vec![0.0; 2 * (2 * height + width)] };
    let (a_lines, b_lines) = part.lines.split_at_mut(2 * height + width);
    let [(a_rows, a_cols), (b_rows, b_cols)] =
        [a_lines, b_lines].map(|lines| lines.split_at_mut(2 * height));
    let mut passed = 0;
    for cols in tiles {
        let pair = TilePair {
            tiles: [
                a.tile(a_space, rows.clone(), cols.clone(), grid.part())?,
                b.tile(b_space, rows.clone(), cols.clone(), grid.part())?,
            ],
            shifts: [a.shift, b.shift],
            diagonal: rows.start as isize - cols.start as isize,
            upper_only: grid.symmetric && rows == cols,
            probe: weights
                .map(|(u, v)| [rows.start, cols.start].map(|start| [&u[start..], &v[start..]])),
        };
        let lines =
            Lines { rows: [a_rows, b_rows], cols: [&mut a_cols[passed..], &mut b_cols[passed..]] };
        part.totals.add(accumulate(&pair, lines), if grid.symmetric { 2.0 } else { 1.0 });
        for (side, lines) in [&mut *a_rows, &mut *b_rows].into_iter().enumerate() {
            for index in rows.start.max(cols.start)..rows.end.min(cols.end) {
                let entry = pair.tiles[side].get(index - rows.start, index - cols.start);
                lines[height + index - rows.start] = entry - pair.shifts[side];
            }
        }
        passed += cols.len().next_multiple_of(MAX_LANES);
    }
    Ok(part)
}
