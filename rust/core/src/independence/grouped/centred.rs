//! Kernel matrices whose features are about the means of their groups.
//!
//! With Q for that centring, ‖W‖² is the inner product of QKQ and L, so one side is enough.

use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::features::Rows;
use crate::gram::Gram;
use crate::independence::options::{Method, Null, TestOptions};
use crate::independence::permuted::PermutedHsic;
use crate::independence::plan::TestPlan;
use crate::labels::Labels;
use crate::linalg::mirror_upper;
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
        rows.subtract_means(groups)?;
        // The same along each row.
        for row in rows.values.chunks_exact_mut(n) {
            let mut line = Rows { values: row.to_vec(), width: 1 };
            line.subtract_means(groups)?;
            row.iter_mut()
                .zip(line.values)
                .for_each(|(entry, own)| *entry = times_power_of_two(own, power));
        }
        mirror_upper(&mut rows.values, n, n);
        Ok(Self::Entries(rows))
    }

    pub fn gram(&self) -> Result<Gram<'_>> {
        match self {
            Self::Features(rows, exponent) => Gram::of_factor(rows.matrix(), *exponent),
            Self::Entries(rows) => Gram::dense(rows.matrix()),
        }
    }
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
