"""Kernel discriminant analysis: LDA on Nyström features, gathered block by block."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from .. import _kernalign
from .._discriminant import LdaModel
from .._discriminant.models import one_row_per_class
from .._discriminant.options import Options, priors_in_order
from .._discriminant.samples import float_blocks
from .._errors import InsufficientDataError, InvalidInputError, NumericalError
from .._factors.factor import KernelFactor, nystrom_factor
from .._input import Table, ensure_same_names, naming_columns, read
from .._kernels import RBF, Auto, Kernel, KernelLike, Laplacian, Matern, as_kernel
from .._operands import resolve_kernel
from .._parameters import seed_from
from .._search.bandwidth import tune
from ._stored import StoredEstimator
from ._validation import (
    as_known_samples,
    as_labelled_rows,
    as_samples,
    as_sklearn_logs,
    converting_columns,
    record_features,
)

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]

# The landmarks, the bandwidth and the shrinkage are chosen on a sample of about this many rows.
SAMPLE_ROWS = 2000
# Bandwidths are compared at this rank. They halve until the features leave out more than this
# share of the kernel, or the error is this many times the least so far.
TRIAL_RANK = 160
MAX_HALVINGS = 8
MAX_LEFT_OUT = 0.6
CLEARLY_WORSE = 1.03
# A bandwidth per column is tried too, within these limits. It is tuned on about this many rows.
MIN_TUNED_ROWS = 1500
MAX_TUNED_COLUMNS = 200
TUNED_ROWS = 1000
# Features stop once they leave out no more than this share of the kernel.
TOLERANCE = 1e-6
# As shares of the features' total variance.
RIDGES = np.logspace(0, -7, 15).tolist()
LEAST_RIDGE = 1e-9
# The most features that are held at once: 32 MB.
BLOCK_ENTRIES = 1 << 22


class KernelDiscriminantAnalysis(
    StoredEstimator,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClassifierMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """LDA in the feature space of a kernel: a classifier with curved boundaries, and a transformer.

    Its time is linear in the rows, and it holds the features of only one block of rows at a time.

    Args:
        kernel: A kernel or its name. If an RBF, Laplacian or Matérn kernel has no bandwidth, the
            one with the least leave-one-out error is chosen, for the columns as they are, with
            each on its own scale, or for many rows with each weighted by its use.
        n_components: How many coordinates `transform` gives; by default all, which is one fewer
            than there are classes.
        shrinkage: λ from 0 to 1, or `"auto"` for the least leave-one-out error. The features'
            covariance Σ becomes (1 - λ)·Σ + λ·v·I, where v is the sum of their variances.
        rank: The most Nyström features. More can follow a finer boundary, in time that grows with
            the square of their number.
        priors: A sequence in the order of `classes_`, or a dict by label.
        random_state: Seeds the sample of rows and the landmarks. `None` stands for a fixed seed.

    Attributes:
        classes_: The labels, sorted.
        kernel_: The kernel, with its bandwidth in numbers.
        shrinkage_: The λ that was used.
        temperature_: What LDA's log-probabilities are divided by, so that they suit
            held-out rows.
        rank_: The number of features.

    Examples:
        >>> from sklearn.datasets import make_circles
        >>> X, y = make_circles(400, noise=0.05, factor=0.5, random_state=0)
        >>> kda = KernelDiscriminantAnalysis().fit(X[:200], y[:200])
        >>> kda.score(X[200:], y[200:]), kda.transform(X).shape
        (1.0, (400, 1))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [str, Kernel],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both")],
        "rank": [Interval(Integral, 1, None, closed="left")],
        "priors": ["array-like", dict, None],
        "random_state": ["random_state", np.random.Generator],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        n_components: int | None = None,
        shrinkage: float | str = "auto",
        *,
        rank: int = 500,
        priors: Any = None,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.rank = rank
        self.priors = priors
        self.random_state = random_state

    @converting_columns
    @naming_columns
    def fit(self, X: Any, y: Any) -> Self:
        """Fit to the samples `X` and labels `y`."""
        self._validate_params()
        kernel, X = as_kernel(self.kernel), as_samples(self, X)
        rows = as_labelled_rows(self, X, y)
        table, classes, codes = rows.x, rows.classes, rows.codes
        ensure_same_names(kernel.feature_names, table.names, "X")
        self._check_classes(len(classes), len(codes))
        priors = None if self.priors is None else priors_in_order(self.priors, classes)

        rng = np.random.default_rng(seed_from(self.random_state or 0))
        chosen = _sample_of_each_class(codes, max(SAMPLE_ROWS, 4 * self.rank), rng)
        sample = _Sample(_take(table, chosen), codes[chosen], int(rng.integers(2**63)))
        if (sample.rows == sample.rows[0]).all():
            raise NumericalError(
                f"all {len(chosen)} sampled rows of X are equal, so there is nothing to learn "
                "from; check the data"
            )
        if isinstance(kernel, RBF | Laplacian | Matern) and kernel._uses_median:
            kernel = sample.best_bandwidth(kernel, min(self.rank, TRIAL_RANK))
        factor = sample.factor(kernel, self.rank)
        shrinkage, variance = self._shrinkage(factor, sample.codes, len(codes))

        others = np.ones(len(codes), bool)
        others[chosen] = False
        lda = _kernalign.TemperedLda(shrinkage, variance)
        for indices, features in _feature_blocks(factor, table, others):
            lda.update(features, codes[indices])
        fields, temperature = lda.finish(factor.features, sample.codes, priors)
        options = Options(priors, shrinkage, unbiased=False)
        model = LdaModel._from_values(fields, np.arange(len(classes)), None, options)

        record_features(self, X)
        self.classes_, self._model, self.shrinkage_ = classes, model, shrinkage
        self.temperature_ = temperature
        self.kernel_, self.rank_ = as_kernel(factor.kernel)._with_names(table.names), factor.rank
        self._factor = replace(factor, features=np.empty((0, factor.rank)))
        return self

    def _check_classes(self, classes: int, rows: int) -> None:
        if classes == 1:
            raise InsufficientDataError("y has only one class; a classifier needs two or more")
        if classes == rows:
            raise one_row_per_class()
        if (self.n_components or 0) >= classes:
            raise InvalidInputError(
                f"n_components cannot be larger than n_classes - 1, which is {classes - 1}"
            )

    def _shrinkage(self, factor: KernelFactor, codes: Codes, rows: int) -> tuple[float, float]:
        """λ and v for all `rows`, from the factor of a sample."""
        _, ridge, variance = _kernalign.best_ridge(factor.features, codes, RIDGES)
        if not isinstance(self.shrinkage, str):
            return float(self.shrinkage), variance
        # A ridge stands for a prior belief, whose weight does not grow with the rows.
        ridge = max(ridge * len(codes) / rows, LEAST_RIDGE)
        return ridge / (1 + ridge), variance

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row. Ties go to the first."""
        places = self._evaluate(X, LdaModel.predict)
        return self.classes_.take(places)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, for each row."""
        return np.exp(self._log_proba(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of the probabilities."""
        return as_sklearn_logs(self._log_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """The log-probabilities; for two classes, the second's log-odds."""
        logs = self._log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def _log_proba(self, X: Any) -> Floats:
        def tempered(model: LdaModel, features: Floats) -> Any:
            return log_softmax(model.predict_log_proba(features) / self.temperature_, axis=1)

        return self._evaluate(X, tempered)

    def transform(self, X: Any) -> Floats:
        """The discriminant coordinates of each row, the strongest first."""
        return self._evaluate(X, lambda model, x: model.transform(x)[:, : self._n_features_out])

    @converting_columns
    @naming_columns
    def _evaluate(self, X: Any, method: Callable[[LdaModel, Any], NDArray[Any]]) -> NDArray[Any]:
        if "_model" not in vars(self):
            check_is_fitted(self)
        blocks = _feature_blocks(self._factor, read(as_known_samples(self, X), "X"))
        return np.concatenate([method(self._model, features) for _, features in blocks])

    @property
    def _n_features_out(self) -> int:
        return len(self._model.explained_variance_ratio[: self.n_components])


class _Sample(NamedTuple):
    """The rows on which the kernel is chosen, their classes, and the seed of the landmarks."""

    rows: Floats
    codes: Codes
    seed: int

    def factor(self, kernel: Kernel, rank: int) -> KernelFactor:
        options: dict[str, Any] = {"tol": TOLERANCE, "rng": self.seed, "progress": False}
        return nystrom_factor(self.rows, kernel=kernel, rank=rank, **options)

    def best_bandwidth(self, kernel: Kernel, rank: int) -> Kernel:
        """The kernel at the best of the median, its half and so on, in the best units."""
        bandwidth: float | Floats
        least, bandwidth = self._best_halving(kernel, rank)
        for scales, margin in self._other_units(kernel):
            error, multiple = self._replace(rows=self.rows / scales)._best_halving(kernel, rank)
            if margin * error < least:
                least, bandwidth = error, multiple * scales
        return kernel._with_bandwidth(bandwidth)

    def _other_units(self, kernel: Kernel) -> Iterator[tuple[Floats, float]]:
        """Scales of the columns, each with the factor by which it must lower the error."""
        rows, columns = self.rows.shape
        if columns == 1:
            return
        scales = np.array(vars(resolve_kernel(Auto(), self.rows, "X"))["bandwidth"])
        if scales.max() / 2 > scales.min():
            yield scales, 1.0
        # Few features can stand for many rows only if they are not spent on idle columns.
        if rows >= MIN_TUNED_ROWS and columns <= MAX_TUNED_COLUMNS:
            some = np.argsort(self.codes, kind="stable")[:: round(rows / TUNED_ROWS)]
            with suppress(NumericalError):  # These rows may be all alike.
                x, y = self.rows[some], self.codes[some]
                tuned = tune(x, y, kernel, True, True, "delta", 0, capped=True, progress=False)
                yield np.array(vars(tuned.kernel)["bandwidth"]), CLEARLY_WORSE

    def _best_halving(self, kernel: Kernel, rank: int) -> tuple[float, float]:
        best = np.inf, np.nan
        for _ in range(MAX_HALVINGS + 1):
            factor = self.factor(kernel, rank)
            bandwidth = vars(factor.kernel)["bandwidth"]
            error = _kernalign.best_ridge(factor.features, self.codes, RIDGES)[0]
            best = min(best, (error, bandwidth))
            if error > CLEARLY_WORSE * best[0] or (factor.error or 0) > MAX_LEFT_OUT:
                break
            kernel = kernel._with_bandwidth(bandwidth / 2)
        return best


def _sample_of_each_class(codes: Codes, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Ascending indices of about `size` rows, among which even a rare class has a few."""
    counts = np.bincount(codes)
    least = max(size / (8 * len(counts)), 2)
    chances = np.maximum(size / len(codes), least / counts)
    drawn = rng.random(len(codes)) < chances[codes]
    drawn[np.unique(codes, return_index=True)[1]] = True
    return np.flatnonzero(drawn)


def _checked_blocks(table: Table) -> Iterator[tuple[int, NDArray[Any]]]:
    """The table as blocks of finite floats, each with the index of its first row."""
    for block, values, name in float_blocks(table):
        _kernalign.check_finite(values, name)
        yield block.start or 0, values


def _take(table: Table, rows: NDArray[np.intp]) -> Floats:
    parts = [
        values[rows[(start <= rows) & (rows < start + len(values))] - start]
        for start, values in _checked_blocks(table)
    ]
    return np.concatenate(parts, dtype=np.float64)


def _feature_blocks(
    factor: KernelFactor, table: Table, wanted: NDArray[np.bool_] | None = None
) -> Iterator[tuple[NDArray[np.intp], Any]]:
    """The indices and the features of the `wanted` rows, by default all, a block at a time."""
    step = max(BLOCK_ENTRIES // max(factor.rank, table.shape[1]), 1)
    for start, values in _checked_blocks(table):
        for first in range(0, len(values), step):
            rows = np.arange(first, min(first + step, len(values)))
            rows = rows if wanted is None else rows[wanted[start + rows]]
            if len(rows):
                # A small ridge magnifies the features' last digits, so they are always float64.
                yield start + rows, factor.transform(np.asarray(values[rows], np.float64))
