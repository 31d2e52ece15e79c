//! The entry-by-entry check that a stored matrix is symmetric.

use super::{Form, Gram};
use crate::error::{Error, Result};
use crate::exec::Job;
use crate::matrix::{Matrix, nth_block};
use crate::scalar::Precision;

/// Rows compared together, so that each cache line of their mirror image is read once.
const BAND: usize = 32;

#[derive(Clone, Copy)]
struct Findings {
    least: f64,
    most: f64,
    /// The largest difference between mirror images, with its row and column.
    worst: (f64, usize, usize),
}

impl Findings {
    const NONE: Self = Self { least: f64::INFINITY, most: f64::NEG_INFINITY, worst: (0.0, 0, 0) };

    #[inline]
    fn add(&mut self, other: Self) {
        self.least = if other.least < self.least { other.least } else { self.least };
        self.most = if other.most > self.most { other.most } else { self.most };
        if other.worst.0 > self.worst.0 {
            self.worst = other.worst;
        }
    }
}

impl Gram<'_> {
    /// Whether the matrix is symmetric up to rounding.
    pub fn is_symmetric(&self) -> Result<bool> {
        match self.ensure_symmetric("") {
            Err(Error::InvalidInput(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Fails unless the matrix is symmetric up to rounding. `advice` ends the message.
    pub(crate) fn ensure_symmetric(&self, advice: &str) -> Result<()> {
        let Form::Dense { matrix, .. } = self.form else { return Ok(()) };
        let Findings { least, most, worst: (gap, row, col) } = compare(matrix)?;
        // A share of the range allows for entries computed in `f32`, whatever they are stored in.
        let (share, epsilon) = match matrix.precision() {
            Precision::Single => (1e-4, f32::EPSILON.into()),
            Precision::Double => (1e-5, f64::EPSILON),
        };
        if gap <= share * most - share * least + 8.0 * epsilon * most.max(-least) {
            return Ok(());
        }
        Err(Error::InvalidInput(format!(
            "{} is not symmetric: entry [{row}, {col}] is {:?} but [{col}, {row}] is {:?}; {advice}",
            self.name,
            matrix.get(row, col),
            matrix.get(col, row)
        )))
    }
}

fn compare(matrix: Matrix<'_>) -> Result<Findings> {
    let (n, mut total) = (matrix.rows, Findings::NONE);
    let band = |(): &mut (), index| {
        let (rows, mut found) = (nth_block(index, BAND, n), Findings::NONE);
        for col in rows.start..n {
            for row in rows.start..rows.end.min(col + 1) {
                let (upper, lower) = (matrix.get(row, col), matrix.get(col, row));
                found.add(Findings {
                    least: upper,
                    most: upper,
                    worst: ((upper - lower).abs(), row, col),
                });
            }
        }
        Ok(found)
    };
    Job { tasks: n.div_ceil(BAND), cycles: 2.0 * n as f64 * n as f64 }
        .fold(band, |_, found| total.add(found))?;
    Ok(total)
}
