//! Class labels, encoded once and reused.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::Array;
use crate::call::{SILENT, ensure_room, run};

#[pyclass(frozen, module = "kernalign._kernalign")]
pub struct Labels(pub kernalign::Labels);

#[pymethods]
impl Labels {
    /// From a contiguous, aligned array of keys that compare exactly.
    #[new]
    fn new(py: Python<'_>, keys: PyReadonlyArray1<'_, i64>) -> PyResult<Self> {
        let keys = keys.as_slice()?;
        run(py, SILENT, || kernalign::Labels::from_integers(keys)).map(Self)
    }

    #[staticmethod]
    fn from_floats(py: Python<'_>, column: Array<'_>, name: &str) -> PyResult<Self> {
        let column = column.matrix(name);
        run(py, SILENT, || kernalign::Labels::from_floats(column)).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.codes().len()
    }

    fn same_class(&self, row: usize, other: usize) -> bool {
        self.0.codes().get(row) == self.0.codes().get(other)
    }

    #[getter]
    fn n_classes(&self) -> usize {
        self.0.counts().len()
    }

    fn codes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        ensure_room(self.0.codes().len())?;
        Ok(PyArray1::from_iter(py, self.0.codes().iter().map(|&code| code as i64)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Labels>()
}
