"""Gives each route the messages that its topics match, with their keys and channels. No I/O."""

import zlib
from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

from streamhmm.formats.events import Messages
from streamhmm.transports.mqtt.topics import TopicPattern

_REMEMBERED = 250_000
_UNMATCHED, _MATCHED, _KEYED, _CHANNELLED = range(4)  # what a topic tells a route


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
            found = next(filter(None, (pattern.read(text) for pattern in patterns)), None)
            form = _MATCHED + sum(part is not None for part in found) if found else _UNMATCHED
            entry += [form, *(found or (None, None))]
        if len(self) >= _REMEMBERED:
            self.clear()
        known = self[topic] = tuple(entry)
        return known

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
                found.append(batch)
                start = end
        return found
