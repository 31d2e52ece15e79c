"""Scores of two variables, and their error bars."""

from functools import partial

import kernalign as ka
import kernalign.sklearn
import numpy as np
import peers
from cases import one_column, sparse

from sweep.contest import Contest
from sweep.data import Draw
from sweep.kernels import KERNELS, median_products, pair_cost, peer_kernel


def cka_of_matrices(draw: Draw) -> Contest:
    n, _ = draw.shape(lambda n, d: n < 5000 and d == 1)
    k, l = (draw.held(peers.rbf(z, z, 0.1)) for z in (draw.array(n, 4), draw.array(n, 4)))

    def peer() -> float:
        a, b = np.asarray(k), np.asarray(l)
        return peers.matrix_cka(*((a, b) if a.flags.c_contiguous else (a.T, b.T)))

    return Contest(partial(ka.cka, k, l), [peer], read=2 * n * n, comparable=False)


def cka_of_samples(draw: Draw) -> Contest:
    kernel, labelled = draw.pick(*KERNELS), draw.pick("samples", "samples", "labels") == "labels"
    flat = kernel in ("linear", "cosine")
    n, d = draw.shape(
        lambda n, d: n * d * min(n, d) < 1e10 if flat else n * n * pair_cost(kernel, d) < 1e10
    )
    x, y = draw.labelled(n, d, draw.count(2, 10)) if labelled else draw.pair(n, d)

    def peer() -> float:
        a, b = np.asarray(x), np.asarray(y)
        if not flat:
            second = peers.delta if labelled else peer_kernel(kernel, b)
            return peers.tiled_cka(a, b, peer_kernel(kernel, a), second)
        rows = peers.unit_rows if kernel == "cosine" else np.asarray
        a, b = rows(a), peers.one_hot(b).astype(a.dtype) if labelled else rows(b)
        return peers.feature_cka(a, b) if d < n / 2 else peers.matrix_cka(a @ a.T, b @ b.T)

    sides = 2 - labelled
    products = n * d * sides * (min(n, sides * d) if flat else n) / 2
    products += sides * median_products(kernel, n, d, False)
    ours = partial(ka.cka, x, y, kernel=(kernel, "delta" if labelled else kernel))
    return Contest(ours, [peer], products, sides * n * d, comparable=flat or n <= 1000)


def other_scores(draw: Draw) -> Contest:
    """The peer's sums for CKA hold those of every other score."""
    score = getattr(ka, draw.pick("hsic", "kta", "alignment_stats"))
    x, y, _ = draw.table(lambda n, d: n * n * pair_cost("rbf", d) < 1e10)

    def peer() -> float:
        a, b = draw.floats(x, y)
        return peers.tiled_cka(a, b, peer_kernel("rbf", a), peer_kernel("rbf", b))

    return Contest(partial(score, x, y, kernel="rbf"), [peer], comparable=False)


def distance_correlation(draw: Draw) -> Contest:
    x, y, _ = draw.table(lambda n, d: d == 1, rows=(100, 500_000))
    a, b = (np.asarray(z, np.float64).ravel() for z in (x, y))
    rivals = [partial(one_column.dcor_score, a, b, method) for method in one_column.METHODS]
    return Contest(partial(ka.cka, x, y, kernel="distance"), rivals, comparable=False)


def cka_of_sparse_rows(draw: Draw) -> Contest:
    kernel, kind = draw.pick("linear", "cosine", "rbf"), draw.pick("tfidf", "one_hot")
    n, _ = draw.shape(lambda n, d: d == 1, rows=(100, 4000))
    x, y = (z.astype(draw.dtype) for z in sparse.pair(getattr(sparse, kind), n))
    ours = partial(ka.cka, x, y, kernel=ka.RBF(gamma=0.1) if kernel == "rbf" else kernel)
    # In float32, the peer's centring can take all the digits of so flat a kernel.
    is_exact = kernel != "rbf" or draw.dtype == "float64"
    return Contest(ours, [partial(sparse.sklearn_cka, x, y, kernel, 0.1)], comparable=is_exact)


def cka_interval(draw: Draw) -> Contest:
    kernel = draw.pick("linear", "rbf")
    flat = kernel == "linear"
    n, d = draw.shape(
        lambda n, d: n * d * min(n, d) < 5e9 if flat else n * n * pair_cost(kernel, d) < 5e9
    )
    x, y = draw.pair(n, d)

    def peer() -> float:
        a, b = draw.floats(x, y)
        if flat and d < n / 2:
            return peers.feature_stderr(a, b)
        return peers.matrix_stderr(*(peer_kernel(kernel, z)(z, z) for z in (a, b)))

    return Contest(partial(ka.cka_interval, x, y, kernel=kernel), [peer], comparable=False)


JOBS = [
    cka_of_matrices,
    cka_of_samples,
    other_scores,
    distance_correlation,
    cka_of_sparse_rows,
    cka_interval,
]
