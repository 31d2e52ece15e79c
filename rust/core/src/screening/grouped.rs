//! The p-value of one column, where rows are shuffled within groups.

use std::sync::Arc;

use super::factored::{for_null, outcome_with_factor, with_factor};
use crate::error::Result;
use crate::estimator::Estimator;
use crate::independence::column::{ColumnFeatures, FeatureOutcome};
use crate::independence::{PairTest, drawn_together};
use crate::kernel::Kernel;
use crate::matrix::Matrix;
use crate::resample::Groups;
use crate::variable::{RowCopy, Variable};

pub(super) struct GroupedOutcome<'s> {
    y: Variable<'s>,
    groups: Arc<Groups>,
    /// The features of y less the means of their groups. They are approximate unless y has an exact factor.
    pub features: Option<FeatureOutcome>,
}

impl<'s> GroupedOutcome<'s> {
    pub fn new(y: &Variable<'s>, groups: Arc<Groups>, seed: u64) -> Result<Self> {
        let mut copy = RowCopy::default();
        let gram = drawn_together(y, &groups, &mut copy)?.resolve()?.0;
        let factored = for_null(gram, seed, |gram| outcome_with_factor(gram, seed, true))?;
        let features = FeatureOutcome::new(&factored.gram()?, Some(&groups))?;
        Ok(Self { y: y.clone(), groups, features })
    }

    /// By the spectral null where that is valid, and else by the permutations of `test`.
    pub fn log_pvalue(
        &self,
        column: Matrix<'_>,
        kernel: &Kernel,
        test: &PairTest<'_>,
    ) -> Result<f64> {
        let x = Variable::Samples(column, kernel);
        let Some(y) = &self.features else {
            return Ok(test.within([&x, &self.y], &self.groups)?.log_pvalue);
        };
        let (mut copy, seed) = (RowCopy::default(), test.options.factor_seeds()[0]);
        let (gram, kernel) = drawn_together(&x, &self.groups, &mut copy)?.resolve()?;
        let features = match ColumnFeatures::of_rbf(&gram, &kernel.expect("samples have one"))? {
            Some(waves) => Some(waves),
            None => ColumnFeatures::of_factor(
                &for_null(gram, seed, |gram| with_factor(gram, seed))?.gram()?,
            )?,
        };
        if let Some(features) = &features
            && let Some(found) = y.statistic(features, None, Estimator::Biased)?
            && let Some(log_pvalue) = y.within_groups(&found)?
        {
            return Ok(log_pvalue);
        }
        Ok(test.within([&x, &Variable::Gram(y.gram()?)], &self.groups)?.log_pvalue)
    }
}
