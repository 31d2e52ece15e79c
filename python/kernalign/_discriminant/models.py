"""The fitted discriminants."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _kernalign
from .._errors import InsufficientDataError, InvalidInputError
from .._input import FloatArray, ensure_same_names, naming_columns, read
from .._stored import Stored
from .moments import ClassMoments, LabelledMoments, as_tuple
from .options import Options
from .plot import plot_classes
from .samples import LabelledRows, float_blocks, is_one_block

Shrinkage: TypeAlias = float | Literal["auto"] | None


def one_row_per_class() -> InsufficientDataError:
    return InsufficientDataError(
        "every row has a label of its own; y must hold classes, with more rows than classes"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Model(Stored):
    """What `LdaModel` and `QdaModel` share."""

    classes: NDArray[Any]
    priors: NDArray[np.float64]
    means: NDArray[np.float64]
    dropped_features: NDArray[np.intp]
    feature_names: tuple[Hashable, ...] | None
    _rule: _kernalign.Rule
    # The fields of `Options` after the priors. Format 1 did not store them.
    _options: tuple[Any, ...] | None = field(default=None, kw_only=True)

    _pooled: ClassVar[bool]

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @classmethod
    @naming_columns
    def fit(
        cls,
        x: Any,
        y: Any,
        *,
        priors: Any = None,
        shrinkage: Shrinkage = None,
        unbiased: bool = True,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to samples and their labels. `x` is read in blocks, so it may be larger than memory.

        Args:
            x: Samples, one per row.
            y: A label for each row, of any type; two classes or more.
            priors: A sequence in the order of the sorted classes, or a dict by label. They are
                scaled to sum to 1. By default, each class's share of the rows.
            shrinkage: λ from 0 to 1, or `"auto"`. A covariance Σ becomes (1 - λ)·Σ + λ·D, where D
                is the diagonal of pooled variances.
            unbiased: Divide scatter by n - C (LDA) or n꜀ - 1 (QDA). `False` divides by n or n꜀.
            sample_weight: How many times each row counts.

        Raises:
            SingularMatrixError: If a covariance has no inverse, even without redundant columns.
            InsufficientDataError: If there are too few classes or rows.
        """
        options, rows = Options(priors, shrinkage, unbiased), LabelledRows.read(x, y, sample_weight)
        return cls._fit(rows, options)[0]

    @classmethod
    def from_moments(
        cls,
        moments: ClassMoments,
        *,
        priors: Any = None,
        shrinkage: Shrinkage = None,
        unbiased: bool = True,
    ) -> Self:
        """The model that `fit` gives on all the rows behind `moments`."""
        if not isinstance(moments, ClassMoments):
            raise InvalidInputError(f"moments must be a ClassMoments, not {type(moments).__name__}")
        gathered = moments._gathered
        gathered.ensure_classes()
        return cls._of(gathered, Options(priors, shrinkage, unbiased))

    @classmethod
    def _fit(cls, rows: LabelledRows, options: Options) -> tuple[Self, LabelledMoments]:
        if rows.weights is None and 1 < len(rows.classes) == len(rows.codes):
            # Refused here, since the moments of so many classes could fill the memory.
            raise one_row_per_class()
        if not is_one_block(rows.x):
            moments = LabelledMoments.of(rows, cls._pooled)
            return cls._of(moments, options), moments
        classes, names = rows.weighted_classes(), as_tuple(rows.x.names)
        data = rows.x.numbers(), rows.x.name, rows.codes, rows.weights
        core, values = _kernalign.Moments.fit(*data, cls._pooled, options.for_core(classes, names))
        moments = LabelledMoments(core, classes, names)
        return cls._from_values(values, moments.classes, moments.feature_names, options), moments

    @classmethod
    def _of(cls, moments: LabelledMoments, options: Options) -> Self:
        core, classes, names = moments
        values = core.solve(options.for_core(classes, names), cls._pooled)
        return cls._from_values(values, classes, names, options)

    @classmethod
    def _from_values(
        cls, values: dict[str, Any], classes: NDArray[Any], names: Any, options: Options
    ) -> Self:
        values["means"] = values["means"].reshape(len(classes), -1)
        values["dropped_features"] = np.array(values["dropped_features"], np.intp)
        if cls._pooled:
            values["coef"] = values["coef"].reshape(values["means"].shape)
            values["shrinkage"] = values["shrinkage"].item()
        own = (
            options.shrinkage,
            bool(options.unbiased),
            options.toward_identity,
            options.if_singular,
        )
        return cls(classes.copy(), feature_names=names, _options=own, **values)

    @property
    def dropped_names(self) -> tuple[Hashable, ...] | None:
        """The names of the `dropped_features`, if it was fitted on a frame."""
        names = self.feature_names
        return None if names is None else tuple(names[col] for col in self.dropped_features)

    def predict(self, x: Any) -> NDArray[Any]:
        """The most probable class of each row. Ties go to the first."""
        return self.classes.take(self._by_blocks(x, self._rule.classify).view(np.intp))

    def predict_row(self, row: Any) -> Any:
        """The most probable class of one row, with little overhead for a NumPy vector of floats."""
        code = self._rule.classify_row(row) if type(row) is np.ndarray else None
        if code is None:
            code = self._classify_one(row)
        return self.classes[code]

    def predict_proba(self, x: Any) -> FloatArray:
        """The probability of each class, in the order of `classes`, for each row."""
        return self._by_blocks(x, self._rule.evaluate, "probabilities")

    def predict_log_proba(self, x: Any) -> FloatArray:
        """The log-probabilities. They are finite however far a row lies, unless a prior is 0."""
        return self._by_blocks(x, self._rule.evaluate, "log_probabilities")

    @naming_columns
    def loo_proba(
        self, x: Any, y: Any, *, sample_weight: Any = None, progress: bool | None = None
    ) -> FloatArray:
        """The probabilities of each training row under the model of all the other rows.

        The priors stay as they are, and all else is as if fitted again. Without shrinkage that has
        a closed form, and costs about two fits. With shrinkage it takes one solve for each row.

        Args:
            x: The samples of the fit, in any order.
            y: Their labels.
            sample_weight: Their weights, if the fit had any. A row leaves with its whole weight.
            progress: As in `cka`.

        Raises:
            InvalidInputError: If the rows do not give this model.
            SingularMatrixError: If a covariance has no inverse without one of the rows.

        Examples:
            >>> import kernalign as ka
            >>> x, y = [-1, 0, 1, 1, 2, 3], ["a", "a", "a", "b", "b", "b"]
            >>> ka.LdaModel.fit(x, y).loo_proba(x, y)[:, 0].round(2).tolist()
            [0.98, 0.82, 0.32, 0.68, 0.18, 0.02]
        """
        rows = LabelledRows.read(x, y, sample_weight, is_batch=True)
        ensure_same_names(self.feature_names, rows.x.names, "x")
        if rows.weighted_classes().tolist() != self.classes.tolist():
            raise InvalidInputError("y must hold the labels of the fit, but has other classes")
        values = rows.x.numbers()

        def leave_out(*own: Any) -> FloatArray:
            options = Options(self.priors, *own).for_core(self.classes, self.feature_names)
            data = values, rows.codes, rows.weights
            flat = self._rule.loo_proba(*data, self._pooled, options, progress)
            return flat.reshape(len(values), -1).astype(values.dtype, copy=False)

        if self._options is not None:
            return leave_out(*self._options)
        if np.any(vars(self)["shrinkage"]):
            raise InvalidInputError(
                "this model was stored in format 1, which does not say how its shrinkage was "
                "chosen; fit it again"
            )
        try:
            return leave_out(None, True)
        except InvalidInputError:
            return leave_out(None, False)

    @naming_columns
    def _by_blocks(self, x: Any, work: Callable[..., NDArray[Any]], *how: str) -> NDArray[Any]:
        """`work(values, name, *how)` of each block of the rows of `x`, concatenated."""
        table = read(x, "x")
        ensure_same_names(self.feature_names, table.names, "x")
        parts = [work(values, name, *how) for _, values, name in float_blocks(table)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @naming_columns
    def _classify_one(self, row: Any) -> int:
        return int(self._rule.classify(self._as_one_row(row), "row")[0])

    def _as_one_row(self, row: Any) -> FloatArray:
        table = read([row] if np.isscalar(row) else row, "row")
        if table.is_vector:
            # A row of a pandas frame has the column names as its index.
            names = row.index.tolist() if hasattr(row, "iloc") else None
            if names != list(range(table.shape[0])):
                ensure_same_names(self.feature_names, names, "row")
            return table.numbers().T
        if table.shape[0] > 1:
            raise InvalidInputError(f"row holds {table.shape[0]} rows; for several, use predict")
        ensure_same_names(self.feature_names, table.names, "row")
        return table.numbers()

    def __repr__(self) -> str:
        classes = np.array2string(self.classes, separator=", ", threshold=10)
        dropped = f", dropped={len(self.dropped_features)}" if len(self.dropped_features) else ""
        return f"{type(self).__name__}(classes={classes}, features={self.means.shape[1]}{dropped})"

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"_rule": self._rule.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state | {"_rule": _kernalign.Rule(state["_rule"])})
        self.__post_init__()


@dataclass(frozen=True, eq=False, repr=False)
class LdaModel(Model):
    """Linear discriminant analysis: Gaussian classes that share one covariance Σ.

    Make one with `fit` or `from_moments`. It is immutable, and its arrays are float64.

    Attributes:
        classes: The labels, sorted.
        priors: π of each class.
        means: μ of each class, one per row.
        dropped_features: The positions of the columns that are not used, since they are constant
            or combinations of others. `dropped_names` has their names.
        feature_names: The column names, if it was fitted on a frame.
        shrinkage: The λ that was used.
        coef: Σ⁻¹μ of each class, one per row; 0 for a dropped column.
        intercept: -½ μᵀΣ⁻¹μ + ln π of each class.
        explained_variance_ratio: The share of the variance between classes along each axis.

    Examples:
        >>> import kernalign as ka
        >>> model = ka.LdaModel.fit([-1, 0, 1, 1, 2, 3], ["a", "a", "a", "b", "b", "b"])
        >>> model.predict([0.9, 1.1]).tolist()
        ['a', 'b']
        >>> model.predict_proba([2.0]).round(3).tolist()
        [[0.119, 0.881]]
        >>> model.transform([0.0, 3.0]).tolist()
        [[-1.0], [2.0]]
    """

    shrinkage: float
    coef: NDArray[np.float64]
    intercept: NDArray[np.float64]
    explained_variance_ratio: NDArray[np.float64]

    _pooled: ClassVar[bool] = True

    @property
    def scalings(self) -> NDArray[np.float64]:
        """The discriminant axes as columns: `transform(x)` is `(x - priors @ means) @ scalings`."""
        return self._rule.state()["axes"].reshape(-1, self.means.shape[1]).T

    def transform(self, x: Any) -> FloatArray:
        """The discriminant coordinates: min(C - 1, columns kept) of them, the strongest first.

        Within classes they are uncorrelated with variance 1, and under the priors their mean is 0.
        """
        return self._by_blocks(x, self._rule.evaluate, "coordinates")

    def plot(self, x: Any, y: Any, ax: Any = None) -> Any:
        """Draw rows on the first two discriminant axes, in a colour for each label.

        With one axis, as for two classes, it draws a histogram of each.

        Args:
            x: Samples, of the fit or new ones.
            y: Their labels.
            ax: The matplotlib axes to draw on; by default those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> import kernalign as ka
            >>> from matplotlib.figure import Figure
            >>> x, y = [-1, 0, 1, 1, 2, 3], ["a", "a", "a", "b", "b", "b"]
            >>> ka.LdaModel.fit(x, y).plot(x, y, Figure().subplots()).get_xlabel()
            'LD1'
        """
        rows, shares = LabelledRows.read(x, y, None, is_batch=True), self.explained_variance_ratio
        if not shares.any():
            raise InvalidInputError("the class means do not differ, so there is no axis to plot")
        return plot_classes(ax, self.transform(x), shares, rows.classes, rows.codes)


@dataclass(frozen=True, eq=False, repr=False)
class QdaModel(Model):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance.

    Make one with `fit` or `from_moments`. It is immutable, and its arrays are float64. Without
    shrinkage, each class needs more rows than there are independent columns.

    Attributes:
        classes: The labels, sorted.
        priors: π of each class.
        means: μ of each class, one per row.
        dropped_features: The positions of the columns that are not used, since they are constant
            or combinations of others. `dropped_names` has their names.
        feature_names: The column names, if it was fitted on a frame.
        shrinkage: The λ that was used for each class.
        log_det: ln|Σ| of each class, over the columns that are used.

    Examples:
        >>> import kernalign as ka
        >>> model = ka.QdaModel.fit([-1, 0, 1, -9, 0, 9], ["near"] * 3 + ["wide"] * 3)
        >>> model.predict([0.5, -4.0]).tolist()
        ['near', 'wide']
        >>> model.log_det.round(3).tolist()
        [0.0, 4.394]
    """

    shrinkage: NDArray[np.float64]
    log_det: NDArray[np.float64]

    _pooled: ClassVar[bool] = False
