//! A few of the rows behind some moments, on which what the moments suggest can be tried.

use crate::features::spread_rows;
use crate::matrix::Matrix;

const MAX_ROWS: usize = 64;

/// Rows spread over the data, in its order.
#[derive(Debug, Clone, Default)]
pub(super) struct Witnesses {
    /// Row by row.
    pub values: Vec<f64>,
    pub cols: usize,
}

impl Witnesses {
    pub fn of(x: Matrix<'_>, weights: Option<&[f64]>) -> Self {
        let mut rows = spread_rows(MAX_ROWS, x.rows);
        rows.retain(|&row| weights.is_none_or(|weights| weights[row] > 0.0));
        let mut values = Vec::with_capacity(rows.len() * x.cols);
        rows.into_iter().for_each(|row| values.extend((0..x.cols).map(|col| x.get(row, col))));
        Self { values, cols: x.cols }
    }

    pub fn rows(&self) -> Vec<&[f64]> {
        self.values.chunks(self.cols.max(1)).collect()
    }

    /// Some of both, where this `share` of all rows lies behind `self`.
    pub fn joined(&self, other: &Self, share: f64) -> Self {
        let parts = [self.rows(), other.rows()];
        let due = (share * MAX_ROWS as f64).round() as usize;
        let ours = due.max(MAX_ROWS.saturating_sub(parts[1].len())).min(parts[0].len());
        let mut values = Vec::new();
        for (rows, count) in parts.iter().zip([ours, MAX_ROWS - ours]) {
            spread_rows(count, rows.len()).into_iter().for_each(|row| values.extend(rows[row]));
        }
        Self { values, cols: self.cols.max(other.cols) }
    }
}
