"""Columns of any types, as values and their type."""

from datetime import date, timedelta
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray


class Column(NamedTuple):
    """`kind` is "number", "time", "rank" or "category". All but categories are floats."""

    values: NDArray[Any]
    kind: str


def columns_of(x: Any) -> list[Column]:
    """The columns of an array, a list, a Series or a frame without missing values."""
    native = nw.from_native(x, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame | nw.Series):
        frame = native.to_frame() if isinstance(native, nw.Series) else native
        return [_of_series(series) for series in frame.iter_columns()]
    values = np.asarray(x, dtype=object if isinstance(x, list | tuple) else None)
    return [_of_array(column) for column in values.reshape(len(values), -1).T]


def complete_rows(x: Any) -> NDArray[np.bool_]:
    """Which rows have no missing value."""
    values = np.asarray(x).reshape(len(x), -1)
    if values.dtype != object:
        return np.asarray((values == values).all(axis=1))
    return np.array([all(map(_is_present, row)) for row in values])


def _is_present(value: object) -> bool:
    # A NaN is not equal to itself, and comparing pandas.NA gives NA, not a bool.
    is_same = value == value
    return value is not None and isinstance(is_same, bool | np.bool_) and bool(is_same)


def _of_series(series: nw.Series[Any]) -> Column:
    if not isinstance(series.dtype, nw.Categorical | nw.Enum):
        return _of_array(series.to_numpy())
    is_polars_categorical = series.implementation.is_polars() and series.dtype == nw.Categorical
    if is_polars_categorical or not nw.is_ordered_categorical(series):
        return Column(np.array(series.to_list(), dtype=object), "category")
    levels = list(getattr(series.dtype, "categories", None) or series.cat.get_categories())
    return Column(np.array([levels.index(value) for value in series], dtype=float), "rank")


def _of_array(values: NDArray[Any]) -> Column:
    if hasattr(values[0], "start_time"):  # A pandas Period.
        values = np.array([period.start_time for period in values])
    first = values[0]
    if values.dtype == object and isinstance(first, date | timedelta):
        values = values.astype("datetime64[us]" if isinstance(first, date) else "timedelta64[us]")
    if values.dtype.kind == "M":
        values = values + np.timedelta64(0, "D")  # Months and years have no length in seconds.
    if values.dtype.kind in "mM":
        return Column((values - np.zeros((), values.dtype)) / np.timedelta64(1, "s"), "time")
    if isinstance(first, bool | np.bool_) or any(isinstance(v, str | bytes) for v in values):
        return Column(values, "category")
    return Column(values.astype(np.float64), "number")
