//! The factors that a screen gives its columns and its outcome.

use crate::error::{ErrorKind, Result};
use crate::gram::Gram;
use crate::independence::{POOR_FACTOR, SMALL_TEST_ROWS};
use crate::lowrank::{MAX_EXACT_RANK, NystromOptions, Reduced};

/// An outcome that the usual rank approximates poorly gets up to this rank, and this many values.
const WIDE_RANK: usize = 1024;
const MAX_WIDE_VALUES: usize = 1 << 27;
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

/// [`with_factor`], but with a wider factor if that one is poor.
pub(super) fn outcome_with_factor(gram: Gram<'_>, seed: u64) -> Result<Reduced<'_>> {
    let n = gram.n();
    let (mut y, wide) = (with_factor(gram, seed)?, WIDE_RANK.min(MAX_WIDE_VALUES / n));
    if y.error > POOR_FACTOR && wide > NystromOptions::default_rank(n) {
        y.approximate_by_nystrom(wide, seed)?;
    }
    Ok(y)
}

/// The same matrix, with a Nyström factor if it had none and can have one.
pub(super) fn for_null(mut reduced: Reduced<'_>, seed: u64) -> Result<Reduced<'_>> {
    if reduced.rank().is_none() {
        match reduced.approximate_by_nystrom(NULL_RANK, seed) {
            // An indefinite matrix has no factor, and is permuted.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {}
            other => other?,
        }
    }
    Ok(reduced)
}
