"""Choosing and mixing kernels."""

from functools import partial

import kernalign as ka
import kernalign.sklearn
import numpy as np
import peers
from cases import search
from peers import Array

from sweep.contest import Contest
from sweep.data import Draw


def tune_kernel(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: n * n * (d + 2000) < 1e10)
    x, y = draw.labelled(n, d, 3)
    peer = [lambda: search.shared_grid(np.asarray(x), y)]
    return Contest(partial(ka.tune_kernel, x, y), peer, n * n * d / 2, comparable=False)


def combine_kernels(draw: Draw) -> Contest:
    count = draw.pick(2, 5, 12)
    n, _ = draw.shape(lambda n, d: count * n * n < 3e7 and d == 1)
    x, y = draw.labelled(n, 5, 3)
    a = np.asarray(x)
    kernels = np.array([peers.rbf(a, a, float(gamma)) for gamma in np.geomspace(0.01, 1, count)])
    return Contest(
        lambda: ka.combine_kernels(kernels, y).score,
        [partial(search.best_mixture, kernels, y)],
        read=kernels.size,
        comparable=False,
    )


def grid_search(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: n * n * (d + 300) < 2e9)
    x, y = draw.labelled(n, d, 3)
    a = np.asarray(x) / np.sqrt(d, dtype=draw.dtype)
    peer = [partial(search.numpy_grid, a, y)]
    products = len(search.GAMMAS) * n * n * d / 2
    return Contest(partial(search.our_grid, a, y), peer, products, comparable=False)


def tune_each_column(draw: Draw) -> Contest:
    x, _, y = draw.table(lambda n, d: 1 < d <= 50, rows=(100, 1200))
    a = np.asarray(x, np.float64)
    peer = partial(search.lbfgs, a[:, a.std(axis=0) > 0], y)
    return Contest(partial(ka.tune_kernel, x, y, per_feature=True), [peer], comparable=False)


def aligned_kernel(draw: Draw) -> Contest:
    x, _, y = draw.table(lambda n, d: n * n * (d + 2000) < 1e10)

    def peer() -> Array:
        (a,) = draw.floats(x)
        search.shared_grid(a, y)
        return peers.rbf(a, a, 1.0)

    ours = partial(kernalign.sklearn.AlignedKernel().fit_transform, x, y)
    return Contest(ours, [peer], comparable=False)


def gradient_ascent(draw: Draw) -> Contest:
    """Both sides call the same function for a matrix, as often as we do."""
    n, d = draw.shape(lambda n, d: d <= 50, rows=(50, 1000))
    x, y = draw.labelled(n, d, 3)
    a, tried = np.asarray(x), []

    def matrix(params: Array) -> Array:
        return peers.rbf(a, a, abs(float(params[0])))

    def peer() -> list[float]:
        target = peers.delta(y, y).astype(a.dtype)
        return [peers.matrix_cka(matrix(params), target) for params in tried]

    ascend = partial(ka.gradient_ascent_alignment, target=y, initial_params=[0.5 / d])
    ascend(lambda params: tried.append(params.copy()) or matrix(params))
    return Contest(partial(ascend, matrix), [peer], comparable=False)


JOBS = [
    tune_kernel,
    combine_kernels,
    grid_search,
    tune_each_column,
    aligned_kernel,
    gradient_ascent,
]
