//! Which columns carry no information of their own.
//!
//! The search starts from the pooled covariance. In the total covariance, classes that lie far apart
//! would make all columns look alike.

use super::options::Shrinkage;
use super::problem::{Factor, Problem};
use crate::error::{Error, Result};
use crate::exec::checkpoint;
use crate::linalg::Dependent;
use crate::simd::dot;

/// Between two rows, a true relation leaves at most these shares of their differences and values.
const MAX_MISFIT: f64 = 1e-3;
const MAX_ROUNDING: f64 = 1e-5;
/// What rounding makes of the coefficient of a column that has no part in the relation.
const COEFFICIENT_NOISE: f64 = 1e-11;

pub(super) struct Selection {
    pub kept: Vec<usize>,
    /// Kept columns that have no variance of their own within the classes.
    pub separating: Vec<usize>,
    /// The factor of the pooled covariance without shrinkage, if it was needed.
    pub pooled: Option<Factor>,
}

impl Problem<'_> {
    pub fn select_columns(&self) -> Result<Selection> {
        let (cols, classes) = (self.sums.cols(), self.priors.len());
        let only = |kept| Ok(Selection { kept, separating: Vec::new(), pooled: None });
        if let Shrinkage::Identity(_) = self.shrinkage {
            return only((0..cols).collect());
        }
        let varying: Vec<usize> = (0..cols).filter(|&col| self.total[col] > 0.0).collect();
        // With too few rows any column is a combination of others, by chance. Shrinkage is the
        // remedy for just that, and needs them all.
        let rows: f64 = (0..classes).map(|class| self.size(class)).sum();
        if self.is_shrunk() && rows <= varying.len() as f64 {
            return only(varying);
        }
        let pooled = self.factor(&self.pooled(), &varying, 0.0)?;
        let separating = self.separating(&pooled)?;
        // Repeated rows hide the shortage from the count above, but not from the pooled covariance.
        if self.is_shrunk() && separating.iter().any(|&col| self.within[col] > 0.0) {
            return only(varying);
        }
        let masked = if separating.is_empty() { self.masked(&pooled) } else { Vec::new() };
        if !masked.is_empty() {
            return if self.is_shrunk() { only(varying) } else { Err(self.swamped(&masked)) };
        }
        let mut kept: Vec<usize> = pooled.whitening.kept.iter().map(|&i| varying[i]).collect();
        kept.extend(&separating);
        kept.sort_unstable();
        Ok(Selection { kept, separating, pooled: Some(pooled) })
    }

    /// The dependent columns whose relation to the others fails on many ordinary rows. It holds for a
    /// few huge ones, beside which the covariance has no digits left for the rest.
    fn masked(&self, pooled: &Factor) -> Vec<usize> {
        let (Factor { whitening, columns, standardise, .. }, rows) = (pooled, &self.sums.witnesses);
        let fails = |dependent: &Dependent, pair: &[Vec<f64>]| {
            let (mut residual, mut allowed) = (0.0, 0.0);
            let terms = whitening.kept.iter().zip(&dependent.coefficients);
            for (&i, coefficient) in terms.chain([(&dependent.column, &1.0)]) {
                let col = columns[i];
                let value = |row: &[f64]| row[col] * self.scales[col] * standardise[i];
                let (a, b) = (value(&pair[0]), value(&pair[1]));
                let slack = MAX_MISFIT * (a - b).abs() + MAX_ROUNDING * a.abs().max(b.abs());
                residual += coefficient * (a - b);
                allowed += coefficient.abs() * slack + COEFFICIENT_NOISE * (a - b).abs();
            }
            let own = columns[dependent.column];
            pair[0][own] != pair[1][own] && f64::abs(residual) > allowed
        };
        let is_masked = |dependent: &&Dependent| {
            3 * rows.windows(2).filter(|pair| fails(dependent, pair)).count() > rows.len()
        };
        whitening.dependent.iter().filter(is_masked).map(|each| columns[each.column]).collect()
    }

    fn swamped(&self, columns: &[usize]) -> Error {
        Error::SingularMatrix(format!(
            "a few rows are so much larger than the rest that, to rounding error, {} a combination \
             of earlier columns, though not in ordinary rows; remove those rows, which may hold a \
             code for missing values, or pass shrinkage",
            self.options.columns_are(columns)
        ))
    }

    /// The residual of a dependent column is constant within each class. Unless those constants
    /// differ, in a way that earlier residuals do not explain, the column is redundant.
    fn separating(&self, pooled: &Factor) -> Result<Vec<usize>> {
        let Factor { whitening, columns, standardise, noise, .. } = pooled;
        let (cols, classes) = (self.sums.cols(), self.priors.len());
        let (mut separating, mut patterns) = (Vec::new(), Vec::<(Vec<f64>, f64)>::new());
        for dependent in &whitening.dependent {
            checkpoint()?;
            let (mut residual, mut rounding) = (vec![0.0; cols], 0.0);
            let terms = whitening.kept.iter().zip(&dependent.coefficients);
            for (&i, coefficient) in terms.chain([(&dependent.column, &1.0)]) {
                residual[columns[i]] = coefficient * standardise[i];
                let spread = (self.total[columns[i]] * standardise[i].powi(2)).max(1.0);
                rounding += coefficient.powi(2) * noise[i] * spread;
            }
            let mut means: Vec<f64> =
                self.between.chunks(cols).map(|mean| dot(mean, &residual)).collect();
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
