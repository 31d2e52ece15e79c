"""One argument after reading."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._cached import cached
from .._errors import InvalidInputError

FloatArray: TypeAlias = NDArray[np.floating[Any]]


class ColumnNames(Sequence[Hashable]):
    """Those of a pandas frame, listed only when needed: that costs more than many calls do."""

    def __init__(self, index: Any) -> None:
        self._index = index

    @cached
    def _names(self) -> list[Hashable]:
        return list(self._index.tolist())

    def __eq__(self, other: object) -> bool:
        # Without listing either.
        return isinstance(other, ColumnNames) and bool(self._index.equals(other._index))

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, place: Any) -> Any:
        return self._names[place]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names)


@dataclass(slots=True)
class Table:
    """Rows and columns of numbers or categories. The core checks for NaN and infinity.

    Attributes:
        name: The argument, for messages.
        shape: Rows and columns; a 1-D input is one column.
        array: All values, two-dimensional. `None` for a frame whose columns must be read singly.
        categorical: The positions of the columns that hold strings or categoricals.
        is_vector: Whether the input was one-dimensional.
        names: A frame's column names.
        columns: A frame's columns, each in its own dtype.
        keys: For a lone categorical column, whole numbers that are equal where its values are.
        floats: For an array of objects, its numbers, where checking them has converted them too.
    """

    name: str
    shape: tuple[int, int]
    array: NDArray[Any] | None
    categorical: Sequence[int] = ()
    is_vector: bool = False
    names: Sequence[Hashable] | None = None
    columns: Callable[[int], NDArray[Any]] | None = None
    keys: NDArray[np.integer[Any]] | None = None
    floats: FloatArray | None = None

    def column(self, index: int) -> NDArray[Any]:
        if self.columns is not None:
            return self.columns(index)
        assert self.array is not None
        return self.array[:, index]

    def is_categorical(self) -> bool:
        """Whether it holds categories. A mix with numbers is an error."""
        if 0 < len(self.categorical) < self.shape[1]:
            raise InvalidInputError(
                f"{self.name} mixes numbers with the categorical columns "
                f"{self._categorical_names()}; encode or drop those, or compare whole rows with "
                'kernel="delta"'
            )
        return len(self.categorical) > 0

    def is_boolean(self, index: int) -> bool:
        column = self.column(index)
        if column.dtype == object:
            return all(isinstance(item, bool | np.bool_) for item in column)
        return column.dtype.kind == "b"

    def numbers(self) -> FloatArray:
        """The values as float32 or float64, copied only if they are neither."""
        if self.categorical:
            raise InvalidInputError(
                f"{self.name} must hold numbers, but has strings or categories in the columns "
                f"{self._categorical_names()}; encode or drop those"
            )
        if self.array is None:
            return np.array([as_floats(self.column(j), self.name) for j in range(self.shape[1])]).T
        return as_floats(self.array, self.name) if self.floats is None else self.floats

    def _categorical_names(self) -> str:
        names = [j if self.names is None else self.names[j] for j in self.categorical[:10]]
        return f"{names}{' and more' if len(self.categorical) > 10 else ''}"


def as_floats(array: NDArray[Any], name: str) -> FloatArray:
    """Floats of up to 32 bits become float32, and all else float64."""
    dtype = array.dtype
    if dtype.char in "fd" and dtype.isnative:
        return array
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float32 if dtype.char in "ef" else np.float64)
    except (OverflowError, FloatingPointError) as error:
        raise InvalidInputError(f"{name} has values too large for float64; rescale it") from error
