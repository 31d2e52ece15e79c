//! Leave-one-out posteriors of a shrunk fit.
//!
//! Without a row, every variance of the target changes, so no update of low rank gives the new
//! inverse. But the new covariance is the old one less an outer product and a diagonal, and one
//! Cholesky factorisation gives all that the row needs of it. Each lane of a vector holds another row's.

use std::array::from_fn;
use std::ops::Range;

use super::covariance::Covariance;
use super::means::Batch;
use super::posterior::{softmax, write_rows};
use super::problem::{Problem, oracle_shrinkage};
use super::scatter::LEAST_VARIANCE;
use crate::error::Result;
use crate::exec::{Job, checkpoint};
use crate::linalg::{Centre, LinearMap};
use crate::matrix::{Matrix, blocks, nth_block};
use crate::memory::try_zeros;
use crate::simd::*;

/// A row without which less than this share of a determinant or a variance is left gets a fit of its
/// own, since an update would lose its digits.
pub(super) const LEAST_SHARE: f64 = 1e-3;
/// The rows whose covariances are factored together.
const ROWS: usize = 8;
const TASK_ROWS: usize = 4 * ROWS;
/// With more columns, the factors of [`ROWS`] rows leave the cache.
const MAX_COLUMNS: usize = 512;

type Lanes = [f64; ROWS];

/// One covariance of the whole fit.
struct Whole {
    /// The lower triangle of its scatter, row after row.
    products: Vec<f64>,
    divisor: f64,
    degrees_of_freedom: f64,
}

/// All values are of the kept columns, in units in which the whole fit's target is the identity.
pub(super) struct Downdates<'a> {
    problem: &'a Problem<'a>,
    kept: &'a [usize],
    /// What turns each stored value into those units.
    units: Vec<f64>,
    covariances: Vec<Whole>,
    /// Whitens by the pooled covariance without shrinkage, if that chose the columns.
    whitener: Option<LinearMap>,
}

/// What some rows take with them.
struct Removals {
    classes: [usize; ROWS],
    weights: Lanes,
    /// The factor by which a row's deviation from its class mean grows.
    stretches: Lanes,
    /// The scatter loses the outer product of this.
    lost: Vec<Lanes>,
    lost_freedom: Lanes,
    targets: Vec<Lanes>,
    needs_fit: [bool; ROWS],
}

impl<'a> Downdates<'a> {
    /// Whether the target follows from the pooled scatter, and square covariances are the cheaper form.
    pub fn can_serve(problem: &Problem<'_>, kept: &[usize]) -> bool {
        let covariances = if problem.by_class { problem.priors.len() } else { 1 };
        (1..=MAX_COLUMNS).contains(&kept.len())
            && (covariances * kept.len()) as f64 <= 2.0 * problem.size()
            && kept.iter().all(|&col| problem.pooled.variances[col] > 0.0)
    }

    pub fn new(problem: &'a Problem<'a>, kept: &'a [usize]) -> Result<Self> {
        let inverse_root = |col: usize| problem.target[col].sqrt().recip();
        let whole = |covariance: &Covariance<'_>| -> Result<Whole> {
            let scale =
                |&col: &usize| inverse_root(col) * f64::from(covariance.variances[col] > 0.0);
            let (scales, product): (Vec<f64>, _) =
                (kept.iter().map(scale).collect(), covariance.products()?);
            let mut products = try_zeros(start(kept.len()), 1)?;
            for (i, j) in (0..kept.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                products[start(i) + j] = product(kept[j], kept[i]) * scales[i] * scales[j];
            }
            let Covariance { divisor, degrees_of_freedom, .. } = *covariance;
            Ok(Whole { products, divisor, degrees_of_freedom })
        };
        let covariances = match problem.by_class {
            true => (0..problem.priors.len())
                .map(|class| whole(&problem.of_class(class)?))
                .collect::<Result<_>>()?,
            false => vec![whole(&problem.pooled)?],
        };
        let whitener =
            problem.select_columns()?.pooled.map(|factor| factor.whitener(&problem.scales));
        let units = kept.iter().map(|&col| problem.scales[col] * inverse_root(col)).collect();
        Ok(Self {
            problem,
            kept,
            units,
            covariances,
            whitener: whitener.transpose()?.map(|(map, _)| map),
        })
    }

    /// Writes the probabilities of each row, or NaN if it needs a fit of its own.
    pub fn write(&self, batch: Batch<'_>, out: &mut [f64]) -> Result<()> {
        let (width, rank) = (self.problem.priors.len(), self.kept.len());
        let stride = width.next_multiple_of(MAX_LANES);
        let work = rank * rank * (self.covariances.len() * (rank + 30) + 3 * width) / 24 + 200;
        let parts = out.chunks_mut(TASK_ROWS * width);
        Job::each_mut(
            parts,
            work as f64 * batch.x.rows as f64,
            |scratch: &mut Aligned<f64>, task, out| {
                let points = width / self.covariances.len();
                let scratch =
                    scratch.try_reserve((start(rank) + points * rank) * ROWS)?.as_chunks_mut().0;
                let groups = blocks(nth_block(task, TASK_ROWS, batch.x.rows), ROWS);
                for (rows, out) in groups.zip(out.chunks_mut(ROWS * width)) {
                    let mut scores = vec![f64::NEG_INFINITY; ROWS * stride];
                    let needs_fit = self.score(batch, rows, scratch, &mut scores)?;
                    softmax(&mut scores, stride, false);
                    write_rows(&scores, stride, out, width);
                    let rows = out.chunks_mut(width).zip(needs_fit);
                    rows.filter(|(_, needs_fit)| *needs_fit).for_each(|(out, _)| out[0] = f64::NAN);
                }
                Ok(())
            },
        )
    }

    /// Writes the scores of up to [`ROWS`] rows, and says which of them need a fit.
    fn score(
        &self,
        batch: Batch<'_>,
        rows: Range<usize>,
        scratch: &mut [Lanes],
        scores: &mut [f64],
    ) -> Result<[bool; ROWS]> {
        let (Self { problem, kept, units, .. }, stride) = (self, scores.len() / ROWS);
        let rows: [usize; ROWS] = from_fn(|lane| (rows.start + lane).min(rows.end - 1));
        let values = rows.map(|row| batch.x.row(row));
        let mut removals = self.removals(batch, rows, values.each_ref().map(|row| &row[..]));
        let (matrix, points) = scratch.split_at_mut(start(kept.len()));
        let count = points.len() / kept.len();
        for (index, whole) in self.covariances.iter().enumerate() {
            checkpoint()?;
            let classes = index * count..(index + 1) * count;
            for (class, point) in classes.clone().zip(points.chunks_mut(kept.len())) {
                let Centre { high, low } = problem.sums.classes.means.point(class);
                let is_own = removals.classes.map(|own| own == class);
                let stretches: Lanes =
                    from_fn(|lane| if is_own[lane] { removals.stretches[lane] } else { 1.0 });
                for ((out, &col), unit) in point.iter_mut().zip(*kept).zip(units) {
                    *out = from_fn(|lane| {
                        (values[lane][col] - high[col] - low[col]) * unit * stretches[lane]
                    });
                }
            }
            let is_member = removals.classes.map(|own| f64::from(classes.contains(&own)));
            let (log_det, is_accurate) = vectorize!(_ => {
                let least = self.covariance(whole, &removals, is_member, matrix);
                whiten(matrix, points, &least)
            });
            for (class, point) in classes.zip(points.chunks(kept.len())) {
                for lane in 0..ROWS {
                    let distance: f64 = point.iter().map(|value| value[lane].powi(2)).sum();
                    removals.needs_fit[lane] |= !(is_accurate[lane] && distance.is_finite());
                    scores[lane * stride + class] =
                        problem.priors[class].ln() - 0.5 * (distance + log_det[lane]);
                }
            }
        }
        Ok(removals.needs_fit)
    }

    fn removals(&self, batch: Batch<'_>, rows: [usize; ROWS], values: [&[f64]; ROWS]) -> Removals {
        let (problem, cols) = (self.problem, batch.x.cols);
        let (sizes, pooled) = (&problem.sums.classes, &problem.pooled);
        let (classes, weights) =
            (rows.map(|row| batch.classes[row]), rows.map(|row| batch.weight(row)));
        let left: Lanes = from_fn(|lane| sizes.weights[classes[lane]] - weights[lane]);
        let stretches: Lanes = from_fn(|lane| sizes.weights[classes[lane]] / left[lane]);
        let lost_freedom: Lanes = from_fn(|lane| {
            sizes.size(classes[lane]) - left[lane].max(sizes.rows[classes[lane]] - 1.0)
        });
        let mut needs_fit: [bool; ROWS] = from_fn(|lane| {
            let divisor =
                self.covariances[if problem.by_class { classes[lane] } else { 0 }].divisor;
            let shares = [stretches[lane].recip(), 1.0 - weights[lane] / divisor];
            weights[lane] == 0.0 || !shares.iter().all(|&share| share > LEAST_SHARE)
        });
        let mut deviations = vec![0.0; ROWS * cols];
        for (lane, out) in deviations.chunks_mut(cols).enumerate() {
            let root = (weights[lane] * stretches[lane]).sqrt();
            sizes.means.point(classes[lane]).subtract(values[lane], out, |value, _| value * root);
        }
        // Without such a row, the fit might drop a column, or keep those that it dropped.
        if let Some(whitener) = &self.whitener {
            let (block, zeros) = (Matrix::strided(&deviations, ROWS, cols, cols), vec![0.0; cols]);
            let (origin, size) = (Centre { high: &zeros, low: &zeros }, problem.size());
            whitener.squared_norms(block, origin, &mut Default::default(), |lane, distance| {
                needs_fit[lane] |= 1.0 - distance / pooled.divisor <= LEAST_SHARE
                    || problem.keeps_all_with(size - lost_freedom[lane]);
            });
        }
        let (mut lost, mut targets) = (Vec::new(), Vec::new());
        let follows_data = problem.shrinkage.sphere().is_none();
        for (&col, unit) in self.kept.iter().zip(&self.units) {
            let own: Lanes = from_fn(|lane| deviations[lane * cols + col] * unit);
            let squares = pooled.variances[col] / problem.target[col] * pooled.divisor;
            targets.push(from_fn(|lane| {
                let rest = squares - own[lane].powi(2);
                needs_fit[lane] |= rest <= LEAST_SHARE * squares;
                if follows_data { rest / (pooled.divisor - weights[lane]) } else { 1.0 }
            }));
            lost.push(own);
        }
        Removals { classes, weights, stretches, lost, lost_freedom, targets, needs_fit }
    }

    /// Writes the shrunk covariance without each row, and returns the least pivots that keep their
    /// digits. `is_member` is 1 for a row of this covariance, and else 0.
    #[inline(always)]
    fn covariance(
        &self,
        whole: &Whole,
        removals: &Removals,
        is_member: Lanes,
        out: &mut [Lanes],
    ) -> Vec<Lanes> {
        let Removals { weights, lost, lost_freedom, targets, .. } = removals;
        let inverse: Lanes =
            from_fn(|lane| (whole.divisor - is_member[lane] * weights[lane]).recip());
        for (i, own) in lost.iter().enumerate() {
            let entries = out[start(i)..][..=i].iter_mut().zip(&whole.products[start(i)..]);
            for ((out, product), other) in entries.zip(lost) {
                *out = from_fn(|lane| {
                    (product - is_member[lane] * own[lane] * other[lane]) * inverse[lane]
                });
            }
        }
        let shrinkage = match self.problem.shrinkage.amount() {
            Some(amount) => [amount; ROWS],
            None => {
                let inverses: Vec<Lanes> =
                    targets.iter().map(|each| each.map(f64::recip)).collect();
                let mut halves = [0.0; ROWS];
                for (i, own) in inverses.iter().enumerate() {
                    for (entry, other) in out[start(i)..][..i].iter().zip(&inverses) {
                        halves = from_fn(|lane| {
                            halves[lane] + entry[lane].powi(2) * own[lane] * other[lane]
                        });
                    }
                }
                from_fn(|lane| {
                    let variances =
                        (0..lost.len()).map(|i| out[start(i) + i][lane] * inverses[i][lane]);
                    let freedom = whole.degrees_of_freedom - is_member[lane] * lost_freedom[lane];
                    oracle_shrinkage(variances, 2.0 * halves[lane], freedom)
                })
            }
        };
        let mut least = Vec::with_capacity(lost.len());
        for (i, target) in targets.iter().enumerate() {
            for entry in &mut out[start(i)..][..=i] {
                *entry = from_fn(|lane| (1.0 - shrinkage[lane]) * entry[lane]);
            }
            let (diagonal, before) = (&mut out[start(i) + i], whole.products[start(i) + i]);
            *diagonal = from_fn(|lane| diagonal[lane] + shrinkage[lane] * target[lane]);
            least.push(from_fn(|lane| LEAST_VARIANCE * diagonal[lane].max(before * inverse[lane])));
        }
        least
    }
}

/// Where a row of a lower triangle starts.
#[inline(always)]
fn start(row: usize) -> usize {
    row * (row + 1) / 2
}

/// Replaces the `matrix` by its Cholesky factor L, with the reciprocals of its diagonal, and each of
/// the `points` by L⁻¹ times it. Returns the log-determinant, and whether all pivots exceed `least`.
#[inline(always)]
fn whiten(matrix: &mut [Lanes], points: &mut [Lanes], least: &[Lanes]) -> (Lanes, [bool; ROWS]) {
    let (mut log_det, mut is_accurate) = ([0.0; ROWS], [true; ROWS]);
    for (i, least) in least.iter().enumerate() {
        let (done, rest) = matrix.split_at_mut(start(i));
        let (row, rest) = rest.split_at_mut(i);
        substitute(done, row);
        let pivot = less_products(rest[0], row, row);
        is_accurate = from_fn(|lane| is_accurate[lane] && pivot[lane] > least[lane]);
        log_det = from_fn(|lane| log_det[lane] + pivot[lane].ln());
        rest[0] = from_fn(|lane| pivot[lane].sqrt().recip());
    }
    for point in points.chunks_mut(least.len()) {
        substitute(matrix, point);
    }
    (log_det, is_accurate)
}

/// Forward substitution. Four rows of the factor share each load, and their sums do not wait for
/// each other.
#[inline(always)]
fn substitute(factor: &[Lanes], values: &mut [Lanes]) {
    for group in blocks(0..values.len(), 4) {
        let (first, last) = (group.start, group.end - 1);
        let places: [usize; 4] = from_fn(|next| (first + next).min(last));
        let rows: [&[Lanes]; 4] = from_fn(|next| &factor[start(places[next])..][..first]);
        let mut sums: [Lanes; 4] = from_fn(|next| values[places[next]]);
        for (at, value) in values[..first].iter().enumerate() {
            for next in 0..4 {
                for lane in 0..ROWS {
                    sums[next][lane] -= rows[next][at][lane] * value[lane];
                }
            }
        }
        for (i, sum) in group.zip(sums) {
            let row = &factor[start(i)..][..=i];
            let sum = less_products(sum, &row[first..i], &values[first..i]);
            values[i] = from_fn(|lane| sum[lane] * row[i][lane]);
        }
    }
}

#[inline(always)]
fn less_products(mut sum: Lanes, a: &[Lanes], b: &[Lanes]) -> Lanes {
    for (a, b) in a.iter().zip(b) {
        for lane in 0..ROWS {
            sum[lane] -= a[lane] * b[lane];
        }
    }
    sum
}
