//! The first regression: the columns of a variable on the confounders.
//!
//! Where z explains most of x, a kernel feature of x is a sharp function of z plus little noise, and
//! what a regression misses of it looks like dependence. Features of the residual are not.

use std::collections::BTreeMap;

use faer::Mat;

use super::basis::Basis;
use super::blocks::write_columns;
use super::scores::{MAX_LEVELS, Scores, sorted, spread_of_unsorted};
use super::splines::Splines;
use super::terms::{MODELS, USUAL_MODEL};
use crate::error::Result;
use crate::exec::checkpoint;
use crate::features::SparseCopy;
use crate::kernel::{ColumnType, Kernel, Recipe};
use crate::linalg::Tall;
use crate::matrix::{Matrix, blocks};
use crate::scalar::Precision;
use crate::simd::dot;

/// The columns that are regressed in one pass, as long as they hold no more than this many values.
const BATCH_COLUMNS: usize = 16;
const BATCH_VALUES: usize = 1 << 21;
/// A residual below this share of its column is rounding.
const ROUNDING: f64 = 1e-9;
const SINGLE_ROUNDING: f64 = 1e-6;
/// The same for a sum of squares that is found as a difference.
const ROUNDING_OF_SQUARES: f64 = 1e-13;
/// A column that has one value in more than this share of its rows is not replaced: its residual would
/// be a function of z in most rows.
const MAX_TIED: f64 = 2.0 / 3.0;
/// The fitted values are added back up to this multiple of the spread of the residuals.
const RESTORED: f64 = 1.5;
/// Only variables with up to this many columns get splines of their indices, with up to this many knots.
const MAX_INDEXED_COLUMNS: usize = 4;
const MAX_INDEX_KNOTS: usize = 8;
/// The spare model is needed if its F statistic is this many standard deviations above 1.
const CLEAR_GAIN: f64 = 2.5;
/// Indices are rounded to this step, so that equal rows of z keep equal indices.
const INDEX_STEP: f64 = 1.0 / (1_u64 << 30) as f64;

/// What the regressions of a variable's columns give.
#[derive(Default)]
pub(super) struct Fit {
    /// Whether nothing is left of any column.
    pub is_determined: bool,
    /// Whether the spare model explains clearly more of some column than the usual one.
    pub needs_spare: bool,
    /// Copies of the samples with residuals in place of the measurements; none if there are no
    /// measurements. The last is just that. For one column, another comes first, which adds back as much
    /// of the fitted values as is safe, and so shows effects of the measurement itself.
    views: Vec<Tall>,
    /// The same for several sparse columns, of which only those that are replaced fill up.
    sparse_view: Option<SparseCopy>,
    /// The splines of each index: a prediction of a column from z, by the linear or by the best model. The
    /// kernel features often depend on z through just that, and these are much finer than polynomials.
    pub indices: Vec<Splines>,
}

/// The best way to regress one column.
struct Choice {
    is_warped: bool,
    model: usize,
    /// Its column among the coordinates.
    target: usize,
    needs_spare: bool,
}

impl Fit {
    pub fn new(basis: &Basis, x: Matrix<'_>, kernel: &Kernel) -> Result<Self> {
        let types = match kernel {
            Kernel::Auto(types) | Kernel::Mixed(types, _) => &types[..],
            _ => &[],
        };
        // Other kernels do not depend on differences alone, and keep their samples.
        let replaces = match kernel.recipe()? {
            Recipe::Unresolved => !matches!(kernel, Kernel::Ordinal(_)),
            recipe => matches!(recipe, Recipe::Radial { .. } | Recipe::Distance),
        };
        let knots = (x.rows.isqrt().isqrt()).min(MAX_INDEX_KNOTS);
        let has_indices = x.cols <= MAX_INDEXED_COLUMNS
            && (5 * x.cols * (knots + 4)) as f64 <= basis.freedom(USUAL_MODEL);
        // What is added back makes the features depend on the fitted values, as only an index can follow.
        let views = if has_indices && x.cols == 1 { 2 } else { 1 };
        let mut fit = Self { is_determined: true, ..Self::default() };
        let all_rows = || SparseCopy::of_rows(x, &Vec::from_iter(0..x.rows))?.transposed();
        let by_column = (x.is_sparse() && x.cols > 1).then(all_rows).transpose()?;
        let (source, mut replaced) =
            (by_column.as_ref().map_or(x, |own| own.matrix().transposed()), BTreeMap::new());
        for batch in blocks(0..x.cols, (BATCH_VALUES / x.rows).clamp(1, BATCH_COLUMNS)) {
            let mut columns = Vec::new();
            for col in batch {
                checkpoint()?;
                let scores = Scores::new(source.column(col).into_iter())?;
                let is_category = types.get(col) == Some(&ColumnType::Category)
                    || matches!(kernel, Kernel::Delta | Kernel::BalancedDelta);
                // The codes of more than two categories are no numbers.
                if is_category && scores.distinct.len() > 2 {
                    fit.is_determined &= basis.terms.separate(&scores);
                } else {
                    columns.push((col, scores));
                }
            }
            let (choices, fitted) = regress(basis, &columns)?;
            for (place, ((col, scores), choice)) in columns.iter().zip(choices).enumerate() {
                let target = if choice.is_warped { &scores.values } else { scores.standardised() };
                let means: Vec<f64> = fitted.column(2 * place).collect();
                let residual =
                    |row| (target[row] - means[row]) * basis.inflation(row, choice.model);
                let mut residuals: Vec<f64> = (0..x.rows).map(residual).collect();
                let rounding =
                    if x.precision() == Precision::Single { SINGLE_ROUNDING } else { ROUNDING };
                let is_determined = dot(&residuals, &residuals)
                    <= rounding.powi(2) * dot(target, target)
                    || (scores.is_discrete() && basis.terms.separate(scores));
                fit.is_determined &= is_determined;
                fit.needs_spare |= choice.needs_spare;
                if is_determined {
                    residuals.fill(0.0);
                } else if has_indices {
                    // The linear index of one column is that column, which has its splines already.
                    for (side, is_new) in
                        [choice.model > 0 || basis.has_band(), basis.terms.width > 1]
                            .into_iter()
                            .enumerate()
                    {
                        if is_new {
                            fit.indices
                                .extend(index_splines(fitted.column(2 * place + side), knots)?);
                        }
                    }
                }
                let is_measured = !scores.is_discrete() && scores.mode.1 <= MAX_TIED;
                if replaces && (is_measured || is_determined) {
                    if by_column.is_some() {
                        let values = residuals.iter().map(|residual| scores.unit * residual);
                        replaced.insert(
                            *col,
                            values.enumerate().filter(|at| at.1 != 0.0).collect::<Vec<_>>(),
                        );
                        continue;
                    }
                    while fit.views.len() < views {
                        fit.views.push(copy(x)?);
                    }
                    fit.replace(*col, scores.unit, &residuals, &means)?;
                }
            }
        }
        if !replaced.is_empty() {
            let column = |col| {
                let new = replaced.get(&col);
                let kept = source.transposed().nonzeros(col).filter(move |_| new.is_none());
                kept.chain(new.into_iter().flatten().copied())
            };
            fit.sparse_view = Some(SparseCopy::new((0..x.cols).map(column), x.rows)?.transposed()?);
        }
        Ok(fit)
    }

    pub fn view(&self, index: usize) -> Option<Matrix<'_>> {
        let sparse = self.sparse_view.iter().map(SparseCopy::matrix);
        self.views.iter().map(Tall::matrix).chain(sparse).nth(index)
    }

    /// Writes column `col` of each view, in the `unit` of the samples.
    fn replace(&mut self, col: usize, unit: f64, residuals: &[f64], means: &[f64]) -> Result<()> {
        let mut share = 0.0;
        if self.views.len() > 1 {
            let (noise, signal) =
                (spread_of_unsorted(residuals.to_vec())?, spread_of_unsorted(means.to_vec())?);
            share = (RESTORED * noise / signal.max(f64::MIN_POSITIVE)).min(1.0);
        }
        for (view, share) in self.views.iter_mut().zip([share, 0.0]) {
            for (row, (residual, mean)) in residuals.iter().zip(means).enumerate() {
                view.values[row * view.cols + col] = unit * (residual + share * mean);
            }
        }
        Ok(())
    }
}

fn copy(x: Matrix<'_>) -> Result<Tall> {
    Tall::by_blocks((x.rows, x.cols), x.cols as f64, |(), rows, mut out| {
        for (place, row) in rows.enumerate() {
            (0..x.cols).for_each(|col| out[(place, col)] = x.get(row, col));
        }
    })
}

/// `None` if the index has few values: the terms then hold all its functions, or it is no direction.
fn index_splines(fitted: impl Iterator<Item = f64>, knots: usize) -> Result<Option<Splines>> {
    let values: Vec<f64> = fitted.map(|value| (value / INDEX_STEP).round()).collect();
    let mut distinct = sorted(values.clone())?;
    distinct.dedup();
    (distinct.len() > MAX_LEVELS)
        .then(|| Splines::new(&values.into(), &distinct, knots))
        .transpose()
}

/// Regresses each column, as it is or warped, in the model that predicts it best. A needless term would
/// put its noise into the residuals. The fitted values have two columns for each: by that model, and
/// by the linear one.
fn regress(basis: &Basis, columns: &[(usize, Scores)]) -> Result<(Vec<Choice>, Tall)> {
    let (n, ends) = (basis.n() as f64, basis.ends);
    if columns.is_empty() {
        return Ok((Vec::new(), Tall::zeros(0, 0)?));
    }
    // Each is a column's place, its values, and the log-Jacobian if those are warped.
    let mut targets = Vec::new();
    for (place, (_, scores)) in columns.iter().enumerate() {
        targets.push((place, scores.standardised(), None));
        targets.extend(
            scores.warp.iter().map(|warp| (place, &scores.values[..], Some(warp.log_jacobian))),
        );
    }
    let values: Vec<&[f64]> = targets.iter().map(|target| target.1).collect();
    let [coordinates, squares] =
        basis.moments(values.len(), &|rows, out| write_columns(&values, rows, out))?;
    let mut best: Vec<Option<(f64, Choice)>> = columns.iter().map(|_| None).collect();
    for (target, &(place, _, log_jacobian)) in targets.iter().enumerate() {
        let total = squares[(target, target)];
        let left = ends.map(|end| {
            let explained = &coordinates.col_as_slice(target)[..end];
            (total - dot(explained, explained)).max(ROUNDING_OF_SQUARES * total)
        });
        let (added, free) =
            ((ends[MODELS - 1] - ends[USUAL_MODEL]) as f64, basis.freedom(MODELS - 1));
        let by_chance = added + CLEAR_GAIN * (2.0 * added * (1.0 + added / free)).sqrt();
        let needs_spare =
            left[USUAL_MODEL] - left[MODELS - 1] > by_chance * left[MODELS - 1] / free;
        for model in 0..if needs_spare { MODELS } else { USUAL_MODEL + 1 } {
            // Akaike's criterion, in a form that holds where the terms are many.
            let loss = n * (left[model] / basis.freedom(model)).ln() + ends[model] as f64
                - 2.0 * log_jacobian.unwrap_or(0.0);
            if best[place].as_ref().is_none_or(|(least, _)| loss < *least) {
                best[place] = Some((
                    loss,
                    Choice { is_warped: log_jacobian.is_some(), model, target, needs_spare },
                ));
            }
        }
    }
    let choices: Vec<Choice> = best.into_iter().flatten().map(|(_, choice)| choice).collect();
    let truncated = Mat::from_fn(ends[MODELS - 1], 2 * choices.len(), |term, col| {
        let Choice { model, target, .. } = choices[col / 2];
        if term < ends[[model, 0][col % 2]] { coordinates[(term, target)] } else { 0.0 }
    });
    Ok((choices, basis.fitted(truncated.as_ref())?))
}
