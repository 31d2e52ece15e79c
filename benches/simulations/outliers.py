"""Linear tests beside a few far rows: docs/validation.md."""

from collections.abc import Callable, Iterator
from typing import Any

import kernalign as ka
import numpy as np

ROWS = 2000
LEVELS = (0.05, 0.01, 0.001)
Draw = Callable[[np.random.Generator], Any]


def far(draw: Draw, value: float, rows: int = 1) -> Draw:
    def with_outliers(rng: np.random.Generator) -> Any:
        values = draw(rng).astype(float)
        values.reshape(ROWS, -1)[rng.choice(ROWS, rows, replace=False), 0] = value
        return values

    return with_outliers


def normal(columns: int) -> Draw:
    return lambda rng: rng.normal(size=(ROWS, columns))


def skewed(rng: np.random.Generator) -> Any:
    return rng.exponential(size=(ROWS, 1))


def yes_or_no(rng: np.random.Generator) -> Any:
    return rng.random((ROWS, 1)) < 0.3


CASES: dict[tuple[str, str], tuple[Draw, Draw]] = {
    ("normal, one 1e9", "normal"): (far(normal(1), 1e9), normal(1)),
    ("10 columns, one 300", "10 columns"): (far(normal(10), 300), normal(10)),
    ("3 columns, five 9,999", "skewed"): (far(normal(3), 9999, 5), skewed),
    ("skewed, one 99", "skewed, one 999"): (far(skewed, 99), far(skewed, 999)),
    ("yes or no, one 99", "yes or no"): (far(yes_or_no, 99), yes_or_no),
    ("Cauchy", "normal"): (lambda rng: rng.standard_cauchy((ROWS, 1)), normal(1)),
}


def spectral(x: Any, y: Any, rng: Any, **options: Any) -> ka.HSICTestResult:
    return ka.hsic_test(x, y, kernel="linear", null="spectral", rng=rng, **options)


def null_pvalues(case: tuple[str, str], repeats: int, **options: Any) -> Any:
    rng, (x, y) = np.random.default_rng(0), CASES[case]
    return np.array([spectral(x(rng), y(rng), rng, **options).pvalue for _ in range(repeats)])


def powers(case: tuple[str, str], repeats: int) -> Any:
    """Of the spectral null and of permutations, where the first columns agree a little in rank."""
    rng, (draw_x, draw_y), found = np.random.default_rng(0), CASES[case], []
    for _ in range(repeats):
        x, y = draw_x(rng), draw_y(rng)
        ranks = np.argsort(np.argsort(x[:, 0] + 1e-3 * rng.random(ROWS)))
        order = np.argsort(np.argsort(ranks + 3 * ROWS * rng.normal(size=ROWS)))
        y = y[np.argsort(y[:, 0])][order]
        found.append([spectral(x, y, rng), ka.hsic_test(x, y, kernel="linear", rng=rng)])
    return np.mean([[result.pvalue <= 0.05 for result in both] for both in found], axis=0)


def outliers_table() -> Iterator[list[str]]:
    yield ["x", "y", *(f"{level:g}" for level in LEVELS), "power", "with permutations"]
    for case in CASES:
        both = [null_pvalues(case, 20_000, unbiased=unbiased) for unbiased in (True, False)]
        sizes = [", ".join(f"{np.mean(p <= at) / at:.2f}" for p in both) for at in LEVELS]
        yield [*case, *sizes, *(f"{power:.2f}" for power in powers(case, 400))]
