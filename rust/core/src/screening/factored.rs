//! The factors that a screen gives its columns and its outcome.

use crate::error::{ErrorKind, Result};
use crate::gram::Gram;
use crate::independence::column::LatticeColumn;
use crate::independence::{POOR_FACTOR, SMALL_TEST_ROWS};
use crate::lattice::Lattice;
use crate::lowrank::{MAX_EXACT_RANK, NystromOptions, Reduced};
use crate::scalar::Precision;

/// An outcome that the usual rank approximates poorly gets up to this rank, and this many values.
const WIDE_RANK: usize = 1024;
const MAX_WIDE_VALUES: usize = 1 << 27;
/// Beyond this many features of the outcome, a column meets its lattice in less time.
pub(super) const MAX_NARROW_RANK: usize = 48;
/// Up to this many rows, even a wide factor of the outcome is soon found, and spares columns their lattice.
const MAX_FACTORED_ROWS: usize = 2048;
/// A matrix that is kept whole gets a factor of this rank for the null of shuffles within groups.
const NULL_RANK: usize = 128;

/// The matrix with an exact factor if it has one; else whole if it is small, or with a Nyström factor.
pub(super) fn with_factor(gram: Gram<'_>, seed: u64) -> Result<Reduced<'_>> {
    let (n, mut reduced) = (gram.n(), Reduced::new(gram));
    if !reduced.try_exact(Some(MAX_EXACT_RANK))? && n > SMALL_TEST_ROWS {
        reduced.approximate_by_nystrom(NystromOptions::default_rank(n), seed)?;
    }
    Ok(reduced)
}

/// [`with_factor`], but with a wider factor if that one is poor. A long column with long tails is left
/// to its lattice, unless it `meets_sparse` columns, whose tests read a few rows of its features.
pub(super) fn outcome_with_factor(
    gram: Gram<'_>,
    seed: u64,
    meets_sparse: bool,
) -> Result<Reduced<'_>> {
    let (n, mut y) = (gram.n(), Reduced::new(gram));
    if !meets_sparse
        && n > MAX_FACTORED_ROWS
        && Lattice::suits(&y.original)
        && (y.try_exact(Some(MAX_NARROW_RANK))? || LatticeColumn::new(&y.original)?.is_some())
    {
        return Ok(y);
    }
    let (mut y, wide) = (with_factor(y.original, seed)?, WIDE_RANK.min(MAX_WIDE_VALUES / n));
    if y.error > POOR_FACTOR && wide > NystromOptions::default_rank(n) {
        y.approximate_by_nystrom(wide, seed)?;
    }
    Ok(y)
}

/// The matrix with the narrowest factor that serves the null of shuffles within groups, if it has any.
pub(super) fn for_null<'g>(
    gram: Gram<'g>,
    seed: u64,
    wide: impl FnOnce(Gram<'g>) -> Result<Reduced<'g>>,
) -> Result<Reduced<'g>> {
    let mut reduced = Reduced::new(gram.in_precision(Precision::Double));
    if !reduced.try_narrow()? {
        reduced = wide(reduced.original)?;
    }
    if reduced.rank().is_none() {
        match reduced.approximate_by_nystrom(NULL_RANK, seed) {
            // An indefinite matrix has no factor, and is permuted.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {}
            other => other?,
        }
    }
    Ok(reduced)
}
