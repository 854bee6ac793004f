"""The sensors of some shelves, in a fleet, for one step of a micro-batch.

A learner's row holds all that it has worked out since its last update, and Spark takes far longer
to move that than the engine takes to work it out again. So a sensor is stored as it was at that
update, with a log of its readings since, which are run again before any new one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.fleet import Fleet
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.settings import FleetSettings
from streamhmm.spark.job import Job
from streamhmm.spark.shelf import SENSORS, Opened, Shelf


# A task runs one bucket after another, and making a fleet costs a third of what running one does.
@lru_cache(maxsize=4)
def _fleet_for(model_file: bytes, settings: FleetSettings) -> Fleet:
    return Job(model_file, settings).new_fleet()


class Workbench:
    """It takes one call of `update`, `end` or `shelve`, each of which gives the new shelves.

    That must come before the process makes its next workbench, which takes over the fleet.
    """

    def __init__(self, job: Job, shelves: Iterable[Shelf] = (), new: Sequence[str] = ()) -> None:
        self._job, self.fleet = job, _fleet_for(job.model_file, job.settings)
        self.fleet.remove_many(self.fleet.keys())
        self.recorder = job.new_recorder()
        self._keys: list[str] = []
        channels = job.model.channel_count
        logs = [Readings((), np.empty(0, np.int64), np.empty((0, channels)), np.empty(0))]
        for shelf in shelves:
            engine, log, sensitivity, memories = shelf.open()
            self.recorder.restore(memories)
            if sensitivity == job.settings.sensitivity:
                self.fleet.load(engine)
                logs.append(Readings((), log.owners + len(self._keys), log.values, log.times))
            else:  # the log must raise the alarms that it raised then
                then = Job(job.model_file, replace(job.settings, sensitivity=sensitivity))
                (fleet := then.new_fleet()).load(engine)
                fleet.update_owned(log.keys, log.owners, log.values, log.times)
                self.fleet.take_over(fleet, shelf.keys)
            self._keys += shelf.keys
        self._keys += new
        self.fleet.add(new)
        self._log = self._joined(logs)

    def update(self, readings: Readings) -> tuple[list[Records], list[Shelf]]:
        """The readings come sensor by sensor."""
        positions = {key: position for position, key in enumerate(self._keys)}
        owners = np.fromiter(map(positions.__getitem__, readings.keys), np.int64)[readings.owners]
        new, log = Readings(self._keys, owners, readings.values, readings.times), self._log
        sizes, logged = (np.bincount(each.owners, minlength=len(positions)) for each in (new, log))
        counts = self.fleet.counts(self._keys) + logged
        # How many of each sensor's new readings lead up to its last update, if they reach one.
        every = self._job.settings.learn.every if self._job.settings.learn else 1
        leading = np.maximum(sizes - (counts + sizes) % every, 0)
        rank = np.arange(len(owners)) - readings.owners.searchsorted(readings.owners)
        early, updating = rank < leading[owners], leading > 0

        records = self._run(updating, _chosen(new, early))
        engines = self._engines()
        records += self._run((sizes > 0) & ~updating, late := _chosen(new, ~early))
        log = self._joined([_chosen(log, ~updating[log.owners]), late])
        self._log = log.at(log.owners.argsort(kind="stable"))
        return records, self._shelves(engines)

    def end(self, keys: Sequence[str]) -> tuple[list[Records], list[Shelf]]:
        """End these sensors' streams, and drop them."""
        ending = np.fromiter(map(set(keys).__contains__, self._keys), bool)
        self._replay(ending)
        records = self.recorder.finish(keys, self.fleet, self._job.emit)
        log = _chosen(self._log, ~ending[self._log.owners])
        self._keys = [key for key, gone in zip(self._keys, ending, strict=True) if not gone]
        owners = log.owners - ending.cumsum()[log.owners]
        self._log = Readings(self._keys, owners, log.values, log.times)
        return [records], self.shelve()

    def shelve(self) -> list[Shelf]:
        return self._shelves(self._engines())

    def _replay(self, sensors: NDArray[np.bool_]) -> None:
        if log := _chosen(self._log, sensors[self._log.owners]):
            self.fleet.update_owned(log.keys, log.owners, log.values, log.times)

    def _run(self, sensors: NDArray[np.bool_], new: Readings) -> list[Records]:
        self._replay(sensors)
        if not new:
            return []
        estimates = self.fleet.update_owned(new.keys, new.owners, new.values, new.times)
        return [self.recorder.update(new, estimates, self._job.emit)]

    def _engines(self) -> dict[int, bytes]:
        """By the position of each shelf's first sensor."""
        firsts = range(0, len(self._keys), SENSORS)
        return {first: self.fleet.save(self._keys[first : first + SENSORS]) for first in firsts}

    def _shelves(self, engines: dict[int, bytes]) -> list[Shelf]:
        shelves, log, sensitivity = [], self._log, self._job.settings.sensitivity
        for first, engine in engines.items():
            keys = self._keys[first : first + SENSORS]
            rows = slice(*log.owners.searchsorted([first, first + SENSORS]))
            own = Readings(keys, log.owners[rows] - first, log.values[rows], log.times[rows])
            shelves.append(Shelf.of(Opened(engine, own, sensitivity, self.recorder.memories(keys))))
        return shelves

    def _joined(self, parts: list[Readings]) -> Readings:
        columns = zip(*((part.owners, part.values, part.times) for part in parts), strict=True)
        owners, values, times = map(np.concatenate, columns)
        return Readings(self._keys, owners, values, times)


def _chosen(readings: Readings, rows: NDArray[np.bool_]) -> Readings:
    return readings if rows.all() else readings.at(np.flatnonzero(rows))
