"""Events in, records out. It reads no clock and no socket, so a replay equals the live run."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.events import Command, End, Event, Fitted, Readings, Rejection, Stale
from streamhmm.formats.records import Record
from streamhmm.service.cold_start import ColdStart
from streamhmm.service.recipe import Recipe
from streamhmm.service.rejections import Rejections
from streamhmm.transports.sinks import Sink
from streamhmm.transports.source import Source

_Reject = Callable[[Rejection], None]


class Pipeline:
    """It keeps nothing when it ends; `DurablePipeline` does."""

    def __init__(
        self, recipe: Recipe, sinks: Sequence[Sink], rejections: Rejections | None = None
    ) -> None:
        self.recipe, self.sinks = recipe, sinks
        self.intake, self.tracker = recipe.intake(), recipe.tracker()
        self.changed = self.intake.changed  # the keys of the sensors that events have touched
        self.readings = 0
        self.rejections = rejections or Rejections()
        self._types = frozenset[str]().union(*(sink.types for sink in sinks))

    def prepare(self, source: Source) -> None:
        """Tell a source what it needs to know before it runs."""

    def process(self, events: Sequence[Event]) -> None:
        """Take the events in order, and return once their records are written."""
        for records in self._records(events, self._types, self.rejections.add):
            for sink in self.sinks:
                types = sink.types
                if taken := [record for record in records if record.type in types]:
                    sink.write(taken)

    def replay(self, events: Sequence[Event], types: Collection[str] = ()) -> list[Record]:
        """Take events that were processed before. Nothing is written, logged or counted."""
        readings = self.readings
        batches = self._records(events, types, lambda _: None)
        records = [record for batch in batches for record in batch if record.type in types]
        self.readings = readings
        return records

    def control(self, command: Command) -> None:
        """ValueError says why it cannot be done, and then nothing has changed."""
        action, key = command
        if action not in ("accept", "freeze", "resume", "reset"):
            raise ValueError(f"{action!r:.60} is no command: upgrade the running streamhmm")
        if action != "accept" and self.recipe.model and not self.recipe.learn:
            raise ValueError(f"there is no learning to {action}: it was turned off at the start")
        self.tracker.command(action, self._known(key))
        self.changed.add(key)

    def fleet_of(self, key: str) -> Fleet:
        """The engine that holds the sensor, for reading from any thread."""
        return self.tracker.fleet_of(self._known(key))

    def attend(self) -> None:
        """Do what has come up between batches. Call it a few times a second."""
        if isinstance(self.tracker, ColdStart) and (keys := self.tracker.due()):
            self.process([Fitted(key) for key in keys])

    def hurry(self) -> None:
        """The service is stopping, so wait for nothing that may never come. From any thread."""
        for sink in self.sinks:
            if outbox := getattr(sink, "outbox", None):
                outbox.hurry()

    def finish(self) -> None:
        """No more events will come."""
        while isinstance(self.tracker, ColdStart) and (keys := self.tracker.held()):
            self.process([Fitted(key) for key in keys])

    def close(self) -> None:
        if isinstance(self.tracker, ColdStart):
            self.tracker.close()

    def snapshot_of(self, key: str) -> list[Any]:
        tracked = self.tracker.snapshot_of(key) if key in self.tracker.sensors else None
        return [self.intake.snapshot_of(key), tracked]

    def restore_sensor(self, key: str, snapshot: Sequence[Any]) -> None:
        taken_in, tracked = snapshot
        self.intake.restore_sensor(key, taken_in)
        if tracked is not None:
            self.tracker.restore_sensor(key, tracked)

    def _records(
        self, events: Iterable[Event], types: Collection[str], reject: _Reject
    ) -> Iterator[list[Record]]:
        tracker = self.tracker
        for event in self.intake.feed(events):
            match event:
                case Readings():
                    yield self._update(event, types, reject)
                case Rejection():
                    reject(event)
                case Stale(key) if key in tracker.sensors:
                    yield tracker.stale(key)
                case End(keys) if keys:
                    for key in self.intake.keys():  # noqa: SIM118 (it is no dict)
                        if key in keys and key in tracker.sensors:
                            yield tracker.finish(key, types)
                case Fitted(key) if isinstance(tracker, ColdStart):
                    self.changed.add(key)
                    yield tracker.release(key, types)
                case Command(action, key):
                    self.changed.add(key)
                    tracker.command(action, key)

    def _update(self, readings: Readings, types: Collection[str], reject: _Reject) -> list[Record]:
        """A refused batch changes nothing, so halving it finds the readings at fault."""
        try:
            records = self.tracker.update(readings, types)
        except ValueError as error:
            if len(readings) == 1:
                reason = str(error).removeprefix("reading 0: ")  # of this batch: no help to anyone
                reject(Rejection(readings.origins[0], reason, readings.values[0]))
                return []
        else:
            self.readings += len(readings)
            return records
        halves = readings[: len(readings) // 2], readings[len(readings) // 2 :]
        return [record for half in halves for record in self._update(half, types, reject)]

    def _known(self, key: str) -> str:
        if key not in self.tracker.sensors:
            raise ValueError(f"no sensor has the key {key!r:.60}")
        return key
