//! Factors that are exact to rounding error, where a kernel matrix has one of low rank.

use super::pivots::{Pivoting, Survey};
use super::projection::row_cycles;
use super::{KernelFactor, NystromMap};
use crate::error::Result;
use crate::gram::{Form, Gram, Margin};
use crate::random::stream;
use crate::scalar::Precision;
use crate::simd::sum;

/// The trace left over, as a share of ‖HKH‖. What is left is positive semi-definite, so this bounds
/// the error of any centred product, under any permutation, relative to the norms.
const TOLERANCE: f64 = 1e-11;
/// One normal column needs about 25 features and two about 200; three are out of reach.
pub(crate) const MAX_EXACT_RANK: usize = 400;
/// An attempt makes about this many passes over the rows.
const PASSES: f64 = 5.0;

/// The highest rank at which a factor costs less than `cycles` and `bytes`; `None` if that is too
/// low to be worth an attempt.
pub(crate) fn worthwhile_rank(gram: &Gram<'_>, cycles: f64, bytes: f64) -> Option<usize> {
    let n = gram.n() as f64;
    let affordable = |&rank: &usize| {
        // Choosing landmarks has a cost of its own, which dominates for few rows.
        let choosing = rank as f64 * 2e4;
        let passes = PASSES * n * row_cycles(rank, gram.cycles_per_entry());
        choosing + passes <= cycles && 8.0 * n * rank as f64 <= bytes
    };
    (16..=MAX_EXACT_RANK).step_by(8).take_while(affordable).last()
}

/// The factor of a kernel of samples, if one of at most `max_rank` features is exact.
pub(crate) fn exact_factor(gram: &Gram<'_>, max_rank: usize) -> Result<Option<KernelFactor>> {
    // A stored matrix may be indefinite, and then the trace bounds nothing.
    let Form::Computed { pairwise, margin: Margin::None | Margin::HalfNorm, .. } = &gram.form
    else {
        return Ok(None);
    };
    // The error falls ever faster with rank for one bounded column, and ever slower for several.
    let slack = if pairwise.left.cols() == 1 { 2.0 } else { 1.0 };
    let gram = gram.clone().in_precision(Precision::Double);
    let diagonal = gram.diagonal()?;
    let (n, trace) = (gram.n() as f64, sum(&diagonal));
    if !(1e-100..1e100).contains(&trace) {
        return Ok(None);
    }
    // The seed is fixed: it affects the result only below the tolerance.
    let mut pivoting = Pivoting::new(&gram, &diagonal, stream(0, 0));
    // Until the first pass, a guess that suits a median bandwidth.
    let mut target = 0.2 * TOLERANCE * trace;
    loop {
        let before = pivoting.cholesky.rank();
        // Early on, give up as soon as the decay is plainly too slow.
        let estimate = pivoting.advance(max_rank.min(2 * before + 32), target / 4.0)?;
        let rank = pivoting.cholesky.rank();
        let digits_needed = (target / trace).ln();
        let hopeless =
            |left: f64| rank as f64 * digits_needed < slack * max_rank as f64 * (left / trace).ln();
        if rank == before || hopeless(estimate / 2.0) {
            return Ok(None);
        }
        let survey = pivoting.survey()?;
        target = TOLERANCE * centred_norm_bound(&survey, n);
        // Each row's own rounding error counts too, which rules out nearly constant kernels.
        if survey.left.abs() + f64::EPSILON * trace <= target {
            pivoting.cholesky.truncate(survey.rank_for(target));
            return NystromMap(pivoting.cholesky).factor(&gram).map(Some);
        }
        let unreachable = survey.left < 1e-6 * trace && f64::EPSILON * trace > target;
        if unreachable || survey.left < 0.0 || hopeless(survey.left) {
            return Ok(None);
        }
    }
}

/// A lower bound on ‖HKH‖: the norm of the diagonal of the centred features' co-moments.
fn centred_norm_bound(survey: &Survey, n: f64) -> f64 {
    let centred =
        survey.squares.iter().zip(&survey.sums).map(|(square, sum)| square - sum * sum / n);
    centred.map(|variation| variation * variation).sum::<f64>().sqrt()
}
