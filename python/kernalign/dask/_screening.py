"""Screening, by blocks of whole columns."""

from functools import partial
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from .._input import encode_labels, ensure_same_row_order, read, read_labels
from .._operands import KernelChoice, kernel_pair
from .._parameters import seed_from
from .._screen_result import ScreenResult
from .._screening import column_tests, corrected, resolution
from ._sources import Block, Source, chunk_bytes, cut, ensure_same_rows, on_blocks, source
from ._tasks import Task, fetch, shared, total

# Each task prepares y anew, which costs about as much as one column.
MIN_COLUMNS = 8
USUAL_BLOCKS = 64


def hsic_screen(
    x: Any,
    y: Any,
    *,
    kernel: KernelChoice = None,
    correction: str | None = "fdr_bh",
    alpha: float = 0.05,
    groups: Any = None,
    rng: Any = None,
    progress: bool | None = None,
) -> ScreenResult:
    """`kernalign.hsic_screen` of a Dask array, with the same arguments and the same result.

    Each task tests a block of whole columns, so `y` and one column must fit on a worker. One
    correction covers all columns. An array that is chunked by columns need not be shuffled first.
    `y` and `groups` may be Dask arrays, or anything that the function in memory takes.

    Examples:
        >>> import dask.array as da
        >>> import kernalign.dask as kd
        >>> import numpy as np
        >>> x = da.from_array(np.random.default_rng(0).normal(size=(300, 100)), chunks=(300, 25))
        >>> np.flatnonzero(kd.hsic_screen(x, x[:, 3] ** 2 + x[:, 7], rng=0).selected)
        array([3, 7])
    """
    columns, kernels = source(x, "x"), kernel_pair(kernel)
    work = partial(_block, kernels, resolution(correction, alpha, columns.width), seed_from(rng))
    inputs = [_whole(y, "y", columns), _whole(groups, "groups", columns)]
    ensure_same_row_order(y, groups, ("y", "groups"))
    fitting = chunk_bytes() // (columns.n * columns.row_bytes // columns.width)
    most = min(fitting, max(MIN_COLUMNS, -(-columns.width // USUAL_BLOCKS)))
    widths = [piece for width in _stripes(columns, most) for piece in cut(width, most)]
    blocks = columns.array.rechunk((-1, tuple(widths)))
    parts = on_blocks("screen", work, ["x", "y", "groups"], [blocks], inputs)
    tests = fetch(total(parts, lambda a, b: np.hstack([a, b]), progress))
    return corrected(range(columns.width), list(np.array(tests)), correction, alpha)


def _stripes(columns: Source, most: int) -> list[int]:
    """Widths that are cut further: those of the chunks, unless they are too narrow for a task."""
    widths = [width for width in columns.array.chunks[1] if width]
    return widths if 2 * max(widths) > most else [columns.width]


def _whole(value: Any, name: str, x: Source) -> Task:
    if not dask.is_dask_collection(value):
        return shared(value)
    given = source(value, name, dates=name == "groups")
    ensure_same_rows(x, given, "groups needs one label per row" if name == "groups" else None)
    return given.whole()


def _block(
    kernel: KernelChoice, least: float, seed: int, first_row: int, x: Block, y: Any, groups: Any
) -> NDArray[np.float64]:
    labels = None if groups is None else encode_labels(read_labels(groups, "groups"))
    return np.array(column_tests(read(x, "x"), y, kernel, (least, labels, seed), False))
