"""One connection to a broker: paho's client, driven from the event loop.

aiomqtt acknowledges a message on receipt and drops it if its queue is full. Here the caller
decides when to read and when to acknowledge, so a slow pipeline slows the broker instead.
"""

import asyncio
import re
import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import cast

from paho.mqtt.client import MQTT_LOG_ERR, ConnectFlags, MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt_login import LASTING_REFUSALS, new_client, port_of
from streamhmm.transports.threads import abandonable

MQTT_5, MQTT_311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
_ANSWER_SECONDS = 10
_READ_SECONDS = 0.005  # the longest that a flood of messages holds up the event loop


class HandshakeError(ConnectionError):
    """The host took the connection, but not as a broker of this version of MQTT would."""


class Connection:
    """Raises PermissionError where trying again cannot help, and other OSErrors where it may."""

    def __init__(
        self, address: Address, version: MQTTProtocolVersion, client_id: str, expiry: int = 0
    ) -> None:
        """The broker keeps the session for `expiry` seconds: in 3.1.1 for ever, if not 0."""
        self.resumed = False  # whether the broker still had the session
        self.subscribed = False
        self._address, self._version, self._expiry = address, version, expiry
        self._arrived: list[MQTTMessage] = []
        self._answers: list[ReasonCode] = []
        self._watched: socket.socket | None = None
        self._client = client = new_client(
            address,
            version,
            client_id,
            clean_session=None if version == MQTT_5 else not expiry,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_message = lambda _c, _u, message: self._arrived.append(message)
        client.on_connect = lambda _c, _u, flags, reason, _p: self._on_connect(flags, reason)
        client.on_subscribe = lambda _c, _u, _id, reasons, _p: self._answers.extend(reasons)

    async def open(self, window: int | None = None) -> None:
        """Connect. `window` (MQTT 5) is how many messages may await their acknowledgement."""
        connect = partial(self._client.connect, self._address.host, port_of(self._address))
        if window and self._version == MQTT_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum, properties.SessionExpiryInterval = window, self._expiry
            connect = partial(connect, clean_start=False, properties=properties)
        said: list[str] = []  # paho tells why a read failed only to its log
        self._client.on_log = lambda _c, _u, level, text: (
            said.append(text) if level == MQTT_LOG_ERR else None
        )
        try:
            await abandonable(connect)
        except ssl.SSLCertVerificationError as error:
            raise PermissionError(
                f"the broker's certificate is not trusted ({error.verify_message}): use the host "
                "name that it was made for, and name its authority in STREAMHMM_MQTT_CA_FILE"
            ) from None
        except ssl.SSLError as error:
            raise _refusal(str(error)) from None
        try:
            self._watch()
            answer = await self._answer()
        except OSError as error:
            raise _refusal("; ".join([*said, str(error)])) from None
        self._client.on_log = None
        if str(answer) in LASTING_REFUSALS:
            raise PermissionError(f"the broker refused the user name or password ({answer})")
        if answer.is_failure:
            raise HandshakeError(f"the broker refused the connection ({answer})")

    def subscribe(self, topic_filter: str) -> None:
        """The answer comes through `receive`, behind whatever the session had queued."""
        self._client.subscribe(topic_filter, qos=1)

    async def receive(self) -> list[MQTTMessage]:
        """The messages that have arrived, as soon as there is one or `subscribed` turns true."""
        while not (self._arrived or self._answers):
            await self._exchange()
        if self._answers:
            if (answer := self._answers.pop()).is_failure:
                raise PermissionError(f"the broker refused the subscription ({answer})")
            self.subscribed = True
        messages, self._arrived = self._arrived, []
        return messages

    def acknowledge(self, messages: Iterable[MQTTMessage]) -> None:
        if self._client.is_connected():
            for message in messages:
                self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        if self._client.is_connected():
            self._client.disconnect()
        for handle in (self._client.socket(), self._watched):
            if handle:
                handle.close()

    def _watch(self) -> None:
        self._check_open()
        # A copy, because paho closes its own socket without telling the event loop.
        own = cast(socket.socket, self._client.socket())
        self._watched = socket.fromfd(own.fileno(), own.family, own.type)
        self._watched.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(self, flags: ConnectFlags, reason: ReasonCode) -> None:
        self.resumed = flags.session_present
        self._answers.append(reason)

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
        own = self._client.socket()
        if (
            isinstance(own, ssl.SSLSocket) and own.pending()
        ):  # decrypted, so no longer in the socket
            await asyncio.sleep(0)
        else:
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


def _refusal(cause: str) -> OSError:
    if re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", cause):
        return PermissionError(
            f"the broker wants a client certificate that it trusts ({cause}): "
            "name one in STREAMHMM_MQTT_CERT_FILE and STREAMHMM_MQTT_KEY_FILE"
        )
    return HandshakeError(cause)


async def _readable(watched: socket.socket, timeout: float) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(watched, event.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await event.wait()
    finally:
        loop.remove_reader(watched)
