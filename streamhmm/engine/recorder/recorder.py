"""Estimates in, records out, for all the sensors of one fleet."""

from __future__ import annotations

from collections.abc import Collection, Iterable, KeysView, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np
from msgspec.structs import replace

from streamhmm.engine.estimates import Estimates
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.alarms import ACCEPTED, AlarmRule
from streamhmm.engine.recorder.cycles import CycleRule
from streamhmm.engine.recorder.episodes import EpisodeRule
from streamhmm.engine.recorder.record import READING, Record, moment, stale_with_no_state
from streamhmm.engine.recorder.records import TABLE_TYPES, Legend, Records
from streamhmm.engine.recorder.roster import Roster
from streamhmm.engine.recorder.rule import (
    Caused,
    Memories,
    RecorderSettings,
    Rule,
    Turn,
    Update,
    numeric,
)
from streamhmm.engine.recorder.trace import TRACE, Labels, Trace
from streamhmm.kernels.history import under_way
from streamhmm.kernels.history.thinning import SURPRISING, TAKEN, VALUES
from streamhmm.kernels.records import table as at
from streamhmm.kernels.records.table import FACTS, Logbook, record_batch, record_ends
from streamhmm.kernels.runtime.layout import Array, Fields, Layout
from streamhmm.model.hmm import HMM

_MOST = 2.0**53
EVERYTHING = RecorderSettings()


class Recorder:
    """Its memory of a sensor is one row of named fields, the same whichever types are wanted.

    A reading's records come in one order: reading, filtered, alarm or notice, cycle or progress,
    smoothed, change, episode.
    """

    def __init__(
        self,
        model: HMM,
        lag: int,
        route: str | None = None,
        settings: RecorderSettings = EVERYTHING,
    ) -> None:
        states, channels, memory = len(model.states), model.channel_count, Layout()
        self._logbook = Logbook(
            states=states,
            channels=channels,
            lag=lag,
            hop=model.hop if settings.by_hop else 1,
            count=memory.reserve("count", 1, whole=(0, _MOST)),
            behind=memory.reserve("behind", 1, whole=(0, lag)),
            state=memory.reserve("state", 1, start=-1, whole=(-1, _MOST)),
            filtered=memory.reserve("filtered", states, start=np.nan),
            waiting=memory.reserve("waiting", (lag + 1) * (FACTS + channels)),
            filled=np.zeros(3, np.int64),
        )
        self._alarms = AlarmRule(model, memory)
        self._rules: list[Rule] = [self._alarms]  # in the order of their records
        if not {"cycle", "progress"}.isdisjoint(settings.types):
            self._rules.append(CycleRule(model, memory, settings.rest, settings.wait))
        self._episodes: EpisodeRule | None = None
        if not {"episode", TRACE}.isdisjoint(settings.types):
            self._episodes = EpisodeRule(model, memory)
            self._rules.append(self._episodes)
        self._memory, self._lag, self._template = memory, lag, memory.new_row()
        self._roster = Roster(self._template)
        self._logbook.set(row_size=memory.size, rows=self._roster.rows)
        named = model.channels or tuple(map(str, range(channels)))
        self._names = Legend(
            self._roster.keys, model.states, (*model.states, None), named, route, model.interval
        )
        self.labels = Labels(model.states, named, tuple(place for place, _ in numeric(model)))

    def keys(self) -> KeysView[str]:
        return self._roster.positions.keys()

    def update(self, readings: Readings, estimates: Estimates, types: Collection[str]) -> Records:
        """The records of these types, from the fleet's estimates for the readings."""
        sensors, size = self._roster.of_owners(readings.keys, readings.owners), len(readings.owners)
        wanted, table, settled = self._room(frozenset(types), size)
        indexes, flips = np.empty(size, np.int64), np.empty(size, np.int64)
        seen, blank = self._memory.view(self._roster.rows, "filtered"), np.isnan(readings.values)
        before = seen[sensors] if blank.any() else None
        record_batch(
            *(self._logbook, wanted, size, sensors),
            *(np.ascontiguousarray(readings.times), np.ascontiguousarray(readings.values)),
            *(estimates.surprise, estimates.alarm, estimates.filtered, estimates.smoothed),
            *(table, settled, indexes, flips),
        )
        if before is not None:  # with no value the filter only forecasts, and has seen no state
            valued = ~blank.all(axis=1)
            seen[sensors] = before
            seen[sensors[valued]] = estimates.filtered[valued]
        written, smoothed, flipped = self._logbook.get("filled").tolist()
        rows, settled = self._roster.rows, settled[:smoothed]
        turn = Turn(types, self._names, rows, sensors, settled, indexes, readings.times, [])
        batch = Update(readings, estimates, flips[:flipped])
        rare = [list(rule.update(turn, batch)) for rule in self._rules]
        values = readings.values.copy() if READING in types else None
        trace = None
        if TRACE in types:
            traced = np.empty((size, VALUES + readings.values.shape[1]))
            traced[:, TAKEN], traced[:, SURPRISING] = readings.times, estimates.surprise
            traced[:, VALUES:] = readings.values
            trace = Trace(self.labels, sensors, traced, turn.ended)
        return self._records(table[:written], rare, values, trace)

    def finish(
        self, keys: Iterable[str], fleet: Fleet, types: Collection[str], final: bool = True
    ) -> Records:
        """The records of these sensors' last readings, smoothed as far as their streams went.

        Unless that is `final`, they go on under another lag or a refit, and so do their episodes.
        """
        sensors, roster = self._roster.of(keys), self._roster
        behind = self._memory.view(roster.rows, "behind")[sensors, 0].astype(int).tolist()
        known = fleet.pending_of(compress(roster.keys[sensors].tolist(), behind))
        parts = [rows[-count:] for rows, count in zip(known, filter(None, behind), strict=True)]
        pending = np.concatenate([np.empty((0, len(self._names.states))), *parts])
        if len(pending) != sum(behind):  # the kernel would read past its end
            raise ValueError("the records that wait are not those of this fleet's sensors")
        wanted, table, settled = self._room(frozenset(types), len(pending))
        record_ends(self._logbook, wanted, len(sensors), sensors, pending, table, settled)
        fields = {
            name: self._memory.view(roster.rows, name)[sensors] for name in ("count", "waiting")
        }
        indexes = fields["count"][:, 0].astype(np.int64) - 1
        times = _latest(fields, len(self._names.channels))[:, 0]
        turn = Turn(types, self._names, roster.rows, sensors, settled, indexes, times, [], final)
        rare = [list(rule.finish(turn)) for rule in self._rules]
        trace = Trace(self.labels, sensors, None, turn.ended) if turn.ended else None
        return self._records(table[: self._logbook.get("filled")[0]], rare, None, trace)

    def under_way(self, keys: Iterable[str]) -> Array:
        """The stay that each is in, if episodes are followed: see kernels/history/under_way.py."""
        sensors = self._roster.of(keys)
        table = np.full((len(sensors), under_way.WIDTH), np.nan)
        table[:, under_way.STATE] = -1
        if self._episodes:
            self._logbook.set(rows=self._roster.rows)
            self._episodes.under_way(self._logbook, sensors, table)
        return table

    def last(self, key: str, kind: str = "filtered") -> Record:
        """What the sensor's last filtered record said, with a standing alarm's kind and channels.

        Its state is that at the last value: none if there was none, or if no model now knows it.
        """
        row, names = self._roster.rows[self._roster.positions[key]], self._names
        index, waiting = int(row[self._logbook.get("count")]) - 1, self._memory.view(row, "waiting")
        start = index * (FACTS + len(names.channels)) % len(waiting)
        time, surprise, alarm = waiting[start : start + FACTS].tolist()
        shares = self._memory.view(row, "filtered").tolist()
        if any(share != share for share in shares):
            return stale_with_no_state(key, index, time, names.route)
        by_name = dict(zip(names.states, shares, strict=True))
        facts = moment(time), max(by_name, key=by_name.__getitem__), by_name, surprise, alarm > 0
        why, off = self._alarms.standing(row) if alarm > 0 and kind == "filtered" else (None, None)
        return Record(kind, key, index, *facts, channels=off, route=names.route, kind=why)

    def unsmoothed(self, key: str) -> Array:
        """(T, FACTS + D): the sensor's readings that wait to be smoothed."""
        fields = self._memory.views(self._roster.rows[self._roster.positions[key]])
        slots, count = fields["waiting"].reshape(self._lag + 1, -1), int(fields["count"][0])
        return slots[np.arange(count - int(fields["behind"][0]), count) % len(slots)]

    def end_alarm(self, key: str) -> list[Record]:
        """The record of an accepted alarm's end, at the last reading: there may be no other."""
        if not (last := self.last(key)).alarm:
            return []
        row = self._roster.rows[self._roster.positions[key]]
        slots = self._memory.view(row, "waiting").reshape(self._lag + 1, -1)
        slots[last.index % len(slots), at.ALARM - at.TIME] = 0.0
        return [replace(last, type="alarm", alarm=False, message=ACCEPTED)]

    def forget(self, keys: Iterable[str]) -> None:
        self._roster.remove(keys)

    def memories(self, keys: Sequence[str]) -> Memories:
        """A copy of what is kept of these sensors."""
        return self._as_memories(keys, self._roster.rows[self._roster.of(keys)])

    def blank(self, keys: Sequence[str]) -> Memories:
        """What is kept of sensors that have had no reading."""
        return self._as_memories(keys, np.tile(self._template, (len(keys), 1)))

    def restore(self, saved: Memories) -> None:
        """Add or replace sensors that were kept under a model with the same numbers.

        If the lag was another, they must have finished.
        """
        fields, names = dict(saved.fields), self._names
        for name, start in self._memory.views(self._template).items():  # of rules that are new
            fields.setdefault(name, np.broadcast_to(start, (len(saved.keys), *start.shape)))
        if fields["waiting"].shape[1] != (self._lag + 1) * (FACTS + len(names.channels)):
            fields["waiting"] = self._waiting_with_latest(saved)
        fields["state"] = self._renumbered(fields["state"], [*names.states, *saved.former])
        self._place(saved.keys, fields)

    def inherit(self, earlier: Memories) -> None:
        """Go on with the records of sensors that have finished under another model."""
        fields, states = self.blank(earlier.keys).fields, self._names.states
        fields["count"], fields["waiting"] = (
            earlier.fields["count"],
            self._waiting_with_latest(earlier),
        )
        fields["state"] = self._renumbered(earlier.fields["state"], earlier.states + earlier.former)
        if set(earlier.states) <= set(states):
            fields["filtered"][:] = 0.0
            fields["filtered"][:, list(map(states.index, earlier.states))] = earlier.fields[
                "filtered"
            ]
        for rule in self._rules:
            rule.inherit(fields, earlier)
        self._place(earlier.keys, fields)

    def _room(self, types: frozenset[str], size: int) -> tuple[int, Array, Array]:
        """The kernels' mask of the types, and their tables, with the logbook up to date."""
        roster, (_, states, _, channels, *_) = self._roster, self._names
        if self._names.keys is not roster.keys:
            self._logbook.set(rows=roster.rows)
            self._names = self._names._replace(keys=roster.keys)
        wanted = _mask(types)
        table = np.empty((size * wanted.bit_count(), at.PROBABILITIES + len(states)))
        return wanted, table, np.empty((size, at.VALUES + len(channels)))

    def _records(
        self, table: Array, rare: list[list[Caused]], values: Array | None, trace: Trace | None
    ) -> Records:
        if not any(rare):
            return Records(table, self._names, values=values, trace=trace)
        ranked = [
            (2 * cause + rule.after_smoothed, record)
            for rule, records in zip(self._rules, rare, strict=True)
            for cause, record in records
        ]
        ranks, records = zip(*sorted(ranked, key=lambda each: each[0]), strict=True)
        of_table = 2 * table[:, at.CAUSE] + (table[:, at.TYPE] >= at.SMOOTHED)
        places = of_table.searchsorted(ranks, "right").tolist()
        return Records(table, self._names, records, places, values, trace)

    def _as_memories(self, keys: Sequence[str], rows: Array) -> Memories:
        _, states, previous, channels, *_ = self._names
        former = list(map(str, previous[len(states) : -1]))
        return Memories(list(keys), list(states), former, list(channels), self._memory.views(rows))

    def _place(self, keys: Sequence[str], fields: Fields) -> None:
        rows = np.tile(self._template, (len(keys), 1))
        self._memory.fill(rows, fields)
        positions = self._roster.enrol(keys)
        self._roster.rows[positions] = rows

    def _renumbered(self, states: Array, names: list[str]) -> Array:
        """Positions in `names` as positions in `Legend.previous`, which gains the unknown ones."""
        known = list(dict.fromkeys([*self._names.previous[:-1], *names]))
        self._names = self._names._replace(previous=(*known, None))
        return np.array([*map(known.index, names), -1], float)[states.astype(np.int64)]

    def _waiting_with_latest(self, earlier: Memories) -> Array:
        """The field for this lag and these channels, with only each sensor's last reading in it."""
        count = earlier.fields["count"][:, 0].astype(np.int64)
        waiting = np.zeros((len(count), self._lag + 1, FACTS + len(self._names.channels)))
        latest = _latest(earlier.fields, len(earlier.channels))
        waiting[np.arange(len(count)), (count - 1) % (self._lag + 1), :FACTS] = latest
        return waiting.reshape(len(count), waiting.shape[1] * waiting.shape[2])


def _latest(fields: Fields, channels: int) -> Array:
    """The time, the surprise and the alarm of each sensor's last reading."""
    count, slots = fields["count"][:, 0].astype(np.int64), fields["waiting"].shape[1]
    starts = (count - 1) * (FACTS + channels) % slots
    return np.take_along_axis(fields["waiting"], starts[:, None] + np.arange(FACTS), axis=1)


@lru_cache(maxsize=256)
def _mask(types: frozenset[str]) -> int:
    return sum(1 << kind for kind, name in enumerate(TABLE_TYPES) if name in types)
