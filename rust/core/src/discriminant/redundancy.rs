//! Finding the redundant columns: those that are constant, or linear combinations of earlier ones.
//!
//! The search starts from the pooled covariance. In the total covariance, classes that lie far apart
//! would make all columns look alike.

use super::covariance::{CovarianceFactor, Tolerance};
use super::problem::Problem;
use crate::error::{Error, Result};
use crate::exec::checkpoint;
use crate::linalg::Dependent;
use crate::simd::dot;

/// From this size on, one value in some rows of a column can leave the ordinary rows no digits.
const SWAMPING_VALUE: f64 = 1e10;

/// The columns that a fit uses.
pub(super) struct Selection {
    pub kept: Vec<usize>,
    /// Kept columns that have no variance of their own within the classes.
    pub separating: Vec<usize>,
    /// The factor of the pooled covariance without shrinkage, if it was needed.
    pub pooled: Option<CovarianceFactor>,
}

impl Problem<'_> {
    pub fn select_columns(&self) -> Result<Selection> {
        let cols = self.sums.cols();
        let only = |kept| Ok(Selection { kept, separating: Vec::new(), pooled: None });
        if self.shrinkage.sphere().is_some() {
            return only((0..cols).collect());
        }
        let varying: Vec<usize> = (0..cols).filter(|&col| self.total[col] > 0.0).collect();
        if self.keeps_all_with(self.size()) {
            return only(varying);
        }
        // With repeated rows, too few distinct ones show only in the pooled covariance.
        let lacks_rows = |selection: &Selection| {
            selection.separating.iter().any(|&col| self.pooled.variances[col] > 0.0)
        };
        // Of very many columns, the first few usually show it.
        let rows = self.pooled.factor_rows().filter(|&rows| rows < varying.len() / 2);
        let leading = rows.map(|rows| self.select_among(&varying[..=rows]));
        let selection = match leading.transpose()?.filter(lacks_rows) {
            Some(selection) => selection,
            None => self.select_among(&varying)?,
        };
        let mut dependent = selection.pooled.iter().flat_map(CovarianceFactor::dependent);
        match dependent.find(|&col| self.is_swamped(col)) {
            Some(_) if self.is_shrunk() => only(varying),
            Some(col) => Err(Error::SingularMatrix(format!(
                "{} a combination of earlier columns, as far as float64 can tell beside the value \
                 ±{:e}; if that is a code for missing values, drop or impute them",
                self.options.columns_are(&[col]),
                self.sums.classes.magnitudes[col]
            ))),
            None if self.is_shrunk() && lacks_rows(&selection) => only(varying),
            None => Ok(selection),
        }
    }

    /// Whether a fit of this `size` keeps every column that varies. With too few rows any column is a
    /// combination of others, by chance. Shrinkage is the remedy for just that, and needs them all.
    pub fn keeps_all_with(&self, size: f64) -> bool {
        self.is_shrunk() && size <= self.total.iter().filter(|&&total| total > 0.0).count() as f64
    }

    fn select_among(&self, columns: &[usize]) -> Result<Selection> {
        // QDA inverts the covariances of the classes, and a shrunk fit another matrix.
        let to_invert = !self.by_class && !self.is_shrunk();
        let coarse = self.factor(&self.pooled, columns, 0.0, Tolerance::Coarse, to_invert)?;
        let pooled = self.with_remainders(&coarse)?.unwrap_or(coarse);
        let separating = self.separating(&pooled)?;
        let mut kept = [pooled.kept(), separating.clone()].concat();
        kept.sort_unstable();
        Ok(Selection { kept, separating, pooled: Some(pooled) })
    }

    /// The factor that also keeps the columns that `coarse` finds only nearly dependent, if what is
    /// left of them tells the classes apart.
    fn with_remainders(&self, coarse: &CovarianceFactor) -> Result<Option<CovarianceFactor>> {
        let (kept, dependent) = (&coarse.whitening.kept, &coarse.whitening.dependent);
        if dependent.is_empty() {
            return Ok(None);
        }
        let noise =
            self.pooled.standardised(&coarse.columns, 0.0, &self.target)?.noise(Tolerance::Fine);
        let has_remainder = |each: &Dependent| {
            let rounding = kept.iter().zip(&each.coefficients).map(|(&i, v)| v * v * noise[i]);
            each.variance > noise[each.column] + rounding.sum::<f64>()
        };
        if !dependent.iter().any(has_remainder) {
            return Ok(None);
        }
        // They go last, so that each is judged beside all the ordinary columns.
        let order = [coarse.kept(), coarse.dependent()].concat();
        let fine = self.pooled.standardised(&order, 0.0, &self.target)?.by_rows(Tolerance::Fine)?;
        if fine.whitening.kept.len() <= kept.len() || !self.classes_differ(&fine, kept.len())? {
            return Ok(None);
        }
        if self.sums.is_rounded && !self.is_shrunk() {
            return Err(Error::SingularMatrix(format!(
                "{} nearly a combination of earlier columns, and what is left tells the classes \
                 apart, but moments that were stored in format 1 lack those digits; gather them again",
                self.options.columns_are(&fine.kept()[kept.len()..])
            )));
        }
        Ok(Some(fine))
    }

    /// Whether one huge value accounts for all of a column's variance, as a fill value of 1e20 does.
    fn is_swamped(&self, col: usize) -> bool {
        let classes = &self.sums.classes;
        let weight: f64 = classes.weights.iter().sum();
        let means = classes.means.high[col..].iter().step_by(self.sums.cols());
        let mean: f64 = means.zip(&classes.weights).map(|(mean, own)| mean * (own / weight)).sum();
        // Where all values are either that one or nearly 0, the variance is |E[x]|·(value - |E[x]|).
        let [mean, value] =
            [mean.abs(), classes.magnitudes[col]].map(|each| each * self.scales[col]);
        let variance = self.total[col] * (1.0 - f64::from(self.options.is_unbiased()) / weight);
        let is_two_valued = (variance / (mean * (value - mean)) - 1.0).abs() < 1e-6;
        // With both signs of the value, the sum of squares still counts its rows.
        let count = weight * (variance + mean * mean) / (value * value);
        let is_counted = (count.round() / count - 1.0).abs() < 1e-12;
        classes.magnitudes[col] >= SWAMPING_VALUE
            && (is_two_valued || (is_counted && count < weight / 2.0))
    }

    /// The dependent columns that separate the classes. The residual of a dependent column is
    /// constant within each class; the column is redundant unless those constants differ in a way
    /// that earlier residuals do not explain.
    fn separating(&self, pooled: &CovarianceFactor) -> Result<Vec<usize>> {
        let CovarianceFactor { whitening, columns, standardise, noise, .. } = pooled;
        let (cols, classes) = (self.sums.cols(), self.priors.len());
        let (mut separating, mut patterns) = (Vec::new(), Vec::<(Vec<f64>, f64)>::new());
        for dependent in &whitening.dependent {
            checkpoint()?;
            let (mut means, mut rounding) = (vec![0.0; classes], 0.0);
            let terms = whitening.kept.iter().zip(&dependent.coefficients);
            for (&i, coefficient) in terms.chain([(&dependent.column, &1.0)]) {
                let between = self.between[columns[i]..].iter().step_by(cols);
                let weight = coefficient * standardise[i];
                means.iter_mut().zip(between).for_each(|(mean, part)| *mean += weight * part);
                let spread = (self.total[columns[i]] * standardise[i].powi(2)).max(1.0);
                rounding += coefficient.powi(2) * noise[i] * spread;
            }
            for (pattern, its_rounding) in &patterns {
                let overlap = dot(&means, pattern) / dot(pattern, pattern);
                means.iter_mut().zip(pattern).for_each(|(mean, part)| *mean -= overlap * part);
                rounding += overlap.powi(2) * its_rounding;
            }
            if dot(&means, &means) > rounding {
                separating.push(columns[dependent.column]);
                patterns.push((means, rounding));
            }
            if patterns.len() == classes - 1 {
                break;
            }
        }
        Ok(separating)
    }
}
