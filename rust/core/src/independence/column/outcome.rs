//! The outcome as features, and the test of a column's features against them.

use std::sync::Arc;

use super::features::{Centred, ColumnFeatures, OwnSums};
use super::sparse::SparseColumn;
use crate::alignment::Observed;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::features::{RowSource, Rows, spread_rows};
use crate::gram::Gram;
use crate::independence::permuted::{Grouping, RareSums};
use crate::independence::spectral::{GroupedNull, Spectrum, log_floor, log_pvalue_with};
use crate::kernel::ClassKernel;
use crate::lowrank::SmallFactor;
use crate::matrix::Matrix;
use crate::moments::{Columns, co_moments};
use crate::resample::{
    Groups, PartialDraws, PermutedStatistic, Resampler, Scheme, Stopping, p_value,
};
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::dot;

/// The outcome's features are written out if they are no more than this many, with this many values.
const MAX_RANK: usize = 1024;
const MAX_VALUES: usize = 1 << 26;
/// The eigenvalues of a column leave out this share of their sum.
const EIGENVALUE_ERROR: f64 = 1e-8;
/// The rows of a sparse column from which the moments of its entries are estimated.
const SAMPLE_ROWS: usize = 64;

pub(crate) struct FeatureOutcome {
    rows: Rows,
    grouping: Grouping,
    centred: Centred,
    /// Present if the rows are in groups, and that null can be found.
    grouped: Option<GroupedNull>,
}

/// HSIC of one column, with the sums behind it.
pub(crate) struct Statistic<'x> {
    pub observed: Observed,
    features: &'x ColumnFeatures,
    /// The rows that `features` lists, unless it has them all.
    listed: Option<&'x [usize]>,
    centred: Centred,
}

impl FeatureOutcome {
    /// `None` unless `y` has a factor of moderate size, and varies. With `groups`, the features are
    /// about the means of those.
    pub fn new(y: &Gram<'_>, groups: Option<&Arc<Groups>>) -> Result<Option<Self>> {
        let most = MAX_RANK.min(MAX_VALUES / y.n());
        let Some(factor) = y.factor().filter(|of| of.width() <= most) else { return Ok(None) };
        let mut rows = factor.to_rows()?;
        if rows.width == 0 {
            return Ok(None);
        }
        let (mut centred, mut grouped) = (Centred::of_factor(rows.matrix(), y.exponent())?, None);
        if let Some(groups) = groups.filter(|_| centred.own.norm.is_normal()) {
            grouped = GroupedNull::new(rows.matrix(), &centred.products, groups)?;
            rows.subtract_means(&groups.labels)?;
            centred = Centred::of_factor(rows.matrix(), y.exponent())?;
        }
        Ok(centred.own.norm.is_normal().then(|| Self {
            grouping: Grouping::of(&rows, Some(factor).filter(|_| groups.is_none())),
            rows,
            centred,
            grouped,
        }))
    }

    pub fn gram(&self) -> Result<Gram<'_>> {
        Gram::of_factor(self.rows.matrix(), self.centred.own.sums.exponent)
    }

    pub fn own(&self) -> &OwnSums {
        &self.centred.own
    }

    pub fn rank(&self) -> usize {
        self.rows.width
    }

    /// `None` where it would lose digits.
    pub fn statistic<'x>(
        &self,
        features: &'x ColumnFeatures,
        listed: Option<&'x [usize]>,
        estimator: Estimator,
    ) -> Result<Option<Statistic<'x>>> {
        let (y, n) = (&self.centred, self.centred.own.sums.n);
        let all = RowSource::raw(self.rows.matrix());
        let (left, right) = (RowSource::raw(features.matrix()), all.select(listed));
        // The outcome's features add up to zero, so those of the column need no centring here.
        let sets = [Columns::all(&left), Columns::all(&right)];
        let mut products = co_moments(&sets, &[(0, 1), (0, 0)], Precision::Double)?;
        let Some(x) = features.centred(n, products.remove(1))? else { return Ok(None) };
        let observed = x.own.against(&y.own, dot(&products[0], &products[0]), listed, estimator);
        let is_sound = observed.scale() > 0.0 && observed.statistic.is_finite();
        Ok(is_sound.then_some(Statistic { observed, features, listed, centred: x }))
    }

    /// The logarithm of the p-value by the spectral null, where that is valid. `x` is the column's
    /// matrix, and `of_y` the outcome's complete spectrum.
    pub fn by_spectra(
        &self,
        found: &mut Statistic<'_>,
        x: &Gram<'_>,
        of_y: &Spectrum,
    ) -> Result<Option<f64>> {
        if !found.find_eigenvalues()? {
            return Ok(None);
        }
        of_y.log_pvalue_against(x, [&found.centred.own.sums, &self.own().sums], &found.observed)
    }

    /// The same for shuffles within groups.
    pub fn within_groups(&self, found: &Statistic<'_>) -> Result<Option<f64>> {
        let Some(null) = &self.grouped else { return Ok(None) };
        null.log_pvalue(found.features.matrix(), found.listed, &found.centred.products)
    }

    /// The statistic of a sparse column, and the logarithm of its p-value: by the spectral null if that
    /// is valid, and else by permutations. `None` if it has no features that keep their digits.
    /// The p-value is that against `ranked`, which is another outcome only where there are groups.
    pub fn test_sparse(
        &self,
        x: &SparseColumn,
        estimator: Estimator,
        (ranked, of_y): (&Self, Option<&Spectrum>),
        (scheme, seed, stopping): (&dyn Scheme, u64, Stopping),
    ) -> Result<Option<(Observed, f64)>> {
        let (Some(strata), Some((features, table))) = (scheme.strata(), x.features()?) else {
            return Ok(None);
        };
        let Some(mut found) = self.statistic(&features, Some(&x.rows), estimator)? else {
            return Ok(None);
        };
        let (mut log_pvalue, mut within) = (None, None);
        if scheme.groups().is_some() {
            within = ranked.statistic(&features, Some(&x.rows), Estimator::Biased)?;
            let Some(within) = &within else { return Ok(None) };
            log_pvalue = ranked.within_groups(within)?;
        }
        if let Some(of_y) = of_y
            && let Some(of_x) = found.sparse_spectrum(&x.counts, table.as_ref())?
        {
            let sums = [&found.centred.own.sums, &self.centred.own.sums];
            log_pvalue = log_pvalue_with([of_x, of_y.clone()], [None; 2], sums, &found.observed)?
                .or_else(|| log_floor(sums, &found.observed, stopping));
        }
        let log_pvalue = match log_pvalue {
            Some(known) => known,
            None if !Route::RareRowPermutations.take_if(true) => return Ok(None),
            None => ranked
                .by_draws(
                    within.as_ref().unwrap_or(&found),
                    &PartialDraws::new(Some(strata), &x.rows, false),
                    Resampler::new(scheme, seed),
                    stopping,
                )?
                .ln(),
        };
        Ok(Some((found.observed, log_pvalue)))
    }

    fn by_draws(
        &self,
        Statistic { observed, features, centred, .. }: &Statistic<'_>,
        draws: &PartialDraws,
        resampler: Resampler<'_>,
        stopping: Stopping,
    ) -> Result<f64> {
        struct Draws<'d>(RareSums<'d>, f64);
        impl PermutedStatistic for Draws<'_> {
            fn fill(
                &self,
                resampler: &Resampler<'_>,
                first: usize,
                sums: &mut [f64],
            ) -> Result<()> {
                self.0.fill(resampler, first, sums)
            }

            fn tie_tolerance(&self) -> f64 {
                self.1
            }
        }
        let n = centred.own.sums.n;
        let weighted = centred.own.above_others().map(|own| own * n as f64 / (n as f64 - 2.0));
        let diagonal: Vec<f64> = weighted.filter(|_| observed.unbiased).collect();
        let fixed = &features.features().collect::<Vec<_>>().concat();
        let diagonals = [&diagonal[..], &self.centred.own.sums.diagonal];
        let sums =
            RareSums { draws, fixed, moving: &self.rows, grouping: &self.grouping, diagonals };
        Ok(p_value(&Draws(sums, observed.tie_tolerance(n)), &resampler, stopping)?.value)
    }
}

impl Statistic<'_> {
    /// Returns whether the column can have a spectral null.
    fn find_eigenvalues(&mut self) -> Result<bool> {
        let Centred { products, means, own: OwnSums { sums, .. } } = &mut self.centred;
        sums.eigenvalues =
            Some(SmallFactor::new(products, means.len(), EIGENVALUE_ERROR).eigenvalues()?);
        Ok(sums.unbiased_norm > 0.0)
    }

    /// With all its estimates. Any `table` is the kernel between values that have these `counts`.
    fn sparse_spectrum(
        &mut self,
        counts: &[usize],
        table: Option<&ClassKernel>,
    ) -> Result<Option<Spectrum>> {
        if let Some(table) = table.filter(|_| self.centred.own.sums.unbiased_norm > 0.0) {
            return Spectrum::of_classes(counts, table, &self.centred.own.sums).map(Some);
        }
        if !self.find_eigenvalues()? {
            return Ok(None);
        }
        // Rows spread over the whole column would be nearly all zeros, so the zeros are one heavy point.
        let (Centred { means, own: OwnSums { sums, .. }, .. }, x) =
            (&self.centred, self.features.matrix());
        let sample = spread_rows(SAMPLE_ROWS, x.rows);
        let centred =
            |row: usize| means.iter().enumerate().map(move |(col, mean)| x.get(row, col) - mean);
        let points =
            sample.iter().flat_map(|&row| centred(row)).chain(means.iter().map(|mean| -mean));
        let (points, mut weights) =
            (Vec::from_iter(points), vec![x.rows as f64 / sample.len() as f64; sample.len()]);
        weights.push((sums.n - x.rows) as f64);
        Spectrum::of_points(Matrix::row_major(&points, weights.len(), x.cols)?, &weights, sums)
            .map(Some)
    }
}
