//! Permutation tests, apart from any statistic.
//!
//! A [`Scheme`] says which rearrangements of the rows leave the data's distribution unchanged under
//! the null hypothesis. A [`Resampler`] joins one to a seed, and is the only source of row orders. A
//! [`PermutedStatistic`] gives a value for each order, and [`p_value`] ranks the observed value among
//! those.
//!
//! - To add a way of resampling, implement [`Scheme`] in a new file here, as `within_groups.rs` does,
//!   and give it a variant of [`Resampling`] and an arm in [`Resampling::scheme`].
//! - To add a statistic, implement [`PermutedStatistic`] beside the test that uses it, and call
//!   [`p_value`]. `tests.rs` has a small example of each.

mod all_rows;
mod clusters;
mod p_value;
mod resampler;
mod scheme;
mod shifts;
mod strata;
mod within_groups;

use crate::error::{Error, Result};
use crate::labels::Labels;
use crate::memory::ensure_fits;
use all_rows::AllRows;
use clusters::Clusters;
pub(crate) use p_value::{EXCEEDANCES, PValue, PermutedStatistic, Stopping, p_value};
pub(crate) use resampler::{OrderBuffer, Resampler, fill_each};
pub use scheme::Blindness;
pub(crate) use scheme::{Moves, RowValues, Scheme};
use shifts::Shifts;
pub(crate) use strata::{Groups, PartialDraws, Strata};
pub(crate) use within_groups::CONSTANT_WITHIN_GROUPS;
use within_groups::WithinGroups;

/// Which rows a test may exchange.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Resampling<'a> {
    /// Any two: the rows are independent draws from one distribution.
    #[default]
    AllRows,
    /// Only rows with the same label, so that the test is conditional on the groups.
    WithinGroups(&'a Labels),
    /// None: whole clusters, of any sizes, are the independent units. The test looks for dependence
    /// between their means and within them.
    ///
    /// ```
    /// use kernalign::independence::{Resampling, TestOptions, hsic_test};
    /// use kernalign::{Labels, Matrix};
    ///
    /// // Twelve subjects have 20 rows each, and differ by chance.
    /// let subjects = Labels::new((0..240).map(|row| row / 20));
    /// let dose: Vec<f64> = (0..240).map(|row| f64::from(row / 120)).collect();
    /// let level: Vec<f64> = (0..240).map(|row| f64::from(row / 20 * 5 % 12) + 0.5).collect();
    /// let (x, y) = (Matrix::row_major(&dose, 240, 1)?, Matrix::row_major(&level, 240, 1)?);
    /// let options = TestOptions::default().resampling(Resampling::Clusters(&subjects));
    /// assert!(hsic_test(x, y, &options)?.pvalue > 0.05);
    /// assert!(hsic_test(y, y, &options)?.pvalue < 0.01);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    Clusters(&'a Labels),
    /// None: the rows are stationary series in time order, and y is shifted round a circle. No shift
    /// is drawn twice, so n rows have at most n - 1 draws.
    ///
    /// ```
    /// use kernalign::independence::{Resampling, TestOptions, hsic_test};
    /// use kernalign::Matrix;
    ///
    /// let chirp: Vec<f64> = (0..200).map(|t| (f64::from(t * t) / 300.0).sin()).collect();
    /// let x = Matrix::row_major(&chirp, 200, 1)?;
    /// let options = TestOptions::default().resampling(Resampling::Series);
    /// assert_eq!(hsic_test(x, x, &options)?.pvalue, 1.0 / 200.0);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    Series,
}

impl Resampling<'_> {
    /// The scheme for `n` rows.
    pub(crate) fn scheme(self, n: usize) -> Result<Box<dyn Scheme>> {
        // Room for the scheme's own tables, and for a test's labels or row scales.
        ensure_fits::<usize>(n, 12)?;
        self.unchecked_scheme(n)
    }

    fn unchecked_scheme(self, n: usize) -> Result<Box<dyn Scheme>> {
        Ok(match self {
            Self::AllRows => Box::new(AllRows { n }),
            Self::WithinGroups(groups) => Box::new(WithinGroups::new(groups.clone(), n)?),
            Self::Clusters(clusters) => Box::new(Clusters::new(clusters.clone(), n)?),
            Self::Series => Box::new(Shifts { n, gaps: 0 }),
        })
    }

    /// What its scheme for `n` rows says. They need not fit in memory, unless they have labels.
    pub(crate) fn allows_spectral_null(self, n: usize) -> Result<bool> {
        Ok(self.unchecked_scheme(n)?.allows_spectral_null())
    }

    /// The permutation of `n` rows behind entry `index` of a test's null distribution: row i of x
    /// meets row `order[i]` of y. It fails for clusters, whose test moves no rows.
    ///
    /// ```
    /// use kernalign::independence::Resampling;
    /// use kernalign::Labels;
    ///
    /// let groups = Labels::new(["a", "a", "a", "b"]);
    /// assert_eq!(Resampling::WithinGroups(&groups).order(4, 7, 0)?[3], 3);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    pub fn order(self, n: usize, seed: u64, index: usize) -> Result<Vec<usize>> {
        if let Self::Clusters(_) = self {
            return Err(Error::InvalidInput(
                "a test of clusters draws no order of the rows".into(),
            ));
        }
        let mut order = Vec::new();
        Resampler::new(&*self.scheme(n)?, seed).draw(index.saturating_add(1), &mut order);
        Ok(order)
    }
}

#[cfg(test)]
mod tests;
