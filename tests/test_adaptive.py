"""`kernel="adaptive"`: every engine against the definition, its options, its limits, its power."""

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from kernalign.parity.independence import adaptive_error, grouped_error, moved_rungs
from kernalign.reference.adaptive import Rung, ladder
from sklearn.datasets import load_wine

RNG = np.random.default_rng(0)
N = 61
X, Y = RNG.normal(size=(2, N, 3))
WIDE = RNG.normal(size=(N, 200))
NAMES = RNG.choice(["a", "b", "b", "c"], N)
TABLE = pd.DataFrame({"size": np.exp(X[:, 0]), "name": NAMES})
SPARSE = (RNG.random((2, N)) < 0.15) * RNG.exponential(size=(2, N))


def adaptive(x, y, **options):
    return ka.hsic_test(x, y, **{"kernel": "adaptive", "n_permutations": 19, "rng": 0} | options)


def ripple(n, periods=8, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(2 * np.pi * periods * x) + noise * rng.normal(size=n)


@pytest.mark.parametrize(
    ("x", "y", "stacked"),
    [
        (X[:, 0], Y[:, 0], True),
        (X, Y[:, 0], True),
        (WIDE, X, True),
        (TABLE, WIDE, True),
        (*SPARSE, True),
        (X, NAMES, False),
        (np.arange(N) % 5, Y[:, 0], False),
        (NAMES, np.arange(N) % 3 == 0, False),
    ],
)
@pytest.mark.parametrize(("unbiased", "groups"), [(True, None), (False, np.arange(N) % 4)])
def test_it_equals_its_definition(x, y, stacked, unbiased, groups):
    result, routes = explain(lambda: adaptive(x, y, unbiased=unbiased, groups=groups))
    assert ("StackedBandwidths" in routes) == stacked
    if groups is None:
        error = adaptive_error(result, ladder(x), ladder(y), 0)
    else:
        moved = [moved_rungs(each, "adaptive", groups) for each in (x, y)]
        whole = [ka.kernel_matrix(v, kernel=k) for v, k in zip((x, y), result.kernels, strict=True)]
        error = grouped_error(result, whole, moved, 0, groups)
    assert error < (1e-6 if stacked else 1e-9)
    assert (result.method, result.null, result.error) == ("exact", "permutation", None)
    assert result.pvalue == (1 + np.sum(result.null_distribution >= result.statistic)) / 20
    again = ka.hsic_test(x, y, kernel=result.kernels, unbiased=unbiased, n_permutations=1)
    assert (again.statistic, again.cka) == pytest.approx((result.statistic, result.cka), rel=1e-8)


def test_stacked_bandwidths_permute_as_each_pair_does():
    x, y = np.random.default_rng(1).normal(size=(2, 150, 2))

    def call():
        return adaptive(x, y, n_permutations=600)

    stacked, (each, routes) = call(), explain(call, forbidden=["StackedBandwidths"])
    assert "StackedBandwidths" not in routes
    assert (stacked.pvalue, stacked.kernels) == (each.pvalue, each.kernels)
    tolerance = 1e-4 * each.null_distribution.std()
    assert stacked.null_distribution == pytest.approx(each.null_distribution, abs=tolerance)


def test_ladders_end_where_rows_have_no_neighbours():
    assert [len(ladder(x)) for x in (X[:, 0], WIDE, NAMES)] == [6, 4, 1]


@pytest.mark.parametrize("other", ["linear", "delta", ka.RBF(0.7), None, "precomputed"])
def test_the_other_kernel_of_a_pair_stays_as_it_is(other):
    y = NAMES if other == "delta" else Y
    l = reference.kernel_matrix(y, kernel="rbf" if other == "precomputed" else other or "auto")
    result = adaptive(l if other == "precomputed" else y, X, kernel=(other, "adaptive"))
    assert adaptive_error(result, [Rung(l, other)], ladder(X), 0) < 1e-9


def test_a_kernel_matrix_is_one_rung():
    l = ka.kernel_matrix(Y)
    result = adaptive(X, ka.KernelMatrix(l))
    assert result.kernels[1] == "precomputed"
    assert adaptive_error(result, ladder(X), [Rung(l, "precomputed")], 0) < 1e-9


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("other", ["column", "classes", "ranks"])
def test_bins_lose_nothing_of_values_that_lie_apart(other, unbiased):
    rng = np.random.default_rng(2)
    x, y = rng.integers(30, size=(2, 510)) / 2
    y = {"column": y, "classes": (y // 4).astype(str), "ranks": y // 2}[other]
    options = {"unbiased": unbiased, "groups": np.arange(510) % 3}
    binned, exact = adaptive(x, y, **options), adaptive(x, y, method="exact", **options)
    assert (binned.method, binned.error, binned.ranks[0]) == ("binned", (0, 0), 30)
    assert (exact.method, binned.pvalue, binned.kernels) == ("exact", exact.pvalue, exact.kernels)
    tolerance = 5e-3 * exact.null_distribution.std()
    assert binned.null_distribution == pytest.approx(exact.null_distribution, abs=tolerance)


@pytest.mark.parametrize("draw", ["normal", "standard_cauchy", "lognormal"])
def test_binned_draws_follow_the_exact_ones(draw):
    x, y = getattr(np.random.default_rng(3), draw)(size=(2, 800))
    binned, exact = (adaptive(x, y, method=m, n_permutations=99) for m in ("auto", "exact"))
    assert np.corrcoef(binned.null_distribution, exact.null_distribution)[0, 1] > 0.97
    assert max(binned.ranks) <= 128
    assert 0 < max(binned.error) < 0.15


@pytest.mark.parametrize("unbiased", [False, True])
def test_many_rows_report_the_binned_statistic(unbiased):
    x, y = ripple(6000, periods=12, noise=3)
    result = adaptive(x, y, unbiased=unbiased, n_permutations=99)
    exact = ka.hsic_test(x, y, kernel=result.kernels, unbiased=unbiased, null="spectral")
    assert (result.method, result.pvalue) == ("binned", 0.01)
    assert (result.statistic, result.cka) == pytest.approx((exact.statistic, exact.cka), rel=0.1)


def test_one_column_has_no_limit_on_rows():
    x, y = ripple(200_000, periods=20, noise=10)
    result = adaptive(x, y, max_memory=2e7, n_permutations=99)
    assert (result.pvalue, result.null) == (0.01, "permutation")
    assert result.kernels[0].bandwidth <= ka.median_bandwidth(x) / 8


@pytest.mark.parametrize("n", [100, 700])
def test_units_and_threads_do_not_matter(n, restore_threads):
    x, y = ripple(n, noise=3)
    result = adaptive(x, y, n_permutations=99)
    assert adaptive(1e-30 * x, 1e30 * y, n_permutations=99).pvalue == result.pvalue
    ka.set_num_threads(1)
    alone = adaptive(x, y, n_permutations=99)
    assert alone.null_distribution.tobytes() == result.null_distribution.tobytes()


def test_the_unit_of_each_column_does_not_matter():
    scaled = adaptive(X * [1e6, 1, 1e-6], Y)
    assert scaled.null_distribution == pytest.approx(adaptive(X, Y).null_distribution, rel=1e-4)


def test_missing_rows_are_omitted():
    gaps = np.where(np.arange(N) < 5, np.nan, Y[:, 0])
    result, rest = adaptive(X, gaps, nan_policy="omit"), adaptive(X[5:], Y[5:, 0])
    assert (result.n_samples, result.pvalue, result.kernels) == (N - 5, rest.pvalue, rest.kernels)
    with pytest.raises(ka.InvalidInputError, match="NaN"):
        adaptive(X, gaps)


@pytest.mark.parametrize("n", [2, 3, 4, 50, 600])
def test_a_constant_is_independent(n):
    result = adaptive(np.ones(n), np.sqrt(np.arange(n) + 0.5), unbiased=False)
    assert (result.pvalue, result.cka) == (1, 0)
    assert result.null_distribution == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "spectral"}, "no spectral null"),
        ({"method": "nystrom"}, "no low-rank factors"),
        ({"method": "rff"}, "no low-rank factors"),
        ({"rank": 10}, "no low-rank factors"),
        ({"method": "binned"}, "method must be"),
    ],
)
def test_options_without_a_meaning_are_refused(options, message):
    with pytest.raises(ka.InvalidInputError, match=message):
        adaptive(X, Y, **options)


def test_prepared_operands_are_refused():
    k = ka.KernelMatrix(ka.kernel_matrix(X))
    with pytest.raises(ka.InvalidInputError, match="needs samples"):
        adaptive(k, k)
    with pytest.raises(ka.InvalidInputError, match="needs samples"):
        adaptive(k, Y, kernel=("adaptive", "rbf"))
    with pytest.raises(ka.InvalidInputError, match="no low-rank factors"):
        adaptive(ka.nystrom_factor(X, rank=5, rng=0), Y)


@pytest.mark.parametrize("function", [ka.cka, ka.hsic, ka.hsic_screen, ka.kernel_matrix])
def test_only_tests_take_it(function):
    with pytest.raises(ka.InvalidInputError, match="only hsic_test and mmd_test"):
        function(X, Y[:, 0], kernel="adaptive")


@pytest.mark.parametrize(
    ("shape", "classes", "options", "message"),
    [
        ((30_000, 2), False, {}, "max_memory is 4.000 GiB"),
        ((1000, 2), False, {"max_memory": 1e6}, "test of 1000 rows needs"),
        ((100_000, 1), False, {"max_memory": 1e6}, "test of 100000 rows needs"),
        ((100_001, 2), True, {}, "limit of 100000 rows"),
        ((50, 1), False, {"n_permutations": 10**6, "max_memory": 1e8}, "use fewer"),
    ],
)
def test_large_inputs_are_refused(shape, classes, options, message):
    x, y = np.random.default_rng(0).normal(size=(2, *shape))
    with pytest.raises(MemoryError, match=message):
        adaptive(x, y[:, 0] > 0 if classes else y, **options)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize(
    ("rows", "cuts"), [(X, [25]), (WIDE, [10, 30]), (Y[:, 0], [40]), (NAMES, [30])]
)
def test_samples_are_their_pooled_rows_against_labels(rows, cuts, unbiased):
    samples, groups = np.split(rows, cuts), np.arange(N) % 2
    labels = np.digitize(np.arange(N), cuts).astype(str)
    options = {"unbiased": unbiased, "groups": groups, "n_permutations": 99, "rng": 0}
    result = ka.mmd_test(*samples, kernel="adaptive", **options)
    pooled = adaptive(rows, labels, **options)
    assert (result.pvalue, result.kernels) == (pooled.pvalue, pooled.kernels)
    assert result.pvalue == (1 + np.sum(result.null_distribution >= result.statistic)) / 100
    expected = reference.mmd_test(*samples, kernel=result.kernels[0], **options)
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-9)
    assert result.pairwise == pytest.approx(expected.pairwise, rel=1e-9)
    assert result.witness == pytest.approx(expected.witness, abs=1e-11)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("count", [2, 3])
def test_many_binned_rows_have_a_witness_and_pairs(count, unbiased):
    rng = np.random.default_rng(6)
    samples = [rng.integers(30 + 2 * at, size=2600 + at) / 2 for at in range(count)]
    result = ka.mmd_test(*samples, kernel="adaptive", unbiased=unbiased, n_permutations=99, rng=0)
    exact = ka.mmd_test(*samples, kernel=result.kernels, unbiased=unbiased)
    assert (result.method, result.error, result.pvalue) == ("binned", 0, 0.01)
    assert result.statistic == pytest.approx(exact.statistic, rel=5e-3)
    assert result.pairwise == pytest.approx(exact.pairwise, rel=5e-3)
    if count == 2:
        assert result.witness == pytest.approx(exact.witness, abs=1e-4)
        first, second = np.split(result.witness, [2600])
        assert first.mean() - second.mean() == pytest.approx(result.statistic, rel=1e-9)


def test_samples_refuse_what_has_no_meaning():
    with pytest.raises(ka.InvalidInputError, match="only hsic_test and mmd_test"):
        ka.mmd(X, Y, kernel="adaptive")
    with pytest.raises(ka.InvalidInputError, match="no spectral null"):
        ka.mmd_test(X, Y, kernel="adaptive", null="spectral")


def test_the_reference_has_it_too():
    x, y = ripple(60, periods=4, noise=0.1)
    options = {"kernel": "adaptive", "n_permutations": 99, "rng": 0}
    for name, pair in ("hsic_test", (x, y)), ("mmd_test", (x, np.round(3 * x[:40]) / 3)):
        ours, theirs = (getattr(module, name)(*pair, **options) for module in (ka, reference))
        assert ours.pvalue == theirs.pvalue == 0.01
        again = getattr(ka, name)(*pair, kernel=theirs.kernels)
        assert again.statistic == pytest.approx(theirs.statistic, rel=1e-8)


def test_it_finds_ripples_that_the_median_misses():
    pairs = [ripple(100, seed=seed) for seed in range(30)]
    median, found = (
        np.mean([adaptive(*pair, kernel=k, n_permutations=99).pvalue <= 0.05 for pair in pairs])
        for k in ("auto", "adaptive")
    )
    assert median < 0.3 < 0.8 < found


def test_it_holds_its_size():
    rng = np.random.default_rng(5)
    pvalues = [adaptive(*rng.standard_cauchy((2, 30)), rng=rng).pvalue for _ in range(600)]
    assert 0.025 < np.mean(np.less_equal(pvalues, 0.05)) < 0.075


def test_a_real_table():
    wine = load_wine(as_frame=True)
    result = ka.hsic_test(wine.data, wine.target.astype(str), kernel="adaptive", rng=0)
    assert (result.pvalue, result.kernels[1]) == (0.001, ka.Delta(balanced=True))
    assert len(result.kernels[0].bandwidth) == 13
