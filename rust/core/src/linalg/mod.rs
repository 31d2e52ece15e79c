//! Blocked products of packed operands.

mod cholesky;
mod eigen;
mod in_place;
mod mirror;
mod multiply;
mod narrow;
mod panels;
mod product;
mod projection;
mod solve;

pub(crate) use cholesky::Whitening;
pub(crate) use eigen::{symmetric_eigen, symmetric_eigenvalues};
pub(crate) use in_place::{Strided, product_in_place};
pub(crate) use mirror::{MIRROR_CYCLES, mirror_upper};
pub(crate) use multiply::multiply;
pub(crate) use narrow::{DOT_BLOCK, Runs, add_column_products, dot_block};
pub(crate) use panels::{Axis, PANEL, Panels, padded, panel_width};
pub(crate) use product::{CappedDifference, DEPTH, Difference, Dot, Output, product};
pub(crate) use projection::{Centre, Projection};
pub(crate) use solve::Triangular;
