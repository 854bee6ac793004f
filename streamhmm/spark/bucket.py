"""A bucket's sensors between micro-batches. Only the shelves that have readings are opened."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.records import Records
from streamhmm.model import storage
from streamhmm.spark.first_version import rows_to_shelves
from streamhmm.spark.job import Job
from streamhmm.spark.shelf import SENSORS, Shelf
from streamhmm.spark.workbench import Workbench

_FORMAT = storage.Format(
    "Spark bucket",
    fields=("job", "now", "clock", "heard", "shelves"),
    upgrades={2: [rows_to_shelves]},
)


class Bucket:
    """It serves one micro-batch: `now` is that batch's time, in seconds."""

    def __init__(self, job: Job, saved: bytes | None = None, now: float = 0.0) -> None:
        self._job, self._now, self._shelves = job, now, list[Shelf]()
        self._clock = 0.0  # seconds of the query's running
        self._heard: dict[str, float] = {}  # the clock at each sensor's last reading
        self.needs_saving = True
        if saved is not None:
            with _FORMAT.opened(saved, "the checkpoint") as content:
                fixed, pause = content["job"], now - content["now"]
                self._clock, self._heard = content["clock"], content["heard"]
                self._shelves = [Shelf(*shelf) for shelf in content["shelves"]]
            job.check_restart(fixed)
            # One long pause may be the query's own outage, which must not expire every sensor.
            longest = (job.expire or 0) / 2
            self._clock += min(max(pause, 0), longest)
            # An unsaved pause joins the next. It is kept short, since the cap may then cut it off.
            self.needs_saving = content.version < _FORMAT.version or not 0 <= pause < longest / 4

    def save(self) -> bytes:
        times = {"now": self._now, "clock": self._clock, "heard": self._heard}
        return _FORMAT.seal(times | {"job": self._job.fixed(), "shelves": self._shelves})

    def update(self, readings: Readings) -> list[Records]:
        """The records of these readings, each sensor's taken in time order."""
        new = [key for key in readings.keys if key not in self._heard]
        bench = Workbench(self._job, self._take_down(readings.keys, with_room=bool(new)), new)
        records, shelves = bench.update(_in_time_order(readings))
        self._shelves += shelves
        self._heard |= dict.fromkeys(readings.keys, self._clock)
        return records

    def expire(self) -> list[Records]:
        """End the streams of the sensors that have been idle for too long."""
        if self._job.expire is None:
            return []
        earliest = self._clock - self._job.expire
        return self._end([key for key, heard in self._heard.items() if heard < earliest])

    def finish(self) -> list[Records]:
        """End every sensor's stream."""
        return self._end(list(self._heard))

    def _end(self, keys: list[str]) -> list[Records]:
        if not keys:
            return []
        records, shelves = Workbench(self._job, self._take_down(keys, with_room=True)).end(keys)
        self._shelves += shelves
        for key in keys:
            del self._heard[key]
        return records

    def _take_down(self, keys: Collection[str], with_room: bool) -> list[Shelf]:
        """The shelves of these sensors. Taking those `with_room` too keeps them all well filled."""
        wanted, taken, left = set(keys), list[Shelf](), list[Shelf]()
        for shelf in self._shelves:
            needed = (with_room and len(shelf.keys) < SENSORS) or not wanted.isdisjoint(shelf.keys)
            (taken if needed else left).append(shelf)
        self._shelves, self.needs_saving = left, True
        return taken


def _in_time_order(readings: Readings) -> Readings:
    """Sensor by sensor. A reading with an equal time, or none, stays behind the one before it."""
    times = readings.times
    if np.isnan(times).any():
        times = pd.Series(times).groupby(readings.owners).ffill().fillna(-np.inf).to_numpy()
    return readings.at(np.lexsort((times, readings.owners)))
