"""One time, as a message or a cell gives it, in epoch seconds."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from numbers import Integral, Real
from zoneinfo import ZoneInfo

# Years 1 to 9999, less a day at each end so that any zone can show them.
_EARLIEST, _LATEST = -62_135_510_400, 253_402_214_400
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
