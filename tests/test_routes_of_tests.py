"""Each engine and special route of the tests runs where it should, and changes no answer."""

import kernalign as ka
import numpy as np
import pytest
from kernalign._kernalign import explain
from scipy.stats import hypergeom

N = 600
RNG = np.random.default_rng(0)
WIDE_X, WIDE_Y = RNG.normal(size=(2, N, 6))
X, Y = WIDE_X[:, 0], WIDE_Y[:, 0]
CLASSES, MORE_CLASSES = np.array(list("abcde"))[RNG.integers(5, size=(2, N))]
SPECTRAL = {"null": "spectral"}


def engines(routes):
    return {route.removesuffix("Permutations") for route in routes if "Permutations" in route}


@pytest.mark.parametrize(
    ("route", "pair", "options", "taken", "instead"),
    [
        ("OneSidedPermutations", (WIDE_X, Y > 0), {}, {"OneSided"}, {"Dense"}),
        ("OneSidedPermutations", (X > 0, WIDE_Y), {}, {"OneSided"}, {"Dense"}),
        ("SubsetSums", (WIDE_X, Y > 1), {}, {"OneSided"}, {"OneSided"}),
        ("SubsetSums", (CLASSES, WIDE_Y), {}, {"OneSided"}, {"OneSided"}),
        ("SubsetSums", (WIDE_X, CLASSES), {"kernel": "laplacian"}, {"OneSided"}, {"OneSided"}),
        ("FactoredTest", (X, Y), {}, {"Feature"}, {"Dense"}),
        ("SkippedProducts", (X, Y), {}, {"Feature"}, {"Feature"}),
        ("ClassSumPermutations", (X, CLASSES), {}, {"ClassSum"}, {"Feature"}),
        ("ContingencyPermutations", (CLASSES, MORE_CLASSES), {}, {"Contingency"}, {"ClassSum"}),
    ],
)
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_route_permutes_as_its_fallback(route, pair, options, taken, instead, unbiased, grouped):
    groups = np.arange(len(pair[0])) % 7 if grouped else None

    def call():
        return ka.hsic_test(*pair, unbiased=unbiased, groups=groups, rng=0, **options)

    (special, routes), (general, others) = explain(call), explain(call, forbidden=[route])
    # Classes that are centred within groups are features.
    if not (grouped and route in ("SubsetSums", "ContingencyPermutations")):
        assert route in routes
        assert (engines(routes), engines(others)) == (taken, instead)
    assert special.pvalue == general.pvalue
    error = np.abs(special.null_distribution - general.null_distribution).max()
    assert error < 1e-7 * general.null_distribution.std()


@pytest.mark.parametrize(
    ("pair", "taken"),
    [
        ((WIDE_X, WIDE_Y), {"TiledTest", "SpectrumSketch"}),
        ((X, Y), {"FactoredTest", "SpectrumOfFeatures"}),
        ((CLASSES, MORE_CLASSES), {"FactoredTest", "SpectrumOfClasses"}),
    ],
)
def test_an_exact_spectrum_is_taken_where_there_is_one(pair, taken):
    def call():
        return ka.hsic_test(*pair, **SPECTRAL)

    exact, routes = explain(call)
    assert {each for each in routes if "Spectr" in each or "Test" in each} == {
        *taken,
        "SpectralNull",
    }
    sketched, routes = explain(call, forbidden=["SpectrumOfFeatures", "SpectrumOfClasses"])
    assert "SpectrumSketch" in routes
    assert sketched.pvalue == pytest.approx(exact.pvalue, rel=0.01)


@pytest.mark.parametrize("test", [ka.hsic_test, ka.hsic_screen])
def test_groups_never_get_the_spectral_null_of_all_rows(test):
    options = SPECTRAL if test is ka.hsic_test else {}
    for groups in None, CLASSES:
        _, routes = explain(lambda groups=groups: test(X, Y, groups=groups, rng=0, **options))
        assert ("SpectralNull" in routes, bool(engines(routes)) or "GroupedNull" in routes) == (
            groups is None,
            groups is not None,
        )


def test_a_screen_shares_the_spectrum_of_its_outcome():
    def call():
        return ka.hsic_screen(WIDE_X, WIDE_Y, rng=0)

    (shared, routes), (alone, _) = explain(call), explain(call, forbidden=["SharedSpectrum"])
    assert {"SharedSpectrum", "SpectralNull"} <= set(routes)
    np.testing.assert_allclose(shared.pvalue, alone.pvalue, rtol=1e-6)


@pytest.mark.parametrize("forbidden", [[], ["RareRowPermutations"]])
def test_only_a_screen_draws_the_partners_of_rare_rows_alone(forbidden):
    # Eight rare rows on each side, of which two meet; each column has them in other places.
    y = np.arange(N) < 8
    x = np.array([np.isin(np.arange(N), [0, 1, *range(k, k + 6)]) for k in range(10, 490, 6)]).T
    screen, routes = explain(lambda: ka.hsic_screen(x, y, rng=0), forbidden=forbidden)
    assert engines(routes) == ({"Contingency"} if forbidden else {"RareRow"})
    # Each p-value has a relative error of a fifth, and the columns share their draws.
    assert np.median(screen.pvalue) == pytest.approx(hypergeom.sf(1, N, 8, 8), rel=0.4)
    assert engines(explain(lambda: ka.hsic_test(x[:, 0], y, rng=0))[1]) == {"Contingency"}


def rounded_and_exact(*pair, **options):
    def call():
        return ka.hsic_test(*pair, n_permutations=70, rng=0, **options)

    (rounded, routes), (exact, others) = explain(call), explain(call, forbidden=["RoundedSums"])
    assert "RoundedSums" in set(routes) - set(others)
    assert (rounded.statistic, rounded.pvalue) == (exact.statistic, exact.pvalue)
    return rounded, exact, routes


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize(("n", "unit"), [(1024, 1), (1031, 1e-60), (1057, 1e60)])
def test_rounded_sums_keep_six_digits(n, unit, unbiased, rng):
    x, y = rng.normal(size=(2, n, 6))
    pair = unit * ka.kernel_matrix(x), ka.kernel_matrix(x + 3 * y)
    rounded, exact, _ = rounded_and_exact(*pair, kernel="precomputed", unbiased=unbiased)
    error = np.abs(rounded.null_distribution - exact.null_distribution).max()
    assert 0 < error < 2e-6 * exact.null_distribution.std()


def test_draws_that_rounding_cannot_rank_are_computed_again(rng):
    # x and y hardly vary in the same pairs, so swaps change less than float32 resolves.
    sizes = np.array([[1, 1e-3], [1e-3, 1]]).repeat(550, axis=1)[..., None]
    x, y = rng.normal(size=(2, 550, 6)).repeat(2, axis=1) + sizes * rng.normal(size=(2, 1100, 6))
    rounded, exact, routes = rounded_and_exact(x, y, groups=np.arange(1100) // 2)
    assert "CloseDraws" in routes
    assert 0.05 < rounded.pvalue < 0.99
    assert np.array_equal(rounded.null_distribution, exact.null_distribution)


@pytest.mark.parametrize("options", [{"series": True}, {"kernel": "adaptive"}], ids=str)
def test_sums_that_are_adjusted_before_they_are_ranked_are_not_rounded(options, rng):
    x, y = rng.normal(size=(2, 1024, 6))
    assert "RoundedSums" not in explain(lambda: ka.hsic_test(x, y, n_permutations=70, **options))[1]
