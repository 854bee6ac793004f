"""The history's sensors, as one query sees them."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cached_property
from math import inf, nan
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from streamhmm.kernels.history import under_way
from streamhmm.kernels.runtime.layout import Array
from streamhmm.service.history import register as at
from streamhmm.service.history import shelves
from streamhmm.service.history.catalog import Catalog, Entry, SensorName, group_of
from streamhmm.service.history.rows import Slab


class Stay(NamedTuple):
    state: str
    start: float
    end: float  # so far


class Cut(NamedTuple):
    by: Literal["age", "size"]
    before: float


class KeptSensor(Struct, frozen=True, gc=False):
    route: str  # "" with no config
    key: str
    states: tuple[str, ...]  # its model's, and then those of its earlier models
    channels: tuple[str, ...]
    first: float  # of the time that is kept; NaN if its readings have none, like the next
    last: float
    forgotten: bool
    stay: Stay | None  # that is under way
    all_channels: tuple[str, ...]  # with those of its earlier models
    names: dict[str, str]  # that people have given to its states


class Selection:
    """Some sensors, or with None all, at one moment. One that is not known is left out."""

    def __init__(
        self,
        database: sqlite3.Connection | None,
        catalog: Catalog,
        names: Iterable[SensorName] | None,
    ) -> None:
        self._database, self.catalog, self.series = database, catalog, catalog.series
        group = catalog.everyone
        if names is not None:
            found = filter(None, map(catalog.entries.get, dict.fromkeys(names)))
            group = group_of(list(found), self.series)
        self.entries, self.lasts, self.members, self.owners, self.forgotten = group
        self.wanted = self.owners >= 0

        self.standings = own = catalog.standings[self.members]
        self.stays = catalog.standings[self.lasts, at.STAY : at.COUNTERS]
        self.staying = self.stays[:, under_way.STATE] >= 0
        timed = np.where(own[:, at.DATED] > 0, 0, nan)
        self.kept_from = self._by_sensor(np.fmax, own[:, at.KEPT_FROM])
        self.first = np.maximum(self._by_sensor(np.fmin, own[:, at.FIRST] + timed), self.kept_from)
        ends = np.where(self.staying, self.stays[:, under_way.END], nan)
        self.last = np.fmax(self._by_sensor(np.fmax, own[:, at.NEWEST] + timed), ends)

    @cached_property
    def sensors(self) -> list[KeptSensor]:
        facts = self.first.tolist(), self.last.tolist(), self.stays.tolist()
        return list(map(self._sensor, self.entries, *facts))

    def heads(self, kind: str, since: float, until: float) -> Iterator[tuple[int, Array]]:
        """Each block that may hold their rows of this span. It has other rows too."""
        if database := self._database:
            for block in shelves.blocks_of(database, kind, self.wanted, since, until):
                yield block, shelves.heads_of(database, block)

    def rows(self, block: int) -> Slab:
        assert self._database
        return shelves.rows_of(self._database, block)

    def set_aside(self, blocks: list[int]) -> AbstractContextManager[object]:
        """Read these from a copy from now on: SQLite's log cannot be emptied under a reader."""
        if not self._database:
            return nullcontext()
        self._database = shelves.copy_of(self._database, blocks)
        return closing(self._database)

    def heads_under_way(self) -> Array:
        """The stays, in the form of episodes' heads."""
        order = [under_way.START, under_way.END, under_way.STATE, under_way.SECONDS]
        heads = np.column_stack([self.lasts, self.stays[:, order]])
        return np.ascontiguousarray(heads[self.staying])

    def cut(self) -> Cut | None:
        own = self.standings[self.standings[:, at.KEPT_FROM] > -inf]
        if not len(own):
            return None
        latest = own[own[:, at.KEPT_FROM].argmax()]
        return Cut("size" if latest[at.CUT_BY_SIZE] else "age", float(latest[at.KEPT_FROM]))

    def _by_sensor(self, combine: np.ufunc, of_members: Array) -> Array:
        found = np.full(len(self.entries), nan)
        combine.at(found, self.owners[self.members], of_members)
        return found

    def _sensor(self, entry: Entry, first: float, last: float, stay: list[float]) -> KeptSensor:
        series, under = self.series[entry.numbers[0]], None
        if (state := int(stay[under_way.STATE])) >= 0:
            under = Stay(entry.states[state], stay[under_way.START], stay[under_way.END])
        return KeptSensor(
            *(series.route, series.key, entry.states, series.labels.channels, first, last),
            *(series.status == "forgotten", under, entry.channels, series.names),
        )
