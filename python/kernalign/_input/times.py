"""Dates, durations and times of day."""

import datetime as dt
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidInputError

_TYPES = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)
_BELOW_A_SECOND = ("ms", "us", "ns", "ps", "fs", "as")


def is_time(kind: type) -> bool:
    return issubclass(kind, (*_TYPES, getattr(sys.modules.get("pandas"), "Period", ())))


def as_times(values: NDArray[Any], what: str) -> NDArray[Any]:
    """One column as datetime64, in UTC if it has a zone, or as timedelta64.

    A period is its start, and a time of day is the time since midnight.
    """
    if values.dtype != object:
        return values
    items, start = values.tolist(), cache(lambda period: period.start_time.to_numpy())
    times = [_as_time(item) if isinstance(item, _TYPES) else start(item) for item in items]
    if len(set(map(type, times))) > 1:
        raise InvalidInputError(f"{what} mixes dates with durations or times of day")
    if len({getattr(item, "tzinfo", None) is None for item in items}) > 1:
        raise InvalidInputError(f"{what} mixes times with and without a zone; give all a zone")
    joined = np.array(times)
    # All take the finest unit among them, in which the far ones overflow silently.
    seconds = f"{joined.dtype.kind}8[s]"
    if (joined.astype(seconds) != np.array(times, seconds)).any():
        raise InvalidInputError(f"{what} spans too long a time for nanoseconds; round them away")
    return joined


def _as_time(item: Any) -> Any:
    if hasattr(item, "to_numpy"):  # pandas' subclasses have nanoseconds.
        return item.to_numpy()
    if isinstance(item, dt.time):
        clock = dt.datetime.combine(dt.date.min, item, None) - dt.datetime.min
        return np.timedelta64(clock - (item.utcoffset() or dt.timedelta()))
    if isinstance(item, dt.datetime) and (offset := item.utcoffset()) is not None:
        return np.datetime64(item.replace(tzinfo=None)) - np.timedelta64(offset)
    if isinstance(item, dt.timedelta):
        return np.timedelta64(item)
    return np.datetime64(item) if isinstance(item, dt.date) else item


def split_seconds(times: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Whole seconds and their fractions, which unlike ticks are the same in every unit."""
    seconds = times.astype(f"{times.dtype.kind}8[s]")
    if np.datetime_data(times.dtype)[0] not in _BELOW_A_SECOND:
        return seconds.view(np.int64), np.zeros(len(times))
    return seconds.view(np.int64), (times - seconds) / np.timedelta64(1, "s")
