"""A subscriber's side of one connection, on the event loop.

aiomqtt acknowledges a message on receipt and drops it if its queue is full. Here the caller
decides when to read and when to acknowledge, so a slow pipeline slows the broker instead. paho
could do that too, but it makes four system calls a message, which costs several times what the
rest of the service does. So once it has connected and subscribed, the socket is read in bulk.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from paho.mqtt.client import Client

from streamhmm.transports.mqtt import packets as mqtt_packets
from streamhmm.transports.mqtt.handshake import MQTT_5
from streamhmm.transports.mqtt.packets import PacketReader, Publish

_CHUNK_BYTES = 1 << 16
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_FIRST_FAILURE = 0x80  # of the reason codes


class Connection:
    def __init__(self, client: Client, topic_filter: str, keepalive: int) -> None:
        """The subscription's answer comes through `receive`, behind what the session had queued."""
        self._client = client  # it closes the socket when it is collected
        self._socket = cast(socket.socket, client.socket())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = PacketReader(properties=client.protocol == MQTT_5)
        self._unsent = bytearray()
        self._patience = keepalive
        self._pinged = time.monotonic()
        client.subscribe(topic_filter, qos=1)

    @property
    def qos(self) -> int | None:
        """What the broker has granted, once it has answered."""
        return self._reader.granted

    async def receive(self) -> list[Publish]:
        """The messages in the next bytes to arrive. PermissionError if they are a refusal."""
        messages = self._reader.feed(await self._read())
        if (code := self._reader.granted or 0) >= _FIRST_FAILURE:
            raise PermissionError(
                f"the broker refused the subscription (reason {code:#x}): "
                "check that this user may read the topic"
            )
        return messages

    def acknowledge(self, messages: Iterable[Publish]) -> None:
        self._send(mqtt_packets.acknowledgements(messages))

    def close(self) -> None:
        self._send(mqtt_packets.DISCONNECT)
        self._socket.close()

    async def _read(self) -> bytes:
        await asyncio.sleep(0)  # or a flood would keep every other task waiting
        deadline = time.monotonic() + self._patience
        while (now := time.monotonic()) < deadline:
            due = now - self._pinged > self._patience / 4
            self._pinged = now if due else self._pinged
            self._send(mqtt_packets.PING * due)
            try:
                chunk = self._socket.recv(_CHUNK_BYTES)
            except _NOT_YET:
                await _readable(self._socket, timeout=0.01 if self._unsent else 0.5)
                continue
            if chunk:
                return chunk
            code = self._reader.goodbye
            raise ConnectionError(
                "the connection was closed" + (f" (reason {code:#x})" if code else "")
            )
        raise TimeoutError(f"the broker has not answered for {self._patience} s")

    def _send(self, data: bytes) -> None:
        """What cannot be sent now waits. If the connection is lost, the next read says so."""
        self._unsent += data
        with suppress(OSError):
            while self._unsent:
                del self._unsent[: self._socket.send(bytes(self._unsent))]


async def _readable(watched: socket.socket, timeout: float) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(watched, event.set)
    timer = loop.call_later(timeout, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
        loop.remove_reader(watched)
