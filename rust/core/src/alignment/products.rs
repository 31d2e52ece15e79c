//! The inner products between centred operands, and the scores that follow from them.

use super::pairs::Pairs;
use super::sums::{Centring, Sums, u_centred};
use crate::error::{Error, Result};
use crate::exec::Job;
use crate::gram::Gram;
use crate::scalar::times_power_of_two;
use crate::simd::sum;

/// A normalised score, with the two parts of its fraction.
///
/// The score is right at any scale; the parts may overflow to infinity or underflow to 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AlignmentResult {
    /// The score, in [-1, 1].
    pub score: f64,
    /// ⟨K, L⟩ for KTA; HSIC(K, L) for CKA.
    pub numerator: f64,
    /// ‖K‖‖L‖ for KTA; √(HSIC(K, K)·HSIC(L, L)) for CKA.
    pub denominator: f64,
    /// The number of rows.
    pub n_samples: usize,
}

/// The inner products of some operands after one centring. Pairs that were not asked for read as 0.
pub(crate) struct Products<'g> {
    pub(super) centring: Centring,
    pub(super) n: usize,
    /// Row-major, in the upper triangle: see [`Self::scaled`].
    pub(super) scaled: Vec<f64>,
    pub exponents: Vec<i32>,
    pub(super) names: Vec<&'g str>,
}

/// The quotient of every normalised score, from an inner product and two positive squared norms.
pub(crate) fn cosine(cross: f64, norms: [f64; 2]) -> f64 {
    (cross / root_of_product(norms)).clamp(-1.0, 1.0)
}

fn root_of_product([a, b]: [f64; 2]) -> f64 {
    // One root is exact for equal operands; two cannot overflow.
    if (a * b).is_normal() { (a * b).sqrt() } else { a.sqrt() * b.sqrt() }
}

impl<'g> Products<'g> {
    /// From the `sums` of `grams`.
    pub(super) fn new(
        Sums { cross, operands, lines }: &Sums,
        grams: &[&Gram<'g>],
        pairs: Pairs,
        centring: Centring,
    ) -> Result<Self> {
        let (count, mut scaled) = (operands.len(), cross.clone());
        let norms: Vec<f64> = operands.iter().map(|own| own.norm_above_noise(centring)).collect();
        let has_lines = centring == Centring::Unbiased && !lines.is_empty();
        let totals = operands.iter().filter(|_| has_lines).map(|own| own.lines());
        let totals: Vec<f64> = totals.map(|([rows, _], sign)| sign * sum(rows)).collect();
        let n = operands[0].n as f64;
        let inner = |i: usize, j: usize, entries| match has_lines {
            true => u_centred(entries, 2.0 * lines[i * count + j], totals[i] * totals[j], n),
            false => operands[i].inner(&operands[j], entries, centring),
        };
        let cycles = (count * count) as f64 * operands[0].diagonal.len() as f64 / 8.0;
        Job::each_mut(scaled.chunks_exact_mut(count), cycles, |(), i, row| {
            for j in i + 1..count {
                let wanted = pairs.include(i, j) && norms[i] != 0.0 && norms[j] != 0.0;
                row[j] = if wanted { inner(i, j, row[j]) } else { 0.0 };
            }
            row[i] = norms[i];
            Ok(())
        })?;
        let exponents = operands.iter().map(|own| own.exponent).collect();
        let names = grams.iter().map(|gram| gram.name).collect();
        Ok(Self { centring, n: operands[0].n, scaled, exponents, names })
    }

    /// The inner product of two centred matrices, each divided by 2 to the power of its exponent. It
    /// is exactly 0 if centring leaves nothing of either.
    pub fn scaled(&self, i: usize, j: usize) -> f64 {
        self.scaled[i.min(j) * self.names.len() + i.max(j)]
    }

    /// What the estimator divides an inner product by.
    pub(super) fn divisor(&self) -> f64 {
        self.centring.divisor(self.n)
    }

    /// HSIC, or without centring ⟨K, L⟩. Fails if that overflows.
    pub(super) fn unnormalised(&self, i: usize, j: usize) -> Result<f64> {
        let value = self.in_units(self.scaled(i, j), i, j);
        if value.is_finite() { Ok(value) } else { Err(self.overflow(i, j)) }
    }

    /// CKA, or without centring KTA. Fails if that is 0/0.
    pub fn normalised(&self, i: usize, j: usize) -> Result<AlignmentResult> {
        let (cross, norms) = (self.scaled(i, j), [i, j].map(|own| self.scaled(own, own)));
        if let Some(side) = norms.iter().position(|&norm| norm <= 0.0) {
            return Err(self.centring.undefined(self.names[[i, j][side]]));
        }
        let root = root_of_product(norms);
        if !root.is_finite() {
            return Err(self.overflow(i, j));
        }
        Ok(AlignmentResult {
            score: cosine(cross, norms),
            numerator: self.in_units(cross, i, j),
            denominator: self.in_units(root, i, j),
            n_samples: self.n,
        })
    }

    fn in_units(&self, value: f64, i: usize, j: usize) -> f64 {
        times_power_of_two(value / self.divisor(), self.exponents[i] + self.exponents[j])
    }

    fn overflow(&self, i: usize, j: usize) -> Error {
        let (a, b) = (self.names[i], self.names[j]);
        Error::Numerical(format!("the score of {a} and {b} overflows float64; rescale them"))
    }
}
