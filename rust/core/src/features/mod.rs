//! Samples as products read them: centred and scaled block by block, never copied whole.

mod long_rows;
mod rows;
mod spread;
mod summary;

use std::ops::Range;

pub(crate) use rows::Rows;
pub use spread::spread_rows;
pub(crate) use spread::{MIN_UNTIED, golden_phase, positive_median, spread_index};
pub(crate) use summary::{CENTRE_ROWS, Summary};

use crate::error::{Error, Result};
use crate::linalg::{Axis, Panels, panel_width};
use crate::matrix::{Matrix, with_values};
use crate::scalar::{Precision, Real, SINGLE_RANGE, times_power_of_two};
use crate::simd::*;

/// What is done to one column: z = (x - centre)·scale - residual.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ColumnMap {
    /// The mean, rounded to the data's own type, so that subtracting it loses nothing.
    pub centre: f64,
    pub scale: f64,
    /// What that rounding left of the mean, scaled.
    residual: f64,
}

impl ColumnMap {
    const IDENTITY: Self = Self { centre: 0.0, scale: 1.0, residual: 0.0 };

    /// The column's mean, scaled.
    pub fn scaled_mean(&self) -> f64 {
        self.centre * self.scale + self.residual
    }
}

/// A matrix with the changes to make to its rows and columns on reading.
#[derive(Debug, Clone)]
pub(crate) struct Features<'a> {
    pub data: Matrix<'a>,
    /// Read only these rows, in this order.
    pub subset: Option<&'a [usize]>,
    /// One factor per row read, applied first.
    pub row_scale: Option<Vec<f64>>,
    pub columns: Option<Vec<ColumnMap>>,
}

/// Which way a block is packed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lanes {
    /// For products between rows, as in a kernel matrix.
    Rows,
    /// For products between columns, as in a covariance.
    Columns,
}

impl<'a> Features<'a> {
    pub fn raw(data: Matrix<'a>) -> Self {
        Self { data, subset: None, row_scale: None, columns: None }
    }

    /// Scales every row to length 1; a zero row stays zero.
    pub fn unit_rows(data: Matrix<'a>) -> Result<Self> {
        let mut row_scale = Self::raw(data).raw_norms()?;
        let is_lost =
            |norm: f64| ((0.0 < norm) & (norm <= f64::MAX.recip())) | (norm == f64::INFINITY);
        if vectorize!(_ => row_scale.iter().fold(false, |any, &norm| any | is_lost(norm))) {
            return Err(Error::Numerical(format!(
                "{} has a length beyond the range of float64 at row {}; rescale the data",
                data.name,
                row_scale.iter().take_while(|&&norm| !is_lost(norm)).count()
            )));
        }
        vectorize!(_ => row_scale.iter_mut().for_each(|norm| *norm = if *norm > 0.0 { norm.recip() } else { 0.0 }));
        Ok(Self { row_scale: Some(row_scale), ..Self::raw(data) })
    }

    /// Subtracts the means of `summary`, then multiplies column `c` by `scale(c)`.
    pub fn centred(self, summary: &Summary, scale: impl Fn(usize) -> f64) -> Self {
        let is_single = self.data.precision() == Precision::Single;
        let map = |(col, (origin, drift)): (usize, (&f64, &f64))| {
            let (mean, scale) = (origin + drift, scale(col));
            let centre = if is_single { f64::from(mean as f32) } else { mean };
            ColumnMap { centre, scale, residual: ((origin - centre) + drift) * scale }
        };
        let columns = summary.origin.iter().zip(&summary.drift).enumerate().map(map);
        Self { columns: Some(columns.collect()), ..self }
    }

    /// Subtracts a point whose coordinates are values of the data, then multiplies by `scale`.
    pub fn about(self, point: Vec<f64>, scale: f64) -> Self {
        let columns = point.into_iter().map(|centre| ColumnMap { centre, scale, residual: 0.0 });
        Self { columns: Some(columns.collect()), ..self }
    }

    /// Centres the columns and divides them all by the one `2^exponent` that brings them near 1.
    /// Returns that exponent too.
    pub fn normalised(self, summary: &Summary) -> (Self, i32) {
        let exponent = summary.exponent();
        let scale = times_power_of_two(1.0, -exponent);
        (self.centred(summary, |_| scale), exponent)
    }

    /// The given rows of features that have no subset yet, or all of them.
    pub fn select<'s>(&self, subset: Option<&'s [usize]>) -> Features<'s>
    where
        'a: 's,
    {
        let row_scale = self.row_scale.as_ref().map(|scales| match subset {
            Some(rows) => rows.iter().map(|&row| scales[row]).collect(),
            None => scales.clone(),
        });
        Features { data: self.data, subset, row_scale, columns: self.columns.clone() }
    }

    pub fn rows(&self) -> usize {
        self.subset.map_or(self.data.rows, <[usize]>::len)
    }

    pub fn cols(&self) -> usize {
        self.data.cols
    }

    /// The row of `data` that is read as row `row`.
    pub fn source_row(&self, row: usize) -> usize {
        self.subset.map_or(row, |subset| subset[row])
    }

    pub fn column(&self, col: usize) -> ColumnMap {
        self.columns.as_ref().map_or(ColumnMap::IDENTITY, |columns| columns[col])
    }

    /// The data's own precision, unless a factor lies outside what `f32` holds well.
    pub fn precision(&self) -> Precision {
        if self.data.precision() == Precision::Double {
            return Precision::Double;
        }
        let fits = |factor: f64| (factor == 0.0) | SINGLE_RANGE.contains(&factor);
        let columns = self.columns.as_deref().unwrap_or_default();
        let rows = self.row_scale.as_deref().unwrap_or_default();
        let fits = columns.iter().fold(true, |all, column| all & fits(column.scale))
            && vectorize!(_ => rows.iter().fold(true, |all, &scale| all & fits(scale)));
        if fits { Precision::Single } else { Precision::Double }
    }

    /// Packs a block as it is stored, without centring or scaling.
    pub fn pack_raw<T: Real>(
        &self,
        lanes: Lanes,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
    ) {
        let rows = Axis { range: rows, stride: self.data.row_stride, subset: self.subset };
        let cols = Axis { range: cols, stride: self.data.col_stride, subset: None };
        let (across, along) = if lanes == Lanes::Rows { (rows, cols) } else { (cols, rows) };
        with_values!(self.data, data => out.pack(data, &across, &along));
    }

    pub fn pack<T: Real>(
        &self,
        lanes: Lanes,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
    ) {
        self.pack_raw(lanes, rows.clone(), cols.clone(), out);
        if self.columns.is_some() || self.row_scale.is_some() {
            vectorize!(simd => match lanes {
                Lanes::Rows => self.map_rows(simd, rows, cols, out, &mut []),
                Lanes::Columns => self.map_columns(simd, rows, cols, out),
            });
        }
    }

    /// Packs centred rows, and adds their squared lengths to `norms`, which is padded to whole panels.
    pub fn pack_with_norms<T: Real>(
        &self,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
        norms: &mut [T],
    ) {
        self.pack_raw(Lanes::Rows, rows.clone(), cols.clone(), out);
        vectorize!(simd => self.map_rows(simd, rows, cols, out, norms));
    }

    #[inline(always)]
    fn map_rows<T: Real, S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
        norms: &mut [T],
    ) {
        let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
        let zero = splat::<T, S>(simd, 0.0);
        let identity = [ColumnMap::IDENTITY];
        let maps = self.columns.as_ref().map_or(&identity[..], |columns| &columns[cols]);
        for first in (0..rows.len()).step_by(width) {
            let mut row_scale = [splat::<T, S>(simd, 1.0); 2];
            let (mut used, mut squares) = ([zero.simd_eq(zero); 2], [zero; 2]);
            for half in 0..2 {
                let start = rows.start + first + half * len;
                if let Some(scales) = &self.row_scale {
                    row_scale[half] =
                        load_padded::<T, S>(simd, scales.get(start..).unwrap_or_default());
                }
                let remaining = splat::<T, S>(simd, rows.end as f64 - start as f64);
                used[half] = lane_numbers::<T, S>(simd).simd_lt(remaining);
            }
            for (step, values) in out.panel_mut(simd, first).chunks_exact_mut(width).enumerate() {
                let ColumnMap { centre, scale, residual } = maps[step.min(maps.len() - 1)];
                let map = [
                    splat::<T, S>(simd, centre),
                    splat::<T, S>(simd, scale),
                    splat::<T, S>(simd, residual),
                ];
                for half in 0..2 {
                    let values = &mut values[half * len..];
                    prefetch_near(values.as_ptr(), 8 * width);
                    let mapped = apply(load::<T, S>(simd, values), row_scale[half], map);
                    let mapped = used[half].select(mapped, zero);
                    squares[half] = mapped.mul_add(mapped, squares[half]);
                    store(mapped, values);
                }
            }
            if let Some(norms) = norms.get_mut(first..first + width) {
                add_to(&mut norms[..len], squares[0].as_slice());
                add_to(&mut norms[len..], squares[1].as_slice());
            }
        }
    }

    #[inline(always)]
    fn map_columns<T: Real, S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
    ) {
        let (len, width) = (lanes::<T, S>(simd), panel_width::<T, S>(simd));
        let row_scales = self.row_scale.as_ref().map(|scales| &scales[rows]);
        for first in (0..cols.len()).step_by(len) {
            // Spare lanes keep a scale of 0.
            let mut map = [splat::<T, S>(simd, 0.0); 3];
            for (lane, col) in (cols.start + first..cols.end).take(len).enumerate() {
                let ColumnMap { centre, scale, residual } = self.column(col);
                for (vector, value) in map.iter_mut().zip([centre, scale, residual]) {
                    vector[lane] = T::from_f64(value);
                }
            }
            for (step, values) in out.panel_mut(simd, first).chunks_exact_mut(width).enumerate() {
                let row_scale = splat::<T, S>(simd, row_scales.map_or(1.0, |scales| scales[step]));
                let values = &mut values[first % width..];
                prefetch_near(values.as_ptr(), 8 * width);
                store(apply(load::<T, S>(simd, values), row_scale, map), values);
            }
        }
    }
}

#[inline(always)]
fn apply<S: Simd, V: SimdFloat<S>>(value: V, row_scale: V, [centre, scale, residual]: [V; 3]) -> V {
    value.mul_sub(row_scale, centre).mul_sub(scale, residual)
}
