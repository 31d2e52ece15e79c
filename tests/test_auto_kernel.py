"""`Auto`, and the kernels that it stands for."""

import pickle

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from kernalign import reference
from kernalign.parity.independence import replay_error
from scipy.spatial.distance import pdist, squareform
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from support import assert_close, assert_scores_match, close

N = 150
RNG = np.random.default_rng(0)
SIGNAL, NOISE, OTHER = RNG.normal(size=(3, N))
OUTCOME = SIGNAL + 3 * OTHER
GRADES = ["low", "fair", "good", "top"]
RANKS = np.digitize(SIGNAL + NOISE, [-1, 0, 1.5])
FRAME = pd.DataFrame(
    {
        "size": np.exp(SIGNAL),
        "town": RNG.choice(["Oslo", "Rome", "Lima"], N, p=[0.6, 0.35, 0.05]),
        "grade": pd.Categorical.from_codes(RANKS, GRADES, ordered=True),
        "paid": NOISE > 0.5,
        "children": RNG.poisson(1.5, N),
        "day": pd.Timestamp("2024") + pd.to_timedelta(RNG.integers(15, size=N), "D"),
    }
)
VARIABLES = {name: FRAME[name] for name in FRAME} | {
    "numbers": np.c_[SIGNAL, 1e4 * NOISE, RANKS],
    "categories": FRAME[["town", "grade"]],
    "frame": FRAME,
}
each_variable = pytest.mark.parametrize("name", VARIABLES)


def centred(k):
    return k - k.mean(axis=0) - k.mean(axis=1)[:, None] + k.mean()


def balanced(labels):
    same = np.equal.outer(labels, labels)
    return same / same.sum(axis=0)


def in_polars(frame):
    columns = {name: frame[name].to_numpy() for name in frame}
    return pl.DataFrame(
        columns | {"grade": pl.Series(frame["grade"].tolist(), dtype=pl.Enum(GRADES))}
    )


def test_each_kind_of_variable_gets_its_kernel():
    used = {
        name: ka.hsic_test(x, OUTCOME, n_permutations=1).kernels[0] for name, x in VARIABLES.items()
    }
    assert used["size"] == ka.RBF(ka.median_bandwidth(FRAME["size"]))
    assert used["town"] == used["paid"] == ka.Delta(balanced=True)
    assert used["grade"] == ka.Ordinal(ka.median_bandwidth(RANKS))
    assert used["children"] == ka.Ordinal(ka.median_bandwidth(FRAME["children"]))
    assert used["day"] == ka.RBF(86400 * ka.median_bandwidth(FRAME["day"].dt.day))
    assert [type(used[name]) for name in ("numbers", "frame")] == [ka.RBF, ka.Mixed]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (np.arange(N) % 20, ka.Ordinal),
        (np.arange(N) % 20 - 5.0, ka.Ordinal),
        (np.arange(N) % 21, ka.RBF),
        (np.arange(N) % 3 / 2, ka.RBF),
    ],
)
def test_only_a_few_whole_numbers_may_be_classes(values, kind):
    assert type(ka.hsic_test(values, OUTCOME, n_permutations=1).kernels[0]) is kind


def test_the_kernels_by_their_definitions():
    town = FRAME["town"].to_numpy(str)
    assert_close(ka.kernel_matrix(town, kernel="auto"), balanced(town))

    gaps = pdist(RANKS[:, None])
    parts = np.exp(-((squareform(gaps) / np.median(gaps[gaps > 0])) ** 2) / 2), balanced(RANKS)
    expected = sum(part / np.linalg.norm(centred(part)) for part in parts)
    assert_close(ka.kernel_matrix(FRAME["grade"], kernel="auto"), expected)

    # Zeros and ones have a scale of 1, in whatever unit.
    squares = np.not_equal.outer(town, town) + squareform(pdist(FRAME[["paid"]] * 1.0))
    expected = np.exp(-squares / 2 / np.median(np.sqrt(squares[squares > 0])) ** 2)
    frame = pd.DataFrame({"town": town, "paid": 250.0 * FRAME["paid"]})
    assert_close(ka.kernel_matrix(frame, kernel="auto"), expected)


def test_two_balanced_variables_give_pearsons_chi_square():
    x, y = FRAME["town"].to_numpy(str), RANKS.astype(str)
    expected = chi2_contingency(crosstab(x, y).count).statistic
    assert ka.hsic_test(x, y, unbiased=False).statistic * N**3 == close(expected)


@each_variable
@pytest.mark.parametrize("other", ["size", "town", "children", "frame"])
def test_scores_and_permutations_match_the_reference(name, other):
    x, y = VARIABLES[name], VARIABLES[other][::-1].reset_index(drop=True)
    assert_scores_match(x, y, "auto")
    k, l = (reference.kernel_matrix(each, kernel="auto") for each in (x, y))
    for unbiased in True, False:
        result = ka.hsic_test(x, y, n_permutations=5, unbiased=unbiased, rng=3)
        assert replay_error(result, k, l, 3) < 1e-9
        assert result.cka == pytest.approx(reference.cka(k, l, unbiased=unbiased), abs=1e-9)


@pytest.mark.parametrize("classes", [3, 40])
def test_balanced_classes_against_a_stored_matrix(classes, rng):
    labels, k = rng.zipf(1.3, 900) % classes, ka.kernel_matrix(rng.normal(size=(900, 6)))
    result = ka.hsic_test(ka.KernelMatrix(k), labels.astype(str), n_permutations=30, rng=1)
    assert replay_error(result, k, balanced(labels), 1) < 1e-9


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_scales_from_a_sample_of_many_rows(dtype, rng):
    x = (rng.lognormal(size=(1300, 4)) * [1, 1e3, 1, 1]).astype(dtype)
    x[:, 2] *= rng.random(1300) < 0.01
    unseen = np.setdiff1d(range(1300), ka._kernalign.spread_rows(1000, 1300))[:3]
    x[:, 3] = np.isin(range(1300), unseen) * 1e-3
    assert_close(
        ka.kernel_matrix(x, kernel="auto"), reference.kernel_matrix(x, kernel="auto"), dtype
    )


@each_variable
def test_new_rows_meet_the_kernel_of_the_fitted_ones(name):
    x = VARIABLES[name]
    assert_close(ka.kernel_matrix(x[:7], x, kernel="auto"), ka.kernel_matrix(x, kernel="auto")[:7])


@each_variable
def test_the_kernels_of_a_result_give_its_statistic_again(name):
    result = pickle.loads(pickle.dumps(ka.hsic_test(VARIABLES[name], RANKS, rng=0)))
    again = ka.hsic_test(VARIABLES[name], RANKS, kernel=result.kernels, rng=0)
    assert (again.statistic, again.pvalue) == (close(result.statistic), result.pvalue)
    assert again.kernels == result.kernels
    assert ka.hsic(VARIABLES[name], RANKS, kernel=result.kernels, unbiased=True) == close(
        result.statistic
    )


def test_a_kernel_that_met_categories_forgets_them():
    kernel = ka.hsic_test(FRAME[["size", "town"]], OUTCOME, kernel=(ka.Mixed(2.0), None)).kernels[0]
    x = np.c_[SIGNAL, 5 * RANKS]
    assert_close(ka.kernel_matrix(x, kernel=kernel), ka.kernel_matrix(x, kernel=ka.RBF(2.0)))


@pytest.mark.parametrize("container", [pd.DataFrame, in_polars, pa.Table.from_pandas])
@pytest.mark.parametrize("null", ["auto", "spectral"])
def test_units_names_and_containers_do_not_matter(container, null):
    other = FRAME.assign(
        size=32 - FRAME["size"] * 1e-6,
        town=FRAME["town"].map({"Oslo": "z", "Rome": "a", "Lima": "m"}),
        day=FRAME["day"].dt.as_unit("ms") + pd.Timedelta(days=900),
    )
    expected = ka.hsic_test(FRAME, OUTCOME, null=null, rng=0)
    result = ka.hsic_test(container(other), 1e9 * OUTCOME, null=null, rng=0)
    assert 0.001 < expected.pvalue < 1
    assert (result.pvalue, result.cka) == (close(expected.pvalue, 1e-6), close(expected.cka, 1e-6))
    screens = [ka.hsic_screen(x, OUTCOME, rng=0) for x in (FRAME, container(other))]
    np.testing.assert_allclose(screens[1].pvalue, screens[0].pvalue, rtol=1e-6)


def test_a_column_in_thousands_does_not_hide_another():
    assert ka.hsic_test(np.c_[1000 * NOISE, SIGNAL], SIGNAL + OTHER, rng=0).pvalue == 0.001


def test_distinct_rows_of_booleans_are_as_integers(rng):
    x = rng.random((200, 64)) < 0.5
    y = x[:, :4].sum(axis=1) > 2
    booleans, integers = (ka.hsic_test(each, y, rng=0) for each in (x, x.astype(int)))
    assert (booleans.statistic, booleans.pvalue) == (integers.statistic, 0.001)


def test_ordered_categories_keep_their_order_however_many(rng):
    for levels in 5, 60:
        codes = rng.integers(levels, size=N)
        names = rng.permutation(levels).astype(str)
        x = pd.Series(pd.Categorical.from_codes(codes, names, ordered=True))
        result = ka.hsic_test(x, OUTCOME)
        assert result.statistic == close(ka.hsic_test(codes, OUTCOME).statistic)
        assert ka.hsic_test(x, OUTCOME, kernel=result.kernels).statistic == close(result.statistic)


def test_a_named_kernel_means_what_it_says():
    result = ka.hsic_test(VARIABLES["numbers"], FRAME["grade"], kernel="rbf")
    assert result.kernels == (ka.RBF(ka.median_bandwidth(VARIABLES["numbers"])), ka.Delta())


def test_a_factor_of_numbers_maps_new_rows():
    x = VARIABLES["numbers"]
    factor = ka.nystrom_factor(x, kernel="auto", rank=N, rng=0)
    expected = ka.kernel_matrix(x, kernel="auto")[:5]
    np.testing.assert_allclose(factor.transform(x[:5]) @ factor.features.T, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["town", "children", "categories"])
def test_other_factors_serve_their_own_rows_only(name):
    factor = ka.nystrom_factor(VARIABLES[name], kernel="auto", rng=0)
    assert ka.cka(factor, VARIABLES[name], kernel="auto") == close(1)
    with pytest.raises(ka.InvalidInputError, match=r"new (ones|rows)"):
        factor.transform(VARIABLES[name])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ka.Delta(balanced="yes"), "True or False"),
        (lambda: ka.cka(np.c_[RANKS, RANKS], RANKS, kernel="ordinal"), "one column"),
        (lambda: ka.cka(np.arange(300), np.arange(300), kernel="ordinal"), "up to 256"),
        (lambda: ka.hsic_test(FRAME, OUTCOME, method="rff"), "Nyström"),
        (lambda: ka.hsic_test(FRAME, OUTCOME, kernel=(ka.Mixed([1, 2]), None)), "each column"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ka.KernalignError, match=message):
        call()
