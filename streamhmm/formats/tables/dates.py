"""Dates and times of day as people write them."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_CLOCK = re.compile(
    r"(?<![\d+])(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?(?i:([ap])\.?m\b\.?))?"
    r" ?((?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|[A-Z]{1,5}\b)?"
)
NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})(?![\d:])")
_DATE_FILLER = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|t\b)|\bat\b"
)


class Written(NamedTuple):
    """A time taken apart."""

    dates: dict[str, date]  # by each order of day, month and year that fits; empty if no date
    seconds: float | None  # since midnight
    zone: str | None


def take_apart(cell: str) -> Written | None:
    """The date and the time of day in a cell, or None if it holds anything else."""
    if len(cell) > 60:
        return None
    clock = _CLOCK.search(cell := " ".join(cell.split()))
    if clock is None:
        return Written(dates, None, None) if (dates := dates_by_order(cell)) else None
    rest = f"{cell[: clock.start()]} {cell[clock.end() :]}".strip()
    dates = dates_by_order(rest)
    hours, minutes, seconds, half, zone = clock.groups()
    if rest and not (dates and int(hours) <= 24):
        return None
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    second = float(seconds[:9].replace(",", ".")) if seconds else 0.0
    return Written(dates, 3600 * hour + 60 * int(minutes) + second, zone)


@lru_cache(maxsize=4096)
def dates_by_order(text: str) -> dict[str, date]:
    """The date under each order that fits. One that can be read only one way fits them all."""
    text = _DATE_FILLER.sub("", text.lower()).strip(" ,._-")
    if numeric := NUMERIC_DATE.fullmatch(text):
        first, _, second, third = numeric.groups()
        if len(first) == 4:
            return _dates(dict.fromkeys(ORDERS, (first, second, third)))
        orders = (third, second, first), (third, first, second), (first, second, third)
        return _dates(dict(zip(ORDERS, orders, strict=True)))
    words, numbers = re.findall(r"[^\W\d]+", text), re.findall(r"\d+", text)
    if len(words) == 1 and words[0][:3] in _MONTHS and len(numbers) == 2:
        day, year = sorted(numbers, key=len)
        return _dates(dict.fromkeys(ORDERS, (year, str(_MONTHS.index(words[0][:3]) + 1), day)))
    return {}


def _dates(parts_by_order: dict[str, tuple[str, str, str]]) -> dict[str, date]:
    dates = {}
    for order, (year, month, day) in parts_by_order.items():
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000
            with suppress(ValueError):
                dates[order] = date(century + int(year), int(month), int(day))
    return dates
