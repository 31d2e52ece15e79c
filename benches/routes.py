"""What each special route gains: one call is timed with the route, and with it forbidden.

It fails if a route does not run, runs though forbidden, or changes the answer.

    python benches/routes.py [part of a route's name]
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import kernalign as ka
import numpy as np
from cases.sparse import one_hot, tfidf
from kernalign import _kernalign
from scipy import sparse
from table import assert_same_answer, duration

SECONDS_PER_ROUTE = 0.6
MIN_ROUNDS = 3


class Case(NamedTuple):
    route: str
    """A variant of ``Route`` in the core, or a function of the extension that may return None."""
    title: str
    setup: Callable[[], tuple[Any, ...]]
    call: Callable[..., Any]
    tolerance: float = 1e-9
    """The largest difference between the two answers, relative to their largest value."""


def pair(*shape: int, dtype: str = "float64") -> tuple[Any, Any]:
    """Two dependent normal samples, so that no statistic is near 0."""
    x, noise = np.random.default_rng(0).standard_normal((2, *shape))
    return x.astype(dtype), (x + noise).astype(dtype)


def one(*shape: int, dtype: str = "float64") -> tuple[Any]:
    return pair(*shape, dtype=dtype)[:1]


def heavy_pair(n: int) -> tuple[Any, Any]:
    x, noise = np.random.default_rng(0).standard_cauchy((2, n))
    return x, x + noise


def with_outlier(*shape: int) -> tuple[Any, Any]:
    x, y = pair(*shape)
    x[7] = 1e9
    return x, y


def against_first(*shape: int, columns: int = 1) -> tuple[Any, Any]:
    x, y = pair(*shape)
    return x, y[:, :columns].copy()


def classes(n: int, count: int, seed: int = 1) -> Any:
    return np.random.default_rng(seed).integers(count, size=n).astype(str)


def with_classes(count: int, *shape: int) -> tuple[Any, Any]:
    return *one(*shape), classes(shape[0], count)


def unequal(rows: int, other_rows: int, columns: int) -> tuple[Any, Any]:
    return pair(rows, columns)[0], pair(other_rows, columns)[1]


def matrices(n: int) -> tuple[Any, ...]:
    return tuple(ka.kernel_matrix(x) for x in pair(n, 4))


def skewed_and_rare(n: int, count: int) -> tuple[Any, Any]:
    y = np.arange(n) < 10
    return np.exp(2 * one(n, count)[0] + 4 * y[:, None]), y


def rare_columns(n: int, count: int) -> tuple[Any, Any]:
    """Eight true rows in the outcome and in each column, of which two are shared."""
    rows = np.arange(n)
    columns = [np.isin(rows, [0, 1, *range(10 + 6 * k, 16 + 6 * k)]) for k in range(count)]
    return np.array(columns).T, rows < 8


def words(n: int) -> tuple[Any, Any]:
    return tfidf(n), tfidf(n, seed=1)


def sparse_columns(n: int, count: int) -> tuple[Any, Any]:
    x, y = with_classes(5, n, count)
    return sparse.csc_array(np.maximum(x - 2.88, 0)), y


def null(x: Any, y: Any, **options: Any) -> Any:
    return ka.hsic_test(x, y, n_permutations=199, rng=0, **options).null_distribution


def spectral(x: Any, y: Any, **options: Any) -> float:
    return ka.hsic_test(x, y[::-1], null="spectral", rng=0, **options).pvalue


def screen(x: Any, y: Any) -> Any:
    return ka.hsic_screen(x, y, rng=0).pvalue


def nystrom(x: Any, **options: Any) -> Any:
    return ka.nystrom_factor(x, rng=0, **options).features


linear_cka, rbf_cka = partial(ka.cka, kernel="linear"), partial(ka.cka, kernel="rbf")
rbf_matrix = partial(ka.kernel_matrix, kernel=ka.RBF(30.0))

CASES = [
    Case("Factors", "linear `cka`, 20,000 × 32", partial(pair, 20_000, 32), linear_cka),
    Case(
        "ExactFactors",
        "polynomial `cka`, 5,000 × 2",
        partial(pair, 5000, 2),
        partial(ka.cka, kernel="polynomial"),
    ),
    Case("Lattice", "RBF `cka`, 10,000 × 1 with heavy tails", partial(heavy_pair, 10_000), rbf_cka),
    Case(
        "LatticeSketch",
        "spectral test, 100,000 × 1 with a narrow bandwidth",
        partial(pair, 100_000),
        partial(spectral, kernel=ka.RBF(0.02)),
        1e-6,
    ),
    Case(
        "Outliers",
        "unbiased linear `cka`, 5,000 × 5 with an outlier",
        partial(with_outlier, 5000, 5),
        partial(linear_cka, unbiased=True),
    ),
    Case(
        "OneRead",
        "linear `hsic`, 10,000 × 500 against one column",
        partial(against_first, 10_000, 500),
        partial(ka.hsic, kernel="linear"),
    ),
    Case(
        "SkippedNorm",
        "unbiased linear `hsic`, 10,000 × 500 against four columns",
        partial(against_first, 10_000, 500, columns=4),
        partial(ka.hsic, kernel="linear", unbiased=True),
    ),
    Case(
        "SharedProduct",
        "`cka_matrix`, 50 layers of 10,000 × 1",
        lambda: (list(pair(50, 10_000)[0][:, :, None]),),
        lambda layers: ka.cka_matrix(layers).values,
    ),
    Case(
        "StoredSquares",
        "`frobenius_norm_sq`, a 3,000² float32 matrix",
        lambda: (ka.KernelMatrix(*one(3000, 3000, dtype="float32")),),
        ka.KernelMatrix.frobenius_norm_sq,
    ),
    Case(
        "Sorted",
        "distance `cka`, 5,000 × 1",
        partial(pair, 5000),
        partial(ka.cka, kernel="distance"),
    ),
    Case(
        "LabelsInRegisters",
        "`cka`, a 2,500² matrix and three classes",
        lambda: (matrices(2500)[0], classes(2500, 3)),
        ka.cka,
    ),
    Case("SymmetryProbe", "`cka`, two 2,000² matrices", partial(matrices, 2000), ka.cka),
    Case("DistanceExpansion", "RBF `cka`, 2,000 × 200", partial(pair, 2000, 200), rbf_cka),
    Case("DistanceCache", "RBF `cka`, 500 × 4,000", partial(pair, 500, 4000), rbf_cka),
    Case(
        "FewRows",
        "RBF `kernel_matrix`, one row against 20,000 × 256",
        partial(unequal, 1, 20_000, 256),
        rbf_matrix,
    ),
    Case("MirroredTile", "RBF `kernel_matrix`, 500 × 2,000", partial(one, 500, 2000), rbf_matrix),
    Case(
        "NarrowMatrix",
        "linear `kernel_matrix`, 100,000 × 32 against two rows",
        partial(unequal, 100_000, 2, 32),
        partial(ka.kernel_matrix, kernel="linear"),
    ),
    Case(
        "InterpolatedPivots",
        "`hsic_screen`, 1,000 × 200",
        lambda: (*one(1000, 200), pair(1000)[1]),
        screen,
    ),
    Case(
        "WideCovariance",
        "shrunk `LdaModel.fit`, 100 × 1,000",
        partial(with_classes, 3, 100, 1000),
        lambda x, y: ka.LdaModel.fit(x, y, shrinkage="auto").coef,
    ),
    Case(
        "LeaveOneOutUpdates",
        "`LdaModel.loo_proba`, 2,000 × 20",
        partial(with_classes, 3, 2000, 20),
        lambda x, y: ka.LdaModel.fit(x, y).loo_proba(x, y),
    ),
    Case(
        "ShrunkLeaveOneOut",
        "shrunk `LdaModel.loo_proba`, 2,000 × 20",
        partial(with_classes, 3, 2000, 20),
        lambda x, y: ka.LdaModel.fit(x, y, shrinkage="auto").loo_proba(x, y),
    ),
    Case(
        "NystromSingle",
        "`nystrom_factor`, 50,000 × 100 float32, rank 100",
        partial(one, 50_000, 100, dtype="float32"),
        partial(nystrom, rank=100),
        1e-4,
    ),
    Case("FactoredTest", "exact test, 2,000 × 1", partial(pair, 2000), null, 1e-7),
    Case(
        "SkippedProducts",
        "Nyström test, 30,000 × 1, rank 100",
        partial(pair, 30_000),
        partial(null, method="nystrom", rank=100),
        1e-7,
    ),
    Case(
        "OneSidedPermutations",
        "exact test, 2,000 × 20 and two classes",
        partial(with_classes, 2, 2000, 20),
        null,
        1e-6,
    ),
    Case(
        "RoundedSums",
        "exact test, 4,000 × 5",
        partial(pair, 4000, 5),
        lambda x, y: ka.hsic_test(x, y, rng=0).null_distribution,
        1e-6,
    ),
    Case(
        "SinglePass",
        "`mmd_test`, 1,500 + 1,500 × 1,000",
        partial(unequal, 1500, 1500, 1000),
        lambda x, y: ka.mmd_test(x, y, rng=0).null_distribution,
    ),
    Case("SparseRows", "RBF `cka`, TF-IDF of 1,000 × 20,000", partial(words, 1000), rbf_cka),
    Case(
        "SparseProducts",
        "linear `cka`, 20,000 one-hot rows of 8,190 columns",
        lambda: (one_hot(20_000), one_hot(20_000, seed=1)),
        linear_cka,
    ),
    Case(
        "SparseColumn",
        "`hsic_screen`, 30,000 × 50 with 0.2% non-zeros",
        partial(sparse_columns, 30_000, 50),
        lambda x, y: ka.hsic_screen(x, y, rng=0).cka,
    ),
    Case("Waves", "`hsic_screen`, 1,000 × 200", partial(against_first, 1000, 200), screen, 1e-5),
    Case(
        "GroupedNull",
        "`hsic_screen`, 1,000 × 20 in ten groups",
        partial(against_first, 1000, 20),
        lambda x, y: ka.hsic_screen(x, y, groups=np.arange(1000) % 10, rng=0).cka,
    ),
    Case(
        "SubsetSums",
        "exact test, 4,000 × 20 and two classes",
        partial(with_classes, 2, 4000, 20),
        lambda x, y: ka.hsic_test(x, y, rng=0).null_distribution,
    ),
    Case(
        "SortedPermutations",
        "exact test, 1,000 × 1, distance kernel",
        partial(pair, 1000),
        partial(null, kernel="distance"),
    ),
    Case(
        "ClassSumPermutations",
        "exact test, 5,000 × 1 and 50 classes",
        partial(with_classes, 50, 5000),
        null,
    ),
    Case(
        "ContingencyPermutations",
        "exact test, 5,000 rows of 50 classes each",
        lambda: (classes(5000, 50), classes(5000, 50, seed=2)),
        null,
    ),
    Case(
        "AllShifts",
        "test of series, 20,000 × 1",
        partial(pair, 20_000),
        lambda x, y: ka.hsic_test(x, y, series=True, rng=0).null_distribution,
    ),
    Case(
        "ShiftedDiagonals",
        "test of series, 2,000 × 5",
        partial(pair, 2000, 5),
        lambda x, y: ka.hsic_test(x, y, series=True, rng=0).null_distribution,
    ),
    Case(
        "Components",
        "test of series, 10,000 × 1, Cauchy",
        partial(heavy_pair, 10_000),
        lambda x, y: ka.hsic_test(x, y, series=True, rng=0).statistic,
    ),
    Case(
        "FactoredClusters",
        "test of 100 clusters, 5,000 × 1",
        partial(pair, 5000),
        partial(null, clusters=np.arange(5000) // 50),
    ),
    Case(
        "StackedBandwidths",
        "adaptive test, 500 × 2",
        partial(pair, 500, 2),
        partial(null, kernel="adaptive"),
        1e-5,
    ),
    Case(
        "JointTable",
        "joint test, 1,000 rows of three times 5 classes",
        lambda: tuple(classes(1000, 5, seed) for seed in range(3)),
        lambda *each: ka.joint_test(*each, n_permutations=199, rng=0).null_distribution,
    ),
    # The two routes draw different permutations, so they agree only to sampling error.
    Case(
        "RareRowPermutations",
        "`hsic_screen`, 600 × 20 with eight true rows each",
        partial(rare_columns, 600, 20),
        lambda x, y: np.median(screen(x, y)),
        0.5,
    ),
    Case(
        "RareBlockPermutations",
        "`hsic_screen`, 2,000 × 5, skewed, against ten true rows",
        partial(skewed_and_rare, 2000, 5),
        lambda x, y: np.median(screen(x, y)),
        0.5,
    ),
    Case(
        "OutlierNull",
        "linear test, 20,000 × 10 with an outlier",
        partial(with_outlier, 20_000, 10),
        lambda x, y: ka.hsic_test(x, y[::-1], kernel="linear", rng=0).pvalue,
        0.2,
    ),
    Case(
        "RoughEntries",
        "`hsic_screen`, 600 × 50, skewed",
        lambda: np.exp(2 * np.random.default_rng(0).normal(size=(2, 600, 50))),
        lambda x, y: ka.hsic_screen(x, y[:, 0]).pvalue,
        0.01,
    ),
    Case(
        "VarianceBound",
        "`hsic_screen`, 10,000 × 2 with 2% non-zeros, against their sum",
        lambda: (
            np.exp(pair(10_000, 2)[0]) * (np.random.default_rng(1).random((10_000, 2)) < 0.02),
        ),
        lambda x: ka.hsic_screen(x, x.sum(axis=1), rng=0).pvalue,
    ),
    # Without an exact spectrum, it is estimated from a sample of the rows.
    Case(
        "SpectrumOfClasses",
        "spectral test, 20,000 rows of 50 classes each",
        lambda: (classes(20_000, 50), classes(20_000, 50, seed=2)),
        spectral,
        0.05,
    ),
    Case("SpectrumOfFeatures", "spectral test, 2,000 × 1", partial(pair, 2000), spectral, 0.05),
    Case(
        "SortedSketch",
        "spectral test, 50,000 × 1, distance kernel",
        partial(pair, 50_000),
        partial(spectral, kernel="distance"),
        1e-6,
    ),
    Case(
        "SharedSpectrum",
        "`hsic_screen`, 1,000 × 50 against 1,000 × 5",
        lambda: (*one(1000, 50), pair(1000, 5)[1]),
        screen,
        1e-6,
    ),
    Case(
        "SharedFactors",
        "`hsic_pairs`, 1,000 × 20",
        lambda: one(1000, 20),
        lambda x: ka.hsic_pairs(x, rng=0).pvalue,
        1e-6,
    ),
    Case(
        "plain_numbers",
        "linear `cka`, 100,000 floats held as objects",
        lambda: tuple(x.astype(object) for x in pair(100_000)),
        linear_cka,
    ),
    Case(
        "string_keys",
        "linear `cka` against 100,000 strings held as objects",
        lambda: (*one(100_000), classes(100_000, 5).astype(object)),
        linear_cka,
    ),
    Case(
        "record_keys",
        "linear `cka` against 100,000 NumPy strings",
        partial(with_classes, 5, 100_000),
        linear_cka,
    ),
]


def run(call: Callable[[], Any], route: str, allowed: bool) -> tuple[Any, float]:
    """The answer and the seconds of one call, which takes the route if and only if allowed."""

    def timed() -> tuple[Any, float]:
        start = time.perf_counter()
        return call(), time.perf_counter() - start

    if function := getattr(_kernalign, route, None):
        stand_in = function if allowed else lambda *_: None
        with mock.patch.object(_kernalign, route, side_effect=stand_in) as spy:
            outcome = timed()
        assert spy.called, f"{route} was not tried"
        return outcome
    outcome, routes = _kernalign.explain(timed, [] if allowed else [route])
    assert (route in routes) == allowed, f"{route}: allowed is {allowed}, but {routes} ran"
    return outcome


def measure(case: Case) -> tuple[float, float]:
    """The least seconds with the route and without it, from alternating calls."""
    attempt = partial(run, partial(case.call, *case.setup()), case.route)
    assert_same_answer(attempt(True)[0], attempt(False)[0], case.tolerance)
    rounds, start = [], time.perf_counter()
    while len(rounds) < MIN_ROUNDS or time.perf_counter() - start < SECONDS_PER_ROUTE:
        rounds.append([attempt(allowed)[1] for allowed in (True, False)])
    return tuple(np.min(rounds, axis=0))


def main(part: str = "") -> None:
    print("| route | call | time | gain |\n|---|---|--:|--:|")
    for case in CASES:
        if part in case.route:
            special, general = measure(case)
            gain = f"{general / special:.{0 if general > 10 * special else 2}f}×"
            print(f"| `{case.route}` | {case.title} | {duration(special)} | {gain} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
