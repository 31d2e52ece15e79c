"""`kernalign.dask` on Dask's own threads."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import dask.array as da
import dask_claims
import kernalign as ka
import kernalign.dask as kd
import kernalign.sklearn
import numpy as np

from sweep.contest import Contest, Scaled
from sweep.data import Draw

CHUNKS = 8
IN_MEMORY = SimpleNamespace(**vars(ka), fit_lda=ka.LdaModel.fit, fit_qda=ka.QdaModel.fit)
# Each call, the range of its rows, and its most columns.
CALLS: dict[str, tuple[Callable[..., Any], tuple[int, int], int]] = {
    "cka": (lambda m, x, y, _: m.cka(x, y, kernel="rbf"), (5000, 15_000), 50),
    "mmd": (lambda m, x, y, _: m.mmd(x, y), (3000, 10_000), 50),
    "hsic_test": (lambda m, x, y, _: m.hsic_test(x, y, rng=0), (10**4, 200_000), 1),
    "mmd_test": (lambda m, x, y, _: m.mmd_test(x, y, rng=0), (10**4, 100_000), 1),
    "hsic_screen": (lambda m, x, y, _: m.hsic_screen(x, y[:, 0], rng=0), (6000, 30_000), 30),
    "fit_lda": (lambda m, x, _, labels: m.fit_lda(x, labels), (10**4, 10**6), 100),
    "fit_qda": (lambda m, x, _, labels: m.fit_qda(x, labels), (10**4, 10**6), 100),
}


def chunked(*arrays: Any) -> list[Any]:
    arrays = tuple(map(np.asarray, arrays))
    return [da.from_array(x, chunks=(-(-len(x) // CHUNKS), *x.shape[1:])) for x in arrays]


def dask_linear_score(draw: Draw) -> Contest:
    score = getattr(kd, draw.pick("cka", "hsic"))
    n, d = draw.shape(lambda n, d: n * d * d < 3e9 and n > 10 * d, rows=(10**4, 10**6))
    x, y = chunked(*draw.pair(n, d))
    rivals = [partial(each, x, y) for each in (dask_claims.centred_first, dask_claims.centred_last)]
    return Contest(partial(score, x, y, kernel="linear"), rivals, comparable=False)


def dask_against_memory(draw: Draw) -> Contest:
    """Nothing else does these by blocks, so the peer is our call in memory, at twice its time.

    A ratio of 2 thus means that Dask costs nothing.
    """
    name = draw.pick(*CALLS)
    call, rows, columns = CALLS[name]
    n, d = draw.shape(lambda n, d: d <= columns, rows=rows)
    x, y = map(np.asarray, draw.pair(n, d))
    arrays = x, y, np.arange(n) % 3
    in_memory = partial(call, IN_MEMORY, *arrays)
    peer = Scaled(lambda count: count and in_memory(), 1, 2)
    return Contest(partial(call, kd, *chunked(*arrays)), [peer], comparable=False)


JOBS = [dask_linear_score, dask_against_memory]
