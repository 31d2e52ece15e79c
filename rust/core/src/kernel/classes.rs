//! Kernels whose value depends only on the classes of two rows.

use std::sync::Arc;

use super::definition::{Bandwidth, Kernel};
use crate::error::{Error, Result};
use crate::simd::dot;

/// The table of [`ClassKernel::ordinal`] and its factor are dense.
const MAX_ORDINAL_LEVELS: usize = 256;

/// The value of a kernel for each pair of classes.
#[derive(Debug, Clone)]
pub(crate) enum ClassKernel {
    /// 1 within a class, and `between` elsewhere.
    Flat { between: f64 },
    /// One over the size of the class within it, and 0 elsewhere. It holds those weights.
    Balanced(Arc<[f64]>),
    /// A positive definite matrix with a row and a column for each class.
    Table { entries: Arc<[f64]>, size: usize },
}

impl ClassKernel {
    /// What a resolved kernel of classes is for classes of these sizes. The ordinal kernel also reads
    /// their `values`, which are those of the variable `name`.
    pub fn new(kernel: &Kernel, values: &[f64], counts: &[usize], name: &str) -> Result<Self> {
        match kernel {
            Kernel::Delta => Ok(Self::Flat { between: 0.0 }),
            Kernel::BalancedDelta => Ok(Self::balanced(counts)),
            Kernel::Ordinal(Bandwidth::Fixed(sigma)) => Self::ordinal(values, counts, *sigma, name),
            _ => Err(Error::InvalidInput(
                "a kernel of classes is a delta kernel, or the ordinal one with one bandwidth"
                    .into(),
            )),
        }
    }

    pub fn balanced(counts: &[usize]) -> Self {
        Self::Balanced(counts.iter().map(|&count| (count.max(1) as f64).recip()).collect())
    }

    /// The RBF kernel of the classes' `values` plus the balanced one, each over its centred norm.
    pub fn ordinal(values: &[f64], counts: &[usize], bandwidth: f64, name: &str) -> Result<Self> {
        let size = values.len();
        if size > MAX_ORDINAL_LEVELS {
            return Err(Error::InvalidInput(format!(
                "the ordinal kernel takes up to {MAX_ORDINAL_LEVELS} distinct values, and {name} has \
                 {size}; use an RBF kernel"
            )));
        }
        let decay = |at: usize| ((values[at / size] - values[at % size]) / bandwidth).powi(2) / 2.0;
        // Less 1, so that a wide bandwidth keeps its digits.
        let rbf: Vec<f64> = (0..size * size).map(|at| (-decay(at)).exp_m1()).collect();
        let n = counts.iter().sum::<usize>() as f64;
        let shares: Vec<f64> = counts.iter().map(|&count| count as f64 / n).collect();
        let means: Vec<f64> = rbf.chunks_exact(size).map(|row| dot(row, &shares)).collect();
        let grand_mean = dot(&means, &shares);
        let square = |(at, entry): (usize, &f64)| {
            let (a, b) = (at / size, at % size);
            shares[a] * shares[b] * (entry - means[a] - means[b] + grand_mean).powi(2)
        };
        let rbf_norm = n * rbf.iter().enumerate().map(square).sum::<f64>().sqrt();
        // Centred, the balanced kernel is a projection.
        let balanced_norm = ((counts.iter().filter(|&&count| count > 0).count() - 1) as f64).sqrt();
        let [rbf_weight, balanced_weight] =
            [rbf_norm, balanced_norm].map(|norm| if norm > 0.0 { norm.recip() } else { 1.0 });
        let balanced = Self::balanced(counts);
        let entry = |(at, rbf): (usize, &f64)| {
            rbf_weight * (rbf + 1.0) + balanced_weight * balanced.entry(at / size, at % size)
        };
        Ok(Self::Table { entries: rbf.iter().enumerate().map(entry).collect(), size })
    }

    /// The same values among some `classes`, which now have these sizes. Only a balanced kernel of too
    /// many classes for a table follows those.
    pub fn among(&self, classes: &[usize], counts: &[usize]) -> Self {
        let size = classes.len();
        let entry = |at: usize| self.entry(classes[at / size], classes[at % size]);
        match self {
            Self::Flat { .. } => self.clone(),
            Self::Balanced(_) if size > MAX_ORDINAL_LEVELS => Self::balanced(counts),
            _ => Self::Table { entries: (0..size * size).map(entry).collect(), size },
        }
    }

    /// The value between a row of class `a` and one of class `b`.
    #[inline(always)]
    pub fn entry(&self, a: usize, b: usize) -> f64 {
        match self {
            Self::Table { entries, size } => entries[a * size + b],
            Self::Flat { .. } if a == b => 1.0,
            Self::Flat { between } => *between,
            Self::Balanced(weights) if a == b => weights[a],
            Self::Balanced(_) => 0.0,
        }
    }

    /// The values between a row of class `own` and rows with these `codes`.
    #[inline(always)]
    pub fn fill_row(&self, own: usize, codes: &[usize], out: &mut [f64]) {
        let pairs = out.iter_mut().zip(codes);
        if let Self::Table { entries, size } = self {
            let row = &entries[own * size..][..*size];
            return pairs.for_each(|(out, &code)| *out = row[code]);
        }
        let (within, between) = (self.entry(own, own), self.entry(own, own + 1));
        pairs.for_each(|(out, &code)| *out = if code == own { within } else { between });
    }
}
