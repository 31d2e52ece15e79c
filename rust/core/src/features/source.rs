//! The one way in which products and kernels read samples.

use std::ops::Range;
use std::sync::Arc;

use super::summary::Summary;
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

    /// What a value is read as.
    #[inline(always)]
    pub fn apply(&self, value: f64) -> f64 {
        (value - self.centre) * self.scale - self.residual
    }
}

/// Rows of data, with the changes to make to them on reading. Only this module knows how they are stored.
#[derive(Debug, Clone)]
pub(crate) struct RowSource<'a> {
    pub(super) data: Matrix<'a>,
    /// If there are any, these hold the rows, one after another. `data` is then the first of them.
    parts: &'a [Matrix<'a>],
    /// Read only these rows, in this order.
    pub(super) subset: Option<&'a [usize]>,
    /// One factor per row read, applied first.
    row_scale: Option<Arc<[f64]>>,
    columns: Option<Arc<[ColumnMap]>>,
    /// Rows that [`Self::pack`] gives as zeros, ascending.
    cleared: &'a [usize],
}

/// Which way a block is packed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lanes {
    /// For products between rows, as in a kernel matrix.
    Rows,
    /// For products between columns, as in a covariance.
    Columns,
}

impl<'a> RowSource<'a> {
    pub fn raw(data: Matrix<'a>) -> Self {
        Self { data, parts: &[], subset: None, row_scale: None, columns: None, cleared: &[] }
    }

    /// The rows of some dense matrices with the same columns and float type, one after another.
    pub fn stacked(parts: &'a [Matrix<'a>], name: &'a str) -> Self {
        Self { parts, ..Self::raw(parts[0].named(name)) }
    }

    /// Multiplies each row by its factor, before anything else.
    pub(super) fn with_row_scale(self, factors: Vec<f64>) -> Self {
        Self { row_scale: Some(factors.into()), ..self }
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

    /// Subtracts a point whose coordinates are values of the data, and keeps the scale of the first column.
    pub fn about(self, point: Vec<f64>) -> Self {
        let scale = self.column(0).scale;
        let columns = point.into_iter().map(|centre| ColumnMap { centre, scale, residual: 0.0 });
        Self { columns: Some(columns.collect()), ..self }
    }

    /// Also subtracts `point` from the rows as they are read.
    pub fn less(self, point: &[f64]) -> Self {
        let map = |(col, shift): (usize, &f64)| {
            let old = self.column(col);
            ColumnMap { residual: old.residual + shift, ..old }
        };
        Self { columns: Some(point.iter().enumerate().map(map).collect()), ..self }
    }

    /// The same rows with their columns as they are stored.
    pub fn uncentred(self) -> Self {
        Self { columns: None, ..self }
    }

    /// Centres the columns and divides them all by the one `2^exponent` that brings them near 1.
    /// Returns that exponent too.
    pub fn normalised(self, summary: &Summary) -> (Self, i32) {
        let exponent = summary.exponent();
        let scale = times_power_of_two(1.0, -exponent);
        (self.centred(summary, |_| scale), exponent)
    }

    /// For products and copies: the same, with zeros in the place of some ascending `rows`.
    pub fn cleared(self, rows: &'a [usize]) -> Self {
        Self { cleared: rows, ..self }
    }

    /// The given rows of features that have no subset yet, or all of them.
    pub fn select<'s>(&self, subset: Option<&'s [usize]>) -> RowSource<'s>
    where
        'a: 's,
    {
        let row_scale = self.row_scale.as_ref().map(|scales| match subset {
            Some(rows) => rows.iter().map(|&row| scales[row]).collect(),
            None => scales.clone(),
        });
        RowSource {
            data: self.data,
            parts: self.parts,
            subset,
            row_scale,
            columns: self.columns.clone(),
            cleared: self.cleared,
        }
    }

    /// For a `block` that holds these rows and columns as they are stored, a source that reads it alike.
    pub fn for_block<'b>(
        &self,
        block: Matrix<'b>,
        rows: Range<usize>,
        cols: &[usize],
    ) -> RowSource<'b> {
        RowSource {
            row_scale: self.row_scale.as_ref().map(|scales| scales[rows].into()),
            columns: self.columns.as_ref().map(|all| cols.iter().map(|&col| all[col]).collect()),
            ..RowSource::raw(block)
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.data.is_sparse()
    }

    /// The values of a row that are not zero, as they are stored, with their columns.
    #[inline(always)]
    pub fn nonzeros(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a> {
        let (x, row) = self.locate(row);
        x.nonzeros(row)
    }

    /// The same, each times the factor of the row.
    #[inline(always)]
    pub fn scaled_nonzeros(
        &self,
        row: usize,
    ) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a> {
        let scale = self.row_scale.as_ref().map_or(1.0, |scales| scales[row]);
        self.nonzeros(row).map(move |(col, value)| (col, value * scale))
    }

    pub fn rows(&self) -> usize {
        let stored = || self.data.rows + self.parts.iter().skip(1).map(Matrix::rows).sum::<usize>();
        self.subset.map_or_else(stored, <[usize]>::len)
    }

    pub fn cols(&self) -> usize {
        self.data.cols
    }

    /// The name by which error messages call the data.
    pub fn name(&self) -> &'a str {
        self.data.name
    }

    /// The stored matrix, if its rows are exactly those that are read.
    pub fn in_place(&self) -> Option<Matrix<'a>> {
        (self.subset.is_none() && self.parts.is_empty()).then_some(self.data)
    }

    pub fn row_scale(&self) -> Option<&[f64]> {
        self.row_scale.as_deref()
    }

    pub fn is_centred(&self) -> bool {
        self.columns.is_some()
    }

    /// One value as it is stored.
    pub fn raw_value(&self, row: usize, col: usize) -> f64 {
        let (x, row) = self.locate(row);
        x.get(row, col)
    }

    /// One value as it is read.
    pub fn value(&self, row: usize, col: usize) -> f64 {
        let scale = self.row_scale.as_ref().map_or(1.0, |scales| scales[row]);
        let ColumnMap { centre, scale: unit, residual } = self.column(col);
        let value = self.raw_value(row, col);
        (if scale == 1.0 { value - centre } else { value.mul_add(scale, -centre) }) * unit
            - residual
    }

    /// The matrix that holds the row that is read as `row`, and its place there.
    #[inline]
    fn locate(&self, row: usize) -> (&Matrix<'a>, usize) {
        let mut row = self.source_row(row);
        for part in self.parts {
            let Some(later) = row.checked_sub(part.rows) else { return (part, row) };
            row = later;
        }
        (&self.data, row)
    }

    pub fn rows_are_equal(&self, a: usize, b: usize) -> bool {
        if self.is_sparse() {
            return self.nonzeros(a).eq(self.nonzeros(b));
        }
        (0..self.cols()).all(|col| self.raw_value(a, col) == self.raw_value(b, col))
    }

    /// The sum over all columns of `term(column, a - b)`, for the stored values a of `row` and b of
    /// `other_row` in `other`. The term must be 0 where they are equal.
    #[inline]
    pub fn sum_differences(
        &self,
        row: usize,
        other: &RowSource<'_>,
        other_row: usize,
        term: impl Fn(usize, f64) -> f64,
    ) -> f64 {
        let ((x, row), (y, other_row)) = (self.locate(row), other.locate(other_row));
        if x.is_sparse() || y.is_sparse() {
            return sum_merged(x.nonzeros(row), y.nonzeros(other_row), term);
        }
        let starts = [row * x.row_stride, other_row * y.row_stride];
        with_values!(x, a => with_values!(y, b => {
            let (a, b) = (&a[starts[0]..], &b[starts[1]..]);
            // A row often meets itself, as a landmark does.
            if (x.col_stride, x.precision()) == (y.col_stride, y.precision()) && std::ptr::addr_eq(a, b) {
                return 0.0;
            }
            let gap = |c: usize| Into::<f64>::into(a[c * x.col_stride]) - Into::<f64>::into(b[c * y.col_stride]);
            (0..x.cols).map(|c| term(c, gap(c))).sum()
        }))
    }

    /// The row of the data that is read as row `row`.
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
        if self.is_sparse() {
            return self.pack_sparse(lanes, rows, cols, out);
        }
        if !self.parts.is_empty() {
            return self.pack_parts(lanes, rows, cols, out);
        }
        let rows = Axis { range: rows, stride: self.data.row_stride, subset: self.subset };
        let cols = Axis { range: cols, stride: self.data.col_stride, subset: None };
        let (across, along) = if lanes == Lanes::Rows { (rows, cols) } else { (cols, rows) };
        with_values!(self.data, data => out.pack(data, &across, &along));
    }

    /// [`Self::pack_raw`] of sparse rows, which writes the block out first.
    fn pack_sparse<T: Real>(
        &self,
        lanes: Lanes,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
    ) {
        let stretch = self.data.block(0..self.data.rows, cols.clone());
        let mut values = vec![0.0; rows.len() * cols.len()];
        for (row, line) in rows.clone().zip(values.chunks_exact_mut(cols.len())) {
            stretch.nonzeros(self.source_row(row)).for_each(|(col, value)| line[col] = value);
        }
        let block = Matrix::strided(&values, rows.len(), cols.len(), cols.len());
        RowSource::raw(block).pack_raw(lanes, 0..rows.len(), 0..cols.len(), out);
    }

    /// [`Self::pack_raw`] of stacked rows. A block that does not lie in one part is gathered first.
    fn pack_parts<T: Real>(
        &self,
        lanes: Lanes,
        rows: Range<usize>,
        cols: Range<usize>,
        out: &mut Panels<T>,
    ) {
        let (&part, first) = self.locate(rows.start);
        if self.subset.is_none() && first + rows.len() <= part.rows {
            return Self::raw(part).pack_raw(lanes, first..first + rows.len(), cols, out);
        }
        let mut values: Vec<f64> = Vec::with_capacity(rows.len() * cols.len());
        for (x, row) in rows.clone().map(|row| self.locate(row)) {
            let start = row * x.row_stride + cols.start * x.col_stride;
            with_values!(x, data => {
                let line = data[start..].iter().step_by(x.col_stride).take(cols.len());
                values.extend(line.map(|&value| Into::<f64>::into(value)));
            });
        }
        let block = Matrix::strided(&values, rows.len(), cols.len(), cols.len());
        RowSource::raw(block).pack_raw(lanes, 0..rows.len(), 0..cols.len(), out);
    }

    /// Packs a block, centred and scaled.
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
                Lanes::Rows => self.map_rows(simd, rows.clone(), cols, out, &mut []),
                Lanes::Columns => self.map_columns(simd, rows.clone(), cols, out),
            });
        }
        let later = &self.cleared[self.cleared.partition_point(|&row| row < rows.start)..];
        for place in later.iter().take_while(|&&row| row < rows.end).map(|row| row - rows.start) {
            match lanes {
                Lanes::Rows => out.clear(place..place + 1, 0..out.depth),
                Lanes::Columns => out.clear(0..out.lanes, place..place + 1),
            }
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

    /// Centres and scales a block that is packed with rows along its lanes. `norms` may be empty.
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
                used[half] = lane_indices::<T, S>(simd).simd_lt(remaining);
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
                    prefetch_l1(values.as_ptr(), 8 * width);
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

    /// Centres and scales a block that is packed with columns along its lanes.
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
                prefetch_l1(values.as_ptr(), 8 * width);
                store(apply(load::<T, S>(simd, values), row_scale, map), values);
            }
        }
    }
}

/// The sum of `term(column, a - b)` over the columns in which either of two rows has a value.
fn sum_merged(
    left: impl Iterator<Item = (usize, f64)>,
    right: impl Iterator<Item = (usize, f64)>,
    term: impl Fn(usize, f64) -> f64,
) -> f64 {
    let (mut right, mut total) = (right.peekable(), 0.0);
    for (col, a) in left {
        while let Some((earlier, b)) = right.next_if(|&(its, _)| its < col) {
            total += term(earlier, -b);
        }
        total += term(col, a - right.next_if(|&(its, _)| its == col).map_or(0.0, |(_, b)| b));
    }
    total + right.map(|(col, b)| term(col, -b)).sum::<f64>()
}

#[inline(always)]
fn apply<S: Simd, V: SimdFloat<S>>(value: V, row_scale: V, [centre, scale, residual]: [V; 3]) -> V {
    value.mul_sub(row_scale, centre).mul_sub(scale, residual)
}
