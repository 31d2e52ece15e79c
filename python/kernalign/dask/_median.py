"""The median bandwidth: the rule in memory, run on one worker with the rows that it reads."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from .. import _kernalign
from ._sources import Block, each_block
from ._tasks import fetch, task, total, worker_memory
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
    source, reader = variable.source, variable.reader
    if _kernalign.is_constant(survey.summary):
        return None
    if source.width == 1:
        rows = source.whole()
    else:
        rows = survey.rows(spread(_kernalign.MEDIAN_ROWS, source.n))
    found: float | None = fetch(task("median", partial(_median_of, reader), rows))
    if found is None:
        common = task("common", lambda rows: rows[:1], rows)
        parts = each_block("rare", _differing, [source], common)
        rare = total(parts, stacked, variable.progress)
        found = fetch(task("median", partial(_median_from_common, reader), common, rare))
    return found


def _median_of(reader: Reader, block: Block) -> float | None:
    name, rows, kernel = reader.samples(block)
    return kernel.median_for(rows, name)


def _differing(first_row: int, block: Block, common: Block) -> Block:
    rare: Block = block[(block != common).any(axis=1)]
    return rare


def _median_from_common(reader: Reader, common: Block, rare: Block) -> float | None:
    """The rule's fallback needs only the rare rows, and the common one wherever it looks first."""
    n = len(rare) + _kernalign.MEDIAN_ROWS
    is_rare = np.ones(n, bool)
    is_rare[spread(_kernalign.MEDIAN_ROWS, n)] = False
    rows = np.repeat(common, n, axis=0)
    rows[is_rare] = rare
    return _median_of(reader, rows)
