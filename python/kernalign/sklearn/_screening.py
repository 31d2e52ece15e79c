"""Score functions for scikit-learn's univariate feature selectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._screening import hsic_screen

_Scores = tuple[NDArray[np.float64], NDArray[np.float64]]


def hsic_classif(X: Any, y: Any, *, random_state: Any = 0) -> _Scores:
    """Each column's unbiased CKA with the classes `y`, and its p-value.

    It is a `score_func` for `SelectKBest`, `SelectFdr` and their kin, and sees dependence of any
    form. `random_state` seeds the permutations of sparse columns.

    Examples:
        >>> from kernalign.sklearn import hsic_classif
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.feature_selection import SelectKBest
        >>> SelectKBest(hsic_classif, k=2).fit(*load_iris(return_X_y=True)).get_support()
        array([False, False,  True,  True])
    """
    result = hsic_screen(X, y, kernel=(None, "delta"), rng=random_state)
    return result.cka, result.pvalue


def hsic_regression(X: Any, y: Any, *, random_state: Any = 0) -> _Scores:
    """As `hsic_classif`, for a continuous `y` of one or more columns.

    Examples:
        >>> import numpy as np
        >>> from kernalign.sklearn import hsic_regression
        >>> from sklearn.feature_selection import SelectFdr
        >>> X = np.random.default_rng(0).normal(size=(200, 4))
        >>> SelectFdr(hsic_regression, alpha=0.01).fit(X, X[:, 1] ** 2).get_support()
        array([False,  True, False, False])
    """
    result = hsic_screen(X, y, kernel=(None, "rbf"), rng=random_state)
    return result.cka, result.pvalue
