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

#[derive(Clone, Copy)]
struct VectorTotals<V> {
    /// Two chains each, since one would wait on its own results.
    cross: [V; 2],
    squares: [[V; 2]; 2],
    skew: [V; 2],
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
    let mut totals = VectorTotals { cross: [zero; 2], squares: [[zero; 2]; 2], skew: [zero; 2] };
    let height = pair.tiles[0].rows;
    for row in (0..height / ROWS * ROWS).step_by(ROWS) {
        add_rows::<S, A, B, PROBE, ROWS>(simd, (a, b), pair, row, lines, &mut totals);
    }
    for row in height / ROWS * ROWS..height {
        add_rows::<S, A, B, PROBE, 1>(simd, (a, b), pair, row, lines, &mut totals);
    }
    let VectorTotals { cross, squares: [k, l], skew } = totals;
    Totals {
        cross: (cross[0] + cross[1]).reduce_sum(),
        squares: [(k[0] + k[1]).reduce_sum(), (l[0] + l[1]).reduce_sum()],
        skew: [skew[0].reduce_sum(), skew[1].reduce_sum()],
    }
}

#[inline(always)]
fn add_rows<S: Simd, A: Real, B: Real, const PROBE: bool, const R: usize>(
    simd: S,
    (a, b): (&[A], &[B]),
    pair: &TilePair<'_>,
    first: usize,
    lines: &mut Lines<'_>,
    totals: &mut VectorTotals<S::f64s>,
) {
    let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
    let width = pair.tiles[0].cols;
    let whole = width / len * len;
    let shifts = [splat::<f64, S>(simd, pair.shifts[0]), splat::<f64, S>(simd, pair.shifts[1])];
    let (mut a_rows, mut b_rows) = ([a; R], [b; R]);
    for r in 0..R {
        a_rows[r] = &a[(first + r) * pair.tiles[0].row_stride..];
        b_rows[r] = &b[(first + r) * pair.tiles[1].row_stride..];
    }
    let mut band =
        Band::<S, PROBE, R> { rows: [[zero; R]; 2], weights: [[zero; R]; 2], totals: *totals };
    if let (true, Some([row_weights, _])) = (PROBE, pair.probe) {
        for r in 0..R {
            band.weights[0][r] = splat::<f64, S>(simd, row_weights[0][first + r]);
            band.weights[1][r] = splat::<f64, S>(simd, row_weights[1][first + r]);
        }
    }

    // Only the vectors that hold a diagonal entry, or reach past the last column, need a mask.
    let diagonal = pair.diagonal + first as isize;
    let masked_from = diagonal.clamp(0, whole as isize) as usize / len * len;
    let masked_to =
        ((diagonal + R as isize).clamp(0, whole as isize) as usize).next_multiple_of(len);
    let mut values = [[zero; R]; 2];
    for (plain, masked) in
        [(0..masked_from, masked_from..masked_to), (masked_to..whole, whole..width)]
    {
        for col in plain.step_by(len) {
            for r in 0..R {
                values[0][r] = load::<f64, S>(simd, &a_rows[r][..whole][col..]) - shifts[0];
                values[1][r] = load::<f64, S>(simd, &b_rows[r][..whole][col..]) - shifts[1];
            }
            band.add(simd, values, col, pair, lines);
        }
        for col in masked.step_by(len) {
            let index = lane_numbers::<f64, S>(simd) + col as f64;
            for r in 0..R {
                let used =
                    index.simd_lt(width as f64) & index.simd_ne((diagonal + r as isize) as f64);
                values[0][r] =
                    used.select(load_padded::<f64, S>(simd, &a_rows[r][col..]) - shifts[0], zero);
                values[1][r] =
                    used.select(load_padded::<f64, S>(simd, &b_rows[r][col..]) - shifts[1], zero);
            }
            band.add(simd, values, col, pair, lines);
        }
    }
    for side in 0..2 {
        for r in 0..R {
            lines.rows[side][first + r] += band.rows[side][r].reduce_sum();
        }
    }
    *totals = band.totals;
}

/// The running sums of `R` rows of both tiles, all in registers.
struct Band<S: Simd, const PROBE: bool, const R: usize> {
    rows: [[S::f64s; R]; 2],
    weights: [[S::f64s; R]; 2],
    totals: VectorTotals<S::f64s>,
}

impl<S: Simd, const PROBE: bool, const R: usize> Band<S, PROBE, R> {
    #[inline(always)]
    fn add(
        &mut self,
        simd: S,
        values: [[S::f64s; R]; 2],
        col: usize,
        pair: &TilePair<'_>,
        lines: &mut Lines<'_>,
    ) {
        let totals = &mut self.totals;
        for r in 0..R {
            totals.cross[r % 2] = values[0][r].mul_add(values[1][r], totals.cross[r % 2]);
        }
        for side in 0..2 {
            let values = values[side];
            let col_sums = &mut lines.cols[side][col..];
            let mut col_sum = load::<f64, S>(simd, col_sums);
            for r in 0..R {
                totals.squares[side][r % 2] =
                    values[r].mul_add(values[r], totals.squares[side][r % 2]);
                self.rows[side][r] += values[r];
                col_sum += values[r];
            }
            store(col_sum, col_sums);
            if let (true, Some([_, [u, v]])) = (PROBE, pair.probe) {
                let (mut with_u, mut with_v) =
                    (values[0] * self.weights[0][0], values[0] * self.weights[1][0]);
                for r in 1..R {
                    with_u = values[r].mul_add(self.weights[0][r], with_u);
                    with_v = values[r].mul_add(self.weights[1][r], with_v);
                }
                let (u, v) = (load::<f64, S>(simd, &u[col..]), load::<f64, S>(simd, &v[col..]));
                totals.skew[side] += with_u.mul_sub(v, with_v * u);
            }
        }
    }
}
