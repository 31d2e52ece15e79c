//! The variance of unbiased CKA, from the scores that leave one row out.

use crate::alignment::{MAX_CANCELLATION, RowProducts, cosine};
use crate::error::{ErrorKind, Result};
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::simd::{dot, sum, vectorize};
use crate::variable::RowCopy;

/// A score, and its error to second order: the mean of a term for each row, plus a sum over pairs.
pub(super) struct Estimate {
    pub value: f64,
    pub influence: Vec<f64>,
    /// The influence, plus what each row does to the score through a median bandwidth.
    pub terms: Vec<f64>,
    /// The terms of the pairs of sampled rows, scaled so that their squares add up to those of all pairs.
    pair_terms: Vec<f64>,
}

/// How an [`Estimate`] varies from sample to sample.
pub(super) struct Spread {
    pub value: f64,
    pub n: f64,
    pub variance: f64,
    /// The part of the variance that comes from pairs. Near independence it is all there is.
    pub of_pairs: f64,
    /// The degrees of freedom of the variance, which are few if the terms have heavy tails.
    pub freedom: f64,
}

/// The score of all other rows, or 0 where that would be 0/0.
fn score_without([a, b]: [&Gram<'_>; 2], row: usize) -> Result<f64> {
    let rows = Vec::from_iter((0..row).chain(row + 1..a.n()));
    let [a_copy, b_copy] = &mut <[RowCopy; 2]>::default();
    match Estimator::Unbiased.cka(&a_copy.of_gram(a, &rows)?, &b_copy.of_gram(b, &rows)?) {
        Err(error) if error.kind() == ErrorKind::Numerical => Ok(0.0),
        found => Ok(found?.score),
    }
}

impl Estimate {
    /// The score of the first operand with the `other`.
    pub fn new(grams: &[&Gram<'_>], rows: &RowProducts, other: usize) -> Result<Self> {
        let (a, b, c) = (&rows.products[other - 1], &rows.squares[0], &rows.squares[other]);
        let (n, cross, norms) = (a.len() as f64, sum(a), [sum(b), sum(c)]);
        let (value, root) = (cosine(cross, norms), norms[0].sqrt() * norms[1].sqrt());

        // Without row i, an inner product of U-centred matrices is less by this times the row's sum.
        let weight = 2.0 * (n - 2.0) / (n - 3.0);
        let [per_a, per_b, per_c] = [root, norms[0], norms[1]].map(|total| weight / total);
        let mut influence = a.clone();
        vectorize!(_ => for (score, (b, c)) in influence.iter_mut().zip(b.iter().zip(c)) {
            let (b, c) = (1.0 - per_b * b, 1.0 - per_c * c);
            let without = ((value - per_a * *score) / (b * c).sqrt()).clamp(-1.0, 1.0);
            *score = if b.min(c) * MAX_CANCELLATION > 1.0 { without - value } else { f64::NAN };
        });
        // A row that carries nearly all of a norm leaves only rounding error of it.
        for (row, score) in influence.iter_mut().enumerate().filter(|(_, score)| score.is_nan()) {
            *score = score_without([grams[0], grams[other]], row)? - value;
        }
        let mean = sum(&influence) / n;
        influence.iter_mut().for_each(|score| *score = (n - 1.0) * (mean - *score));

        let size = rows.sample.len() as f64;
        let scale = (n * (n - 1.0) / (size * (size - 1.0))).sqrt();
        let [per_k, per_l] = norms.map(|norm| norm.sqrt().recip());
        let pair_terms = rows.entries[0].iter().zip(&rows.entries[other]).map(|(k, l)| {
            let (k, l) = (k * per_k, l * per_l);
            scale * (k * l - value / 2.0 * (k * k + l * l))
        });
        Ok(Self { value, terms: influence.clone(), influence, pair_terms: pair_terms.collect() })
    }

    /// Makes this the difference of two scores of the same rows.
    pub fn subtract(&mut self, other: &Self) {
        self.value -= other.value;
        let ours = [&mut self.influence, &mut self.terms, &mut self.pair_terms];
        for (ours, theirs) in
            ours.into_iter().zip([&other.influence, &other.terms, &other.pair_terms])
        {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours -= theirs);
        }
    }

    pub fn spread(&self) -> Spread {
        let (n, squares) = (self.terms.len() as f64, dot(&self.terms, &self.terms));
        let jackknife = squares / (n * (n - 1.0));
        // The jackknife counts the variance of the pairs twice (Efron and Stein 1981).
        let of_pairs = (2.0 * dot(&self.pair_terms, &self.pair_terms)).min(jackknife);
        let variance = (jackknife - of_pairs).max(of_pairs);
        let fourths: f64 = self.terms.iter().map(|term| term.powi(4)).sum();
        let kurtosis = if fourths > 0.0 { n * fourths / (squares * squares) } else { 1.0 };
        let freedom = (2.0 * n / (kurtosis - 1.0).max(1e-3)).max(3.0);
        Spread { value: self.value, n, variance, of_pairs, freedom }
    }
}
