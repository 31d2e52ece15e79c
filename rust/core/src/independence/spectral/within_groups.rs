//! The spectral null for shuffles within groups.
//!
//! The statistic is ‖W‖², for the cross products W of the two sets of features about the means of their
//! groups. W is nearly normal with the covariance Σ = Σ_g Aᵍ ⊗ Bᵍ / (n_g - 1), for the scatter matrices
//! Aᵍ and Bᵍ of group g. So the statistic is a weighted sum of chi-squares.
//!
//! Both sides keep their leading features alone, and the statistic that is ranked is that of those. No
//! shuffle changes which they are, so the test stays valid. As without groups, heavy rows are allowed
//! for as extra skewness, and with much of that there is no p-value. `make simulations T=screen-groups`
//! checks the constants.

use std::ops::Range;
use std::sync::Arc;

use super::saddlepoint::{Term, log_tail};
use super::sample::EntryMoments;
use crate::error::Result;
use crate::exec::checkpoint;
use crate::features::{RowSource, Rows};
use crate::linalg::{multiply, symmetric_eigenvalues};
use crate::lowrank::SmallFactor;
use crate::matrix::Matrix;
use crate::memory::try_zeros;
use crate::resample::Groups;
use crate::route::Route;
use crate::simd::{dot, sum};

/// The most features of a column, of the outcome, and pairs of one of each.
const MAX_FEATURES: [usize; 2] = [32, 128];
const MAX_PAIRS: usize = 256;
/// The pairs that are left out may hold this share of the squared eigenvalues.
const MAX_DROPPED: f64 = 0.1;
/// The covariance of this many pairs is decomposed, and the others are lumped together.
const LEADING_PAIRS: usize = 24;
/// Unequal eigenvalues have a heavier tail than a lump of equal ones, so its weight is raised this much.
const LUMP_SAFETY: f64 = 1.5;
/// The moments of all the outcome's groups take up to this many values.
const MAX_MOMENTS: usize = 1 << 25;
/// The groups whose moments a column holds at once.
const CHUNK_GROUPS: usize = 512;
/// With fewer rows that move the statistic, it has too few outcomes for any smooth tail.
const MIN_ROWS: f64 = 8.0;
/// A null that spreads less than this share of one without groups is rounding error.
const MIN_SPREAD: f64 = 1e-20;
const MAX_SKEWNESS: f64 = 0.3;
/// The normal deviate, that of 1e-5, at which a skewness of either sign becomes one of a known sign.
const FAR_DEVIATE: f64 = 4.3;

/// The leading principal components of some features.
struct Components {
    /// All eigenvalues, descending.
    values: Vec<f64>,
    rows: Rows,
    /// If the first has two tight clusters, the gap between them; else 0.
    gap: f64,
}

impl Components {
    /// `x` lists some of `n` rows, and the others are zero. `products` are those of its centred columns.
    fn new(x: Matrix<'_>, n: usize, products: &[f64], most: usize) -> Result<Self> {
        // Even a perfect correlation could not show beside noise that is n times as strong.
        let share = (n as f64).recip();
        let (values, vectors) =
            SmallFactor::new(products, x.cols, 0.01 * share).leading(share, most)?;
        let width = vectors.len() / x.cols;
        let rows =
            Rows { values: multiply(x, Matrix::column_major(&vectors, x.cols, width)?)?, width };
        let first = || rows.values.iter().step_by(width);
        let (mean, deviation) = (first().sum::<f64>() / n as f64, (values[0] / n as f64).sqrt());
        let moment = |power: i32| {
            let of = |value: f64| ((value - mean) / deviation).powi(power);
            (first().map(|&value| of(value)).sum::<f64>() + (n - x.rows) as f64 * of(0.0))
                / n as f64
        };
        let of_products = EntryMoments { skewness: moment(3).powi(2), kurtosis: moment(4).powi(2) };
        Ok(Self { gap: deviation * of_products.step(), values, rows })
    }
}

/// The parts of the line that holds one group's moments about its mean.
#[derive(Clone, Copy)]
enum Part {
    /// For each feature: its sum of cubes; n·Σa⁴ - 3(Σa²)²; and (Σa²)².
    Cubes,
    Excess,
    SquaredSquares,
    /// For the rows' squared lengths: their sum, their sum of squares, and that about their mean.
    Lengths,
    /// The lower triangle of the scatter matrix.
    Scatter,
}

const PARTS: [Part; 5] =
    [Part::Cubes, Part::Excess, Part::SquaredSquares, Part::Lengths, Part::Scatter];

impl Part {
    /// Its place in the line of `width` features.
    fn span(self, width: usize) -> Range<usize> {
        match self {
            Self::Lengths => 3 * width..3 * width + 3,
            Self::Scatter => 3 * width + 3..3 * width + 3 + in_triangle(width, 0),
            _ => self as usize * width..(self as usize + 1) * width,
        }
    }

    /// What a group of `n` rows multiplies the product of the two sides' parts by.
    fn weight(self, n: f64) -> f64 {
        match self {
            Self::Cubes if n > 2.0 => n / ((n - 1.0) * (n - 2.0)),
            Self::Excess if n > 1.0 => (n * (n - 1.0).powi(2)).recip(),
            Self::SquaredSquares if n > 1.0 => (n - 1.0).powi(-3),
            Self::Lengths | Self::Scatter if n > 1.0 => (n - 1.0).recip(),
            _ => 0.0,
        }
    }
}

fn in_triangle(a: usize, b: usize) -> usize {
    a.max(b) * (a.max(b) + 1) / 2 + a.min(b)
}

/// Fills a `line` of zeros with the moments of a group of `n` rows: the `listed` ones, and zeros.
fn group_moments(
    rows: &Rows,
    listed: &[usize],
    n: usize,
    line: &mut [f64],
    [means, own]: &mut [Vec<f64>; 2],
) {
    let width = rows.width;
    means.clear();
    means.resize(width, 0.0);
    let (cubes, line) = line.split_at_mut(width);
    let (fourths, line) = line.split_at_mut(width);
    let (squares, line) = line.split_at_mut(width);
    let (lengths, scatter) = line.split_at_mut(3);
    for &row in listed {
        means.iter_mut().zip(rows.row(row)).for_each(|(mean, value)| *mean += value);
    }
    means.iter_mut().for_each(|mean| *mean /= n as f64);
    let mut add = |own: &[f64], times: f64| {
        let (mut start, mut length) = (0, 0.0);
        for (i, &a) in own.iter().enumerate() {
            let scaled = times * a;
            scatter[start..=start + i].iter_mut().zip(own).for_each(|(sum, b)| *sum += scaled * b);
            cubes[i] += scaled * a * a;
            fourths[i] += scaled * a * a * a;
            (start, length) = (start + i + 1, length + a * a);
        }
        lengths[0] += times * length;
        lengths[1] += times * length * length;
    };
    for &row in listed {
        own.clear();
        own.extend(rows.row(row).iter().zip(&*means).map(|(value, mean)| value - mean));
        add(own, 1.0);
    }
    if listed.len() < n {
        own.clear();
        own.extend(means.iter().map(|mean| -mean));
        add(own, (n - listed.len()) as f64);
    }
    lengths[2] = (lengths[1] - lengths[0] * lengths[0] / n as f64).max(0.0);
    for i in 0..width {
        squares[i] = scatter[in_triangle(i, i)].powi(2);
        fourths[i] = n as f64 * fourths[i] - 3.0 * squares[i];
    }
}

/// All that the tests of many columns share.
pub(crate) struct GroupedNull {
    groups: Arc<Groups>,
    /// Its rows are about the means of their groups.
    y: Components,
    /// A line for each group, with each part times its weight.
    moments: Rows,
}

impl GroupedNull {
    /// For an outcome with these centred features and their `products`.
    pub fn new(y: Matrix<'_>, products: &[f64], groups: &Arc<Groups>) -> Result<Option<Self>> {
        let count = groups.members.len();
        let fits = |&width: &usize| count * Part::Scatter.span(width).end <= MAX_MOMENTS;
        let Some(most) = (1..=MAX_FEATURES[1]).rev().find(fits) else { return Ok(None) };
        let mut y = Components::new(y, y.rows, products, most)?;
        let (width, len) = (y.rows.width, Part::Scatter.span(y.rows.width).end);
        let (mut moments, mut own) =
            (Rows { values: try_zeros(count, len)?, width: len }, Default::default());
        y.rows.subtract_means(&groups.labels)?;
        for (line, members) in moments.values.chunks_exact_mut(len).zip(&groups.members) {
            checkpoint()?;
            group_moments(&y.rows, members, members.len(), line, &mut own);
            for part in PARTS {
                let weight = part.weight(members.len() as f64);
                line[part.span(width)].iter_mut().for_each(|moment| *moment *= weight);
            }
        }
        Ok(Some(Self { groups: groups.clone(), y, moments }))
    }

    /// The logarithm of the p-value of a column; `None` where this null is invalid. `x` holds its
    /// features in the `listed` rows, or in all, and `products` are those of its centred features.
    pub fn log_pvalue(
        &self,
        x: Matrix<'_>,
        listed: Option<&[usize]>,
        products: &[f64],
    ) -> Result<Option<f64>> {
        let (n, y) = (self.groups.labels.codes().len(), &self.y);
        if !Route::GroupedNull.is_allowed() {
            return Ok(None);
        }
        let x = Components::new(x, n, products, MAX_FEATURES[0])?;
        let Some(pairs) = kept_pairs(&x, y, n) else { return Ok(None) };
        let all = y.rows.matrix();
        let some = listed
            .map(|rows| RowSource::raw(all).select(Some(rows)).to_rows::<f64>())
            .transpose()?;
        let partners = &some.as_ref().unwrap_or(&y.rows).values;
        let count = partners.len() / y.rows.width;
        let within = multiply(
            Matrix::column_major(&x.rows.values, x.rows.width, count)?,
            Matrix::row_major(partners, count, y.rows.width)?,
        )?;
        let sums = Sums {
            parts: self.sums(&x.rows, listed)?,
            widths: [x.rows.width, y.rows.width],
            within,
        };
        let floor = MIN_SPREAD * x.values[0] * y.values[0] / n as f64;
        Ok(sums.log_pvalue(pairs, x.gap * y.gap, floor)?.inspect(|_| Route::GroupedNull.taken()))
    }

    /// For each part, the weighted products of the two sides' moments, summed over the groups.
    fn sums(&self, x: &Rows, listed: Option<&[usize]>) -> Result<Vec<Vec<f64>>> {
        let (Groups { labels, members }, len) = (&*self.groups, Part::Scatter.span(x.width).end);
        let group_of = |place: usize| labels.codes()[listed.map_or(place, |rows| rows[place])];
        let mut places = Vec::from_iter(0..listed.map_or(0, <[usize]>::len));
        places.sort_by_key(|&place| group_of(place));
        // A group whose rows are all zero adds nothing.
        let runs: Vec<&[usize]> = match listed {
            Some(_) => places.chunk_by(|&a, &b| group_of(a) == group_of(b)).collect(),
            None => members.iter().map(Vec::as_slice).collect(),
        };
        let (mut totals, mut own) = (vec![Vec::new(); PARTS.len()], Default::default());
        for runs in runs.chunks(CHUNK_GROUPS) {
            checkpoint()?;
            let (mut ours, mut theirs) = (vec![0.0; runs.len() * len], Vec::new());
            for (line, run) in ours.chunks_exact_mut(len).zip(runs) {
                group_moments(x, run, members[group_of(run[0])].len(), line, &mut own);
            }
            let theirs = match listed {
                None => &self.moments.values[group_of(runs[0][0]) * self.moments.width..],
                Some(_) => {
                    runs.iter().for_each(|run| theirs.extend(self.moments.row(group_of(run[0]))));
                    &theirs
                }
            };
            let (all, ours) = (0..runs.len(), Matrix::row_major(&ours, runs.len(), len)?);
            let theirs =
                Matrix::strided(theirs, runs.len(), self.moments.width, self.moments.width);
            for (total, part) in totals.iter_mut().zip(PARTS) {
                let found = multiply(
                    ours.block(all.clone(), part.span(x.width)).transposed(),
                    theirs.block(all.clone(), part.span(self.y.rows.width)),
                )?;
                total.resize(found.len(), 0.0);
                total.iter_mut().zip(found).for_each(|(total, part)| *total += part);
            }
        }
        Ok(totals)
    }
}

/// A feature of the column, and one of the outcome.
type Pair = (usize, usize);

/// The pairs whose eigenvalues have the largest products; `None` if the others matter too.
fn kept_pairs(x: &Components, y: &Components, n: usize) -> Option<Vec<Pair>> {
    let weight = |&(i, j): &Pair| x.values[i] * y.values[j];
    let all = (0..x.rows.width).flat_map(|i| (0..y.rows.width).map(move |j| (i, j)));
    let mut pairs: Vec<Pair> =
        all.filter(|pair| weight(pair) * n as f64 > weight(&(0, 0))).collect();
    pairs.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    pairs.truncate(MAX_PAIRS);
    let whole = dot(&x.values, &x.values) * dot(&y.values, &y.values);
    let kept: f64 = pairs.iter().map(|pair| weight(pair).powi(2)).sum();
    (kept >= (1.0 - MAX_DROPPED) * whole).then_some(pairs)
}

/// What [`GroupedNull::sums`] gives for features of these `widths`, and the observed W.
struct Sums {
    parts: Vec<Vec<f64>>,
    widths: [usize; 2],
    within: Vec<f64>,
}

impl Sums {
    fn of(&self, part: Part, (i, j): Pair) -> f64 {
        self.parts[part as usize][i * part.span(self.widths[1]).len() + j]
    }

    /// An entry of Σ.
    fn covariance(&self, (i, j): Pair, (k, l): Pair) -> f64 {
        self.of(Part::Scatter, (in_triangle(i, k), in_triangle(j, l)))
    }

    /// The first pair's cross product moves in steps of `step`, and the null must spread over `floor`.
    fn log_pvalue(&self, mut pairs: Vec<Pair>, step: f64, floor: f64) -> Result<Option<f64>> {
        pairs.sort_by(|&a, &b| self.covariance(b, b).total_cmp(&self.covariance(a, a)));
        let (size, lead) = (pairs.len(), pairs.len().min(LEADING_PAIRS));
        let entries = pairs.iter().flat_map(|&a| pairs.iter().map(move |&b| self.covariance(a, b)));
        let sigma: Vec<f64> = entries.collect();
        let row = |a: usize| &sigma[a * size..][..size];
        let diagonal: Vec<f64> = (0..size).map(|a| row(a)[a]).collect();
        // The products of the rows' squared lengths vary too, which a normal W leaves out.
        let heavy = 4.0 * dot(&sigma, &sigma) + self.of(Part::Lengths, (2, 2));
        let variance = 2.0 * dot(&sigma, &sigma) + self.of(Part::Lengths, (2, 2));
        let usual_length = self.of(Part::Lengths, (1, 1)) / self.of(Part::Lengths, (0, 0));
        let (skewness, rows) = self.shape(&pairs);
        let skewness = skewness + usual_length * heavy / variance.powf(1.5);
        if !(variance.sqrt() > floor && skewness <= MAX_SKEWNESS && rows >= MIN_ROWS) {
            return Ok(None);
        }

        let square = |&(i, j): &Pair| {
            let yates = if (i, j) == (0, 0) { step / 2.0 } else { 0.0 };
            (self.within[i * self.widths[1] + j].abs() - yates).max(0.0).powi(2)
        };
        let z = (pairs.iter().map(square).sum::<f64>() - sum(&diagonal)) / variance.sqrt();
        let block: Vec<f64> = (0..lead).flat_map(|a| &row(a)[..lead]).copied().collect();
        // Each term as a weight and a variance.
        let values = symmetric_eigenvalues(&block, lead)?.into_iter().filter(|&value| value > 0.0);
        let mut terms: Vec<(f64, f64)> = values.map(|value| (value, 2.0 * value * value)).collect();
        let leading: f64 = terms.iter().map(|term| term.1).sum();
        let rest: f64 = (lead..size).map(|a| dot(&row(a)[lead..], &row(a)[lead..])).sum();
        let rest_variance = 2.0 * dot(&sigma, &sigma) - leading;
        terms.push((LUMP_SAFETY * rest / sum(&diagonal[lead..]), rest_variance));
        let (unit, total) = (variance.sqrt(), variance.max(leading));
        let standardised = |(weight, own): (f64, f64)| {
            let weight = weight / unit;
            Term { weight, degrees: own / total / (2.0 * weight * weight) }
        };
        let terms =
            terms.into_iter().filter(|&(weight, own)| weight > 1e-7 * unit && own > 1e-9 * total);
        let terms: Vec<Term> = terms.map(standardised).collect();
        Ok(Some(log_tail(&terms, z, skewness)).filter(|log_pvalue| !log_pvalue.is_nan()))
    }

    /// The skewness that stands for the skewness and the kurtosis of the pairs' cross products, and
    /// the number of rows that move those. Each pair counts by its own variance.
    fn shape(&self, pairs: &[Pair]) -> (f64, f64) {
        let (mut total, mut skewness, mut per_row) = (0.0, 0.0, 0.0);
        let log_cosh = |x: f64| x.abs() + (-2.0 * x.abs()).exp().ln_1p();
        for &pair in pairs.iter().filter(|&&pair| self.covariance(pair, pair) > 0.0) {
            let variance = self.covariance(pair, pair);
            let share = variance * variance;
            let own_per_row = self.of(Part::SquaredSquares, pair) / variance / variance;
            let kurtosis = self.of(Part::Excess, pair) / variance / variance - 3.0 * own_per_row;
            // Both tails of a cross product count, and its skewness nearly cancels.
            let (cubic, deviation) = (FAR_DEVIATE.powi(3) / 6.0, variance.sqrt());
            let lean = cubic * (self.of(Part::Cubes, pair) / variance / deviation).abs();
            let own = (log_cosh(lean) - log_cosh(0.0)) / cubic + kurtosis.max(0.0) / 2.0;
            (total, skewness, per_row) =
                (total + share, skewness + share * own, per_row + share * own_per_row);
        }
        (skewness / total, total / per_row)
    }
}
