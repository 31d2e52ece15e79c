//! HSIC Lasso (Yamada et al. 2014): a few columns that together explain an outcome, without redundancy.
//!
//! It minimises ½‖L - Σ βⱼKⱼ‖² + λ Σ βⱼ over β ≥ 0, where each kernel matrix is centred and has norm 1.
//! The inner products of such matrices are CKAs, so none is ever formed: `path.rs` follows the solution
//! as λ falls, and asks for the few CKAs that it needs, which `candidate.rs` computes.

mod candidate;
mod path;

use crate::alignment::Centring;
use crate::error::{Error, Result, ensure_equal};
use crate::exec::Job;
use crate::independence::column::SparseColumn;
use crate::independence::{Prepared, Untestable};
use crate::kernel::Kernel;
use crate::lattice::Lattice;
use crate::lowrank::Reduced;
use crate::matrix::{Matrix, nth_block};
use crate::resample::Resampling;
use crate::variable::Variable;
use candidate::{Candidate, Partner, factored};
use path::{Path, Predictors};

/// The columns in one task. Neighbouring columns of a row-major matrix share cache lines.
const TASK_COLUMNS: usize = 8;
/// The cycles of one column's CKA: a fixed part, and one for each stored value.
const COLUMN_CYCLES: f64 = 5e4;
const VALUE_CYCLES: f64 = 300.0;
/// A neighbour has at least this CKA with its feature, and this share of the feature's CKA with y.
const NEIGHBOUR_CKA: f64 = 0.25;
const NEIGHBOUR_RELEVANCE: f64 = 0.5;

/// The outcome of [`hsic_lasso`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Lasso {
    /// The selected columns, in order of entry. There are fewer than were asked for if the path ends first.
    pub features: Vec<usize>,
    /// Their weights at the last knot.
    pub weights: Vec<f64>,
    /// For each of them, the columns that it stands for and their CKAs with it, closest first. Those are
    /// the unselected ones with a CKA of 0.25 or more, and at least half of its CKA with y.
    pub neighbours: Vec<Vec<(usize, f64)>>,
    /// The penalty λ at each knot of the path, falling. The weights are linear between knots.
    pub penalties: Vec<f64>,
    /// Each column that ever had a weight, in order of first entry, with its weight at each knot.
    pub path: Vec<(usize, Vec<f64>)>,
    /// The biased CKA of every column with y.
    pub relevance: Vec<f64>,
    /// For every column, why it could not be selected.
    pub skipped: Vec<Option<Untestable>>,
}

/// Selects up to `n_features` columns of `x`, each with its own one of `kernels`, that explain `y`.
///
/// ```
/// use kernalign::lasso::hsic_lasso;
/// use kernalign::{Kernel, Matrix};
///
/// // The second column is a copy of the first, and y depends on it and on the last.
/// let wave = |step: f64, row: i32| (step * f64::from(row * row)).sin();
/// let x: Vec<f64> = (0..300).flat_map(|row| [1.0, 1.0, 1.3, 1.7].map(|s| wave(s, row))).collect();
/// let y: Vec<f64> = x.chunks(4).map(|row| 1.5 * row[0] + row[3]).collect();
/// let (x, y) = (Matrix::row_major(&x, 300, 4)?, Matrix::row_major(&y, 300, 1)?);
/// let lasso = hsic_lasso(x, &[&Kernel::AUTO; 4], y, 2)?;
/// assert_eq!((lasso.features, lasso.neighbours[0][0].0), (vec![0, 3], 1));
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic_lasso<'a>(
    x: Matrix<'_>,
    kernels: &[&Kernel],
    y: impl Into<Variable<'a>>,
    n_features: usize,
) -> Result<Lasso> {
    let y: Variable<'_> = y.into();
    ensure_equal(x.cols, kernels.len(), || format!("each column of {} needs a kernel", x.name))?;
    ensure_equal(x.rows, y.n(), || format!("{} needs as many rows as {}", y.name(), x.name))?;
    if n_features == 0 {
        let complaint = "must be at least 1".into();
        return Err(Error::InvalidOption { option: "n_features", complaint });
    }
    x.ensure_finite()?;
    y.ensure_symmetric()?;
    let scheme = &*Resampling::AllRows.scheme(x.rows)?;
    let y = Prepared::new(&y, scheme)?.testable_or_constant()?;
    if y.untestable.is_some() {
        return Err(Centring::Biased.undefined(y.gram.name));
    }
    let meets_sparse = SparseColumn::is_in(x);
    // One column keeps its own matrix, for the sake of its lattice.
    let y = if Lattice::suits(&y.gram) { Reduced::new(y.gram) } else { factored(y.gram, true)? };
    let (kernels, (relevance, skipped)) =
        survey(x, kernels, Partner::new((&y.gram()?).into(), meets_sparse)?)?;

    let columns = Columns { x, kernels: &kernels, meets_sparse, entered: Vec::new() };
    let mut path = Path::new(columns, relevance.clone(), n_features)?;
    let last = &path.knots.last().expect("a path has an end").1;
    // Where two enter at one penalty, the first may not have gained any weight yet. It still counts.
    let weights = path.active.iter().map(|&place| last[place]).collect();
    let features: Vec<_> = path.active.iter().map(|&place| path.entered[place]).collect();
    let neighbours = neighbours(&mut path, &features, &relevance)?;
    let of_column = |(place, &col)| {
        let weight = |(_, weights): &(f64, Vec<f64>)| weights.get(place).copied().unwrap_or(0.0);
        (col, path.knots.iter().map(weight).collect())
    };
    let penalties = path.knots.iter().map(|knot| knot.0).collect();
    let path = path.entered.iter().enumerate().map(of_column).collect();
    Ok(Lasso { features, weights, neighbours, penalties, path, relevance, skipped })
}

fn neighbours(
    path: &mut Path<Columns<'_>>,
    features: &[usize],
    relevance: &[f64],
) -> Result<Vec<Vec<(usize, f64)>>> {
    let rivals = |col: usize, of: usize| relevance[col] >= NEIGHBOUR_RELEVANCE * relevance[of];
    let is_rival =
        |col: &usize| !features.contains(col) && features.iter().any(|&of| rivals(*col, of));
    let (others, places): (Vec<_>, _) =
        ((0..relevance.len()).filter(is_rival).collect(), path.active.clone());
    let products = path.products_of(&others)?;
    let of_feature = |(&feature, place): (&usize, usize)| {
        let all = others.iter().zip(&products).map(|(&col, products)| (col, products[place]));
        let mut close: Vec<_> =
            all.filter(|&(col, cka)| cka >= NEIGHBOUR_CKA && rivals(col, feature)).collect();
        close.sort_by(|a, b| b.1.total_cmp(&a.1));
        close
    };
    Ok(features.iter().zip(places).map(of_feature).collect())
}

fn job(x: Matrix<'_>, tasks: usize, columns: usize) -> Job {
    let values = x.stored_count() as f64 / x.cols as f64;
    Job { tasks, cycles: (COLUMN_CYCLES + VALUE_CYCLES * values) * columns as f64 }
}

/// Each column's kernel with its bandwidth in numbers, its CKA with `y`, and why it is skipped.
type Survey = (Vec<Kernel>, (Vec<f64>, Vec<Option<Untestable>>));

fn survey(x: Matrix<'_>, kernels: &[&Kernel], y: Partner<'_>) -> Result<Survey> {
    let y = [y];
    let one = |col: usize| {
        let name = format!("column {col} of {}", x.name);
        let column = Candidate::new(x.block(0..x.rows, col..col + 1).named(&name), kernels[col])?;
        let relevance = column.alignments(&y)?[0];
        Ok((column.kernel, (relevance, column.untestable)))
    };
    let parts = job(x, x.cols.div_ceil(TASK_COLUMNS), x.cols).collect(|(), task| {
        nth_block(task, TASK_COLUMNS, x.cols).map(one).collect::<Result<Vec<_>>>()
    })?;
    Ok(parts.into_iter().flatten().unzip())
}

/// The columns as predictors. Only those that have entered keep their features.
struct Columns<'a> {
    x: Matrix<'a>,
    kernels: &'a [Kernel],
    meets_sparse: bool,
    entered: Vec<Partner<'a>>,
}

impl<'a> Columns<'a> {
    fn column(&self, col: usize) -> Matrix<'a> {
        self.x.block(0..self.x.rows, col..col + 1)
    }
}

impl Predictors for Columns<'_> {
    fn enter(&mut self, col: usize) -> Result<()> {
        self.entered.push(Partner::new(
            Variable::Samples(self.column(col), &self.kernels[col]),
            self.meets_sparse,
        )?);
        Ok(())
    }

    fn products(&self, wanted: &[(usize, usize)]) -> Result<Vec<Vec<f64>>> {
        job(self.x, wanted.len(), wanted.len()).collect(|(), task| {
            let (col, first) = wanted[task];
            Candidate::new(self.column(col), &self.kernels[col])?.alignments(&self.entered[first..])
        })
    }
}
