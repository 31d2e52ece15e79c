"""The columns that a test is conditional on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _kernalign
from .._errors import InvalidInputError
from .._input import Table, encode_columns, ensure_same_row_order, read
from .._operands import Prepared

if TYPE_CHECKING:
    from .._kernalign import _Given


def read_given(given: Any, x: Any, y: Any, omit: bool) -> _Given | None:
    """The argument `given` of a test of `x` and `y`, as the core takes it."""
    if given is None:
        return None
    if isinstance(given, Prepared | str):
        raise InvalidInputError(
            "given must be the values of one or more columns, as in given=frame[['age', 'site']], "
            f"not a {type(given).__name__}"
        )
    for other, name in (x, "x"), (y, "y"):
        ensure_same_row_order(other, given, (name, "given"))
    return _typed(read(given, "given", missing=omit))


def table_tests(table: Table, *, omit: bool, seed: int) -> _kernalign.ConditionalTests:
    """Conditional tests among the columns of a table, which share their regressions."""
    return _kernalign.ConditionalTests(_typed(table), table.name, omit, seed)


def _typed(table: Table) -> _Given:
    [values], types = encode_columns(table, dated=True)
    return values, types or ()
