"""A time that is split over columns, such as Year, Month, Day and Hour."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from streamhmm.formats.tables.names import TIME, is_like, spaced
from streamhmm.formats.tables.survey import Column, Kind

# Each part's names and range, in the order in which they are written.
_PARTS = {
    "year": ("year|yr|y|yy|yyyy|jahr|año|année|anno", 0, 2200),
    "month": ("month|mon|mo|mm|m|monat|mes|mois|mese", 1, 12),
    "day": ("day|dd|d|dy|tag|día|dia|jour|giorno", 1, 31),
    "day of year": ("doy|day of year|dayofyear|julian day|jday|yday|day", 1, 366),
    "hour": ("hour|hours|hr|hh|h|stunde|hora|heure|ora", 0, 24),
    "minute": ("minute|minutes|min|mi|mn|mm|m|minuto", 0, 59),
    "second": ("second|seconds|sec|ss|s|sekunde|segundo|seconde", 0, 61),
    "millisecond": ("millisecond|milliseconds|millis|millitm|msec|ms", 0, 999),
    "microsecond": ("(.*(stamp|time|ts|tv) )?(microseconds?|micros|usecs?)|us", 0, 10**6 - 1),
    "nanosecond": ("(.*(stamp|time|ts|tv) )?(nanoseconds?|nano(sec)?s?|nsecs?)|ns", 0, 10**9 - 1),
}
_FRACTIONS = {"millisecond": 1e3, "microsecond": 1e6, "nanosecond": 1e9}
_IN_ORDER = [part for part in _PARTS if part != "day of year"]
_WRITTEN = {Kind.MOMENT: "moment", Kind.DATE: "date", Kind.CLOCK: "clock"}
_DIGITS = re.compile("hhmm|hhmmss|hour ?minute")


def written_part(column: Column) -> str | None:
    """What a column holds by itself: a moment, a date or a clock."""
    packed = column.whole and 19_000_101 <= column.low <= column.high <= 21_001_231
    return "date" if packed and is_like(column.name, TIME) else _WRITTEN.get(column.kind)


def numbered_parts(columns: Mapping[int, Column]) -> dict[str, int]:
    """The columns of numbers that have a part's name and range, or with no names its place."""
    numbers = {index: column for index, column in columns.items() if column.kind == Kind.NUMBER}
    found: dict[str, int] = {}
    for index, column in numbers.items():
        for part, (names, _, _) in _PARTS.items():
            taken = part in found or (
                part == "month" and "hour" in found and not spaced(column.name).strip("m")
            )
            if not taken and re.fullmatch(names, spaced(column.name)) and _fits(column, part):
                found[part] = index
                break
        else:
            timely = is_like(column.name, TIME) or is_like(column.name, _DIGITS)
            if timely and column.whole and column.low >= 0 and 100 <= column.high <= 240_000:
                found.setdefault("hhmm" if column.high <= 2400 else "hhmmss", index)
    years = [index for index, each in numbers.items() if each.name.isdecimal() and each.low > 1970]
    if years and not found:
        for index, part in enumerate(_IN_ORDER[:6], years[0]):
            if index not in numbers or not _fits(numbers[index], part):
                break
            found[part] = index
    return found


def completed(start: Mapping[str, int], numbered: Mapping[str, int]) -> dict[str, int]:
    """Some parts, with all the finer ones that follow on from them."""
    parts = dict(start)
    if parts.keys().isdisjoint(("moment", "clock", "count")):
        for part in ("hour", "minute", "second"):
            if part not in numbered:
                break
            parts[part] = numbered[part]
        if "hour" not in parts and start:
            parts |= {part: numbered[part] for part in ("hhmm", "hhmmss") if part in numbered}
        if "hhmm" in parts and "second" in numbered:
            parts["second"] = numbered["second"]
    if parts.keys() & {"moment", "clock", "count", "second", "hhmmss"}:
        finer = [part for part in _FRACTIONS if part in numbered]
        parts |= {
            part: numbered[part] for part in finer[:1] if numbered[part] not in parts.values()
        }
    return parts


def parts_given(columns: Sequence[Column]) -> list[str]:
    """What each of some columns that make a time is. Those with no telling name go in order."""
    named = {index: part for part, index in numbered_parts(dict(enumerate(columns))).items()}
    if len(columns) == 2 and not written_part(columns[0]) and named.get(1) in _FRACTIONS:
        return ["count", named[1]]
    parts: list[str] = []
    for index, column in enumerate(columns):
        last = parts[-1] if parts else ""
        last = {"date": "day", "day of year": "day", "clock": "second"}.get(last, last)
        following = _IN_ORDER[_IN_ORDER.index(last) + 1 :] if last in _IN_ORDER else _IN_ORDER
        parts.append(written_part(column) or named.get(index) or [*following, "clock"][0])
    return parts


def joined(cells: Mapping[str, str]) -> tuple[str, float]:
    """A row's parts as one written time, and the seconds to add to it."""

    def whole(part: str) -> int:
        return int(float(cells.get(part, "0").replace(",", ".")))

    day = cells.get("moment") or cells.get("count") or cells.get("date", "")
    clock = cells.get("clock", "")
    if "year" in cells:
        year = whole("year") + (whole("year") < 100) * (1900 if whole("year") >= 69 else 2000)
        first = date(year, whole("month") or 1, whole("day") or 1)
        day = str(first + timedelta((whole("day of year") or 1) - 1))
    if cells.keys() & {"hour", "hhmm", "hhmmss"}:
        hours, rest = divmod(100 * whole("hhmm") + whole("hhmmss"), 10_000)
        minutes = rest // 100 + whole("minute")
        clock = f"{hours + whole('hour'):02}:{minutes:02}:{rest % 100:02}"
    seconds = float(cells.get("second", "0").replace(",", "."))
    return f"{day} {clock}", seconds + sum(whole(part) / n for part, n in _FRACTIONS.items())


def _fits(column: Column, part: str) -> bool:
    _, least, most = _PARTS[part]
    return least <= column.low <= column.high <= most and (column.whole or part == "second")
