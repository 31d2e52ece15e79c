"""Rows for tests given confounders. The tests differ, so they need only agree on the verdict."""

from functools import partial
from typing import Any

import kernalign as ka
import numpy as np
from peers import Array
from table import MemoryCase, SpeedCase


def confounded(n: int, d: int, columns: int = 1) -> tuple[Any, ...]:
    """x and y share z, and a hidden cause too."""
    rng = np.random.default_rng(0)
    z, hidden = rng.normal(size=(n, d)), rng.normal(size=(n, 1))
    both = np.tanh(z).sum(axis=1, keepdims=True) + hidden + rng.normal(size=(n, columns + 1))
    return both[:, 1:], both[:, 0], z


def causal_learn(name: str, x: Array, y: Array, z: Array, count: int | None = None) -> bool:
    """Whether each of the first `count` columns of `x` depends on `y`."""
    from causallearn.utils.cit import CIT

    given = list(range(2, 2 + z.shape[1]))
    pvalues = [CIT(np.c_[column, y, z], name)(0, 1, given) for column in x.T[:count]]
    return bool(max(pvalues, default=0) < 0.01)


def warmed(*shape: int) -> tuple[Any, ...]:
    """The first call imports causal-learn."""
    causal_learn("kci", *confounded(50, 1))
    return confounded(*shape)


SPEED = [
    *(
        SpeedCase(
            f"given-{peer}-{n}x{d}",
            partial(warmed, n, d),
            lambda x, y, z: ka.hsic_test(x, y, given=z).pvalue < 0.01,
            {f"causal-learn {peer.upper()}": partial(causal_learn, peer)},
            target,
            slow_peers=peer == "kci",
        )
        for peer, n, d, target in (
            ("kci", 2000, 3, 100),
            ("kci", 1300, 5, None),
            ("rcit", 2000, 3, None),
            ("rcit", 50_000, 2, None),
        )
    ),
    SpeedCase(
        "given-screen-2000x200x3",
        partial(warmed, 2000, 3, 200),
        lambda x, y, z: ka.hsic_screen(x, y, given=z).selected.all(),
        {"causal-learn RCIT": partial(causal_learn, "rcit")},
        extrapolated=(20, 200),
    ),
]

MEMORY = [
    MemoryCase(
        "memory-given-1000000x3",
        "z = rng.normal(size=(10**6, 3)); x, y = np.sin(z).sum(1) + rng.normal(size=(2, 10**6))",
        "ka.hsic_test(x, y, given=z)",
        limit_mb=1000,
    )
]
