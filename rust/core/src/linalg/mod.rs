//! Blocked products of packed operands.

mod panels;
mod product;

pub(crate) use panels::{Axis, Panels, padded, panel_width};
pub(crate) use product::{AbsoluteDifference, DEPTH, Dot, Output, SquaredDifference, product};
