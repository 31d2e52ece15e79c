"""Columns with long tails need no wide factor, in any test."""

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from scipy import stats
from support import assert_close, close, routes_of, takes

N = 1500
SHAPES = {
    "skewed": lambda z: np.exp(2 * z),
    "Cauchy": lambda z: stats.cauchy.ppf(stats.norm.cdf(z)),
    "counts": lambda z: np.exp(3 * np.abs(z)) // 1,
}
SCHEMES = {
    "series": {"series": True},
    "clusters": {"clusters": np.arange(N) // 30},
    "groups": {"groups": np.arange(N) % 7},
}
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
each_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)


def table(shape, rows, columns, link):
    z = np.random.default_rng(0).normal(size=(rows, columns))
    z[:, 1:] += link * z[:, :1]
    return shape(z)


@each_shape
@each_scheme
def test_components_rank_the_draws_as_the_whole_kernel_does(shape, scheme):
    (x, y), options = table(shape, N, 2, 0.03).T, scheme | {"n_permutations": 199, "rng": 0}
    found, routes = explain(lambda: ka.hsic_test(x, y, **options))
    exact = ka.hsic_test(x, y, method="exact", **options)
    assert "Components" in routes
    assert (found.method, found.ranks, exact.method) == ("nystrom", (32, 32), "exact")
    assert 0 < max(found.error) < 0.3
    assert (found.statistic, found.cka) == close((exact.statistic, exact.cka), rel=1e-7)
    assert found.pvalue == pytest.approx(exact.pvalue, abs=0.04)
    assert found.pvalue == (1 + np.sum(found.null_distribution >= found.statistic)) / 200
    assert np.corrcoef(found.null_distribution, exact.null_distribution)[0, 1] > 0.98


@each_scheme
@takes("Components")
def test_screens_take_components(scheme):
    x = table(SHAPES["skewed"], N, 3, 0.3)
    x[:, 2] = np.random.default_rng(1).permutation(x[:, 2])
    found = ka.hsic_screen(x[:, 1:], x[:, 0], rng=0, **scheme)
    assert found.selected.tolist() == [True, False]
    assert_close(found.cka, ka.hsic_screen(x[:, 1:], x[:, 0], rng=0).cka)


@takes("Components")
def test_samples_in_clusters_keep_their_exact_scores():
    x, y = table(SHAPES["skewed"], N // 2, 2, 0.5).T
    found = ka.mmd_test(x, y, rng=0, **SCHEMES["clusters"])
    assert_close(found.witness, ka.mmd_test(x, y, n_permutations=1).witness)


def test_a_kernel_whose_norm_is_spread_out_stays_exact():
    x, y = table(np.positive, N, 2, 0).T
    assert ka.hsic_test(x, y, kernel=ka.RBF(0.02), series=True, rng=0).method == "exact"


@each_shape
@pytest.mark.parametrize("unbiased", [False, True])
def test_pairs_share_lattices(shape, unbiased):
    x = table(shape, 900, 5, 0.1)
    x = np.c_[x, np.log(x[:, :2] ** 2), x[:, 0] > 1.2, np.arange(900) % 4]
    found, routes = explain(lambda: ka.hsic_pairs(x, unbiased=unbiased, rng=0))
    assert "Lattice" in routes
    assert "SharedSpectrum" not in routes
    assert_close(found.cka[:2], reference.hsic_pairs(x[:, :2], x, unbiased=unbiased).cka)
    singles = [ka.hsic_test(x[:, 0], y, null="spectral", unbiased=unbiased) for y in x.T[1:]]
    assert np.log(found.pvalue[0, 1:]) == close(np.log([each.pvalue for each in singles]), rel=0.01)


@each_shape
def test_a_long_outcome_needs_no_factor(shape):
    x = table(shape, 2500, 3, 0.05)
    x, y = np.c_[x[:, 1:], np.log(x[:, 1] ** 2), np.arange(2500) % 3], x[:, 0]
    found = ka.hsic_screen(x, y, rng=0)
    assert "SpectrumOfFeatures" not in routes_of(ka.hsic_screen, x, y, rng=0)
    singles = [ka.hsic_test(each, y, null="spectral") for each in x.T]
    assert_close(found.cka, [each.cka for each in singles])
    assert found.log_pvalue == close(np.log([each.pvalue for each in singles]), rel=0.01)


@each_shape
@takes("Lattice")
def test_the_lasso_is_the_references(shape):
    x = table(shape, 700, 6, 0.7)
    found, expected = (lib.hsic_lasso(x[:, 1:], x[:, 0], n_features=3) for lib in (ka, reference))
    assert list(found.features) == list(expected.features)
    assert found.weights == close(expected.weights, rel=1e-7)


def test_a_few_long_columns_meet_as_lattices():
    x = table(np.positive, 2100, 5, 0.05)
    (found, routes), (screened, _) = (
        explain(lambda: ka.hsic_pairs(x), forbidden) for forbidden in ([], ["SharedFactors"])
    )
    assert {"SharedFactors", "Lattice"} <= routes
    assert found.cka == pytest.approx(screened.cka, abs=1e-9)
    assert np.log(found.pvalue[0, 1:]) == close(np.log(screened.pvalue[0, 1:]), rel=1e-3)
