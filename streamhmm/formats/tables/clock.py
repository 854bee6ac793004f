"""A table's time column, as epoch seconds."""

import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo

import numpy as np

from streamhmm.formats.tables.cells import CellColumn, Spans
from streamhmm.formats.tables.dates import ORDERS, dates_by_order, take_apart
from streamhmm.formats.tables.names import seconds_in
from streamhmm.formats.tables.numbers import is_missing, may_be_grouped, read_number
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.split_times import joined, parts_given
from streamhmm.formats.tables.survey import Column, Kind
from streamhmm.formats.times import counts_per_second, parse_time, parse_zone
from streamhmm.kernels.runtime.layout import Array

_DAY = 86_400
_BETWEEN_PARTS = "\x1f"
_SERIAL_EPOCH = datetime(1899, 12, 30)  # spreadsheets count days from here
_ZONE_IN_NAME = re.compile(r"(?:GMT|UTC) ?[+-]\d\d?(?::?\d\d)?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:[0-2]\d(?:[0-5]\d){0,2})?")
_FIRST_DAYS = {"spreadsheet days": 0, "MATLAB's days": 693_960}  # the count on that day
# Counts from other starts: the seconds until 1970, and the ticks in a second.
_TICKS = {".NET ticks": (62_135_596_800, 1e7), "Windows file times": (11_644_473_600, 1e7)}
_NTP, _LABVIEW = "NTP's seconds from 1900", "LabVIEW's seconds from 1904"
_TICKS |= {_LABVIEW: (2_082_844_800, 1.0), _NTP: (2_208_988_800, 1.0)}
# Only the abbreviations that stand for one offset the world over.
_OFFSETS = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10}
_OFFSETS |= {"AEDT": 11, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


class AmbiguousDate(Exception):
    """Not one bad row: no later row could be trusted either."""


class TimeReader:
    """Reads the cells of one time column, or of several that each hold a part."""

    def __init__(self, columns: Sequence[Column], options: TableOptions, decimal: str | None):
        first = columns[0]
        in_name = _ZONE_IN_NAME.search(" ".join(column.name for column in columns))
        self.zone = options.timezone or (parse_zone(in_name[0]) if in_name else None)
        self.local = False  # whether a time without a zone of its own was read
        parts = parts_given(columns) if len(columns) > 1 else []
        self._parts = parts if set(parts) - {"date", "clock"} else []  # else spaces join them
        self._counted = len(columns) == 1 and first.kind in (Kind.NUMBER, Kind.MISSING)
        self._counted |= "count" in parts
        self.dateless = all(column.kind == Kind.CLOCK for column in columns)
        if self._parts:
            self.dateless = {"moment", "date", "year", "count"}.isdisjoint(parts)
        self._decimal = decimal
        self._compact, self._scale = _is_compact(first), seconds_in(first.name)
        self._ticks, *self._rivals = _likely_ticks(first, options.epoch) or [""]
        serials = (name for name, start in _FIRST_DAYS.items() if _is_serial(first, start))
        self._serial = "" if self._parts else next(serials, "")
        dates = {text for column in columns for text in column.dates}
        self._orders = [options.date_order] if options.date_order else _likely_orders(dates)

    @property
    def choices(self) -> tuple[object, ...]:
        """All that decides which time a cell gives."""
        counting = (
            self._counted,
            self._compact,
            self._serial,
            self._ticks,
            self._decimal,
            self._parts,
        )
        return self.dateless, self._orders, counting

    def check_epoch(self, column: Column) -> None:
        if self._rivals:
            raise ValueError(
                f"the column {column.name!r} may hold {_LABVIEW} or {_NTP}: "
                "give --epoch 1904 or --epoch 1900"
            )

    def describe(self) -> str:
        """What was assumed, once the column has been read."""
        notes = [*filter(None, (self._serial, self._ticks))]
        if len(self._orders) == 1:
            notes.append({"d": "day", "m": "month", "y": "year"}[self._orders[0][0]] + " first")
        if self.local:
            notes.append(f"taken as {self.zone or UTC}")
        return ", ".join(notes)

    def cells(self, columns: Sequence[CellColumn]) -> list[str]:
        """Each row's cells as the one text that `read` takes."""
        rows = zip(*(cells.texts() for cells in columns), strict=True)
        return list(map((_BETWEEN_PARTS if self._parts else " ").join, rows))

    def roughly(self, columns: Sequence[CellColumn]) -> Array:
        """For comparing: NaN for what is no time, and a guess where dates are ambiguous."""
        self._orders = self._orders[:1]
        return self.read_all(columns, ignored=(ValueError, OverflowError))

    def read_all(
        self, columns: Sequence[CellColumn], ignored: tuple[type[Exception], ...] = ()
    ) -> Array:
        times = self.read_plain(columns)
        rows = np.flatnonzero(np.isnan(times))
        cells = self.cells([each.take(rows) for each in columns])
        known = dict.fromkeys(cells, math.nan)
        for cell in known:
            with suppress(*ignored):
                known[cell] = self.read(cell)
        times[rows] = list(map(known.__getitem__, cells))
        return times

    def read_plain(self, columns: Sequence[CellColumn]) -> Array:
        """The times of many rows at once, and NaN for those that `read` must take."""
        if self._parts or len(columns) > 2 or not isinstance(columns[-1], Spans):
            return np.full(len(columns[0]), np.nan)
        if self._counted:
            return self._plain_counts(columns[0])
        (texts, codes), micros = columns[-1].hours
        if len(columns) == 2:
            days, own = columns[0].coded
            pairs, codes = np.unique(own * len(texts) + codes, return_inverse=True)
            texts = [f"{days[n // len(texts)]} {texts[n % len(texts)]}" for n in pairs.tolist()]
        if 3 * len(texts) > len(codes) or micros.max(initial=-1) < 0:
            return np.full(len(codes), np.nan)
        hours = np.array(list(map(self._hour, texts)))
        return np.where(micros < 0, np.nan, (hours[codes] * 1e6 + micros) / 1e6)

    def _hour(self, cell: str) -> float:
        """When an hour starts, if no change of clocks falls in it and floats hold its times."""
        with suppress(ValueError, OverflowError, AmbiguousDate):
            start, end = self.read(cell), self.read(cell.replace(":00:00", ":59:59", 1))
            if end - start == 3599 and abs(start) < 9e9:
                return start
        return math.nan

    def _plain_counts(self, cells: CellColumn) -> Array:
        counts, forms = cells.decimals
        if self._compact or self._serial or self._ticks:
            return np.full(len(cells), np.nan)
        seconds = np.where((counts >= 1e12) & (self._scale < 1), counts, counts * self._scale)
        seconds[may_be_grouped(forms, self._decimal) | (counts < 0)] = np.nan
        low, high = np.fmin.reduce(seconds, initial=np.inf), np.fmax.reduce(seconds, initial=0)
        unit = counts_per_second(high)
        fits = counts_per_second(low) == unit and high / unit < 1e11
        return seconds / unit if fits else np.full(len(cells), np.nan)

    def read(self, cell: str) -> float:
        """Epoch seconds, or NaN for an empty cell."""
        if not self._parts:
            return self._read_whole(cell)
        cells = cell.split(_BETWEEN_PARTS)
        if any(map(is_missing, cells)):
            return math.nan
        try:
            written, seconds = joined(dict(zip(self._parts, cells, strict=True)))
        except ValueError:
            raise ValueError(f"{' '.join(cells)!r:.60} is not a time") from None
        return self._read_whole(written) + seconds

    def _read_whole(self, cell: str) -> float:
        if is_missing(cell):
            return math.nan
        cell = cell.strip()
        if cell[4:5] == "-" or cell[8:9] == "T":
            with suppress(ValueError):
                return self._seconds(datetime.fromisoformat(cell))
        if cell.startswith("/Date(") and (count := re.search(r"\d+", cell)):  # .NET's JSON
            return parse_time(int(count[0]) / 1000)
        if self._compact and _COMPACT.fullmatch(digits := cell.partition(" ")[0]):
            cell = f"{digits[:4]}-{digits[4:6]}-{digits[6:8]} {cell[len(digits) :]}"
            cell += f"{digits[8:10]}:{digits[10:12] or '00'}:{digits[12:] or '00'}" * (
                len(digits) > 8
            )
        if ":" not in cell and not dates_by_order(cell[:60]):
            with suppress(ValueError):
                return self._from_count(cell)
        written = take_apart(cell)
        if written is None or not (written.dates or self.dateless):
            raise ValueError(f"{cell!r:.60} is not a time")
        day = self._date(written.dates, cell) if written.dates else date(1970, 1, 1)
        moment = datetime(day.year, day.month, day.day, tzinfo=self._own_zone(written.zone))
        return self._seconds(moment + timedelta(seconds=written.seconds or 0))

    def _seconds(self, moment: datetime) -> float:
        self.local |= moment.tzinfo is None
        return parse_time(moment, self.zone or UTC)

    def _from_count(self, cell: str) -> float:
        count = float(cell) if cell.isdecimal() else read_number(cell, self._decimal)
        if self._ticks:
            start, rate = _TICKS[self._ticks]
            return parse_time((count - start * rate) / rate)
        if self._serial and 0 < count < 1e6:
            start = _FIRST_DAYS[self._serial]
            seconds = round((count - start) * _DAY, 3 if start else 1)  # spreadsheets keep less
            return self._seconds(_SERIAL_EPOCH + timedelta(seconds=seconds))
        if count < 1e9 and not self._counted:
            raise ValueError("a small number among dates")
        return parse_time(count if abs(count) >= 1e12 and self._scale < 1 else count * self._scale)

    def _date(self, dates: dict[str, date], cell: str) -> date:
        orders = [order for order in self._orders if order in dates]
        if not orders:
            raise ValueError(f"{cell!r:.60} is no date in the order {self._orders[0]}")
        if len({dates[order] for order in orders}) > 1:
            choices = " or ".join(f"--date-order {order} ({dates[order]})" for order in orders)
            raise AmbiguousDate(f"day and month cannot be told apart in {cell!r}: give {choices}")
        return dates[orders[0]]

    def _own_zone(self, name: str | None) -> tzinfo | None:
        if name is None:
            return None
        if name in _OFFSETS:
            return parse_zone(f"{_OFFSETS[name]:+}")
        if name.isalpha() and name not in ("Z", "UTC", "GMT"):
            if self.zone is None:
                raise ValueError(f"{name} can mean several zones: give one with --timezone")
            return None
        return parse_zone(name)


def _is_compact(column: Column) -> bool:
    """As 20260304 is. The hour 2026030411 could be epoch seconds too, but those are yet to come."""
    ends = [f"{end:.0f}" for end in (column.low, column.high)]
    return all(map(_COMPACT.fullmatch, ends)) and not 1e9 < column.low < time.time() + 366 * _DAY


def _likely_ticks(column: Column, epoch: str | None) -> list[str]:
    """1900 and 1904 are so near that only a name, or a time yet to come, tells them apart."""
    if epoch and column.kind == Kind.NUMBER:
        return [name for name in _TICKS if name.endswith(epoch)]
    found = [name for name in _TICKS if _are_ticks(column, *_TICKS[name])]
    if found != [_LABVIEW, _NTP]:
        return found
    if named := re.search(
        r"((?<![a-z])ntp|1900)|lab ?view|x_value|1904", column.name, re.IGNORECASE
    ):
        return [_NTP if named[1] else _LABVIEW]
    return [_NTP] if column.high - _TICKS[_LABVIEW][0] > time.time() + 366 * _DAY else found


def _are_ticks(column: Column, start: int, rate: float) -> bool:
    """Of the years 2001 to 2096. Counted from 1970 they would be before 1992 or after 2066."""
    fits = 1e9 <= column.low / rate - start <= column.high / rate - start < 4e9
    return fits and (rate > 1 or seconds_in(column.name) == 1)


def _is_serial(column: Column, start: int) -> bool:
    """Whether the numbers are days of the years 1982 to 2091, rather than seconds."""
    if not 30_000 <= column.low - start <= column.high - start <= 70_000:
        return False
    # Readings by the second would span more of these units than there are rows.
    dense = not column.whole and column.high - column.low < max(1, column.filled / 20)
    # Endless decimals that come out as whole seconds are fractions of a day.
    ends = column.low, column.high
    exact = all(abs(end * _DAY - round(end * _DAY)) < 0.005 for end in ends)
    fractions = exact and any(round(end, 4) != end for end in ends)
    in_seconds = re.search(r"[\W_](m?s|sec)\b|seconds", column.name, re.IGNORECASE)
    return not in_seconds and (dense or fractions or "date" in column.name.lower())


def _likely_orders(texts: set[str]) -> list[str]:
    """The orders of day, month and year that explain the most dates."""
    readings = [dates_by_order(text) for text in texts]
    dates = {order: [own[order] for own in readings if order in own] for order in ORDERS}
    most = max(map(len, dates.values()))
    orders = [order for order in ORDERS if len(dates[order]) == most]
    if not most or all(re.match(r"\d{4}", text) for text in texts):
        return orders
    if "ymd" in orders and len(orders) > 1:
        # With two-digit years, the wrong end for the year turns days into years.
        span = {order: max(dates[order]) - min(dates[order]) for order in orders}
        if span.pop("ymd") < min(span.values()):
            return ["ymd"]
        orders.remove("ymd")
    dotted = all("." in text for text in texts)  # no country writes month.day.year
    return ["dmy"] if dotted and "dmy" in orders else orders
