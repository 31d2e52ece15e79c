//! The one error type of the crate.

/// Why a computation was refused or stopped. Every message says what to change.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// A value or a parameter that no computation can use.
    #[error("{0}")]
    InvalidInput(String),
    /// A NaN or an infinity among the values.
    #[error(
        "{name} contains {} at row {row}, column {col}; drop or impute such values",
        if *is_nan { "NaN" } else { "infinity" }
    )]
    NonFinite {
        /// The argument.
        name: String,
        /// The first row that has one.
        row: usize,
        /// Its first column that has one.
        col: usize,
        /// Whether it is a NaN.
        is_nan: bool,
    },
    /// A variable of a test that could show no dependence, whatever the other one is.
    #[error("{}{name} {complaint}", col.map_or(String::new(), |col| format!("column {col} of ")))]
    Untestable {
        /// The argument.
        name: String,
        /// The column, if it is one of several.
        col: Option<usize>,
        /// What is wrong with it, and what to do.
        complaint: String,
    },
    /// A kernel matrix with different numbers of rows and columns.
    #[error("{name} is {rows} × {cols}, but a kernel matrix is square")]
    NonSquareMatrix {
        /// The argument.
        name: String,
        /// Its number of rows.
        rows: usize,
        /// Its number of columns.
        cols: usize,
    },
    /// Two sizes that must agree and do not.
    #[error("{what}: expected {expected}, got {got}")]
    DimensionMismatch {
        /// What must agree.
        what: String,
        /// The size that was needed.
        expected: usize,
        /// The size that was given.
        got: usize,
    },
    /// A result that is undefined (0/0) or beyond the range of the float type.
    #[error("{0}")]
    Numerical(String),
    /// A covariance matrix that has no inverse.
    #[error("{0}")]
    SingularMatrix(String),
    /// Too few rows for the estimator.
    #[error("{0}")]
    InsufficientData(String),
    /// Work that cannot fit in memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// The observer given to [`watch`](crate::watch) asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// The result of every fallible function of the crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn ensure_equal(expected: usize, got: usize, what: impl Fn() -> String) -> Result<()> {
    if expected == got {
        return Ok(());
    }
    Err(Error::DimensionMismatch { what: what(), expected, got })
}
