"""Putting a file's readings in time order, where the clock itself may go back or be wrong."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.tables.batch import Batch
from streamhmm.formats.tables.clock import TimeReader
from streamhmm.kernels.runtime.layout import Array, IntArray

_HOUR, _DAY, _YEAR = 3600, 86_400, 365 * 86_400
_Y2K = 946_684_800
_BATCH_ROWS = 16_384


class LastTimes:
    """Each sensor's last time, from batch to batch."""

    def __init__(self) -> None:
        self.times: dict[str, float] = {}

    def steps(self, batch: Batch) -> tuple[Array, Array]:
        """The batch's times, sensor by sensor: the one before each, or NaN, and each itself."""
        owners, times = batch.owners, batch.times
        if (absent := np.isnan(times)).any():
            owners, times = owners[~absent], times[~absent]
        if len(batch.sensors) > 1:
            narrow = owners.astype(np.min_scalar_type(len(batch.sensors)))  # sorts in linear time
            order = np.argsort(narrow, kind="stable")
            owners, times = owners[order], times[order]
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        keys = [batch.sensors[owner] for owner in owners[firsts].tolist()]
        before = np.roll(times, 1)
        lasts = np.roll(before[firsts], -1).tolist()
        before[firsts] = [self.times.get(key, math.nan) for key in keys]
        self.times.update(zip(keys, lasts, strict=True))
        return before, times

    def go_on(self, batch: Batch, clock: TimeReader) -> bool:
        """Whether each sensor's readings follow on in time order."""
        before, after = self.steps(batch)
        back = after < before
        pairs = zip(before[back].tolist(), after[back].tolist(), strict=True)
        return all(_clock_went_back(*pair, clock) for pair in pairs)


def time_order(batches: Iterable[Batch], clock: TimeReader) -> IntArray | None:
    """The readings' positions in time order, or None if no sensor's would change places.

    One without a time, or with a wrong clock, stays behind the reading before it.
    """
    whole = Batch.join([replace(b, values=b.values[:, :0].copy(), bad=()) for b in batches])
    ranks, turns, moved = np.empty(len(whole)), np.empty(len(whole)), False
    for positions in whole.rows_by_key().values():
        times = whole.times[positions]
        times[_wrongly_dated(times)] = np.nan
        times[_strayed(times)] = np.nan
        steps = np.diff(_filled(times))
        way = -1 if (steps < 0).sum() > (steps > 0).sum() else 1  # -1 is newest first
        ranks[positions[::way]] = own = _ranks(_filled(times[::way]), clock)
        turns[positions[::way]] = positions
        moved = moved or way < 0 or bool((np.diff(own) < 0).any())
    return np.lexsort((turns, ranks)) if moved else None


def arrange(batches: Iterable[Batch], order: IntArray) -> Iterator[Batch]:
    whole = Batch.join(list(batches))
    for start in range(0, len(order), _BATCH_ROWS):
        yield whole.take(order[start : start + _BATCH_ROWS], () if start else whole.bad)


def unfold(batches: Iterable[Batch], clock: TimeReader) -> Iterator[Batch]:
    """Move on the times that a wall clock shows again: on the next day, or in a repeated hour."""
    last = LastTimes()
    for batch in batches:
        if clock.dateless or (clock.local and clock.zone):
            known = {key: last.times[key] for key in batch.sensors if key in last.times}
            if np.greater_equal(*last.steps(batch)).any():
                times = batch.times.tolist()
                for row, key in enumerate(batch.keys.tolist()):
                    if not math.isnan(times[row]):
                        times[row] = known[key] = _unfolded(known.get(key), times[row], clock)
                batch.times[:] = times
                last.times.update(known)
        yield batch


def _wrongly_dated(times: Array) -> NDArray[np.bool_]:
    """Marks the short runs of one sensor's rows that lie far outside the span of the others.

    Far is over a day, over a hundred usual steps, and over that span or a year. Short is up to
    ten rows, or a tenth of all.
    """
    wrong = np.zeros(len(times), bool)
    known = np.flatnonzero(~np.isnan(times))
    if len(known) < 3 or np.ptp(times := times[known]) <= _DAY:
        return wrong
    ordered = np.sort(times)
    gaps = np.diff(ordered)
    steps = np.sort(gaps[gaps > 0])
    far = max(_DAY, 100 * steps[(len(steps) - 1) // 2] * (len(steps) > 1))
    eras = np.searchsorted(ordered[1:][gaps > far], times, side="right")
    runs = np.cumsum(np.diff(eras, prepend=-1) != 0)
    long = np.bincount(runs)[runs] > max(10, len(times) / 10)
    # An era that ends in 1970 or 2000, ten years before the next, is an unset clock's.
    ends, leaps = ordered[:-1][gaps > far], gaps[gaps > far]
    unset = (np.minimum(abs(ends), abs(ends - _Y2K)) < _YEAR) & (leaps >= 10 * _YEAR)
    is_set = np.append(~unset, True)[eras]
    believed = times[is_set & (long | (eras == np.bincount(eras[is_set]).argmax()))]
    margin = max(far, min(np.ptp(believed), _YEAR))
    wrong[known] = (times < believed.min() - margin) | (times > believed.max() + margin)
    return wrong


def _strayed(times: Array) -> NDArray[np.bool_]:
    """Marks rows that interrupt an orderly stretch with a time at which the sensor was silent.

    A row that is only late has others within a hundred usual steps of its time.
    """
    strayed, known = np.zeros(len(times), bool), np.flatnonzero(~np.isnan(times))
    moves = np.diff(times := times[known])
    if not 0 < min((moves < 0).sum(), (moves > 0).sum()) <= 2 + len(times) / 10:
        return strayed  # in order, or shuffled
    gaps = np.diff(ordered := np.sort(times))
    far = max(10.0, 100 * float(np.median(gaps[gaps > 0])))
    stretches = np.searchsorted(ordered[1:][gaps > far], times, side="right")
    lonely = np.bincount(stretches)[stretches] <= 10
    around = np.concatenate([[-1], stretches[~lonely], [-2]])
    before = np.cumsum(~lonely)
    strayed[known] = lonely & (around[before] == around[before + 1])
    return strayed


def _unfolded(before: float | None, time: float, clock: TimeReader) -> float:
    if before is None or time > before:
        return time
    if clock.dateless:
        return time + _DAY * max(0, math.ceil((before - time - _HOUR) / _DAY))
    wall = datetime.fromtimestamp(time, clock.zone)
    # An equal time is the second of the two only for readings on the hour.
    again = time < before or (wall.minute, wall.second) == (0, 0)
    return wall.replace(fold=1).timestamp() if again else time


def _filled(times: Array) -> Array:
    known = ~np.isnan(times)
    source = np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))
    return np.nan_to_num(times[source])


def _ranks(times: Array, clock: TimeReader) -> Array:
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


def _clock_went_back(before: float, after: float, clock: TimeReader) -> bool:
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
