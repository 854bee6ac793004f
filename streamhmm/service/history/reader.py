"""The history of a service, for any thread or process to read. Times are epoch seconds."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from streamhmm.engine.recorder.record import Record
from streamhmm.kernels.history import tally, under_way
from streamhmm.kernels.history.thinning import END, SERIES, START
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.history import lists, readings, totals
from streamhmm.service.history.lists import AlarmSpan as AlarmSpan
from streamhmm.service.history.readings import Thinned as Thinned
from streamhmm.service.history.register import COUNTERS
from streamhmm.service.history.rows import EPISODES, LISTS
from streamhmm.service.history.sensors import Cut as Cut
from streamhmm.service.history.sensors import Selection
from streamhmm.service.history.sensors import Sensor as Sensor
from streamhmm.service.history.sensors import Stay as Stay
from streamhmm.service.history.totals import Strip as Strip
from streamhmm.service.history.totals import Total as Total
from streamhmm.service.state import database as state_file

Opener = Callable[[], AbstractContextManager[sqlite3.Connection | None]]
_RECORDS_AT_ONCE = 50_000


class Page(NamedTuple):
    records: list[Record]
    total: int  # of all the pages


class Stays(NamedTuple):
    start: Array
    end: Array
    state: IntArray  # a position in the sensor's states


class Lifetime(NamedTuple):
    """Since a sensor was first heard, whatever has been cut. Neither figure ever falls."""

    sensor: Sensor
    seconds: Array  # (states,)
    starts: Array


class History:
    """Each call sees one moment. Where it takes `sensors`, None is all of them."""

    def __init__(self, opened: Opener) -> None:
        self._opened = opened

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> Self:
        """Of a state file, whether or not its service is running."""
        os.stat(path)
        return cls(partial(state_file.reading, Path(path), checked=False))

    def sensors(self, key: str | None = None, route: str | None = None) -> list[Sensor]:
        with self._opened() as database:
            found = Selection(database, None, key).sensors
        return [sensor for sensor in found if route in (None, sensor.route)]

    def cut(self, sensors: Sequence[Sensor] | None = None) -> Cut | None:
        """The latest time before which some of their history has been dropped, and why."""
        with self._opened() as database:
            return Selection(database, sensors).cut()

    def records(
        self,
        of: str,
        sensors: Sequence[Sensor] | None = None,
        since: float | None = None,
        until: float | None = None,
        *,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> Page:
        """Those of one of LISTS that overlap the span, by their starts."""
        with self._opened() as database:
            listing = _listing(database, of, sensors, since, until)
            positions = listing.by_start(newest_first, offset, limit)
            return Page(listing.records(positions), len(listing))

    def in_parts(
        self, of: str, sensors: Sequence[Sensor] | None, since: float | None, until: float | None
    ) -> Iterator[list[Record]]:
        """All that `records` gives, without holding them all."""
        with self._opened() as database:
            listing = _listing(database, of, sensors, since, until)
            positions = listing.by_start(False, 0, None)
            for start in range(0, len(positions), _RECORDS_AT_ONCE):
                yield listing.records(positions[start : start + _RECORDS_AT_ONCE])

    def totals(
        self,
        sensors: Sequence[Sensor] | None = None,
        since: float | None = None,
        until: float | None = None,
        by: str | None = None,
        zone: tzinfo = UTC,
    ) -> list[Total]:
        """By period, sensor and state, with the stay under way. periods.py has `by`'s forms."""
        with self._opened() as database:
            return totals.totals(database, Selection(database, sensors), since, until, by, zone)

    def timeline(
        self, sensors: Sequence[Sensor] | None, since: float, until: float, bins: int
    ) -> list[Strip]:
        """The seconds in each state, in equal bins."""
        if not (-np.inf < since < until < np.inf and bins > 0):
            raise ValueError("a timeline needs a span that ends after it starts, and a bin")
        with self._opened() as database:
            return totals.strips(database, Selection(database, sensors), since, until, bins)

    def stays(
        self, sensor: Sensor, since: float | None = None, until: float | None = None
    ) -> Stays:
        """Its episodes that overlap the span, whole, and then the stay under way."""
        with self._opened() as database:
            chosen = Selection(database, [sensor])
            heads = lists.Listing(database, chosen, EPISODES, since, until, slice(None)).found
        last = chosen.heads_under_way()
        last = last if since is None else last[last[:, END] > since]
        last = last if until is None else last[last[:, START] < until]
        heads = np.concatenate([heads[heads[:, START].argsort(kind="stable")], last])
        heads[np.isnan(heads[:, START]), END] = np.nan
        states = chosen.columns()[*heads[:, [SERIES, tally.STATE]].astype(np.int64).T]
        return Stays(heads[:, START], heads[:, END], states)

    def readings(
        self,
        sensor: Sensor,
        since: float | None = None,
        until: float | None = None,
        points: int = 1000,
    ) -> Thinned:
        """In at most `points` stretches."""
        with self._opened() as database:
            return readings.thinned(database, Selection(database, [sensor]), since, until, points)

    def alarm_spans(
        self,
        sensors: Sequence[Sensor] | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> list[AlarmSpan]:
        """The alarms that stood at some time in the span, the newest first."""
        with self._opened() as database:
            chosen = Selection(database, sensors)
            return list(lists.alarm_spans(database, chosen, since, until, limit))

    def lifetimes(self) -> list[Lifetime]:
        with self._opened() as database:
            chosen = Selection(database, None)
        columns, wanted = chosen.columns(), chosen.wanted
        counters = chosen.standings[:, COUNTERS:].copy()
        staying = chosen.stays[:, under_way.STATE] >= 0
        stays, lasts = chosen.stays[staying], chosen.lasts[staying]
        places = 2 * stays[:, under_way.STATE].astype(np.int64)
        counters[lasts, places] += np.nan_to_num(stays[:, under_way.SETTLED])
        counters[lasts, places + 1] += 1
        sums = np.zeros((2, len(chosen.sensors), columns.shape[1]))
        width = min(counters.shape[1] // 2, columns.shape[1])
        cells = chosen.owners[wanted, None], columns[wanted, :width]
        for figure in 0, 1:
            np.add.at(sums[figure], cells, counters[wanted, figure::2][:, :width])
        return [
            Lifetime(sensor, *sums[:, place, : len(sensor.states)])
            for place, sensor in enumerate(chosen.sensors)
        ]


def _listing(
    database: sqlite3.Connection | None,
    of: str,
    sensors: Sequence[Sensor] | None,
    since: float | None,
    until: float | None,
) -> lists.Listing:
    if of not in LISTS:
        raise ValueError(f"the lists are {', '.join(LISTS)}, not {of!r:.60}")
    return lists.Listing(database, Selection(database, sensors), of, since, until)
