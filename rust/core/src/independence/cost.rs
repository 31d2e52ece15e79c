//! Estimates of the time and the memory that each engine of a test takes.
//!
//! `draws` counts the orders that are summed over. With none, a cost is that of the statistic alone.

use crate::gram::Factor;
use crate::lattice::Lattice;
use crate::route::Route;
use crate::simd::MAX_LANES;
use crate::sorted::SortedKernel;

/// The dense engine keeps row numbers in `u16`, to leave the caches to the values. Its triangle would
/// take 16 GiB at this size.
pub(super) const MAX_DENSE_ROWS: usize = 1 << 16;
/// This many permutations share one computation of L.
pub(super) const DENSE_BATCH: usize = 256;
/// From about this rank of its one factor, the one-sided engine is slower than the dense one.
pub(super) const ONE_SIDED_BREAK_EVEN_RANK: usize = 16;
/// Permuted columns per one-sided pass: enough to hide the cost of the tiles, and few enough to stay
/// in cache.
const ONE_SIDED_COLUMNS: usize = 256;
/// Permuted indicators per pass of subset sums. More would make one tile too slow to interrupt.
const SUBSET_INDICATORS: usize = 4096;
/// The entries that subset sums add up in one cycle, for one indicator.
pub(super) const ENTRIES_PER_SUBSET_CYCLE: f64 = 32.0;
/// What two sorted kernels and their sums hold for each row.
const SORTED_ROW_BYTES: f64 = 128.0;

#[derive(Debug, Clone, Copy)]
pub(super) struct Cost {
    pub cycles: f64,
    pub bytes: f64,
}

/// What a cost needs to know of a factor.
#[derive(Debug, Clone, Copy)]
pub(super) struct FactorShape {
    /// The number of features, or of classes.
    pub rank: usize,
    pub classes: bool,
}

impl From<Factor<'_>> for FactorShape {
    fn from(factor: Factor<'_>) -> Self {
        Self { rank: factor.width(), classes: matches!(factor, Factor::Classes(_)) }
    }
}

/// `entry_cycles` are those of one entry of K and one of L together.
pub(super) fn dense(n: usize, draws: f64, entry_cycles: f64) -> Cost {
    let pairs = n as f64 * n as f64 / 2.0;
    let batches = (draws / DENSE_BATCH as f64).ceil();
    let cycles = pairs * (draws + entry_cycles * (1.0 + batches)) + 20.0 * n as f64 * draws;
    let bytes = match n {
        _ if draws == 0.0 => 0.0,
        0..=MAX_DENSE_ROWS => 8.0 * pairs,
        _ => f64::INFINITY,
    };
    Cost { cycles, bytes }
}

pub(super) fn factored(n: usize, draws: f64, shapes: [FactorShape; 2]) -> Cost {
    let [a, b] = shapes.map(padded_features);
    let statistic = n as f64 * (a + b).powi(2) / 32.0;
    Cost {
        cycles: statistic + draws * factored_draw_cycles(n, shapes),
        bytes: if draws > 0.0 { 8.0 * n as f64 * (a + b) } else { 0.0 },
    }
}

/// The cycles of one permutation of two factors.
pub(super) fn factored_draw_cycles(n: usize, shapes: [FactorShape; 2]) -> f64 {
    let [a, b] = shapes.map(padded_features);
    // Drawing a row's partner and fetching it take about 20 cycles.
    n as f64 * (20.0 + a.max(b) / 2.0 + a * b / 20.0)
}

/// The cycles of all circular shifts of two factors, by Fourier transforms.
pub(super) fn all_shifts_cycles(n: usize, [a, b]: [FactorShape; 2]) -> f64 {
    let per_row = (n as f64).log2() * if is_smooth(n) { 1.0 } else { 4.0 } + 6.0;
    (a.rank + 2) as f64 * (b.rank + 2) as f64 / 2.0 * n as f64 * per_row
}

/// The same for two whole matrices, apart from their entries.
pub(super) fn shifted_diagonals_cycles(n: usize) -> f64 {
    let per_row = (n as f64).log2() * if is_smooth(n) { 1.0 } else { 2.0 } + 12.0;
    n as f64 * n as f64 / 2.0 * per_row
}

/// Whether a length has only small prime factors. Any other takes transforms of a longer one.
pub(super) fn is_smooth(n: usize) -> bool {
    let rest = [2, 3, 5, 7, 11].into_iter().fold(n, |mut rest, prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    });
    rest == 1
}

/// A sorted kernel against a factor of this `shape`, or without one against another sorted kernel.
pub(super) fn sorted(n: usize, draws: f64, shape: Option<FactorShape>) -> Cost {
    let features = shape.map_or(0.0, padded_features);
    let statistic = 2.0 * SortedKernel::cycles(n) + n as f64 * features * features / 32.0;
    Cost {
        cycles: statistic + (draws + 1.0) * sorted_draw_cycles(n, shape),
        bytes: if draws > 0.0 { n as f64 * (SORTED_ROW_BYTES + 8.0 * features) } else { 0.0 },
    }
}

/// The cycles of one permutation of those.
pub(super) fn sorted_draw_cycles(n: usize, shape: Option<FactorShape>) -> f64 {
    let features = shape.map(|shape| if shape.classes { 0 } else { shape.rank });
    20.0 * n as f64 + SortedKernel::cross_cycles(n, features)
}

/// A lattice against a factor of this `shape`, or without one against another lattice.
pub(super) fn lattice(n: usize, draws: f64, shape: Option<FactorShape>) -> Cost {
    let features = shape.map(|shape| if shape.classes { 0 } else { shape.rank });
    let draw = 20.0 * n as f64 + Lattice::cross_cycles(n, features);
    Cost { cycles: (draws + 1.0) * draw, bytes: if draws > 0.0 { 32.0 * n as f64 } else { 0.0 } }
}

/// The number of features in whole vectors; 0 for classes, which are never multiplied.
fn padded_features(shape: FactorShape) -> f64 {
    if shape.classes { 0.0 } else { shape.rank.next_multiple_of(MAX_LANES) as f64 }
}

/// The number of permutations per pass that `spare` bytes allow, and the cost with it. `entry_cycles`
/// are those of the side without the factor.
pub(super) fn one_sided(
    n: usize,
    draws: f64,
    shape: FactorShape,
    entry_cycles: f64,
    spare: f64,
) -> (usize, Cost) {
    let (n, is_bits) = (n as f64, shape.classes && Route::SubsetSums.is_allowed());
    // A draw's columns, the most in one pass, their bytes per row in two copies, and their speed.
    let (rank, columns, bytes, entries_per_cycle) = match is_bits {
        true => (indicators(shape.rank), SUBSET_INDICATORS, 0.25, ENTRIES_PER_SUBSET_CYCLE),
        false => ((shape.rank - usize::from(shape.classes)).max(1), ONE_SIDED_COLUMNS, 16.0, 14.0),
    };
    let draw_bytes = bytes * n * rank as f64;
    let batch =
        columns.div_ceil(rank).min((spare / draw_bytes - 1.0) as usize).min(draws as usize).max(1);
    let per_pair = draws * rank as f64 / entries_per_cycle
        + (entry_cycles + 1.0) * ((draws / batch as f64).ceil() + 1.0);
    let cycles = n * n / 2.0 * per_pair + n * draws * (10.0 + 3.0 * rank as f64);
    (batch, Cost { cycles, bytes: draw_bytes * (batch + 1) as f64 })
}

/// The indicators that subset sums need for one draw of this many classes.
pub(super) fn indicators(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}
