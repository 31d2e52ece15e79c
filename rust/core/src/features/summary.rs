//! The first pass over samples: column means, spreads and the check for non-finite values.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::exec::Job;
use crate::matrix::{Matrix, blocks, nth_block, with_values};
use crate::scalar::{Real, binary_exponent};
use crate::simd::*;

/// The entries that one task reads: a fraction of a millisecond.
const TASK_ENTRIES: usize = 1 << 18;
/// The columns whose running sums stay in the first-level cache.
const MAX_WIDTH: usize = 1024;
/// Narrower matrices are read several rows at a time, to fill the vectors.
const MIN_WIDTH: usize = 64;

/// Per-column statistics, relative to the first row so that a large offset costs no digits.
#[derive(Debug, Clone)]
pub(crate) struct Summary {
    pub origin: Vec<f64>,
    /// The mean minus the origin.
    pub drift: Vec<f64>,
    /// The largest distance from the origin; exactly 0 for a constant column.
    pub spread: Vec<f64>,
}

impl Summary {
    /// Summarises `x`, each row times its `row_scale`. Fails on empty or non-finite input.
    pub fn of(x: Matrix<'_>, row_scale: Option<&[f64]>) -> Result<Self> {
        x.ensure_not_empty()?;
        let first_scale = row_scale.map_or(1.0, |scale| scale[0]);
        let origin: Vec<f64> = (0..x.cols).map(|col| x.get(0, col) * first_scale).collect();
        let (mut drift, mut spread) = (vec![0.0_f64; x.cols], vec![0.0_f64; x.cols]);

        let width = if x.is_row_major() { MAX_WIDTH } else { TASK_ENTRIES.div_ceil(x.rows) };
        let height = TASK_ENTRIES / width.min(x.cols);
        let (across, down) = (x.cols.div_ceil(width), x.rows.div_ceil(height));
        let cols_of = |task: usize| nth_block(task % across, width, x.cols);
        Job { tasks: across * down, cycles: x.rows as f64 * x.cols as f64 }.fold(
            |(), task| {
                let (rows, cols) = (nth_block(task / across, height, x.rows), cols_of(task));
                let row_scale = row_scale.map(|scale| &scale[rows.clone()]);
                Ok(scan(x.block(rows, cols.clone()), row_scale, &origin[cols]))
            },
            |task, part: Partial| {
                add_to(&mut drift[cols_of(task)], &part.sum);
                for (spread, part) in spread[cols_of(task)].iter_mut().zip(part.spread) {
                    *spread = spread.max(part);
                }
            },
        )?;
        if drift.iter().any(|sum| !sum.is_finite()) {
            x.locate_non_finite()?;
            return Err(Error::Numerical(format!(
                "the column sums of {} overflow; divide it by a constant",
                x.name
            )));
        }
        drift.iter_mut().for_each(|sum| *sum /= x.rows as f64);
        Ok(Self { origin, drift, spread })
    }

    pub fn largest_spread(&self) -> f64 {
        self.spread.iter().copied().fold(0.0, f64::max)
    }

    /// The power of two that brings the centred columns near 1.
    pub fn exponent(&self) -> i32 {
        binary_exponent(match self.largest_spread() {
            0.0 => self.origin.iter().fold(0.0, |largest, value| value.abs().max(largest)),
            spread => spread,
        })
    }
}

impl Matrix<'_> {
    /// Fails, naming the place, if an entry is NaN or infinite.
    pub fn ensure_finite(&self) -> Result<()> {
        match Summary::of(*self, None) {
            // Only the sums overflowed.
            Ok(_) | Err(Error::Numerical(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

struct Partial {
    sum: Vec<f64>,
    spread: Vec<f64>,
}

impl Partial {
    fn zeros(len: usize) -> Self {
        Self { sum: vec![0.0; len], spread: vec![0.0; len] }
    }

    /// Adds one deviation to each of the first slots.
    #[inline(always)]
    fn add(&mut self, deviations: impl Iterator<Item = f64>) {
        for ((sum, spread), deviation) in self.sum.iter_mut().zip(&mut self.spread).zip(deviations)
        {
            *sum += deviation;
            *spread = if deviation.abs() > *spread { deviation.abs() } else { *spread };
        }
    }

    /// Moves everything into the slots `into` of `target`, which they take in turn.
    #[inline(always)]
    fn drain(&mut self, target: &mut Self, into: Range<usize>) {
        for ((sum, spread), slot) in self.sum.iter_mut().zip(&mut self.spread).zip(into.cycle()) {
            target.sum[slot] += std::mem::take(sum);
            target.spread[slot] = target.spread[slot].max(std::mem::take(spread));
        }
    }
}

fn scan(x: Matrix<'_>, row_scale: Option<&[f64]>, origin: &[f64]) -> Partial {
    with_values!(x, data => vectorize!(_ => if x.is_row_major() {
        scan_rows(data, x, row_scale, origin)
    } else {
        scan_columns(data, x, row_scale, origin)
    }))
}

#[inline(always)]
fn scan_rows<U: Real>(
    data: &[U],
    x: Matrix<'_>,
    row_scale: Option<&[f64]>,
    origin: &[f64],
) -> Partial {
    let joinable = row_scale.is_none() && x.row_stride == x.cols;
    let together = if joinable { MIN_WIDTH.div_ceil(x.cols).min(x.rows) } else { 1 };
    let origins = origin.repeat(together);
    let mut slots = Partial::zeros(origins.len());
    for rows in blocks(0..x.rows, together) {
        let scale = row_scale.map_or(1.0, |scale| scale[rows.start]);
        let values = &data[rows.start * x.row_stride..][..rows.len() * x.cols];
        slots
            .add(values.iter().zip(&origins).map(|(&value, origin)| value.into() * scale - origin));
    }
    let mut total = Partial::zeros(x.cols);
    slots.drain(&mut total, 0..x.cols);
    total
}

#[inline(always)]
fn scan_columns<U: Real>(
    data: &[U],
    x: Matrix<'_>,
    row_scale: Option<&[f64]>,
    origin: &[f64],
) -> Partial {
    // Few slots for short columns, where emptying them would cost more than filling them.
    let width = (x.rows / 128 * 8).clamp(8, MIN_WIDTH);
    let (mut slots, mut total) = (Partial::zeros(width), Partial::zeros(x.cols));
    for (col, &origin) in origin.iter().enumerate() {
        for rows in blocks(0..x.rows, width) {
            let values = data[col * x.col_stride..][rows.clone()].iter();
            let scales = row_scale.map_or(&[1.0; MIN_WIDTH][..], |scale| &scale[rows]);
            slots.add(values.zip(scales).map(|(&value, scale)| value.into() * scale - origin));
        }
        slots.drain(&mut total, col..col + 1);
    }
    total
}
