"""A table in a file that grows, as a logger writes it, and is followed when it is replaced."""

import asyncio
import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from streamhmm.formats.events import Bookmark
from streamhmm.formats.tables import Batch, Table
from streamhmm.transports.addresses import path_named
from streamhmm.transports.files.growing import POLL_SECONDS, Growing, Identity, open_plain
from streamhmm.transports.files.progress import Progress
from streamhmm.transports.files.source import TableOpener, batches_of, events_of
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.threads import abandonable

log = logging.getLogger(__name__)

_MOST_POLLS = 20  # to wait for a file that is being written anew


class TailSource(Source):
    def __init__(self, url: str, open_table: TableOpener) -> None:
        self.name, self._path, self._open_table = url, path_named(url), open_table
        self._place = f"tail {self._path.absolute()}"
        self._backlog = 0  # the last line that the file had when it was opened
        self.resume({})

    def resume(self, bookmarks: Mapping[str, Any]) -> None:
        self._progress = Progress(self._place, str(self._path), bookmarks)
        # A logger whose file is emptied does not write the header again.
        self._header: Sequence[str] = bookmarks.get(f"header {self._place}", ())
        mark = bookmarks.get(self._place)
        self._lines: range | None = None  # taken by release 0.1.0, whose mark starts with the last
        if mark and len(mark) == 3:
            self._lines, mark = range(mark[0] + 1), mark[1:]
        self._last = Identity(*mark) if mark else None
        self._restarted = mark is not None

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        if not self._path.is_file() and not self._restarted:
            raise ValueError(f"cannot follow {self.name}: there is no file {self._path}")
        ready()
        drained, first = False, True
        while True:
            same = first and self._last is not None and self._last.fits(self._path)
            lost = False
            if self._last and not same:
                lost = not (drained or await self._catch_up(self._last, inbox))
                await self._settled()
            with suppress(FileNotFoundError), Growing(self._path) as file:
                await self._follow(file, inbox, same, lost)
                drained = file.drained
            first = self._restarted = False
            await asyncio.sleep(POLL_SECONDS)

    async def _catch_up(self, last: Identity, inbox: Inbox) -> bool:
        """Read on in the files that it was rotated to, if they can be found."""
        paths = await abandonable(partial(last.rotations, self._path))
        for path in paths:
            log.info("%s was rotated: reading on in %s", self._path, path)
            with open_plain(path) as file:
                await self._start(file, inbox, same=path == paths[0])
                file.seek(0)
                table, identity = await abandonable(partial(self._open, file)), Identity.of(path)
                async for batch in batches_of(table):
                    await self._put(batch, table, identity, inbox, self._restarted)
        return bool(paths)

    async def _follow(self, file: Growing, inbox: Inbox, same: bool, lost: bool) -> None:
        file.waits = False
        if not await self._start(file, inbox, same) and lost:
            log.warning(
                "%s no longer holds the last row that was read, and no file beside it does: "
                "any rows between that one and its first are lost",
                self._path,
            )
        backlog = self._backlog if self._restarted else 0
        file.rewind()
        file.waits = True
        table = await abandonable(partial(self._open, file))
        if table.header:
            self._header = table.header
            inbox.add([Bookmark(f"header {self._place}", self._header)])
        async for batch in batches_of(table):
            waited = bool(len(batch) and batch.lines[0] <= backlog)
            await self._put(batch, table, file.identity, inbox, waited)

    async def _start(self, file: io.BufferedIOBase, inbox: Inbox, same: bool) -> bool:
        """Look through what the file holds, and say whether any of it was taken before."""
        self._backlog = 0

        def batches() -> Iterator[Batch]:
            with suppress(ValueError):  # it may hold too little yet; else following it will say so
                for batch in self._open(file) if self._last else ():
                    self._backlog = int(batch.lines.max(initial=self._backlog))
                    yield batch

        lines, self._lines = self._lines if same else None, None
        start = partial(self._progress.start, batches(), continued=same, lines=lines)
        bookmarks = await abandonable(start)
        if lines and self._last:
            inbox.add([*bookmarks, Bookmark(self._place, list(self._last))])
        return bool(bookmarks)

    async def _put(
        self, batch: Batch, table: Table, identity: Identity, inbox: Inbox, waited: bool
    ) -> None:
        batch, bookmarks = self._progress.sift(batch)
        self._last = identity
        if bookmarks:
            bookmarks.append(Bookmark(self._place, list(identity)))
            await inbox.put([*events_of(batch, table, live=True, waited=waited), *bookmarks])

    def _open(self, file: io.BufferedIOBase) -> Table:
        return self._open_table(file, name=str(self._path), header=self._header)

    async def _settled(self) -> None:
        """Wait until there is a file with something in it, and it has stopped growing fast."""
        before, polls = 0, 0
        while polls < _MOST_POLLS:
            size = 0
            with suppress(FileNotFoundError):
                size = self._path.stat().st_size
            if 0 < size == before:
                return
            before, polls = size, polls + bool(size)
            await asyncio.sleep(POLL_SECONDS)
