"""Errors as the values of tasks.

Were they raised, the error that a user sees would depend on which worker was fastest.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._errors import InvalidCellError, KernalignError, UntestableError

_ROW = re.compile(r"^(?P<name>\w+) .*? at row (?P<row>\d+)")
_COLUMN = re.compile(r"(?<=\bcolumn )\d+(?= of x\b)")


@dataclass(frozen=True)
class Failure:
    """An error. Of several, the one with the least `order` is that of the same call in memory."""

    error: KernalignError
    order: tuple[float, ...] = (math.inf,)

    def in_block(self, names: Sequence[str], first_row: int, first_column: int) -> "Failure":
        """With the place that it names within a block turned into one within the whole array.

        `names` are the arguments in the order of their checks. Only the first is cut by columns.
        """
        if isinstance(self.error, InvalidCellError):
            name = self.error.argument
            moved = self.error._moved(first_row, first_column if name == names[0] else 0)
            return Failure(moved, ([*names, name].index(name), moved.row, moved.column))
        if isinstance(self.error, UntestableError):
            return self
        message = _COLUMN.sub(lambda found: str(int(found[0]) + first_column), str(self.error))
        order = self.order
        if place := _ROW.match(message):
            name, row = place["name"], int(place["row"]) + first_row
            message = message[: place.start("row")] + str(row) + message[place.end() :]
            order = ([*names, name].index(name), row, 0)
        return Failure(type(self.error)(message, *self.error.args[1:]), order)
