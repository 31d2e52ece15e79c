//! The shape of one centred kernel matrix, as the spectral null needs it.

use super::classes::{self, ClassSpectrum};
use super::eigenvalues::{Eigenvalues, powers};
use super::saddlepoint::Term;
use super::sample::{Effort, EntryMoments, Sample};
use super::sketch;
use crate::alignment::{NullSums, Observed};
use crate::error::Result;
use crate::features::spread_rows;
use crate::gram::{Factor, Gram};
use crate::kernel::ClassKernel;
use crate::linalg::symmetric_eigenvalues;
use crate::matrix::Matrix;
use crate::moments::{Columns, co_moments};
use crate::route::Route;
use crate::scalar::Precision;
use crate::sorted::SortedKernel;

/// Up to this many features, all eigenvalues are computed.
pub(super) const MAX_WHOLE_RANK: usize = 512;
/// A matrix is nearly that of one feature if its leading eigenvalue is this share of the norm.
const DOMINANT: f64 = 0.9;
/// Such a feature moves in steps if its square has up to this many values.
const FEW_VALUES: usize = 3;
/// If the leading eigenvalue is this share of the norm, the feature may also be two tight clusters.
const NEARLY_ALL: f64 = 0.97;
/// The number of rows that are read to look for such clusters.
const CLUSTER_ROWS: usize = 64;
const COMPLETE: &str = "a spectrum without its matrix has all its estimates";

#[derive(Clone)]
pub(crate) struct Spectrum {
    /// Positive eigenvalues of the U-centred matrix, scaled to norm 1, with their multiplicities.
    pub(super) terms: Vec<Term>,
    /// The moments of the entries: upper bounds, until [`Self::measure_entries`] estimates them.
    pub(super) entries: EntryMoments,
    /// See [`NullSums::row_variance`].
    pub(super) row_variance: f64,
    /// The excess kurtosis that heavy rows give to the entries off the diagonal.
    pub(super) row_excess: f64,
    /// The sum of the cubes of the negative eigenvalues, in absolute value, where it is known.
    pub(super) negative_cubes: f64,
    /// See [`Self::step`]. `None` until the entries have been looked at.
    step: Option<f64>,
    /// The estimated moments of the entries for each [`Effort`], once they are known.
    estimates: [Option<EntryMoments>; 2],
}

impl Spectrum {
    /// `None` for an indefinite matrix, whose negative eigenvalues the null leaves out.
    pub fn of(gram: &Gram<'_>, own_sums: &NullSums) -> Result<Option<Self>> {
        let whole = |values: &[f64], exponent| Eigenvalues::of_centred(values, exponent, own_sums);
        let found = match (gram.classes(), &own_sums.eigenvalues, gram.factor()) {
            (Some((labels, kernel)), ..) if Route::SpectrumOfClasses.take_if(true) => {
                return Self::of_classes(labels.counts(), kernel, own_sums).map(Some);
            }
            (_, Some(known), _) => Some((whole(known, own_sums.exponent), None)),
            (.., Some(Factor::Features(features)))
                if Route::SpectrumOfFeatures.take_if(features.cols() <= MAX_WHOLE_RANK) =>
            {
                let columns = [Columns::all(features)];
                let products = co_moments(&columns, &[(0, 0)], Precision::Double)?.remove(0);
                let values = symmetric_eigenvalues(&products, features.cols())?;
                Some((whole(&values, gram.exponent()), None))
            }
            _ => {
                Route::SpectrumSketch.taken();
                sketch::of(gram, own_sums)?.map(|(values, moments)| (values, Some(moments)))
            }
        };
        Ok(found.map(|(values, estimates)| Self::new(values, estimates, own_sums)))
    }

    /// The spectrum of a kernel of classes with these numbers of rows.
    pub fn of_classes(counts: &[usize], kernel: &ClassKernel, own_sums: &NullSums) -> Result<Self> {
        let ClassSpectrum { values, moments, row_kurtosis, negative_cubes } =
            classes::of(counts, kernel)?;
        let mut spectrum = Self::new(values, Some(moments), own_sums);
        // Classes of one row vary the diagonal, and nothing else.
        spectrum.row_excess = (row_kurtosis - 3.0).max(0.0);
        spectrum.negative_cubes = negative_cubes;
        spectrum.step.get_or_insert_with(|| moments.step());
        Ok(spectrum)
    }

    /// The spectrum of a matrix whose eigenvalues are among `own_sums`. Its centred features are like
    /// `points`, each of which stands for as many rows as its weight.
    pub fn of_points(points: Matrix<'_>, weights: &[f64], own_sums: &NullSums) -> Result<Self> {
        let values = own_sums.eigenvalues.as_deref().unwrap_or_default();
        let values = Eigenvalues::of_centred(values, own_sums.exponent, own_sums);
        let sample = Sample::of_points(points, weights, own_sums)?;
        let mut spectrum =
            Self::new(values, Some(sample.moments(own_sums, Effort::Full)), own_sums);
        spectrum.step.get_or_insert_with(|| sample.own_moments().step());
        Ok(spectrum)
    }

    pub(super) fn new(
        values: Eigenvalues,
        estimates: Option<EntryMoments>,
        own_sums: &NullSums,
    ) -> Self {
        let row_variance = own_sums.row_variance();
        // No entry of a positive semi-definite matrix exceeds the geometric mean of two on its diagonal.
        let mean_square = own_sums.trace.powi(2) / own_sums.unbiased_norm + row_variance;
        let bounds = EntryMoments { skewness: mean_square, kurtosis: mean_square * mean_square };
        let (terms, entries) = (values.into_terms(), estimates.unwrap_or(bounds));
        let leading = terms.first().map_or(0.0, |term| term.weight);
        // Without the diagonal, a heavy row acts only through the large eigenvalues.
        let row_excess = (row_variance - 2.0).max(0.0) * leading * leading;
        let step = if leading > DOMINANT { step_of_few_values(own_sums) } else { None };
        let step = step.or((leading < NEARLY_ALL).then_some(0.0));
        let estimates = [estimates; 2];
        Self { terms, entries, row_variance, row_excess, negative_cubes: 0.0, step, estimates }
    }

    /// The spectrum of `gram` with every estimate made in advance, to be shared by many tests. `source`
    /// is `gram`, or the classes that it factors. `None` if U-centring leaves nothing, or if it is indefinite.
    pub fn complete(gram: &Gram<'_>, source: &Gram<'_>) -> Result<Option<Self>> {
        let untiled = match SortedKernel::suits(gram) && Route::Sorted.is_allowed() {
            true => Observed::sorted(gram, gram, true, true)?,
            false => Observed::factored(gram, gram, true, true)?,
        };
        let observed = match untiled {
            Some(observed) => observed,
            None => Observed::tiled(gram, gram, true)?.0,
        };
        let Some([own_sums, _]) = observed.null_sums.as_ref().filter(|_| observed.scale() > 0.0)
        else {
            return Ok(None);
        };
        Self::complete_from(gram, source, own_sums)
    }

    /// The same, given the sums of `gram`.
    pub fn complete_from(
        gram: &Gram<'_>,
        source: &Gram<'_>,
        own_sums: &NullSums,
    ) -> Result<Option<Self>> {
        let Some(mut spectrum) = Self::of(source, own_sums)? else { return Ok(None) };
        for effort in [Effort::Rough, Effort::Full] {
            spectrum.estimate(Some(gram), own_sums, effort)?;
        }
        spectrum.step(Some(gram), own_sums, 0.0)?;
        Ok(Some(spectrum))
    }

    /// If the matrix is nearly that of one feature with few values or two tight clusters, their spacing
    /// in standard deviations; else 0. It does not look for clusters that would be closer than `least`.
    pub fn step(
        &mut self,
        gram: Option<&Gram<'_>>,
        own_sums: &NullSums,
        least: f64,
    ) -> Result<f64> {
        if self.step.is_some() || 4.0 + self.row_variance < least * least {
            return Ok(self.step.unwrap_or(0.0));
        }
        let gram = gram.expect(COMPLETE);
        let sample = Sample::of(gram, own_sums, &spread_rows(CLUSTER_ROWS, gram.n()), |_, _| ())?;
        Ok(*self.step.insert(sample.own_moments().step()))
    }

    /// The sum of the cubes of the positive eigenvalues.
    pub(super) fn cubes(&self) -> f64 {
        powers(&self.terms, 3)
    }

    /// Replaces the bounds on the moments of the entries by estimates.
    pub fn measure_entries(
        &mut self,
        gram: Option<&Gram<'_>>,
        own_sums: &NullSums,
        effort: Effort,
    ) -> Result<()> {
        self.entries = self.estimate(gram, own_sums, effort)?;
        Ok(())
    }

    fn estimate(
        &mut self,
        gram: Option<&Gram<'_>>,
        own_sums: &NullSums,
        effort: Effort,
    ) -> Result<EntryMoments> {
        let effort = effort.for_rows(own_sums.n);
        let slot = &mut self.estimates[effort as usize];
        if let Some(known) = *slot {
            return Ok(known);
        }
        let gram = gram.expect(COMPLETE);
        let sample = Sample::of(gram, own_sums, &effort.rows(gram.n()), |_, _| ())?;
        Ok(*slot.insert(sample.moments(own_sums, effort)))
    }
}

/// The spacing of a lone feature's values, in standard deviations; `None` if it has more than a few.
/// The diagonal holds their squares, and the two values nearest 0 lie on either side of 0.
fn step_of_few_values(own_sums: &NullSums) -> Option<f64> {
    let mean = own_sums.trace / own_sums.n as f64;
    let mut values = first_values(&own_sums.diagonal, mean);
    if values.len() > FEW_VALUES {
        return None;
    }
    values.sort_by(f64::total_cmp);
    Some(values.iter().cycle().take(2).map(|entry| (1.0 + entry / mean).max(0.0).sqrt()).sum())
}

/// The distinct entries of a diagonal that had this `mean`, until there are more than a few.
pub(crate) fn first_values(diagonal: &[f64], mean: f64) -> Vec<f64> {
    let mut values: Vec<f64> = Vec::new();
    for &entry in diagonal {
        if values.iter().all(|seen| (seen - entry).abs() > 1e-5 * mean) {
            values.push(entry);
        }
        if values.len() > FEW_VALUES {
            break;
        }
    }
    values
}
