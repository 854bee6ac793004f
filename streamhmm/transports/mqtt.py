"""A subscription to an MQTT broker, which outlasts the broker's restarts."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from streamhmm.formats.events import Message
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt_connection import MQTT_5, MQTT_311, Connection, HandshakeError
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.topics import TopicPattern

log = logging.getLogger(__name__)

PASSWORD_VARIABLE = "STREAMHMM_MQTT_PASSWORD"
# Mosquitto's own window is 20, and it drops what does not fit the 1,000 queued behind that.
# This many ordinary messages fit the inbox, so the broker's pings are read however slow the sink.
_WINDOW = 20_000
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 10.0


class MqttSource(Source):
    def __init__(self, address: Address) -> None:
        self.name = str(address)
        self._pattern = TopicPattern(address.path)
        password = address.password or os.environ.get(PASSWORD_VARIABLE)
        self._address = replace(address, password=password)
        self._connection: Connection | None = None

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        delay, first = _FIRST_DELAY, True
        while True:
            try:
                connection = await self._subscribe()
                if first:
                    ready()
                else:
                    log.warning("%s: subscribed again; messages in between are lost", self.name)
                # A retained message is sent on every subscription, and must count only once.
                delay, first, retained = _FIRST_DELAY, False, first
                await self._receive(connection, inbox, retained=retained)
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
            self._connection = None

    async def _subscribe(self) -> Connection:
        version, window = (MQTT_5, _WINDOW) if await self._speaks_mqtt_5() else (MQTT_311, None)
        self._connection = Connection(self._address, version)
        await self._connection.open(window)
        await self._connection.subscribe(self._pattern.filter)
        return self._connection

    async def _speaks_mqtt_5(self) -> bool:
        # Asked apart, with no window: an older broker may misread that field and never answer.
        with closing(Connection(self._address, MQTT_5)) as probe:
            try:
                await probe.open()
            except HandshakeError:
                return False
        return True

    async def _receive(self, connection: Connection, inbox: Inbox, *, retained: bool) -> None:
        while True:
            packets, arrival = await connection.receive(), time.time()
            messages = [
                Message(packet.payload, topic := packet.topic, arrival, self._pattern.key_of(topic))
                for packet in packets
                if retained or not packet.retain
            ]
            await inbox.put(messages, partial(connection.acknowledge, packets))
