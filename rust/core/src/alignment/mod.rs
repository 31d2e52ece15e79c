//! The alignment scores: KTA, HSIC and CKA.

mod accumulate;
pub(crate) mod blockwise;
mod classes;
mod factor_products;
mod factored;
mod many;
mod many_tiled;
mod observed;
mod pairs;
mod partial;
mod plain;
mod reading;
mod scorer;
mod sums;
mod target;
mod tiled;
mod vetting;

use std::borrow::Cow;

pub(crate) use many::{PairwiseProducts, pairwise_products};
pub(crate) use observed::{Centred, Observed, Outline};
pub(crate) use pairs::Pairs;
pub(crate) use scorer::Scorer;
pub(crate) use sums::{Centring, Side};
use sums::{Products, Sums};
pub(crate) use target::Target;

use crate::error::{Error, Result, ensure_equal};
use crate::gram::Gram;
use crate::scalar::Real;

/// A normalised score, with the two parts of its fraction.
///
/// The score is right at any scale; the parts may overflow to infinity or underflow to 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AlignmentResult {
    /// The score, in [-1, 1].
    pub score: f64,
    /// ⟨K, L⟩ for KTA; HSIC(K, L) for CKA.
    pub numerator: f64,
    /// ‖K‖‖L‖ for KTA; √(HSIC(K, K)·HSIC(L, L)) for CKA.
    pub denominator: f64,
    /// The number of rows.
    pub n_samples: usize,
}

/// The three scores of one pair.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AlignmentStats {
    /// Kernel-target alignment.
    pub kta: f64,
    /// Biased centred kernel alignment.
    pub cka: f64,
    /// Biased HSIC.
    pub hsic: f64,
    /// The number of rows.
    pub n_samples: usize,
}

/// What the scores take: a `&`[`KernelMatrix`](crate::KernelMatrix) or a `&`[`Gram`].
pub trait Operand<'a>: Into<Cow<'a, Gram<'a>>> {}

impl<'a, T: Into<Cow<'a, Gram<'a>>>> Operand<'a> for T {}

/// Kernel-target alignment, ⟨K, L⟩ / (‖K‖‖L‖) (Cristianini et al. 2001).
///
/// ```
/// use kernalign::{KernelMatrix, kernel_target_alignment};
///
/// let k = KernelMatrix::identity(4)?;
/// let target = KernelMatrix::from_labels(&[0.0, 0.0, 1.0, 1.0])?;
/// assert_eq!(kernel_target_alignment(&k, &target)?.score, 0.5);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn kernel_target_alignment<'a>(
    a: impl Operand<'a>,
    b: impl Operand<'a>,
) -> Result<AlignmentResult> {
    products(&a.into(), &b.into(), Centring::None, true)?.normalised()
}

/// Centred kernel alignment, HSIC(K, L) / √(HSIC(K, K)·HSIC(L, L)) (Cortes et al. 2012).
///
/// ```
/// use kernalign::{Gram, Kernel, Matrix, centered_kernel_alignment};
///
/// let x = Gram::samples(Matrix::row_major(&[0.0, 1.0, 2.0], 3, 1)?, &Kernel::Linear)?;
/// let y = Gram::samples(Matrix::row_major(&[7.0, 5.0, 3.0], 3, 1)?, &Kernel::Linear)?;
/// assert_eq!(centered_kernel_alignment(&x, &y)?.score, 1.0);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn centered_kernel_alignment<'a>(
    a: impl Operand<'a>,
    b: impl Operand<'a>,
) -> Result<AlignmentResult> {
    products(&a.into(), &b.into(), Centring::Biased, true)?.normalised()
}

/// CKA from [`unbiased_hsic`]: near 0 for independent data of any width, and possibly negative.
pub fn unbiased_cka<'a>(a: impl Operand<'a>, b: impl Operand<'a>) -> Result<AlignmentResult> {
    products(&a.into(), &b.into(), Centring::Unbiased, true)?.normalised()
}

/// The biased Hilbert-Schmidt independence criterion, ⟨HKH, HLH⟩ / n² (Gretton et al. 2005).
///
/// ```
/// let k = kernalign::KernelMatrix::identity(2)?;
/// assert_eq!(kernalign::hsic(&k, &k)?, 0.25);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic<'a>(a: impl Operand<'a>, b: impl Operand<'a>) -> Result<f64> {
    products(&a.into(), &b.into(), Centring::Biased, false)?.finite_cross()
}

/// The U-statistic for HSIC (Song et al. 2012). It needs four rows and symmetric matrices.
pub fn unbiased_hsic<'a>(a: impl Operand<'a>, b: impl Operand<'a>) -> Result<f64> {
    products(&a.into(), &b.into(), Centring::Unbiased, true)?.finite_cross()
}

/// KTA, CKA and HSIC from one pass.
///
/// ```
/// use kernalign::{KernelMatrix, alignment_stats};
///
/// let k = KernelMatrix::new(vec![vec![2.0, 1.0], vec![1.0, 3.0]])?;
/// let stats = alignment_stats(&k, &KernelMatrix::identity(2)?)?;
/// assert_eq!((stats.cka, stats.hsic), (1.0, 0.375));
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn alignment_stats<'a>(a: impl Operand<'a>, b: impl Operand<'a>) -> Result<AlignmentStats> {
    let (a, b) = (a.into(), b.into());
    let sums = sums(&a, &b, Request { centring: Centring::Biased, norms: true, margins: true })?;
    let centred = sums.products(Centring::Biased).normalised()?;
    let kta = sums.products(Centring::None).normalised()?.score;
    Ok(AlignmentStats { kta, cka: centred.score, hsic: centred.numerator, n_samples: a.n() })
}

impl Gram<'_> {
    /// Σᵢⱼ Kᵢⱼ·Lᵢⱼ.
    pub fn frobenius_inner(&self, other: &Gram<'_>) -> Result<f64> {
        match plain::product(self, other)? {
            Some(product) => Ok(product),
            None => products(self, other, Centring::None, false)?.finite_cross(),
        }
    }

    /// Writes HKH to `out`, row by row: each entry less its row and column means, plus the grand mean.
    pub fn write_centered<T: Real>(&self, out: &mut [T]) -> Result<()> {
        tiled::write_centred(self, out)
    }
}

/// Which sums a score needs.
#[derive(Debug, Clone, Copy)]
struct Request {
    /// The products that must come out accurately.
    centring: Centring,
    /// Each operand's product with itself.
    norms: bool,
    /// The terms that centring would remove.
    margins: bool,
}

fn products<'g>(
    a: &'g Gram<'_>,
    b: &'g Gram<'_>,
    centring: Centring,
    norms: bool,
) -> Result<Products<'g>> {
    Ok(sums(a, b, Request { centring, norms, margins: centring == Centring::None })?
        .products(centring))
}

pub(crate) fn ensure_pair(a: &Gram<'_>, b: &Gram<'_>, unbiased: bool) -> Result<()> {
    ensure_equal(a.n(), b.n(), || format!("{} needs as many rows as {}", b.name, a.name))?;
    ensure_enough_rows(a.n(), unbiased)
}

fn ensure_enough_rows(n: usize, unbiased: bool) -> Result<()> {
    if unbiased && n < 4 {
        return Err(Error::InsufficientData(format!(
            "the unbiased estimator needs at least 4 rows, not {n}; use the biased one"
        )));
    }
    Ok(())
}

/// Chooses the route.
fn sums<'g>(a: &'g Gram<'_>, b: &'g Gram<'_>, request: Request) -> Result<Sums<'g>> {
    ensure_pair(a, b, request.centring == Centring::Unbiased)?;
    match factored::sums_within(&[a, b], Pairs::All, request, tiled::cycles(a, b))? {
        Some(sums) => Ok(sums.into_pair(a.n())),
        None => Ok(tiled::settle(a, b, request)?.0),
    }
}
