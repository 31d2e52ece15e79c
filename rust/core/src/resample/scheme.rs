//! What a way of resampling must say about itself.

use std::sync::Arc;

use super::strata::{Groups, Strata};
use crate::error::Result;
use crate::labels::Labels;
use crate::matrix::Matrix;
use crate::random::{Stream, stream};

/// One draw of one resampler.
#[derive(Clone, Copy)]
pub(crate) struct Draw {
    pub seed: u64,
    pub number: usize,
}

impl Draw {
    /// Its own random numbers.
    pub fn stream(self) -> Stream {
        stream(self.seed, self.number as u64)
    }
}

/// What the draws of a scheme move.
#[derive(Clone, Copy)]
pub(crate) enum Moves<'s> {
    /// Single rows.
    Rows,
    /// All rows together, round a circle. There are n - 1 draws, and none repeats another.
    Shifts,
    /// The sums of these clusters. Such a scheme has no order of the rows to give.
    Clusters(&'s Labels),
}

/// What a scheme may ask about a variable that is not constant.
pub(crate) struct RowValues<'v> {
    /// Whether its kernel cannot tell two rows apart.
    pub are_equal: &'v dyn Fn(usize, usize) -> bool,
    /// Its classes, if they have no order.
    pub categories: Option<&'v Labels>,
    /// Its samples, if its kernel is computed from them.
    pub samples: Option<Matrix<'v>>,
}

/// Why the draws of a test could show no dependence of a variable, in the words of their scheme.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blindness {
    /// A phrase that follows the variable's name.
    pub reason: &'static str,
    /// What to do instead.
    pub advice: &'static str,
}

/// A group of permutations of the rows, under which the null hypothesis is invariant.
///
/// No method that describes it has a default, so a new scheme must decide which shortcuts are valid for it.
pub(crate) trait Scheme: Sync {
    /// The number of rows.
    fn n(&self) -> usize;

    fn moves(&self) -> Moves<'_>;

    /// Rearranges `values`, one for each row, by a permutation drawn uniformly from the group. The
    /// permutation must depend on `draw` alone.
    fn shuffle(&self, draw: Draw, values: &mut [usize]);

    /// Whether the spectral null may stand in for the draws. It assumes that all n! orders are equally
    /// likely.
    fn allows_spectral_null(&self) -> bool;

    /// The sets of rows within which all orders are equally likely, if that describes it. `None` is
    /// always valid, and only makes screens slower.
    fn strata(&self) -> Option<Strata>;

    /// The strata, if there are several.
    fn groups(&self) -> Option<Arc<Groups>> {
        match self.strata()? {
            Strata::Groups(groups) if groups.members.len() > 1 => Some(groups),
            _ => None,
        }
    }

    /// The same scheme for a subset of the rows, which ascend, as when missing values are omitted.
    fn select(&self, rows: &[usize]) -> Result<Box<dyn Scheme>>;

    /// Fails if the draws differ so little from the data that no p-value could be small.
    fn ensure_enough_orders(&self) -> Result<()>;

    /// Why the draws change a variable too little to show its dependence, if they do. A test refuses it.
    fn blindness(&self, values: &RowValues<'_>) -> Option<Blindness>;
}
