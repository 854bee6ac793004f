"""A table in a file that grows, as a logger writes it, and is followed when it is replaced."""

import asyncio
import io
import os
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from streamhmm.formats.events import Bookmark
from streamhmm.transports.addresses import path_named
from streamhmm.transports.files.source import TableOpener, batches_of, events_of
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.threads import abandonable

_POLL_SECONDS = 0.1
# A file is known by how it starts, since its inode may be used again. This is more than a header.
_HEAD_BYTES = 1 << 16
_DATED = 1e9  # smaller times are elapsed ones or times of day, which a new file may repeat


class TailSource(Source):
    def __init__(self, url: str, open_table: TableOpener) -> None:
        self.name, self._path, self._open_table = url, path_named(url), open_table
        self._place = f"tail {self._path.absolute()}"
        self._mark = (0, 0, 0)  # the last line taken, and the size and checksum of the file's head
        self._dated_head = b""  # that head, if no other file can start like it
        self._header: Sequence[str] = ()  # a logger whose file is emptied does not write it again

    def resume(self, bookmarks: Mapping[str, Any]) -> None:
        self._mark = bookmarks.get(self._place, self._mark)
        self._header = bookmarks.get(f"header {self._place}", ())

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        if not self._path.is_file():
            raise ValueError(f"cannot follow {self.name}: there is no file {self._path}")
        ready()
        while True:
            taken, size, checksum = self._mark
            with _Growing(self._path) as file:
                await self._follow(
                    file, taken if zlib.crc32(file.start(size)) == checksum else 0, inbox
                )
            # What takes its place may be a longer copy, as rsync or a whole new export leaves.
            if not self._dated_head:
                self._mark = (0, 0, 0)
            while not self._can_be_told_apart():
                await asyncio.sleep(_POLL_SECONDS)

    def _can_be_told_apart(self) -> bool:
        """Whether there is enough of a file to tell a new one from a copy of the last."""
        try:
            with self._path.open("rb") as file:
                start = file.read(len(self._dated_head))
        except FileNotFoundError:
            return False
        return start == self._dated_head or not self._dated_head.startswith(start)

    async def _follow(self, file: "_Growing", taken: int, inbox: Inbox) -> None:
        table = await abandonable(
            partial(self._open_table, file, name=str(self._path), header=self._header)
        )
        if table.header:
            self._header = table.header
            inbox.add([Bookmark(f"header {self._place}", self._header)])
        dated = False
        async for batch in batches_of(table):
            dated = dated or bool((batch.times > _DATED).any())
            batch = batch.take(batch.lines > taken, [row for row in batch.bad if row.line > taken])
            if lines := [*batch.lines.tolist(), *(row.line for row in batch.bad)]:
                self._mark = max(lines), len(file.head), zlib.crc32(file.head)
                bookmark = Bookmark(self._place, self._mark)
                await inbox.put([*events_of(batch, table, live=True), bookmark])
            self._dated_head = file.head if dated else b""


class _Growing(io.BufferedIOBase):
    """A file whose reads wait for more. It ends once it has been emptied or replaced."""

    def __init__(self, path: Path) -> None:
        self.head = b""
        self._path, self._position = path, 0
        self._stopped, self._reading = threading.Event(), threading.Lock()
        self._file = path.open("rb", buffering=0)

    def start(self, size: int) -> bytes:
        self._file.seek(0)
        return self._file.read(size)

    def read1(self, size: int = -1) -> bytes:
        with self._reading:
            while not self._stopped.is_set() and not self._was_emptied():
                replaced = self._was_replaced()  # asked first, so that its last lines are read
                self._file.seek(self._position)
                if (block := self._file.read(size)) or replaced:
                    self.head += block[: _HEAD_BYTES - len(self.head)]
                    self._position += len(block)
                    return block
                self._stopped.wait(_POLL_SECONDS)
        return b""

    def close(self) -> None:
        self._stopped.set()
        with self._reading:
            self._file.close()

    def _was_emptied(self) -> bool:
        shorter = os.fstat(self._file.fileno()).st_size < self._position
        return shorter or self.start(len(self.head)) != self.head

    def _was_replaced(self) -> bool:
        """A logger may go on with the old file until it starts to write the new one."""
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._file.fileno()))
