import pickle
import signal
import subprocess
import time
from itertools import product

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernalign import reference
from kernalign.parity.independence import drawn_orders, grouped_error, moved_rungs, replay_error
from kernalign.parity.scores import KERNELS
from kernalign.reference.adaptive import Rung
from scipy.stats import chisquare
from support import (
    TIMEOUT,
    asks_for_terabytes,
    close,
    dependent_samples,
    each_implementation,
    posix_only,
    python_command,
    takes,
)

N = 131
X, Y = dependent_samples(N, 4, 2)
NOISE = np.random.default_rng(1).normal(size=(N, 3))
WORDS = np.array(["ant", "bee", "cat"])[np.digitize(NOISE[:, 0], [-1, 0.3])]
GROUPS = np.arange(N) % 11 % 4
METHODS = ["exact", "nystrom", "rff"]
each_method = pytest.mark.parametrize("method", METHODS)
each_estimator = pytest.mark.parametrize("unbiased", [True, False])


def samples(values, kernel="rbf"):
    return values, kernel, reference.kernel_matrix(values, kernel=kernel)


def prepared(operand):
    if isinstance(operand, ka.KernelFactor):
        return operand, None, operand.features @ operand.features.T
    return operand, None, np.asarray(operand, dtype=float)


# Each is an operand, its kernel and its matrix. Their pairs take every route.
FORMS = {
    "samples": samples(X),
    "float32": samples(NOISE.astype("float32"), "laplacian"),
    "distance": samples(Y, "distance"),
    "linear": samples(NOISE[:, 1:] + 3, "linear"),
    "two classes": samples(NOISE[:, 2] > 1, "delta"),
    "many classes": samples(np.arange(N) ** 2 % 37, "delta"),
    "labels": prepared(ka.KernelMatrix.from_labels(WORDS)),
    "indefinite": prepared(ka.KernelMatrix(np.tanh(X @ X.T))),
    "nystrom": prepared(ka.nystrom_factor(Y, rank=35, rng=0)),
    "rff": prepared(ka.rff_features(NOISE, rank=5, rng=0)),
}


def assert_replays(first, second, groups=None, n_permutations=5, **options):
    (x, x_kernel, k), (y, y_kernel, l) = first, second
    options |= {"groups": groups, "n_permutations": n_permutations}
    result = ka.hsic_test(x, y, kernel=(x_kernel, y_kernel), rng=3, **options)
    if groups is None:
        assert replay_error(result, k, l, 3) < 1e-9
        return result
    moved = [
        [Rung(matrix, "")] if kernel is None else moved_rungs(values, kernel, groups)
        for values, kernel, matrix in (first, second)
    ]
    assert grouped_error(result, (k, l), moved, 3, groups) < 1e-9
    return result


def table(counts):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(4), np.ravel(counts)))
    return cells // 2, cells % 2


@pytest.mark.parametrize(("x", "y"), list(product(FORMS, repeat=2)))
def test_every_pair_of_forms_is_the_dense_test(x, y):
    assert_replays(FORMS[x], FORMS[y], unbiased=True)
    assert_replays(FORMS[x], FORMS[y], GROUPS, unbiased=False)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_kernel_exactly_and_at_full_rank(kernel):
    for options in {}, {"method": "nystrom", "rank": N}:
        assert_replays(samples(X, kernel), samples(NOISE, kernel), **options)


@each_estimator
@pytest.mark.parametrize("n", [4, 5, 16, 33, 257])
def test_sizes_beside_block_edges(n, unbiased):
    x, y = dependent_samples(n)
    for first in samples(x), samples(x, "linear"):
        for second in samples(y), samples(np.arange(n) % 2, "delta"), samples(y, "linear"):
            assert_replays(first, second, n_permutations=3, unbiased=unbiased)


@each_estimator
@pytest.mark.parametrize(("n", "draws"), [(7, 40), (9, 40), (24, 40), (512, 17), (513, 17)])
@takes("TiledTest")
def test_whole_matrices_of_any_size_are_permuted(n, draws, unbiased):
    x, y = dependent_samples(n)
    indefinite = prepared(ka.KernelMatrix(np.tanh(y @ y.T)))
    assert_replays(samples(x), indefinite, np.arange(n) % 2, draws, unbiased=unbiased)


@each_estimator
@pytest.mark.parametrize("groups", [None, np.arange(600) % 7], ids=["free", "grouped"])
@pytest.mark.parametrize("kind", ["normal", "tied", "outliers", "classes"])
@takes("FactoredTest", "TiledTest", "OneSidedPermutations")
def test_one_seed_gives_one_pvalue_by_every_route(kind, groups, unbiased, rng):
    x, y = rng.normal(size=(2, 600))
    x, y = {
        "normal": (x, y),
        "tied": (x > 0.5, y > 0) * np.ones((2, 1)),
        "outliers": (np.r_[x[2:], 1e9, -40], np.r_[1e200, y[1:]]),
        "classes": (x, np.digitize(y, np.linspace(-2, 2, 15)).astype(str)),
    }[kind]
    k, l = (ka.kernel_matrix(each, kernel="auto") for each in (x, y))
    options = {"n_permutations": 520, "unbiased": unbiased, "groups": groups, "rng": 5}
    dense = ka.hsic_test(k, l, kernel="precomputed", **options)
    scale = np.sqrt(ka.hsic(k, k, unbiased=unbiased) * ka.hsic(l, l, unbiased=unbiased))
    factored = ka.hsic_test(x, y, **options)
    assert dense.ranks == (None, None)
    assert None not in factored.ranks
    # Too little memory for the triangle of a matrix leaves only the one-sided route.
    cramped = {"method": "exact", "max_memory": 1e6, **options}
    for result in (
        factored,
        ka.hsic_test(ka.KernelMatrix(k), y, **cramped),
        ka.hsic_test(x, ka.KernelMatrix(l), **cramped),
    ):
        assert result.pvalue == dense.pvalue
        assert result.statistic == pytest.approx(dense.statistic, abs=1e-9 * scale)
        assert np.abs(result.null_distribution - dense.null_distribution).max() < 1e-9 * scale


def test_orders_are_uniform_and_stay_within_groups():
    groups = np.array([0, 1, 0, 2, 1, 0])
    for labels, orders in (None, 720), (groups, 12):
        drawn = drawn_orders(6, 0, 10_000, labels)
        counts = np.unique(drawn, axis=0, return_counts=True)[1]
        assert len(counts) == orders
        assert chisquare(counts).pvalue > 0.001
    assert (groups[drawn] == groups).all()


@each_implementation
@pytest.mark.parametrize("null", ["permutation", "spectral"])
def test_groups_account_for_a_common_cause(lib, null):
    x, y = (NOISE[:, 1:] + 2 * GROUPS[:, None]).T
    options = {"null": null, "n_permutations": 99, "rng": 0}
    assert lib.hsic_test(x, y, **options).pvalue <= 0.01
    within = lib.hsic_test(x, y, groups=GROUPS.astype(str), **options)
    assert (within.pvalue > 0.05, within.null) == (True, "permutation")


@each_method
@each_estimator
@pytest.mark.parametrize(
    ("counts", "pvalue"),
    [([[7, 3], [3, 7]], 0.178895), ([[5, 5], [5, 5]], 1), ([[5, 1], [1, 5]], 0.080087)],
)
def test_rounding_does_not_break_ties(counts, pvalue, method, unbiased):
    x, y = table(counts)
    options = {"n_permutations": 20_000, "unbiased": unbiased, "rng": 0}
    result = ka.hsic_test(x, y, method=method, rank=None if method == "exact" else 20, **options)
    assert result.pvalue == ka.hsic_test(x == 1, y == 1, **options).pvalue
    assert result.pvalue == pytest.approx(pvalue, abs=3 * np.sqrt(pvalue * (1 - pvalue) / 20_000))


@each_implementation
@each_method
def test_the_smallest_pvalue(lib, method):
    x = np.arange(25.0)
    assert lib.hsic_test(x, x, method=method, n_permutations=100, rng=0).pvalue == 1 / 101


@each_implementation
@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(("unbiased", "value"), [(False, 0.0337808856759), (True, 0.0176733869472)])
def test_known_statistics(lib, method, offset, unbiased, value):
    x = np.arange(1.0, 11)
    options = {"kernel": (ka.RBF(3), ka.RBF(9)), "method": method, "unbiased": unbiased}
    result = lib.hsic_test(x + offset, (x - 5) ** 2, n_permutations=1, rng=0, **options)
    assert result.statistic == close(value)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("null", ["permutation", "spectral"])
@pytest.mark.parametrize("scale", [1e4, 1e-200, 1e200])
def test_units_and_sides_do_not_matter(method, null, scale):
    x, y = X[:, 0], X[:, 0] ** 2 + NOISE[:, 0]
    first, *others = (
        ka.hsic_test(*pair, method=method, null=null, n_permutations=99, rng=0)
        for pair in ((x, y), (x, y * scale), (y * scale, x))
    )
    for other in others:
        assert (other.statistic, other.pvalue) == close((first.statistic, first.pvalue), rel=1e-7)


@pytest.mark.parametrize("null", ["permutation", "spectral"])
@pytest.mark.parametrize("kernel", ["linear", "distance", "precomputed"])
def test_scale_does_not_change_the_pvalue(kernel, null):
    x, y = (FORMS["samples"][2], FORMS["float32"][2]) if kernel == "precomputed" else (X, NOISE)
    options = {"kernel": kernel, "null": null, "n_permutations": 99, "rng": 0}
    expected = ka.hsic_test(x, y, **options).pvalue
    for scales in (1e140, 1e-140), (1e-140, 1e-140):
        assert ka.hsic_test(x * scales[0], y * scales[1], **options).pvalue == close(expected, 1e-6)


@each_method
@pytest.mark.parametrize(("n", "rank"), [(500, 60), (1500, 100)])
def test_every_method_finds_a_noisy_line(method, n, rank, rng):
    x = rng.normal(size=n)
    y, rank = x + rng.normal(0, 0.5, n), None if method == "exact" else rank
    result = ka.hsic_test(x, y, method=method, rank=rank, n_permutations=49, rng=0)
    assert (result.pvalue, result.method) == (0.02, method)


@each_method
@each_estimator
@pytest.mark.parametrize("null", ["permutation", "spectral"])
def test_a_constant_is_independent_of_everything(method, unbiased, null):
    options = {"method": method, "unbiased": unbiased, "null": null, "n_permutations": 9}
    for x, kernel in (
        (np.full(N, 0.1), None),
        (np.full((N, 5), 1e8), ka.RBF(1.0)),
        (["a"] * N, None),
    ):
        for pair in (x, Y), (Y, x):
            result = ka.hsic_test(*pair, kernel=kernel, rng=0, **options)
            assert (result.statistic, result.pvalue) == (0, 1)


@each_estimator
def test_lone_events_that_do_not_meet_carry_no_evidence(unbiased):
    assert ka.hsic_test(np.arange(N) == 0, np.arange(N) == 1, unbiased=unbiased, rng=0).pvalue == 1


def test_distance_matrices_are_never_mistaken_for_zero():
    k, l = (ka.KernelMatrix(np.abs(z[:, :1] - z[:, 0])) for z in (X, Y))
    result = ka.hsic_test(k, l, null="spectral", n_permutations=99, rng=0)
    assert (result.pvalue, result.null) == (0.01, "permutation")
    with pytest.raises(ka.InvalidInputError, match="not positive semi-definite"):
        ka.hsic_test_nystrom(k, l)


@pytest.mark.parametrize("landmarks", ["pivoted", "uniform"])
def test_factors_made_with_one_seed_do_not_look_dependent(landmarks, rng):
    def pvalue():
        pair = rng.normal(size=(2, 200, 30))
        f, g = (ka.nystrom_factor(z, rank=20, landmarks=landmarks, rng=0) for z in pair)
        return ka.hsic_test(f, g, unbiased=False, n_permutations=19, rng=rng).pvalue

    assert sum(pvalue() <= 0.05 for _ in range(60)) <= 8


def test_the_result_says_what_was_used():
    result = ka.hsic_test(X, WORDS, kernel="rbf", n_permutations=7, rng=0)
    assert result.kernels == (ka.RBF(ka.median_bandwidth(X)), ka.Delta())
    assert result.statistic == close(ka.hsic(X, WORDS, kernel="rbf", unbiased=True))
    assert result.cka == close(ka.cka(X, WORDS, kernel="rbf", unbiased=True))
    assert (result.method, result.ranks, result.n_samples) == ("exact", (None, 3), N)
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    np.testing.assert_array_equal(copy.null_distribution, result.null_distribution)

    result = ka.hsic_test_nystrom(X, Y, rank=(7, 9), null="spectral", rng=0)
    assert (result.method, result.unbiased, result.ranks) == ("nystrom", False, (7, 9))
    assert (result.null, result.null_distribution) == ("spectral", None)
    result = ka.hsic_test_nystrom(FORMS["nystrom"][0], X, rank=4, n_permutations=1)
    assert result.ranks == (35, 4)


@pytest.mark.parametrize(
    ("n", "columns", "method"),
    [(20_000, 5, "exact"), (250_000, 3, "nystrom"), (250_000, 1, "exact")],
)
def test_the_automatic_method(n, columns, method):
    x, y = dependent_samples(n, columns, 1)
    assert ka.hsic_test(x, y, null="spectral", rng=0).method == method


def test_containers_give_the_same_test():
    expected = ka.hsic_test(X, WORDS, groups=GROUPS, rng=0).null_distribution
    for x, y, groups in (
        (pd.DataFrame(X), pd.Series(WORDS, dtype="category"), pd.Series(GROUPS)),
        (pl.DataFrame(X), pl.Series(WORDS), pl.Series(GROUPS)),
        (np.asfortranarray(X).astype(">f8"), WORDS.tolist(), GROUPS.tolist()),
    ):
        found = ka.hsic_test(x, y, groups=groups, rng=0).null_distribution
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14)


@pytest.mark.usefixtures("restore_threads")
def test_results_have_the_same_bits_at_any_thread_count():
    x, y = dependent_samples(900, 5, 3)
    tall = dependent_samples(9000, 6, 1)

    def results(threads):
        ka.set_num_threads(threads)
        tests = [
            ka.hsic_test(*pair, n_permutations=40, rng=1, **options)
            for pair, options in (
                ((x, y), {}),
                ((x, y[:, 0] > 0), {}),
                ((x, y), {"method": "rff", "rank": 40}),
                ((x, y), {"null": "spectral"}),
                ((tall[0][:, 1], tall[1]), {}),
                (tall, {"rank": 40}),
            )
        ]
        builds = ka.nystrom_factor, ka.rff_features
        return pickle.dumps([tests, [build(tall[0], rank=70, rng=1) for build in builds]])

    assert results(1) == results(2) == results(5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gamma"}, "method"),
        ({"null": None}, "null"),
        ({"n_permutations": 0}, "n_permutations"),
        ({"n_permutations": 1e3}, "n_permutations"),
        ({"rank": (1, 2, 3)}, "pair"),
        ({"rank": -1}, "rank"),
        ({"rank": 5, "method": "exact"}, "rank"),
        ({"max_memory": np.nan}, "max_memory"),
        ({"max_memory": "1 GB"}, "max_memory"),
        ({"rng": -1}, "rng"),
        ({"kernel": "gauss"}, "kernel"),
        ({"kernel": "polynomial", "method": "rff"}, "Nyström"),
        ({"groups": GROUPS[1:]}, "one label per row"),
        ({"groups": np.arange(N)}, "group of their own"),
        ({"groups": np.r_[np.nan, GROUPS[1:]]}, "groups"),
        ({"x": X[1:]}, "rows"),
        ({"x": X[:3], "y": Y[:3]}, "at least 4"),
        ({"y": np.r_[Y[1:, 0], np.inf]}, f"y contains infinity at row {N - 1}"),
        ({"x": X @ X.T}, "precomputed"),
        ({"x": ka.KernelMatrix(np.triu(X @ X.T))}, "symmetric"),
        ({"x": pd.DataFrame({"size": X[:, 0], "animal": WORDS}), "kernel": "rbf"}, "animal"),
        ({"x": pd.Series(X[:, 0]), "y": pd.Series(Y[:, 0])[::-1]}, "order"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.hsic_test(**{"x": X, "y": Y} | options)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (2000, {"method": "exact", "max_memory": 1e6}, 'method="nystrom"'),
        (100_000, {"method": "exact", "null": "permutation"}, 'method="nystrom"'),
        (2000, {"method": "nystrom", "max_memory": 1e5}, "lower the rank"),
        (100, {"method": "rff", "rank": 10**12}, "lower the rank"),
        (100, {"n_permutations": 10**14}, "cannot be allocated"),
    ],
)
@asks_for_terabytes
def test_what_cannot_fit_is_refused(n, options, message):
    with pytest.raises(MemoryError, match=message):
        ka.hsic_test(*dependent_samples(n, 5, 5), **options)


@posix_only
@pytest.mark.parametrize(
    "call",
    [
        "ka.hsic_test(x[:2000], y[:2000], n_permutations=10**7)",
        "ka.hsic_test(x[:5000], y[:5000, 0] > 0, n_permutations=10**7)",
        "ka.hsic_test(x[:, 0], y[:, 0], n_permutations=10**7)",
        "ka.hsic_test(x[:, 0] > 0, y[:, 0] > 0, n_permutations=10**7)",
    ],
    ids=["dense", "one-sided", "factored", "classes"],
)
def test_ctrl_c_stops_every_route(call):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, y = rng.normal(size=(2, 50_000, 5))
        try:
            print("started", flush=True)
            {call}
        except KeyboardInterrupt:
            print(ka.hsic_test(x[:99], x[:99], rng=0).pvalue)
    """
    with subprocess.Popen(python_command(script), stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=TIMEOUT)[0] == "0.001\n"
        finally:
            child.kill()
