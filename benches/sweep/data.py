"""Draws shapes, values and containers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from peers import Array

from sweep import real

MAX_VALUES = 2e7
REAL_SHARE = 0.4


@dataclass
class Draw:
    """One case's random choices. Each is noted in ``words``, which name the case."""

    rng: np.random.Generator
    words: list[str]

    def __post_init__(self) -> None:
        self.dtype = np.dtype(self.pick("float64", "float32"))
        self.layout = self.pick("C", "C", "F", "frame")
        self.values = self.pick("normal", "normal", "heavy", "tied")

    def pick(self, *options: Any) -> Any:
        choice = options[self.rng.integers(len(options))]
        self.words.append(str(choice))
        return choice

    def count(self, low: float, high: float) -> int:
        return round(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def shape(self, fits: Any, rows: tuple[int, int] = (20, 10**6)) -> tuple[int, int]:
        """Log-uniform among the shapes that ``fits`` says the peer can do in about a second."""
        while True:
            n, columns = self.count(*rows), self.count(0.7, 10**4)
            if n * columns <= MAX_VALUES and fits(n, columns):
                self.words.append(f"{n}x{columns}")
                return n, columns

    def array(self, n: int, columns: int) -> Array:
        x = self.rng.standard_normal((n, columns), dtype=self.dtype)
        if self.values == "heavy":
            x /= np.sqrt(self.rng.standard_gamma(1.5, x.shape, dtype=self.dtype) / 1.5)
        return np.round(2 * x) if self.values == "tied" else x

    def held(self, x: Array) -> Any:
        """As the user holds it."""
        if self.layout == "frame":
            return pd.DataFrame(x, copy=True).add_prefix("x")
        return np.asarray(x, order=self.layout)

    def samples(self, n: int, columns: int) -> Any:
        return self.held(self.array(n, columns))

    def pair(self, n: int, columns: int) -> tuple[Any, Any]:
        x = self.array(n, columns)
        return self.held(x), self.held(x + self.array(n, columns))

    def labelled(self, n: int, columns: int, classes: int) -> tuple[Any, Array]:
        self.words.append(f"{classes}-classes")
        x, labels = self.array(n, columns), self.rng.permutation(n) % classes
        x += self.rng.integers(-1, 2, (classes, columns)).astype(self.dtype)[labels]
        return self.held(x), labels

    def table(self, fits: Any, rows: tuple[int, int] = (20, 10**6)) -> tuple[Any, Any, Array]:
        """Columns, a number that depends on them, and class codes that do; drawn or real."""
        if self.rng.random() < REAL_SHARE:
            return self.real_table(fits, rows[1])
        n, columns = self.shape(fits, rows)
        x = self.array(n, columns)
        y = np.sin(x[:, 0]) + np.tanh(x[:, -1]) ** 2 + self.array(n, 1)[:, 0] / 2
        return self.held(x), y, _classes(y)

    def real_table(self, fits: Any, most_rows: int) -> tuple[Any, Any, Array]:
        """A frame as it comes. Rows are thinned until it fits; a job of one column gets one."""
        while True:
            name = self.rng.choice(list(real.tables()))
            x, y = real.tables()[name]
            if not fits(100, x.shape[1]) and fits(100, 1):
                x = x[[self.rng.choice(x.columns[x.nunique() > 1])]]
            for step in range(-(-len(x) // most_rows), len(x) // 100 + 1):
                if fits(*x[::step].shape):
                    x, y, self.dtype = x[::step], y[::step], np.dtype("float64")
                    self.words[1:4] = []
                    self.words += [name, *x.columns[: x.shape[1] == 1], "{}x{}".format(*x.shape)]
                    return x, y, _classes(y.to_numpy())

    def floats(self, *variables: Any) -> list[Array]:
        """As peers take them: matrices of the drawn dtype."""
        return [np.asarray(x, self.dtype).reshape(len(x), -1) for x in variables]


def _classes(y: Array) -> Array:
    """Its own values if they are few, or else its thirds."""
    if len(np.unique(y)) > 10:
        y = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]), right=True)
    return np.unique(y, return_inverse=True)[1]
