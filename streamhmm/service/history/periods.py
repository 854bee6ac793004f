"""Days and shifts, by the clock on the wall, which a change of the clocks moves."""

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from itertools import count

from streamhmm.formats.times import parse_duration

MOST_PERIODS = 100_000
_NAMED = {"hour": "1h", "day": "00:00"}
_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_HOUR, _DAY = 3600, timedelta(days=1)


def edges_of(by: str, since: float, until: float, zone: tzinfo, *, anchored: bool) -> list[float]:
    """From the last at or before `since`, to the first at or after `until`.

    Periods of a given length count from `since` if `anchored`, and else from the midnight before.
    """
    edges: list[float] = []
    try:
        for edge in _edges(by.strip().lower(), since, zone, anchored):
            if edge <= since:
                edges = [edge]
            elif edge > edges[-1]:
                edges.append(edge)
            if len(edges) > 1 and edge >= until:
                break
            if len(edges) > MOST_PERIODS:
                raise ValueError(
                    f"that is over {MOST_PERIODS:,} periods: give longer ones, or a shorter span"
                )
    except OverflowError:
        raise ValueError("the span reaches past the calendar: give a shorter one") from None
    return edges


def _edges(by: str, since: float, zone: tzinfo, anchored: bool) -> Iterator[float]:
    by, start = _NAMED.get(by, by), datetime.fromtimestamp(since, zone)
    midnight = datetime.combine(start.date(), time(), zone)
    if by == "month":
        months = (divmod(12 * start.year + start.month - 1 + n, 12) for n in count())
        return (datetime(year, month + 1, 1, tzinfo=zone).timestamp() for year, month in months)
    if by == "week":
        return _every(midnight - start.weekday() * _DAY, 7 * _DAY.total_seconds())
    if all(clocks := [_CLOCK.fullmatch(each.strip()) for each in by.split(",")]):
        changes = sorted(timedelta(hours=int(c[1]), minutes=int(c[2])) for c in clocks if c)
        return ((midnight + day * _DAY + at).timestamp() for day in count(-1) for at in changes)
    try:
        length = parse_duration(by, 1, 3660 * _DAY.total_seconds(), "")
    except ValueError:
        raise ValueError(
            "give a length such as 8h, or day, week or month, or the times at which shifts begin, "
            f"such as 06:00,14:00,22:00, not {by!r:.60}"
        ) from None
    return _every(start if anchored else midnight, length, since if anchored else None)


def _every(start: datetime, length: float, exactly: float | None = None) -> Iterator[float]:
    """An hour that comes twice is two periods, so up to an hour they count the time that passes."""
    yield (first := start.timestamp() if exactly is None else exactly)
    for n in count(1):
        later = n * length
        yield first + later if length <= _HOUR else (start + timedelta(0, later)).timestamp()
