"""Seeded simulations: `python benches/simulations.py size|tail|power|rank`.

Each prints a table of docs/independence-tests.md. Further arguments select kinds of data.
"""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

import kernalign as ka
import numpy as np
from kernalign.parity.independence import drawn_orders

Draw = Callable[[np.random.Generator, int], Any]

VARIABLES: dict[str, Draw] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(size=n),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n),
    "tied": lambda rng, n: rng.integers(5, size=n),
    "categorical": lambda rng, n: rng.integers(4, size=n).astype(str),
    "12 classes": lambda rng, n: rng.integers(12, size=n).astype(str),
    "sparse": lambda rng, n: (rng.random(n) < 0.1) * rng.exponential(size=n),
    "30% non-zero": lambda rng, n: (rng.random(n) < 0.3) * rng.exponential(size=n),
    "wide": lambda rng, n: rng.normal(size=(n, 100)),
    "narrow": lambda rng, n: rng.normal(size=n),
}
KERNELS = {"narrow": ka.RBF(0.15)}
SIZE_KINDS = ("normal", "heavy-tailed", "tied", "categorical", "sparse")
TAIL_ROWS = {
    "normal": 50,
    "skewed": 100,
    "heavy-tailed": 100,
    "tied": 50,
    "categorical": 100,
    "12 classes": 200,
    "30% non-zero": 300,
    "sparse": 200,
    "wide": 50,
    "narrow": 100,
}
TAIL_LEVELS = (1e-2, 1e-3, 1e-4, 1e-5)
METHODS = {"exact": None, "nystrom": 10, "rff": 20}


def _parabola(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    x = rng.uniform(-1, 1, n)
    return x, x**2 + 0.5 * rng.normal(size=n)


def _sine(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    x = rng.uniform(-1, 1, n)
    return x, np.sin(2 * np.pi * x) + rng.normal(size=n)


def _circle(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    angle, noise = rng.uniform(0, 2 * np.pi, n), 0.25 * rng.normal(size=(2, n))
    return np.cos(angle) + noise[0], np.sin(angle) + noise[1]


def _spread(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    x = rng.normal(size=n)
    return x, np.sqrt(0.3 + x**2) * rng.normal(size=n)


def _product(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    x = rng.normal(size=(n, 5))
    return x, x[:, 0] * x[:, 1]


ALTERNATIVES = {
    "parabola": _parabola,
    "sine": _sine,
    "circle": _circle,
    "changing spread": _spread,
    "product of 2 in 5 columns": _product,
}


def null_pvalues(kind: str, n: int, repeats: int, **options: Any) -> tuple[Any, float]:
    """The p-values of independent pairs, and the share of them that got the spectral null."""
    rng, draw = np.random.default_rng(0), VARIABLES[kind]
    results = [ka.hsic_test(draw(rng, n), draw(rng, n), rng=rng, **options) for _ in range(repeats)]
    spectral = np.mean([result.null == "spectral" for result in results])
    return np.array([result.pvalue for result in results]), float(spectral)


def tail_counts(
    x: Any, y: Any, levels: Iterable[float], draws: int, **options: Any
) -> list[int] | None:
    """How many of `draws` shuffles of y get a spectral p-value at or below each level.

    That p-value falls as the statistic rises, so a few shuffles settle it for all of them.
    `None` if these data do not get the spectral null.
    """

    def spectral(rows: Any) -> ka.HSICTestResult:
        return ka.hsic_test(x, y[rows], null="spectral", n_permutations=1, **options)

    if spectral(slice(None)).null != "spectral":
        return None
    ranked = np.argsort(
        -ka.hsic_test(x, y, n_permutations=draws, rng=0, **options).null_distribution
    )

    def pvalue(draw: int) -> float:
        return spectral(drawn_orders(len(x), 0, 1, skip=int(draw))[0]).pvalue

    return [bisect_left(ranked, True, key=lambda draw, at=at: pvalue(draw) > at) for at in levels]


def power(name: str, test: Callable[..., Any], n: int, repeats: int) -> float:
    """The share of rejections at 0.05. Every test sees the same data."""
    rng = np.random.default_rng(0)
    pairs = (ALTERNATIVES[name](rng, n) for _ in range(repeats))
    return float(np.mean([test(x, y, seed).pvalue <= 0.05 for seed, (x, y) in enumerate(pairs)]))


def ours(**options: Any) -> Callable[..., ka.HSICTestResult]:
    return lambda x, y, seed: ka.hsic_test(x, y, n_permutations=199, rng=seed, **options)


def size_table(kinds: list[str]) -> Iterator[list[str]]:
    kinds = kinds or list(SIZE_KINDS)
    yield ["method", "estimator", "null", *kinds]
    for method, unbiased, null in product(METHODS, (True, False), ("permutation", "spectral")):
        row = [method, "unbiased" if unbiased else "biased", null]
        options = {"method": method, "rank": METHODS[method], "unbiased": unbiased, "null": null}
        for kind in kinds:
            pvalues, spectral = null_pvalues(kind, 100, 2000, n_permutations=99, **options)
            mark = "*" if null == "spectral" and spectral < 0.5 else ""
            row.append(f"{np.mean(pvalues <= 0.05):.3f}, {np.mean(pvalues <= 0.01):.3f}{mark}")
        yield row


def tail_table(kinds: list[str]) -> Iterator[list[str]]:
    draws = 1_000_000
    yield ["data", "n", "estimator", *(f"{at:.0e} ({at * draws:,.0f})" for at in TAIL_LEVELS)]
    for kind, unbiased in product(kinds or TAIL_ROWS, (True, False)):
        rng, n = np.random.default_rng(0), TAIL_ROWS[kind]
        x, y = (VARIABLES[kind](rng, n) for _ in range(2))
        counts = tail_counts(x, y, TAIL_LEVELS, draws, kernel=KERNELS.get(kind), unbiased=unbiased)
        cells = [f"{count:,}" for count in counts] if counts else ["permutes"] * len(TAIL_LEVELS)
        yield [kind, str(n), "unbiased" if unbiased else "biased", *cells]


def power_table(names: list[str]) -> Iterator[list[str]]:
    from hyppo.independence import Hsic

    tests = {
        "default": ours(),
        "biased": ours(unbiased=False),
        "spectral": ours(null="spectral"),
        "hyppo": lambda x, y, _: Hsic().test(x.reshape(len(x), -1), y[:, None]),
    }
    yield ["dependence", *tests]
    for name in names or ALTERNATIVES:
        yield [name, *(f"{power(name, test, 100, 400):.2f}" for test in tests.values())]


def rank_table(names: list[str]) -> Iterator[list[str]]:
    tests = {"exact": ours()} | {
        f"{method} {rank}": ours(method=method, rank=rank)
        for method, rank in product(("nystrom", "rff"), (5, 20, 50))
    }
    yield ["dependence", *tests]
    for name in names or ALTERNATIVES:
        yield [name, *(f"{power(name, test, 100, 400):.2f}" for test in tests.values())]


def main(table: str = "size", *kinds: str) -> None:
    tables = {"size": size_table, "tail": tail_table, "power": power_table, "rank": rank_table}
    for index, row in enumerate(tables[table](list(kinds))):
        print("|", " | ".join(row), "|", flush=True)
        if index == 0:
            print("|---" * len(row) + "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
