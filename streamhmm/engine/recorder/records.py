"""Many records, as columns."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, compress, islice, repeat
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.recorder.record import READING, Record, moment
from streamhmm.engine.recorder.trace import Trace
from streamhmm.kernels.records import table as at
from streamhmm.kernels.runtime.layout import Array, IntArray

TABLE_TYPES = (READING, "filtered", "smoothed", "change")  # by their numbers in the table
FEW = 24  # rows, below which numpy's calls cost more than they save
SLICE = 2048  # rows made into objects at a time, so that they are read while in the cache

Item = TypeVar("Item")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Legend(NamedTuple):
    """What the numbers in a table of records stand for."""

    keys: NDArray[Any]  # by SENSOR; some may be unused
    states: tuple[str, ...]
    previous: tuple[str | None, ...]  # the states, those of earlier models, and None at -1
    channels: tuple[str, ...]
    route: str | None
    interval: float | None = None  # the model's step, in seconds


_NO_NAMES = Legend(np.empty(0, object), (), (None,), (), None)
_NO_TABLE = np.empty((0, at.PROBABILITIES))


class Records(Sequence[Record]):
    """Records of one route and one model, in order. Nothing changes them once they are made.

    Those of TABLE_TYPES are the rows of `table`, whose columns kernels/records/table.py names.
    The others are the objects in `rare`, each before the row that `places` gives.
    """

    __slots__ = ("names", "places", "rare", "table", "trace", "values")

    def __init__(
        self,
        table: Array,
        names: Legend,
        rare: Sequence[Record] = (),
        places: Sequence[int] = (),
        values: Array | None = None,  # by CAUSE, if there are READING records
        trace: Trace | None = None,  # for a history; `only` leaves it behind
    ) -> None:
        self.table, self.names, self.values = table, names, values
        self.rare, self.places, self.trace = rare, places, trace

    @classmethod
    def of(cls, records: Iterable[Record]) -> Records:
        """From objects of one route; a `Records` is returned as it is."""
        if isinstance(records, Records):
            return records
        rare = list(records)
        names = _NO_NAMES._replace(route=rare[0].route) if rare else _NO_NAMES
        return cls(_NO_TABLE, names, rare, [0] * len(rare))

    @property
    def route(self) -> str | None:
        return self.names.route

    def only(self, types: Collection[str]) -> Records:
        """Those of these types."""
        table, places = self.table, self.places
        kinds, wanted = table[:, at.TYPE], [name in types for name in TABLE_TYPES]
        if not (any(wanted) or self.rare):
            return _NONE
        if len(table) >= FEW or not all(wanted[int(kind)] for kind in kinds.tolist()):
            rows = np.flatnonzero(np.array(wanted)[kinds.astype(np.intp)])
            if len(rows) < len(table):
                table, places = table[rows], places and rows.searchsorted(places).tolist()
        values = self.values if READING in types else None
        if not self.rare:
            return Records(table, self.names, values=values)
        kept = [record.type in types for record in self.rare]
        rare, places = list(compress(self.rare, kept)), list(compress(places, kept))
        return Records(table, self.names, rare, places, values)

    def keys(self) -> list[str]:
        """Of the table's rows."""
        keys: list[str] = self.names.keys[self.whole(at.SENSOR)].tolist()
        return keys

    def whole(self, column: int) -> IntArray:
        """A column of the table that holds whole numbers."""
        return self.table[:, column].astype(np.int64)

    def micros(self) -> NDArray[Any]:
        """The table's times as datetime64, rounded as `moment` rounds them."""
        fraction, seconds = np.modf(self.table[:, at.TIME])
        return np.asarray(seconds.astype("M8[s]") + np.rint(fraction * 1e6).astype("m8[us]"))

    def merged(self, of_rows: Iterable[Item], of_rare: Iterable[Item]) -> Iterator[Item]:
        """One item for each row of the table and one for each rare record, in order."""
        rows, parts, last = iter(of_rows), list[Iterable[Item]](), 0
        for place, item in zip(self.places, of_rare, strict=True):
            parts += islice(rows, place - last), (item,)
            last = place
        return chain(*parts, rows)

    def __len__(self) -> int:
        return len(self.table) + len(self.rare)

    def __bool__(self) -> bool:
        return bool(self.trace or self.rare or len(self.table))

    def __iter__(self) -> Iterator[Record]:
        table = self.table
        rows: Iterator[Record]
        if len(table) < FEW:
            rows = map(self._record, table.tolist())
        else:
            slices = (table[start : start + SLICE] for start in range(0, len(table), SLICE))
            parts = (Records(each, self.names, values=self.values) for each in slices)
            rows = chain.from_iterable(map(Records._many, parts))
        return self.merged(rows, self.rare) if self.rare else rows

    @overload
    def __getitem__(self, position: int) -> Record: ...
    @overload
    def __getitem__(self, position: slice) -> list[Record]: ...
    def __getitem__(self, position: int | slice) -> Record | list[Record]:
        found = range(len(self))[position]
        if isinstance(found, range):
            return [self[each] for each in found]
        places = self.places
        before = bisect_left(range(len(places)), found, key=lambda n: places[n] + n)
        if before < len(places) and places[before] + before == found:
            return self.rare[before]
        return self._record(self.table[found - before].tolist())

    def __repr__(self) -> str:
        return f"<{len(self)} records>"

    def _record(self, row: list[float]) -> Record:
        kind, cause, sensor, index, time, surprise, alarm, state, previous, *shares = row
        keys, states, earlier, channels, route, _ = self.names
        values = None if self.values is None or kind != at.READING else self.values[int(cause)]
        return Record(
            TABLE_TYPES[int(kind)],
            keys[int(sensor)],
            int(index),
            moment(time),
            states[int(state)],
            dict(zip(states, shares)),  # noqa: B905 (a keyword doubles its cost)
            surprise,
            alarm > 0,
            earlier[int(previous)],
            None if values is None else channels,
            None if values is None else values.tolist(),
            route,
        )

    def _many(self) -> Iterator[Record]:
        """As `_record` for each row, with no loop in Python."""
        table, names, kinds = self.table, self.names, self.whole(at.TYPE)
        shares = list(map(dict.copy, repeat(dict.fromkeys(names.states, 0.0), len(table))))
        for state, column in zip(names.states, table[:, at.PROBABILITIES :].T, strict=True):
            deque(map(operator.setitem, shares, repeat(state), column.tolist()), 0)
        channels: Iterable[Any] = repeat(None)
        values: Iterable[Any] = repeat(None)
        if self.values is not None and (read := kinds == at.READING).any():
            channels = _named((None, names.channels), read.astype(np.int64))
            lists = self.values[self.whole(at.CAUSE)[read]].tolist()
            values = _named((None, *lists), read.cumsum() * read)
        return map(
            Record,
            _named(TABLE_TYPES, kinds),
            self.keys(),
            self.whole(at.INDEX).tolist(),
            self._moments(),
            _named(names.states, self.whole(at.STATE)),
            shares,
            table[:, at.SURPRISE].tolist(),
            (table[:, at.ALARM] > 0).tolist(),
            _named(names.previous, self.whole(at.PREVIOUS)),
            channels,
            values,
            repeat(names.route),
        )

    def _moments(self) -> Iterable[datetime | None]:
        seconds = self.table[:, at.TIME]
        if (untimed := np.isnan(seconds)).any():
            return repeat(None) if untimed.all() else map(moment, seconds.tolist())
        return map(operator.add, repeat(_EPOCH), self.micros().view("m8[us]").tolist())


_NONE = Records(_NO_TABLE, _NO_NAMES)


def _named(names: Sequence[Any], numbers: IntArray) -> Any:
    return np.fromiter(names, object, len(names))[numbers].tolist()
