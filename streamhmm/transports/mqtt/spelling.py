"""Characters that MQTT allows in a topic, but that some brokers cannot carry.

NATS hangs up at a space, and older ones at a dot; RabbitMQ takes a dot for a slash. A key keeps
such characters wherever they work, and has them as %XX only at a broker that has shown otherwise.
"""

import asyncio
import secrets
from collections.abc import Collection
from contextlib import suppress

from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.connection import Connection
from streamhmm.transports.mqtt.packets import Publishes

_RISKY = " .*"
SWAPPED = ".*"  # RabbitMQ gives them back as "/" and "+"
_ECHO_SECONDS = 2


class Spelling:
    def __init__(self, places: Collection[int]) -> None:
        """`places`: the levels that hold a key or route, counted from the end as -1, -2 ..."""
        self.escaped: set[str] = set()
        self._places = places
        self._untried = set(_RISKY) if places else set()

    def untried_in(self, topic: str) -> list[str]:
        """The risky characters of its key that this broker has not been seen to take."""
        if self._untried.isdisjoint(topic):
            return []
        levels = topic.split("/")
        named = "".join(levels[place] for place in self._places if -place <= len(levels))
        return [each for each in _RISKY if each in self._untried and each in named]

    def spelled(self, topic: str, version: int, also: Collection[str] = ()) -> bytes:
        # NATS, which has no MQTT 5, takes a level that is only ">" and gives it to nobody.
        if version != packets.MQTT_5 and ">" in topic and ">" in topic.split("/"):
            also = [*also, ">"]
        if also or self.escaped:
            codes = {ord(each): f"%{ord(each):02X}" for each in [*self.escaped, *also]}
            levels = topic.split("/")
            for place in self._places:
                if -place <= len(levels):
                    levels[place] = levels[place].translate(codes)
            topic = "/".join(levels)
        return topic.encode()

    def learn(self, tried: Collection[str], escaped: Collection[str]) -> None:
        self._untried.difference_update(tried)
        self.escaped.update(escaped)


async def splits_at_dots(connection: Connection) -> bool:
    """Whether a topic with a dot comes back with a slash. It publishes one empty message.

    Only a broker without QoS 2 is asked, which RabbitMQ is, so that most are spared that message.
    """
    version, topic = connection.version, f"$streamhmm/{secrets.token_hex(4)}.probe"
    if version == packets.MQTT_5 and connection.terms.qos == 2:
        return False
    connection.send(packets.subscribe(version, [topic], qos=2))
    with suppress(TimeoutError):
        async with asyncio.timeout(_ECHO_SECONDS):
            while True:
                for packet in await connection.receive(_ECHO_SECONDS):
                    if isinstance(packet, Publishes):
                        return b"." not in packet.topics[0]
                    if packet.kind == packets.SUBACK:
                        if packet.body[-1] != 1:
                            return False
                        connection.send(packets.publish(version, 0, 0, topic.encode(), b""))
    return False
