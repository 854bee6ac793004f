"""Messages as items, each of which is at most one report."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from streamhmm.formats.events import Messages
from streamhmm.formats.messages.channels import AnyChannels, KnownChannels
from streamhmm.formats.messages.fields import from_metrics, may_have_metrics
from streamhmm.formats.messages.line_protocol import parse_point, starts_like_a_point
from streamhmm.formats.messages.payloads import Unparsed, parse_payloads
from streamhmm.formats.messages.reports import flags_of
from streamhmm.formats.messages.sparkplug.plant import NodeReport, Plant, Tell
from streamhmm.formats.messages.sparkplug.topics import topic_of
from streamhmm.kernels.intake.desk import ASIDE, DEAD, REFUSED, VOUCHED

# An item that has none of the channels is a fault, or is of another kind of device. A point may
# also have only some, and the rest on further lines.
MEANT, BROAD, POINT = range(3)
_MAY_BE_SEVERAL = frozenset([list, str])
_topic_of = lru_cache(1 << 14)(topic_of)


class Envelopes(NamedTuple):
    """What came with each of many items."""

    origins: Sequence[str]
    keys: Sequence[str | None]
    channels: Sequence[str | None]
    arrivals: Sequence[float]
    flags: Sequence[int]
    kinds: Sequence[int]

    def take(self, rows: Sequence[int]) -> "Envelopes":
        columns: list[Any] = [[column[row] for row in rows] for column in self]
        return Envelopes(*columns)


class Unpacker:
    """An item's key and time are put in the fields `key` and `time`, unless those are None."""

    def __init__(
        self,
        channels: KnownChannels | AnyChannels,
        key: str | None,
        time: str | None,
        zone: tzinfo,
        tell: Tell,
        *,
        key_is_chosen: bool,
    ) -> None:
        self._channels, self._key, self._time, self._zone = channels, key, time, zone
        self._tags = [key] if key and key_is_chosen else []
        self._tell = tell
        self.plant = Plant(
            channels.wants, tell, by_name=bool(channels.names), with_units=channels.has_units
        )

    def items(self, events: Sequence[Messages]) -> tuple[Sequence[Any], Envelopes]:
        """Every message's value, or each item of its list or point of its lines."""
        payloads: list[Any] = []
        lists: list[list[Any]] = [[], [], [], [], [], []]
        origins, keys, channels, arrivals, flags, kinds = lists
        for event in events:
            if event.sparkplug:
                for item, origin, key, own in self._sparkplug(event):
                    payloads.append(item)
                    origins.append(origin)
                    keys.append(key)
                    flags.append(own)
                size = len(payloads) - len(kinds)
            else:
                size = len(event.payloads)
                payloads += event.payloads
                origins += [event.origins] * size if type(event.origins) is str else event.origins
                keys += event.keys or [None] * size
                flags += [flags_of(event)] * size
            channels += event.channels or [None] * size
            arrivals += [event.arrival] * size
            kinds += [BROAD if event.broad else MEANT] * size
        items, envelopes = parse_payloads(payloads), Envelopes(*lists)
        if _MAY_BE_SEVERAL.isdisjoint(map(type, items)):
            return items, envelopes
        return _spread(items, envelopes, self._inner)

    def with_metrics(
        self, items: Sequence[Any], envelopes: Envelopes
    ) -> tuple[Sequence[Any], Envelopes]:
        """With its readings in place of each object that has a list of metrics."""
        return _spread(items, envelopes, self.metrics_in)

    def _inner(self, item: Any, channel: str | None) -> Sequence[Any] | None:
        if type(item) is list and _is_several(item):
            return self._readings(item) or item
        if type(item) is not str or channel is not None or self._channels.is_symbol(item):
            return None
        lines = item.split("\n") if "=" in item or item.startswith("# ") else []
        if any(map(starts_like_a_point, lines)) or (lines and lines[0].startswith("# ")):
            return tuple(filter(None, map(self._point, lines)))
        return None

    def metrics_in(self, item: Any, channel: str | None) -> Sequence[Any] | None:
        if channel is not None or type(item) is not dict or not may_have_metrics(item):
            return None
        return None if self._channels.are_named_in(item) else self._readings(item)

    def _readings(self, item: Any) -> Sequence[Any] | None:
        try:
            return from_metrics(item, [*self._channels.names, *self._tags], self._time, self._zone)
        except ValueError as error:
            return [Unparsed(str(error), item)]

    def _point(self, line: str) -> Any:
        try:
            point = parse_point(line)
        except ValueError as error:
            return Unparsed(str(error), line)
        if point is None:
            return None
        if not any(map(self._channels.wants, point.fields)):
            names = list(point.fields)
            remark = f"a line is passed over: none of the channels is among {names!r:.200}"
            self._tell(None, point.series, remark, logging.INFO)
            return None
        return point.reading(self._key, self._time, self._tags)

    def _sparkplug(self, event: Messages) -> Iterator[tuple[Any, str, str | None, int]]:
        flags = flags_of(event)
        for payload, origin, key in zip(
            event.payloads, event.origins, event.keys or (), strict=True
        ):
            if (topic := _topic_of(origin)) is None:
                continue
            try:
                for news in self.plant.read(topic, key or None, payload):
                    if isinstance(news, NodeReport):
                        if self._time and news.time:
                            news.fields[self._time] = news.time
                        yield news.fields, origin, news.key, flags | VOUCHED
                    else:
                        yield None, origin, news.key, flags | REFUSED | ASIDE | DEAD * news.dead
            except ValueError as error:
                if key:
                    yield Unparsed(str(error), payload), origin, key, flags


def _spread(
    items: Sequence[Any],
    envelopes: Envelopes,
    inner: Callable[[Any, str | None], Sequence[Any] | None],
) -> tuple[Sequence[Any], Envelopes]:
    """Each item, or those within it. A tuple holds points."""
    nested = list(map(inner, items, envelopes.channels))
    if nested.count(None) == len(nested):
        return items, envelopes
    found, rows, kinds = [], [], []
    for row, item, within, kind in zip(count(), items, nested, envelopes.kinds):
        for each in [item] if within is None else within:
            found.append(each)
            rows.append(row)
            kinds.append(POINT if type(within) is tuple else kind)
    return found, envelopes.take(rows)._replace(kinds=kinds)


def _is_several(value: list[Any]) -> bool:
    kinds: Iterable[type] = set(map(type, value))
    return any(kind is not float and issubclass(kind, Mapping | list) for kind in kinds)
