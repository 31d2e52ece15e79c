"""`hsic_pairs`: every test is a screen's, by every route; real tables; the result's displays."""

import io
import pickle

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernalign import reference
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.datasets import load_wine
from support import asks_for_terabytes, assert_close, routes_of, takes


def related(n=150, columns=6, seed=0):
    x = np.random.default_rng(seed).normal(size=(n, columns))
    x[:, 1] += x[:, 0] ** 2
    return x


def awkward(n=300):
    """Columns for the spectral null under either estimator, and columns for permutations."""
    rng = np.random.default_rng(0)
    columns = dict(enumerate(related(n).T)) | {
        "skewed": rng.lognormal(size=n),
        "far rows": rng.standard_cauchy(n),
        "flag": rng.random(n) < 0.4,
        "rare": rng.random(n) < 0.03,
        "three ones": np.arange(n) < 3,
        "one one": np.arange(n) == 1,
        "mostly 0": rng.normal(size=n) * (rng.random(n) < 0.05),
        "counts": rng.poisson(2, n),
        "site": rng.choice(list("abc"), n, p=[0.8, 0.17, 0.03]),
        "town": rng.integers(0, 130, n).astype(str),
        "size": pd.Categorical(rng.choice(list("SML"), n), list("SML"), ordered=True),
        "day": pd.date_range("2020", periods=n),
    }
    return pd.DataFrame(columns)


def assert_equals_screens(table, rtol=1e-5, **options):
    """Without a correction, a screen and the pairs take the same number of permutations."""
    table, options = pd.DataFrame(table), options | {"correction": None, "rng": 0}
    result = ka.hsic_pairs(table, **options)
    for j in range(1, table.shape[1]):
        screen = ka.hsic_screen(table.iloc[:, :j], table.iloc[:, j], **options)
        np.testing.assert_allclose(result.cka[:j, j], screen.cka, rtol=0, atol=1e-9)
        np.testing.assert_allclose(result.pvalue[:j, j], screen.pvalue, rtol=rtol)
        np.testing.assert_array_equal(result.n_samples[:j, j], screen.n_samples)
        np.testing.assert_array_equal(result.unbiased[:j, j], screen.unbiased)
    for name in "cka", "pvalue", "adjusted_pvalue", "n_samples", "tested", "unbiased":
        np.testing.assert_array_equal(getattr(result, name), getattr(result, name).T)


@pytest.mark.parametrize("unbiased", [True, False])
@pytest.mark.parametrize("kernel", [None, "linear", "polynomial", "matern", "distance"])
def test_the_ckas_are_the_references(kernel, unbiased):
    x, options = related(60), {"kernel": kernel, "unbiased": unbiased}
    assert_close(ka.hsic_pairs(x, rng=0, **options).cka, reference.hsic_pairs(x, **options).cka)


@takes("SharedFactors", "RareRowPermutations", "SpectralNull")
def test_columns_of_every_kind_get_the_tests_of_a_screen():
    # The eigenvalues of a long lattice have four digits.
    assert_equals_screens(awkward().drop(columns="mostly 0"), rtol=1e-3)
    # A screen estimates the skewness of a sparse column from other rows.
    assert_equals_screens(awkward().iloc[:, [12, 0, 6, 8, 13, 16]], rtol=0.1)


@pytest.mark.parametrize("kernel", ["distance", "laplacian"])
@takes("SharedFactors", "Sorted")
def test_sorted_kernels_get_the_tests_of_a_screen(kernel):
    table = awkward(200)[[0, 1, "skewed", "site", 2, "far rows"]]
    assert_equals_screens(table, rtol=0.02, kernel=kernel)


def test_many_columns_span_several_blocks():
    assert_equals_screens(related(80, 27))


def test_each_pair_is_tested_on_its_own_rows():
    x = related(200, 15)
    x[:30, 0:12:3] = x[20:60, 1:12:3] = x[5, 14] = np.nan
    assert "SharedFactors" in routes_of(ka.hsic_pairs, x[:, :12], nan_policy="omit")
    # Here some pairs have x and y the other way round, which moves the allowance for skewness.
    assert_equals_screens(x, rtol=0.01, nan_policy="omit")
    assert_close(ka.hsic_pairs(x, nan_policy="omit").cka, reference.hsic_pairs(x).cka)


@pytest.mark.parametrize("option", ["given", "groups", "clusters", "series"])
@pytest.mark.parametrize("gaps", [False, True])
def test_designs_are_those_of_a_screen(option, gaps):
    x, labels = related(120, 4), np.arange(120.0) // 10
    if gaps:
        x[7, 2] = labels[3] = np.nan
    assert_equals_screens(x, nan_policy="omit", **{option: option == "series" or labels})


def test_given_removes_a_common_cause_and_skips_what_it_determines():
    z, *noise = np.random.default_rng(0).normal(size=(4, 400))
    for order in slice(None), slice(None, None, -1):
        columns = {"z": 2 * z, "a": z + noise[0], "b": z + noise[1], "c": noise[1] + noise[2]}
        result = ka.hsic_pairs(pd.DataFrame(columns).iloc[:, order], given=z)
        assert [sorted(pair) for pair in result.selected_pairs] == [["b", "c"]]
        assert result.skipped == {"z": "is determined by the given columns"}


def test_a_short_series_warns_that_it_cannot_select():
    with pytest.warns(UserWarning, match="of the 45 pairs beat every shift"):
        ka.hsic_pairs(related(60, 10), series=True, rng=0)


@pytest.mark.parametrize("width", [1, 5])
def test_other_gives_a_block_of_all_pairs(width):
    x = related(150, 12)[:, [0, *range(2, 12), 1]]
    result, whole = ka.hsic_pairs(x[:, :-width], x[:, -width:]), ka.hsic_pairs(x)
    np.testing.assert_allclose(result.pvalue, whole.pvalue[:-width, -width:], rtol=1e-6)
    assert result.tested.all()
    assert result.selected_pairs == [(0, width - 1)]
    expected = stats.false_discovery_control(result.pvalue.ravel())
    assert_close(result.adjusted_pvalue.ravel(), expected)


@pytest.mark.parametrize("method", ["bh", "by"])
def test_the_correction_counts_each_tested_pair_once(method):
    x = np.c_[related(), np.ones(150)]
    result, pairs = ka.hsic_pairs(x, correction=f"fdr_{method}"), np.triu_indices(6, 1)
    expected = stats.false_discovery_control(result.pvalue[pairs], method=method)
    assert_close(result.adjusted_pvalue[pairs], expected)
    np.testing.assert_array_equal(result.cka.diagonal(), [1] * 6 + [0])
    assert not result.selected.diagonal().any()


@pytest.mark.parametrize("correction", ["fdr_bh", "holm"])
def test_permutations_go_on_until_a_lone_rare_pair_is_selected(correction):
    x = related(200, 60, seed=1)[:, 1:]
    x[:, :2] = np.arange(200)[:, None] < 4
    result = ka.hsic_pairs(x, correction=correction, rng=0)
    assert result.selected_pairs == [(0, 1)]
    assert result.adjusted_pvalue[0, 1] == pytest.approx(0.025, rel=1e-3)


def test_permutations_stop_early_where_many_pairs_are_selected():
    x = related(200, 60)
    x[:, :2], x[:, 30:] = np.arange(200)[:, None] < 4, x[:, 30:] + x[:, [29]]
    result = ka.hsic_pairs(x, rng=0)
    assert result.selected[0, 1]
    assert result.pvalue[0, 1] == pytest.approx(1e-4, rel=1e-3)


def as_read():
    rng = np.random.default_rng(0)
    day, site = np.arange(200), rng.choice(["north", "south"], 200)
    frame = pd.DataFrame(
        {
            "id": [f"r{row}" for row in day],
            "day": pd.Timestamp("2020") + pd.to_timedelta(day, "D"),
            "site": site,
            "heat": (day / 50 - 2) ** 2 + rng.normal(size=200),
            "rain": (site == "north") + rng.normal(size=200),
            "batch": 1,
            "empty": np.nan,
        }
    )
    frame.loc[:9, "site"], frame.loc[5:24, "heat"] = None, np.nan
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    "load",
    [
        lambda text: pd.read_csv(text, parse_dates=["day"]),
        lambda text: pl.read_csv(text, try_parse_dates=True),
        lambda text: pl.read_csv(text, try_parse_dates=True).to_arrow(),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_a_table_as_it_is_read(load):
    table = load(io.StringIO(as_read()))
    with pytest.raises(ka.InvalidCellError, match="site"):
        ka.hsic_pairs(table)
    result = ka.hsic_pairs(table, nan_policy="omit", rng=0)
    assert sorted(result.selected_pairs) == [("day", "heat"), ("site", "rain")]
    assert result.skipped == {
        "id": "is categorical and has no repeated value, or hardly any",
        "batch": "is constant",
        "empty": "has too few complete rows",
    }
    assert result.n_samples[2, 1:5].tolist() == [190, 190, 175, 190]


def test_a_pair_without_shared_rows_is_left_out_and_its_columns_are_not():
    x = related(100, 3)
    x[:50, 0] = x[50:, 1] = np.nan
    result = ka.hsic_pairs(x, nan_policy="omit")
    assert (result.skipped, result.tested[0].tolist()) == ({}, [False, False, True])
    assert "not tested: 1 more" in repr(result)
    assert len(result.to_frame()) == 2


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_sparse_tables_give_the_dense_answer(form):
    x = related(200, 8) * (np.random.default_rng(1).random((200, 8)) < np.linspace(0.9, 0, 8))
    given = sparse.coo_array(x).asformat(form)
    for pair, dense in ((given, None), (x, None)), ((x[:, :3], given), (x[:, :3], x)):
        actual, expected = ka.hsic_pairs(*pair, rng=0), ka.hsic_pairs(*dense, rng=0)
        assert_close(actual.cka, expected.cka)
        np.testing.assert_allclose(actual.pvalue, expected.pvalue, rtol=1e-5)
        assert actual.skipped == expected.skipped == {7: "is constant"}


def test_the_kernels_give_the_same_result_again():
    table = awkward().iloc[:, 5:]
    first = ka.hsic_pairs(table, rng=0)
    for kernel in first.kernels, (first.kernels[0], None):
        assert_close(ka.hsic_pairs(table, kernel=kernel, rng=0).cka, first.cka)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("kernel", [None, "linear"])
def test_units_do_not_matter(unit, kernel):
    x = related()
    scaled = ka.hsic_pairs(x * [unit, 1, 1, 1 / unit, 1, 1], kernel=kernel)
    np.testing.assert_allclose(scaled.pvalue, ka.hsic_pairs(x, kernel=kernel).pvalue, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([related()[:, 0]], {}, "table has one column"),
        ([related(3)], {}, "at least 4 rows"),
        ([related(), related(9)], {}, "other needs as many rows as table"),
        ([related()], {"kernel": ("rbf", "linear")}, "no other table"),
        ([related()], {"kernel": (["rbf"], None)}, "one for each column of table"),
        ([related()], {"alpha": 1}, "alpha must lie"),
        ([related()], {"correction": "sidak"}, "correction must be"),
        ([related()], {"clusters": np.arange(150) % 3}, "at least 6 clusters"),
        ([related()], {"given": np.arange(9)}, "given needs as many rows as table"),
        ([related()], {"given": np.arange(150), "series": True}, "needs independent rows"),
        ([related(), pd.DataFrame({"v": [np.inf] * 150})], {"nan_policy": "omit"}, "other.*'v'"),
        ([pd.DataFrame(related()), pd.DataFrame(related())[::-1]], {}, "different orders"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.hsic_pairs(*arguments, **options)


@asks_for_terabytes
def test_too_many_columns_are_refused_at_once():
    with pytest.raises(MemoryError):
        ka.hsic_pairs(sparse.eye_array(10, 1_000_000))


def test_the_result_prints_lists_and_pickles():
    result = ka.hsic_pairs(load_wine(as_frame=True).frame, rng=0)
    frame = result.to_frame()
    assert len(frame) == 91
    assert frame["cka"].is_monotonic_decreasing
    strongest = result.rows.index(frame["row"][0]), result.columns.index(frame["column"][0])
    assert frame["pvalue"][0] == result.pvalue[strongest]
    assert repr(result).splitlines()[2].split()[:2] == list(result.selected_pairs[0])
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize("with_other", [False, True])
def test_the_plot_puts_related_columns_together_and_colours_the_selected(with_other):
    rng, family = np.random.default_rng(0), np.arange(12) % 3
    x, y = rng.normal(size=(200, 3))[:, family] + 0.7 * rng.normal(size=(2, 200, 12))
    result = ka.hsic_pairs(np.c_[x, np.ones(200)], y if with_other else None, alpha=1e-4)
    ax = result.plot(Figure().subplots())
    rows, columns = (list(map(int, ticks(axis))) for axis in (ax.yaxis, ax.xaxis))
    assert [np.count_nonzero(np.diff(family[order])) for order in (rows, columns)] == [2, 2]
    colours = ax.images[-1].get_array()
    np.testing.assert_array_equal(~colours.mask, result.selected[np.ix_(rows, columns)])
    assert ticks(result.plot(Figure().subplots(), reorder=False).yaxis) == [*map(str, range(12))]


def test_a_new_figure_names_200_columns():
    ax = ka.hsic_pairs(related(40, 200), rng=0).plot()
    pyplot.close(ax.figure)
    assert len(ticks(ax.xaxis)) == len(ticks(ax.yaxis)) == 200


@pytest.mark.parametrize("table", [related(50, 2), np.ones((50, 2))], ids=["tested", "constant"])
def test_names_stay_text(table):
    result = ka.hsic_pairs(pd.DataFrame(table, columns=[r"$\nope$", "<b>"]))
    result.plot(Figure().subplots()).figure.savefig(io.BytesIO())
    assert "<b>" not in result._repr_html_()


def test_skipped_columns_of_two_arrays_stay_apart():
    x, y = np.random.default_rng(0).normal(size=(2, 60, 4))
    x[:, 0], y[:, :2] = 1, 1
    x[:30, 1], y[30:, 2] = np.nan, np.nan
    result = ka.hsic_pairs(x, y, nan_policy="omit", rng=0)
    assert list(result.skipped) == [0, ("other", 0), ("other", 1)]
    assert "3 columns skipped" in repr(result)
    assert "not tested: 1 more" in repr(result)
