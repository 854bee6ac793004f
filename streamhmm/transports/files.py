"""Files and standard input."""

import io
import logging
from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from pathlib import Path

from streamhmm.formats.events import End, Event, Readings, Rejection
from streamhmm.formats.tables import Batch, Table
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.streams import relay
from streamhmm.transports.threads import abandonable

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"
# Maps, short arrays and floats. msgpack's other first bytes also start words in a header.
_MSGPACK_STARTS = frozenset([*range(0x81, 0xA0), 0xCA, 0xCB, 0xDE])
TableOpener = Callable[[str | io.BufferedIOBase], Table]


class FileSource(Source):
    """Reads its paths one after another, so that a sensor's stream can go on in the next file."""

    def __init__(self, paths: Sequence[str], open_table: TableOpener) -> None:
        self.name = ", ".join("standard input" if p == STANDARD_INPUT else p for p in paths)
        self._paths = paths
        self._open_table = open_table

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        # A mistake in the last file should show before the first one's records do.
        tables = {path: await self._open(path) for path in self._paths if not is_stream(path)}
        ready()
        keys: frozenset[str] | None = frozenset()
        for path in self._paths:
            if path == STANDARD_INPUT:
                found = await self._read_standard_input(inbox)
            else:
                found = await _read(tables.get(path) or await self._open(path), inbox)
            keys = None if keys is None or found is None else keys | found
        await inbox.put([End(keys)])

    async def _read_standard_input(self, inbox: Inbox) -> set[str] | None:
        """Returns the keys, or None for msgpack, whose keys show only when it is decoded."""
        # Not sys.stdin: Python aborts at exit if a thread is still waiting inside that.
        stream = open(0, "rb", closefd=False)  # noqa: SIM115
        if _MSGPACK_STARTS.isdisjoint((await abandonable(stream.peek))[:1]):
            return await _read(await self._open(stream), inbox)
        await relay(lambda n: abandonable(partial(stream.read1, n)), "stdin", lambda: nan, inbox)
        return None

    async def _open(self, source: str | io.BufferedIOBase) -> Table:
        table = await abandonable(partial(self._open_table, source))
        log.info("%s", table.describe())
        return table


async def _read(table: Table, inbox: Inbox) -> set[str]:
    """Put the table's rows in the inbox, and return their keys."""
    keys: set[str] = set()
    next_batch = partial(next, iter(table), None)
    while (batch := await abandonable(next_batch)) is not None:
        keys.update(batch.keys)
        await inbox.put(_events(batch, table.name))
    return keys


def is_stream(path: str) -> bool:
    """Whether its rows come when they come, so that opening it as a table would wait."""
    return path == STANDARD_INPUT or Path(path).is_fifo()


def _events(batch: Batch, name: str) -> list[Event]:
    events: list[Event] = [Rejection(f"{name}, line {row.line}", row.reason) for row in batch.bad]
    if len(batch):
        origins = [f"{name}, line {line}" for line in batch.lines.tolist()]
        events.append(Readings(batch.keys.tolist(), batch.values, batch.times.tolist(), origins))
    return events
