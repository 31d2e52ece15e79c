//! The entry-by-entry check that a stored matrix is symmetric.

use std::ops::Range;

use super::{Form, Gram};
use crate::error::{Error, Result};
use crate::exec::Grid;
use crate::matrix::{Matrix, with_values};
use crate::scalar::{Precision, Real};
use crate::simd::*;

/// Smaller tiles make runs too short for memory to deliver at speed.
const TILE: usize = 512;

struct Findings {
    least: f64,
    most: f64,
    /// The largest difference between mirror images, and the tile that has it. It is infinite if an
    /// entry or a difference is not finite.
    gap: f64,
    tile: [Range<usize>; 2],
}

impl Findings {
    const NONE: Self =
        Self { least: f64::INFINITY, most: f64::NEG_INFINITY, gap: 0.0, tile: [0..0, 0..0] };

    fn add(&mut self, other: Self) {
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
        if other.gap > self.gap {
            (self.gap, self.tile) = (other.gap, other.tile);
        }
    }
}

impl Gram<'_> {
    /// Whether the matrix is finite, and symmetric up to rounding.
    pub fn is_symmetric(&self) -> Result<bool> {
        match self.ensure_symmetric("") {
            Err(Error::InvalidInput(_) | Error::NonFinite { .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Fails unless the matrix is finite, and symmetric up to rounding. `advice` ends the message.
    pub(crate) fn ensure_symmetric(&self, advice: &str) -> Result<()> {
        let Form::Dense { matrix, .. } = self.form else { return Ok(()) };
        let Findings { least, most, gap, tile } = compare(matrix)?;
        if gap.is_infinite() {
            matrix.ensure_finite()?;
        }
        // A share of the range allows for entries computed in `f32`, whatever they are stored in.
        let (share, epsilon) = match matrix.precision() {
            Precision::Single => (1e-4, f32::EPSILON.into()),
            Precision::Double => (1e-5, f64::EPSILON),
        };
        if gap <= share * most - share * least + 8.0 * epsilon * most.max(-least) {
            return Ok(());
        }
        let (row, col) = worst_entry(matrix, tile);
        Err(Error::InvalidInput(format!(
            "{} is not symmetric: entry [{row}, {col}] is {:?} but [{col}, {row}] is {:?}; {advice}",
            self.name,
            matrix.get(row, col),
            matrix.get(col, row)
        )))
    }
}

fn compare(matrix: Matrix<'_>) -> Result<Findings> {
    let n = matrix.rows;
    let filled: Vec<f64>;
    let mut matrix = matrix.in_memory_order();
    if n < MAX_LANES {
        // Repeating the last row and column changes no finding.
        let entry =
            |at: usize| matrix.get((at / MAX_LANES).min(n - 1), (at % MAX_LANES).min(n - 1));
        filled = (0..MAX_LANES * MAX_LANES).map(entry).collect();
        matrix = Matrix::row_major(&filled, MAX_LANES, MAX_LANES)?;
    }
    let (grid, mut total) = (Grid::half(n, TILE, 1.0), Findings::NONE);
    grid.job().fold(
        |(), task| {
            let ((rows, tiles), mut found) = (grid.task(task), Findings::NONE);
            for tile in tiles.map(|cols| [rows.clone(), cols]) {
                found.add(with_values!(matrix, data => vectorize!(simd => compare_tile(simd, data, matrix, tile))));
            }
            Ok(found)
        },
        |_, found| total.add(found),
    )?;
    Ok(total)
}

/// For a row-major matrix. Its last squares overlap the ones before them, even across tiles.
#[inline(always)]
fn compare_tile<T: Real, S: Simd>(
    simd: S,
    data: &[T],
    Matrix { rows: n, row_stride: stride, .. }: Matrix<'_>,
    [rows, cols]: [Range<usize>; 2],
) -> Findings {
    let (len, mut gap) = (lanes::<T, S>(simd), splat::<T, S>(simd, 0.0));
    let mut least = splat::<T, S>(simd, f64::INFINITY);
    let mut most = splat::<T, S>(simd, f64::NEG_INFINITY);
    let mut finite = gap.is_finite();
    for row in rows.clone().step_by(len) {
        for col in (if rows == cols { row } else { cols.start }..cols.end).step_by(len) {
            let (row, col) = (row.min(n - len), col.min(n - len));
            let own = &data[row * stride + col..][..(len - 1) * stride + len];
            let mirror = &data[col * stride + row..][..(len - 1) * stride + len];
            let mut images = [gap; MAX_LANES];
            for lane in 0..len {
                prefetch_at(own.as_ptr(), (lane + len) * stride);
                prefetch_at(mirror.as_ptr(), lane * stride + 2 * len);
                images[lane] = load::<T, S>(simd, &mirror[lane * stride..]);
            }
            transpose(&mut images);
            for lane in 0..len {
                let entries = load::<T, S>(simd, &own[lane * stride..]);
                (least, most) = (least.min(entries), most.max(entries));
                let difference = (entries - images[lane]).abs();
                (gap, finite) = (gap.max(difference), finite & difference.is_finite());
            }
        }
    }
    let (least, most) = (least.reduce_min().into(), most.reduce_max().into());
    let tile = [rows, cols].map(|range| range.start.saturating_sub(len)..range.end);
    let gap = if finite.all_true() { gap.reduce_max().into() } else { f64::INFINITY };
    Findings { least, most, gap, tile }
}

/// The first of those in a tile that differ most from their mirror images, as an upper entry.
fn worst_entry(matrix: Matrix<'_>, [rows, cols]: [Range<usize>; 2]) -> (usize, usize) {
    let closeness =
        |&(row, col): &(usize, usize)| -(matrix.get(row, col) - matrix.get(col, row)).abs();
    let entries = cols.flat_map(|col| rows.clone().map(move |row| (row.min(col), row.max(col))));
    entries.min_by(|a, b| closeness(a).total_cmp(&closeness(b))).unwrap_or_default()
}
