"""What a report tells of a sensor, whether from a recording or from a service's history."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.recorder.record import Record
from streamhmm.features import Portraits
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.hmm import HMM
from streamhmm.presentation import timeline
from streamhmm.presentation.describe import portraits_in_words
from streamhmm.web.report.verdict import Reason, of_alarms, of_visits
from streamhmm.web.report.wording import Wording

MOST_CHANNELS = 48
SURPRISE = "surprise, in nats"
Column = tuple[str, list[str]]  # a heading, and a cell for each state


class Visits(NamedTuple):
    """The episodes, in order. `state` is a position among the names that are shown."""

    start: Array
    end: Array
    state: IntArray


class Envelope(NamedTuple):
    """Stretches of readings. Each column has an entry for each stretch."""

    name: str
    x: Array
    y: Array
    low: Array | None
    high: Array | None
    joined: NDArray[np.bool_]  # to the one before
    symbols: Sequence[str] | None


class WholeCycle(NamedTuple):
    start: float
    end: float | None  # None while it runs
    integrals: dict[str, float]


class Incident(NamedTuple):
    """An alarm or a notice, with the records of its start and of each change."""

    start: float
    end: float  # infinite if it has not ended
    records: list[Record]

    @property
    def channels(self) -> list[str]:
        """The one that its sentence begins with comes first."""
        names = dict.fromkeys(name for record in self.records for name in record.channels or ())
        sentence = self.records[0].message or ""
        return sorted(names, key=lambda name: -len(name) * sentence.startswith(f"{name} "))


@dataclass(eq=False)
class Account(ABC):
    """Every start and end is a place on the axis that `wording` describes."""

    name: str
    wording: Wording
    extent: tuple[float, float]
    model: HMM | None
    states: Sequence[str]
    channels: Sequence[str]
    visits: Visits
    jobs: list[WholeCycle]
    alarms: list[Incident]
    notices: list[Incident]

    @abstractmethod
    def levels(self) -> list[Column]:
        """What each state is like."""

    @abstractmethod
    def tracks(
        self, channels: Sequence[str], most: int, closer: Sequence[tuple[float, float]]
    ) -> Iterator[timeline.Curve | timeline.Strips | Envelope]:
        """The channels and the surprise, in about `most` marks each, with more where `closer`."""

    @property
    @abstractmethod
    def about_levels(self) -> str: ...

    @property
    @abstractmethod
    def closest(self) -> float:
        """The least that is worth showing on each side of an alarm."""

    def unit_of(self, channel: str) -> str:
        units = self.model.units if self.model else None
        return dict(zip(self.channels, units or (), strict=False)).get(channel, "")

    def titled(self, channel: str) -> str:
        return f"{channel}, in {unit}" if (unit := self.unit_of(channel)) else channel

    @cached_property
    def lengths(self) -> Array:
        return self.visits.end - self.visits.start

    @cached_property
    def totals(self) -> Array:
        return np.bincount(self.visits.state, self.lengths, len(self.states)).astype(np.float64)

    @property
    def no_data(self) -> float:
        span = self.extent[1] - self.extent[0]
        lacking = span - float(self.totals.sum())
        return lacking if lacking > max(1e-3, 1e-9 * span) else 0.0

    @cached_property
    def heard(self) -> Array:
        """(N, 2): the start and the end of each unbroken time with data."""
        order = self.visits.start.argsort(kind="stable")
        start, end = self.visits.start[order], np.maximum.accumulate(self.visits.end[order])
        first, last = timeline.runs(np.zeros(len(start)), start > np.roll(end, 1) + 1e-3)
        return np.column_stack([start[first], end[last]])

    def pieces(self, incident: Incident) -> Array:
        """Its times with data: an alarm does not count a weekend on which nothing was logged."""
        first = self.heard[:, 1].searchsorted(incident.start, "right")
        last = self.heard[:, 0].searchsorted(incident.end)
        return self.heard[first:last].clip(incident.start, incident.end)

    @cached_property
    def alarm_lengths(self) -> Array:
        return np.array([np.diff(self.pieces(alarm)).sum() for alarm in self.alarms])

    @cached_property
    def reasons(self) -> list[Reason]:
        """For the verdict on the fit. There are none where there is nothing to judge."""
        return list(self._reasons()) if self.model and self.totals.any() else []

    def _reasons(self) -> Iterator[Reason]:
        assert self.model
        yield of_alarms(self.alarm_lengths.sum() / self.totals.sum())
        if len(self.model.states) > 1 and (step := self.wording.step_of(self.model)):
            places = {name: at for at, name in enumerate(self.model.states)}
            known = [at for at, name in enumerate(self.states) if name in places]
            own = [places[self.states[at]] for at in known]
            rates = self.model.chain_edges.matrix()[np.ix_(own, own)] * (1 - np.eye(len(own)))
            expected = self.totals[known] @ rates / (step * self.model.hop)
            before, after = self.visits.state[:-1], self.visits.state[1:]
            entered = after[(before != after) & np.isin(before, known)]
            seen = np.bincount(entered, minlength=len(self.states))[known]
            if known:
                yield of_visits([self.states[at] for at in known], seen, expected)


@dataclass
class Subject:
    """All that a page is made of."""

    title: str
    zone: tzinfo
    accounts: Sequence[Account]
    method: list[str]  # how it was made, in sentences
    cautions: list[str] = field(default_factory=list)  # those of them that belong at the top


def incidents(placed: Iterable[tuple[float, Record]]) -> tuple[list[Incident], list[Incident]]:
    """The alarms and the notices among a sensor's records, each given with its place."""
    alarms, notices = list[Incident](), list[Incident]()
    for x, record in placed:
        standing = bool(alarms) and alarms[-1].end == inf
        if record.type == "notice":
            notices.append(Incident(x, x, [record]))
        elif record.type == "alarm" and not standing and record.alarm:
            alarms.append(Incident(x, inf, [record]))
        elif record.type == "alarm" and standing and record.alarm:
            alarms[-1].records.append(record)
        elif record.type == "alarm" and standing:
            alarms[-1] = alarms[-1]._replace(end=x)
    return alarms, notices


def jobs_in(placed: Iterable[tuple[float, Record]], seconds: float | None) -> list[WholeCycle]:
    """From a sensor's records and their places, on an axis with so many `seconds` to a step."""
    jobs = list[WholeCycle]()
    for x, record in placed:
        if record.type != "cycle":
            continue
        if jobs and jobs[-1].end is None:
            jobs.pop()
        times = record.start, record.end
        start, end = (time.timestamp() / (seconds or 1) if time else x for time in times)
        integrals = record.integrals if seconds else None
        jobs.append(WholeCycle(start, None if record.running else end, integrals or {}))
    return jobs


def portrait_columns(
    portraits: Portraits, channels: Sequence[str], interval: float | None
) -> list[Column]:
    return list(portraits_in_words(portraits, channels[:MOST_CHANNELS], interval))
