"""`hsic_screen`: scores, p-values by every route, corrections, frames and displays."""

import io
import pickle
from functools import partial

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernalign._kernalign import explain
from kernalign.reference.screening import adjust_pvalues, column_scores
from kernalign.sklearn import hsic_classif, hsic_regression
from matplotlib.figure import Figure
from scipy import stats
from sklearn.feature_selection import SelectFdr, SelectKBest
from support import assert_close, close, takes
from threadpoolctl import threadpool_limits

BALANCED = ka.Delta(balanced=True)


def data(n=200, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, columns))
    return x, x[:, 0] ** 2 + rng.normal(size=n)


def sparse(x, share, seed=1):
    return x * (np.random.default_rng(seed).random(x.shape) < share)


@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "matern", "linear", "polynomial", "distance"]
)
def test_scores_are_the_references(kernel):
    x, y = data()
    result = ka.hsic_screen(x, y, kernel=kernel, rng=0)
    statistic, cka = column_scores(x, y, (kernel, kernel))
    assert_close(result.statistic, statistic)
    assert_close(result.cka, cka)


@pytest.mark.parametrize("outcome", ["number", "classes", "wide", "factor", "matrix"])
def test_pvalues_are_those_of_single_spectral_tests(outcome):
    x, y = data(n=400)
    wide = np.column_stack([y, data(n=400, seed=5)[0]])
    y = {
        "number": y,
        "classes": y > 1,
        "wide": wide,
        "factor": ka.nystrom_factor(wide, rank=20, rng=0),
        "matrix": ka.KernelMatrix(ka.kernel_matrix(wide)),
    }[outcome]
    singles = [ka.hsic_test(column, y, null="spectral") for column in x.T]
    assert {single.null for single in singles} == {"spectral"}
    result = ka.hsic_screen(x, y)
    # One test sketches the spectrum of a wide outcome, where screening computes all of it.
    tolerance = 0.05 if outcome == "wide" else 1e-4
    assert result.log_pvalue == close(np.log([one.pvalue for one in singles]), rel=tolerance)
    assert_close(result.statistic, [single.statistic for single in singles])


@pytest.mark.parametrize(
    "case", ["sparse", "rare outcome", "both", "groups", "sparse groups", "wide"]
)
def test_sequential_pvalues_agree_with_many_permutations(case):
    x, y = data(n=300, columns=1)
    y = y + 12 * data(n=300, seed=3)[0][:, 0]
    x = sparse(x, 0.02) if case in ("sparse", "both", "sparse groups", "wide") else x
    y = y > np.quantile(y, 0.98) if case in ("rare outcome", "both") else y
    y = np.column_stack([y, data(n=300, seed=4)[0]]) if case == "wide" else y
    groups = np.arange(300) // 30 if "groups" in case else None
    expected = ka.hsic_test(x, y, groups=groups, n_permutations=9999, rng=0).pvalue
    runs = [ka.hsic_screen(x, y, groups=groups, rng=seed).pvalue[0] for seed in range(40)]
    # 25 / p is the number of permutations drawn, whose mean is known; its error here is about 3%.
    assert 1 / np.mean(1 / np.array(runs)) == close(expected, rel=0.15)


@takes("RareRowPermutations")
def test_rare_rows_that_meet_get_their_hypergeometric_pvalue():
    x, y = np.isin(np.arange(1000), [0, 1, 11]), np.arange(1000) % 10 == 1
    exact = stats.hypergeom.sf(1, 1000, 3, 100)
    runs = [ka.hsic_screen(x, y, rng=seed).pvalue[0] for seed in range(100)]
    assert 1 / np.mean(1 / np.array(runs)) == close(exact, rel=0.08)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", ka.Polynomial(2)])
@pytest.mark.parametrize("rare", ["class", "values"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_block_of_entries_ranks_the_draws_as_factors_do(rng, unbiased, kernel, rare, dtype):
    rows = np.arange(300)
    y = rows < 4 if rare == "class" else np.where(rows < 5, 1e3 * (rows + 1), 7)
    x = (0.1 * (3 + np.exp(rng.normal(size=(300, 12)) + (rows < 3)[:, None]))).astype(dtype)
    screen = partial(ka.hsic_screen, x, y, kernel=(kernel, None), unbiased=unbiased, rng=0)
    by_entries, routes = explain(screen, ["FactoredTest"])
    by_factors, others = explain(
        screen, ["RareBlockPermutations", "OneSidedPermutations", "Lattice"]
    )
    assert "RareBlockPermutations" in routes
    assert "RareRowPermutations" in others
    assert by_entries.pvalue == close(by_factors.pvalue, rel=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "distance", "laplacian"])
@takes("RareBlockPermutations")
def test_a_rare_class_meets_a_skewed_column_without_a_factor(kernel):
    y = np.arange(600) < 4
    x = np.exp(3 * (np.random.default_rng(0).normal(size=600) + 0.7 * y))
    expected = ka.hsic_test(x, y, kernel=(kernel, None), n_permutations=19_999, rng=0).pvalue
    runs = [ka.hsic_screen(x, y, kernel=(kernel, None), rng=seed).pvalue[0] for seed in range(40)]
    assert 1 / np.mean(1 / np.array(runs)) == close(expected, rel=0.15)


def test_permutations_go_far_enough_to_select_one_sparse_column_among_many():
    x, _ = data(n=500, columns=600)
    x, y = sparse(x, 0.02), data(n=500, seed=2)[1]
    result = ka.hsic_screen(x, y + 20 * (x[:, 17] != 0), correction="holm", alpha=0.01, rng=0)
    assert np.flatnonzero(result.selected).tolist() == [17]


def test_groups_absorb_a_shared_cause():
    x, y = data(n=240, columns=2, seed=1)
    site = np.arange(240) % 4
    x, y = x + 3 * site[:, None], y + 3 * site
    assert ka.hsic_screen(x, y, rng=0).selected.tolist() == [True, True]
    assert ka.hsic_screen(x, y, groups=site, rng=0).pvalue[1] > 0.05


@pytest.mark.parametrize(("share", "rare"), [(1, False), (0.01, False), (1, True), (0.01, True)])
def test_null_columns_reject_no_more_often_than_they_should(share, rare):
    x, _ = data(n=400, columns=1000, seed=7)
    y = data(n=400, seed=8)[1]
    result = ka.hsic_screen(sparse(x, share), y > np.quantile(y, 0.98) if rare else y, rng=0)
    for level in 0.05, 0.01:
        assert (result.pvalue <= level).sum() <= stats.binom.ppf(0.999, 1000, level)
    assert share < 1 or (result.pvalue <= 0.05).sum() >= stats.binom.ppf(0.001, 1000, 0.04)


@pytest.mark.parametrize("correction", ["fdr_bh", "fdr_by", "holm", None])
def test_corrections(correction):
    x, y = data(columns=30)
    result = ka.hsic_screen(x[:, [*range(30), 4]], y + x[:, 1], correction=correction, alpha=0.2)
    assert_close(result.adjusted_pvalue, adjust_pvalues(result.pvalue, correction))
    assert result.selected.tolist() == (result.adjusted_pvalue <= 0.2).tolist()
    if correction in ("fdr_bh", "fdr_by"):
        expected = stats.false_discovery_control(result.pvalue, method=correction[-2:])
        assert result.adjusted_pvalue == close(expected)


def test_constant_columns_and_more_columns_than_rows():
    x, y = data(n=30, columns=5000)
    x[:, 123], x[:, 124] = 0.1, np.arange(30) == 7
    result = ka.hsic_screen(x, y, unbiased=True, rng=0)
    for column in 123, 124:
        assert (result.pvalue[column], result.statistic[column], result.cka[column]) == (1, 0, 0)
    assert np.isfinite(result.log_pvalue).all()
    assert ka.hsic_screen(x[:, :3], np.ones(30)).pvalue.tolist() == [1, 1, 1]


def test_very_strong_columns_are_ranked_by_log_pvalue():
    x, _ = data(n=20_000, columns=3)
    result = ka.hsic_screen(x, 2 * x[:, 0] + x[:, 1])
    assert result.pvalue[:2].tolist() == [0, 0]
    assert -np.inf < result.log_pvalue[0] < result.log_pvalue[1] < -745 < result.log_pvalue[2]


@pytest.mark.parametrize("library", [pd, pl])
def test_each_column_of_a_mixed_frame_gets_its_own_kernel(library):
    x, y = data()
    codes = np.digitize(x[:, 0], [-1, 0, 1])
    columns = {"number": x[:, 0], "text": np.array(list("wxyz"))[codes], "flag": x[:, 0] > 1}
    frame = library.DataFrame({**columns, "whole": codes, "category": codes.astype(str)})
    if library is pd:
        frame["category"] = pd.Categorical(codes)
    else:
        frame = frame.cast({"category": pl.Categorical})
    result = ka.hsic_screen(frame, y)
    assert result.features == ("number", "text", "flag", "whole", "category")
    kernels = ["rbf", BALANCED, BALANCED, "ordinal", BALANCED]
    expected = [
        column_scores(values[:, None], y, (kernel, "rbf"))[0, 0]
        for values, kernel in zip([x[:, 0], codes, x[:, 0] > 1, codes, codes], kernels, strict=True)
    ]
    assert_close(result.statistic, expected)


def test_a_column_does_not_depend_on_threads_layout_or_neighbours():
    x, y = data(columns=12)
    x[:, ::2] = sparse(x[:, ::2], 0.03)
    expected = ka.hsic_screen(x, y, rng=3).log_pvalue
    with threadpool_limits(1):
        np.testing.assert_array_equal(ka.hsic_screen(x, y, rng=3).log_pvalue, expected)
    np.testing.assert_array_equal(ka.hsic_screen(x[:, ::-1], y, rng=3).log_pvalue, expected[::-1])
    np.testing.assert_array_equal(
        ka.hsic_screen(np.asfortranarray(x), y, rng=3).log_pvalue, expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correction": "bonferroni"}, "correction"),
        ({"alpha": 0}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"groups": [0, 1]}, "groups"),
        ({"kernel": "precomputed"}, "kernel"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.hsic_screen(*data(), **options)


def test_bad_data():
    x, y = data()
    with pytest.raises(ka.DimensionMismatchError):
        ka.hsic_screen(x, y[1:])
    with pytest.raises(ka.InsufficientDataError):
        ka.hsic_screen(x[:3], y[:3])
    x[5, 2] = np.nan
    for values in x, pd.DataFrame(x).assign(text="a"):
        with pytest.raises(ka.InvalidInputError, match=r"x contains NaN.* row 5, column 2"):
            ka.hsic_screen(values, y)


def test_names_are_shown_as_typed_and_results_pickle():
    x, y = data(columns=2)
    names = ["a$_{b$", "<b>"]
    result = pickle.loads(pickle.dumps(ka.hsic_screen(pd.DataFrame(x, columns=names), y)))
    ax = result.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert [label.get_text() for label in ax.get_yticklabels()] == names[::-1]
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert all(name in repr(result) for name in names)
    assert result.to_frame()["selected"].to_dict() == dict(zip(names, [True, False], strict=True))


def test_score_functions_drive_the_selectors():
    x, y = data(n=400, columns=20)
    classes = np.digitize(y, [0, 1, 2]) * 7 % 5
    assert SelectKBest(hsic_classif, k=1).fit(x, classes).get_support(indices=True).tolist() == [0]
    assert SelectFdr(hsic_regression).fit(x, y).get_support(indices=True).tolist() == [0]
    assert_close(hsic_classif(x, classes)[0], column_scores(x, classes, ("rbf", BALANCED))[1])


@pytest.mark.parametrize("row", [0, 1, 499_999])
def test_one_odd_row_among_many_is_nothing_without_the_diagonal(row, rng):
    x, y = np.zeros(500_000), rng.normal(size=500_000)
    x[row] = 3.0
    assert ka.hsic(x, y, kernel="linear", unbiased=True) == 0
    assert ka.hsic_screen(x, y > 0, unbiased=True).pvalue == [1]
    expected = 9 * (y[row] - y.mean()) ** 2 / len(y) ** 2
    biased = ka.hsic_test(x, y, kernel="linear", unbiased=False, null="spectral", n_permutations=9)
    assert biased.statistic == close(expected, rel=1e-8)
