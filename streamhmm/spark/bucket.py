"""A bucket's sensors between micro-batches: one table, with a row for each sensor.

Only the sensors that have readings enter a `Fleet`. The others' rows are carried along as they are.
"""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from streamhmm.engine import snapshots
from streamhmm.engine.fleet import Fleet
from streamhmm.kernels.layout import Fields, IntArray
from streamhmm.model import storage
from streamhmm.spark.job import Job
from streamhmm.spark.parcels import Contents
from streamhmm.spark.records import Columns, Recorder

_KIND, _VERSION = "Spark bucket", snapshots.FORMAT_VERSION  # most columns are a snapshot's fields
_CODEC = "lz4"  # Spark takes far longer over a byte of state than this does

Table = dict[str, Fields]  # columns, in groups


class Bucket:
    """It serves one micro-batch: `now` is that batch's time, in seconds."""

    def __init__(self, job: Job, saved: bytes | None = None, now: float = 0.0) -> None:
        self._job, self._now, self._fleet = job, now, job.new_fleet()
        self._keys: list[Any] = []
        self._table = self._rows_of(self._fleet, Recorder(job, []))
        if saved is not None:
            sealed = pa.input_stream(pa.py_buffer(saved), _CODEC).read()
            with storage.unsealed(_KIND, _VERSION, sealed, "the checkpoint") as content:
                fixed, then = content["job"], content["now"]
                self._keys, self._table = content["keys"], content["table"]
            job.check_restart(fixed)
            # One long pause may be the query's own outage, which must not expire every sensor.
            self._table["bucket"]["idle"] += np.clip(now - then, 0, (job.expire or 0) / 2)

    def save(self) -> bytes:
        content = {"now": self._now, "keys": self._keys, "table": self._table}
        sealed = storage.seal(_KIND, _VERSION, content | {"job": self._job.fixed()})
        return bytes(pa.compress(sealed, _CODEC, asbytes=True))

    def update(self, readings: Contents) -> list[Columns]:
        """The records of these readings, each sensor's taken in time order."""
        rows = pd.Index(self._keys, object).get_indexer(readings.keys)
        known, recorder = rows >= 0, Recorder(self._job, readings.keys)
        self._restore(rows[known], recorder, np.flatnonzero(known))

        order = _in_time_order(readings)
        sensors, times = readings.sensors[order], readings.times[order]
        estimates = self._fleet.update_many(sensors, readings.values[order], times)
        records = recorder.update(sensors, times, estimates)

        for group, columns in self._rows_of(self._fleet, recorder).items():
            for name, column in columns.items():
                kept = self._table[group][name]
                kept[rows[known]] = column[known]
                if not known.all():
                    self._table[group][name] = np.concatenate([kept, column[~known]])
        self._keys += compress(readings.keys, ~known)
        return records

    def expire(self) -> list[Columns]:
        """End the streams of the sensors that have been idle for too long."""
        return self._end(self._table["bucket"]["idle"] > (self._job.expire or np.inf))

    def finish(self) -> list[Columns]:
        """End every sensor's stream."""
        return self._end(np.ones(len(self._keys), bool))

    def _end(self, ended: Any) -> list[Columns]:
        if not ended.any():
            return []
        rows, recorder = np.flatnonzero(ended), Recorder(self._job, [*compress(self._keys, ended)])
        self._restore(rows, recorder, np.arange(len(rows)))
        self._keys, self._table = [*compress(self._keys, ~ended)], _take(self._table, ~ended)
        return recorder.finish(self._fleet)

    def _restore(self, rows: IntArray, recorder: Recorder, sensors: IntArray) -> None:
        """The fleet knows a sensor by its position among the recorder's keys."""
        taken = _take(self._table, rows)
        del taken["bucket"]
        for name, column in taken.pop("records").items():
            recorder.memory[name][sensors] = column
        self._fleet.restore_fields(sensors.tolist(), taken)

    @staticmethod
    def _rows_of(fleet: Fleet, recorder: Recorder) -> Table:
        count = len(recorder.keys)
        own: Table = {"records": recorder.memory, "bucket": {"idle": np.zeros(count)}}
        return fleet.fields_of(list(range(count))) | own


def _take(table: Table, rows: Any) -> Table:
    return {
        group: {name: column[rows] for name, column in columns.items()}
        for group, columns in table.items()
    }


def _in_time_order(readings: Contents) -> IntArray:
    """Sensor by sensor. A reading with an equal time, or none, stays behind the one before it."""
    times = readings.times
    if np.isnan(times).any():
        times = pd.Series(times).groupby(readings.sensors).ffill().fillna(-np.inf).to_numpy()
    return np.lexsort((times, readings.sensors))
