//! Linear and quadratic discriminant analysis.
//!
//! Rows are reduced to [`ClassMoments`]: weights, means and scatter matrices, which can be merged. A
//! fit turns those into covariances, drops redundant columns, and factors the rest. The resulting
//! [`Rule`] scores new rows block by block.
//!
//! A scatter matrix is held as sums of products, or as a factor where the columns are nearly
//! dependent or outnumber the rows.

// Gathering moments.
mod class_moments;
mod class_scatter;
mod means;
mod rows;
mod scatter;
mod second_pass;

// Predicting.
mod posterior;
mod rule;
mod scoring;

// Fitting.
mod covariance;
mod downdates;
mod lda;
mod leave_one_out;
mod model;
mod options;
mod problem;
mod qda;
mod redundancy;
mod remainders;
mod wide;

// LDA of a kernel's features.
mod ridge;
mod tempered;

pub use class_moments::{ClassMoments, Label};
pub use lda::{LdaModel, LinearTerms};
pub use model::{Discriminant, Model};
pub use options::{FitOptions, Shrinkage};
pub use qda::{QdaModel, QuadraticTerms};
pub use ridge::{RidgeChoice, choose_ridge};
pub use rule::{Quantity, Rule};
pub use tempered::TemperedLda;

pub use crate::state::State;
