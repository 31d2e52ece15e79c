//! The test of rows that are shuffled within groups.
//!
//! HSIC is ‖M + W‖², where M is the cross-covariance of the groups' mean features, and W is that of the
//! rows about those means. Shuffles move W alone, so beside a large M they would show only a W that
//! points the same way. The draws are therefore ranked by ‖W‖². No shuffle changes a step below, so
//! the p-value stays exact.
//!
//! | file | job |
//! |---|---|
//! | `offsets` | moves the groups of a column together, so that its bandwidth suits what varies within them |
//! | `centred` | takes the groups' means out of a kernel's features |
//! | `table` | does without features, where both variables are classes |

mod centred;
mod offsets;
mod table;

use super::adaptive::{self, Ladder};
use super::options::Null;
use super::pair::{PairTest, TestResult};
use super::plan::{TestPlan, for_rereading};
use super::prepared::Prepared;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::gram::Factor;
use crate::lowrank::Reduced;
use crate::resample::Groups;
use crate::route::Route;
use crate::variable::{RowCopy, Variable};
pub(super) use centred::{AboutGroups, with_draws};
pub(crate) use offsets::drawn_together;
use table::GroupedTable;

impl PairTest<'_> {
    /// The test of ‖W‖², for variables that are known to be testable. It has `kernels` only if adaptive.
    pub fn within(&self, [x, y]: [&Variable<'_>; 2], groups: &Groups) -> Result<TestResult> {
        let Self { options, scheme, stopping, .. } = *self;
        let [of_x, of_y] = &mut <[RowCopy; 2]>::default();
        let (x, y) = (drawn_together(x, groups, of_x)?, drawn_together(y, groups, of_y)?);
        let (x, y) = (Prepared::new(&x, scheme)?, Prepared::new(&y, scheme)?);
        if let [Some(Factor::Classes(k)), Some(Factor::Classes(l))] =
            [&x, &y].map(|of| of.gram.factor())
            && Route::ContingencyPermutations.take_if(true)
        {
            let plan = self.plan_statistic([&x, &y].map(|of| Reduced::new(of.gram.clone())))?;
            let observed = plan.observe(&plan.grams()?, Estimator::Biased)?.0;
            return self.by_permutations(
                &plan,
                &observed,
                &GroupedTable::new([k, l], groups, &observed)?,
            );
        }
        if options.is_adaptive() {
            let ladders = Ladder::of_both([x, y], options)?;
            return Ok(adaptive::test(&ladders, scheme, Estimator::Biased, options)?.result);
        }
        let grams = [for_rereading(x.gram, options)?, for_rereading(y.gram, options)?];
        let plan = TestPlan::new(grams.map(Reduced::new), options, Null::Permutation)?
            .with_side_to_centre(options)?;
        with_draws(&plan, options, scheme, stopping.is_sequential(), |observed, hsic| {
            self.by_permutations(&plan, observed, &hsic.only_ranked(!stopping.is_sequential()))
        })
    }
}
