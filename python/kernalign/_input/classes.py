"""Telling class labels from measurements."""

import numpy as np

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
    count, rows = labels.n_classes, len(labels)
    is_many = count > MAX_CLASSES
    if table.categorical or not (is_many or count > max(rows // 2, 2)):
        return
    is_fractional = has_fractions(table)
    singles = 0 if is_batch else np.count_nonzero(np.bincount(labels.codes()) == 1)
    if is_many and is_fractional:
        cause = f"{count} distinct values, some with fractions"
    elif (is_many or is_fractional) and 2 * singles > rows:
        cause = f"{rows} values, of which {singles} occur only once"
    else:
        return
    raise InvalidInputError(
        f"{table.name} must hold class labels, but looks continuous: it has {cause}; cut it into "
        "classes, or if these are classes, pass them as strings"
    )
