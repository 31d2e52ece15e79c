"""Reading arrays, lists and tensors."""

import sys
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _kernalign
from .._errors import InvalidInputError
from .table import Table

_NUMBER_TYPES = (Real, Decimal, np.bool_)
# Of these only a NaN is unusable, which NumPy finds far faster than a loop.
_PLAIN_TYPES = {str, int, bool, float, np.float64, np.float32, np.int64, np.bool_}


def to_array(value: Any, name: str) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray) and value.ndim > 0 and not value.dtype.names:
        refuse_any(np.ma.getmaskarray(value), name, "a masked value")
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ma.MaskedArray):
        return to_array(np.ma.array(value), name)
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


def from_tensor(tensor: Any, name: str) -> NDArray[Any]:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise InvalidInputError(f"{name} is on the device {tensor.device}; move it with .cpu()")
    if tensor.layout != torch.strided:
        raise InvalidInputError(f"{name} is sparse; make it dense with .to_dense()")
    if tensor.dtype is not torch.float32:
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        elif tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.detach().float()  # NumPy has no bfloat16.
    array: NDArray[Any] = tensor.numpy(force=True)
    return array


def from_array(array: NDArray[Any], name: str, declared_categorical: bool = False) -> Table:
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
    shape = array.shape[0], array.shape[1]
    if array.shape[1] == 1 and (keys := text_keys(array[:, 0])) is not None:
        return Table(name, shape, array, [0], is_vector, keys=keys)
    if array.dtype == object and not declared_categorical:
        order: Literal["F", "C"] = "F" if np.isfortran(array) else "C"
        if (floats := _kernalign.plain_numbers(array.ravel(order))) is not None:
            floats = floats.reshape(shape, order=order)
            return Table(name, shape, array, (), is_vector, floats=floats)
    categorical = categorical_columns(array, name)
    if declared_categorical:
        refuse_any(array != array, name, "a missing value")
        categorical = [0]
    return Table(name, shape, array, categorical, is_vector)


def text_keys(column: NDArray[Any]) -> NDArray[np.int64] | None:
    """Whole numbers that are equal where the items are, if all are plain strings."""
    if column.dtype.kind in "US" and column.itemsize:
        return _kernalign.record_keys(np.ascontiguousarray(column).view(np.uint8), column.itemsize)
    if column.dtype.kind == "O" and type(column[0]) is str:
        # A field of a record array may lie at any alignment.
        return _kernalign.string_keys(np.require(column, requirements=["C", "A"]))
    return None


def categorical_columns(array: NDArray[Any], name: str, column: int | None = None) -> list[int]:
    """Which columns hold categories. Refuses what is neither a real number nor a category.

    `column` is the place of the array in its frame.
    """
    kind, first_column = array.dtype.kind, column or 0
    if kind in "fiub":
        return []
    if kind in "US":
        return list(range(array.shape[1]))
    if kind == "c":
        refuse_any(array.imag != 0, name, "a complex number", first_column)
        raise InvalidInputError(f"{name} has a complex dtype; take its real part with .real")
    if kind not in "OT":
        advice = (
            "select its fields" if kind == "V" else "convert it to numbers in a unit you choose"
        )
        place = "" if column is None else f" in column {column}"
        raise InvalidInputError(f"{name} has the dtype {array.dtype}{place}; {advice}")
    categorical = []
    for index, values in enumerate(array.T):
        if text_keys(values) is not None:
            categorical.append(index)
            continue
        types = set(map(type, values.tolist()))
        if _has_unusable(values, types):
            unusable = np.vectorize(_is_unusable)(array.astype(object))
            refuse_any(unusable, name, "a missing, complex or nested value", first_column)
        if not all(issubclass(kind, _NUMBER_TYPES) for kind in types):
            categorical.append(index)
    return categorical


def _has_unusable(values: NDArray[Any], types: set[type]) -> bool:
    if types <= {str, int, bool}:
        return False
    if not types <= _PLAIN_TYPES:
        return any(map(_is_unusable, values.tolist()))
    values = values.astype(object, copy=False)
    return bool((values != values).any())


def _is_unusable(item: Any) -> bool:
    if item is None or (isinstance(item, Complex) and not isinstance(item, Real)):
        return True
    try:
        hash(item)
        return bool(item != item)
    except TypeError:  # A list has no hash, and pandas.NA no truth value.
        return True


def refuse_any(bad: NDArray[np.bool_], name: str, what: str, first_column: int = 0) -> None:
    if bad.any():
        row, column = np.argwhere(bad.reshape(len(bad), -1))[0]
        raise InvalidInputError(
            f"{name} contains {what} at row {row}, column {first_column + column}; "
            "drop or impute such values"
        )
