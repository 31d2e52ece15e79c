"""Comparisons of two samples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import kernalign as ka
import kernalign.sklearn
import numpy as np
import peers
from cases import (
    adaptive,
    samples,
)

from sweep.contest import Contest
from sweep.data import Draw
from sweep.kernels import gamma_of, pair_cost, peer_kernel


def two_samples(draw: Draw, fits: Callable[[int, int], bool]) -> tuple[Any, Any]:
    """The first class of a table, and the others."""
    x, _, labels = draw.table(fits, rows=(50, 8000))
    return x[labels == 0], x[labels != 0]


def mmd(draw: Draw) -> Contest:
    x, y = two_samples(draw, lambda n, d: n * n * pair_cost("rbf", d) < 2e10)

    def peer() -> float:
        a, b = draw.floats(x, y)
        return peers.tiled_mmd(a, b, peer_kernel("rbf", np.concatenate([a, b])))

    return Contest(partial(ka.mmd, x, y), [peer], comparable=False)


def mmd_test(draw: Draw) -> Contest:
    kernel = draw.pick(None, None, "adaptive")
    rungs = adaptive.MULTIPLES if kernel else (1,)
    x, y = two_samples(draw, lambda n, d: len(rungs) * n * n * (d + 1000) < 3e10)

    def peer() -> list[float]:
        a, b = draw.floats(x, y)
        gamma = gamma_of(np.concatenate([a, b]))
        return [samples.one_product(a, b, gamma / multiple**2) for multiple in rungs]

    return Contest(partial(ka.mmd_test, x, y, kernel=kernel, rng=0), [peer], comparable=False)


JOBS = [mmd, mmd_test]
