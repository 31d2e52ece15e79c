//! The test of one column, against an outcome that is prepared once.

use super::factored::with_factor;
use super::grouped::GroupedOutcome;
use super::options::ScreenOptions;
use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::independence::column::{ColumnFeatures, FeatureOutcome, SparseColumn};
use crate::independence::{Null, PairTest, Prepared, Rarity, Spectrum, TestOptions, Untestable};
use crate::kernel::Kernel;
use crate::lattice::Lattice;
use crate::lowrank::Reduced;
use crate::matrix::Matrix;
use crate::resample::{Scheme, Stopping};
use crate::route::Route;
use crate::variable::Variable;

/// Beyond this many classes, their sums take less time than a product with their features.
const MAX_CLASSES: usize = 64;
/// Beyond this many features of the outcome, a column meets its lattice in less time.
const MAX_NARROW_RANK: usize = 48;

/// The test of one column.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Screened {
    /// HSIC.
    pub statistic: f64,
    /// CKA by the same estimator; 0 where it would be 0/0.
    pub cka: f64,
    /// The natural logarithm of the p-value, which stays finite where the p-value underflows.
    pub log_pvalue: f64,
    /// The estimator of `statistic` and `cka`.
    pub estimator: Estimator,
    /// The larger of the shares of the two kernels' traces that were left out; 0 for an exact test.
    pub error: f64,
    /// The kernel that was used, with its bandwidth in numbers.
    pub kernel: Kernel,
    /// The number of rows that were tested.
    pub n_samples: usize,
    /// Why it could not be tested. Its scores are then 0, and its p-value is 1.
    pub skipped: Option<Untestable>,
}

impl Screened {
    pub(crate) fn skipped(reason: Untestable, kernel: Kernel, n_samples: usize) -> Self {
        let (statistic, cka, log_pvalue, error) = (0.0, 0.0, 0.0, 0.0);
        let (estimator, skipped) = (Estimator::Unbiased, Some(reason));
        Self { statistic, cka, log_pvalue, estimator, error, kernel, n_samples, skipped }
    }
}

/// The variable y, with all that the tests of the columns share.
pub(super) struct Outcome<'s> {
    y: Reduced<'s>,
    /// Its matrix, where a lattice of that serves better than its wide factor.
    long_column: Option<Gram<'s>>,
    rarity: Rarity,
    spectrum: Option<Spectrum>,
    features: Option<FeatureOutcome>,
    /// Where the rows are in groups, this gives the p-values, and all else only the statistics.
    grouped: Option<GroupedOutcome<'s>>,
    scheme: &'s dyn Scheme,
    stopping: Stopping,
    options: TestOptions<'s>,
}

impl<'s> Outcome<'s> {
    /// An outcome for one column. `y` stands for the `variable`.
    pub fn for_one(
        (variable, y): (&Variable<'s>, Reduced<'s>),
        scheme: &'s dyn Scheme,
        options: &ScreenOptions<'_>,
    ) -> Result<Self> {
        let (stopping, seed, options) =
            (options.stopping(), options.outcome_seed(), options.for_column());
        let grouped = scheme
            .groups()
            .map(|groups| GroupedOutcome::new(variable, groups, seed))
            .transpose()?;
        let rarity = Rarity::of(&y.original);
        let is_wide = y.rank().is_some_and(|rank| rank > MAX_NARROW_RANK);
        let long_column = (is_wide && Lattice::suits(&y.original)).then(|| y.original.clone());
        Ok(Self {
            rarity,
            y,
            long_column,
            spectrum: None,
            features: None,
            grouped,
            scheme,
            stopping,
            options,
        })
    }

    /// An outcome for many columns, whose centred factor and spectrum are found only once.
    pub fn for_many(
        (variable, y): (&Variable<'s>, &'s Reduced<'_>),
        scheme: &'s dyn Scheme,
        options: &ScreenOptions<'_>,
    ) -> Result<Self> {
        let (gram, mut outcome) =
            (y.gram()?, Self::for_one((variable, y.clone()), scheme, options)?);
        if Route::SharedSpectrum.take_if(scheme.allows_spectral_null()) {
            outcome.spectrum = Spectrum::complete(&gram, y.classes().unwrap_or(&gram))?;
            if outcome.spectrum.is_none() {
                outcome.options.null = Null::Permutation;
            }
        }
        if scheme.strata().is_some() {
            outcome.features = FeatureOutcome::new(&gram, None)?;
        }
        outcome.y = Reduced::new(gram);
        outcome.y.error = y.error;
        Ok(outcome)
    }

    /// The test of a column from its `nonzeros` alone; `None` unless those are few, and that is possible.
    pub fn test_sparse(
        &self,
        nonzeros: impl Iterator<Item = (usize, f64)>,
        kernel: &Kernel,
    ) -> Result<Option<Screened>> {
        let Self { scheme, stopping, ref options, .. } = *self;
        let y = self.features.as_ref().filter(|_| Route::SparseColumn.is_allowed());
        let Some((y, strata)) = y.zip(scheme.strata()) else { return Ok(None) };
        let Some(x) = SparseColumn::new(nonzeros, scheme.n(), kernel)? else { return Ok(None) };
        if let Some(reason) = x.untestable(&strata) {
            return Ok(Some(Screened::skipped(reason, x.kernel, scheme.n())));
        }
        let estimator = options.estimator.unwrap_or_else(|| self.rarity.estimator(&x.rarity()));
        let Some(ranked) = self.grouped.as_ref().map_or(Some(y), |of| of.features.as_ref()) else {
            return Ok(None);
        };
        let draws = (scheme, options.seed, stopping);
        let found = y.test_sparse(&x, estimator, (ranked, self.spectrum.as_ref()), draws)?;
        let found = found.inspect(|_| Route::SparseColumn.taken());
        Ok(found.map(|(observed, log_pvalue)| self.screened(&observed, log_pvalue, x.kernel)))
    }

    pub fn test(&self, column: Matrix<'_>, given: &Kernel) -> Result<Screened> {
        let Self { scheme, stopping, ref options, .. } = *self;
        let x = Prepared::new(&Variable::Samples(column, given), scheme)?;
        let kernel = x.kernel.expect("samples have a kernel");
        if let Some(reason) = x.untestable {
            return Ok(Screened::skipped(reason, kernel, column.rows));
        }
        let estimator =
            options.estimator.unwrap_or_else(|| self.rarity.estimator(&Rarity::of(&x.gram)));
        let test =
            PairTest { options, scheme, estimator, stopping, y_spectrum: self.spectrum.as_ref() };
        let within =
            self.grouped.as_ref().map(|y| y.log_pvalue(column, given, &test)).transpose()?;
        if let Some((observed, own)) = self.by_waves(&x.gram, &kernel, estimator)?
            && let Some(log_pvalue) = within.or(own)
        {
            return Ok(self.screened(&observed, log_pvalue, kernel));
        }
        // The test itself chooses between the lattice of a column and its factor.
        let has_lattice =
            self.needs_no_draws() && self.y.rank().is_some() && Lattice::suits(&x.gram);
        let (x, y) = match (has_lattice, self.long_column.clone()) {
            (true, y) => (Reduced::new(x.gram), y.map_or_else(|| self.y.clone(), Reduced::new)),
            (false, _) => (with_factor(x.gram, options.factor_seeds()[0])?, self.y.clone()),
        };
        let error = x.error.max(y.error);
        let found = if within.is_some() { test.statistic([x, y])? } else { test.run([x, y])? };
        Ok(Screened {
            statistic: found.statistic,
            cka: found.cka,
            log_pvalue: within.unwrap_or(found.log_pvalue),
            estimator,
            error: found.errors.into_iter().flatten().fold(error, f64::max),
            kernel,
            n_samples: column.rows,
            skipped: None,
        })
    }

    /// Whether most p-values come from elsewhere than draws of the statistic.
    fn needs_no_draws(&self) -> bool {
        self.spectrum.is_some() || self.grouped.is_some()
    }

    /// The statistic of an RBF column `x` of moderate range and, where the spectral null is valid, the
    /// logarithm of its p-value.
    fn by_waves(
        &self,
        x: &Gram<'_>,
        kernel: &Kernel,
        estimator: Estimator,
    ) -> Result<Option<(Observed, Option<f64>)>> {
        let pays = |y: &&FeatureOutcome| {
            self.needs_no_draws() && !(self.y.classes().is_some() && y.rank() > MAX_CLASSES)
        };
        let Some(y) = self.features.as_ref().filter(pays) else { return Ok(None) };
        let Some(features) = ColumnFeatures::of_rbf(x, kernel)? else { return Ok(None) };
        let Some(mut found) = y.statistic(&features, None, estimator)? else { return Ok(None) };
        Route::Waves.taken();
        let log_pvalue = match &self.spectrum {
            Some(of_y) => y.by_spectra(&mut found, x, of_y)?,
            None => None,
        };
        Ok(Some((found.observed, log_pvalue)))
    }

    fn screened(&self, observed: &Observed, log_pvalue: f64, kernel: Kernel) -> Screened {
        Screened {
            statistic: observed.statistic,
            cka: observed.cka(),
            log_pvalue,
            estimator: if observed.unbiased { Estimator::Unbiased } else { Estimator::Biased },
            error: self.y.error,
            kernel,
            n_samples: self.scheme.n(),
            skipped: None,
        }
    }
}
