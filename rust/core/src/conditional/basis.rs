//! Least squares on the [`Terms`] of the confounders. The terms are computed anew for each block of
//! rows, which takes no longer than reading them would.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::band::Band;
use super::terms::{Detail, MODELS, Terms};
use crate::error::Result;
use crate::linalg::{
    Tall, Whitening, add_lower_gram, add_product, sum_over_blocks, times, times_lower_transposed,
};

/// A term is dropped if earlier ones leave no more than this share of its sum of squares. For those of
/// model 0 it is near rounding, since the difference of two like columns may be the confounder.
const DEPENDENT: f64 = 1e-8;
const DEPENDENT_LINEAR: f64 = 1e-14;
/// A row whose leverage is this near 1 is fitted exactly, and tells nothing.
const MIN_FREEDOM: f64 = 1e-4;
/// The terms of models 0 and 1 are modifiers, as long as there are no more than these.
const MAX_MODIFIERS: [usize; 2] = [20, 14];
/// The weights of those two sets in the statistic, beside 1 for dependence that z does not modify.
const MODIFIER_WEIGHTS: [f64; 2] = [0.4, 0.2];

/// Writes some columns on the given rows, one after another.
pub(super) type Writer<'w> = &'w (dyn Fn(Range<usize>, &mut [f64]) + Sync);

/// The terms B, and what every regression on them shares. Q = BWᵀ is orthonormal.
///
/// If there is a band, it is part of every model. Its coordinates come first, and B is what it leaves.
pub(super) struct Basis {
    pub terms: Terms,
    /// With the coefficients that take it out of the terms.
    band: Option<(Band, Tall)>,
    /// The number of coordinates in each model.
    pub ends: [usize; MODELS],
    /// W, lower triangular.
    whitening: Mat<f64>,
    /// For each row, 1/√(1 - leverage) under each model, and then its modifiers.
    by_row: Tall,
    /// The mean square of the modifiers in each one's set.
    pub modifier_weights: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    factors: Vec<f64>,
    block: Vec<f64>,
    orthonormal: Vec<f64>,
}

impl Basis {
    pub fn new(terms: Terms, n: usize) -> Result<Self> {
        Self::of(terms, None, n, &MAX_MODIFIERS)
    }

    /// The models up to this one, with the `detail` of one variable. The modifiers stay with `self`.
    pub fn with(&self, detail: &Detail, model: usize) -> Result<Self> {
        let (terms, band) = self.terms.with(detail, model)?;
        Self::of(terms, band, self.n(), &[])
    }

    fn of(mut terms: Terms, band: Option<Band>, n: usize, modifiers: &[usize]) -> Result<Self> {
        let (count, cycles) = (terms.count(), terms.count().pow(2) as f64 / 12.0);
        let (mut squares, mut banded) = (vec![0.0; count], None);
        if let Some(band) = band {
            let mut factors = Vec::new();
            let mut within = band.coordinates(count, |rows, out| terms.write(rows, &mut factors, out))?;
            add_squares(&mut squares, &within.values);
            within.values.iter_mut().for_each(|value| *value = -*value);
            let coefficients = band.coefficients(within.as_mat())?;
            banded = Some((band, coefficients));
        }
        let gram =
            sum_over_blocks(n, (count, count), cycles, |scratch: &mut Scratch, rows, total| {
                let Scratch { factors, block: values, .. } = scratch;
                add_lower_gram(total, block((&terms, &banded), rows, NOTHING, factors, values));
            })?;
        let share = |term| if term < terms.ends[0] { DEPENDENT_LINEAR } else { DEPENDENT };
        let noise = |term| share(term) * (squares[term] + gram[(term, term)]);
        let (kept, whitening) = whitened(&Vec::from_iter((0..count).map(noise)), gram.as_ref())?;
        terms.keep(&kept);
        let mut in_band = Vec::new();
        if let Some((band, all)) = &mut banded {
            in_band = band.leverages();
            let values = (0..all.rows).flat_map(|row| kept.iter().map(move |&term| (row, term)));
            let values = values.map(|(row, term)| all.row(row)[term]).collect();
            *all = Tall { values, rows: all.rows, cols: kept.len() };
        }

        let ends = terms.ends;
        let sets = [1..ends[0], ends[0]..ends[1]].into_iter().zip(modifiers);
        let sets: Vec<_> =
            sets.filter(|(set, most)| set.end <= *most + 1).map(|(set, _)| set).collect();
        let shape = (n, MODELS + sets.iter().map(Range::len).sum::<usize>());
        let mut by_row = Tall::by_blocks(shape, cycles, |scratch: &mut Scratch, rows, mut out| {
            let Scratch { factors, block: values, orthonormal } = scratch;
            let height = rows.len();
            orthonormal.resize(height * kept.len(), 0.0);
            let q = MatMut::from_column_major_slice_mut(orthonormal, height, kept.len());
            times_lower_transposed(
                q,
                block((&terms, &banded), rows.clone(), NOTHING, factors, values),
                whitening.as_ref(),
            );
            let mut leverages = in_band.get(rows).map_or_else(|| vec![0.0; height], Vec::from);
            for model in 0..MODELS {
                let start = model.checked_sub(1).map_or(0, |before| ends[before]);
                add_squares(&mut leverages, &orthonormal[start * height..ends[model] * height]);
                for (row, free) in leverages.iter().map(|leverage| 1.0 - leverage).enumerate() {
                    out[(row, model)] = if free > MIN_FREEDOM { free.sqrt().recip() } else { 0.0 };
                }
            }
            // Each row is shortened to below unit length, so that no far row dominates.
            for set in &sets {
                let mut squares = vec![set.len() as f64 / n as f64; height];
                add_squares(&mut squares, &orthonormal[set.start * height..set.end * height]);
                for (row, scale) in squares.iter().map(|square| square.sqrt().recip()).enumerate() {
                    for term in set.clone() {
                        out[(row, MODELS + term - 1)] = orthonormal[term * height + row] * scale;
                    }
                }
            }
        })?;
        let mut modifier_weights = Vec::new();
        for (set, weight) in sets.iter().zip(MODIFIER_WEIGHTS) {
            let cols = MODELS + set.start - 1..MODELS + set.end - 1;
            let squares =
                cols.clone().flat_map(|col| by_row.column(col)).map(|value| value * value);
            // A set adds the same variance to the statistic, whatever its size.
            let scale =
                (weight * (set.len() as f64).sqrt() * n as f64 / squares.sum::<f64>()).sqrt();
            modifier_weights.extend(set.clone().map(|_| weight / (set.len() as f64).sqrt()));
            for row in by_row.values.chunks_exact_mut(shape.1) {
                row[cols.clone()].iter_mut().for_each(|value| *value *= scale);
            }
        }
        let ends = ends.map(|end| end + banded.as_ref().map_or(0, |(band, _)| band.count()));
        Ok(Self { terms, band: banded, ends, whitening, by_row, modifier_weights })
    }

    pub fn n(&self) -> usize {
        self.by_row.rows
    }

    /// The degrees of freedom that a regression leaves.
    pub fn freedom(&self, model: usize) -> f64 {
        (self.n() - self.ends[model]) as f64
    }

    pub fn has_band(&self) -> bool {
        self.band.is_some()
    }

    pub fn bytes(&self) -> usize {
        self.terms.bytes() + self.by_row.bytes() + size_of::<f64>() * self.terms.count().pow(2)
    }

    /// The factor that gives the residual of this row the variance of its noise; 0 if it has none left.
    pub fn inflation(&self, row: usize, model: usize) -> f64 {
        self.by_row.row(row)[model]
    }

    /// A few simple functions of z, along which the dependence may change its size or its sign.
    pub fn modifiers(&self, row: usize) -> &[f64] {
        &self.by_row.row(row)[MODELS..]
    }

    /// QᵀF and FᵀF, for the `width` columns F that `write` gives.
    pub fn moments(&self, width: usize, write: Writer<'_>) -> Result<[Mat<f64>; 2]> {
        let (count, cycles) = (self.terms.count(), self.cycles(width));
        let sums = sum_over_blocks(
            self.n(),
            (count + width, width),
            cycles,
            |scratch: &mut Scratch, rows, total| {
                let both = block(
                    (&self.terms, &self.band),
                    rows,
                    (width, write),
                    &mut scratch.factors,
                    &mut scratch.block,
                );
                add_product(total, both.transpose(), both.subcols(count, width));
            },
        )?;
        let mut coordinates = Mat::zeros(self.ends[MODELS - 1], width);
        let (mut in_band, own) = coordinates.split_at_row_mut(self.ends[MODELS - 1] - count);
        add_product(own, self.whitening.as_ref(), sums.subrows(0, count));
        if let Some((band, _)) = &self.band {
            in_band.copy_from(band.coordinates(width, write)?.as_mat());
        }
        Ok([coordinates, sums.subrows(count, width).to_owned()])
    }

    /// QC + FA, for the `coordinates` C, the `map` A, and the columns F that `write` gives.
    pub fn combine(
        &self,
        coordinates: MatRef<'_, f64>,
        map: MatRef<'_, f64>,
        write: Writer<'_>,
    ) -> Result<Tall> {
        let (count, width, cols) = (self.terms.count(), map.nrows(), coordinates.ncols());
        let (in_band, own) = coordinates.split_at_row(coordinates.nrows() - count);
        let coefficients = times(self.whitening.transpose(), own);
        let band = self.band.as_ref().map(|(band, _)| band.coefficients(in_band).map(|c| (band, c)));
        let band = band.transpose()?;
        Tall::by_blocks(
            (self.n(), cols),
            self.cycles(cols),
            |scratch: &mut Scratch, rows, mut out| {
                if let Some((band, coefficients)) = &band {
                    band.add(coefficients, rows.clone(), out.as_mut());
                }
                let both = block(
                    (&self.terms, &self.band),
                    rows,
                    (width, write),
                    &mut scratch.factors,
                    &mut scratch.block,
                );
                add_product(out.as_mut(), both.subcols(0, count), coefficients.as_ref());
                add_product(out, both.subcols(count, width), map);
            },
        )
    }

    /// QC.
    pub fn fitted(&self, coordinates: MatRef<'_, f64>) -> Result<Tall> {
        self.combine(coordinates, Mat::zeros(0, coordinates.ncols()).as_ref(), NOTHING.1)
    }

    /// The cost per row of a product with this many columns.
    fn cycles(&self, width: usize) -> f64 {
        self.terms.count() as f64 * (1.0 + width as f64 / 6.0)
    }
}

const NOTHING: (usize, Writer<'static>) = (0, &|_, _| {});

/// What a band leaves of the terms on `rows`, and then `width` further columns.
fn block<'b>(
    (terms, band): (&Terms, &Option<(Band, Tall)>),
    rows: Range<usize>,
    (width, write): (usize, Writer<'_>),
    factors: &mut Vec<f64>,
    values: &'b mut Vec<f64>,
) -> MatRef<'b, f64> {
    let (height, count) = (rows.len(), terms.count());
    values.resize(height * (count + width), 0.0);
    let (own, further) = values.split_at_mut(height * count);
    terms.write(rows.clone(), factors, own);
    if let Some((band, coefficients)) = band {
        band.add(coefficients, rows.clone(), MatMut::from_column_major_slice_mut(own, height, count));
    }
    write(rows, further);
    MatRef::from_column_major_slice(values, height, count + width)
}

/// Adds to each of `sums` the squares in its row of `columns`.
fn add_squares(sums: &mut [f64], columns: &[f64]) {
    for column in columns.chunks_exact(sums.len()) {
        sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * value);
    }
}

/// The independent columns of a `gram` matrix, of which only the lower triangle is read, and the
/// inverse of their Cholesky factor.
pub(super) fn whitened(noise: &[f64], gram: MatRef<'_, f64>) -> Result<(Vec<usize>, Mat<f64>)> {
    let found = Whitening::new(noise, |i, j| gram[(j, i)])?;
    let (rank, inverse) = (found.kept.len(), found.inverse());
    let inverse = Mat::from_fn(rank, rank, |i, j| if j <= i { inverse.get(i, j) } else { 0.0 });
    Ok((found.kept, inverse))
}
