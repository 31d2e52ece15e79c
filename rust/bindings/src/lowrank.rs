//! Nyström and Fourier factors.

use kernalign::{FourierMap, Landmarks, NystromMap, NystromOptions};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Array, filled, owned, widest};
use crate::call::{SILENT, ensure_room, run, to_python};
use crate::gram::Operand;
use crate::kernel::Kernel;

type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// The features, the landmarks, their Cholesky triangle, the error and the median.
type Nystrom<'py> = (Bound<'py, PyAny>, Vec<usize>, Floats<'py>, f64, Option<f64>);

#[derive(FromPyObject)]
enum LandmarkChoice {
    Uniform(bool),
    Given(Vec<usize>),
}

#[pyfunction]
fn nystrom_factor<'py>(
    py: Python<'py>,
    x: Operand<'py>,
    options: (Option<usize>, f64, u64),
    landmarks: LandmarkChoice,
    progress: Option<bool>,
) -> PyResult<Nystrom<'py>> {
    let (rank, tolerance, seed) = options;
    let landmarks = match landmarks {
        LandmarkChoice::Uniform(true) => Landmarks::Uniform,
        LandmarkChoice::Uniform(false) => Landmarks::Pivoted,
        LandmarkChoice::Given(rows) => Landmarks::Given(rows),
    };
    let (x, options) = (x.detach("x"), NystromOptions { rank, landmarks, tolerance, seed });
    let (map, gram) = run(py, progress, || {
        let gram = NystromMap::prepare(x.gram()?, &options)?;
        Ok((NystromMap::fit(&gram, &options)?, gram))
    })?;
    let (shape, mut error) = ((gram.n(), map.landmarks().len()), 0.0);
    let features = filled!(py, progress, shape, widest(x.matrix()), |out| map
        .write(&gram, out)
        .map(|left| error = left))?;
    let triangle = map.triangle().to_vec().into_pyarray(py);
    Ok((features, map.landmarks().to_vec(), triangle, error, gram.median_bandwidth()))
}

/// `basis` holds the landmark rows and the kernel; without it, `x` holds the kernel values.
#[pyfunction]
fn nystrom_transform<'py>(
    py: Python<'py>,
    x: Array<'py>,
    cholesky: (Vec<usize>, PyReadonlyArray1<'py, f64>),
    basis: Option<(Array<'py>, Bound<'py, Kernel>)>,
) -> PyResult<Bound<'py, PyAny>> {
    ensure_room(cholesky.1.len())?;
    let map = NystromMap::from_parts(cholesky.0, owned(&cholesky.1)?).map_err(to_python)?;
    let x = x.matrix("x");
    let basis =
        basis.as_ref().map(|(rows, kernel)| (rows.matrix("the fitted data"), &kernel.get().0));
    filled!(py, None, (x.rows(), map.landmarks().len()), x.precision(), |out| match basis {
        Some((rows, kernel)) => map.transform(x, rows, kernel, out),
        None => map.transform_precomputed(x, out),
    })
}

/// Returns the frequencies, flat, the phases and the centre; and the median.
#[pyfunction]
fn fourier_map<'py>(
    py: Python<'py>,
    x: Array<'py>,
    kernel: &Kernel,
    rank: usize,
    seed: u64,
) -> PyResult<([Floats<'py>; 3], Option<f64>)> {
    let x = x.matrix("x");
    let (map, median) = run(py, SILENT, || FourierMap::draw(x, &kernel.0, rank, seed))?;
    Ok(([map.frequencies, map.phases, map.centre].map(|values| values.into_pyarray(py)), median))
}

#[pyfunction]
fn fourier_transform<'py>(
    py: Python<'py>,
    x: Array<'py>,
    arrays: [PyReadonlyArray1<'py, f64>; 3],
    progress: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    ensure_room(arrays.iter().map(|array| array.len()).sum())?;
    let [frequencies, phases, centre] = arrays;
    let map = FourierMap {
        frequencies: owned(&frequencies)?,
        phases: owned(&phases)?,
        centre: owned(&centre)?,
    };
    let x = x.matrix("x");
    filled!(py, progress, (x.rows(), map.phases.len()), x.precision(), |out| map.write(x, out))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(nystrom_factor, module)?)?;
    module.add_function(wrap_pyfunction!(nystrom_transform, module)?)?;
    module.add_function(wrap_pyfunction!(fourier_map, module)?)?;
    module.add_function(wrap_pyfunction!(fourier_transform, module)?)
}
