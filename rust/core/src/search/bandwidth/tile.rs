//! One tile of distances beside the same tile of the target, as the two traversals read them.

use std::ops::Range;

use crate::alignment::Target;
use crate::error::Result;
use crate::exec::Grid;
use crate::gram::TileSpace;
use crate::kernel::{Pairwise, Profile, Workspace};
use crate::matrix::{Matrix, Part};
use crate::simd::*;

/// Rows read together: their exponentials overlap, and they share one update of the column sums.
pub(super) const ROWS: usize = 4;

/// How the distance measure t becomes a kernel value K′.
#[derive(Clone, Copy)]
pub(super) struct Curve {
    pub profile: Profile,
    /// Applied to t first.
    pub factor: f64,
    /// Subtracted before rounding: 1 keeps the digits of a nearly constant kernel.
    pub left_out: f64,
}

#[derive(Default)]
pub(super) struct Space {
    measures: Workspace,
    reading: TileSpace,
    target: Aligned<f64>,
}

pub(super) struct Tile<'t> {
    measures: &'t [f64],
    target: &'t [f64],
    /// Of both; a whole number of panels.
    pub stride: usize,
    pub height: usize,
    pub width: usize,
    pub on_diagonal: bool,
}

/// One vector from each of [`ROWS`] rows. `value` and `fall` are 0 on and below the diagonal, and
/// off the tile.
pub(super) struct Entries<S: Simd> {
    pub measure: [S::f64s; ROWS],
    pub value: [S::f64s; ROWS],
    /// -dK/dt.
    pub fall: [S::f64s; ROWS],
    pub target: [S::f64s; ROWS],
}

/// Each entry that is read stands for its mirror image too.
pub(super) const COPIES: f64 = 2.0;

/// Half of the tiles, each with `extra_cycles` of work per entry.
pub(super) fn grid(pairs: &Pairwise<'_>, target: &Target<'_>, extra_cycles: f64) -> Grid {
    let cycles = pairs.cycles_per_entry() + target.cycles_per_entry() + extra_cycles;
    Grid::half(pairs.left.rows(), pairs.tile_side(), cycles)
}

pub(super) fn doubles(tile: Matrix<'_>) -> &[f64] {
    tile.doubles().expect("tuning works in f64")
}

impl Space {
    pub fn tile(
        &mut self,
        pairs: &Pairwise<'_>,
        target: &Target<'_>,
        [rows, cols]: [&Range<usize>; 2],
    ) -> Result<Tile<'_>> {
        let measures = pairs.tile(&mut self.measures, rows.clone(), cols.clone(), Part::Upper)?;
        let (height, width, stride) = (rows.len(), cols.len(), measures.row_stride);
        let out = self.target.reserve(height * stride);
        target.write_tile(&mut self.reading, [rows, cols], out, stride)?;
        let (measures, on_diagonal) = (doubles(measures), rows == cols);
        Ok(Tile { measures, target: out, stride, height, width, on_diagonal })
    }
}

impl Tile<'_> {
    /// The first vector that has entries which count in the rows from `first` on.
    #[inline(always)]
    pub fn first_col<S: Simd>(&self, simd: S, first: usize) -> usize {
        if self.on_diagonal { first - first % lanes::<f64, S>(simd) } else { 0 }
    }

    /// The rows from `first` on, of the measures and of the target. The last one fills any gap.
    #[inline(always)]
    pub fn band(&self, first: usize) -> Band<'_> {
        let mut rows = [[&self.measures[..0]; 2]; ROWS];
        for r in 0..ROWS {
            let start = (first + r).min(self.height - 1) * self.stride;
            rows[r] =
                [&self.measures[start..][..self.stride], &self.target[start..][..self.stride]];
        }
        Band { tile: self, first, rows }
    }
}

pub(super) struct Band<'t> {
    tile: &'t Tile<'t>,
    first: usize,
    rows: [[&'t [f64]; 2]; ROWS],
}

impl Band<'_> {
    #[inline(always)]
    pub fn entries<S: Simd>(&self, simd: S, curve: Curve, col: usize) -> Entries<S> {
        let (len, zero) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, 0.0));
        let (&Tile { height, width, on_diagonal, .. }, first) = (self.tile, self.first);
        let (mut measure, mut target) = ([zero; ROWS], [zero; ROWS]);
        for r in 0..ROWS {
            let scaled = load::<f64, S>(simd, &self.rows[r][0][col..]) * curve.factor;
            measure[r] = scaled.min(splat::<f64, S>(simd, Profile::FAR));
            target[r] = load::<f64, S>(simd, &self.rows[r][1][col..]);
        }
        let [mut value, mut fall] = curve.profile.with_fall(simd, measure, curve.left_out);
        let meets_diagonal = on_diagonal && col < first + ROWS;
        if meets_diagonal || first + ROWS > height || col + len > width {
            let index = lane_numbers::<f64, S>(simd) + col as f64;
            for r in 0..ROWS {
                let end = if first + r < height { width as f64 } else { 0.0 };
                let own = if on_diagonal { (first + r) as f64 } else { -1.0 };
                let used = index.simd_lt(end) & index.simd_gt(own);
                for part in [&mut measure, &mut value, &mut fall, &mut target] {
                    part[r] = used.select(part[r], zero);
                }
            }
        }
        Entries { measure, value, fall, target }
    }
}
