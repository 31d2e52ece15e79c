"""Rows for kernel discriminant analysis: a fit, and predictions for 2,000 new rows.

Different models cannot agree digit for digit, so each must reach an accuracy within 0.02 of the one
that a default SVC has on those rows.
"""

from functools import partial
from typing import Any

from kernalign.sklearn import KernelDiscriminantAnalysis
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from table import MemoryCase, SpeedCase

NEW_ROWS = 2000


def table(n: int, columns: int, classes: int) -> tuple[Any, ...]:
    x, y = make_classification(
        n + NEW_ROWS, columns, n_informative=6, n_classes=classes, random_state=0
    )
    return x[:n], y[:n], x[n:], y[n:]


def tuned_svc() -> GridSearchCV:
    """It too chooses a bandwidth and a penalty, from about as small a grid as can serve."""
    steps = Pipeline([("scale", StandardScaler()), ("svc", SVC())])
    return GridSearchCV(steps, {"svc__gamma": [0.01, 0.1, 1], "svc__C": [1, 10]}, cv=3)


def accuracy(kind: Any, x: Any, y: Any, new_x: Any, new_y: Any) -> float:
    return float(kind().fit(x, y).score(new_x, new_y))


def case(n: int, columns: int, classes: int, of_svc: float, target: float | None) -> SpeedCase:
    return SpeedCase(
        f"kda-{n}x{columns}-{classes}-classes",
        partial(table, n, columns, classes),
        lambda *data: accuracy(KernelDiscriminantAnalysis, *data) > of_svc - 0.02,
        {"sklearn SVC": lambda *data: accuracy(SVC, *data) > of_svc - 0.02},
        target,
        slow_peers=True,
    )


SPEED = [
    case(50_000, 20, 3, 0.925, 20),
    case(12_000, 50, 2, 0.8985, None),
    case(1000, 10, 2, 0.9105, None),
]

MEMORY = [
    MemoryCase(
        "memory-kda-1000000x20",
        "import kernalign.sklearn\nx = rng.standard_normal((1_000_000, 20))",
        "ka.sklearn.KernelDiscriminantAnalysis().fit(x, x[:, 0] * x[:, 1] > 0)",
    )
]
