"""One sensor that came with no model: its warm-up, its models in turn, and what waits for a fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import stale_with_no_state
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.recorder.rule import Memories
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.discovery.channels import find_channels
from streamhmm.learning.discovery.memory import STRETCH, Stretch
from streamhmm.learning.discovery.refit import Refit, blank_model, moments_of
from streamhmm.learning.discovery.schedule import WARM_UP, Discovery
from streamhmm.model import storage
from streamhmm.model.hmm import HMM
from streamhmm.service.replaying import news_log
from streamhmm.service.tracking.given import GivenModel
from streamhmm.service.tracking.waitlist import Run, Waitlist

log = news_log(__name__)


def _as_columns(body: dict[str, Any]) -> None:
    """Version 1 had a map for each waiting reading, and lists for the stretch."""
    body["waiting"] = [
        item if isinstance(item, str) else [list(item[1]), np.array([[item[0], *item[1].values()]])]
        for item in body["waiting"]
    ]
    stretch = body["progress"][1]
    body["progress"][1], body["legacy"] = [np.array(stretch)] if stretch else [], None


_FORMAT = storage.Format(
    "cold start",
    fields=("waiting", "progress", "discovery", "model", "tracker", "refit", "legacy"),
    upgrades={2: [_as_columns]},
)


class Search(NamedTuple):
    """What the models that are fitted for a route's sensors are held to."""

    most_states: int | None
    channels: Sequence[str] | None
    every: float | None


class Newcomer:
    """Takes readings and commands from `waiting`, in order, until it needs a fit.

    Then `refit` is set, and nothing moves until `adopt` is given the result. So each model takes
    effect at an index that the readings alone decide.
    """

    def __init__(self, key: str, search: Search, new_tracker: Callable[[HMM], GivenModel]) -> None:
        self.key, self._search, self._new_tracker = key, search, new_tracker
        self.waiting = Waitlist()
        self.refit: Refit | None = None
        self.legacy: Memories | None = None  # of its records under a given model, until it has one
        self.tracker: GivenModel | None = None  # None in the warm-up, like the next
        self._discovery: Discovery | None = None
        self._count = 0  # the readings that have had their turn
        self._stretch: list[Array] = []  # tables of those not yet reviewed
        self._alarmed = False  # any of them
        self.frozen = False
        self._keys = (key,)

    def advance(self, types: Collection[str], ending: bool = False) -> list[Records]:
        """The records of all that need not wait. If `ending`, a short warm-up has to do."""
        if not (self.tracker or self.refit) and len(self.waiting) >= (1 if ending else WARM_UP):
            self._end_warm_up()
        records: list[Records] = []
        while self.tracker and self.waiting and not self.refit:
            if not (action := self.waiting.take_command()):
                records += self._follow(self.tracker, types)
            elif action == "stale":
                records += self.tracker.stale(self.key, math.nan)
            else:
                records += self._obey(self.tracker, action)
        return records

    def adopt(self, found: HMM, types: Collection[str]) -> list[Records]:
        """Put the model that `refit` gave in force, if the rules take it, and end the old one."""
        assert self._discovery
        earlier, self.refit, owed = self.tracker, None, list[Records]()
        if earlier and not self._discovery.adopt(earlier.fleet.model, found):
            return []
        if not earlier or len(found.states) > len(earlier.fleet.model.states):
            log.info("%.100s, from reading %d: %s", self.key, self._count, _summary(found))
        tracker = self._new_tracker(found)
        if earlier:  # it is left whole, since another thread may be reading its fleet
            owed = earlier.catch_up(self._keys, types)
        known = earlier.recorder.memories(self._keys) if earlier else self.legacy
        tracker.inherit(known or tracker.recorder.blank(self._keys))
        self.tracker, self.legacy = tracker, None
        return owed

    def move(
        self, new_tracker: Callable[[HMM], GivenModel], types: Collection[str]
    ) -> list[Records]:
        """Go on under another lag, sensitivity or learning."""
        earlier, self._new_tracker = self.tracker, new_tracker
        if not earlier:
            return []
        self.tracker = new_tracker(earlier.fleet.model)
        return self.tracker.take_over(earlier, self._keys, types)

    def stale_in_warm_up(self, time: float, route: str | None) -> Records:
        """The record of its last reading, of which there is no estimate yet."""
        before = int(self.legacy.fields["count"].item()) if self.legacy else 0
        for run in self.waiting.runs():
            time = float(run.table[-1, 0])
        index = before + len(self.waiting) - 1
        return Records.of([stale_with_no_state(self.key, index, time, route)])

    def _end_warm_up(self) -> None:
        runs = list(islice(self.waiting.runs(), WARM_UP))
        channels = self._search.channels or _channels_of(runs)
        table = np.concatenate([run.under(channels) for run in runs])[:WARM_UP]
        self._discovery = Discovery.after(len(table), len(channels), self._search.most_states)
        blank = blank_model(channels, self._search.every)
        self.refit = self._discovery.first_fit(blank, Stretch(0, table[:, 0], table[:, 1:]))

    def _follow(self, tracker: GivenModel, types: Collection[str]) -> list[Records]:
        """Take readings, up to the next review or command."""
        room = STRETCH - self._count % STRETCH
        table = self.waiting.take_readings(room, tracker.fleet.model.channels or ())
        owners = np.zeros(len(table), np.int64)
        readings = Readings(self._keys, owners, table[:, 1:].copy(), table[:, 0].copy())
        estimates = tracker.estimates_for(readings)
        records = tracker.recorder.update(readings, estimates, types)
        self._stretch.append(table)
        self._count += len(table)
        self._alarmed |= bool(estimates.alarm.any())
        if len(table) == room:
            self._review(tracker)
        return [records] if records else []

    def _review(self, tracker: GivenModel) -> None:
        assert self._discovery
        table, alarmed = np.concatenate(self._stretch), self._alarmed
        self._stretch, self._alarmed = [], False
        if not self.frozen:
            stretch = Stretch(self._count - STRETCH, table[:, 0], table[:, 1:])
            with np.errstate(all="ignore"):  # any finite number is a reading, however wild
                if self._discovery.review(stretch, alarmed, tracker.fleet.model, self._now):
                    self.refit = self._discovery.refit(self._now())

    def _obey(self, tracker: GivenModel, action: str) -> list[Records]:
        assert self._discovery
        if action in ("freeze", "resume"):
            self.frozen = action == "freeze"
        if action == "accept" and not self.frozen and self._discovery.accept(tracker.fleet.model):
            self.refit = self._discovery.refit(self._now())
            return tracker.end_alarm(self.key)
        if action == "accept" or tracker.fleet.learn:
            return tracker.command(action, self.key)
        return []

    def _now(self) -> HMM:
        assert self.tracker
        return self.tracker.fleet.model_of(self.key)

    def save(self) -> bytes:
        tracker, refit = self.tracker, self.refit
        content = {
            "waiting": self.waiting.saved(),
            "progress": [self._count, self._stretch, self._alarmed, self.frozen],
            "discovery": self._discovery and self._discovery.saved(),
            "model": tracker and tracker.fleet.model.to_bytes(),
            "tracker": tracker and tracker.save(self._keys),
            "refit": refit and refit.saved(),
            "legacy": self.legacy,
        }
        return _FORMAT.seal(content)

    def restore(self, data: bytes) -> None:
        with _FORMAT.opened(data, f"sensor {self.key!r}") as saved:
            self.waiting = Waitlist(saved["waiting"])
            self._count, self._stretch, self._alarmed, self.frozen = saved["progress"]
            self._discovery = saved["discovery"] and Discovery.restore(saved["discovery"])
            self.refit = saved["refit"] and Refit.restore(saved["refit"])
            self.legacy = saved["legacy"] and Memories(*saved["legacy"])
        if saved["model"]:
            self.tracker = self._new_tracker(HMM.from_bytes(saved["model"]))
            if saved.version == 1:
                self.tracker.restore_version_1(self.key, saved["tracker"])
            else:
                self.tracker.restore(saved["tracker"])


def _channels_of(runs: list[Run]) -> list[str]:
    """By the warm-up alone: a run may reach past it, and name fields that come later."""
    rows = ((run.fields, row) for run in runs for row in run.table[:WARM_UP, 1:].tolist())
    readings = [dict(zip(*row, strict=True)) for row in islice(rows, WARM_UP)]
    return find_channels(readings) if any(readings) else ["value"]


def _summary(model: HMM) -> str:
    means = (", ".join(f"{mean:.4g}" for mean in row) for row in moments_of(model)[0])
    states = sorted(f"state {name} at {at}" for name, at in zip(model.states, means, strict=True))
    return f"channels {', '.join(model.channels or ())}; {'; '.join(states)}"
