"""A listening TCP socket, whose senders write JSON lines or a msgpack stream."""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import replace

from streamhmm.formats.events import Rejection
from streamhmm.transports.addresses import Address
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.streams import relay

MAX_CONNECTIONS = 1000


class TcpSource(Source):
    def __init__(self, address: Address, max_connections: int = MAX_CONNECTIONS) -> None:
        if address.port is None or address.path or address.username:
            raise ValueError(f"{address} is no address to listen on: write tcp://HOST:PORT")
        self.name = str(address)
        self._address = address
        self._max_connections = max_connections

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        senders: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            host = (writer.get_extra_info("peername") or ["unknown"])[0]
            if len(senders) < self._max_connections:
                # Or a sender that lost power would keep its place for ever.
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1
                )
                task = asyncio.create_task(relay(reader.read, host, time.time, inbox))
                senders.add(task)
                task.add_done_callback(senders.discard)
                task.add_done_callback(lambda _: writer.close())
            else:
                writer.close()
                reason = f"a connection over the limit of {self._max_connections:,} was closed"
                inbox.add([Rejection(host, reason)])

        host, port = self._address.host, self._address.port
        try:
            server = await asyncio.start_server(accept, host, port, backlog=self._max_connections)
        except OSError as error:
            raise OSError(f"cannot listen on {self.name}: {error.strerror or error}") from None
        try:
            self.name = str(replace(self._address, port=server.sockets[0].getsockname()[1]))
            ready()
            await asyncio.Event().wait()
        finally:
            server.close()
            for task in senders:
                task.cancel()
            await asyncio.gather(*senders, return_exceptions=True)
