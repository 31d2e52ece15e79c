//! One variable of a test or one layer of a network, before its kernel has met its rows.

use std::collections::BTreeMap;

use crate::alignment::{OneColumn, hsic_in_one_read};
use crate::error::{Remedy, Result};
use crate::estimator::Estimator;
use crate::features::{RowSource, SparseCopy};
use crate::gram::Gram;
use crate::kernel::{Bandwidth, ClassKernel, Kernel};
use crate::kernel_matrix::KernelMatrix;
use crate::matrix::Matrix;
use crate::memory::try_zeros;
use crate::scalar::{Precision, Real};

/// What a test takes. A `&`[`Gram`] or a `&`[`KernelMatrix`] converts into it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Variable<'a> {
    /// Samples as rows, and their kernel. Only these can have missing values, as NaN.
    Samples(Matrix<'a>, &'a Kernel),
    /// A kernel matrix in any form.
    Gram(Gram<'a>),
}

impl<'a> From<&Gram<'a>> for Variable<'a> {
    fn from(gram: &Gram<'a>) -> Self {
        Self::Gram(gram.clone())
    }
}

impl<'a> From<&'a KernelMatrix> for Variable<'a> {
    fn from(matrix: &'a KernelMatrix) -> Self {
        Self::Gram(matrix.as_gram())
    }
}

impl<'a> From<Matrix<'a>> for Variable<'a> {
    /// Columns of numbers, with the kernel that suits them.
    fn from(x: Matrix<'a>) -> Self {
        static AUTO: Kernel = Kernel::AUTO;
        Self::Samples(x, &AUTO)
    }
}

impl<'a> Variable<'a> {
    pub(crate) fn n(&self) -> usize {
        match self {
            Self::Samples(x, _) => x.rows,
            Self::Gram(gram) => gram.n(),
        }
    }

    pub(crate) fn name(&self) -> &'a str {
        match self {
            Self::Samples(x, _) => x.name,
            Self::Gram(gram) => gram.name,
        }
    }

    /// Its kernel matrix and, for samples, the kernel that gives it, with any median in numbers.
    pub(crate) fn resolve(&self) -> Result<(Gram<'a>, Option<Kernel>)> {
        let (x, kernel) = match self {
            Self::Samples(x, kernel) => (*x, kernel.resolved(*x)?),
            Self::Gram(gram) => return Ok((gram.clone(), None)),
        };
        let gram = Gram::samples(x, &kernel)?;
        let fixed = gram.median_bandwidth().map(Bandwidth::Fixed);
        Ok((gram, Some(fixed.map_or(kernel.clone(), |sigma| kernel.with_bandwidth(sigma)))))
    }

    /// Fails for a stored matrix that is not finite and symmetric, which no test can take.
    pub(crate) fn ensure_symmetric(&self) -> Result<()> {
        let Self::Gram(gram) = self else { return Ok(()) };
        gram.ensure_symmetric(Remedy::Other(
            "a test needs a symmetric kernel matrix; if its rows are samples, name a kernel",
        ))
    }

    /// Keeps those of `rows` that have no missing value. An infinity is an error, wherever it is.
    pub(crate) fn retain_complete(&self, rows: &mut Vec<usize>) -> Result<()> {
        let Self::Samples(x, _) = self else { return Ok(()) };
        let is_missing = x.rows_with_nan()?;
        rows.retain(|&row| !is_missing[row]);
        Ok(())
    }

    /// The variable of the given rows, which ascend. `copy` holds any copy that this takes.
    pub(crate) fn select<'s>(&self, rows: &[usize], copy: &'s mut RowCopy) -> Result<Variable<'s>>
    where
        'a: 's,
    {
        if rows.len() == self.n() {
            return Ok(self.clone());
        }
        let gram = match self {
            Self::Samples(x, kernel) => {
                return Ok(Variable::Samples(copy.gather(*x, rows)?, kernel));
            }
            Self::Gram(gram) => gram,
        };
        let selected = match gram.classes() {
            Some((labels, flat @ ClassKernel::Flat { .. })) => {
                Gram::of_classes(labels.select(rows)?.into(), flat.clone())?
            }
            Some((labels, ClassKernel::Balanced(_))) => Gram::balanced_delta(labels.select(rows)?)?,
            _ => {
                copy.double = gram.submatrix(rows)?;
                Gram::dense(Matrix::row_major(&copy.double, rows.len(), rows.len())?)?
            }
        };
        Ok(Variable::Gram(selected.named(gram.name)))
    }
}

impl Estimator {
    /// [`Self::hsic`] of two variables. Under the linear kernel and against one column or two classes, it
    /// reads samples only once, where a [`Gram`] would first check and centre them.
    ///
    /// ```
    /// use kernalign::{Estimator, Kernel, Matrix, Variable};
    ///
    /// let x = Variable::Samples(Matrix::row_major(&[0.0, 2.0, 0.0, 2.0], 4, 1)?, &Kernel::Linear);
    /// assert_eq!(Estimator::Biased.hsic_of_variables(&x, &x)?, 1.0);
    /// # Ok::<(), kernalign::Error>(())
    /// ```
    pub fn hsic_of_variables(self, a: &Variable<'_>, b: &Variable<'_>) -> Result<f64> {
        match self.hsic_in_one_read(a, b)? {
            Some(hsic) => Ok(hsic),
            None => self.hsic(&a.resolve()?.0, &b.resolve()?.0),
        }
    }

    pub(crate) fn hsic_in_one_read(
        self,
        a: &Variable<'_>,
        b: &Variable<'_>,
    ) -> Result<Option<f64>> {
        for (x, y) in [(a, b), (b, a)] {
            let column = match y {
                Variable::Samples(y, kernel) => OneColumn::of_samples(*y, kernel),
                Variable::Gram(gram) => OneColumn::of_classes(gram),
            };
            if let (Variable::Samples(x, Kernel::Linear), Some(y)) = (x, column) {
                return hsic_in_one_read(*x, y, self);
            }
        }
        Ok(None)
    }
}

/// Storage for a copy of some rows of a variable.
#[derive(Default)]
pub(crate) struct RowCopy {
    single: Vec<f32>,
    double: Vec<f64>,
    sparse: SparseCopy,
}

impl RowCopy {
    /// The entries of `gram` between some ascending `rows`. The kernel stays as it is.
    pub fn of_gram<'s>(&'s mut self, gram: &Gram<'s>, rows: &[usize]) -> Result<Gram<'s>> {
        if let Some(x) = gram.sample_matrix() {
            return gram.of_other_rows(self.gather(x, rows)?);
        }
        if let Some((all, kernel)) = gram.classes() {
            let labels = all.select(rows)?;
            let classes = labels.first_rows().into_iter().map(|first| all.codes()[rows[first]]);
            let kernel = kernel.among(&Vec::from_iter(classes), labels.counts());
            return Gram::of_classes(labels.into(), kernel);
        }
        self.double = gram.submatrix(rows)?;
        Gram::dense(Matrix::row_major(&self.double, rows.len(), rows.len())?)
    }

    /// The given rows of `x`, with its name. One sparse column becomes dense.
    pub fn gather<'s>(&'s mut self, x: Matrix<'s>, rows: &[usize]) -> Result<Matrix<'s>> {
        if x.is_sparse() && x.cols > 1 {
            self.sparse = SparseCopy::of_rows(x, rows)?;
            return Ok(self.sparse.matrix().named(x.name));
        }
        match x.precision() {
            Precision::Single => gather(x, rows, &mut self.single),
            Precision::Double => gather(x, rows, &mut self.double),
        }
    }

    /// `x` with other values in some `columns`.
    pub fn with_columns<'s>(
        &'s mut self,
        x: Matrix<'s>,
        columns: &BTreeMap<usize, Vec<f64>>,
    ) -> Result<Matrix<'s>> {
        if x.is_sparse() && x.cols > 1 {
            let entries = |row| {
                let mut entries = BTreeMap::from_iter(x.nonzeros(row));
                entries.extend(columns.iter().map(|(&col, values)| (col, values[row])));
                entries.into_iter()
            };
            self.sparse = SparseCopy::new((0..x.rows).map(entries), x.cols)?;
            return Ok(self.sparse.matrix().named(x.name));
        }
        gather(x, &Vec::from_iter(0..x.rows), &mut self.double)?;
        for (&col, values) in columns {
            let places = self.double[col..].iter_mut().step_by(x.cols);
            places.zip(values).for_each(|(place, &value)| *place = value);
        }
        Ok(Matrix::row_major(&self.double, x.rows, x.cols)?.named(x.name))
    }
}

fn gather<'s, T: Real>(x: Matrix<'s>, rows: &[usize], copy: &'s mut Vec<T>) -> Result<Matrix<'s>> {
    *copy = try_zeros(rows.len(), x.cols)?;
    if !copy.is_empty() {
        RowSource::raw(x).select(Some(rows)).write_rows(copy)?;
    }
    Ok(Matrix::row_major(copy, rows.len(), x.cols)?.named(x.name))
}
