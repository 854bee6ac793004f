"""Asks Sparkplug's edge nodes for their births again, where a URL allows that. No I/O."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from math import inf

from streamhmm.formats.events import Messages
from streamhmm.formats.messages.sparkplug.payloads import payload_class, rebirth_request
from streamhmm.formats.messages.sparkplug.plant import Plant
from streamhmm.formats.messages.sparkplug.topics import DATA, NAMESPACE, topic_of
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.topics import CHANNEL, TopicPattern

log = logging.getLogger(__name__)

_SECONDS_APART = 30  # for one node: every host hears its whole answer
_MOST_REMEMBERED = 10_000


def may_ask(address: Address) -> bool:
    """ValueError if the URL cannot be used as it is."""
    pattern, given = TopicPattern(address), (address.option("rebirth") or "false").lower()
    if given not in ("true", "false") or (given == "true" and not pattern.is_sparkplug):
        raise ValueError(f"{address}: rebirth is true or false, for a topic under {NAMESPACE}/")
    if pattern.is_sparkplug:
        if CHANNEL in pattern.levels:
            raise ValueError(f"{address}: Sparkplug's channels are its metrics, not {CHANNEL}")
        payload_class()
    return given == "true"


class Rebirths:
    """It knows only the births of this run: what was sent before may since have changed unheard."""

    def __init__(self, routes: Collection[str | None]) -> None:
        self._plants = {route: Plant(lambda _: False, lambda *_: None) for route in routes}
        self._asked: dict[tuple[str, str], float] = {}

    def requests(self, events: Sequence[Messages]) -> Iterator[tuple[bytes, bytes]]:
        """The topics and payloads to publish, now that these have come."""
        if events and len(self._asked) > _MOST_REMEMBERED:
            oldest = events[0].arrival - _SECONDS_APART
            self._asked = {place: time for place, time in self._asked.items() if time > oldest}
        for event in events:
            if not event.sparkplug or (plant := self._plants.get(event.route)) is None:
                continue
            for payload, text, key in zip(
                event.payloads, event.origins, event.keys or (), strict=True
            ):
                if (topic := topic_of(text)) is None:
                    continue
                with suppress(ValueError):  # the pipeline reports it
                    list(plant.read(topic, key or None, payload))
                node = plant.nodes.get(place := (topic.group, topic.node))
                since = event.arrival - self._asked.get(place, -inf)
                if topic.kind == DATA and node and node.unsure and abs(since) >= _SECONDS_APART:
                    self._asked[place], node.unsure = event.arrival, False
                    log.info("%.100r: asking for its births", "/".join(place))
                    command = f"{NAMESPACE}/{topic.group}/NCMD/{topic.node}"
                    yield command.encode(), rebirth_request(event.arrival)
