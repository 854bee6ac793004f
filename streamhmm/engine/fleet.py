"""Many sensors under one model."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamhmm.engine import alarms, batches, snapshots
from streamhmm.engine.estimates import Drift, Estimate, Estimates
from streamhmm.engine.rows import Key, SensorRows, checked_key
from streamhmm.engine.sensor import Sensor
from streamhmm.engine.settings import FleetSettings, LiveProgram
from streamhmm.engine.single import updater
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import arguments
from streamhmm.model.hmm import HMM, Seed
from streamhmm.model.results import Forecast
from streamhmm.model.times import all_epoch_seconds

MOST_THREADS = 256


class Fleet:
    """Filters, smooths and learns for each sensor on its own. Threads that share one take turns.

    `lag`: how many readings later a state is smoothed. `learn`: an `OnlineEM`, for each sensor to
    learn its own parameters. `sensitivity`: of the alarm. `beam`: as in `HMM.filter`. `viterbi`:
    hand out the likeliest path too, waiting at most that many readings for each of its states.
    `threads`: how many share a large batch.

    A sensor starts with its first reading. Asking about a key that has had none raises KeyError.
    """

    def __init__(
        self,
        model: HMM,
        *,
        lag: int = 0,
        learn: OnlineEM | None = None,
        sensitivity: float = 1.0,
        beam: float | None = None,
        viterbi: int | None = None,
        threads: int = 1,
    ) -> None:
        self._program = LiveProgram(model, FleetSettings(lag, learn, sensitivity, beam, viterbi))
        self._programs = [self._program]
        self.threads = threads
        self._rows = SensorRows(self._program.template)
        self._lock = threading.Lock()
        self._update = updater(self._program, self._rows, self._lock)

    @property
    def model(self) -> HMM:
        """The model that every sensor starts with."""
        return self._program.model

    @property
    def lag(self) -> int:
        return self._program.settings.lag

    @property
    def learn(self) -> OnlineEM | None:
        return self._program.settings.learn

    @property
    def threads(self) -> int:
        """How many threads share a large batch. It may be changed, and changes no result."""
        return len(self._programs)

    @threads.setter
    def threads(self, count: int) -> None:
        others = range(arguments.whole("threads", count, 1, MOST_THREADS) - 1)
        copies = [LiveProgram(self.model, self._program.settings) for _ in others]
        self._programs = [self._program, *copies]

    def update(self, key: Key, x: Any, time: Any = None) -> Estimate:
        """Take one reading. If it is refused, with ValueError, nothing has changed."""
        return self._update(key, x, time)

    def update_many(self, keys: Any, X: Any, times: Any = None) -> Estimates:
        """Take a reading for each key, or many for one. If any is refused, none is taken."""
        values = self.model.encoder.many(X)
        seconds = None if times is None else all_epoch_seconds(times, len(values))
        groups = batches.grouped(keys, len(values))
        with self._lock:
            known = self._rows.addresses.get
            addresses = [known(key) or self._rows.address(key) for key in groups.keys]
            return batches.run(
                self._programs, groups, np.array(addresses, np.int64), values, seconds
            )

    @contextlib.contextmanager
    def _sensor(self, key: Key) -> Iterator[Sensor]:
        with self._lock:
            yield Sensor(self._program, self._rows[key])

    def keys(self) -> list[Key]:
        """Every sensor's key, in order of arrival."""
        with self._lock:
            return list(self._rows.addresses)

    def __len__(self) -> int:
        return len(self._rows.addresses)

    def __contains__(self, key: object) -> bool:
        return key in self._rows.addresses

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys())

    def count(self, key: Key) -> int:
        """The sensor's readings so far."""
        with self._sensor(key) as sensor:
            return sensor.count

    def pending(self, key: Key) -> Array:
        """The best present probabilities for the last `lag` readings, oldest first."""
        with self._sensor(key) as sensor:
            return sensor.pending()

    def pending_path(self, key: Key) -> IntArray:
        """The best present path through the readings that online Viterbi has not handed out."""
        with self._sensor(key) as sensor:
            return sensor.pending_path()

    def sample_posterior(self, key: Key, n: int, rng: Seed = None) -> IntArray:
        """n paths through the readings of `pending`, drawn given all the readings so far."""
        with self._sensor(key) as sensor:
            return sensor.sample_posterior(arguments.whole("n", n), np.random.default_rng(rng))

    def forecast(self, key: Key, steps: int) -> Forecast:
        """The states and the readings' moments for each of the next `steps`."""
        with self._sensor(key) as sensor:
            return sensor.forecast(arguments.whole("steps", steps))

    def model_of(self, key: Key) -> HMM:
        """The model now in force for the sensor."""
        with self._sensor(key) as sensor:
            return sensor.model()

    def drift(self, key: Key) -> Drift:
        """How far each state and channel has moved from the starting model."""
        with self._sensor(key) as sensor:
            return sensor.drift()

    def freeze(self, key: Key) -> None:
        """Stop the sensor's learning, and keep what it has learned."""
        with self._sensor(key) as sensor:
            sensor.set_frozen(True)

    def resume(self, key: Key) -> None:
        """Undo `freeze`."""
        with self._sensor(key) as sensor:
            sensor.set_frozen(False)

    def is_frozen(self, key: Key) -> bool:
        """Whether `freeze` has stopped the sensor's learning."""
        with self._sensor(key) as sensor:
            return sensor.learns and bool(sensor.field("learning/frozen")[0])

    def reset(self, key: Key) -> None:
        """Put the starting model back in force. The sensor's stream goes on."""
        with self._sensor(key) as sensor:
            sensor.reset()

    def accept(self, key: Key) -> None:
        """Take the condition that the sensor is in alarm for as its new normal."""
        with self._sensor(key) as sensor:
            alarms.accept(sensor)

    def remove(self, key: Key) -> None:
        """Forget the sensor; its next reading starts a new stream."""
        with self._sensor(key):
            self._rows.remove(key)

    def snapshot(self) -> bytes:
        """The model, the settings and every sensor, for `restore`."""
        return self._snapshot("fleet")

    @classmethod
    def restore(cls, snapshot: bytes) -> Fleet:
        """A fleet that goes on exactly as the one that gave the snapshot would have."""
        return cls._restore("fleet", snapshot)

    def snapshot_of(self, key: Key) -> bytes:
        """One sensor, without the model, for `restore_sensor`."""
        with self._sensor(key) as sensor:
            return snapshots.write("sensor", self._program, [checked_key(key)], [sensor.row])

    def restore_sensor(self, key: Key, snapshot: bytes) -> None:
        """Add or replace a sensor, from a like fleet. Only the sensitivity may differ."""
        key = checked_key(key)
        with self._lock:
            with snapshots.opened("sensor", snapshot) as saved:
                changed = saved.differences(self._program)
                rows = None if changed else saved.rows(self._program)[:1]
            if changed:
                raise ValueError(f"the snapshot was taken with another {' and '.join(changed)}")
            self._place([key], rows)

    def fields_of(self, keys: list[Key]) -> dict[str, Fields]:
        """These sensors as arrays with a row for each, for a store that keeps many in one table."""
        with self._lock:
            return snapshots.fields(self._program, [self._rows[key] for key in keys])

    def restore_fields(
        self,
        keys: Sequence[Key],
        fields: dict[str, Fields],
        version: int = snapshots.FORMAT_VERSION,
    ) -> None:
        """Add or replace sensors, from `fields_of` of a fleet with the same model and settings."""
        saved = snapshots.Snapshot(
            {}, [checked_key(key) for key in keys], version=version, **fields
        )  # type: ignore[arg-type]
        with self._lock:
            self._place(saved.keys, saved.rows(self._program))

    def _snapshot(self, kind: str) -> bytes:
        with self._lock:
            keys = list(self._rows.addresses)
            return snapshots.write(kind, self._program, keys, [self._rows[key] for key in keys])

    @classmethod
    def _restore(cls, kind: str, snapshot: bytes) -> Fleet:
        with snapshots.opened(kind, snapshot) as saved:
            fleet = cls(saved.model, **saved.settings)  # type: ignore[arg-type]
            fleet._place(saved.keys, saved.rows(fleet._program))
            return fleet

    def _place(self, keys: list[Key], rows: Any) -> None:
        for key, row in zip(keys, rows, strict=True):
            self._rows.address(key)
            self._rows[key][:] = row

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        """A copy must not share rows, whose addresses the kernels hold."""
        return Fleet.restore, (self.snapshot(),)
