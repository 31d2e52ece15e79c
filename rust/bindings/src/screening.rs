//! Screening columns, and correcting their p-values.

use kernalign::{Correction, ScreenOptions};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::Array;
use crate::call::run;
use crate::gram::Operand;
use crate::kernel::Kernel;
use crate::labels::Labels;

fn correction(name: Option<&str>) -> PyResult<Correction> {
    match name {
        Some("fdr_bh") => Ok(Correction::FdrBh),
        Some("fdr_by") => Ok(Correction::FdrBy),
        Some("holm") => Ok(Correction::Holm),
        None => Ok(Correction::None),
        Some(other) => Err(PyValueError::new_err(format!("unknown correction {other:?}"))),
    }
}

#[pyfunction]
fn pvalue_resolution(name: Option<&str>, alpha: f64, count: usize) -> PyResult<f64> {
    Ok(correction(name)?.resolution(alpha, count))
}

#[pyfunction]
fn adjust_pvalues<'py>(
    py: Python<'py>,
    name: Option<&str>,
    pvalues: Vec<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(correction(name)?.adjust(&pvalues).into_pyarray(py))
}

/// Returns the statistics, the CKA scores and the logarithms of the p-values.
#[pyfunction]
fn hsic_screen<'py>(
    py: Python<'py>,
    x: Array<'py>,
    kernels: Vec<Bound<'py, Kernel>>,
    y: Operand<'py>,
    options: (f64, Option<Bound<'py, Labels>>, u64),
    progress: Option<bool>,
) -> PyResult<[Bound<'py, PyArray1<f64>>; 3]> {
    let groups = options.1.as_ref().map(|groups| &groups.get().0);
    let options = ScreenOptions { resolution: options.0, groups, seed: options.2 };
    let kernels: Vec<_> = kernels.iter().map(|kernel| &kernel.get().0).collect();
    let (x, y) = (x.matrix("x"), y.detach("y"));
    let columns = run(py, progress, || kernalign::hsic_screen(x, &kernels, &y.gram()?, &options))?;
    let rows = columns.iter().map(|column| [column.statistic, column.cka, column.log_pvalue]);
    Ok([0, 1, 2].map(|field| PyArray1::from_iter(py, rows.clone().map(|row| row[field]))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pvalue_resolution, module)?)?;
    module.add_function(wrap_pyfunction!(adjust_pvalues, module)?)?;
    module.add_function(wrap_pyfunction!(hsic_screen, module)?)
}
