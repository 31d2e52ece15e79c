//! Forward substitution on packed rows.

use super::panels::{Axis, Panels, panel_width};
use super::product::{Dot, register_block};
use crate::error::Result;
use crate::memory::try_zeros;
use crate::scalar::Real;
use crate::simd::*;

/// A lower triangular matrix L with a positive diagonal, packed for solving.
pub(crate) struct Triangular<T> {
    /// One lane per row of L.
    rows: Panels<T>,
    inverse_diagonal: Vec<T>,
}

impl<T: Real> Triangular<T> {
    /// From the first `rank` rows of a triangle stored row by row, without its zeros.
    pub fn new(triangle: &[f64], rank: usize) -> Result<Self> {
        let mut square: Vec<f64> = try_zeros(rank, rank)?;
        for row in 0..rank {
            square[row * rank..][..=row].copy_from_slice(&triangle[row * (row + 1) / 2..][..=row]);
        }
        let axis = |stride| Axis { range: 0..rank, stride, subset: None };
        let mut rows = Panels::default();
        rows.pack(&square, &axis(rank), &axis(1));
        let inverse_diagonal =
            (0..rank).map(|row| T::from_f64(square[row * rank + row].recip())).collect();
        Ok(Self { rows, inverse_diagonal })
    }

    /// Replaces each lane c of `block`, whose depth is the rank, by L⁻¹c. Unlike a product with the
    /// inverse, this stays accurate when L is nearly singular.
    pub fn solve(&self, block: &mut Panels<T>) {
        vectorize!(simd => if lanes::<f64, _>(simd) == 8 {
            self.solve_in_groups::<_, 8>(simd, block)
        } else {
            self.solve_in_groups::<_, 4>(simd, block)
        });
    }

    #[inline(always)]
    fn solve_in_groups<S: Simd, const ROWS: usize>(&self, simd: S, block: &mut Panels<T>) {
        let (len, width, rank) = (lanes::<T, S>(simd), panel_width::<T, S>(simd), block.depth);
        for lane in (0..block.lanes).step_by(width) {
            let panel = block.panel_mut(simd, lane);
            for first in (0..rank).step_by(ROWS) {
                let (solved, pending) = panel.split_at_mut(first * width);
                let (earlier, own) = self.rows.panel(simd, first).split_at(first * width);
                let mut sums = register_block::<T, S, ROWS, 2>(
                    simd,
                    Dot,
                    earlier,
                    first % width / ROWS,
                    solved,
                );
                for row in 0..ROWS {
                    if first + row >= rank {
                        break;
                    }
                    let column = &own[row * width + first % width..][..ROWS];
                    let target = &mut pending[row * width..][..width];
                    for half in 0..2 {
                        let remainder = load::<T, S>(simd, &target[half * len..]) - sums[row][half];
                        let value = remainder * self.inverse_diagonal[first + row];
                        store(value, &mut target[half * len..]);
                        for later in row + 1..ROWS {
                            sums[later][half] = value.mul_add(column[later], sums[later][half]);
                        }
                    }
                }
            }
        }
    }
}
