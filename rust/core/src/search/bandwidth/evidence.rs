//! The bandwidths that suit a model, as a check on those of alignment.
//!
//! Alignment rewards a column for what it shows of the target by itself. So it leaves out one that
//! only cancels the noise of another, and of correlated columns it keeps too few. The marginal
//! likelihood, or evidence, of a Gaussian process rewards what a column adds to the others
//! (MacKay 1994). It takes time in n³, so it is climbed on a sample of the rows, from the aligned
//! weights.
//!
//! For the same reason, one shared bandwidth can be too narrow. A target that is a small difference of
//! columns adds little to the alignment of a wide kernel, though a model recovers it from one.

use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::{Mat, MatRef, Side};

use super::climb::{Objective, climb};
use super::coordinates::Coordinates;
use super::gradient::slopes_of_sum;
use super::tuner::BandwidthSearch;
use crate::error::{Error, ErrorKind, Result};
use crate::exec::checkpoint;
use crate::features::spread_rows;
use crate::gram::Gram;
use crate::linalg::times;
use crate::lowrank::{NystromOptions, nystrom_factor};
use crate::matrix::Matrix;
use crate::scalar::Precision;

const SAMPLE_ROWS: usize = 300;
/// The target is replaced by at most this many features, which may leave out this share of it.
const TARGET_RANK: usize = 32;
const TARGET_TOLERANCE: f64 = 1e-3;
/// The variances of the noise that fixed weights are tried with. The climb goes no lower than the
/// last: with less, it finds weights that only a model with hardly any ridge can use.
const NOISES: [f64; 3] = [2.0, 0.5, 0.1];
const MAX_NOISE: f64 = 20.0;
/// Every column starts with this weight more, so that an interaction between dropped ones can show.
const HEAD_START: f64 = 0.2;
/// A column counts as a parameter of the model above this share of the mean weight.
const ACTIVE: f64 = 0.05;
/// A column may have been left out if the model multiplies its share of the weight by this much.
const RESTORED_GAIN: f64 = 4.0;
/// Each such column takes one more fit, so only this many of the heaviest are checked.
const MAX_CHECKED: usize = 64;

/// The weights under which a model predicts clearly better than under the aligned ones.
pub(super) struct Preference {
    pub weights: Vec<f64>,
    /// The columns that it cannot do without, and that alignment left out.
    pub restored: Vec<usize>,
}

/// A Gaussian process on a sample of the rows. Its value is twice the log-likelihood, with the best
/// scale of the kernel, and as if the target had one feature.
struct Process<'e, 'a> {
    search: &'e BandwidthSearch<'a>,
    rows: Vec<usize>,
    /// Y: the centred features of the target in those rows.
    target: Mat<f64>,
}

/// That value as a function of the weights. The last coordinate is the logarithm of the noise.
struct Evidence<'e, 'a> {
    process: Process<'e, 'a>,
    coordinates: &'e Coordinates,
    /// The latest position of the climb, and its value.
    reached: Option<(Vec<f64>, f64)>,
}

/// The regression at one position, where C is the kernel matrix plus the noise.
struct Fit {
    value: f64,
    factor: Llt<f64>,
    /// C⁻¹Y.
    coefficients: Mat<f64>,
    /// The trace of YᵀC⁻¹Y.
    misfit: f64,
}

/// `None` if the `aligned` weights serve a model about as well as any.
pub(super) fn preference(
    search: &BandwidthSearch<'_>,
    coordinates: &Coordinates,
    aligned: &[f64],
) -> Result<Option<Preference>> {
    if_modelled(Evidence::new(search, coordinates).and_then(|evidence| evidence.improve(aligned)))
}

/// The place of the one of the `others` that serves a model best, if better than `aligned`. Unlike
/// weights, one bandwidth adds no parameter, so it has no price to earn.
pub(super) fn preferred(
    search: &BandwidthSearch<'_>,
    aligned: &[f64],
    others: &[Vec<f64>],
) -> Result<Option<usize>> {
    if others.is_empty() {
        return Ok(None);
    }
    if_modelled(Process::new(search).and_then(|process| {
        let mut best = (process.at_best_noise(aligned)?.0, None);
        for (place, sigma) in others.iter().enumerate() {
            let (value, _) = process.at_best_noise(sigma)?;
            if value > best.0 {
                best = (value, Some(place));
            }
        }
        Ok(best.1)
    }))
}

/// A target that is indefinite, or constant in the sample, has no such model.
fn if_modelled<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Numerical | ErrorKind::InvalidInput) => {
            Ok(None)
        }
        outcome => outcome,
    }
}

impl<'e, 'a> Process<'e, 'a> {
    fn new(search: &'e BandwidthSearch<'a>) -> Result<Self> {
        let rows = spread_rows(SAMPLE_ROWS, search.x.rows);
        let (m, entries) = (rows.len(), search.target.centred_among(&rows)?);
        let options = NystromOptions::default().rank(TARGET_RANK).tolerance(TARGET_TOLERANCE);
        let factor =
            nystrom_factor(&Gram::symmetric(Matrix::row_major(&entries, m, m)?)?, &options)?;
        let target = Mat::from_fn(m, factor.rank(), |row, col| factor.features().get(row, col));
        Ok(Self { search, rows, target })
    }

    /// What the Bayesian information criterion asks of each parameter.
    fn by_chance(&self) -> f64 {
        (self.rows.len() as f64).ln()
    }

    /// The kernel matrix of the sample at these bandwidths.
    fn matrix(&self, sigma: &[f64]) -> Result<Vec<f64>> {
        let kernel = self.search.kernel_with(sigma);
        Gram::samples(self.search.x, &kernel)?.in_precision(Precision::Double).submatrix(&self.rows)
    }

    fn fit(&self, mut entries: Vec<f64>, noise: f64) -> Result<Fit> {
        checkpoint()?;
        let m = self.rows.len();
        entries.iter_mut().step_by(m + 1).for_each(|entry| *entry += noise);
        let factor = MatRef::from_column_major_slice(&entries, m, m)
            .llt(Side::Lower)
            .map_err(|_| Error::Numerical("the kernel matrix has no Cholesky factor".into()))?;
        let coefficients = factor.solve(&self.target);
        let misfit = trace(&times(self.target.transpose(), coefficients.as_ref()));
        let log_det: f64 = (0..m).map(|row| 2.0 * factor.L()[(row, row)].ln()).sum();
        let value = -(m as f64) * misfit.ln() - log_det;
        Ok(Fit { value, factor, coefficients, misfit })
    }

    /// The highest value at these bandwidths, and the logarithm of its noise.
    fn at_best_noise(&self, sigma: &[f64]) -> Result<(f64, f64)> {
        let (entries, mut best) = (self.matrix(sigma)?, (f64::NEG_INFINITY, 0.0));
        for noise in NOISES {
            let value = self.fit(entries.clone(), noise)?.value;
            if value <= best.0 {
                break;
            }
            best = (value, noise.ln());
        }
        Ok(best)
    }
}

impl<'e, 'a> Evidence<'e, 'a> {
    fn new(search: &'e BandwidthSearch<'a>, coordinates: &'e Coordinates) -> Result<Self> {
        Ok(Self { process: Process::new(search)?, coordinates, reached: None })
    }

    fn weights_at(&self, position: &[f64]) -> Vec<f64> {
        self.coordinates.weights(&self.coordinates.bandwidths(position))
    }

    fn improve(mut self, aligned: &[f64]) -> Result<Option<Preference>> {
        let (coordinates, mean) = (self.coordinates, self.coordinates.mean(aligned));
        let mixed = |share: f64, added: f64| {
            coordinates.position(aligned.iter().map(|weight| share * weight + added))
        };
        // Weights with a mean of 1 make a kernel about as wide as the median distance.
        let (mut share, mut start) = (1.0 / mean, self.at_best_noise(&mixed(1.0 / mean, 0.0))?);
        let mut baseline = start.0;
        if mean > 1.0 {
            let as_aligned = self.at_best_noise(&mixed(1.0, 0.0))?;
            baseline = as_aligned.0;
            if as_aligned.0 > start.0 {
                (share, start) = (1.0, as_aligned);
            }
        }
        let noise_bounds = (NOISES[NOISES.len() - 1].ln(), MAX_NOISE.ln());
        let start = [mixed(share / 2.0, HEAD_START), vec![start.1]].concat();
        climb(&mut self, start, &[&coordinates.bounds[..], &[noise_bounds]].concat())?;
        if let Some((position, value)) = self.reached.take() {
            let weights = self.weights_at(&position);
            let least = ACTIVE * coordinates.mean(&weights);
            let active = weights.iter().filter(|&&weight| weight > least).count();
            if value - baseline > active as f64 * self.process.by_chance() {
                return self.prefer(position, value, aligned).map(Some);
            }
        }
        // Where all columns matter alike, equal weights gain as much without any parameter.
        let equal = mixed(0.0, 1.0);
        let (value, log_noise) = self.at_best_noise(&equal)?;
        let is_better = value - baseline > self.process.by_chance();
        is_better
            .then(|| self.prefer([equal, vec![log_noise]].concat(), value, aligned))
            .transpose()
    }

    /// Finds the restored columns, by giving one after another only its aligned share of the weight.
    fn prefer(&mut self, mut at: Vec<f64>, mut value: f64, aligned: &[f64]) -> Result<Preference> {
        let (coordinates, weights) = (self.coordinates, self.weights_at(&at));
        let ratio = coordinates.mean(&weights) / coordinates.mean(aligned);
        let lowered = coordinates.position(aligned.iter().map(|weight| ratio * weight));
        let mut raised = coordinates.varying.clone();
        raised.retain(|&col| weights[col] > (RESTORED_GAIN * ratio * aligned[col]).max(1e-4));
        raised.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        let mut restored = Vec::new();
        for &col in raised.iter().take(MAX_CHECKED).rev() {
            let before = std::mem::replace(&mut at[col], lowered[col]);
            let (without, _) = self.evaluate(&at)?;
            if value - without > self.process.by_chance() {
                at[col] = before;
                restored.push(col);
            } else {
                value = without;
            }
        }
        restored.sort_unstable();
        Ok(Preference { weights, restored })
    }

    fn at_best_noise(&self, position: &[f64]) -> Result<(f64, f64)> {
        self.process.at_best_noise(&self.coordinates.bandwidths(position))
    }
}

impl Objective for Evidence<'_, '_> {
    type Point = Fit;
    const MAX_STEPS: usize = 20;

    fn tolerance(_: f64) -> f64 {
        1.0
    }

    fn evaluate(&mut self, position: &[f64]) -> Result<(f64, Fit)> {
        let entries = self.process.matrix(&self.coordinates.bandwidths(position))?;
        let fit = self.process.fit(entries, position[position.len() - 1].exp())?;
        Ok((fit.value, fit))
    }

    fn gradient(&mut self, position: &[f64], fit: Fit) -> Result<Vec<f64>> {
        self.reached = Some((position.to_vec(), fit.value));
        let Process { search, rows, .. } = &self.process;
        let (m, inverse) = (rows.len(), fit.factor.inverse());
        let outer = times(fit.coefficients.as_ref(), fit.coefficients.transpose());
        // The derivative by each entry of C, made exactly symmetric.
        let by_entry = |at: usize| {
            let at = ((at / m).max(at % m), (at / m).min(at % m));
            m as f64 / fit.misfit * outer[at] - inverse[at]
        };
        let weights: Vec<f64> = (0..m * m).map(by_entry).collect();
        let pairs = search.pairs(&self.coordinates.bandwidths(position));
        let mut slopes = slopes_of_sum(
            &pairs.select(rows, Some(rows)),
            &Gram::symmetric(Matrix::row_major(&weights, m, m)?)?,
            search.curve(1.0, f64::INFINITY),
        )?;
        slopes.iter_mut().for_each(|slope| *slope *= search.power());
        let mut gradient = self.coordinates.gradient(position, slopes);
        let noise = position[position.len() - 1].exp();
        gradient.push(noise * weights.iter().step_by(m + 1).sum::<f64>());
        Ok(gradient)
    }
}

fn trace(square: &Mat<f64>) -> f64 {
    square.diagonal().column_vector().sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Criterion;
    use crate::{Bandwidth, Kernel, Labels};

    #[test]
    fn the_gradient_matches_finite_differences() {
        let values: Vec<f64> = (0..1200).map(|at| f64::from(at * at).sin()).collect();
        let x = Matrix::row_major(&values, 400, 3).unwrap();
        let labels = Labels::new(values.chunks(3).map(|row| (2.0 * (row[0] - row[1])) as i64));
        let target = Gram::target(labels).unwrap();
        for kernel in [Kernel::Rbf(Bandwidth::Median), Kernel::Laplacian(Bandwidth::Median)] {
            let search = BandwidthSearch::new(x, &kernel, &target, Criterion::UnbiasedCka).unwrap();
            let coordinates = Coordinates::new(&search, vec![2.0; 3], &[1.0; 3]);
            let mut evidence = Evidence::new(&search, &coordinates).unwrap();
            let at = [1.2, 0.01, 0.4, -2.0];
            let (_, fit) = evidence.evaluate(&at).unwrap();
            for (axis, slope) in evidence.gradient(&at, fit).unwrap().into_iter().enumerate() {
                let [above, below] = [1e-6, -1e-6].map(|step| {
                    let mut moved = at;
                    moved[axis] += step;
                    evidence.evaluate(&moved).unwrap().0
                });
                assert!(((above - below) / 2e-6 / slope - 1.0).abs() < 1e-5, "{axis}: {slope}");
            }
        }
    }
}
