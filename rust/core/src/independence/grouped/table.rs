//! ‖W‖² for two sets of classes, from their contingency table T.
//!
//! W is T less the table E that independence within each group would give. No shuffle changes E, so
//! the draws differ as the weighted Σ T(T - 2E) does, in which only the filled cells count.

use crate::alignment::Observed;
use crate::error::Result;
use crate::exec::{checkpoint_at, num_threads};
use crate::gram::Classes;
use crate::memory::ensure_fits;
use crate::resample::{Groups, PermutedStatistic, Resampler, fill_each};
use crate::scalar::times_power_of_two;

/// E is stored if it has no more than this many cells for each row.
const MAX_CELLS_PER_ROW: usize = 16;
/// The cycles to shuffle one row and count it.
const ROW_CYCLES: f64 = 20.0;

pub(super) struct GroupedTable<'c> {
    sides: [Classes<'c>; 2],
    groups: &'c Groups,
    /// The rows of each class of x.
    members: Vec<Vec<usize>>,
    /// For each class of y, the groups in which it occurs, with its share of their rows.
    shares: Vec<Vec<(usize, f64)>>,
    /// E, row-major; empty if it is too large.
    expected: Vec<f64>,
    /// The unit of the sums, and the distance within which they are tied.
    unit: f64,
    tie_tolerance: f64,
}

impl<'c> GroupedTable<'c> {
    /// The sums are in the units of the HSIC that was `observed` of these classes.
    pub fn new(
        sides @ [x, y]: [Classes<'c>; 2],
        groups: &'c Groups,
        observed: &Observed,
    ) -> Result<Self> {
        let (n, sizes) = (x.labels.codes().len(), groups.labels.counts());
        ensure_fits::<f64>(n, MAX_CELLS_PER_ROW + 12 + 3 * num_threads())?;
        let of_class = |rows: &Vec<usize>| {
            let mut own = Vec::from_iter(rows.iter().map(|&row| groups.labels.codes()[row]));
            own.sort_unstable();
            let share = |run: &[usize]| (run[0], run.len() as f64 / sizes[run[0]] as f64);
            own.chunk_by(usize::eq).map(share).collect()
        };
        let (members, shares) =
            (x.labels.members(), y.labels.members().iter().map(of_class).collect());
        let (unit, tie_tolerance) =
            (times_power_of_two(1.0, -observed.exponent), observed.tie_tolerance(n));
        let expected = Vec::new();
        let mut table = Self { sides, groups, members, shares, expected, unit, tie_tolerance };
        if table.members.len() * table.shares.len() <= MAX_CELLS_PER_ROW * n {
            let (mut expected, mut by_group) = (Vec::new(), vec![0.0; sizes.len()]);
            for class in 0..table.members.len() {
                checkpoint_at(class)?;
                table.with_counts(class, &mut by_group, |by_group| {
                    expected.extend((0..table.shares.len()).map(|of_y| table.cell(by_group, of_y)));
                });
            }
            table.expected = expected;
        }
        Ok(table)
    }

    /// Calls `work` with the number of rows that a `class` of x has in each group. `by_group` holds
    /// zeros, before and after.
    fn with_counts(&self, class: usize, by_group: &mut [f64], work: impl FnOnce(&[f64])) {
        let own = self.members[class].iter().map(|&row| self.groups.labels.codes()[row]);
        own.clone().for_each(|group| by_group[group] += 1.0);
        work(by_group);
        own.for_each(|group| by_group[group] = 0.0);
    }

    /// The cell of E for a class of x with these counts, and a class of y.
    fn cell(&self, by_group: &[f64], of_y: usize) -> f64 {
        self.shares[of_y].iter().map(|&(group, share)| by_group[group] * share).sum()
    }

    /// The weighted Σ T(T - 2E) along the row of a `class` of x. `codes` are the shuffled classes of y,
    /// and `counts` has a zero for each of those classes, before and after.
    fn row_sum(
        &self,
        class: usize,
        (codes, counts): (&[usize], &mut [f64]),
        expected: impl Fn(usize) -> f64,
    ) -> f64 {
        let partners = self.members[class].iter().map(|&row| codes[row]);
        partners.clone().for_each(|code| counts[code] += 1.0);
        let (cells, mut total) = (counts.len(), 0.0);
        let take = |code: usize| {
            let count = std::mem::take(&mut counts[code]);
            if count > 0.0 {
                total += self.sides[1].weight(code) * count * (count - 2.0 * expected(code));
            }
        };
        if self.members[class].len() < cells {
            partners.for_each(take)
        } else {
            (0..cells).for_each(take)
        }
        self.sides[0].weight(class) * total
    }
}

impl PermutedStatistic for GroupedTable<'_> {
    fn fill(&self, resampler: &Resampler<'_>, first: usize, sums: &mut [f64]) -> Result<()> {
        let (cycles, width) = (ROW_CYCLES * resampler.scheme.n() as f64, self.shares.len());
        fill_each(
            first,
            sums,
            cycles,
            |(codes, counts, by_group): &mut (Vec<_>, Vec<_>, Vec<_>), draw| {
                counts.resize(width, 0.0);
                by_group.resize(self.groups.members.len(), 0.0);
                self.sides[1].labels.codes().clone_into(codes);
                resampler.shuffle(draw, codes);
                let mut total = 0.0;
                for class in 0..self.members.len() {
                    checkpoint_at(class)?;
                    match self.expected.get(class * width..(class + 1) * width) {
                        Some(row) => {
                            total += self.row_sum(class, (codes, counts), |of_y| row[of_y])
                        }
                        None => self.with_counts(class, by_group, |by_group| {
                            total += self
                                .row_sum(class, (codes, counts), |of_y| self.cell(by_group, of_y));
                        }),
                    }
                }
                Ok(self.unit * total)
            },
        )
    }

    fn tie_tolerance(&self) -> f64 {
        self.tie_tolerance
    }
}
