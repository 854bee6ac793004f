"""A listening stream socket, whose senders write JSON lines or a msgpack stream."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from socket import socket

from streamhmm.formats.events import Rejection
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.streams import relay

MAX_CONNECTIONS = 1000


class Listener(Source):
    max_connections = MAX_CONNECTIONS

    @abstractmethod
    def _bound(self) -> AbstractContextManager[socket]:
        """The socket to listen on."""

    @abstractmethod
    def _greet(self, connection: asyncio.StreamWriter) -> str:
        """Set a new connection up, and return its messages' origin."""

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        senders: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            origin = self._greet(writer)
            if len(senders) < self.max_connections:
                task = asyncio.create_task(relay(reader.read, origin, inbox))
                senders.add(task)
                task.add_done_callback(senders.discard)
                task.add_done_callback(lambda _: writer.close())
            else:
                writer.close()
                reason = f"a connection over the limit of {self.max_connections:,} was closed"
                inbox.add([Rejection(origin, reason)])

        with self._bound() as bound:
            server = await asyncio.start_server(accept, sock=bound, backlog=self.max_connections)
            try:
                ready()
                await asyncio.Event().wait()
            finally:
                server.close()
                for task in senders:
                    task.cancel()
                await asyncio.gather(*senders, return_exceptions=True)
