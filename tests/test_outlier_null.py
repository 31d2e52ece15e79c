"""The spectral null of linear tests beside a few far rows, against permutations."""

from functools import partial

import kernalign as ka
import numpy as np
import pytest
from kernalign._kernalign import explain
from scipy import sparse, stats
from simulations import outliers
from support import close, dependent_samples, takes

N = 2000
X, Y = np.random.default_rng(0).normal(size=(2, N, 3))
linear_test = partial(ka.hsic_test, kernel="linear", null="spectral", rng=0)


def with_cells(values, cells):
    values = values.astype(float)
    for cell, value in cells.items():
        values[cell] = value
    return values


ONE = with_cells(X, {(5, 0): 1e9})
CASES = {
    "a cell": (ONE, Y),
    "a row that is not far": (with_cells(X, {5: 60}), Y),
    "a fill value": (with_cells(X, {5: 9.97e36}).astype(np.float32), Y),
    "equal cells": (with_cells(X, {(5, 0): 999, (70, 0): 999, (900, 0): 999}), Y),
    "far apart in size": (with_cells(X, {(5, 0): 1e20, (70, 1): -1e20, (9, 2): 300}), Y),
    "both sides": (with_cells(X, {(5, 0): 200}), with_cells(Y, {(8, 1): -150, (11, 0): 90})),
    "in y": (Y[:, 0], ONE),
    "an offset": (with_cells(X + 1e9, {(5, 0): 0}), Y),
    "sparse rows": (sparse.csr_array(with_cells(X * (X > 0), {(5, 0): 1e4})), Y),
    "three values": (with_cells(X, {(5, 0): 300, (8, 0): 200}), np.arange(N) % 3 * 1.5),
    "classes": (with_cells(X, {(5, 0): 300}), (np.arange(N) % 5).astype(str)),
}


@pytest.mark.parametrize("unbiased", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_pvalues_are_those_of_permutations(case, unbiased):
    x, y = CASES[case]
    kernel = ("linear", "delta") if case == "classes" else "linear"
    call = partial(linear_test, x, kernel=kernel, unbiased=unbiased)
    for shift in range(3):
        rolled = np.roll(y, 100 * shift, axis=0)
        found, routes = explain(partial(call, rolled))
        expected = call(rolled, null="permutation", n_permutations=4999)
        assert "OutlierNull" in routes
        assert (found.null, found.method, found.null_distribution) == ("spectral", "exact", None)
        assert found.statistic == close(expected.statistic, 1e-9)
        spread = np.sqrt(expected.pvalue * (1 - expected.pvalue) / 1000)
        assert abs(found.pvalue - expected.pvalue) < 3 * spread + 0.002


@takes("OutlierNull")
def test_a_partner_at_the_mean():
    """U-centring alone then brings the outlier into the statistic."""
    y = np.zeros(N)
    y[100:120], y[120:140] = 1, -1
    x = with_cells(X[:, :1], {5: 1e12})
    for shift in range(0, 1000, 250):
        call = partial(linear_test, x, np.roll(y, shift), unbiased=True)
        assert abs(call().pvalue - call(null="permutation", n_permutations=9999).pvalue) < 0.03


@pytest.mark.parametrize("unbiased", [True, False])
@pytest.mark.parametrize("case", outliers.CASES, ids=" against ".join)
def test_size(case, unbiased):
    pvalues = outliers.null_pvalues(case, 400, unbiased=unbiased)
    assert stats.kstest(pvalues, "uniform", alternative="greater").pvalue > 0.001
    assert 6 <= np.sum(pvalues <= 0.05) <= 34


@takes("OutlierNull")
def test_it_is_the_default_for_many_rows_and_has_no_floor():
    x, y = dependent_samples(6000, 2, 2)
    x[5, 0] = 500
    result = ka.hsic_test(x, y, kernel="linear", rng=0)
    assert (result.null, result.pvalue < 1e-20) == ("spectral", True)


def test_the_seed_decides_the_partners():
    first, again, other = (linear_test(ONE, Y, rng=seed).pvalue for seed in (0, 0, 1))
    assert first == again != other


@takes("OutlierNull")
def test_outliers_in_one_row_are_evidence():
    x, y = with_cells(X, {(5, 0): 1e4})[:, :1], with_cells(Y, {(5, 0): 1e4})[:, 0]
    assert linear_test(x, y, unbiased=False).pvalue < 0.003
    # One permutation in N makes them meet, and a screen draws until it knows that.
    screened = ka.hsic_screen(x, y, kernel="linear", unbiased=False, rng=0).pvalue[0]
    assert 0.1 / N < screened < 2 / N


def test_it_permutes_where_the_other_rows_are_far_from_normal():
    rare = np.arange(N) % 100 == 0
    x = with_cells(np.c_[X, rare], {(5, 3): 1e9})
    assert linear_test(x, np.roll(rare, 1) + 0.01 * Y[:, 0]).null == "permutation"


@pytest.mark.parametrize("value", [1e3, 1e9])
@pytest.mark.parametrize(("kernel", "columns"), [("rbf", 1), ("rbf", 2), ("distance", 1)])
def test_another_kernel_is_factored_for_the_null_alone(kernel, columns, value):
    x, y = with_cells(X, {(6, 0): value}), Y[:, :columns]
    call = partial(linear_test, x, y, kernel=("linear", kernel))
    (found, routes), expected = explain(call), call(null="permutation", n_permutations=1999)
    assert "OutlierNull" in routes
    assert found.statistic == close(expected.statistic, 1e-6)
    assert abs(found.pvalue - expected.pvalue) < 0.04
    assert call(method="exact").method == "exact"


def test_more_draws_lower_the_floor():
    x, y = with_cells(X, {(5, 0): 1e4})[:, 0], with_cells(Y, {(5, 0): 1e4})[:, 0]
    pvalue = linear_test(x, y, unbiased=False, n_permutations=99_999).pvalue
    # The row meets its match once in N draws, and the other rows then decide.
    assert 0.02 / N < pvalue < 1.5 / N
    assert linear_test(x, y, unbiased=False, n_permutations=9).pvalue > 5 * pvalue


def test_no_floor_where_the_null_of_all_rows_is_valid():
    x, y = (np.random.default_rng(seed).normal(size=6000) for seed in (1, 0))
    x[:10], y[:10] = 100, y[:10] + 2.5
    assert ka.hsic_test(x, y, kernel="linear", rng=0).pvalue < 1e-10


def test_it_keeps_to_max_memory():
    labels, kernel = (np.arange(N) % 200).astype(str), ("linear", "delta")
    call = partial(linear_test, with_cells(X, {(6, 0): 300}), labels, kernel=kernel)
    assert (call().null, call(max_memory=2e6).null) == ("spectral", "permutation")


def test_rare_classes_are_no_outliers():
    rows = np.arange(6000)
    assert ka.hsic_test(rows < 10, (rows >= 7) & (rows < 17), rng=0).null == "permutation"
