//! What the matrix of a few rows tells about the entries of the whole.

use crate::alignment::{NullSums, Observed};
use crate::error::Result;
use crate::features::spread_rows;
use crate::gram::{Gram, TileSpace};
use crate::linalg::multiply;
use crate::matrix::Matrix;
use crate::route::Route;
use crate::scalar::times_power_of_two;
use crate::simd::{sum_vectors, vectorize};

/// The number of rows from which the moments of the entries are estimated.
pub const SAMPLE_ROWS: usize = 512;
/// That for a rough estimate, which takes a thirtieth of the time.
const ROUGH_ROWS: usize = 96;
/// The kurtosis less the squared skewness is 1 for two values, and 1.8 for uniform ones.
const TWO_CLUSTERS: f64 = 1.35;
/// A sample whose mean square is below this share of the whole matrix's has missed rare entries.
const FAIR_SHARE: f64 = 0.8;

/// How well the moments of the entries are estimated. A rough estimate errs on the large side.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    Rough,
    Full,
}

impl Effort {
    /// The rough sample is a part of the full one, which is all that a test in blocks holds.
    pub(super) fn rows(self, n: usize) -> Vec<usize> {
        let rows = spread_rows(SAMPLE_ROWS, n);
        match self {
            Self::Rough => {
                Vec::from_iter(spread_rows(ROUGH_ROWS, rows.len()).iter().map(|&at| rows[at]))
            }
            Self::Full => rows,
        }
    }

    /// The effort that is made for `n` rows, if this one is asked for.
    pub(super) fn for_rows(self, n: usize) -> Self {
        if Route::RoughEntries.take_if(self == Self::Rough && n >= 2 * ROUGH_ROWS) {
            self
        } else {
            Self::Full
        }
    }
}

/// The standardised moments of the entries off the diagonal, in absolute value.
#[derive(Clone, Copy)]
pub(super) struct EntryMoments {
    pub skewness: f64,
    pub kurtosis: f64,
}

impl EntryMoments {
    /// If the entries are products of one feature, the gap between that feature's two clusters, in
    /// standard deviations; 0 if it has none. The entries' moments are the squares of the feature's.
    pub fn step(self) -> f64 {
        let is_split = self.kurtosis > 0.0 && self.kurtosis.sqrt() - self.skewness < TWO_CLUSTERS;
        if is_split { (4.0 + self.skewness).sqrt() } else { 0.0 }
    }
}

/// The U-centred matrix of some rows, scaled to norm 1.
pub(super) struct Sample {
    /// The sums of the third and of the fourth powers of its entries.
    cubes: f64,
    fourths: f64,
    /// Its number of rows.
    size: usize,
    /// The root mean square of its entries before scaling, over that of the whole matrix's.
    pub spread: f64,
}

impl Sample {
    /// Unless the matrix is zero, `visit` sees each of its rows, and what centring left on the diagonal.
    pub fn of(
        gram: &Gram<'_>,
        whole: &NullSums,
        rows: &[usize],
        mut visit: impl FnMut(&[f64], f64),
    ) -> Result<Self> {
        let (size, (gram, power)) = (rows.len(), gram.clone().standardised());
        let (excerpt, mut space) = (gram.excerpt(rows, Some(rows))?, TileSpace::default());
        let block = Gram::dense(excerpt.tile(&mut space, 0..size)?)?;
        let (observed, [centred, _]) = Observed::tiled(&block, &block, true)?;
        let ratio = root_mean_square(observed.norms[0], size)
            / root_mean_square(whole.unbiased_norm, whole.n);
        let spread = times_power_of_two(ratio, centred.exponent() + power - whole.exponent);
        let mut sample = Self { cubes: 0.0, fourths: 0.0, size, spread };
        let scale = observed.norms[0].sqrt().recip();
        if !scale.is_finite() {
            return Ok(sample);
        }
        // Row by row, since screening does this for every column and fresh pages are slow.
        let mut row_space = TileSpace::default();
        let mut entries = vec![0.0; size];
        for row in 0..size {
            let values = centred.tile(&mut row_space, row..row + 1, 0..size)?.0;
            let [cubes, fourths] = vectorize!(simd => {
                entries.iter_mut().zip(values).for_each(|(entry, value)| *entry = value * scale);
                entries[row] = 0.0;
                sum_vectors(simd, [&entries], #[inline(always)] |[k]| [k * k * k, (k * k) * (k * k)])
            });
            (sample.cubes, sample.fourths) = (sample.cubes + cubes, sample.fourths + fourths);
            visit(&entries, values[row] * scale);
        }
        Ok(sample)
    }

    /// Of centred features, where each of the `points` stands for as many rows as its weight.
    pub fn of_points(points: Matrix<'_>, weights: &[f64], whole: &NullSums) -> Result<Self> {
        let (products, n, count) =
            (multiply(points, points.transposed())?, whole.n as f64, weights.len());
        let offset =
            |a: usize| (products[a * count + a] - whole.trace / (2.0 * (n - 1.0))) / (n - 2.0);
        let offsets: Vec<f64> = (0..count).map(offset).collect();
        let (mut squares, mut cubes, mut fourths) = (0.0, 0.0, 0.0);
        for (a, b) in (0..count).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let entry = products[a * count + b] + offsets[a] + offsets[b];
            let pairs = weights[a] * if a == b { weights[a] - 1.0 } else { 2.0 * weights[b] };
            let square = pairs * entry * entry;
            (squares, cubes, fourths) =
                (squares + square, cubes + square * entry, fourths + square * entry * entry);
        }
        let (cubes, fourths) = (cubes / squares.powf(1.5), fourths / (squares * squares));
        Ok(Self { cubes, fourths, size: whole.n, spread: (squares / whole.unbiased_norm).sqrt() })
    }

    /// The moments of the sample's own entries.
    pub fn own_moments(&self) -> EntryMoments {
        let size = self.size as f64;
        EntryMoments { skewness: (size * self.cubes).abs(), kurtosis: size * size * self.fourths }
    }

    /// Estimates of the moments of the whole matrix's entries.
    pub fn moments(&self, whole: &NullSums, effort: Effort) -> EntryMoments {
        // The spread of a rough sample does not show whether it has missed rare entries.
        let margin = if effort == Effort::Rough { 1.0 - FAIR_SHARE } else { 0.0 };
        // What the sample has missed is taken to lie in entries as large as any can be.
        let missed = margin + (1.0 - self.spread * self.spread / FAIR_SHARE).max(0.0);
        let (own, peak) = (self.own_moments(), peak(whole));
        EntryMoments {
            skewness: own.skewness + missed * peak,
            kurtosis: own.kurtosis + missed * peak * peak,
        }
    }
}

/// The largest that an entry can be, over the root mean square of the entries.
pub(super) fn peak(of: &NullSums) -> f64 {
    let largest = of.diagonal.iter().copied().fold(0.0, f64::max) + of.trace / of.n as f64;
    largest / root_mean_square(of.unbiased_norm, of.n)
}

/// The root mean square of the entries of a U-centred matrix of `n` rows.
fn root_mean_square(squared_norm: f64, n: usize) -> f64 {
    (squared_norm / (n as f64 * (n as f64 - 3.0))).sqrt()
}
