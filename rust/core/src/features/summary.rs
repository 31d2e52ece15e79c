//! The first pass over samples: column means, spreads and the check for non-finite values.

use super::scan::{Scan, scan};
use crate::error::{Error, Result};
use crate::matrix::Matrix;
use crate::memory::ensure_fits;
use crate::scalar::binary_exponent;
use crate::simd::*;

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
        // These three vectors, and the scales and centres that callers derive from them.
        ensure_fits::<f64>(x.cols, 12)?;
        let first_scale = row_scale.map_or(1.0, |scale| scale[0]);
        let mut origin = x.row(0);
        origin.iter_mut().for_each(|value| *value *= first_scale);
        let [mut drift, spread] = match x.is_sparse() {
            true => scan_sparse(x, row_scale, &origin),
            false => scan::<Deviations, _, _>(x, row_scale.map(|scale| [scale]), &origin)?,
        };
        if !vectorize!(_ => drift.iter().fold(true, |all, sum| all & sum.is_finite())) {
            x.locate_non_finite()?;
            return Err(Error::Numerical(format!(
                "the column sums of {} overflow; divide it by a constant",
                x.name
            )));
        }
        vectorize!(_ => drift.iter_mut().for_each(|sum| *sum /= x.rows as f64));
        Ok(Self { origin, drift, spread })
    }

    /// With `centre`, whose coordinates are values of the data, in the place of the mean. The spreads
    /// stay as they are, and so are right to a factor of two.
    pub fn about(self, centre: Vec<f64>) -> Self {
        Self { drift: vec![0.0; centre.len()], origin: centre, ..self }
    }

    pub fn largest_spread(&self) -> f64 {
        // Floats that are not negative compare as their bits do, and those can be vectorised.
        let bits = self.spread.iter().map(|spread| spread.to_bits());
        f64::from_bits(vectorize!(_ => bits.fold(0, u64::max)))
    }

    /// The power of two that brings the centred columns near 1.
    pub fn exponent(&self) -> i32 {
        binary_exponent(match self.largest_spread() {
            0.0 => self.origin.iter().fold(0.0, |largest, value| value.abs().max(largest)),
            spread => spread,
        })
    }
}

/// The sum and the largest magnitude of the deviations from the origin. The weight scales the row.
struct Deviations;

impl Scan<2, 1> for Deviations {
    #[inline(always)]
    fn add<S: Simd>(
        [sum, spread]: &mut [S::f64s; 2],
        values: S::f64s,
        origin: S::f64s,
        [scale]: [S::f64s; 1],
    ) {
        let deviations = values * scale - origin;
        *sum += deviations;
        *spread = spread.max(deviations.abs());
    }

    #[inline(always)]
    fn merge(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
        [a[0] + b[0], if b[1] > a[1] { b[1] } else { a[1] }]
    }
}

fn scan_sparse(x: Matrix<'_>, row_scale: Option<&[f64]>, origin: &[f64]) -> [Vec<f64>; 2] {
    let (mut sum, mut spread) = (vec![0.0; x.cols], vec![0.0_f64; x.cols]);
    let mut zeros = vec![x.rows; x.cols];
    let mut add = |col: usize, deviation: f64, times: f64| {
        sum[col] += times * deviation;
        spread[col] = spread[col].max(deviation.abs());
    };
    x.all_nonzeros().for_each(|(row, col, value)| {
        add(col, value * row_scale.map_or(1.0, |scale| scale[row]) - origin[col], 1.0);
        zeros[col] -= 1;
    });
    let with_zeros = (0..x.cols).filter(|&col| zeros[col] > 0);
    with_zeros.for_each(|col| add(col, -origin[col], zeros[col] as f64));
    [sum, spread]
}
