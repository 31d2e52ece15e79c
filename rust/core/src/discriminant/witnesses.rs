//! A few of the rows behind some moments, on which what the moments suggest can be tried.

use std::fmt;

use crate::error::Result;
use crate::features::spread_rows;
use crate::matrix::Matrix;
use crate::random::derive_seed;
use crate::state::{State, damaged, state_of};

const MAX_ROWS: usize = 64;

/// A fair sample of the rows, in their order, however they were cut into batches.
#[derive(Clone, Default)]
pub(super) struct Witnesses {
    /// Row by row.
    values: Vec<f64>,
    /// For each row, a random share over the number of rows that it stands for. The lowest are kept.
    tickets: Vec<f64>,
    /// The rows that they were drawn from.
    drawn_from: f64,
}

impl Witnesses {
    pub fn of(x: Matrix<'_>, weights: Option<&[f64]>) -> Self {
        let mut rows = spread_rows(MAX_ROWS, x.rows);
        let scale = rows.len() as f64 / x.rows as f64 / u64::MAX as f64;
        rows.retain(|&row| weights.is_none_or(|weights| weights[row] > 0.0));
        let (mut values, mut tickets) = (Vec::with_capacity(rows.len() * x.cols), Vec::new());
        for row in rows {
            values.extend((0..x.cols).map(|col| x.get(row, col)));
            let bits = values[values.len() - x.cols..].iter().map(|value| value.to_bits());
            let hash = bits.fold(0_u64, |hash, bits| hash.rotate_left(23).wrapping_add(bits));
            tickets.push(derive_seed(hash, row as u64) as f64 * scale);
        }
        Self { values, tickets, drawn_from: x.rows as f64 }
    }

    fn each(&self) -> impl Iterator<Item = (&[f64], f64)> {
        let cols = self.values.len().checked_div(self.tickets.len()).unwrap_or(1);
        self.values.chunks(cols).zip(self.tickets.iter().copied())
    }

    /// None unless they speak for most of `all` rows. After stored moments they do not.
    pub fn rows(&self, all: f64) -> Vec<&[f64]> {
        self.each().map(|(row, _)| row).filter(|_| 2.0 * self.drawn_from > all).collect()
    }

    pub fn joined(&self, other: &Self) -> Self {
        let all: Vec<_> = self.each().chain(other.each()).collect();
        let mut kept: Vec<usize> = (0..all.len()).collect();
        kept.sort_by(|&a, &b| all[a].1.total_cmp(&all[b].1));
        kept.truncate(MAX_ROWS);
        kept.sort_unstable();
        Self {
            values: kept.iter().map(|&place| all[place].0).collect::<Vec<_>>().concat(),
            tickets: kept.iter().map(|&place| all[place].1).collect(),
            drawn_from: self.drawn_from + other.drawn_from,
        }
    }

    pub fn to_state(&self) -> State {
        let Self { values, tickets, drawn_from } = self.clone();
        state_of([("witnesses", values), ("tickets", tickets), ("drawn_from", vec![drawn_from])])
    }

    /// There are none in a state without them.
    pub fn from_state(state: &mut State, cols: usize) -> Result<Self> {
        let [values, tickets, drawn_from] = ["witnesses", "tickets", "drawn_from"]
            .map(|name| state.remove(name).unwrap_or_default());
        if values.len() != tickets.len() * cols || (cols == 0 && !tickets.is_empty()) {
            return Err(damaged());
        }
        Ok(Self { values, tickets, drawn_from: drawn_from.iter().sum() })
    }
}

/// Without the rows, which do not belong in logs.
impl fmt::Debug for Witnesses {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} rows", self.tickets.len())
    }
}
