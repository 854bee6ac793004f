"""A listening TCP port. A sender's host is the key of the messages that name none."""

import asyncio
import socket

from streamhmm.transports.sockets.listener import Listener
from streamhmm.transports.sockets.ports import bind, port_named


class TcpSource(Listener):
    def __init__(self, url: str) -> None:
        self._address = port_named(url)
        self.name = str(self._address)

    def _bound(self) -> socket.socket:
        bound, self.name = bind(self._address, socket.SOCK_STREAM)
        return bound

    def _greet(self, connection: asyncio.StreamWriter) -> str:
        # Or a sender that lost power would keep its place for ever.
        connection.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return str((connection.get_extra_info("peername") or ["unknown"])[0])
