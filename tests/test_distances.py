"""Matrices of distances."""

import kernalign as ka
import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import pairwise_distances
from support import assert_close, close, dependent_samples, each_dtype

X, Y = dependent_samples(80, 4, 1)
LABELS = Y[:, 0] > 0


@each_dtype
@pytest.mark.parametrize(
    "layout", [np.asarray, squareform, lambda d: np.asfortranarray(squareform(d))]
)
@pytest.mark.parametrize(
    ("kernel", "metric"),
    [
        ("rbf", "euclidean"),
        (ka.RBF(gamma=0.3), "euclidean"),
        (ka.Matern(1.5), "euclidean"),
        ("laplacian", "cityblock"),
    ],
)
def test_a_profile_of_distances_is_the_kernel_of_the_points(kernel, metric, layout, dtype):
    k = np.asarray(ka.KernelMatrix.from_distances(layout(pdist(X, metric).astype(dtype)), kernel))
    assert k.dtype == dtype
    assert_close(k, ka.kernel_matrix(X, kernel=kernel), dtype)


@pytest.mark.parametrize(("kernel", "power"), [("distance", 1), ("linear", 2)])
@pytest.mark.parametrize("null", ["auto", "spectral"])
def test_halved_distances_test_as_the_points_do(kernel, power, null, rng):
    k, labels = ka.KernelMatrix.from_distances(pdist(X), kernel), rng.permutation(LABELS)
    assert_close(np.asarray(k), -(squareform(pdist(X)) ** power) / 2)
    ours = ka.hsic_test(k, labels, null=null, rng=0)
    points = ka.hsic_test(X, labels, kernel=(kernel, None), null=null, rng=0)
    assert (ours.null, ours.statistic) == (points.null, close(points.statistic))
    assert ours.pvalue == pytest.approx(points.pvalue, abs=0.02)


@pytest.mark.parametrize(
    "d",
    [
        squareform(pdist(X)),
        1 - np.corrcoef(X),
        squareform(pdist(X)) + 2e-3 * np.eye(80),
        pairwise_distances(X.astype("float32"), X.astype("float32"), "cosine"),
    ],
    ids=["exact", "rounded", "root of rounding", "float32"],
)
def test_distances_are_refused_as_a_kernel_matrix(d):
    for call in (
        lambda: ka.cka(d, LABELS),
        lambda: ka.kta(LABELS, d.tolist()),
        lambda: ka.hsic_test(d, LABELS),
        lambda: ka.hsic_test(d, LABELS, kernel=("precomputed", None)),
        lambda: ka.hsic_screen(X, d, kernel=(None, "precomputed")),
        lambda: ka.cka_matrix([d], kernel="precomputed"),
    ):
        with pytest.raises(ka.InvalidInputError, match="from_distances"):
            call()
    assert ka.cka(ka.KernelMatrix(d), LABELS) < 0
    assert ka.hsic_test(ka.KernelMatrix.from_distances(d), LABELS, rng=0).pvalue == 0.001


def test_kernels_with_zeros_on_the_diagonal_are_not_distances():
    assert ka.hsic(np.zeros((80, 80)), LABELS) == 0
    assert ka.cka(-squareform(pdist(X)), LABELS) > 0
    assert ka.cka(np.outer(*[np.r_[0, LABELS[1:]]] * 2) * 1.0, LABELS) > 0.9


@pytest.mark.parametrize(
    ("d", "kernel", "message"),
    [
        (np.ones(4), "distance", r"n\(n - 1\)/2"),
        (np.ones((3, 4)), "distance", "square"),
        (np.ones((3, 3)), "distance", r"entry \[0, 0\] is 1.0"),
        ([1, -1, 1], "distance", "never negative"),
        ([[0, 1], [2, 0]], "distance", "not symmetric"),
        ([1, np.nan, 1], "distance", "NaN"),
        ([1e200] * 3, "linear", "overflow"),
        ([1, 1, 1], "cosine", "distances take"),
        ([1, 1, 1], ka.RBF([1, 2]), "one bandwidth"),
    ],
)
def test_refusals(d, kernel, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.KernelMatrix.from_distances(d, kernel)
