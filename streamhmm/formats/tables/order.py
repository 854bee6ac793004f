"""Putting a file's readings in time order, where the clock itself may go back."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.tables.batch import Batch
from streamhmm.formats.tables.clock import Clock

_HOUR, _DAY = 3600, 86_400
_BATCH_ROWS = 4096


def in_order(batches: Iterable[Batch], clock: Clock) -> bool:
    """Whether each sensor's readings are in time order."""
    last: dict[str, float] = {}
    for batch in batches:
        for key, time in zip(batch.keys.tolist(), batch.times.tolist(), strict=True):
            if time < last.get(key, time) and not _clock_went_back(last[key], time, clock):
                return False
            if not math.isnan(time):
                last[key] = time
    return True


def sort(batches: Iterable[Batch], clock: Clock) -> Iterator[Batch]:
    """All readings in time order. One without a time stays behind the reading before it."""
    whole = Batch.join(list(batches))
    ranks, turns = np.empty(len(whole)), np.empty(len(whole))
    for positions in whole.rows_by_key().values():
        rows = np.array(positions)
        steps = np.diff(_filled(whole.times[rows]))
        if (steps < 0).sum() > (steps > 0).sum():  # newest first
            rows = rows[::-1]
        ranks[rows] = _ranks(_filled(whole.times[rows]), clock)
        turns[rows] = positions
    order = np.lexsort((turns, ranks))
    for start in range(0, len(order), _BATCH_ROWS):
        yield whole.take(order[start : start + _BATCH_ROWS], () if start else whole.bad)


def unfold(batches: Iterable[Batch], clock: Clock) -> Iterator[Batch]:
    """Move on the times that a wall clock shows again: on the next day, or in a repeated hour."""
    last: dict[str, float] = {}
    for batch in batches:
        if clock.dateless or (clock.local and clock.zone):
            for row, key in enumerate(batch.keys.tolist()):
                if not math.isnan(time := float(batch.times[row])):
                    batch.times[row] = last[key] = _unfolded(last.get(key), time, clock)
        yield batch


def _unfolded(before: float | None, time: float, clock: Clock) -> float:
    if before is None or time > before:
        return time
    if clock.dateless:
        return time + _DAY * max(0, math.ceil((before - time - _HOUR) / _DAY))
    wall = datetime.fromtimestamp(time, clock.zone)
    # An equal time is the second of the two only for readings on the hour.
    again = time < before or (wall.minute, wall.second) == (0, 0)
    return wall.replace(fold=1).timestamp() if again else time


def _filled(times: NDArray[np.float64]) -> NDArray[np.float64]:
    known = ~np.isnan(times)
    source = np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))
    return np.nan_to_num(times[source])


def _ranks(times: NDArray[np.float64], clock: Clock) -> NDArray[np.float64]:
    """Times to sort by, in which a repeated hour's second pass ties with its first one's end."""
    if clock.dateless:  # times of day cannot say which day they belong to
        return np.zeros(len(times))
    ranks = times.copy()
    backs = np.flatnonzero(np.diff(times) < 0)
    if len(backs) <= 2 + len(times) / 10:  # else the rows are shuffled
        for row in backs.tolist():
            if _clock_went_back(end := times[row], times[row + 1], clock):
                while (row := row + 1) < len(times) and end - _HOUR < times[row] <= end:
                    ranks[row] = end
    return ranks


def _clock_went_back(before: float, after: float, clock: Clock) -> bool:
    if clock.dateless:
        return before - after > _HOUR
    if not clock.local or before - after >= _HOUR:
        return False
    hours = {
        datetime.fromtimestamp(time, clock.zone or UTC).replace(minute=0, second=0, microsecond=0)
        for time in (before, after)
    }
    return len(hours) == 1 and _repeats(hours.pop().replace(tzinfo=None), clock.zone)


@cache
def _repeats(hour: datetime, zone: tzinfo | None) -> bool:
    """Whether clocks show this hour twice: in the zone if it is known, else anywhere."""
    if 4 < hour.hour < 22:
        return False
    return any(
        hour.replace(tzinfo=place, fold=1).timestamp() > hour.replace(tzinfo=place).timestamp()
        for place in ([zone] if zone else _all_zones())
    )


@cache
def _all_zones() -> list[tzinfo]:
    return [ZoneInfo(name) for name in available_timezones()]
