"""The register as readers want it, kept from one query to the next while it stays the same."""

import sqlite3
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.history import under_way
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.history import register as at
from streamhmm.service.history import schema
from streamhmm.service.history.register import StoredSeries

SensorName = tuple[str, str]  # a route and a key


class Entry(NamedTuple):
    numbers: list[int]  # a sensor's series, its last one first
    states: tuple[str, ...]  # of them all, like the next
    channels: tuple[str, ...]


class Group(NamedTuple):
    entries: list[Entry]
    lasts: IntArray  # each one's last series
    members: IntArray  # all their series
    owners: IntArray  # by series, a position in `entries`, or -1
    forgotten: NDArray[np.bool_]


def group_of(entries: list[Entry], series: list[StoredSeries]) -> Group:
    numbers = [entry.numbers for entry in entries]
    lasts, owners = [own[0] for own in numbers], np.full(len(series), -1)
    members = np.array([n for own in numbers for n in own], np.int64)
    owners[members] = np.repeat(np.arange(len(numbers)), list(map(len, numbers)))
    forgotten = np.array([series[last].status == "forgotten" for last in lasts], bool)
    return Group(entries, np.array(lasts, np.int64), members, owners, forgotten)


class Catalog(NamedTuple):
    mark: schema.Mark
    series: list[StoredSeries]  # a number that is free has None, and no row names it
    entries: dict[SensorName, Entry]  # in order
    everyone: Group
    columns: IntArray  # (series, states): where each of its states stands among its sensor's
    standings: Array
    newest: float  # the latest time of any sensor


EMPTY = Catalog(
    schema.Mark(), [], {}, group_of([], []), np.empty((0, 1), int), at.blank(0, at.COUNTERS), -inf
)


def current(database: sqlite3.Connection | None, earlier: Catalog) -> Catalog:
    mark = schema.mark_of(database)
    if mark == earlier.mark:
        return earlier
    if not database or mark == EMPTY.mark:
        return EMPTY
    _, series, entries, everyone, columns, *_ = earlier
    if mark.names != earlier.mark.names:
        series = at.stored_series(database)  # type: ignore[assignment]
        entries = _entries(series)
        everyone, columns = group_of(list(entries.values()), series), _columns(series, entries)
    standings = at.stored_standings(database, len(series))
    dated = standings[:, at.DATED] > 0
    staying = dated & (standings[:, at.STAY + under_way.STATE] >= 0)
    ends = standings[dated, at.NEWEST], standings[staying, at.STAY + under_way.END], [-inf]
    newest = float(np.nanmax(np.hstack(ends)))
    return Catalog(mark, series, entries, everyone, columns, standings, newest)


def _entries(series: list[StoredSeries]) -> dict[SensorName, Entry]:
    entries: dict[SensorName, Entry] = {}
    for former in False, True:
        for number, each in enumerate(series):
            if each and (each.status == "former") == former:
                states, channels, _ = each.labels
                if later := entries.get(name := (each.route, each.key)):
                    states = tuple(dict.fromkeys(later.states + states))
                    channels = tuple(dict.fromkeys(later.channels + channels))
                entries[name] = Entry([*(later.numbers if later else ()), number], states, channels)
    return dict(sorted(entries.items()))


def _columns(series: list[StoredSeries], entries: dict[SensorName, Entry]) -> IntArray:
    widths = [len(each.labels.states) for each in series if each]
    width = max([1, *widths, *(len(entry.states) for entry in entries.values())])
    columns = np.tile(np.arange(width), (len(series), 1))
    for numbers, states, _ in entries.values():
        for number in numbers[1:]:
            own = series[number].labels.states
            columns[number, : len(own)] = list(map(states.index, own))
    return columns
