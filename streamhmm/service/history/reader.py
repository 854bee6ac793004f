"""The history of a service, for any thread or process to read. Times are epoch seconds."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, tzinfo
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from streamhmm.engine.recorder.record import Record
from streamhmm.service.history import catalog, lists, readings, totals
from streamhmm.service.history.catalog import SensorName
from streamhmm.service.history.lists import AlarmSpan as AlarmSpan
from streamhmm.service.history.lists import PastStays as PastStays
from streamhmm.service.history.readings import Thinned as Thinned
from streamhmm.service.history.sensors import Cut as Cut
from streamhmm.service.history.sensors import KeptSensor as KeptSensor
from streamhmm.service.history.sensors import Selection
from streamhmm.service.history.sensors import Stay as Stay
from streamhmm.service.history.totals import Lifetime as Lifetime
from streamhmm.service.history.totals import Strip as Strip
from streamhmm.service.history.totals import Total as Total
from streamhmm.service.state import database as state_file

Opener = Callable[[], AbstractContextManager[sqlite3.Connection | None]]
Sensors = Sequence[KeptSensor] | None
_RECORDS_AT_ONCE = 50_000


class Page(NamedTuple):
    records: list[Record]
    total: int  # of all the pages


class History:
    """Each call sees one moment. Where it takes `sensors`, None is all of them."""

    def __init__(self, opened: Opener) -> None:
        self._opened, self._catalog = opened, catalog.EMPTY

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> Self:
        """Of a state file, whether or not its service is running."""
        os.stat(path)
        return cls(partial(state_file.reading, Path(path), checked=False))

    def sensors(self, key: str | None = None, route: str | None = None) -> list[KeptSensor]:
        with self._opened() as database:
            known = self._current(database)
        names = (x for x in known.entries if key in (None, x[1]) and route in (None, x[0]))
        return Selection(None, known, names).sensors

    def sensors_named(self, names: Iterable[SensorName]) -> list[KeptSensor]:
        """By their routes and keys. Those that are not known are left out."""
        with self._opened() as database:
            return Selection(None, self._current(database), names).sensors

    def cut(self, sensors: Sensors = None) -> Cut | None:
        """The latest time before which some of their history has been dropped, and why."""
        with self._selected(sensors) as chosen:
            return chosen.cut()

    def records(
        self,
        of: str,
        sensors: Sensors = None,
        since: float | None = None,
        until: float | None = None,
        *,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> Page:
        """Those of one of LISTS that overlap the span, by their starts."""
        with self._selected(sensors) as chosen:
            listing = lists.Listing(chosen, of, since, until)
            positions = listing.by_start(newest_first, offset, limit)
            return Page(listing.records(positions), len(listing))

    def in_parts(
        self, of: str, sensors: Sensors, since: float | None, until: float | None
    ) -> Iterator[list[Record]]:
        """All that `records` gives, for a reader who may be slow, and without holding them all."""
        with self._selected(sensors) as chosen:
            listing = lists.Listing(chosen, of, since, until)
            copy = chosen.set_aside(listing.blocks)
        with copy:
            positions = listing.by_start(False, 0, None)
            for start in range(0, len(positions), _RECORDS_AT_ONCE):
                yield listing.records(positions[start : start + _RECORDS_AT_ONCE])

    def totals(
        self,
        sensors: Sensors = None,
        since: float | None = None,
        until: float | None = None,
        by: str | None = None,
        zone: tzinfo = UTC,
    ) -> list[Total]:
        """By period, sensor and state, with the stay under way. periods.py has `by`'s forms."""
        with self._selected(sensors) as chosen:
            return totals.totals(chosen, since, until, by, zone)

    def timeline(self, sensors: Sensors, since: float, until: float, bins: int) -> list[Strip]:
        """The seconds in each state, in equal bins."""
        if not (-inf < since < until < inf and bins > 0):
            raise ValueError("a timeline needs a span that ends after it starts, and a bin")
        with self._selected(sensors) as chosen:
            return totals.strips(chosen, since, until, bins)

    def stays_of(
        self, sensors: Sequence[KeptSensor], since: float | None = None, until: float | None = None
    ) -> list[PastStays]:
        """Each one's episodes that overlap the span, whole, and then its stay under way."""
        with self._selected(sensors) as chosen:
            names = [(sensor.route, sensor.key) for sensor in chosen.sensors]
            found = dict(zip(names, lists.stays(chosen, since, until), strict=True))
        none = PastStays(np.empty(0), np.empty(0), np.empty(0, np.int64))
        return [found.get((sensor.route, sensor.key), none) for sensor in sensors]

    def stays(
        self, sensor: KeptSensor, since: float | None = None, until: float | None = None
    ) -> PastStays:
        return self.stays_of([sensor], since, until)[0]

    def readings(
        self,
        sensor: KeptSensor,
        since: float | None = None,
        until: float | None = None,
        points: int = 1000,
    ) -> Thinned:
        """In at most `points` stretches."""
        with self._selected([sensor]) as chosen:
            return readings.thinned(chosen, since, until, points)

    def alarm_spans(
        self,
        sensors: Sensors = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> list[AlarmSpan]:
        """The alarms that stood at some time in the span, the newest first."""
        with self._selected(sensors) as chosen:
            return list(lists.alarm_spans(chosen, since, until, limit))

    def lifetimes(self) -> list[Lifetime]:
        with self._selected(None) as chosen:
            return totals.lifetimes(chosen)

    @contextmanager
    def _selected(self, sensors: Sensors) -> Iterator[Selection]:
        names = None if sensors is None else [(sensor.route, sensor.key) for sensor in sensors]
        with self._opened() as database:
            yield Selection(database, self._current(database), names)

    def _current(self, database: sqlite3.Connection | None) -> catalog.Catalog:
        self._catalog = known = catalog.current(database, self._catalog)
        return known
