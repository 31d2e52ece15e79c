//! Kernel alignment: KTA, CKA and HSIC of kernel matrices, samples and class labels.
//!
//! Scores of samples never hold an n × n matrix. They run on all cores with the best vector
//! instructions that the CPU has, and give the same bits at any thread count.
//!
//! ```
//! use kernalign::{Bandwidth, Gram, Kernel, KernelMatrix, Matrix, alignment_stats};
//!
//! let x = Matrix::row_major(&[0.0, 0.2, 0.1, 0.0, 3.0, 3.1, 2.9, 3.2], 4, 2)?;
//! let k = Gram::samples(x, &Kernel::Rbf(Bandwidth::Median))?;
//! let target = KernelMatrix::from_labels(&[0.0, 0.0, 1.0, 1.0])?;
//!
//! let stats = alignment_stats(&k, &target)?;
//! assert!(stats.cka > 0.99 && stats.kta < stats.cka);
//! # Ok::<(), kernalign::Error>(())
//! ```
//!
//! The root holds the scores and what they take. Each other feature has a module of its own.
#![warn(missing_docs)]
// Register blocks are arrays of vectors, indexed in step by loops that the compiler unrolls.
#![allow(clippy::needless_range_loop)]

// No group uses one below it.
pub mod error;
mod estimator;
mod matrix;
mod memory;
mod pattern;
mod random;
mod route;
mod scalar;
mod setters;
mod state;

mod exec;
mod linalg;
mod simd;

mod features;
mod labels;

mod kernel;
mod moments;
mod resample;

mod gram;

mod lattice;
pub mod lowrank;
mod sorted;

mod alignment;
pub mod discriminant;

mod kernel_matrix;
mod variable;

pub mod independence;
mod interval;
pub mod representations;

pub mod lasso;
pub mod mmd;
pub mod screening;
pub mod search;

pub mod conditional;

pub mod pairs;

#[doc(hidden)]
pub mod blockwise;

pub use alignment::{
    AlignmentResult, AlignmentStats, Operand, alignment_stats, centered_kernel_alignment, hsic,
    kernel_target_alignment,
};
pub use error::{Error, Result};
pub use estimator::Estimator;
pub use gram::Gram;
pub use interval::{CkaInterval, cka_interval};
pub use kernel::{Bandwidth, ColumnType, Kernel, Smoothness, median_bandwidth};
pub use kernel_matrix::KernelMatrix;
pub use labels::Labels;
pub use matrix::Matrix;
pub use scalar::{Precision, Real};
pub use variable::Variable;

/// Kernel values, written to memory that the caller owns.
pub mod pairwise {
    pub use crate::gram::{kernel_from_distances_into, kernel_matrix_into};
}

/// The number of threads, progress reports and interruption.
pub mod threads {
    pub use crate::exec::{num_threads, reset_num_threads, set_num_threads, watch};
}

/// What the Python bindings need of the host. Like `blockwise`, it may change in any release.
#[doc(hidden)]
pub mod plumbing {
    pub use crate::exec::work_alone;
    pub use crate::independence::clustered::{ClusterDraws, cluster_draws};
    pub use crate::memory::{MemoryAlarm, ensure_fits};
    pub use crate::route::explain;
}
