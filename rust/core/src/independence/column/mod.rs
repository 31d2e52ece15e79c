//! Tests of many single columns against one outcome, from features of both.
//!
//! All that depends on the outcome alone is found once. A column then takes one product of its features
//! with the outcome's, over the rows in which it is not zero. The results are those of `pair.rs`, which
//! takes any column that is declined here.
//!
//! | file | job |
//! |---|---|
//! | `features` | a column's features, and the sums of its centred matrix |
//! | `lattice` | the same for a column whose tails would need too many features |
//! | `sparse` | the kernel and the features of a column that is mostly zeros |
//! | `outcome` | the outcome's features, the statistic, and its p-value by each null |

mod features;
mod lattice;
mod outcome;
mod sparse;

pub(crate) use features::{Centred, ColumnFeatures, OwnSums};
pub(crate) use lattice::LatticeColumn;
pub(crate) use outcome::FeatureOutcome;
pub(crate) use sparse::SparseColumn;
