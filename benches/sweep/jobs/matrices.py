"""Kernel matrices and their factors."""

from functools import partial

import independence_peers as tests
import kernalign as ka
import kernalign.sklearn
import numpy as np
import peers
from cases import approximations
from peers import Array
from sklearn import kernel_approximation

from sweep.contest import Contest
from sweep.data import Draw
from sweep.kernels import KERNELS, gamma_of, median_products, pair_cost, peer_kernel


def kernel_matrix(draw: Draw) -> Contest:
    kernel, is_square = draw.pick(*KERNELS), draw.pick("xx", "xx", "xy") == "xx"
    n, d = draw.shape(lambda n, d: n * n * pair_cost(kernel, d) < 5e9)
    x, y = draw.pair(n, d)

    def peer() -> Array:
        a = np.asarray(x)
        b = a if is_square else np.asarray(y)
        return peer_kernel(kernel, b)(a, b)

    ours = partial(ka.kernel_matrix, x, None if is_square else y, kernel=kernel)
    products = n * n * d / (1 + is_square) + median_products(kernel, n, d, not is_square)
    return Contest(ours, [peer], products, n * d, n * n, comparable=n <= 1000)


def median_bandwidth(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: n <= 1000)
    x = draw.samples(n, d)
    peer = [lambda: peers.sampled_median(np.asarray(x))]
    return Contest(partial(ka.median_bandwidth, x), peer, n * n * d / 2, n * d)


def stored_matrix(draw: Draw) -> Contest:
    step = draw.pick("kta", "kta", "center", "norm", "nystrom")
    n, _ = draw.shape(lambda n, d: n < 5000 and d == 1, rows=(50, 10**6))
    x, labels = draw.labelled(n, 4, 3)
    k = draw.held(peers.rbf(a := np.asarray(x), a, 0.1))
    matrix, flat = ka.KernelMatrix(k), np.asarray(k).ravel("K")
    factor = partial(ka.nystrom_factor, k, kernel="precomputed", rank=50, rng=0)
    ours, peer = {
        "kta": (partial(ka.kta, k, labels), lambda: peers.label_kta(np.asarray(k), labels)),
        "center": (matrix.center, lambda: peers.centred(np.asarray(k))),
        "norm": (matrix.frobenius_norm_sq, lambda: flat @ flat),
        "nystrom": (factor, lambda: tests.nystrom_of_matrix(np.asarray(k), 50)),
    }[step]
    written = n * n * (step == "center")
    return Contest(ours, [peer], read=n * n, written=written, comparable=step != "nystrom")


def factor(draw: Draw) -> Contest:
    method, interface = draw.pick("nystrom", "fourier"), draw.pick("function", "estimator")
    rank = draw.pick(20, 100, 400)
    n, d = draw.shape(lambda n, d: rank <= n and n * rank * (d + rank + 300) < 2e10)
    x = draw.samples(n, d)
    function, estimator, theirs = {
        "nystrom": (ka.nystrom_factor, kernalign.sklearn.Nystroem, kernel_approximation.Nystroem),
        "fourier": (
            ka.rff_features,
            kernalign.sklearn.FourierFeatures,
            kernel_approximation.RBFSampler,
        ),
    }[method]
    ours = partial(function, x, rank=rank, rng=0)
    if interface == "estimator":
        ours = partial(estimator(n_components=rank, random_state=0).fit_transform, x)
    rivals = [lambda: theirs(gamma=gamma_of(np.asarray(x)), n_components=rank).fit_transform(x)]
    if method == "nystrom" and interface == "function":
        rivals.append(lambda: tests.nystrom(a := np.asarray(x), gamma_of(a), rank))
    products = n * rank * (d + rank / 2 * (method == "nystrom")) + median_products(
        "rbf", n, d, True
    )
    return Contest(ours, rivals, products, n * d, n * rank, comparable=False)


def new_rows(draw: Draw) -> Contest:
    """A batch of any size, down to one row, against rows or a map that are already there."""
    step, m = draw.pick("kernel", "transposed-kernel", "nystrom", "fourier"), draw.count(1, 300)
    draw.words.append(f"{m}-new")
    if step.endswith("kernel"):
        kernel = draw.pick("rbf", "rbf", "laplacian", "linear", "cosine")
        n, d = draw.shape(lambda n, d: n * m * pair_cost(kernel, d) < 5e9)
        x, y = (draw.samples(m, d), draw.samples(n, d))[:: 1 if step == "kernel" else -1]
        ours, theirs = {
            "rbf": (ka.RBF(gamma=1 / d), partial(peers.rbf, gamma=1 / d)),
            "laplacian": (ka.Laplacian(d), partial(peers.laplacian, bandwidth=d)),
            "linear": (kernel, lambda a, b: a @ b.T),
            "cosine": (kernel, lambda a, b: peers.unit_rows(a) @ peers.unit_rows(b).T),
        }[kernel]
        peer = [lambda: theirs(np.asarray(x), np.asarray(y))]
        return Contest(partial(ka.kernel_matrix, x, y, kernel=ours), peer, n * m * d, n * d, n * m)
    rank, d = draw.shape(lambda n, d: n * d < 2e6, rows=(20, 1000))
    x, new = draw.samples(2 * rank, d), draw.samples(m, d)
    ours, theirs = (
        partial(kind(gamma=1 / d, n_components=rank, random_state=0).fit(x).transform, new)
        for kind in approximations.PAIRS["nystroem" if step == "nystrom" else step]
    )
    return Contest(ours, [theirs], m * rank * d, rank * d, comparable=False)


JOBS = [kernel_matrix, median_bandwidth, stored_matrix, factor, new_rows]
