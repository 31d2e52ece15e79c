//! Products with the matrix B of all [`Terms`]. The terms are computed anew for each block of rows, which
//! takes no longer than reading them would.
//!
//! Large families of splines are never written out. So the columns here are the written terms, and then
//! each such family in full; `places` says which column each term is.

use std::ops::Range;
use std::sync::Arc;

use faer::reborrow::{IntoConst, Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef};

use super::band::Band;
use super::blocks::{Writer, row_major, transpose_into, written_by, zeros};
use super::splines::Splines;
use super::terms::Terms;
use crate::error::Result;
use crate::linalg::{Tall, add_lower_gram, add_product, sum_over_blocks, times_lower_transposed};

/// A matrix product of fewer splines is faster written out.
const MIN_SPARSE: usize = 20;

pub(super) struct Design {
    /// The terms that are written out.
    written: Terms,
    /// The other families, each with its first column.
    sparse: Vec<(usize, Arc<Splines>)>,
    /// The column of each term.
    pub places: Vec<usize>,
    pub cols: usize,
    /// A band, and the coefficients that take it out of the terms. B is then what it leaves of them.
    band: Option<(Arc<Band>, Tall)>,
    /// The sum of squares that the band takes from each column.
    pub taken: Vec<f64>,
}

#[derive(Default)]
pub(super) struct Scratch {
    factors: Vec<f64>,
    block: Vec<f64>,
    by_rows: Vec<f64>,
    further: Vec<f64>,
}

/// An upper triangular map of the terms, in the order of the columns on both sides.
pub(super) struct TriangularMap {
    /// A row for each column, and a column for each term.
    map: Tall,
    /// The written terms that reach any other.
    reaching: usize,
}

impl Design {
    pub fn new(terms: &Terms, band: Option<Arc<Band>>) -> Result<Self> {
        // What a band leaves of a spline is not sparse.
        let is_sparse = |splines: &Splines| band.is_none() && splines.count() >= MIN_SPARSE;
        let spline = |term| terms.spline(term).filter(|(family, _)| is_sparse(family));
        let own: Vec<usize> = (0..terms.count()).filter(|&term| spline(term).is_none()).collect();
        let (mut written, mut cols) = (terms.clone(), own.len());
        written.keep(&own);
        let mut sparse: Vec<(usize, Arc<Splines>)> = Vec::new();
        let place = |term| {
            let Some((family, index)) = spline(term) else {
                return own.partition_point(|&earlier| earlier < term);
            };
            if sparse.last().is_none_or(|last| !Arc::ptr_eq(&last.1, family)) {
                sparse.push((cols, Arc::clone(family)));
                cols += family.count();
            }
            cols - family.count() + index
        };
        let places = (0..terms.count()).map(place).collect();
        let mut this = Self { written, sparse, places, cols, band: None, taken: vec![0.0; cols] };
        if let Some(band) = band {
            let scratch = &mut Scratch::default();
            let mut within = band.coordinates(cols, |rows, out| {
                transpose_into(out, this.block(rows, scratch).0);
            })?;
            for (at, value) in within.values.iter_mut().enumerate() {
                this.taken[at % cols] += *value * *value;
                *value = -*value;
            }
            let coefficients = band.coefficients(within.as_mat())?;
            this.band = Some((band, coefficients));
        }
        Ok(this)
    }

    /// The cost per row of a product with this many columns.
    pub fn cycles(&self, width: usize) -> f64 {
        (self.written.count() + 12 * self.sparse.len()) as f64 * (1.0 + width as f64 / 6.0)
    }

    /// The written terms on `rows`, and a free buffer.
    fn block<'s>(
        &self,
        rows: Range<usize>,
        Scratch { factors, block, by_rows, further }: &'s mut Scratch,
    ) -> (MatRef<'s, f64>, &'s mut Vec<f64>) {
        let (height, count) = (rows.len(), self.written.count());
        block.resize(height * count, 0.0);
        self.written.write(rows.clone(), factors, block);
        let columns = MatRef::from_column_major_slice(block, height, count);
        let Some((band, coefficients)) = &self.band else { return (columns, further) };
        let mut left = row_major(columns, by_rows);
        band.splines.add_fitted(rows, coefficients.as_mat(), left.rb_mut());
        (left.into_const(), further)
    }

    /// The lower triangle of BᵀB.
    pub fn gram(&self, n: usize) -> Result<Mat<f64>> {
        let (count, cycles) = (self.written.count(), self.cycles(self.cols) / 2.0);
        let add = |scratch: &mut Scratch, rows: Range<usize>, total: MatMut<'_, f64>| {
            let ((block, spare), mut total) =
                (self.block(rows.clone(), scratch), total.transpose_mut());
            add_lower_gram(total.rb_mut().submatrix_mut(0, 0, count, count), block);
            if self.sparse.is_empty() {
                return;
            }
            let block = row_major(block, spare);
            for (index, (first, family)) in self.sparse.iter().enumerate() {
                let mut total = total.rb_mut().subrows_mut(*first, family.count());
                family.add_products(rows.clone(), block.rb(), total.rb_mut().subcols_mut(0, count));
                for (start, other) in &self.sparse[..=index] {
                    family.add_cross(
                        other,
                        rows.clone(),
                        total.rb_mut().subcols_mut(*start, other.count()),
                    );
                }
            }
        };
        Ok(sum_over_blocks(n, (self.cols, self.cols), cycles, add)?.transpose().to_owned())
    }

    /// BᵀF and FᵀF, for the `width` columns F that `write` gives.
    pub fn moments(&self, n: usize, width: usize, write: Writer<'_>) -> Result<[Mat<f64>; 2]> {
        let add = |scratch: &mut Scratch, rows: Range<usize>, total: MatMut<'_, f64>| {
            let (block, further) = self.block(rows.clone(), scratch);
            let values = written_by(write, rows.clone(), width, further);
            let (mut cross, squares) = total.split_at_col_mut(self.cols);
            add_lower_gram(squares, values);
            add_product(cross.rb_mut().subcols_mut(0, block.ncols()), values.transpose(), block);
            for (first, family) in &self.sparse {
                let total = cross.rb_mut().subcols_mut(*first, family.count());
                family.add_products(rows.clone(), values, total.transpose_mut());
            }
        };
        let sums = sum_over_blocks(n, (width, self.cols + width), self.cycles(width), add)?;
        let squares = Mat::from_fn(width, width, |i, j| sums[(i.max(j), self.cols + i.min(j))]);
        Ok([sums.subcols(0, self.cols).transpose().to_owned(), squares])
    }

    /// Adds these `rows` of BC + FA to `out`, for the `map` A and the columns F that `write` gives. The
    /// `coefficients` C and `out` are row-major.
    pub fn add_combination(
        &self,
        (scratch, rows): (&mut Scratch, Range<usize>),
        [coefficients, map]: [MatRef<'_, f64>; 2],
        write: Writer<'_>,
        mut out: MatMut<'_, f64>,
    ) {
        let (block, further) = self.block(rows.clone(), scratch);
        add_product(out.rb_mut(), block, coefficients.subrows(0, block.ncols()));
        add_product(out.rb_mut(), written_by(write, rows.clone(), map.nrows(), further), map);
        self.add_sparse(rows, coefficients, out);
    }

    fn add_sparse(
        &self,
        rows: Range<usize>,
        coefficients: MatRef<'_, f64>,
        mut out: MatMut<'_, f64>,
    ) {
        for (first, family) in &self.sparse {
            family.add_fitted(
                rows.clone(),
                coefficients.subrows(*first, family.count()),
                out.rb_mut(),
            );
        }
    }

    /// Where these `terms` are in a [`TriangularMap`]: the written ones, and the others.
    pub fn ranges(&self, terms: Range<usize>) -> [Range<usize>; 2] {
        let count = self.written.count();
        let written =
            |end: usize| self.places[..end].iter().filter(|&&place| place < count).count();
        let (start, end) = (written(terms.start), written(terms.end));
        [start..end, count + terms.start - start..count + terms.end - end]
    }

    /// Prepares BLᵀ for a `lower` triangular L.
    pub fn triangular(&self, lower: MatRef<'_, f64>) -> Result<TriangularMap> {
        let mut order = Vec::from_iter(0..self.places.len());
        order.sort_by_key(|&term| self.places[term]);
        let mut map = Tall::zeros(self.cols, order.len())?;
        for (term, place) in self.places.iter().enumerate() {
            let row = map.values[place * order.len()..].iter_mut().zip(&order);
            row.for_each(|(entry, &to)| *entry = lower[(to, term)]);
        }
        let last = self.places.iter().rposition(|&place| place >= self.written.count());
        Ok(TriangularMap { map, reaching: self.ranges(0..last.unwrap_or(0))[0].end })
    }

    /// These `rows` of that product, one after another.
    pub fn times<'s>(
        &self,
        by: &TriangularMap,
        rows: Range<usize>,
        scratch: &'s mut Scratch,
    ) -> &'s [f64] {
        let ((block, values), map) = (self.block(rows.clone(), scratch), by.map.as_mat());
        let (count, mut out) = (block.ncols(), zeros(rows.len(), map.ncols(), values));
        let ((own, others), (to_own, to_others)) =
            (out.rb_mut().split_at_col_mut(count), map.split_at_col(count));
        times_lower_transposed(own, block, to_own.subrows(0, count).transpose());
        add_product(others, block.subcols(0, by.reaching), to_others.subrows(0, by.reaching));
        self.add_sparse(rows, map, out);
        values
    }
}
