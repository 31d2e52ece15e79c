//! CKA between layers.

use kernalign::{CkaMatrix, Layer, MinibatchCka};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::call::{SILENT, run, to_python};
use crate::gram::{Detached, Operand};

/// Layers, each with the name that error messages use.
type Network<'py> = Vec<(String, Operand<'py>)>;

/// The values row by row, and which rows and which columns are degenerate.
type Scores<'py> = (Bound<'py, PyArray1<f64>>, Vec<bool>, Vec<bool>);

type Parts = ((usize, Option<usize>), Vec<f64>, Vec<f64>, Vec<i32>);

fn layers<'a>(network: &'a Network<'_>) -> PyResult<Vec<Layer<'a>>> {
    let layer = |(name, operand): &'a (String, Operand<'_>)| match operand.detach(name) {
        Detached::Samples(x, kernel) => Ok(Layer::Samples(x, kernel)),
        other => other.gram().map(Layer::Gram).map_err(to_python),
    };
    network.iter().map(layer).collect()
}

fn scores(py: Python<'_>, matrix: CkaMatrix) -> Scores<'_> {
    (PyArray1::from_vec(py, matrix.values), matrix.degenerate_rows, matrix.degenerate_columns)
}

#[pyfunction]
fn cka_matrix<'py>(
    py: Python<'py>,
    a: Network<'py>,
    b: Option<Network<'py>>,
    unbiased: bool,
    progress: Option<bool>,
) -> PyResult<Scores<'py>> {
    let (a, b) = (layers(&a)?, b.as_ref().map(layers).transpose()?);
    Ok(scores(py, run(py, progress, || kernalign::cka_matrix(&a, b.as_deref(), unbiased))?))
}

#[pyclass(frozen, module = "kernalign._kernalign")]
struct BatchSums(MinibatchCka);

#[pymethods]
impl BatchSums {
    #[new]
    fn new(py: Python<'_>, a: Network<'_>, b: Option<Network<'_>>) -> PyResult<Self> {
        let (a, b) = (layers(&a)?, b.as_ref().map(layers).transpose()?);
        run(py, SILENT, || MinibatchCka::of_batch(&a, b.as_deref())).map(Self)
    }

    fn merged(&self, other: &Self) -> PyResult<Self> {
        self.0.merged(&other.0).map(Self).map_err(to_python)
    }

    fn weighted(&self, factor: f64) -> Self {
        Self(self.0.weighted(factor))
    }

    fn result<'py>(&self, py: Python<'py>) -> PyResult<Scores<'py>> {
        Ok(scores(py, self.0.result().map_err(to_python)?))
    }

    fn sorted_layer(&self) -> Option<usize> {
        self.0.sorted_layer()
    }

    fn spreads(&self) -> Vec<Vec<f64>> {
        self.0.spreads()
    }

    fn with_spreads(&self, spreads: Vec<Vec<f64>>) -> PyResult<Self> {
        self.0.clone().with_spreads(&spreads).map(Self).map_err(to_python)
    }

    fn parts(&self) -> Parts {
        self.0.to_parts()
    }

    #[staticmethod]
    fn from_parts(parts: Parts) -> PyResult<Self> {
        MinibatchCka::from_parts(parts).map(Self).map_err(to_python)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<BatchSums>()?;
    module.add_function(wrap_pyfunction!(cka_matrix, module)?)
}
