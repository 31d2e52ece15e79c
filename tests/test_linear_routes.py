"""The linear kernel beside outliers and against one column, checked in exact arithmetic."""

import math
from fractions import Fraction
from functools import partial

import kernalign as ka
import numpy as np
import pytest
from kernalign._kernalign import explain
from scipy import sparse
from support import close, dependent_samples, takes

N = 400
X, Y = dependent_samples(N, 4, 2)


def fractions(values):
    return np.vectorize(Fraction, otypes=[object])(values.astype(float))


def exact_unbiased(x, y):
    """The inner product of the two U-centred linear kernel matrices, over n(n - 3)."""
    x, y = fractions(x), fractions(y)
    n, (k, l) = len(x), ((each * each).sum(axis=1) for each in (x, y))
    k_rows, l_rows = x @ x.sum(axis=0) - k, y @ y.sum(axis=0) - l
    entries, totals = ((x.T @ y) ** 2).sum() - k @ l, k_rows.sum() * l_rows.sum()
    return (entries - 2 * (k_rows @ l_rows) / (n - 2) + totals / (n - 1) / (n - 2)) / n / (n - 3)


def exact_cka(x, y):
    xy, xx, yy = (exact_unbiased(*pair) for pair in [(x, y), (x, x), (y, y)])
    return np.sign(float(xy)) * np.sqrt(float(xy**2 / (xx * yy)))


def with_cells(samples, cells):
    samples = samples.copy()
    for place, value in cells.items():
        samples[place] = value
    return samples


OUTLIERS = {
    "one cell": ({(5, 1): 1e9}, {}),
    "the first row": ({0: -1e12}, {}),
    "a fill value": ({7: 9.97e36}, {}),
    "one in each column": ({(row, row): 1e8 for row in range(4)}, {}),
    "of three sizes": ({3: 1e7, 4: 1e14, 9: 1e21}, {}),
    "the same row on both sides": ({5: 1e9}, {5: 1e10}),
    "another row on each side": ({5: 1e9}, {6: 1e10}),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("case", OUTLIERS)
@takes("Outliers")
def test_outliers_cost_unbiased_scores_no_digits(case, dtype):
    x, y = (with_cells(*each).astype(dtype) for each in zip((X, Y), OUTLIERS[case], strict=True))
    xy, xx, yy = (float(exact_unbiased(*pair)) for pair in [(x, y), (x, x), (y, y)])
    options = {"kernel": "linear", "unbiased": True}
    assert ka.cka(x, y, **options) == pytest.approx(xy / np.sqrt(xx * yy), abs=1e-12)
    assert ka.hsic(x, y, **options) == pytest.approx(xy, abs=1e-12 * np.sqrt(xx * yy))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("case", OUTLIERS)
def test_outliers_cost_an_interval_no_digits(case, dtype):
    x, y = (with_cells(*each).astype(dtype) for each in zip((X, Y), OUTLIERS[case], strict=True))
    found, routes = explain(partial(ka.cka_interval, x, y, kernel="linear"))
    assert ("Outliers" in routes, "Tiles" in routes) == (True, False)
    # A float32 operand without an outlier keeps its own precision.
    tolerance = 1e-11 if dtype == "float64" else 1e-5
    assert found.estimate == pytest.approx(exact_cka(x, y), abs=tolerance)
    rows = [20, 0, 3, 4, 5, 6, 7, 9]
    without = np.array([exact_cka(np.delete(x, row, 0), np.delete(y, row, 0)) for row in rows])
    changes = (found.influence[rows] - found.influence[20]) / (N - 1)
    np.testing.assert_allclose(changes, without[0] - without, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("y", "kernel"),
    [
        (Y[:, 0] > 0, "delta"),
        (Y[:, :1].clip(-1, 1).round() + 1, "auto"),
        (Y, "cosine"),
        (Y[:, 0], ka.RBF(1.0)),
        (Y[:, 0], "distance"),
        (Y, ka.RBF(1.0)),
    ],
    ids=["classes", "ranks", "cosine", "lattice", "sorted", "tiles"],
)
def test_an_interval_beside_an_outlier_takes_any_partner(y, kernel):
    x, y = with_cells(np.tile(X, (8, 1)), {5: 1e9}), np.concatenate([y] * 8)
    call = partial(ka.cka_interval, x, y, kernel=("linear", kernel))
    (found, routes), (expected, _) = explain(call), explain(call, ["Outliers"])
    assert "Outliers" in routes or y.shape[1:] == (2,)
    np.testing.assert_allclose(found.influence, expected.influence, rtol=0, atol=1e-7)
    l = np.asarray(
        ka.kernel_matrix(y, kernel=kernel) if y.dtype != bool else 1.0 * (y == y[:, None])
    )
    kept = np.arange(len(x)) != 5
    without = ka.cka(x[kept] @ x[kept].T, l[np.ix_(kept, kept)], unbiased=True)
    assert found.influence[5] / (len(x) - 1) == pytest.approx(found.estimate - without, abs=1e-3)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@takes("Outliers")
def test_counts_with_a_heavy_tail_in_every_column(form, rng):
    x = rng.zipf(1.2, (N, 12)) - 1.0
    y = x[:, :3] * rng.integers(1, 3, (N, 3))
    expected = pytest.approx(exact_cka(x, y), abs=1e-11)
    assert ka.cka(form(x), y, kernel="linear", unbiased=True) == expected
    assert ka.cka_interval(form(x), y, kernel="linear").estimate == expected


@pytest.mark.parametrize("sizes", [(1500, 500), (900, 600, 500)])
def test_samples_beside_an_outlier_are_compared_without_tiles(sizes, rng):
    pooled = with_cells(rng.normal(size=(2000, 3)), {5: 1e9, (1700, 1): -1e8})
    samples = np.split(pooled, np.cumsum(sizes)[:-1])
    options = {"kernel": "linear", "unbiased": True, "n_permutations": 19, "rng": 0}
    call = partial(ka.mmd_test, *samples, **options)
    (found, routes), (expected, _) = explain(call), explain(call, ["Outliers"])
    assert ("Outliers" in routes, "Tiles" in routes) == (True, False)
    assert found.pvalue == expected.pvalue
    if len(sizes) == 2:
        scale = np.abs(expected.witness).max()
        np.testing.assert_allclose(found.witness, expected.witness, rtol=0, atol=1e-12 * scale)
    x, y = fractions(samples[0]), fractions(samples[1])
    within = sum(
        (z.sum(axis=0) @ z.sum(axis=0) - (z * z).sum()) / len(z) / (len(z) - 1) for z in (x, y)
    )
    exact = float(within - 2 * x.sum(axis=0) @ y.sum(axis=0) / len(x) / len(y))
    assert np.asarray(found.pairwise)[0, 1] == close(exact, rel=1e-10)
    assert ka.mmd(*samples[:2], kernel="linear") == close(exact, rel=1e-10)


@pytest.mark.parametrize(
    ("y", "kernel"),
    [(with_cells(Y, {6: 1e10}), "linear"), (Y[:, 0] > 0, "delta"), (Y, "cosine"), (Y[:, 0], "rbf")],
    ids=["outlier", "classes", "cosine", "rbf"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_permutations_beside_an_outlier_are_those_of_the_whole_matrices(y, kernel, order):
    x, y = with_cells(np.tile(X, (5, 1)), {5: 1e9}), np.concatenate([y, *[y[7:]] * 5])[: 5 * N]
    options = {"kernel": ("linear", kernel)[::order], "n_permutations": 49, "rng": 0}
    call = partial(ka.hsic_test, *(x, y)[::order], **options)
    (result, routes), (expected, _) = explain(call), explain(call, ["Outliers"])
    assert "Outliers" in routes
    assert "Tiles" not in routes
    scale = np.abs(expected.null_distribution).max()
    np.testing.assert_allclose(
        result.null_distribution, expected.null_distribution, rtol=0, atol=1e-8 * scale
    )
    assert result.pvalue == expected.pvalue


@pytest.mark.parametrize("shape", [(N, 1), (N, 3), (N, 1100), (2, 5), (70_000, 9)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@takes("OneRead")
def test_hsic_against_one_column_is_its_squared_covariances(shape, order, dtype, rng):
    offset = 1e9 if dtype == "float64" else 100
    x = np.asarray(rng.normal(size=shape) + offset, dtype, order=order)
    y = x[:, 0] + rng.normal(size=len(x))
    centred_x, centred_y = (
        each - each.mean(axis=0) for each in (x - np.float64(offset), y - offset)
    )
    expected = ((centred_y @ centred_x / len(x)) ** 2).sum()
    assert ka.hsic(x, y, kernel="linear") == close(expected, rel=1e-11)
    assert ka.hsic(y, x, kernel="linear") == close(expected, rel=1e-11)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_read_still_finds_a_bad_cell_whose_weight_is_zero(value):
    y = np.r_[0.0, 0.0, np.resize([1.0, -1.0], N - 2)]
    with pytest.raises(ka.InvalidInputError, match="row 1"):
        ka.hsic(with_cells(X, {(1, 2): value}), y, kernel="linear")


@pytest.mark.parametrize("cells", [{}, {3: 1e4}, {3: 1e9}], ids=["plain", "far row", "outlier"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_unbiased_hsic_of_many_columns_against_a_few(cells, dtype, rng):
    x, y = with_cells(rng.normal(size=(N, 40)), cells).astype(dtype), Y
    value, routes = explain(partial(ka.hsic, x, y, kernel="linear", unbiased=True))
    assert "SkippedNorm" in routes
    assert value == close(float(exact_unbiased(x, y)), rel=1e-9)


@pytest.mark.parametrize("case", [*OUTLIERS, "none"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_unbiased_hsic_against_one_column_needs_no_split(case, order, dtype):
    cells = OUTLIERS.get(case, ({}, {}))
    x, y = (with_cells(*each).astype(dtype, order) for each in zip((X, Y), cells, strict=True))
    for a, b in [(x, y[:, :1]), (x[:-3, 1:2], y[:-3])]:
        value, routes = explain(partial(ka.hsic, a, b, kernel="linear", unbiased=True))
        scale = np.sqrt(float(exact_unbiased(a, a) * exact_unbiased(b, b)))
        assert routes == {"OneRead"}
        assert value == pytest.approx(float(exact_unbiased(a, b)), abs=1e-13 * scale)


@pytest.mark.parametrize("shape", [(4, 5), (N, 1100), (70_001, 9)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("unbiased", [False, True])
def test_one_read_agrees_with_factors(shape, order, unbiased, rng):
    x = np.asarray(rng.normal(size=shape) + 1e6, order=order)
    for y in np.sort(rng.normal(size=len(x))) + 1e6, np.resize(["a", "b", "b"], len(x)):
        call = partial(ka.hsic, x, y, kernel="linear", unbiased=unbiased)
        (value, routes), (expected, _) = explain(call), explain(call, ["OneRead"])
        assert "OneRead" in routes
        assert value == close(expected, rel=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("cells", [{}, {3: 1e9}], ids=["plain", "outlier"])
@takes("SharedProduct")
def test_narrow_layers_share_one_product(cells, unbiased, dtype, rng):
    widths = [1, 3, 20, 7, 1, 2] * 9
    layers = [(X[:, :1] + rng.normal(5, 1, (N, width))).astype(dtype) for width in widths]
    layers[1] = with_cells(layers[1], cells)
    layers[4] = np.asfortranarray(layers[3])
    tolerance = 1e-12 if dtype == "float64" else 1e-5
    whole = ka.cka_matrix(layers, unbiased=unbiased).values
    doubles = [layer.astype(float) for layer in layers]
    for i in 1, 2, 53:
        alone = [ka.cka(doubles[i], layer, kernel="linear", unbiased=unbiased) for layer in doubles]
        np.testing.assert_allclose(whole[i], alone, rtol=0, atol=tolerance)
    across = ka.cka_matrix(layers[:20], layers[20:], unbiased=unbiased).values
    np.testing.assert_allclose(across, whole[:20, 20:], rtol=0, atol=tolerance)


@pytest.mark.parametrize("n", [1, 37, 700])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@takes("StoredSquares")
def test_the_norm_of_a_stored_matrix_is_summed_in_float64(n, dtype, rng):
    k = rng.normal(3, 1, (n + 2, n + 2)).astype(dtype)
    for part in k, k.T, k[:n, :n]:
        expected = math.fsum((part.astype(float) ** 2).ravel())
        assert ka.KernelMatrix(part).frobenius_norm_sq() == close(expected, rel=1e-14)
