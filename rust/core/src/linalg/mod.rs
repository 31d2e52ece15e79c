//! Dense linear algebra: our own products, and the wrappers of faer.
//!
//! | file | computes | for |
//! |---|---|---|
//! | `panels`, `packing` | the packed layout of an operand | `product` and `solve` |
//! | `product` | sums of a term over pairs of packed vectors | kernel tiles and co-moments |
//! | `in_place` | `product` of a few rows and many, unpacked | new rows against fitted ones |
//! | `linear_map` | a fixed matrix times centred rows | predictions of LDA and QDA |
//! | `solve` | forward substitution on a packed block | Nyström features |
//! | `multiply`, `cholesky`, `eigen` | small whole matrices, through faer | fits and spectra |
//! | `tridiagonal` | a basis that makes a symmetric matrix tridiagonal, through faer | many ridges at once |
//! | `householder` | QR, passing over dependent columns | nearly dependent columns in LDA and QDA |
//! | `tall` | products by blocks of rows, through faer | regressions on confounders |
//!
//! docs/contributing.md compares our products with faer's.

mod cholesky;
mod eigen;
mod householder;
mod in_place;
mod linear_map;
mod mirror;
mod multiply;
mod packing;
mod panels;
mod product;
mod solve;
mod tall;
mod tridiagonal;

pub(crate) use cholesky::{Dependent, Whitening, is_positive_definite};
pub(crate) use eigen::{symmetric_eigen, symmetric_eigenvalues};
pub(crate) use householder::triangular_factor;
pub(crate) use in_place::{StridedRows, product_in_place};
pub(crate) use linear_map::{Centre, LinearMap};
pub(crate) use mirror::{MIRROR_CYCLES, mirror_upper};
pub(crate) use multiply::multiply;
pub(crate) use packing::Axis;
pub(crate) use panels::{PANEL, Panels, padded, panel_width};
pub(crate) use product::{CappedDifference, DEPTH, Difference, Dot, Output, product};
pub(crate) use solve::Triangular;
pub(crate) use tall::{
    Tall, add_lower_gram, add_product, sum_over_blocks, times, times_lower_transposed,
};
pub(crate) use tridiagonal::Tridiagonal;

#[cfg(test)]
mod against_faer;
#[cfg(test)]
mod tests;
