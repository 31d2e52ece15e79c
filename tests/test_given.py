"""Tests given other columns: their definition, size, power, input and refusals."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign import reference
from kernalign._independence.given import table_tests
from kernalign._input import read
from kernalign._parameters import seed_from
from kernalign.parity.conditional import disagreement
from pandas.tseries import holiday
from scipy import stats
from simulations.conditional import (
    CALENDARS,
    EFFECTS,
    NULLS,
    Problem,
    alternative,
    linked,
    normal,
    pvalues,
)


def confounded(n=300, d=3, effect=0.0, seed=0):
    rng = np.random.default_rng(seed)
    z, (e, f) = rng.normal(size=(n, d)), rng.normal(size=(2, n))
    return np.sin(z[:, 0]) + z[:, -1] + e, z.sum(axis=1) + f + effect * e, z


def p(x, y, z, **options):
    return ka.hsic_test(x, y, given=z, rng=0, **options).pvalue


def same(value, rel=1e-5):
    return pytest.approx(value, rel=rel, abs=0)


X, Y, Z = confounded(effect=0.15)
FRAME = pd.DataFrame(
    {
        "site": np.array(list("abc"))[np.digitize(Z[:, 0], [-0.5, 0.5])],
        "treated": Z[:, 1] > 0,
        "dose": np.maximum(Z[:, 2], 0),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * Z[:, 0]).round(), "D"),
        "grade": pd.Categorical(np.digitize(Z[:, 1], [-1, 0, 0.5, 1]), ordered=True),
    }
)


@pytest.mark.parametrize(
    "z",
    [Z[:, 0], Z, np.exp(Z[:, :2]), Z**3, Z.round(), FRAME, FRAME[["site", "treated"]], np.c_[Z, Z]],
    ids=["one", "normal", "skewed", "heavy", "discrete", "mixed", "classes", "repeated"],
)
def test_confounders_of_any_kind_match_the_definition(z):
    ours, theirs = (each.hsic_test(X, Y, given=z) for each in (ka, reference))
    assert disagreement(ours, theirs) < 1e-5
    assert ours.ranks == theirs.ranks
    assert ours.error == pytest.approx(theirs.error, abs=1e-6)


@pytest.mark.parametrize(
    ("x", "kernel"),
    [
        (np.exp(X), "auto"),
        (X > 0, "auto"),
        (X.round(), "auto"),
        (np.maximum(X, 1.5), "auto"),
        (np.array(list("uvw"))[np.digitize(X, [-1, 1])], "auto"),
        (pd.DataFrame({"a": X, "b": np.where(Y > X, "u", "v")}), "auto"),
        (np.c_[X, X * Y], "linear"),
        (X, ka.RBF(2.0)),
        (X, ka.Polynomial(2)),
    ],
)
@pytest.mark.parametrize("unbiased", [None, False])
def test_variables_of_any_kind_match_the_definition(x, kernel, unbiased):
    options = {"given": Z, "kernel": (kernel, None), "unbiased": unbiased}
    assert disagreement(*(each.hsic_test(x, Y, **options) for each in (ka, reference))) < 1e-5


@pytest.mark.parametrize(("n", "d"), [(30, 1), (150, 3), (400, 8)])
def test_a_wavy_confounder_gets_finer_splines_where_rows_are_scarce(n, d):
    problem = Problem(normal(d), lambda z, s, e, _: np.sin(3 * z[:, 0]) + 0.3 * e)
    assert np.sum(pvalues(problem, n, 30) <= 0.05) <= 5
    x, y, z = problem.draw(np.random.default_rng(0), n)
    for other in y, z[:, 0] + y / 10:
        assert disagreement(*(m.hsic_test(x, other, given=z) for m in (ka, reference))) < 1e-5


def test_linear_kernels_give_the_partial_correlation():
    x, y, z = confounded(20_000, 2, effect=0.75)
    result = ka.hsic_test(x, y, given=z, kernel="linear")
    assert result.cka == pytest.approx(0.75**2 / (1 + 0.75**2), abs=0.015)
    assert result.statistic == pytest.approx(0.75**2, abs=0.03)


@pytest.mark.parametrize("name", NULLS)
def test_size(name):
    assert np.sum(pvalues(NULLS[name], 400, 40) <= 0.05) <= 6


def test_null_pvalues_are_nearly_uniform():
    found = pvalues(alternative(EFFECTS["nothing"], 1), 400, 300)
    assert stats.kstest(found, "uniform").statistic < 0.13


@pytest.mark.parametrize("name", [name for name in EFFECTS if name != "nothing"])
def test_power(name):
    assert np.mean(pvalues(alternative(EFFECTS[name], 3), 2000, 10) <= 0.05) >= 0.7


def test_dependence_that_only_the_confounder_reveals():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 200)) < 0.5
    assert ka.hsic_test(x, x ^ z, rng=0).pvalue > 0.05
    assert p(x, x ^ z, z) < 1e-10
    a, b = rng.normal(size=(2, 200))
    assert p(a, b, a + b + 0.5 * rng.normal(size=200)) < 1e-6


def test_rare_events_that_never_meet_are_not_dependent():
    rows, z = np.arange(400), confounded(400, 1)[2]
    assert p(rows < 12, rows >= 388, z) > 0.2


def test_wide_variables():
    x, y, z = confounded(600)
    noise = np.random.default_rng(1).normal(size=(2, 600, 30))
    wide_x, wide_y = x[:, None] / 3 + noise[0], y[:, None] / 3 + noise[1]
    assert p(wide_x, wide_y, z) > 0.001
    assert p(wide_x, wide_y + 2 * noise[0], z) < 1e-6
    assert p(wide_x, y + 2 * noise[0, :, 7], z) < 1e-4
    assert ka.hsic_test(wide_x, y, given=z, rank=(3, None)).ranks[0] == 3


def test_kernel_matrices_and_factors():
    site = FRAME["site"]
    k = ka.KernelMatrix(ka.kernel_matrix(site, kernel="delta"))
    assert p(k, Y, Z[:, 1:]) == same(p(site, Y, Z[:, 1:], kernel=("delta", None)))
    assert p(ka.nystrom_factor(X, rng=0), X + Y, Z) < 1e-6


def test_symmetry_units_and_order():
    result = ka.hsic_test(X, Y, given=Z, rng=0)
    swapped = ka.hsic_test(Y, X, given=Z, rng=0)
    assert (swapped.pvalue, swapped.cka) == same((result.pvalue, result.cka), 1e-9)
    order = np.random.default_rng(0).permutation(len(X))
    for x, y, z in (
        (1e150 * X, 1e-150 * (5 - Y), (Z + 7) * [-1e-200, 1, 1e200]),
        (X, Y, np.asfortranarray(Z[:, ::-1])),
        (X[order], Y[order], Z[order]),
    ):
        assert p(x, y, z) == same(result.pvalue)
    assert p(X, Y, FRAME) == same(p(X, Y, FRAME.iloc[:, ::-1]))
    assert p(X, Y, Z.astype("float32")) == p(X, Y, Z.astype("float32").astype(float))


@pytest.mark.parametrize("x", [X, np.exp(X), np.c_[X, Y**2], X.round(), FRAME.assign(dose=X)])
def test_the_reported_kernels_give_the_statistic_again(x):
    result = pickle.loads(pickle.dumps(ka.hsic_test(x, Y, given=Z[:, 2], rng=0)))
    again = ka.hsic_test(x, Y, given=Z[:, 2], kernel=result.kernels, rng=0)
    assert again.statistic == same(result.statistic, 1e-8)


def test_a_confounder_that_is_the_difference_of_two_columns():
    x, y, z = confounded(1000, 1)
    start = np.random.default_rng(1).uniform(0, 3e7, 1000)
    assert p(x, z[:, 0] + y, np.c_[start, start + 20 * z[:, 0]]) > 0.01


def test_far_outliers_in_the_confounders():
    x, y, z = confounded(1000)
    z[:10, 0], z[10, 1] = 99999999, -1e300
    assert p(x, y, z) > 0.01
    assert p(x, y + x / 2, z) < 1e-6


def test_constant_confounders_change_nothing():
    plain = ka.hsic_test(X, Y, rng=0)
    for z in np.ones(300), ["a"] * 300, np.zeros((300, 400)):
        result = ka.hsic_test(X, Y, given=z, rng=0)
        assert (result.pvalue, result.statistic) == (plain.pvalue, plain.statistic)
    assert p(X, Y, np.c_[Z, np.ones(300)]) == p(X, Y, Z)
    screens = (ka.hsic_screen(Z, Y, given=z, rng=0) for z in (None, np.ones(300)))
    np.testing.assert_array_equal(*(each.pvalue for each in screens))


@pytest.mark.parametrize("x", [X, np.exp(3 * X), X.round(), X > 0, FRAME["site"], Z, FRAME])
def test_a_variable_that_is_given_has_nothing_left(x):
    for pair in (x, Y), (x, x):
        result = ka.hsic_test(*pair, given=x)
        assert (result.pvalue, result.cka, result.statistic) == (1, 0, 0)


def test_a_variable_and_itself():
    assert ka.hsic_test(X, X, given=Z, unbiased=False).cka == same(1)
    assert p(np.ones(300), Y, Z) == 1


def test_missing_values():
    x, frame = X.copy(), FRAME.copy()
    x[:5], frame.loc[5:9, "site"], frame.loc[10, "dose"] = np.nan, None, np.nan
    result = ka.hsic_test(x, Y, given=frame, nan_policy="omit", rng=0)
    assert result.n_samples == 289
    assert result.pvalue == same(p(X[11:], Y[11:], FRAME[11:]))
    with pytest.raises(ka.InvalidInputError, match=r"given.*'site'"):
        p(X, Y, frame)
    with pytest.raises(ka.InvalidInputError, match=r"given.*'dose'"):
        p(X, Y, frame[["dose", "day"]])
    with pytest.raises(ka.InvalidInputError, match="x contains NaN"):
        p(x, Y, Z)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(300) % 3}, "no valid null"),
        ({"null": "permutation"}, "cannot permute"),
        ({"n_permutations": 99}, "cannot permute"),
        ({"kernel": "adaptive"}, "adaptive"),
        ({"method": "exact"}, "Nyström"),
        ({"method": "rff"}, "Nyström"),
        ({"given": Z[1:]}, "given needs as many rows"),
        ({"given": "age"}, "values of one or more columns"),
        ({"given": np.resize(X, (300, 301))}, "too many columns"),
        ({"given": np.arange(300).astype(str)}, "identifiers"),
        ({"given": np.where(Z > 2, np.inf, Z)}, "given contains infinity"),
        ({"max_memory": 1e4}, "max_memory"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ka.KernalignError, MemoryError), match=message):
        ka.hsic_test(X, Y, **{"given": Z} | options)


def test_few_rows_and_misordered_rows_are_refused():
    with pytest.raises(ka.InsufficientDataError, match="20 rows"):
        p(X[:19], Y[:19], Z[:19])
    with pytest.raises(ka.InvalidInputError, match="different orders"):
        p(pd.Series(X), Y, FRAME[::-1])


def test_dask_says_what_to_do():
    import kernalign.dask as kd

    for name in "hsic_test", "hsic_screen":
        with pytest.raises(ka.InvalidInputError, match=f"call kernalign.{name}"):
            getattr(kd, name)(X, Y, given=Z)


def test_a_screen_is_the_test_of_each_column():
    table = pd.DataFrame({"x": X, "strong": X + Y, "class": np.where(X > 0, "u", "v")})
    table["gaps"] = np.where(np.arange(300) < 40, np.nan, X)
    untestable = {"copy": Z[:, 0], "flat": 1.0, "id": np.arange(300).astype(str)}
    table = table.assign(**untestable, few=np.where(np.arange(300) < 10, X, np.nan))
    result = ka.hsic_screen(table, Y, given=Z, nan_policy="omit", rng=0)
    for index, name in enumerate(table.columns[:4]):
        alone = ka.hsic_test(table[name], Y, given=Z, nan_policy="omit", rng=0)
        found = result.pvalue[index], result.cka[index], result.n_samples[index]
        assert found == same((alone.pvalue, alone.cka, alone.n_samples), 1e-9)
    assert list(result.skipped) == [*untestable, "few"]
    assert "determined" in result.skipped["copy"]
    assert "strong" in result.selected_features
    with pytest.raises(ka.InvalidInputError, match="no valid null"):
        ka.hsic_screen(X, Y, given=Z, groups=np.arange(300) % 3)


def test_the_tests_of_a_table_are_those_of_its_columns():
    table = FRAME[["site", "treated", "grade"]].assign(x=X, y=np.where(Y > 3, np.nan, Y))
    tests = table_tests(read(table, "data", missing=True), omit=True, seed=seed_from(0))
    asked = [(i, j, [k for k in range(5) if k not in (i, j)]) for i, j in combinations(range(5), 2)]
    asked += [(3, j, [0]) for j in (1, 2, 4)]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda each: tests.test(*each, False), 2 * asked))
    for (i, j, given), (pvalue, *_) in zip(2 * asked, found, strict=True):
        columns = (table.iloc[:, each] for each in (i, j, given))
        assert pvalue == same(p(*columns, nan_policy="omit"), 1e-7)
    assert tests.test(3, 2, [], False)[0] == p(X, table["grade"], None, null="spectral")
    for bad in (0, 0, []), (0, 1, [1]), (0, 5, []), (0, 1, [9]):
        with pytest.raises(ka.InvalidInputError):
            tests.test(*bad, False)


def share_rejected(draw, runs=40):
    tests = (draw(np.random.default_rng(seed)) for seed in range(runs))
    return np.mean([ka.hsic_test(x, y, given=z, rng=0).pvalue < 0.05 for x, y, z in tests])


@pytest.mark.parametrize("sites", [30, 100])
def test_sites_that_are_coded_as_numbers(sites):
    def draw(rng):
        site = rng.integers(sites, size=1000)
        return *(rng.normal(size=sites)[site] + rng.normal(size=(2, 1000))), site

    assert share_rejected(draw) <= 0.15


@pytest.mark.parametrize(("days", "period"), [(3650, 365), (730, 20), (4000, 100), (200, 7)])
@pytest.mark.parametrize("dtype", ["M8[D]", float])
def test_dates_explain_seasons(days, period, dtype):
    def draw(rng):
        x, y = np.sin(2 * np.pi * np.arange(days) / period) + 0.3 * rng.normal(size=(2, days))
        return x, y, np.arange(days).astype(dtype)

    assert share_rejected(draw, 20) <= 0.15


@pytest.mark.parametrize("name", CALENDARS)
def test_patterns_in_time_are_explained_and_hide_no_link(name):
    assert np.sum(pvalues(CALENDARS[name], 3650, 10) <= 0.05) <= 2
    assert pvalues(linked(CALENDARS[name], 0.5), 3650, 1) < 1e-4


def test_a_season_costs_no_more_than_knowing_it(rng):
    days, (e, f) = np.arange(3650), rng.normal(size=(2, 3650))
    season, f = 5.0 * (days % 7 > 4), f + e / 5
    found = ka.hsic_test(season + e, season + f, given=days, kernel="linear", unbiased=False)
    e, f = (each - pd.Series(each).groupby(days % 7).transform("mean") for each in (e, f))
    assert found.cka == pytest.approx(np.corrcoef(e, f)[0, 1] ** 2, rel=0.05)


@pytest.mark.parametrize(
    "zone", [None, "Europe/London", "Europe/Berlin", "America/New_York", "Asia/Tokyo"]
)
def test_a_payday_costs_no_more_than_knowing_it(rng, zone):
    days, (e, f) = pd.date_range("2015", periods=3650, tz=zone), rng.normal(size=(2, 3650))
    payday, f = 8.0 * days.is_month_start, f + e / 5
    found = ka.hsic_test(payday + e, payday + f, given=days, kernel="linear", unbiased=False)
    assert found.cka == pytest.approx(np.corrcoef(e, f)[0, 1] ** 2, rel=0.05)


@pytest.mark.parametrize("zone", [None, "Europe/London"])
def test_a_year_shows_the_last_working_day(zone):
    days = pd.date_range("2020", periods=366, tz=zone).repeat(10)
    payday = 3.0 * days.isin(
        pd.date_range("2020", periods=12, freq=pd.offsets.BMonthEnd(), tz=zone)
    )
    assert share_rejected(lambda rng: (*(payday + rng.normal(size=(2, 3660))), days), 20) <= 0.15


@pytest.mark.parametrize("n", [730, 1100])
def test_rare_events_are_not_taken_for_holidays(rng, n):
    days, changed = np.arange(n), 0
    for _ in range(20):
        x = np.isin(days, rng.choice(n, 20, replace=False))
        y = 4 * x + rng.normal(size=n)
        changed += p(x, y, days.astype("M8[D]")) != same(p(x, y, days), 1e-3)
    assert changed <= 2


def test_a_stray_date_does_not_merge_nanoseconds():
    times = np.datetime64("2020", "ns") + 5 * DAYS.astype("m8[ns]")
    times[0] -= np.timedelta64(40, "D")
    assert p(*(4 * np.sin(DAYS / 40) + np.array(NOISE)), times) > 0.01


def test_months_against_the_reference():
    results = (each.hsic_test(*NOISE, given=DAYS.astype("M8[M]")) for each in (ka, reference))
    assert disagreement(*results) < 1e-4


def test_a_sharp_season_gets_all_its_harmonics():
    def draw(rng):
        hours = np.arange(20_000)
        season = np.sin(2 * np.pi * hours / 24) + (hours % 168 >= 120)
        return *(season + 0.15 * rng.normal(size=(2, 20_000))), hours.astype("M8[h]")

    assert share_rejected(draw, 3) <= 1 / 3


@pytest.mark.parametrize("period", [24, 52])
def test_a_precise_ramp_gets_its_exact_period(period):
    time = np.arange(1500)
    ramp = time % period / period - 0.5

    def draw(rng):
        return *(np.array([ramp, 4 * ramp**3]) + 0.003 * rng.normal(size=(2, 1500))), time

    assert share_rejected(draw, 10) <= 0.2
    assert p(ramp, ramp**3, time) == 1


def test_a_random_effect_of_each_of_many_days():
    def draw(rng):
        day = rng.integers(900, size=5000)
        return *(rng.normal(size=900)[day] + rng.normal(size=(2, 5000))), day

    assert share_rejected(draw, 10) <= 0.2


DAYS = np.arange(400)
OTHER, *NOISE = np.random.default_rng(3).normal(size=(3, 400))
PATTERNS = {
    "wave": (np.sin(DAYS / 1.5), DAYS.astype("M8[D]")),
    "two seasons": (2.0 * (DAYS % 7 > 4) + np.sin(DAYS / 2), np.c_[DAYS, OTHER]),
    "paydays": (2.0 * pd.DatetimeIndex(DAYS.astype("M8[D]")).is_month_end, DAYS.astype("M8[D]")),
    "chirp": (np.sin(DAYS**2 / 1500), DAYS),
    "skewed": (np.sin(DAYS**2 / 1500) + np.sin(2.5 * DAYS), np.exp(DAYS / 80)),
    "two chirps": (
        np.sin(DAYS**2 / 3000) + np.sin(stats.rankdata(OTHER) ** 2 / 3000),
        np.c_[DAYS, stats.rankdata(OTHER)],
    ),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_waves_days_and_finer_splines_match_the_definition(name):
    pattern, z = PATTERNS[name]
    x, y = pattern + 0.3 * np.array(NOISE)
    for other, kernel in (y, None), (y > 0.5, ("rbf", None)):
        results = (each.hsic_test(x, other, given=z, kernel=kernel) for each in (ka, reference))
        assert disagreement(*results) < 1e-4


@pytest.mark.parametrize("observance", [holiday.nearest_workday, holiday.next_monday])
def test_holidays_that_are_moved_off_weekends(observance, rng):
    days, (e, f) = pd.date_range("2018", periods=2200), rng.normal(size=(2, 2200))
    dates = [(1, 1), (7, 4), (12, 25)]
    rules = [holiday.Holiday("", month=a, day=b, observance=observance) for a, b in dates]
    is_off = np.any([days.isin(rule.dates(days[0], days[-1])) for rule in rules], axis=0)
    f += e / 5
    pair, options = 9 * is_off + np.array([e, f]), {"kernel": "linear", "unbiased": False}
    ours, theirs = (each.hsic_test(*pair, given=days.values, **options) for each in (ka, reference))
    assert ours.cka == pytest.approx(np.corrcoef(e, f)[0, 1] ** 2, rel=0.1)
    assert disagreement(ours, theirs) < 1e-4


@pytest.mark.parametrize("name", ["two seasons", "chirp"])
def test_screens_tables_and_reported_kernels_find_the_same_patterns(name):
    pattern, z = PATTERNS[name]
    x, y = pattern + 0.3 * np.array(NOISE)
    alone, table = ka.hsic_test(x, y, given=z, rng=0), np.c_[x, y, z]
    assert alone.pvalue > 0.01
    assert p(x, y, z, kernel=alone.kernels) == same(alone.pvalue, 1e-8)
    assert p(y[::-1], x[::-1], z[::-1] * 1e9) == same(alone.pvalue, 1e-4)
    assert ka.hsic_screen(x, y, given=z, rng=0).pvalue[0] == same(alone.pvalue, 1e-9)
    tests = table_tests(read(table, "data"), omit=False, seed=seed_from(0))
    assert tests.test(0, 1, list(range(2, table.shape[1])), False)[0] == same(alone.pvalue, 1e-9)


@pytest.mark.parametrize("kind", ["codes", "dates"])
def test_rough_confounders_against_the_reference(rng, kind):
    z = np.arange(200) % 30 if kind == "codes" else np.arange(200).astype("M8[D]")
    x, y = 2 * np.sin(np.arange(200) % 30 * np.pi / 7.5) + rng.normal(size=(2, 200))
    ours, theirs = (lib.hsic_test(x, y, given=z, rng=0) for lib in (ka, reference))
    assert ours.pvalue == pytest.approx(theirs.pvalue, rel=1e-3)


@pytest.mark.parametrize("fill", [1e13, 1e20, 9.97e36])
def test_a_fill_value_hides_nothing(rng, fill):
    z, e, f = rng.normal(size=(3, 500))
    x, y = np.r_[fill, (z + e)[1:]], np.r_[fill, (z + f)[1:]]
    assert ka.hsic_test(x, z + e + f / 2, given=z).pvalue < 1e-20
    assert ka.hsic_test(x, y, given=z).pvalue > 0.01


def test_bands_and_rounded_sums_of_the_confounders_are_determined(rng):
    age, noise = rng.uniform(20, 80, 200), rng.normal(size=200)
    for x in age > 65, np.digitize(age, [30, 50, 65]), np.digitize(age, [30, 50]).astype(str):
        for lib in ka, reference:
            assert lib.hsic_test(x, 3 * (age > 65) + noise, given=age).pvalue == 1
    z = rng.normal(size=(500, 2))
    x, y = np.float32(z @ [1, 1]), np.float32(z @ [1.5, -2])
    assert ka.hsic_test(x, y, given=np.float32(z)).pvalue == 1


def test_a_screen_refuses_an_outcome_that_is_given(rng):
    x = rng.normal(size=(100, 3))
    with pytest.raises(ka.UntestableError, match="function of given"):
        ka.hsic_screen(x[:, :2], x[:, 2], given=x[:, 2])
