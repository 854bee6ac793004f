"""A stream of bytes to a broker: TCP or a WebSocket, with or without TLS."""

import asyncio
import os
import re
import socket
import ssl
from contextlib import suppress
from typing import Protocol

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.answers import NoWebSocketError
from streamhmm.transports.mqtt.login import port_of, tls_context

_CHUNK_BYTES = 1 << 17


class Link(Protocol):
    async def read(self) -> bytes:
        """Empty once the other side has closed."""

    def write(self, data: bytes) -> None:
        """If the link is broken, the next read says so."""

    def close(self) -> None: ...


async def open_link(address: Address) -> Link:
    tls = tls_context() if address.scheme in ("mqtts", "wss") else None
    if address.scheme.startswith("ws"):
        from streamhmm.transports.mqtt.websocket import open_websocket  # aiohttp loads slowly

        return await open_websocket(address, tls)
    streams = asyncio.open_connection(address.host, port_of(address), ssl=tls, limit=_CHUNK_BYTES)
    return _TcpLink(*await streams)


def explained(error: OSError, address: Address) -> OSError:
    """The error in words that name no host or port, which a mistyped URL takes from its login.

    It is a PermissionError only if trying again cannot help.
    """
    if isinstance(error, ssl.SSLCertVerificationError):
        return PermissionError(
            f"the broker's certificate is not trusted ({error.verify_message.partition(',')[0]}): "
            "use the host name that it was made for, and name its authority in "
            "STREAMHMM_MQTT_CA_FILE"
        )
    if isinstance(error, ssl.SSLError):
        if re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", str(error)):
            return PermissionError(
                f"the broker wants a client certificate that it trusts ({error.reason}): "
                "name one in STREAMHMM_MQTT_CERT_FILE and STREAMHMM_MQTT_KEY_FILE"
            )
        return ConnectionError(f"TLS failed ({error.reason})")
    if isinstance(error, socket.gaierror | NoWebSocketError):
        cause = error.args[-1]
    else:
        cause = os.strerror(error.errno) if error.errno else "the broker cannot be reached"
    hint = "" if address.safe_part is None else " (a / in a password is written %2F)"
    return ConnectionError(f"{cause}{hint}")


class _TcpLink:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read(self) -> bytes:
        # Mosquitto holds a small packet back until TCP confirms the last, which can take 40 ms.
        if hasattr(socket, "TCP_QUICKACK") and (raw := self._writer.get_extra_info("socket")):
            with suppress(OSError):
                raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return await self._reader.read(_CHUNK_BYTES)

    def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    def close(self) -> None:
        self._writer.transport.abort()  # all that the system would take has been written
