//! The traversal that scores many multiples of a bandwidth from one set of distances.
//!
//! With A = ⟨K̃, L̃⟩ and B = ⟨K̃, K̃⟩ the score is A / (√B·‖L̃‖). Its slope follows from the same
//! products of D = -t·dK/dt, since centring is linear.

use super::tile::{COPIES, Curve, Entries, ROWS, Space, Tile, grid};
use crate::alignment::{Centring, Side, Target};
use crate::error::Result;
use crate::kernel::Pairwise;
use crate::memory::ensure_fits;
use crate::simd::*;

const CYCLES_PER_CURVE: f64 = 2.0;
/// Centring may cancel this factor of the sum of squares: five of the sixteen digits, one more than a
/// score may lose, since these sums only rank bandwidths.
const MAX_CANCELLATION: f64 = 1e5;
/// Below this, squares that underflowed may have mattered.
const MIN_NORM: f64 = 1e-250;

/// The products of one kernel matrix.
pub(super) struct Scanned {
    /// A.
    pub cross: f64,
    /// B.
    pub norm: f64,
    pub score: f64,
    /// The derivative of the score by -ln t.
    pub slope: f64,
    /// Whether the score kept its digits.
    pub is_accurate: bool,
    pub side: Side<'static>,
}

/// The sums of one curve off the diagonal.
struct Totals {
    /// ΣK′L̃, ΣK′K′, ΣDL̃ and ΣDK′.
    products: [f64; 4],
    /// The row sums of K′ and of D.
    lines: [Vec<f64>; 2],
}

pub(super) fn scan(
    pairs: &Pairwise<'_>,
    target: &Target<'_>,
    curves: &[Curve],
) -> Result<Vec<Scanned>> {
    let (n, side) = (pairs.left.rows(), pairs.tile_side());
    let grid = grid(pairs, target, CYCLES_PER_CURVE * curves.len() as f64);
    ensure_fits::<f64>(n, 3 * curves.len() + 2)?;
    let empty = |_| Totals { products: [0.0; 4], lines: [vec![0.0; n], vec![0.0; n]] };
    let mut totals: Vec<Totals> = curves.iter().map(empty).collect();
    // For each tile and curve: four products, then the sums of K′ and D along rows and along columns.
    let record = 4 + 4 * side;
    grid.job().fold(
        |space: &mut Space, task| {
            let (rows, tiles) = grid.task(task);
            let mut part = vec![0.0; tiles.clone().count() * curves.len() * record];
            for (cols, part) in tiles.zip(part.chunks_exact_mut(curves.len() * record)) {
                let tile = space.tile(pairs, target, [&rows, &cols])?;
                for (&curve, out) in curves.iter().zip(part.chunks_exact_mut(record)) {
                    vectorize!(simd => add_tile(simd, &tile, curve, out));
                }
            }
            Ok(part)
        },
        |task, part| {
            let (rows, tiles) = grid.task(task);
            for (cols, part) in tiles.zip(part.chunks_exact(curves.len() * record)) {
                for (totals, part) in totals.iter_mut().zip(part.chunks_exact(record)) {
                    add_to(&mut totals.products, &part[..4]);
                    for (index, lines) in totals.lines.iter_mut().enumerate() {
                        add_to(&mut lines[rows.clone()], &part[4 + index * side..]);
                        add_to(&mut lines[cols.clone()], &part[4 + (2 + index) * side..]);
                    }
                }
            }
        },
    )?;
    Ok(totals.into_iter().map(|totals| finish(totals, target)).collect())
}

#[inline(always)]
fn add_tile<S: Simd>(simd: S, tile: &Tile<'_>, curve: Curve, out: &mut [f64]) {
    let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
    let (out, lines) = out.split_at_mut(4);
    let side = lines.len() / 4;
    let (row_sums, col_sums) = lines.split_at_mut(2 * side);
    let mut products = [zero; 4];
    for first in (0..tile.height).step_by(ROWS) {
        let (band, mut along_rows) = (tile.band(first), [[zero; ROWS]; 2]);
        for col in (tile.first_col(simd, first)..tile.width).step_by(len) {
            let Entries { measure, value, fall, target } = band.entries(simd, curve, col);
            let mut along_cols = [
                load::<f64, S>(simd, &col_sums[col..]),
                load::<f64, S>(simd, &col_sums[side + col..]),
            ];
            for r in 0..ROWS {
                let both = [value[r], measure[r] * fall[r]];
                for i in 0..2 {
                    products[2 * i] = both[i].mul_add(target[r], products[2 * i]);
                    products[2 * i + 1] = both[i].mul_add(value[r], products[2 * i + 1]);
                    along_rows[i][r] += both[i];
                    along_cols[i] += both[i];
                }
            }
            store(along_cols[0], &mut col_sums[col..]);
            store(along_cols[1], &mut col_sums[side + col..]);
        }
        for i in 0..2 {
            for r in 0..ROWS {
                row_sums[i * side + first + r] = along_rows[i][r].reduce_sum();
            }
        }
    }
    for i in 0..4 {
        out[i] = COPIES * products[i].reduce_sum();
    }
}

fn finish(Totals { products, lines }: Totals, target: &Target<'_>) -> Scanned {
    let [with_target, square, change_with_target, change_with_kernel] = products;
    let (n, centring) = (lines[0].len(), target.centring);
    let [mut side, change] = lines.map(|rows| Side { cols: rows.clone(), rows, ..Side::default() });
    side.square = square;
    if centring == Centring::None {
        side.diagonal = vec![1.0; n];
    }
    let (cross, norm) = (with_target + target.trace, side.norm(n, centring));
    let half_norm_change = change.inner(&side, change_with_kernel, n as f64, centring);
    let denominator = norm.sqrt() * target.norm;
    Scanned {
        cross,
        norm,
        score: (cross / denominator).clamp(-1.0, 1.0),
        slope: (change_with_target - cross * (half_norm_change / norm)) / denominator,
        is_accurate: norm > MIN_NORM && side.energy(centring) <= MAX_CANCELLATION * norm,
        side,
    }
}
