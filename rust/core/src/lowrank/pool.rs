//! Cholesky elimination among a fixed set of rows, one pivot at a time.

use crate::simd::*;

/// Vectors in flight at once.
const GROUP: usize = 4;

/// Some rows' features so far, and what those leave of their diagonal entries.
pub(super) struct Pool {
    /// Padded with zeros, as each feature is.
    left: Vec<f64>,
    size: usize,
    /// One feature after another.
    features: Vec<f64>,
}

impl Pool {
    /// Rows with `rank` features each, which `feature` gives by row and number.
    pub fn new(left: &[f64], rank: usize, feature: impl Fn(usize, usize) -> f64) -> Self {
        let (size, pitch) = (left.len(), left.len().next_multiple_of(GROUP * MAX_LANES / 2));
        let mut features = vec![0.0; rank * pitch];
        for (number, values) in features.chunks_exact_mut(pitch).enumerate() {
            (0..size).for_each(|row| values[row] = feature(row, number));
        }
        let mut left = left.to_vec();
        left.resize(pitch, 0.0);
        Self { left, size, features }
    }

    pub fn left(&self) -> &[f64] {
        &self.left[..self.size]
    }

    pub fn rank(&self) -> usize {
        self.features.len() / self.left.len()
    }

    pub fn features(&self) -> impl Iterator<Item = &[f64]> {
        self.features.chunks_exact(self.left.len()).map(|feature| &feature[..self.size])
    }

    /// Adds the feature that explains row `pivot`, whose kernel values against all rows are
    /// `entries`. Rows before `from` are of no more use, and may be skipped. Returns the pivot's features.
    pub fn eliminate(&mut self, pivot: usize, entries: &[f64], from: usize) -> Vec<f64> {
        let (pitch, known) = (self.left.len(), self.features.len());
        let root = self.left[pivot].sqrt();
        let mut own: Vec<f64> = self.features().map(|feature| feature[pivot]).collect();
        self.features.extend_from_slice(&entries[..self.size]);
        self.features.resize(known + pitch, 0.0);
        let (earlier, new) = self.features.split_at_mut(known);
        let left = &mut self.left;
        vectorize!(simd => {
            let len = lanes::<f64, _>(simd);
            for start in (from / (GROUP * len) * (GROUP * len)..pitch).step_by(GROUP * len) {
                let mut sums = [splat::<f64, _>(simd, 0.0); GROUP];
                for (feature, &weight) in earlier.chunks_exact(pitch).zip(&own) {
                    let values = &feature[start..][..GROUP * len];
                    for i in 0..GROUP {
                        sums[i] = load::<f64, _>(simd, &values[i * len..]).mul_add(weight, sums[i]);
                    }
                }
                for i in 0..GROUP {
                    let (new, left) = (&mut new[start + i * len..], &mut left[start + i * len..]);
                    let value = (load::<f64, _>(simd, new) - sums[i]) * root.recip();
                    store(value, new);
                    store(load::<f64, _>(simd, left) - value * value, left);
                }
            }
        });
        left[pivot] = 0.0;
        own.push(root);
        own
    }
}
