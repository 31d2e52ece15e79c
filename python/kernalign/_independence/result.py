"""The results of tests of independence."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._kernels import Kernel
from .._stored import Stored


@dataclass(frozen=True, eq=False)
class HSICTestResult(Stored):
    """The outcome of an independence test, and the choices that it made.

    Attributes:
        statistic: HSIC, as `hsic` gives it; in an adaptive test, that of the strongest `kernels`.
        pvalue: The chance of a statistic at least as large under independence.
        cka: The strength of the dependence, by the same estimator: near 0 for none, and at most 1.
            With `given`, it and `statistic` are partial: they describe what is not explained.
        null_distribution: The statistic of each permutation; `None` for the spectral null. In an
            adaptive test, or with `clusters`, it holds a combined score, rescaled so that it can be
            compared with `statistic`; with `groups`, HSIC within them, shifted likewise. From 1,024
            rows on, an exact test may keep only six digits here; its p-value stays exact.
        method: `"exact"`, `"nystrom"` or `"rff"`; or `"binned"`, in an adaptive test.
        null: `"permutation"` or `"spectral"`.
        unbiased: Whether the statistic is the unbiased one.
        kernels: Those of x and y, with their bandwidths in numbers; or `"precomputed"`. As
            `kernel=`, they give the same statistic again.
        ranks: The number of features, classes or bins of x and y; `None` for a whole matrix.
        n_samples: The number of rows that were tested.
        error: For an approximate test, the share of each kernel that was left out, from 0 to 1; it
            is NaN for a Fourier factor that was passed in. `None` for an exact test.

    Examples:
        >>> import kernalign as ka
        >>> result = ka.hsic_test(range(20), ["low"] * 10 + ["high"] * 10, rng=0)
        >>> result.pvalue, result.method, result.kernels
        (0.001, 'exact', (RBF(bandwidth=6.0), Delta(balanced=True)))
    """

    statistic: float
    pvalue: float
    null_distribution: NDArray[np.float64] | None = field(repr=False)
    method: str
    null: str
    unbiased: bool
    kernels: tuple[Kernel | str, Kernel | str]
    ranks: tuple[int | None, int | None]
    n_samples: int
    # Pickles in format 1 lack these fields, and get the defaults.
    cka: float = math.nan
    error: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class JointTestResult(Stored):
    """The outcome of `joint_test`.

    Attributes:
        statistic: dHSIC, by its biased estimator.
        pvalue: The chance of a statistic at least as large under mutual independence.
        null_distribution: The statistic of each permutation.
        kernels: That of each variable, with its bandwidth in numbers; or `"precomputed"`. As
            `kernel=`, they give the same statistic again.
        n_samples: The number of rows that were tested.

    Examples:
        >>> import kernalign as ka
        >>> result = ka.joint_test(range(20), ["low"] * 10 + ["high"] * 10, rng=0)
        >>> result.pvalue, result.kernels
        (0.001, (RBF(bandwidth=6.0), Delta(balanced=True)))
    """

    statistic: float
    pvalue: float
    null_distribution: NDArray[np.float64] = field(repr=False)
    kernels: tuple[Kernel | str, ...]
    n_samples: int
