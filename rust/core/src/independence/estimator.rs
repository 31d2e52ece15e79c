//! The choice between the unbiased and the biased statistic.
//!
//! The unbiased one leaves out the diagonals, and so sees a rare value only where two rows share it.
//! Where a single row with a rare value on both sides is already unlikely, that row shows only in the
//! diagonals. No permutation changes the counts that are compared here, so the test stays valid.

use crate::gram::Gram;

/// Values are rare if no more than one row in this many differs from the commonest.
const ROWS_PER_RARE: usize = 5;
/// From this many expected rows with a rare value on both sides, both statistics see an excess.
const EXPECTED_OVERLAP: usize = 2;

/// How many rows of one variable differ from its commonest row, if they are few.
#[derive(Clone, Copy)]
pub(crate) struct Rarity(Option<usize>);

impl Rarity {
    pub fn of(gram: &Gram<'_>) -> Self {
        Self(rare_rows(gram, (gram.n() / ROWS_PER_RARE).max(1)))
    }

    /// Whether the unbiased statistic suits this variable and `other`.
    pub fn allows_unbiased(self, other: &Gram<'_>) -> bool {
        match self.0 {
            // Without its diagonal, nothing is left of a lone rare row.
            None | Some(0) => rare_rows(other, 1) != Some(1),
            Some(1) => false,
            Some(own) => {
                let expects_enough = |its| own.saturating_mul(its) >= EXPECTED_OVERLAP * other.n();
                Self::of(other).0.is_none_or(|its| its == 0 || expects_enough(its))
            }
        }
    }
}

/// The number of rows that differ from the commonest, if it is `most` or fewer, which is under half.
fn rare_rows(gram: &Gram<'_>, most: usize) -> Option<usize> {
    // Boyer and Moore's vote. Each two rows that cancel hold a rare one.
    let (mut common, mut lead, mut cancelled) = (0, 0, 0);
    for row in 0..gram.n() {
        if lead == 0 {
            (common, lead) = (row, 1);
        } else if gram.rows_are_equal(common, row) {
            lead += 1;
        } else {
            (lead, cancelled) = (lead - 1, cancelled + 1);
        }
        if cancelled > most {
            return None;
        }
    }
    let rare = (0..gram.n()).filter(|&row| !gram.rows_are_equal(common, row)).count();
    (rare <= most).then_some(rare)
}
