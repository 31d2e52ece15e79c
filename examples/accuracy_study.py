"""How well does a kernel chosen by alignment classify? Prints the tables of the guide.

Run it as ``python examples/accuracy_study.py [C]``, where C is the SVM's, by default 1.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import kernalign as ka
import numpy as np
from kernalign.sklearn import AlignedKernel
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

SPLITS = 10
MAX_ROWS = 600
# The bandwidths of the grid search and of the mixture, in medians.
GRID = 2.0 ** np.arange(-4, 3)
MIXED = 2.0 ** np.arange(-3, 1)


def data_sets() -> Iterator[tuple[str, tuple[Any, Any]]]:
    rng = np.random.default_rng(1)
    board, noise = rng.uniform(0, 4, (600, 2)), rng.normal(size=(600, 10))
    yield "iris", datasets.load_iris(return_X_y=True)
    yield "wine", datasets.load_wine(return_X_y=True)
    yield "breast cancer", datasets.load_breast_cancer(return_X_y=True)
    yield "digits", datasets.load_digits(return_X_y=True)
    yield "moons", datasets.make_moons(600, noise=0.2, random_state=1)
    yield "circles", datasets.make_circles(600, noise=0.15, factor=0.5, random_state=1)
    yield "checkerboard", (board, np.floor(board).sum(axis=1) % 2)
    yield "XOR in 10 columns", (noise, noise[:, 0] * noise[:, 1] > 0)
    yield "blobs", datasets.make_blobs(600, 10, centers=2, cluster_std=10, random_state=1)
    yield "Hastie 10.2", datasets.make_hastie_10_2(600, random_state=1)
    yield (
        "3 classes",
        datasets.make_classification(600, n_informative=6, n_classes=3, random_state=1),
    )
    yield (
        "85:15",
        datasets.make_classification(600, n_informative=4, weights=[0.85], random_state=2),
    )


def fitted_model(method: str, x: Any, y: Any, c: float) -> Any:
    if method == "median":
        return SVC(C=c, gamma=0.5 / ka.median_bandwidth(x) ** 2).fit(x, y)
    if method == "grid search":
        gammas = 0.5 / (GRID * ka.median_bandwidth(x)) ** 2
        return GridSearchCV(SVC(C=c), {"gamma": gammas}, cv=5).fit(x, y)
    if method == "mixture":
        step = AlignedKernel([ka.RBF(sigma) for sigma in MIXED * ka.median_bandwidth(x)])
    else:
        step = AlignedKernel(
            use_cka=method != "KTA",
            cap_at_median=method not in ("KTA", "CKA"),
            per_feature=method == "per column",
        )
    return make_pipeline(step, SVC(C=c, kernel="precomputed")).fit(x, y)


METHODS = ("median", "KTA", "CKA", "default", "per column", "mixture", "grid search")


def trial(x: Any, y: Any, c: float, splits: int = SPLITS) -> Any:
    """The mean held-out accuracy of each method, and its mean seconds to choose and fit."""
    results = []
    for train, test in StratifiedShuffleSplit(splits, test_size=0.4, random_state=0).split(x, y):
        scaled = StandardScaler().fit(x[train]).transform(x)
        for method in METHODS:
            start = time.perf_counter()
            model = fitted_model(method, scaled[train], y[train], c)
            seconds = time.perf_counter() - start
            results.append((model.score(scaled[test], y[test]), seconds))
    return np.reshape(results, (splits, len(METHODS), 2)).mean(axis=0).T


def print_row(name: str, values: Any, layout: str = "") -> None:
    print("|", " | ".join([name, *(format(value, layout) for value in values)]), "|", flush=True)


def main(c: float) -> None:
    print_row("data", METHODS)
    print("|---|" + "--:|" * len(METHODS))
    trials = []
    for name, (x, y) in data_sets():
        trials.append(trial(x[:MAX_ROWS], y[:MAX_ROWS], c))
        print_row(name, trials[-1][0], ".3f")
    accuracy, seconds = np.swapaxes(trials, 0, 1)
    print_row("**mean**", accuracy.mean(axis=0), ".3f")
    print_row("**worst against the median**", (accuracy - accuracy[:, :1]).min(axis=0), "+.3f")
    print_row("**mean time to fit, ms**", 1000 * seconds.mean(axis=0), ".1f")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
