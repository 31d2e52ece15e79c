"""Rows for the transformers of `kernalign.sklearn`. Draws differ, so only shapes must agree."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from kernalign.sklearn import FourierFeatures, Nystroem
from sklearn import kernel_approximation
from table import MemoryCase, SpeedCase

PAIRS = {
    "nystroem": (Nystroem, kernel_approximation.Nystroem),
    "fourier": (FourierFeatures, kernel_approximation.RBFSampler),
}


def samples(n: int, columns: int) -> tuple[Any]:
    return (np.random.default_rng(0).standard_normal((n, columns)),)


def fit_transform(kind: Any, rank: int) -> Callable[[Any], Any]:
    transformer = kind(gamma=1 / 32, n_components=rank, random_state=0)
    return lambda x: transformer.fit_transform(x).shape


SPEED = [
    SpeedCase(
        f"{name}-estimator-{n}x{columns}-rank-{rank}",
        partial(samples, n, columns),
        fit_transform(ours, rank),
        {"sklearn": fit_transform(theirs, rank)},
    )
    for name, (ours, theirs) in PAIRS.items()
    for n, columns, rank in ((150, 4, 30), (100_000, 16, 200))
]
MEMORY: list[MemoryCase] = []
