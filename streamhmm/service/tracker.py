"""Readings in, records out, for all the sensors that start from one model."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import compress
from math import isnan, nan
from typing import Any

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.events import Readings
from streamhmm.formats.records import READING, Record
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM

_Facts = tuple[int, float, float, bool]  # a reading's index, time, surprise and alarm


@dataclass(slots=True)
class _Sensor:
    """What a sensor's records need, beyond what the engine keeps."""

    key: str
    latest: tuple[_Facts, Sequence[float]] = ((-1, nan, nan, False), ())  # and as it was filtered
    waiting: deque[_Facts] = field(default_factory=deque)  # for their smoothed records
    state: str | None = None  # the last smoothed one
    alarm: tuple[str, ...] | None = None  # the channels behind an alarm that is on
    offset: int = 0  # its readings under earlier models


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
        keys, times, lag = readings.keys, readings.times, self._fleet.lag
        estimates = self._fleet.update_many(keys, readings.values, times)
        columns = estimates.index, estimates.surprise, estimates.alarm, estimates.filtered
        rows = zip(keys, times, *(column.tolist() for column in columns), strict=True)
        smoothed = estimates.smoothed.tolist()
        values = READING in types and self._fleet.model.encoder.many(readings.values).tolist()

        records: list[Record] = []
        for row, (key, time, index, surprise, alarm, filtered) in enumerate(rows):
            sensor = self.sensors.get(key) or self.sensors.setdefault(key, _Sensor(key))
            sensor.latest = latest = (sensor.offset + index, time, surprise, alarm), filtered
            if values:
                records.append(
                    self._record(READING, key, *latest, None, self._channels, values[row])
                )
            if "filtered" in types:
                records.append(self._record("filtered", key, *latest))
            if alarm != (sensor.alarm is not None):
                channels = sensor.alarm
                if channels is None:
                    channels = tuple(compress(self._channels, estimates.alarm_channels[row]))
                sensor.alarm = channels if alarm else None
                if "alarm" in types:
                    records.append(self._record("alarm", key, *latest, channels=channels))
            sensor.waiting.append(latest[0])
            if len(sensor.waiting) > lag:
                self._settle(sensor, smoothed[row], types, records)
        return records

    def finish(self, key: str, types: Collection[str]) -> list[Record]:
        """The records of a sensor's last readings, smoothed as far as its stream went."""
        sensor = self.sensors[key]
        pending = self._fleet.pending(key).tolist() if sensor.waiting else []
        records: list[Record] = []
        for probabilities in pending[len(pending) - len(sensor.waiting) :]:
            self._settle(sensor, probabilities, types, records)
        return records

    def last(self, key: str) -> list[Record]:
        """The sensor's last filtered record."""
        return [self._record("filtered", key, *self.sensors[key].latest)]

    def stale(self, key: str) -> list[Record]:
        """The record of a sensor that has fallen silent: the last that was known of it."""
        return [self._record("stale", key, *self.sensors[key].latest)]

    def take_over(self, key: str, earlier: "Tracker") -> None:
        """Go on with the records of a sensor that has finished there, under this model."""
        sensor = earlier.sensors[key]
        (index, *_), _ = sensor.latest
        self.sensors[key] = replace(sensor, waiting=deque(), offset=index + 1)

    def command(self, action: str, key: str) -> None:
        getattr(self._fleet, action)(key)

    def fleet_of(self, key: str) -> Fleet:
        return self._fleet

    def snapshot_of(self, key: str) -> list[Any]:
        sensor = self.sensors[key]
        kept = [sensor.latest, list(sensor.waiting), sensor.state, sensor.alarm, sensor.offset]
        return [self._fleet.snapshot_of(key) if key in self._fleet else None, *kept]

    def restore_sensor(self, key: str, snapshot: Sequence[Any]) -> None:
        engine, latest, waiting, state, alarm, offset = snapshot
        if engine:  # there is none between `take_over` and the next reading
            self._fleet.restore_sensor(key, engine)
        channels = None if alarm is None else tuple(alarm)
        self.sensors[key] = _Sensor(key, latest, deque(waiting), state, channels, offset)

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
        values: list[float] | None = None,
    ) -> Record:
        index, seconds, surprise, alarm = facts
        time = None if isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
        state = self._states[probabilities.index(max(probabilities))]
        by_name = dict(zip(self._states, probabilities))  # noqa: B905 (a keyword doubles its cost)
        return Record(
            kind, key, index, time, state, by_name, surprise, alarm, previous, channels, values
        )
