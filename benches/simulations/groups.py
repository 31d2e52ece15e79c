"""The size and the power with `groups`: docs/validation.md."""

from collections.abc import Callable, Iterator
from typing import Any

import kernalign as ka
import numpy as np
from scipy import stats

from simulations.schemes import Rng, _ours, _share, between, within

RUNS = 400
ROWS = 300

Draw = Callable[[Rng, Any, float], tuple[Any, Any]]


def _apart(spread: float, link: Callable[[Any], Any], shared: bool = False) -> Draw:
    """The groups shift x and y by `spread` times their noise. y gets `link` of x's noise."""

    def draw(rng: Rng, groups: Any, strength: float) -> tuple[Any, Any]:
        shift, noise = between(rng, groups), within(rng, groups)
        other = shift if shared else between(rng, groups)
        return spread * shift + noise, spread * other + strength * link(noise) + within(rng, groups)

    return draw


def _then(draw: Draw, shape: Callable[[Any], Any]) -> Draw:
    return lambda *arguments: tuple(map(shape, draw(*arguments)))


def _bent(rng: Rng, groups: Any, strength: float) -> tuple[Any, Any]:
    x = 3 * between(rng, groups) + within(rng, groups)
    return x, 0.6 * strength * np.abs(x) + within(rng, groups)


PROBLEMS: dict[str, Draw] = {
    "a line; groups alike": _apart(0, lambda e: 0.3 * e),
    "a line; groups 3 SD apart": _apart(3, lambda e: 0.3 * e),
    "a line; groups 100 SD apart": _apart(100, lambda e: 0.3 * e),
    "a line against the trend of the groups": _apart(3, lambda e: -0.3 * e, shared=True),
    "the same, lognormal": _then(_apart(1, lambda e: -0.4 * e, shared=True), np.exp),
    "the same, two classes each": _then(_apart(1, lambda e: -0.6 * e, shared=True), np.signbit),
    "a parabola; groups 100 SD apart": _apart(100, lambda e: 0.4 * e * e),
    "a V across all groups": _bent,
}


def _fixed_effects(x: Any, y: Any, groups: Any, _: Rng) -> float:
    """The t-test of the slope, with an intercept for each group."""
    x, y = (v - (np.bincount(groups, v) / np.bincount(groups))[groups] for v in (x * 1.0, y * 1.0))
    r, degrees = np.corrcoef(x, y)[0, 1], len(x) - groups.max() - 2
    return float(2 * stats.t.sf(abs(r) * (degrees / (1 - r * r)) ** 0.5, degrees))


def groups_table() -> Iterator[list[str]]:
    """Rejections at 0.05, without the dependence and with it."""
    tests: dict[str, Callable[..., float]] = {
        "`groups`": lambda x, y, groups, rng: _ours(x, y, rng, groups=groups),
        "a screen": lambda x, y, groups, rng: ka.hsic_screen(
            x[:, None], y, groups=groups, rng=rng
        ).pvalue[0],
        "fixed-effects slope": _fixed_effects,
    }
    yield ["dependence within groups", "group size", *tests]
    for seed, (name, draw) in enumerate(PROBLEMS.items()):
        for size in 10, 2:
            rng, groups = np.random.default_rng(seed), np.arange(ROWS) // size
            sets = [[draw(rng, groups, strength) for _ in range(RUNS)] for strength in (0, 1)]
            shares = (
                " → ".join(_share([test(*each, groups, rng) for each in data], 2) for data in sets)
                for test in tests.values()
            )
            yield [name, str(size), *shares]
