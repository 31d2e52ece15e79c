//! Unbiased sums of factors in which a few rows are far larger than the rest.
//!
//! Such a row's own entry of the diagonal is nearly all of a product of factors, and taking it away
//! afterwards leaves only rounding error. So the product is taken without those rows, and their entries
//! off the diagonal are added to it.

use super::pairs::Pairs;
use super::settle::SAFE_SQUARES;
use super::sums::{Centring, MAX_CANCELLATION, OperandSums, Sums};
use crate::error::Result;
use crate::exec::Job;
use crate::features::{CENTRE_ROWS, RowSource, Rows, spread_rows};
use crate::gram::{Factor, Gram};
use crate::linalg::mirror_upper;
use crate::matrix::Matrix;
use crate::memory::try_zeros;
use crate::moments::{Columns, co_moments};
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::{add_to, dot};

/// The most rows that are set apart. More of them share their size among their pairs.
const MAX_OUTLIERS: usize = 32;
/// An outlier's squared length is this many times the usual one.
const OUTLIER_RATIO: f64 = 1e3;
/// More classes than this are not written out as features.
const MAX_CLASSES: usize = 256;

/// Features F about their medians, whose matrix K′ is FFᵀ.
pub(crate) struct SplitFeatures {
    /// F, with zeros in the place of the outliers.
    pub bulk: Rows,
    /// The squared length of each row of that.
    squares: Vec<f64>,
    /// Ascending by row.
    outliers: Vec<(usize, Vec<f64>)>,
    /// The sums of K′ along each row, without the diagonal.
    pub lines: Vec<f64>,
}

/// Whether the farthest row of `gram` seems so far out that the plain product of its factor would
/// cancel more than `max_cancellation`. It reads only a few rows.
pub(super) fn seems_to_have_outlier(gram: &Gram<'_>, max_cancellation: f64) -> bool {
    let Some(Factor::Features(features)) = gram.factor() else { return false };
    // Features are scaled so that their largest deviation is about 1.
    let (rows, scale) = (spread_rows(CENTRE_ROWS, gram.n()), features.column(0).scale);
    let apart = |pair: &[usize]| {
        features.sum_differences(pair[0], features, pair[1], |_, gap| (gap * scale).powi(2))
    };
    let others = gram.n() as f64 * middle(rows.windows(2).map(apart).collect());
    gram.is_about_means() && others > 0.0 && max_cancellation * others < features.cols() as f64
}

fn middle(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The unbiased sums of operands that all have factors, and their features. `None` if those would
/// lose digits even so, or cannot be written out.
pub(super) fn sums(
    grams: &[&Gram<'_>],
    pairs: Pairs,
) -> Result<Option<(Sums, Vec<SplitFeatures>)>> {
    let can_be_written = |gram: &&Gram<'_>| match gram.factor() {
        Some(Factor::Features(features)) => !features.is_sparse(),
        Some(classes) => (2..=MAX_CLASSES).contains(&classes.width()),
        None => false,
    };
    if !(grams.iter().all(can_be_written) && Route::Outliers.is_allowed()) {
        return Ok(None);
    }
    let (count, cycles, mut operands) = (grams.len(), 100.0 * grams[0].n() as f64, Vec::new());
    let sides =
        Job { tasks: count, cycles }.collect(|(), index| SplitFeatures::new(grams[index]))?;
    let (mut cross, pairs) = (try_zeros(count, count)?, Vec::from_iter(pairs.among(count)));
    Job { tasks: pairs.len(), cycles }.fold(
        |(), task| sides[pairs[task].0].cross(&sides[pairs[task].1]),
        |task, product| cross[pairs[task].0 * count + pairs[task].1] = product,
    )?;
    for (i, side) in sides.iter().enumerate() {
        let mut diagonal = side.squares.clone();
        side.outliers.iter().for_each(|(row, features)| diagonal[*row] = dot(features, features));
        let own = OperandSums::symmetric(cross[i * count + i], side.lines.clone(), diagonal);
        let (norm, gross) =
            (own.norm(Centring::Unbiased), own.squares + dot(&side.squares, &side.squares));
        if !(SAFE_SQUARES.contains(&norm) && gross <= MAX_CANCELLATION * norm) {
            return Ok(None);
        }
        operands.push(OperandSums { exponent: grams[i].exponent(), ..own });
    }
    Route::Outliers.taken();
    Ok(Some((Sums::new(cross, operands), sides)))
}

impl SplitFeatures {
    fn new(gram: &Gram<'_>) -> Result<Self> {
        let mut bulk: Rows = match gram.is_about_means() {
            true => gram
                .clone()
                .about_medians()
                .pairwise()
                .expect("it has samples")
                .pairs()
                .left
                .to_rows()?,
            false => gram.factor().expect("the caller checked").to_rows()?,
        };
        let (n, width) = (gram.n(), bulk.width);
        let short_dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let mut squares: Vec<f64> =
            bulk.values.chunks_exact(width).map(|row| short_dot(row, row)).collect();
        let usual =
            middle(spread_rows(CENTRE_ROWS, n).into_iter().map(|row| squares[row]).collect());
        let mut rows: Vec<usize> =
            (0..n).filter(|&row| squares[row] > OUTLIER_RATIO * usual).collect();
        if rows.len() > MAX_OUTLIERS {
            rows.select_nth_unstable_by(MAX_OUTLIERS, |&a, &b| squares[b].total_cmp(&squares[a]));
            rows.truncate(MAX_OUTLIERS);
            rows.sort_unstable();
        }
        let outliers: Vec<_> = rows.iter().map(|&row| (row, bulk.row(row).to_vec())).collect();
        for &row in &rows {
            bulk.values[row * width..][..width].fill(0.0);
            squares[row] = 0.0;
        }

        let mut of_bulk = vec![0.0; width];
        bulk.values.chunks_exact(width).for_each(|row| add_to(&mut of_bulk, row));
        let total_without = |row: usize| {
            let mut total = of_bulk.clone();
            outliers
                .iter()
                .filter(|other| other.0 != row)
                .for_each(|other| add_to(&mut total, &other.1));
            total
        };
        let total = total_without(n);
        let line = |(row, own): (&[f64], &f64)| short_dot(row, &total) - own;
        let mut lines: Vec<f64> = bulk.values.chunks_exact(width).zip(&squares).map(line).collect();
        outliers.iter().for_each(|(row, own)| lines[*row] = dot(own, &total_without(*row)));
        Ok(Self { bulk, squares, outliers, lines })
    }

    pub fn bulk_source(&self) -> RowSource<'_> {
        let Rows { values, width } = &self.bulk;
        RowSource::raw(Matrix::strided(values, self.squares.len(), *width, *width))
    }

    /// Σ K′ᵢⱼ·L′ᵢⱼ off the diagonal.
    fn cross(&self, other: &Self) -> Result<f64> {
        let (sources, width) = ([self, other].map(Self::bulk_source), other.bulk.width);
        let sets = sources.each_ref().map(Columns::all);
        let count = if std::ptr::eq(self, other) { 1 } else { 2 };
        let mut products =
            co_moments(&sets[..count], &[(0, count - 1)], Precision::Double)?.remove(0);
        if count == 1 {
            mirror_upper(&mut products, width, width);
        }
        Ok(self.off_diagonal(other, |row| row, &products, width))
    }

    /// The same, where row i meets row `partner(i)` of the `other`, given the `products` of their bulks
    /// in that order. Those are row-major, and 0 past the last column.
    pub fn off_diagonal(
        &self,
        other: &Self,
        partner: impl Fn(usize) -> usize,
        products: &[f64],
        stride: usize,
    ) -> f64 {
        let (mut total, mut apart) = (dot(products, products), Vec::<[&[f64]; 2]>::new());
        let mut diagonal = 0.0;
        for (row, own) in self.squares.iter().enumerate() {
            let both = own * other.squares[partner(row)];
            diagonal += both;
            if both != 0.0 {
                continue;
            }
            let found = [self.outlier(row), other.outlier(partner(row))];
            if found != [None; 2] {
                let f = found[0].unwrap_or(self.bulk.row(row));
                let g = found[1].unwrap_or(other.bulk.row(partner(row)));
                let with_bulk =
                    f.iter().zip(products.chunks(stride)).map(|(f, line)| f * dot(line, g));
                let with_earlier =
                    apart.iter().map(|earlier| dot(f, earlier[0]) * dot(g, earlier[1]));
                total += 2.0 * with_bulk.chain(with_earlier).sum::<f64>();
                apart.push([f, g]);
            }
        }
        total - diagonal
    }

    fn outlier(&self, row: usize) -> Option<&[f64]> {
        let place = self.outliers.binary_search_by_key(&row, |(row, _)| *row).ok()?;
        Some(&self.outliers[place].1)
    }
}
