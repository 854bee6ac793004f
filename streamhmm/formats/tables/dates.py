"""Dates and times of day as people write them."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

ORDERS = ("dmy", "mdy", "ymd")
# How each month's name starts, in English and the languages of western Europe.
_MONTHS = [
    re.compile(start)
    for start in (
        *(
            "jan|jän|ene|gen",
            "feb|f[eé]v",
            "m[aä]r|mrz|mrt",
            "a[pvb]r",
            "ma[yigj]|mei",
            "jun|juin|giu",
        ),
        *("jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[ckut]t", "nov", "d[eéi]c|dez|des"),
    )
]
# Other spellings, and what each is rewritten as.
_SPELLINGS = {
    r"^\[(.*)\]$|^(?:DT|DATE_AND_TIME|TOD)#(.*)|^(.*\S) ?\[[A-Za-z_/]+\]$": r"\1\2\3",
    r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[-_ T](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": r"\1-\2-\3 ",
    r"^(\d{4})[_:](\d\d)[_:](\d\d)(?=[-_ T])": r"\1-\2-\3",
    r"^([\d./-]{8,10})[-_ T](\d\d?)[-._h](\d\d)[-._m](\d\d)s?": r"\1 \2:\3:\4",
    r"^([\d./-]{8,10}) (\d\d?)[.h](\d\d)$": r"\1 \2:\3",
    r"^(\d\d?/[A-Za-z]{3}/\d{4}):": r"\1 ",
    r"(?<![\d:])(\d\d?:\d\d:\d\d):(\d{3})$": r"\1.\2",
    r" Uhr$| \([A-Za-z ]+\)$": "",
}
_ELAPSED = re.compile(r"(\d{1,4}) days?,? (.*)")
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
    if len(cell) > 70 or not any(map(str.isdigit, cell)):
        return None
    if written := _take_apart(cell := " ".join(cell.split())):
        return written
    if (days := _ELAPSED.fullmatch(cell)) and (clock := _take_apart(days[2])) and not clock.dates:
        return clock._replace(seconds=86_400 * int(days[1]) + (clock.seconds or 0))
    respelt = cell
    for spelling, usual in _SPELLINGS.items():
        respelt = re.sub(spelling, usual, respelt)
    return _take_apart(respelt) if respelt != cell else None


def _take_apart(cell: str) -> Written | None:
    clock = _CLOCK.search(cell)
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
    months = [n for n, start in enumerate(_MONTHS, 1) if len(words) == 1 and start.match(words[0])]
    if months and len(numbers) == 2:
        day, year = sorted(numbers, key=len)
        return _dates(dict.fromkeys(ORDERS, (year, str(months[0]), day)))
    return {}


def _dates(parts_by_order: dict[str, tuple[str, str, str]]) -> dict[str, date]:
    dates = {}
    for order, (year, month, day) in parts_by_order.items():
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000
            with suppress(ValueError):
                dates[order] = date(century + int(year), int(month), int(day))
    return dates
