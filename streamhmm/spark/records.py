"""Estimates to records, by the rules of the service's `Tracker`, but a column at a time."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.estimates import Estimates
from streamhmm.engine.fleet import Fleet
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.spark.job import Job

Columns = dict[str, Any]  # of records of one type; a state is its position in the model


class _Rows(NamedTuple):
    sensors: IntArray
    indexes: IntArray
    facts: Array  # (rows, 3): the time, the surprise and the alarm
    probabilities: Array

    def at(self, which: NDArray[Any]) -> "_Rows":
        return _Rows._make(column[which] for column in self)


class Recorder:
    """A sensor is a position in `keys`, and in each array of `memory`. Rows come sorted by it."""

    def __init__(self, job: Job, keys: Sequence[str]) -> None:
        self._job, self.keys = job, np.array(keys, object)
        self.memory = {
            # The facts of the readings not yet smoothed, at index % lag.
            "waiting": np.zeros((len(keys), job.lag, 3)),
            "state": np.full(len(keys), np.nan),  # the last smoothed one
            "alarm": np.zeros(len(keys)),
            "channels": np.zeros((len(keys), job.model.channel_count)),  # that began the alarm
        }

    def update(self, sensors: IntArray, times: Array, estimates: Estimates) -> list[Columns]:
        lag, emit, index = self._job.lag, self._job.emit, estimates.index
        facts = np.column_stack([times, estimates.surprise, estimates.alarm])
        filtered = _Rows(sensors, index, facts, estimates.filtered)
        records = [self._columns("filtered", filtered)] if "filtered" in emit else []

        edges = np.flatnonzero(self._before("alarm", sensors, estimates.alarm) != estimates.alarm)
        channels = [self._alarm_channels(sensors[row], estimates, row) for row in edges.tolist()]
        if "alarm" in emit:
            records.append(self._columns("alarm", filtered.at(edges)) | {"channels": channels})

        earlier = self._delayed(sensors, index, facts) if lag else facts
        smoothed = _Rows(sensors, index - lag, earlier, estimates.smoothed)
        return records + self._settle(smoothed.at(index >= lag))

    def finish(self, fleet: Fleet) -> list[Columns]:
        """The records of every sensor's last readings, smoothed as far as its stream went."""
        lag, everyone = self._job.lag, range(len(self.keys))
        indexes = [np.arange(max(0, count - lag), count) for count in map(fleet.count, everyone)]
        sensors, index = np.repeat(everyone, list(map(len, indexes))), np.concatenate(indexes)
        facts = self.memory["waiting"][sensors, index % max(lag, 1)]
        pending = np.vstack(list(map(fleet.pending, everyone)))
        return self._settle(_Rows(sensors, index, facts, pending))

    def _delayed(self, sensors: IntArray, index: IntArray, facts: Array) -> Array:
        """For each row, the facts of its sensor's reading `lag` earlier."""
        lag, waiting = self._job.lag, self.memory["waiting"]
        first, last = _first_and_last(sensors, lag)
        earlier = np.roll(facts, lag, axis=0)
        earlier[first] = waiting[sensors[first], index[first] % lag]
        waiting[sensors[last], index[last] % lag] = facts[last]
        return earlier

    def _before(self, name: str, sensors: IntArray, values: NDArray[Any]) -> Array:
        """For each row, its sensor's value before it."""
        first, last = _first_and_last(sensors, 1)
        before = np.roll(values, 1).astype(np.float64)
        before[first] = self.memory[name][sensors[first]]
        self.memory[name][sensors[last]] = values[last]
        return before

    def _alarm_channels(self, sensor: int, estimates: Estimates, row: int) -> list[str]:
        flags = self.memory["channels"][sensor]
        if estimates.alarm[row]:
            flags[:] = estimates.alarm_channels[row]
        return list(compress(self._job.model.channels or map(str, range(len(flags))), flags))

    def _settle(self, rows: _Rows) -> list[Columns]:
        smoothed = self._columns("smoothed", rows)
        previous = self._before("state", rows.sensors, smoothed["state"])
        records = [smoothed] if "smoothed" in self._job.emit else []
        if "change" in self._job.emit:
            new = previous != smoothed["state"]
            records.append(self._columns("change", rows.at(new)) | {"previous": previous[new]})
        return records

    def _columns(self, kind: str, rows: _Rows) -> Columns:
        time, surprise, alarm = rows.facts.T
        return {
            "type": kind,
            "key": self.keys[rows.sensors],
            "index": rows.indexes.astype(float),
            "micros": np.rint(time * 1e6),
            "state": rows.probabilities.argmax(axis=1).astype(float),
            "surprise": surprise,
            "alarm": alarm,
            **{f"p{state}": column for state, column in enumerate(rows.probabilities.T)},
        }


def rejected_columns(rows: Sequence[Sequence[Any]]) -> Columns:
    keys, times, reasons = np.array(rows, object).reshape(-1, 3).T
    micros = np.rint(times.astype(float) * 1e6)
    return {"type": "rejected", "key": keys, "micros": micros, "reason": reasons}


def _first_and_last(sensors: IntArray, count: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows are among the first `count` of their sensor's, and which among the last."""
    first, last = np.ones((2, len(sensors)), bool)
    first[count:] = last[:-count] = sensors[count:] != sensors[:-count]
    return first, last
