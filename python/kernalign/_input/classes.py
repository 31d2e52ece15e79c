"""Telling class labels from measurements."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidInputError
from .._kernalign import Labels
from .table import Table

# Numbers with more distinct values than this may be measurements rather than classes.
MAX_CLASSES = 20


def has_fractions(table: Table) -> bool:
    if table.categorical or table.times:
        return False
    if table.array is not None and table.array.dtype.kind in "iub":
        return False
    values = table.rounded_numbers()
    return bool((np.floor(values) < values).any())


def ensure_classes(table: Table, labels: Labels, *, is_batch: bool = False) -> None:
    """Refuse labels that are plainly measurements. In a batch, real classes may occur once."""
    count = labels.n_classes
    # The usual few classes need no counting.
    if count > min(MAX_CLASSES, len(labels) // 2) and not table.categorical:
        ensure_class_sizes(table, np.bincount(labels.codes()), is_batch=is_batch)


def ensure_class_sizes(table: Table, sizes: NDArray[Any], *, is_batch: bool = False) -> None:
    """Likewise from the rows of each class. `table` holds each label at least once."""
    count, rows = len(sizes), sizes.sum()
    if table.categorical or count <= 2:
        return
    is_many, is_fractional = count > MAX_CLASSES, has_fractions(table)
    singles = 0 if is_batch else np.count_nonzero(sizes == 1)
    # Rounded measurements repeat, but seldom.
    is_thin = rows < 3 * count and 4 * singles > count
    if is_many and is_fractional:
        cause = f"{count} distinct values, some with fractions"
    elif ((is_many or is_fractional) and 2 * singles > rows) or (is_many and is_thin):
        cause = f"{rows:.15g} values, of which {singles} occur only once"
    else:
        return
    raise InvalidInputError(
        f"{table.name} must hold class labels, but looks continuous: it has {cause}; cut it into "
        "classes, or if these are classes, pass them as strings"
    )
