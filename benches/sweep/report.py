"""The tables of a sweep, in Markdown."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from table import duration

TARGET = 2
# Nobody waits for a shorter call.
NOTICED_SECONDS = 0.05


class Outcome(NamedTuple):
    job: str
    case: str
    ours: float
    theirs: float
    floor: float
    """The least time that the machine allows, or 0 if the job does not say."""

    @property
    def lost(self) -> float:
        return max(self.ours - self.theirs / TARGET, 0)

    @property
    def falls_short(self) -> bool:
        return self.lost > 0 and self.ours > NOTICED_SECONDS


def report(outcomes: list[Outcome], every_case: bool) -> Iterator[str]:
    yield "| case | ours | fastest peer | ratio | lost | of the machine's limit |"
    yield "|---|--:|--:|--:|--:|--:|"
    for each in sorted(outcomes, key=lambda each: (-each.lost, each.theirs / each.ours)):
        if every_case or each.falls_short:
            share = f"{each.floor / each.ours:.0%}" if each.floor else ""
            yield (
                f"| {each.case} | {duration(each.ours)} | {duration(each.theirs)} | "
                f"{each.theirs / each.ours:.2f}x | {duration(each.lost)} | {share} |"
            )
    short = sum(each.falls_short for each in outcomes)
    yield (
        f"\n{short} of {len(outcomes)} cases took over {duration(NOTICED_SECONDS)}, "
        f"and were under {TARGET}x as fast as the fastest peer.\n"
    )
    yield f"| job | cases | worst | median | best | under {TARGET}x | lost |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    jobs = [list(cases) for _, cases in groupby(outcomes, lambda each: each.job)]
    for cases in sorted(jobs, key=lambda cases: -sum(each.lost for each in cases)):
        ratios = np.array([each.theirs / each.ours for each in cases])
        spread = " | ".join(f"{ratio:.1f}x" for ratio in np.quantile(ratios, [0, 0.5, 1]))
        lost = duration(sum(each.lost for each in cases))
        yield f"| {cases[0].job} | {len(cases)} | {spread} | {(ratios < TARGET).sum()} | {lost} |"
