"""One column under the Distance or Laplacian kernel: a sort gives the answer of the tiles."""

from functools import partial

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from support import assert_scores_match, close, routes_of, takes

N = 900
RNG = np.random.default_rng(0)
X, NOISE, OTHER = RNG.normal(size=(3, N))
Y = X**2 + NOISE
ROWS = np.arange(N)
SCORES = {
    "cka": ka.cka,
    "unbiased cka": partial(ka.cka, unbiased=True),
    "hsic": ka.hsic,
    "unbiased hsic": partial(ka.hsic, unbiased=True),
    "kta": ka.kta,
}

COLUMNS = {
    "normal": X,
    "ties": X.round(),
    "two values": np.where(X > 0.3, 0.1, 0.7),
    "sparse": np.where(X > 2.3, X, 0.0),
    "signed zeros": np.where(np.abs(X) > 1, X, 0.0 * X),
    "offset": X + 1e13,
    "outlier": np.where(ROWS == 7, 1e5, X),
    "outliers on both sides": np.select([ROWS == 7, ROWS == 8], [1e5, -3e4], X),
    "heavy tails": X / OTHER,
    "many scales": np.exp(4 * X),
    "far clusters": X + 1e9 * (NOISE > 1),
    "tiny": X * 1e-200,
    "huge": X * 1e150,
    "descending": np.sort(X)[::-1],
}
PARTNERS = {
    "distance": (Y, "distance"),
    "laplacian": (Y, "laplacian"),
    "narrow laplacian": (Y, ka.Laplacian(0.003)),
    "tied laplacian": (Y.round(), ka.Laplacian(0.03)),
    "two classes": (Y > 1, "delta"),
    "one large class": (np.digitize(Y, [6, 7]), "delta"),
    "small classes": (np.argsort(np.argsort(X)) // 3, "delta"),
    "balanced classes": (np.digitize(Y, [0, 1, 7]), ka.Delta(balanced=True)),
    "balanced with a large class": (np.digitize(Y, [6, 7]), ka.Delta(balanced=True)),
    "linear": (Y + 1e6, "linear"),
    "six linear columns": (np.c_[X, Y, NOISE, OTHER, X * Y, X**3], "linear"),
    "cosine": (np.c_[X, Y, NOISE], "cosine"),
}


def assert_sorted_as_tiles(x, y, kernel, rel=1e-11):
    for name, score in SCORES.items():
        call = partial(score, x, y, kernel=kernel)
        (value, routes), (expected, others) = explain(call), explain(call, ["Sorted"])
        assert ("Sorted" in routes, "Tiles" in routes, "Sorted" in others) == (True, False, False)
        # Errors are relative to the norms, not to a score that may be near 0.
        unit = 1.0
        if "hsic" in name:
            unit = abs(expected / SCORES[name.replace("hsic", "cka")](x, y, kernel=kernel))
        assert abs(value - expected) <= rel * unit, name


@pytest.mark.parametrize("kernel", ["distance", "laplacian"])
@pytest.mark.parametrize("column", COLUMNS)
def test_awkward_columns_score_as_their_tiles(column, kernel):
    x = COLUMNS[column]
    for partner in "distance", "narrow laplacian", "one large class", "linear":
        y, its_kernel = PARTNERS[partner]
        assert_sorted_as_tiles(x, y, (kernel, its_kernel))
    assert_sorted_as_tiles(Y, x, ("laplacian", kernel))


@pytest.mark.parametrize("kernel", ["distance", "laplacian", ka.Laplacian(0.01)], ids=str)
@pytest.mark.parametrize("partner", PARTNERS)
def test_each_pairing_scores_as_its_tiles_in_either_order(partner, kernel):
    y, its_kernel = PARTNERS[partner]
    assert_sorted_as_tiles(X, y, (kernel, its_kernel))
    assert_sorted_as_tiles(y, X, (its_kernel, kernel))


@pytest.mark.parametrize("bandwidth", [1e-6, 1e-4, 0.02, 1e3, 1e12, 1e40])
@pytest.mark.parametrize("column", ["normal", "ties", "heavy tails"])
def test_any_bandwidth_scores_as_its_tiles(column, bandwidth):
    kernel = ka.Laplacian(bandwidth)
    assert_sorted_as_tiles(COLUMNS[column], COLUMNS[column] ** 2, kernel)


@takes("Sorted")
@pytest.mark.parametrize("kernel", [ka.Distance(), ka.Laplacian(), ka.Matern(nu=0.5)], ids=str)
def test_scores_match_the_reference(kernel):
    assert_scores_match(X[:500, None] + 2, Y[:500, None], kernel)


def test_an_rbf_column_meets_a_sorted_one_through_its_exact_factor():
    x, noise = np.random.default_rng(1).normal(size=(2, 5000))
    assert_sorted_as_tiles(x, np.sin(x) + noise, ("distance", "rbf"), rel=1e-10)


@pytest.mark.parametrize("kernel", ["distance", ka.Laplacian(0.5)], ids=str)
def test_float32_gives_the_digits_of_float64(kernel):
    x, y = (X + 1000).astype("float32"), Y.astype("float32")
    for score in SCORES.values():
        assert score(x, y, kernel=kernel) == score(x.astype(float), y.astype(float), kernel=kernel)


@pytest.mark.parametrize("unbiased", [False, True])
def test_a_matrix_of_scores_mixes_sorted_columns_and_factors(unbiased):
    layers = [X[:, None], Y[:, None], NOISE[:, None], COLUMNS["ties"][:, None]]
    for sides in [layers], [layers[:1], layers[1:]]:
        call = partial(ka.cka_matrix, *sides, kernel="distance", unbiased=unbiased)
        (found, routes), expected = explain(call), explain(call, ["Sorted"])[0]
        assert "Sorted" in routes
        np.testing.assert_allclose(found.values, expected.values, rtol=0, atol=1e-12)
    kernels = ["linear", "distance", "laplacian", ka.Laplacian(0.1)]
    call = partial(ka.combine_kernels, kernels, Y > 1, x=X, unbiased=unbiased)
    (found, routes), expected = explain(call), explain(call, ["Sorted"])[0]
    assert "Sorted" in routes
    np.testing.assert_allclose(found.weights, expected.weights, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["distance", ka.Laplacian(1.0)], ids=str)
@pytest.mark.parametrize(
    ("x", "unbiased"), [(np.full(N, 0.1), False), (np.where(ROWS == 3, 5.0, 0.1), True)]
)
def test_a_column_that_centres_to_nothing_needs_no_tiles(x, unbiased, kernel):
    value, routes = explain(partial(ka.hsic, x, Y, kernel=kernel, unbiased=unbiased))
    assert (value, routes) == (0.0, {"Sorted"})
    with pytest.raises(ka.NumericalError, match="0/0"):
        ka.cka(x, Y, kernel=kernel, unbiased=unbiased)


@pytest.mark.parametrize(
    ("x", "y", "kernel"),
    [
        pytest.param(X, Y, ka.Laplacian(1e200), id="squares underflow"),
        pytest.param(ROWS * 1.0, Y, (ka.Laplacian(1 / 300), "distance"), id="nearly the identity"),
        pytest.param(np.r_[0, -1e308, 1e308, X[3:]], Y, "laplacian", id="range overflows"),
        pytest.param(X, np.where(ROWS == 7, 1e9, Y), ("distance", "linear"), id="far factor row"),
    ],
)
def test_what_would_lose_digits_is_left_to_the_tiles(x, y, kernel):
    call = partial(ka.cka, x, y, kernel=kernel, unbiased=True)
    value, routes = explain(call)
    assert ("Sorted" in routes, "Tiles" in routes) == (False, True)
    assert value == explain(call, ["Sorted"])[0]


def test_a_far_row_costs_no_digits_until_the_tiles_would_refuse_it():
    """U-centring removes the distance by which one row lies beyond all the others."""
    score = partial(ka.cka, kernel="distance", unbiased=True)
    near, far, too_far = (np.where(ROWS == 7, value, X) for value in (10.0, 1e9, 1e30))
    assert score(far, Y) == close(reference.cka(near, Y, kernel="distance", unbiased=True), 1e-13)
    with pytest.raises(ka.NumericalError, match="so far from the others"):
        score(too_far, Y)


@pytest.mark.parametrize("kernel", [ka.Distance(), ka.Laplacian(0.4), ka.Laplacian(0.004)], ids=str)
def test_many_tied_rows_score_as_their_table(kernel):
    """Equal terms all round the same way, so long sums of them are the hardest."""
    rng = np.random.default_rng(0)
    a = rng.integers(4, size=400_000)
    b = (a + (rng.random(len(a)) < 0.4)) % 4
    values = np.array([0.1, 0.3, 0.7, 1.3])
    joint = np.bincount(4 * a + b).tolist()
    joint = np.pad(joint, (0, 16 - len(joint))).reshape(4, 4) / len(a)
    excess = joint - np.outer(joint.sum(1), joint.sum(0))
    k = reference.kernel_matrix(values[:, None], kernel=kernel)
    expected = np.trace(excess.T @ k @ excess @ k)
    assert ka.hsic(values[a], values[b], kernel=kernel) == close(expected, 5e-12)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("partner", [*PARTNERS, "rbf"])
def test_permutations_are_those_of_the_dense_engine(partner, unbiased):
    y, its_kernel = PARTNERS.get(partner, (Y, "rbf"))
    for x, kernel, step in [(X, "distance", 1), (X / OTHER, "laplacian", -1)]:
        # Nearly independent, so that the p-value is not the least there is.
        pair, kernels = [np.roll(x, 1), y], [kernel, its_kernel]
        options = {"unbiased": unbiased, "n_permutations": 60, "rng": 0}
        call = partial(ka.hsic_test, *pair[::step], kernel=tuple(kernels[::step]), **options)
        found, routes = explain(call, ["RareBlockPermutations"])
        dense, others = explain(call, ["Sorted", "OneSidedPermutations", "RareBlockPermutations"])
        assert "DensePermutations" in others
        assert "SortedPermutations" in routes or partner == "rbf"
        assert found.pvalue == dense.pvalue
        error = np.abs(found.null_distribution - dense.null_distribution).max()
        assert error < 1e-8 * dense.null_distribution.std()


def test_tied_permutations_count_as_ties():
    """One true row against 100 values, of which each has nine rows."""
    call = partial(ka.hsic_test, ROWS % 100, ROWS == 5, kernel=("distance", "delta"), rng=0)
    found, routes = explain(call, ["OneSidedPermutations", "RareBlockPermutations"])
    assert "SortedPermutations" in routes
    assert len(np.unique((found.null_distribution / found.statistic).round(9))) <= 50
    assert found.pvalue == explain(call, ["Sorted"])[0].pvalue == call().pvalue


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kernel", ["distance", "laplacian", ka.Laplacian(0.02)], ids=str)
@pytest.mark.parametrize("partner", ["distance", "laplacian", "two classes", "linear"])
def test_the_spectral_null_is_that_of_the_tiles(partner, kernel, unbiased):
    y, its_kernel = PARTNERS[partner]
    options = {"kernel": (kernel, its_kernel), "unbiased": unbiased, "null": "spectral"}
    call = partial(ka.hsic_test, OTHER + 0.05 * Y, y, **options)
    (found, routes), tiled = explain(call), explain(call, ["Sorted", "SortedSketch"])[0]
    assert {"Sorted", "SortedSketch", "SpectralNull"} <= routes
    assert "TiledTest" not in routes
    assert (found.statistic, found.pvalue) == close((tiled.statistic, tiled.pvalue), 1e-7)


@pytest.mark.parametrize("kernel", ["distance", "laplacian", ka.Laplacian(0.002)], ids=str)
@pytest.mark.parametrize("column", ["heavy tails", "far clusters", "offset", "tiny"])
def test_a_sorted_sketch_is_that_of_the_tiles(column, kernel):
    options = {"kernel": (kernel, "delta"), "null": "spectral", "rng": 0}
    x = np.r_[COLUMNS[column], COLUMNS[column][::-1], COLUMNS[column]]
    call = partial(ka.hsic_test, x, np.arange(3 * N) % 7 > 2, **options)
    (found, routes), tiled = explain(call), explain(call, ["SortedSketch"])[0]
    underflows = column == "tiny" and not isinstance(kernel, str)
    assert ("SortedSketch" in routes) != underflows
    assert found.pvalue == close(tiled.pvalue, 1e-6)


@pytest.mark.parametrize("options", [{}, {"n_permutations": 9}], ids=["spectral", "permuted"])
@pytest.mark.parametrize("kernel", ["distance", ("laplacian", "delta")], ids=str)
def test_a_default_test_of_many_rows_is_exact(kernel, options):
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000))
    y = np.abs(x) + 20 * noise if kernel == "distance" else np.abs(x) + 20 * noise > 0
    result, routes = explain(partial(ka.hsic_test, x, y, kernel=kernel, rng=0, **options))
    assert (result.method, "TiledTest" in routes) == ("exact", False)
    assert result.statistic == close(ka.hsic(x, y, kernel=kernel, unbiased=True))
    assert result.pvalue == 0.1 if options else result.pvalue < 1e-6


def test_few_values_keep_their_exact_factors():
    routes = routes_of(ka.hsic_test, X.round(), Y.round(), kernel="distance", rng=0)
    assert "FeaturePermutations" in routes
