"""`nan_policy`."""

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from kernalign import reference
from kernalign.sklearn import hsic_classif, hsic_regression
from support import close

N = 240
RNG = np.random.default_rng(0)
Y = RNG.normal(size=N)
WHOLE = pd.DataFrame(
    {
        "size": Y + 3 * RNG.normal(size=N),
        "count": pd.array(RNG.poisson(2, N), "Int64"),
        "paid": pd.array(Y + RNG.normal(size=N) > 0, "boolean"),
        "town": RNG.choice(list("abc"), N),
        "day": pd.date_range("2024", periods=N),
    }
)
FRAME = WHOLE.mask(RNG.random(WHOLE.shape) < 0.08)
OUTCOME = pd.Series(Y).mask(RNG.random(N) < 0.05)
GROUPS = pd.Series(RNG.choice(["north", "south"], N)).mask(RNG.random(N) < 0.05)
each_container = pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
)


def complete(*parts):
    kept = pd.concat(parts, axis=1).notna().all(axis=1)
    return [part[kept] for part in parts]


def summary(result):
    return result.n_samples, result.statistic, result.pvalue, result.kernels


@each_container
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["free", "grouped"])
def test_a_test_omits_the_rows_with_any_missing_value(container, groups):
    x, y, *kept = complete(FRAME, OUTCOME, *[GROUPS][: groups is not None])
    expected = ka.hsic_test(x, y, groups=kept[0] if kept else None, rng=0)
    result = ka.hsic_test(container(FRAME), OUTCOME, groups=groups, nan_policy="omit", rng=0)
    assert summary(result) == summary(expected)
    assert result.n_samples == len(x) < 0.8 * N


def test_the_reference_omits_the_same_rows():
    options = {"nan_policy": "omit", "n_permutations": 1}
    ours, theirs = (lib.hsic_test(FRAME, OUTCOME, **options) for lib in (ka, reference))
    assert (ours.n_samples, ours.statistic) == (theirs.n_samples, close(theirs.statistic))


@pytest.mark.parametrize("name", FRAME)
@pytest.mark.parametrize("kernel", [None, "rbf", ka.Delta(balanced=True)], ids=str)
def test_one_column_of_each_type(name, kernel):
    column = FRAME[name].round() if name == "size" else FRAME[name]
    column = column.dt.floor("30D") if name == "day" else column
    options = {"kernel": (kernel, None), "n_permutations": 19, "rng": 0}
    result = ka.hsic_test(column, OUTCOME, nan_policy="omit", **options)
    assert summary(result) == summary(ka.hsic_test(*complete(column, OUTCOME), **options))


@each_container
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["free", "grouped"])
def test_a_screen_omits_rows_column_by_column(container, groups):
    options = {"correction": None, "rng": 0}
    result = ka.hsic_screen(container(FRAME), OUTCOME, groups=groups, nan_policy="omit", **options)
    for index, name in enumerate(FRAME):
        x, y, *kept = complete(FRAME[name], OUTCOME, *[GROUPS][: groups is not None])
        alone = ka.hsic_screen(x, y, groups=kept[0] if kept else None, **options)
        assert result.n_samples[index] == len(x)
        # The two take other features, and a null statistic is far below the norms that it errs by.
        assert result.statistic[index] == pytest.approx(alone.statistic[0], rel=1e-10, abs=1e-14)
        assert result.pvalue[index] == close(alone.pvalue[0], rel=1e-8)
    again = ka.hsic_screen(FRAME, OUTCOME, groups=groups, kernel=result.kernels, nan_policy="omit")
    np.testing.assert_allclose(again.statistic, result.statistic, rtol=1e-12)


@pytest.mark.parametrize("kind", ["matrix", "labels", "factor"])
def test_a_prepared_operand_loses_the_same_rows(kind):
    x, k = FRAME["size"].to_numpy(), ka.kernel_matrix(Y)
    y = {
        "matrix": ka.KernelMatrix(k),
        "labels": ka.KernelMatrix.from_labels(Y > 0),
        "factor": ka.nystrom_factor(Y, rng=0),
    }[kind]
    k, kept = np.asarray(y) if kind == "labels" else k, ~np.isnan(x)
    expected = ka.hsic(x[kept], k[np.ix_(kept, kept)], kernel=("rbf", None), unbiased=True)
    for test in ka.hsic_test, ka.hsic_screen:
        assert test(x, y, nan_policy="omit").statistic == close(expected, 1e-8)


def test_columns_with_too_few_rows_are_skipped():
    frame = WHOLE[["size"]].assign(none=np.nan, three=pd.Series([1.0, 2, 3]), text=None)
    result = ka.hsic_screen(frame, Y, nan_policy="omit")
    assert result.skipped == dict.fromkeys(["none", "three", "text"], "has too few complete rows")
    assert result.n_samples.tolist() == [N, 0, 3, 0]
    one_sided = ka.hsic_screen(np.where(Y > 0, Y, np.nan), Y > 0, nan_policy="omit")
    assert one_sided.skipped == {0: "has values only where the outcome cannot be tested"}
    with pytest.raises(ka.InsufficientDataError, match="only 0 of the 240"):
        ka.hsic_test(frame, Y, nan_policy="omit")


@pytest.mark.parametrize("test", [ka.hsic_test, ka.hsic_screen])
def test_refusals(test):
    with pytest.raises(ka.InvalidCellError, match="column 'size'"):
        test(WHOLE.assign(size=FRAME["size"]), Y)
    endless = FRAME.assign(size=FRAME["size"].mask(FRAME.index == 200, np.inf))
    with pytest.raises(ka.InvalidCellError, match="infinity at row 200, column 'size'"):
        test(endless, OUTCOME, nan_policy="omit")
    with pytest.raises(ka.InvalidInputError, match="nan_policy"):
        test(WHOLE, Y, nan_policy="propagate")


def test_the_score_functions_omit_too():
    x = FRAME[["size"]].to_numpy()
    for score, y in (hsic_regression, OUTCOME), (hsic_classif, FRAME["town"]):
        kept_x, kept_y = complete(FRAME[["size"]], y)
        assert score(x, y, nan_policy="omit")[0] == close(score(kept_x, kept_y)[0])


def test_skipped_columns_of_one_name_stay_apart(rng):
    y = rng.normal(size=50)
    table = pd.DataFrame(np.c_[y, np.ones(50), np.full(50, np.nan), np.ones(50)], columns=[*"aaab"])
    result = ka.hsic_screen(table, y, nan_policy="omit", rng=0)
    assert result.skipped == {
        ("a", 1): "is constant",
        ("a", 2): "has too few complete rows",
        "b": "is constant",
    }
    assert result.selected_features == ["a"]
    assert "3 skipped" in repr(result)
    assert sum(line.startswith("a ") for line in repr(result).splitlines()) == 1
