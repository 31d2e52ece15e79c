//! Testing many columns against one outcome.

mod correction;

pub use correction::Correction;

use crate::alignment::{Observed, Operand, ensure_pair};
use crate::error::{Error, Result, ensure_equal};
use crate::exec::{Job, checkpoint};
use crate::gram::Gram;
use crate::independence::{
    Null, Permutations, Plan, Shuffled, Spectrum, TestOptions, check_operand, check_options,
    spectral_outcome,
};
use crate::kernel::Kernel;
use crate::labels::Labels;
use crate::lowrank::{MAX_EXACT_RANK, NystromOptions, Reduced};
use crate::matrix::{Matrix, nth_block};
use crate::memory::ensure_fits;
use crate::random::derive_seed;
use crate::scalar::Precision;

/// Permuting stops at this many statistics as large as the observed one (Besag and Clifford 1991).
/// The p-value then has a relative error of about a fifth, however small it is.
const EXCEEDANCES: usize = 25;
/// Bounds on the most permutations that a column gets.
const PERMUTATIONS: std::ops::RangeInclusive<f64> = 9999.0..=1e7;
/// Neighbouring columns of a row-major matrix share cache lines.
const TASK_COLUMNS: usize = 4;

/// The settings of [`hsic_screen`].
#[derive(Debug, Clone, PartialEq)]
pub struct ScreenOptions<'a> {
    /// The smallest p-value that permutations must be able to reach: see [`Correction::resolution`].
    pub resolution: f64,
    /// Permute within these groups only.
    pub groups: Option<&'a Labels>,
    /// One seed gives one result, which for each column does not depend on the other columns.
    pub seed: u64,
}

/// The test of one column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Screened {
    /// Unbiased HSIC.
    pub statistic: f64,
    /// Unbiased CKA; 0 where it would be 0/0.
    pub cka: f64,
    /// The natural logarithm of the p-value, which stays finite where the p-value underflows.
    pub log_pvalue: f64,
}

/// Tests each column of `x`, with its own one of `kernels`, for independence of `y`.
///
/// P-values come from the spectral null where it is valid, and else from as many permutations as
/// their size calls for.
///
/// ```
/// use kernalign::{Bandwidth, Gram, Kernel, Labels, Matrix, ScreenOptions, hsic_screen};
///
/// // The first column follows the classes, and the second does not.
/// let values: Vec<f64> = (0..200).flat_map(|row| [f64::from(row), f64::from(row % 2)]).collect();
/// let y = Gram::delta(Labels::new((0..200).map(|row| row < 100)))?;
/// let kernels = [&Kernel::Rbf(Bandwidth::Median), &Kernel::Delta];
/// let options = ScreenOptions { resolution: 1e-4, groups: None, seed: 0 };
/// let columns = hsic_screen(Matrix::row_major(&values, 200, 2)?, &kernels, &y, &options)?;
/// assert!(columns[0].log_pvalue < -20.0 && columns[1].log_pvalue > -1.0);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_screen<'a>(
    x: Matrix<'_>,
    kernels: &[&Kernel],
    y: impl Operand<'a>,
    options: &ScreenOptions<'_>,
) -> Result<Vec<Screened>> {
    ensure_equal(x.cols, kernels.len(), || format!("each column of {} needs a kernel", x.name))?;
    if !(options.resolution > 0.0 && options.resolution < 1.0) {
        return Err(Error::InvalidInput("the resolution must lie between 0 and 1".into()));
    }
    x.ensure_finite()?;
    let y = y.into().into_owned().in_precision(Precision::Double);
    let limit =
        (2.0 / options.resolution).clamp(*PERMUTATIONS.start(), *PERMUTATIONS.end()) as usize;
    // The route is chosen for the few hundred permutations that most columns need.
    let test = TestOptions {
        kept: [false, true],
        permutations: 255,
        groups: options.groups,
        seed: options.seed,
        ..TestOptions::default()
    };
    ensure_pair(&Gram::samples(x.block(0..x.rows, 0..1), &Kernel::Linear)?, &y, true)?;
    check_options(x.rows, &test)?;
    check_operand(&y)?;

    let mut reduced = Reduced::new(y);
    if !reduced.try_exact(Some(MAX_EXACT_RANK))? && x.rows > Plan::MAX_AUTO_ROWS {
        reduced.approximate_by_nystrom(
            NystromOptions::default_rank(x.rows),
            derive_seed(options.seed, 1),
        )?;
    }
    let y = reduced.gram()?;
    let spectrum = if options.groups.is_none() { Spectrum::prepared(&y)? } else { None };
    let screen = Screen {
        y,
        spectrum,
        permutations: Permutations::new(x.rows, options.groups, options.seed),
        limit,
        test,
    };

    let cycles = x.cols as f64 * (3e5 + 500.0 * x.rows as f64);
    let parts = Job { tasks: x.cols.div_ceil(TASK_COLUMNS), cycles }.collect(
        |values: &mut Vec<f64>, task| {
            let test = |col: usize| {
                ensure_fits::<f64>(x.rows, 4)?;
                values.clear();
                values.extend((0..x.rows).map(|row| x.get(row, col)));
                let name = format!("column {col} of {}", x.name);
                screen.column(Gram::samples(
                    Matrix::row_major(values, x.rows, 1)?.named(&name),
                    kernels[col],
                )?)
            };
            nth_block(task, TASK_COLUMNS, x.cols).map(test).collect::<Result<Vec<_>>>()
        },
    )?;
    Ok(parts.concat())
}

/// All that the columns share.
struct Screen<'s> {
    y: Gram<'s>,
    /// `None` if the spectral null cannot be valid for any column.
    spectrum: Option<Spectrum>,
    permutations: Permutations,
    /// The most permutations for one column.
    limit: usize,
    test: TestOptions<'s>,
}

impl Screen<'_> {
    fn column(&self, x: Gram<'_>) -> Result<Screened> {
        checkpoint()?;
        let mut reduced = Reduced::new(x);
        reduced.try_exact(Some(MAX_EXACT_RANK))?;
        let grams = [reduced.gram()?, self.y.clone()];
        if let Some(spectrum) = &self.spectrum {
            let plan = Plan::new(grams.clone(), &self.test, Null::Spectral)?;
            if let (observed, Some(log_pvalue)) = spectral_outcome(&plan, true, Some(spectrum))? {
                return Ok(Screened::new(&observed, log_pvalue));
            }
        }
        let plan = Plan::new(grams, &self.test, Null::Permutation)?;
        let grams = plan.grams()?;
        let mut shuffled = Shuffled::new(&plan, &grams, &self.test, true)?;
        let pvalue = self.sequential_pvalue(&mut shuffled)?;
        Ok(Screened::new(&shuffled.observed, pvalue.ln()))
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

impl Screened {
    fn new(observed: &Observed, log_pvalue: f64) -> Self {
        let cka = if observed.scale() > 0.0 {
            (observed.cross / observed.scale()).clamp(-1.0, 1.0)
        } else {
            0.0
        };
        Self { statistic: observed.statistic, cka, log_pvalue }
    }
}
