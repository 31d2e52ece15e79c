"""A source with its kernel, and the passes that find what all its blocks must share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _kernalign
from .._cached import cached
from .._errors import InvalidInputError
from .._input import FloatArray, encode_labels, encode_rows, read
from .._kernels import TYPED, Cosine, Delta, Kernel, KernelLike, Linear, Ordinal, as_kernel
from .._operands import is_precomputed, kernel_and_rows, sign_of_measurements
from ._sources import Block, Source, each_block, source
from ._tasks import Task, fetch, shared, task, total

# Up to this many classes become one indicator column each.
MAX_INDICATORS = 1024


@dataclass(frozen=True)
class Classes:
    """The distinct rows of a variable, and how often each occurs."""

    rows: Block
    counts: NDArray[np.int64]

    def codes(self, name: str, block: Block) -> NDArray[np.int64]:
        """The place of each row of a block among these."""
        return row_classes(name, stacked(self.rows, block)).codes()[len(self.rows) :]

    def for_core(self, name: str, kernel: Kernel) -> Any:
        is_read = isinstance(kernel, Ordinal)
        values = read(self.rows, name).numbers()[:, 0] if is_read else np.zeros(len(self.rows))
        return kernel._core, values.tolist(), self.counts.tolist(), name


@dataclass(frozen=True)
class Reader:
    """How a task reads the blocks of one variable."""

    name: str
    kernel: Kernel

    def samples(self, block: Block) -> tuple[str, FloatArray, _kernalign.Kernel]:
        # A kernel that tells types apart has been resolved, and its columns are numbers by now.
        plain = "rbf" if isinstance(self.kernel, TYPED) else self.kernel
        [rows] = kernel_and_rows(plain, read(block, self.name))[1]
        return self.name, rows, self.kernel._core


def source_for(value: Any, name: str, kernel: KernelLike | None, missing: bool = False) -> Source:
    """The argument as `kernel` reads it."""
    keeps_order = not (kernel is None or is_precomputed(kernel)) and isinstance(
        as_kernel(kernel), TYPED
    )
    return source(value, name, missing=missing, ranks=keeps_order)


@dataclass(frozen=True)
class Variable:
    """A source and its kernel. A `target` is class labels given without one: +1 and -1."""

    source: Source
    kernel: Kernel
    progress: bool | None
    target: bool = False

    @classmethod
    def of(cls, source: Source, kernel: KernelLike | None, progress: bool | None) -> "Variable":
        if kernel is None or is_precomputed(kernel):
            return cls(source, Delta(), progress, target=True)._checked_target()
        kernel = as_kernel(kernel)
        if not isinstance(kernel, (Delta, *TYPED)) and source.outline(progress)[0].is_categorical():
            kernel = Delta()
        return cls(source, kernel, progress)

    def _checked_target(self) -> "Variable":
        name, name_a_kernel = self.source.name, 'name a kernel, as in kernel="rbf"'
        categorical = self.source.width == 1 and self.source.outline(self.progress)[0].categorical
        if not (self.source.is_vector or categorical):
            raise InvalidInputError(
                f"{name} has two dimensions, and kernalign.dask takes no kernel matrices; pass the "
                f"samples and {name_a_kernel}"
            )
        if categorical:
            return self
        sign: str | None = "very many distinct values"
        if self.classes is not None:
            table = read(self.classes.rows, name)
            sign = sign_of_measurements(table, encode_labels(table))
        if sign:
            raise InvalidInputError(
                f"{name} has {sign}, so it may hold measurements: if so, {name_a_kernel}; if it "
                'holds class labels, give it the kernel "delta"'
            )
        return self

    @property
    def reader(self) -> Reader:
        return Reader(self.source.name, self.kernel)

    @property
    def scale(self) -> float:
        """The centred kernel matrix, over that which `kernel` gives."""
        return 2.0 if self.target else 1.0

    @property
    def is_own_factor(self) -> bool:
        """Whether the rows are the kernel's features."""
        return isinstance(self.kernel, Linear | Cosine)

    @property
    def has_classes(self) -> bool:
        """Whether its kernel depends only on which distinct row each row is."""
        return isinstance(self.kernel, Delta | Ordinal)

    @cached
    def classes(self) -> Classes | None:
        return classes_of(self.source, self.progress)

    def with_kernel(self, kernel: Kernel) -> "Variable":
        """Keeps the classes if they were found, since they cost a pass under any kernel."""
        other = replace(self, kernel=kernel)
        vars(other).update(vars(self), kernel=kernel)
        return other


def classes_of(source: Source, progress: bool | None) -> Classes | None:
    """By one pass; `None` if they are too many for indicators."""
    name = source.name
    parts = each_block("classes", lambda _, block: _distinct(name, block), [source])

    def merge(a: Classes, b: Classes) -> Classes:
        return _distinct(name, stacked(a.rows, b.rows), stacked(a.counts, b.counts))

    found: Classes = fetch(total(parts, merge, progress))
    return None if len(found.rows) > MAX_INDICATORS else found


def stacked(*blocks: Block) -> Block:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def row_classes(name: str, block: Block) -> _kernalign.Labels:
    """The classes that `Delta` sees, numbered in order of appearance."""
    return _kernalign.distinct_rows(encode_rows(read(block, name))[0], name)


def _distinct(name: str, block: Block, weights: Block | None = None) -> Classes:
    labels = row_classes(name, block)
    counts = np.bincount(labels.codes(), weights)[: MAX_INDICATORS + 1].astype(np.int64)
    return Classes(block[_kernalign.first_rows(labels)[: MAX_INDICATORS + 1]], counts)


def spread(size: int, n: int) -> NDArray[np.intp]:
    """The rows that a call in memory looks at, where it takes `size` of them."""
    return np.array(_kernalign.spread_rows(size, n), np.intp)


@dataclass(frozen=True)
class Survey:
    """What one pass finds out: that all values are finite, their summary, and some chosen rows."""

    summary: dict[str, NDArray[np.float64]]
    _indices: NDArray[np.intp]
    _found: Task

    @classmethod
    def of(cls, variable: Variable, wanted: Sequence[NDArray[np.intp]]) -> "Survey":
        indices = np.unique(np.concatenate(wanted))
        work = partial(_survey_block, variable.reader)
        parts = each_block("survey", work, [variable.source], shared(indices))
        found = total(parts, _merge_surveys, variable.progress)
        return cls(fetch(task("summary", lambda found: found[0], found)), indices, found)

    def rows(self, indices: NDArray[np.intp]) -> Task:
        """Some of the wanted rows, on a worker."""
        places = np.searchsorted(self._indices, indices)
        return task("rows", lambda found: found[1][places], self._found)


def _survey_block(
    reader: Reader, first_row: int, block: Block, indices: NDArray[np.intp]
) -> tuple[Any, Block]:
    start, stop = np.searchsorted(indices, [first_row, first_row + len(block)])
    summary = _kernalign.block_summary(reader.samples(block))
    return summary, np.asarray(block[indices[start:stop] - first_row])


def _merge_surveys(a: tuple[Any, Block], b: tuple[Any, Block]) -> tuple[Any, Block]:
    return _kernalign.merge_summaries(a[0], b[0]), stacked(a[1], b[1])


def with_bandwidth(variable: Variable, bandwidth: float) -> Variable:
    return replace(variable, kernel=variable.kernel._with_bandwidth(bandwidth))
