//! The scores.

use kernalign::{AlignmentResult, AlignmentStats, Estimator, Gram};
use pyo3::prelude::*;

use crate::call::{SILENT, run};
use crate::gram::Operand;

type Pair<'py> = (Operand<'py>, Operand<'py>);

pub fn estimator(unbiased: bool) -> Estimator {
    if unbiased { Estimator::Unbiased } else { Estimator::Biased }
}

fn score<R: Send>(
    py: Python<'_>,
    (a, b): Pair<'_>,
    progress: Option<bool>,
    compute: impl FnOnce(&Gram<'_>, &Gram<'_>) -> kernalign::Result<R> + Send,
) -> PyResult<R> {
    let (a, b) = (a.detach("a"), b.detach("b"));
    run(py, progress, || compute(&a.gram()?, &b.gram()?))
}

#[derive(IntoPyObject)]
struct Fraction {
    score: f64,
    numerator: f64,
    denominator: f64,
    n_samples: usize,
}

fn fraction(result: AlignmentResult) -> Fraction {
    let AlignmentResult { score, numerator, denominator, n_samples } = result;
    Fraction { score, numerator, denominator, n_samples }
}

#[pyfunction]
fn kta(py: Python<'_>, pair: Pair<'_>, progress: Option<bool>) -> PyResult<Fraction> {
    score(py, pair, progress, |a, b| kernalign::kernel_target_alignment(a, b)).map(fraction)
}

#[pyfunction]
fn cka(
    py: Python<'_>,
    pair: Pair<'_>,
    unbiased: bool,
    progress: Option<bool>,
) -> PyResult<Fraction> {
    score(py, pair, progress, |a, b| estimator(unbiased).cka(a, b)).map(fraction)
}

#[pyfunction]
fn hsic(py: Python<'_>, pair: Pair<'_>, unbiased: bool, progress: Option<bool>) -> PyResult<f64> {
    let (a, b) = (pair.0.detach("a"), pair.1.detach("b"));
    run(py, progress, || estimator(unbiased).hsic_of_variables(&a.variable()?, &b.variable()?))
}

#[derive(IntoPyObject)]
struct Stats {
    kta: f64,
    cka: f64,
    hsic: f64,
    n_samples: usize,
}

#[pyfunction]
fn alignment_stats(py: Python<'_>, pair: Pair<'_>, progress: Option<bool>) -> PyResult<Stats> {
    let AlignmentStats { kta, cka, hsic, n_samples } =
        score(py, pair, progress, |a, b| kernalign::alignment_stats(a, b))?;
    Ok(Stats { kta, cka, hsic, n_samples })
}

#[pyfunction]
fn frobenius_inner(py: Python<'_>, pair: Pair<'_>) -> PyResult<f64> {
    score(py, pair, SILENT, |a, b| a.frobenius_inner(b))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kta, module)?)?;
    module.add_function(wrap_pyfunction!(cka, module)?)?;
    module.add_function(wrap_pyfunction!(hsic, module)?)?;
    module.add_function(wrap_pyfunction!(alignment_stats, module)?)?;
    module.add_function(wrap_pyfunction!(frobenius_inner, module)?)
}
