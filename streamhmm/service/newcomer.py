"""One sensor that came with no model: its warm-up, its models in turn, and what waits for a fit."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from streamhmm.formats.events import Readings
from streamhmm.formats.records import Record
from streamhmm.learning.discovery.channels import find_channels
from streamhmm.learning.discovery.memory import STRETCH, Stretch
from streamhmm.learning.discovery.refit import Refit, blank_model, moments_of
from streamhmm.learning.discovery.schedule import WARM_UP, Discovery
from streamhmm.model import storage
from streamhmm.model.hmm import HMM
from streamhmm.service.tracker import Tracker

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
Reading = tuple[float, dict[str, float]]  # its time and its numeric fields


@dataclass(frozen=True)
class Terms:
    """What all the sensors of a cold start share."""

    most_states: int | None
    channels: Sequence[str] | None
    every: float | None
    new_tracker: Callable[[HMM], Tracker]


class Newcomer:
    """Takes readings and commands from `waiting`, in order, until it needs a fit.

    Then `refit` is set, and nothing moves until `adopt` is given the result. So each model takes
    effect at an index that the readings alone decide.
    """

    def __init__(self, key: str, terms: Terms) -> None:
        self.key, self._terms = key, terms
        self.waiting: deque[Reading | str] = deque()
        self.refit: Refit | None = None
        self.tracker: Tracker | None = None  # None in the warm-up, like the next
        self._discovery: Discovery | None = None
        self._count = 0  # the readings that have had their turn
        self._stretch: list[list[float]] = []  # those not yet reviewed: each one's time and values
        self._alarmed = False  # any of them
        self._frozen = False

    def advance(self, types: Collection[str], ending: bool = False) -> list[Record]:
        """The records of all that need not wait. If `ending`, a short warm-up has to do."""
        if not (self.tracker or self.refit) and (ending or len(self.waiting) >= WARM_UP):
            self._end_warm_up()
        records: list[Record] = []
        while self.tracker and self.waiting and not self.refit:
            if not isinstance(self.waiting[0], str):
                records += self._follow(self.tracker, types)
            elif (action := str(self.waiting.popleft())) == "stale":
                records += self.tracker.stale(self.key)
            else:
                self._obey(action)
        return records

    def adopt(self, found: HMM, types: Collection[str]) -> list[Record]:
        """Put the model that `refit` gave in force, if the rules take it, and end the old one."""
        assert self._discovery
        earlier, self.refit, records = self.tracker, None, list[Record]()
        if earlier is None or self._discovery.adopt(self._fitted(), found):
            if earlier is None or len(found.states) > len(self._fitted().states):
                log.info("%.100s, from reading %d: %s", self.key, self._count, _summary(found))
            self.tracker = self._terms.new_tracker(found)
            if earlier:
                records = earlier.finish(self.key, types)
                self.tracker.take_over(self.key, earlier)
                # So that the sensor can be saved or commanded before its next reading.
                self.tracker.fleet_of(self.key).update_many(
                    self.key, np.empty((0, found.channel_count))
                )
        return records

    def _end_warm_up(self) -> None:
        readings = [item for item in self.waiting if not isinstance(item, str)][:WARM_UP]
        channels = self._terms.channels or find_channels([fields for _, fields in readings])
        table = np.array([_row(reading, channels) for reading in readings])
        self._discovery = Discovery.after(len(table), len(channels), self._terms.most_states)
        blank = blank_model(channels, self._terms.every)
        self.refit = self._discovery.first_fit(blank, Stretch(0, table[:, 0], table[:, 1:]))

    def _follow(self, tracker: Tracker, types: Collection[str]) -> list[Record]:
        """Take readings, up to the next review or command."""
        channels, start = self._fitted().channels or (), len(self._stretch)
        while self.waiting and len(self._stretch) < STRETCH:
            if isinstance(reading := self.waiting[0], str):
                break
            self._stretch.append(_row(reading, channels))
            self.waiting.popleft()
        table = np.array(self._stretch[start:])
        keys = [self.key] * len(table)
        records = tracker.update(
            Readings(keys, table[:, 1:], table[:, 0].tolist(), keys), {*types, "filtered"}
        )
        self._count += len(table)
        self._alarmed |= any(record.alarm for record in records if record.type == "filtered")
        if len(self._stretch) == STRETCH:
            self._review()
        return [record for record in records if record.type in types]

    def _review(self) -> None:
        assert self._discovery
        table, alarmed, fitted = np.array(self._stretch), self._alarmed, self._fitted()
        self._stretch, self._alarmed = [], False
        if not self._frozen:
            stretch = Stretch(self._count - STRETCH, table[:, 0], table[:, 1:])
            with np.errstate(all="ignore"):  # any finite number is a reading, however wild
                if self._discovery.review(stretch, alarmed, fitted, self._now):
                    self.refit = self._discovery.refit(self._now())

    def _obey(self, action: str) -> None:
        assert self.tracker
        assert self._discovery
        fleet = self.tracker.fleet_of(self.key)
        if action in ("freeze", "resume"):
            self._frozen = action == "freeze"
        if action == "accept" and not self._frozen and self._discovery.accept(self._fitted()):
            self.refit = self._discovery.refit(self._now())
        elif action == "accept" or fleet.learn:
            getattr(fleet, action)(self.key)

    def _fitted(self) -> HMM:
        assert self.tracker
        return self.tracker.fleet_of(self.key).model

    def _now(self) -> HMM:
        assert self.tracker
        return self.tracker.fleet_of(self.key).model_of(self.key)

    def snapshot(self) -> bytes:
        tracker, refit = self.tracker, self.refit
        content = {
            "waiting": list(self.waiting),
            "progress": [self._count, self._stretch, self._alarmed, self._frozen],
            "discovery": self._discovery and self._discovery.saved(),
            "model": tracker and self._fitted().to_bytes(),
            "tracker": tracker and tracker.snapshot_of(self.key),
            "refit": refit and refit.saved(),
        }
        return storage.seal("cold start", FORMAT_VERSION, content)

    @classmethod
    def restore(cls, key: str, terms: Terms, snapshot: bytes) -> Newcomer:
        self = cls(key, terms)
        with storage.unsealed("cold start", FORMAT_VERSION, snapshot, f"sensor {key!r}") as saved:
            self.waiting.extend(saved["waiting"])
            self._count, self._stretch, self._alarmed, self._frozen = saved["progress"]
            self._discovery = saved["discovery"] and Discovery.restore(saved["discovery"])
            self.refit = saved["refit"] and Refit.restore(saved["refit"])
        if saved["model"]:
            self.tracker = terms.new_tracker(HMM.from_bytes(saved["model"]))
            self.tracker.restore_sensor(key, saved["tracker"])
        return self


def _row(reading: Reading, channels: Sequence[str]) -> list[float]:
    time, fields = reading
    return [time, *(fields.get(name, math.nan) for name in channels)]


def _summary(model: HMM) -> str:
    means = (", ".join(f"{mean:.4g}" for mean in row) for row in moments_of(model)[0])
    states = sorted(f"state {name} at {at}" for name, at in zip(model.states, means, strict=True))
    return f"channels {', '.join(model.channels or ())}; {'; '.join(states)}"
