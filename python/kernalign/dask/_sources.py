"""Arguments as two-dimensional Dask arrays, and tasks on their blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes
from numpy.typing import NDArray

from .._errors import DimensionMismatchError, InsufficientDataError, InvalidInputError
from .._input import Table, encode_columns, encode_labels, read
from .._operands import Prepared
from ._failures import Failure
from ._mapped import MappedFile, is_mapped
from ._tasks import Task, attempt, fetch, new_key, task, total

Block = NDArray[Any]


@dataclass(frozen=True)
class Source:
    """One argument.

    Attributes:
        name: For messages.
        array: Its values, with rows and columns.
        is_vector: Whether it was given with one dimension.
    """

    name: str
    array: Any
    is_vector: bool

    @property
    def n(self) -> int:
        return int(self.array.shape[0])

    @property
    def width(self) -> int:
        return int(self.array.shape[1])

    @property
    def row_bytes(self) -> int:
        """Those of one row, once it is read as numbers."""
        dtype = self.array.dtype
        return self.width * int(4 if dtype.char in "ef" else max(dtype.itemsize, 8))

    def whole(self) -> Task:
        """All of it on one worker, in the shape in which it was given."""
        array = self.array[:, 0] if self.is_vector else self.array
        return array.rechunk(-1).to_delayed().item()

    def outline(self, progress: bool | None) -> tuple[Table, bool]:
        """A table without values that knows its categorical columns; and if all are boolean."""
        kind = self.array.dtype.kind
        categorical, boolean = set(range(self.width) if kind in "US" else ()), kind == "b"
        if kind in "OT":
            # Only the values can tell.
            parts = each_block("types", partial(_column_types, self.name), [self])
            merged = total(parts, lambda a, b: (a[0] | b[0], a[1] and b[1]), progress)
            categorical, boolean = fetch(merged)
        return Table(self.name, (self.n, self.width), None, sorted(categorical)), boolean


def _column_types(name: str, first_row: int, block: Block) -> tuple[set[int], bool]:
    table = read(block, name)
    return set(table.categorical), all(map(table.is_boolean, range(table.shape[1])))


def source(
    value: Any, name: str, dates: bool = False, missing: bool = False, ranks: bool = False
) -> Source:
    """A Dask array, a chunked store such as a Zarr array, a memory map, or an array in memory.

    With `dates`, the values are labels, and may be dates. With `missing`, some may be missing.
    With `ranks`, an ordered categorical is read as its codes.
    """
    if isinstance(value, Prepared):
        raise InvalidInputError(
            f"{name} is a {type(value).__name__}, which kernalign.dask does not take; pass the "
            "samples, or a factor's .features with the linear kernel"
        )
    if hasattr(value, "to_dask_array"):
        raise InvalidInputError(
            f"{name} is a Dask frame or series; convert it with .to_dask_array(lengths=True)"
        )
    dtype = getattr(value, "dtype", None)
    are_dates = dates and isinstance(dtype, np.dtype) and dtype.kind in "mM"
    if is_mapped(value):
        # Whole rows, as the tasks take them.
        chunks = {axis: -1 if axis else "auto" for axis in range(value.ndim)}
        value = da.from_array(MappedFile(value), chunks, new_key(name))
    elif _is_store(value):
        value = da.from_array(value, value.chunks or "auto", new_key(name))
    elif not (are_dates or isinstance(getattr(value, "chunks", None), tuple)):
        table = read(value, name, missing=missing)
        if table.names is not None:
            raise InvalidInputError(f"{name} is a frame in memory; convert it with .to_numpy()")
        values: Any = table.array
        if ranks and table.ranks:
            values = encode_columns(table)[0][0][:, 0]
        elif table.gaps:
            values = np.asarray(value, object)
        elif table.is_vector:
            values = _spelled_codes(table) if table.categorical and not dates else table.column(0)
        are_dates = values.dtype.kind in "mM"
        value = da.from_array(values, chunks=-1, name=new_key(name))
    array = da.asanyarray(value)
    if any(map(math.isnan, array.shape)):
        # As after a boolean mask. The copy is of the graph, which this changes.
        array = array.copy().compute_chunk_sizes()
    # The checks of shape and dtype, on at most one value.
    stand_in = np.broadcast_to(np.zeros((), int if are_dates else array.dtype), array.shape)
    read(stand_in[:1, ...][..., :1] if array.ndim in (1, 2) else stand_in, name)
    if array.ndim == 2:
        return Source(name, array, False)
    layout, meta = (array.chunks[0], (1,)), np.empty((0, 0), array.dtype)
    column = array.map_blocks(_as_column, new_axis=1, chunks=layout, meta=meta)
    return Source(name, column, True)


def _is_store(value: Any) -> bool:
    """Such as those of Zarr and HDF5, which `asanyarray` would make one chunk."""
    is_chunked = hasattr(value, "chunks") and hasattr(value, "shape")
    return is_chunked and not dask.is_dask_collection(value)


def _spelled_codes(table: Table) -> Block:
    """Strings stay categories in every block, as a categorical's numbers or dates would not."""
    codes = encode_labels(table).codes()
    return np.array([b"%d" % code for code in range(codes.max() + 1)])[codes]


def _as_column(block: Block) -> Block:
    return block[:, None]


def ensure_same_rows(first: Source, other: Source, need: str | None = None) -> None:
    if other.n != first.n:
        need = need or f"{other.name} needs as many rows as {first.name}"
        raise DimensionMismatchError(f"{need}: expected {first.n}, got {other.n}", first.n, other.n)


def complete_rows(sources: Sequence[Source], progress: bool | None) -> list[Source]:
    """Without the rows that have a missing value in any of them."""
    names = [each.name for each in sources]
    parts = each_block("missing", partial(_are_complete, names), sources)
    kept = fetch(total(parts, lambda a, b: np.hstack([a, b]), progress))
    if not kept.any():
        raise InsufficientDataError("every row has a missing value; drop the emptiest columns")
    if kept.all():
        return [*sources]
    return [replace(each, array=each.array[kept]) for each in sources]


def _are_complete(names: Sequence[str], first_row: int, *blocks: Block) -> NDArray[np.bool_]:
    tables = (read(block, name, missing=True) for name, block in zip(names, blocks, strict=True))
    gaps = [np.isnan(encode_columns(table)[0][0]).any(axis=1) for table in tables]
    complete: NDArray[np.bool_] = ~np.logical_or.reduce(gaps)
    return complete


def chunk_bytes() -> int:
    """The size that Dask is set to aim at for one chunk."""
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def cut(length: int, most: int) -> tuple[int, ...]:
    """`length` in the fewest nearly equal pieces of at most `most`."""
    count = -(-length // max(most, 1))
    return tuple(length // count + (piece < length % count) for piece in range(count))


def each_block(
    label: str, work: Callable[..., Any], sources: Sequence[Source], *inputs: Task
) -> list[Task]:
    """Tasks `work(first_row, *blocks, *inputs)`, for the same whole rows of all sources."""
    # The widest array keeps its rows where they are, unless joining columns makes them too many.
    widest = max(sources, key=lambda each: each.row_bytes)
    most = chunk_bytes() // widest.row_bytes
    if widest.array.numblocks[1] == 1 and widest.array.numblocks[0] > 1:
        most = max(most, *widest.array.chunks[0])
    heights = tuple(piece for rows in widest.array.chunks[0] if rows for piece in cut(rows, most))
    arrays = [each.array.rechunk((heights, -1)) for each in sources]
    return on_blocks(label, work, [each.name for each in sources], arrays, inputs)


def on_blocks(
    label: str,
    work: Callable[..., Any],
    names: Sequence[str],
    arrays: Sequence[Any],
    inputs: Sequence[Task],
) -> list[Task]:
    """Likewise for arrays that are cut alike already. `names` begin with those of the arrays."""

    def body(*values: Any, block_info: Any = None) -> Any:
        (first_row, _), (first_column, _) = block_info[0]["array-location"]
        if any(isinstance(value, Failure) for value in values):
            return attempt(work, *values)
        result = attempt(work, first_row, *values)
        is_failure = isinstance(result, Failure)
        return result.in_block(names, first_row, first_column) if is_failure else result

    # Unlike delayed calls, these fuse with blockwise loads, so that such blocks never travel.
    meta = np.empty((0, 0), object)
    results = da.map_blocks(body, *arrays, *inputs, chunks=(1, 1), meta=meta, name=new_key(label))
    return list(results.to_delayed().flat)


def leading(of: Source, rows: int, work: Callable[[Block], Any], columns: int | None = None) -> Any:
    """What `work` makes of the first rows, on one worker."""
    return fetch(task("leading", work, of.array[:rows, :columns].rechunk(-1).to_delayed().item()))
