"""The size and the power of `hsic_test(given=)`: docs/validation.md.

In the names, s is the sum of the d confounders over √d, and e and f are normal noises.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import kernalign as ka
import numpy as np
import pandas as pd
from pandas.tseries.holiday import USFederalHolidayCalendar

SIZE_RUNS = {400: 1000, 4000: 200}
POWER_RUNS = 400
LIMIT_RUNS = 100
SEASON_RUNS = 50
# The periods to try with each number of rows.
SEASONS = {200: (50, 20, 7), 1000: (100, 50, 20, 7), 4000: (365, 100, 50, 30, 7)}
# KCI takes a tenth of a second for 400 rows.
PEER_RUNS = {"kci": 100, "rcit": 100}

Random = np.random.Generator


class Problem(NamedTuple):
    confounders: Callable[[Random, int], Any]
    x: Callable[..., Any]
    """Of z, s, the variable's own noise, and a generator."""
    y: Callable[..., Any] | None = None
    """The same, and then the noise of x. By default y is drawn as x is."""
    seen: Callable[[Any], Any] = np.asarray
    """What the test is given of z."""

    def draw(self, rng: Random, n: int) -> tuple[Any, Any, Any]:
        z, (e, f) = self.confounders(rng, n), rng.normal(size=(2, n))
        s = z.sum(axis=1) / np.sqrt(z.shape[1])
        y = self.x(z, s, f, rng) if self.y is None else self.y(z, s, f, rng, e)
        return self.x(z, s, e, rng), y, self.seen(z)


def normal(d: int) -> Callable[[Random, int], Any]:
    return lambda rng, n: rng.normal(size=(n, d))


def _mixed(rng: Random, n: int) -> Any:
    return np.c_[rng.integers(0, 4, n), rng.normal(size=(n, 2))]


def _chain(rng: Random, n: int) -> Any:
    first = rng.normal(size=n)
    second = np.tanh(2 * first) + 0.4 * rng.normal(size=n)
    return np.c_[first, second, second**2 + 0.5 * rng.normal(size=n)]


def _first_as_category(z: Any) -> Any:
    return pd.DataFrame(z).astype({0: "category"})


def _linear(z: Any, s: Any, e: Any, _: Random) -> Any:
    return s + e


def _sine(z: Any, s: Any, e: Any, _: Random) -> Any:
    return np.sin(3 * z[:, 0]) + 0.3 * e


NULLS = {
    "s + e, d = 8": Problem(normal(8), _linear),
    "s + 0.1e, d = 4": Problem(normal(4), lambda z, s, e, _: s + 0.1 * e),
    "tanh(s + e) and (s + f)³, d = 4": Problem(
        normal(4), lambda z, s, e, _: np.tanh(s + e), lambda z, s, f, *_: (s + f) ** 3
    ),
    "sin 3z₁ + 0.3e, d = 1": Problem(normal(1), _sine),
    "sin 3z₁ + 0.3e, d = 4": Problem(normal(4), _sine),
    "exp(s/1.5)·e, d = 4": Problem(normal(4), lambda z, s, e, _: np.exp(s / 1.5) * e),
    "z₁z₄ + 0.5e, d = 4": Problem(normal(4), lambda z, s, e, _: z[:, 0] * z[:, 3] + 0.5 * e),
    "s + 0.5e, given exp z, d = 3": Problem(normal(3), lambda z, s, e, _: s + 0.5 * e, seen=np.exp),
    "s + e > 0, d = 4": Problem(normal(4), lambda z, s, e, _: s + e > 0),
    "sin(2z₁ + z₂) + 0.5e; z₁ is one of 4 classes, d = 3": Problem(
        _mixed, lambda z, s, e, _: np.sin(2 * z[:, 0] + z[:, 1]) + 0.5 * e, seen=_first_as_category
    ),
    "(Σz mod 3) + (1 + z₁)e/2; z in 0 to 3, d = 3": Problem(
        lambda rng, n: rng.integers(0, 4, (n, 3)),
        lambda z, s, e, _: z.sum(axis=1) % 3 + (1 + z[:, 0]) * e / 2,
        seen=_first_as_category,
    ),
    "s + Cauchy noise, d = 3": Problem(normal(3), lambda z, s, e, r: s + r.standard_cauchy(len(s))),
    "s + e; z from Student's t₂, d = 3": Problem(lambda rng, n: rng.standard_t(2, (n, 3)), _linear),
    "‖z‖ + 0.3e; z in units of 10⁻⁶, 1 and 10⁹": Problem(
        normal(3),
        lambda z, s, e, _: np.linalg.norm(z, axis=1) + 0.3 * e,
        seen=lambda z: (z + 100) * [1e-6, 1, 1e9],
    ),
    "s + 2e > 4.2, true in 3% of the rows, d = 3": Problem(
        normal(3), lambda z, s, e, _: s + 2 * e > 4.2
    ),
    "Poisson counts and max(s + f, 0), d = 3": Problem(
        normal(3),
        lambda z, s, e, rng: rng.poisson(np.exp(1 + s / 1.5)),
        lambda z, s, f, *_: np.maximum(s + f, 0),
    ),
    "sin(z₁ + z₃) + z₂² + 0.4e; z is a nonlinear chain": Problem(
        _chain, lambda z, s, e, _: np.sin(z[:, 0] + z[:, 2]) + z[:, 1] ** 2 + 0.4 * e
    ),
    "tanh s + 0.5e, d = 20": Problem(normal(20), lambda z, s, e, _: np.tanh(s) + 0.5 * e),
}

# The number of confounders d, and their slope b.
CONFOUNDINGS = (1, 1.0), (3, 0.3), (3, 1.0)
# What y has beside bs and its noise f, where x = bs + e.
EFFECTS: dict[str, Callable[..., Any]] = {
    "0.14x": lambda z, x, e, f: 0.14 * x,
    "0.08x²": lambda z, x, e, f: 0.08 * x**2,
    "0.3 sin x": lambda z, x, e, f: 0.3 * np.sin(x),
    "0.35 cos 2x": lambda z, x, e, f: 0.35 * np.cos(2 * x),
    "0.15e², a hidden cause": lambda z, x, e, f: 0.15 * e**2,
    "0.2·f·tanh x, a change of spread": lambda z, x, e, f: 0.2 * f * np.tanh(x),
    "0.25·e·z₁, a change of sign": lambda z, x, e, f: 0.25 * e * z[:, 0],
    "nothing": lambda z, x, e, f: 0,
}

LIMITS = {
    "sin 2s + 0.5e, d = 4": Problem(normal(4), lambda z, s, e, _: np.sin(2 * s) + 0.5 * e),
    "sin 3z₁z₂ + 0.5e, d = 2": Problem(
        normal(2), lambda z, s, e, _: np.sin(3 * z[:, 0] * z[:, 1]) + 0.5 * e
    ),
    "that x, and y = s + f": Problem(
        normal(2),
        lambda z, s, e, _: np.sin(3 * z[:, 0] * z[:, 1]) + 0.5 * e,
        lambda z, s, f, *_: s + f,
    ),
    "the same for both, given z₁z₂ too": Problem(
        normal(2),
        lambda z, s, e, _: np.sin(3 * z[:, 0] * z[:, 1]) + 0.5 * e,
        seen=lambda z: np.c_[z, z[:, 0] * z[:, 1]],
    ),
}


def _days(rng: Random, n: int) -> Any:
    return np.arange(n)[:, None]


def _dates(z: Any) -> Any:
    return z[:, 0].astype("M8[D]")


def _wave(z: Any, period: float) -> Any:
    return np.sin(2 * np.pi * z[:, 0] / period)


def _daily(x: Callable[..., Any]) -> Problem:
    return Problem(_days, x, seen=_dates)


def _is_payday(dates: Any) -> Any:
    last = dates.astype("M8[M]") + np.timedelta64(1, "M") - np.timedelta64(1, "D")
    return dates == np.busday_offset(last, 0, roll="backward")


def _is_federal_holiday(dates: Any) -> Any:
    return np.isin(dates, USFederalHolidayCalendar().holidays().to_numpy("M8[D]"))


def _is_moved_to_monday(dates: Any) -> Any:
    years = np.unique(dates.astype("M8[Y]")).astype(str)
    fixed = [f"{year}-{day}" for year in years for day in ("01-01", "01-26", "12-25")]
    return np.isin(dates, np.busday_offset(fixed, 0, "forward"))


def _is_odd_day(dates: Any) -> Any:
    return np.random.default_rng(0).random(len(dates)) < 5 / 365


def _is_german_holiday(dates: Any) -> Any:
    sundays = pd.date_range(dates.min(), dates.max(), freq=pd.offsets.Easter()).to_numpy("M8[D]")
    fixed = (
        pd.DatetimeIndex(dates)
        .strftime("%m-%d")
        .isin(["01-01", "05-01", "10-03", "12-25", "12-26"])
    )
    return fixed | np.isin(dates, sundays[:, None] + np.array([-2, 1, 39, 50], "m8[D]"))


def _holidays(is_holiday: Callable[..., Any]) -> Problem:
    return _daily(lambda z, s, e, _: 2 * ~np.is_busday(_dates(z)) + 4 * is_holiday(_dates(z)) + e)


def _weather(z: Any) -> Any:
    """One random curve for all runs, which is smooth over about a week."""
    noise = np.random.default_rng(0).normal(size=int(z[:, 0].max()) + 1)
    curve = np.convolve(noise, np.exp(-0.5 * (np.arange(-20, 21) / 5) ** 2), "same")
    return curve[z[:, 0].astype(int)] / 3


# Ten years of days, unless the name says otherwise.
CALENDAR_ROWS = 3650
CALENDARS = {
    "weekends, a yearly wave and a trend, + 0.3e": _daily(
        lambda z, s, e, _: (s % 7 > 4) + _wave(z, 365.25) + s / 2000 + 0.3 * e
    ),
    "a weekly wave + 0.01e": _daily(lambda z, s, e, _: _wave(z, 7) + 0.01 * e),
    "a faint weekly wave, of amplitude 0.1, + e": _daily(lambda z, s, e, _: _wave(z, 7) / 10 + e),
    "a weekly wave that grows and wanes with the year, + 0.3e": _daily(
        lambda z, s, e, _: _wave(z, 7) * (1 + _wave(z, 365.25) / 2 + s / 2000) + 0.3 * e
    ),
    "2 in December, + e": _daily(
        lambda z, s, e, _: 2 * (_dates(z).astype("M8[M]").astype(int) % 12 == 11) + e
    ),
    "e, three times as large at weekends": _daily(lambda z, s, e, _: (1 + 2 * (s % 7 > 4)) * e),
    "counts with a weekly wave": _daily(lambda z, s, e, _: np.exp(2 + _wave(z, 7) + e / 2) // 1),
    "three classes with a weekly wave": _daily(
        lambda z, s, e, _: np.digitize(_wave(z, 7) + e, [-0.5, 0.5]).astype(str)
    ),
    "a wave that speeds up to a cycle in 12 days, + 0.3e": _daily(
        lambda z, s, e, _: _wave(z**2, 24 * len(s)) + 0.3 * e
    ),
    "a random curve that is smooth over a week, + 0.3e": _daily(
        lambda z, s, e, _: _weather(z) + 0.3 * e
    ),
    "weekends + 0.3e, in two spells that are 40 years apart": Problem(
        lambda rng, n: (np.arange(n) + 14_610 * (np.arange(n) >= n // 2))[:, None],
        lambda z, s, e, _: (s % 7 > 4) + 0.3 * e,
        seen=_dates,
    ),
    "a daily wave + 0.3e, at random times": Problem(
        lambda rng, n: rng.uniform(0, 86_400 * n, (n, 1)).round(),
        lambda z, s, e, _: _wave(z, 86_400) + 0.3 * e,
        seen=lambda z: z[:, 0].astype("M8[s]"),
    ),
    "a weekly wave + z₂² + 0.3e; the day is a number, d = 3": Problem(
        lambda rng, n: np.c_[np.arange(n), rng.normal(size=(n, 2))],
        lambda z, s, e, _: _wave(z, 7) + z[:, 1] ** 2 + 0.3 * e,
    ),
    "sin 100z + 0.3e; z is normal": Problem(
        normal(1), lambda z, s, e, _: np.sin(100 * s) + 0.3 * e
    ),
    "3 on the first of each month, + e": _daily(
        lambda z, s, e, _: 3 * (_dates(z).astype("M8[M]") == _dates(z)) + e
    ),
    "3 on the last working day of each month, + e": _daily(
        lambda z, s, e, _: 3 * _is_payday(_dates(z)) + e
    ),
    "2 at weekends and 4 on Germany's public holidays, + e": _holidays(_is_german_holiday),
    "2 at weekends and 4 on the federal holidays of the USA, + e": _holidays(_is_federal_holiday),
    "2 at weekends and 4 on three dates or the Monday after, + e": _holidays(_is_moved_to_monday),
    "3 on the 15th of each month, + e, at random times in 400 days": Problem(
        lambda rng, n: rng.uniform(18_000, 18_400, (n, 1)),
        lambda z, s, e, _: 3 * (pd.DatetimeIndex(_dates(z)).day.to_numpy() == 15) + e,
        seen=lambda z: (86_400_000 * z[:, 0]).astype("M8[ms]"),
    ),
}
CALENDAR_LIMITS = {
    "a yearly ramp that drops by 2, + 0.3e": _daily(lambda z, s, e, _: s % 365 / 182.5 + 0.3 * e),
    "2 at weekends and 4 on five random days a year, + e": _holidays(_is_odd_day),
}


def linked(problem: Problem, share: float = 0.1) -> Problem:
    """The noise of y gets this share of the noise of x."""
    return problem._replace(y=lambda z, s, f, rng, e: problem.x(z, s, f + share * e, rng))


def alternative(effect: Callable[..., Any], d: int, slope: float = 1) -> Problem:
    return Problem(
        normal(d),
        lambda z, s, e, _: slope * s + e,
        lambda z, s, f, _, e: slope * s + f + effect(z, slope * s + e, e, f),
    )


def pvalues(problem: Problem, n: int, runs: int, test: str = "ours") -> Any:
    """Each test meets the same draws. A peer has its name in causal-learn, and gets codes."""
    draws = (problem.draw(np.random.default_rng([n, run]), n) for run in range(runs))
    if test == "ours":
        return np.array([ka.hsic_test(x, y, given=z, rng=0).pvalue for x, y, z in draws])
    from causallearn.utils.cit import CIT

    np.random.seed(0)  # noqa: NPY002 (RCIT draws from it)
    tables = (np.column_stack(each).astype(float) for each in draws)
    with warnings.catch_warnings(action="ignore"):
        return np.array([CIT(t, test)(0, 1, list(range(2, t.shape[1]))) for t in tables])


def _with_mean(rows: Iterator[tuple[str, list[float]]], digits: int) -> Iterator[list[str]]:
    counted = []
    for name, shares in rows:
        counted.append(shares)
        yield [name, *(f"{share:.{digits}f}" for share in shares)]
    yield ["mean", *(f"{share:.{digits}f}" for share in np.mean(counted, axis=0))]


def size_table() -> Iterator[list[str]]:
    """Rejections where x and y are independent given z."""
    levels = 0.05, 0.01
    yield ["x and y", *(f"{n:,} rows, {level}" for n in SIZE_RUNS for level in levels)]

    def shares(problem: Problem) -> list[float]:
        found = [pvalues(problem, n, runs) for n, runs in SIZE_RUNS.items()]
        return [np.mean(each <= level) for each in found for level in levels]

    yield from _with_mean(((name, shares(problem)) for name, problem in NULLS.items()), 3)


def _rejections(problem: Problem, runs: dict[str, int]) -> list[float]:
    return [np.mean(pvalues(problem, 400, count, test) <= 0.05) for test, count in runs.items()]


def peers_table() -> Iterator[list[str]]:
    """The peers' rejections at 0.05 on the same nulls, with 400 rows."""
    yield ["x and y", "KCI", "RCIT"]
    runs = {test: count // 2 for test, count in PEER_RUNS.items()}
    yield from _with_mean(((name, _rejections(each, runs)) for name, each in NULLS.items()), 2)


def power_table() -> Iterator[list[str]]:
    """Rejections at 0.05 with 400 rows. Each cell has ours, KCI's and RCIT's."""
    yield ["y - bs - f", *(f"d = {d}, b = {b:g}" for d, b in CONFOUNDINGS)]
    runs = {"ours": POWER_RUNS} | PEER_RUNS
    found = {
        name: [_rejections(alternative(effect, *each), runs) for each in CONFOUNDINGS]
        for name, effect in EFFECTS.items()
    }
    size = found.pop("nothing")
    for name, cells in (found | {"mean": np.mean([*found.values()], 0), "nothing": size}).items():
        yield [name, *(" / ".join(f"{share:.2f}" for share in cell) for cell in cells)]


def limits_table() -> Iterator[list[str]]:
    """Rejections at 0.05 of true nulls whose confounding is hard to follow."""
    yield ["x and y", *(f"{n:,} rows" for n in SIZE_RUNS)]
    for name, problem in LIMITS.items():
        found = (pvalues(problem, n, LIMIT_RUNS) for n in SIZE_RUNS)
        yield [name, *(f"{np.mean(each <= 0.05):.2f}" for each in found)]


def seasons_table() -> Iterator[list[str]]:
    """Rejections at 0.05 given a column of dates, where x and y share nothing but a season."""
    noises = 1, 0.3
    yield ["rows", "rows in a cycle", "cycles", *(f"noise {noise}" for noise in noises)]
    for n, periods in SEASONS.items():
        days = np.arange(n)
        dates = np.datetime64("2000-01-01") + days
        for period in periods:
            season = np.sin(2 * np.pi * days / period)
            draws = np.random.default_rng([n, period]).normal(size=(SEASON_RUNS, 2, n))
            found = (
                [ka.hsic_test(*(season + noise * e), given=dates, rng=0).pvalue for e in draws]
                for noise in noises
            )
            shares = (f"{np.mean(np.less_equal(each, 0.05)):.2f}" for each in found)
            yield [f"{n:,}", str(period), f"{n / period:.0f}", *shares]


def calendars_table() -> Iterator[list[str]]:
    """Rejections at 0.05 where x and y share a pattern in time, and then some noise too."""
    yield ["x and y", "independent", "linked"]
    for name, problem in (CALENDARS | CALENDAR_LIMITS).items():
        found = (pvalues(each, CALENDAR_ROWS, SEASON_RUNS) for each in (problem, linked(problem)))
        yield [name, *(f"{np.mean(each <= 0.05):.2f}" for each in found)]
