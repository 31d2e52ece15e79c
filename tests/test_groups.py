"""Tests of rows in groups find what lies within them, whatever lies between them."""

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from kernalign.parity.independence import grouped_error, moved_rungs
from scipy import sparse
from support import each_implementation, takes

TESTS = {
    "test": lambda x, y, **options: ka.hsic_test(x, y, **options).pvalue,
    "adaptive": lambda x, y, **options: ka.hsic_test(x, y, kernel="adaptive", **options).pvalue,
    "distance": lambda x, y, **options: ka.hsic_test(x, y, kernel="distance", **options).pvalue,
    "nystrom": lambda x, y, **options: ka.hsic_test_nystrom(x, y, **options).pvalue,
    "screen": lambda x, y, **options: ka.hsic_screen(x[:, None], y, **options).pvalue[0],
    "pairs": lambda x, y, **options: ka.hsic_pairs(np.c_[x, y], **options).pvalue[0, 1],
}


def confounded(n, spread, link, seed=0):
    """The groups move x and y the same way, by `spread` times their noise."""
    rng, groups = np.random.default_rng(seed), np.arange(n) // 10
    shift, (x, noise) = spread * rng.normal(size=n)[groups], rng.normal(size=(2, n))
    return shift + x, shift + link(x) + noise, groups


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("n", [300, 900])
@pytest.mark.parametrize("spread", [3, 1e6])
@pytest.mark.parametrize("link", [np.negative, np.square])
def test_strong_groups_hide_nothing(test, n, spread, link):
    x, y, groups = confounded(n, spread, link)
    assert TESTS[test](x, y, groups=groups, rng=0) <= 0.001


@pytest.mark.parametrize("test", ["test", "screen"])
def test_the_size_is_nominal(test):
    sets = (confounded(100, 5, np.zeros_like, seed) for seed in range(400))
    pvalues = np.array([TESTS[test](x, y, groups=groups, rng=0) for x, y, groups in sets])
    assert 10 <= (pvalues <= 0.05).sum() <= 32
    assert pvalues.mean() == pytest.approx(0.5, abs=0.05)


@each_implementation
@pytest.mark.parametrize("form", ["classes", "matrices", "columns"])
def test_simpsons_paradox(lib, form):
    x, y, groups = confounded(200, 2, lambda x: -2 * x)
    if form == "classes":
        x, y = x > 0, y > 0
    elif form == "matrices":
        x, y = (ka.KernelMatrix(ka.kernel_matrix(each[:, None])) for each in (x, y))
    else:
        x, y = np.c_[x, groups % 3, x**2], pd.DataFrame({"y": y, "odd": np.arange(200) % 2 == 0})
    assert lib.hsic_test(x, y, groups=groups, n_permutations=99, rng=0).pvalue == 0.01


@each_implementation
@pytest.mark.parametrize("kernel", [None, "adaptive"])
def test_unbalanced_samples_differ_within_their_groups(lib, kernel):
    # The first sample is lower in each group, but comes mostly from the high groups.
    rng, groups = np.random.default_rng(0), np.arange(240) % 4
    is_first = rng.random(240) < (groups + 1) / 5
    x = 50 * groups - is_first + rng.normal(size=240)
    samples, labels = ([each[is_first], each[~is_first]] for each in (x, groups))
    result = lib.mmd_test(*samples, groups=labels, kernel=kernel, n_permutations=99, rng=0)
    assert result.pvalue == 0.01
    assert result.null_distribution.max() < result.statistic
    assert result.statistic == pytest.approx(ka.mmd(*samples, kernel=result.kernels[0]), rel=1e-8)


def test_the_statistic_is_that_of_the_rows_as_they_are():
    x, y, groups = confounded(200, 5, np.negative)
    within, whole = (ka.hsic_test(x, y, groups=each, rng=0) for each in (groups, None))
    assert (within.statistic, within.cka) == pytest.approx((whole.statistic, whole.cka), rel=1e-9)
    assert within.kernels == whole.kernels
    assert ka.hsic_screen(x[:, None], y, groups=groups, rng=0).cka == pytest.approx(whole.cka)


@pytest.mark.parametrize("kernel", ["auto", "laplacian", "distance", "linear", ka.RBF(2.0)])
def test_it_equals_its_definition(kernel):
    x, y, groups = confounded(90, 4, lambda x: x / 5)
    x = np.c_[x, np.maximum(y - np.quantile(y, 0.7), 0), np.exp(x / 4)]
    whole = [reference.kernel_matrix(each, kernel=kernel) for each in (x, y)]
    moved = [moved_rungs(each, kernel, groups) for each in (x, y)]
    for form in x, sparse.csr_array(x):
        result = ka.hsic_test(form, y, kernel=kernel, groups=groups, n_permutations=29, rng=1)
        assert grouped_error(result, whole, moved, 1, groups) < 1e-9


@pytest.mark.parametrize("kernel", [ka.Delta(), ka.Delta(balanced=True)])
@pytest.mark.parametrize("levels", [3, 90])
@takes("ContingencyPermutations")
def test_two_sets_of_classes_need_only_their_table(rng, kernel, levels):
    groups = rng.integers(12, size=300)
    x, y = ((groups + rng.integers(levels, size=300)).astype(str) for _ in range(2))
    whole = [reference.kernel_matrix(each, kernel=kernel) for each in (x, y)]
    moved = [moved_rungs(each, kernel, groups) for each in (x, y)]
    result = ka.hsic_test(x, y, kernel=kernel, groups=groups, n_permutations=29, rng=1)
    assert grouped_error(result, whole, moved, 1, groups) < 1e-9


@pytest.mark.parametrize("kernel", [None, "adaptive"])
def test_thousands_of_classes_take_little_memory(rng, kernel):
    groups = np.arange(60_000) // 30
    x = (3 * groups + rng.integers(3, size=60_000)).astype(str)
    options = {"kernel": kernel, "n_permutations": 19, "max_memory": 50e6, "rng": 0}
    assert ka.hsic_test(x, x, groups=groups, **options).pvalue == 0.05


def test_a_side_without_a_factor_is_approximated_and_says_so():
    x, y, groups = confounded(3000, 2, lambda x: x / 20)
    options = {"kernel": "distance", "groups": groups, "n_permutations": 99, "rng": 0}
    result, routes = explain(lambda: ka.hsic_test(x, y, **options))
    exact = ka.hsic_test(x, y, method="exact", **options)
    assert "SortedPermutations" in routes
    assert (result.method, exact.method) == ("nystrom", "exact")
    assert result.statistic == pytest.approx(exact.statistic, rel=1e-9)
    spread = exact.null_distribution.std()
    assert result.null_distribution == pytest.approx(exact.null_distribution, abs=0.2 * spread)


@pytest.mark.parametrize("test", ["test", "adaptive", "screen"])
def test_variables_that_vary_in_different_groups(test):
    x, y, groups = confounded(400, 1, np.negative)
    x, y = np.where(groups < 20, x, groups / 7), np.where(groups < 20, groups / 9, y)
    assert TESTS[test](x, y, groups=groups, rng=0) == 1


def test_one_group_is_no_group():
    x, y, _ = confounded(100, 0, lambda x: x / 5)
    assert ka.hsic_test(x, y, groups=[7] * 100, rng=0).pvalue == ka.hsic_test(x, y, rng=0).pvalue
