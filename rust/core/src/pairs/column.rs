//! One column as a few orthogonal features, with all that the spectral null needs of it.

use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::outcomes::Outcome;
use crate::alignment::{MAX_CANCELLATION, Observed};
use crate::error::Result;
use crate::estimator::Estimator;
use crate::features::Rows;
use crate::gram::Gram;
use crate::independence::column::{Centred, LatticeColumn, OwnSums};
use crate::independence::{
    Effort, Prepared, Rarity, Spectrum, estimates, has_spectral_null, log_pvalue_of, needs_entries,
};
use crate::kernel::Kernel;
use crate::lattice::{Lattice, Partner};
use crate::linalg::{symmetric_eigen, times};
use crate::lowrank::Reduced;
use crate::matrix::Matrix;
use crate::memory::ensure_fits;
use crate::resample::Scheme;
use crate::scalar::{Precision, times_power_of_two};
use crate::sorted::SortedKernel;
use crate::variable::Variable;

/// With more features or classes, a column is tested faster by a screen.
const MAX_RANK: usize = 96;
/// With more features, the products of a lattice take less time.
const MAX_RBF_RANK: usize = 72;
/// From this many rows on, a lattice takes far less time to find than a wide factor.
const MANY_ROWS: usize = 2048;
/// The eigenvalues that are left out add up to this share of the norm at most. So no CKA moves by
/// more than twice that, which is the promise of an exact test.
const TOLERANCE: f64 = 5e-10;

/// What is kept of a column beside its features.
pub(super) struct Column {
    values: Vec<f64>,
    /// Its kernel, with the bandwidth in numbers.
    kernel: Kernel,
    rarity: Rarity,
    own: OwnSums,
    /// Under the RBF kernel, once a pair needs it. A column with long tails has it in place of features.
    lattice: OnceLock<Option<LatticeColumn>>,
    /// See [`Spectrum::step`].
    step: f64,
    /// Its spectrum with bounds on the moments of the entries and, once a pair needs them, with estimates.
    bounded: Spectrum,
    measured: [OnceLock<Spectrum>; 2],
}

/// The sums of HKH, and features F with HKH = FFᵀ.
type Described = (OwnSums, Mat<f64>);

impl Column {
    /// The column and its features, of which a sorted kernel or a lattice needs none. `None` if it has
    /// none of the three, or could have no spectral null against any of its `partners`.
    pub fn new(
        values: Vec<f64>,
        kernel: &Kernel,
        scheme: &dyn Scheme,
        partners: usize,
    ) -> Result<Option<(Self, Mat<f64>)>> {
        let samples = Matrix::row_major(&values, values.len(), 1)?;
        let Prepared { gram, kernel, untestable } =
            Prepared::new(&Variable::Samples(samples, kernel), scheme)?;
        let mut described = match untestable {
            Some(_) => return Ok(None),
            None if SortedKernel::suits(&gram) => sorted(&gram)?,
            None => factored(&gram, partners)?,
        };
        let mut lattice = OnceLock::new();
        if described.is_none()
            && let Some(column) = LatticeColumn::new(&gram)?
        {
            let column = column.with_eigenvalues()?;
            (described, lattice) = (Some((column.own.clone(), Mat::new())), Some(column).into());
        }
        let is_sound = |(OwnSums { norm, sums }, _): &Described| {
            has_spectral_null(sums) && *norm <= MAX_CANCELLATION * sums.unbiased_norm
        };
        let Some((own, features)) = described.filter(is_sound) else { return Ok(None) };
        let Some(mut bounded) = Spectrum::of(&gram, &own.sums)? else { return Ok(None) };
        let (step, rarity) = (bounded.step(Some(&gram), &own.sums, 0.0)?, Rarity::of(&gram));
        let (kernel, measured) = (kernel.expect("samples have a kernel"), Default::default());
        Ok(Some((Self { values, kernel, rarity, own, lattice, step, bounded, measured }, features)))
    }

    fn gram(&self) -> Result<Gram<'_>> {
        let samples = Matrix::row_major(&self.values, self.values.len(), 1)?;
        Ok(Gram::samples(samples, &self.kernel)?.in_precision(Precision::Double))
    }

    /// ⟨HKH, HLH⟩ where one of the two has no features. `None` unless a sort or a lattice gives it.
    pub fn product(&self, y: &Self) -> Result<Option<f64>> {
        let (lattice, other) = match [self.lattice()?, y.lattice()?] {
            [Some(k), Some(l)] => {
                // The sums of a column that has features too are in the units of those.
                let power = -self.own.sums.exponent - y.own.sums.exponent;
                return Ok(Some(times_power_of_two(k.product(l.as_partner())?, power)));
            }
            [lattice @ Some(_), None] => (lattice, y),
            [None, lattice] => (lattice, self),
        };
        let mut other = Reduced::new(other.gram()?);
        if let Some(lattice) = lattice
            && other.classes().is_some()
            && other.try_exact(Some(MAX_RANK))?
        {
            let gram = other.gram()?;
            return gram.factor().map(|of| lattice.product(Partner::Factor(of))).transpose();
        }
        let observed = Observed::sorted(&self.gram()?, &y.gram()?, false, false)?;
        Ok(observed.map(|observed| observed.cka() * self.own.norm.sqrt() * y.own.norm.sqrt()))
    }

    fn lattice(&self) -> Result<Option<&LatticeColumn>> {
        once(&self.lattice, || LatticeColumn::new(&self.gram()?)).map(Option::as_ref)
    }

    /// The test against `y`, given the `product` ⟨HKH, HLH⟩. `None` where the spectral null is invalid.
    pub fn test(
        &self,
        y: &Self,
        product: f64,
        estimator: Option<Estimator>,
    ) -> Result<Option<Outcome>> {
        let estimator = estimator.unwrap_or_else(|| self.rarity.estimator(&y.rarity));
        let (unbiased, n) = (estimator == Estimator::Unbiased, self.values.len());
        let observed = self.own.against(&y.own, product, None, estimator);
        let mut spectra = [&self.bounded, &y.bounded];
        let sums = [&self.own.sums, &y.own.sums];
        for (side, effort) in estimates(sums, &observed) {
            if needs_entries(spectra, n as f64, unbiased) {
                spectra[side] = [self, y][side].measured(effort)?;
            }
        }
        let step = self.step * y.step / (n as f64).sqrt();
        let outcome = |log: f64| Outcome { cka: observed.cka(), pvalue: log.exp(), estimator };
        Ok(log_pvalue_of(spectra, sums, observed.cross, step, unbiased).map(outcome))
    }

    fn measured(&self, effort: Effort) -> Result<&Spectrum> {
        once(&self.measured[effort as usize], || {
            let mut spectrum = self.bounded.clone();
            spectrum.measure_entries(Some(&self.gram()?), &self.own.sums, effort).map(|()| spectrum)
        })
    }
}

/// The value of `cell`. Two threads may both `find` it, and get the same bits; waiting could deadlock.
fn once<T>(cell: &OnceLock<T>, find: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => find().map(|found| cell.get_or_init(|| found)),
    }
}

fn sorted(gram: &Gram<'_>) -> Result<Option<Described>> {
    let Some(Observed { norms, null_sums: Some([sums, _]), .. }) =
        Observed::sorted(gram, gram, false, true)?
    else {
        return Ok(None);
    };
    Ok(Some((OwnSums { norm: norms[0], sums }, Mat::new())))
}

/// With the principal components as features, since the fewest of those reach the tolerance.
fn factored(gram: &Gram<'_>, partners: usize) -> Result<Option<Described>> {
    let mut reduced = Reduced::new(gram.clone());
    let most = match Lattice::suits(gram) {
        // The time of a factor grows with its rank squared, and only many products win that back.
        true if gram.n() > MANY_ROWS => MAX_RBF_RANK.min(8 * partners.isqrt()),
        true => MAX_RBF_RANK,
        false => MAX_RANK,
    };
    if !reduced.try_exact(Some(most))? || reduced.rank() > Some(MAX_RANK) {
        return Ok(None);
    }
    let (n, gram) = (gram.n(), reduced.gram()?);
    let Some(factor) = gram.factor() else { return Ok(None) };
    let Rows { values: rows, width } = factor.to_rows()?;
    ensure_fits::<f64>(n, 2 * width)?;
    let Centred { products, mut own, .. } =
        Centred::of_factor(Matrix::row_major(&rows, n, width)?, gram.exponent())?;
    let (eigenvalues, vectors) = symmetric_eigen(&products, width)?;

    let mut left_out = 0.0;
    let negligible = eigenvalues[..width - 1].iter().take_while(|value| {
        left_out += value.max(0.0);
        left_out <= TOLERANCE * own.sums.unbiased_norm.sqrt()
    });
    let first = negligible.count();
    let kept = MatRef::from_column_major_slice(&vectors[first * width..], width, width - first);
    own.sums.eigenvalues = Some(eigenvalues);
    Ok(Some((own, times(MatRef::from_row_major_slice(&rows, n, width), kept))))
}
