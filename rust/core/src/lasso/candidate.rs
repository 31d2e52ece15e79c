//! The biased CKA of one column with the outcome, or with the columns that have entered.

use crate::alignment::{Centring, Pairs, inner_products};
use crate::error::Result;
use crate::estimator::Estimator;
use crate::exec::checkpoint;
use crate::gram::Gram;
use crate::independence::column::{ColumnFeatures, FeatureOutcome, LatticeColumn, SparseColumn};
use crate::independence::{Prepared, Untestable};
use crate::kernel::{Bandwidth, Kernel};
use crate::lattice::Lattice;
use crate::lowrank::{MAX_EXACT_RANK, Reduced};
use crate::matrix::Matrix;
use crate::memory::ensure_fits;
use crate::resample::{Resampling, Strata};
use crate::route::Route;
use crate::scalar::Precision;
use crate::sorted::SortedKernel;
use crate::variable::Variable;

/// Against more features or classes than this, the routes of the scores are faster for a dense column.
const MAX_DENSE_RANK: usize = 64;

/// The matrix with an exact factor, if it has one and a sort or a lattice would not serve as well. A
/// matrix that `meets_sparse` columns gains even from a wide one.
pub(super) fn factored(gram: Gram<'_>, meets_sparse: bool) -> Result<Reduced<'_>> {
    let most = if meets_sparse || !Lattice::suits(&gram) { MAX_EXACT_RANK } else { MAX_DENSE_RANK };
    let max_rank = (!SortedKernel::suits(&gram)).then_some(most);
    let mut reduced = Reduced::new(gram.in_precision(Precision::Double));
    reduced.try_exact(max_rank)?;
    Ok(reduced)
}

/// A variable that meets many columns, and so keeps its features.
pub(super) struct Partner<'a> {
    variable: Variable<'a>,
    features: Option<FeatureOutcome>,
    /// Present for one column under the RBF kernel.
    lattice: Option<LatticeColumn>,
}

impl<'a> Partner<'a> {
    /// Samples must be one column, and have their bandwidth in numbers.
    pub fn new(variable: Variable<'a>, meets_sparse: bool) -> Result<Self> {
        let (features, lattice) = with_gram(&variable, |gram| {
            let features =
                FeatureOutcome::new(&factored(gram.clone(), meets_sparse)?.gram()?, None)?;
            Ok((features, LatticeColumn::new(gram)?))
        })?;
        Ok(Self { variable, features, lattice })
    }
}

/// One column, as a test would prepare it.
pub(super) struct Candidate<'a> {
    column: Matrix<'a>,
    /// With its bandwidth in numbers.
    pub kernel: Kernel,
    pub untestable: Option<Untestable>,
    /// Present if it is mostly zeros.
    sparse: Option<SparseColumn>,
}

impl<'a> Candidate<'a> {
    pub fn new(column: Matrix<'a>, kernel: &Kernel) -> Result<Self> {
        checkpoint()?;
        let (n, nonzeros) = (column.rows, column.transposed().nonzeros(0));
        if Route::SparseColumn.is_allowed()
            && let Some(sparse) = SparseColumn::new(nonzeros, n, kernel)?
        {
            let (kernel, untestable) = (sparse.kernel.clone(), sparse.untestable(&Strata::All(n)));
            return Ok(Self { column, kernel, untestable, sparse: Some(sparse) });
        }
        let (scheme, values) = (Resampling::AllRows.scheme(n)?, column.column(0));
        let dense = Matrix::row_major(&values, n, 1)?.named(column.name);
        let Prepared { kernel, untestable, .. } =
            Prepared::new(&Variable::Samples(dense, kernel), &*scheme)?;
        Ok(Self {
            column,
            kernel: kernel.expect("samples have a kernel"),
            untestable,
            sparse: None,
        })
    }

    /// Its CKA with each of `partners`; 0 where that would be 0/0.
    pub fn alignments(&self, partners: &[Partner<'_>]) -> Result<Vec<f64>> {
        if self.untestable.is_some() {
            return Ok(vec![0.0; partners.len()]);
        }
        let listed = self.sparse.as_ref().map(|sparse| &sparse.rows[..]);
        let suits = |of: &&FeatureOutcome| listed.is_some() || of.rank() <= MAX_DENSE_RANK;
        let is_wanted = partners.iter().any(|each| each.features.iter().any(|of| suits(&of)));
        let own = if is_wanted { self.features()? } else { None };
        let variable = Variable::Samples(self.column, &self.kernel);
        let mut lattice = None;
        let cka = |partner: &Partner<'_>| {
            checkpoint()?;
            if let Some((own, theirs)) = own.as_ref().zip(partner.features.as_ref().filter(suits))
                && let Some(found) = theirs.statistic(own, listed, Estimator::Biased)?
            {
                return Ok(found.observed.cka());
            }
            if let Some(theirs) = &partner.lattice {
                if lattice.is_none() {
                    lattice = Some(with_gram(&variable, LatticeColumn::new)?);
                }
                if let Some(Some(own)) = &lattice {
                    let product = own.product(theirs.as_partner())?;
                    return Ok(own
                        .own
                        .against(&theirs.own, product, None, Estimator::Biased)
                        .cka());
                }
            }
            with_gram(&variable, |a| with_gram(&partner.variable, |b| score(a, b)))
        };
        partners.iter().map(cka).collect()
    }

    fn features(&self) -> Result<Option<ColumnFeatures>> {
        if let Some(sparse) = &self.sparse {
            Route::SparseColumn.taken();
            return Ok(sparse.features()?.map(|(features, _)| features));
        }
        if let Kernel::Rbf(Bandwidth::Fixed(sigma)) = self.kernel
            && Route::Waves.is_allowed()
            && let Some(waves) = ColumnFeatures::of_waves(&self.column.column(0), sigma)?
        {
            Route::Waves.taken();
            return Ok(Some(waves));
        }
        with_gram(&Variable::Samples(self.column, &self.kernel), |gram| {
            ColumnFeatures::of_factor(&factored(gram.clone(), false)?.gram()?)
        })
    }
}

/// Calls `work` with the matrix of a variable. One column is copied, since it may be sparse or strided.
fn with_gram<R>(variable: &Variable<'_>, work: impl FnOnce(&Gram<'_>) -> Result<R>) -> Result<R> {
    match variable {
        Variable::Gram(gram) => work(gram),
        Variable::Samples(x, kernel) => {
            ensure_fits::<f64>(x.rows, 4)?;
            work(&Gram::samples(Matrix::row_major(&x.column(0), x.rows, 1)?.named(x.name), kernel)?)
        }
    }
}

fn score(a: &Gram<'_>, b: &Gram<'_>) -> Result<f64> {
    let products = inner_products(&[a, b], Pairs::All, Centring::Biased)?;
    match [0, 1].iter().all(|&side| products.scaled(side, side) > 0.0) {
        // Only rounding can make it negative, unless y is an indefinite matrix.
        true => Ok(products.normalised(0, 1)?.score.max(0.0)),
        false => Ok(0.0),
    }
}
