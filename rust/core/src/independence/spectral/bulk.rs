//! One set of features, parted into its few outliers and the bulk of its rows.

use super::eigenvalues::Eigenvalues;
use super::sample::{Effort, EntryMoments, Sample};
use super::spectrum::Spectrum;
use crate::alignment::NullSums;
use crate::error::Result;
use crate::features::{RowSource, Rows};
use crate::gram::Gram;
use crate::linalg::{mirror_upper, multiply, symmetric_eigenvalues};
use crate::matrix::Matrix;
use crate::moments::{Columns, co_moments};
use crate::scalar::Precision;
use crate::simd::{add_to, argmax, dot, sum_vectors, vectorize};

/// The bulk's shape is measured along this many of the largest outliers.
const DIRECTIONS: usize = 2;

pub(super) struct Bulk<'g> {
    gram: &'g Gram<'g>,
    /// All rows, about the mean of the bulk.
    features: RowSource<'g>,
    /// Ascending.
    pub outliers: &'g [usize],
    /// The squared length of each row.
    squares: Vec<f64>,
    /// FᵀF of the bulk, over its trace.
    scatter: Vec<f64>,
    pub sums: NullSums,
    pub spectrum: Spectrum,
}

/// Some rows of one side, with all that a draw needs of them.
pub(super) struct Points {
    /// Each row f, followed by its product with the bulk's scatter.
    values: Vec<f64>,
    pub width: usize,
    /// The sum of each one's products with all other rows.
    pub lines: Vec<f64>,
}

impl Points {
    /// fᵢᵀ·Sᵏ·fⱼ for k = 0, 1 and 2, where S is the bulk's scatter over its trace.
    #[inline(always)]
    pub fn products(&self, i: usize, j: usize) -> [f64; 3] {
        let point = |at: usize| {
            let (own, scattered) =
                self.values[2 * at * self.width..][..2 * self.width].split_at(self.width);
            own.iter().zip(scattered)
        };
        point(i).zip(point(j)).fold([0.0; 3], |[none, once, twice], ((a, sa), (b, sb))| {
            [none + a * b, once + sa * b, twice + sa * sb]
        })
    }
}

impl<'g> Bulk<'g> {
    /// `features` are those of `gram`, about a centre within the bulk. `None` if the bulk is constant.
    pub fn new(
        gram: &'g Gram<'g>,
        features: RowSource<'g>,
        outliers: &'g [usize],
    ) -> Result<Option<Self>> {
        let (n, width) = (features.rows(), features.cols());
        let [mut mean, _] = features.clone().cleared(outliers).column_sums(0..n)?;
        mean.iter_mut().for_each(|sum| *sum /= (n - outliers.len()) as f64);
        let features = features.less(&mean);
        let (squares, bulk) = (features.squared_norms()?, features.clone().cleared(outliers));
        let mut scatter =
            co_moments(&[Columns::all(&bulk)], &[(0, 0)], Precision::Double)?.remove(0);
        mirror_upper(&mut scatter, width, width);
        let mut diagonal = squares.clone();
        outliers.iter().rev().for_each(|&row| _ = diagonal.swap_remove(row));
        let sums = NullSums::of_centred(diagonal, dot(&scatter, &scatter), gram.exponent());
        if !sums.unbiased_norm.is_normal() || sums.unbiased_norm < 0.0 {
            return Ok(None);
        }
        let values = symmetric_eigenvalues(&scatter, width)?;
        let values = Eigenvalues::of_centred(&values, sums.exponent, &sums);
        let spectrum = Spectrum::new(values, None, &sums);
        scatter.iter_mut().for_each(|entry| *entry /= sums.trace);
        Ok(Some(Self { gram, features, outliers, squares, scatter, sums, spectrum }))
    }

    /// [`Spectrum::measure_entries`], from rows of the bulk.
    pub fn measure_entries(&mut self, effort: Effort) -> Result<()> {
        let mut rows = effort.rows(self.gram.n());
        rows.retain(|row| !self.outliers.contains(row));
        let sample = Sample::of(self.gram, &self.sums, &rows, |_, _| ())?;
        self.spectrum.entries = sample.moments(&self.sums, effort);
        Ok(())
    }

    /// The moments of the bulk along its largest outliers and, if the other side's outliers `meet_it`,
    /// along its own longest row.
    pub fn moments_along_outliers(&self, meet_it: bool) -> Result<Vec<EntryMoments>> {
        let mut rows = self.outliers.to_vec();
        rows.sort_by(|a, b| self.squares[*b].total_cmp(&self.squares[*a]));
        rows.truncate(DIRECTIONS);
        if meet_it {
            let mut squares = self.squares.clone();
            self.outliers.iter().for_each(|&row| squares[row] = 0.0);
            rows.push(argmax(&squares));
        }
        rows.truncate(self.features.cols());
        let count = self.sums.n as f64;
        let along = |row: usize| -> Result<EntryMoments> {
            let unit = (self.squares[row] * self.sums.trace).sqrt().recip();
            let direction = Vec::from_iter(self.rows(&[row])?.values.iter().map(|own| own * unit));
            let mut values = self.features.dots(&direction)?;
            self.outliers.iter().chain([&row]).for_each(|&row| values[row] = 0.0);
            let [squares, cubes, fourths] = vectorize!(simd => {
                sum_vectors(simd, [&values], #[inline(always)] |[u]| [u * u, u * u * u, (u * u) * (u * u)])
            });
            let variance = (squares / count).max(f64::MIN_POSITIVE);
            let skewness = (cubes / count / variance / variance.sqrt()).abs();
            Ok(EntryMoments { skewness, kurtosis: fourths / count / variance / variance })
        };
        rows.into_iter().map(along).collect()
    }

    fn rows(&self, rows: &[usize]) -> Result<Rows> {
        self.features.select(Some(rows)).to_rows()
    }

    /// The outliers, then their sum, then the `others`.
    pub fn points(&self, others: &[usize]) -> Result<Points> {
        let (count, width) = (self.outliers.len(), self.features.cols());
        let mut rows = self.rows(&[self.outliers, &[0], others].concat())?;
        let total_without = |place: usize| {
            let mut total = vec![0.0; width];
            (0..count).filter(|&at| at != place).for_each(|at| add_to(&mut total, rows.row(at)));
            total
        };
        let total = total_without(count);
        // The bulk adds up to 0. An outlier's own square would swamp its line, so it is never added.
        let line = |(place, row): (usize, &[f64])| match place < count {
            true => dot(row, &total_without(place)),
            false => row.iter().zip(&total).map(|(own, total)| own * (total - own)).sum(),
        };
        let lines = rows.values.chunks_exact(width).enumerate().map(line).collect();
        rows.values[count * width..][..width].copy_from_slice(&total);
        let scattered = multiply(rows.matrix(), Matrix::row_major(&self.scatter, width, width)?)?;
        let mut values = Vec::with_capacity(2 * scattered.len());
        for (own, scattered) in rows.values.chunks(width).zip(scattered.chunks(width)) {
            values.extend_from_slice(own);
            values.extend_from_slice(scattered);
        }
        Ok(Points { values, width, lines })
    }
}
