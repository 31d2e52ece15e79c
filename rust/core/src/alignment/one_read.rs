//! Inner products that one read of the data gives, where a [`Gram`] would first read them to check and
//! centre them, or tiles would find sums that are not needed.
//!
//! Each is `None` unless it applies and its sum is far from overflow and underflow. So all errors are
//! left to the other routes.

use super::sums::Centring;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::exec::Job;
use crate::features::{Scan, scan, spread_index};
use crate::gram::{Factor, Gram};
use crate::kernel::Kernel;
use crate::matrix::{Matrix, nth_block, with_values};
use crate::memory::ensure_fits;
use crate::route::Route;
use crate::scalar::{Real, binary_exponent, times_power_of_two};
use crate::simd::*;

/// Terms that underflowed are no part of a sum of this size.
const SAFE_SUMS: std::ops::Range<f64> = 1e-250..f64::INFINITY;
const TASK_ENTRIES: usize = 1 << 16;

/// HSIC of the samples `x` under the linear kernel, against `y`.
pub(crate) fn hsic_in_one_read(
    x: Matrix<'_>,
    y: OneColumn<'_>,
    estimator: Estimator,
) -> Result<Option<f64>> {
    let (n, least) = (x.rows, if estimator == Estimator::Unbiased { 4 } else { 1 });
    if !Route::OneRead.take_if(y.len() == n && n >= least && x.cols > 0 && !x.is_sparse()) {
        return Ok(None);
    }
    ensure_fits::<f64>(2 * n + 8 * x.cols, 1)?;
    // Each column is taken about the middle one of three values, which one outlier does not move.
    let [mut origin, second, third] = [0, 1, 2].map(|draw| x.row(spread_index(draw, 3, n)));
    for (a, (&b, &c)) in origin.iter_mut().zip(second.iter().zip(&third)) {
        *a = a.min(b).max(a.max(b).min(c));
    }
    let (mut y, unit) = y.values();
    let (total, exponent) = match estimator {
        Estimator::Biased => {
            // The second mean is what rounding left of the first.
            for _ in 0..2 {
                let mean = sum(&y) / n as f64;
                y.iter_mut().for_each(|y| *y -= mean);
            }
            let [products] = scan::<Products, _, _>(x, Some([&y]), &origin)?;
            (dot(&products, &products), 0)
        }
        Estimator::Unbiased if all_finite(&y) => {
            let (offsets, exponent) = u_centre(&mut y);
            let [halves, ..] = scan::<PairTerms, _, _>(x, Some([&y, &offsets]), &origin)?;
            (2.0 * sum(&halves), 2 * exponent)
        }
        Estimator::Unbiased => return Ok(None),
    };
    let hsic = times_power_of_two(unit * total / Centring::from(estimator).divisor(n), exponent);
    Ok((SAFE_SUMS.contains(&total.abs()) && hsic.is_normal()).then_some(hsic))
}

/// An operand that centres to a multiple of the linear kernel of one column.
#[derive(Clone, Copy)]
pub(crate) enum OneColumn<'a> {
    Values(Matrix<'a>),
    TwoClasses(&'a [usize], f64),
}

impl<'a> OneColumn<'a> {
    pub fn of_samples(y: Matrix<'a>, kernel: &Kernel) -> Option<Self> {
        (y.cols == 1 && matches!(kernel, Kernel::Linear)).then_some(Self::Values(y))
    }

    pub fn of_classes(gram: &'a Gram<'_>) -> Option<Self> {
        let Factor::Classes(of) = gram.factor()? else { return None };
        (of.labels.counts().len() == 2)
            .then(|| Self::TwoClasses(of.labels.codes(), of.weight(0) + of.weight(1)))
    }

    fn len(self) -> usize {
        match self {
            Self::Values(y) => y.rows,
            Self::TwoClasses(codes, _) => codes.len(),
        }
    }

    /// The column, and that multiple.
    fn values(self) -> (Vec<f64>, f64) {
        match self {
            Self::Values(y) => (y.column(0), 1.0),
            Self::TwoClasses(codes, unit) => {
                (codes.iter().map(|&code| code as f64).collect(), unit)
            }
        }
    }
}

/// Shifts a column and divides it by a power of two. Returns the offsets p that make yᵢyⱼ - pᵢ - pⱼ
/// U-centred, and the exponent of that power.
fn u_centre(y: &mut [f64]) -> (Vec<f64>, i32) {
    let (n, median) = (y.len() as f64, Matrix::strided(y, y.len(), 1, 1).rough_medians()[0]);
    let mut offsets: Vec<f64> = y.iter().map(|y| (y - median).abs()).collect();
    let farthest = argmax(&offsets);
    let exponent = binary_exponent(offsets[farthest]);
    let scale = times_power_of_two(1.0, -exponent);
    vectorize!(_ => y.iter_mut().for_each(|y| *y = (*y - median) * scale));
    // The farthest value is left out of the centre and of its own row's sum: it could swamp the others.
    let of_others = |y: &[f64]| sum(&y[..farthest]) + sum(&y[farthest + 1..]);
    let mean = of_others(y) / (n - 1.0);
    vectorize!(_ => y.iter_mut().for_each(|y| *y -= mean));
    let (others, far) = (of_others(y), y[farthest]);
    vectorize!(_ => offsets.iter_mut().zip(&*y).for_each(|(line, y)| *line = y * (others + far - y)));
    offsets[farthest] = far * others;
    let (half, share) = (sum(&offsets) / (2.0 * (n - 1.0)), (n - 2.0).recip());
    vectorize!(_ => offsets.iter_mut().for_each(|line| *line = (*line - half) * share));
    (offsets, exponent)
}

/// Σ dᵢyᵢ, for the deviations d from the origin.
struct Products;

impl Scan<1, 1> for Products {
    #[inline(always)]
    fn add<S: Simd>([sum]: &mut [S::f64s; 1], values: S::f64s, origin: S::f64s, [y]: [S::f64s; 1]) {
        *sum += (values - origin) * y;
    }

    #[inline(always)]
    fn merge([a]: [f64; 1], [b]: [f64; 1]) -> [f64; 1] {
        [a + b]
    }
}

/// Σ dᵢdⱼ(yᵢyⱼ - pᵢ - pⱼ) over j < i, and then Σ dᵢ, Σ dᵢyᵢ and Σ dᵢpᵢ. Each row meets the sums of those
/// before it, and never itself, so no outlier's square has to cancel.
struct PairTerms;

impl Scan<4, 2> for PairTerms {
    #[inline(always)]
    fn add<S: Simd>(
        sums: &mut [S::f64s; 4],
        values: S::f64s,
        origin: S::f64s,
        [y, p]: [S::f64s; 2],
    ) {
        let ([pairs, plain, by_y, by_p], d) = (*sums, values - origin);
        let with_earlier = y.mul_sub(by_y, p.mul_add(plain, by_p));
        *sums = [d.mul_add(with_earlier, pairs), plain + d, d.mul_add(y, by_y), d.mul_add(p, by_p)];
    }

    #[inline(always)]
    fn merge(a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
        let between = a[2] * b[2] - a[1] * b[3] - a[3] * b[1];
        [a[0] + b[0] + between, a[1] + b[1], a[2] + b[2], a[3] + b[3]]
    }
}

/// Σ Kᵢⱼ² of a stored matrix that need not be symmetric, if both operands are that one.
pub(super) fn squares_in_one_read([a, b]: [&Gram<'_>; 2]) -> Result<Option<f64>> {
    let (Some((k, false)), Some((l, false))) = (a.stored(), b.stored()) else { return Ok(None) };
    let layout = |x: Matrix<'_>| {
        (
            with_values!(x, data => data.as_ptr().addr()),
            x.precision(),
            x.rows,
            x.row_stride,
            x.col_stride,
        )
    };
    if !Route::StoredSquares.take_if(layout(k) == layout(l)) {
        return Ok(None);
    }
    let (k, mut total) = (k.in_memory_order(), 0.0);
    let height = TASK_ENTRIES.div_ceil(k.cols);
    Job { tasks: k.rows.div_ceil(height), cycles: k.rows as f64 * k.cols as f64 / 3.0 }.fold(
        |(), task| {
            let rows = nth_block(task, height, k.rows);
            // Rows that lie end to end are read as one.
            let run = if k.row_stride == k.cols { rows.len() } else { 1 };
            let of_run =
                |row| with_values!(k, data => squares(&data[row * k.row_stride..][..run * k.cols]));
            Ok(rows.step_by(run).map(of_run).sum::<f64>())
        },
        |_, part| total += part,
    )?;
    Ok(SAFE_SUMS.contains(&total).then_some(total))
}

/// In `f64`, whatever the type.
fn squares<T: Real>(values: &[T]) -> f64 {
    vectorize!(simd => {
        let (len, mut chains) = (lanes::<f64, _>(simd), [splat::<f64, _>(simd, 0.0); 8]);
        let groups = values.chunks_exact(chains.len() * len);
        let rest = dot(groups.remainder(), groups.remainder());
        for group in groups {
            prefetch_after(group, prefetch_distance::<T>());
            for (index, chain) in chains.iter_mut().enumerate() {
                let values = load::<f64, _>(simd, &group[index * len..]);
                *chain = values.mul_add(values, *chain);
            }
        }
        chains.into_iter().fold(rest, |total, chain| total + chain.reduce_sum())
    })
}
