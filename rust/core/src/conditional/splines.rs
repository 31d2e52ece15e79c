//! Cubic B-splines of one column, with their knots at quantiles.
//!
//! Each row meets only four of them, so a product with their matrix S takes the same time for any number.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use faer::{MatMut, MatRef};

use super::scores::quantile;
use crate::error::Result;
use crate::exec::checkpoint_at;
use crate::memory::try_zeros;
use crate::simd::*;

pub(super) struct Splines {
    points: Arc<Vec<f64>>,
    /// The piece that each point is in, which is also its first spline.
    places: Vec<u32>,
    pieces: Vec<Piece>,
}

/// The four splines between two knots.
struct Piece {
    start: f64,
    width: f64,
    /// Their coefficients for each power of the share of the way from one knot to the other.
    powers: [[f64; 4]; 4],
}

impl Splines {
    /// With up to `inner` knots among the ascending `distinct` points, of which there are two or more.
    pub fn new(points: &Arc<Vec<f64>>, distinct: &[f64], inner: usize) -> Result<Self> {
        // Even shares would leave the tails, where values are far apart, with too few knots.
        let shares = (1..=inner).map(|k| k as f64 / (inner + 1) as f64);
        Self::at_shares(points, distinct, shares.map(|share| share * share * (3.0 - 2.0 * share)))
    }

    /// Splines whose `pieces` have equal shares of the `distinct` points, after one more at each end. With
    /// three pieces fewer than those, they interpolate.
    pub fn even(points: &Arc<Vec<f64>>, distinct: &[f64], pieces: usize) -> Result<Self> {
        let last = (distinct.len() - 1) as f64;
        let places = (1..pieces).map(|k| 1.0 + k as f64 * (last - 2.0) / pieces as f64);
        Self::at_shares(points, distinct, places.map(|place| place / last))
    }

    fn at_shares(
        points: &Arc<Vec<f64>>,
        distinct: &[f64],
        shares: impl Iterator<Item = f64>,
    ) -> Result<Self> {
        let (low, high) = (distinct[0], distinct[distinct.len() - 1]);
        let inner = shares.map(|share| quantile(distinct, share));
        let inner: Vec<f64> = inner.filter(|&knot| low < knot && knot < high).collect();
        let mut places: Vec<u32> = try_zeros(points.len(), 1)?;
        for (row, (place, &point)) in places.iter_mut().zip(points.iter()).enumerate() {
            checkpoint_at(row)?;
            *place = inner.partition_point(|&knot| knot <= point) as u32;
        }
        let knots = [&[low; 3], &inner[..], &[high; 3]].concat();
        Ok(Self {
            points: Arc::clone(points),
            places,
            pieces: knots.windows(6).map(Piece::new).collect(),
        })
    }

    pub fn n(&self) -> usize {
        self.places.len()
    }

    pub fn count(&self) -> usize {
        self.pieces.len() + 3
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.places[..]) + size_of_val(&self.pieces[..])
    }

    /// The first spline that meets this row, and its value and the next three.
    #[inline(always)]
    pub fn at(&self, row: usize) -> (usize, [f64; 4]) {
        let first = self.places[row] as usize;
        let Piece { start, width, powers: [a, b, c, d] } = &self.pieces[first];
        let t = (self.points[row] - start) / width;
        (first, from_fn(|k| a[k] + t * (b[k] + t * (c[k] + t * d[k]))))
    }

    /// Writes these `rows` of S over the zeros of `out`.
    pub fn write(&self, rows: Range<usize>, mut out: MatMut<'_, f64>) {
        for (place, row) in rows.enumerate() {
            let (first, values) = self.at(row);
            (0..4).for_each(|k| out[(place, first + k)] = values[k]);
        }
    }

    /// Adds SᵀF to `total`, for these `rows` of S and their `values` F. Both are row-major.
    pub fn add_products(
        &self,
        rows: Range<usize>,
        values: MatRef<'_, f64>,
        mut total: MatMut<'_, f64>,
    ) {
        vectorize!(simd => for (place, row) in rows.enumerate() {
            let ((first, weights), values) = (self.at(row), row_of(values, place));
            for (k, weight) in weights.into_iter().enumerate() {
                add_multiple(simd, row_of_mut(total.as_mut(), first + k), weight, values);
            }
        });
    }

    /// Adds SᵀT to the row-major `total`, for these `rows` of S and of the `other` splines T.
    pub fn add_cross(&self, other: &Self, rows: Range<usize>, mut total: MatMut<'_, f64>) {
        vectorize!(_ => for row in rows {
            let ((first, weights), (start, values)) = (self.at(row), other.at(row));
            for (k, weight) in weights.into_iter().enumerate() {
                let sums = &mut row_of_mut(total.as_mut(), first + k)[start..start + 4];
                (0..4).for_each(|k| sums[k] += weight * values[k]);
            }
        });
    }

    /// Adds these `rows` of SC to `out`, for the `coefficients` C. Both are row-major.
    pub fn add_fitted(
        &self,
        rows: Range<usize>,
        coefficients: MatRef<'_, f64>,
        mut out: MatMut<'_, f64>,
    ) {
        vectorize!(simd => for (place, row) in rows.enumerate() {
            let ((first, w), out) = (self.at(row), row_of_mut(out.as_mut(), place));
            let a = row_of(coefficients, first);
            let b = row_of(coefficients, first + 1);
            let (c, d) = (row_of(coefficients, first + 2), row_of(coefficients, first + 3));
            let (lanes, whole) = (lanes::<f64, _>(simd), out.len() - out.len() % lanes::<f64, _>(simd));
            for k in (0..whole).step_by(lanes) {
                let mut sum = load::<f64, _>(simd, &out[k..]);
                for (weight, values) in w.into_iter().zip([a, b, c, d]) {
                    sum = load::<f64, _>(simd, &values[k..]).mul_add(splat::<f64, _>(simd, weight), sum);
                }
                store(sum, &mut out[k..]);
            }
            for k in whole..out.len() {
                out[k] += (w[0] * a[k] + w[1] * b[k]) + (w[2] * c[k] + w[3] * d[k]);
            }
        });
    }
}

/// Rows are short, so the compiler's own unrolled loop would leave most of one to its scalar tail.
#[inline(always)]
fn add_multiple<S: Simd>(simd: S, sums: &mut [f64], weight: f64, values: &[f64]) {
    let (lanes, weights) = (lanes::<f64, S>(simd), splat::<f64, S>(simd, weight));
    let (mut sums, mut values) = (sums.chunks_exact_mut(lanes), values.chunks_exact(lanes));
    for (sums, values) in (&mut sums).zip(&mut values) {
        store(load::<f64, S>(simd, values).mul_add(weights, load::<f64, S>(simd, sums)), sums);
    }
    for (sum, value) in sums.into_remainder().iter_mut().zip(values.remainder()) {
        *sum += weight * value;
    }
}

#[inline(always)]
fn row_of(matrix: MatRef<'_, f64>, row: usize) -> &[f64] {
    matrix.row(row).try_as_row_major().expect("it is row-major").as_slice()
}

#[inline(always)]
pub(super) fn row_of_mut(matrix: MatMut<'_, f64>, row: usize) -> &mut [f64] {
    matrix.row_mut(row).try_as_row_major_mut().expect("it is row-major").as_slice_mut()
}

impl Piece {
    /// Between the middle two of six `knots`, by de Boor's recurrence on polynomials.
    fn new(knots: &[f64]) -> Self {
        let (start, width) = (knots[2], knots[3] - knots[2]);
        let mut splines = [[0.0; 4]; 4];
        splines[0][0] = 1.0;
        for degree in 1..4 {
            let mut carried = [0.0; 4];
            for k in 0..degree {
                let (left, right, own) = (knots[3 + k - degree], knots[3 + k], splines[k]);
                let raised = [0.0, own[0], own[1], own[2]];
                let rising: [f64; 4] =
                    from_fn(|p| ((start - left) * own[p] + width * raised[p]) / (right - left));
                splines[k] = from_fn(|p| carried[p] + own[p] - rising[p]);
                carried = rising;
            }
            splines[degree] = carried;
        }
        Self { start, width, powers: from_fn(|power| splines.map(|spline| spline[power])) }
    }
}
