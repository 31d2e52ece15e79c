//! The features of one column, and the sums of its centred matrix.

use crate::alignment::{MAX_CANCELLATION, NullSums, Observed, u_centred};
use crate::error::Result;
use crate::estimator::Estimator;
use crate::features::{RowSource, Rows};
use crate::gram::Gram;
use crate::kernel::{Bandwidth, Kernel};
use crate::lowrank::{MAX_EXACT_RANK, waves};
use crate::matrix::{Matrix, blocks};
use crate::memory::try_zeros;
use crate::moments::{Columns, co_moments};
use crate::route::Route;
use crate::scalar::Precision;
use crate::simd::{dot, sum, vectorize};

/// Waves err by a share of the kernel's peak. For each row, the centred norm must be this share of it.
const MIN_WAVE_SIGNAL: f64 = 0.05;
/// The rows whose diagonal entries stay in the first-level cache.
const BLOCK_ROWS: usize = 1024;

/// Features F for which H·FFᵀ·H is the centred matrix over 2^`exponent`. Only some rows may be listed,
/// and the others are then zero.
pub(crate) struct ColumnFeatures {
    /// One feature of the listed rows after another, equally padded.
    pub(super) values: Vec<f64>,
    pub(super) rank: usize,
    pub(super) listed: usize,
    pub(super) exponent: i32,
    /// If centring leaves a smaller norm, the features have too few digits.
    pub(super) least_norm: f64,
}

impl ColumnFeatures {
    /// Under the RBF kernel; `None` if the `values` span too many bandwidths.
    pub fn of_waves(values: &[f64], bandwidth: f64) -> Result<Option<Self>> {
        let (listed, least_norm) = (values.len(), MIN_WAVE_SIGNAL * values.len() as f64);
        let found = waves(values, bandwidth)?;
        Ok(found.map(|(values, rank)| Self { values, rank, listed, exponent: 0, least_norm }))
    }

    /// The same for the matrix of one column; `None` too unless its `kernel` is RBF.
    pub fn of_rbf(gram: &Gram<'_>, kernel: &Kernel) -> Result<Option<Self>> {
        match (gram.sample_matrix(), kernel) {
            (Some(x), &Kernel::Rbf(Bandwidth::Fixed(sigma))) if Route::Waves.is_allowed() => {
                Self::of_waves(&x.column(0), sigma)
            }
            _ => Ok(None),
        }
    }

    /// Those of a matrix that has a factor, unless that is wide.
    pub fn of_factor(gram: &Gram<'_>) -> Result<Option<Self>> {
        let Some(factor) = gram.factor().filter(|of| of.width() <= MAX_EXACT_RANK) else {
            return Ok(None);
        };
        let (Rows { values, width: rank }, listed) = (factor.to_rows()?, gram.n());
        if rank == 0 {
            return Ok(None);
        }
        let by_feature = Matrix::row_major(&values, listed, rank)?.transposed();
        let values = RowSource::raw(by_feature).to_rows()?.values;
        Ok(Some(Self { values, rank, listed, exponent: gram.exponent(), least_norm: 0.0 }))
    }

    /// Subtracts the last row from the others, and no longer lists it.
    pub(super) fn about_last_row(mut self) -> Self {
        let stride = self.stride();
        self.listed -= 1;
        for feature in self.values.chunks_exact_mut(stride) {
            let last = feature[self.listed];
            feature.iter_mut().for_each(|value| *value -= last);
        }
        self
    }

    fn stride(&self) -> usize {
        self.values.len() / self.rank
    }

    pub(super) fn features(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.stride()).map(|feature| &feature[..self.listed])
    }

    /// The listed rows.
    pub(super) fn matrix(&self) -> Matrix<'_> {
        Matrix::strided(&self.values, self.rank, self.listed, self.stride()).transposed()
    }

    /// The sums of the matrix of `n` rows, given the upper triangle of FᵀF. `None` if digits are lost.
    pub(super) fn centred(&self, n: usize, products: Vec<f64>) -> Result<Option<Centred>> {
        let means: Vec<f64> = self.features().map(|feature| sum(feature) / n as f64).collect();
        let mut diagonal: Vec<f64> = try_zeros(self.listed, 1)?;
        for rows in blocks(0..self.listed, BLOCK_ROWS) {
            vectorize!(_ => for (feature, mean) in self.features().zip(&means) {
                for (entry, value) in diagonal[rows.clone()].iter_mut().zip(&feature[rows.clone()]) {
                    *entry += (value - mean) * (value - mean);
                }
            });
        }
        let centred = Centred::new(n, products, means, diagonal, self.exponent);
        Ok((centred.own.norm.sqrt() > self.least_norm && centred.own.norm.is_normal())
            .then_some(centred))
    }
}

/// What a test needs of HKH.
pub(crate) struct Centred {
    /// The products between the centred features, and the means that were subtracted.
    pub products: Vec<f64>,
    pub means: Vec<f64>,
    pub own: OwnSums,
}

/// The sums of HKH alone.
#[derive(Clone)]
pub(crate) struct OwnSums {
    /// The squared norm.
    pub norm: f64,
    /// Its diagonal has the listed rows and then, once for all, any others. Its unbiased norm is 0 if
    /// U-centring leaves too few digits.
    pub sums: NullSums,
}

impl OwnSums {
    /// HSIC against `y`, given their `product` ⟨HKH, HLH⟩. These sums may be of some `listed` rows.
    pub fn against(
        &self,
        y: &Self,
        product: f64,
        listed: Option<&[usize]>,
        estimator: Estimator,
    ) -> Observed {
        let (n, unbiased) = (y.sums.n, estimator == Estimator::Unbiased);
        let (mut cross, mut norms) = (product, [self.norm, y.norm]);
        if unbiased {
            let varying = match listed {
                Some(rows) => rows
                    .iter()
                    .zip(self.above_others())
                    .map(|(&row, own)| own * y.sums.diagonal[row])
                    .sum(),
                None => dot(&self.sums.diagonal, &y.sums.diagonal),
            };
            // Each row of HKH adds up to 0, so without its diagonal entry it adds up to minus that.
            let traces = self.sums.trace * y.sums.trace;
            let diagonals = varying + traces / n as f64;
            cross = u_centred(product - diagonals, 2.0 * diagonals, traces, n as f64);
            norms = [self.sums.unbiased_norm, y.sums.unbiased_norm];
        }
        Observed::of_products(cross, norms, self.sums.exponent + y.sums.exponent, n, unbiased)
    }

    /// By how much the diagonal of each listed row exceeds that of the others.
    pub(super) fn above_others(&self) -> impl Iterator<Item = f64> {
        let (others, listed) = self.sums.diagonal.split_last().expect("some rows are not listed");
        listed.iter().map(move |own| own - others)
    }
}

impl Centred {
    /// From the rows of a factor, which are centred already.
    pub fn of_factor(features: Matrix<'_>, exponent: i32) -> Result<Self> {
        let source = RowSource::raw(features);
        let products =
            co_moments(&[Columns::all(&source)], &[(0, 0)], Precision::Double)?.remove(0);
        let (means, diagonal) = (vec![0.0; features.cols], source.squared_norms()?);
        Ok(Self::new(features.rows, products, means, diagonal, exponent))
    }

    /// From the upper triangle of FᵀF, the `means` of F, and the `diagonal` of the listed rows.
    fn new(
        n: usize,
        mut products: Vec<f64>,
        means: Vec<f64>,
        mut diagonal: Vec<f64>,
        exponent: i32,
    ) -> Self {
        let (rank, rows) = (means.len(), n as f64);
        for (a, b) in (0..rank).flat_map(|a| (a..rank).map(move |b| (a, b))) {
            products[a * rank + b] -= rows * means[a] * means[b];
            products[b * rank + a] = products[a * rank + b];
        }
        let (others, of_others) = ((n - diagonal.len()) as f64, dot(&means, &means));
        let (norm, trace) = (dot(&products, &products), sum(&diagonal) + others * of_others);
        let squares = dot(&diagonal, &diagonal) + others * of_others * of_others;
        let unbiased_norm = u_centred(norm - squares, 2.0 * squares, trace * trace, rows);
        let unbiased_norm =
            if norm <= MAX_CANCELLATION * unbiased_norm { unbiased_norm } else { 0.0 };
        diagonal.iter_mut().for_each(|entry| *entry -= trace / rows);
        let of_others = of_others - trace / rows;
        let diagonal_variation = dot(&diagonal, &diagonal) + others * of_others * of_others;
        diagonal.extend((others > 0.0).then_some(of_others));
        let eigenvalues = None;
        let sums = NullSums {
            n,
            diagonal,
            diagonal_variation,
            eigenvalues,
            trace,
            unbiased_norm,
            exponent,
        };
        Self { products, means, own: OwnSums { norm, sums } }
    }
}
