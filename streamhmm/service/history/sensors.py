"""The history's sensors, as one query sees them."""

import sqlite3
from collections.abc import Sequence
from math import inf, nan
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from streamhmm.engine.recorder.trace import Labels
from streamhmm.kernels.history import under_way
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.history import register as at
from streamhmm.service.history import schema


class Stay(NamedTuple):
    state: str
    start: float
    end: float  # so far


class Cut(NamedTuple):
    by: Literal["age", "size"]
    before: float


class Sensor(Struct, frozen=True, gc=False):
    route: str  # "" with no config
    key: str
    states: tuple[str, ...]  # its model's, and then those of its earlier models
    channels: tuple[str, ...]
    first: float  # of the time that is kept; NaN if its readings have none, like the next
    last: float
    forgotten: bool
    stay: Stay | None  # that is under way
    all_channels: tuple[str, ...]  # with those of its earlier models


class Selection:
    """Some sensors, or with None all, and their series. One that has since gone is left out."""

    def __init__(
        self,
        database: sqlite3.Connection | None,
        wanted: Sequence[Sensor] | None,
        key: str | None = None,
    ) -> None:
        found = database and schema.is_in(database) and at.stored(database)
        self.series, self.standings = found or ([], np.empty((0, at.COUNTERS)))
        groups: dict[tuple[str, str], list[int]] = {(s.route, s.key): [] for s in wanted or ()}
        for number, each in enumerate(self.series):
            if not each or key not in (None, each.key):
                continue
            own = groups.get(name := (each.route, each.key))
            if own is None and wanted is None:
                own = groups[name] = []
            if own is not None:
                own.insert(len(own) if each.status == "former" else 0, number)
        names = [name for name in (sorted(groups) if wanted is None else groups) if groups[name]]
        self.groups = [groups[name] for name in names]  # each sensor's series, its last one first
        self.lasts: IntArray = np.array([own[0] for own in self.groups], np.int64)
        self.owners: IntArray = np.full(len(self.series), -1)  # by series; -1 if it is not wanted
        members = [number for own in self.groups for number in own]
        self.owners[members] = np.repeat(np.arange(len(names)), list(map(len, self.groups)))

        self.stays = self.standings[self.lasts, at.STAY : at.COUNTERS]
        self.kept_from = self._over_series(np.fmax, self.standings[:, at.KEPT_FROM])
        dated = np.where(self.standings[:, at.DATED] > 0, 0, nan)
        first = self._over_series(np.fmin, self.standings[:, at.FIRST] + dated)
        self.first, self.last = np.maximum(first, self.kept_from), self._newest(dated)
        spans = zip(self.first.tolist(), self.last.tolist(), self.stays.tolist(), strict=True)
        self.sensors = [self._sensor(own, *s) for own, s in zip(self.groups, spans, strict=True)]

    @property
    def wanted(self) -> Any:
        return self.owners >= 0

    @property
    def newest(self) -> float:
        """Of all the history's sensors, whichever are wanted."""
        own = self.standings[self.standings[:, at.DATED] > 0]
        ends = own[own[:, at.STAY + under_way.STATE] >= 0, at.STAY + under_way.END]
        return float(np.fmax.reduce([*own[:, at.NEWEST].tolist(), *ends.tolist(), -inf]))

    def labels_of(self, number: int) -> Labels:
        series = self.series[number]
        assert series
        return series.labels

    def columns(self) -> IntArray:
        """(series, states): where each of a series' states stands among its sensor's."""
        most = max((len(sensor.states) for sensor in self.sensors), default=1)
        longest = max((len(each.labels.states) for each in self.series if each), default=1)
        columns = np.tile(np.arange(max(most, longest)), (len(self.series), 1))
        for sensor, own in zip(self.sensors, self.groups, strict=True):
            for number in own:
                if (states := self.labels_of(number).states) != sensor.states:
                    columns[number, : len(states)] = list(map(sensor.states.index, states))
        return columns

    def heads_under_way(self) -> Array:
        """The stays, in the form of episodes' heads."""
        order = [under_way.START, under_way.END, under_way.STATE, under_way.SECONDS]
        heads = np.column_stack([self.lasts, self.stays[:, order]])
        return np.ascontiguousarray(heads[self.stays[:, under_way.STATE] >= 0])

    def cut(self) -> Cut | None:
        own = self.standings[self.wanted & (self.standings[:, at.KEPT_FROM] > -inf)]
        if not len(own):
            return None
        latest = own[own[:, at.KEPT_FROM].argmax()]
        return Cut("size" if latest[at.CUT_BY_SIZE] else "age", float(latest[at.KEPT_FROM]))

    def _newest(self, dated: Array) -> Array:
        ends = np.where(self.stays[:, under_way.STATE] >= 0, self.stays[:, under_way.END], nan)
        newest: Array = np.fmax(
            self._over_series(np.fmax, self.standings[:, at.NEWEST] + dated), ends
        )
        return newest

    def _over_series(self, combine: np.ufunc, values: Array) -> Array:
        found = np.full(len(self.groups), nan)
        combine.at(found, self.owners[self.wanted], values[self.wanted])
        return found

    def _sensor(self, own: list[int], first: float, last: float, stay: list[float]) -> Sensor:
        series = self.series[own[0]]
        assert series
        states, channels, _ = series.labels
        state, under = int(stay[under_way.STATE]), None
        if state >= 0:
            under = Stay(states[state], stay[under_way.START], stay[under_way.END])
        ever = channels
        if len(own) > 1:
            ever = tuple(dict.fromkeys(c for n in own for c in self.labels_of(n).channels))
            states = tuple(dict.fromkeys(s for n in own for s in self.labels_of(n).states))
        forgotten = series.status == "forgotten"
        return Sensor(
            series.route, series.key, states, channels, first, last, forgotten, under, ever
        )
