//! The cross sum where one variable has a few rare rows, and the other has no narrow factor.
//!
//! About its common row, K is zero outside the block A of the rare rows. So a draw needs only the block
//! of L between their partners. With d for the diagonal of HLH, and a for the row sums of A, the cross
//! sum is Σ AᵢⱼLᵢⱼ + Σ aᵢ(dᵢ - Lᵢᵢ).

use super::cross_sums::{CrossSums, DiagonalTerm};
use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::independence::plan::TestPlan;
use crate::independence::rarity::rare_rows;
use crate::resample::{PartialDraws, Resampler, Scheme};
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::{dot, sum};

/// A draw of a whole order takes at least this many cycles for each row.
const ORDER_ROW_CYCLES: f64 = 20.0;
/// The cycles of setting up one block.
const BLOCK_CYCLES: f64 = 2000.0;
/// The most rare rows. Their block stays in the cache.
const MAX_ROWS: usize = 256;

pub(super) struct RareBlock<'g> {
    draws: PartialDraws,
    /// A, less its row sums on the diagonal, in the units that suit the entries of `moving`.
    weights: Vec<f64>,
    moving: Gram<'g>,
    diagonal: DiagonalTerm,
    cycles: f64,
}

impl<'g> RareBlock<'g> {
    /// Its sums are in the units of the exponent that comes with it. `None` unless a block costs less
    /// than a whole order, and keeps the digits that tell ties. `observed` is that of the `plan`.
    pub fn new(
        plan: &TestPlan<'_>,
        grams: &[Gram<'g>; 2],
        observed: &Observed,
        scheme: &dyn Scheme,
    ) -> Result<Option<(Self, i32)>> {
        let (n, Some(strata)) = (scheme.n(), scheme.strata()) else { return Ok(None) };
        let entry_cycles = |side: usize| grams[side].cycles_per_entry() + 1.0;
        let splits = (0..2).filter_map(|side| {
            let most = (ORDER_ROW_CYCLES * n as f64 / entry_cycles(1 - side)).sqrt() as usize;
            Some((side, rare_rows(&grams[side], most.min(MAX_ROWS).min(n / 3))?))
        });
        let Some((side, (rare, common))) = splits.min_by_key(|(_, (rare, _))| rare.len()) else {
            return Ok(None);
        };
        let with_diagonals = match &observed.null_sums {
            Some(_) => None,
            None => plan.observe(grams, Estimator::Unbiased)?.0.null_sums,
        };
        let Some(sums) = observed.null_sums.as_ref().or(with_diagonals.as_ref()) else {
            return Ok(None);
        };
        let [(fixed, own_power), (moving, their_power)] = [side, 1 - side].map(|side| {
            let (gram, power) = grams[side].clone().in_precision(Precision::Double).standardised();
            (gram, power - sums[side].exponent)
        });
        let (count, exponent) = (rare.len(), sums[0].exponent + sums[1].exponent);
        let entries = fixed.submatrix(&[&rare[..], &[common]].concat())?;
        let entry = |i: usize, j: usize| entries[i * (count + 1) + j];
        let about_common = |at: usize| {
            let (i, j) = (at / count, at % count);
            let value = (entry(i, j) - entry(i, count)) - (entry(count, j) - entry(count, count));
            times_power_of_two(value, own_power)
        };
        let mut weights = Vec::from_iter((0..count * count).map(about_common));
        let mut lines = Vec::from_iter(weights.chunks_exact(count).map(sum));
        lines.iter().enumerate().for_each(|(i, line)| weights[i * (count + 1)] -= line);
        weights.iter_mut().for_each(|weight| *weight = times_power_of_two(*weight, their_power));

        let peak = moving.diagonal()?.into_iter().fold(0.0, f64::max);
        let rounding = f64::EPSILON * peak * weights.iter().map(|weight| weight.abs()).sum::<f64>();
        if times_power_of_two(rounding, exponent - observed.exponent) > observed.tie_tolerance(n) {
            return Ok(None);
        }
        let DiagonalTerm { weight, fixed: own, .. } = DiagonalTerm::unbiased(observed, side);
        if let Some(usual) = own.get(common) {
            lines.iter_mut().zip(&rare).for_each(|(line, &row)| *line -= weight * (own[row] - usual));
        }
        let diagonal =
            DiagonalTerm { weight: -1.0, fixed: lines, moving: sums[1 - side].diagonal.clone() };
        let cycles = BLOCK_CYCLES + weights.len() as f64 * entry_cycles(1 - side);
        let draws = PartialDraws::new(strata, &rare);
        Ok(Some((Self { draws, weights, moving, diagonal, cycles }, exponent)))
    }
}

impl CrossSums for RareBlock<'_> {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let of_draw = |(): &mut (), partners: &[usize]| {
            Ok(dot(&self.weights, &self.moving.submatrix(partners)?) - self.diagonal.sum(partners))
        };
        resampler.fill_partial(&self.draws, first, sums, self.cycles, of_draw)
    }
}
