"""From arrays, lists, frames and tensors to a `Table`."""

import math
import sys
from decimal import Decimal
from functools import cache
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidInputError
from .table import ColumnNames, Table

_NUMBER_TYPES = (Real, Decimal, np.bool_)


def read(value: Any, name: str, *, flatten: bool = False) -> Table:
    """Read one argument without modifying it, and without copying a NumPy array of numbers.

    With `flatten`, all axes after the first become the columns.
    """
    if not isinstance(value, np.ndarray | list | tuple):
        if hasattr(value, "nnz"):
            raise InvalidInputError(f"{name} is sparse; make it dense with .toarray()")
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            value = _from_tensor(value, name)
        elif (table := _from_frame(value, name)) is not None:
            return table
    # pandas has categorical arrays and indexes that are not Series.
    declared = not isinstance(value, np.ndarray) and str(getattr(value, "dtype", "")) == "category"
    array = _to_array(value, name)
    if flatten and array.ndim > 2:
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    return _from_array(array, name, declared)


def read_labels(value: Any, name: str) -> Table:
    """`read`, except that dates and durations, which are no measurements to it, are categories."""
    dtype: Any = getattr(value, "dtype", None)
    if not (getattr(dtype, "kind", "") in ("m", "M") or getattr(dtype, "is_temporal", bool)()):
        return read(value, name)
    array = _to_array(value, name)
    if array.dtype == object or array.ndim != 1 or array.size == 0:
        return _from_array(array, name)
    _refuse_any(np.isnat(array), name, "a missing value")
    return Table(name, (len(array), 1), array[:, None], [0], is_vector=True)


def _to_array(value: Any, name: str) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray) and value.ndim > 0 and not value.dtype.names:
        _refuse_any(np.ma.getmaskarray(value), name, "a masked value")
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ma.MaskedArray):
        return _to_array(np.ma.array(value), name)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidInputError(
            f"{name} cannot be read as an array ({error}); give rows of equal length"
        ) from error
    if not isinstance(value, list | tuple) or not value:
        return array
    # NumPy spells out any numbers and NaNs among strings, and rounds whole numbers past int64.
    rounded = array.dtype == float and all(type(item) is int for item in value)
    if rounded or array.dtype.kind in "US":
        return np.array(value, dtype=object)
    return array


def _from_tensor(tensor: Any, name: str) -> NDArray[Any]:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise InvalidInputError(f"{name} is on the device {tensor.device}; move it with .cpu()")
    if tensor.layout != torch.strided:
        raise InvalidInputError(f"{name} is sparse; make it dense with .to_dense()")
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.detach().float()  # NumPy has no bfloat16.
    array: NDArray[Any] = tensor.numpy(force=True)
    return array


def _from_array(array: NDArray[Any], name: str, declared_categorical: bool = False) -> Table:
    if array.ndim not in (1, 2):
        raise InvalidInputError(
            f"{name} must have one or two dimensions, with samples as rows, but has the shape "
            f"{array.shape}" + ("; flatten it with .reshape(len(x), -1)" if array.ndim else "")
        )
    is_vector = array.ndim == 1
    if is_vector:
        array = array[:, None]
    if array.size == 0:
        raise InvalidInputError(f"{name} is empty; it needs at least one row and one column")
    categorical = _categorical_columns(array, name)
    if declared_categorical:
        _refuse_any(array != array, name, "a missing value")
        categorical = [0]
    return Table(name, (array.shape[0], array.shape[1]), array, categorical, is_vector)


def _categorical_columns(array: NDArray[Any], name: str, first_column: int = 0) -> list[int]:
    """Which columns hold categories. Refuses what is neither a real number nor a category."""
    kind = array.dtype.kind
    if kind in "fiub":
        return []
    if kind in "US":
        return list(range(array.shape[1]))
    if kind == "c":
        _refuse_any(array.imag != 0, name, "a complex number", first_column)
        raise InvalidInputError(f"{name} has a complex dtype; take its real part with .real")
    if kind not in "OT":
        advice = (
            "select its fields" if kind == "V" else "convert it to numbers in a unit you choose"
        )
        place = f" in column {first_column}" if first_column else ""
        raise InvalidInputError(f"{name} has the dtype {array.dtype}{place}; {advice}")
    categorical = []
    for index, column in enumerate(array.T.tolist()):
        types = set(map(type, column))
        if not types <= {str, int, bool} and any(map(_is_unusable, column)):
            unusable = np.vectorize(_is_unusable)(array.astype(object))
            _refuse_any(unusable, name, "a missing, complex or nested value", first_column)
        if not all(issubclass(kind, _NUMBER_TYPES) for kind in types):
            categorical.append(index)
    return categorical


def _is_unusable(item: Any) -> bool:
    if item is None or (isinstance(item, Complex) and not isinstance(item, Real)):
        return True
    try:
        hash(item)
        return bool(item != item)
    except TypeError:  # A list has no hash, and pandas.NA no truth value.
        return True


def _refuse_any(bad: NDArray[np.bool_], name: str, what: str, first_column: int = 0) -> None:
    if bad.any():
        row, column = np.argwhere(bad.reshape(len(bad), -1))[0]
        raise InvalidInputError(
            f"{name} contains {what} at row {row}, column {first_column + column}; "
            "drop or impute such values"
        )


def _from_frame(value: Any, name: str) -> Table | None:
    import narwhals as nw

    names = None
    if nw.dependencies.is_pandas_dataframe(value):
        names = ColumnNames(value.columns)
        # narwhals would take longer over the columns than most calls take over the values.
        kinds = {t.kind if isinstance(t, np.dtype) else "O" for t in set(value.dtypes.values)}
        if kinds <= {"f", "i", "u"} and (array := value.to_numpy()).size:
            table = Table(name, array.shape, array, names=names)
            table.columns = lambda index: value.iloc[:, index].to_numpy()
            return table
        if len(set(names)) < len(names):  # narwhals refuses repeated names.
            value = value.set_axis(range(len(names)), axis=1)
    frame = nw.from_native(value, allow_series=True, pass_through=True)
    categories = (nw.Categorical, nw.Enum)
    if isinstance(frame, nw.LazyFrame):
        raise InvalidInputError(f"{name} is a lazy frame; collect it first")
    if isinstance(frame, nw.Series):
        return _from_array(frame.to_numpy(), name, isinstance(frame.dtype, categories))
    if not isinstance(frame, nw.DataFrame):
        return None
    if 0 in frame.shape:
        return _from_array(np.empty(0), name)

    @cache
    def column(index: int) -> NDArray[Any]:
        array: NDArray[Any] = frame.get_column(keys[index]).to_numpy()
        return array

    keys, dtypes = frame.columns, frame.collect_schema().dtypes()
    table = Table(name, frame.shape, None, names=names or keys, columns=column)
    if all(dtype.is_numeric() for dtype in dtypes) and (array := frame.to_numpy()).dtype != object:
        table.array = array
        return table
    table.categorical = categorical = []
    for index, dtype in enumerate(dtypes):
        values = column(index).reshape(len(frame), -1)
        if values.shape[1] > 1:
            raise InvalidInputError(f"column {keys[index]!r} of {name} is nested; unnest it")
        if _categorical_columns(values, name, index) or isinstance(dtype, categories):
            _refuse_any(values != values, name, "a missing value", index)
            categorical.append(index)
    return table
