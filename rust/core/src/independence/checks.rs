//! What a test refuses: options that contradict each other, and data that could never give a small p-value.

use super::{Method, TestOptions};
use crate::error::{Error, Result, ensure_equal};
use crate::gram::Gram;
use crate::kernel::{ClassKernel, ColumnType, Kernel};
use crate::labels::Labels;
use crate::memory::ensure_fits;

/// The U-statistic needs this many rows.
pub(crate) const MIN_ROWS: usize = 4;
/// Where most rows are alone in their group, the rows must outnumber the groups by a tenth, kept within these.
const FREE_ROWS: [usize; 2] = [5, 50];
/// Categories of which no more than one row in this many has an equal are taken for identifiers.
const ROWS_PER_REPEAT: usize = 10;

/// Why a variable cannot show any dependence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Untestable {
    /// All its rows are equal.
    Constant,
    /// It is categorical, and hardly any value occurs twice. For one of several columns, this is its place.
    Identifier(Option<usize>),
    /// It differs only between the groups, and rows are shuffled only within them.
    ConstantWithinGroups,
    /// It has values only in rows among which the outcome could not be tested.
    OutcomeUntestable,
    /// Without the missing values, too few rows are left, or too few that share a group.
    TooFewRows,
}

impl Untestable {
    /// What is wrong, as a phrase that follows the variable's name.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Constant => "is constant",
            Self::Identifier(_) => "is categorical and has no repeated value, or hardly any",
            Self::ConstantWithinGroups => "is constant within every group",
            Self::OutcomeUntestable => "has values only where the outcome cannot be tested",
            Self::TooFewRows => "has too few complete rows",
        }
    }

    /// Of a variable's matrix, and of its kernel if it has samples.
    pub(crate) fn of(
        gram: &Gram<'_>,
        kernel: Option<&Kernel>,
        groups: Option<&Labels>,
    ) -> Result<Option<Self>> {
        let n = gram.n();
        if (1..n).all(|row| gram.rows_are_equal(0, row)) {
            return Ok(Some(Self::Constant));
        }
        let are_unique = |labels: &Labels| ROWS_PER_REPEAT * (n - alone(labels)) <= n;
        let is_identifier = match gram.classes() {
            Some((labels, ClassKernel::Balanced(_))) => are_unique(labels),
            // This one is never a default, so a few repeats may be just what is looked for.
            Some((labels, ClassKernel::Flat { .. })) => alone(labels) == n,
            _ => false,
        };
        if is_identifier {
            return Ok(Some(Self::Identifier(None)));
        }
        if let (Some(x), Some(Kernel::Mixed(types, _))) = (gram.samples_read(), kernel) {
            for col in (0..types.len()).filter(|&col| types[col] == ColumnType::Category) {
                if are_unique(&Labels::from_rows(&[x.block(0..n, col..col + 1)])?) {
                    return Ok(Some(Self::Identifier(Some(col))));
                }
            }
        }
        let Some(groups) = groups else { return Ok(None) };
        let firsts = groups.first_rows();
        let mut rows = groups.codes().iter().enumerate();
        let is_fixed = rows.all(|(row, &group)| gram.rows_are_equal(firsts[group], row));
        Ok(is_fixed.then_some(Self::ConstantWithinGroups))
    }

    /// Fails unless the variable can be tested, or is constant and so truly independent of anything.
    pub(crate) fn refuse(
        gram: &Gram<'_>,
        kernel: Option<&Kernel>,
        groups: Option<&Labels>,
    ) -> Result<()> {
        let found = Self::of(gram, kernel, groups)?;
        let (col, advice) = match found {
            Some(Self::Identifier(column)) => (
                column,
                "drop it if it is an identifier, or convert it to numbers if it holds measurements",
            ),
            Some(Self::ConstantWithinGroups) => (
                None,
                "groups shuffles rows only within a group, so to compare the groups, reduce the \
                 data to one row for each and drop groups",
            ),
            _ => return Ok(()),
        };
        let reason = found.map_or("", Self::reason);
        let complaint = format!("{reason}, so it can show no dependence; {advice}");
        Err(Error::Untestable { name: gram.name.into(), col, complaint })
    }
}

impl TestOptions<'_> {
    /// Fails if the options contradict each other, or cannot serve `n` rows.
    pub fn check(&self, n: usize) -> Result<()> {
        let invalid = |message: &str| Err(Error::InvalidInput(message.into()));
        if self.permutations == Some(0) {
            return invalid("n_permutations must be at least 1");
        }
        if self.max_memory.is_nan() || self.max_memory <= 0.0 {
            return invalid("max_memory must be a positive number of bytes");
        }
        if self.ranks.contains(&Some(0)) {
            return invalid("rank must be at least 1");
        }
        if self.method == Method::Exact && self.ranks != [None; 2] {
            return invalid(
                "an exact test has no rank to set; drop rank, or use method=\"nystrom\"",
            );
        }
        // Copies of both operands' labels or row scales, and the members of the groups.
        ensure_fits::<usize>(n, 12)?;
        if let Some(groups) = self.groups {
            ensure_equal(n, groups.codes().len(), || "groups needs one label per row".into())?;
        }
        ensure_fits::<f64>(self.draws(), 2)
    }
}

/// The rows that have a class of their own.
fn alone(labels: &Labels) -> usize {
    labels.counts().iter().filter(|&&count| count == 1).count()
}

/// Fails if so many rows are alone in their group that shuffling hardly changes the data.
pub(crate) fn ensure_shuffles(groups: Option<&Labels>) -> Result<()> {
    let Some(groups) = groups else { return Ok(()) };
    let (n, alone) = (groups.codes().len(), alone(groups));
    if n == 1
        || 2 * alone <= n
        || n - groups.counts().len() >= (n / 10).clamp(FREE_ROWS[0], FREE_ROWS[1])
    {
        return Ok(());
    }
    Err(Error::InvalidInput(format!(
        "{alone} of the {n} rows are a group of their own, so too little can be permuted; groups \
         takes categories, so cut a measurement into a few bins, or drop groups"
    )))
}
