"""The tracker of sensors that start from one given model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamhmm.engine.estimates import Estimates
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import Record, stale_with_no_state
from streamhmm.engine.recorder.recorder import Recorder
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.recorder.rule import Memories, RecorderSettings
from streamhmm.engine.settings import FleetSettings
from streamhmm.kernels.records.table import FACTS
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import storage
from streamhmm.model.hmm import HMM
from streamhmm.service.tracking.tracker import Tracker
from streamhmm.service.tracking.waitlist import Run

_FORMAT = storage.Format("tracker", fields=("learn", "fleet", *Memories._fields), upgrades={2: []})


class GivenModel(Tracker):
    """A fleet and its recorder, which always hold the same sensors.

    If learning is turned off for sensors that have learned, the fleet is a learning one, paused.
    """

    def __init__(
        self, model: HMM, settings: FleetSettings, route: str | None, recording: RecorderSettings
    ) -> None:
        self.fleet, self._route = Fleet(model, **vars(settings)), route
        self._settings = settings
        self.recorder = Recorder(model, settings.lag, route, recording)

    def compile(self) -> None:
        """Or the first readings would queue up at the broker while the last kernels compile."""
        blank = np.full((1, self.fleet.model.channel_count), np.nan)
        self.update(Readings(["spare"], np.zeros(1, np.int64), blank, blank[0, :1]), ())
        self.forget("spare")

    def estimates_for(self, readings: Readings) -> Estimates:
        return self.fleet.update_owned(
            readings.keys, readings.owners, readings.values, readings.times
        )

    def update(self, readings: Readings, types: Collection[str]) -> list[Records]:
        return _if_any(self.recorder.update(readings, self.estimates_for(readings), types))

    def stale(self, key: str, time: float) -> list[Records]:
        if key in self:
            return [Records.of([self.recorder.last(key, "stale")])]
        return [Records.of([stale_with_no_state(key, -1, time, self._route)])]

    def finish(self, keys: Iterable[str], types: Collection[str]) -> list[Records]:
        return _if_any(self.recorder.finish(self._known(keys), self.fleet, types))

    def catch_up(self, keys: Iterable[str], types: Collection[str]) -> list[Records]:
        """As `finish`, for sensors that go on under another lag or a refit."""
        return _if_any(self.recorder.finish(self._known(keys), self.fleet, types, final=False))

    def release(self, key: str, types: Collection[str]) -> list[Records]:
        return []

    def last(self, key: str) -> Record | None:
        return last if key in self and (last := self.recorder.last(key)).state else None

    def held(self) -> list[str]:
        return []

    def due(self) -> list[str]:
        return []

    def unrecorded(self) -> int:
        return 0

    def waiting(self, key: str) -> int:
        return 0

    def warm_up(self, key: str) -> list[Run]:
        return []

    def is_frozen(self, key: str) -> bool:
        return self.fleet.is_frozen(key)

    def command(self, action: str, key: str) -> list[Records]:
        getattr(self.fleet_of(key), action)(key)
        return self.end_alarm(key) if action == "accept" else []

    def end_alarm(self, key: str) -> list[Records]:
        return _if_any(Records.of(self.recorder.end_alarm(key)))

    def forget(self, key: str) -> None:
        if key in self:
            self.fleet.remove(key)
            self.recorder.forget([key])

    def fleet_of(self, key: str) -> Fleet:
        if key not in self:
            raise ValueError(f"{key!r:.60} has had no reading")
        return self.fleet

    def recorders(self, keys: Iterable[str]) -> list[tuple[Recorder, list[str]]]:
        return [(self.recorder, known)] if (known := self._known(keys)) else []

    def keys(self) -> list[str]:
        return list(self.recorder.keys())

    def __contains__(self, key: object) -> bool:
        return key in self.recorder.keys()  # noqa: SIM118 (it is no dict)

    def save(self, keys: Iterable[str]) -> bytes:
        keys, learn = self._known(keys), self.fleet.learn
        engine = {"learn": learn and asdict(learn), "fleet": self.fleet.save(keys)}
        return _FORMAT.seal(engine | self.recorder.memories(keys)._asdict())

    def restore(self, data: bytes, only: Collection[str] | None = None) -> None:
        with _FORMAT.opened(data, "the saved sensors") as saved:
            learn, engine = saved.pop("learn"), saved.pop("fleet")
            learn, memories = learn and OnlineEM(**learn), Memories(**saved)
        self._make_room_for(learn)
        fleet = self.fleet if learn == self.fleet.learn else self._new_fleet(learn)
        self.fleet.take_over(fleet, fleet.load(engine, only))
        if only is not None:
            memories = memories.at([at for at, key in enumerate(memories.keys) if key in only])
        self.recorder.restore(memories)

    def restore_version_1(self, key: str, snapshot: Any) -> None:
        engine, (latest, filtered), waiting, state, alarm, _ = snapshot
        memories = self.recorder.blank([key])
        fields = {name: rows[0] for name, rows in memories.fields.items()}
        fields["count"][:], fields["behind"][:] = latest[0] + 1, len(waiting)
        slots = fields["waiting"].reshape(self.fleet.lag + 1, -1)
        slots[:, FACTS:] = np.nan  # the values were not kept
        for index, *facts in latest, *waiting:
            slots[index % len(slots), :FACTS] = facts
        if len(filtered) <= len(memories.states):  # fewer, just after a refit has added one
            fields["filtered"][:] = [*filtered, *[0.0] * (len(memories.states) - len(filtered))]
        if state is not None:
            memories.former.extend({state} - {*memories.states, *memories.former})
            fields["state"][:] = (memories.states + memories.former).index(state)
        fields["alarm/channels"][:] = [name in (alarm or ()) for name in memories.channels]
        if engine:  # there was none between a refit and the next reading
            self.fleet.restore_sensor(key, engine)
        self.fleet.add([key])
        self.recorder.restore(memories)

    def take_over(
        self, earlier: Tracker, keys: Iterable[str], types: Collection[str]
    ) -> list[Records]:
        keys = [key for key in dict.fromkeys(keys) if key in earlier]
        if not (isinstance(earlier, GivenModel) and self.fleet.can_take_over(earlier.fleet)):
            owed, memories = earlier.give_up(keys, types)
            for each in memories:
                self.inherit(each)
            return owed
        owed = [] if earlier.fleet.lag == self.fleet.lag else earlier.catch_up(keys, types)
        self._make_room_for(earlier.fleet.learn)
        self.fleet.take_over(earlier.fleet, keys)
        self.recorder.restore(earlier.recorder.memories(keys))
        earlier.recorder.forget(keys)
        return owed

    def give_up(
        self, keys: Sequence[str], types: Collection[str]
    ) -> tuple[list[Records], list[Memories]]:
        owed, memories = self.finish(keys, types), self.recorder.memories(keys)
        self.fleet.remove_many(keys)
        self.recorder.forget(keys)
        return owed, [memories]

    def inherit(self, earlier: Memories) -> None:
        """Start these sensors from this model, where their records under another left off."""
        self.fleet.add(earlier.keys)
        self.recorder.inherit(earlier)

    def close(self) -> None:
        """It holds nothing but memory."""

    def _new_fleet(self, learn: OnlineEM | None) -> Fleet:
        return Fleet(self.fleet.model, **vars(replace(self._settings, learn=learn)))

    def _make_room_for(self, learn: OnlineEM | None) -> None:
        """A fleet that does not learn has no place for what a sensor has learned."""
        if learn and not self.fleet.learn:
            fleet = self._new_fleet(learn)
            fleet.pause_learning()
            fleet.take_over(self.fleet, self.keys())
            self.fleet = fleet

    def _known(self, keys: Iterable[str]) -> list[str]:
        return list(filter(self.recorder.keys().__contains__, dict.fromkeys(keys)))


def _if_any(records: Records) -> list[Records]:
    return [records] if records else []
