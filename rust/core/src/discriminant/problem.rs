//! From moments and options to the covariances that both discriminants invert.

use std::borrow::Cow;

use super::class_moments::{ClassMoments, Label};
use super::class_scatter::ClassScatter;
use super::covariance::{Covariance, CovarianceFactor, Tolerance, variance_above_rounding};
use super::means::overflow;
use super::options::{FitOptions, Shrinkage};
use super::scatter::rescale;
use super::wide::{RowProducts, WideInverse};
use crate::error::{Error, Remedy, Result};
use crate::memory::{ensure_fits, try_zeros};
use crate::route::Route;

/// What LDA and QDA both start from. Its means and variances are of columns multiplied by `scales`.
pub(super) struct Problem<'a> {
    pub sums: &'a ClassScatter,
    pub options: &'a FitOptions<'a>,
    /// Never [`Shrinkage::IfSingular`], which is two problems in turn.
    pub shrinkage: Shrinkage,
    /// Whether each class gets a covariance of its own.
    pub by_class: bool,
    /// Whether products that lack digits stop the fit, with [`is_for_second_pass`].
    pub has_second_pass: bool,
    pub class_names: Cow<'a, [String]>,
    pub priors: Vec<f64>,
    /// The [`ClassScatter::scales`] of each column.
    pub scales: Vec<f64>,
    pub pooled: Covariance<'a>,
    /// Each class mean minus the mean of all rows, times the root of the class's share.
    pub between: Vec<f64>,
    /// The variance of each column over all rows, or 0 if it is constant.
    pub total: Vec<f64>,
    /// The variance toward which each column is shrunk.
    pub target: Vec<f64>,
}

/// A covariance that is ready to be inverted.
pub(super) enum Inverse<'a> {
    Square(CovarianceFactor),
    Wide(WideInverse<'a>),
}

impl<'a> Problem<'a> {
    pub fn new<L: Label>(
        moments: &'a ClassMoments<L>,
        options: &'a FitOptions<'a>,
        shrinkage: Shrinkage,
        by_class: bool,
    ) -> Result<Self> {
        if moments.is_pooled() && by_class {
            return Err(Error::InvalidInput(
                "QDA needs the scatter of each class, which pooled moments do not keep; gather them \
                 without pooling"
                    .into(),
            ));
        }
        let (sums, cols) = (&moments.sums, moments.n_features());
        let class_names = options.names_of(moments.classes());
        let (weights, classes) = (&sums.classes.weights, class_names.len());
        let (weight, rows) = (weights.iter().sum::<f64>(), sums.classes.rows.iter().sum::<f64>());
        ensure_enough(classes, weight.max(rows))?;
        if options.is_unbiased() && weight <= classes as f64 {
            return Err(too_little_weight(&format!("the {classes} classes"), weight, classes));
        }
        if !(1e-150..1e150).contains(&weight) {
            return Err(overflow());
        }
        let priors = options.priors_for(weights)?;

        // Room for what LDA derives from the means.
        ensure_fits::<f64>(8 * classes, cols)?;
        let scales = sums.scales();
        let pooled = Covariance::new(sums, 0..classes, &scales, options.is_unbiased())?;
        let shares: Vec<f64> = weights.iter().map(|class| class / weight).collect();
        let mut between = sums.classes.means.minus(sums.classes.means.average(&shares).point(0));
        let mut total: Vec<f64> =
            pooled.variances.iter().map(|each| each * pooled.divisor).collect();
        for (deviations, share) in between.chunks_mut(cols).zip(shares) {
            for col in 0..cols {
                deviations[col] *= scales[col] * share.sqrt();
                total[col] += weight * deviations[col].powi(2);
            }
        }
        if total.iter().any(|value| !value.is_finite()) {
            return Err(overflow());
        }
        let divisor = weight - f64::from(options.is_unbiased());
        for (total, &offset) in total.iter_mut().zip(&pooled.offsets) {
            *total = variance_above_rounding(*total / divisor, offset);
        }
        let target = |col: usize| match shrinkage.sphere() {
            Some(variance) => variance * scales[col] * scales[col],
            _ if pooled.variances[col] > 0.0 => pooled.variances[col],
            _ => total[col],
        };
        let target = (0..cols).map(target).collect();
        Ok(Self {
            sums,
            options,
            shrinkage,
            by_class,
            has_second_pass: false,
            class_names,
            priors,
            scales,
            pooled,
            between,
            total,
            target,
        })
    }

    pub fn is_shrunk(&self) -> bool {
        self.shrinkage != Shrinkage::Fixed(0.0)
    }

    /// The sum of the sizes of the classes.
    pub fn size(&self) -> f64 {
        (0..self.priors.len()).map(|class| self.sums.classes.size(class)).sum()
    }

    pub fn of_class(&self, class: usize) -> Result<Covariance<'a>> {
        let weight = self.sums.classes.weights[class];
        if self.options.is_unbiased() && weight <= 1.0 && self.sums.classes.rows[class] > 1.0 {
            return Err(too_little_weight(
                &format!("class {}", self.class_names[class]),
                weight,
                1,
            ));
        }
        Covariance::new(self.sums, class..class + 1, &self.scales, self.options.is_unbiased())
    }

    /// Shrinks the given `columns` of a covariance, and factors them. The wide route serves a
    /// covariance of fewer than `wide_rows` rows, and prepares to solve for the row-major `points`.
    pub fn invert<'s>(
        &self,
        covariance: &'s Covariance<'s>,
        columns: &[usize],
        wide_rows: usize,
        points: &[&[f64]],
    ) -> Result<Inverse<'s>> {
        let is_wide = self.is_shrunk()
            && covariance.has_fewer_rows(wide_rows)
            && Route::WideCovariance.is_allowed();
        let rows = is_wide.then(|| {
            let mut points = points.concat();
            for point in points.chunks_mut(self.scales.len()) {
                point.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
            }
            RowProducts::new(covariance, columns, &self.target, points)
        });
        let rows = rows.transpose()?;
        let shrinkage = self.intensity(covariance, columns, rows.as_ref())?;
        if let Some(inverse) = rows.map(|rows| rows.invert(shrinkage)).transpose()?.flatten() {
            Route::WideCovariance.taken();
            return Ok(Inverse::Wide(inverse));
        }
        let tolerance = if self.sums.is_rounded { Tolerance::Coarse } else { Tolerance::Fine };
        let needs_digits = !self.shrinkage.swamps_rounding();
        self.factor(covariance, columns, shrinkage, tolerance, needs_digits).map(Inverse::Square)
    }

    /// The shrinkage λ for the given `columns` of a covariance, whose `rows` may be at hand.
    pub fn intensity(
        &self,
        covariance: &Covariance<'_>,
        columns: &[usize],
        rows: Option<&RowProducts<'_>>,
    ) -> Result<f64> {
        if let Some(amount) = self.shrinkage.amount() {
            return Ok(amount);
        }
        let variances = columns.iter().map(|&col| covariance.variances[col] / self.target[col]);
        let squares: f64 = variances.clone().map(|variance| variance.powi(2)).sum();
        let off_diagonal = match rows {
            _ if variances.clone().all(|variance| variance == 0.0) => 0.0,
            Some(rows) => (rows.sum_squares() - squares).max(0.0),
            None => {
                let varying = columns.iter().filter(|&&col| covariance.variances[col] > 0.0);
                let scaled =
                    |&col: &usize| (col, (self.target[col] * covariance.divisor).sqrt().recip());
                let (varying, product): (Vec<_>, _) =
                    (varying.map(scaled).collect(), covariance.products()?);
                let of_row = |(i, &(row, own)): (usize, &(usize, f64))| -> f64 {
                    let later = varying[i + 1..].iter();
                    later.map(|&(col, scale)| (product(row, col) * own * scale).powi(2)).sum()
                };
                2.0 * varying.iter().enumerate().map(of_row).sum::<f64>()
            }
        };
        Ok(oracle_shrinkage(variances, off_diagonal, covariance.degrees_of_freedom))
    }

    /// Factors the given ascending columns of a covariance, shrunk by `shrinkage`: from its sums of
    /// products if their digits are enough, and else from its factor.
    pub fn factor(
        &self,
        covariance: &Covariance<'_>,
        columns: &[usize],
        shrinkage: f64,
        tolerance: Tolerance,
        to_invert: bool,
    ) -> Result<CovarianceFactor> {
        let standardised = covariance.standardised(columns, shrinkage, &self.target)?;
        // A short factor is ill-conditioned, or has too few rows, or is as quickly factored itself.
        let is_short = shrinkage == 0.0 && covariance.has_fewer_rows(2 * columns.len());
        if !is_short && let Some(factor) = standardised.by_products(to_invert)? {
            return Ok(factor);
        }
        if self.has_second_pass && covariance.factor_rows().is_none() {
            return Err(self.singular(None, &[]));
        }
        standardised.by_rows(tolerance)
    }

    /// The whole shrunk covariance in the data's own units, row-major.
    pub fn matrix(&self, covariance: &Covariance<'_>, kept: &[usize]) -> Result<Vec<f64>> {
        let (cols, products) = (self.sums.cols(), covariance.scatter()?.to_products()?);
        let (shrinkage, mut matrix) =
            (self.intensity(covariance, kept, None)?, try_zeros(cols, cols)?);
        for row in 0..cols {
            for col in row..cols {
                let value = (1.0 - shrinkage) * (products[row * cols + col] / covariance.divisor);
                (matrix[row * cols + col], matrix[col * cols + row]) = (value, value);
            }
            matrix[row * cols + row] += shrinkage * self.target[row];
        }
        rescale(&mut matrix, &self.sums.exponents());
        Ok(matrix)
    }

    /// The error for `columns` that have no variance of their own in a class, or in any class.
    pub fn singular(&self, class: Option<usize>, columns: &[usize]) -> Error {
        let (whose, which) = match class {
            Some(class) => (format!("covariance of class {}", self.class_names[class]), "that"),
            None => ("pooled covariance".into(), "every"),
        };
        let varying = self.total.iter().filter(|&&variance| variance > 0.0).count();
        let rows = self.size();
        let cause = match rows < varying as f64 {
            true => format!(", as {rows:.0} rows are too few for {varying} columns"),
            false => String::new(),
        };
        let problem = format!(
            "the {whose} is singular{cause}: within {which} class, {} constant or a combination of \
             earlier columns, though not over all rows",
            self.options.columns_are(columns)
        );
        let remedy =
            if self.is_shrunk() { Remedy::Other("raise shrinkage") } else { Remedy::Shrink };
        Error::SingularCovariance { problem, class, columns: columns.to_vec(), remedy }
    }
}

/// The λ of Chen, Wiesel, Eldar and Hero (2010), from a covariance's diagonal and the sum of its other
/// squares, on columns scaled so that the target is the identity.
pub(super) fn oracle_shrinkage(
    variances: impl Iterator<Item = f64>,
    off_diagonal: f64,
    degrees_of_freedom: f64,
) -> f64 {
    let (mut trace, mut squares, mut distance) = (0.0, 0.0, 0.0);
    for variance in variances {
        trace += variance;
        squares += variance.powi(2);
        distance += (variance - 1.0).powi(2);
    }
    if trace == 0.0 {
        return 1.0;
    }
    let error = squares + off_diagonal + trace * trace;
    (error / ((degrees_of_freedom + 1.0) * (distance + off_diagonal))).min(1.0)
}

/// Whether a fit stopped only for want of digits: a covariance seemed singular, with no column to blame.
pub(super) fn is_for_second_pass(error: &Error) -> bool {
    matches!(error, Error::SingularCovariance { columns, .. } if columns.is_empty())
}

fn ensure_enough(classes: usize, rows: f64) -> Result<()> {
    let problem = match classes {
        0 => "there are no rows, or every weight is zero; give rows of two classes or more".into(),
        1 => "y has only one class; give rows of two classes or more".into(),
        _ if rows <= classes as f64 => format!(
            "each of the {classes} classes has a single row, which shows no spread; give more rows, \
             and check that y holds class labels and not measurements"
        ),
        _ => return Ok(()),
    };
    Err(Error::InsufficientData(problem))
}

fn too_little_weight(whose: &str, weight: f64, limit: usize) -> Error {
    let problem = format!(
        "the weights of {whose} sum to {weight:.3}, but they count rows, and an unbiased covariance \
         needs more than {limit}"
    );
    Error::TooFewRows { problem, rows: weight, limit, remedy: Remedy::RescaleWeights }
}
