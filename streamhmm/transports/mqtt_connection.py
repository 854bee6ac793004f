"""One connection to a broker: paho's client, driven from the event loop.

aiomqtt acknowledges a message on receipt and drops it if its queue is full. Here the caller
decides when to read and when to acknowledge, so a slow pipeline slows the broker instead.
"""

import asyncio
import secrets
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.transports.addresses import Address
from streamhmm.transports.threads import abandonable

MQTT_5, MQTT_311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
_DEFAULT_PORT = 1883
_ANSWER_SECONDS = 10
_READ_SECONDS = 0.005  # the longest that a flood of messages holds up the event loop
_LASTING_REFUSALS = ("Bad user name or password", "Not authorized", "Banned")


class HandshakeError(ConnectionError):
    """The host took the connection, but not as a broker of this version of MQTT would."""


class Connection:
    """Raises PermissionError where trying again cannot help, and other OSErrors where it may."""

    def __init__(self, address: Address, version: MQTTProtocolVersion) -> None:
        self._address = address
        self._arrived: list[MQTTMessage] = []
        self._answers: list[ReasonCode] = []
        self._watched: socket.socket | None = None
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=f"streamhmm{secrets.token_hex(7)}",
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if address.username:
            client.username_pw_set(address.username, address.password)
        client.on_message = lambda _c, _u, message: self._arrived.append(message)
        client.on_connect = lambda _c, _u, _flags, reason, _p: self._answers.append(reason)
        client.on_subscribe = lambda _c, _u, _id, reasons, _p: self._answers.extend(reasons)

    async def open(self, window: int | None = None) -> None:
        """Connect. `window` (MQTT 5) is how many messages may await their acknowledgement."""
        host, port = self._address.host, self._address.port or _DEFAULT_PORT
        properties = None
        if window:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = window
        await abandonable(lambda: self._client.connect(host, port, properties=properties))
        self._check_open()
        # A copy, because paho closes its own socket without telling the event loop.
        self._watched = cast(socket.socket, self._client.socket()).dup()
        self._watched.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            answer = await self._answer()
        except OSError as error:
            raise HandshakeError(str(error)) from None
        if str(answer) in _LASTING_REFUSALS:
            raise PermissionError(f"the broker refused the user name or password ({answer})")
        if answer.is_failure:
            raise HandshakeError(f"the broker refused the connection ({answer})")

    async def subscribe(self, topic_filter: str) -> None:
        self._client.subscribe(topic_filter, qos=1)
        if (answer := await self._answer()).is_failure:
            raise PermissionError(f"the broker refused the subscription ({answer})")

    async def receive(self) -> list[MQTTMessage]:
        """The messages that have arrived, as soon as there is one."""
        while not self._arrived:
            await self._exchange()
        messages, self._arrived = self._arrived, []
        return messages

    def acknowledge(self, messages: Iterable[MQTTMessage]) -> None:
        if self._client.is_connected():
            for message in messages:
                self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        self._client.disconnect()
        for handle in (self._client.socket(), self._watched):
            if handle:
                handle.close()

    async def _answer(self) -> ReasonCode:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not self._answers:
            if time.monotonic() > deadline:
                raise TimeoutError(f"no answer from a broker in {_ANSWER_SECONDS} s")
            await self._exchange()
        return self._answers.pop()

    async def _exchange(self) -> None:
        """Read what has arrived, waiting a second at most, and keep the connection alive."""
        self._check_open()
        await _readable(cast(socket.socket, self._watched), timeout=1)
        count, deadline = -1, time.monotonic() + _READ_SECONDS
        while count < len(self._arrived) and time.monotonic() < deadline:
            count = len(self._arrived)
            self._client.loop_read()
        self._client.loop_write()
        self._client.loop_misc()

    def _check_open(self) -> None:
        if self._client.socket() is None:
            raise ConnectionError("the connection was closed")


async def _readable(watched: socket.socket, timeout: float) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(watched, event.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await event.wait()
    finally:
        loop.remove_reader(watched)
