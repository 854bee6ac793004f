"""A subscription to an MQTT broker, which outlasts the broker's restarts and our own."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from paho.mqtt.client import topic_matches_sub

from streamhmm.formats.messages.payloads import MAX_BYTES
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.connection import Connection
from streamhmm.transports.mqtt.handshake import MQTT_5, MQTT_311, HandshakeError, shake_hands
from streamhmm.transports.mqtt.packets import Publish
from streamhmm.transports.mqtt.session import WINDOW, Session
from streamhmm.transports.mqtt.topics import TopicPattern
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.threads import abandonable

log = logging.getLogger(__name__)

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 10.0
# How long the broker keeps the session. With no state, it need only outlast a lost connection.
_KEPT_SECONDS, _BRIEF_SECONDS = 30 * 86_400, 300


class MqttSource(Source):
    def __init__(self, address: Address) -> None:
        self.name = str(address)
        self.connected = False
        self._address = address
        self._pattern = TopicPattern(address.path)
        self._session = Session(self.name, {})
        self._keeps_state = False
        self._connection: Connection | None = None
        self._unacknowledged = 0

    def resume(self, bookmarks: Mapping[str, Any]) -> None:
        self._session, self._keeps_state = Session(self.name, bookmarks), True

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        if self._keeps_state:
            await inbox.commit(self._session.identity())
        delay, announce = _FIRST_DELAY, ready
        while True:
            try:
                connection = await self._connect(inbox)
                while connection.qos is None:
                    await self._receive(connection, inbox)
                if not connection.qos:
                    log.warning("%s: the broker grants only QoS 0, which can lose data", self.name)
                announce()
                announce = partial(log.warning, "%s: subscribed again", self.name)
                delay, self.connected = _FIRST_DELAY, True
                while True:
                    await self._receive(connection, inbox)
            except PermissionError as error:
                raise PermissionError(f"{self.name}: {error}") from None
            except OSError as error:
                self.close()
                log.warning("%s: %s; trying again within %g s", self.name, error, delay)
            await asyncio.sleep(random.uniform(delay / 2, delay))
            delay = min(2 * delay, _LONGEST_DELAY)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self.connected = None, False

    async def _connect(self, inbox: Inbox) -> Connection:
        if await self._speaks_mqtt_5():
            version, expiry = MQTT_5, _KEPT_SECONDS if self._keeps_state else _BRIEF_SECONDS
        else:  # there a session never ends, so only one that we can come back to is kept
            version, expiry = MQTT_311, _KEPT_SECONDS if self._keeps_state else 0
        client, resumed, keepalive = await abandonable(
            partial(shake_hands, self._address, version, self._session.client_id, expiry, WINDOW)
        )
        self._connection = Connection(client, self._pattern.filter, keepalive)
        if not (resumed or self._session.is_new):
            log.warning("%s: the broker kept no session; messages in between are lost", self.name)
        if forgotten := self._session.connected(resumed=resumed):
            inbox.add(forgotten)
        return self._connection

    async def _speaks_mqtt_5(self) -> bool:
        # Asked apart, with no window: an older broker may misread that field and never answer.
        # And under another id, since a clean start would end the session.
        probe = partial(shake_hands, self._address, MQTT_5, self._session.client_id[:-1])
        try:
            (await abandonable(probe)).client.disconnect()
        except HandshakeError:
            return False
        return True

    async def _receive(self, connection: Connection, inbox: Inbox) -> None:
        while self._unacknowledged > WINDOW:  # a broker may ignore it, and receipts are bounded
            await asyncio.sleep(0.005)
        if not (packets := await connection.receive()):
            return
        arrival = time.time()
        fresh, bookmarks = self._session.sift(filter(self._is_ours, packets))
        messages = [
            # Of a message that is too large, keep just enough for the parser to refuse it.
            self._pattern.message(packet.payload[: MAX_BYTES + 1], packet.topic, arrival)
            for packet in fresh
        ]
        # A repeat is acknowledged in its turn too: the first copy may not be durable yet.
        owed = [packet for packet in packets if packet.packet_id]
        self._unacknowledged += len(owed)
        acknowledge = partial(self._acknowledge, connection, owed)
        await inbox.put([*messages, *bookmarks] if self._keeps_state else messages, acknowledge)

    def _acknowledge(self, connection: Connection, packets: list[Publish]) -> None:
        connection.acknowledge(packets)
        self._unacknowledged -= len(packets)

    def _is_ours(self, packet: Publish) -> bool:
        # amqtt hands a new client the retained messages of other clients' subscriptions too.
        return not packet.retain or topic_matches_sub(self._pattern.filter, packet.topic)
