"""A bucket's sensors between micro-batches. Only those that have readings enter a `Fleet`."""

from itertools import compress

import numpy as np
import pandas as pd

from streamhmm.engine import snapshots
from streamhmm.engine.fleet import Fleet
from streamhmm.kernels.runtime.layout import IntArray
from streamhmm.model import storage
from streamhmm.spark.job import Job
from streamhmm.spark.parcels import Contents
from streamhmm.spark.records import Columns, Recorder
from streamhmm.spark.shelf import Shelf

_KIND, _VERSION = "Spark bucket", snapshots.FORMAT_VERSION  # most columns are a snapshot's fields


class Bucket:
    """It serves one micro-batch: `now` is that batch's time, in seconds."""

    def __init__(self, job: Job, saved: bytes | None = None, now: float = 0.0) -> None:
        self._job, self._now, self._shelf = job, now, Shelf()
        self._clock = 0.0  # seconds of the query's running
        self._heard: dict[str, float] = {}  # the clock at each sensor's last reading
        self.needs_saving = True
        if saved is not None:
            with storage.unsealed(_KIND, _VERSION, saved, "the checkpoint") as content:
                fixed, pause = content["job"], now - content["now"]
                self._clock, self._heard = content["clock"], content["heard"]
                self._shelf = Shelf(content["columns"], content["rows"])
            job.check_restart(fixed)
            # One long pause may be the query's own outage, which must not expire every sensor.
            longest = (job.expire or 0) / 2
            self._clock += min(max(pause, 0), longest)
            # An unsaved pause joins the next. It is kept short, since the cap may then cut it off.
            self.needs_saving = not 0 <= pause < longest / 4

    def save(self) -> bytes:
        times = {"now": self._now, "clock": self._clock, "heard": self._heard}
        shelf = {"columns": self._shelf.columns, "rows": self._shelf.rows}
        return storage.seal(_KIND, _VERSION, times | shelf | {"job": self._job.fixed()})

    def update(self, readings: Contents) -> list[Columns]:
        """The records of these readings, each sensor's taken in time order."""
        fleet, recorder = self._restore(readings.keys)
        order = _in_time_order(readings)
        sensors, times = readings.sensors[order], readings.times[order]
        estimates = fleet.update_many(sensors, readings.values[order], times)
        records = recorder.update(sensors, times, estimates)

        fields = fleet.fields_of(list(range(len(readings.keys))))
        self._shelf.put(readings.keys, fields | {"records": recorder.memory})
        self._heard |= dict.fromkeys(readings.keys, self._clock)
        self.needs_saving = True
        return records

    def expire(self) -> list[Columns]:
        """End the streams of the sensors that have been idle for too long."""
        if self._job.expire is None:
            return []
        earliest = self._clock - self._job.expire
        return self._end([key for key, heard in self._heard.items() if heard < earliest])

    def finish(self) -> list[Columns]:
        """End every sensor's stream."""
        return self._end(list(self._heard))

    def _end(self, keys: list[str]) -> list[Columns]:
        if not keys:
            return []
        fleet, recorder = self._restore(keys)
        for key in keys:
            del self._heard[key], self._shelf.rows[key]
        self.needs_saving = True
        return recorder.finish(fleet)

    def _restore(self, keys: list[str]) -> tuple[Fleet, Recorder]:
        """The fleet and the recorder know a sensor by its position in `keys`."""
        fleet, recorder = self._job.new_fleet(), Recorder(self._job, keys)
        known = [key in self._heard for key in keys]
        if any(known):
            table, sensors = self._shelf.get(compress(keys, known)), np.flatnonzero(known)
            for name, column in table.pop("records").items():
                recorder.memory[name][sensors] = column
            fleet.restore_fields(sensors.tolist(), table)
        return fleet, recorder


def _in_time_order(readings: Contents) -> IntArray:
    """Sensor by sensor. A reading with an equal time, or none, stays behind the one before it."""
    times = readings.times
    if np.isnan(times).any():
        times = pd.Series(times).groupby(readings.sensors).ffill().fillna(-np.inf).to_numpy()
    return np.lexsort((times, readings.sensors))
