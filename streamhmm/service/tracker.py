"""Readings in, records out, for all the sensors that start from one model."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import compress
from math import isnan

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.events import Readings
from streamhmm.formats.records import Record
from streamhmm.learning.online import OnlineEM
from streamhmm.model.hmm import HMM

_Facts = tuple[int, datetime | None, float, bool]  # a reading's index, time, surprise and alarm


@dataclass(slots=True)
class _Sensor:
    """What a sensor's records need, beyond what the engine keeps."""

    key: str
    waiting: deque[_Facts] = field(default_factory=deque)  # for their smoothed records
    state: str | None = None  # the last smoothed one
    alarm: tuple[str, ...] | None = None  # the channels behind an alarm that is on


class Tracker:
    """Making one compiles the kernels that it needs, which takes seconds if none is cached."""

    def __init__(self, model: HMM, *, lag: int = 0, learn: OnlineEM | None = None) -> None:
        self._fleet = Fleet(model, lag=lag, learn=learn)
        self._states = model.states
        self._channels = model.channels or tuple(map(str, range(model.channel_count)))
        self.sensors: dict[str, _Sensor] = {}
        # Or the first readings would queue up at the broker while the last kernels compile.
        self._fleet.update_many(["spare"], np.full((1, model.channel_count), np.nan))
        self._fleet.remove("spare")

    def update(self, readings: Readings, types: Collection[str]) -> list[Record]:
        """The records of these types that the readings give. On ValueError nothing changed."""
        times = [None if isnan(t) else datetime.fromtimestamp(t, UTC) for t in readings.times]
        estimates = self._fleet.update_many(readings.keys, readings.values, readings.times)
        columns = estimates.index, estimates.surprise, estimates.alarm
        indexes, surprises, alarms = (column.tolist() for column in columns)
        filtered, smoothed = estimates.filtered.tolist(), estimates.smoothed.tolist()

        records: list[Record] = []
        for row, facts in enumerate(zip(indexes, times, surprises, alarms, strict=True)):
            key = readings.keys[row]
            sensor = self.sensors.get(key) or self.sensors.setdefault(key, _Sensor(key))
            if "filtered" in types:
                records.append(self._record("filtered", key, facts, filtered[row]))
            if "alarm" in types and alarms[row] != (sensor.alarm is not None):
                channels = sensor.alarm
                if channels is None:
                    channels = tuple(compress(self._channels, estimates.alarm_channels[row]))
                sensor.alarm = channels if alarms[row] else None
                records.append(self._record("alarm", key, facts, filtered[row], channels=channels))
            sensor.waiting.append(facts)
            if len(sensor.waiting) > self._fleet.lag:
                records += self._settle(sensor, smoothed[row], types)
        return records

    def finish(self, key: str, types: Collection[str]) -> list[Record]:
        """The records of a sensor's last readings, smoothed as far as its stream went."""
        sensor = self.sensors[key]
        pending = self._fleet.pending(key).tolist()
        unwritten = pending[len(pending) - len(sensor.waiting) :]
        return [record for row in unwritten for record in self._settle(sensor, row, types)]

    def _settle(
        self, sensor: _Sensor, probabilities: list[float], types: Collection[str]
    ) -> Iterator[Record]:
        """The records of the oldest waiting reading."""
        facts = sensor.waiting.popleft()
        record = self._record("smoothed", sensor.key, facts, probabilities)
        if "smoothed" in types:
            yield record
        if "change" in types and record.state != sensor.state:
            yield self._record("change", sensor.key, facts, probabilities, previous=sensor.state)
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
        index, time, surprise, alarm = facts
        state = self._states[probabilities.index(max(probabilities))]
        by_name = dict(zip(self._states, probabilities, strict=True))
        return Record(kind, key, index, time, state, by_name, surprise, alarm, previous, channels)
