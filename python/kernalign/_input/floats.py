"""Numbers of any type as floats, without rounding whole numbers unnoticed."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidInputError

FloatArray: TypeAlias = NDArray[np.floating[Any]]

CORE_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# From here on, float64 lacks some whole numbers.
HUGE = 2.0**53


def as_floats(array: NDArray[Any], name: str) -> FloatArray:
    """Floats of up to 32 bits become float32, and all else float64."""
    dtype = array.dtype
    if dtype.char in "fd" and dtype.isnative:
        return array
    if dtype.kind in "iub":
        return array.astype(np.float64)
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float32 if dtype.char in "ef" else np.float64)
    except (OverflowError, FloatingPointError) as error:
        raise InvalidInputError(f"{name} has values too large for float64; rescale it") from error


def has_huge(floats: FloatArray) -> bool:
    flat = floats.ravel("K")
    # On small arrays this is several times quicker than `min` and `max`. A NaN fails it too.
    if not flat.size or (flat.item(flat.argmin()) > -HUGE and flat.item(flat.argmax()) < HUGE):
        return False
    return bool((np.abs(flat) >= HUGE).any())


def rounded_columns(array: NDArray[Any], floats: FloatArray) -> list[int]:
    """The columns in which `floats` has changed a whole number of `array`."""
    if array.dtype.kind not in "iuO" or array.itemsize < 8 or not has_huge(floats):
        return []
    huge = (np.abs(floats) >= HUGE) & np.isfinite(floats)
    return [
        index
        for index, rows in enumerate(huge.T)
        if any(
            int(a) != int(b) for a, b in zip(array[rows, index], floats[rows, index], strict=True)
        )
    ]
