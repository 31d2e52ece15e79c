"""The quick ways in which a screen tests a column, against the reference and permutations."""

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from scipy import sparse, stats
from support import assert_close, close, routes_of, takes

N = 640
RNG = np.random.default_rng(0)
Z = RNG.normal(size=(N, 8))
GROUPS = RNG.permutation(N) // 40
OUTCOMES = {"number": Z[:, 0], "classes": np.digitize(Z[:, 0], [-1, 0, 0.7]).astype(str)}


def mostly_zeros():
    """Columns of 1 to 80 values: measurements of either sign, counts, ones, and heavy tails."""
    columns = []
    for count in 1, 3, 12, 30, 80:
        is_kept = np.argsort(np.argsort(Z[:, 0] + 2 * RNG.normal(size=N))) < count
        values = RNG.normal(size=N), RNG.geometric(0.4, N), 1, np.exp(2 * RNG.normal(size=N))
        columns += [is_kept * each for each in values]
    return np.column_stack(columns)


SPARSE = mostly_zeros()


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize(
    "kernel", ["auto", "rbf", "laplacian", "linear", "distance", "polynomial", "delta", ka.RBF(9e3)]
)
def test_sparse_columns_get_the_scores_and_kernels_of_whole_ones(kernel, outcome):
    def screen():
        return ka.hsic_screen(SPARSE, OUTCOMES[outcome], kernel=(kernel, None), rng=0)

    (found, routes), (whole, _) = explain(screen), explain(screen, ["SparseColumn"])
    # A nearly constant kernel would lose its digits that way.
    assert ("SparseColumn" in routes) == isinstance(kernel, str)
    assert found.kernels == whole.kernels
    assert found.unbiased.tolist() == whole.unbiased.tolist()
    assert found.statistic == close(whole.statistic, rel=1e-7)
    assert_close(found.cka, whole.cka)
    # Permutations err by a fifth, and stop at 1e-4.
    floored = [np.maximum(each.log_pvalue, np.log(1e-4)) for each in (found, whole)]
    assert np.abs(np.subtract(*floored)).max() < 1.2
    assert np.abs(np.subtract(*floored)).mean() < 0.25


def test_sparse_columns_match_the_reference():
    found = ka.hsic_screen(sparse.csc_array(SPARSE[:, ::3]), Z[:, 0], rng=0)
    expected = [
        reference.hsic(column, Z[:, 0], kernel="auto", unbiased=unbiased)
        for column, unbiased in zip(SPARSE.T[::3], found.unbiased, strict=True)
    ]
    assert found.statistic == close(expected, rel=1e-8)


@takes("SparseColumn")
def test_sparse_columns_beside_an_outcome_with_gaps():
    y = np.where(np.arange(N) % 7 == 0, np.nan, Z[:, 0])
    kept = ~np.isnan(y)
    found = ka.hsic_screen(sparse.csr_array(SPARSE), y, nan_policy="omit", rng=0)
    assert found.pvalue.tolist() == ka.hsic_screen(SPARSE[kept], y[kept], rng=0).pvalue.tolist()


def test_a_sparse_column_that_marks_a_group_is_skipped():
    x = np.column_stack([2.5 * (GROUPS == 3), (GROUPS == 3) * Z[:, 1]])
    found = ka.hsic_screen(x, Z[:, 0], groups=GROUPS, rng=0)
    assert found.skipped == {0: "is constant within every group"}


@takes("Waves")
@pytest.mark.parametrize("kernel", ["rbf", ka.RBF(0.3), ka.RBF(1e4)])
@pytest.mark.parametrize("unbiased", [False, True])
def test_waves_are_exact(kernel, unbiased):
    z = Z[:203]
    x = np.column_stack([z[:, 1] + z[:, 0], 1e9 + z[:, 2], np.exp(z[:, 3] / 2), 1e4 * z[:, 4]])

    def screen():
        return ka.hsic_screen(x, z[:, 0], kernel=(kernel, "rbf"), unbiased=unbiased, rng=0)

    found = screen()
    assert found.log_pvalue == close(explain(screen, ["Waves"])[0].log_pvalue, rel=1e-3)
    options = {"kernel": (kernel, "rbf"), "unbiased": unbiased}
    assert_close(found.cka, [ka.cka(column, z[:, 0], **options) for column in x.T])


CAUSE = RNG.normal(size=16)[GROUPS]
GROUPED = {
    "no shared cause": (Z[:, 1], Z[:, 0], "auto"),
    "a shared cause": (Z[:, 1] + CAUSE, Z[:, 0] + CAUSE, "auto"),
    "classes": (np.digitize(Z[:, 1] + CAUSE, [-1, 1]), OUTCOMES["classes"], "auto"),
    "sparse": (np.maximum(Z[:, 1] - 1.3, 0), Z[:, 0] + CAUSE / 2, "auto"),
    "heavy tails": (Z[:, 1] / Z[:, 2], Z[:, 0], "auto"),
    "wide outcome": (Z[:, 1] + CAUSE, Z[:, [0, 2, 3, 4]] + CAUSE[:, None], "auto"),
    "no factor": (Z[:, 1] + CAUSE, Z[:, 0] + CAUSE, "laplacian"),
}


@pytest.mark.parametrize("case", GROUPED)
def test_the_null_within_groups_is_that_of_permutations(case):
    column, y, kernel = GROUPED[case]
    rng, rows = np.random.default_rng(1), np.argsort(GROUPS)
    x = np.empty((N, 30))
    x[rows] = rng.permuted(np.tile(column[rows].reshape(16, 40, 1), 30), axis=1).reshape(N, -1)
    options = {"kernel": kernel, "groups": GROUPS, "rng": 0}
    found, routes = explain(lambda: ka.hsic_screen(x, y, **options))
    assert "GroupedNull" in routes
    assert not any("Permutations" in route for route in routes)
    singles = [ka.hsic_test(each, y, n_permutations=399, **options) for each in x.T]
    assert found.statistic == close([each.statistic for each in singles], rel=1e-8)
    expected = [each.pvalue for each in singles]
    assert np.abs(found.pvalue - expected).mean() < 0.04
    assert stats.spearmanr(found.pvalue, expected).statistic > 0.97


def test_strong_columns_in_groups_need_no_permutations():
    x = Z[:, 1:] + CAUSE[:, None] + Z[:, :1] * np.linspace(0.5, 1, 7)
    x[::9, 0] = np.nan
    found = ka.hsic_screen(x, Z[:, 0] + CAUSE, groups=GROUPS, nan_policy="omit", rng=0)
    assert found.pvalue.max() < 1e-8
    assert found.log_pvalue[-1] < found.log_pvalue[1]


def test_few_rows_in_groups_are_permuted():
    routes = routes_of(ka.hsic_screen, Z[:24, 1:], Z[:24, 0], groups=np.arange(24) // 2, rng=0)
    assert "GroupedNull" not in routes
