//! The tests of many pairs on the same rows, for which each column is factored once.
//!
//! The features of a few columns are packed as one block, and one matrix product of two blocks gives
//! the statistics of all their pairs.

use std::ops::Range;

use super::column::Column;
use super::outcomes::{Outcome, Outcomes};
use super::table::Survey;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::exec::{Job, Progress, checkpoint};
use crate::linalg::{Axis, DEPTH, Dot, Output, PANEL, Panels, product};
use crate::matrix::blocks;
use crate::memory::{ensure_fits, try_zeros};
use crate::resample::Scheme;
use crate::simd::{Aligned, dot};

/// The product of two blocks of this many columns stays in the cache.
const BLOCK_COLUMNS: usize = 10;
/// A block of long columns has fewer, so that it holds about this many cells.
const BLOCK_CELLS: usize = 1 << 18;
/// About this many bytes of blocks of y are held at once. The blocks of x are made anew for each
/// such band.
const BAND_BYTES: usize = 1 << 30;
/// The cells of the blocks that are added to a band at a time.
const STEP_CELLS: usize = 1 << 19;
/// The cycles per row of factoring one column, and of the product of two.
const COLUMN_ROW_CYCLES: f64 = 1000.0;
const PAIR_ROW_CYCLES: f64 = 40.0;

type Tests = Vec<((usize, usize), Outcome)>;

/// Some columns of x and some of y, and the rows that all of them have.
pub(super) struct Shared<'s> {
    pub sides: [(&'s Survey<'s>, &'s [usize]); 2],
    /// Then both sides are the same columns, and each pair is tested once.
    pub symmetric: bool,
    pub rows: &'s [usize],
    /// The scheme of those rows.
    pub scheme: &'s dyn Scheme,
    pub estimator: Option<Estimator>,
}

struct Block {
    /// Each column that is served here, with its number and the lanes of its features.
    columns: Vec<(usize, Column, Range<usize>)>,
    lanes: usize,
    /// The features, `DEPTH` rows at a time.
    packed: Vec<Panels<f64>>,
}

impl Shared<'_> {
    /// Records the test of each pair for which the spectral null is valid.
    pub fn test(&self, outcomes: &mut Outcomes) -> Result<()> {
        let n = self.rows.len();
        let size = (BLOCK_CELLS / n).clamp(1, BLOCK_COLUMNS);
        let [x, y] = self.sides.map(|(_, columns)| columns.chunks(size).collect::<Vec<_>>());
        let (mut start, progress) = (0, Progress::begin());
        while start < y.len() {
            let band = self.band(&y[start..])?;
            let end = start + band.len();
            progress.report(start / band.len(), y.len().div_ceil(band.len()));
            let tasks = if self.symmetric { end } else { x.len() };
            let block_cycles = PAIR_ROW_CYCLES * (n * size * size) as f64;
            Job { tasks, cycles: block_cycles * (tasks * band.len()) as f64 }.fold(
                |(), index| {
                    let made;
                    let (left, rights) = if self.symmetric && index >= start {
                        (&band[index - start], &band[index - start..])
                    } else {
                        made = self.block(0, x[index])?;
                        (&made, &band[..])
                    };
                    let job =
                        Job { tasks: rights.len(), cycles: block_cycles * rights.len() as f64 };
                    job.collect(|scratch, right| self.between(left, &rights[right], scratch))
                },
                |_, tests: Vec<Tests>| {
                    tests
                        .into_iter()
                        .flatten()
                        .for_each(|(pair, test)| outcomes.record(pair, test));
                },
            )?;
            start = end;
        }
        Ok(())
    }

    /// The first blocks of y, until they fill a band.
    fn band(&self, columns: &[&[usize]]) -> Result<Vec<Block>> {
        let (n, mut band) = (self.rows.len(), Vec::<Block>::new());
        let cells = n * columns[0].len();
        for step in columns.chunks(STEP_CELLS.div_ceil(cells).max(2)) {
            let cycles = COLUMN_ROW_CYCLES * (cells * step.len()) as f64;
            let job = Job { tasks: step.len(), cycles };
            band.extend(job.collect(|(), index| self.block(1, step[index]))?);
            // A column also keeps its values and its diagonal.
            let vectors: usize = band.iter().map(|each| each.lanes + 2 * each.columns.len()).sum();
            if vectors * n * size_of::<f64>() >= BAND_BYTES {
                break;
            }
        }
        Ok(band)
    }

    fn block(&self, side: usize, cols: &[usize]) -> Result<Block> {
        let (n, survey) = (self.rows.len(), self.sides[side].0);
        let job = Job { tasks: cols.len(), cycles: COLUMN_ROW_CYCLES * (n * cols.len()) as f64 };
        let made = job.collect(|(), index| {
            let all = survey.table.column(cols[index])?;
            let values = self.rows.iter().map(|&row| all[row]).collect();
            Column::new(
                values,
                survey.kernel(cols[index], n),
                self.scheme,
                self.sides[1 - side].1.len(),
            )
        })?;
        let lanes = made.iter().flatten().map(|(_, features)| features.ncols()).sum();
        let (mut values, mut columns, mut next) = (try_zeros::<f64>(n, lanes)?, Vec::new(), 0);
        for (&col, made) in cols.iter().zip(made) {
            let Some((column, features)) = made else { continue };
            let own = next..next + features.ncols();
            for (feature, lane) in own.clone().enumerate() {
                values[lane * n..][..n].copy_from_slice(features.col_as_slice(feature));
            }
            next = own.end;
            columns.push((col, column, own));
        }
        ensure_fits::<f64>(n, lanes.next_multiple_of(PANEL))?;
        let across = Axis { range: 0..lanes, stride: n, subset: None };
        let pack = |range| {
            let mut panels = Panels::default();
            panels.pack(&values, &across, &Axis { range, stride: 1, subset: None });
            panels
        };
        let packed = blocks(0..if lanes == 0 { 0 } else { n }, DEPTH).map(pack).collect();
        Ok(Block { columns, lanes, packed })
    }

    fn between(&self, left: &Block, right: &Block, scratch: &mut Aligned<f64>) -> Result<Tests> {
        let upper_only = std::ptr::eq(left, right);
        let [height, stride] = [left, right].map(|block| block.lanes.next_multiple_of(PANEL));
        let (values, mut tests) = (scratch.reserve(height * stride), Vec::new());
        for (index, (a, b)) in left.packed.iter().zip(&right.packed).enumerate() {
            if index.is_multiple_of(64) {
                checkpoint()?;
            }
            product(Dot, a, b, Output { values, stride, accumulate: index > 0, upper_only });
        }
        for (place, (i, x, rows)) in left.columns.iter().enumerate() {
            for (j, y, cols) in &right.columns[if upper_only { place + 1 } else { 0 }..] {
                let products = rows.clone().map(|row| &values[row * stride..][cols.clone()]);
                let product = match rows.is_empty() || cols.is_empty() {
                    true => checkpoint().and_then(|()| x.product(y))?,
                    false => Some(products.map(|row| dot(row, row)).sum()),
                };
                let test = product.map_or(Ok(None), |found| x.test(y, found, self.estimator))?;
                tests.extend(test.map(|test| ((*i, *j), test)));
            }
        }
        Ok(tests)
    }
}
