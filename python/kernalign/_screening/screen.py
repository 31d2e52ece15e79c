"""The HSIC test of each column, and the correction for their number."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _kernalign
from .._display import distinct_names
from .._errors import DimensionMismatchError, InvalidInputError
from .._independence.given import read_given
from .._independence.options import shared_options
from .._independence.schemes import chosen_scheme, label_options
from .._independence.variables import approximation_error, reported_kernel
from .._input import Table, ensure_same_row_order, naming_columns, read
from .._kernels import Kernel, KernelLike, as_kernel
from .._operands import TEST_VARIABLE, column_kernels, kernel_pair, read_operand
from .._parameters import one_of, real_number
from .result import ScreenResult

if TYPE_CHECKING:
    from .._kernalign import _Given

ScreenKernels: TypeAlias = KernelLike | Sequence[KernelLike | Sequence[KernelLike] | None] | None
# The results by name: each has one value for each column, except "y_kernel".
Tests: TypeAlias = dict[str, Any]


@naming_columns
def hsic_screen(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    kernel: ScreenKernels = None,
    correction: str | None = "fdr_bh",
    alpha: float = 0.05,
    unbiased: bool | None = None,
    groups: Any = None,
    clusters: Any = None,
    series: bool = False,
    nan_policy: str = "raise",
    rng: Any = None,
    progress: bool | None = None,
) -> ScreenResult:
    """Test each column of `x` for dependence of any form on `y`, by HSIC.

    P-values come from the spectral null where it is valid. Elsewhere, as for very rare values or
    with `clusters` or `series`, a column is permuted until 25 statistics reach its own (Besag and
    Clifford 1991), or until its p-value is small enough to be selected whatever the other columns
    are. Columns that can show no dependence, such as identifiers, are listed in the result's
    `skipped`.

    Args:
        x: An array, a sparse matrix, or a frame that may mix columns of any types.
        y: The outcome: samples, a `KernelMatrix` or a `KernelFactor`.
        given: One or more columns of any types. Each column is then tested given those, as in
            `hsic_test`, and one that they determine is skipped.
        kernel: One kernel, or a pair for the columns and for `y`, whose first may be a list with
            one for each column. By default `Auto`. Under a kernel of numbers, categories get
            `Delta`.
        correction: `"fdr_bh"` or `"fdr_by"` for the false discovery rate, `"holm"` for the chance
            of any false discovery, or `None`.
        alpha: The level at which columns are selected.
        unbiased: Whether to use the U-statistic. By default it is used unless a column's values and
            the outcome's are so rare that it could not see them meet.
        groups: One label per row, in one or more columns. Rows are then shuffled within their
            group only.
        clusters: Labels in the same form, such as the subject of each row. Whole clusters, of any
            sizes, are then the independent units. It needs six of them.
        series: Whether the rows are stationary series in time order. `y` is then shifted round a
            circle, so the p-value is at least one over the number of rows.
        nan_policy: `"raise"` refuses missing values. `"omit"` tests each column on the rows that it
            and `y` both have.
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
    scheme, labels = chosen_scheme(groups, clusters, series, {"x": x, "y": y})
    options = shared_options(unbiased, nan_policy, rng) | scheme
    table = read(x, "x", missing=options["omit"], sparse="csc")
    options["resolution"] = pvalue_resolution(correction, alpha, table.shape[1])
    for_x, for_y = kernel_choices(kernel)
    kernels = per_column(for_x, table.shape[1]), for_y
    z = read_given(given, x, y, options["omit"])
    tests = column_tests(table, y, kernels, options, labels, progress, z)
    result = corrected_result(table.names or range(table.shape[1]), tests, correction, alpha)
    return checked_for_shifts(result) if series else result


def checked_for_shifts(result: ScreenResult) -> ScreenResult:
    assert result.n_samples is not None
    warn_of_few_shifts(result.pvalue, result.n_samples, result.selected, "columns", stacklevel=5)
    return result


def warn_of_few_shifts(
    pvalue: NDArray[np.float64],
    n_samples: NDArray[np.intp],
    selected: NDArray[np.bool_],
    noun: str,
    stacklevel: int = 4,
) -> None:
    """Warn of tests that have the least p-value of a series, and still are not selected."""
    stuck = (pvalue < 1) & (pvalue * n_samples < 1.5)
    if stuck.any() and not selected.any():
        warnings.warn(
            f"{stuck.sum()} of the {len(stuck)} {noun} beat every shift, but a series of "
            f"{n_samples[stuck].max()} rows has too few shifts for the correction to select them; "
            "test fewer columns, or drop series and give long stretches of rows as clusters",
            stacklevel=stacklevel,
        )


def kernel_choices(kernel: ScreenKernels) -> tuple[Kernel | list[Kernel], KernelLike | None]:
    """The kernel that was asked for all columns, or one for each; and that for y."""
    for_x: Any
    for_x, for_y = kernel_pair(kernel)  # type: ignore[arg-type]
    is_one = isinstance(for_x, str) or not isinstance(for_x, Sequence)
    kernels = [as_kernel("auto" if k is None else k) for k in ([for_x] if is_one else for_x)]
    if any(np.size(getattr(each, "bandwidth", 0)) > 1 for each in kernels):
        raise InvalidInputError(
            "each column is tested alone, so give one bandwidth for all, or a list with a kernel "
            "for each column"
        )
    return kernels[0] if is_one else kernels, for_y


def per_column(kernels: Kernel | list[Kernel], count: int, name: str = "x") -> list[Kernel]:
    """A kernel for each of `count` columns."""
    if isinstance(kernels, Kernel):
        return [kernels] * count
    if len(kernels) != count:
        message = (
            f"kernel needs one for each column of {name}: expected {count}, got {len(kernels)}"
        )
        raise DimensionMismatchError(message, count, len(kernels))
    return kernels


def column_tests(
    table: Table,
    y: Any,
    kernels: tuple[list[Kernel], KernelLike | None],
    options: dict[str, Any],
    labels: Any,
    progress: bool | None,
    given: _Given | None = None,
) -> Tests:
    """The test of each column, before any correction."""
    applied, columns = column_kernels(table, kernels[0])
    operand = read_operand(y, "y", kernels[1], TEST_VARIABLE, missing=options["omit"])
    options = options | label_options(labels, options)
    cores = [kernel._core for kernel in applied]
    tests = _kernalign.hsic_screen(columns, cores, operand.core, options, progress, given)
    tests["error"] = np.maximum(tests["error"], approximation_error(y, 0.0))
    return tests | {"applied": applied, "y_kernel": reported_kernel(y, operand, tests["y_kernel"])}


def pvalue_resolution(correction: str | None, alpha: float, count: int) -> float:
    """The p-value at which one of `count` columns is sure to be selected."""
    if correction is not None:
        one_of(correction, "correction", ("fdr_bh", "fdr_by", "holm"))
    if not 0 < real_number(alpha, "alpha") < 1:
        raise InvalidInputError(f"alpha must lie between 0 and 1, not {alpha!r}")
    return _kernalign.pvalue_resolution(correction, alpha, count)


def corrected_result(
    features: Sequence[Hashable], tests: Tests, correction: str | None, alpha: float
) -> ScreenResult:
    """The result of the screen, with the p-values of all columns corrected for their number."""
    pvalue = np.exp(tests["log_pvalue"])
    adjusted = _kernalign.adjust_pvalues(correction, pvalue.tolist())
    reasons = zip(distinct_names(features), tests["reasons"], strict=True)
    return ScreenResult(
        tuple(features),
        tests["statistic"],
        tests["cka"],
        pvalue,
        tests["log_pvalue"],
        adjusted,
        adjusted <= alpha,
        skipped={feature: reason for feature, reason in reasons if reason is not None},
        n_samples=tests["n_samples"],
        unbiased=tests["unbiased"],
        error=tests["error"] if tests["error"].any() else None,
        _kernels=(tests["applied"], tests["kernels"], tests["y_kernel"]),
    )
