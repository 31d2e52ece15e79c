//! The draws of each pair of rungs in turn, by the engine that a test of that pair alone would take.

use super::draws::{Draws, Strength};
use super::ladder::Ladder;
use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::exec::Progress;
use crate::independence::grouped::with_draws;
use crate::independence::options::{Method, Null, TestOptions};
use crate::independence::permuted::PermutedHsic;
use crate::independence::plan::{TestPlan, for_rereading};
use crate::lowrank::Reduced;
use crate::memory::try_zeros;
use crate::resample::{PermutedStatistic, Resampler};

pub(super) fn draws(
    [x, y]: &[Ladder<'_>; 2],
    estimator: Estimator,
    options: &TestOptions<'_>,
    resampler: &Resampler<'_>,
    count: usize,
) -> Result<Draws> {
    let (pairs, options) = (x.rungs.len() * y.rungs.len(), &options.method(Method::Exact));
    let (mut values, mut sums) = (try_zeros(count, pairs)?, try_zeros(count, 1)?);
    let (mut units, mut strengths) = (vec![0.0; pairs], Vec::new());
    let (progress, scheme) = (Progress::begin(), resampler.scheme);
    // The narrowest kernels come first, since they are the likeliest to be refused.
    for pair in (0..pairs).rev() {
        progress.report(pairs - 1 - pair, pairs);
        let rungs = [&x.rungs[pair / y.rungs.len()], &y.rungs[pair % y.rungs.len()]];
        let [k, l] = rungs.map(|rung| for_rereading(rung.gram.clone(), options));
        let plan = TestPlan::new([k?, l?].map(Reduced::new), options, Null::Permutation)?;
        let mut record = |observed: &Observed, hsic: PermutedHsic<'_>| {
            strengths.insert(0, Strength::from(observed));
            if observed.scale() > 0.0 {
                hsic.fill(resampler, 0, &mut sums)?;
                for (value, sum) in values[pair..].iter_mut().step_by(pairs).zip(&sums) {
                    *value = (sum - sums[0]) / observed.scale();
                }
                units[pair] = observed.statistic_with(observed.scale()) - observed.statistic;
            }
            Ok(())
        };
        if scheme.groups().is_some() {
            with_draws(&plan.with_side_to_centre(options)?, options, scheme, false, record)?;
        } else {
            let grams = plan.grams()?;
            let (observed, centred) = plan.observe(&grams, estimator)?;
            let hsic =
                PermutedHsic::new(&plan, options, &grams, &observed, centred, scheme, false)?;
            record(&observed, hsic)?;
        }
    }
    Ok(Draws { values, units, strengths })
}
