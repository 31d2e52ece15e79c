"""A kernel learnt from the labels, as a step before a kernel machine."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._errors import InsufficientDataError, InvalidInputError
from .._input import FloatArray, ensure_same_row_order, naming_columns, read
from .._kernels import Kernel, KernelLike, as_kernel
from .._matrices.pairwise import kernel_matrix
from .._search import combine_kernels
from .._search.bandwidth import tune
from ._stored import StoredEstimator
from ._validation import as_known_samples, as_samples, record_features


class AlignedKernel(
    StoredEstimator,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Learns a kernel in `fit`; `transform` gives its matrix between rows and the training rows.

    Follow it with `SVC(kernel="precomputed")` or `KernelRidge(kernel="precomputed")`.

    Args:
        kernel: An RBF, Laplacian or Matérn kernel to tune, or a list of any kernels to mix.
        per_feature: Tune one bandwidth for each column, and keep the columns that a model needs.
        use_cka: Tune by unbiased CKA; else by KTA. A mixture always uses biased CKA.
        cap_at_median: Tune no wider than the median distance. CKA ignores a kernel's scale, and
            may prefer one so nearly constant that a regularised model underfits. It may also
            prefer one too narrow for a smooth target, so a Gaussian process then checks the choice.
        target_kernel: The kernel of `y`, as in `kernalign.tune_kernel`.
        random_state: The `rng` of `kernalign.tune_kernel`.

    Attributes:
        kernel_: The tuned kernel, or the tuple of mixed ones.
        weights_: One for each mixed kernel; `[1.0]` for a tuned one.
        score_: The alignment of the learnt kernel with `y`, on the training rows.
        tuning_: The `TuningResult`, with its plot and its `gamma`; `None` for a mixture.
        X_fit_: A copy of the training rows.

    Examples:
        >>> from kernalign.sklearn import AlignedKernel
        >>> from sklearn.datasets import make_circles
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.svm import SVC
        >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
        >>> model = make_pipeline(AlignedKernel(), SVC(kernel="precomputed"))
        >>> model.fit(X[:100], y[:100]).score(X[100:], y[100:])
        1.0
    """

    def __init__(
        self,
        kernel: KernelLike | list[KernelLike] | tuple[KernelLike, ...] = "rbf",
        *,
        per_feature: bool = False,
        use_cka: bool = True,
        cap_at_median: bool = True,
        target_kernel: KernelLike | None = None,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.per_feature = per_feature
        self.use_cka = use_cka
        self.cap_at_median = cap_at_median
        self.target_kernel = target_kernel
        self.random_state = random_state

    @naming_columns
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the kernel from samples `X` and class labels or a continuous target `y`."""
        if y is None:
            raise InvalidInputError(
                "AlignedKernel requires y to be passed, but the target y is None"
            )
        ensure_same_row_order(X, y, ("X", "y"))
        X = as_samples(self, X)
        rows = read(X, "X", sparse="csr").numbers().copy()
        if rows.shape[0] == 1:
            raise InsufficientDataError("a kernel cannot be learnt from 1 sample; give more")
        kernel: Kernel | tuple[Kernel, ...]
        if isinstance(self.kernel, list | tuple):
            kernel = tuple(map(as_kernel, self.kernel))
            (weights, score), tuning = self._mix(kernel, rows, y), None
        else:
            options = self.per_feature, self.use_cka, self.target_kernel, self.random_state
            tuning = tune(X, y, as_kernel(self.kernel), *options, capped=self.cap_at_median)
            kernel, weights, score = tuning.kernel, np.ones(1), tuning.score
        record_features(self, X)
        self.kernel_, self.weights_, self.score_, self.X_fit_ = kernel, weights, score, rows
        self.tuning_ = tuning
        return self

    @naming_columns
    def transform(self, X: Any) -> FloatArray:
        """The learnt kernel between each row of `X` and each training row."""
        check_is_fitted(self)
        rows = read(as_known_samples(self, X), "X", sparse="csr").numbers()
        return self._matrix(rows, self.X_fit_)

    def fit_transform(self, X: Any, y: Any = None) -> FloatArray:
        """`fit`, and then the exactly symmetric matrix of the training rows."""
        # Allocate the n × n result once now, so that a lack of memory shows before a long fit.
        X = as_samples(self, X)
        np.empty((X.shape[0],) * 2, read(X, "X", sparse="csr").numbers().dtype)
        return self.fit(X, y)._matrix(self.X_fit_, None)

    def _mix(
        self, kernels: tuple[Kernel, ...], rows: FloatArray, y: Any
    ) -> tuple[NDArray[np.float64], float]:
        if self.per_feature or not self.use_cka:
            raise InvalidInputError(
                "a list of kernels is mixed as it is, by CKA; per_feature=True and use_cka=False "
                "need a single kernel"
            )
        mixture = combine_kernels(kernels, y, x=rows, target_kernel=self.target_kernel)
        return mixture.weights, mixture.score

    def _matrix(self, rows: FloatArray, others: FloatArray | None) -> FloatArray:
        kernels = self.kernel_ if isinstance(self.kernel_, tuple) else (self.kernel_,)

        def term(index: int) -> FloatArray:
            matrix = kernel_matrix(rows, others, kernel=kernels[index])
            if self.weights_[index] != 1:
                matrix *= self.weights_[index]
            return matrix

        first, *rest = np.flatnonzero(self.weights_).tolist()
        total = term(first)
        for index in rest:
            total += term(index)
        return total

    @property
    def _n_features_out(self) -> int:
        return int(self.X_fit_.shape[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
