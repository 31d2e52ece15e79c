//! The factored route in one pass: co-moments about each block's own mean, moved as blocks merge.
//!
//! The unbiased estimator also needs the diagonals of the centred matrices, ‖aᵢ - mean‖². Moving the
//! mean changes those by a linear function of aᵢ, so they merge as two more columns.

use std::ops::Range;

use super::score::Score;
use super::summary::BlockSummary;
use crate::alignment::classes::CLASS_NOISE;
use crate::alignment::null_sums::NullSums;
use crate::alignment::observed::{Observed, centring};
use crate::alignment::products::Products;
use crate::alignment::sums::{Centring, MAX_CANCELLATION, u_centred};
use crate::error::{Error, Result, ensure_equal};
use crate::features::RowSource;
use crate::gram::{NEARLY_PARALLEL, are_parallel, read_features};
use crate::kernel::{Kernel, Recipe};
use crate::linalg::symmetric_eigenvalues;
use crate::matrix::Matrix;
use crate::memory::{ensure_fits, try_zeros};
use crate::moments::{Columns, co_moments};
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::{add_to, dot, sum};
use crate::state::{State, state_of, take, take_sizes};

/// All that the linear or cosine scores of two variables need of some rows.
#[derive(Debug, Clone)]
pub struct CoMoments {
    sides: [BlockSummary; 2],
    diagonals: bool,
    /// The symmetric matrix of products between the centred columns: those of each side, in units of
    /// its power of two, and then the two diagonals, in the squares of those units.
    products: Vec<f64>,
}

impl CoMoments {
    /// Of one block. The unbiased estimator and tests need the `diagonals`, and with them all
    /// arithmetic is in `f64`.
    pub fn of(rows: [Matrix<'_>; 2], kernels: [&Kernel; 2], diagonals: bool) -> Result<Self> {
        let ([a, b], n) = (rows, rows[0].rows);
        ensure_equal(n, b.rows, || format!("{} needs as many rows as {}", b.name, a.name))?;
        let read = |side: usize| {
            if !matches!(kernels[side].recipe()?, Recipe::Features { .. }) {
                let message = "co-moments serve the linear and the cosine kernel only";
                return Err(Error::InvalidInput(message.into()));
            }
            let (summary, features) = BlockSummary::with_features(rows[side], kernels[side])?;
            Ok((features.normalised(&summary.columns).0, summary))
        };
        let ((a, of_a), (b, of_b)) = (read(0)?, read(1)?);
        let mut this = Self::zeros([of_a, of_b], diagonals)?;
        let is_delicate =
            |side: &BlockSummary| side.unit_rows && side.columns.largest_spread() < NEARLY_PARALLEL;
        let precision = match diagonals || this.sides.iter().any(is_delicate) {
            true => Precision::Double,
            false => a.precision().max(b.precision()),
        };
        let mut norms = Vec::new();
        for features in [&a, &b].into_iter().filter(|_| diagonals) {
            let squares = features.squared_norms()?;
            let mean = sum(&squares) / n as f64;
            norms.extend(squares.into_iter().map(|square| square - mean));
        }
        let norms = RowSource::raw(Matrix::column_major(&norms, n, norms.len() / n)?);
        let sets = [&a, &b, &norms].map(Columns::all);
        let sets = &sets[..2 + usize::from(diagonals)];
        let pairs: Vec<_> = (0..sets.len()).flat_map(|j| (0..=j).map(move |i| (i, j))).collect();
        let (width, starts) = (this.width(), [0, a.cols(), a.cols() + b.cols()]);
        for (&(i, j), part) in pairs.iter().zip(co_moments(sets, &pairs, precision)?) {
            for (row, values) in (starts[i]..).zip(part.chunks_exact(sets[j].range.len())) {
                for (col, &value) in (starts[j]..).zip(values).filter(|&(col, _)| col >= row) {
                    this.products[row * width + col] = value;
                    this.products[col * width + row] = value;
                }
            }
        }
        Ok(this)
    }

    fn zeros(sides: [BlockSummary; 2], diagonals: bool) -> Result<Self> {
        let mut this = Self { sides, diagonals, products: Vec::new() };
        // A merge holds three.
        ensure_fits::<f64>(3 * this.width(), this.width())?;
        this.products = try_zeros(this.width(), this.width())?;
        Ok(this)
    }

    /// Those of the rows of both.
    pub fn merged(mut self, mut other: Self) -> Result<Self> {
        ensure_equal(self.width(), other.width(), || "the co-moments must match".into())?;
        let sides =
            [self.sides[0].merged(&other.sides[0])?, self.sides[1].merged(&other.sides[1])?];
        let (ours, theirs) = (self.move_to(&sides), other.move_to(&sides));
        let gaps: Vec<f64> = theirs.iter().zip(ours).map(|(theirs, ours)| theirs - ours).collect();
        let weight = self.n() as f64 * (other.n() as f64 / sides[0].rows as f64);
        add_to(&mut self.products, &other.products);
        for (row, gap) in self.products.chunks_exact_mut(gaps.len()).zip(&gaps) {
            row.iter_mut().zip(&gaps).for_each(|(entry, other)| *entry += weight * (gap * other));
        }
        Ok(Self { sides, ..self })
    }

    /// Takes the units of `whole`, and diagonals about its means. Returns the mean of each column, as
    /// seen from there.
    fn move_to(&mut self, whole: &[BlockSummary; 2]) -> Vec<f64> {
        let width = self.width();
        let (mut means, mut factors) = (vec![0.0; width], vec![1.0; width]);
        for (side, whole) in whole.iter().enumerate() {
            let exponent = whole.columns.exponent();
            // Only a constant side, whose products are all 0, can have had a larger unit.
            let factor = times_power_of_two(1.0, (self.exponent(side) - exponent).min(0));
            for (col, gap) in self.columns(side).zip(self.sides[side].means_less(whole)) {
                (means[col], factors[col]) = (times_power_of_two(gap, -exponent), factor);
            }
            if self.diagonals {
                factors[self.diagonal(side)] = factor * factor;
            }
        }
        for (row, factor) in self.products.chunks_exact_mut(width).zip(&factors) {
            row.iter_mut().zip(&factors).for_each(|(entry, other)| *entry *= factor * other);
        }
        for side in 0..if self.diagonals { 2 } else { 0 } {
            // ‖a + u‖² = ‖a‖² + 2u·a + ‖u‖²
            let (cols, at) = (self.columns(side), self.diagonal(side));
            let u = &means[cols.clone()];
            for row in self.products.chunks_exact_mut(width) {
                row[at] += 2.0 * dot(u, &row[cols.clone()]);
            }
            let column: Vec<f64> = self.products[at..].iter().step_by(width).copied().collect();
            let row = &mut self.products[at * width..][..width];
            row.copy_from_slice(&column);
            row[at] += 2.0 * dot(u, &column[cols]);
            means[at] = self.trace(side) / self.n() as f64 + dot(u, u);
        }
        means
    }

    /// The score; `None` when a few rows dominate so much that only tiles are accurate. `classes`
    /// tells which sides are class indicators.
    pub fn score(&self, score: Score, names: [&str; 2], classes: [bool; 2]) -> Result<Option<f64>> {
        score.check(self.n())?;
        let products = self.centred(score.estimator.into(), names, classes)?;
        products.map(|products| score.of(&products)).transpose()
    }

    /// ‖HKH‖ of each side.
    pub fn norms(&self) -> [f64; 2] {
        let norm = |side| self.inner(side, side, Centring::Biased).sqrt();
        [0, 1].map(|side| times_power_of_two(norm(side), 2 * self.exponent(side)))
    }

    /// The inner products after `centring`; `None` where that cancels too many digits.
    fn centred<'g>(
        &self,
        centring: Centring,
        names: [&'g str; 2],
        classes: [bool; 2],
    ) -> Result<Option<Products<'g>>> {
        if centring == Centring::Unbiased {
            self.ensure_diagonals()?;
        }
        let mut norms = [0.0; 2];
        for (side, summary) in self.sides.iter().enumerate() {
            let [sum_squares, norm] =
                [Centring::Biased, centring].map(|how| self.inner(side, side, how));
            let vanishes = (summary.unit_rows && are_parallel(&summary.columns))
                || (classes[side] && norm <= CLASS_NOISE * sum_squares);
            if !(vanishes || classes[side]) && sum_squares > MAX_CANCELLATION * norm {
                return Ok(None);
            }
            norms[side] = if vanishes { 0.0 } else { norm };
        }
        let cross = if norms.contains(&0.0) { 0.0 } else { self.inner(0, 1, centring) };
        let (scaled, names) = (vec![norms[0], cross, 0.0, norms[1]], names.into());
        let exponents = [0, 1].map(|side| 2 * self.exponent(side)).into();
        Ok(Some(Products { centring, n: self.n(), scaled, exponents, names }))
    }

    /// The inner product of the centred kernel matrices of two sides.
    fn inner(&self, first: usize, second: usize, centring: Centring) -> f64 {
        let whole = self.block(first, second).map(|row| dot(row, row)).sum();
        if centring != Centring::Unbiased {
            return whole;
        }
        let (n, traces) = (self.n() as f64, self.trace(first) * self.trace(second));
        let diagonals = self.diagonal_product(first, second) + traces / n;
        // Without its diagonal entry, each row and each column adds up to the negative of that.
        u_centred(whole - diagonals, 2.0 * diagonals, traces, n)
    }

    /// What a test needs; `None` where it would lose digits. `marks` are the entries of the
    /// diagonals that the spectral null needs.
    pub(crate) fn observed(
        &self,
        unbiased: bool,
        classes: [bool; 2],
        marks: [&[f64]; 2],
    ) -> Result<Option<Observed>> {
        let centred = |centring| self.centred(centring, ["x", "y"], classes);
        let (Some(products), Some(u_centred)) =
            (centred(centring(unbiased))?, centred(Centring::Unbiased)?)
        else {
            return Ok(None);
        };
        let own_sums = |side: usize| {
            let own: Vec<f64> = self.block(side, side).flatten().copied().collect();
            Ok(NullSums {
                n: self.n(),
                diagonal: marks[side].to_vec(),
                diagonal_variation: self.diagonal_product(side, side).max(0.0),
                eigenvalues: Some(symmetric_eigenvalues(&own, self.sides[side].cols())?),
                trace: self.trace(side),
                unbiased_norm: u_centred.scaled(side, side),
                exponent: 2 * self.exponent(side),
            })
        };
        Observed::of(&products, Some([own_sums(0)?, own_sums(1)?])).map(Some)
    }

    /// The entries that some of a side's rows have on the diagonal of HKH, less the mean of all its
    /// entries; and that mean.
    pub(crate) fn diagonal_at(&self, side: usize, x: Matrix<'_>) -> Result<(Vec<f64>, f64)> {
        let (features, mean) = (self.centred_rows(side, x)?, self.trace(side) / self.n() as f64);
        Ok((features.squared_norms()?.into_iter().map(|square| square - mean).collect(), mean))
    }

    /// Some of a side's rows, about the mean of all and in its units.
    pub(super) fn centred_rows<'x>(&self, side: usize, x: Matrix<'x>) -> Result<RowSource<'x>> {
        let summary = &self.sides[side];
        summary.ensure_width(x.cols)?;
        Ok(read_features(x, summary.unit_rows)?.normalised(&summary.columns).0)
    }

    /// The products of one column with all.
    pub(super) fn products_with(&self, column: usize) -> &[f64] {
        &self.products[column * self.width()..][..self.width()]
    }

    pub(super) fn ensure_diagonals(&self) -> Result<()> {
        let lacking = || Error::InvalidInput("these co-moments lack the diagonals".into());
        self.diagonals.then_some(()).ok_or_else(lacking)
    }

    pub(super) fn n(&self) -> usize {
        self.sides[0].rows
    }

    fn width(&self) -> usize {
        self.columns(1).end + 2 * usize::from(self.diagonals)
    }

    pub(super) fn columns(&self, side: usize) -> Range<usize> {
        let start = side * self.sides[0].cols();
        start..start + self.sides[side].cols()
    }

    /// The column that holds a side's diagonal.
    pub(super) fn diagonal(&self, side: usize) -> usize {
        self.columns(1).end + side
    }

    fn diagonal_product(&self, first: usize, second: usize) -> f64 {
        self.products[self.diagonal(first) * self.width() + self.diagonal(second)]
    }

    pub(super) fn exponent(&self, side: usize) -> i32 {
        self.sides[side].columns.exponent()
    }

    fn block(&self, first: usize, second: usize) -> impl Iterator<Item = &[f64]> {
        let cols = self.columns(second);
        self.columns(first).map(move |row| &self.products_with(row)[cols.clone()])
    }

    pub(super) fn trace(&self, side: usize) -> f64 {
        self.block(side, side).enumerate().map(|(index, row)| row[index]).sum()
    }

    /// As plain arrays: those of each side, and the products.
    pub fn into_states(self) -> [State; 3] {
        let [a, b] = self.sides.map(BlockSummary::into_state);
        [a, b, state_of([("sizes", vec![self.diagonals.into()]), ("products", self.products)])]
    }

    /// The inverse of [`Self::into_states`].
    pub fn from_states([a, b, mut state]: [State; 3]) -> Result<Self> {
        let sides = [BlockSummary::from_state(a)?, BlockSummary::from_state(b)?];
        let mut this =
            Self { sides, diagonals: take_sizes(&mut state)? == [1], products: Vec::new() };
        this.products = take(&mut state, "products", &[this.width(); 2])?;
        Ok(this)
    }
}
