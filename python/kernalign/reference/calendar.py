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
    least = math.log(features.shape[1] * math.sqrt(len(features)) * 12)
    rules = [(classes, _recurring(classes)) for classes in _rules(days)]
    for feature in features.T:
        values = np.bincount(places, feature) / np.sqrt(rows)
        variance, most, chosen = float(np.mean(values**2)), least, None
        for classes, recurring in rules:
            excess = np.array([_excess(values[classes == k], variance) for k in recurring])
            if_special = (excess + 1) * 15 / 32 - math.log(4)
            evidence = np.logaddexp(math.log(0.98), math.log(0.02) + if_special).sum()
            if evidence > most:
                most, chosen = evidence + 1e-6, (classes, recurring[excess > 4], excess.max())
        if chosen and (gain := chosen[2] * variance * len(features)) > best[0]:
            best = gain, [1.0 * (chosen[0][places] == k) for k in chosen[1]]
    return best


def _rules(days: Floats) -> list[Floats]:
    """The class of each day since 1970, under each way to sort them."""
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
    ]


def _recurring(classes: Floats) -> Floats:
    """The classes that have three days or more."""
    distinct, counts = np.unique(classes, return_counts=True)
    return distinct[counts > 2]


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
