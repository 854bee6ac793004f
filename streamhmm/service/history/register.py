"""Whose rows the history holds, and how each sensor stands.

A series is one sensor under one set of states and channels. Rows name their series by number, so
naming a route or a state anew changes the register alone.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from math import inf, nan
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.recorder.trace import Labels
from streamhmm.kernels.history import under_way
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.state.packing import DamageError, pack, unpack

_PAGE = 256  # series
_MANY = 2  # keys; a sensor with no model has a recorder to itself

# A series' standing. FIRST and NEWEST span its rows, where one with no time counts as of when it
# was WRITTEN. What came before KEPT_FROM has been cut. After the stay under way come the seconds
# and the starts of each state in turn, over all the episodes that it has ever had.
FIRST, NEWEST, DATED, WRITTEN, KEPT_FROM, CUT_BY_SIZE, STAY = range(7)
COUNTERS = STAY + under_way.WIDTH
_BLANK = [nan, nan, 0, nan, -inf, 0, -1, *[nan] * (under_way.WIDTH - 1)]


class StoredSeries(msgspec.Struct, array_like=True, gc=False):
    route: str
    key: str
    labels: Labels
    status: Literal["current", "forgotten", "former"] = "current"  # a sensor's last is not former
    names: dict[str, str] = {}  # that people have given to its states


_PAGES = msgspec.msgpack.Decoder(list[StoredSeries | None])


def stored_series(database: sqlite3.Connection) -> list[StoredSeries | None]:
    """With None for a number that is free."""
    pages = database.execute("SELECT content FROM history_series ORDER BY page")
    return [each for (page,) in pages for each in _PAGES.decode(unpack(page))]


def stored_standings(database: sqlite3.Connection, count: int) -> Array:
    pages = database.execute("SELECT content FROM history_standings ORDER BY page")
    parts = [unpack(page) for (page,) in pages]
    if sum(map(len, parts)) != count:
        raise DamageError("a part of its history cannot be found")
    standings = blank(count, max((part.shape[1] for part in parts), default=COUNTERS))
    for page, part in enumerate(parts):
        standings[page * _PAGE :][: len(part), : part.shape[1]] = part
    return standings


class Register:
    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self.series = stored_series(database) if database else []
        count = len(self.series)
        self._standings = stored_standings(database, count) if database else blank(0, COUNTERS)
        self._lasts: IntArray | None = None
        self._free = [number for number, each in enumerate(self.series) if not each]
        self._last: dict[tuple[str, str], int] = {}  # each sensor's series
        self._members: dict[tuple[str, Labels], dict[str, int]] = {}  # the current ones, by key
        self._new_names, self._new_standings = set[int](), set[int]()  # pages
        self._index()

    @property
    def standings(self) -> Array:
        return self._standings[: len(self.series)]

    @property
    def changed(self) -> bool:
        return bool(self._new_names or self._new_standings)

    @property
    def has_new_names(self) -> bool:
        return bool(self._new_names)

    def numbers(self, route: str, labels: Labels, keys: Sequence[str]) -> IntArray:
        """Each sensor's series under these labels, which is its current one from now on."""
        try:
            return np.fromiter(map(self._members[route, labels].__getitem__, keys), np.int64)
        except KeyError:
            members = self._members.setdefault((route, labels), {})
            for key in dict.fromkeys(keys):
                if key not in members:
                    members[key] = self._enrol(StoredSeries(route, key, labels))
            return self.numbers(route, labels, keys)

    def numbers_at(
        self, route: str, labels: Labels, keys: NDArray[Any], positions: IntArray
    ) -> IntArray:
        """The same for a recorder's keys, which stay in their places, with no look-up a reading."""
        if len(keys) < _MANY:
            return self.numbers(route, labels, keys[positions].tolist())
        if route not in self._placed or self._placed[route][0] is not keys:
            self._placed[route] = keys, np.full(len(keys), -1)
        known = self._placed[route][1]
        if len(new := positions[known[positions] < 0]):
            known[new] = self.numbers(route, labels, keys[new].tolist())
        return known[positions]

    def last(self, route: str, key: str) -> int | None:
        return self._last.get((route, key))

    def last_of(self) -> IntArray:
        """By series, its sensor's last one."""
        if self._lasts is not None and not self._new_names:
            return self._lasts
        lasts = (self._last[s.route, s.key] if s else n for n, s in enumerate(self.series))
        self._lasts = np.fromiter(lasts, np.int64)
        return self._lasts

    def touch(self, numbers: IntArray) -> None:
        """Their standings have changed."""
        self._new_standings.update(np.flatnonzero(np.bincount(numbers // _PAGE)).tolist())

    def forget(self, route: str, key: str) -> None:
        if (number := self._last.get((route, key))) is not None:
            self._retire(number, "forgotten")

    def name_states(self, route: str, key: str, names: dict[str, str]) -> None:
        number = self._last.get((route, key))
        if number is not None and (series := self.series[number]) and series.names != names:
            series.names = names
            self._new_names.add(number // _PAGE)

    def rename_states(self, route: str, names: Mapping[str, str]) -> None:
        def rename(series: StoredSeries) -> None:
            states = tuple(names.get(state, state) for state in series.labels.states)
            series.labels = series.labels._replace(states=states)

        self._change(route, rename)

    def rename_route(self, old: str, new: str) -> None:
        for (route, key), number in self._last.items():
            if route == new and (old, key) in self._last:
                self._retire(number, "former")
        self._change(old, lambda series: setattr(series, "route", new))

    def release(self, numbers: list[int]) -> None:
        """Free the series of forgotten sensors that have no rows left."""
        for number in numbers:
            self.series[number], self._standings[number] = None, blank(1, self._width)
            self._new_names.add(number // _PAGE)
        self._free += numbers
        self._index()

    def save(self, database: sqlite3.Connection, standings: Array) -> None:
        for page in self._new_names:
            content = pack(msgspec.msgpack.encode(self.series[page * _PAGE :][:_PAGE]))
            database.execute("REPLACE INTO history_series VALUES (?, ?)", [page, content])
        for page in self._new_names | self._new_standings:
            content = pack(standings[page * _PAGE :][:_PAGE])
            database.execute("REPLACE INTO history_standings VALUES (?, ?)", [page, content])

    def saved(self) -> None:
        self._new_names, self._new_standings = set(), set()

    @property
    def _width(self) -> int:
        return int(self._standings.shape[1])

    def _enrol(self, new: StoredSeries) -> int:
        number = self._last.get((new.route, new.key))
        if number is None or not (last := self.series[number]) or last.labels != new.labels:
            if number is not None:
                self._retire(number, "former")
            number = self._free.pop() if self._free else len(self.series)
            self.series += [None] * (number == len(self.series))
            self._make_room(COUNTERS + 2 * len(new.labels.states))
        self.series[number], self._last[new.route, new.key] = new, number
        self._new_names.add(number // _PAGE)
        return number

    def _retire(self, number: int, status: Literal["forgotten", "former"]) -> None:
        series = self.series[number]
        assert series
        self._placed.pop(series.route, None)
        self._members.get((series.route, series.labels), {}).pop(series.key, None)
        series.status, self._standings[number, STAY + under_way.STATE] = status, -1
        self._new_names.add(number // _PAGE)

    def _make_room(self, width: int) -> None:
        earlier, count = self._standings, len(self.series)
        if count > len(earlier) or width > self._width:
            self._standings = blank(2 * count, max(width, self._width))
            self._standings[:count][: len(earlier), : earlier.shape[1]] = earlier[:count]

    def _change(self, route: str, change: Callable[[StoredSeries], None]) -> None:
        for number, series in enumerate(self.series):
            if series and series.route == route:
                change(series)
                self._new_names.add(number // _PAGE)
        self._index()

    def _index(self) -> None:
        self._last, self._members = {}, {}
        self._placed: dict[str, tuple[NDArray[Any], IntArray]] = {}  # by route
        for number, each in enumerate(self.series):
            if each and each.status != "former":
                self._last[each.route, each.key] = number
            if each and each.status == "current":
                self._members.setdefault((each.route, each.labels), {})[each.key] = number


def blank(count: int, width: int) -> Array:
    standings = np.zeros((count, width))
    standings[:, :COUNTERS] = _BLANK
    return standings
