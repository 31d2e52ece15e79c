//! Arrays of Python objects.

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::arrays::{empty, packed};

/// The items as a column of floats, if all are plain floats, whole numbers or booleans, and none is a NaN.
#[pyfunction]
fn plain_numbers<'py>(
    items: Bound<'py, PyArray1<Py<PyAny>>>,
) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
    let (py, items) = (items.py(), packed(&items)?);
    let items = items.as_slice()?;
    let numbers = empty::<f64>(py, (items.len(), 1))?;
    for (out, item) in numbers.readwrite().as_slice_mut()?.iter_mut().zip(items) {
        let item = item.bind(py);
        if let Ok(float) = item.cast_exact::<PyFloat>() {
            *out = float.value();
        } else if item.is_exact_instance_of::<PyInt>() || item.is_exact_instance_of::<PyBool>() {
            *out = item.extract().unwrap_or(f64::NAN);
        } else {
            return Ok(None);
        }
        if out.is_nan() {
            return Ok(None);
        }
    }
    Ok(Some(numbers))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(plain_numbers, module)?)
}
