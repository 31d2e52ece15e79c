"""``python -m sweep``, from benches/: prints a Markdown table of cases, the worst first."""

import argparse
import sys
import time
import warnings
import zlib
from collections.abc import Callable, Iterator

import numpy as np
from cases import conditional, one_column, tables

from sweep.contest import Contest
from sweep.data import Draw
from sweep.jobs import JOBS
from sweep.report import TARGET, Outcome, report
from sweep.timing import measure


def warm_up() -> None:
    """These peers import or compile on their first call."""
    import torch  # noqa: F401 (threadpoolctl limits only what is loaded)

    conditional.warmed(50, 1)
    one_column.columns(50)
    tables.table(50, 2, "normal")


def outcomes(job: Callable[[Draw], Contest], options: argparse.Namespace) -> Iterator[Outcome]:
    """A case depends on the seed, the job's name and its own number alone."""
    name, clock = job.__name__, time.process_time if options.processor else time.perf_counter
    end = clock() + options.seconds
    for case in range(options.cases):
        draw = Draw(np.random.default_rng([options.seed, zlib.crc32(name.encode()), case]), [name])
        threads = int(draw.pick("1-thread", "1-thread" if options.processor else "2-threads")[0])
        arguments = job(draw), draw.dtype, threads, clock
        ours, theirs, floor = first = measure(*arguments)
        # All three again, since a busy host slows short calls by half.
        if theirs < TARGET * ours < 1:
            ours, theirs, floor = map(min, first, measure(*arguments))
        if np.isfinite(theirs):
            yield Outcome(name, " ".join(draw.words), ours, theirs, floor)
        if clock() > end:
            return


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=20, help="the most for each job")
    parser.add_argument("--seconds", type=float, default=6, help="after which a job draws no more")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of jobs")
    parser.add_argument("--all", action="store_true", help="list every case")
    parser.add_argument(
        "--processor", action="store_true", help="processor time on one thread, for a busy machine"
    )
    options = parser.parse_args()
    jobs = [job for job in JOBS if any(part in job.__name__ for part in options.only)]
    if not jobs:
        parser.error(f"the jobs are {', '.join(job.__name__ for job in JOBS)}")
    warm_up()
    warnings.simplefilter("ignore")
    results: list[Outcome] = []
    for job in jobs:
        print(job.__name__, end=" ", file=sys.stderr, flush=True)
        results += outcomes(job, options)
    print("", *report(results, options.all), sep="\n")


main()
