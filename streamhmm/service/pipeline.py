"""Events in, records out. It reads no clock and no socket, so a replay equals the live run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import cast

from streamhmm.formats.events import End, Event, Message, Readings, Rejection
from streamhmm.formats.messages import MessageDecoder
from streamhmm.formats.records import Record
from streamhmm.service.limits import MAX_KEY_LENGTH, MAX_SENSORS
from streamhmm.service.rejections import Rejections
from streamhmm.service.tracker import Tracker
from streamhmm.transports.sinks import Sink

_READINGS_A_WRITE = 4096  # bounds the records in memory, however many readings a message holds


class Pipeline:
    def __init__(
        self,
        decoder: MessageDecoder,
        tracker: Tracker,
        sinks: Sequence[Sink],
        max_sensors: int = MAX_SENSORS,
    ) -> None:
        self.tracker = tracker
        self.readings = 0
        self.rejections = Rejections()
        self._sinks = sinks
        self._types = frozenset[str]().union(*(sink.types for sink in sinks))
        self._decoder = decoder
        self._max_sensors = max_sensors

    def process(self, events: Iterable[Event]) -> None:
        """Take the events in order, and return once their records are written."""
        for event in self._decode(events):
            match event:
                case Readings():
                    for start in range(0, len(event), _READINGS_A_WRITE):
                        self._write(self._update(event[start : start + _READINGS_A_WRITE]))
                case Rejection():
                    self.rejections.add(event)
                case End(keys):
                    for key in self.tracker.sensors:
                        if keys is None or key in keys:
                            self._write(self.tracker.finish(key, self._types))

    def _decode(self, events: Iterable[Event]) -> Iterator[Event]:
        for kind, run in groupby(events, type):
            if kind is Message:
                yield from self._decoder.decode(cast(Iterable[Message], run))
            else:
                yield from run

    def _update(self, readings: Readings) -> list[Record]:
        """A refused batch changes nothing, so halving it finds the readings at fault."""
        try:
            self._check_new_sensors(readings.keys)
            records = self.tracker.update(readings, self._types)
        except ValueError as error:
            if len(readings) == 1:
                reason = str(error).removeprefix("reading 0: ")  # of this batch: no help to anyone
                self.rejections.add(Rejection(readings.origins[0], reason))
                return []
        else:
            self.readings += len(readings)
            return records
        half = len(readings) // 2
        return self._update(readings[:half]) + self._update(readings[half:])

    def _check_new_sensors(self, keys: Sequence[str]) -> None:
        known = self.tracker.sensors
        for count, key in enumerate(set(keys).difference(known), len(known) + 1):
            if len(key) > MAX_KEY_LENGTH:
                raise ValueError(f"the key {key!r:.60} is over {MAX_KEY_LENGTH:,} characters long")
            if key.encode(errors="replace").decode() != key:
                raise ValueError(f"the key {key!r:.60} is not valid Unicode")
            if count > self._max_sensors:
                raise ValueError(
                    f"{key!r:.60} is a sensor over the limit of {self._max_sensors:,}: "
                    "check what names the sensors, or raise --max-sensors (max_sensors in Python)"
                )

    def _write(self, records: Sequence[Record]) -> None:
        for sink in self._sinks:
            types = sink.types
            if taken := [record for record in records if record.type in types]:
                sink.write(taken)
