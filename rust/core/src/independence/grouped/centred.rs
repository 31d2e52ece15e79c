//! Kernel matrices whose features are about the means of their groups.
//!
//! With Q for that centring, ‖W‖² is the inner product of QKQ and L, so one side is enough.

use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::exec::checkpoint_at;
use crate::features::Rows;
use crate::gram::Gram;
use crate::independence::options::{Method, Null, TestOptions};
use crate::independence::permuted::PermutedHsic;
use crate::independence::plan::TestPlan;
use crate::labels::Labels;
use crate::lowrank::Reduced;
use crate::resample::Scheme;
use crate::scalar::times_power_of_two;

/// QKQ.
pub(crate) enum AboutGroups {
    /// With the power of two by which their products are to be multiplied.
    Features(Rows, i32),
    Entries(Rows),
}

impl AboutGroups {
    /// From the factor of `gram` or, if it has none, from all its entries.
    pub fn new(gram: &Gram<'_>, groups: &Labels) -> Result<Self> {
        if let Some(factor) = gram.factor() {
            let mut rows = factor.to_rows()?;
            rows.subtract_means(groups)?;
            return Ok(Self::Features(rows, gram.exponent()));
        }
        let (n, (gram, power)) = (gram.n(), gram.clone().standardised());
        let mut rows = Rows { values: gram.submatrix(&Vec::from_iter(0..n))?, width: n };
        // The columns are centred by way of the transpose, and the mean of both is exactly symmetric.
        rows.subtract_means(groups)?;
        mirror(&mut rows, |upper, lower| (lower, upper))?;
        rows.subtract_means(groups)?;
        mirror(&mut rows, |upper, lower| [times_power_of_two(upper + lower, power - 1); 2].into())?;
        Ok(Self::Entries(rows))
    }

    pub fn gram(&self) -> Result<Gram<'_>> {
        match self {
            Self::Features(rows, exponent) => Gram::of_factor(rows.matrix(), *exponent),
            Self::Entries(rows) => Gram::dense(rows.matrix()),
        }
    }
}

/// Replaces each entry of a square matrix, and its mirror image, by `pair` of the two.
fn mirror(rows: &mut Rows, pair: impl Fn(f64, f64) -> (f64, f64)) -> Result<()> {
    let Rows { values, width: n } = rows;
    for row in 0..*n {
        checkpoint_at(row)?;
        for (upper, lower) in (row..*n).map(|col| (row * *n + col, col * *n + row)) {
            (values[upper], values[lower]) = pair(values[upper], values[lower]);
        }
    }
    Ok(())
}

/// Calls `work` with ‖W‖² of the variables of `plan`, and with that as a statistic of the draws of a
/// `scheme` that has groups. `partial` is as for [`PermutedHsic::new`].
pub(crate) fn with_draws<R>(
    plan: &TestPlan<'_>,
    options: &TestOptions<'_>,
    scheme: &dyn Scheme,
    partial: bool,
    work: impl FnOnce(&Observed, PermutedHsic<'_>) -> Result<R>,
) -> Result<R> {
    let (groups, whole) = (scheme.groups().expect("it has groups"), plan.grams()?);
    let side = plan.side_to_centre();
    let centred = AboutGroups::new(&whole[side], &groups.labels)?;
    let mut pair = whole.clone();
    pair[side] = centred.gram()?.named(whole[side].name);
    let options = &options.method(Method::Exact).ranks([None; 2]);
    let plan = TestPlan::new(pair.map(Reduced::new), options, Null::Permutation)?;
    let grams = plan.grams()?;
    let (observed, tiles) = plan.observe(&grams, Estimator::Biased)?;
    work(&observed, PermutedHsic::new(&plan, options, &grams, &observed, tiles, scheme, partial)?)
}
