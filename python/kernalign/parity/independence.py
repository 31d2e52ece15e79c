"""Parity cases for factors and independence tests.

The core's random choices are read back and handed to the reference.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kernalign import _factors, _independence, _kernalign, _matrices, reference
from kernalign._factors import KernelFactor
from kernalign._independence import HSICTestResult
from kernalign._input import encode_labels, read
from kernalign._kernels import KernelLike
from kernalign._matrices import KernelMatrix
from kernalign._parameters import seed_from
from kernalign.parity._report import TOLERANCES, Comparison, relative_error
from kernalign.parity.scores import KERNELS
from kernalign.reference.adaptive import Rung, fuse, ladder
from kernalign.reference.factors import fourier_features
from kernalign.reference.groups import drawn_together
from kernalign.reference.independence import grouped_test, hsic_scale, permutation_test
from kernalign.reference.kernels import Floats, euclidean_distances, from_distances
from kernalign.reference.schemes import codes_of


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    """Every kernel of the factors and every route of the test, at both precisions."""
    for precision in TOLERANCES:
        for function, error in _errors(rng, precision):
            yield Comparison(function, precision, error)


def drawn_orders(n: int, seed: int, count: int, groups: Any = None, skip: int = 0) -> Any:
    """The row orders of `hsic_test(..., groups=groups, rng=seed)`, after the first `skip`."""
    labels = None if groups is None else encode_labels(read(groups, "groups"))
    return np.array(_kernalign.permutations(n, labels, seed_from(seed), count, skip))


def replay_error(result: HSICTestResult, k: Floats, l: Floats, seed: int) -> float:
    """The worst error of a permutation test, against one of whole matrices with the same orders."""
    found = permutation_test(k, l, _orders_of(result, seed), result.unbiased)
    return _worst_error(result, k, l, *found)


def adaptive_error(result: HSICTestResult, x: list[Rung], y: list[Rung], seed: int) -> float:
    """`replay_error` for an adaptive test of these ladders."""
    pvalue, statistics, ((k, _), (l, _)) = fuse(x, y, _orders_of(result, seed), result.unbiased)
    return _worst_error(result, k, l, pvalue, statistics)


def grouped_error(
    result: HSICTestResult,
    whole: Sequence[Floats],
    moved: Sequence[list[Rung]],
    seed: int,
    groups: Any,
) -> float:
    """The same for `groups`, given the `whole` matrices and the ladders of the `moved` rows."""
    (k, l), (x, y), orders = whole, moved, _orders_of(result, seed, groups)
    pvalue, excesses, _ = grouped_test(x, y, codes_of(groups), orders, len(x + y) > 2)
    statistics = reference.hsic(k, l, unbiased=result.unbiased) + excesses
    return _worst_error(result, k, l, pvalue, statistics)


def moved_rungs(x: Any, kernel: KernelLike, groups: Any) -> list[Rung]:
    """The kernel matrices of x by which a test in `groups` ranks its draws."""
    moved = drawn_together(x, "auto" if kernel == "adaptive" else kernel, codes_of(groups))
    if kernel == "adaptive":
        return ladder(moved)
    return [Rung(reference.kernel_matrix(moved, kernel=kernel), "")]


def _orders_of(result: HSICTestResult, seed: int, groups: Any = None) -> Any:
    assert result.null_distribution is not None
    return drawn_orders(result.n_samples, seed, len(result.null_distribution), groups)


def _worst_error(
    result: HSICTestResult, k: Floats, l: Floats, pvalue: float, statistics: Floats
) -> float:
    assert result.null_distribution is not None
    ours = [result.statistic, *result.null_distribution]
    theirs = [reference.hsic(k, l, unbiased=result.unbiased), *statistics]
    scale = hsic_scale(k, l, result.unbiased)
    return max(relative_error(ours, theirs, scale), relative_error(result.pvalue, pvalue))


def replayed_features(factor: KernelFactor, x: Any) -> Floats:
    """The reference's features of the fitted rows, from the factor's landmarks or frequencies."""
    if factor.landmarks is not None:
        chosen = factor.landmarks
        return reference.nystrom_factor(x, kernel=factor.kernel, landmarks=chosen, tol=0).features
    turns, phases, centre = factor._arrays
    frequencies = math.tau * turns.reshape(factor.rank, -1)
    return fourier_features(x, frequencies, math.tau * phases - frequencies @ centre)


def _errors(rng: np.random.Generator, precision: str) -> Iterator[tuple[str, float]]:
    x = rng.normal(size=(70, 9)).astype(precision)
    for kernel in KERNELS:
        factor = _factors.nystrom_factor(x, kernel=kernel, rank=6, rng=rng)
        expected = replayed_features(factor, x)
        yield "nystrom_factor", relative_error(factor.features, expected)
        yield "KernelFactor.transform", relative_error(factor.transform(x[:9]), expected[:9])
    for kernel in KERNELS[:5]:
        factor = _factors.rff_features(x, kernel=kernel, rank=40, rng=rng)
        # Cauchy frequencies can be huge, and rounding grows with the angle.
        is_low_frequency = np.abs(factor._arrays[0].reshape(40, -1)).max(axis=1) < 1
        expected = replayed_features(factor, x)[:, is_low_frequency]
        yield "rff_features", relative_error(factor.features[:, is_low_frequency], expected)

    yield from _default_errors(rng, precision)
    y, labels = x[:, :2] ** 2 + x[:, 7:], np.digitize(x[:, 0] + x[:, 1], [-0.5, 0.5])
    seed = int(rng.integers(2**32))
    for other, kernels in (
        (y, ("rbf", "laplacian")),
        (y, ("linear", "linear")),
        (labels, ("rbf", "delta")),
        (labels, ("linear", "delta")),
    ):
        k = reference.kernel_matrix(x, kernel=kernels[0])
        l = reference.kernel_matrix(other, kernel=kernels[1])
        options: dict[str, Any] = {"kernel": kernels, "n_permutations": 9, "rng": seed}
        yield "hsic_test", replay_error(_independence.hsic_test(x, other, **options), k, l, seed)
        result = _independence.hsic_test_nystrom(x, other, rank=len(x), **options)
        yield "hsic_test_nystrom", replay_error(result, k, l, seed)
        groups = np.digitize(x[:, 0], [-0.5, 0.5])
        moved = [moved_rungs(*side, groups) for side in zip((x, other), kernels, strict=True)]
        result = _independence.hsic_test(x, other, groups=groups, **options)
        yield "hsic_test", grouped_error(result, (k, l), moved, seed, groups)


def _default_errors(rng: np.random.Generator, precision: str) -> Iterator[tuple[str, float]]:
    """Each kernel that `Auto` stands for, and matrices of distances."""
    n, seed = 60, int(rng.integers(2**32))
    numbers = (rng.normal(size=(n, 3)) * [1, 1e3, 1e-3]).astype(precision)
    levels, names = rng.integers(5, size=n), rng.choice(["a", "a", "a", "b", "c"], n)
    mixed = np.array([numbers[:, 0].tolist(), names.tolist(), levels.tolist()], dtype=object).T
    variables = numbers, levels, names, mixed, numbers[:, 1]
    for x, y in zip(variables, variables[1:] + variables[:1], strict=True):
        k, l = (reference.kernel_matrix(each, kernel="auto") for each in (x, y))
        yield "kernel_matrix", relative_error(_matrices.kernel_matrix(x, kernel="auto"), k)
        yield (
            "hsic_test",
            replay_error(_independence.hsic_test(x, y, n_permutations=9, rng=seed), k, l, seed),
        )
    # Two ladders are summed in float32, and a ladder against classes in float64.
    y = numbers[:, 1] if precision == "float32" else names
    result = _independence.hsic_test(mixed, y, kernel="adaptive", n_permutations=9, rng=seed)
    yield "hsic_test", adaptive_error(result, ladder(mixed), ladder(y), seed)
    d = euclidean_distances(*[numbers[:, :1].astype(float)] * 2).astype(precision)
    for kernel in "distance", "linear", "rbf", "laplacian", "matern":
        ours, theirs = KernelMatrix.from_distances(d, kernel), from_distances(d, kernel)
        yield "KernelMatrix.from_distances", relative_error(np.asarray(ours), theirs)
