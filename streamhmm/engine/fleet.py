"""Many sensors under one model."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from streamhmm.engine import accepting, batches, slices, snapshots, takeover
from streamhmm.engine.estimates import Drift, Estimate, Estimates
from streamhmm.engine.kits import Kit, shelf_for
from streamhmm.engine.locks import new_lock
from streamhmm.engine.rows import Key, SensorRows, checked_key
from streamhmm.engine.sensor import Sensor, sensor_of
from streamhmm.engine.settings import FleetSettings
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import arguments
from streamhmm.model.hmm import HMM, Seed
from streamhmm.model.results import Forecast
from streamhmm.model.times import all_epoch_seconds, pandas_index, times_of

MOST_THREADS = 256
MOVED_BYTES = 8 << 20  # of rows at a time, so that memory never holds both fleets whole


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
        self._shelf = shelf_for(model, FleetSettings(lag, learn, sensitivity, beam, viterbi))
        self._program = self._shelf.program
        self.threads = threads
        self._rows = SensorRows(self._program.template)
        self._lock = new_lock()
        self._channels = model.channel_count
        self._most_unsorted = batches.most_unsorted(self._program)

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
        return self._threads

    @threads.setter
    def threads(self, count: int) -> None:
        self._threads = arguments.whole("threads", count, 1, MOST_THREADS)

    def pause_learning(self, paused: bool = True) -> None:
        """As `freeze`, for every sensor there is or will be. It is not saved with them."""
        if self.learn:
            shelf = shelf_for(self.model, self._program.settings, paused)
            with self._lock:
                self._shelf = shelf

    def update(self, key: Key, x: Any, time: Any = None) -> Estimate:
        """Take one reading. If it is refused, with ValueError, nothing has changed."""
        rows, shelf = self._rows, self._shelf
        with self._lock:
            address = rows.addresses.get(key, 0) if type(key) is int or type(key) is str else 0
            kit = shelf.take()
            try:
                return kit.one(address, x, time, rows, key)
            finally:
                shelf.idle.append(kit)

    def update_many(self, keys: Any, X: Any, times: Any = None) -> Estimates:
        """Take a reading for each key, or many for one.

        If any is refused, or Ctrl-C stops a long call, none is taken.
        """
        estimates = self._update_many(keys, X, times_of(X, times))
        index = pandas_index(X)
        return estimates if index is None else dataclasses.replace(estimates, _frame_index=index)

    def _update_many(self, keys: Any, X: Any, times: Any) -> Estimates:
        values = self.model.encoder.many(X)
        size = len(values)
        seconds = None if times is None else all_epoch_seconds(times, size)
        keys = batches.checked_keys(keys, size)
        if 0 < size <= self._most_unsorted:
            return self._update_few(keys, values, seconds)
        groups = batches.grouped(keys, size)
        with self._kit() as kit:
            # Copying rows would double the time of a short call on many sensors.
            long = size > kit.program.piece or (self._threads > 1 and size > batches.LEAST_SHARE)
            undoable = long and threading.current_thread() is threading.main_thread()
            known, sensors, undo = len(self), self._rows.enrol(groups.keys), None
            try:
                undo = kit.bulk.undoer(sensors, groups.starts) if undoable else None
                return self._run(kit, groups, sensors, values, seconds)
            except BaseException:
                if undo:
                    undo()
                if undoable:
                    self._rows.remove(list(self._rows.addresses)[known:])
                raise

    def update_owned(
        self, keys: Sequence[Key], owners: IntArray, values: Array, times: Array | None = None
    ) -> Estimates:
        """For the service: reading t is of `keys[owners[t]]`, and `encoder.checked` has passed it.

        Nothing is checked again, and nothing is undone at Ctrl-C.
        """
        if values.shape != (size := len(owners), self._channels):
            raise ValueError(f"values has shape {values.shape}, not {size, self._channels}")
        if 0 < size <= self._most_unsorted:
            return self._update_few([*map(keys.__getitem__, owners.tolist())], values, times)
        groups = batches.by_owner(keys, owners)
        seconds = None if times is None else all_epoch_seconds(times, size)
        with self._kit() as kit:
            sensors = self._rows.enrol(groups.keys)
            return self._run(kit, groups, sensors, np.ascontiguousarray(values), seconds)

    def _update_few(self, keys: Any, values: Array, times: Array | None) -> Estimates:
        shelf = self._shelf
        with self._lock:
            kit = shelf.take()
            estimates = kit.few(self._rows, keys, values, times)
            shelf.idle.append(kit)
        return estimates

    def _run(self, kit: Kit, *batch: Any) -> Estimates:
        shelf = self._shelf
        others = [shelf.take() for _ in range(self._threads - 1)]
        estimates = batches.run([each.program for each in (kit, *others)], *batch)
        shelf.idle.extend(others)
        return estimates

    @contextlib.contextmanager
    def _kit(self) -> Iterator[Kit]:
        """With the lock."""
        with self._lock:
            kit = (shelf := self._shelf).take()
            try:
                yield kit
            finally:
                shelf.idle.append(kit)

    def add(self, keys: Iterable[Key]) -> None:
        """Start a sensor, with no reading yet, for each key that has none."""
        checked = [checked_key(key) for key in keys]
        with self._lock:
            self._rows.enrol(checked)

    @contextlib.contextmanager
    def _sensor(self, key: Key) -> Iterator[Sensor]:
        with self._kit() as kit:
            yield sensor_of(kit.program, self._rows[key])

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

    def counts(self, keys: Sequence[Key]) -> IntArray:
        """`count` for each."""
        with self._kit() as kit:
            counts = kit.bulk.field(self._rows.of(keys), self._program.counted)
        return counts[:, 0].astype(np.int64)

    def pending_of(self, keys: Iterable[Key]) -> list[Array]:
        """`pending` for each."""
        with self._kit() as kit:
            return [sensor_of(kit.program, self._rows[key]).pending() for key in keys]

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

    def remaining(self, key: Key) -> float:
        """The steps until the sensor leaves its present state, on average."""
        with self._sensor(key) as sensor:
            return sensor.remaining()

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
            accepting.accept(sensor.program, sensor.row)

    def remove(self, key: Key) -> None:
        """Forget the sensor; its next reading starts a new stream."""
        with self._sensor(key):
            self._rows.remove([key])

    def remove_many(self, keys: Sequence[Key]) -> None:
        """`remove` for each."""
        with self._lock:
            self._rows.of(keys)  # refuses an unknown key before any is removed
            self._rows.remove(list(dict.fromkeys(keys)))

    def snapshot(self) -> bytes:
        """The model, the settings and every sensor, for `restore`."""
        return self._snapshot("fleet")

    @classmethod
    def restore(cls, snapshot: bytes) -> Fleet:
        """A fleet that goes on exactly as the one that gave the snapshot would have."""
        return cls._restore("fleet", snapshot)

    def snapshot_of(self, key: Key) -> bytes:
        """One sensor, without the model, for `restore_sensor`."""
        return self._snapshot("sensor", [key])

    def restore_sensor(self, key: Key, snapshot: bytes) -> None:
        """Add or replace a sensor, from a like fleet. Only the sensitivity may differ."""
        key = checked_key(key)
        with snapshots.opened("sensor", snapshot) as saved:
            if not (changed := snapshots.differences(saved, self._program)):
                self.restore_fields([key], saved, saved.version)
        if changed:
            raise ValueError(f"the snapshot was taken with another {' and '.join(changed)}")

    def save(self, keys: Sequence[Key]) -> bytes:
        """These sensors, without the model, for `load`. A few hundred at a time is quickest."""
        with self._kit() as kit:
            return slices.write(kit.bulk, list(keys), self._rows.of(keys))

    def load(self, data: bytes, only: Container[Key] | None = None) -> list[Key]:
        """Add or replace the sensors that a like fleet saved, or `only` some. Return their keys."""
        with slices.SLICE.opened(data, "the saved sensors' data") as saved:
            if not (changed := snapshots.differences(saved, self._program)):
                wanted = [only is None or key in only for key in saved["keys"]]
                keys = [checked_key(key) for key in compress(saved["keys"], wanted)]
                with self._kit() as kit, self._rows.replacing(keys) as fresh:
                    sensors = np.zeros(len(wanted), np.int64)
                    sensors[np.array(wanted, bool)] = fresh
                    slices.unpack(kit.bulk, saved, sensors)
                    kit.bulk.rebuild(fresh)
                return keys
        raise ValueError(f"the sensors were saved with another {' and '.join(changed)}")

    def can_take_over(self, earlier: Fleet) -> bool:
        """Whether its model has the same numbers, so that its sensors would keep what they know."""
        return self._program.fingerprint == earlier._program.fingerprint

    def take_over(self, earlier: Fleet, keys: Sequence[Key]) -> None:
        """Move these sensors here from a fleet with other settings, or another model.

        With the same model's numbers they keep their alarms and, if both fleets learn, what they
        have learned. With another they keep only their counts. Where `smoothed` or `pending` is
        about a reading before those that `earlier` had pending, it means nothing; with another
        model, nor does it for those.
        """
        if earlier is self:
            return
        step = max(
            1, MOVED_BYTES // max(self._program.template.nbytes, earlier._program.template.nbytes)
        )
        for some in (keys[first : first + step] for first in range(0, len(keys), step)):
            with earlier._kit() as kit:
                rows = kit.bulk.rows(earlier._rows.of(some))
            self._place(some, takeover.converted(rows, earlier._program, self._program))
            with earlier._lock:
                earlier._rows.remove(some)
                earlier._rows.trim()

    def fields_of(self, keys: Sequence[Key]) -> snapshots.FieldGroups:
        """These sensors as arrays with a row for each, for a store that keeps many in one table."""
        with self._kit() as kit:
            return snapshots.fields_in(kit.bulk.rows(self._rows.of(keys)), self._program)

    def restore_fields(
        self,
        keys: Sequence[Key],
        fields: snapshots.FieldGroups,
        version: int = snapshots.FORMAT_VERSION,
    ) -> None:
        """Add or replace sensors, from `fields_of` of a fleet with the same model and settings."""
        self._place(keys, snapshots.rows_from(fields, self._program, len(keys), version))

    def _place(self, keys: Sequence[Key], rows: Array) -> None:
        with self._kit() as kit, self._rows.replacing([checked_key(key) for key in keys]) as fresh:
            kit.bulk.whole.unpack(fresh, None, rows.reshape(-1))
            kit.bulk.rebuild(fresh)

    def _snapshot(self, kind: str, keys: list[Key] | None = None) -> bytes:
        with self._kit() as kit:
            keys = keys or list(self._rows.addresses)
            rows = kit.bulk.rows(self._rows.of(keys))
        return snapshots.write(kind, self._program, [checked_key(key) for key in keys], rows)

    @classmethod
    def _restore(cls, kind: str, snapshot: bytes) -> Fleet:
        with snapshots.opened(kind, snapshot) as saved:
            fleet = cls(snapshots.model_in(saved["model"]), **snapshots.settings_in(saved))
            fleet.restore_fields(saved["keys"], saved, saved.version)
            return fleet

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        """A copy must not share rows, whose addresses the kernels hold."""
        return Fleet.restore, (self.snapshot(),)
