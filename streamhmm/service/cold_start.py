"""Readings in, records out, for sensors that have no model: a `Tracker` that fits its own."""

from __future__ import annotations

import logging
import math
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.events import Readings
from streamhmm.formats.records import Record
from streamhmm.learning.discovery.memory import STRETCH
from streamhmm.learning.discovery.refit import blank_model
from streamhmm.learning.discovery.schedule import WARM_UP
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import arguments
from streamhmm.model.hmm import HMM
from streamhmm.model.readings import is_missing, to_number
from streamhmm.service.newcomer import Newcomer, Terms
from streamhmm.service.tracker import Tracker

log = logging.getLogger(__name__)

MOST_WAITING = 1024  # readings of one sensor: with more, the intake waits for its fit too
MOST_FIELDS = 128
MOST_STATES_ASKED = 32


class ColdStart:
    """Fits run in a thread, and take effect only through `release`, `finish` or a full queue.

    So the same calls always return the same records, however long a fit takes.
    """

    def __init__(
        self,
        states: int | None = None,
        *,
        lag: int = 0,
        learn: OnlineEM | None = None,
        sensitivity: float = 1.0,
        channels: Sequence[str] | None = None,
        every: float | None = None,
    ) -> None:
        if states is not None:
            states = arguments.whole("states", states, 1, MOST_STATES_ASKED)
        new_tracker = partial(Tracker, lag=lag, learn=learn, sensitivity=sensitivity)
        new_tracker(blank_model(["value"], every))  # refuses bad settings now, and compiles
        self.sensors: dict[str, Newcomer] = {}
        self._terms = Terms(states, channels, every, new_tracker)
        self._fits: dict[str, Future[HMM]] = {}
        self._thread = ThreadPoolExecutor(1, "streamhmm-fit")
        log.info("no model: a sensor's records start once it has sent %d readings", WARM_UP)

    def update(self, readings: Readings, types: Collection[str]) -> list[Record]:
        """The records of the readings that need not wait. On ValueError nothing changed."""
        fields = [_fields(reading, self._terms.channels) for reading in readings.values]
        for key, time, each in zip(readings.keys, readings.times, fields, strict=True):
            if key not in self.sensors:
                self.sensors[key] = Newcomer(key, self._terms)
            self.sensors[key].waiting.append((time, each))
        records: list[Record] = []
        for key in dict.fromkeys(readings.keys):
            records += self._advance(key, types)
            while len(self.sensors[key].waiting) > MOST_WAITING:
                records += self.release(key, types)
        return records

    def command(self, action: str, key: str) -> None:
        """Accept, freeze, resume or reset, after the readings that have come so far."""
        self.fleet_of(key)  # refuses a sensor in its warm-up
        if len(self.sensors[key].waiting) >= 2 * MOST_WAITING:
            raise ValueError(f"{key!r:.60} is waiting for a fit: try again later")
        self.sensors[key].waiting.append(action)
        self._advance(key, ())  # no records: any reading before it waits for a fit

    def stale(self, key: str) -> list[Record]:
        """Silence ends a warm-up too, or a sensor that died early would never be heard of."""
        sensor = self.sensors[key]
        if not (sensor.tracker or sensor.refit) and len(sensor.waiting) < STRETCH:
            return []  # too few to tell its channels by
        sensor.waiting.append("stale")
        return self._advance(key, (), ending=True)

    def held(self) -> list[str]:
        """The sensors that wait for a fit."""
        return list(self._fits)

    def due(self) -> list[str]:
        """Those whose fit has ended. Any thread may ask."""
        return [key for key, fit in self._fits.copy().items() if fit.done()]

    def release(self, key: str, types: Collection[str]) -> list[Record]:
        """Wait for the sensor's fit, if it has one, and give the records that it held up."""
        sensor, fit = self.sensors[key], self._fits.pop(key, None)
        if not (fit and sensor.refit):
            return []
        # A fit that has not begun is run here, so as not to wait for all those before it.
        found = sensor.refit.run() if fit.cancel() else fit.result()
        return sensor.adopt(found, types) + self._advance(key, types)

    def finish(self, key: str, types: Collection[str]) -> list[Record]:
        """All the records that a sensor still owes, even if its warm-up is cut short."""
        sensor, records = self.sensors[key], self._advance(key, types, ending=True)
        while sensor.refit and sensor.waiting:
            records += self.release(key, types)
        return records + (sensor.tracker.finish(key, types) if sensor.tracker else [])

    def last(self, key: str) -> list[Record]:
        """As `Tracker.last`; nothing in the warm-up."""
        tracker = self.sensors[key].tracker
        return tracker.last(key) if tracker else []

    def fleet_of(self, key: str) -> Fleet:
        """The sensor's own, for its model and its drift."""
        if tracker := self.sensors[key].tracker:
            return tracker.fleet_of(key)
        raise ValueError(f"{key!r:.60} is still in its warm-up of {WARM_UP} readings")

    def snapshot_of(self, key: str) -> bytes:
        return self.sensors[key].snapshot()

    def restore_sensor(self, key: str, snapshot: bytes) -> None:
        """A fit that was under way starts again."""
        self.sensors[key] = Newcomer.restore(key, self._terms, snapshot)
        self._fits.pop(key, None)
        self._advance(key, ())

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _advance(self, key: str, types: Collection[str], ending: bool = False) -> list[Record]:
        sensor = self.sensors[key]
        records = sensor.advance(types, ending)
        if sensor.refit and key not in self._fits:
            self._fits[key] = self._thread.submit(sensor.refit.run)
        return records


def _fields(reading: Any, channels: Sequence[str] | None) -> dict[str, float]:
    """By name, and NaN where missing. A reading is a row if the channels were given."""
    cells = zip(channels, reading, strict=True) if channels else reading.items()
    try:
        fields = {name: math.nan if is_missing(cell) else to_number(cell) for name, cell in cells}
    except (TypeError, ValueError):
        raise ValueError(
            f"{reading!r:.100} is not numbers: for other readings, fit a model and give that"
        ) from None
    if len(fields) > MOST_FIELDS:
        raise ValueError(f"the reading has over {MOST_FIELDS} numbers: choose with --channels")
    return fields
