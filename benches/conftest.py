"""Prints the measurements as Markdown tables at the end of the run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import kernalign as ka
from table import MemoryCase, SpeedCase, duration
from threadpoolctl import threadpool_info


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "target: the row has a ratio to reach")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    recorded = defaultdict(list)
    for report in terminalreporter.getreports("passed"):
        for kind, measurement in report.user_properties:
            recorded[kind].append(measurement)
    lines = ["", *_environment()]
    if recorded["speed"]:
        lines += ["", *_speed_table(recorded["speed"])]
    if recorded["memory"]:
        lines += ["", *_memory_table(recorded["memory"])]
    terminalreporter.write_line("\n".join(lines))


def _environment() -> Iterator[str]:
    yield f"kernalign: {ka.get_num_threads()} threads"
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            yield (
                f"BLAS: {pool['internal_api']} {pool['version']}, "
                f"{pool.get('architecture', 'unknown')} kernel, {pool['num_threads']} threads"
            )


def _speed_table(measurements: list[tuple[SpeedCase, str, float]]) -> Iterator[str]:
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for case, contender, seconds in measurements:
        times[case.name][contender] = seconds
    targets = {case.name: case.target for case, _, _ in measurements}
    yield "| case | ours | fastest peer | ratio | target |"
    yield "|---|--:|--:|--:|---|"
    for name, seconds_of in times.items():
        ours = seconds_of.pop("ours", None)
        if ours is None or not seconds_of:
            continue
        peer = min(seconds_of, key=seconds_of.__getitem__)
        ratio, target = seconds_of[peer] / ours, targets[name]
        verdict = f"{target:g}x, {_verdict(ratio >= target)}" if target else ""
        theirs = f"{duration(seconds_of[peer])} ({peer})"
        yield f"| {name} | {duration(ours)} | {theirs} | {ratio:.2f}x | {verdict} |"


def _memory_table(measurements: list[tuple[MemoryCase, float, float]]) -> Iterator[str]:
    yield "| case | peak of the process | added by the call | limit |"
    yield "|---|--:|--:|---|"
    for case, before, after in measurements:
        limit = case.limit_mb
        verdict = f"{limit:g} MB, {_verdict(after < limit)}" if limit else ""
        yield f"| {case.name} | {after:.0f} MB | {after - before:.0f} MB | {verdict} |"


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"
