//! The kernel that suits some samples, from the types and the values of their columns.

use super::median::{MAX_ROWS, median_distance, median_of_scaled};
use super::median_1d::median_difference;
use super::{Bandwidth, Kernel, Measure};
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Job;
use crate::features::{Summary, spread_rows};
use crate::matrix::{Matrix, nth_block};

/// Whole numbers with more distinct values than this are measurements.
pub(crate) const MAX_LEVELS: usize = 20;
/// The median of one column takes about this long for each row.
const MEDIAN_ROW_CYCLES: f64 = 100.0;
/// Neighbouring columns of a row-major matrix share cache lines.
const TASK_COLUMNS: usize = 8;

/// What the values of a column stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    /// Any numbers. A few distinct whole ones may be classes or ranks.
    Number,
    /// Numbers that are never classes, such as times.
    Measurement,
    /// The places of ordered categories.
    Rank,
    /// Whole numbers that only name categories.
    Category,
}

impl Kernel {
    /// The kernel that this one stands for on the rows of `x`: never [`Kernel::Auto`], and with the
    /// bandwidths of [`Kernel::Ordinal`] and [`Kernel::Mixed`] in numbers. Others stay as they are.
    ///
    /// ```
    /// use kernalign::{Bandwidth, Kernel, Matrix};
    ///
    /// let x = Matrix::row_major(&[0.0, 0.0, 1.0, 1000.0, 2.0, 2000.0], 3, 2)?;
    /// let Kernel::Rbf(Bandwidth::PerColumn(sigma)) = Kernel::AUTO.resolved(x)? else { panic!() };
    /// assert_eq!(sigma[1], 1000.0 * sigma[0]);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    pub fn resolved(&self, x: Matrix<'_>) -> Result<Self> {
        match self {
            Self::Auto(types) => automatic(x, types)?.resolved(x),
            Self::Ordinal(Bandwidth::Median) => {
                let median = median_distance(x, &Summary::of(x, None)?, Measure::SquaredL2)?;
                Ok(Self::Ordinal(Bandwidth::Fixed(median.unwrap_or(1.0))))
            }
            Self::Mixed(types, Bandwidth::Median) => {
                let bandwidth = Bandwidth::PerColumn(mixed_bandwidths(x, types)?);
                let is_coded =
                    types.iter().any(|of| matches!(of, ColumnType::Rank | ColumnType::Category));
                Ok(match is_coded {
                    true => Self::Mixed(types.clone(), bandwidth),
                    false => Self::Rbf(bandwidth),
                })
            }
            _ => Ok(self.clone()),
        }
    }
}

fn automatic(x: Matrix<'_>, types: &[ColumnType]) -> Result<Kernel> {
    ensure_types(x, types)?;
    Ok(match types.first().unwrap_or(&ColumnType::Number) {
        _ if x.cols > 1 => Kernel::Mixed(types.to_vec(), Bandwidth::Median),
        ColumnType::Category => Kernel::BalancedDelta,
        ColumnType::Number | ColumnType::Rank if has_few_levels(x) => {
            Kernel::Ordinal(Bandwidth::Median)
        }
        ColumnType::Rank => Kernel::Mixed(types.to_vec(), Bandwidth::Median),
        ColumnType::Number | ColumnType::Measurement => Kernel::Rbf(Bandwidth::Median),
    })
}

fn ensure_types(x: Matrix<'_>, types: &[ColumnType]) -> Result<()> {
    x.ensure_not_empty()?;
    let given = if types.is_empty() { x.cols } else { types.len() };
    ensure_equal(x.cols, given, || format!("each column of {} needs a type", x.name))
}

/// Whether one column holds a few distinct whole numbers, of which some repeat.
fn has_few_levels(x: Matrix<'_>) -> bool {
    let mut levels = Vec::new();
    let is_level = |value: f64| {
        if !levels.contains(&value) {
            levels.push(value);
        }
        levels.len() <= MAX_LEVELS && value.fract() == 0.0
    };
    (0..x.rows).map(|row| x.get(row, 0)).all(is_level) && (2..x.rows).contains(&levels.len())
}

/// Which columns of `x` hold categories; `None` if none does.
pub(crate) fn categorical(x: Matrix<'_>, types: &[ColumnType]) -> Result<Option<Vec<bool>>> {
    ensure_types(x, types)?;
    let marks: Vec<bool> = types.iter().map(|&of| of == ColumnType::Category).collect();
    for col in (0..marks.len()).filter(|&col| marks[col]) {
        if (0..x.rows).any(|row| x.get(row, col).fract().abs() > 0.0) {
            return Err(Error::InvalidInput(format!(
                "column {col} of {} holds categories, so its codes must be whole numbers",
                x.name
            )));
        }
    }
    Ok(marks.contains(&true).then_some(marks))
}

/// Each column's own scale, times the median distance between the rows in those units.
fn mixed_bandwidths(x: Matrix<'_>, types: &[ColumnType]) -> Result<Vec<f64>> {
    let (summary, categorical) = (Summary::of(x, None)?, categorical(x, types)?);
    if summary.largest_spread() == 0.0 {
        return Ok(vec![1.0; x.cols]);
    }
    let rows = spread_rows(MAX_ROWS, x.rows);
    let scale = |col: usize| {
        if types.get(col) == Some(&ColumnType::Category) || summary.spread[col] == 0.0 {
            return Ok(1.0);
        }
        let values: Vec<f64> = rows.iter().map(|&row| x.get(row, col)).collect();
        match values.iter().all(|&value| value == values[0]) {
            true => Ok(summary.spread[col]),
            false => median_difference(values),
        }
    };
    let cycles = MEDIAN_ROW_CYCLES * (rows.len() * x.cols) as f64;
    let parts = Job { tasks: x.cols.div_ceil(TASK_COLUMNS), cycles }.collect(|(), task| {
        nth_block(task, TASK_COLUMNS, x.cols).map(scale).collect::<Result<Vec<_>>>()
    })?;
    let scales = parts.concat();
    let median = median_of_scaled(x, &summary, &scales, categorical)?;
    Ok(scales.into_iter().map(|scale| scale * median).collect())
}
