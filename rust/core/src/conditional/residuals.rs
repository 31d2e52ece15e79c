//! The second regression: what is left of a variable's kernel features, given the confounders.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::basis::{Basis, whitened};
use super::fit::Fit;
use super::splines::{Splines, row_of_mut};
use super::terms::{Detail, USUAL_MODEL};
use crate::error::Result;
use crate::gram::Gram;
use crate::independence::{Prepared, TestOptions};
use crate::kernel::Kernel;
use crate::linalg::{Tall, symmetric_eigen, times};
use crate::lowrank::{NystromMap, NystromOptions};
use crate::resample::Resampling;
use crate::scalar::{Precision, times_power_of_two};
use crate::simd::vectorize;
use crate::variable::Variable;

/// The leading features that are kept hold this share of the variance, unless they would be too many.
const KEPT_SHARE: f64 = 0.99;
const MAX_FEATURES: usize = 64;
/// The rank of the factor of one column, whose kernel has few eigenvalues that matter.
const ONE_COLUMN_RANK: usize = 32;
/// A factor holds no more than this many values, as long as it keeps this rank.
const MAX_FACTOR_VALUES: usize = 16_000_000;
const MIN_RANK: usize = 16;
/// A residual variance below this share of the features' squares is rounding.
const ROUNDING: f64 = 1e-11;
/// The factor of a residual may leave out this share, since the second regression takes little of it.
const TOLERANCE_OF_RESIDUALS: f64 = 1e-8;
/// The splines of indices are partly in the basis, so their regression has this share of their squares as a ridge.
const RIDGE: f64 = 1e-6;
/// The most times that a variable gets further terms, such as those of one more season.
const MAX_REFINEMENTS: usize = 12;

/// The leading principal components of the residuals of a variable's kernel features.
pub(super) struct Residuals {
    /// By falling variance, which adds up to 1 for each degree of freedom. There are none if z determines
    /// the variable.
    pub features: Tall,
    /// The model that they were regressed on.
    model: usize,
    /// The degrees of freedom that this left, and its [`Basis::inflation`] of each row.
    pub freedom: f64,
    pub inflations: Vec<f64>,
    /// The variance of each feature.
    pub variances: Vec<f64>,
    /// The standard deviation that the features were divided by.
    pub unit: f64,
    /// The share of the kernel that was left out.
    pub error: f64,
    /// For samples, the kernel with its bandwidth in numbers.
    pub kernel: Option<Kernel>,
}

/// A Nyström factor of a matrix that centres to a kernel's, times 2 to the minus `power`.
struct Factor {
    features: Tall,
    power: i32,
    /// The share of the kernel that it leaves out.
    error: f64,
}

impl Factor {
    fn new(gram: Gram<'_>, rank: usize, tolerance: Option<f64>, seed: u64) -> Result<Self> {
        let ((gram, power), usual) = (gram.standardised(), NystromOptions::default());
        let tolerance = tolerance.unwrap_or(usual.tolerance);
        let map = NystromMap::choose(&gram, &usual.rank(rank).tolerance(tolerance).seed(seed))?;
        let mut features =
            Tall::zeros(gram.n(), map.as_ref().map_or(1, |map| map.landmarks().len()))?;
        let error = map.map_or(Ok(0.0), |map| map.write(&gram, &mut features.values))?;
        Ok(Self { features, power, error })
    }
}

impl Residuals {
    /// Of the complete variable on this `side` of a test.
    pub fn new(
        basis: &Basis,
        x: &Variable<'_>,
        side: usize,
        options: &TestOptions<'_>,
    ) -> Result<Self> {
        // The default kernel chooses the terms, so that a reported bandwidth gives the same ones again.
        let default = match x {
            _ if basis.terms.axes.is_empty() => return Self::on(basis, x, side, options),
            Variable::Samples(x, Kernel::Mixed(types, _)) => Some((x, Kernel::Auto(types.clone()))),
            Variable::Samples(x, kernel) => kernel.bandwidth().map(|_| (x, Kernel::AUTO)),
            Variable::Gram(_) => None,
        };
        let probe =
            default.as_ref().map_or(x.clone(), |(x, kernel)| Variable::Samples(**x, kernel));
        let (mut detail, mut refined) = (Detail::default(), None);
        let mut found = Self::on(basis, &probe, side, options)?;
        let model = found.model;
        for _ in 0..MAX_REFINEMENTS {
            if !detail.extend(basis, &found)? {
                break;
            }
            found = Self::on(refined.insert(basis.with(&detail, model)?), &probe, side, options)?;
        }
        match default {
            Some(_) => Self::on(refined.as_ref().unwrap_or(basis), x, side, options),
            None => Ok(found),
        }
    }

    pub fn bytes(&self) -> usize {
        self.features.bytes() + size_of_val(&self.inflations[..])
    }

    /// With no terms but those of `basis`.
    fn on(basis: &Basis, x: &Variable<'_>, side: usize, options: &TestOptions<'_>) -> Result<Self> {
        let (n, name) = (basis.n(), x.name());
        let rank = factor_rank(x, options.ranks[side]);
        let fit = match x {
            Variable::Samples(x, kernel) => {
                x.ensure_finite().and_then(|()| Fit::new(basis, *x, kernel))?
            }
            Variable::Gram(_) => Fit::default(),
        };
        let first = match (x, fit.view(0)) {
            (Variable::Samples(_, kernel), Some(view)) => {
                Variable::Samples(view.named(name), kernel)
            }
            _ => x.clone(),
        };
        let scheme = Resampling::AllRows.scheme(n)?;
        let Prepared { gram, kernel, untestable } =
            Prepared::new(&first, &*scheme)?.testable_or_constant()?;
        let model = USUAL_MODEL + usize::from(fit.needs_spare);
        let none = Self {
            features: Tall::zeros(n, 0)?,
            model,
            freedom: basis.freedom(model),
            inflations: (0..n).map(|row| basis.inflation(row, model)).collect(),
            variances: vec![],
            unit: 0.0,
            error: 0.0,
            kernel,
        };
        if fit.is_determined || untestable.is_some() {
            return Ok(none);
        }
        let tolerance = fit.view(0).map(|_| TOLERANCE_OF_RESIDUALS);
        let factor = |gram| Factor::new(gram, rank, tolerance, options.seed);
        let mut factors = vec![factor(gram)?];
        if let (Some(view), Some(kernel)) = (fit.view(1), &none.kernel) {
            factors.push(factor(
                Gram::samples(view.named(name), kernel)?.in_precision(Precision::Double),
            )?);
        }
        Self::of_factors(basis, &factors, &fit.indices, rank.min(MAX_FEATURES), none)
    }

    /// Of the mean of the kernels that have these `factors`; `none` if nothing is left of them.
    fn of_factors(
        basis: &Basis,
        factors: &[Factor],
        indices: &[Splines],
        most: usize,
        none: Self,
    ) -> Result<Self> {
        let width: usize = factors.iter().map(|factor| factor.features.cols).sum();
        let (power, parts) = (factors[0].power, factors.len() as f64);
        let splines: usize = indices.iter().map(Splines::count).sum();
        let write = |rows: Range<usize>, mut out: MatMut<'_, f64>| {
            let mut first = 0;
            for Factor { features, power: own, .. } in factors {
                let scale = times_power_of_two(1.0, own - power).sqrt();
                vectorize!(_ => for (place, row) in rows.clone().enumerate() {
                    let out = &mut row_of_mut(out.as_mut(), place)[first..];
                    out.iter_mut().zip(features.row(row)).for_each(|(out, value)| *out = scale * value);
                });
                first += features.cols;
            }
            for index in indices {
                index.write(rows.clone(), out.as_mut().subcols_mut(first, index.count()));
                first += index.count();
            }
        };
        let [mut coordinates, squares] = basis.moments(width + splines, &write)?;
        coordinates.get_mut(basis.ends[none.model].., ..).fill(0.0);
        let left = &squares - times(coordinates.transpose(), coordinates.as_ref());
        let beyond = beyond_splines(left.as_ref(), squares.as_ref(), width)?;
        let left = times(beyond.transpose(), times(left.as_ref(), beyond.as_ref()).as_ref());
        let entries: Vec<f64> =
            (0..width).flat_map(|col| left.col_as_slice(col)).copied().collect();
        let (mut variances, vectors) = symmetric_eigen(&entries, width)?;

        variances.reverse();
        let rounding = ROUNDING * (0..width).map(|col| squares[(col, col)]).sum::<f64>();
        variances.retain(|&variance| variance > rounding);
        let (total, mut kept, mut count) = (variances.iter().sum::<f64>(), 0.0, 0);
        while kept < KEPT_SHARE * total && count < most {
            (kept, count) = (kept + variances[count], count + 1);
        }
        if count == 0 {
            return Ok(none);
        }
        let deviation = (kept / none.freedom).sqrt();
        let leading = Mat::from_fn(width, count, |row, col| {
            vectors[(width - 1 - col) * width + row] / deviation
        });
        let map = times(beyond.as_ref(), leading.as_ref());
        let explained = -times(coordinates.as_ref(), map.as_ref());
        let missed = factors.iter().map(|factor| factor.error).sum::<f64>() / parts;
        Ok(Self {
            features: basis.combine(explained.as_ref(), map.as_ref(), &write)?,
            variances: variances[..count].iter().map(|variance| variance / kept).collect(),
            unit: times_power_of_two(deviation, power.div_euclid(2))
                * (f64::from(1 + power.rem_euclid(2)) / parts).sqrt(),
            error: 1.0 - (1.0 - missed) * kept / total,
            ..none
        })
    }
}

/// The map from some residuals, of which the first `width` are of features and the others of splines,
/// to what the latter leave of the former. `left` has their products, and `squares` those of the originals.
fn beyond_splines(
    left: MatRef<'_, f64>,
    squares: MatRef<'_, f64>,
    width: usize,
) -> Result<Mat<f64>> {
    let all = left.nrows();
    let mut map = Mat::identity(all, width);
    if all > width {
        let mut ridged = left.submatrix(width, width, all - width, all - width).to_owned();
        (0..all - width).for_each(|k| ridged[(k, k)] += RIDGE * squares[(width + k, width + k)]);
        let (kept, whitening) = whitened(&vec![0.0; all - width], |i, j| ridged[(j, i)])?;
        let cross = Mat::from_fn(kept.len(), width, |row, col| left[(width + kept[row], col)]);
        let slopes =
            times(whitening.transpose(), times(whitening.as_ref(), cross.as_ref()).as_ref());
        for (place, spline) in kept.into_iter().enumerate() {
            (0..width).for_each(|col| map[(width + spline, col)] = -slopes[(place, col)]);
        }
    }
    Ok(map)
}

/// The most features in each factor of `x`, unless a rank is `asked` for.
fn factor_rank(x: &Variable<'_>, asked: Option<usize>) -> usize {
    let usual = match x {
        Variable::Samples(x, _) if x.cols == 1 => ONE_COLUMN_RANK,
        _ => NystromOptions::default_rank(x.n()),
    };
    asked.unwrap_or(usual.min((MAX_FACTOR_VALUES / x.n().max(1)).max(MIN_RANK))).min(x.n())
}

/// Roughly the most values per row that [`Residuals::new`] holds: a copy, two factors and the features.
pub(super) fn values_per_row(x: &Variable<'_>, rank: Option<usize>) -> usize {
    let cols = match x {
        Variable::Samples(x, _) if x.is_sparse() => 5 * x.stored_count() / x.rows.max(1),
        Variable::Samples(x, _) => x.cols,
        Variable::Gram(_) => 0,
    };
    cols + 3 * factor_rank(x, rank)
}
