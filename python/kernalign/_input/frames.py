"""Reading frames and Series. Common pandas input skips narwhals, to keep small calls fast."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidInputError
from .arrays import categorical_columns, from_array, refuse_any, text_keys
from .table import ColumnNames, Table

# Up to this many rows, boxing a frame's values in vain costs less than reading its columns singly.
MAX_TRIAL_ROWS = 1000


def from_frame(value: Any, name: str) -> Table | None:
    names, pandas = None, sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.Series):
        if (table := _from_pandas_series(value, name)) is not None:
            return table
    elif pandas is not None and isinstance(value, pandas.DataFrame):
        names = ColumnNames(value.columns)
        if (array := _pandas_numbers(value)) is not None:
            table = Table(name, array.shape, array, names=names)
            table.columns = lambda index: value.iloc[:, index].to_numpy()
            return table
        if len(set(names)) < len(names):  # narwhals refuses repeated names.
            value = value.set_axis(range(len(names)), axis=1)
    import narwhals as nw

    frame = nw.from_native(value, allow_series=True, pass_through=True)
    categories = (nw.Categorical, nw.Enum)
    if isinstance(frame, nw.LazyFrame):
        raise InvalidInputError(f"{name} is a lazy frame; collect it first")
    if isinstance(frame, nw.Series):
        # As objects, since making strings of one width takes several times as long.
        is_text = frame.dtype == nw.String and len(frame) > 0
        if is_text and (keys := text_keys(np.asarray(frame, object))) is not None:
            return _keyed(partial(_values, frame), keys, name)
        return from_array(frame.to_numpy(), name, isinstance(frame.dtype, categories))
    if not isinstance(frame, nw.DataFrame):
        return None
    if 0 in frame.shape:
        return from_array(np.empty(0), name)

    @cache
    def column(index: int) -> NDArray[Any]:
        return _values(frame.get_column(headings[index]))

    headings, dtypes = frame.columns, frame.collect_schema().dtypes()
    table = Table(name, frame.shape, None, names=names or headings, columns=column)
    if all(dtype.is_numeric() for dtype in dtypes) and (array := frame.to_numpy()).dtype != object:
        table.array = array
        return table
    table.categorical = categorical = []
    for index, dtype in enumerate(dtypes):
        values = column(index).reshape(len(frame), -1)
        if values.shape[1] > 1:
            raise InvalidInputError(f"column {headings[index]!r} of {name} is nested; unnest it")
        if categorical_columns(values, name, index) or isinstance(dtype, categories):
            if values.dtype != object:  # Objects have just been checked.
                refuse_any(values != values, name, "a missing value", index)
            categorical.append(index)
    return table


def _values(series: Any) -> NDArray[Any]:
    """Of a narwhals Series. polars makes strings of one width, which cannot end in a NUL."""
    is_text = series.implementation.is_polars() and str(series.dtype) == "String"
    array: NDArray[Any] = (
        np.asarray(series, object)
        if is_text and series.str.ends_with("\0").any()
        else series.to_numpy()
    )
    return array


def _pandas_numbers(frame: Any) -> NDArray[Any] | None:
    """The values, if there are any and all columns have NumPy's own number types."""
    if 0 in frame.shape:
        return None
    if not _is_one_float_array(frame):
        kinds = {t.kind if isinstance(t, np.dtype) else "O" for t in set(frame.dtypes.values)}
        if not kinds <= {"f", "i", "u"}:
            return None
    return np.asarray(frame.to_numpy())


def _is_one_float_array(frame: Any) -> bool:
    """Quicker than asking for the dtypes, which costs more than many calls do."""
    rows, columns = frame.shape
    if rows > MAX_TRIAL_ROWS or columns == 1 or not isinstance(frame.iat[0, 0], np.floating):
        return False
    # pandas hands out a read-only view only of columns that it holds as one array.
    array = frame.to_numpy()
    return bool(array.dtype.kind == "f" and not array.flags.writeable)


def _from_pandas_series(series: Any, name: str) -> Table | None:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy(), name)
    if dtype.name not in ("category", "str", "string") or series.empty:
        return None
    keys = (
        text_keys(np.asarray(series.array)) if getattr(dtype, "storage", "") == "python" else None
    )
    if keys is None:
        keys = series.array.codes if dtype.name == "category" else series.array.factorize()[0]
        refuse_any(keys < 0, name, "a missing value")
    return _keyed(series.to_numpy, keys, name)


def _keyed(read: Callable[[], NDArray[Any]], keys: NDArray[np.integer[Any]], name: str) -> Table:
    values = cache(lambda _: read())
    return Table(name, (len(keys), 1), None, [0], is_vector=True, columns=values, keys=keys)
