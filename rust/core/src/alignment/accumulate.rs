//! The vector loop of the tiled route: one read of two tiles gives all their sums, in `f64`.

use crate::matrix::{Matrix, with_values};
use crate::scalar::Real;
use crate::simd::*;

/// Rows read together, so that column sums go to memory only once for all of them.
const ROWS: usize = 4;

/// Two tiles of the same shape, and what is known about their place.
pub(super) struct TilePair<'t> {
    pub tiles: [Matrix<'t>; 2],
    /// Subtracted from every entry.
    pub shifts: [f64; 2],
    /// The column, within the tile, at which its first row meets the diagonal. The diagonal is skipped.
    pub diagonal: isize,
    /// So is all below it.
    pub upper_only: bool,
    /// The weights u and v of the symmetry probe, for the tile's rows and for its columns.
    pub probe: Option<[[&'t [f64]; 2]; 2]>,
}

/// Sums over whole tiles.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub cross: f64,
    pub squares: [f64; 2],
    /// Σ kᵢⱼ·(uᵢvⱼ - vᵢuⱼ), which is 0 over a symmetric matrix.
    pub skew: [f64; 2],
}

impl Totals {
    pub fn add(&mut self, other: Self, weight: f64) {
        self.cross += weight * other.cross;
        for side in 0..2 {
            self.squares[side] += weight * other.squares[side];
            self.skew[side] += other.skew[side];
        }
    }
}

/// Where the sums along rows and columns are added. Columns are padded to whole vectors.
pub(super) struct Lines<'l> {
    pub rows: [&'l mut [f64]; 2],
    pub cols: [&'l mut [f64]; 2],
}

pub(super) fn accumulate(pair: &TilePair<'_>, mut lines: Lines<'_>) -> Totals {
    with_values!(pair.tiles[0], a => with_values!(pair.tiles[1], b => match pair.probe {
        Some(_) => vectorize!(simd => add_tiles::<_, _, _, true>(simd, a, b, pair, &mut lines)),
        None => vectorize!(simd => add_tiles::<_, _, _, false>(simd, a, b, pair, &mut lines)),
    }))
}

/// The entries of one tile.
#[derive(Clone, Copy)]
struct Entries<'t, T> {
    data: &'t [T],
    stride: usize,
}

impl<T: Real> Entries<'_, T> {
    /// How many of the first rows can be read as `padded` values, whole vectors, within the data.
    fn roomy_rows(self, padded: usize) -> usize {
        self.data.len().checked_sub(padded).map_or(0, |room| room / self.stride + 1)
    }

    /// With `ROOMY`, it makes no bounds check: eight a step would cost as much as the arithmetic.
    ///
    /// # Safety
    /// With `ROOMY`, the row must be one of the `roomy_rows`, and the vector within its padded width.
    #[inline(always)]
    unsafe fn load<S: Simd, const ROOMY: bool>(self, simd: S, row: usize, col: usize) -> S::f64s {
        let start = row * self.stride + col;
        if !ROOMY {
            return load_padded::<f64, S>(simd, &self.data[start..]);
        }
        // SAFETY: the caller's promise puts the vector within the data.
        load::<f64, S>(simd, unsafe {
            self.data.get_unchecked(start..start + lanes::<f64, S>(simd))
        })
    }
}

#[inline(always)]
fn add_tiles<S: Simd, A: Real, B: Real, const PROBE: bool>(
    simd: S,
    a: &[A],
    b: &[B],
    pair: &TilePair<'_>,
    lines: &mut Lines<'_>,
) -> Totals {
    let zero = splat::<f64, S>(simd, 0.0);
    let (height, width) = (pair.tiles[0].rows, pair.tiles[0].cols);
    let padded = width.next_multiple_of(lanes::<f64, S>(simd));
    let [a_cols, b_cols] = &mut lines.cols;
    let [row_weights, [u, v]] = pair.probe.unwrap_or_default();
    let mut pass = Pass::<S, A, B, PROBE> {
        simd,
        a: Entries { data: a, stride: pair.tiles[0].row_stride },
        b: Entries { data: b, stride: pair.tiles[1].row_stride },
        width,
        diagonal: pair.diagonal,
        upper_only: pair.upper_only,
        shifts: [splat::<f64, S>(simd, pair.shifts[0]), splat::<f64, S>(simd, pair.shifts[1])],
        col_sums: [&mut a_cols[..padded], &mut b_cols[..padded]],
        row_weights,
        col_weights: if PROBE { [&u[..padded], &v[..padded]] } else { [u, v] },
        cross: [zero; 2],
        squares: [[zero; 2]; 2],
        skew: [zero; 2],
    };
    let grouped =
        height.min(pass.a.roomy_rows(padded)).min(pass.b.roomy_rows(padded)) / ROWS * ROWS;
    for row in (0..grouped).step_by(ROWS) {
        // SAFETY: these rows are roomy in both tiles.
        unsafe { pass.add_rows::<ROWS, true>(row, &mut lines.rows) };
    }
    for row in grouped..height {
        // SAFETY: nothing is promised of them.
        unsafe { pass.add_rows::<1, false>(row, &mut lines.rows) };
    }
    let Pass { cross, squares: [k, l], skew, .. } = pass;
    Totals {
        cross: (cross[0] + cross[1]).reduce_sum(),
        squares: [(k[0] + k[1]).reduce_sum(), (l[0] + l[1]).reduce_sum()],
        skew: [skew[0].reduce_sum(), skew[1].reduce_sum()],
    }
}

/// The state of one read of two tiles.
struct Pass<'t, S: Simd, A, B, const PROBE: bool> {
    simd: S,
    a: Entries<'t, A>,
    b: Entries<'t, B>,
    width: usize,
    diagonal: isize,
    upper_only: bool,
    shifts: [S::f64s; 2],
    col_sums: [&'t mut [f64]; 2],
    row_weights: [&'t [f64]; 2],
    col_weights: [&'t [f64]; 2],
    /// Two chains each, since one would wait on its own results.
    cross: [S::f64s; 2],
    squares: [[S::f64s; 2]; 2],
    skew: [S::f64s; 2],
}

impl<S: Simd, A: Real, B: Real, const PROBE: bool> Pass<'_, S, A, B, PROBE> {
    /// # Safety
    /// With `ROOMY`, rows `first..first + R` must be roomy in both tiles.
    #[inline(always)]
    unsafe fn add_rows<const R: usize, const ROOMY: bool>(
        &mut self,
        first: usize,
        row_sums: &mut [&mut [f64]; 2],
    ) {
        let simd = self.simd;
        let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
        let (mut sums, mut weights) = ([[zero; R]; 2], [[0.0; R]; 2]);
        if PROBE {
            for side in 0..2 {
                weights[side].copy_from_slice(&self.row_weights[side][first..first + R]);
            }
        }
        let diagonal = self.diagonal + first as isize;
        let (a, b, shifts) = (self.a, self.b, self.shifts);
        // Plain vectors have a loop of their own, which then keeps all its values in registers.
        let whole = self.width / len * len;
        let before_diagonal = (diagonal.max(0) as usize / len * len).min(whole);
        let (mut col, least) = if self.upper_only { (before_diagonal, 0.0) } else { (0, f64::MIN) };
        while col < self.width {
            let plain_end =
                if col as isize >= diagonal + R as isize { whole } else { before_diagonal };
            let mut values = [[zero; R]; 2];
            while col < plain_end {
                for r in 0..R {
                    // SAFETY: the caller vouches for the row, and the column is within the width.
                    let (a, b) = unsafe {
                        (
                            a.load::<S, ROOMY>(simd, first + r, col),
                            b.load::<S, ROOMY>(simd, first + r, col),
                        )
                    };
                    (values[0][r], values[1][r]) = (a - shifts[0], b - shifts[1]);
                }
                self.add(values, col, &weights, &mut sums);
                col += len;
            }
            if col < self.width {
                let index = lane_numbers::<f64, S>(simd) + col as f64;
                let (inside, offset) = (index.simd_lt(self.width as f64), index - diagonal as f64);
                for r in 0..R {
                    // SAFETY: likewise.
                    let (a, b) = unsafe {
                        (
                            a.load::<S, ROOMY>(simd, first + r, col),
                            b.load::<S, ROOMY>(simd, first + r, col),
                        )
                    };
                    let used = inside & offset.simd_ne(r as f64) & offset.simd_ge(least + r as f64);
                    values[0][r] = used.select(a - shifts[0], zero);
                    values[1][r] = used.select(b - shifts[1], zero);
                }
                self.add(values, col, &weights, &mut sums);
                col += len;
            }
        }
        for side in 0..2 {
            for (total, sum) in row_sums[side][first..first + R].iter_mut().zip(sums[side]) {
                *total += sum.reduce_sum();
            }
        }
    }

    #[inline(always)]
    fn add<const R: usize>(
        &mut self,
        values: [[S::f64s; R]; 2],
        col: usize,
        [u, v]: &[[f64; R]; 2],
        row_sums: &mut [[S::f64s; R]; 2],
    ) {
        let simd = self.simd;
        for r in 0..R {
            self.cross[r % 2] = values[0][r].mul_add(values[1][r], self.cross[r % 2]);
        }
        for side in 0..2 {
            let values = values[side];
            let col_sums = &mut self.col_sums[side][col..];
            let mut col_sum = load::<f64, S>(simd, col_sums);
            for r in 0..R {
                self.squares[side][r % 2] = values[r].mul_add(values[r], self.squares[side][r % 2]);
                row_sums[side][r] += values[r];
                col_sum += values[r];
            }
            store(col_sum, col_sums);
            if PROBE {
                let (mut with_u, mut with_v) = (values[0] * u[0], values[0] * v[0]);
                for r in 1..R {
                    with_u = values[r].mul_add(u[r], with_u);
                    with_v = values[r].mul_add(v[r], with_v);
                }
                let [u, v] = self.col_weights;
                let (u, v) = (load::<f64, S>(simd, &u[col..]), load::<f64, S>(simd, &v[col..]));
                self.skew[side] += with_u.mul_sub(v, with_v * u);
            }
        }
    }
}
