//! The choice between the unbiased and the biased statistic.
//!
//! The unbiased one leaves out the diagonals, and so sees a rare value only where two rows share it.
//! Where a single row with a rare value on both sides is already unlikely, that row shows only in the
//! diagonals. No permutation changes the counts that are compared here, so the test stays valid.

use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::labels::Labels;

/// Values are rare if no more than one row in this many differs from the commonest.
const ROWS_PER_RARE: usize = 5;
/// With up to this many rare rows, the diagonal is too much of their evidence to leave out.
const FEW_ROWS: usize = 5;
/// From this many expected rows with a rare value on both sides, both statistics see an excess.
const EXPECTED_OVERLAP: usize = 2;
/// A class is rare beside a variable whose rare rows would meet it less than once in so many times.
const TRIES_PER_MEETING: usize = 4;

/// A class is sparse if no more than one row in this many has it.
const ROWS_PER_SPARSE: usize = 10;

/// Which rows of one variable are rare.
pub(crate) struct Rarity {
    n: usize,
    /// The rows that differ from the commonest, if they are few; else 0.
    rows: usize,
    /// The sizes of its small classes, ascending.
    classes: Vec<usize>,
}

impl Rarity {
    pub fn of(gram: &Gram<'_>) -> Self {
        match gram.classes() {
            Some((labels, _)) => Self::of_classes(labels.counts()),
            None => {
                let rows = rare_rows(gram, most_rare(gram.n())).map_or(0, |(rows, _)| rows.len());
                Self::of_numbers(gram.n(), rows)
            }
        }
    }

    /// Of `n` rows that are not classes, with this many rare `rows`.
    pub fn of_numbers(n: usize, rows: usize) -> Self {
        Self { n, rows, classes: Vec::new() }
    }

    /// With whole clusters for rows. Two are equal if all their rows have one value.
    pub fn of_clusters(gram: &Gram<'_>, clusters: &Labels) -> Self {
        let (firsts, n) = (clusters.first_rows(), clusters.counts().len());
        let mut is_constant = vec![true; n];
        for (row, &cluster) in clusters.codes().iter().enumerate() {
            is_constant[cluster] =
                is_constant[cluster] && gram.rows_are_equal(firsts[cluster], row);
        }
        let are_equal = |a: usize, b: usize| {
            a == b || is_constant[a] && is_constant[b] && gram.rows_are_equal(firsts[a], firsts[b])
        };
        let rows = rare_among(n, most_rare(n), are_equal).map_or(0, |(rows, _)| rows.len());
        Self { n, rows, classes: Vec::new() }
    }

    pub fn of_classes(counts: &[usize]) -> Self {
        let n = counts.iter().sum();
        let rows = n - counts.iter().max().unwrap_or(&0);
        let mut classes: Vec<usize> =
            counts.iter().copied().filter(|&m| m <= most_rare(n)).collect();
        classes.sort_unstable();
        Self { n, rows: if rows <= most_rare(n) { rows } else { 0 }, classes }
    }

    /// Whether the unbiased statistic suits this variable against any without rare values.
    pub fn allows_unbiased(&self) -> bool {
        !(1..=FEW_ROWS).contains(&self.rows)
    }

    /// Whether it has rare rows, or a class that a few rows would seldom include.
    pub fn is_sparse(&self) -> bool {
        self.rows > 0 || self.classes.first().is_some_and(|&size| ROWS_PER_SPARSE * size <= self.n)
    }

    /// Whether any one class is too small for the unbiased statistic to see it.
    pub fn has_tiny_class(&self) -> bool {
        self.classes.first().is_some_and(|&size| size <= FEW_ROWS)
    }

    /// The default estimator for this variable against `other`. It is symmetric in the two.
    pub fn estimator(&self, other: &Self) -> Estimator {
        let suits = |a: &Self, b| a.allows_unbiased() && !a.seldom_meets(b);
        match suits(self, other) && suits(other, self) {
            true => Estimator::Unbiased,
            false => Estimator::Biased,
        }
    }

    /// Whether this variable's rare rows would seldom meet, by chance, the rare rows or the rare
    /// classes of `other`.
    fn seldom_meets(&self, other: &Self) -> bool {
        let is_rare = |&&size: &&usize| TRIES_PER_MEETING * self.rows.saturating_mul(size) < self.n;
        let is_seldom =
            |its| (1..EXPECTED_OVERLAP * self.n).contains(&self.rows.saturating_mul(its));
        self.rows > 0
            && (is_seldom(other.rows) || is_seldom(other.classes.iter().take_while(is_rare).sum()))
    }
}

/// The most of `n` rows that count as rare.
fn most_rare(n: usize) -> usize {
    (n / ROWS_PER_RARE).max(1)
}

/// The rows that differ from the commonest, and one row that does not. `None` if there are more than
/// `most` of the former, which must be under half of all rows.
pub(super) fn rare_rows(gram: &Gram<'_>, most: usize) -> Option<(Vec<usize>, usize)> {
    rare_among(gram.n(), most, |a, b| gram.rows_are_equal(a, b))
}

pub(super) fn rare_among(
    n: usize,
    most: usize,
    are_equal: impl Fn(usize, usize) -> bool,
) -> Option<(Vec<usize>, usize)> {
    // Boyer and Moore's majority vote. Of each two rows that cancel, at least one is rare.
    let (mut common, mut lead, mut cancelled) = (0, 0, 0);
    for row in 0..n {
        if lead == 0 {
            (common, lead) = (row, 1);
        } else if are_equal(common, row) {
            lead += 1;
        } else {
            (lead, cancelled) = (lead - 1, cancelled + 1);
        }
        if cancelled > most {
            return None;
        }
    }
    let rare: Vec<_> = (0..n).filter(|&row| !are_equal(common, row)).collect();
    (rare.len() <= most).then_some((rare, common))
}
