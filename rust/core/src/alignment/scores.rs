//! The public scores: KTA, HSIC and CKA.

use std::borrow::Cow;

use super::one_read::squares_in_one_read;
use super::pairs::Pairs;
use super::products::{AlignmentResult, Products};
use super::route::{find_sums, inner_products};
use super::sums::{Centring, Request};
use super::tiled::settled_alone;
use crate::error::Result;
use crate::estimator::Estimator;
use crate::gram::Gram;
use crate::scalar::Real;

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
    inner_products(&[&a.into(), &b.into()], Pairs::All, Centring::None)?.normalised(0, 1)
}

/// Centred kernel alignment, HSIC(K, L) / √(HSIC(K, K)·HSIC(L, L)) (Cortes et al. 2012), by the
/// biased estimator. For the other one, see [`Estimator::cka`].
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
    Estimator::Biased.cka(a, b)
}

/// The biased Hilbert-Schmidt independence criterion, ⟨HKH, HLH⟩ / n² (Gretton et al. 2005).
///
/// ```
/// let k = kernalign::KernelMatrix::identity(2)?;
/// assert_eq!(kernalign::hsic(&k, &k)?, 0.25);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn hsic<'a>(a: impl Operand<'a>, b: impl Operand<'a>) -> Result<f64> {
    Estimator::Biased.hsic(a, b)
}

impl Estimator {
    /// CKA by this estimator.
    ///
    /// ```
    /// use kernalign::{Estimator, Gram, Labels};
    ///
    /// let a = Gram::delta(Labels::new([0, 0, 1, 1]))?;
    /// let b = Gram::delta(Labels::new([0, 1, 0, 1]))?;
    /// assert_eq!(Estimator::Biased.cka(&a, &b)?.score, 0.0);
    /// assert!((Estimator::Unbiased.cka(&a, &b)?.score + 0.5).abs() < 1e-15);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    pub fn cka<'a>(self, a: impl Operand<'a>, b: impl Operand<'a>) -> Result<AlignmentResult> {
        inner_products(&[&a.into(), &b.into()], Pairs::All, self.into())?.normalised(0, 1)
    }

    /// HSIC by this estimator.
    pub fn hsic<'a>(self, a: impl Operand<'a>, b: impl Operand<'a>) -> Result<f64> {
        unnormalised([&a.into(), &b.into()], self.into())
    }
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
    let grams: [&Gram<'_>; 2] = [&a.into(), &b.into()];
    let request = Request { margins: true, ..Request::new(Centring::Biased) };
    let sums = find_sums(&grams, Pairs::All, request)?;
    let score = |centring| Products::new(&sums, &grams, Pairs::All, centring)?.normalised(0, 1);
    let AlignmentResult { score: cka, numerator: hsic, n_samples, .. } = score(Centring::Biased)?;
    Ok(AlignmentStats { kta: score(Centring::None)?.score, cka, hsic, n_samples })
}

impl Gram<'_> {
    /// Σᵢⱼ Kᵢⱼ·Lᵢⱼ.
    pub fn frobenius_inner(&self, other: &Gram<'_>) -> Result<f64> {
        squares_in_one_read([self, other])?
            .map_or_else(|| unnormalised([self, other], Centring::None), Ok)
    }

    /// Writes HKH to `out`, row by row: each entry less its row and column means, plus the grand mean.
    pub fn write_centered<T: Real>(&self, out: &mut [T]) -> Result<()> {
        let (sums, operand) = settled_alone(self, Centring::Biased)?;
        operand.centred(&sums, Centring::Biased)?.write(out)
    }
}

fn unnormalised(grams: [&Gram<'_>; 2], centring: Centring) -> Result<f64> {
    let request = Request { norms: false, ..Request::new(centring) };
    let sums = find_sums(&grams, Pairs::All, request)?;
    Products::new(&sums, &grams, Pairs::All, centring)?.unnormalised(0, 1)
}
