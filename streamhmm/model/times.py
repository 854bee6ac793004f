"""Times as users give them, turned into epoch seconds and then into steps."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from streamhmm.kernels.inference.gaps import count_steps
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.readings import as_array, is_missing, to_number

_EPOCH, _SECOND = np.datetime64(0, "s"), np.timedelta64(1, "s")
_NAIVE_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)


def epoch_seconds(time: Any) -> float:
    """NaN for no time. Without a zone a datetime is UTC."""
    if type(time) is float and math.isfinite(time):
        return time
    if type(time) is datetime:
        return (time - (_UTC_EPOCH if time.tzinfo else _NAIVE_EPOCH)).total_seconds()
    if is_missing(time):
        return math.nan
    if isinstance(time, np.datetime64):
        return float((time - _EPOCH) / _SECOND)
    if isinstance(time, np.timedelta64):
        return float(time / _SECOND)
    if isinstance(time, timedelta):
        return time.total_seconds()
    if isinstance(time, Real) and not isinstance(time, bool):
        return to_number(time)
    try:
        if isinstance(time, str) and not time.isdecimal():
            return epoch_seconds(datetime.fromisoformat(time))
        if type(time) is date:
            return epoch_seconds(datetime(time.year, time.month, time.day))
        return epoch_seconds(datetime.combine(time.date(), time.timetz()))  # such as pandas's
    except (AttributeError, ValueError):
        raise ValueError(f"the time {repr(time)[:60]} is not epoch seconds or a datetime") from None


def all_epoch_seconds(times: Any, count: int) -> Array:
    if isinstance(times, str):
        raise ValueError(f"times is a name: give the column itself, such as frame[{times!r:.60}]")
    given = as_array(times)
    if given.shape != (count,):
        raise ValueError(f"times has shape {given.shape}, but there are {count} readings")
    if given.dtype.kind in "mM":
        return np.asarray((given - _EPOCH if given.dtype.kind == "M" else given) / _SECOND)
    if given.dtype.kind not in "fiu":
        return np.fromiter(map(epoch_seconds, given), np.float64, count)
    seconds = np.ascontiguousarray(given, dtype=np.float64)
    return np.where(np.isinf(seconds), math.nan, seconds) if np.isinf(seconds).any() else seconds


def pandas_index(X: Any) -> Any:
    """A pandas frame's or series' index, else None."""
    index = getattr(X, "index", None)
    return index if hasattr(index, "nlevels") else None


def index_levels(X: Any, of_times: bool) -> list[Any]:
    """The levels of such an index that hold times, or the others."""
    index = pandas_index(X)
    levels = [] if index is None else map(index.get_level_values, range(index.nlevels))
    return [level.to_series() for level in levels if (level.dtype.kind in "mM") == of_times]


def times_of(X: Any, times: Any) -> Any:
    """Those that are given, else those of a DatetimeIndex, else None."""
    if times is not None or pandas_index(X) is None:
        return times
    return next(iter(index_levels(X, of_times=True)), None)


def steps_of(seconds: Array, interval: float) -> Array:
    """The steps to each reading from the one before; 0 for the first."""
    steps = np.zeros(len(seconds))
    count_steps(steps, seconds, len(seconds), np.array([interval]))
    return steps
