"""Tests of independence. Without options, a peer may use any null that it has."""

from functools import partial

import independence_peers as tests
import kernalign as ka
import kernalign.sklearn
import numpy as np
import pandas as pd
import peers
from cases import adaptive, conditional, joint, schemes
from simulations.causal import nonlinear_graph
from simulations.causal import search as pc_search

from sweep.contest import Contest, Scaled
from sweep.data import Draw
from sweep.kernels import gamma_of, median_products

PERMUTATIONS = 99


def categories(draw: Draw) -> Contest:
    step, kind = draw.pick("cka", "hsic_test"), draw.pick("int", "str", "category")
    n, _ = draw.shape(lambda n, d: d == 1, rows=(20, 10**6 if step == "cka" else 10**5))
    classes = draw.count(2, 20)
    x, y = (pd.Series(codes).astype(kind) for codes in draw.rng.integers(classes, size=(2, n)))
    ours = partial(ka.cka, x, y, kernel="delta")
    if step == "hsic_test":
        ours = partial(ka.hsic_test, x, y, kernel="delta", n_permutations=PERMUTATIONS, rng=0)
    count = PERMUTATIONS * (step == "hsic_test")
    peer = [lambda: peers.contingency_cka(pd.factorize(x)[0], pd.factorize(y)[0], count)]
    return Contest(ours, peer, read=2 * n, comparable=step == "cka")


def hsic_test(draw: Draw) -> Contest:
    method = draw.pick("exact", "exact-labels", "nystrom")
    if method == "nystrom":
        n, d = draw.shape(lambda n, d: n * d < 5e6, rows=(100, 30_000))
        options, peer = {"method": "nystrom", "rank": 50}, partial(tests.nystrom_test, rank=50)
    else:
        n, d = draw.shape(lambda n, d: True, rows=(20, 1200))
        options, peer = {}, tests.exact_test
    x, y = draw.labelled(n, d, draw.count(2, 10)) if method == "exact-labels" else draw.pair(n, d)
    kernel = ("rbf", "delta" if method == "exact-labels" else "rbf")

    def rival() -> float:
        a, b = np.asarray(x), np.asarray(y)
        gammas = tuple(gamma_of(z) for z in (a, b) if z.ndim == 2)
        return peer(a, b, gammas, permutations=PERMUTATIONS)

    ours = partial(ka.hsic_test, x, y, kernel=kernel, n_permutations=PERMUTATIONS, rng=0, **options)
    sides = 1 if method == "exact-labels" else 2
    products = n * 50 * (50 * PERMUTATIONS + 2 * d) if options else sides * n * n * d / 2
    products += sides * median_products("rbf", n, d, bool(options))
    return Contest(ours, [rival], products, comparable=False)


def spectral_test(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: n * n * (d + 2000) < 1e10)
    x, y = draw.pair(n, d)

    def peer() -> float:
        a, b = np.asarray(x), np.asarray(y)
        return tests.causal_learn_test(a, b, (gamma_of(a), gamma_of(b)))

    ours = partial(ka.hsic_test, x, y, kernel="rbf", null="spectral", rng=0)
    return Contest(ours, [peer], n * n * d, comparable=False)


def default_test(draw: Draw) -> Contest:
    x, y, _ = draw.table(lambda n, d: d <= 300 and (d == 1 or n <= 25_000), rows=(50, 300_000))
    a, b = draw.floats(x, y)
    test = tests.causal_learn_test if len(a) <= 5000 else partial(tests.nystrom_statistic, rank=100)
    rivals = [lambda: test(a, b, (gamma_of(a), gamma_of(b)))]
    return Contest(partial(ka.hsic_test, x, y, rng=0), rivals, comparable=False)


def default_test_of_two_tables(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: 1 < d <= 300, rows=(50, 3000))
    x, y = draw.pair(n, d)
    a, b = draw.floats(x, y)
    rivals = [lambda: tests.causal_learn_test(a, b, (gamma_of(a), gamma_of(b)))]
    return Contest(partial(ka.hsic_test, x, y, rng=0), rivals, comparable=False)


def nystrom_test(draw: Draw) -> Contest:
    n, d = draw.shape(lambda n, d: d <= 100, rows=(500, 30_000))
    x, y = draw.pair(n, d)
    a, b = draw.floats(x, y)
    ours = partial(ka.hsic_test_nystrom, x, y, rng=0)

    def peer(count: int) -> float:
        return tests.nystrom_test(a, b, (gamma_of(a), gamma_of(b)), 100, count)

    # Beyond 5,000 rows neither side permutes.
    rival = Scaled(peer, 19, 999) if n <= 5000 else partial(peer, 0)
    return Contest(ours, [rival], comparable=False)


def adaptive_test(draw: Draw) -> Contest:
    x, y, _ = draw.table(lambda n, d: d <= 100, rows=(50, 1500))
    a, b = draw.floats(x, y)
    peer = partial(adaptive.tuned_test, a, b, (gamma_of(a), gamma_of(b)))
    ours = partial(ka.hsic_test, x, y, kernel="adaptive", rng=0)
    return Contest(ours, [Scaled(peer, 29, 999)], comparable=False)


def conditional_test(draw: Draw) -> Contest:
    table, y, _ = draw.table(lambda n, d: 2 <= d <= 12, rows=(100, 50_000))
    x, given = np.hsplit(np.asarray(table), [1])
    names = ("rcit", "kci") if len(x) < 500 else ("rcit",)
    a, b, z = (each.astype(np.float64) for each in draw.floats(x, y, given))
    rivals = [partial(conditional.causal_learn, name, a, b, z) for name in names]
    return Contest(partial(ka.hsic_test, x, y, given=given, rng=0), rivals, comparable=False)


def causal_search(draw: Draw) -> Contest:
    n, count = draw.shape(lambda n, d: 6 <= d <= 7, rows=(200, 2000))
    data, _ = nonlinear_graph(int(draw.rng.integers(100)), n, count)
    ours, peer = (partial(pc_search, data, test) for test in ("ours", "rcit"))
    return Contest(ours, [peer], comparable=False)


def joint_test(draw: Draw) -> Contest:
    count = draw.pick(3, 3, 5)
    n, d = draw.shape(lambda n, d: d <= 30, rows=(50, 1200))
    variables = [draw.samples(n, d) for _ in range(count)]
    arrays = draw.floats(*variables)
    peer = Scaled(lambda count: joint.numpy_test(*arrays, count=count), 19, 999)
    return Contest(partial(ka.joint_test, *variables, rng=0), [peer], comparable=False)


def dependent_rows(draw: Draw) -> Contest:
    """No peer has these nulls, so our own plain permutations stand in."""
    scheme = draw.pick("series", "clusters", "groups")
    x, y, _ = draw.table(lambda n, d: d == 1 or (d <= 12 and n < 2000), rows=(500, 50_000))
    option = {scheme: True if scheme == "series" else np.arange(len(y)) // 25}
    peer = Scaled(lambda count: schemes.permuted(x, y, 1 + count), 199, 998)
    return Contest(partial(ka.hsic_test, x, y, rng=0, **option), [peer], comparable=False)


JOBS = [
    categories,
    hsic_test,
    spectral_test,
    default_test,
    default_test_of_two_tables,
    nystrom_test,
    adaptive_test,
    conditional_test,
    causal_search,
    joint_test,
    dependent_rows,
]
