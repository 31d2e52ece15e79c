//! The statistic of two sets of residual features, and its null distribution.
//!
//! Each row gives the products of a feature of x and a feature of y, and the leading ones again times
//! each modifier. Under the null their sums are nearly normal with mean 0, so the sum of their squares
//! is a weighted sum of chi-squares. The weights are the eigenvalues of the products' second moments.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::basis::Basis;
use super::residuals::Residuals;
use crate::error::{Error, Result};
use crate::estimator::Estimator;
use crate::independence::{Method, Null, Term, TestResult, log_tail};
use crate::linalg::{add_lower_gram, sum_over_blocks, symmetric_eigenvalues};
use crate::simd::{dot, sum, vectorize};

/// The most products of a feature of x and a feature of y. The time grows with their square.
const MAX_PAIRS: usize = 256;
/// This many leading features of each side are also multiplied by the modifiers.
const MODIFIED: usize = 2;
/// The variance of a sum is raised by at most the squares of this many of its large products.
const UNSEEN_ROWS: f64 = 4.0;
/// The products of each row with itself lower the variance of the statistic by at most this share.
const MAX_OWN_SHARE: f64 = 0.25;

/// Sums over the rows of their products p, each inflated for its leverage except in `squares`.
struct Sums {
    /// ‖Σp‖².
    squares: f64,
    /// The lower triangle of Σppᵀ, which is the covariance of Σp.
    moments: Mat<f64>,
    /// Σ‖p‖⁴.
    own: f64,
}

/// The products of the leading `ranks` features of two variables.
struct Products<'p> {
    basis: &'p Basis,
    pair: [&'p Residuals; 2],
    ranks: [usize; 2],
}

pub(super) fn test(
    basis: &Basis,
    pair: [&Residuals; 2],
    estimator: Option<Estimator>,
) -> Result<TestResult> {
    let (mut ranks, estimator) =
        (pair.map(|side| side.features.cols), estimator.unwrap_or(Estimator::Unbiased));
    while ranks[0] * ranks[1] > MAX_PAIRS {
        let most = ranks[0].max(ranks[1]) - 1;
        ranks = ranks.map(|rank| rank.min(most));
    }
    let dropped = |side: usize| pair[side].variances[ranks[side]..].iter().sum::<f64>();
    let result = TestResult {
        statistic: 0.0,
        cka: 0.0,
        pvalue: 1.0,
        log_pvalue: 0.0,
        null_distribution: Vec::new(),
        method: Method::Nystrom,
        null: Null::Spectral,
        ranks: ranks.map(Some),
        errors: Some(
            [0, 1].map(|side| pair[side].error + (1.0 - pair[side].error) * dropped(side)),
        ),
        estimator,
        kernels: pair.map(|side| side.kernel.clone()),
        n_samples: basis.n(),
    };
    if ranks.contains(&0) {
        return Ok(result);
    }
    let products = Products { basis, pair, ranks };
    let Sums { squares, mut moments, own } = products.sums()?;
    let (count, expected) = (moments.nrows(), moments.diagonal().column_vector().sum());
    products.allow_for_rare_rows(moments.as_mut());
    let entries: Vec<f64> = (0..count).flat_map(|col| moments.col_as_slice(col)).copied().collect();
    let log_pvalue = log_pvalue(symmetric_eigenvalues(&entries, count)?, squares, own);

    let excess = if estimator == Estimator::Unbiased { squares - expected } else { squares };
    let scaled = excess / products.freedom().powi(2);
    let statistic = scaled * (pair[0].unit * pair[1].unit).powi(2);
    if !statistic.is_finite() || log_pvalue.is_nan() {
        return Err(Error::Numerical(
            "the statistic is beyond the range of float64; rescale the data".into(),
        ));
    }
    let cka =
        (scaled / (own_statistic(basis, pair[0]) * own_statistic(basis, pair[1])).sqrt()).min(1.0);
    Ok(TestResult { statistic, cka, pvalue: log_pvalue.exp(), log_pvalue, ..result })
}

impl Products<'_> {
    /// The number of rows that the sums are worth.
    fn freedom(&self) -> f64 {
        self.pair[0].freedom.min(self.pair[1].freedom)
    }

    fn count(&self) -> usize {
        let [a, b] = self.ranks;
        a * b + a.min(MODIFIED) * b.min(MODIFIED) * self.basis.modifiers(0).len()
    }

    /// The features of x and y in each product, and its modifier if it has one.
    fn factors(&self) -> impl Iterator<Item = (usize, usize, Option<usize>)> {
        let pairs =
            |[a, b]: [usize; 2], by| (0..a).flat_map(move |i| (0..b).map(move |j| (i, j, by)));
        let (leading, modifiers) =
            (self.ranks.map(|rank| rank.min(MODIFIED)), self.basis.modifiers(0).len());
        pairs(self.ranks, None).chain((0..modifiers).flat_map(move |by| pairs(leading, Some(by))))
    }

    fn sums(&self) -> Result<Sums> {
        let (Self { basis, pair: [x, y], .. }, count) = (self, self.count());
        let factors: Vec<_> = self.factors().collect();
        let [a, b] = self.ranks;
        let sources = a + b + basis.modifiers(0).len() + 1;
        let add = |values: &mut Vec<f64>, rows: Range<usize>, mut total: MatMut<'_, f64>| {
            let height = rows.len();
            values.resize(height * (count + sources), 0.0);
            // By columns, so that each product is a loop over vectors.
            let (inputs, products) = values.split_at_mut(height * sources);
            let (mut inflations, mut own) = (vec![0.0; height], vec![0.0; height]);
            for (place, row) in rows.enumerate() {
                // A product of two residuals has (1 - h)² of the variance of one of noises, at leverage h.
                // Their sum keeps 1 - h, since the residuals of different rows are correlated.
                // Of two leverages, the smaller counts.
                let (of_x, of_y) = (x.inflations[row], y.inflations[row]);
                let inflation = if of_x.min(of_y) > 0.0 { of_x.min(of_y) } else { of_x.max(of_y) };
                inflations[place] = inflation;
                let mut inputs = inputs[place..].iter_mut().step_by(height);
                for part in
                    [&x.features.row(row)[..a], &y.features.row(row)[..b], basis.modifiers(row)]
                {
                    part.iter().zip(&mut inputs).for_each(|(value, input)| *input = *value);
                }
                *inputs.next().expect("the last column") = 1.0;
            }
            let input = |col: usize| &inputs[col * height..][..height];
            let deflations: Vec<f64> =
                inflations.iter().map(|&by| if by > 0.0 { by.recip() } else { 0.0 }).collect();
            for (product, (&(i, j, by), out)) in
                factors.iter().zip(products.chunks_exact_mut(height)).enumerate()
            {
                let (f, g, by) =
                    (input(i), input(a + j), input(by.map_or(sources - 1, |by| a + b + by)));
                vectorize!(_ => {
                    let (own, inflations) = (&mut own[..height], &inflations[..height]);
                    for row in 0..height {
                        out[row] = f[row] * g[row] * by[row] * inflations[row];
                        own[row] += out[row] * out[row];
                    }
                });
                total[(product, count)] += dot(out, &deflations);
            }
            total[(0, count + 1)] += dot(&own, &own);
            add_lower_gram(
                total.subcols_mut(0, count),
                MatRef::from_column_major_slice(products, height, count),
            );
        };
        let cycles = count as f64 * (3.0 + count as f64 / 12.0);
        let total = sum_over_blocks(basis.n(), (count, count + 2), cycles, add)?;
        let sums = total.col_as_slice(count);
        Ok(Sums {
            squares: dot(sums, sums),
            moments: total.subcols(0, count).to_owned(),
            own: total[(0, count + 1)],
        })
    }

    /// Raises the variance of each sum towards that of independent factors, as far as chance can explain
    /// the gap. Two rare events that never met would else have no variance, and look dependent.
    fn allow_for_rare_rows(&self, mut moments: MatMut<'_, f64>) {
        let [x, y] = self.pair.map(|side| mean_powers(self.basis, side));
        let mut raises = Vec::new();
        for (product, (i, j, by)) in self.factors().enumerate() {
            let variance = &mut moments[(product, product)];
            // The plain products come first.
            if let Some(by) = by {
                *variance += raises[i * self.ranks[1] + j] * self.basis.modifier_weights[by];
                continue;
            }
            let [second, fourth] = [0, 1].map(|k| x[i][k] * y[j][k] * self.freedom());
            let raise: f64 = (second - *variance).min(UNSEEN_ROWS * fourth / second).max(0.0);
            *variance += raise;
            raises.push(raise);
        }
    }
}

/// The mean square and the mean fourth power of each feature.
fn mean_powers(basis: &Basis, x: &Residuals) -> Vec<[f64; 2]> {
    let mut sums = vec![[0.0; 2]; x.features.cols];
    for row in 0..basis.n() {
        for (sums, square) in
            sums.iter_mut().zip(x.features.row(row).iter().map(|value| value * value))
        {
            *sums = [sums[0] + square, sums[1] + square * square];
        }
    }
    sums.into_iter().map(|sums| sums.map(|sum| sum / x.freedom)).collect()
}

/// The biased statistic of a variable and itself, in the units of its features.
fn own_statistic(basis: &Basis, x: &Residuals) -> f64 {
    let leading = x.features.cols.min(MODIFIED);
    let mut sums = vec![0.0; basis.modifiers(0).len() * leading * leading];
    for row in 0..basis.n() {
        let (features, modifiers) = (x.features.row(row), basis.modifiers(row));
        let mut sums = sums.chunks_exact_mut(modifiers.len().max(1));
        for a in &features[..leading] {
            for (b, sums) in features[..leading].iter().zip(&mut sums) {
                sums.iter_mut().zip(modifiers).for_each(|(sum, by)| *sum += a * b * by);
            }
        }
    }
    dot(&x.variances, &x.variances) + dot(&sums, &sums) / x.freedom.powi(2)
}

/// ln P(Σ wχ² ≥ `statistic`) for these weights w, with the variance that random signs of the rows give
/// the statistic. That lacks the products of each row with itself, whose squares add up to `own`.
fn log_pvalue(mut weights: Vec<f64>, statistic: f64, own: f64) -> f64 {
    weights.retain(|&weight| weight > 0.0);
    if weights.is_empty() {
        return 0.0;
    }
    let squares = dot(&weights, &weights);
    let (deviation, kept) = ((2.0 * squares).sqrt(), 1.0 - (own / squares).min(MAX_OWN_SHARE));
    let terms: Vec<Term> =
        weights.iter().map(|w| Term { weight: w / deviation, degrees: 1.0 }).collect();
    log_tail(&terms, (statistic - sum(&weights)) / (deviation * kept.sqrt()), 0.0)
}
