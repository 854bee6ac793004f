"""Numbers and times as people write them."""

import math
from datetime import UTC, datetime

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def counted(count: float, noun: str) -> str:
    return f"{_rounded(count)} {noun}{'' if _rounded(count) == '1' else 's'}"


def share(part: float) -> str:
    """Rounding never makes it none or all."""
    nearest = min(part, 1 - part)
    if nearest <= 0:
        return f"{part:.0%}"
    if nearest < 1e-6:
        return "<0.0001%" if part < 0.5 else ">99.9999%"
    return f"{part:.{max(1, -2 - math.floor(math.log10(nearest)))}%}"


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= (2 * size if size > 60 else size):
            return f"{_rounded(seconds / size)} {unit}"
    return f"{_rounded(seconds * 1000)} ms"


def stay(steps: float, interval: float | None) -> str:
    if steps > 1e15:
        return "for ever"
    return duration(steps * interval) if interval else counted(steps, "step")


def moment(x: float, unit: str) -> str:
    if unit == "date":
        return f"{datetime.fromtimestamp(x, UTC):%Y-%m-%d %H:%M:%S}"
    return f"{x:,.9g} s" if unit == "seconds" else f"reading {x:,.0f}"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
