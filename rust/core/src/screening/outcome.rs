//! The outcome of a screen, prepared once, and the test of one column against it.

use super::{ScreenOptions, Screened};
use crate::alignment::Observed;
use crate::error::Result;
use crate::gram::Gram;
use crate::independence::{
    Null, POOR_FACTOR, Permutations, Plan, Rarity, Shuffled, Spectrum, TestOptions, Untestable,
    spectral_outcome,
};
use crate::kernel::Kernel;
use crate::lowrank::{MAX_EXACT_RANK, NystromOptions, Reduced};
use crate::matrix::Matrix;
use crate::random::derive_seed;
use crate::variable::Variable;

/// Permuting stops at this many statistics as large as the observed one (Besag and Clifford 1991).
/// The p-value then has a relative error of about a fifth, however small it is.
const EXCEEDANCES: usize = 25;
/// Bounds on the most permutations that a column gets.
const PERMUTATIONS: std::ops::RangeInclusive<f64> = 9999.0..=1e7;
/// An outcome that the usual rank approximates poorly gets up to this rank, and this many values.
const WIDE_RANK: usize = 1024;
const MAX_WIDE_VALUES: usize = 1 << 27;

impl<'a> ScreenOptions<'a> {
    pub(super) fn for_tests(&self) -> TestOptions<'a> {
        let Self { unbiased, groups, seed, .. } = *self;
        // The route is chosen for the few hundred permutations that most columns need.
        let permutations = Some(255);
        TestOptions { kept: [true; 2], permutations, unbiased, groups, seed, ..Default::default() }
    }
}

/// All that the columns share.
pub(super) struct Outcome<'s> {
    y: Reduced<'s>,
    rarity: Rarity,
    /// Whether any column may get the spectral null, and the outcome's spectrum if it is known.
    spectral: bool,
    spectrum: Option<Spectrum>,
    permutations: Permutations,
    /// The most permutations for one column.
    limit: usize,
    test: TestOptions<'s>,
}

impl<'s> Outcome<'s> {
    /// A variable with a factor, unless it has no exact one and few rows. `side` is 0 for a column and 1
    /// for the outcome.
    pub fn reduce<'g>(gram: Gram<'g>, seed: u64, side: u64) -> Result<Reduced<'g>> {
        let (n, seed, mut reduced) = (gram.n(), derive_seed(seed, side), Reduced::new(gram));
        if !reduced.try_exact(Some(MAX_EXACT_RANK))? && n > Plan::SMALL_ROWS {
            let (usual, wide) =
                (NystromOptions::default_rank(n), WIDE_RANK.min(MAX_WIDE_VALUES / n));
            reduced.approximate_by_nystrom(usual, seed)?;
            if side == 1 && reduced.error > POOR_FACTOR && wide > usual {
                reduced.approximate_by_nystrom(wide, seed)?;
            }
        }
        Ok(reduced)
    }

    /// For one column.
    pub fn alone(y: &'s Reduced<'_>, options: &ScreenOptions<'s>) -> Result<Self> {
        let most = (2.0 / options.resolution).clamp(*PERMUTATIONS.start(), *PERMUTATIONS.end());
        Ok(Self {
            y: y.clone(),
            rarity: Rarity::of(&y.original),
            spectral: options.groups.is_none(),
            spectrum: None,
            permutations: Permutations::new(y.original.n(), options.groups, options.seed),
            limit: most as usize,
            test: options.for_tests(),
        })
    }

    /// For many columns, with what each would find out about it found once.
    pub fn shared(y: &'s Reduced<'_>, options: &ScreenOptions<'s>) -> Result<Self> {
        let (gram, mut outcome) = (y.gram()?, Self::alone(y, options)?);
        if outcome.spectral {
            outcome.spectrum = Spectrum::prepared(&gram, y.classes().unwrap_or(&gram))?;
            outcome.spectral = outcome.spectrum.is_some();
        }
        outcome.y = Reduced::new(gram);
        outcome.y.error = y.error;
        Ok(outcome)
    }

    pub fn test(&self, column: Matrix<'_>, kernel: &Kernel) -> Result<Screened> {
        let (gram, used) = Variable::Samples(column, kernel).resolve()?;
        let kernel = used.expect("samples have a kernel");
        if let Some(reason) = Untestable::of(&gram, Some(&kernel), self.test.groups)? {
            return Ok(Screened::skipped(reason, kernel, column.rows));
        }
        let unbiased = self
            .test
            .unbiased
            .unwrap_or_else(|| self.rarity.allows_unbiased_with(&Rarity::of(&gram)));
        let sides = [Self::reduce(gram, self.test.seed, 0)?, self.y.clone()];
        let error = sides[0].error.max(sides[1].error);
        let (observed, log_pvalue) = self.log_pvalue(sides, unbiased)?;
        Ok(Screened {
            statistic: observed.statistic,
            cka: observed.cka(),
            log_pvalue,
            unbiased,
            error,
            kernel,
            n_samples: column.rows,
            skipped: None,
        })
    }

    fn log_pvalue(&self, sides: [Reduced<'_>; 2], unbiased: bool) -> Result<(Observed, f64)> {
        let test = TestOptions { unbiased: Some(unbiased), ..self.test };
        if self.spectral {
            let plan = Plan::new(sides.clone(), &test, Null::Spectral)?;
            let found = spectral_outcome(&plan, unbiased, self.spectrum.as_ref())?;
            if let (observed, Some(log_pvalue)) = found {
                return Ok((observed, log_pvalue));
            }
        }
        let plan = Plan::new(sides, &test, Null::Permutation)?;
        let grams = plan.grams()?;
        let mut shuffled = Shuffled::new(&plan, &grams, &test, true)?;
        let pvalue = self.sequential_pvalue(&mut shuffled)?;
        Ok((shuffled.observed, pvalue.ln()))
    }

    fn sequential_pvalue(&self, shuffled: &mut Shuffled<'_>) -> Result<f64> {
        let (mut drawn, mut reached) = (0, 0);
        while drawn < self.limit {
            let count = (drawn / 2).clamp(2 * EXCEEDANCES, 1 << 16).min(self.limit - drawn);
            for excess in shuffled.next_excesses(&self.permutations, count)? {
                drawn += 1;
                reached += usize::from(shuffled.reaches(excess));
                if reached == EXCEEDANCES {
                    return Ok(reached as f64 / drawn as f64);
                }
            }
        }
        Ok((1 + reached) as f64 / (1 + drawn) as f64)
    }
}
