//! The test of one column, against an outcome that is prepared once.

use super::factored::{MAX_NARROW_RANK, with_factor};
use super::grouped::GroupedOutcome;
use super::options::ScreenOptions;
use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::independence::column::{ColumnFeatures, FeatureOutcome, LatticeColumn, SparseColumn};
use crate::independence::{Null, PairTest, Prepared, Rarity, Spectrum, TestOptions, Untestable};
use crate::kernel::Kernel;
use crate::lattice::{Lattice, Partner};
use crate::lowrank::Reduced;
use crate::matrix::Matrix;
use crate::resample::{Moves, Scheme, Stopping};
use crate::route::Route;
use crate::variable::Variable;

/// Beyond this many classes, their sums take less time than a product with their features.
const MAX_CLASSES: usize = 64;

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
    /// Its matrix and its lattice, where it is one column that has no narrow factor.
    long_column: Option<(Gram<'s>, LatticeColumn)>,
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
        options: &ScreenOptions<'s>,
    ) -> Result<Self> {
        let (stopping, seed, options) =
            (options.stopping(), options.outcome_seed(), options.for_column());
        let grouped = scheme
            .groups()
            .map(|groups| GroupedOutcome::new(variable, groups, seed))
            .transpose()?;
        let rarity = Rarity::of(&y.original);
        let is_wide = y.rank().is_none_or(|rank| rank > MAX_NARROW_RANK);
        let lattice = if is_wide { LatticeColumn::new(&y.original)? } else { None };
        let lattice = lattice.map(LatticeColumn::with_eigenvalues).transpose()?;
        let long_column = lattice.map(|lattice| (y.original.clone(), lattice));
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
        options: &ScreenOptions<'s>,
    ) -> Result<Self> {
        let (gram, mut outcome) =
            (y.gram()?, Self::for_one((variable, y.clone()), scheme, options)?);
        if Route::SharedSpectrum.take_if(scheme.allows_spectral_null()) {
            outcome.spectrum = match &outcome.long_column {
                Some((gram, lattice)) => Spectrum::complete_from(gram, gram, &lattice.own.sums)?,
                None => Spectrum::complete(&gram, y.classes().unwrap_or(&gram))?,
            };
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
        let found = match self.by_waves(&x.gram, &kernel, estimator)? {
            None => self.by_lattice(&x.gram, estimator)?,
            found => found,
        };
        if let Some((observed, own)) = found
            && let Some(log_pvalue) = within.or(own)
        {
            return Ok(self.screened(&observed, log_pvalue, kernel));
        }
        // The test itself chooses between the lattice of a column and its factor.
        let y = match &self.long_column {
            Some((gram, _)) if Lattice::suits(&x.gram) || !self.moves_rows() => {
                Reduced::new(gram.clone())
            }
            _ => self.y.clone(),
        };
        let has_lattice = Lattice::suits(&x.gram)
            && (y.rank().is_some() || self.long_column.is_some())
            && (self.needs_no_draws() || !self.moves_rows() || y.rank().is_none());
        let x = match has_lattice {
            true => Reduced::new(x.gram),
            false => with_factor(x.gram, options.factor_seeds()[0])?,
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

    fn moves_rows(&self) -> bool {
        matches!(self.scheme.moves(), Moves::Rows)
    }

    /// [`Self::by_waves`] for an RBF column of any range.
    fn by_lattice(
        &self,
        x: &Gram<'_>,
        estimator: Estimator,
    ) -> Result<Option<(Observed, Option<f64>)>> {
        let (partner, y) = match (&self.long_column, self.y.original.factor(), &self.features) {
            _ if !self.needs_no_draws() => return Ok(None),
            (Some((_, y)), ..) => (y.as_partner(), &y.own),
            (None, Some(factor), Some(y)) => (Partner::Factor(factor), y.own()),
            _ => return Ok(None),
        };
        let Some(mut column) = LatticeColumn::new(x)? else { return Ok(None) };
        let observed = column.own.against(y, column.product(partner)?, None, estimator);
        if !(observed.scale() > 0.0 && observed.statistic.is_finite()) {
            return Ok(None);
        }
        let Some(of_y) = &self.spectrum else { return Ok(Some((observed, None))) };
        column = column.with_eigenvalues()?;
        let log_pvalue = of_y.log_pvalue_against(x, [&column.own.sums, &y.sums], &observed)?;
        Ok(Some((observed, log_pvalue)))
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
