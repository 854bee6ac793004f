"""The tracker of sensors that have no model, and each fit their own."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import Record, stale_with_no_state
from streamhmm.engine.recorder.recorder import Recorder
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.recorder.rule import Memories, RecorderSettings
from streamhmm.engine.settings import FleetSettings
from streamhmm.kernels.grouping import group
from streamhmm.learning.discovery.memory import STRETCH
from streamhmm.learning.discovery.refit import blank_model
from streamhmm.learning.discovery.schedule import WARM_UP
from streamhmm.model import arguments, storage
from streamhmm.model.hmm import HMM
from streamhmm.service.replaying import news_log
from streamhmm.service.tracking.given import GivenModel
from streamhmm.service.tracking.newcomer import Newcomer, Search
from streamhmm.service.tracking.tracker import Tracker
from streamhmm.service.tracking.waitlist import Run

log = news_log(__name__)

MOST_WAITING = 1024  # readings of one sensor: with more, the intake waits for its fit too
MOST_STATES_ASKED = 32

_FORMAT = storage.Format("cold starts", fields=("sensors",), upgrades={2: []})


class ColdStart(Tracker):
    """Fits run in a thread, and take effect only through `release`, `finish` or a full queue.

    So the same calls always return the same records, however long a fit takes.
    """

    def __init__(
        self,
        search: Search,
        settings: FleetSettings,
        route: str | None,
        recording: RecorderSettings,
    ) -> None:
        if search.most_states is not None:
            most = arguments.whole("states", search.most_states, 1, MOST_STATES_ASKED)
            search = search._replace(most_states=most)
        self._search, self._route = search, route
        self._settings, self._recording = settings, recording
        self._new_tracker(blank_model(["value"], search.every)).compile()
        self._sensors: dict[str, Newcomer] = {}
        self._fits: dict[str, Future[HMM]] = {}
        self._thread = ThreadPoolExecutor(1, "streamhmm-fit")
        log.info("no model: a sensor's records start once it has sent %d readings", WARM_UP)

    def _new_tracker(self, model: HMM) -> GivenModel:
        """Nobody knew the window when the lag was chosen, so a lag counts hops."""
        lag = self._settings.lag and model.lag_of(self._settings.lag)
        return GivenModel(model, replace(self._settings, lag=lag), self._route, self._recording)

    def update(self, readings: Readings, types: Collection[str]) -> list[Records]:
        owners, starts, order = group(np.ascontiguousarray(readings.owners))
        table, records = np.column_stack([readings.times, readings.values]), list[Records]()
        for owner, start, end in zip(owners.tolist(), starts, starts[1:], strict=False):
            key, named = readings.keys[owner], readings.fields
            fields = tuple(self._search.channels or (named[owner] if named else ()))
            sensor = self._sensors.get(key) or self._enrol(key)
            sensor.waiting.add(Run(fields, table[order[start:end], : 1 + len(fields)]))
            records += self._advance(key, types)
            while len(sensor.waiting) > MOST_WAITING:
                records += self.release(key, types)
        return records

    def stale(self, key: str, time: float) -> list[Records]:
        """Silence ends a warm-up too, if there are enough readings to tell its channels by."""
        if not (sensor := self._sensors.get(key)):
            return [Records.of([stale_with_no_state(key, -1, time, self._route)])]
        if not (sensor.tracker or sensor.refit) and len(sensor.waiting) < STRETCH:
            return [sensor.stale_in_warm_up(time, self._route)]
        sensor.waiting.add("stale")
        return self._advance(key, (), ending=True)

    def finish(self, keys: Iterable[str], types: Collection[str]) -> list[Records]:
        records: list[Records] = []
        for key in filter(self.__contains__, keys):
            sensor = self._sensors[key]
            records += self._advance(key, types, ending=True)
            while sensor.refit and sensor.waiting:
                records += self.release(key, types)
            records += sensor.tracker.finish([key], types) if sensor.tracker else []
        return records

    def release(self, key: str, types: Collection[str]) -> list[Records]:
        sensor, fit = self._sensors.get(key), self._fits.pop(key, None)
        if not (sensor and fit and sensor.refit):
            return []
        # A fit that has not begun is run here, so as not to wait for all those before it.
        found = sensor.refit.run() if fit.cancel() else fit.result()
        return sensor.adopt(found, types) + self._advance(key, types)

    def last(self, key: str) -> Record | None:
        sensor = self._sensors.get(key)
        return sensor.tracker.last(key) if sensor and sensor.tracker else None

    def held(self) -> list[str]:
        return list(self._fits)

    def due(self) -> list[str]:
        return [key for key, fit in self._fits.copy().items() if fit.done()]

    def unrecorded(self) -> int:
        warming = (sensor for sensor in self._sensors.values() if not sensor.tracker)
        return sum(len(run.table) for sensor in warming for run in sensor.waiting.runs())

    def waiting(self, key: str) -> int:
        return len(sensor.waiting) if (sensor := self._sensors.get(key)) else 0

    def warm_up(self, key: str) -> list[Run]:
        sensor = self._sensors.get(key)
        waiting = sensor.waiting.saved() if sensor and not sensor.tracker else []
        return [item for item in waiting if isinstance(item, Run)]

    def is_frozen(self, key: str) -> bool:
        return self._sensors[key].frozen

    def command(self, action: str, key: str) -> list[Records]:
        """It takes effect after the readings that have come so far."""
        self.fleet_of(key)  # refuses a sensor in its warm-up
        if len(self._sensors[key].waiting) >= 2 * MOST_WAITING:
            raise ValueError(f"{key!r:.60} is waiting for a fit: try again later")
        self._sensors[key].waiting.add(action)
        return self._advance(key, ())  # any reading before it waits for a fit

    def forget(self, key: str) -> None:
        self._sensors.pop(key, None)
        if fit := self._fits.pop(key, None):
            fit.cancel()

    def fleet_of(self, key: str) -> Fleet:
        if (sensor := self._sensors.get(key)) and (tracker := sensor.tracker):
            return tracker.fleet
        raise ValueError(f"{key!r:.60} is still in its warm-up of {WARM_UP} readings")

    def recorders(self, keys: Iterable[str]) -> list[tuple[Recorder, list[str]]]:
        sensors = filter(None, map(self._sensors.get, keys))
        return [(each.tracker.recorder, [each.key]) for each in sensors if each.tracker]

    def keys(self) -> list[str]:
        return list(self._sensors)

    def __contains__(self, key: object) -> bool:
        return key in self._sensors

    def save(self, keys: Iterable[str]) -> bytes:
        sensors = {key: self._sensors[key].save() for key in keys if key in self}
        return _FORMAT.seal({"sensors": sensors})

    def restore(self, data: bytes, only: Collection[str] | None = None) -> None:
        with _FORMAT.opened(data, "the saved sensors") as saved:
            sensors = dict(saved["sensors"])
        for key, snapshot in sensors.items():
            if only is None or key in only:
                self._restore(key, snapshot)

    def restore_version_1(self, key: str, snapshot: Any) -> None:
        self._restore(key, snapshot)

    def take_over(
        self, earlier: Tracker, keys: Iterable[str], types: Collection[str]
    ) -> list[Records]:
        keys = [key for key in dict.fromkeys(keys) if key in earlier]
        if not (isinstance(earlier, ColdStart) and earlier._search == self._search):
            owed, memories = earlier.give_up(keys, types)
            for each in memories:
                for position, key in enumerate(each.keys):
                    self._enrol(key).legacy = each.at([position])
            return owed
        owed = []
        for key in keys:
            self._sensors[key] = sensor = earlier._sensors[key]
            earlier.forget(key)
            owed += sensor.move(self._new_tracker, types) + self._advance(key, types)
        return owed

    def give_up(
        self, keys: Sequence[str], types: Collection[str]
    ) -> tuple[list[Records], list[Memories]]:
        owed, memories = self.finish(keys, types), []
        for key in keys:
            sensor = self._sensors[key]
            if (
                known := sensor.tracker.recorder.memories([key])
                if sensor.tracker
                else sensor.legacy
            ):
                memories.append(known)
            self.forget(key)
        return owed, memories

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _enrol(self, key: str) -> Newcomer:
        self._sensors[key] = sensor = Newcomer(key, self._search, self._new_tracker)
        return sensor

    def _restore(self, key: str, snapshot: bytes) -> None:
        """A fit that was under way starts again."""
        self.forget(key)
        self._enrol(key).restore(snapshot)
        self._advance(key, ())

    def _advance(self, key: str, types: Collection[str], ending: bool = False) -> list[Records]:
        sensor = self._sensors[key]
        records = sensor.advance(types, ending)
        if sensor.refit and key not in self._fits:
            self._fits[key] = self._thread.submit(sensor.refit.run)
        return records
