//! Linear and quadratic discriminant analysis.

// Gathering moments.
mod means;
mod moments;
mod rows;
mod sums;
mod witnesses;

// Predicting.
mod posterior;
mod rule;
mod scoring;

// Fitting.
mod codes;
mod lda;
mod model;
mod options;
mod problem;
mod qda;
mod redundancy;

pub use lda::{LdaModel, LinearTerms};
pub use model::{Discriminant, Model};
pub use moments::{ClassMoments, Label};
pub use options::{FitOptions, Shrinkage};
pub use qda::{QdaModel, QuadraticTerms};
pub use rule::{Quantity, Rule};
