//! The sums that involve class labels, found without writing out their matrix or factor.

use std::ops::Range;

use super::factor_products::MAX_COLUMNS;
use super::sums::Side;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes};
use crate::labels::Labels;
use crate::linalg::{DEPTH, Panels, panel_width};
use crate::matrix::{blocks, nth_block};
use crate::memory::try_zeros;
use crate::simd::*;

/// The sums by class that one task keeps, and the entries that it reads.
const CLASS_SUMS: usize = 1 << 15;
const CLASS_TASK_ENTRIES: usize = 1 << 18;

/// The squared norm of the per-class sums of centred rows.
pub(super) fn features_with_classes(features: &Features<'_>, labels: &Labels) -> Result<f64> {
    let (n, d, classes) = (features.rows(), features.cols(), labels.counts().len());
    if classes == 1 {
        return Ok(0.0);
    }
    // Each task keeps one sum per class and column, so many classes get few columns and many rows.
    let task_cols = (CLASS_SUMS / classes).max(1).next_multiple_of(MAX_LANES).min(MAX_COLUMNS);
    let task_rows = (CLASS_TASK_ENTRIES / task_cols.min(d)).max(16 * classes);
    let (down, mut sums, mut total) = (n.div_ceil(task_rows), Vec::new(), 0.0);
    Job { tasks: d.div_ceil(task_cols) * down, cycles: n as f64 * d as f64 }.fold(
        |panels, task| {
            let (rows, cols) =
                (nth_block(task % down, task_rows, n), nth_block(task / down, task_cols, d));
            class_sums(features, labels, rows, cols, panels)
        },
        |task, part| {
            match task % down {
                0 => sums = part,
                _ => add_to(&mut sums, &part),
            }
            total += if task % down == down - 1 { dot(&sums, &sums) } else { 0.0 };
        },
    )?;
    Ok(total)
}

/// One row of sums for each class, padded with zeros.
fn class_sums(
    features: &Features<'_>,
    labels: &Labels,
    rows: Range<usize>,
    cols: Range<usize>,
    panels: &mut Panels<f64>,
) -> Result<Vec<f64>> {
    let stride = cols.len().next_multiple_of(MAX_LANES);
    let mut sums = try_zeros(labels.counts().len(), stride)?;
    for rows in blocks(rows, DEPTH) {
        checkpoint()?;
        features.pack(Lanes::Columns, rows.clone(), cols.clone(), panels);
        vectorize!(simd => {
            let (len, width) = (lanes::<f64, _>(simd), panel_width::<f64, _>(simd));
            for first in (0..cols.len()).step_by(width) {
                let steps = panels.panel(simd, first).chunks_exact(width);
                for (row, code) in steps.zip(&labels.codes()[rows.clone()]) {
                    let sums = &mut sums[code * stride + first..][..width];
                    for half in [0, len] {
                        let sum = load::<f64, _>(simd, &sums[half..]) + load::<f64, _>(simd, &row[half..]);
                        store(sum, &mut sums[half..]);
                    }
                }
            }
        });
    }
    Ok(sums)
}

/// Σ (observed - expected)² over the cells of the contingency table, which is never larger than n.
pub(super) fn classes_with_classes(a: &Labels, b: &Labels) -> Result<f64> {
    let n = a.codes().len() as i128;
    // Times n², every term is a whole number below 2n⁴, so the sum is exact.
    let visited = |i: usize, j: usize, count: usize| {
        n * count as i128 * (n * count as i128 - 2 * a.counts()[i] as i128 * b.counts()[j] as i128)
    };
    let mut total = squared_counts(a) * squared_counts(b);
    if std::ptr::eq(a, b) {
        total +=
            a.counts().iter().enumerate().map(|(i, &count)| visited(i, i, count)).sum::<i128>();
    } else if a.counts().len() <= a.codes().len() / b.counts().len() {
        let width = b.counts().len();
        let mut cells: Vec<usize> = try_zeros(a.counts().len(), width)?;
        a.codes().iter().zip(b.codes()).for_each(|(i, j)| cells[i * width + j] += 1);
        let terms =
            cells.iter().enumerate().map(|(at, &count)| visited(at / width, at % width, count));
        total += terms.sum::<i128>();
    } else {
        let pairs = || a.codes().iter().copied().zip(b.codes().iter().copied());
        let (cells, mut next) = (Labels::try_new(pairs())?, 0);
        for ((i, j), &cell) in pairs().zip(cells.codes()) {
            // Cells are numbered in order of first appearance.
            if cell == next {
                total += visited(i, j, cells.counts()[cell]);
                next += 1;
            }
        }
    }
    Ok(total as f64 / (n * n) as f64)
}

fn squared_counts(labels: &Labels) -> i128 {
    labels.counts().iter().map(|&count| (count as i128).pow(2)).sum()
}

/// The sums of the matrix with these entries within a class and between classes.
pub(super) fn class_side<'g>(
    labels: &Labels,
    [within, between]: [f64; 2],
    name: &'g str,
) -> Side<'g> {
    let (n, alike) = (labels.codes().len(), squared_counts(labels));
    let square = within * within * (alike - n as i128) as f64
        + between * between * ((n as i128).pow(2) - alike) as f64;
    let line = |&count: &usize| within * (count - 1) as f64 + between * (n - count) as f64;
    let by_class: Vec<f64> = labels.counts().iter().map(line).collect();
    let rows: Vec<f64> = labels.codes().iter().map(|&code| by_class[code]).collect();
    Side { name, square, cols: rows.clone(), rows, diagonal: vec![within; n], ..Side::default() }
}

/// The diagonal of the centred matrix.
pub(super) fn class_diagonal(labels: &Labels, gap: f64) -> Vec<f64> {
    let (n, squares) = (labels.codes().len() as i128, squared_counts(labels));
    let entry =
        |&count: &usize| gap * (n * (n - 2 * count as i128) + squares) as f64 / (n * n) as f64;
    let by_class: Vec<f64> = labels.counts().iter().map(entry).collect();
    labels.codes().iter().map(|&code| by_class[code]).collect()
}

/// Each row's mean less half the grand mean.
pub(super) fn class_margin(labels: &Labels, gap: f64) -> Vec<f64> {
    let n = labels.codes().len() as f64;
    let constant = ((1.0 - gap) - gap * squared_counts(labels) as f64 / (n * n)) / 2.0;
    labels.codes().iter().map(|&code| gap * labels.counts()[code] as f64 / n + constant).collect()
}
