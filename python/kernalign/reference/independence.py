"""Tests of independence, by their definitions."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernalign._independence.result import HSICTestResult
from kernalign._kernels import Delta, Kernel, KernelLike, Ordinal, is_adaptive
from kernalign.reference.adaptive import Fusion, Rung, fuse, ladder
from kernalign.reference.columns import columns_of, complete_rows
from kernalign.reference.conditional import conditional_test
from kernalign.reference.factors import nystrom_factor, rff_features
from kernalign.reference.groups import about_groups, drawn_together
from kernalign.reference.kernels import Floats, as_samples, center, kernel_for, kernel_matrix
from kernalign.reference.schemes import (
    PILOT_DRAWS,
    ClusterDraws,
    cluster_test,
    codes_of,
    seam_allowances,
)
from kernalign.reference.scores import Kernels, hsic

# Statistics closer than this share of √(hsic(K, K)·hsic(L, L)) are tied.
TIE_TOLERANCE = 1e-10
PERMUTED_ROWS = 5000
SPECTRAL_DRAWS = 20_000
SPECTRAL_TERMS = 200


def hsic_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    kernel: Kernels = None,
    method: str = "auto",
    rank: int | tuple[int | None, int | None] | None = None,
    null: str = "auto",
    n_permutations: int | None = None,
    unbiased: bool | None = None,
    groups: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    series: bool = False,
    nan_policy: str = "raise",
    max_memory: float = 4 * 2**30,
    rng: Any = None,
    progress: bool | None = None,
) -> HSICTestResult:
    """HSIC and its p-value. `"auto"` is always exact, and the spectral null is never checked."""
    if nan_policy == "omit":
        present = [each for each in (x, y, given, groups, clusters) if each is not None]
        kept = np.logical_and.reduce([complete_rows(each) for each in present])
        given = None if given is None else _rows(given, kept)
        x, y, groups, clusters = (
            None if each is None else _rows(each, kept) for each in (x, y, groups, clusters)
        )
    generator, method = np.random.default_rng(rng), "exact" if method == "auto" else method
    kernels = kernel if isinstance(kernel, tuple | list) else (kernel, kernel)
    if varying := [c for c in ([] if given is None else columns_of(given)) if len(set(c[0])) > 1]:
        return conditional_test((x, y), varying, kernels, unbiased is not False)
    ranks = rank if isinstance(rank, tuple | list) else (rank, rank)
    adaptive = list(map(is_adaptive, kernels))
    named = ["auto" if is_adaptive(each) else each for each in kernels]
    (k, x_kernel, x_rank), (l, y_kernel, y_rank) = (
        _represent(*side, method, generator) for side in zip((x, y), named, ranks, strict=True)
    )
    classes = [isinstance(each, Delta | Ordinal) for each in (x_kernel, y_kernel)]
    statistics, unbiased = None, is_unbiased(k, l, classes) if unbiased is None else unbiased
    is_large = len(k) > PERMUTED_ROWS and n_permutations is None
    labels = np.zeros(len(k)) if groups is None else codes_of(groups)
    count, allowances = n_permutations or 999, np.zeros(1)
    orders = (_order_within(labels, generator) for _ in range(count))
    if series:
        shifts = 1 + generator.permutation(len(k) - 1)[:count]
        orders = (np.roll(np.arange(len(k)), -shift) for shift in shifts)
        allowances = seam_allowances(k, l, shifts)
    is_ladder = [
        a and used != "precomputed" for a, used in zip(adaptive, (x_kernel, y_kernel), strict=True)
    ]
    if labels.any():
        moved = (drawn_together(*side, labels) for side in zip((x, y), named, strict=True))
        of_x, of_y = (
            ladder(each) if varies else [Rung(*_represent(each, name, rank, method, generator)[:2])]
            for each, name, rank, varies in zip(moved, named, ranks, is_ladder, strict=True)
        )
        pvalue, excesses, strongest = grouped_test(of_x, of_y, labels, orders, any(adaptive))
        if is_ladder[0]:
            k = kernel_matrix(x, kernel=(x_kernel := strongest[0].kernel))
        if is_ladder[1]:
            l = kernel_matrix(y, kernel=(y_kernel := strongest[1].kernel))
        statistics = hsic(k, l, unbiased=unbiased) + excesses
    elif any(adaptive):
        of_x = ladder(x) if is_ladder[0] else [Rung(k, x_kernel)]
        of_y = ladder(y) if is_ladder[1] else [Rung(l, y_kernel)]
        pvalue, statistics, ((k, x_kernel), (l, y_kernel)) = fuse(
            of_x, of_y, orders, unbiased, allowances
        )
    elif clusters is not None:
        draws = partial(_cluster_draws, generator, count)
        pvalue, statistics = clustered_test(k, l, codes_of(clusters), draws, classes, unbiased)
    elif groups is None and not series and (null == "spectral" or (null == "auto" and is_large)):
        pvalue = spectral_pvalue(k, l, unbiased, generator)
    else:
        pvalue, statistics = permutation_test(k, l, orders, unbiased, allowances)
    statistic, scale = hsic(k, l, unbiased=unbiased), hsic_scale(k, l, unbiased)
    return HSICTestResult(
        statistic=statistic,
        cka=statistic / scale if scale else 0.0,
        pvalue=pvalue,
        null_distribution=statistics,
        method=method,
        null="spectral" if statistics is None else "permutation",
        unbiased=unbiased,
        kernels=(x_kernel, y_kernel),
        ranks=(x_rank, y_rank),
        n_samples=len(k),
    )


def hsic_test_nystrom(
    x: Any, y: Any, *, method: str = "nystrom", unbiased: bool = False, **options: Any
) -> HSICTestResult:
    """`hsic_test` with other defaults."""
    return hsic_test(x, y, method=method, unbiased=unbiased, **options)


def is_unbiased(k: Floats, l: Floats, classes: list[bool]) -> bool:
    """Whether the default estimator is the U-statistic.

    It is, unless values are so rare that pairs of distinct rows could not show them coincide.
    """

    def misses_rare_values(own: Any, other: Any, are_classes: bool) -> bool:
        rare = rare_rows(own)
        small = other[(other <= most) & (4 * rare * other < n)].sum() * are_classes
        return 1 <= rare <= 5 or any(
            0 < rare * count < 2 * n for count in (rare_rows(other), small)
        )

    def rare_rows(sizes: Any) -> int:
        return rare if (rare := n - int(sizes.max())) <= most else 0

    n, most = len(k), max(len(k) // 5, 1)
    a, b = (np.unique(matrix, axis=0, return_counts=True)[1] for matrix in (k, l))
    return not (misses_rare_values(a, b, classes[1]) or misses_rare_values(b, a, classes[0]))


def permutation_test(
    k: Floats, l: Floats, orders: Iterable[Any], unbiased: bool, allowances: Any = 0
) -> tuple[float, Floats]:
    """The p-value, and HSIC for each order, in which row i of K meets row order[i] of L.

    Each is raised by its share in `allowances` of the observed one.
    """
    statistics = np.array([hsic(k, l[np.ix_(each, each)], unbiased=unbiased) for each in orders])
    statistics += allowances * max(hsic(k, l, unbiased=unbiased), 0)
    tied = hsic(k, l, unbiased=unbiased) - TIE_TOLERANCE * hsic_scale(k, l, unbiased)
    return (1 + int(np.sum(statistics >= tied))) / (1 + len(statistics)), statistics


def grouped_test(
    x: list[Rung], y: list[Rung], codes: Any, orders: Iterable[Any], adaptive: bool = False
) -> Fusion:
    """The test of biased HSIC within groups. Its null distribution is less the observed value."""
    x = [Rung(about_groups(k, codes), kernel) for k, kernel in x]
    if adaptive:
        pvalue, statistics, pair = fuse(x, y, orders, False)
    else:
        pair = x[0], y[0]
        pvalue, statistics = permutation_test(x[0].matrix, y[0].matrix, orders, False)
    return Fusion(pvalue, statistics - hsic(pair[0].matrix, pair[1].matrix, unbiased=False), pair)


def clustered_test(
    k: Floats, l: Floats, codes: Any, draws: ClusterDraws, classes: list[bool], unbiased: bool
) -> tuple[float, Floats]:
    """The p-value of clusters, and the score of each draw, scaled to compare with HSIC."""

    def is_sparse(matrix: Floats, are_classes: bool) -> bool:
        n, sizes = len(matrix), np.bincount(codes_of(matrix))
        return bool(0 < n - sizes.max() <= n // 5 or (are_classes and 10 * sizes.min() <= n))

    def of_clusters(matrix: Floats) -> Floats:
        """The delta kernel by which two clusters are equal if all their rows have one value."""
        rows = codes_of(matrix)
        values = (np.unique(rows[codes == each]) for each in range(codes.max() + 1))
        keys = np.array([own[0] if len(own) == 1 else -1 - at for at, own in enumerate(values)])
        return np.asarray(np.equal.outer(keys, keys), float)

    sparse = all(map(is_sparse, (k, l), classes))
    for_means = is_unbiased(of_clusters(k), of_clusters(l), [False, False])
    pvalue, excesses = cluster_test(k, l, codes, draws, sparse, for_means)
    unit = hsic_scale(k, l, unbiased) / (codes.max() + 1)
    return pvalue, hsic(k, l, unbiased=unbiased) + unit * excesses


def spectral_pvalue(k: Floats, l: Floats, unbiased: bool, generator: np.random.Generator) -> float:
    """P(Σ λᵢμⱼχ² ≥ n·HSIC) by simulation, over the eigenvalues of HKH/n and HLH/n.

    This is the limit for many rows. The unbiased statistic has the same one, less its mean.
    """
    n = len(k)
    weights = np.sort(np.outer(*(np.linalg.eigvalsh(center(m) / n) for m in (k, l))), axis=None)
    small, large = weights[:-SPECTRAL_TERMS], weights[-SPECTRAL_TERMS:]
    draws = (generator.chisquare(1, (SPECTRAL_DRAWS, len(large))) - 1) @ large
    draws += generator.normal(0, math.sqrt(2 * small @ small), SPECTRAL_DRAWS)
    mean = 0 if unbiased else weights.sum()
    return float(np.mean(draws + mean >= n * hsic(k, l, unbiased=unbiased)))


def hsic_scale(k: Floats, l: Floats, unbiased: bool) -> float:
    """√(hsic(K, K)·hsic(L, L)), which no statistic exceeds."""
    return math.sqrt(hsic(k, k, unbiased=unbiased)) * math.sqrt(hsic(l, l, unbiased=unbiased))


def _represent(
    x: Any, kernel: KernelLike | None, rank: int | None, method: str, generator: np.random.Generator
) -> tuple[Floats, Kernel | str, int | None]:
    """The matrix that stands for one variable, its kernel and the rank of its factor."""
    if hasattr(x, "features"):
        features = as_samples(x.features)
        return features @ features.T, "precomputed", features.shape[1]
    used: Kernel | str = "precomputed"
    if kernel != "precomputed" and not hasattr(x, "frobenius_inner"):
        used = kernel_for(x, kernel or "auto")
    if method == "exact" or isinstance(used, Delta | Ordinal):
        return as_samples(x) if isinstance(used, str) else kernel_matrix(x, kernel=used), used, None
    if method == "nystrom":
        features = nystrom_factor(x, kernel=used, rank=rank, rng=generator).features
    else:
        features = rff_features(x, kernel=used, rank=rank or 200, rng=generator).features
    return features @ features.T, used, features.shape[1]


def _rows(x: Any, kept: Any) -> Any:
    if hasattr(x, "iloc"):
        return x[kept]
    return x.filter(kept) if hasattr(x, "filter") else np.asarray(x)[kept]


def _cluster_draws(generator: np.random.Generator, count: int, strata: Any, bundles: int) -> Any:
    orders = [_order_within(strata, generator) for _ in range(PILOT_DRAWS + count)]
    return orders[:PILOT_DRAWS], orders[PILOT_DRAWS:], generator.choice([-1, 1], (count, bundles))


def _order_within(labels: Any, generator: np.random.Generator) -> Any:
    order = np.arange(len(labels))
    for label in np.unique(labels):
        order[labels == label] = generator.permutation(order[labels == label])
    return order
