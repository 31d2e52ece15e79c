"""Days that recur by the calendar, and on which a residual departs from zero."""

import math

import numpy as np
from numpy.typing import NDArray

from kernalign.reference.kernels import Floats

DAY, MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


def plainest_days(seconds: Floats, features: Floats) -> tuple[float, list[Floats]]:
    """The most that one class of days clearly explains, and the indicators to add for it."""
    seconds = seconds + 7200 * np.all((seconds + 7200) % 86_400 <= 14_400)
    days, places, rows = np.unique(seconds // 86_400, return_inverse=True, return_counts=True)
    best: tuple[float, list[Floats]] = 0.0, []
    if days[-1] - days[0] < 28 or np.abs(days).max() > 9.5e7:
        return best
    least = math.log(features.shape[1] * math.sqrt(len(features)) * 14)
    rules = [_recurring(np.atleast_2d(classes)) for classes in _rules(days)]
    for feature in features.T:
        values = np.bincount(places, feature) / np.sqrt(rows)
        variance, most, chosen = float(np.mean(values**2)), least, None
        for members in rules:
            excess = np.array([_excess(values[each], variance) for each in members])
            if_special = (excess + 1) * 15 / 32 - math.log(4)
            evidence = np.logaddexp(math.log(0.98), math.log(0.02) + if_special).sum()
            if evidence > most:
                order = np.argsort(-excess, kind="stable")[: np.sum(excess > 4)]
                most, chosen = evidence + 1e-6, (members[order], excess.max())
        if chosen and (gain := chosen[1] * variance * len(features)) > best[0]:
            # A day that is in several classes counts for the plainest.
            is_first = chosen[0] & (np.cumsum(chosen[0], axis=0) == 1)
            best = gain, [1.0 * each[places] for each in is_first]
    return best


def _rules(days: Floats) -> list[Floats]:
    """The class of each day since 1970 under each way to sort them, or rows of such classes."""
    dates = days.astype("M8[D]")
    months = dates.astype("M8[M]")
    day, left = (dates - months).astype(int), (months + MONTH - dates).astype(int) - 1
    month, weekday = months.astype(int) % 12, days % 7
    weeks = [7 * (each // 7) + weekday for each in (day, left)]
    by_number = [day, left, 31 * month + day, 7 * day + weekday, 7 * left + weekday]
    counts = np.busday_count(months, dates), np.busday_count(dates, months + MONTH)
    working = [np.where(np.is_busday(dates), count, 31) for count in counts]
    return [
        *working,
        *by_number,
        *weeks,
        *(35 * month + each for each in weeks),
        days - _easter(dates),
        _moved(dates, [0, 1, -1]),
        _moved(dates, [0, -1, -2]),
    ]


def _moved(dates: NDArray[np.datetime64], offsets: list[int]) -> Floats:
    """For each offset, the date that is moved from there to each working day, or NaN."""
    others = dates + np.array(offsets)[:, None] * DAY
    months = others.astype("M8[M]")
    classes = 31 * (months.astype(int) % 12) + (others - months).astype(int)
    before, after = (np.busday_offset(others, 0, roll) for roll in ("backward", "forward"))
    return np.where((before == dates) | (after == dates), classes, np.nan)


def _recurring(classes: Floats) -> NDArray[np.bool_]:
    """For each class that has three days or more, which days are in it."""
    distinct, counts = np.unique(classes[~np.isnan(classes)], return_counts=True)
    return np.asarray(np.any(classes == distinct[counts > 2, None, None], axis=1))


def _easter(dates: NDArray[np.datetime64]) -> Floats:
    """Western Easter in the year of each date, in days since 1970."""
    years = dates.astype("M8[Y]")
    golden, century = (years.astype(int) + 1970) % 19, (years.astype(int) + 1970) // 100
    age = (19 * golden + 15 + century - century // 4 - (8 * century + 13) // 25) % 30
    age -= (age == 29) | ((age == 28) & (golden > 10))
    full_moon = (years.astype("M8[M]") + 2 * MONTH).astype("M8[D]") + (20 + age) * DAY
    return np.asarray(np.busday_offset(full_moon + DAY, 0, "forward", weekmask="Sun"), float)


def _excess(values: Floats, variance: float) -> float:
    """The products of different days, over their number and the larger of two variances."""
    products = values.sum() ** 2 - values @ values
    return float(products / (len(values) * max(variance, float(values.var(ddof=1)), 1e-300)))
