//! Reading a [`Gram`] tile by tile.

use std::ops::Range;

use super::{Form, Gram, Margin};
use crate::error::Result;
use crate::features::Features;
use crate::kernel::Workspace;
use crate::matrix::{Matrix, Part, with_values};
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::*;

/// One thread's scratch space for one [`Gram`].
#[derive(Default)]
pub(crate) struct TileSpace {
    /// Boxed, since it is large and small stored matrices need none.
    computed: Option<Box<Workspace>>,
    pub(super) filled: Aligned<f64>,
    adjusted: Aligned<f64>,
}

impl TileSpace {
    /// Drops the rows that are kept packed, so that the space can serve another [`Gram`].
    pub fn forget_rows(&mut self) {
        self.computed.iter_mut().for_each(|workspace| workspace.forget_rows());
    }
}

/// Replaces entry k of row i and column j by ((k·before - shift) - rowᵢ - colⱼ)·after, in `f64`.
#[derive(Debug, Clone)]
pub(crate) struct Affine {
    pub before: f64,
    pub shift: f64,
    pub row: Vec<f64>,
    pub col: Vec<f64>,
    pub after: f64,
}

impl Affine {
    pub fn identity((rows, cols): (usize, usize)) -> Self {
        Self { before: 1.0, shift: 0.0, row: vec![0.0; rows], col: vec![0.0; cols], after: 1.0 }
    }
}

impl Gram<'_> {
    /// A row-major tile, without the exponent and margin of a computed form.
    pub(crate) fn tile<'t>(
        &'t self,
        space: &'t mut TileSpace,
        rows: Range<usize>,
        cols: Range<usize>,
        part: Part,
        affine: Option<&Affine>,
    ) -> Result<Matrix<'t>> {
        let tile = match &self.form {
            Form::Computed { pairwise, .. } => pairwise.tile(
                space.computed.get_or_insert_default(),
                rows.clone(),
                cols.clone(),
                part,
            )?,
            Form::Dense { matrix, .. } if matrix.is_row_major() => {
                matrix.block(rows.clone(), cols.clone())
            }
            Form::Dense { matrix, .. } => fill(&mut space.filled, &rows, &cols, |row, out| {
                out.iter_mut().zip(cols.clone()).for_each(|(out, col)| *out = matrix.get(row, col));
            }),
            Form::Classes { labels, kernel } => fill(
                &mut space.filled,
                &rows,
                &cols,
                #[inline(always)]
                |row, out| kernel.fill_row(labels.codes()[row], &labels.codes()[cols.clone()], out),
            ),
        };
        let Some(&Affine { before, shift, row: ref row_terms, col: ref col_terms, after }) = affine
        else {
            return Ok(tile);
        };
        Ok(with_values!(tile, data => fill(
            &mut space.adjusted,
            &rows,
            &cols,
            #[inline(always)]
            |row, out| {
                let (values, row_term) = (&data[(row - rows.start) * tile.row_stride..], row_terms[row]);
                for ((out, &value), col_term) in out.iter_mut().zip(values).zip(&col_terms[cols.clone()]) {
                    *out = ((Into::<f64>::into(value) * before - shift) - (row_term + col_term)) * after;
                }
            },
        )))
    }

    /// The power of two that tiles leave out.
    pub(crate) fn exponent(&self) -> i32 {
        if let Form::Computed { exponent, .. } = self.form { exponent } else { 0 }
    }

    /// The term that tiles leave out for each row of `features`, one of this form's two operands.
    pub(crate) fn margin(&self, features: &Features<'_>) -> Result<Vec<f64>> {
        let Form::Computed { pairwise, exponent, margin } = &self.form else {
            return Ok(Vec::new());
        };
        Ok(match margin {
            Margin::None => {
                let left_out = if pairwise.relative { pairwise.profile.at_zero() } else { 0.0 };
                vec![left_out / 2.0; features.rows()]
            }
            Margin::HalfNorm => {
                let scale = times_power_of_two(1.0, -exponent);
                features.raw_norms()?.into_iter().map(|norm| norm * scale / 2.0).collect()
            }
            Margin::HalfRadius => {
                features.squared_norms()?.into_iter().map(|square| square.sqrt() / 2.0).collect()
            }
            Margin::MeanProduct | Margin::RoughProduct => {
                let mean: Vec<f64> =
                    (0..features.cols()).map(|c| features.column(c).scaled_mean()).collect();
                let half_square = dot(&mean, &mean) / 2.0;
                features.dots(&mean)?.into_iter().map(|product| product + half_square).collect()
            }
        })
    }

    /// What turns tiles into true entries, where they are not already.
    pub(crate) fn true_units(&self) -> Result<Option<Affine>> {
        let (pairwise, exponent) = match &self.form {
            Form::Computed { pairwise, exponent, margin } if *margin != Margin::None => {
                (pairwise, exponent)
            }
            _ => return Ok(None),
        };
        let negated =
            |terms: Vec<f64>| -> Vec<f64> { terms.into_iter().map(|term| -term).collect() };
        let row = negated(self.margin(&pairwise.left)?);
        let col =
            pairwise.right.as_ref().map(|right| self.margin(right).map(negated)).transpose()?;
        Ok(Some(Affine {
            col: col.unwrap_or_else(|| row.clone()),
            row,
            after: times_power_of_two(1.0, *exponent),
            ..Affine::identity((0, 0))
        }))
    }

    /// The float type of computed entries; `None` for those that are given exactly.
    pub(crate) fn rounding(&self) -> Option<Precision> {
        if let Form::Computed { pairwise, .. } = &self.form {
            Some(pairwise.precision)
        } else {
            None
        }
    }

    pub(crate) fn tile_side(&self) -> usize {
        if let Form::Computed { pairwise, .. } = &self.form { pairwise.tile_side() } else { 128 }
    }

    pub(crate) fn cycles_per_entry(&self) -> f64 {
        if let Form::Computed { pairwise, .. } = &self.form {
            pairwise.cycles_per_entry()
        } else {
            0.5
        }
    }
}

#[inline(always)]
pub(super) fn fill<'t>(
    buffer: &'t mut Aligned<f64>,
    rows: &Range<usize>,
    cols: &Range<usize>,
    fill_row: impl Fn(usize, &mut [f64]),
) -> Matrix<'t> {
    let stride = cols.len().next_multiple_of(MAX_LANES);
    let values = buffer.reserve(rows.len() * stride);
    vectorize!(_ => for (row, out) in rows.clone().zip(values.chunks_exact_mut(stride)) {
        fill_row(row, &mut out[..cols.len()]);
    });
    Matrix::strided(values, rows.len(), cols.len(), stride)
}
