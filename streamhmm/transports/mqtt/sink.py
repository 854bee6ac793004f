"""Each sensor's records on an MQTT topic of its own."""

from collections.abc import Sequence

from streamhmm.formats.records import Record
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.publisher import Publisher
from streamhmm.transports.mqtt.topics import KEY, as_level


class MqttSink(Publisher):
    def __init__(self, address: Address, types: frozenset[str]) -> None:
        self.types, self._topic = types, topic_of(address)
        super().__init__(address)

    def write(self, records: Sequence[Record]) -> None:
        self.publish(
            (self._topic.replace(KEY, as_level(record.key)), record.to_json().encode())
            for record in records
        )


def topic_of(address: Address) -> str:
    """The URL's topic, with {key} as its last level unless it has one."""
    levels = (address.path.removesuffix("/") or "streamhmm").split("/")
    if any(level != KEY and not set(level).isdisjoint("+#{}") for level in levels):
        raise ValueError(
            f"cannot publish to {address.path!r}: "
            "write a topic with no wildcard, in which one whole level may be {key}"
        )
    return "/".join(levels if KEY in levels else [*levels, KEY])
