"""One time, as a message or a cell gives it, in epoch seconds."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import repeat
from numbers import Integral, Real
from operator import attrgetter, contains, sub
from typing import Any
from zoneinfo import ZoneInfo

# Years 1 to 9999, less a day at each end so that any zone can show them.
_EARLIEST, _LATEST = -62_135_510_400, 253_402_214_400
_UNITS = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)


def parse_time(value: object, zone: tzinfo = UTC) -> float:
    """Epoch seconds of a datetime, ISO 8601 text, or a count since the epoch.

    A count is seconds, milliseconds, microseconds or nanoseconds, told apart by its size.
    A time that names no zone is in `zone`. Anything else raises ValueError.
    """
    if (type(value) is float or type(value) is int) and 0 <= value < 1e11:  # the usual case
        return float(value)
    try:
        moment = _number_or_datetime(value) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
        elif type(moment).__name__ == "datetime64":  # numpy's, which this module does not load
            return parse_time(str(moment), zone)
        elif isinstance(moment, Real) and not isinstance(moment, bool):
            count = int(moment) if isinstance(moment, Integral) else float(moment)
            seconds = count / counts_per_second(count)
        else:
            seconds = math.nan
    except (ValueError, OverflowError):
        seconds = math.nan
    if not _EARLIEST <= seconds <= _LATEST:
        raise ValueError(
            f"{value!r:.60} is not a time: give ISO 8601, such as 2026-03-04T11:00:00Z, "
            "or seconds, milliseconds, microseconds or nanoseconds since 1970"
        )
    return seconds


def plain_times(cells: Sequence[Any], zone: tzinfo) -> Sequence[float] | None:
    """What `parse_time` gives for each, if they are all of one usual kind. Else None."""
    kinds = set(map(type, cells))
    with suppress(ValueError, TypeError, OverflowError):
        if kinds <= {float, int} and math.isfinite(sum(cells)):
            least, most = min(cells), max(cells)
            if least >= 0 and (unit := counts_per_second(least)) == counts_per_second(most):
                return cells if unit == 1 else _in_range([cell / unit for cell in cells])
        if kinds == {str} and all(map(contains, cells, repeat(":"))):
            cells, kinds = list(map(datetime.fromisoformat, cells)), {datetime}
        if kinds == {datetime}:
            epoch = datetime.fromtimestamp(0, UTC)
            if None in set(map(attrgetter("tzinfo"), cells)):
                cells = [cell if cell.tzinfo else cell.replace(tzinfo=zone) for cell in cells]
            return _in_range(list(map(timedelta.total_seconds, map(sub, cells, repeat(epoch)))))
    return None


def parse_duration(given: object, least: float, most: float, span: str) -> float:
    """Seconds, from a number of them, a timedelta, or text such as 5min. `span`: the limits."""
    given = given.total_seconds() if isinstance(given, timedelta) else given
    found = re.fullmatch(r"(\d*\.?\d+) ?([a-z]*)", str(given).strip().lower())
    seconds = float(found[1]) * _UNITS.get(found[2], 0) if found else 0
    if not least <= seconds <= most:
        raise ValueError(f"give a time from {span}, such as 10s, 5min or 1h, not {given!r:.60}")
    return seconds


def parse_zone(name: str) -> tzinfo:
    """The zone that a name (Europe/Oslo) or an offset (+01:00, GMT-5) stands for."""
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"{name!r} is not a time zone: give a name such as Europe/Oslo, "
            "or an offset such as +01:00"
        ) from None


def _in_range(seconds: list[float]) -> list[float] | None:
    return seconds if min(seconds) >= _EARLIEST and max(seconds) <= _LATEST else None


def _number_or_datetime(text: str) -> float | datetime:
    text = text.strip()
    if text.isdigit():
        return int(text)
    if ":" not in text and "-" not in text[1:] and "T" not in text:
        return float(text)
    return datetime.fromisoformat(text.upper().replace(" UTC", "Z"))


def counts_per_second(count: float) -> int:
    # 1e11 is the year 5138 in seconds and 1973 in milliseconds, so the units do not overlap.
    size = abs(count)
    return 1 if size < 1e11 else 10**3 if size < 1e14 else 10**6 if size < 1e17 else 10**9
