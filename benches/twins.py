"""Times each function, with no options, on awkward values beside normal ones of the same shape.

    python benches/twins.py [seed] [part of a function's name]

It prints the cases that took over twice as long, by the seconds lost, and then those that were
refused. Times are processor times, so other work on the machine hardly changes them. It needs Unix.
"""

import signal
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import kernalign as ka
import kernalign.dask as kd
import kernalign.sklearn as ks
import numpy as np
from kernalign.causal import ConditionalTest
from peers import Array
from table import duration

# A call is stopped once it has taken this many times as long as its twin.
PATIENCE = 12


def with_rows(x: Array, share: float, value: float, rng: np.random.Generator) -> Array:
    """At least one row is set to the value."""
    x = x.copy()
    x[rng.choice(len(x), max(1, int(share * len(x))), replace=False)] = value
    return x


VALUES: dict[str, Callable[[Array, np.random.Generator], Array]] = {
    "skewed": lambda z, rng: np.exp(2 * z),
    "Cauchy": lambda z, rng: z / rng.normal(size=z.shape),
    "Zipf counts": lambda z, rng: rng.zipf(1.5, z.shape).astype(float),
    "rounded": lambda z, rng: np.round(8 * z),
    "95% zeros": lambda z, rng: np.exp(z) * (rng.random(z.shape) < 0.05),
    "one outlier": lambda z, rng: with_rows(z, 0, 1e9, rng),
    "1% fill values": lambda z, rng: with_rows(z, 0.01, 99_999, rng),
    "offset": lambda z, rng: z + 1e9,
    "far clusters": lambda z, rng: z + 1e4 * rng.integers(3, size=(len(z), 1)),
}


def classes(y: Array) -> Array:
    return np.arange(len(y)) % 3


def against_own(label: Callable[[Array], Array], x: Array, y: Array) -> Any:
    """The outcome follows the rank of a row's sum, so that no test can stop early."""
    return ka.hsic_screen(x, label(np.argsort(np.argsort(-x.sum(axis=1), kind="stable"))))


def fitted(estimator: Callable[[], Any], x: Array, y: Array) -> Any:
    return estimator().fit(x, classes(y)).predict(x)


def left_out(shrinkage: str | None, x: Array, y: Array) -> Array:
    return ka.LdaModel.fit(x, classes(y), shrinkage=shrinkage).loo_proba(x, classes(y))


def in_blocks(function: Callable[..., Any], *arrays: Array, **options: Any) -> Any:
    """On this thread, which is the one that the time limit stops."""
    with dask.config.set(scheduler="synchronous"):
        return function(*(da.from_array(x, chunks=10_000) for x in arrays), **options)


# Each job has its call, and the ranges of its rows and of its columns.
Job = tuple[Callable[[Array, Array], Any], tuple[int, int], tuple[int, int]]
LONG, NARROW, TABLE = (20_000, 100_000), (3, 30), (30, 100)
JOBS: dict[str, Job] = {
    "cka, one column": (partial(ka.cka, kernel="rbf"), LONG, (1, 1)),
    "cka": (partial(ka.cka, kernel="rbf"), (2000, 5000), (3, 100)),
    "cka, linear": (partial(ka.cka, kernel="linear", unbiased=True), LONG, NARROW),
    "cka, distance": (partial(ka.cka, kernel="distance"), LONG, (1, 1)),
    "cka_interval, one column": (partial(ka.cka_interval, kernel="rbf"), LONG, (1, 1)),
    "cka_interval, linear": (partial(ka.cka_interval, kernel="linear"), LONG, NARROW),
    "cka_matrix": (lambda x, y: ka.cka_matrix([x, y, x + y]), (5000, 20_000), TABLE),
    "hsic_test, one column": (ka.hsic_test, LONG, (1, 1)),
    "hsic_test, one short column": (ka.hsic_test, (500, 3000), (1, 1)),
    "hsic_test": (ka.hsic_test, (300, 800), NARROW),
    "hsic_test, many rows": (ka.hsic_test, (5001, 8000), NARROW),
    "hsic_test, linear": (partial(ka.hsic_test, kernel="linear"), LONG, NARROW),
    "hsic_test, linear, one column": (partial(ka.hsic_test, kernel="linear"), LONG, (1, 1)),
    "hsic_test, classes": (lambda x, y: ka.hsic_test(x, classes(y)), LONG, (1, 1)),
    "hsic_test, series": (partial(ka.hsic_test, series=True), (5000, 30_000), (1, 1)),
    "hsic_test, clusters": (
        lambda x, y: ka.hsic_test(x, y, clusters=np.arange(len(x)) // 200),
        (5000, 30_000),
        (1, 1),
    ),
    "hsic_test, given": (
        lambda x, y: ka.hsic_test(x[:, 0], y[:, 0], given=x[:, 1:]),
        (3000, 20_000),
        (2, 5),
    ),
    "hsic_test, adaptive": (partial(ka.hsic_test, kernel="adaptive"), (1000, 3000), (1, 1)),
    "joint_test": (lambda x, y: ka.joint_test(x, y, x[::-1]), (200, 400), (1, 3)),
    "mmd_test, one column": (ka.mmd_test, LONG, (1, 1)),
    "mmd_test": (ka.mmd_test, (500, 1500), (3, 100)),
    "hsic_screen": (lambda x, y: ka.hsic_screen(x, y[:, 0]), (500, 3000), TABLE),
    "hsic_screen, rare class": (partial(against_own, lambda ranks: ranks < 10), LONG, (5, 10)),
    "hsic_screen, many classes": (
        partial(against_own, lambda ranks: (len(ranks) // (1 + ranks)).astype(str)),
        LONG,
        (5, 10),
    ),
    "hsic_screen, many rows": (lambda x, y: ka.hsic_screen(x, y[:, 0]), (6000, 30_000), (8, 16)),
    "hsic_pairs": (lambda x, y: ka.hsic_pairs(x), (500, 3000), (10, 30)),
    "hsic_lasso": (lambda x, y: ka.hsic_lasso(x, y[:, 0]), (500, 3000), TABLE),
    "hsic_classif": (lambda x, y: ks.hsic_classif(x, classes(y)), (500, 3000), TABLE),
    "nystrom_factor": (lambda x, y: ka.nystrom_factor(x), LONG, NARROW),
    "tune_kernel": (lambda x, y: ka.tune_kernel(x, classes(y)), (1000, 3000), NARROW),
    "LDA": (partial(fitted, ks.LinearDiscriminantAnalysis), LONG, TABLE),
    "QDA": (partial(fitted, ks.QuadraticDiscriminantAnalysis), LONG, TABLE),
    "LDA, wide": (partial(fitted, ks.LinearDiscriminantAnalysis), (100, 300), (3000, 10_000)),
    "loo_proba": (partial(left_out, None), (5000, 20_000), NARROW),
    "loo_proba, shrunk": (partial(left_out, "auto"), (1000, 5000), NARROW),
    "KDA": (partial(fitted, ks.KernelDiscriminantAnalysis), (500, 3000), NARROW),
    "kernel_matrix": (ka.kernel_matrix, (1000, 3000), NARROW),
    "median_bandwidth": (lambda x, y: ka.median_bandwidth(x), (200_000, 10**6), (1, 1)),
    "hsic": (partial(ka.hsic, kernel="rbf"), (2000, 5000), NARROW),
    "kta": (partial(ka.kta, kernel="rbf"), (2000, 5000), NARROW),
    "alignment_stats": (partial(ka.alignment_stats, kernel="rbf"), (2000, 5000), NARROW),
    "cka_interval": (partial(ka.cka_interval, kernel="rbf"), (2000, 5000), NARROW),
    "MinibatchCKA": (lambda x, y: ka.MinibatchCKA().update([x], [y]), (500, 2000), TABLE),
    "mmd": (ka.mmd, (1000, 3000), NARROW),
    "mmd, one column": (ka.mmd, LONG, (1, 1)),
    "mmd, linear": (partial(ka.mmd, kernel="linear"), LONG, NARROW),
    "mmd_test, adaptive": (partial(ka.mmd_test, kernel="adaptive"), (300, 800), NARROW),
    "hsic_test_nystrom": (ka.hsic_test_nystrom, (6000, 20_000), NARROW),
    "hsic_test, groups": (
        lambda x, y: ka.hsic_test(x, y, groups=classes(y)),
        (2000, 10_000),
        (1, 1),
    ),
    "hsic_screen, given": (
        lambda x, y: ka.hsic_screen(x, y[:, 0], given=y[:, 1:3]),
        (500, 3000),
        (8, 16),
    ),
    "ConditionalTest": (lambda x, y: ConditionalTest(x)(0, 1, [2, 3]), (1000, 10_000), (4, 4)),
    "hsic_regression": (lambda x, y: ks.hsic_regression(x, y[:, 0]), (500, 3000), TABLE),
    "HSICSelector": (lambda x, y: ks.HSICSelector().fit(x, classes(y)), (500, 3000), TABLE),
    "rff_features": (lambda x, y: ka.rff_features(x), LONG, NARROW),
    "Nystroem": (lambda x, y: ks.Nystroem().fit(x).transform(y), LONG, NARROW),
    "FourierFeatures": (lambda x, y: ks.FourierFeatures().fit(x).transform(y), LONG, NARROW),
    "AlignedKernel": (lambda x, y: ks.AlignedKernel().fit(x, y[:, 0]), (1000, 3000), NARROW),
    "tune_kernel, each column": (
        lambda x, y: ka.tune_kernel(x, y[:, 0], per_feature=True),
        (300, 800),
        NARROW,
    ),
    "combine_kernels": (
        lambda x, y: ka.combine_kernels(["rbf", "laplacian", "linear"], classes(y), x=x),
        (1000, 3000),
        NARROW,
    ),
    "dask.cka": (partial(in_blocks, kd.cka, kernel="linear"), LONG, NARROW),
    "dask.hsic_test": (partial(in_blocks, kd.hsic_test), LONG, (1, 1)),
    "dask.mmd_test": (partial(in_blocks, kd.mmd_test), LONG, (1, 1)),
    "dask.fit_lda": (lambda x, y: in_blocks(kd.fit_lda, x, classes(y)), LONG, TABLE),
}


def stop(*_: Any) -> None:
    raise TimeoutError


def seconds(call: Callable[[], Any], limit: float) -> float:
    """The processor time until a call ends or reaches the limit."""
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, limit)
        call()
    except TimeoutError:
        pass
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start


def main(seed: str = "0", part: str = "") -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, stop)
    rows, refusals = [], []
    for number, (name, (call, *ranges)) in enumerate(JOBS.items()):
        if part not in name:
            continue
        rng = np.random.default_rng([int(seed), number])
        n, columns = (round(np.exp(rng.uniform(*np.log(each)))) for each in ranges)
        pair = rng.normal(size=(2, n, columns))
        easy = min(seconds(partial(call, *pair), 0) for _ in range(2))
        for kind, transform in VALUES.items():
            awkward = partial(call, *(transform(z, rng) for z in pair))
            case = f"{name}, {n:,} × {columns}", kind
            try:
                rows.append((seconds(awkward, PATIENCE * easy), easy, *case))
            except ka.KernalignError as error:
                refusals.append((*case, str(error)))
    print("| call | values | time | with normal values | ratio |\n|---|---|--:|--:|--:|")
    for hard, easy, name, kind in sorted(rows, key=lambda row: row[1] - row[0]):
        if hard > 2 * easy:
            ratio = f"{hard / easy:.1f}" if hard < PATIENCE * easy else f"over {PATIENCE}"
            print(f"| {name} | {kind} | {duration(hard)} | {duration(easy)} | {ratio} |")
    slow = sum(hard > max(5 * easy, 0.05) for hard, easy, *_ in rows)
    print(
        f"\n{slow} of {len(rows)} cases took over 50 ms, and over five times as long as their twin."
    )
    if refusals:
        print("\n| call | values | refused, since |\n|---|---|---|")
        print(*(f"| {' | '.join(refusal)} |" for refusal in refusals), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
