//! The test of two prepared variables: by the spectral null where that is valid, and else by permutations.

use super::clustered;
use super::options::{Method, Null, POOR_FACTOR, SMALL_TEST_ROWS, TestOptions};
use super::permuted::PermutedHsic;
use super::plan::TestPlan;
use super::seam::SeamAllowance;
use super::spectral::{self, Spectrum};
use crate::alignment::{Centred, Observed};
use crate::error::{ErrorKind, Result};
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::lowrank::Reduced;
use crate::resample::{
    Moves, PValue, PermutedStatistic, Resampler, Resampling, Scheme, Stopping, p_value,
};

/// All that a test needs beside its two variables.
pub(crate) struct PairTest<'t> {
    pub options: &'t TestOptions<'t>,
    /// The scheme and the estimator for the rows that are left. They replace those in `options`.
    pub scheme: &'t dyn Scheme,
    pub estimator: Estimator,
    pub stopping: Stopping,
    /// The spectrum of y, if it is known from another test.
    pub y_spectrum: Option<&'t Spectrum>,
}

/// The outcome of [`hsic_test`](crate::independence::hsic_test), and what was really used to reach it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TestResult {
    /// HSIC; in an adaptive test, that of the strongest pair of kernels.
    pub statistic: f64,
    /// CKA by the same estimator: the strength of the dependence. It is 0 where it would be 0/0.
    pub cka: f64,
    /// The chance of a statistic at least as large under independence.
    pub pvalue: f64,
    /// Its natural logarithm, which stays finite where the p-value underflows.
    pub log_pvalue: f64,
    /// The statistic of each permutation; empty for the spectral null. In an adaptive test it is the
    /// value that covers all bandwidths, shifted and scaled to compare with `statistic`; with
    /// clusters, it is likewise the score that covers dependence between and within them. With groups,
    /// it is HSIC within those, shifted.
    pub null_distribution: Vec<f64>,
    /// Never [`Method::Auto`].
    pub method: Method,
    /// Never [`Null::Auto`], and [`Null::Permutation`] also where the spectral null was asked for but is invalid.
    pub null: Null,
    /// The number of features or classes of x and of y; `None` for a whole matrix.
    pub ranks: [Option<usize>; 2],
    /// For an approximate test, the share of each kernel that was left out: of its trace for Nyström
    /// factors, and of its centred squared norm for Fourier features.
    pub errors: Option<[f64; 2]>,
    /// The estimator of `statistic` and `cka`.
    pub estimator: Estimator,
    /// For samples, the kernel that was used, with its bandwidth in numbers.
    pub kernels: [Option<Kernel>; 2],
    /// The number of rows that were tested.
    pub n_samples: usize,
}

impl TestResult {
    /// The same test, which reports the statistic of `whole`. The null distribution moves with that.
    pub(crate) fn reporting(mut self, whole: Self) -> Self {
        // An offset from the statistic keeps ties with it exact.
        let draws = self.null_distribution.iter_mut();
        draws.for_each(|value| *value = whole.statistic + (*value - self.statistic));
        let Self { statistic, cka, estimator, kernels, .. } = whole;
        Self { statistic, cka, estimator, kernels, ..self }
    }
}

impl PairTest<'_> {
    /// The result has no `kernels`, which only the caller knows.
    pub fn run(&self, pair: [Reduced<'_>; 2]) -> Result<TestResult> {
        let spectral =
            self.by_spectra(&pair, |plan, grams| Ok(plan.observe(grams, self.estimator)?.0))?;
        if let Some(result) = spectral {
            return Ok(result);
        }
        let planned @ (plan, _) = &self.plan_draws(pair.clone())?;
        let grams = plan.grams()?;
        let (observed, centred) = plan.observe(&grams, self.estimator)?;
        let result = self.by_draws(planned, &grams, &observed, centred)?;
        Ok(if plan.is_truncated { result.reporting(self.statistic(pair)?) } else { result })
    }

    /// [`Self::run`] without a null distribution or a p-value.
    pub fn statistic(&self, pair: [Reduced<'_>; 2]) -> Result<TestResult> {
        let plan = self.plan_statistic(pair)?;
        let observed = plan.observe(&plan.grams()?, self.estimator)?.0;
        Ok(self.result(&plan, &observed, f64::NAN, f64::NAN))
    }

    /// `None` unless the spectral null is wanted and valid. `observe` finds the statistic.
    pub(super) fn by_spectra(
        &self,
        pair: &[Reduced<'_>; 2],
        observe: impl FnOnce(&TestPlan<'_>, &[Gram<'_>; 2]) -> Result<Observed>,
    ) -> Result<Option<TestResult>> {
        if !(self.options.wants_spectral_null(self.scheme.n())
            && self.scheme.allows_spectral_null())
        {
            return Ok(None);
        }
        let plan = TestPlan::new(pair.clone(), self.options, Null::Spectral)?;
        let grams = plan.grams()?;
        let (observed, sources) = (observe(&plan, &grams)?, plan.spectrum_sources(&grams));
        let sums = observed.null_sums.as_ref().map(|sums| sums.each_ref());
        let linear = linear_sides(pair);
        let dominated = [0, 1]
            .map(|side| linear[side] && sums.is_none_or(|sums| spectral::is_dominated(sums[side])));
        let beside_outliers = || spectral::beside_outliers(&grams, linear, &observed, self);
        let of_all_rows = || spectral::log_pvalue(sources, &observed, [None, self.y_spectrum]);
        let log = match dominated.contains(&true) {
            true => match beside_outliers()? {
                // The null of all rows has no floor, where it is valid.
                Some(own) if own.is_at_floor => {
                    Some(own.log_pvalue.min(of_all_rows()?.unwrap_or(0.0)))
                }
                Some(own) => Some(own.log_pvalue),
                None => of_all_rows()?,
            },
            false => match of_all_rows()? {
                None => beside_outliers()?.map(|own| own.log_pvalue),
                log => log,
            },
        };
        let result = |log: f64| self.result(&plan, &observed, log.exp(), log);
        if let Some(log) = log.or_else(|| spectral::log_floor(sums?, &observed, self.stopping)) {
            return Ok(Some(result(log)));
        }
        let lacks_factor = dominated.contains(&true) && plan.ranks().contains(&None);
        if !(lacks_factor && self.options.method == Method::Auto) {
            return Ok(None);
        }
        Ok(self.by_factors(pair, dominated)?.map(|found| found.reporting(result(f64::NAN))))
    }

    /// The spectral null beside the outliers of the `dominated` side, from a Nyström factor of the
    /// other. `None` if that factor is poor.
    fn by_factors(
        &self,
        pair: &[Reduced<'_>; 2],
        dominated: [bool; 2],
    ) -> Result<Option<TestResult>> {
        let options = self.options.method(Method::Nystrom).kept(dominated);
        let plan = match TestPlan::new(pair.clone(), &options, Null::Spectral) {
            Ok(plan) if plan.errors().iter().flatten().all(|&error| error <= POOR_FACTOR) => plan,
            // An indefinite matrix has no factor, and a large one may not fit.
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            _ => return Ok(None),
        };
        let grams = plan.grams()?;
        let observed = plan.observe(&grams, self.estimator)?.0;
        let found = spectral::beside_outliers(&grams, linear_sides(pair), &observed, self)?;
        Ok(found.map(|own| self.result(&plan, &observed, own.log_pvalue.exp(), own.log_pvalue)))
    }

    /// The plan for the spectral null is that for no draws.
    pub(super) fn plan_statistic<'g>(&self, pair: [Reduced<'g>; 2]) -> Result<TestPlan<'g>> {
        TestPlan::new(pair, &self.options.resampling(Resampling::AllRows), Null::Spectral)
    }

    /// The plan for drawing from the scheme, and the variables as they were before any factor.
    pub(super) fn plan_draws<'g>(
        &self,
        pair: [Reduced<'g>; 2],
    ) -> Result<(TestPlan<'g>, [Gram<'g>; 2])> {
        let originals = pair.each_ref().map(|side| side.original.clone());
        // Clusters take one pass over the rows, as the spectral null does, and then draw among themselves.
        let planned = match self.scheme.moves() {
            Moves::Clusters(of) if of.counts().len() <= SMALL_TEST_ROWS => Null::Spectral,
            _ => Null::Permutation,
        };
        Ok((TestPlan::new(pair, self.options, planned)?, originals))
    }

    /// Ranks the `observed` statistic of the `grams` of a plan among the draws of the scheme.
    pub(super) fn by_draws<'s>(
        &self,
        (plan, originals): &'s (TestPlan<'s>, [Gram<'_>; 2]),
        grams: &'s [Gram<'s>; 2],
        observed: &'s Observed,
        centred: Option<[Centred<'s>; 2]>,
    ) -> Result<TestResult> {
        let (&Self { options, scheme, stopping, .. }, originals) = (self, originals.each_ref());
        if let Moves::Clusters(of) = scheme.moves() {
            let found = clustered::test(of, originals, grams, observed, options, stopping)?;
            return Ok(self.ranked(plan, observed, found));
        }
        // A null distribution that is reported must be that of the seed's whole orders.
        let partial = stopping.is_sequential();
        let hsic = PermutedHsic::new(plan, options, grams, observed, centred, scheme, partial)?;
        let hsic = hsic.only_ranked(!partial && matches!(scheme.moves(), Moves::Rows));
        let hsic = SeamAllowance::new(&hsic, Some(observed.cross), originals, scheme)?;
        self.by_permutations(plan, observed, &hsic)
    }

    /// `sums` gives the cross sum of each draw, in the units of `observed`.
    pub(super) fn by_permutations(
        &self,
        plan: &TestPlan<'_>,
        observed: &Observed,
        sums: &dyn PermutedStatistic,
    ) -> Result<TestResult> {
        let found = p_value(sums, &Resampler::new(self.scheme, self.options.seed), self.stopping)?;
        Ok(self.ranked(plan, observed, found))
    }

    fn ranked(&self, plan: &TestPlan<'_>, observed: &Observed, found: PValue) -> TestResult {
        let mut result = self.result(plan, observed, found.value, found.value.ln());
        result.null = Null::Permutation;
        let statistics = found.excesses.into_iter().map(|excess| observed.statistic_with(excess));
        result.null_distribution = statistics.collect();
        result
    }

    pub(super) fn result(
        &self,
        plan: &TestPlan<'_>,
        observed: &Observed,
        pvalue: f64,
        log_pvalue: f64,
    ) -> TestResult {
        TestResult {
            statistic: observed.statistic,
            cka: observed.cka(),
            pvalue,
            log_pvalue,
            null_distribution: Vec::new(),
            method: plan.method,
            null: plan.null,
            ranks: plan.ranks(),
            errors: plan.errors(),
            estimator: self.estimator,
            kernels: [None, None],
            n_samples: self.scheme.n(),
        }
    }
}

/// Which sides are the linear kernel of samples or of a factor. Only their rows can lie far out.
fn linear_sides(pair: &[Reduced<'_>; 2]) -> [bool; 2] {
    pair.each_ref().map(|side| side.original.is_about_means())
}
