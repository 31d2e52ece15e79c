//! The factored and the tiled route, for rows that come in blocks.

mod co_moments;
mod summary;
mod tiles;

pub use co_moments::CoMoments;
pub use summary::BlockSummary;
pub use tiles::{BlockReading, Part, TileSums, Verdict};

use super::observed::centring;
use super::sums::{Centring, Products};
use crate::error::Result;

/// Which score is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Score {
    /// The U-statistic.
    pub unbiased: bool,
    /// CKA rather than HSIC.
    pub normalised: bool,
}

impl Score {
    /// Fails if `n` rows are too few.
    pub fn check(self, n: usize) -> Result<()> {
        super::ensure_enough_rows(n, self.unbiased)
    }

    fn centring(self) -> Centring {
        centring(self.unbiased)
    }

    fn of(self, products: &Products<'_>) -> Result<f64> {
        if self.normalised { Ok(products.normalised()?.score) } else { products.finite_cross() }
    }
}
