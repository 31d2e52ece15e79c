//! The landmarks chosen so far, with the Cholesky factor of their kernel matrix.

use super::pool::Pool;
use crate::error::Result;
use crate::exec::checkpoint;
use crate::gram::{Gram, TileSpace};
use crate::linalg::Triangular;
use crate::scalar::Real;

/// A diagonal entry left at this share of its first value is rounding error.
pub(super) const NOISE: f64 = 16.0 * f64::EPSILON;

/// A partial Cholesky factorisation: the landmarks, and the factor of their own kernel matrix.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Cholesky {
    pub landmarks: Vec<usize>,
    /// Row by row, without the zeros.
    pub triangle: Vec<f64>,
}

impl Cholesky {
    pub fn rank(&self) -> usize {
        self.landmarks.len()
    }

    pub fn solver<T: Real>(&self) -> Result<Triangular<T>> {
        Triangular::new(&self.triangle, self.rank())
    }

    pub fn truncate(&mut self, rank: usize) {
        self.landmarks.truncate(rank);
        self.triangle.truncate(rank * (rank + 1) / 2);
    }

    /// Adds landmarks from among `rows`, which are those of `pool`. `choose` sees the diagonal that
    /// each still has. It gives the place of the next, and the first place that it may choose later.
    pub fn extend(
        &mut self,
        gram: &Gram<'_>,
        rows: &[usize],
        mut pool: Pool,
        mut choose: impl FnMut(&[f64]) -> Option<(usize, usize)>,
    ) -> Result<()> {
        let (excerpt, mut space) = (gram.excerpt(rows, Some(rows))?, TileSpace::default());
        let tile = excerpt.tile(&mut space, 0..rows.len())?;
        let entries = tile.doubles().expect("landmarks are chosen in f64");
        while let Some((place, from)) = choose(pool.left()) {
            checkpoint()?;
            self.landmarks.push(rows[place]);
            self.triangle.extend(pool.eliminate(place, &entries[place * tile.row_stride..], from));
        }
        Ok(())
    }

    /// Factors the given rows, leaving out those that depend on the others to within `tolerance`.
    /// They keep their order unless that would lose accuracy.
    pub fn of_rows(
        gram: &Gram<'_>,
        diagonal: &[f64],
        rows: &[usize],
        tolerance: f64,
    ) -> Result<Self> {
        let whole: Vec<f64> = rows.iter().map(|&row| diagonal[row]).collect();
        let pool = || Pool::new(&whole, 0, |_, _| 0.0);
        let share = |left: &[f64], place: usize| left[place] / whole[place].max(f64::MIN_POSITIVE);
        let (mut ordered, mut places) = (Self::default(), 0..rows.len());
        ordered.extend(gram, rows, pool(), |left| {
            let place = places.next().filter(|&place| share(left, place) > tolerance.max(1e-6))?;
            Some((place, place))
        })?;
        if ordered.rank() == rows.len() {
            return Ok(ordered);
        }
        let mut pivoted = Self::default();
        pivoted.extend(gram, rows, pool(), |left| {
            // Rounding errors show as negative entries, and are as likely to be positive.
            let errors = (0..left.len()).map(|place| -4.0 * share(left, place));
            let floor = errors.fold(tolerance.max(NOISE), f64::max);
            let usable = (0..left.len()).rev().filter(|&place| share(left, place) > floor);
            Some((usable.max_by(|&a, &b| left[a].total_cmp(&left[b]))?, 0))
        })?;
        Ok(pivoted)
    }
}
