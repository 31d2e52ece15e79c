//! The factored route. For HKH = AAᵀ and HLH = BBᵀ, ⟨HKH, HLH⟩ = ‖AᵀB‖², which is linear in n.

use std::ops::Range;

use super::Request;
use super::sums::{Centring, Side, Sums};
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::features::{Features, Lanes};
use crate::gram::{Factor, Gram};
use crate::labels::Labels;
use crate::linalg::{DEPTH, Panels, panel_width};
use crate::matrix::{blocks, nth_block};
use crate::memory::{ensure_fits, try_zeros};
use crate::moments::{Columns, co_moments};
use crate::scalar::Precision;
use crate::simd::*;

/// Wider features are taken in blocks of this many columns, which bounds the memory per thread.
pub(super) const MAX_COLUMNS: usize = 1024;
/// Removing the diagonal may cancel these factors of a norm before more precision is needed.
pub(super) const MAX_SINGLE_CANCELLATION: f64 = 10.0;
pub(super) const MAX_DOUBLE_CANCELLATION: f64 = 1e4;
/// Counts are exact, so all that cancellation can leave of the norm of classes is this share.
pub(super) const CLASS_NOISE: f64 = 1e-12;
/// The sums by class that one task keeps, and the entries that it reads.
const CLASS_SUMS: usize = 1 << 15;
const CLASS_TASK_ENTRIES: usize = 1 << 18;

/// Two operands that both have a factor.
pub(super) struct Pair<'g> {
    grams: [&'g Gram<'g>; 2],
    pub factors: [Factor<'g>; 2],
}

impl<'g> Pair<'g> {
    pub fn of(a: &'g Gram<'_>, b: &'g Gram<'_>) -> Option<Self> {
        Some(Self { grams: [a, b], factors: [a.factor()?, b.factor()?] })
    }

    pub fn cycles(&self) -> f64 {
        let width = |factor| {
            if let Factor::Features(features) = factor { features.cols() as f64 } else { 0.0 }
        };
        let width: f64 = self.factors.into_iter().map(width).sum();
        // Half of a square of products, at sixteen a cycle.
        self.grams[0].n() as f64 * width * (width / 32.0 + 1.0)
    }

    /// `None` when a few rows dominate so much that only the tiled route is accurate.
    pub fn sums(&self, request: Request) -> Result<Option<Sums<'g>>> {
        let native = self.grams.iter().filter_map(|gram| gram.rounding()).max();
        if native == Some(Precision::Single) {
            let sums = self.sums_in(Precision::Single, request)?;
            if self.is_accurate(&sums, request, MAX_SINGLE_CANCELLATION) {
                return Ok(Some(sums));
            }
        }
        let sums = self.sums_in(Precision::Double, request)?;
        Ok(self.is_accurate(&sums, request, MAX_DOUBLE_CANCELLATION).then_some(sums))
    }

    pub fn is_accurate(&self, sums: &Sums<'_>, request: Request, max_cancellation: f64) -> bool {
        let keeps_digits = |side: &Side<'_>| {
            // Where the noise is known, a norm is either above it or zero.
            let exact = request.centring != Centring::Unbiased || side.noise > 0.0;
            let finite = side.square.is_finite();
            finite
                && (exact
                    || side.energy(Centring::Biased)
                        <= max_cancellation * side.norm(sums.n, request.centring))
        };
        sums.cross.is_finite() && sums.sides.iter().all(keeps_digits)
    }

    fn sums_in(&self, precision: Precision, request: Request) -> Result<Sums<'g>> {
        let [cross, squares @ ..] = self.inner_products(precision, request.norms)?;
        let mut sides = [self.side(0, squares[0], request)?, self.side(1, squares[1], request)?];
        let cross = cross - dot(&sides[0].diagonal, &sides[1].diagonal);
        for side in &mut sides {
            side.square -= dot(&side.diagonal, &side.diagonal);
        }
        Ok(Sums { n: self.grams[0].n(), cross, sides })
    }

    /// The sums of K′ = HKH, whose rows add up to 0. Only the unbiased formula needs its diagonal
    /// apart, so otherwise that stays within `square`.
    pub fn side(&self, index: usize, square: f64, request: Request) -> Result<Side<'g>> {
        let (gram, factor) = (self.grams[index], self.factors[index]);
        let mut side =
            Side { name: gram.name, square, exponent: gram.exponent(), ..Side::default() };
        if request.centring == Centring::Unbiased || request.margins {
            ensure_fits::<f64>(gram.n(), 6)?;
        }
        if request.centring == Centring::Unbiased {
            side.diagonal = match factor {
                Factor::Features(features) => {
                    // U-centring leaves nothing of these, whatever rounding suggests.
                    if features.all_rows_but_one_are_equal() {
                        side.noise = square / 2.0;
                    }
                    features.squared_norms()?
                }
                Factor::Classes { labels, gap } => {
                    side.noise = CLASS_NOISE * square;
                    class_diagonal(labels, gap)
                }
            };
            side.rows = side.diagonal.iter().map(|entry| -entry).collect();
            side.cols = side.rows.clone();
        }
        if request.margins {
            side.row_margin = match factor {
                Factor::Features(features) => gram.margin(features)?,
                Factor::Classes { labels, gap } => class_margin(labels, gap),
            };
            side.col_margin = side.row_margin.clone();
        }
        Ok(side)
    }

    /// ‖AᵀB‖², ‖AᵀA‖² and ‖BᵀB‖². Without `norms`, those of features are skipped and given as 1.
    fn inner_products(&self, precision: Precision, norms: bool) -> Result<[f64; 3]> {
        let [a, b] = self.factors;
        if let (Factor::Features(a), Factor::Features(b), true) = (a, b, norms)
            && a.cols().max(b.cols()) <= MAX_COLUMNS
        {
            // One pass packs each block of rows once for all three.
            let sets = [a, b].map(|features| Columns { features, range: 0..features.cols() });
            let squares = squared_co_moments(&sets, &[(0, 1), (0, 0), (1, 1)], precision)?;
            return Ok([squares[0], squares[1], squares[2]]);
        }
        let own = |factor| match factor {
            Factor::Features(_) if !norms => Ok(1.0),
            _ => inner_product(factor, factor, precision),
        };
        Ok([inner_product(a, b, precision)?, own(a)?, own(b)?])
    }
}

pub(super) fn inner_product(a: Factor<'_>, b: Factor<'_>, precision: Precision) -> Result<f64> {
    match (a, b) {
        (Factor::Features(a), Factor::Features(b)) => features_with_features(a, b, precision),
        (Factor::Features(features), Factor::Classes { labels, gap })
        | (Factor::Classes { labels, gap }, Factor::Features(features)) => {
            Ok(gap * features_with_classes(features, labels)?)
        }
        (Factor::Classes { labels: a, gap: a_gap }, Factor::Classes { labels: b, gap: b_gap }) => {
            Ok(a_gap * b_gap * classes_with_classes(a, b)?)
        }
    }
}

pub(super) fn squared_co_moments(
    sets: &[Columns<'_>],
    pairs: &[(usize, usize)],
    precision: Precision,
) -> Result<Vec<f64>> {
    let square = |(&(a, b), matrix): (&(usize, usize), Vec<f64>)| {
        let rows = matrix.chunks_exact(sets[b].range.len()).enumerate();
        let row_square = |(index, row): (usize, &[f64])| match a == b {
            true => row[index].powi(2) + 2.0 * dot(&row[index + 1..], &row[index + 1..]),
            false => dot(row, row),
        };
        rows.map(row_square).sum()
    };
    Ok(pairs.iter().zip(co_moments(sets, pairs, precision)?).map(square).collect())
}

fn features_with_features(a: &Features<'_>, b: &Features<'_>, precision: Precision) -> Result<f64> {
    let same = std::ptr::addr_eq(a, b);
    let mut total = 0.0;
    for left in blocks(0..a.cols(), MAX_COLUMNS) {
        for right in blocks(if same { left.start } else { 0 }..b.cols(), MAX_COLUMNS) {
            let sets = [
                Columns { features: a, range: left.clone() },
                Columns { features: b, range: right.clone() },
            ];
            total += match (same, left == right) {
                (true, true) => squared_co_moments(&sets[..1], &[(0, 0)], precision)?[0],
                (true, false) => 2.0 * squared_co_moments(&sets, &[(0, 1)], precision)?[0],
                (false, _) => squared_co_moments(&sets, &[(0, 1)], precision)?[0],
            };
        }
    }
    Ok(total)
}

/// The squared norm of the per-class sums of centred rows.
fn features_with_classes(features: &Features<'_>, labels: &Labels) -> Result<f64> {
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
fn classes_with_classes(a: &Labels, b: &Labels) -> Result<f64> {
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

/// The diagonal of the centred matrix.
fn class_diagonal(labels: &Labels, gap: f64) -> Vec<f64> {
    let (n, squares) = (labels.codes().len() as i128, squared_counts(labels));
    let entry =
        |&count: &usize| gap * (n * (n - 2 * count as i128) + squares) as f64 / (n * n) as f64;
    let by_class: Vec<f64> = labels.counts().iter().map(entry).collect();
    labels.codes().iter().map(|&code| by_class[code]).collect()
}

/// Each row's mean less half the grand mean.
fn class_margin(labels: &Labels, gap: f64) -> Vec<f64> {
    let n = labels.codes().len() as f64;
    let constant = ((1.0 - gap) - gap * squared_counts(labels) as f64 / (n * n)) / 2.0;
    labels.codes().iter().map(|&code| gap * labels.counts()[code] as f64 / n + constant).collect()
}
