"""Columns of any types as floats that keep the differences between rows."""

from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidInputError
from .encoding import joint_codes
from .floats import MAX_MERGED_SHARE, FloatArray, as_floats, rounded_columns
from .pairing import ensure_same_width
from .sparse import SparseTable
from .table import ColumnType, Table
from .times import as_times, split_seconds

# Below this many seconds, float64 resolves nanoseconds.
MAX_UNSHIFTED_SECONDS = 2**20
MONTH_IN_SECONDS = 27 * 86_400


def encode_columns(
    *tables: Table, dated: bool = False
) -> tuple[list[FloatArray], tuple[ColumnType, ...] | None]:
    """One matrix for each table, and the type of each column; `None` if all are numbers.

    Missing cells are NaN, times are seconds, ranks are their declared codes, and categories are
    arbitrary codes. A column whose differences float64 would lose is counted from an origin among
    its values. Codes and origins are the same for all the tables. If `dated`, times that span a
    month count from 1970, which keeps their dates, unless float64 would then merge them.
    """
    ensure_same_width(*tables)
    exact = list(map(Table.exact_numbers, tables))
    if len(matrices := [each for each in exact if each is not None]) == len(tables):
        return matrices, None
    width, ends = tables[0].shape[1], list(accumulate(table.shape[0] for table in tables))
    if any(isinstance(table, SparseTable) for table in tables):
        # An origin other than zero would fill it.
        kinds = tuple(_common_type(list(tables), index) for index in range(width))
        return list(map(Table.numbers, tables)), kinds
    if all(table.array is not None and table.array.dtype == bool for table in tables):
        return list(map(Table.numbers, tables)), (tables[0].column_type(0),) * width
    stacked, types = np.empty((ends[-1], width), order="F"), []
    outputs: list[FloatArray] = [stacked[start:end] for start, end in pairwise([0, *ends])]
    for index in range(width):
        # A column that is wholly missing fits any type.
        with_values = [
            at for at, table in enumerate(tables) if len(tables) == 1 or _has_values(table, index)
        ]
        present = [tables[at] for at in with_values]
        types.append(_common_type(present or [tables[0]], index))
        parts = dict(
            zip(
                with_values,
                _encode_column(present, index, types[-1], dated) if with_values else (),
                strict=True,
            )
        )
        for at, (table, output) in enumerate(zip(tables, outputs, strict=True)):
            output[:, index] = parts.get(at, np.nan)
            if index in table.gaps:
                output[table.gaps[index], index] = np.nan
    return outputs, None if set(types) == {"number"} else tuple(types)


def _has_values(table: Table, index: int) -> bool:
    if index in table.gaps:
        return not table.gaps[index].all()
    column = table.column(index)
    return column.dtype.kind != "f" or not np.isnan(column).all()


def _common_type(tables: list[Table], index: int) -> ColumnType:
    """The type of column `index`, which must be the same in all the tables."""
    first, kind = tables[0], tables[0].column_type(index)
    for other in tables[1:]:
        if (theirs := other.column_type(index)) != kind:
            raise _mismatch(first, other, index, f"a {kind}", f"a {theirs}")
        if kind == "rank":
            orders = [list(table.ranks[index].levels) for table in (first, other)]
            if orders[0] != orders[1]:
                raise _mismatch(first, other, index, *(f"ordered as {each}" for each in orders))
    return kind


def _mismatch(a: Table, b: Table, index: int, ours: str, theirs: str) -> InvalidInputError:
    return InvalidInputError(
        f"{a.column_name(index)} is {ours} in {a.name}, but {theirs} in {b.name}; "
        "give it one type in both"
    )


def _encode_column(
    tables: list[Table], index: int, kind: ColumnType, dated: bool
) -> list[NDArray[Any]]:
    """Column `index` of each table as numbers."""
    if kind == "rank":
        return [table.ranks[index].codes for table in tables]
    if kind == "category":
        ends = list(accumulate(table.shape[0] for table in tables))
        return np.split(joint_codes(tables, index), ends[:-1])
    parts = [table.column(index) for table in tables]
    if all(part.dtype.kind in "fb" and part.itemsize <= 8 for part in parts):
        return parts
    return _seconds(tables, index, dated) if kind == "time" else _numbers(tables, parts, index)


def _seconds(tables: list[Table], index: int, dated: bool) -> list[NDArray[Any]]:
    """A column of times in seconds, from an origin that keeps their fractions."""
    times = [as_times(table.column(index), table.describe(index)) for table in tables]
    kinds = ["a date" if part.dtype.kind == "M" else "a duration" for part in times]
    for table, kind in zip(tables, kinds, strict=True):
        if kind != kinds[0]:
            raise _mismatch(tables[0], table, index, kinds[0], kind)
    wholes, fractions = zip(*map(split_seconds, times), strict=True)
    if not any(part.any() for part in fractions):
        return _numbers(tables, list(wholes), index)
    origin = _median_origin(np.concatenate(wholes))
    origin = 0 if abs(origin) < MAX_UNSHIFTED_SECONDS else origin
    seconds = [
        _subtract_exactly(whole, origin) + part
        for whole, part in zip(wholes, fractions, strict=True)
    ]
    for table, given, kept in zip(tables, times, seconds, strict=True):
        _ensure_distinct(given, kept, table.describe(index))
    if (
        dated
        and np.ptp(joined := np.concatenate(seconds)) > MONTH_IN_SECONDS
        and not _merges(joined, joined + origin)
    ):
        return [part + origin for part in seconds]
    return seconds


def _numbers(tables: list[Table], parts: list[NDArray[Any]], index: int) -> list[NDArray[Any]]:
    """A column of numbers as floats, shifted if float64 would otherwise round its integers."""
    floats = [as_floats(part, table.name) for table, part in zip(tables, parts, strict=True)]
    if not any(rounded_columns(a[:, None], b[:, None]) for a, b in zip(parts, floats, strict=True)):
        return floats
    origin = _median_origin(np.concatenate(floats))
    shifted = [_subtract_exactly(part, origin) for part in parts]
    for table, given, kept in zip(tables, parts, shifted, strict=True):
        _ensure_distinct(given, kept, table.describe(index))
    return shifted


def _median_origin(values: NDArray[Any]) -> int:
    """The median as an integer. As the origin, it keeps most values exact despite outliers."""
    finite = values[np.isfinite(values)]
    return int(np.partition(finite, len(finite) // 2)[len(finite) // 2])


def _subtract_exactly(values: NDArray[Any], origin: int) -> FloatArray:
    """`values - origin` as floats, rounded only after the subtraction."""
    if values.dtype == object:
        items = [item.item() if isinstance(item, np.generic) else item for item in values]
        return np.array(
            [x - origin if isinstance(x, float) else Fraction(x) - origin for x in items], float
        )
    if values.dtype.kind == "f" or values.itemsize < 8:
        return values.astype(np.float64) - float(origin)
    # The difference may overflow 64 bits, so subtract the 32-bit halves, which are exact as floats.
    high, low = divmod(origin, 2**32)
    highs, lows = (half.astype(np.float64) for half in np.divmod(values, 2**32))
    differences: FloatArray = (highs - float(high)) * 2.0**32 + (lows - low)
    return differences


def _merges(given: NDArray[Any], kept: FloatArray) -> bool:
    left = len(np.unique(kept)) / (1 - MAX_MERGED_SHARE)
    return left < len(kept) and left < len(np.unique(given))


def _ensure_distinct(given: NDArray[Any], kept: FloatArray, what: str) -> None:
    """Refuse a column if its floats, `kept`, have merged too many distinct values of `given`."""
    if _merges(given, kept):
        raise InvalidInputError(
            f"{what} spans too wide a range for float64 to tell its values apart; if they are "
            "identifiers, make them categories, and else round them to a coarser unit"
        )
