"""The HSIC test of two variables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _kernalign
from .._factors.factor import KernelFactor
from .._input import (
    ensure_same_row_order,
    naming_columns,
)
from .._operands import (
    TEST_VARIABLE,
    KernelChoice,
    kernel_pair,
    read_operand,
)
from .._parameters import DEFAULT_MAX_MEMORY
from .given import read_given
from .options import Ranks, checked_options, shared_options
from .result import HSICTestResult
from .schemes import chosen_scheme, label_options
from .variables import adaptive_sides, approximation_error, reported_kernel

if TYPE_CHECKING:
    pass


@naming_columns
def hsic_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    kernel: KernelChoice = None,
    method: str = "auto",
    rank: Ranks = None,
    null: str = "auto",
    n_permutations: int | None = None,
    unbiased: bool | None = None,
    groups: Any = None,
    clusters: Any = None,
    series: bool = False,
    nan_policy: str = "raise",
    max_memory: float = DEFAULT_MAX_MEMORY,
    rng: Any = None,
    progress: bool | None = None,
) -> HSICTestResult:
    """Test whether `x` and `y` are independent, by HSIC (Gretton et al. 2007).

    Args:
        x: Samples as rows, in an array or a frame with columns of any types; or a `KernelMatrix` or
            a `KernelFactor`.
        y: The second variable, in any of those forms, with the same rows.
        given: One or more columns of any types, such as confounders. The test is then of `x` and
            `y` given those, and kernels apply to what a regression on them leaves. That test is
            approximate and never permutes, so options that ask for permutations are refused.
        kernel: One kernel or a pair, in which `"precomputed"` is allowed. By default `Auto`, which
            suits each variable's types and does not depend on its units. `"adaptive"` tries
            bandwidths from 1/16 to 2 times that of `Auto`, and gives one permutation p-value for
            all of them; the rest of the result describes the strongest pair.
        method: `"exact"`, `"nystrom"` or `"rff"`. `"auto"` is exact while that is affordable, with
            the spectral null to 100,000 rows at least, and else Nyström. An adaptive test is
            exact, except that `"auto"` bins single columns of over 500 rows.
        rank: The most features of an approximation: one number or a pair.
        null: `"permutation"` gives p = (1 + #{null ≥ observed}) / (1 + B) for B shuffles; ties
            count. `"spectral"` gives the tail of a weighted sum of chi-squares (Zhang et al. 2018)
            at once; with `groups`, or where rare values dominate, it permutes instead. `"auto"`
            permutes up to 5,000 rows or when `n_permutations` is given, and else is `"spectral"`.
            `clusters` and `series` have no spectral null.
        n_permutations: B, the number of shuffles of `y`; by default 999.
        unbiased: Whether to use the unbiased statistic, which needs four rows. By default it is
            used, unless values are so rare that it would miss their dependence.
        groups: One label per row, in one or more columns. Rows are then shuffled within their
            group only.
        clusters: Labels in the same form, such as the subject of each row. Whole clusters, of any
            sizes, are then the independent units. It needs six of them.
        series: Whether the rows are in time order, with no trend. `y` is then shifted in time and
            not shuffled, so the p-value is at least one over the number of rows.
        nan_policy: `"raise"` refuses missing values, and `"omit"` drops the rows that have any.
        max_memory: The most bytes to take beside the input.
        rng: What `numpy.random.default_rng` takes.
        progress: `None` shows a bar after 2 s on a terminal or in a notebook; `False` never does.

    Raises:
        UntestableError: If a variable can show no dependence: its categories hardly repeat, it is
            constant within every group, no two clusters share a category, or a series repeats in a
            fixed cycle.
        MemoryError: At once, if the test cannot fit in `max_memory`.

    Examples:
        >>> import kernalign as ka
        >>> import numpy as np
        >>> x = np.linspace(-1, 1, 100)
        >>> ka.hsic_test(x, x**2, rng=0).pvalue
        0.001
        >>> ripple = np.sin(30 * x)
        >>> [ka.hsic_test(x, ripple, kernel=k, rng=0).pvalue < 0.01 for k in ("auto", "adaptive")]
        [False, True]
        >>> a, b = x**2 + np.random.default_rng(0).normal(0, 0.1, (2, 100))
        >>> [ka.hsic_test(a, b, given=z, rng=0).pvalue < 0.01 for z in (None, x)]
        [True, False]
    """
    options = checked_options(method, rank, null, n_permutations, max_memory)
    options |= shared_options(unbiased, nan_policy, rng)
    ensure_same_row_order(x, y, ("x", "y"))
    scheme, labels = chosen_scheme(groups, clusters, series, {"x": x, "y": y})
    return run_test(x, y, kernel, options | scheme, labels, progress, given)


def run_test(
    x: Any,
    y: Any,
    kernel: KernelChoice,
    options: dict[str, Any],
    labels: Any,
    progress: bool | None,
    given: Any = None,
) -> HSICTestResult:
    """`hsic_test`, given checked options and any `labels` of their scheme."""
    (x_kernel, y_kernel), adaptive = adaptive_sides((x, y), kernel_pair(kernel))
    a = read_operand(x, "x", x_kernel, TEST_VARIABLE, missing=options["omit"])
    b = read_operand(y, "y", y_kernel, TEST_VARIABLE, missing=options["omit"])
    options = options | label_options(labels, options)
    factors = [each if isinstance(each, KernelFactor) else None for each in (x, y)]
    options["adaptive"] = adaptive
    options["kept"] = [each is not None for each in factors]
    z = read_given(given, x, y, options["omit"])
    fields = _kernalign.hsic_test((a.core, b.core), options, progress, z)
    fields["kernels"] = tuple(map(reported_kernel, (x, y), (a, b), fields["kernels"]))
    if passed := [factor for factor in factors if factor is not None]:
        # A factor is an approximation, even if the core tests its features exactly.
        fields["method"] = passed[0].method if fields["method"] == "exact" else fields["method"]
        fields["error"] = tuple(map(approximation_error, (x, y), fields["error"] or (0.0, 0.0)))
    return HSICTestResult(**fields)


def hsic_test_nystrom(
    x: Any, y: Any, *, method: str = "nystrom", unbiased: bool = False, **options: Any
) -> HSICTestResult:
    """`hsic_test` with Nyström factors and the biased estimator as its defaults.

    Examples:
        >>> import kernalign as ka
        >>> import numpy as np
        >>> x = np.linspace(-1, 1, 1000)
        >>> result = ka.hsic_test_nystrom(x, x**2, rank=10, n_permutations=99, rng=0)
        >>> result.pvalue, result.ranks
        (0.01, (10, 10))
    """
    return hsic_test(x, y, method=method, unbiased=unbiased, **options)
