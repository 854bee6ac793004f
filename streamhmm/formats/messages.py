"""The readings in a message: whose they are, when they were taken, and their values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from numbers import Integral, Number
from typing import Any

from streamhmm.formats.events import Message, Readings, Rejection
from streamhmm.formats.payloads import parse_payload
from streamhmm.formats.times import parse_time

_Row = tuple[str, Any, float, str]  # one entry of each column of Readings


class MessageDecoder:
    """Reads an object with channels by name, a list of those, a row of values, or a number.

    `channels` names an object's fields in the model's order, and `key` and `time` name those
    two fields ("none": there is no such field).
    """

    def __init__(
        self,
        channels: Sequence[str] | None,
        *,
        key: str | None = None,
        time: str | None = None,
        timezone: tzinfo | None = None,
    ) -> None:
        self._key_names = _spellings(key or "key")
        self._time_names = _spellings(time or "time")
        self._channels = channels or ()
        self._timezone = timezone or UTC

    def decode(self, messages: Iterable[Message]) -> Iterator[Readings | Rejection]:
        """A rejection for each message or list item that is unusable, then all the readings."""
        rows: list[_Row] = []
        for message in messages:
            try:
                items = _items(message.payload)
            except ValueError as error:
                yield Rejection(message.origin, str(error))
                continue
            for item in items:
                try:
                    rows.append(self._row(item, message))
                except ValueError as error:
                    yield Rejection(message.origin, str(error))
        if rows:
            yield Readings(*zip(*rows, strict=True))

    def _row(self, item: Any, message: Message) -> _Row:
        _, origin, time, key = message
        if type(item) is dict or isinstance(item, Mapping):
            if key is None and (own_key := _field(item, self._key_names)) is not None:
                key = _as_key(own_key)
            if (own_time := _field(item, self._time_names)) is not None:
                time = parse_time(own_time, self._timezone)
            item = self._named_values(item) if self._channels else self._only_value(item)
        elif item is None or isinstance(item, Number | str):
            item = [item]
        return origin if key is None else key, item, time, origin

    def _named_values(self, fields: Mapping[Any, Any]) -> list[Any]:
        try:
            return [fields[name] for name in self._channels]
        except KeyError:
            others = {str(n).casefold(): n for n in fields if n not in self._channels}
        names = [n if n in fields else others.get(n.casefold()) for n in self._channels]
        if not any(names):
            raise ValueError(
                f"none of the channels {list(self._channels)} is among {list(fields)!r:.200}"
            )
        return [fields.get(name) for name in names]

    def _only_value(self, fields: Mapping[Any, Any]) -> list[Any]:
        names = [name for name in fields if name not in self._key_names + self._time_names]
        if len(names) != 1:
            raise ValueError(
                f"the model's channels have no names to find among {names!r:.200}: "
                "give the model `channels`, or use --channels"
            )
        return [fields[names[0]]]


def _items(payload: object) -> Sequence[Any]:
    value = parse_payload(payload) if isinstance(payload, bytes) else payload
    if isinstance(value, list) and any(isinstance(item, Mapping | list) for item in value):
        return value
    return (value,)


def _spellings(name: str) -> tuple[str, ...]:
    if name.lower() == "none":
        return ()
    return tuple(dict.fromkeys([name, name.lower(), name.title(), name.upper()]))


def _field(fields: Mapping[Any, Any], names: Sequence[str]) -> Any:
    for name in names:
        if name in fields:
            return fields[name]
    return None


def _as_key(value: object) -> str:
    # Always text, so that a sensor is the same one in a message, a topic and a file.
    if isinstance(value, str | Integral) and not isinstance(value, bool):
        return str(value)
    raise ValueError(f"the key {value!r:.60} is neither text nor an integer")
