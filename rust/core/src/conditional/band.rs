//! Least squares on any number of splines of one column. Each row meets only four of them, so their
//! products form a band, and the time is linear in the rows and in the splines.

use std::ops::Range;

use faer::{MatMut, MatRef};

use super::blocks::zeros;
use super::splines::Splines;
use crate::error::Result;
use crate::exec::checkpoint_at;
use crate::linalg::Tall;

/// A spline is dropped if earlier ones leave no more than this share of its sum of squares.
const DEPENDENT: f64 = 1e-8;

/// The splines S, and the Cholesky factor L of SᵀS. SL⁻ᵀ is orthonormal.
pub(super) struct Band {
    pub splines: Splines,
    /// Each column of L from its diagonal down, but with the reciprocal of that; 0 if it was dropped.
    factor: Vec<[f64; 4]>,
}

impl Band {
    pub fn new(splines: Splines) -> Result<Self> {
        let mut factor = vec![[0.0; 4]; splines.count()];
        for row in 0..splines.n() {
            checkpoint_at(row)?;
            let (first, values) = splines.at(row);
            for (i, j) in upper_triangle(0) {
                factor[first + i][j - i] += values[i] * values[j];
            }
        }
        let noise: Vec<f64> = factor.iter().map(|column| DEPENDENT * column[0]).collect();
        for (k, noise) in noise.into_iter().enumerate() {
            let scale = if factor[k][0] > noise { factor[k][0].sqrt().recip() } else { 0.0 };
            let column = factor[k].map(|entry| entry * scale);
            for (i, j) in upper_triangle(1).filter(|&(_, j)| k + j < splines.count()) {
                factor[k + i][j - i] -= column[i] * column[j];
            }
            factor[k] = [scale, column[1], column[2], column[3]];
        }
        Ok(Self { splines, factor })
    }

    pub fn count(&self) -> usize {
        self.factor.len()
    }

    /// The leverage of each row, from the band of (SᵀS)⁻¹ by Takahashi's recurrence.
    pub fn leverages(&self) -> Vec<f64> {
        let mut inverse = vec![[0.0; 4]; self.count() + 3];
        for (k, column) in self.factor.iter().enumerate().rev() {
            for j in (0..4).rev() {
                let entry = |i: usize| inverse[k + i.min(j)][i.abs_diff(j)];
                let known: f64 = (1..4).map(|i| column[i] * entry(i)).sum();
                inverse[k][j] = column[0] * (if j == 0 { column[0] } else { 0.0 } - known);
            }
        }
        let leverage = |(first, values): (usize, [f64; 4])| {
            let term = |(i, j): (usize, usize)| {
                f64::from(1 + u8::from(i < j)) * values[i] * values[j] * inverse[first + i][j - i]
            };
            upper_triangle(0).map(term).sum()
        };
        (0..self.splines.n()).map(|row| leverage(self.splines.at(row))).collect()
    }

    /// L⁻¹SᵀF, for the `width` columns F that `write` gives block by block.
    pub fn coordinates(
        &self,
        width: usize,
        mut write: impl FnMut(Range<usize>, MatMut<'_, f64>),
    ) -> Result<Tall> {
        let (mut sums, mut block) = (Tall::zeros(self.count(), width)?, Vec::new());
        Tall::each_block(self.splines.n(), |rows| {
            let mut block = zeros(rows.len(), width, &mut block);
            write(rows.clone(), block.as_mut());
            let total = MatMut::from_row_major_slice_mut(&mut sums.values, self.count(), width);
            self.splines.add_products(rows, block.as_ref(), total);
        })?;
        for (k, column) in self.factor.iter().enumerate() {
            let (own, later) = sums.values[k * width..].split_at_mut(width);
            own.iter_mut().for_each(|value| *value *= column[0]);
            for (entry, later) in column[1..].iter().zip(later.chunks_exact_mut(width.max(1))) {
                later.iter_mut().zip(&*own).for_each(|(later, own)| *later -= entry * own);
            }
        }
        Ok(sums)
    }

    /// L⁻ᵀC: the coefficients of the splines that have these `coordinates`.
    pub fn coefficients(&self, coordinates: MatRef<'_, f64>) -> Result<Tall> {
        let width = coordinates.ncols();
        let mut found = Tall::zeros(self.count(), width)?;
        for (k, column) in self.factor.iter().enumerate().rev() {
            let (own, later) = found.values[k * width..].split_at_mut(width);
            for (col, own) in own.iter_mut().enumerate() {
                let later = later.iter().skip(col).step_by(width);
                let known: f64 = column[1..].iter().zip(later).map(|(a, b)| a * b).sum();
                *own = column[0] * (coordinates[(k, col)] - known);
            }
        }
        Ok(found)
    }
}

/// The pairs `least` ≤ i ≤ j < 4.
fn upper_triangle(least: usize) -> impl Iterator<Item = (usize, usize)> {
    (least..4).flat_map(|i| (i..4).map(move |j| (i, j)))
}
