"""From what sources deliver to the readings that a model takes, and who has fallen silent.

Time comes only from the events, so the result is the same in a replay and however they are cut.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat
from math import inf, isnan, nan
from typing import Any

import msgspec

from streamhmm.formats.events import (
    Bookmark,
    End,
    Event,
    Message,
    Reading,
    Readings,
    Rejection,
    Stale,
    Tick,
)
from streamhmm.formats.messages.channels import AnyChannels, has_value
from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.model.hmm import HMM
from streamhmm.service.holding import Hold, Steps, changes_in
from streamhmm.service.joining import WINDOW, Joining
from streamhmm.service.limits import MAX_KEY_LENGTH, MAX_SENSORS
from streamhmm.service.silence import MOST_BLANKS, Patience, Silence

_READINGS_A_BATCH = 4096
_SETTLE = 1.0  # seconds of silence before a sensor's own clock is taken to run on without it

_Items = Iterator[Reading | Event]


class _Sensor(msgspec.Struct):
    key: str
    origin: str = ""  # this and the next two are its last reading's
    time: float = nan
    arrival: float = nan
    silence: Silence = msgspec.field(default_factory=Silence)
    joining: Joining | None = None
    hold: Hold | None = None


class Intake:
    """Decodes messages, joins channels, holds values if `every` is set, and finds stale sensors."""

    def __init__(
        self,
        decoder: MessageDecoder,
        model: HMM | None,
        *,
        every: float | None = None,
        lag: int = 0,
        max_sensors: int = MAX_SENSORS,
    ) -> None:
        self.every = every or (model.every if model else None)
        self.due = inf  # no Tick before this time would do anything
        self._decoder, self._model, self._max_sensors = decoder, model, max_sensors
        self._patience = Patience.of(model, self.every, lag)
        interval = model.interval if model else None
        self._window = min(self.every, WINDOW) if self.every else interval or WINDOW
        self._sensors: dict[str, _Sensor] = {}
        self.bookmarks: dict[str, Any] = {}
        self.changed: set[str] = set()

    def keys(self) -> Iterable[str]:
        return self._sensors.keys()

    def is_stale(self, key: str) -> bool:
        return key in self._sensors and self._sensors[key].silence.stale

    def snapshot_of(self, key: str) -> Any:
        return msgspec.to_builtins(self._sensors.get(key))

    def restore_sensor(self, key: str, snapshot: Any) -> None:
        self._sensors[key], self.due = msgspec.convert(snapshot, _Sensor), 0.0

    def feed(self, events: Iterable[Event]) -> Iterator[Event]:
        """Readings, rejections, stale sensors and ends, and in their place any other event."""
        rows: list[Reading] = []
        for item in self._items(events):
            if type(item) is Reading:
                rows.append(item)
                if len(rows) < _READINGS_A_BATCH:
                    continue
            if rows and type(item) is not Rejection:
                yield Readings(*zip(*rows, strict=True))
                rows = []
            if not isinstance(item, Reading):
                yield item
        if rows:
            yield Readings(*zip(*rows, strict=True))

    def _items(self, events: Iterable[Event]) -> _Items:
        for event in events:
            if type(event) is Message:
                yield from self._take(self._decoder.read(event), parts=event.channel is not None)
            elif isinstance(event, Readings):
                yield from self._take(self._rows(event), parts=False)
            elif isinstance(event, Tick):
                yield from self._tick(event)
            elif isinstance(event, End):
                yield from self._end(event)
            elif not isinstance(event, Bookmark):
                yield event
            elif event.mark is None:
                self.bookmarks.pop(event.source, None)
            else:
                self.bookmarks[event.source] = event.mark

    def _rows(self, table: Readings) -> Iterator[Reading]:
        rows = table.values.tolist() if hasattr(table.values, "tolist") else table.values
        if self.every:
            rows = list(map(changes_in, rows))
        if isinstance(self._decoder.channels, AnyChannels) and table.channels:
            rows = [dict(zip(table.channels, row, strict=True)) for row in rows]
        arrivals = table.arrivals or repeat(nan)
        return map(Reading, table.keys, rows, table.times, table.origins, arrivals)

    def _take(self, items: Iterable[Reading | Rejection], *, parts: bool) -> _Items:
        for item in items:
            if isinstance(item, Rejection):
                yield item
                continue
            try:
                if self.every and self._model:  # or it would be refused at every step
                    self._model.encode(item.values)
                sensor = self._sensors.get(item.key) or self._admit(item.key)
            except ValueError as error:
                yield Rejection(item.origin, str(error), item.values)
                continue
            self.changed.add(item.key)
            if sensor.joining and not (parts and sensor.joining.takes(item, self._window)):
                yield from self._close(sensor)
            if not parts:
                yield from self._hear(sensor, item)
                continue
            sensor.joining = sensor.joining or Joining(*item[1:])
            self._wake(sensor.joining.arrival + self._window)
            if sensor.joining.complete:
                yield from self._close(sensor)

    def _admit(self, key: str) -> _Sensor:
        if len(key) > MAX_KEY_LENGTH:
            raise ValueError(f"the key {key!r:.60} is over {MAX_KEY_LENGTH:,} characters long")
        if key.encode(errors="replace").decode() != key:
            raise ValueError(f"the key {key!r:.60} is not valid Unicode")
        if len(self._sensors) >= self._max_sensors:
            raise ValueError(
                f"{key!r:.60} is a sensor over the limit of {self._max_sensors:,}: "
                "check what names the sensors, or raise --max-sensors (max_sensors in Python)"
            )
        return self._sensors.setdefault(key, _Sensor(key))

    def _close(self, sensor: _Sensor) -> _Items:
        if joining := sensor.joining:
            sensor.joining = None
            self.changed.add(sensor.key)
            yield from self._hear(sensor, joining.reading(sensor.key))

    def _hear(self, sensor: _Sensor, reading: Reading) -> _Items:
        _, values, time, origin, arrival = reading
        time, silence = arrival if isnan(time) else time, sensor.silence
        # A gap between arrivals may be the service's own absence: only ticks judge those.
        if sensor.hold or (time != arrival and time - silence.since > self._patience.least):
            yield from self._advance(sensor, time)
        sensor.origin, sensor.time, sensor.arrival = origin, time, arrival
        was_stale = silence.stale
        if has_value(values):
            silence.hear_value(time, self._patience)
        else:
            silence.hear_blank(time)
        if not self.every or isnan(time):
            yield reading
        elif not silence.stale:
            sensor.hold = sensor.hold or Hold(self.every, values, time)
            yield from _readings(sensor, sensor.hold.report(time, values, afresh=was_stale))
        if silence.blanks == MOST_BLANKS and not silence.stale:
            silence.stale = True
            yield Stale(sensor.key)
        self._wake(arrival if self.every else arrival + self._patience.least)

    def _advance(self, sensor: _Sensor, time: float) -> _Items:
        """Let the sensor's own clock reach this time with nothing heard."""
        silence = sensor.silence
        if silence.stale or isnan(silence.since):
            return
        self.changed.add(sensor.key)
        deadline = silence.deadline(self._patience)
        if sensor.hold:
            yield from _readings(sensor, sensor.hold.before(min(time, deadline)))
        if time > deadline:
            silence.stale = True
            yield Stale(sensor.key)

    def _tick(self, tick: Tick) -> _Items:
        if tick.keys is not None:
            for key in sorted(tick.keys & self._sensors.keys()):
                yield from self._advance(self._sensors[key], tick.time)
            return
        self.due = inf
        for sensor in self._sensors.values():
            if sensor.joining and tick.time >= sensor.joining.arrival + self._window:
                yield from self._close(sensor)
            if sensor.joining:
                self._wake(sensor.joining.arrival + self._window)
            offset = sensor.time - sensor.arrival  # of its own clock; NaN in a replay
            if tick.time - sensor.arrival >= (_SETTLE if offset else 0) and not isnan(offset):
                yield from self._advance(sensor, tick.time + offset)
            if not sensor.silence.stale:
                deadline = sensor.silence.deadline(self._patience)
                self._wake((sensor.hold.next_time if sensor.hold else deadline) - offset)

    def _end(self, end: End) -> _Items:
        ended = []
        for key, sensor in self._sensors.items():
            if end.keys is None or key in end.keys or sensor.origin == end.origin:
                ended.append(key)
                yield from self._close(sensor)
                if sensor.hold:
                    yield from _readings(sensor, sensor.hold.finish())
                self._sensors[key] = _Sensor(key)  # an input that has ended is not silent
        self.changed.update(ended)
        yield End(frozenset(ended))

    def _wake(self, time: float) -> None:
        if time < self.due:
            self.due = time


def _readings(sensor: _Sensor, steps: Steps) -> Iterator[Reading]:
    for time, values in steps:
        yield Reading(sensor.key, values, time, sensor.origin, sensor.arrival)
