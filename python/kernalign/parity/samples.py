"""Parity cases for comparisons of samples. The core's permutations are replayed."""

from collections.abc import Iterator

import numpy as np

from kernalign import _samples, reference
from kernalign._samples import MMDTestResult
from kernalign.parity._report import TOLERANCES, Comparison, relative_error
from kernalign.parity.independence import drawn_orders
from kernalign.parity.scores import KERNELS
from kernalign.reference.kernels import Floats
from kernalign.reference.samples import mean_mmd, pairwise_mmd, witness


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    """Every kernel and both estimators, at both precisions."""
    for precision in TOLERANCES:
        rows = rng.normal(size=(60, 5)) + np.linspace(0, 3, 60)[:, None]
        rows, seed = rows.astype(precision), int(rng.integers(2**32))
        for index, kernel in enumerate(KERNELS):
            x, y, unbiased = rows[:23], rows[23:], index % 2 == 0
            ours = _samples.mmd(x, y, kernel=kernel, unbiased=unbiased)
            theirs = reference.mmd(x, y, kernel=kernel, unbiased=unbiased)
            yield Comparison("mmd", precision, relative_error(ours, theirs))
        for name, cuts in ("auto", [23]), ("rbf", [7, 30]), ("linear", [41]):
            result = _samples.mmd_test(
                *np.split(rows, cuts), kernel=name, n_permutations=9, rng=seed
            )
            k = reference.kernel_matrix(rows, kernel=name)
            yield Comparison("mmd_test", precision, replay_error(result, k, seed))


def replay_error(result: MMDTestResult, k: Floats, seed: int) -> float:
    """The worst error of a permutation test, against the pooled matrix and the same orders."""
    assert result.null_distribution is not None
    labels, unbiased = np.repeat(range(len(result.sizes)), result.sizes), result.unbiased
    orders = drawn_orders(len(k), seed, len(result.null_distribution))
    values = np.array([mean_mmd(k, each, unbiased) for each in (labels, *labels[orders])])
    tied = values[0] - 1e-10 * np.abs(values).max()
    errors = [
        relative_error([result.statistic, *result.null_distribution], values),
        relative_error(result.pvalue, np.mean(values >= tied)),
        relative_error(result.pairwise, pairwise_mmd(k, labels, unbiased)),
    ]
    if result.witness is not None:
        errors.append(relative_error(result.witness, witness(k, labels, unbiased)))
    return max(errors)
