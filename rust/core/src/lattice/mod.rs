//! The RBF kernel of one column, whose sums take time linear in n after a sort, whatever its values.
//!
//! A Gaussian is the convolution of two narrower ones, and the trapezoid rule gives that integral to
//! rounding error. So K = FFᵀ, where a row's features are a Gaussian about its value, read at evenly
//! spaced nodes. Only the few nodes near a row matter, so F is sparse, and it is never stored.
//!
//! | file | job |
//! |---|---|
//! | `nodes` | places the nodes, and computes the features of rows |
//! | `kernel` | the matrix's own sums, and its products with vectors |
//! | `components` | its eigenvalues and leading features |
//! | `cross` | its centred product with features, classes or another lattice |
//! | `by_row` | such sums for each row alone, for intervals |
//! | `boxes` | the order in which the rows of two lattices are multiplied |

mod boxes;
mod by_row;
mod components;
mod cross;
mod kernel;
mod nodes;

pub(crate) use cross::Partner;
pub(crate) use kernel::Lattice;
