"""Tests and selection among the columns of a table."""

from functools import partial
from math import comb

import independence_peers as tests
import kernalign as ka
import kernalign.sklearn
import numpy as np
from cases import conditional, tables
from joblib import parallel_config

from sweep.contest import Contest, Scaled
from sweep.data import Draw


def hsic_screen(draw: Draw) -> Contest:
    name = draw.pick("hsic_screen", "hsic_classif", "hsic_regression")
    x, y, labels = draw.table(lambda n, d: d > 3 and n * d < 2e6, rows=(50, 30_000))
    target = labels if name == "hsic_classif" else y
    a, b = draw.floats(x, target)
    a = a[:, a.std(axis=0) > 0]
    test = tests.causal_learn_test if len(a) < 1500 else partial(tests.nystrom_statistic, rank=20)

    def peer(count: int) -> list[float]:
        return [test(z[:, None], b, (1, 1)) for z in a.T[:count]]

    ours = getattr(kernalign.sklearn, name, partial(ka.hsic_screen, rng=0))
    return Contest(partial(ours, x, target), [Scaled(peer, 4, a.shape[1])], comparable=False)


def conditional_screen(draw: Draw) -> Contest:
    table, y, _ = draw.table(lambda n, d: d > 5 and n * d < 2e5, rows=(100, 20_000))
    values = np.asarray(table, np.float64)
    given, x = np.hsplit(values[:, values.std(axis=0) > 0], [2])
    peer = Scaled(partial(conditional.causal_learn, "rcit", x, np.asarray(y), given), 4, x.shape[1])
    return Contest(partial(ka.hsic_screen, x, y, given=given, rng=0), [peer], comparable=False)


def hsic_pairs(draw: Draw) -> Contest:
    x, _, _ = draw.table(lambda n, d: d > 3 and (n + 1000) * d * d < 5e7, rows=(50, 30_000))
    pairs = comb(x.shape[1], 2)
    peer = Scaled(partial(tables.dcor_loop, np.asarray(x, np.float64)), min(pairs, 20), pairs)
    return Contest(partial(ka.hsic_pairs, x, rng=0), [peer], comparable=False)


def hsic_lasso(draw: Draw) -> Contest:
    who = draw.pick("function", "estimator")
    x, y, _ = draw.table(lambda n, d: d > 10 and n * d < 1e5, rows=(50, 5000))
    ours = ka.hsic_lasso if who == "function" else kernalign.sklearn.HSICSelector().fit

    def peer() -> list[int]:
        # Threads, since the processor time of its worker processes would not be counted.
        with parallel_config("threading"):
            return tables.block_lasso(np.asarray(x, np.float64), np.asarray(y, np.float64))

    return Contest(partial(ours, x, y), [peer], comparable=False)


JOBS = [hsic_screen, conditional_screen, hsic_pairs, hsic_lasso]
