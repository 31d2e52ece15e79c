"""Times both sides of a contest, and what this machine's limits allow."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import dask
import numpy as np
from table import assert_same_answer
from threadpoolctl import threadpool_limits

from sweep.contest import Contest, Scaled

Clock = Callable[[], float]

SECONDS_PER_CONTENDER = 0.06
# OpenBLAS workers spin for about 0.1 s after a call, and would slow whoever is timed next.
SECONDS_TO_SETTLE = 0.12
# Relative errors. The peers do not guard against cancellation, which costs them most of float32's
# digits on heavy-tailed data.
TOLERANCES = {"float64": 1e-6, "float32": 0.02}


def best_time(function: Callable[[], Any], clock: Clock) -> float:
    times: list[float] = []
    spent = 0.0
    while spent < SECONDS_PER_CONTENDER or (len(times) < 3 and spent < 0.4):
        start = clock()
        function()
        times.append(clock() - start)
        spent += times[-1]
    return min(times)


@cache
def seconds_per_product(dtype: np.dtype[Any], threads: int, clock: Clock) -> float:
    """For one multiply-add within a large product in BLAS."""
    square, other = np.ones((2, 1500, 1500), dtype)
    return min(best_time(lambda: square @ other, clock) for _ in range(3)) / len(square) ** 3


def seconds_in_memory(contest: Contest, dtype: np.dtype[Any], clock: Clock) -> float:
    """For BLAS to read as many values as the job does, and to write as many to new memory."""
    read, side = np.ones(int(contest.read), dtype), int(contest.written**0.5)
    left, right = np.ones((side, 2), dtype), np.ones((2, side), dtype)
    writers = (lambda: left @ right, lambda: np.ones((side, side), dtype))
    return best_time(lambda: read @ read, clock) + (
        min(best_time(each, clock) for each in writers) if side else 0
    )


def peer_time(peer: Callable[[], Any] | Scaled, clock: Clock) -> float:
    """Infinite if the peer finds a covariance singular."""
    try:
        if not isinstance(peer, Scaled):
            return best_time(peer, clock)
        fixed, some = (best_time(partial(peer.call, count), clock) for count in (0, peer.timed))
        return fixed + max(some - fixed, 0) * peer.whole / peer.timed
    except np.linalg.LinAlgError:
        return np.inf


def measure(
    contest: Contest, dtype: np.dtype[Any], threads: int, clock: Clock
) -> tuple[float, float, float]:
    """Our time, the fastest peer's, and the least that this machine's limits allow."""
    with threadpool_limits(threads), dask.config.set(num_workers=threads):
        time.sleep(SECONDS_TO_SETTLE * (threads > 1))
        ours = best_time(contest.ours, clock)
        theirs = min(peer_time(peer, clock) for peer in contest.peers)
        if contest.comparable:
            ours_value, peer_value = contest.ours(), contest.peers[0]()
            if np.isfinite(peer_value).all():
                assert_same_answer(ours_value, peer_value, TOLERANCES[np.dtype(dtype).name])
        arithmetic = contest.products and contest.products * seconds_per_product(
            dtype, threads, clock
        )
        return (
            ours,
            theirs,
            max(arithmetic, contest.read and seconds_in_memory(contest, dtype, clock)),
        )
