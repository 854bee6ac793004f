"""Gives each route the messages that its topics match, with their keys and channels. No I/O."""

import zlib
from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

from streamhmm.formats.events import Messages
from streamhmm.transports.mqtt import makes
from streamhmm.transports.mqtt.topics import TopicPattern

_REMEMBERED = 250_000
# What a topic tells a route. With the last two it takes a look at the payload too.
_UNMATCHED, _EXACT, _MATCHED, _KEYED, _CHANNELLED, _SPARKPLUG, _KEYED_IF_OBJECT = range(7)
_NOTHING = _UNMATCHED, None, None


class Routing(dict[bytes, tuple[Any, ...]]):
    """Each topic is read once: its checksum, its text, and a form, key and channel a route."""

    def __init__(self, patterns: Sequence[tuple[str | None, TopicPattern]]) -> None:
        self._routes: dict[str | None, list[TopicPattern]] = {}
        for route, pattern in patterns:
            self._routes.setdefault(route, []).append(pattern)

    def __missing__(self, topic: bytes) -> tuple[Any, ...]:
        text = topic.decode(errors="backslashreplace")
        entry: list[Any] = [zlib.crc32(topic), text]
        for patterns in self._routes.values():
            readings = [self._read(pattern, text) for pattern in patterns]
            matched = [each for each in readings if each[0] and each[:2] != (_SPARKPLUG, "")]
            entry += matched[0] if matched else max(readings, key=lambda each: each[0])
        self.pop(makes.binary_twin(topic), None)  # which may have had this one's name
        if len(self) >= _REMEMBERED:
            self.clear()
        known = self[topic] = tuple(entry)
        return known

    def _read(self, pattern: TopicPattern, topic: str) -> tuple[int, str | None, str | None]:
        if pattern.is_sparkplug:
            key = pattern.sparkplug_key(topic)
            return _NOTHING if key is None else (_SPARKPLUG, key, None)
        if not (found := pattern.read(topic)):
            return _NOTHING
        key, channel = found
        if pattern.is_zigbee2mqtt:
            if not makes.is_zigbee_state(topic):
                return _NOTHING
            if topic.count("/") > 1:  # a name with a slash, or one of a device's values by itself
                return _KEYED_IF_OBJECT, key or topic, None
        if channel is not None:
            return _CHANNELLED, key, makes.esphome_channel(pattern, topic, channel, self)
        return _KEYED if key is not None else _MATCHED if pattern.is_broad else _EXACT, key, None

    def columns(self, topics: list[bytes]) -> list[Sequence[Any]]:
        return list(zip(*map(self.__getitem__, topics), strict=True))

    def messages(
        self, columns: list[Sequence[Any]], payloads: Sequence[bytes], arrival: float, waited: bool
    ) -> list[Messages]:
        """`columns` are those of the payloads' topics."""
        found = []
        for at, route in enumerate(self._routes):
            forms, *named = columns[2 + 3 * at : 5 + 3 * at]
            parts = [payloads, columns[1], *named]
            if max(forms, default=0) >= _SPARKPLUG:
                forms = list(map(_form_of, forms, named[0], payloads))
            if _UNMATCHED in forms:
                parts = [list(compress(part, forms)) for part in parts]
                forms = list(filter(None, forms))
            start = 0
            for form, run in groupby(forms):
                end = start + len(list(run))
                bodies, topics, keys, channels = (list(part[start:end]) for part in parts)
                batch = Messages(bodies, topics, arrival, waited=waited, route=route)
                batch.keys = keys if form >= _KEYED else None
                batch.channels = channels if form == _CHANNELLED else None
                batch.broad, batch.sparkplug = form != _EXACT, form == _SPARKPLUG
                found.append(batch)
                start = end
        return found


def _form_of(form: int, key: str | None, payload: bytes) -> int:
    if form < _SPARKPLUG:
        return form
    if payload.startswith(b"{"):  # no Sparkplug protobuf does, but some nodes send its JSON
        return _KEYED if key else _UNMATCHED
    return form if form == _SPARKPLUG else _UNMATCHED
