"""Episodes, cycles, alarms and notices, as the records that were written."""

from collections.abc import Iterator
from math import inf, isfinite, isnan, nan
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamhmm.engine.recorder.record import Record, moment
from streamhmm.kernels.history.tally import EPISODE_HEAD, STATE
from streamhmm.kernels.history.thinning import END, SERIES, START
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.history import rows
from streamhmm.service.history.sensors import Selection

_RECORD = msgspec.msgpack.Decoder(Record)
_ROW_BITS = 20  # a row's place is its block's position, and then these bits for the row in it


class AlarmSpan(NamedTuple):
    record: Record  # that began it
    start: float
    end: float | None  # None while it stands


class PastStays(NamedTuple):
    start: Array
    end: Array
    state: IntArray  # a position in the sensor's states


class Listing:
    """The rows of one kind that overlap a span. Only their heads are read, until one is wanted."""

    def __init__(
        self,
        chosen: Selection,
        kind: str,
        since: float | None = None,
        until: float | None = None,
        columns: int | slice = START,
    ) -> None:
        if kind not in rows.LISTS:
            raise ValueError(f"the lists are {', '.join(rows.LISTS)}, not {kind!r:.60}")
        self._chosen, self._kind, self.blocks = chosen, kind, list[int]()
        span = -inf if since is None else since, inf if until is None else until
        wanted, found, places = chosen.wanted, list[Array](), [np.empty(0, np.int64)]
        for position, (block, heads) in enumerate(chosen.heads(kind, *span)):
            self.blocks.append(block)
            kept = wanted[heads[:, SERIES].astype(np.int64)]
            own = np.flatnonzero(kept & _overlap(heads[:, START], heads[:, END], since, until))
            found.append(heads[own, columns])
            places.append(own + (position << _ROW_BITS))
        self.found = (
            np.concatenate(found) if found else np.empty((0, EPISODE_HEAD))[:, columns]
        )  # `columns`
        self._places: IntArray = np.concatenate(places)

    def __len__(self) -> int:
        return len(self._places)

    def by_start(self, newest_first: bool, offset: int, limit: int | None) -> IntArray:
        """Positions. Those that start together are in the order in which they were saved."""
        starts = np.nan_to_num(self.found, nan=-inf)
        starts = -starts[::-1] if newest_first else starts
        end = len(starts) if limit is None else min(offset + limit, len(starts))
        if end <= offset:
            return np.empty(0, np.int64)
        early = np.flatnonzero(starts <= np.partition(starts, end - 1)[end - 1])
        order: IntArray = early[starts[early].argsort(kind="stable")[offset:end]]
        return len(starts) - 1 - order if newest_first else order

    def records(self, positions: IntArray) -> list[Record]:
        places, made = self._places[positions], np.empty(len(positions), object)
        order = places.argsort()
        blocks, firsts = np.unique(places[order] >> _ROW_BITS, return_index=True)
        for block, own in zip(blocks.tolist(), np.split(order, firsts[1:]), strict=False):
            stored = self._chosen.rows(self.blocks[block])
            heads, tails = stored.at(places[own] & ((1 << _ROW_BITS) - 1))
            make = self._episode if self._kind == rows.EPISODES else self._record
            made[own] = np.fromiter(map(make, heads.tolist(), tails.tolist()), object, len(own))
        records: list[Record] = made.tolist()
        return records

    def _episode(self, head: list[float], tail: Any) -> Record:
        (number, start, end, state, seconds), (index, time, readings, *means) = head, tail
        series = self._chosen.series[int(number)]
        states, channels, numeric = series.labels
        return Record(
            "episode",
            series.key,
            int(index),
            moment(time),
            states[int(state)],
            route=series.route or None,
            start=moment(start),
            end=None if isnan(start) else moment(end),
            seconds=seconds if isfinite(seconds) else nan,
            readings=int(readings),
            means={channels[n]: means[n] if isfinite(means[n]) else nan for n in numeric},
        )

    def _record(self, head: list[float], tail: Any) -> Record:
        """Under the names that its route and states have now."""
        record, series = _RECORD.decode(tail), self._chosen.series[int(head[SERIES])]
        if record.probabilities and tuple(record.probabilities) != series.labels.states:
            names = dict(zip(record.probabilities, series.labels.states, strict=True))
            shares = {names[state]: share for state, share in record.probabilities.items()}
            record = replace(record, state=names[record.state or ""], probabilities=shares)
        return replace(record, route=series.route or None)


def stays(chosen: Selection, since: float | None, until: float | None) -> list[PastStays]:
    ended, last = (
        Listing(chosen, rows.EPISODES, since, until, slice(None)),
        chosen.heads_under_way(),
    )
    last = last[np.ones(len(last), bool) & _overlap(last[:, START], last[:, END], since, until)]
    heads = np.concatenate([ended.found, last])
    series, states = heads[:, [SERIES, STATE]].astype(np.int64).T
    starts, owners = heads[:, START], chosen.owners[series]
    ends = np.where(np.isnan(starts), nan, heads[:, END])
    states, order = chosen.catalog.columns[series, states], owners.argsort(kind="stable")
    groups = np.split(order, np.bincount(owners, minlength=len(chosen.sensors)).cumsum())[:-1]
    in_order = (own[starts[own].argsort(kind="stable")] for own in groups)
    return [PastStays(starts[own], ends[own], states[own]) for own in in_order]


def alarm_spans(
    chosen: Selection,
    since: float | None,
    until: float | None,
    limit: int | None,
) -> Iterator[AlarmSpan]:
    listing = Listing(chosen, rows.ALARMS, columns=slice(rows.PHASE + 1))
    owners = chosen.owners[listing.found[:, SERIES].astype(np.int64)]
    order = np.lexsort([listing.found[:, START], owners])
    owners, phases = owners[order], listing.found[order, rows.PHASE]
    # A change of channels is no new alarm, unless the beginning has been cut.
    turns = (phases != rows.CHANGED) | (np.diff(owners, prepend=-1) != 0)
    order, owners, phases = order[turns], owners[turns], phases[turns]
    starts, last = listing.found[order, START], np.diff(owners, append=-1) != 0
    ends = np.where(last, np.where(chosen.forgotten, chosen.last, inf)[owners], np.roll(starts, -1))
    own = np.flatnonzero((phases != rows.OFF) & _overlap(starts, ends, since, until))
    own = own[starts[own].argsort(kind="stable")[::-1][:limit]]
    spans = zip(listing.records(order[own]), starts[own].tolist(), ends[own].tolist(), strict=True)
    return (AlarmSpan(record, start, None if end == inf else end) for record, start, end in spans)


def _overlap(starts: Array, ends: Array, since: float | None, until: float | None) -> Any:
    """What has no time belongs to no span."""
    after = True if since is None else (starts >= since) | (ends > since) & (starts < since)
    return after if until is None else after & (starts < until)
