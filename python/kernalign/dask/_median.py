"""The median bandwidth: the rule in memory, run on one worker with the rows that it reads."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from .. import _kernalign
from ._sources import Block, each_block
from ._tasks import Task, fetch, task, total, worker_memory
from ._variables import Reader, Survey, Variable, spread, stacked

# For each value of a lone column: its chunk, the joined column, a sorted copy and search bounds.
COLUMN_BYTES = 64


def rows_for_median(variable: Variable, budget: float) -> NDArray[np.intp]:
    """Those that the survey must bring. Refuses a median that cannot fit on one worker."""
    source = variable.source
    if not variable.kernel._uses_median:
        return np.empty(0, np.intp)
    if source.width > 1:
        return spread(_kernalign.MEDIAN_ROWS, source.n)
    if (need := COLUMN_BYTES * source.n) > (limit := min(budget, worker_memory())):
        step = -(-source.n // 10**6)
        raise MemoryError(
            f"the exact median of the one column of {source.name} needs {need / 2**30:.3g} GiB on "
            f"one worker, which may take {limit / 2**30:.3g} GiB; give the bandwidth as a number, "
            f"such as kernalign.median_bandwidth({source.name}[::{step}].compute())"
        )
    return np.empty(0, np.intp)


def median(variable: Variable, survey: Survey) -> float | None:
    """`None` if all rows are equal."""
    if _kernalign.is_constant(survey.summary):
        return None
    rows = variable.source.whole() if variable.source.width == 1 else stand_in(variable, survey)
    found: float | None = fetch(task("median", partial(_median_of, variable.reader), rows))
    return found


def stand_in(variable: Variable, survey: Survey, *, by_column: bool = False) -> Task:
    """A few rows, from which the core takes the same median as from all of them.

    They are the rows that it samples, and what it reads besides where those are all equal or, with
    `by_column`, where they are equal in one column.
    """
    source = variable.source
    sample = survey.rows(spread(_kernalign.MEDIAN_ROWS, source.n))
    tied = fetch(task("ties", lambda rows: (rows == rows[0]).all(axis=0), sample))
    is_missed = by_column and (tied & (survey.summary["spread"] > 0)).any()
    if source.n <= _kernalign.MEDIAN_ROWS or not (tied.all() or is_missed):
        return sample
    first = task("first", lambda rows: rows[:1], sample)
    keep = _differing if tied.all() else _extremes
    others = total(each_block("rare", keep, [source], first), stacked, variable.progress)
    return task("stand-in", _interleaved, sample, others)


def _median_of(reader: Reader, block: Block) -> float | None:
    name, rows, kernel = reader.samples(block)
    return kernel.median_for(rows, name)


def _differing(first_row: int, block: Block, common: Block) -> Block:
    rare: Block = block[(block != common).any(axis=1)]
    return rare


def _extremes(first_row: int, block: Block, first: Block) -> Block:
    return np.stack([block.min(axis=0), block.max(axis=0)])


def _interleaved(sample: Block, others: Block) -> Block:
    """The sample where the core looks first, and the others between."""
    rows = np.empty((len(sample) + len(others), sample.shape[1]), sample.dtype)
    is_sampled = np.zeros(len(rows), bool)
    is_sampled[spread(len(sample), len(rows))] = True
    rows[is_sampled], rows[~is_sampled] = sample, others
    return rows
