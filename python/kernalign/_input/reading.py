"""From arrays, lists, frames and tensors to a `Table`."""

import math
import sys
from typing import Any

import numpy as np

from .._errors import InvalidInputError
from .arrays import from_array, from_tensor, refuse_any, to_array
from .frames import from_frame
from .table import Table

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_SEQUENCES = (np.ndarray, list, tuple)


def is_plain(value: Any) -> bool:
    """Whether it is a matrix that the core takes as it is."""
    return (
        type(value) is np.ndarray and value.ndim == 2 and value.dtype in _FLOATS and value.size > 0
    )


def read(value: Any, name: str, *, flatten: bool = False) -> Table:
    """Read one argument without modifying it, and without copying a NumPy array of numbers.

    With `flatten`, all axes after the first become the columns.
    """
    if is_plain(value):
        return Table(name, value.shape, value)
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "fiub" and value.size:
        return Table(name, (value.size, 1), value[:, None], (), True)
    if not isinstance(value, _SEQUENCES):
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            return read(from_tensor(value, name), name, flatten=flatten)
        if hasattr(type(value), "nnz"):
            raise InvalidInputError(f"{name} is sparse; make it dense with .toarray()")
        if (table := from_frame(value, name)) is not None:
            return table
    # pandas has categorical arrays and indexes that are not Series.
    declared = not isinstance(value, np.ndarray) and str(getattr(value, "dtype", "")) == "category"
    array = to_array(value, name)
    if flatten and array.ndim > 2:
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    return from_array(array, name, declared)


def read_labels(value: Any, name: str) -> Table:
    """`read`, except that dates and durations, which are no measurements to it, are categories."""
    dtype: Any = getattr(value, "dtype", None)
    if not (getattr(dtype, "kind", "") in ("m", "M") or getattr(dtype, "is_temporal", bool)()):
        return read(value, name)
    array = to_array(value, name)
    if array.dtype == object or array.ndim != 1 or array.size == 0:
        return from_array(array, name)
    refuse_any(np.isnat(array), name, "a missing value")
    return Table(name, (len(array), 1), array[:, None], [0], is_vector=True)
