//! Low-rank factors: n × rank matrices F with K ≈ FFᵀ.

mod cholesky;
mod exact;
mod fourier;
mod fourier_transformer;
mod nystrom;
mod nystrom_transformer;
mod pivots;
mod pool;
mod probe;
mod projection;
mod prune;
mod reduced;

pub(crate) use exact::{MAX_EXACT_RANK, table_features, worthwhile_rank};
pub use fourier::FourierMap;
pub use fourier_transformer::FourierTransformer;
pub use nystrom::{Landmarks, NystromMap, NystromOptions};
pub use nystrom_transformer::NystromTransformer;
pub(crate) use reduced::{ATTEMPT_SHARE, Reduced, exact_factors};

use crate::error::Result;
use crate::gram::Gram;
use crate::kernel::Kernel;
use crate::matrix::Matrix;
use crate::memory::try_zeros;
use crate::scalar::Precision;

/// Features F whose products FFᵀ approximate a kernel matrix. It is an operand of every score and test.
#[derive(Debug, Clone, PartialEq)]
pub struct KernelFactor {
    values: Vec<f64>,
    rank: usize,
    /// The values are one feature after another, rather than one row after another.
    by_feature: bool,
}

impl KernelFactor {
    fn written(
        n: usize,
        rank: usize,
        write: impl FnOnce(&mut [f64]) -> Result<()>,
    ) -> Result<Self> {
        let mut values = try_zeros(n, rank)?;
        write(&mut values)?;
        Ok(Self { values, rank, by_feature: false })
    }

    /// The number of features.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// F, one row per sample.
    pub fn features(&self) -> Matrix<'_> {
        let n = self.values.len() / self.rank;
        match self.by_feature {
            true => Matrix::strided(&self.values, self.rank, n, n).transposed(),
            false => Matrix::strided(&self.values, n, self.rank, self.rank),
        }
    }

    /// FFᵀ as an operand.
    pub fn gram(&self) -> Result<Gram<'_>> {
        Gram::samples(self.features(), &Kernel::Linear)
    }
}

/// The Nyström factor of a positive semi-definite kernel matrix. To map new rows too, use [`NystromMap`].
///
/// ```
/// use kernalign::{Bandwidth, Gram, Kernel, Matrix, NystromOptions, hsic, nystrom_factor};
///
/// let values: Vec<f64> = (0..500).map(|i| f64::from(i).sin()).collect();
/// let k = Gram::samples(Matrix::row_major(&values, 500, 1)?, &Kernel::Rbf(Bandwidth::Median))?;
/// let factor = nystrom_factor(&k, &NystromOptions::default())?;
/// assert!(factor.rank() < 20);
/// assert!((hsic(&factor.gram()?, &k)? - hsic(&k, &k)?).abs() < 1e-11);
/// # Ok::<(), kernalign::Error>(())
/// ```
pub fn nystrom_factor(gram: &Gram<'_>, options: &NystromOptions) -> Result<KernelFactor> {
    let gram = NystromMap::prepare(gram.clone().in_precision(Precision::Double), options)?;
    NystromMap::fit(&gram, options)?.factor(&gram)
}

/// Random Fourier features of an RBF, Laplacian or Matérn kernel. To map new rows too, use [`FourierMap`].
pub fn rff_features(
    x: Matrix<'_>,
    kernel: &Kernel,
    rank: usize,
    seed: u64,
) -> Result<KernelFactor> {
    FourierMap::draw(x, kernel, rank, seed)?.0.transformer(Precision::Double)?.factor(x)
}
