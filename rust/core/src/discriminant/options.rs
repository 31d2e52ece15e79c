//! The choices that a fit takes.

use std::borrow::Cow;
use std::fmt::Debug;

use crate::error::{Error, Result, ensure_equal};
use crate::estimator::Estimator;

/// A spherical λ bounds the condition number by 1/λ, so from here on the weakest direction keeps eight
/// digits.
const LEAST_SWAMPING_AMOUNT: f64 = 5e-8;

/// How a covariance Σ is replaced by (1 - λ)·Σ + λ·target.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Shrinkage {
    /// λ from 0 to 1, toward the diagonal of pooled variances, so that units do not matter. A column
    /// that is constant within each class uses its total variance.
    Fixed(f64),
    /// Toward the diagonal of pooled variances, with λ by oracle approximating shrinkage, for each
    /// covariance separately.
    Auto,
    /// No shrinkage, unless a covariance is singular without it, and then [`Self::Auto`].
    IfSingular,
    /// λ from 0 to 1, toward the identity, which depends on the units. No column is dropped.
    Identity(f64),
    /// Toward a multiple of the identity that is at least about the covariance's trace. No column is
    /// dropped.
    Spherical {
        /// λ, from 0 to 1.
        amount: f64,
        /// The multiple.
        variance: f64,
    },
}

/// How to fit a discriminant.
///
/// ```
/// let mut options = kernalign::discriminant::FitOptions::default();
/// options.shrinkage = kernalign::discriminant::Shrinkage::Auto;
/// ```
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct FitOptions<'a> {
    /// One per class, in sorted order; they are scaled to sum to 1. By default, the class shares.
    pub priors: Option<&'a [f64]>,
    /// How covariances are shrunk. By default they are not.
    pub shrinkage: Shrinkage,
    /// The unbiased estimator, the default, divides scatter by n - C or n꜀ - 1; the biased one
    /// divides by n or n꜀.
    pub estimator: Estimator,
    /// For `fit`: how many times each row counts. Moments already hold their weights.
    pub sample_weight: Option<&'a [f64]>,
    /// What messages call the classes, in place of their labels.
    pub class_names: Option<&'a [String]>,
    /// What messages call the columns, in place of their numbers.
    pub column_names: Option<&'a [String]>,
}

impl Default for FitOptions<'_> {
    fn default() -> Self {
        Self {
            priors: None,
            shrinkage: Shrinkage::Fixed(0.0),
            estimator: Estimator::Unbiased,
            sample_weight: None,
            class_names: None,
            column_names: None,
        }
    }
}

impl Shrinkage {
    /// Fails unless λ lies between 0 and 1.
    pub fn checked(self) -> Result<Self> {
        let refuse = |complaint| Err(Error::InvalidOption { option: "shrinkage", complaint });
        match (self, self.amount()) {
            (_, Some(amount)) if !(0.0..=1.0).contains(&amount) => {
                refuse(format!("must lie between 0 and 1, but is {amount}"))
            }
            (Self::Spherical { variance, .. }, _) if !(variance > 0.0 && variance.is_finite()) => {
                refuse(format!("needs a positive variance, but has {variance}"))
            }
            (_, Some(0.0)) => Ok(Self::Fixed(0.0)),
            _ => Ok(self),
        }
    }

    /// λ, unless the data choose it.
    pub(super) fn amount(self) -> Option<f64> {
        match self {
            Self::Fixed(amount) | Self::Identity(amount) | Self::Spherical { amount, .. } => {
                Some(amount)
            }
            Self::Auto | Self::IfSingular => None,
        }
    }

    /// The variance of every column in the target, unless that follows the data.
    pub(super) fn sphere(self) -> Option<f64> {
        match self {
            Self::Identity(_) => Some(1.0),
            Self::Spherical { variance, .. } => Some(variance),
            _ => None,
        }
    }

    /// Whether sums of products give an accurate inverse, however dependent the columns are.
    pub(super) fn swamps_rounding(self) -> bool {
        matches!(self, Self::Spherical { amount, .. } if amount >= LEAST_SWAMPING_AMOUNT)
    }
}

impl<'a> FitOptions<'a> {
    pub(super) fn is_unbiased(&self) -> bool {
        self.estimator == Estimator::Unbiased
    }

    /// The priors scaled to sum to 1, for classes of total weights `counts`.
    pub(super) fn priors_for(&self, counts: &[f64]) -> Result<Vec<f64>> {
        let priors = self.priors.unwrap_or(counts);
        ensure_equal(counts.len(), priors.len(), || "priors needs one value per class".into())?;
        let total: f64 = priors.iter().sum();
        if priors.iter().any(|&prior| prior < 0.0) || !total.is_finite() || total == 0.0 {
            return Err(Error::InvalidOption {
                option: "priors",
                complaint: "must be finite and not negative, and one at least must be positive"
                    .into(),
            });
        }
        Ok(priors.iter().map(|prior| prior / total).collect())
    }

    /// What messages call each of the `classes`.
    pub(super) fn names_of(&self, classes: &[impl Debug]) -> Cow<'a, [String]> {
        match self.class_names {
            Some(names) if names.len() == classes.len() => names.into(),
            _ => classes.iter().map(|label| format!("{label:?}")).collect(),
        }
    }

    /// "column 3" or "columns 3, 4", with the verb "is" or "are".
    pub(super) fn columns_are(&self, columns: &[usize]) -> String {
        const SHOWN: usize = 10;
        let name = |&col: &usize| {
            self.column_names
                .and_then(|names| names.get(col))
                .cloned()
                .unwrap_or_else(|| col.to_string())
        };
        let list = columns.iter().take(SHOWN).map(name).collect::<Vec<_>>().join(", ");
        match columns.len() {
            1 => format!("column {list} is"),
            ..=SHOWN => format!("columns {list} are"),
            count => format!("columns {list} and {} more are", count - SHOWN),
        }
    }
}
