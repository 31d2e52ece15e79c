"""Times and huge whole numbers keep their differences, or are refused."""

import datetime as dt

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_close, close

STEPS = np.arange(40)
TREND = STEPS + np.random.default_rng(0).normal(size=40)
DAYS = np.datetime64("2021-03-01") + STEPS.astype("m8[D]")
STAMPS = pd.Series(DAYS.astype("M8[s]"))
BIG = 4 * 10**18
IDS = BIG + 7 * STEPS

TIMES = {
    "datetime64": DAYS,
    "big-endian": DAYS.astype(">M8[ns]"),
    ".dt.date": STAMPS.dt.date,
    "Period": STAMPS.dt.to_period("D"),
    "datetimes": DAYS.astype("M8[s]").tolist(),
    "summer time": list(STAMPS.dt.tz_localize("UTC").dt.tz_convert("CET").dt.to_pydatetime()),
    "durations": [dt.timedelta(days) for days in range(40)],
    "NumPy objects": np.fromiter(DAYS - DAYS[0], object),
    "Arrow dates": pa.table({"day": DAYS}),
    "polars": pl.DataFrame({"day": DAYS, "constant": 1}),
}
WHOLE_NUMBERS = {
    "int64": IDS,
    "negative": -IDS,
    "uint64": IDS.astype("uint64") + np.uint64(2**63),
    "beyond 64 bits": [10**30 + 7 * step for step in range(40)],
    "list beside floats": [[value, 0.5] for value in IDS.tolist()],
    "objects": IDS.astype(object),
    "pandas": pd.DataFrame({"id": IDS, "constant": 0.5}),
    "pandas signed and unsigned": pd.DataFrame({"id": IDS, "constant": np.uint64(1)}),
    "pandas nullable": pd.Series(IDS, dtype="Int64"),
    "polars": pl.DataFrame({"id": IDS, "constant": 0.5}),
    "Arrow": pa.table({"id": IDS, "constant": np.ones(40)}),
}
NEED_NUMBERS = [
    lambda x: ka.kta(x, TREND, kernel="linear"),
    lambda x: ka.kernel_matrix(x, kernel="distance"),
    lambda x: ka.nystrom_factor(x),
    lambda x: ka.LdaModel.fit(x, STEPS % 2),
]


@pytest.mark.parametrize("kernel", [ka.RBF, ka.Laplacian, ka.Matern])
@pytest.mark.parametrize(
    ("x", "step"),
    [pytest.param(x, 86400, id=name) for name, x in TIMES.items()]
    + [pytest.param(x, 7, id=name) for name, x in WHOLE_NUMBERS.items()]
    + [pytest.param(IDS.astype("M8[ns]"), 7e-9, id="nanoseconds")],
)
def test_differences_are_kept(x, step, kernel):
    assert ka.cka(x, TREND, kernel=kernel()) == close(ka.cka(STEPS, TREND, kernel=kernel()))
    assert ka.median_bandwidth(x) == close(step * ka.median_bandwidth(STEPS))
    expected = ka.kernel_matrix(STEPS, kernel=kernel(bandwidth=3))
    assert_close(ka.kernel_matrix(x, kernel=kernel(bandwidth=3 * step)), expected)


@pytest.mark.parametrize("name", TIMES)
def test_a_trend_is_found(name):
    assert ka.hsic_test(TIMES[name], TREND, kernel="rbf", rng=0).pvalue == 0.001


def test_two_arguments_share_an_origin():
    expected = ka.kernel_matrix(7 * STEPS[:5], 7 * STEPS)
    assert_close(ka.kernel_matrix(IDS[:5], IDS), expected)
    assert_close(ka.kernel_matrix([float(BIG)], IDS), expected[:1])
    assert_close(ka.kernel_matrix(DAYS[:5].tolist(), STAMPS), expected)
    assert_close(ka.kernel_matrix(DAYS[:5].tolist(), STAMPS, kernel="delta"), np.eye(5, 40))


def test_a_difference_beyond_64_bits():
    ends = np.array([-(2**63) + 1, 2**63 - 1])
    assert ka.kernel_matrix(ends, kernel=ka.Laplacian(2.0**64))[0, 1] == close(np.exp(-1))


def test_a_far_value_costs_the_others_nothing():
    assert_close(
        ka.kernel_matrix([0, *IDS], kernel=ka.Laplacian(7))[1:, 1:],
        ka.kernel_matrix(STEPS, kernel=ka.Laplacian(1)),
    )


@pytest.mark.parametrize("dtype", ["int64", "M8[ns]"])
def test_clusters_that_no_origin_serves(dtype):
    with pytest.raises(ka.InvalidInputError, match="too wide a range"):
        ka.kernel_matrix(np.r_[STEPS, IDS].astype(dtype))


@pytest.mark.parametrize("call", NEED_NUMBERS)
@pytest.mark.parametrize(
    ("x", "message"),
    [(x, "dates or durations.* convert") for x in TIMES.values()]
    + [(x, "float64 would round") for x in WHOLE_NUMBERS.values()],
)
def test_refused_where_an_origin_would_matter(x, message, call):
    with pytest.raises(ka.InvalidInputError, match=message):
        call(x)


def test_huge_numbers_that_float64_holds_are_taken():
    assert_close(
        ka.kernel_matrix(STEPS * 2**55, kernel="linear"), np.outer(STEPS, STEPS) * 2.0**110
    )


@pytest.mark.parametrize("hold", [np.asarray, np.ndarray.tolist, pa.array])
def test_as_labels_they_are_classes(hold):
    labels, k = hold(DAYS[STEPS % 3]), ka.kernel_matrix(TREND)
    assert ka.kta(k, labels) == ka.kta(k, STEPS % 3)
    assert list(ka.LdaModel.fit(TREND, labels).classes) == list(DAYS[:3])
    with pytest.raises(ka.InvalidInputError, match="distinct times"):
        ka.kta(k, hold(DAYS))


@pytest.mark.parametrize(
    ("other", "message"),
    [(dt.timedelta(1), "dates with durations"), (dt.datetime(2020, 1, 1, tzinfo=dt.UTC), "zone")],
)
def test_times_without_a_difference(other, message):
    with pytest.raises(ka.InvalidInputError, match=message):
        ka.kernel_matrix([dt.datetime(2020, 1, 1), other])


def test_a_far_date_beside_nanoseconds_does_not_wrap_round():
    with pytest.raises(ka.InvalidInputError, match="too long a time"):
        ka.kernel_matrix([dt.date(9999, 1, 1), pd.Timestamp(1, unit="ns")])


def test_harmless_rounding_of_whole_numbers_is_no_error(rng):
    x, y = 17 * 10**17 + rng.integers(10**17, size=50), rng.normal(size=50)
    assert ka.hsic(x, y, kernel="linear") == ka.hsic(x.astype(float), y, kernel="linear")


@pytest.mark.parametrize("kernel", ["linear", "distance"])
def test_a_test_takes_times_under_any_kernel_that_centring_frees_of_its_origin(kernel, rng):
    days, y = rng.integers(400, size=50), rng.normal(size=50)
    result = ka.hsic_test(days.astype("datetime64[D]"), y, kernel=kernel)
    assert result.cka == pytest.approx(ka.cka(days, y, kernel=kernel, unbiased=True), rel=1e-9)
