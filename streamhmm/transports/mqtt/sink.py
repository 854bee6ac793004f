"""Each sensor's records on an MQTT topic of its own."""

from collections.abc import Sequence
from functools import lru_cache

from streamhmm.formats.records import Record, json_lines
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.publisher import Publisher
from streamhmm.transports.mqtt.topics import KEY, ROUTE, as_level

_NO_ROUTE = "default"


class MqttSink(Publisher):
    def __init__(self, address: Address, types: frozenset[str]) -> None:
        self.types = types
        plain, routed = (topic_of(address, routed=each).split("/") for each in (False, True))

        @lru_cache(maxsize=200_000)
        def topic(route: str | None, key: str) -> str:
            named = {KEY: as_level(key), ROUTE: as_level(route or _NO_ROUTE)}
            return "/".join(named.get(level, level) for level in (routed if route else plain))

        self._topic = topic
        places = [at - len(plain) for at, level in enumerate(plain) if level in (KEY, ROUTE)]
        super().__init__(address, str(address), places)

    def write(self, records: Sequence[Record]) -> None:
        topics = [self._topic(record.route, record.key) for record in records]
        self.outbox.put(zip(topics, json_lines(records).splitlines(), strict=True))


def topic_of(address: Address, *, routed: bool = False) -> str:
    """The URL's topic. If it has no {key}, that is added, after {route} for records with one."""
    levels = (address.path.removesuffix("/") or "streamhmm").split("/")
    if any(level not in (KEY, ROUTE) and not set(level).isdisjoint("+#{}") for level in levels):
        raise ValueError(
            f"cannot publish to {address}: "
            "write a topic with no wildcard, in which a whole level may be {key} or {route}"
        )
    if KEY not in levels:
        levels += [ROUTE, KEY] if routed and ROUTE not in levels else [KEY]
    return "/".join(levels)
