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

impl<'t, T: Real> Entries<'t, T> {
    #[inline(always)]
    fn new(data: &'t [T], tile: Matrix<'_>, (rows, cols): (usize, usize)) -> Self {
        assert!((rows - 1) * tile.row_stride + cols <= data.len());
        Self { data, stride: tile.row_stride }
    }

    /// Eight bounds checks a step would cost as much as the arithmetic.
    ///
    /// # Safety
    /// The whole vector must lie within the shape given to `new`.
    #[inline(always)]
    unsafe fn whole<S: Simd>(self, simd: S, row: usize, col: usize) -> S::f64s {
        let start = row * self.stride + col;
        // SAFETY: `new` checked that the shape lies within the data.
        load::<f64, S>(simd, unsafe {
            self.data.get_unchecked(start..start + lanes::<f64, S>(simd))
        })
    }

    #[inline(always)]
    fn padded<S: Simd>(self, simd: S, row: usize, col: usize) -> S::f64s {
        load_padded::<f64, S>(simd, &self.data[row * self.stride + col..])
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
        a: Entries::new(a, pair.tiles[0], (height, width)),
        b: Entries::new(b, pair.tiles[1], (height, width)),
        width,
        diagonal: pair.diagonal,
        shifts: [splat::<f64, S>(simd, pair.shifts[0]), splat::<f64, S>(simd, pair.shifts[1])],
        col_sums: [&mut a_cols[..padded], &mut b_cols[..padded]],
        row_weights,
        col_weights: if PROBE { [&u[..padded], &v[..padded]] } else { [u, v] },
        cross: [zero; 2],
        squares: [[zero; 2]; 2],
        skew: [zero; 2],
    };
    for row in (0..height / ROWS * ROWS).step_by(ROWS) {
        // SAFETY: these rows end at or before `height`.
        unsafe { pass.add_rows::<ROWS>(row, &mut lines.rows) };
    }
    for row in height / ROWS * ROWS..height {
        // SAFETY: likewise.
        unsafe { pass.add_rows::<1>(row, &mut lines.rows) };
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
    /// Rows `first..first + R` must lie within the tiles.
    #[inline(always)]
    unsafe fn add_rows<const R: usize>(&mut self, first: usize, row_sums: &mut [&mut [f64]; 2]) {
        let simd = self.simd;
        let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
        let (mut sums, mut weights) = ([[zero; R]; 2], [[0.0; R]; 2]);
        if PROBE {
            for side in 0..2 {
                weights[side].copy_from_slice(&self.row_weights[side][first..first + R]);
            }
        }
        let diagonal = self.diagonal + first as isize;
        let mut col = 0;
        while col < self.width {
            let mut values = [[zero; R]; 2];
            let meets_diagonal =
                ((col + len - 1) as isize - diagonal).cast_unsigned() < len + R - 1;
            if col + len <= self.width && !meets_diagonal {
                for r in 0..R {
                    // SAFETY: the caller vouches for the row, and the test above for the columns.
                    let (a, b) = unsafe {
                        (self.a.whole(simd, first + r, col), self.b.whole(simd, first + r, col))
                    };
                    (values[0][r], values[1][r]) = (a - self.shifts[0], b - self.shifts[1]);
                }
            } else {
                let index = lane_numbers::<f64, S>(simd) + col as f64;
                let (inside, offset) = (index.simd_lt(self.width as f64), index - diagonal as f64);
                for r in 0..R {
                    let used = inside & offset.simd_ne(r as f64);
                    values[0][r] =
                        used.select(self.a.padded(simd, first + r, col) - self.shifts[0], zero);
                    values[1][r] =
                        used.select(self.b.padded(simd, first + r, col) - self.shifts[1], zero);
                }
            }
            self.add(values, col, &weights, &mut sums);
            col += len;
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
