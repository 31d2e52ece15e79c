"""P-values mean what they say. `make simulations` prints the full tables."""

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from scipy.stats import binom, hypergeom, kstest, multivariate_hypergeom, norm
from simulations import independence as simulations

each_estimator = pytest.mark.parametrize("unbiased", [True, False])


def spectral(x, y, **options):
    return ka.hsic_test(x, y, **{"null": "spectral", "n_permutations": 1, "rng": 0} | options)


def assert_within_half_again(pvalues, chances, levels):
    for level in levels:
        assert chances[np.array(pvalues) <= level].sum() <= 1.5 * level


@each_estimator
@pytest.mark.parametrize("null", ["permutation", "spectral"])
@pytest.mark.parametrize(("method", "rank"), simulations.METHODS.items())
def test_size(method, rank, null, unbiased):
    options = {"method": method, "rank": rank, "null": null, "unbiased": unbiased}
    pvalues = np.concatenate(
        [
            simulations.null_pvalues(kind, 50, 100, n_permutations=99, **options)[0]
            for kind in simulations.SIZE_KINDS
        ]
    )
    for level in 0.05, 0.01:
        low, high = binom.interval(0.999, len(pvalues), level)
        assert low <= np.sum(pvalues <= level) <= high


@each_estimator
@pytest.mark.parametrize(
    ("kind", "n"),
    [("normal", 50), ("tied", 50), ("12 classes", 200), ("narrow", 100), ("wide", 50)],
)
def test_the_spectral_tail_against_permutations(kind, n, unbiased, rng):
    x, y = (simulations.VARIABLES[kind](rng, n) for _ in range(2))
    options = {"kernel": simulations.KERNELS.get(kind), "unbiased": unbiased}
    at_2, at_3 = simulations.tail_counts(x, y, [1e-2, 1e-3], 50_000, **options)
    assert 350 < at_2 < 650
    assert 15 < at_3 < 75


@pytest.mark.parametrize(
    ("x_kind", "y_kind", "n"),
    [
        ("counts", "normal", 200),
        ("Zipf classes", "half ones", 300),
        ("a class of two rows", "normal", 200),
        ("a class of 2% among tiny ones", "normal", 1500),
        ("two tight clusters", "10% ones", 60),
        ("a number and a class", "normal", 120),
    ],
)
def test_the_spectral_tail_of_awkward_designs(x_kind, y_kind, n, rng):
    x, y = (simulations.VARIABLES[kind](rng, n) for kind in (x_kind, y_kind))
    at_2, at_3 = simulations.tail_counts(x, y, [1e-2, 1e-3], 40_000)
    assert at_2 < 500
    assert at_3 < 60


@pytest.mark.parametrize("share", [0.01, 0.02, 0.05])
def test_a_few_identical_rows_among_wide_ones_make_the_tail_heavy(share, rng):
    """Against the chi-squares of all the eigenvalues, where the outcome lifts just those rows."""
    x, same = rng.normal(size=(1500, 500)), rng.permutation(1500) < 1500 * share
    x[same] = x[same][0]
    values = np.linalg.eigvalsh(reference.center(ka.kernel_matrix(x)))
    values -= values.mean()
    y = rng.normal(size=1500)
    y[same] += 3.6 / same.sum() ** 0.5 - y[same].mean()
    result = spectral(x, y, kernel=("rbf", "linear"))
    leading, rest = (
        values[-1] / np.linalg.norm(values),
        np.linalg.norm(values[:-1]) / np.linalg.norm(values),
    )
    squares = np.linspace(0, 9, 9001)[:, None] ** 2
    tails = norm.sf((1500 * result.cka - leading * (squares - 1)) / (2**0.5 * rest))
    expected = np.average(tails, weights=np.exp(-squares / 2))
    assert result.null == "spectral"
    assert expected / 1.2 < result.pvalue < 2.5 * expected < 0.1


def test_a_hundred_classes_of_repeated_sizes_have_a_spectrum(rng):
    y = np.random.default_rng(30).integers(0, 100, 1000).astype(str)
    for kernel in None, "rbf":
        pvalues = ka.hsic_screen(rng.normal(size=(1000, 200)), y, kernel=kernel).pvalue
        assert kstest(pvalues, "uniform").pvalue > 0.001


@each_estimator
@pytest.mark.parametrize("kernel", ["delta", "rbf"])
@pytest.mark.parametrize(
    ("n", "a", "b"),
    [(40, 20, 20), (50, 12, 12), (200, 100, 20), (200, 50, 50), (600, 60, 60), (2000, 40, 400)],
)
def test_the_spectral_tail_of_two_binary_columns_against_the_exact_one(n, a, b, kernel, unbiased):
    rows, overlaps = np.arange(n), np.arange(min(a, b) + 1)
    results = [
        spectral(rows < a, np.roll(rows < b, a - both), kernel=kernel, unbiased=unbiased)
        for both in overlaps
    ]
    assert {result.null for result in results} == {"spectral"}
    pvalues, chances = [each.pvalue for each in results], hypergeom.pmf(overlaps, n, a, b)
    assert_within_half_again(pvalues, chances, np.geomspace(1e-5, 0.1, 60))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("counts", [(28, 19, 3), (13, 24, 13)])
def test_the_spectral_tail_of_three_values_against_the_exact_one(counts, kernel):
    x, cases = np.repeat([0, 1, 2], counts), 25
    splits = [(i, cases - i - j, j) for i in range(counts[0] + 1) for j in range(counts[2] + 1)]
    splits = [split for split in splits if 0 <= split[1] <= counts[1]]
    place = np.concatenate([np.arange(count) for count in counts])
    pvalues = [spectral(x, place < np.take(split, x), kernel=kernel).pvalue for split in splits]
    chances = multivariate_hypergeom.pmf(splits, counts, cases)
    assert_within_half_again(pvalues, chances, np.geomspace(1e-5, 0.1, 60))


@each_estimator
@pytest.mark.parametrize("columns", [1, 6])
def test_with_many_rows_it_is_the_weighted_chi_square(columns, unbiased, rng):
    x, y = rng.normal(size=(2, 400, columns))
    options = {"kernel": "rbf", "unbiased": unbiased}
    expected = reference.hsic_test(x, y, null="spectral", rng=0, **options).pvalue
    for pair in (x, y), (ka.KernelMatrix(ka.kernel_matrix(x)), ka.nystrom_factor(y, rank=400)):
        assert spectral(*pair, **options).pvalue == pytest.approx(expected, abs=0.03)


@each_estimator
@pytest.mark.parametrize("n", [50, 700])
@pytest.mark.parametrize("kind", ["normal", "skewed", "tied", "categorical", "wide"])
def test_ordinary_data_get_the_spectral_null(kind, n, unbiased):
    options = {"null": "spectral", "unbiased": unbiased, "n_permutations": 1}
    assert simulations.null_pvalues(kind, n, 20 if n == 50 else 2, **options)[1] == 1


@pytest.mark.parametrize("dtype", [bool, float])
def test_rare_values_that_meet_are_permuted(dtype):
    rows = np.arange(1000)
    x, y = (rows < 2).astype(dtype), ((rows > 0) & (rows <= 20)).astype(dtype)
    result = spectral(x, y, unbiased=False, n_permutations=9999)
    assert result.null == "permutation"
    assert result.pvalue == pytest.approx(0.04, abs=0.006)


@each_estimator
def test_rare_rows_and_rare_pairs_are_permuted(unbiased, rng):
    signed = np.zeros((2, 400))
    signed[:, :5], signed[:, 5:10] = 1, -1
    twins = rng.normal(size=(2, 3000, 2))
    twins[:, 1500], twins[:, 2501] = twins[:, 0], twins[:, 7]
    for pair, kernel in (
        (signed, "linear"),
        (rng.lognormal(0, 1.5, size=(2, 300)), "linear"),
        (rng.integers(50, size=(2, 100)), "delta"),
        (rng.normal(size=(2, 100, 3)), ka.RBF(0.2)),
        (twins, ka.RBF(3e-4)),
        (rng.normal(size=(2, 20)), "rbf"),
    ):
        assert spectral(*pair, kernel=kernel, unbiased=unbiased).null == "permutation"


@pytest.mark.parametrize("name", ["parabola", "circle", "changing spread"])
@pytest.mark.parametrize("options", [{}, {"null": "spectral"}, {"method": "nystrom", "rank": 10}])
def test_power(name, options):
    assert simulations.power(name, simulations.ours(**options), 200, 30) > 0.75


@pytest.mark.parametrize("gamma", [12, 18, 24, 35, 200])
def test_a_biased_spectral_test_of_a_near_identity_does_not_reject_on_rounding(gamma, rng):
    options = {"kernel": (ka.RBF(gamma=gamma), "delta"), "null": "spectral", "unbiased": False}
    labels = rng.integers(3, size=(40, 60))
    pvalues = [ka.hsic_test(np.arange(60.0), y, rng=0, **options).pvalue for y in labels]
    assert np.sum(np.less(pvalues, 0.01)) <= 3
