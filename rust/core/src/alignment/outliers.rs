//! Unbiased sums of factors in which a few rows are far larger than the rest.
//!
//! Such a row's own entry of the diagonal is nearly all of a product of factors, and taking it away
//! afterwards leaves only rounding error. So the product is taken without those rows, and their entries
//! off the diagonal are added to it.

use std::ops::Range;

use super::factor_products::{Block, FactorProducts};
use super::pairs::Pairs;
use super::settle::SAFE_SQUARES;
use super::sums::{Centring, MAX_CANCELLATION, OperandSums, Sums};
use crate::error::Result;
use crate::exec::Job;
use crate::features::{CENTRE_ROWS, RowSource, Rows, spread_rows};
use crate::gram::{Factor, Gram};
use crate::matrix::blocks;
use crate::moments::dot_products;
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::{add_to, dot, sum};

/// This many rows may be set apart, or √n if that is more: their pairs then cost no more than a pass.
const MAX_OUTLIERS: usize = 32;
/// An outlier is this many times the usual size.
const OUTLIER_RATIO: f64 = 1e3;
/// More classes than this are not written out as features.
pub(crate) const MAX_WRITTEN_CLASSES: usize = 256;
/// The rows whose partners are fetched at a time.
const RUN: usize = 256;

/// Features F about their medians, whose matrix K′ is FFᵀ. Their bulk is F with zeros in the place of
/// the outliers.
pub(crate) struct Split<'g> {
    features: Held<'g>,
    pub sums: SplitSums,
}

/// All that a split has found, which may outlive its features.
#[derive(Clone)]
pub(crate) struct SplitSums {
    /// Ascending.
    pub(super) outliers: Vec<usize>,
    /// The squared length of each row of the bulk. That of an outlier is -0, so one read also tells which it is.
    squares: Vec<f64>,
    /// The sums of K′ along each row, without the diagonal.
    pub lines: Vec<f64>,
    /// The size of the terms that cancel in products of the bulk with itself and with the outliers.
    cancelled: f64,
}

enum Held<'g> {
    InPlace(RowSource<'g>),
    Written(Rows),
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
/// lose digits even so, or cannot be written out. Of two operands, one may have its norm `skipped`.
pub(super) fn sums<'g>(
    grams: &[&Gram<'g>],
    pairs: Pairs,
    skipped: Option<usize>,
) -> Result<Option<(Sums, Vec<Split<'g>>)>> {
    let can_be_written = |gram: &&Gram<'_>| match gram.factor() {
        Some(Factor::Features(_)) => true,
        Some(classes) => (2..=MAX_WRITTEN_CLASSES).contains(&classes.width()),
        None => false,
    };
    if !(grams.iter().all(can_be_written) && Route::Outliers.is_allowed()) {
        return Ok(None);
    }
    let (n, count) = (grams[0].n(), grams.len());
    let sides = Job { tasks: count, cycles: 20.0 * (n * count) as f64 }
        .collect(|(), index| Split::new(grams[index]))?;
    let apart = |i: usize, j: usize| {
        Apart::new([&sides[i], &sides[j]], outliers_of([&sides[i], &sides[j]]), |row| row)
    };
    let term = |block: &Block<'_>| apart(block.factors[0], block.factors[1]).with_bulk(block);
    let bulks: Vec<_> = sides.iter().map(Split::bulk_source).collect();
    let factors: Vec<_> = bulks.iter().map(Factor::Features).collect();
    let wanted = |i, j| pairs.include(i, j) && !(i == j && skipped == Some(i));
    let products = FactorProducts { factors: &factors, wanted: &wanted };
    let mut cross = products.sum_blocks(n, Precision::Double, &term)?;
    let diagonals = dot_products(&Vec::from_iter(sides.iter().map(|side| &side.sums.squares[..])))?;
    Job::each_mut(cross.chunks_exact_mut(count), 1e3 * (count * count) as f64, |(), i, row| {
        for j in (i..count).filter(|&j| wanted(i, j)) {
            row[j] += apart(i, j).with_each_other() - diagonals[i * count + j];
        }
        Ok(())
    })?;
    let mut operands = Vec::new();
    for (i, side) in sides.iter().enumerate() {
        // A norm that was skipped gets a stand-in, which fails the check below only by its range.
        let squares = if wanted(i, i) { cross[i * count + i] } else { 2.0 * side.gross() };
        let own = OperandSums::symmetric(squares, side.sums.lines.clone(), side.diagonal());
        if !side.keeps_digits(own.norm(Centring::Unbiased)) {
            return Ok(None);
        }
        operands.push(OperandSums { exponent: grams[i].exponent(), ..own });
    }
    if skipped.is_some() {
        let product = operands[0].inner(&operands[1], cross[1], Centring::Unbiased).abs();
        if (sides[0].gross() * sides[1].gross()).sqrt() > MAX_CANCELLATION * product {
            return sums(grams, pairs, None);
        }
    }
    Route::Outliers.taken();
    let lines = dot_products(&Vec::from_iter(sides.iter().map(|side| &side.sums.lines[..])))?;
    Ok(Some((Sums { cross, operands, lines }, sides)))
}

/// The rows that are outliers of either, ascending.
fn outliers_of(sides: [&Split<'_>; 2]) -> Vec<usize> {
    let mut rows = sides.map(|side| &side.sums.outliers[..]).concat();
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// Up to `most` of the rows with the largest `sizes`, down to the last that is over a share of
/// 1/`parts` of all smaller ones together. Ascending.
pub(crate) fn find_outliers(sizes: &[f64], parts: f64, most: usize) -> Vec<usize> {
    let n = sizes.len();
    let usual = middle(spread_rows(CENTRE_ROWS, n).into_iter().map(|row| sizes[row]).collect());
    let least = OUTLIER_RATIO * usual;
    let mut rows: Vec<usize> = (0..n).filter(|&row| sizes[row] > least).collect();
    let starts = [0].into_iter().chain(rows.iter().map(|row| row + 1));
    let between = starts.zip(rows.iter().chain([&n])).map(|(start, &end)| sum(&sizes[start..end]));
    let mut smaller: f64 = between.sum();
    let descending = |a: &usize, b: &usize| sizes[*b].total_cmp(&sizes[*a]);
    if rows.len() > most {
        rows.select_nth_unstable_by(most, descending);
        smaller += rows.drain(most..).map(|row| sizes[row]).sum::<f64>();
    }
    rows.sort_unstable_by(descending);
    while let Some(row) = rows.pop_if(|row| sizes[*row] * parts <= smaller) {
        smaller += sizes[row];
    }
    rows.sort_unstable();
    rows
}

impl<'g> Split<'g> {
    /// For an operand with a factor.
    pub(super) fn new(gram: &Gram<'g>) -> Result<Self> {
        let features = Held::of(gram)?;
        let (mut squares, width) = (features.source().squared_norms()?, features.source().cols());
        let outliers = find_outliers(&squares, width as f64, MAX_OUTLIERS.max(gram.n().isqrt()));
        outliers.iter().for_each(|&row| squares[row] = -0.0);
        let sums = SplitSums { outliers, squares, lines: Vec::new(), cancelled: 0.0 };
        let mut split = Self { features, sums };

        let [of_bulk, by_column] = split.bulk_source().column_sums(0..gram.n())?;
        split.sums.lines = split.lines_within(0..gram.n(), &of_bulk)?.0;
        let with_bulk = |&row: &usize| -> f64 {
            split.row(row).iter().zip(&by_column).map(|(own, bulk)| own * own * bulk).sum()
        };
        split.sums.cancelled = dot(&split.sums.squares, &split.sums.squares)
            + 2.0 * split.sums.outliers.iter().map(with_bulk).sum::<f64>();
        Ok(split)
    }

    /// From the `sums` of an earlier split of `gram`.
    pub fn resumed(gram: &Gram<'g>, sums: &SplitSums) -> Result<Self> {
        Ok(Self { features: Held::of(gram)?, sums: sums.clone() })
    }

    /// The features F, outliers included.
    pub(super) fn source(&self) -> RowSource<'_> {
        self.features.source()
    }

    pub fn bulk_source(&self) -> RowSource<'_> {
        self.source().cleared(&self.sums.outliers)
    }

    fn row(&self, row: usize) -> Vec<f64> {
        self.rows([row].into_iter()).values
    }

    fn rows(&self, rows: impl ExactSizeIterator<Item = usize>) -> Rows {
        let (source, count) = (self.source(), rows.len());
        let (width, mut values) = (source.cols(), Vec::with_capacity(count * source.cols()));
        rows.for_each(|row| values.extend((0..width).map(|col| source.value(row, col))));
        Rows { values, width }
    }

    /// The diagonal of K′.
    pub(super) fn diagonal(&self) -> Vec<f64> {
        let mut diagonal = self.sums.squares.clone();
        for &row in &self.sums.outliers {
            diagonal[row] = self.row(row).iter().map(|value| value * value).sum();
        }
        diagonal
    }

    /// The size of all terms that may cancel in the squared norm of the U-centred matrix.
    fn gross(&self) -> f64 {
        self.sums.cancelled
            + 2.0 * dot(&self.sums.lines, &self.sums.lines) / self.sums.lines.len() as f64
    }

    /// Whether that `norm` is accurate, and with it other products.
    pub(super) fn keeps_digits(&self, norm: f64) -> bool {
        SAFE_SQUARES.contains(&norm) && self.gross() <= MAX_CANCELLATION * norm
    }

    /// For each of some `rows`, the sum of K′ over the others among them, given their sum in the bulk.
    /// And their sum in F.
    pub(super) fn lines_within(
        &self,
        rows: Range<usize>,
        of_bulk: &[f64],
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let among = self.sums.outliers.iter().filter(|row| rows.contains(row));
        let apart: Vec<_> = among.map(|&row| (row, self.row(row))).collect();
        let total_without = |row: usize| {
            let mut total = of_bulk.to_vec();
            apart
                .iter()
                .filter(|other| other.0 != row)
                .for_each(|other| add_to(&mut total, &other.1));
            total
        };
        let subset = (rows.len() < self.sums.squares.len()).then(|| Vec::from_iter(rows.clone()));
        let total = total_without(rows.end);
        let mut lines = self.source().select(subset.as_deref()).dots(&total)?;
        lines.iter_mut().zip(&self.sums.squares[rows.clone()]).for_each(|(line, own)| *line -= own);
        apart
            .iter()
            .for_each(|(row, own)| lines[row - rows.start] = dot(own, &total_without(*row)));
        Ok((lines, total))
    }

    /// Σ K′ᵢⱼ·L′ᵢⱼ off the diagonal, where row i meets row `partners[i]` of the `other`, given the row-major
    /// `products` of their bulks in that order.
    pub fn off_diagonal(
        &self,
        other: &Self,
        partners: &[usize],
        products: &[f64],
        stride: usize,
    ) -> f64 {
        let (mut rows, mut diagonal) = (self.sums.outliers.clone(), 0.0);
        for run in blocks(0..partners.len(), RUN) {
            let (mut theirs, mut signs) = ([0.0; RUN], 0);
            for (square, &partner) in theirs.iter_mut().zip(&partners[run.clone()]) {
                *square = other.sums.squares[partner];
                signs |= square.to_bits();
            }
            diagonal += dot(&self.sums.squares[run.clone()], &theirs);
            if f64::from_bits(signs).is_sign_negative() {
                let is_new = |&(row, theirs): &(usize, f64)| {
                    theirs.is_sign_negative() && self.sums.squares[row].is_sign_positive()
                };
                rows.extend(run.zip(theirs).filter(is_new).map(|(row, _)| row));
            }
        }
        let apart = Apart::new([self, other], rows, |row| partners[row]);
        let columns = [self, other].map(|side| 0..side.source().cols());
        let block = Block { factors: [0, 1], columns, values: products, stride };
        apart.with_bulk(&block) + apart.with_each_other() - diagonal
    }
}

impl<'g> Held<'g> {
    fn of(gram: &Gram<'g>) -> Result<Self> {
        let rows = |gram: &Gram<'g>| gram.pairwise().map(|pairwise| pairwise.pairs().left.clone());
        Ok(match rows(gram) {
            Some(_) if gram.is_about_means() => {
                Self::InPlace(rows(&gram.clone().about_medians()).expect("it has samples"))
            }
            Some(rows) => Self::InPlace(rows),
            None => Self::Written(gram.factor().expect("the caller checked").to_rows()?),
        })
    }

    fn source(&self) -> RowSource<'_> {
        match self {
            Self::InPlace(rows) => rows.clone(),
            Self::Written(rows) => RowSource::raw(rows.matrix()),
        }
    }
}

/// The rows that the product of two bulks lacks: their features on each side.
struct Apart([Rows; 2]);

impl Apart {
    fn new([x, y]: [&Split<'_>; 2], rows: Vec<usize>, partner: impl Fn(usize) -> usize) -> Self {
        Self([x.rows(rows.iter().copied()), y.rows(rows.iter().copied().map(partner))])
    }

    fn rows(&self) -> impl Iterator<Item = (&[f64], &[f64])> {
        let [f, g] = self.0.each_ref().map(|side| side.values.chunks_exact(side.width));
        f.zip(g)
    }

    /// What a block of that product adds to Σ K′ᵢⱼ·L′ᵢⱼ, within the bulk and between it and these rows.
    fn with_bulk(&self, block: &Block<'_>) -> f64 {
        let form = |(f, g): (&[f64], &[f64])| -> f64 {
            let (f, g) = (&f[block.columns[0].clone()], &g[block.columns[1].clone()]);
            f.iter().zip(block.rows()).map(|(f, line)| f * dot(line, g)).sum()
        };
        block.squares() + 2.0 * self.rows().map(form).sum::<f64>()
    }

    /// Σ K′ᵢⱼ·L′ᵢⱼ among these rows, off the diagonal.
    fn with_each_other(&self) -> f64 {
        let with_earlier = |(place, (f, g)): (usize, (&[f64], &[f64]))| -> f64 {
            self.rows().take(place).map(|earlier| dot(f, earlier.0) * dot(g, earlier.1)).sum()
        };
        2.0 * self.rows().enumerate().map(with_earlier).sum::<f64>()
    }
}
