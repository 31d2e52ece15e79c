//! A column with long tails under the RBF kernel, whose lattice is kept for many products.

use super::features::OwnSums;
use crate::alignment::{NullSums, accurate_lattice};
use crate::error::Result;
use crate::gram::Gram;
use crate::lattice::{Lattice, Partner};
use crate::route::Route;

pub(crate) struct LatticeColumn {
    lattice: Lattice<'static>,
    pub own: OwnSums,
}

impl LatticeColumn {
    /// `None` unless `gram` has a lattice that keeps its digits.
    pub fn new(gram: &Gram<'_>) -> Result<Option<Self>> {
        let lattice = if Lattice::suits(gram) { accurate_lattice(gram)? } else { None };
        let Some(lattice) = lattice.map(Lattice::into_owned) else { return Ok(None) };
        let sums = NullSums::of_lattice(gram.n(), &lattice)?;
        Ok(sums.map(|sums| Self { own: OwnSums { norm: lattice.norm, sums }, lattice }))
    }

    /// With the eigenvalues among its sums, where the lattice gives them.
    pub fn with_eigenvalues(mut self) -> Result<Self> {
        self.own.sums.eigenvalues = self.lattice.eigenvalues()?;
        Ok(self)
    }

    pub fn as_partner(&self) -> Partner<'_> {
        Partner::Lattice(&self.lattice)
    }

    /// ⟨HKH, HLH⟩.
    pub fn product(&self, other: Partner<'_>) -> Result<f64> {
        Route::Lattice.taken();
        self.lattice.cross(other, |row| row)
    }
}
