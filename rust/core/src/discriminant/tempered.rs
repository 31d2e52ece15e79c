//! LDA of a kernel's features, with a temperature for its probabilities.
//!
//! Kernel features are far from normal, so LDA is too sure of itself: rows that it gives 99.7% may
//! be right in 97%. Dividing the log-probabilities by one number mends that (Guo et al. 2017).

use super::class_moments::ClassMoments;
use super::lda::LdaModel;
use super::options::{FitOptions, Shrinkage};
use crate::error::{Result, ensure_equal};
use crate::estimator::Estimator;
use crate::exec::Job;
use crate::matrix::Matrix;
use crate::simd::dot;

const FOLDS: usize = 3;
/// The temperatures run from 1 in steps of this many to a doubling.
const STEPS_PER_DOUBLING: f64 = 4.0;
const TEMPERATURES: usize = 48;

/// Gathers blocks of features for an LDA that is shrunk toward a multiple of the identity.
///
/// The usual target, each column's own variance, would let the faintest features of a kernel, which
/// are the roughest, count as much as the first.
///
/// ```
/// use kernalign::discriminant::TemperedLda;
/// use kernalign::Matrix;
///
/// let mut fit = TemperedLda::new(0.1, 2.0)?;
/// fit.update(Matrix::row_major(&[-1.0, 3.0], 2, 1)?, &[0, 1])?;
/// let sample = Matrix::row_major(&[-1.0, 0.0, 1.2, 0.8, 2.0, 3.0], 6, 1)?;
/// let (model, temperature) = fit.finish(sample, &[0, 0, 0, 1, 1, 1], None)?;
/// assert!(model.predict_row(&[1.1])? == &1 && temperature >= 1.0);
/// # Ok::<(), kernalign::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct TemperedLda {
    shrinkage: Shrinkage,
    /// The rows that no fold holds out.
    others: ClassMoments,
}

impl TemperedLda {
    /// The covariance Σ will become (1 - `amount`)·Σ + `amount`·`variance`·I, where `variance` is
    /// about the sum of the features' variances.
    pub fn new(amount: f64, variance: f64) -> Result<Self> {
        let shrinkage = Shrinkage::Spherical { amount, variance }.checked()?;
        Ok(Self { shrinkage, others: ClassMoments::pooled() })
    }

    /// Adds rows that are not in the sample of [`Self::finish`].
    pub fn update(&mut self, features: Matrix<'_>, y: &[i64]) -> Result<()> {
        self.others.merge(&self.moments(features, y, None)?)
    }

    /// The model of all rows, and the temperature that suits models without a fold of the `sample`.
    pub fn finish(
        &self,
        sample: Matrix<'_>,
        y: &[i64],
        priors: Option<&[f64]>,
    ) -> Result<(LdaModel, f64)> {
        ensure_equal(sample.rows, y.len(), || "each row of the features needs one label".into())?;
        let folds = folds(y);
        let moments = |fold: Option<usize>| {
            let weights: Vec<f64> = folds.iter().map(|&each| f64::from(each == fold)).collect();
            self.moments(sample, y, Some(&weights))
        };
        let cycles = (sample.cols * sample.cols * (sample.rows + sample.cols)) as f64 / 16.0;
        let parts = Job { tasks: FOLDS, cycles }.collect(|(), fold| moments(Some(fold)))?;
        let mut always = self.others.merged(&moments(None)?)?;
        // Without its landmark a feature may be 1e-200, and on that scale the target would overflow.
        always.sums.raise_magnitudes(self.shrinkage.sphere().map_or(0.0, f64::sqrt));
        let solve = |without: usize, priors: Option<&[f64]>| {
            let kept = (0..FOLDS).filter(|&fold| fold != without).map(|fold| &parts[fold]);
            let (shrinkage, estimator) = (self.shrinkage, Estimator::Biased);
            let options = FitOptions { priors, shrinkage, estimator, ..Default::default() };
            LdaModel::from_moments(&always.merged_with(kept)?, &options)
        };
        let model = solve(FOLDS, priors)?;
        if parts.iter().any(|part| part.classes().is_empty()) {
            return Ok((model, 1.0));
        }
        let logs = Job { tasks: FOLDS, cycles }.collect(|(), fold| {
            solve(fold, Some(model.priors()))?.predict_log_proba::<f64>(sample)
        })?;
        let width = model.classes().len();
        let held_out = (0..y.len()).filter_map(|row| {
            let class = model.classes().binary_search(&y[row]).ok()?;
            Some((class, &logs[folds[row]?][row * width..][..width]))
        });
        let temperature = temperature(&held_out.collect::<Vec<_>>(), model.priors());
        Ok((model, temperature))
    }

    fn moments(&self, x: Matrix<'_>, y: &[i64], weights: Option<&[f64]>) -> Result<ClassMoments> {
        if self.shrinkage.swamps_rounding() {
            // Fewer rows are cheaper to keep than a matrix of their products.
            return Ok(ClassMoments::first_pass(x, y, weights, true, x.cols / 16)?.0);
        }
        let mut moments = ClassMoments::pooled();
        moments.update(x, y, weights).map(|()| moments)
    }
}

/// Each row's fold, in turn within each class. The first row of a class has none, since every fit
/// needs the class.
fn folds(y: &[i64]) -> Vec<Option<usize>> {
    let (mut order, mut folds): (Vec<usize>, _) = ((0..y.len()).collect(), vec![None; y.len()]);
    order.sort_by_key(|&row| y[row]);
    for place in 1..y.len() {
        folds[order[place]] = (y[order[place]] == y[order[place - 1]]).then_some(place % FOLDS);
    }
    folds
}

/// The temperature of the least cross-entropy, for rows with these classes and log-probabilities.
fn temperature(rows: &[(usize, &[f64])], priors: &[f64]) -> f64 {
    let mut counts = vec![0.0; priors.len()];
    rows.iter().for_each(|&(class, _)| counts[class] += 1.0);
    let possible: Vec<usize> = (0..priors.len()).filter(|&class| priors[class] > 0.0).collect();
    // As Platt (1999) does, it doubts each label a little, so that no error means no certainty.
    let doubt = 1.0 / (rows.len() + 2) as f64;
    let at = |step: usize| (step as f64 / STEPS_PER_DOUBLING).exp2();
    let weights: Vec<f64> = rows.iter().map(|&(class, _)| priors[class] / counts[class]).collect();
    let loss = |step: usize| {
        let factor = at(step).recip();
        let of_row = |&(class, logs): &(usize, &[f64])| {
            let tempered = possible.iter().map(|&class| logs[class] * factor);
            let average = tempered.clone().sum::<f64>() / possible.len() as f64;
            let own = if priors[class] > 0.0 { logs[class] * factor } else { 0.0 };
            tempered.map(f64::exp).sum::<f64>().ln() - (1.0 - doubt) * own - doubt * average
        };
        dot(&weights, &rows.iter().map(of_row).collect::<Vec<_>>())
    };
    // The loss is convex in one over the temperature, so it falls and then rises.
    let steps: Vec<usize> = (0..TEMPERATURES - 1).collect();
    at(steps.partition_point(|&step| loss(step + 1) < loss(step)))
}
