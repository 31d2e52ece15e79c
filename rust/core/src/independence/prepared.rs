//! A variable made ready for a test, and the data that could never give a small p-value.

use super::options::MIN_ROWS;
use crate::error::{Error, Remedy, Result, ensure_equal};
use crate::gram::Gram;
use crate::kernel::{ClassKernel, ColumnType, Kernel};
use crate::labels::Labels;
use crate::resample::{Blindness, RowValues, Scheme};
use crate::scalar::Precision;
use crate::variable::Variable;

/// Categories of which no more than one row in this many has an equal are taken for identifiers.
pub(crate) const ROWS_PER_REPEAT: usize = 10;

/// Why a variable cannot show any dependence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Untestable {
    /// All its rows are equal.
    Constant,
    /// It is categorical, and hardly any value occurs twice. For one of several columns, this is its place.
    Identifier(Option<usize>),
    /// The draws change it too little, as when it is constant within every group.
    Hidden(Blindness),
    /// It has values only in rows among which the outcome could not be tested.
    OutcomeUntestable,
    /// Without the missing values, too few rows, groups or clusters are left, or a series has too
    /// many gaps.
    TooFewRows,
    /// Nothing is left of it once the given columns are regressed out.
    Determined,
}

impl Untestable {
    /// What is wrong, as a phrase that follows the variable's name.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Constant => "is constant",
            Self::Identifier(_) => "is categorical and has no repeated value, or hardly any",
            Self::Hidden(blindness) => blindness.reason,
            Self::OutcomeUntestable => "has values only where the outcome cannot be tested",
            Self::TooFewRows => "has too few complete rows",
            Self::Determined => "is determined by the given columns",
        }
    }

    /// The reason that applies to a variable with this matrix and, if it has samples, this kernel.
    fn of(gram: &Gram<'_>, kernel: Option<&Kernel>, scheme: &dyn Scheme) -> Result<Option<Self>> {
        let n = gram.n();
        if (1..n).all(|row| gram.rows_are_equal(0, row)) {
            return Ok(Some(Self::Constant));
        }
        let alone = |labels: &Labels| labels.counts().iter().filter(|&&count| count == 1).count();
        let are_unique = |labels: &Labels| ROWS_PER_REPEAT * (n - alone(labels)) <= n;
        let is_identifier = match gram.classes() {
            Some((labels, ClassKernel::Balanced(_))) => are_unique(labels),
            // The plain delta kernel is never a default, so a few repeats may be just what is looked for.
            Some((labels, ClassKernel::Flat { .. })) => alone(labels) == n,
            _ => false,
        };
        if is_identifier {
            return Ok(Some(Self::Identifier(None)));
        }
        if let (Some(x), Some(Kernel::Mixed(types, _))) = (gram.sample_matrix(), kernel) {
            // Zero is a value too, so an identifier has few of them.
            let mut filled = vec![if x.is_sparse() { 0 } else { n }; x.cols];
            if x.is_sparse() {
                x.all_nonzeros().for_each(|(_, col, _)| filled[col] += 1);
            }
            let may_be = |&col: &usize| types[col] == ColumnType::Category && 2 * filled[col] >= n;
            for col in (0..types.len()).filter(may_be) {
                if are_unique(&Labels::from_rows(&[x.block(0..n, col..col + 1)])?) {
                    return Ok(Some(Self::Identifier(Some(col))));
                }
            }
        }
        let unordered = gram.classes().filter(|(_, of)| !matches!(of, ClassKernel::Table { .. }));
        let values = RowValues {
            are_equal: &|a, b| gram.rows_are_equal(a, b),
            categories: unordered.map(|(labels, _)| labels),
            samples: gram.sample_matrix(),
        };
        Ok(scheme.blindness(&values).map(Self::Hidden))
    }
}

/// A variable whose kernel has met its rows.
pub(crate) struct Prepared<'a> {
    /// Its kernel matrix, computed in `f64`.
    pub gram: Gram<'a>,
    /// For samples, the kernel with its bandwidth in numbers.
    pub kernel: Option<Kernel>,
    pub untestable: Option<Untestable>,
}

impl<'a> Prepared<'a> {
    pub fn new(variable: &Variable<'a>, scheme: &dyn Scheme) -> Result<Self> {
        let (gram, kernel) = variable.resolve()?;
        let untestable = Untestable::of(&gram, kernel.as_ref(), scheme)?;
        Ok(Self { gram: gram.in_precision(Precision::Double), kernel, untestable })
    }

    /// The same samples under another `kernel`, if there is one.
    pub fn under(self, kernel: &Option<Kernel>) -> Result<Self> {
        let Some((x, kernel)) = self.gram.sample_matrix().zip(kernel.clone()) else {
            return Ok(self);
        };
        let gram = Gram::samples(x, &kernel)?.in_precision(Precision::Double);
        Ok(Self { gram, kernel: Some(kernel), ..self })
    }

    /// Fails unless the variable can be tested, or is constant and so truly independent of anything.
    pub fn testable_or_constant(self) -> Result<Self> {
        let (reason, col, advice) = match self.untestable {
            Some(reason @ Untestable::Identifier(col)) => (
                reason,
                col,
                "drop it if it is an identifier, or convert it to numbers if it holds measurements",
            ),
            Some(reason @ Untestable::Hidden(blindness)) => (reason, None, blindness.advice),
            _ => return Ok(self),
        };
        let complaint = format!("{}, so it can show no dependence; {advice}", reason.reason());
        Err(Error::Untestable { name: self.gram.name.into(), col, complaint })
    }
}

/// The rows that are not marked `incomplete`, and in which none of `variables` has a missing value.
/// Fails if too few are left for a test.
pub(crate) fn complete_rows(
    variables: &[&Variable<'_>],
    incomplete: Option<&[bool]>,
) -> Result<Vec<usize>> {
    let n = variables[0].n();
    let marks = incomplete.map_or(n, <[bool]>::len);
    ensure_equal(n, marks, || "incomplete needs one value per row".into())?;
    let mut rows = (0..n).filter(|&row| incomplete.is_none_or(|marks| !marks[row])).collect();
    variables.iter().try_for_each(|variable| variable.retain_complete(&mut rows))?;
    if rows.len() >= MIN_ROWS.min(n) {
        return Ok(rows);
    }
    Err(Error::TooFewRows {
        problem: format!("only {} of the {n} rows have no missing value", rows.len()),
        rows: rows.len() as f64,
        limit: MIN_ROWS,
        remedy: Remedy::Other("drop the columns that are mostly missing"),
    })
}
