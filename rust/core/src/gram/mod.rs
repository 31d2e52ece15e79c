//! A kernel matrix in whichever form it is held, read one tile at a time.

mod distances;
mod excerpt;
mod factor;
mod resolution;
mod samples;
mod symmetry;
mod tile;
mod variants;
mod write;

use std::borrow::Cow;

pub use distances::kernel_from_distances_into;
pub(crate) use excerpt::Excerpt;
pub(crate) use factor::{Classes, Factor};
pub(crate) use samples::{NEARLY_PARALLEL, are_parallel, read as read_features};
pub(crate) use tile::{Affine, TileSpace};
pub use write::kernel_matrix_into;
pub(crate) use write::write_tiles;

use crate::error::{Error, Result};
use crate::kernel::{ClassKernel, Pairwise};
use crate::labels::Labels;
use crate::matrix::Matrix;

/// An n × n kernel matrix as an operand of the scores. It borrows its data, and stores no entries
/// of its own: those of samples and labels are computed tile by tile when needed.
///
/// ```
/// use kernalign::{Bandwidth, Gram, Kernel, Labels, Matrix, centered_kernel_alignment};
///
/// let x = Matrix::row_major(&[0.0, 0.1, 5.0, 5.1], 4, 1)?;
/// let k = Gram::samples(x, &Kernel::Rbf(Bandwidth::Fixed(1.0)))?;
/// let target = Gram::target(Labels::new(["a", "a", "b", "b"]))?;
/// assert!(centered_kernel_alignment(&k, &target)?.score > 0.99);
/// # Ok::<(), kernalign::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Gram<'a> {
    pub(crate) form: Form<'a>,
    pub(crate) name: &'a str,
}

#[derive(Debug, Clone)]
pub(crate) enum Form<'a> {
    Dense {
        matrix: Matrix<'a>,
        /// Scores refuse the matrix if it turns out otherwise.
        symmetric: bool,
    },
    /// Entry (i, j) depends only on the classes of the two rows.
    Classes { labels: Cow<'a, Labels>, kernel: ClassKernel },
    /// Entry (i, j) is 2^exponent·(pairwise(i, j) + aᵢ + aⱼ), where `margin` defines a.
    Computed { pairwise: Box<Pairwise<'a>>, exponent: i32, margin: Margin },
}

/// The per-row term that tiles leave out. Centring removes it, so most scores never compute it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Margin {
    None,
    /// Half the row's length.
    HalfNorm,
    /// Half its distance from the centre.
    HalfRadius,
    /// What centring took from the dot products. The centred rows are a factor of the matrix.
    MeanProduct,
    /// Likewise about a rough centre. These rows are no factor, and have not been checked.
    RoughProduct,
}

impl<'a> Gram<'a> {
    /// Any square matrix, used as it is.
    pub fn dense(matrix: Matrix<'a>) -> Result<Self> {
        Self::square(matrix, false)
    }

    /// A square matrix that scores refuse unless it is symmetric up to rounding. One that holds
    /// distances is refused now: see [`kernel_from_distances_into`].
    pub fn symmetric(matrix: Matrix<'a>) -> Result<Self> {
        let gram = Self::square(matrix, true)?;
        distances::ensure_no_distances(matrix).map(|()| gram)
    }

    fn square(matrix: Matrix<'a>, symmetric: bool) -> Result<Self> {
        let Matrix { name, rows, cols, .. } = matrix;
        matrix.ensure_not_empty()?;
        if rows != cols {
            return Err(Error::NonSquareMatrix { name: name.into(), rows, cols });
        }
        Ok(Self { form: Form::Dense { matrix, symmetric }, name })
    }

    /// +1 for rows of the same class and -1 otherwise: the target of kernel-target alignment.
    pub fn target(labels: impl Into<Cow<'a, Labels>>) -> Result<Self> {
        Self::of_classes(labels.into(), ClassKernel::Flat { between: -1.0 })
    }

    /// 1 for rows of the same class and 0 otherwise.
    pub fn delta(labels: impl Into<Cow<'a, Labels>>) -> Result<Self> {
        Self::of_classes(labels.into(), ClassKernel::Flat { between: 0.0 })
    }

    /// One over the size of the class for rows of the same class, and 0 otherwise.
    pub fn balanced_delta(labels: impl Into<Cow<'a, Labels>>) -> Result<Self> {
        let labels = labels.into();
        let kernel = ClassKernel::balanced(labels.counts());
        Self::of_classes(labels, kernel)
    }

    pub(crate) fn of_classes(labels: Cow<'a, Labels>, kernel: ClassKernel) -> Result<Self> {
        if labels.codes().is_empty() {
            return Err(Error::InvalidInput("there are no labels; give at least one".into()));
        }
        Ok(Self { form: Form::Classes { labels, kernel }, name: "the labels" })
    }

    /// Gives the operand the name by which error messages call it.
    pub fn named(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    /// The number of rows, and of columns.
    pub fn n(&self) -> usize {
        match &self.form {
            Form::Dense { matrix, .. } => matrix.rows,
            Form::Classes { labels, .. } => labels.codes().len(),
            Form::Computed { pairwise, .. } => pairwise.left.rows(),
        }
    }

    /// The matrix, if its entries are stored, and whether it must be symmetric.
    pub(crate) fn stored(&self) -> Option<(Matrix<'a>, bool)> {
        if let Form::Dense { matrix, symmetric } = self.form {
            Some((matrix, symmetric))
        } else {
            None
        }
    }

    /// The classes and their kernel, if those are all that its entries depend on.
    pub(crate) fn classes(&self) -> Option<(&Labels, &ClassKernel)> {
        if let Form::Classes { labels, kernel } = &self.form {
            Some((labels, kernel))
        } else {
            None
        }
    }

    /// The samples, if its entries are computed.
    pub(crate) fn samples_read(&self) -> Option<Matrix<'a>> {
        if let Form::Computed { pairwise, .. } = &self.form {
            Some(pairwise.left.data)
        } else {
            None
        }
    }

    /// The median distance that serves as the bandwidth, if one does.
    pub fn median_bandwidth(&self) -> Option<f64> {
        if let Form::Computed { pairwise, .. } = &self.form { pairwise.median } else { None }
    }

    /// Fails if a stored entry is NaN or infinite. Scores check this as they go.
    pub fn ensure_finite(&self) -> Result<()> {
        match self.form {
            Form::Dense { matrix, .. } => matrix.ensure_finite(),
            _ => Ok(()),
        }
    }
}

impl<'a> From<&'a Gram<'a>> for Cow<'a, Gram<'a>> {
    fn from(gram: &'a Gram<'a>) -> Self {
        Cow::Borrowed(gram)
    }
}

impl From<Labels> for Cow<'_, Labels> {
    fn from(labels: Labels) -> Self {
        Cow::Owned(labels)
    }
}

impl<'a> From<&'a Labels> for Cow<'a, Labels> {
    fn from(labels: &'a Labels) -> Self {
        Cow::Borrowed(labels)
    }
}
