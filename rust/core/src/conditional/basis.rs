//! Least squares on the [`Terms`] of the confounders.

use std::ops::Range;
use std::sync::Arc;

use faer::{Mat, MatMut, MatRef};

use super::band::Band;
use super::blocks::Writer;
use super::design::{Design, Scratch};
use super::splines::row_of_mut;
use super::terms::{Detail, MODELS, Terms};
use crate::error::Result;
use crate::linalg::{Tall, Whitening, add_product, times};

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

/// The terms B, and what every regression on them shares. Q = BWᵀ is orthonormal.
///
/// If there is a band, it is part of every model. Its coordinates come first, and B is what it leaves.
pub(super) struct Basis {
    pub terms: Terms,
    design: Design,
    band: Option<Arc<Band>>,
    /// The number of coordinates in each model.
    pub ends: [usize; MODELS],
    /// W, lower triangular.
    whitening: Mat<f64>,
    /// For each row, 1/√(1 - leverage) under each model, and then its modifiers.
    by_row: Tall,
    /// The mean square of the modifiers in each one's set.
    pub modifier_weights: Vec<f64>,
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
        let band = band.map(Arc::new);
        let mut design = Design::new(&terms, band.clone())?;
        let (gram, places) = (design.gram(n)?, &design.places);
        let share = |term| if term < terms.ends[0] { DEPENDENT_LINEAR } else { DEPENDENT };
        let noise = |(term, &place)| share(term) * (gram[(place, place)] + design.taken[place]);
        let noise: Vec<f64> = places.iter().enumerate().map(noise).collect();
        let entry = |i: usize, j: usize| gram[(places[i].max(places[j]), places[i].min(places[j]))];
        let (kept, whitening) = whitened(&noise, entry)?;
        if kept.len() < terms.count() {
            terms.keep(&kept);
            design = Design::new(&terms, band.clone())?;
        }
        let in_band = band.as_ref().map(|band| band.leverages());

        let ends = terms.ends;
        let sets = [1..ends[0], ends[0]..ends[1]].into_iter().zip(modifiers);
        let sets: Vec<_> =
            sets.filter(|(set, most)| set.end <= *most + 1).map(|(set, _)| set).collect();
        let shape = (n, MODELS + sets.iter().map(Range::len).sum::<usize>());
        let (count, orthonormal) = (terms.count(), design.triangular(whitening.as_ref())?);
        let added: [_; MODELS] = std::array::from_fn(|model| {
            design.ranges(model.checked_sub(1).map_or(0, |before| ends[before])..ends[model])
        });
        let cycles = design.cycles(count) / 2.0;
        let mut by_row = Tall::by_blocks(shape, cycles, |scratch: &mut Scratch, rows, mut out| {
            let q = design.times(&orthonormal, rows.clone(), scratch);
            for (place, row) in rows.enumerate() {
                let (q, out) = (&q[place * count..][..count], row_of_mut(out.as_mut(), place));
                let mut free = 1.0 - in_band.as_ref().map_or(0.0, |leverages| leverages[row]);
                for (out, [written, sparse]) in out.iter_mut().zip(&added) {
                    free -= squares(&q[written.clone()]) + squares(&q[sparse.clone()]);
                    *out = if free > MIN_FREEDOM { free.sqrt().recip() } else { 0.0 };
                }
                // Each row is shortened to below unit length, so that no far row dominates.
                for set in &sets {
                    let scale =
                        (set.len() as f64 / n as f64 + squares(&q[set.clone()])).sqrt().recip();
                    set.clone().for_each(|term| out[MODELS + term - 1] = q[term] * scale);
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
        let ends = ends.map(|end| end + band.as_ref().map_or(0, |band| band.count()));
        Ok(Self { terms, design, band, ends, whitening, by_row, modifier_weights })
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
        let (count, [sums, squares]) =
            (self.terms.count(), self.design.moments(self.n(), width, write)?);
        let sums = Mat::from_fn(count, width, |term, col| sums[(self.design.places[term], col)]);
        let mut coordinates = Mat::zeros(self.ends[MODELS - 1], width);
        let (mut in_band, own) = coordinates.split_at_row_mut(self.ends[MODELS - 1] - count);
        add_product(own, self.whitening.as_ref(), sums.as_ref());
        if let Some(band) = &self.band {
            in_band.copy_from(band.coordinates(width, write)?.as_mat());
        }
        Ok([coordinates, squares])
    }

    /// QC + FA, for the `coordinates` C, the `map` A, and the columns F that `write` gives.
    pub fn combine(
        &self,
        coordinates: MatRef<'_, f64>,
        map: MatRef<'_, f64>,
        write: Writer<'_>,
    ) -> Result<Tall> {
        let cols = coordinates.ncols();
        let (in_band, own) = coordinates.split_at_row(coordinates.nrows() - self.terms.count());
        let (by_term, mut by_place) =
            (times(self.whitening.transpose(), own), Tall::zeros(self.design.cols, cols)?);
        for (term, place) in self.design.places.iter().enumerate() {
            (0..cols).for_each(|col| by_place.values[place * cols + col] = by_term[(term, col)]);
        }
        let band = self.band.as_ref().map(|band| band.coefficients(in_band).map(|c| (band, c)));
        let band = band.transpose()?;
        let add = |scratch: &mut Scratch, rows: Range<usize>, mut out: MatMut<'_, f64>| {
            if let Some((band, coefficients)) = &band {
                band.splines.add_fitted(rows.clone(), coefficients.as_mat(), out.as_mut());
            }
            self.design.add_combination((scratch, rows), [by_place.as_mat(), map], write, out);
        };
        Tall::by_blocks((self.n(), cols), self.design.cycles(cols), add)
    }

    /// QC.
    pub fn fitted(&self, coordinates: MatRef<'_, f64>) -> Result<Tall> {
        self.combine(coordinates, Mat::zeros(0, coordinates.ncols()).as_ref(), &|_, _| {})
    }
}

/// In eight running sums, which the compiler turns into vectors.
#[inline]
fn squares(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let rest: f64 = rest.iter().map(|value| value * value).sum();
    if chunks.is_empty() {
        return rest;
    }
    let add =
        |sums: [f64; 8], chunk: &[f64; 8]| std::array::from_fn(|k| sums[k] + chunk[k] * chunk[k]);
    rest + chunks.iter().fold([0.0; 8], add).iter().sum::<f64>()
}

/// The independent columns of a symmetric matrix, and the inverse of their Cholesky factor.
pub(super) fn whitened(
    noise: &[f64],
    entry: impl Fn(usize, usize) -> f64,
) -> Result<(Vec<usize>, Mat<f64>)> {
    let found = Whitening::new(noise, entry)?;
    let (rank, inverse) = (found.kept.len(), found.inverse());
    let inverse = Mat::from_fn(rank, rank, |i, j| if j <= i { inverse.get(i, j) } else { 0.0 });
    Ok((found.kept, inverse))
}
