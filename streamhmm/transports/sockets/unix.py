"""A listening Unix socket. Its file's stem is the key of the messages that name none."""

import asyncio
import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from streamhmm.transports.addresses import path_named
from streamhmm.transports.sockets.listener import Listener


class UnixSource(Listener):
    def __init__(self, url: str) -> None:
        if not hasattr(socket, "AF_UNIX"):
            raise ValueError(f"cannot listen on {url}: this system has no Unix sockets; use tcp://")
        self.name, self._path = url, path_named(url)

    @contextmanager
    def _bound(self) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX) as bound:
            try:
                if self._is_left_over():
                    self._path.unlink()
                bound.bind(str(self._path))
            except OSError as error:
                raise OSError(f"cannot listen on {self.name}: {error.strerror or error}") from None
            try:
                yield bound
            finally:
                self._path.unlink(missing_ok=True)

    def _greet(self, connection: asyncio.StreamWriter) -> str:
        return self._path.stem

    def _is_left_over(self) -> bool:
        """Whether the path is the socket of a process that was killed."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return (
                self._path.is_socket() and probe.connect_ex(str(self._path)) == errno.ECONNREFUSED
            )
