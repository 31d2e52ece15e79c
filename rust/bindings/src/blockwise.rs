//! Sums of blocks of rows. They cross to Python as plain arrays, which a scheduler can weigh and send.

use kernalign::blockwise::{
    self, BlockReading, BlockSummary, ClassCounts, CoMoments, Score, TileSums, Verdict,
};
use kernalign::{Error, Gram};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Array, Arrays, NewArrays, owned, to_arrays, to_state};
use crate::call::{SILENT, run, to_python};
use crate::kernel::Kernel;
use crate::labels::Labels;

type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// `(name, rows, kernel)`.
#[derive(FromPyObject)]
struct Samples<'py>(String, Array<'py>, Bound<'py, Kernel>);

impl Samples<'_> {
    fn get(&self) -> (kernalign::Matrix<'_>, &kernalign::Kernel) {
        (self.1.matrix(&self.0), &self.2.get().0)
    }
}

fn summary(arrays: Arrays<'_>) -> PyResult<BlockSummary> {
    BlockSummary::from_state(to_state(arrays)?).map_err(to_python)
}

fn moments([a, b, products]: [Arrays<'_>; 3]) -> PyResult<CoMoments> {
    CoMoments::from_states([to_state(a)?, to_state(b)?, to_state(products)?]).map_err(to_python)
}

fn score((unbiased, normalised): (bool, bool)) -> Score {
    Score { unbiased, normalised }
}

#[pyfunction]
fn check_score(kind: (bool, bool), n: usize) -> PyResult<()> {
    score(kind).check(n).map_err(to_python)
}

#[pyfunction]
fn spread_rows(size: usize, n: usize) -> Vec<usize> {
    blockwise::spread_rows(size, n)
}

#[pyfunction]
fn distinct_rows(py: Python<'_>, x: Array<'_>, name: &str) -> PyResult<Labels> {
    let x = x.matrix(name);
    run(py, SILENT, || blockwise::distinct_rows(x)).map(Labels)
}

#[pyfunction]
fn block_summary<'py>(py: Python<'py>, x: Samples<'py>) -> PyResult<NewArrays<'py>> {
    let (rows, kernel) = x.get();
    Ok(to_arrays(py, run(py, SILENT, || BlockSummary::of(rows, kernel))?.into_state()))
}

#[pyfunction]
fn merge_summaries<'py>(py: Python<'py>, a: Arrays<'_>, b: Arrays<'_>) -> PyResult<NewArrays<'py>> {
    Ok(to_arrays(py, summary(a)?.merged(&summary(b)?).map_err(to_python)?.into_state()))
}

#[pyfunction]
fn summary_about_medians<'py>(
    py: Python<'py>,
    arrays: Arrays<'_>,
    x: Samples<'py>,
) -> PyResult<NewArrays<'py>> {
    Ok(to_arrays(py, summary(arrays)?.about_medians(x.get().0).map_err(to_python)?.into_state()))
}

#[pyfunction]
fn is_constant(arrays: Arrays<'_>) -> PyResult<bool> {
    Ok(summary(arrays)?.is_constant())
}

#[pyfunction]
fn co_moments<'py>(
    py: Python<'py>,
    pair: [Samples<'py>; 2],
    diagonals: bool,
) -> PyResult<[NewArrays<'py>; 3]> {
    let [(a, a_kernel), (b, b_kernel)] = pair.each_ref().map(Samples::get);
    let sums = run(py, SILENT, || CoMoments::of([a, b], [a_kernel, b_kernel], diagonals))?;
    Ok(sums.into_states().map(|state| to_arrays(py, state)))
}

#[pyfunction]
fn merge_co_moments<'py>(
    py: Python<'py>,
    a: [Arrays<'_>; 3],
    b: [Arrays<'_>; 3],
) -> PyResult<[NewArrays<'py>; 3]> {
    let (a, b) = (moments(a)?, moments(b)?);
    Ok(run(py, SILENT, || a.merged(b))?.into_states().map(|state| to_arrays(py, state)))
}

#[pyfunction]
fn co_moments_score(
    whole: [Arrays<'_>; 3],
    kind: (bool, bool),
    names: [String; 2],
    classes: [bool; 2],
) -> PyResult<Option<f64>> {
    moments(whole)?.score(score(kind), [&names[0], &names[1]], classes).map_err(to_python)
}

#[pyfunction]
fn co_moments_norms(whole: [Arrays<'_>; 3]) -> PyResult<[f64; 2]> {
    Ok(moments(whole)?.norms())
}

/// The fields of a [`BlockReading`] but its means.
type Settings = (bool, bool, f64, Option<i32>, Option<(f64, f64)>, Option<f64>);

fn from_reading(py: Python<'_>, reading: BlockReading) -> (Settings, Vector<'_>) {
    let BlockReading { double, relative, shift, exponent, affine, noise, means } = reading;
    ((double, relative, shift, exponent, affine, noise), means.into_pyarray(py))
}

/// `(samples, summary, reading)`.
#[derive(FromPyObject)]
struct Part<'py>(Samples<'py>, Arrays<'py>, Option<(Settings, PyReadonlyArray1<'py, f64>)>);

impl Part<'_> {
    fn get(&self) -> PyResult<blockwise::Part<'_>> {
        let (rows, kernel) = self.0.get();
        let reading = match self.2 {
            Some(((double, relative, shift, exponent, affine, noise), ref means)) => {
                let means = owned(means)?;
                Some(BlockReading { double, relative, shift, exponent, affine, noise, means })
            }
            None => None,
        };
        Ok(blockwise::Part { rows, kernel, summary: summary(self.1.clone())?, reading })
    }
}

#[pyfunction]
fn first_reading<'py>(py: Python<'py>, part: Part<'py>) -> PyResult<(Settings, Vector<'py>)> {
    Ok(from_reading(py, part.get()?.first_reading().map_err(to_python)?))
}

#[pyfunction]
fn largest_entry(py: Python<'_>, part: Part<'_>, kind: (bool, bool)) -> PyResult<f64> {
    let part = part.get()?;
    run(py, SILENT, || part.largest_entry(score(kind)))
}

#[pyfunction]
fn tile_sums<'py>(
    py: Python<'py>,
    parts: [Part<'py>; 2],
    split: Option<usize>,
) -> PyResult<([f64; 3], [Vector<'py>; 4])> {
    let parts = [parts[0].get()?, parts[1].get()?];
    let TileSums { totals, lines } = run(py, SILENT, || TileSums::of(&parts, split))?;
    Ok((totals, lines.map(|lines| lines.into_pyarray(py))))
}

#[derive(IntoPyObject)]
enum Outcome<'py> {
    Settled(f64),
    Again([(Settings, Vector<'py>); 2]),
}

/// Returns the score, or the readings for another pass.
#[pyfunction]
fn tiles_verdict<'py>(
    py: Python<'py>,
    sums: ([f64; 3], [PyReadonlyArray1<'py, f64>; 4]),
    parts: [Part<'py>; 2],
    kind: (bool, bool),
    largest: Bound<'py, PyAny>,
) -> PyResult<Outcome<'py>> {
    let (totals, [a, b, c, d]) = sums;
    let sums = TileSums { totals, lines: [owned(&a)?, owned(&b)?, owned(&c)?, owned(&d)?] };
    let mut raised = None;
    let verdict = sums.verdict(&[parts[0].get()?, parts[1].get()?], score(kind), |side| {
        largest.call1((side,)).and_then(|value| value.extract()).map_err(|error| {
            raised = Some(error);
            Error::Interrupted
        })
    });
    Ok(match raised.map_or(verdict.map_err(to_python), Err)? {
        Verdict::Settled(score) => Outcome::Settled(score),
        Verdict::Again(readings) => Outcome::Again(readings.map(|each| from_reading(py, each))),
    })
}

#[pyfunction]
fn default_rank(n: usize, fourier: bool) -> usize {
    blockwise::default_rank(n, fourier)
}

/// Returns the frequencies, flat, the phases and the centre.
#[pyfunction]
fn shared_fourier_map<'py>(
    py: Python<'py>,
    x: Samples<'py>,
    rank: usize,
    stream: (u64, u64),
) -> PyResult<[Vector<'py>; 3]> {
    let (rows, kernel) = x.get();
    let map = run(py, SILENT, || blockwise::fourier_map(rows, kernel, rank, stream))?;
    Ok([map.frequencies, map.phases, map.centre].map(|values| values.into_pyarray(py)))
}

#[pyfunction]
fn unexplained<'py>(
    py: Python<'py>,
    x: Samples<'py>,
    features: Array<'py>,
) -> PyResult<Vector<'py>> {
    let ((rows, kernel), features) = (x.get(), features.matrix("the features"));
    Ok(run(py, SILENT, || blockwise::unexplained(rows, kernel, features))?.into_pyarray(py))
}

#[pyfunction]
fn diagonal_marks(
    py: Python<'_>,
    whole: [Arrays<'_>; 3],
    pair: [Samples<'_>; 2],
) -> PyResult<[Vec<f64>; 2]> {
    let (whole, features) = (moments(whole)?, pair.each_ref().map(|side| side.get().0));
    run(py, SILENT, || blockwise::diagonal_marks(&whole, features))
}

/// A kernel of classes, their values and their sizes, and the variable's name.
#[derive(FromPyObject)]
struct Classes<'py>(Bound<'py, Kernel>, Vec<f64>, Vec<usize>, String);

impl Classes<'_> {
    fn get(self) -> PyResult<ClassCounts> {
        ClassCounts::new(&self.0.get().0, &self.1, self.2, &self.3).map_err(to_python)
    }
}

/// Returns them flat.
#[pyfunction]
fn class_features<'py>(py: Python<'py>, classes: Classes<'py>) -> PyResult<Vector<'py>> {
    Ok(classes.get()?.features().map_err(to_python)?.into_pyarray(py))
}

/// Returns the statistic, its CKA, the p-value and the estimator, unless the spectral null is invalid.
#[pyfunction]
fn spectral_test(
    py: Python<'_>,
    whole: [Arrays<'_>; 3],
    samples: [Samples<'_>; 2],
    marks: [Vec<f64>; 2],
    classes: [Option<Classes<'_>>; 2],
    unbiased: Option<bool>,
) -> PyResult<Option<([f64; 3], bool)>> {
    let (whole, [x, y]) = (moments(whole)?, samples.each_ref().map(Samples::get));
    let [of_x, of_y] = classes.map(|side| side.map(Classes::get).transpose());
    let (of_x, of_y) = (of_x?, of_y?);
    run(py, SILENT, || {
        let (x, y) = (Gram::samples(x.0, x.1)?, Gram::samples(y.0, y.1)?);
        let classes = [of_x.as_ref(), of_y.as_ref()];
        blockwise::spectral_test(&whole, [&x, &y], [&marks[0], &marks[1]], classes, unbiased)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MEDIAN_ROWS", blockwise::MEDIAN_ROWS)?;
    module.add("CENTRE_ROWS", blockwise::CENTRE_ROWS)?;
    module.add("SPECTRUM_ROWS", blockwise::SPECTRUM_ROWS)?;
    module.add("WHOLE_TEST_ROWS", blockwise::WHOLE_TEST_ROWS)?;
    module.add("EXACT_TEST_ROWS", blockwise::EXACT_TEST_ROWS)?;
    module.add("MAX_LEVELS", blockwise::MAX_LEVELS)?;
    module.add_function(wrap_pyfunction!(class_features, module)?)?;
    module.add("EXACT_RANK", blockwise::EXACT_RANK)?;
    module.add_function(wrap_pyfunction!(check_score, module)?)?;
    module.add_function(wrap_pyfunction!(spread_rows, module)?)?;
    module.add_function(wrap_pyfunction!(distinct_rows, module)?)?;
    module.add_function(wrap_pyfunction!(block_summary, module)?)?;
    module.add_function(wrap_pyfunction!(merge_summaries, module)?)?;
    module.add_function(wrap_pyfunction!(summary_about_medians, module)?)?;
    module.add_function(wrap_pyfunction!(is_constant, module)?)?;
    module.add_function(wrap_pyfunction!(co_moments, module)?)?;
    module.add_function(wrap_pyfunction!(merge_co_moments, module)?)?;
    module.add_function(wrap_pyfunction!(co_moments_score, module)?)?;
    module.add_function(wrap_pyfunction!(co_moments_norms, module)?)?;
    module.add_function(wrap_pyfunction!(first_reading, module)?)?;
    module.add_function(wrap_pyfunction!(largest_entry, module)?)?;
    module.add_function(wrap_pyfunction!(tile_sums, module)?)?;
    module.add_function(wrap_pyfunction!(tiles_verdict, module)?)?;
    module.add_function(wrap_pyfunction!(default_rank, module)?)?;
    module.add_function(wrap_pyfunction!(shared_fourier_map, module)?)?;
    module.add_function(wrap_pyfunction!(unexplained, module)?)?;
    module.add_function(wrap_pyfunction!(diagonal_marks, module)?)?;
    module.add_function(wrap_pyfunction!(spectral_test, module)?)
}
