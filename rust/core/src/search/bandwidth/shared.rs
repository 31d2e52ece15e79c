//! The search for one bandwidth: a scan in steps of two, and then refinement of its peaks.

use std::f64::consts::LN_2;

use super::evidence::preferred;
use super::extent::{Extent, extent};
use super::peak::{Knot, highest, refine};
use super::scan::scan;
use super::tuner::{BandwidthSearch, Edge, Tuning};
use crate::alignment::Centring;
use crate::error::Result;
use crate::kernel::{Bandwidth, MedianSample, Pairwise, median_multiple};

/// The range starts where the kernel between near neighbours is about e to the minus this.
const NARROWEST_EXPONENT: f64 = 11.0;
/// Above the distance between far rows the score flattens out, so these few octaves are enough.
const WIDE_OCTAVES: [f64; 3] = [1.0, 3.0, 7.0];
/// A range of more octaves than this is scanned in longer steps.
const MAX_OCTAVES: f64 = 64.0;

/// The multiples of some bandwidths. A knot's position is the binary logarithm of its multiple.
pub(super) struct Ray<'r, 'a> {
    search: &'r BandwidthSearch<'a>,
    base: Vec<f64>,
    pairs: Pairwise<'a>,
    extent: Extent,
}

impl<'a> BandwidthSearch<'a> {
    /// The best bandwidth for all columns. If the kernel has one per column, their best multiple.
    ///
    /// The range runs from a fraction of the distance between neighbours to over a hundred times
    /// that between far rows.
    pub fn shared(&self) -> Result<Tuning> {
        // A number may be far off the data's scale, where distances in its units would overflow.
        let is_per_column = matches!(self.given, Bandwidth::PerColumn(_));
        let ray =
            self.ray(self.resolve(if is_per_column { self.given } else { &Bandwidth::Median })?)?;
        let start = match *self.given {
            Bandwidth::Fixed(sigma) => (sigma / ray.base[0]).log2().clamp(-200.0, 200.0),
            _ => 0.0,
        };
        self.search_along(&ray, start, false)
    }

    /// [`Self::shared`] for a kernel that a model will be fitted with. It is no wider than the median
    /// distance, and is widened towards that if a Gaussian process then predicts better.
    ///
    /// Bandwidths per column keep their ratios, so the median is taken in their units.
    pub fn shared_up_to_median(&self) -> Result<Tuning> {
        let base = match self.given {
            Bandwidth::PerColumn(_) => self.at_median(self.resolve(self.given)?)?,
            _ => self.resolve(&Bandwidth::Median)?,
        };
        self.search_along(&self.ray(base)?, 0.0, true)
    }

    /// The multiple of these bandwidths at which the median distance is one bandwidth.
    pub(super) fn at_median(&self, sigma: Vec<f64>) -> Result<Vec<f64>> {
        match self.x.cols {
            1 => self.resolve(&Bandwidth::Median),
            _ => median_multiple(&MedianSample::of(self.x), &self.summary, sigma, self.measure),
        }
    }

    /// The best knot of `ray`; for a model, up to the kernel's own, which is at `start`.
    fn search_along(&self, ray: &Ray<'_, 'a>, start: f64, is_for_model: bool) -> Result<Tuning> {
        let is_per_column = matches!(self.given, Bandwidth::PerColumn(_));
        let mut knots = ray.scan(start)?;
        let initial_score =
            knots.iter().find(|knot| knot.at == start).map_or(f64::NAN, |knot| knot.score);
        let is_refined = refine(&mut knots, |at| Ok(ray.evaluate(&[at])?[0]))?;

        knots.retain(|knot| !is_for_model || knot.at <= start);
        let best = highest(&knots).ok_or_else(|| self.undefined())?;
        let is_flat = knots.iter().all(|knot| (knot.score - knots[best].score).abs() < 1e-9);
        let at_end =
            |end: &Knot| !is_flat && end.score >= knots[best].score - 1e-9 * end.score.abs();
        let ends = [(Edge::Lower, &knots[0]), (Edge::Upper, &knots[knots.len() - 1])];
        let edge = ends.into_iter().find(|(_, end)| at_end(end)).map(|(edge, _)| edge);
        let widened = if is_for_model { ray.widened(&knots, best)? } else { None };
        let (best, edge) = widened.map_or((best, edge), |wider| (wider, None));

        let width = if is_per_column { self.x.cols } else { 1 };
        let entry = |knot: &Knot| (ray.bandwidths(knot.at).take(width).collect(), knot.score);
        let history: Vec<(Vec<f64>, f64)> = knots.iter().map(entry).collect();
        let (sigma, score) = history[best].clone();
        let bandwidth =
            if is_per_column { Bandwidth::PerColumn(sigma) } else { Bandwidth::Fixed(sigma[0]) };
        Ok(Tuning {
            bandwidth,
            score,
            initial_score,
            history,
            converged: is_refined && edge.is_none(),
            edge,
            relevance: None,
            restored: Vec::new(),
        })
    }

    pub(super) fn ray(&self, base: Vec<f64>) -> Result<Ray<'_, 'a>> {
        let mut pairs = self.pairs(&base);
        pairs.cache_distances()?;
        let extent = extent(&pairs)?.ok_or_else(|| self.undefined())?;
        if self.target.centring == Centring::Unbiased && extent.is_even(pairs.pairs()) {
            return Err(self.undefined());
        }
        Ok(Ray { search: self, base, pairs, extent })
    }
}

impl Ray<'_, '_> {
    pub fn bandwidths(&self, at: f64) -> impl Iterator<Item = f64> {
        self.base.iter().map(move |sigma| (sigma * at.exp2()).clamp(Bandwidth::MIN, f64::MAX))
    }

    /// The position at which the bandwidth equals the distance with this measure.
    fn position_of(&self, measure: f64) -> f64 {
        measure.log2() / self.search.power() - self.search.factor.log2()
    }

    /// The position of the median distance, roughly.
    pub fn typical(&self) -> f64 {
        self.position_of(self.extent.typical)
    }

    /// The place of a wider knot that a model prefers to the `best`. They are tried an octave
    /// apart, from the last one down.
    fn widened(&self, knots: &[Knot], best: usize) -> Result<Option<usize>> {
        let mut wider: Vec<usize> = (best + 1..knots.len()).rev().collect();
        wider.retain(|&place| knots[place].score.is_finite());
        wider.dedup_by(|next, last| knots[*last].at - knots[*next].at < 1.0);
        let sigma = |&place: &usize| self.bandwidths(knots[place].at).collect();
        let others: Vec<Vec<f64>> = wider.iter().map(sigma).collect();
        Ok(preferred(self.search, &sigma(&best), &others)?.map(|place| wider[place]))
    }

    /// Knots over the whole range and at `start`, in rising order.
    pub fn scan(&self, start: f64) -> Result<Vec<Knot>> {
        let narrowest = self.search.profile.reach(NARROWEST_EXPONENT);
        // The margin keeps round ratios of distances, and their rounding errors, off the steps.
        let high = (self.position_of(self.extent.far) - 0.1).ceil();
        let low = ((self.extent.near / narrowest).log2() / self.search.power()).floor();
        let low = low.clamp(high - 400.0, high - 1.0);
        let step = ((high - low) / MAX_OCTAVES).ceil();
        let steps =
            (0..=((high - low) / step).ceil() as u32).map(|count| high - step * f64::from(count));
        let mut positions: Vec<f64> =
            steps.chain(WIDE_OCTAVES.map(|octaves| high + octaves)).collect();
        positions.retain(|at| (at - start).abs() > 1e-3);
        positions.push(start);
        positions.sort_unstable_by(f64::total_cmp);
        self.evaluate(&positions)
    }

    pub fn evaluate(&self, positions: &[f64]) -> Result<Vec<Knot>> {
        let (search, power) = (self.search, self.search.power());
        let curve =
            |at: &f64| search.curve((-power * at).exp2().min(f64::MAX), self.extent.typical);
        let curves: Vec<_> = positions.iter().map(curve).collect();
        let scanned = scan(&self.pairs, &search.target, &curves)?;
        let knots = positions.iter().zip(scanned).map(|(&at, mut scanned)| {
            search.verify(&mut scanned, || self.bandwidths(at).collect())?;
            Ok(Knot { at, score: scanned.score, slope: scanned.slope * power * LN_2 })
        });
        knots.collect()
    }
}
