//! The test of pooled rows against the sample that each came from, which also keeps their sums by sample.

use super::pair::{PairTest, TestResult};
use super::permuted::Indicators;
use super::plan::{Engine, TestPlan};
use crate::alignment::{Centred, Observed, SampleSums};
use crate::error::Result;
use crate::estimator::Estimator;
use crate::gram::{Factor, Gram};
use crate::lowrank::Reduced;
use crate::resample::{Moves, PermutedStatistic, Resampler};
use crate::route::Route;

/// The cross sums of all draws.
struct KnownSums {
    values: Vec<f64>,
    tie_tolerance: f64,
}

impl PermutedStatistic for KnownSums {
    fn fill(&self, _: &Resampler<'_>, first: usize, values: &mut [f64]) -> Result<()> {
        values.copy_from_slice(&self.values[first..][..values.len()]);
        Ok(())
    }

    fn tie_tolerance(&self) -> f64 {
        self.tie_tolerance
    }
}

impl PairTest<'_> {
    /// [`Self::run`], where y is the balanced kernel of samples that lie one after another.
    pub fn run_by_sample(&self, pair: [Reduced<'_>; 2]) -> Result<(TestResult, SampleSums)> {
        let mut found = None;
        let spectral = self.by_spectra(&pair, |plan, grams| {
            let (sums, observed, _) = self.observe_by_sample(plan, grams)?;
            found = Some(sums);
            Ok(observed)
        })?;
        if let Some(outcome) = spectral.zip(found) {
            return Ok(outcome);
        }
        let planned @ (plan, _) = &self.plan_draws(pair.clone())?;
        let (grams, draws) = (plan.grams()?, self.options.draws() + 1);
        let is_one_batch = matches!(plan.engine, Engine::OneSided { factored: 1, batch } if batch >= draws)
            && !matches!(self.scheme.moves(), Moves::Clusters(_));
        if Route::SinglePass.take_if(is_one_batch && Route::SubsetSums.is_allowed()) {
            return self.in_one_pass(plan, &grams, draws);
        }
        let (sums, observed, centred) = self.observe_by_sample(plan, &grams)?;
        let result = self.by_draws(planned, &grams, &observed, centred)?;
        if !plan.is_truncated {
            return Ok((result, sums));
        }
        let (whole, sums) = self.statistic_by_sample(pair)?;
        Ok((result.reporting(whole), sums))
    }

    /// Takes the subset sums of all `draws` before the matrix is centred, and centres them afterwards.
    fn in_one_pass(
        &self,
        plan: &TestPlan<'_>,
        grams: &[Gram<'_>; 2],
        draws: usize,
    ) -> Result<(TestResult, SampleSums)> {
        [Route::TiledTest, Route::OneSidedPermutations, Route::SubsetSums]
            .into_iter()
            .for_each(Route::taken);
        let Some(Factor::Classes(samples)) = grams[1].factor() else {
            unreachable!("y is classes")
        };
        let unbiased = self.estimator == Estimator::Unbiased;
        let indicators = Indicators::new(samples, false, unbiased);
        let drawn = indicators.draw(&Resampler::new(self.scheme, self.options.seed), 0..draws)?;
        let (mut sums, observed, _) = SampleSums::tiled(grams, unbiased, Some(&drawn))?;
        let mut values =
            drawn.cross_sums(std::mem::take(&mut sums.further), &sums.offsets(unbiased))?;
        if observed.scale() == 0.0 {
            values.fill(0.0);
        }
        let known = KnownSums { values, tie_tolerance: observed.tie_tolerance(self.scheme.n()) };
        Ok((self.by_permutations(plan, &observed, &known)?, sums))
    }

    /// [`Self::run_by_sample`] without a null distribution or a p-value.
    pub fn statistic_by_sample(&self, pair: [Reduced<'_>; 2]) -> Result<(TestResult, SampleSums)> {
        let plan = self.plan_statistic(pair)?;
        let (sums, observed, _) = self.observe_by_sample(&plan, &plan.grams()?)?;
        Ok((self.result(&plan, &observed, f64::NAN, f64::NAN), sums))
    }

    fn observe_by_sample<'s>(
        &self,
        plan: &TestPlan<'_>,
        grams: &'s [Gram<'_>; 2],
    ) -> Result<(SampleSums, Observed, Option<[Centred<'s>; 2]>)> {
        if matches!(plan.engine, Engine::Factored | Engine::Sorted | Engine::Lattice)
            && let (observed, None) = plan.observe(grams, self.estimator)?
        {
            return Ok((
                SampleSums::untiled(grams, plan.lattices()[0], &observed)?,
                observed,
                None,
            ));
        }
        Route::TiledTest.taken();
        let (sums, observed, centred) =
            SampleSums::tiled(grams, self.estimator == Estimator::Unbiased, None)?;
        Ok((sums, observed, Some(centred)))
    }
}
