"""A connection that publishes at QoS 1, for the pipeline's thread. It outlasts the broker."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterable
from math import inf
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.login import LASTING_REFUSALS, new_client, port_of

log = logging.getLogger(__name__)

_ANSWER_SECONDS, _LONGEST_DELAY = 5, 10
_UNACKNOWLEDGED = 1000


class Publisher:
    """`availability` is a topic that says "online", and through a last will "offline"."""

    def __init__(self, address: Address, availability: str | None = None) -> None:
        self._address, self._availability = address, availability
        self.name = str(address)
        self._deadline = inf
        self._retained: dict[str, bytes] = {availability: b"online"} if availability else {}
        self._changed = threading.Condition()
        self._awaited = 0
        self._refusal: str | None = None
        self.connected: bool | None = None
        # Only MQTT 5 tells of a refused message, but every broker speaks 3.1.1.
        self._client = self._start(MQTTProtocolVersion.MQTTv5)
        if not self.connected:
            self._stop()
            self._check()
            self._client = self._start(MQTTProtocolVersion.MQTTv311)
        if self._refusal:
            self._stop()
            self._check()

    def publish(self, messages: Iterable[tuple[str, bytes]], *, retain: bool = False) -> None:
        """Return once the broker has them all. A retained one is sent only if it is news."""
        for topic, payload in messages:
            if retain:
                if self._retained.get(topic) == payload:
                    continue
                self._retained[topic] = payload
            self._wait(_UNACKNOWLEDGED)
            self._send(self._client, topic, payload, retain)
        self._wait(0)

    def hurry(self) -> None:
        """The service is stopping, so wait only briefly for an absent broker. From any thread."""
        self._deadline = min(self._deadline, time.monotonic() + _ANSWER_SECONDS)

    def close(self) -> None:
        if self._availability and self.connected:  # a clean disconnection drops the will
            self._send(self._client, self._availability, b"offline", True)
            with self._changed:
                self._changed.wait_for(lambda: self._awaited <= 0, _ANSWER_SECONDS)
        self._stop()

    def _start(self, version: MQTTProtocolVersion) -> Client:
        """A client that keeps trying, once its first attempt has come to something."""
        client, self.connected = new_client(self._address, version), None
        client.on_connect = lambda client, _u, _flags, reason, _p: self._on_answer(client, reason)
        client.on_disconnect = lambda *_: self._on_loss()
        client.on_publish = lambda client, _u, _id, reason, _p: self._on_receipt(client, reason)
        client.on_socket_open = _send_without_delay
        client.reconnect_delay_set(max_delay=_LONGEST_DELAY)
        if self._availability:
            client.will_set(self._availability, b"offline", qos=1, retain=True)
        try:
            client.connect(self._address.host, port_of(self._address))
        except ssl.SSLCertVerificationError as error:
            raise PermissionError(f"{self.name}: {error}") from None
        except OSError:
            self.connected = False
        client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self.connected is not None, _ANSWER_SECONDS)
        return client

    def _stop(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _send(self, client: Client, topic: str, payload: bytes, retain: bool) -> None:
        with self._changed:
            self._awaited += 1
        client.publish(topic, payload, qos=1, retain=retain)

    def _wait(self, awaited: int) -> None:
        with self._changed:
            while not self._changed.wait_for(
                lambda: self._awaited <= awaited or self._refusal, _ANSWER_SECONDS
            ):
                if time.monotonic() > self._deadline:
                    raise TimeoutError(f"{self.name}: the broker has not taken the last records")
                log.warning("%s: waiting for the broker to take the records", self.name)
        self._check()

    def _check(self) -> None:
        if self._refusal:
            raise PermissionError(f"{self.name}: the broker refused {self._refusal}")

    def _on_answer(self, client: Client, reason: ReasonCode) -> None:
        if not reason.is_failure:  # a broker that has restarted may have forgotten them
            for topic, payload in self._retained.copy().items():
                self._send(client, topic, payload, True)
        with self._changed:
            self.connected = not reason.is_failure
            if str(reason) in LASTING_REFUSALS:
                self._refusal = f"the user name or password ({reason})"
            self._changed.notify_all()

    def _on_loss(self) -> None:
        with self._changed:
            if self.connected:
                log.warning("%s: the connection was lost; trying again", self.name)
            self.connected = False
            self._changed.notify_all()

    def _on_receipt(self, client: Client, reason: ReasonCode) -> None:
        # Mosquitto holds its next receipt back until TCP confirms this one, which can take 40 ms.
        if hasattr(socket, "TCP_QUICKACK") and isinstance(link := client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        with self._changed:
            self._awaited -= 1
            if reason.is_failure:
                self._refusal = f"a message ({reason})"
            self._changed.notify_all()


def _send_without_delay(_client: Client, _user: object, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
