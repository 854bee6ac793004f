"""Gathers what a pipeline makes, and saves it now and then.

A save says which of the journal's batches it reaches, in the same transaction. After a kill the
later ones are replayed into the history and the earlier ones are not, so each counts once.
"""

import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from math import inf, nan
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.recorder import trace as traced
from streamhmm.engine.recorder.record import Record, in_words
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.recorder.trace import TRACE, Trace
from streamhmm.kernels.history import tally, thinning, under_way
from streamhmm.kernels.history.thinning import END, SERIES, START
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.history import register as at
from streamhmm.service.history import rows, schema, shelves, trimming
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.register import Register
from streamhmm.service.history.rows import Slab
from streamhmm.service.live_route import LiveRoute, same_but_for_names

log = logging.getLogger(__name__)

_KINDS = {"cycle": rows.CYCLES, "alarm": rows.ALARMS, "notice": rows.NOTICES}
_ROUTINES = (
    thinning.thin_readings,
    thinning.merge_stretches,
    under_way.stays_under_way,
    tally.tally_episodes,
)

# Between two saves: a second for this many sensors, within these bounds.
_SENSORS_A_SECOND, _LEAST_SECONDS, _MOST_SECONDS = 500, 1.0, 5.0
_IDLE_SECONDS = 600.0  # with nothing to save, the age is still looked at
_TURN_SECONDS = 0.03  # of getting ready for a save, after which a batch may pass
_TELLING_SECONDS = 86_400.0  # between two words of one kind of cut
_WAITING_BYTES, _WAITING_BYTES_A_SERIES, _BYTES_AN_ARRAY = 8 << 20, 400, 250
_MOST_SECONDS_A_SAVE = 20_000  # stretches; at such a rate they would be minutes before being read


class Keeper:
    """One thread at a time. `database` is where an earlier one has saved."""

    types = frozenset([TRACE, *_KINDS])  # that it wants

    def __init__(self, limits: Limits, database: sqlite3.Connection | None = None) -> None:
        self.limits, self.mark = limits, schema.mark_of(database)
        self.register = Register(database if self.mark.save else None)
        # What waits: by its number of channels, by its kind, and as rows by kind and width.
        self._readings = defaultdict[int, list[tuple[IntArray, Array]]](list)
        self._episodes = defaultdict[int, list[Array]](list)
        self._records = defaultdict[str, list[tuple[int, Record]]](list)
        self._rows = defaultdict[tuple[str, int], list[Slab]](list)
        self._bytes = 0
        self._touched: list[IntArray] = []
        self._saved_at, self._pause = -inf, 0.0
        self._steps = self._noted = 0  # towards the next save: steps taken, and sensors with news
        self._told_at: dict[str, float] = {}
        for each in _ROUTINES:
            each.address  # noqa: B018 (compiled now, not at the first save)

    @property
    def is_full(self) -> bool:
        return self._bytes > max(
            _WAITING_BYTES, _WAITING_BYTES_A_SERIES * len(self.register.series)
        )

    @property
    def is_due(self) -> bool:
        has_news = self._bytes or self.register.changed
        pause = self._pause if has_news else _IDLE_SECONDS
        return self.is_full or time.monotonic() - self._saved_at >= pause

    def following(
        self, name: str, route: LiveRoute, batches: Iterable[Records]
    ) -> Iterator[Records]:
        """Keep a route's batches as they pass, and any new names that its states get meanwhile."""
        before = route.route.model
        for records in batches:
            self._write(name, records)
            yield records
        after = route.route.model
        if before and after and after is not before and same_but_for_names(before, after):
            self.register.rename_states(name, dict(zip(before.states, after.states, strict=True)))

    def _write(self, route: str, records: Records) -> None:
        if records.trace:
            self._trace(route, records.trace, records.names.keys)
        for record in records.rare:
            kind = _KINDS.get(record.type)
            if kind and (number := self.register.last(route, record.key)) is not None:
                self._records[kind].append((number, record))
                self._bytes += _BYTES_AN_ARRAY

    def get_ready(self, routes: Mapping[str, LiveRoute]) -> bool:
        """Do a turn of the next save's work, and say if that may come now, with no long pause."""
        end = time.monotonic() + _TURN_SECONDS
        steps = self._digest, partial(self._note_stays, routes)
        for step in steps[self._steps :]:
            step()
            self._steps += 1
            if time.monotonic() >= end:
                return False
        return True

    def save(
        self,
        database: sqlite3.Connection,
        commit: Callable[[Callable[[], None]], object],
        routes: Mapping[str, LiveRoute],
        batch: Callable[[], int] = lambda: 0,
    ) -> None:
        """Call it between batches. `commit` runs a write as one transaction, or tries it again."""
        self._digest()
        self._note_stays(routes)
        self._note_names(routes)
        register, now, cuts = self.register, time.time(), dict[str, str]()
        lasts, save = register.last_of(), max(time.time_ns(), self.mark.save + 1)
        names = save if register.has_new_names else self.mark.names
        standings = register.standings.copy()
        aged = trimming.is_overdue(standings, lasts, self.limits, now)

        def write() -> None:
            standings[:] = register.standings
            cuts.clear()
            if not database.in_transaction:
                database.execute("BEGIN IMMEDIATE")
            schema.make(database)
            database.execute("DELETE FROM history_mark")
            database.execute("INSERT INTO history_mark VALUES (?, ?, ?)", [batch(), save, names])
            for (kind, _), parts in self._rows.items():
                shelves.add(database, kind, rows.joined(parts), trimming.run_bytes(self.limits))
            if aged:
                trimming.cut_by_age(database, standings, lasts, self.limits, now)
            if trimming.coarsen(database, self.limits):
                cuts["detail"] = "its oldest readings are thinned to an hour"
            if shelves.size_of(database) > self.limits.size:
                age = trimming.cut_by_size(database, standings, lasts, self.limits, now)
                cuts["size"] = f"only the last {_in_words(age)} are kept"
            if aged or cuts:
                register.touch(np.arange(len(standings)))
            register.save(database, standings)

        commit(write)
        self.mark = schema.Mark(batch(), save, names)
        register.standings[:] = standings
        self._pause = min(max(self._noted / _SENSORS_A_SECOND, _LEAST_SECONDS), _MOST_SECONDS)
        self.discard()
        register.saved()
        if aged or cuts:
            self._release_the_forgotten(lasts)
        if aged:
            kept = f"a sensor's last {_in_words(self.limits.age)} are kept"
            self._tell("age", logging.INFO, f"{kept}; --history-age keeps more")
        for cause, effect in cuts.items():
            reached = f"it has reached its size of {self.limits.size / 1e6:,.0f} MB, so {effect}"
            self._tell(cause, logging.WARNING, f"{reached}; --history-size keeps more")

    def discard(self) -> None:
        """Let go of the rows that wait."""
        self._rows.clear()
        self._bytes, self._steps, self._noted, self._saved_at = 0, 0, 0, time.monotonic()

    def _trace(self, route: str, trace: Trace, keys: NDArray[Any]) -> None:
        labels, numbers = trace.labels, self.register.numbers_at
        if trace.readings is not None and len(trace.readings):
            series = numbers(route, labels, keys, trace.sensors)
            self._readings[len(labels.channels)].append((series, trace.readings))
            self._bytes += trace.readings.nbytes + _BYTES_AN_ARRAY
        for table in trace.episodes:
            table[:, SERIES] = numbers(
                route, labels, keys, table[:, traced.SENSOR].astype(np.int64)
            )
            self._episodes[len(labels.channels)].append(table)
            self._bytes += table.nbytes + _BYTES_AN_ARRAY

    def _digest(self) -> None:
        """Make rows of what has come."""
        now = time.time()
        for parts in self._readings.values():
            series, readings = map(np.concatenate, zip(*parts, strict=True))
            self._touched.append(sensors := np.flatnonzero(np.bincount(series)))
            times = readings[:, thinning.TAKEN]
            span = np.fmax.reduce(times) - np.fmin.reduce(times)
            too_many = min(len(sensors) * span, len(series)) > _MOST_SECONDS_A_SAVE
            kind = rows.MINUTES if too_many else rows.SECONDS
            stretches = rows.thinned(series, readings, rows.STEPS[kind])
            self._add(kind, stretches, now)
            own, starts = stretches.heads[:, SERIES].astype(np.int64), stretches.heads[:, START]
            np.minimum.at(self.register.standings[:, at.KEPT_FROM], own, starts)
        for tables in self._episodes.values():
            table, standings = np.concatenate(tables), self.register.standings
            series = table[:, SERIES].astype(np.int64)
            columns = at.COUNTERS + 2 * table[:, tally.STATE].astype(np.int64)
            np.add.at(standings, (series, columns), np.nan_to_num(table[:, tally.SECONDS]))
            np.add.at(standings, (series, columns + 1), 1)
            self._add(rows.EPISODES, Slab(*np.hsplit(table, [tally.EPISODE_HEAD])), now)
        for kind, kept in self._records.items():
            heads = np.array([(number, *_head(record)) for number, record in kept])
            tails = np.array([msgspec.msgpack.encode(record) for _, record in kept], object)
            self._add(kind, Slab(heads, tails), now)
        for waiting in self._readings, self._episodes, self._records:
            waiting.clear()

    def _add(self, kind: str, new: Slab, now: float) -> None:
        heads, standings = new.heads, self.register.standings
        if not len(heads):
            return
        series, untimed = heads[:, SERIES].astype(np.int64), np.isnan(heads[:, START])
        heads[untimed, END] = now
        np.fmin.at(standings[:, at.FIRST], series, np.fmin(heads[:, START], heads[:, END]))
        np.fmax.at(standings[:, at.NEWEST], series, heads[:, END])
        standings[series[~untimed], at.DATED] = 1
        self._rows[kind, new.width].append(new)
        if kind not in rows.STEPS:
            self._touched.append(series)

    def _note_stays(self, routes: Mapping[str, LiveRoute]) -> None:
        """Of the sensors that have had news."""
        if not self._touched:
            return
        register = self.register
        touched = np.flatnonzero(np.bincount(np.concatenate(self._touched)))
        self._touched, series = [], map(register.series.__getitem__, touched.tolist())
        current = [each for each in series if each and each.status == "current"]
        register.standings[touched, at.STAY + under_way.STATE] = -1
        register.standings[touched, at.WRITTEN] = now = time.time()
        register.touch(touched)
        for name, route in routes.items():
            own = [each.key for each in current if each.route == name]
            for recorder, held in route.tracker.recorders(own):
                numbers = register.numbers(name, recorder.labels, held)
                register.standings[numbers, at.STAY : at.COUNTERS] = recorder.under_way(held)
                register.standings[numbers, at.WRITTEN] = now
        self._noted += len(touched)

    def _note_names(self, routes: Mapping[str, LiveRoute]) -> None:
        for name, route in routes.items():
            for key in route.state_names:
                with suppress(ValueError):  # it is in a warm-up again
                    names = route.state_names.of(key, route.fleet_of(key).model)
                    self.register.name_states(name, key, names)

    def _release_the_forgotten(self, lasts: IntArray) -> None:
        series, standings = self.register.series, self.register.standings
        with_rows = set(lasts[standings[:, at.KEPT_FROM] <= standings[:, at.NEWEST]].tolist())
        gone = [
            number
            for number, last in enumerate(lasts.tolist())
            if (own := series[last]) and own.status == "forgotten" and last not in with_rows
        ]
        if gone:
            self.register.release(gone)

    def _tell(self, cause: str, level: int, message: str) -> None:
        if time.monotonic() - self._told_at.get(cause, -inf) > _TELLING_SECONDS:
            self._told_at[cause] = time.monotonic()
            log.log(level, "history: %s", message)


def _head(record: Record) -> tuple[float, float, float]:
    start, end = record.start or record.time, record.end or record.time
    phase = rows.OFF if not record.alarm else rows.CHANGED if record.previous else rows.ON
    return (start.timestamp(), end.timestamp(), phase) if start and end else (nan, nan, phase)


def _in_words(seconds: float) -> str:
    return f"{seconds / 86_400:.0f} days" if seconds >= 2 * 86_400 else in_words(seconds)
