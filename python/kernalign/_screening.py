"""Testing many columns against one outcome."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _kernalign
from ._errors import InvalidInputError
from ._independence import variable
from ._input import (
    FloatArray,
    Table,
    encode_labels,
    encode_rows,
    ensure_same_row_order,
    read,
    read_labels,
)
from ._kernels import Kernel, KernelLike, as_kernel
from ._operands import KernelChoice, kernel_pair
from ._parameters import one_of, real_number, seed_from
from ._screen_result import ScreenResult


def hsic_screen(
    x: Any,
    y: Any,
    *,
    kernel: KernelChoice = None,
    correction: str | None = "fdr_bh",
    alpha: float = 0.05,
    groups: Any = None,
    rng: Any = None,
    progress: bool | None = None,
) -> ScreenResult:
    """Test each column of `x` for dependence of any form on `y`, by unbiased HSIC.

    P-values come from the spectral null where it is valid. Elsewhere, as for sparse columns or with
    `groups`, a column is permuted until 25 statistics reach its own (Besag and Clifford 1991), or
    until its p-value is small enough to be selected whatever the other columns are.

    Args:
        x: An array, or a frame that may mix numbers, strings and categoricals.
        y: The outcome: samples, a `KernelMatrix` or a `KernelFactor`.
        kernel: One kernel, or a pair for the columns and for `y`. By default numbers get `RBF` with
            their own median, and booleans `Delta`. Strings and categoricals always get `Delta`.
        correction: `"fdr_bh"` or `"fdr_by"` for the false discovery rate, `"holm"` for the chance
            of any false discovery, or `None`.
        alpha: The level at which columns are selected.
        groups: One label per row. Rows are then shuffled within their group only.
        rng: What `numpy.random.default_rng` takes.
        progress: `None` shows a bar after 2 s on a terminal or in a notebook; `False` never does.

    Examples:
        >>> import kernalign as ka
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(300, 100))
        >>> np.flatnonzero(ka.hsic_screen(x, x[:, 3] ** 2 + x[:, 7], rng=0).selected)
        array([3, 7])
    """
    ensure_same_row_order(x, y, ("x", "y"))
    for other, name in (x, "x"), (y, "y"):
        ensure_same_row_order(other, groups, (name, "groups"))
    table = read(x, "x")
    options = (
        resolution(correction, alpha, table.shape[1]),
        None if groups is None else encode_labels(read_labels(groups, "groups")),
        seed_from(rng),
    )
    tests = column_tests(table, y, kernel, options, progress)
    return corrected(table.names or range(table.shape[1]), tests, correction, alpha)


def column_tests(
    table: Table,
    y: Any,
    kernel: KernelChoice,
    options: tuple[float, _kernalign.Labels | None, int],
    progress: bool | None,
) -> list[NDArray[np.float64]]:
    """The statistics, scores and log p-values. `options` are the resolution, groups and seed."""
    x_kernel, y_kernel = kernel_pair(kernel)
    columns, kernels = _columns_and_kernels(table, x_kernel)
    outcome = variable(y, "y", y_kernel)[1]
    return _kernalign.hsic_screen(columns, [k._core for k in kernels], outcome, options, progress)


def resolution(correction: str | None, alpha: float, count: int) -> float:
    """The p-value at which one of `count` columns is sure to be selected."""
    if correction is not None:
        one_of(correction, "correction", ("fdr_bh", "fdr_by", "holm"))
    if not 0 < real_number(alpha, "alpha") < 1:
        raise InvalidInputError(f"alpha must lie between 0 and 1, not {alpha!r}")
    return _kernalign.pvalue_resolution(correction, alpha, count)


def corrected(
    features: Sequence[Hashable],
    tests: Sequence[NDArray[np.float64]],
    correction: str | None,
    alpha: float,
) -> ScreenResult:
    """The result, from the statistics, scores and log p-values of all columns."""
    statistic, cka, log_pvalue = tests
    pvalue = np.exp(log_pvalue)
    adjusted = _kernalign.adjust_pvalues(correction, pvalue.tolist())
    return ScreenResult(
        tuple(features), statistic, cka, pvalue, log_pvalue, adjusted, adjusted <= alpha
    )


def _columns_and_kernels(
    table: Table, kernel: KernelLike | None
) -> tuple[FloatArray, list[Kernel]]:
    numeric = as_kernel("rbf" if kernel is None else kernel)
    if isinstance(bandwidth := getattr(numeric, "bandwidth", None), tuple) and len(bandwidth) > 1:
        raise InvalidInputError(
            "each column is tested alone, so give one bandwidth for all; or divide x by those"
        )
    delta, count = as_kernel("delta"), table.shape[1]
    all_numbers = table.array is not None and table.array.dtype.kind in "fiu"
    if all_numbers and not table.categorical and numeric != delta:
        return table.numbers(), [numeric] * count
    columns, kernels, categorical = np.empty(table.shape, order="F"), [], set(table.categorical)
    for index in range(count):
        single = Table(table.name, (table.shape[0], 1), table.column(index)[:, None])
        by_type = index in categorical or (kernel is None and table.is_boolean(index))
        kernels.append(delta if by_type else numeric)
        values = encode_rows(single)[0] if kernels[-1] == delta else single.numbers()
        columns[:, index] = values[:, 0]
    return columns, kernels
