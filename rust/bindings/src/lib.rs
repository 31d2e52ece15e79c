//! The extension module behind the `kernalign` Python package. It converts and delegates.

mod alignment;
mod arrays;
mod call;
mod gram;
mod kernel;
mod labels;
mod threads;

use pyo3::prelude::*;

#[pymodule]
fn _kernalign(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    alignment::register(module)?;
    gram::register(module)?;
    kernel::register(module)?;
    labels::register(module)?;
    threads::register(module)
}
