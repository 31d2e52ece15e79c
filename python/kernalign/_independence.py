"""Tests of independence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _kernalign
from ._errors import InvalidInputError
from ._factors import KernelFactor
from ._input import Table, encode_labels, ensure_same_row_order, read, read_labels
from ._kernels import Kernel, KernelLike
from ._operands import (
    PRECOMPUTED,
    KernelChoice,
    Prepared,
    is_precomputed,
    kernel_pair,
    operand,
    samples_operand,
)
from ._parameters import DEFAULT_MAX_MEMORY, one_of, real_number, seed_from, whole_number
from ._results import HSICTestResult

if TYPE_CHECKING:
    from ._kernalign import _Operand

Ranks = int | tuple[int | None, int | None] | list[int | None] | None


def hsic_test(
    x: Any,
    y: Any,
    *,
    kernel: KernelChoice = None,
    method: str = "auto",
    rank: Ranks = None,
    null: str = "permutation",
    n_permutations: int = 999,
    unbiased: bool = True,
    groups: Any = None,
    max_memory: float = DEFAULT_MAX_MEMORY,
    rng: Any = None,
    progress: bool | None = None,
) -> HSICTestResult:
    """Test whether `x` and `y` are independent, by HSIC (Gretton et al. 2007).

    Args:
        x: Samples as rows, a `KernelMatrix` or a `KernelFactor`.
        y: Likewise, for the same rows.
        kernel: One kernel or a pair, in which `"precomputed"` is allowed. By default numbers get
            `RBF` with their own median, and strings, booleans and categoricals get `Delta`.
        method: `"exact"`, `"nystrom"` or `"rff"`. `"auto"` is exact up to 5,000 rows and wherever
            the kernels factor to rounding error, and else Nyström.
        rank: The most features of an approximation: one number or a pair.
        null: `"permutation"` gives p = (1 + #{null ≥ observed}) / (1 + B) for B shuffles; ties
            count. `"spectral"` gives the tail of a weighted sum of chi-squares (Zhang et al. 2018)
            at once; with `groups`, or where a few rows dominate, it permutes instead.
        n_permutations: B, the number of shuffles of `y`.
        unbiased: Use the U-statistic, which needs four rows.
        groups: One label per row. Rows are then shuffled within their group only.
        max_memory: The most bytes to take beside the input.
        rng: What `numpy.random.default_rng` takes.
        progress: `None` shows a bar after 2 s on a terminal or in a notebook; `False` never does.

    Raises:
        MemoryError: At once, if the test cannot fit in `max_memory`.

    Examples:
        >>> import kernalign as ka
        >>> import numpy as np
        >>> x = np.linspace(-1, 1, 100)
        >>> ka.hsic_test(x, x**2, rng=0).pvalue
        0.001
    """
    options = checked_options(method, rank, null, n_permutations, unbiased, groups, max_memory, rng)
    ensure_same_row_order(x, y, ("x", "y"))
    ensure_same_row_order(x, groups, ("x", "groups"))
    ensure_same_row_order(y, groups, ("y", "groups"))
    return tested(x, y, kernel, options, progress)


def checked_options(
    method: str,
    rank: Ranks,
    null: str,
    n_permutations: int,
    unbiased: bool,
    groups: Any,
    max_memory: float,
    rng: Any,
) -> dict[str, Any]:
    """The arguments of `hsic_test`, as the core takes them."""
    ranks = rank if isinstance(rank, tuple | list) else (rank, rank)
    if len(ranks) != 2:
        raise InvalidInputError(f"rank must be one number or a pair, not {len(ranks)} of them")
    return {
        "method": one_of(method, "method", ("auto", "exact", "nystrom", "rff")),
        "ranks": [None if each is None else whole_number(each, "rank") for each in ranks],
        "spectral": one_of(null, "null", ("permutation", "spectral")) == "spectral",
        "permutations": whole_number(n_permutations, "n_permutations"),
        "unbiased": bool(unbiased),
        "groups": None if groups is None else encode_labels(read_labels(groups, "groups")),
        "max_memory": real_number(max_memory, "max_memory"),
        "seed": seed_from(rng),
    }


def tested(
    x: Any, y: Any, kernel: KernelChoice, options: dict[str, Any], progress: bool | None
) -> HSICTestResult:
    """`hsic_test`, with its `checked_options`."""
    options = options | {"kept": [isinstance(each, KernelFactor) for each in (x, y)]}
    x_kernel, y_kernel = kernel_pair(kernel)
    (x_used, first), (y_used, second) = variable(x, "x", x_kernel), variable(y, "y", y_kernel)
    statistic, pvalue, null_distribution, method, (x_rank, y_rank), medians = _kernalign.hsic_test(
        (first, second), options, progress
    )
    x_used, y_used = (
        used if isinstance(used, str) else used._with_bandwidth(median)
        for used, median in zip((x_used, y_used), medians, strict=True)
    )
    if method == "exact":
        # A test of a factor is exact only for the approximation that the factor is.
        method = next((each.method for each in (x, y) if isinstance(each, KernelFactor)), method)
    return HSICTestResult(
        statistic=statistic,
        pvalue=pvalue,
        null_distribution=null_distribution,
        method=method,
        null="spectral" if null_distribution is None else "permutation",
        unbiased=options["unbiased"],
        kernels=(x_used, y_used),
        ranks=(x_rank, y_rank),
        n_samples=len(first[1]),
    )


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


def variable(value: Any, name: str, kernel: KernelLike | None) -> tuple[Kernel | str, _Operand]:
    """The kernel really used, and the operand."""
    if isinstance(value, Prepared) or is_precomputed(kernel):
        used = value.kernel if isinstance(value, KernelFactor) else PRECOMPUTED
        return used, operand(value, name, kernel)
    table = read(value, name)
    return samples_operand(default_kernel(table) if kernel is None else kernel, table)


def default_kernel(table: Table) -> str:
    """`"delta"` for categories and booleans, and `"rbf"` for numbers."""
    rows, columns = table.shape
    if table.is_categorical() or all(table.is_boolean(index) for index in range(columns)):
        return "delta"
    if rows == columns > 1 and _kernalign.is_symmetric(table.numbers()):
        raise InvalidInputError(
            f"{table.name} is square and symmetric: if it is a kernel matrix, wrap it in "
            'KernelMatrix, or name "precomputed" as its side of kernel=(for_x, for_y); if its rows '
            "are samples, pass "
            'kernel="rbf"'
        )
    return "rbf"
