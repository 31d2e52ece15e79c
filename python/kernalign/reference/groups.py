"""What a test of rows in groups ranks its draws by."""

from typing import Any

import numpy as np

from kernalign._kernels import RBF, Distance, KernelLike, Laplacian, Matern, Mixed
from kernalign.reference.columns import Column, columns_of
from kernalign.reference.kernels import Floats, center, kernel_for
from kernalign.reference.schemes import codes_of

MAX_OFFSET = 0.5


def about_groups(k: Floats, codes: Any) -> Floats:
    """QKQ, where Q subtracts the mean of each row's group."""
    same = np.equal.outer(codes, codes)
    q = np.eye(len(k)) - same / same.sum(axis=0)
    return np.asarray(q @ center(k) @ q)


def drawn_together(x: Any, kernel: KernelLike | None, codes: Any) -> Any:
    """x with each column's groups moved together, if its kernel takes its scale from the data."""
    if kernel == "precomputed" or hasattr(x, "features") or hasattr(x, "frobenius_inner"):
        return x
    used = kernel_for(x, kernel or "auto")
    is_radial = isinstance(used, RBF | Laplacian | Matern | Mixed)
    if not (isinstance(used, Distance) or (is_radial and used._uses_median)):
        return x
    columns = [_moved(column, codes) for column in columns_of(x)]
    has_names = any(column.dtype == object for column in columns)
    return np.array(columns, dtype=object if has_names else float).T


def _moved(column: Column, codes: Any) -> Any:
    values, kind = column
    if kind == "category":
        return codes_of(values).astype(str).astype(object)
    middles = np.array([np.median(values[codes == each]) for each in range(codes.max() + 1)])[codes]
    parts = values - middles, middles - np.median(middles)
    if kind == "rank" or 2 * np.count_nonzero(values) < len(values) or not all(map(np.any, parts)):
        return values
    within, between = (np.median(np.abs(part[part != 0])) for part in parts)
    share = MAX_OFFSET * within / between
    return parts[0] + share * parts[1] if share < 1 else values
