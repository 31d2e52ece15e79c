//! The spectral null of features in which a few rows dominate.
//!
//! Once the partners of those outliers are fixed, the product C = FᵀG of the other rows is nearly
//! normal. The statistic is then ‖C + M‖² plus a constant, where M comes from the outliers: a sum of
//! noncentral chi-squares. The p-value is the mean of its tails over many draws of the partners. The
//! observed partners count as one draw, so the test is valid for any number of draws.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::bulk::{Bulk, Points};
use super::eigenvalues::Eigenvalues;
use super::partners::Partners;
use super::saddlepoint::{Noncentral, Term, noncentral_log_tail};
use super::sample::EntryMoments;
use super::spectrum::MAX_WHOLE_RANK;
use super::{
    ESTIMATES, MAX_SKEWNESS, ROW_KURTOSIS_WEIGHT, extra_skewness, mean_and_variance, needs_entries,
    product_terms,
};
use crate::alignment::{MAX_WRITTEN_CLASSES, NullSums, Observed, find_outliers};
use crate::error::Result;
use crate::exec::Job;
use crate::features::{RowSource, Rows};
use crate::gram::{Factor, Gram};
use crate::independence::pair::PairTest;
use crate::resample::{EXCEEDANCES, Stopping};
use crate::route::Route;
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::sum;

/// With fewer rows, permutations take no longer.
const MIN_ROWS: usize = 1000;
/// The draws of the partners that are held at a time.
const BATCH: usize = 1000;
const TASK_DRAWS: usize = 32;
/// Beyond this many standard deviations, the saddlepoint would be lost in the rounding of its pole.
const MAX_DEVIATE: f64 = 1e6;
/// Up to this times √n rows of each side are outliers. Their pairs cost far less than a permutation.
const OUTLIERS_PER_ROOT: f64 = 0.25;
/// A row with this share of the trace has about twice as much of the squared norm off the diagonal.
const DOMINANT: f64 = 0.125;

/// The mean of the tails.
#[derive(Clone, Copy)]
pub(in crate::independence) struct MeanTail {
    pub log_pvalue: f64,
    /// Whether the observed partners make most of it, so that more draws would lower it.
    pub is_at_floor: bool,
}

/// Whether a few rows hold so much of a matrix that the null of all rows is unlikely to be valid.
pub(in crate::independence) fn is_dominated(sums: &NullSums) -> bool {
    sums.diagonal_variation.sqrt() > DOMINANT * sums.trace
}

/// `None` unless both `grams` have narrow factors, one that is `linear` has outliers, and the spectral
/// null is valid without those.
pub(in crate::independence) fn beside_outliers(
    grams: &[Gram<'_>; 2],
    linear: [bool; 2],
    observed: &Observed,
    test: &PairTest<'_>,
) -> Result<Option<MeanTail>> {
    let n = grams[0].n();
    let is_narrow = |of: &Factor<'_>| match of {
        Factor::Features(features) => features.cols() <= MAX_WHOLE_RANK,
        classes => classes.width() <= MAX_WRITTEN_CLASSES,
    };
    let [Some(x), Some(y)] = grams.each_ref().map(|gram| gram.factor().filter(is_narrow)) else {
        return Ok(None);
    };
    if n < MIN_ROWS || !Route::OutlierNull.is_allowed() {
        return Ok(None);
    }
    let sides = Job { tasks: 2, cycles: 40.0 * n as f64 };
    let outliers = sides.collect(|(), side| match linear[side] {
        true => outliers_of(features(&of_features(&grams[side], &mut None)?)),
        false => Ok(Vec::new()),
    })?;
    let count = outliers[0].len() + outliers[1].len();
    // Some numbers for each row and each pair, the classes written out, and four copies of each partner.
    let values = |of: Factor<'_>| {
        let written = if matches!(of, Factor::Classes(_)) { n } else { 0 };
        4 * n + 2 * BATCH * count + (written + 4 * n.min(BATCH * count)) * of.width()
    };
    if count == 0 || 8.0 * (values(x) + values(y)) as f64 > test.options.max_memory {
        return Ok(None);
    }
    let [for_x, for_y] = &mut [None, None];
    let grams = [of_features(&grams[0], for_x)?, of_features(&grams[1], for_y)?];
    let bulks = sides.collect(|(), side| {
        let Some(bulk) = Bulk::new(&grams[side], features(&grams[side]).clone(), &outliers[side])?
        else {
            return Ok(None);
        };
        let moments = bulk.moments_along_outliers(!outliers[1 - side].is_empty())?;
        Ok(Some((bulk, moments)))
    })?;
    let Ok([Some((x, of_x)), Some((y, of_y))]) = <[_; 2]>::try_from(bulks) else { return Ok(None) };
    let mut bulks = [x, y];
    let Some(null) = Conditional::new(&mut bulks, [&of_x, &of_y], n, observed.unbiased)? else {
        return Ok(None);
    };
    let power = observed.exponent - grams[0].exponent() - grams[1].exponent();
    let cross = times_power_of_two(observed.cross - observed.tie_tolerance(n), power);
    let (outliers, seed) = ([&outliers[0][..], &outliers[1][..]], test.options.seed);
    let log_tails = |draws| null.log_tails(&bulks, cross, Partners::draw(outliers, n, seed, draws));
    let found = mean_tail(test.stopping, log_tails)?;
    Ok(Route::OutlierNull.take_if(!found.log_pvalue.is_nan()).then_some(found))
}

/// From the logarithms of the tails of any range of draws. A sequential test goes on while the observed
/// partners make much of the mean, as they do where two outliers share a row.
fn mean_tail(
    stopping: Stopping,
    log_tails: impl Fn(Range<usize>) -> Result<Vec<f64>>,
) -> Result<MeanTail> {
    let (Stopping::Fixed(limit) | Stopping::Sequential(limit)) = stopping;
    let (mut drawn, mut total, mut observed) = (0, f64::NEG_INFINITY, 0.0);
    while drawn <= limit {
        let mut tails = log_tails(drawn..(drawn + BATCH).min(limit + 1))?;
        if drawn == 0 {
            observed = tails[0];
        }
        drawn += tails.len();
        tails.push(total);
        let largest = tails.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        total = largest + tails.iter().map(|tail| (tail - largest).exp()).sum::<f64>().ln();
        let is_known = total - observed >= (EXCEEDANCES as f64).ln();
        if stopping.is_sequential() && (is_known || total <= (drawn as f64 / limit as f64).ln()) {
            break;
        }
    }
    let log_pvalue = (total - (drawn as f64).ln()).clamp(f64::NEG_INFINITY, 0.0);
    Ok(MeanTail { log_pvalue, is_at_floor: total - observed < LN_2 })
}

/// The same matrix from features whose centre no outlier has moved. Classes are `written` out for that.
fn of_features<'g>(gram: &Gram<'g>, written: &'g mut Option<Rows>) -> Result<Gram<'g>> {
    let gram = match gram.factor().expect("the caller checked") {
        Factor::Features(_) if gram.is_about_means() => gram.clone().about_medians(),
        Factor::Features(_) => gram.clone(),
        classes => Gram::of_factor(written.insert(classes.to_rows()?).matrix(), gram.exponent())?,
    };
    Ok(gram.in_precision(Precision::Double))
}

fn features<'s, 'g>(gram: &'s Gram<'g>) -> &'s RowSource<'g> {
    &gram.pairwise().expect("it has samples").pairs().left
}

/// The rows that each add much to the kurtosis of the smaller ones.
fn outliers_of(features: &RowSource<'_>) -> Result<Vec<usize>> {
    let mut fourths = features.squared_norms()?;
    fourths.iter_mut().for_each(|square| *square *= *square);
    let most = OUTLIERS_PER_ROOT * (features.rows() as f64).sqrt();
    Ok(find_outliers(&fourths, most, most as usize))
}

/// What the null is for all partners alike.
struct Conditional {
    n: usize,
    unbiased: bool,
    /// The mean, the standard deviation and the standardised chi-squares of the bulks' inner product.
    mean: f64,
    spread: f64,
    terms: Vec<Term>,
    /// The variance of all entries of C together.
    total_variance: f64,
    /// What the normal limit misses of the tail of ‖C‖², and of that of ⟨C, M⟩.
    skewness: [f64; 2],
    /// ⟨C, M⟩ moves in steps of this many standard deviations.
    step: f64,
}

impl Conditional {
    /// `None` if the normal limit is too far off. `along` has the moments of each bulk along the outliers.
    fn new(
        bulks: &mut [Bulk<'_>; 2],
        along: [&[EntryMoments]; 2],
        n: usize,
        unbiased: bool,
    ) -> Result<Option<Self>> {
        let rows = n as f64;
        let worst = |of: &dyn Fn(&EntryMoments) -> f64| -> f64 {
            along.iter().map(|side| side.iter().map(of).fold(0.0, f64::max)).product()
        };
        let linear = worst(&|own| own.skewness) / rows.sqrt()
            + ROW_KURTOSIS_WEIGHT * worst(&|own| own.kurtosis - 3.0) / rows;
        if linear > MAX_SKEWNESS {
            return Ok(None);
        }
        for (side, effort) in ESTIMATES {
            if needs_entries(bulks.each_ref().map(|bulk| &bulk.spectrum), rows, unbiased) {
                bulks[side].measure_entries(effort)?;
            }
        }
        let spectra = bulks.each_ref().map(|bulk| &bulk.spectrum);
        let (sums @ [x, y], quadratic) =
            (bulks.each_ref().map(|bulk| &bulk.sums), extra_skewness(spectra, rows, unbiased));
        let unit = x.unbiased_norm.sqrt() * y.unbiased_norm.sqrt();
        let step = |own: &EntryMoments| {
            EntryMoments { skewness: own.skewness.powi(2), kurtosis: own.kurtosis.powi(2) }.step()
        };
        let moments = mean_and_variance(sums, rows, unbiased);
        Ok(moments.filter(|_| quadratic <= MAX_SKEWNESS).map(|[mean, variance]| Self {
            n,
            unbiased,
            mean: mean * unit,
            spread: variance.sqrt() * unit,
            terms: Eigenvalues::of_all(product_terms(spectra)).into_terms(),
            total_variance: x.trace * y.trace / (rows - 1.0),
            skewness: [quadratic, linear],
            step: worst(&step) / rows.sqrt(),
        }))
    }

    /// The logarithm of the tail at `cross` for each draw of the partners.
    fn log_tails(&self, bulks: &[Bulk<'_>; 2], cross: f64, partners: Partners) -> Result<Vec<f64>> {
        let Partners { draws, others } = partners;
        let points = [bulks[0].points(&others[0])?, bulks[1].points(&others[1])?];
        let sums = bulks.each_ref().map(|bulk| bulk.outliers.len());
        let [constant, slack] = match self.unbiased {
            true => self.u_centring(bulks, &points, sums),
            false => [0.0; 2],
        };
        let (excess, width) = (cross - self.mean - constant, points[0].width + points[1].width);
        let cycles = (draws.len() * (3000 + draws[0].len().pow(2) * width)) as f64;
        let mut tails = vec![0.0; draws.len()];
        Job::each_mut(tails.chunks_mut(TASK_DRAWS), cycles, |terms, task, tails| {
            for (tail, pairs) in tails.iter_mut().zip(&draws[TASK_DRAWS * task..]) {
                let [shift, once, twice] = self.products(&points, pairs, sums);
                // The eigenvalues along M, lumped into the one that gives the same third cumulant.
                let along = if once > 0.0 { (twice / once).clamp(0.0, 1.0) } else { 0.0 };
                *tail = self.log_tail(excess - shift, once.max(0.0).sqrt() + slack, along, terms);
            }
            Ok(())
        })?;
        Ok(tails)
    }

    /// What U-centring adds to every draw, and a bound on what it adds to the size of M. That comes
    /// from the outliers' lines against the other diagonal, and matters where a partner is at the mean.
    fn u_centring(
        &self,
        bulks: &[Bulk<'_>; 2],
        points: &[Points; 2],
        sums: [usize; 2],
    ) -> [f64; 2] {
        let (n, [x, y]) = (self.n as f64, bulks.each_ref().map(|bulk| bulk.sums.trace));
        let [among_x, among_y] = [0, 1].map(|side| sum(&points[side].lines[..sums[side]]));
        let slack = |side: usize| {
            let (other, [_, once, _]) =
                (&bulks[1 - side].sums, points[side].products(sums[side], sums[side]));
            once.max(0.0).sqrt() * (other.diagonal_variation / other.trace).sqrt()
        };
        [(among_x * (among_y - y) - x * among_y) / (n - 1.0), slack(0) + slack(1)]
            .map(|own| own / (n - 2.0))
    }

    /// What these `pairs` of points add to the statistic by themselves, and ⟨M, SᵏMTᵏ⟩ for k = 1 and 2,
    /// where S and T are the scatters of the bulks. `sums` are the places of the sums of the outliers.
    fn products(&self, [x, y]: &[Points; 2], pairs: &[[usize; 2]], sums: [usize; 2]) -> [f64; 3] {
        let between = |a: [usize; 2], b: [usize; 2], weight: f64| -> [f64; 3] {
            let (of_x, of_y) = (x.products(a[0], b[0]), y.products(a[1], b[1]));
            std::array::from_fn(|power| weight * of_x[power] * of_y[power])
        };
        let add =
            |total: &mut [f64; 3], part: [f64; 3]| (0..3).for_each(|at| total[at] += part[at]);
        // Centring takes from M this share of the product of the outliers' sums.
        let centring = -1.0 / (self.n - if self.unbiased { 2 } else { 0 }) as f64;
        let (mut apart, mut rest) = ([0.0; 3], between(sums, sums, centring * centring));
        for (place, &pair) in pairs.iter().enumerate() {
            pairs[..place].iter().for_each(|&other| add(&mut apart, between(pair, other, 2.0)));
            add(&mut rest, between(pair, pair, 1.0));
            add(&mut rest, between(pair, sums, 2.0 * centring));
        }
        if self.unbiased {
            rest[0] =
                2.0 * centring * pairs.iter().map(|&[i, j]| x.lines[i] * y.lines[j]).sum::<f64>();
        }
        add(&mut apart, rest);
        apart
    }

    /// ln P(‖C‖² + 2⟨C, M⟩ exceeds its mean by `excess`). M has this `size` in the metric of C, whose
    /// eigenvalue `along` M is given as a share of its total variance.
    fn log_tail(&self, excess: f64, size: f64, along: f64, terms: &mut Vec<Term>) -> f64 {
        let linear = 2.0 * self.total_variance.sqrt() * size;
        let spread = linear.hypot(self.spread);
        let (share, rest) = (linear / spread, self.spread / spread);
        terms.clear();
        terms.extend(self.terms.iter().map(|term| Term { weight: term.weight * rest, ..*term }));
        let noncentral =
            Noncentral { weight: along * self.total_variance / spread, variance: share * share };
        let skewness = self.skewness[0] * rest * rest + self.skewness[1] * share * share;
        let z = (excess / spread - self.step * share / 2.0).clamp(-MAX_DEVIATE, MAX_DEVIATE);
        noncentral_log_tail(terms, noncentral, z, skewness)
    }
}
