"""A table whose columns each have a kernel of their own."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._display import distinct_names
from .._input import read
from .._kernels import Kernel
from .._operands import column_kernels
from .._screening.screen import per_column

if TYPE_CHECKING:
    from .._kernalign import _Columns


class Columns(NamedTuple):
    names: tuple[Hashable, ...]
    kernels: list[Kernel]
    core: _Columns

    def skipped(self, reasons: Sequence[str | None]) -> dict[Hashable, str]:
        return {name: why for name, why in zip(self.names, reasons, strict=True) if why}


def read_columns(
    value: Any, name: str, kernels: Kernel | list[Kernel], *, missing: bool = False
) -> Columns:
    table = read(value, name, missing=missing, sparse="csc")
    count = table.shape[1]
    applied, values = column_kernels(table, per_column(kernels, count, name))
    names = table.names or range(count)
    if table.is_vector and isinstance(title := getattr(value, "name", None), str) and title:
        names = [title]
    return Columns(distinct_names(names), applied, (values, [kernel._core for kernel in applied]))
