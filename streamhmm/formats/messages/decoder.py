"""The readings in a message: whose they are, when they were taken, and their values."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, tzinfo
from math import nan
from numbers import Integral, Real
from typing import Any

from streamhmm.formats.events import Message, Reading, Rejection
from streamhmm.formats.messages.channels import AnyChannels, KnownChannels, find
from streamhmm.formats.messages.payloads import parse_payload
from streamhmm.formats.tables import numbers
from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.times import parse_time
from streamhmm.model.hmm import HMM
from streamhmm.model.readings import as_array, is_missing

log = logging.getLogger(__name__)

_IGNORED_SHOWN = 20


class MessageDecoder:
    """Reads an object with channels by name, a list of those, a row of values, or a bare value.

    `channels` names an object's fields in the model's order, and `key` and `time` name those
    two fields ("none": there is no such field). With neither a model nor `channels`, a reading
    is a dict of every number in the message.
    """

    def __init__(
        self,
        model: HMM | None,
        *,
        channels: Sequence[str] | None = None,
        key: str | None = None,
        time: str | None = None,
        timezone: tzinfo | None = None,
    ) -> None:
        names, words = Expected.of(model, TableOptions(channels=tuple(channels or ())))
        words = words or [frozenset()] * len(names)
        self.channels = KnownChannels(names, words) if words else AnyChannels()
        self._key_names = _spellings(key or "key")
        self._time_names = _spellings(time or "time")
        self._other_names = self._key_names + self._time_names
        self._timezone = timezone or UTC
        self._ignored: set[str] = set()

    def read(self, message: Message) -> list[Reading | Rejection]:
        """A reading or a rejection for the message, or for each item of its list."""
        if message.channel is not None and not self.channels.wants(message.channel):
            if len(self._ignored) < _IGNORED_SHOWN and message.channel not in self._ignored:
                self._ignored.add(message.channel)
                log.info("ignoring %.100r: it is no channel of the model", message.channel)
            return []
        value = message.payload
        try:
            value = parse_payload(value) if isinstance(value, bytes) else value
        except ValueError as error:
            return [Rejection(message.origin, str(error), value)]
        if type(value) is list and any(isinstance(item, Mapping | list) for item in value):
            return [self._reading(item, message) for item in value]
        return [self._reading(value, message)]

    def _reading(self, item: Any, message: Message) -> Reading | Rejection:
        _, origin, arrival, key, channel, stamped = message
        time = arrival if stamped else nan
        try:
            if named := hasattr(item, "keys"):
                item = item if type(item) is dict else dict(item)
                if "probabilities" in item and "surprise" in item:
                    raise ValueError("this is one of streamhmm's own records, not a reading")
                if key is None and (own_key := _field(item, self._key_names)) is not None:
                    key = own_key if type(own_key) is str else _as_key(own_key)
                if (own_time := _field(item, self._time_names)) is not None:
                    time = self._time(own_time, time)
            if channel is not None:
                values = self.channels.in_fields({channel: item})
            elif named:
                values = self.channels.in_fields(item, self._other_names)
            else:
                values = self.channels.in_row(_cells(item))
        except ValueError as error:
            return Rejection(origin, str(error), item)
        return Reading(origin if key is None else key, values, time, origin, arrival)

    def _time(self, given: Any, otherwise: float) -> float:
        """An unset clock, or a number that no calendar has, must not cost the reading."""
        try:
            return parse_time(given, self._timezone)
        except ValueError:
            unset = numbers.is_missing(given) if isinstance(given, str) else is_missing(given)
            if not unset and (isinstance(given, bool) or not isinstance(given, Real)):
                raise
        return otherwise


def _cells(item: Any) -> Sequence[Any]:
    if isinstance(item, list | tuple):
        return item
    if isinstance(item, float | int | str):
        return [item]
    return list(as_array(item).flat)


def _spellings(name: str) -> tuple[str, ...]:
    if name.lower() == "none":
        return ()
    return tuple(dict.fromkeys([name, name.lower(), name.title(), name.upper()]))


def _field(fields: Mapping[Any, Any], names: Sequence[str]) -> Any:
    for name in names:
        if name in fields:
            return fields[name]
    return find(fields, names[0]) if names and "." in names[0] else None


def _as_key(value: object) -> str:
    # Always text, so that a sensor is the same one in a message, a topic and a file.
    if isinstance(value, str | Integral) and not isinstance(value, bool):
        return str(value)
    raise ValueError(f"the key {value!r:.60} is neither text nor an integer")
