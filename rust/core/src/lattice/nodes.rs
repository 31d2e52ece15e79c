//! Where the nodes of a column lie, and the features of its rows.
//!
//! Distances are in units of σ√2, so that the kernel is e^-(x - y)². The feature of x at node t is a
//! constant times e^-2(x - t)². The line is cut into cells; all rows of one cell use the same nodes.

use std::array::from_fn;
use std::f64::consts::FRAC_2_SQRT_PI;
use std::sync::LazyLock;

use crate::error::Result;
use crate::exec::{Job, checkpoint_at, sort_by};
use crate::features::RowSource;
use crate::kernel::{Profile, from_sort_key, sort_key};
use crate::memory::try_zeros;
use crate::simd::vectorize;

/// The distance between nodes. The trapezoid rule errs by 2e^-(π / 2 STEP)², which is 3e-16.
pub(super) const STEP: f64 = 0.26;
/// The nodes within one cell.
pub(super) const CELL: usize = 8;
/// The nodes that a row uses: those of its cell, and of two more on each side. Features beyond them
/// are below 1e-16.
pub(super) const WINDOW: usize = 5 * CELL;
const CELL_WIDTH: f64 = CELL as f64 * STEP;
/// The distance from the first node of a window to its middle.
const RADIUS: f64 = (WINDOW - 1) as f64 / 2.0 * STEP;
/// The rows whose exponentials are computed together.
const BATCH: usize = 64;
const TASK_ROWS: usize = 1 << 14;

/// The features of one row at the nodes of its window.
pub(super) type Features = [f64; WINDOW];

/// Those of a row in the middle of its cell.
static CENTRAL: LazyLock<Features> = LazyLock::new(|| {
    let distance = |node: usize| (node as f64 - (WINDOW - 1) as f64 / 2.0) * STEP;
    from_fn(|node| (FRAC_2_SQRT_PI * STEP).sqrt() * (-2.0 * distance(node).powi(2)).exp())
});

/// A cell that holds rows. They are measured from a value in it, so far rows keep their digits.
struct Cell {
    least: f64,
    /// How far `least` lies above the middle of the cell.
    offset: f64,
    /// Where its window starts.
    first_node: usize,
    rows_before: usize,
}

enum Column<'g> {
    Borrowed(RowSource<'g>),
    Owned(Vec<f64>),
}

impl Column<'_> {
    #[inline(always)]
    fn value(&self, row: usize) -> f64 {
        match self {
            Self::Borrowed(column) => column.raw_value(row, 0),
            Self::Owned(values) => values[row],
        }
    }
}

pub(super) struct Nodes<'g> {
    column: Column<'g>,
    /// What turns the column's values into units of σ√2.
    scale: f64,
    /// Ascending. Empty stretches have no nodes.
    cells: Vec<Cell>,
    /// For each row, its index in `cells`.
    cell_of: Vec<u32>,
}

impl<'g> Nodes<'g> {
    /// `None` if the rows need more than `most` nodes.
    pub fn new(column: &RowSource<'g>, most: usize) -> Result<Option<Self>> {
        let (n, scale) = (column.rows(), column.column(0).scale);
        let mut keys: Vec<i64> = try_zeros(n, 1)?;
        keys.iter_mut().zip(0..).for_each(|(key, row)| *key = sort_key(column.raw_value(row, 0)));
        sort_by(&mut keys, i64::cmp)?;
        let (mut cells, mut rest) = (Vec::new(), &keys[..]);
        let mut cell =
            Cell { least: from_sort_key(keys[0]), offset: 0.0, first_node: 0, rows_before: 0 };
        loop {
            checkpoint_at(cells.len())?;
            let place = |key: i64| (from_sort_key(key) - cell.least) * scale + cell.offset;
            rest = &rest[1..];
            rest = &rest[rest.partition_point(|&key| place(key) < CELL_WIDTH / 2.0)..];
            let Some(&key) = rest.first() else { break };
            // Past a gap so wide that the windows do not overlap, the nodes start afresh.
            let (offset, nodes) = match (place(key) / CELL_WIDTH).round() {
                steps if steps < (WINDOW / CELL) as f64 => {
                    (place(key) - steps * CELL_WIDTH, steps as usize * CELL)
                }
                _ => (0.0, WINDOW),
            };
            let first_node = cell.first_node + nodes;
            if first_node > most {
                return Ok(None);
            }
            let next =
                Cell { least: from_sort_key(key), offset, first_node, rows_before: n - rest.len() };
            cells.push(std::mem::replace(&mut cell, next));
        }
        cells.push(cell);
        drop(keys);

        let mut cell_of: Vec<u32> = try_zeros(n, 1)?;
        Job::each_mut(cell_of.chunks_mut(TASK_ROWS), 20.0 * n as f64, |(), task, found| {
            for (found, row) in found.iter_mut().zip(task * TASK_ROWS..) {
                let value = column.raw_value(row, 0);
                *found = cells[1..].partition_point(|cell| cell.least <= value) as u32;
            }
            Ok(())
        })?;
        Ok(Some(Self { column: Column::Borrowed(column.clone()), scale, cells, cell_of }))
    }

    pub fn into_owned(self) -> Nodes<'static> {
        let column = Column::Owned((0..self.rows()).map(|row| self.column.value(row)).collect());
        Nodes { column, scale: self.scale, cells: self.cells, cell_of: self.cell_of }
    }

    pub fn rows(&self) -> usize {
        self.cell_of.len()
    }

    /// The signed distance between two rows.
    pub fn distance(&self, a: usize, b: usize) -> f64 {
        (self.column.value(a) - self.column.value(b)) * self.scale
    }

    /// The index of a row's cell.
    pub fn cell(&self, row: usize) -> usize {
        self.cell_of[row] as usize
    }

    /// For each cell, the number of rows in the cells before it.
    pub fn cell_starts(&self) -> Vec<usize> {
        self.cells.iter().map(|cell| cell.rows_before).collect()
    }

    /// The number of nodes.
    pub fn count(&self) -> usize {
        self.cells[self.cells.len() - 1].first_node + WINDOW
    }

    /// Where the window of a row starts.
    pub fn first_node(&self, row: usize) -> usize {
        self.cells[self.cell(row)].first_node
    }

    /// Calls `visit` with each of `rows`, the start of its window and its features. Mark `visit`
    /// `#[inline(always)]`, so that it is vectorised.
    #[inline(always)]
    pub fn for_each(
        &self,
        mut rows: impl Iterator<Item = usize>,
        mut visit: impl FnMut(usize, usize, &Features),
    ) {
        let (mut batch, mut factors, central) = ([(0, 0); BATCH], [[0.0; 2]; BATCH], &*CENTRAL);
        loop {
            let mut count = 0;
            for row in rows.by_ref().take(BATCH) {
                let cell = &self.cells[self.cell(row)];
                let u = (self.column.value(row) - cell.least) * self.scale + cell.offset;
                // Beside those of the middle, a row's features are a geometric sequence. These are
                // the negated logarithms of its first term and of its ratio.
                factors[count] = [u * (2.0 * u + 4.0 * RADIUS), -4.0 * STEP * u];
                batch[count] = (row, cell.first_node);
                count += 1;
            }
            if count == 0 {
                return;
            }
            Profile::Decay.apply(factors[..count].as_flattened_mut(), false);
            vectorize!(_ => for (&(row, first_node), &[first, ratio]) in batch[..count].iter().zip(&factors) {
                let (mut features, square) = (*central, ratio * ratio);
                let mut terms = [1.0, ratio, square, square * ratio].map(|power| first * power);
                for four in features.as_chunks_mut::<4>().0 {
                    for (feature, term) in four.iter_mut().zip(&mut terms) {
                        *feature *= *term;
                        *term *= square * square;
                    }
                }
                visit(row, first_node, &features);
            });
        }
    }
}

/// Adds `weight` times `features` to the start of `totals`.
#[inline(always)]
pub(super) fn add_window(totals: &mut [f64], weight: f64, features: &Features) {
    for (total, feature) in totals[..WINDOW].iter_mut().zip(features) {
        *total += weight * feature;
    }
}

/// The dot product of `features` with the start of `values`.
#[inline(always)]
pub(super) fn dot_window(values: &[f64], features: &Features) -> f64 {
    let mut sums = [0.0; CELL];
    for (values, features) in values[..WINDOW].chunks_exact(CELL).zip(features.chunks_exact(CELL)) {
        for lane in 0..CELL {
            sums[lane] += values[lane] * features[lane];
        }
    }
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}
