//! Sufficient statistics that can be gathered in pieces and merged.

use std::fmt::Debug;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::class_scatter::ClassScatter;
use super::means::{Batch, ClassMeans, Points};
use super::scatter::Scatter;
use crate::error::{Error, Result, ensure_equal};
use crate::matrix::Matrix;
use crate::memory::ensure_fits;
use crate::scalar::Precision;
use crate::state::{State, damaged, state_of, take, take_sizes};

/// What can name a class: integers, strings, enums and so on.
pub trait Label: Ord + Hash + Clone + Debug {}

impl<L: Ord + Hash + Clone + Debug> Label for L {}

/// The weight, mean and scatter matrix of each class. A failed call changes nothing.
///
/// ```
/// use kernalign::discriminant::{ClassMoments, FitOptions, QdaModel};
/// use kernalign::Matrix;
///
/// let (mut first, mut second) = (ClassMoments::new(), ClassMoments::new());
/// first.update(Matrix::row_major(&[-1.0, 0.0, 1.0], 3, 1)?, &["a", "a", "b"], None)?;
/// second.update(Matrix::row_major(&[1.0, 2.0, 3.0], 3, 1)?, &["a", "b", "b"], None)?;
/// first.merge(&second)?;
/// let model = QdaModel::from_moments(&first, &FitOptions::default())?;
/// assert_eq!(model.means(), [0.0, 2.0]);
/// # Ok::<(), kernalign::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct ClassMoments<L = i64> {
    classes: Vec<L>,
    /// It has no columns until the first rows arrive.
    pub(super) sums: ClassScatter,
}

impl<L: Label> Default for ClassMoments<L> {
    fn default() -> Self {
        Self::new()
    }
}

impl<L: Label> ClassMoments<L> {
    /// Moments of no rows, with a scatter matrix for each class.
    pub fn new() -> Self {
        Self::empty(false)
    }

    /// Moments of no rows, with one scatter matrix for all classes: enough for LDA, but not QDA.
    pub fn pooled() -> Self {
        Self::empty(true)
    }

    pub(super) fn empty(pooled: bool) -> Self {
        let (classes, precision) = (ClassMeans::default(), Precision::Double);
        let sums =
            ClassScatter { classes, pooled, precision, is_rounded: false, scatter: Vec::new() };
        Self { classes: Vec::new(), sums }
    }

    /// Adds rows. A weight counts its row that many times; a class of no weight does not exist.
    pub fn update(&mut self, x: Matrix<'_>, y: &[L], sample_weight: Option<&[f64]>) -> Result<()> {
        if x.rows > 0 && x.cols > 0 {
            self.ensure_width(x.cols, x.name)?;
        }
        // Hardly more rows than columns are ill-conditioned by chance, and would be read twice.
        let kept_rows = x.cols + x.cols / 2;
        let (mut added, classes) =
            Self::first_pass(x, y, sample_weight, self.sums.pooled, kept_rows)?;
        if !added.classes.is_empty() {
            added.sums.restore_digits(Batch { x, classes: &classes, weights: sample_weight })?;
            *self = if self.classes.is_empty() { added } else { self.merged(&added)? };
        }
        Ok(())
    }

    /// The moments of [`ClassScatter::of`], and the class index of each row.
    pub(super) fn first_pass(
        x: Matrix<'_>,
        y: &[L],
        weights: Option<&[f64]>,
        pooled: bool,
        kept_rows: usize,
    ) -> Result<(Self, Vec<usize>)> {
        x.ensure_dense("the input of a discriminant")?;
        ensure_equal(x.rows, y.len(), || format!("y needs one label per row of {}", x.name))?;
        weights.map_or(Ok(()), |weights| check_weights(weights, x))?;
        if x.rows == 0 {
            return Ok((Self::empty(pooled), Vec::new()));
        }
        x.ensure_not_empty()?;
        ensure_fits::<usize>(y.len(), 1)?;
        let (classes, codes) = sorted_classes(y, weights);
        if classes.is_empty() {
            x.locate_non_finite()?;
            return Ok((Self::empty(pooled), codes));
        }
        let sums = ClassScatter::of(
            Batch { x, classes: &codes, weights },
            classes.len(),
            pooled,
            kept_rows,
        )?;
        Ok((Self { classes, sums }, codes))
    }

    /// Adds the rows of `other`.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        *self = self.merged(other)?;
        Ok(())
    }

    pub(super) fn merged(&self, other: &Self) -> Result<Self> {
        self.merged_with([other])
    }

    pub(super) fn merged_with<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Self> {
        let parts = [self].into_iter().chain(others).map(|part| (part, part.classes()));
        self.joined(&parts.collect::<Vec<_>>())
    }

    /// The moments of the rows of both, after giving their classes the names `ours` and `theirs`.
    pub fn merged_as<M: Label>(
        &self,
        ours: &[M],
        other: &Self,
        theirs: &[M],
    ) -> Result<ClassMoments<M>> {
        self.joined(&[(self, ours), (other, theirs)])
    }

    /// The moments of the named `parts`, of which `self` is the first.
    fn joined<M: Label>(&self, parts: &[(&Self, &[M])]) -> Result<ClassMoments<M>> {
        let pooled = self.sums.pooled;
        if !pooled && parts.iter().any(|(part, _)| part.sums.pooled) {
            return Err(Error::InvalidInput(
                "pooled moments cannot join moments that are kept by class; pool both or neither"
                    .into(),
            ));
        }
        for (part, names) in parts {
            ensure_equal(part.classes.len(), names.len(), || "each class needs a name".into())?;
        }
        let filled = || parts.iter().filter(|(_, names)| !names.is_empty());
        let Some((first, _)) = filled().next() else {
            return Ok(ClassMoments::empty(pooled));
        };
        let names: Vec<M> = filled().flat_map(|(_, names)| names.iter().cloned()).collect();
        let (classes, mut indices) = sorted_classes(&names, None);
        let mut sums = ClassScatter::zeros(classes.len(), first.n_features(), pooled)?;
        for (part, names) in filled() {
            first.ensure_width(part.n_features(), "the added data")?;
            sums = sums.add(&part.sums, indices.drain(..names.len()).as_slice())?;
        }
        sums.compact()?;
        Ok(ClassMoments { classes, sums })
    }

    fn ensure_width(&self, cols: usize, name: &str) -> Result<()> {
        let expected = if self.classes.is_empty() { cols } else { self.n_features() };
        ensure_equal(expected, cols, || format!("{name} needs as many columns as the rows before"))
    }

    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The total weight of each class: without weights, its number of rows.
    pub fn counts(&self) -> &[f64] {
        &self.sums.classes.weights
    }

    /// The class means, one after another.
    pub fn means(&self) -> &[f64] {
        &self.sums.classes.means.high
    }

    /// The number of columns; 0 before the first rows.
    pub fn n_features(&self) -> usize {
        self.sums.cols()
    }

    /// Whether one scatter matrix serves all classes.
    pub fn is_pooled(&self) -> bool {
        self.sums.pooled
    }

    /// The number of values that the scatter matrices take.
    pub fn n_values(&self) -> usize {
        self.sums.scatter.iter().map(|each| each.products.len() + each.factor.len()).sum()
    }

    /// The sums as they are held, which may show rows of the data. It is quicker than
    /// [`Self::to_state`], and is for moving moments between workers that may see the data.
    pub fn to_state_with_rows(&self) -> State {
        self.state_with(&self.sums.scatter)
    }

    /// The sums as plain arrays, without the classes or any row of the data.
    pub fn to_state(&self) -> Result<State> {
        let compacted = self.sums.scatter.iter().map(Scatter::compacted);
        Ok(self.state_with(&compacted.collect::<Result<Vec<_>>>()?))
    }

    fn state_with(&self, scatter: &[Scatter]) -> State {
        let (classes, single) =
            (self.sums.classes.clone(), self.sums.precision == Precision::Single);
        let products: Vec<&[f64]> = scatter.iter().map(|each| &each.products[..]).collect();
        let factors: Vec<&[f64]> = scatter.iter().map(|each| &each.factor[..]).collect();
        let lengths = scatter.iter().flat_map(|each| [each.products.len(), each.factor.len()]);
        state_of([
            ("sizes", vec![classes.means.cols as f64, self.sums.pooled.into(), single.into()]),
            ("weights", classes.weights),
            ("rows", classes.rows),
            ("means", classes.means.high),
            ("mean_remainders", classes.means.low),
            ("magnitudes", classes.magnitudes),
            ("scatter", products.concat()),
            ("rounded", vec![self.sums.is_rounded.into()]),
            ("factors", factors.concat()),
            ("lengths", lengths.map(|length| length as f64).collect()),
        ])
    }

    /// The inverse of [`Self::to_state`].
    pub fn from_state(classes: Vec<L>, mut state: State) -> Result<Self> {
        let [cols, pooled, single] = take_sizes(&mut state)?;
        let (count, pooled) = (classes.len(), pooled == 1);
        if !classes.is_sorted_by(|a, b| a < b) || (count == 0) != (cols == 0) {
            return Err(damaged());
        }
        let is_rounded = count > 0 && state.remove("rounded").is_none_or(|flag| flag != [0.0]);
        let scatter = take_scatter(&mut state, if pooled { count.min(1) } else { count }, cols)?;
        let mut take = |name, shape: &[usize]| take(&mut state, name, shape);
        let (high, low) =
            (take("means", &[count, cols])?, take("mean_remainders", &[count, cols])?);
        let sums = ClassScatter {
            classes: ClassMeans {
                weights: take("weights", &[count])?,
                rows: take("rows", &[count])?,
                means: Points { high, low, cols },
                magnitudes: take("magnitudes", &[cols])?,
            },
            pooled,
            precision: if single == 1 { Precision::Single } else { Precision::Double },
            is_rounded,
            scatter,
        };
        Ok(Self { classes, sums })
    }
}

/// Removes `count` scatter matrices from `state`. Format 1 has no lengths: it holds only products.
fn take_scatter(state: &mut State, count: usize, cols: usize) -> Result<Vec<Scatter>> {
    let square = cols.checked_mul(cols).ok_or_else(damaged)?;
    let lengths = state.remove("lengths").unwrap_or_else(|| [square as f64, 0.0].repeat(count));
    let stored = ["scatter", "factors"].map(|name| state.remove(name).unwrap_or_default());
    let (mut unread, mut scatter) = (stored.each_ref().map(Vec::as_slice), Vec::new());
    for pair in lengths.chunks_exact(2) {
        let [products, factor] = [0, 1].map(|part| unread[part].split_off(..pair[part] as usize));
        let (products, factor) = products.zip(factor).ok_or_else(damaged)?;
        if cols == 0 || ![0, square].contains(&products.len()) || factor.len() % cols != 0 {
            return Err(damaged());
        }
        scatter.push(Scatter { cols, products: products.into(), factor: factor.into() });
    }
    let is_whole = scatter.len() == count && unread.iter().all(|rest| rest.is_empty());
    if is_whole { Ok(scatter) } else { Err(damaged()) }
}

fn check_weights(weights: &[f64], x: Matrix<'_>) -> Result<()> {
    ensure_equal(x.rows, weights.len(), || {
        format!("sample_weight needs one weight per row of {}", x.name)
    })?;
    match weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
        None => Ok(()),
        Some(row) => Err(Error::InvalidWeight { name: x.name.into(), row, value: weights[row] }),
    }
}

/// The labels that have weight, sorted, and each row's index among them (0 if it has no weight).
fn sorted_classes<L: Label>(y: &[L], weights: Option<&[f64]>) -> (Vec<L>, Vec<usize>) {
    let has_weight = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let mut seen = FxHashMap::default();
    let mut code = |label| {
        let next = seen.len();
        *seen.entry(label).or_insert(next)
    };
    let codes = y
        .iter()
        .enumerate()
        .map(|(row, label)| if has_weight(row) { code(label) } else { usize::MAX });
    let mut codes: Vec<usize> = codes.collect();
    let mut classes: Vec<(&L, usize)> = seen.into_iter().collect();
    classes.sort_unstable();
    let mut indices = vec![0; classes.len()];
    classes.iter().enumerate().for_each(|(index, &(_, code))| indices[code] = index);
    codes.iter_mut().for_each(|code| *code = indices.get(*code).copied().unwrap_or(0));
    (classes.into_iter().map(|(label, _)| label.clone()).collect(), codes)
}
