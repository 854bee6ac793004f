"""Files and standard input."""

import io
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial
from math import inf, nan
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from streamhmm.formats.events import Bookmark, End, Event, Rejection, Rows, Tick
from streamhmm.formats.tables import Batch, Table
from streamhmm.transports.files.progress import Progress, gathered
from streamhmm.transports.files.upgrades import lines_taken
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.streams import relay
from streamhmm.transports.threads import abandonable

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"
_STDIN = "stdin"
# Maps, short arrays and floats. msgpack's other first bytes also start words in a header.
_MSGPACK_STARTS = frozenset([*range(0x81, 0xA0), 0xCA, 0xCB, 0xDE])


class TableOpener(Protocol):
    def __call__(
        self,
        source: str | io.BufferedIOBase,
        *,
        name: str | None = None,
        header: Sequence[str] = (),
    ) -> Table: ...


class FileSource(Source):
    """Reads its paths one after another, so that a sensor's stream can go on in the next file."""

    live = False

    def __init__(self, paths: Sequence[str], open_table: TableOpener) -> None:
        self.name = ", ".join("standard input" if p == STANDARD_INPUT else p for p in paths)
        self._paths = paths
        self._open_table = open_table
        self._bookmarks: Mapping[str, Any] | None = None  # None if no state is kept

    def resume(self, bookmarks: Mapping[str, Any]) -> None:
        self._bookmarks = dict(bookmarks)

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        # A mistake in the last file should show before the first one's records do.
        tables = {path: await self._open(path) for path in self._paths if not is_stream(path)}
        ready()
        keys: set[str] = set()
        for path in self._paths:
            if path in tables:
                keys |= await self._replay(Path(path), tables[path], inbox)
            else:
                keys |= await self._read_stream(path, inbox)
        # The keys in msgpack show only when it is decoded, so those sensors go by their origin.
        await inbox.put([End(frozenset(keys), _STDIN if STANDARD_INPUT in self._paths else None)])

    async def _replay(self, path: Path, table: Table, inbox: Inbox) -> set[str]:
        """Put the rows that no earlier run has taken in the inbox, and return the file's keys."""
        place, facts = f"file {path.absolute()}", path.stat()
        version = f"{facts.st_size} {facts.st_mtime_ns}"
        done = self._bookmarks is not None and self._bookmarks.get(place) == version
        progress = None if done else await self._progress(place, path, table, inbox)
        keys: set[str] = set()
        latest = -inf
        async for batch in batches_of(table, table if progress is None else gathered(table)):
            keys.update(batch.sensors)
            latest = np.fmax.reduce(batch.times, initial=latest)
            if not done:
                new, bookmarks = (batch, []) if progress is None else progress.sift(batch)
                await inbox.put([*events_of(new, table), *bookmarks])
        inbox.add([] if progress is None else [Bookmark(place, version)])
        await inbox.put([Tick(float(latest), frozenset(keys))])  # some may have stopped earlier
        return keys

    async def _progress(
        self, place: str, path: Path, table: Table, inbox: Inbox
    ) -> Progress | None:
        if self._bookmarks is None:
            return None
        progress, mark = Progress(place, table.name, self._bookmarks), self._bookmarks.get(place)
        lines = None
        if isinstance(mark, Mapping):
            lines = await abandonable(partial(lines_taken, mark, path, table))
        if progress or mark:
            found = await abandonable(partial(progress.start, table, continued=True, lines=lines))
            inbox.add([*found, Bookmark(place, None)])
            if not found:
                log.warning("%s no longer holds the rows read last: all count as new", table.name)
        return progress

    async def _read_stream(self, path: str, inbox: Inbox) -> set[str]:
        source: str | io.BufferedIOBase = path
        if path == STANDARD_INPUT:
            # Not sys.stdin: Python aborts at exit if a thread is still waiting inside that.
            source = stream = open(0, "rb", closefd=False)  # noqa: SIM115
            if not _MSGPACK_STARTS.isdisjoint((await abandonable(stream.peek))[:1]):
                await relay(
                    lambda n: abandonable(partial(stream.read1, n)), _STDIN, inbox, stamped=False
                )
                return set()
        keys: set[str] = set()
        table = await self._open(source)
        async for batch in batches_of(table):
            keys.update(batch.sensors)
            await inbox.put(events_of(batch, table, live=True))
        return keys

    async def _open(self, source: str | io.BufferedIOBase) -> Table:
        return await abandonable(partial(self._open_table, source))


def is_stream(path: str) -> bool:
    """Whether its rows come when they come, so that opening it as a table would wait."""
    return path == STANDARD_INPUT or Path(path).is_fifo()


async def batches_of(table: Table, batches: Iterable[Batch] | None = None) -> AsyncIterator[Batch]:
    log.info("%s", table.describe())
    next_batch = partial(next, iter(table if batches is None else batches), None)
    while (batch := await abandonable(next_batch)) is not None:
        yield batch


def events_of(
    batch: Batch, table: Table, *, live: bool = False, waited: bool = False
) -> list[Event]:
    name = table.name
    events: list[Event] = [Rejection(f"{name}, line {row.line}", row.reason) for row in batch.bad]
    if len(batch):
        columns = batch.lines, batch.sensors, batch.owners, batch.times, batch.values
        arrival = time.time() if live else nan
        events.append(Rows(name, *columns, table.channels, arrival, waited))
    return events
