"""Readings in, records out, for all the sensors that start from one model."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import compress
from math import isnan
from typing import Any

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.events import Readings
from streamhmm.formats.records import Record
from streamhmm.learning.online import OnlineEM
from streamhmm.model.hmm import HMM

_Facts = tuple[int, float, float, bool]  # a reading's index, time, surprise and alarm


@dataclass(slots=True)
class _Sensor:
    """What a sensor's records need, beyond what the engine keeps."""

    key: str
    latest: tuple[_Facts, list[float]]  # with its filtered probabilities
    waiting: deque[_Facts] = field(default_factory=deque)  # for their smoothed records
    state: str | None = None  # the last smoothed one
    alarm: tuple[str, ...] | None = None  # the channels behind an alarm that is on


class Tracker:
    """Making one compiles the kernels that it needs, which takes seconds if none is cached."""

    def __init__(
        self, model: HMM, *, lag: int = 0, learn: OnlineEM | None = None, sensitivity: float = 1.0
    ) -> None:
        self._fleet = Fleet(model, lag=lag, learn=learn, sensitivity=sensitivity)
        self._states = model.states
        self._channels = model.channels or tuple(map(str, range(model.channel_count)))
        self.sensors: dict[str, _Sensor] = {}
        # Or the first readings would queue up at the broker while the last kernels compile.
        self._fleet.update_many(["spare"], np.full((1, model.channel_count), np.nan))
        self._fleet.remove("spare")

    def update(self, readings: Readings, types: Collection[str]) -> list[Record]:
        """The records of these types that the readings give. On ValueError nothing changed."""
        estimates = self._fleet.update_many(readings.keys, readings.values, readings.times)
        indexes, alarms = estimates.index.tolist(), estimates.alarm.tolist()
        all_facts = zip(indexes, readings.times, estimates.surprise.tolist(), alarms, strict=True)
        smoothed, lag = estimates.smoothed.tolist(), self._fleet.lag

        records: list[Record] = []
        for row, latest in enumerate(zip(all_facts, estimates.filtered.tolist(), strict=True)):
            key = readings.keys[row]
            sensor = self.sensors.get(key) or self.sensors.setdefault(key, _Sensor(key, latest))
            sensor.latest = latest
            if "filtered" in types:
                records.append(self._record("filtered", key, *latest))
            if alarms[row] != (sensor.alarm is not None):
                channels = sensor.alarm
                if channels is None:
                    channels = tuple(compress(self._channels, estimates.alarm_channels[row]))
                sensor.alarm = channels if alarms[row] else None
                if "alarm" in types:
                    records.append(self._record("alarm", key, *latest, channels=channels))
            sensor.waiting.append(latest[0])
            if len(sensor.waiting) > lag:
                self._settle(sensor, smoothed[row], types, records)
        return records

    def finish(self, key: str, types: Collection[str]) -> list[Record]:
        """The records of a sensor's last readings, smoothed as far as its stream went."""
        sensor, pending = self.sensors[key], self._fleet.pending(key).tolist()
        records: list[Record] = []
        for probabilities in pending[len(pending) - len(sensor.waiting) :]:
            self._settle(sensor, probabilities, types, records)
        return records

    def stale(self, key: str) -> list[Record]:
        """The record of a sensor that has fallen silent: the last that was known of it."""
        return [self._record("stale", key, *self.sensors[key].latest)]

    def fleet_of(self, key: str) -> Fleet:
        return self._fleet

    def snapshot_of(self, key: str) -> list[Any]:
        sensor = self.sensors[key]
        kept = [sensor.latest, list(sensor.waiting), sensor.state, sensor.alarm]
        return [self._fleet.snapshot_of(key), *kept]

    def restore_sensor(self, key: str, snapshot: Sequence[Any]) -> None:
        engine, (facts, filtered), waiting, state, alarm = snapshot
        self._fleet.restore_sensor(key, engine)
        channels = None if alarm is None else tuple(alarm)
        self.sensors[key] = _Sensor(key, (facts, list(filtered)), deque(waiting), state, channels)

    def _settle(
        self, sensor: _Sensor, probabilities: list[float], types: Collection[str], out: list[Record]
    ) -> None:
        """Add the records of the oldest waiting reading."""
        facts = sensor.waiting.popleft()
        record = self._record("smoothed", sensor.key, facts, probabilities)
        if "smoothed" in types:
            out.append(record)
        if record.state != sensor.state and "change" in types:
            out.append(self._record("change", sensor.key, facts, probabilities, sensor.state))
        sensor.state = record.state

    def _record(
        self,
        kind: str,
        key: str,
        facts: _Facts,
        probabilities: Sequence[float],
        previous: str | None = None,
        channels: tuple[str, ...] | None = None,
    ) -> Record:
        index, seconds, surprise, alarm = facts
        time = None if isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
        state = self._states[probabilities.index(max(probabilities))]
        by_name = dict(zip(self._states, probabilities))  # noqa: B905 (a keyword doubles its cost)
        return Record(kind, key, index, time, state, by_name, surprise, alarm, previous, channels)
