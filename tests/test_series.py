"""Tests of series, by circular shifts."""

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from kernalign.parity.schemes import drawn_shifts, series_error
from kernalign.reference.adaptive import fuse, ladder
from kernalign.reference.schemes import seam_allowances
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support import takes


def autoregressive(rng, n, phi=0.9):
    """Two independent stationary series."""
    shocks = rng.normal(size=(2, n))
    shocks[:, 1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], shocks)


X, NOISE = autoregressive(np.random.default_rng(0), 300)
Y = X + NOISE
TIME = np.arange(300)
U, V = autoregressive(np.random.default_rng(1), 3000)
PAIRS = {
    "numbers": (X, Y),
    "a prime length": (X[:293], Y[:293]),
    "classes and numbers": (np.digitize(U, [-1, 1]).astype(str), U + V),
    "numbers and classes": (U, U + V > 0),
    "classes": (U > 0, U + V > 0),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("unbiased", [False, True])
def test_all_shifts_at_once_equal_each_shift_alone(name, unbiased):
    def call():
        return ka.hsic_test(*PAIRS[name], series=True, unbiased=unbiased, rng=0)

    (fast, routes), (slow, others) = explain(call), explain(call, ["AllShifts"])
    assert "AllShifts" in set(routes) - set(others)
    assert fast.pvalue == slow.pvalue
    assert_allclose(fast.null_distribution, slow.null_distribution, atol=1e-9 * fast.statistic)


@pytest.mark.parametrize("n", [63, 64, 193, 194, 400])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("units", [1, 1e60])
def test_diagonals_give_the_shifts_of_whole_matrices(rng, n, unbiased, units):
    x, y = rng.normal(size=(2, n, 6))
    options = {"kernel": ("distance", "rbf"), "series": True, "unbiased": unbiased, "rng": 0}
    (fast, routes), (slow, others) = (
        explain(lambda: ka.hsic_test(units * x, x + y, **options), forbidden)
        for forbidden in ([], ["ShiftedDiagonals"])
    )
    assert "ShiftedDiagonals" in routes - others
    assert fast.pvalue == slow.pvalue
    assert_allclose(fast.null_distribution, slow.null_distribution, atol=1e-12 * fast.statistic)


@pytest.mark.parametrize("order", [1, -1])
@takes("ShiftedDiagonals")
def test_an_ignored_diagonal_does_not_swamp_the_others(rng, order):
    x = rng.normal(size=(300, 150))
    kernels = ("rbf", ka.RBF(1.0))[::order]
    assert ka.hsic_test(x, x, kernel=kernels, series=True, rng=0).pvalue == 1 / 300


@pytest.mark.parametrize("kernel", ["rbf", "linear", "distance"])
@pytest.mark.parametrize(("n", "columns"), [(60, 1), (150, 2)])
def test_it_equals_its_definition(kernel, n, columns):
    x, y = (each[: n * columns].reshape(columns, n).T for each in (X, Y))
    result = ka.hsic_test(x, y, kernel=kernel, series=True, rng=2)
    k, l = (reference.kernel_matrix(each, kernel=kernel) for each in (x, y))
    assert series_error(result, k, l, 2) < 1e-9
    assert reference.hsic_test(x, y, kernel=kernel, series=True).pvalue == result.pvalue


def test_an_adaptive_test_equals_its_definition():
    x, y = ladder(X[:60]), ladder(NOISE[:60])
    result = ka.hsic_test(X[:60], NOISE[:60], kernel="adaptive", series=True, rng=0)
    orders = drawn_shifts(60, 0, 59)
    expected = fuse(x, y, orders, True, seam_allowances(x[0].matrix, y[0].matrix, orders[:, 0]))
    assert result.pvalue == pytest.approx(expected[0])
    assert_allclose(result.null_distribution, expected[1], atol=1e-4 * np.ptp(expected[1]))


def test_no_shift_is_drawn_twice():
    assert_array_equal(np.sort(drawn_shifts(300, 5, 299)[:, 0]), TIME[1:])
    for asked, taken in (None, 299), (10**4, 299), (50, 50):
        result = ka.hsic_test(X, X, series=True, n_permutations=asked, rng=0)
        assert (len(result.null_distribution), result.pvalue) == (taken, 1 / (taken + 1))


@pytest.mark.parametrize(("phi", "n"), [(0.9, 200), (0.95, 60)])
def test_independent_series(phi, n):
    rng = np.random.default_rng(1)

    def size(runs, **options):
        tests = (ka.hsic_test(*autoregressive(rng, n, phi), rng=0, **options) for _ in range(runs))
        return np.mean([test.pvalue <= 0.05 for test in tests])

    assert size(50, n_permutations=99) > 0.6
    assert 0.025 < size(1000, series=True) < 0.07


def test_strong_dependence_beats_the_nearest_shifts(rng):
    x, noise = autoregressive(rng, 500, 0.98)
    step, wave = np.arange(500) >= 150, np.sin(np.arange(500) * 0.7) + x
    for a, b in (
        (x, x + 0.2 * noise),
        (x, x**2),
        (step, step + rng.normal(size=500)),
        (wave, wave + noise),
    ):
        assert ka.hsic_test(a, b, series=True, rng=0).pvalue <= 0.02


def test_a_lag_is_found_once_the_rows_are_aligned(rng):
    x = rng.normal(size=303)
    y = np.roll(x, 3)
    result = ka.hsic_test(x, y, series=True, rng=0)
    assert result.cka < 0.05
    assert drawn_shifts(303, 0, 302)[result.null_distribution.argmax(), 0] == 3
    assert ka.hsic_test(x[:-3], y[3:], series=True, rng=0).pvalue == 1 / 300


@pytest.mark.parametrize(
    "cycle", [TIME % 12, (TIME % 12).astype(str), np.sin(TIME * np.pi / 6), TIME % 12 < 6]
)
def test_a_fixed_cycle_is_refused_and_its_advice_works(cycle):
    y = NOISE + 2 * (TIME % 12 < 6)
    with pytest.raises(ka.UntestableError, match=r"x repeats in a fixed cycle.* as clusters"):
        ka.hsic_test(cycle, y, series=True)
    assert ka.hsic_test(cycle, y, clusters=TIME // 12, rng=0).pvalue < 0.01


def test_a_few_gaps_are_closed_and_many_are_refused():
    kept = (TIME >= 100) & (TIME % 15 > 0)
    result = ka.hsic_test(np.where(kept, X, np.nan), Y, series=True, nan_policy="omit", rng=0)
    expected = ka.hsic_test(X[kept], Y[kept], series=True, rng=0)
    assert_array_equal(result.null_distribution, expected.null_distribution)
    with pytest.raises(ka.InvalidInputError, match="99 of the 299 rows within the series"):
        ka.hsic_test(np.where(TIME % 3, X, np.nan), Y, series=True, nan_policy="omit")


def test_a_screen():
    table = np.c_[NOISE, X**2, TIME % 7, np.where(TIME % 3, X, np.nan)]
    screen = ka.hsic_screen(table, X, series=True, nan_policy="omit", rng=0)
    assert screen.selected.tolist() == [False, True, False, False]
    assert screen.pvalue[1] == pytest.approx(1 / 300)
    assert screen.skipped == {2: "repeats in a fixed cycle", 3: "has too few complete rows"}


def test_a_screen_warns_where_the_shifts_are_too_few_to_select(rng):
    table = np.c_[X, rng.normal(size=(300, 30))]
    with pytest.warns(UserWarning, match="1 of the 31 columns beat every shift") as caught:
        ka.hsic_screen(table, X, series=True, rng=0)
    assert caught[0].filename == __file__
    assert ka.hsic_screen(table, X, clusters=TIME // 15, rng=0).selected[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": TIME // 100}, "no null is valid for groups together with series"),
        ({"given": NOISE}, "needs independent rows"),
        ({"null": "spectral"}, "needs independent rows"),
        ({"series": TIME}, "series must be True or False"),
        ({"x": X[:19], "y": Y[:19]}, "at least 20 rows, not 19"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.hsic_test(**{"x": X, "y": Y, "series": True} | options)


def test_an_index_of_times_must_be_in_order(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 2)), pd.date_range("2020", periods=60))
    assert ka.hsic_test(frame[0], frame[1], series=True).pvalue > 0
    frame = frame.sample(frac=1, random_state=0)
    with pytest.raises(ka.InvalidInputError, match="sort_index"):
        ka.hsic_test(frame[0], frame[1], series=True)
