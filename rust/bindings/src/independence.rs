//! Independence tests.

use kernalign::{Method, Null, Permutations, TestOptions};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::run;
use crate::gram::Operand;
use crate::labels::Labels;

const METHODS: [(&str, Method); 4] = [
    ("auto", Method::Auto),
    ("exact", Method::Exact),
    ("nystrom", Method::Nystrom),
    ("rff", Method::Fourier),
];

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options<'py> {
    method: String,
    ranks: [Option<usize>; 2],
    kept: [bool; 2],
    spectral: bool,
    permutations: usize,
    unbiased: bool,
    groups: Option<Bound<'py, Labels>>,
    max_memory: f64,
    seed: u64,
}

/// The statistic, the p-value, the null distribution, the method, the ranks and the medians.
type Outcome<'py> = (
    f64,
    f64,
    Option<Bound<'py, PyArray1<f64>>>,
    &'static str,
    [Option<usize>; 2],
    [Option<f64>; 2],
);

#[pyfunction]
fn hsic_test<'py>(
    py: Python<'py>,
    pair: (Operand<'py>, Operand<'py>),
    options: Options<'py>,
    progress: Option<bool>,
) -> PyResult<Outcome<'py>> {
    let Options { ranks, kept, permutations, unbiased, max_memory, seed, .. } = options;
    let method = METHODS.iter().find(|(name, _)| *name == options.method);
    let method = method.ok_or_else(|| PyValueError::new_err("unknown method"))?.1;
    let null = if options.spectral { Null::Spectral } else { Null::Permutation };
    let groups = options.groups.as_ref().map(|groups| &groups.get().0);
    let options =
        TestOptions { method, ranks, kept, null, permutations, unbiased, groups, max_memory, seed };
    let (x, y) = (pair.0.detach("x"), pair.1.detach("y"));
    let (result, medians) = run(py, progress, || {
        let (x, y) = (x.gram()?, y.gram()?);
        Ok((kernalign::hsic_test(&x, &y, &options)?, [x.median_bandwidth(), y.median_bandwidth()]))
    })?;
    let method =
        METHODS.iter().find(|(_, method)| *method == result.method).map_or("", |(name, _)| name);
    let null_distribution =
        (result.null == Null::Permutation).then(|| result.null_distribution.into_pyarray(py));
    Ok((result.statistic, result.pvalue, null_distribution, method, result.ranks, medians))
}

/// The orders that a test with this seed draws, so that checks can replay it.
#[pyfunction]
#[pyo3(signature = (n, groups, seed, count, skip = 0))]
fn permutations(
    n: usize,
    groups: Option<&Labels>,
    seed: u64,
    count: usize,
    skip: usize,
) -> Vec<Vec<usize>> {
    let permutations = Permutations::new(n, groups.map(|groups| &groups.0), seed);
    let draw = |draw| {
        let mut order = Vec::new();
        permutations.draw(draw, &mut order);
        order
    };
    (skip + 1..=skip + count).map(draw).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(hsic_test, module)?)?;
    module.add_function(wrap_pyfunction!(permutations, module)?)
}
