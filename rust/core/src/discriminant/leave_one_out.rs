//! The posterior of each training row under the model of all the others.
//!
//! Without shrinkage, leaving a row out moves one mean and takes a matrix of rank one from one
//! scatter, so its distances follow from those of the whole fit (Sherman and Morrison). With
//! shrinkage every variance of the target moves too, which `downdates` follows. A row that neither
//! can serve gets a fit of its own.

use std::ops::Range;

use super::class_moments::{ClassMoments, Label};
use super::downdates::{Downdates, LEAST_SHARE};
use super::means::Batch;
use super::model::{Discriminant, Model, Solution};
use super::options::FitOptions;
use super::posterior::{softmax, write_rows};
use super::problem::Problem;
use super::rule::{Quantity, Rule};
use super::scoring::{ClassScorer, Scratch};
use crate::error::{Error, Result};
use crate::exec::{Progress, checkpoint};
use crate::features::spread_rows;
use crate::linalg::{Centre, LinearMap};
use crate::matrix::{Matrix, with_values};
use crate::memory::try_zeros;
use crate::route::Route;
use crate::simd::*;

/// The rows on which a model is compared with the fit to the given data.
const PROBE_ROWS: usize = 32;
/// The relative difference of scores up to which they are the same model.
const PROBE_TOLERANCE: f64 = 1e-5;
/// The most entries that are copied at a time for the moments of scattered rows.
const COPIED_ENTRIES: usize = 1 << 20;

impl<D: Discriminant, L: Label> Model<D, L> {
    /// The probabilities of each row of `x` under the model of the other rows, with this model's
    /// priors, one row after another. `x`, `y` and `options` must be those of its fit.
    ///
    /// Without shrinkage it costs about two fits; with it, one Cholesky factorisation for each row and
    /// covariance.
    ///
    /// ```
    /// use kernalign::discriminant::{FitOptions, LdaModel};
    /// use kernalign::Matrix;
    ///
    /// let x = Matrix::row_major(&[-1.0, 0.0, 1.0, 1.0, 2.0, 3.0], 6, 1)?;
    /// let (y, options) = ([0, 0, 0, 1, 1, 1], FitOptions::default());
    /// let held_out = LdaModel::fit(x, &y, &options)?.loo_proba(x, &y, &options)?;
    /// // Without the third row, the means are -0.5 and 2, and the variance is 5/6.
    /// assert!((held_out[2 * 2] - 1.0 / (1.0 + 0.75_f64.exp())).abs() < 1e-12);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    pub fn loo_proba(&self, x: Matrix<'_>, y: &[L], options: &FitOptions<'_>) -> Result<Vec<f64>> {
        self.rule().loo_proba::<D, L>(x, y, options)
    }
}

impl Rule {
    /// [`Model::loo_proba`] of the model of kind `D` that this rule belongs to.
    pub fn loo_proba<D: Discriminant, L: Label>(
        &self,
        x: Matrix<'_>,
        y: &[L],
        options: &FitOptions<'_>,
    ) -> Result<Vec<f64>> {
        self.check_shape(x)?;
        let mut out = try_zeros::<f64>(x.rows, self.width(Quantity::Probabilities))?;
        let (priors, moments, classes) =
            Model::<D, L>::solve_rows(x, y, options, |problem, solution, batch| {
                self.ensure_same(&solution.rule, x)?;
                let can_downdate =
                    problem.is_shrunk() && Downdates::can_serve(problem, &solution.kept);
                if Route::LeaveOneOutUpdates.take_if(!problem.is_shrunk()) {
                    Updates::new(problem, &solution)?.write(&solution.rule, batch, &mut out)?;
                } else if Route::ShrunkLeaveOneOut.take_if(can_downdate) {
                    Downdates::new(problem, &solution.kept)?.write(batch, &mut out)?;
                } else {
                    out.fill(f64::NAN);
                }
                Ok(problem.priors.clone())
            })?;
        let (batch, width) =
            (Batch { x, classes: &classes, weights: options.sample_weight }, priors.len());
        let (mut refitted, mut others): (Vec<_>, Vec<_>) = Default::default();
        for row in 0..x.rows {
            match (out[row * width].is_nan(), batch.weight(row) > 0.0) {
                (true, true) => refitted.push(row),
                (true, false) => {
                    let whole =
                        self.evaluate(x.block(row..row + 1, 0..x.cols), Quantity::Probabilities)?;
                    out[row * width..][..width].copy_from_slice(&whole);
                }
                (false, _) => others.push(row),
            }
        }
        if !refitted.is_empty() {
            let names = options.names_of(moments.classes());
            let mut refits =
                Refits { batch, options, priors: &priors, names: &names, out: &mut out };
            let rest = refits.with_rows(&ClassMoments::empty(moments.is_pooled()), &others)?;
            refits.each::<D>(&rest, &refitted)?;
        }
        Ok(out)
    }

    fn ensure_same(&self, other: &Self, x: Matrix<'_>) -> Result<()> {
        for row in spread_rows(PROBE_ROWS, x.rows) {
            let scores = |rule: &Self| {
                rule.evaluate::<f64>(x.block(row..row + 1, 0..x.cols), Quantity::Scores)
            };
            let (ours, theirs) = (scores(self)?, scores(other)?);
            let size =
                ours.iter().filter(|a| a.is_finite()).fold(1.0_f64, |size, a| size.max(a.abs()));
            let agree = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= PROBE_TOLERANCE * size;
            if ours.len() != theirs.len() || !ours.iter().zip(&theirs).all(agree) {
                return Err(Error::InvalidInput(
                    "x and y give another model; leave-one-out needs all the rows, labels and \
                     weights that this one was fitted on"
                        .into(),
                ));
            }
        }
        Ok(())
    }
}

/// The closed form, for a fit without shrinkage.
struct Updates<'a> {
    problem: &'a Problem<'a>,
    rank: f64,
    /// For LDA, the whitening map, and the squared distance between each pair of means.
    linear: Option<(LinearMap, Vec<f64>)>,
    log_priors: Vec<f64>,
    zeros: Vec<f64>,
}

/// What leaving out one row does to its class.
struct Removal {
    /// The factor by which the row's deviation from its class mean grows.
    stretch: f64,
    /// The covariance loses this much of the deviation's outer product, and is then divided by `ratio`.
    amount: f64,
    /// The new divisor of the scatter over the old.
    ratio: f64,
    /// One minus `amount` times the row's squared distance: the share of the determinant that is left.
    share: f64,
}

impl<'a> Updates<'a> {
    fn new<D>(problem: &'a Problem<'a>, solution: &Solution<D>) -> Result<Self> {
        let (scorer, cols) = (solution.rule.scorer(), problem.sums.cols());
        let mut linear = None;
        if let (Some(factor), Some(terms)) = (&solution.pooled, &scorer.linear) {
            let classes = || terms.deviations.chunks(cols).zip(terms.weights.chunks(cols));
            let mut distances = try_zeros(scorer.classes, scorer.classes)?;
            for (out, (mean, weights)) in distances.chunks_mut(scorer.classes).zip(classes()) {
                checkpoint()?;
                for (out, (other, its_weights)) in out.iter_mut().zip(classes()) {
                    let term =
                        |col: usize| (mean[col] - other[col]) * (weights[col] - its_weights[col]);
                    *out = (0..cols).map(term).sum();
                }
            }
            linear = Some((factor.whitener(&problem.scales)?.0, distances));
        }
        let log_priors = problem.priors.iter().map(|prior| prior.ln()).collect();
        Ok(Self {
            problem,
            rank: solution.kept.len() as f64,
            linear,
            log_priors,
            zeros: vec![0.0; cols],
        })
    }

    /// Writes the probabilities of each row, or NaN if it needs a fit of its own.
    fn write(&self, rule: &Rule, batch: Batch<'_>, out: &mut [f64]) -> Result<()> {
        let scorer = rule.scorer();
        let (width, stride) = (scorer.classes, scorer.offsets.len());
        let extra = self.linear.as_ref().map_or(0, |(whitener, _)| whitener.outputs / 2);
        rule.for_blocks(batch.x, out, width, extra, |rows, block, scratch, out| {
            let needs_fit = match &self.linear {
                Some(linear) => self.linear_scores(scorer, linear, batch, rows, block, scratch),
                None => self.quadratic_scores(scorer, batch, rows, block, scratch)?,
            };
            let scores = &mut scratch.scores[..block.rows * stride];
            softmax(scores, stride, false);
            write_rows(scores, stride, out, width);
            needs_fit.into_iter().for_each(|row| out[row * width] = f64::NAN);
            Ok(true)
        })
    }

    /// `None` if the row, at this squared distance from its class, needs a fit of its own.
    fn removal(&self, batch: Batch<'_>, row: usize, distance: f64) -> Option<Removal> {
        let (classes, class) = (&self.problem.sums.classes, batch.classes[row]);
        let (weight, total) = (batch.weight(row), classes.weights[class]);
        let divisor = match self.linear {
            Some(_) => self.problem.pooled.divisor,
            None => total - f64::from(self.problem.options.is_unbiased()),
        };
        let stretch = total / (total - weight);
        let (amount, ratio) = (weight * stretch / divisor, 1.0 - weight / divisor);
        let share = 1.0 - amount * distance;
        let is_accurate = [share, ratio, stretch.recip()].iter().all(|&left| left > LEAST_SHARE);
        is_accurate.then_some(Removal { stretch, amount, ratio, share })
    }

    /// Leaves the scores of a block in `scratch`, and returns the places of the rows that need a fit.
    fn linear_scores(
        &self,
        scorer: &ClassScorer,
        (whitener, between): &(LinearMap, Vec<f64>),
        batch: Batch<'_>,
        rows: Range<usize>,
        block: Matrix<'_>,
        scratch: &mut Scratch,
    ) -> Vec<usize> {
        let (cols, width, stride) = (block.cols, scorer.classes, scorer.offsets.len());
        let deviations = scratch.deviations.reserve(block.rows * cols);
        with_values!(block, data => vectorize!(_ => for (place, out) in deviations.chunks_mut(cols).enumerate() {
            let mean = self.problem.sums.classes.means.point(batch.classes[rows.start + place]);
            mean.subtract(&data[place * block.row_stride..], out, |value, _| value);
        }));
        let deviations = Matrix::strided(deviations, block.rows, cols, cols);
        let origin = Centre { high: &self.zeros, low: &self.zeros };
        let (scores, mut needs_fit) = (scratch.scores.reserve(block.rows * stride), Vec::new());
        scorer.maps[0].apply(deviations, origin, &mut scratch.work[0], scores);
        whitener.squared_norms(deviations, origin, &mut scratch.work, |place, own| {
            let (class, scores) =
                (batch.classes[rows.start + place], &mut scores[place * stride..][..stride]);
            scores[width..].fill(f64::NEG_INFINITY);
            let Some(Removal { stretch, amount, ratio, share }) =
                self.removal(batch, rows.start + place, own)
            else {
                return needs_fit.push(place);
            };
            let (own_term, gain) = (scores[class], amount / share);
            let others = between[class * width..].iter().zip(&self.log_priors);
            for (score, (between, log_prior)) in scores.iter_mut().zip(others) {
                // The product of the row's deviation with the way from the other mean to its own.
                let overlap = own_term - *score;
                let distance = own + 2.0 * overlap + between + gain * (own + overlap).powi(2);
                *score = log_prior - 0.5 * ratio * distance;
            }
            scores[class] = self.log_priors[class] - 0.5 * ratio * stretch.powi(2) * own / share;
        });
        needs_fit
    }

    /// [`Self::linear_scores`] for QDA, in which only the row's own class changes.
    fn quadratic_scores(
        &self,
        scorer: &ClassScorer,
        batch: Batch<'_>,
        rows: Range<usize>,
        block: Matrix<'_>,
        scratch: &mut Scratch,
    ) -> Result<Vec<usize>> {
        let stride = scorer.offsets.len();
        let (scores, mut needs_fit) = (scratch.scores.reserve(block.rows * stride), Vec::new());
        scorer.terms(block, &scorer.centres, &mut scratch.work, scores)?;
        for (place, (row, scores)) in rows.zip(scores.chunks_mut(stride)).enumerate() {
            let own = -2.0 * scores[batch.classes[row]];
            match self
                .removal(batch, row, own)
                .filter(|_| scores.iter().all(|score| score.is_finite()))
            {
                None => needs_fit.push(place),
                Some(Removal { stretch, ratio, share, .. }) => {
                    let distance = ratio * stretch.powi(2) * own / share;
                    scores[batch.classes[row]] =
                        -0.5 * (distance + share.ln() - self.rank * ratio.ln());
                }
            }
            add_to(scores, &scorer.offsets);
        }
        Ok(needs_fit)
    }
}

/// A fit for each of some rows. Halving them adds each row to moments a logarithmic number of times.
struct Refits<'a> {
    batch: Batch<'a>,
    options: &'a FitOptions<'a>,
    priors: &'a [f64],
    names: &'a [String],
    out: &'a mut [f64],
}

impl Refits<'_> {
    /// Writes the probabilities of each of `rows`, given the moments of all the `rest`.
    fn each<D: Discriminant>(&mut self, rest: &ClassMoments<usize>, rows: &[usize]) -> Result<()> {
        checkpoint()?;
        if let [row] = *rows {
            return self.one::<D>(rest, row).map_err(|error| without_row(error, row));
        }
        let (progress, (first, second)) = (Progress::begin(), rows.split_at(rows.len() / 2));
        for (index, (own, other)) in [(first, second), (second, first)].into_iter().enumerate() {
            progress.report(index, 2);
            self.each::<D>(&self.with_rows(rest, other)?, own)?;
        }
        Ok(())
    }

    fn one<D: Discriminant>(&mut self, rest: &ClassMoments<usize>, row: usize) -> Result<()> {
        // The only row of a class takes the class with it.
        let (classes, x) = (rest.classes(), self.batch.x);
        let priors: Vec<f64> = classes.iter().map(|&class| self.priors[class]).collect();
        let names: Vec<String> = classes.iter().map(|&class| self.names[class].clone()).collect();
        let options =
            FitOptions { priors: Some(&priors), class_names: Some(&names), ..*self.options };
        let model = Model::<D, usize>::from_moments(rest, &options)?;
        let probabilities = model.predict_proba(x.block(row..row + 1, 0..x.cols))?;
        let out = &mut self.out[row * self.priors.len()..][..self.priors.len()];
        out.fill(0.0);
        classes
            .iter()
            .zip(probabilities)
            .for_each(|(&class, probability)| out[class] = probability);
        Ok(())
    }

    fn with_rows(
        &self,
        moments: &ClassMoments<usize>,
        rows: &[usize],
    ) -> Result<ClassMoments<usize>> {
        let (batch, cols, mut total) = (self.batch, self.batch.x.cols, None);
        for rows in rows.chunks((COPIED_ENTRIES / cols).max(2 * cols)) {
            let mut values = try_zeros(rows.len(), cols)?;
            for (out, &row) in values.chunks_mut(cols).zip(rows) {
                out.copy_from_slice(&batch.x.row(row));
            }
            let classes: Vec<usize> = rows.iter().map(|&row| batch.classes[row]).collect();
            let weights: Vec<f64> = rows.iter().map(|&row| batch.weight(row)).collect();
            let mut part = ClassMoments::empty(moments.is_pooled());
            part.update(
                Matrix::strided(&values, rows.len(), cols, cols),
                &classes,
                Some(&weights),
            )?;
            part.sums.precision = batch.x.precision();
            total = Some(ClassMoments::merged(total.as_ref().unwrap_or(moments), &part)?);
        }
        Ok(total.unwrap_or_else(|| moments.clone()))
    }
}

fn without_row(mut error: Error, row: usize) -> Error {
    if let Error::SingularCovariance { problem, .. }
    | Error::TooFewRows { problem, .. }
    | Error::InsufficientData(problem) = &mut error
    {
        *problem = format!("without row {row}, {problem}");
    }
    error
}
