"""Files and standard input."""

import io
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from streamhmm.formats.events import End, Event, Readings, Rejection
from streamhmm.formats.tables import Batch, Table
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.threads import abandonable

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"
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
        keys: set[str] = set()
        for path in self._paths:
            table = tables.pop(path) if path in tables else await self._open(path)
            next_batch = partial(next, iter(table), None)
            while (batch := await abandonable(next_batch)) is not None:
                keys.update(batch.keys)
                await inbox.put(_events(batch, table.name))
        await inbox.put([End(frozenset(keys))])

    async def _open(self, path: str) -> Table:
        # Not sys.stdin: Python aborts at exit if a thread is still waiting inside that.
        source = open(0, "rb", closefd=False) if path == STANDARD_INPUT else path  # noqa: SIM115
        table = await abandonable(partial(self._open_table, source))
        log.info("%s", table.describe())
        return table


def is_stream(path: str) -> bool:
    """Whether its rows come when they come, so that opening it as a table would wait."""
    return path == STANDARD_INPUT or Path(path).is_fifo()


def _events(batch: Batch, name: str) -> list[Event]:
    events: list[Event] = [Rejection(f"{name}, line {row.line}", row.reason) for row in batch.bad]
    if len(batch):
        origins = [f"{name}, line {line}" for line in batch.lines.tolist()]
        events.append(Readings(batch.keys.tolist(), batch.values, batch.times.tolist(), origins))
    return events
