//! Row products from factors, in time linear in n.
//!
//! K̃ᵢⱼ = xᵢ·xⱼ - oᵢ - oⱼ and L̃ᵢⱼ = yᵢ·yⱼ - pᵢ - pⱼ. The rows of L̃ add up to 0, so oᵢ drops out, and
//! Σⱼ K̃ᵢⱼL̃ᵢⱼ = xᵢᵀ(XᵀY)yᵢ - xᵢ·Xᵀp - yᵢ·Yᵀo + pᵢ(Σo - Σⱼ xᵢ·xⱼ) + o·p, less the term j = i.

use crate::alignment::outliers::Split;
use crate::alignment::sums::{Centring, OperandSums};
use crate::error::Result;
use crate::exec::{Grid, TileReducer, Window, sweep};
use crate::features::{Lanes, RowSource};
use crate::kernel::{Pairwise, Profile, RowPairs, Workspace};
use crate::linalg::{Panels, mirror_upper, multiply};
use crate::matrix::{Matrix, with_values};
use crate::moments::{Columns, co_moments};
use crate::scalar::Precision;
use crate::simd::*;

/// Features, the diagonal of their matrix, and the offsets that U-centre it.
pub(super) struct Features<'g> {
    pub rows: RowSource<'g>,
    pub diagonal: Vec<f64>,
    pub offsets: Vec<f64>,
    /// Without this, the features are centred. With it, the row products of its outliers are wrong.
    pub split: Option<&'g Split<'g>>,
}

impl<'g> Features<'g> {
    pub fn centred(rows: RowSource<'g>) -> Result<Self> {
        let diagonal = rows.squared_norms()?;
        let offsets = offsets(diagonal.iter().map(|entry| -entry).collect());
        Ok(Self { rows, diagonal, offsets, split: None })
    }

    pub fn of_split(split: &'g Split<'g>) -> Self {
        let (diagonal, offsets) = (split.diagonal(), offsets(split.sums.lines.clone()));
        Self { rows: split.source(), diagonal, offsets, split: Some(split) }
    }

    /// The dot products between two sets of rows, row-major.
    pub fn products(&self, sets: [&[usize]; 2]) -> Result<Vec<f64>> {
        let [a, b] = sets.map(|rows| self.rows.select(Some(rows)).to_rows::<f64>());
        let (a, b) = (a?, b?);
        let left = Matrix::row_major(&a.values, sets[0].len(), a.width)?;
        multiply(left, Matrix::column_major(&b.values, b.width, sets[1].len())?)
    }

    /// The row products with `other`, or without it with itself, and ‖XᵀY‖².
    pub fn row_products(
        &self,
        other: Option<&Self>,
        precision: Precision,
    ) -> Result<(Vec<f64>, f64)> {
        let (x, y, n) = (self, other.unwrap_or(self), self.offsets.len());
        let (depth, width) = (x.rows.cols(), y.rows.cols());
        let o = RowSource::raw(Matrix::row_major(&x.offsets, n, 1)?);
        let p = RowSource::raw(Matrix::row_major(&y.offsets, n, 1)?);
        let sets = [&x.rows, &o, &y.rows, &p];
        let sets = sets.map(Columns::all);
        // YᵀX, Xᵀp and Yᵀo.
        let mut moments = match other {
            Some(_) => co_moments(&sets, &[(2, 0), (3, 0), (1, 2)], precision)?,
            None => co_moments(&sets[..2], &[(0, 0), (1, 0)], precision)?,
        };
        let mut weights = moments.remove(0);
        if other.is_none() {
            mirror_upper(&mut weights, width, width);
        }
        let uncentred = dot(&weights, &weights);
        weights.extend(&moments[0]);

        let singles: Vec<f32>;
        let weights = if precision == Precision::Single {
            singles = weights.iter().map(|&weight| weight as f32).collect();
            Matrix::row_major(&singles, width + 1, depth)?
        } else {
            Matrix::row_major(&weights, width + 1, depth)?
        };
        let pairs = RowPairs::dot(RowSource::raw(weights), Some(x.rows.clone()));
        let forms = BilinearForms {
            images: Pairwise::new(pairs, Profile::Identity),
            y: &y.rows,
            shifts: &moments[moments.len() - 1],
        };
        let (o, p) = (&x.offsets, &y.offsets);
        let (o_total, both) = (sum(o), dot(o, p));
        let rest = (o.iter().zip(p).zip(x.diagonal.iter().zip(&y.diagonal)))
            .map(|((o, p), (k, l))| p * o_total + both - (k - o) * (l - 2.0 * p));
        let mut rest: Vec<f64> = rest.collect();
        let lines = x.split.iter().flat_map(|split| split.sums.lines.iter().zip(&x.diagonal));
        rest.iter_mut()
            .zip(p)
            .zip(lines)
            .for_each(|((rest, p), (line, k))| *rest -= p * (line + k));
        let side = forms.images.tile_side();
        let tile = (side, side * (side / (width + 1)).clamp(1, 8));
        let grid = Grid::full((width + 1, n), tile, forms.images.cycles_per_entry() + 2.0);
        Ok((sweep(&grid, &forms, rest)?, uncentred))
    }
}

/// Those that U-centre a matrix with these sums along its `rows`.
fn offsets(rows: Vec<f64>) -> Vec<f64> {
    let sums = OperandSums { n: rows.len(), rows, ..OperandSums::default() };
    let [offsets, _] = sums.centring_offsets(Centring::Unbiased);
    offsets
}

/// xᵢᵀ(XᵀY)yᵢ - xᵢ·Xᵀp - yᵢ·Yᵀo for each row i.
struct BilinearForms<'b> {
    /// Column i is (YᵀX)xᵢ, and then xᵢ·Xᵀp.
    images: Pairwise<'b>,
    y: &'b RowSource<'b>,
    /// Yᵀo.
    shifts: &'b [f64],
}

impl TileReducer for BilinearForms<'_> {
    type Scratch = (Workspace, Panels<f64>, Vec<f64>);
    type Partial = Vec<f64>;
    type Total = Vec<f64>;

    fn reduce(&self, window: &Window, (space, panels, y): &mut Self::Scratch) -> Result<Vec<f64>> {
        let (tile, len) = (self.images.tile(space, window)?, window.cols.len());
        let features = window.rows.start..window.rows.end.min(self.shifts.len());
        y.resize(tile.rows * len, 0.0);
        if !features.is_empty() {
            self.y.pack(Lanes::Columns, window.cols.clone(), features.clone(), panels);
            panels.unpack(y);
        }
        // The last row of the images counts as a feature that is -1 everywhere.
        y[features.len() * len..].fill(-1.0);
        let mut forms = vec![0.0; len];
        with_values!(tile, images => vectorize!(_ => for (row, y) in y.chunks_exact(len).enumerate() {
            let shift = self.shifts.get(features.start + row).unwrap_or(&0.0);
            for ((form, y), &image) in forms.iter_mut().zip(y).zip(&images[row * tile.row_stride..]) {
                *form += y * (Into::<f64>::into(image) - shift);
            }
        }));
        Ok(forms)
    }

    fn merge(&self, total: &mut Vec<f64>, window: &Window, forms: Vec<f64>) {
        add_to(&mut total[window.cols.clone()], &forms);
    }
}
