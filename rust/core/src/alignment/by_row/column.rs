//! The kernels of one column whose row products need no tiles.

use crate::alignment::lattice::accurate_lattice;
use crate::alignment::sorted::sorted;
use crate::alignment::sums::{Centring, MAX_CANCELLATION, OperandSums, Request};
use crate::error::Result;
use crate::features::Rows;
use crate::gram::Gram;
use crate::lattice::Lattice;
use crate::sorted::SortedKernel;

/// Its matrix is K′, and no sum has the diagonal.
pub(super) enum ColumnKernel<'g> {
    Sorted(SortedKernel),
    Lattice(Box<Lattice<'g>>),
}

impl<'g> ColumnKernel<'g> {
    /// That of `gram`, and its sums; `None` if there is none, or if those would lose digits.
    pub fn new(gram: &Gram<'g>) -> Result<Option<(Self, OperandSums)>> {
        let Some(lattice) = accurate_lattice(gram)? else {
            let found = sorted(gram, Request::new(Centring::Unbiased))?;
            return Ok(found.map(|(kernel, own)| (Self::Sorted(kernel), own)));
        };
        let ones = vec![1.0; gram.n()];
        let own =
            OperandSums::symmetric(lattice.squares - gram.n() as f64, lattice.times(&ones)?, ones);
        let keeps_digits = lattice.squares <= MAX_CANCELLATION * own.norm(Centring::Unbiased);
        Ok(keeps_digits.then_some((Self::Lattice(lattice.into()), own)))
    }

    pub fn entry(&self, a: usize, b: usize) -> f64 {
        match self {
            Self::Sorted(kernel) => kernel.entry(a, b),
            Self::Lattice(kernel) => kernel.entry(a, b),
        }
    }

    pub fn times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        match self {
            Self::Sorted(kernel) => kernel.times(vector),
            Self::Lattice(kernel) => kernel.times(vector),
        }
    }

    /// Σⱼ K′ᵢⱼ·gᵢ·gⱼ, for a block of features.
    pub fn rows_with_features(&self, block: &Rows) -> Result<Vec<f64>> {
        match self {
            Self::Sorted(kernel) => kernel.rows_with_features(block),
            Self::Lattice(kernel) => kernel.rows_with_features(block),
        }
    }

    /// Σⱼ K′ᵢⱼ·L′ᵢⱼ, for the L′ of another of the same kind.
    pub fn rows_with(&self, other: &Self) -> Result<Vec<f64>> {
        match (self, other) {
            (Self::Sorted(kernel), Self::Sorted(other)) => kernel.rows_with_sorted(other),
            (Self::Lattice(kernel), Self::Lattice(other)) => kernel.rows_with_lattice(other),
            _ => unreachable!("a route takes one kind"),
        }
    }
}
