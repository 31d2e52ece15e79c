//! Class moments, and the models fitted from them. Classes are numbers here; Python holds the labels.

use kernalign::Estimator;
use kernalign::discriminant::{ClassMoments, Discriminant, FitOptions, LdaModel, Model, QdaModel};
use kernalign::discriminant::{LinearTerms, QuadraticTerms, Quantity, Shrinkage};
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Array, Arrays, NewArrays, filled, to_arrays, to_state};
use crate::call::{SILENT, ensure_room, run};
use crate::errors::to_python;
use crate::labels::Labels;

type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// The first row of each class.
#[pyfunction]
fn first_rows(labels: &Labels) -> Vec<usize> {
    labels.0.first_rows()
}

/// The attributes of Python's `CoreOptions`.
#[derive(FromPyObject)]
struct Options {
    priors: Option<Vec<f64>>,
    /// The amount of shrinkage, or `None` to choose it from the data.
    shrinkage: Option<f64>,
    toward_identity: bool,
    if_singular: bool,
    unbiased: bool,
    class_names: Vec<String>,
    column_names: Option<Vec<String>>,
}

impl Options {
    fn get<'a>(&'a self, weights: Option<&'a [f64]>) -> FitOptions<'a> {
        let fixed = if self.toward_identity { Shrinkage::Identity } else { Shrinkage::Fixed };
        let chosen = if self.if_singular { Shrinkage::IfSingular } else { Shrinkage::Auto };
        let mut options = FitOptions::default();
        options.priors = self.priors.as_deref();
        options.shrinkage = self.shrinkage.map_or(chosen, fixed);
        options.estimator = if self.unbiased { Estimator::Unbiased } else { Estimator::Biased };
        options.sample_weight = weights;
        options.class_names = Some(&self.class_names);
        options.column_names = self.column_names.as_deref();
        options
    }
}

/// The moments of some rows. They never change: merging makes new ones.
#[pyclass(frozen, module = "kernalign._kernalign")]
struct Moments(ClassMoments);

fn empty_moments(pooled: bool) -> ClassMoments {
    if pooled { ClassMoments::pooled() } else { ClassMoments::new() }
}

#[pymethods]
impl Moments {
    #[new]
    fn new(pooled: bool) -> Self {
        Self(empty_moments(pooled))
    }

    #[staticmethod]
    fn of(
        py: Python<'_>,
        x: Array<'_>,
        name: &str,
        y: PyReadonlyArray1<'_, i64>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        pooled: bool,
    ) -> PyResult<Self> {
        let (x, y, mut moments) = (x.matrix(name), y.as_slice()?, empty_moments(pooled));
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        run(py, SILENT, || moments.update(x, y, weights))?;
        Ok(Self(moments))
    }

    /// The moments of the rows and the fields of their model, which is LDA if `pooled`.
    #[staticmethod]
    fn fit<'py>(
        py: Python<'py>,
        x: Array<'_>,
        name: &str,
        y: PyReadonlyArray1<'_, i64>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        pooled: bool,
        options: Options,
    ) -> PyResult<(Self, Bound<'py, PyDict>)> {
        let (x, y) = (x.matrix(name), y.as_slice()?);
        let options = options.get(weights.as_ref().map(|weights| weights.as_slice()).transpose()?);
        if pooled {
            let (model, moments) = run(py, SILENT, || LdaModel::fit_with_moments(x, y, &options))?;
            return Ok((Self(moments), lda_fields(py, &model)?));
        }
        let (model, moments) = run(py, SILENT, || QdaModel::fit_with_moments(x, y, &options))?;
        Ok((Self(moments), qda_fields(py, &model)?))
    }

    fn merged(
        &self,
        py: Python<'_>,
        ours: Vec<i64>,
        other: &Self,
        theirs: Vec<i64>,
    ) -> PyResult<Self> {
        run(py, SILENT, || self.0.merged_as(&ours, &other.0, &theirs)).map(Self)
    }

    #[getter]
    fn classes(&self) -> &[i64] {
        self.0.classes()
    }

    #[getter]
    fn pooled(&self) -> bool {
        self.0.is_pooled()
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.n_features()
    }

    fn counts<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, self.0.counts())
    }

    fn means<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, self.0.means())
    }

    #[getter]
    fn n_values(&self) -> usize {
        self.0.n_values()
    }

    fn state<'py>(&self, py: Python<'py>, with_rows: bool) -> PyResult<NewArrays<'py>> {
        ensure_room(2 * (self.0.means().len() + self.0.n_values()))?;
        let state = || if with_rows { Ok(self.0.to_state_with_rows()) } else { self.0.to_state() };
        Ok(to_arrays(py, run(py, SILENT, state)?))
    }

    #[staticmethod]
    fn from_state(classes: i64, state: Arrays<'_>) -> PyResult<Self> {
        ClassMoments::from_state((0..classes).collect(), to_state(state)?)
            .map(Self)
            .map_err(to_python)
    }

    /// The fields of a model, which is LDA if `pooled`.
    fn solve<'py>(
        &self,
        py: Python<'py>,
        options: Options,
        pooled: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let options = options.get(None);
        match pooled {
            true => lda_fields(py, &run(py, SILENT, || LdaModel::from_moments(&self.0, &options))?),
            false => {
                qda_fields(py, &run(py, SILENT, || QdaModel::from_moments(&self.0, &options))?)
            }
        }
    }

    fn covariances<'py>(
        &self,
        py: Python<'py>,
        options: Options,
        pooled: bool,
    ) -> PyResult<Vector<'py>> {
        let covariances = if pooled { LdaModel::covariances } else { QdaModel::covariances };
        Ok(PyArray1::from_vec(py, run(py, SILENT, || covariances(&self.0, &options.get(None)))?))
    }
}

/// The leave-one-out error, the ridge and the total variance.
#[pyfunction]
fn best_ridge(
    py: Python<'_>,
    features: Array<'_>,
    codes: PyReadonlyArray1<'_, i64>,
    ridges: Vec<f64>,
) -> PyResult<(f64, f64, f64)> {
    let (features, codes) = (features.matrix("the features"), codes.as_slice()?);
    let found = run(py, SILENT, || {
        let labels = kernalign::Labels::from_integers(codes)?;
        kernalign::discriminant::choose_ridge(features, &labels, &ridges)
    })?;
    Ok((found.error, found.ridge, found.variance))
}

#[pyclass(module = "kernalign._kernalign")]
struct TemperedLda(kernalign::discriminant::TemperedLda);

#[pymethods]
impl TemperedLda {
    #[new]
    fn new(shrinkage: f64, variance: f64) -> PyResult<Self> {
        kernalign::discriminant::TemperedLda::new(shrinkage, variance).map(Self).map_err(to_python)
    }

    fn update(
        &mut self,
        py: Python<'_>,
        features: Array<'_>,
        y: PyReadonlyArray1<'_, i64>,
    ) -> PyResult<()> {
        let (features, y) = (features.matrix("the features"), y.as_slice()?);
        run(py, SILENT, || self.0.update(features, y))
    }

    /// The fields of the model, and its temperature.
    fn finish<'py>(
        &self,
        py: Python<'py>,
        sample: Array<'_>,
        y: PyReadonlyArray1<'_, i64>,
        priors: Option<Vec<f64>>,
    ) -> PyResult<(Bound<'py, PyDict>, f64)> {
        let (sample, y) = (sample.matrix("the features"), y.as_slice()?);
        let (model, temperature) = run(py, SILENT, || self.0.finish(sample, y, priors.as_deref()))?;
        Ok((lda_fields(py, &model)?, temperature))
    }
}

fn lda_fields<'py>(py: Python<'py>, model: &LdaModel) -> PyResult<Bound<'py, PyDict>> {
    let ratio = ("explained_variance_ratio", model.explained_variance_ratio());
    fields(py, model, &[("coef", model.coef()), ("intercept", model.intercept()), ratio])
}

fn qda_fields<'py>(py: Python<'py>, model: &QdaModel) -> PyResult<Bound<'py, PyDict>> {
    fields(py, model, &[("log_det", model.log_det())])
}

/// The fields of a Python model by name: those of every model, and the `own` ones of its kind.
fn fields<'py>(
    py: Python<'py>,
    model: &Model<impl Discriminant, i64>,
    own: &[(&str, &[f64])],
) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    let shared =
        [("priors", model.priors()), ("means", model.means()), ("shrinkage", model.shrinkage())];
    for (name, values) in shared.iter().chain(own) {
        fields.set_item(name, PyArray1::from_slice(py, values))?;
    }
    fields.set_item("dropped_features", model.dropped_features())?;
    fields.set_item("_rule", Rule(model.rule().clone()))?;
    Ok(fields)
}

#[pyclass(frozen, module = "kernalign._kernalign")]
struct Rule(kernalign::discriminant::Rule);

#[pymethods]
impl Rule {
    #[new]
    fn new(state: Arrays<'_>) -> PyResult<Self> {
        kernalign::discriminant::Rule::from_state(to_state(state)?).map(Self).map_err(to_python)
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<NewArrays<'py>> {
        ensure_room(2 * self.0.n_weights())?;
        Ok(to_arrays(py, self.0.to_state()))
    }

    fn classify<'py>(
        &self,
        py: Python<'py>,
        x: Array<'_>,
        name: &str,
    ) -> PyResult<Bound<'py, PyArray1<usize>>> {
        let x = x.matrix(name);
        ensure_room(x.rows())?;
        let mut indices = vec![0; x.rows()];
        run(py, SILENT, || self.0.classify(x, &mut indices))?;
        Ok(PyArray1::from_vec(py, indices))
    }

    /// The index of the row's class; `None` unless `row` is a contiguous vector of floats. Keeps the
    /// GIL, since releasing it takes longer than classifying a row.
    fn classify_row(&self, row: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        match self.classify_vector::<f64>(row) {
            None => self.classify_vector::<f32>(row),
            index => index,
        }
        .transpose()
        .map_err(to_python)
    }

    /// The leave-one-out probabilities of the rows of its fit, which was LDA if `pooled`.
    #[expect(clippy::too_many_arguments, reason = "those of a fit, and the progress bar")]
    fn loo_proba<'py>(
        &self,
        py: Python<'py>,
        x: Array<'_>,
        y: PyReadonlyArray1<'_, i64>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        pooled: bool,
        options: Options,
        progress: Option<bool>,
    ) -> PyResult<Vector<'py>> {
        let (x, y) = (x.matrix("x"), y.as_slice()?);
        let options = options.get(weights.as_ref().map(|weights| weights.as_slice()).transpose()?);
        let probabilities = run(py, progress, || match pooled {
            true => self.0.loo_proba::<LinearTerms, _>(x, y, &options),
            false => self.0.loo_proba::<QuadraticTerms, _>(x, y, &options),
        })?;
        Ok(PyArray1::from_vec(py, probabilities))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        x: Array<'_>,
        name: &str,
        quantity: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let quantity = match quantity {
            "probabilities" => Quantity::Probabilities,
            "log_probabilities" => Quantity::LogProbabilities,
            "scores" => Quantity::Scores,
            "coordinates" => Quantity::Coordinates,
            other => return Err(PyValueError::new_err(format!("unknown quantity {other:?}"))),
        };
        let x = x.matrix(name);
        self.0.check_shape(x).map_err(to_python)?;
        filled!(py, SILENT, (x.rows(), self.0.width(quantity)), x.precision(), |out| {
            self.0.evaluate_into(x, quantity, out)
        })
    }
}

impl Rule {
    fn classify_vector<T: numpy::Element + kernalign::Real>(
        &self,
        row: &Bound<'_, PyAny>,
    ) -> Option<kernalign::Result<usize>> {
        let row = row.cast::<PyArray1<T>>().ok().filter(|row| row.data().is_aligned())?;
        let row = row.try_readonly().ok()?;
        Some(self.0.classify_row(row.as_slice().ok()?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Moments>()?;
    module.add_class::<Rule>()?;
    module.add_class::<TemperedLda>()?;
    module.add_function(wrap_pyfunction!(best_ridge, module)?)?;
    module.add_function(wrap_pyfunction!(first_rows, module)?)
}
