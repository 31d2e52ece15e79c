//! The confounders of a test, and the options that can go with them.

use super::basis::Basis;
use super::terms::Terms;
use crate::error::{Error, Remedy, Result, ensure_equal};
use crate::independence::{Method, Null, Resampling, TestOptions};
use crate::kernel::ColumnType;
use crate::matrix::Matrix;
use crate::variable::RowCopy;

/// The columns that a test is conditional on. A bare [`Matrix`] converts into columns of numbers.
#[derive(Debug, Clone, Copy)]
pub struct Given<'a> {
    pub(crate) columns: Matrix<'a>,
    pub(super) types: &'a [ColumnType],
}

impl<'a> From<Matrix<'a>> for Given<'a> {
    fn from(columns: Matrix<'a>) -> Self {
        Self::new(columns, &[])
    }
}

impl<'a> Given<'a> {
    /// Columns of these types, in any units. Without types, all are numbers. A measurement is
    /// searched for the days of the calendar too, as if it were seconds since 1970.
    pub fn new(columns: Matrix<'a>, types: &'a [ColumnType]) -> Self {
        Self { columns, types }
    }

    /// Fails unless it has `n` rows, as the variable `other` does, and a type for each column.
    pub(crate) fn ensure_shape(&self, n: usize, other: &str) -> Result<()> {
        let Matrix { name, rows, cols, .. } = self.columns;
        ensure_equal(n, rows, || format!("{name} needs as many rows as {other}"))?;
        self.columns.ensure_not_empty()?;
        let types = if self.types.is_empty() { cols } else { self.types.len() };
        ensure_equal(cols, types, || format!("each column of {name} needs a type"))
    }

    /// The basis of these rows, which ascend; `None` if all columns are constant there.
    pub(super) fn basis(&self, rows: &[usize]) -> Result<Option<Basis>> {
        let mut copy = RowCopy::default();
        let z = if rows.len() == self.columns.rows {
            self.columns
        } else {
            copy.gather(self.columns, rows)?
        };
        z.ensure_finite()?;
        Terms::new(z, self.types)?.map(|terms| Basis::new(terms, rows.len())).transpose()
    }
}

/// Fails for an option that would have no effect on a conditional test, or no valid null.
pub(super) fn validate(options: &TestOptions<'_>) -> Result<()> {
    options.validate()?;
    let (problem, advice) = if !matches!(options.resampling, Resampling::AllRows) {
        (
            "a test given other columns needs independent rows, and has no valid null for groups, \
             clusters or series",
            "make groups one more given column; reduce each cluster to one row",
        )
    } else if options.null == Null::Permutation || options.permutations.is_some() {
        (
            "a test given other columns cannot permute, which would also break the link to those",
            "leave the null and the number of permutations unset",
        )
    } else if options.is_adaptive() {
        ("an adaptive test permutes, and one given other columns cannot", "use another kernel")
    } else if !matches!(options.method, Method::Auto | Method::Nystrom) {
        ("a test given other columns always uses Nyström features", "leave the method unset")
    } else {
        return Ok(());
    };
    Err(Error::ConflictingOptions { problem, remedy: Remedy::Other(advice) })
}
