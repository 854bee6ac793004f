"""A pipeline as it was, from a state file's checkpoint and journal. Nothing is written."""

import sqlite3
from collections import ChainMap, deque
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamhmm.formats.events import Event
from streamhmm.formats.records import Record
from streamhmm.service.intake import stored
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.replaying import replaying
from streamhmm.service.state import contents, database, version_1
from streamhmm.service.state.contents import Contents
from streamhmm.service.state.schema import route_of

# A reader for each version. An older one's gives its contents in the present one's terms.
_READERS = {1: version_1.read, 2: contents.read}


class Unfinished(NamedTuple):
    """What the last process may not have got out."""

    unread: list[Record]  # by a program that had been handed them
    events: list[Event]  # of the last batch, which have not been replayed
    entries: int  # how many batches the journal holds
    in_history: bool = False  # whether that has the last batch


def read(opened: sqlite3.Connection | None, path: Path) -> Contents | None:
    return _READERS[database.version_of(opened, path)](opened) if opened else None


class RestoredPipeline(Pipeline):
    """It also knows the routes that the service no longer has, whose sensors are kept."""

    dormant: dict[str, LiveRoute]

    def recover(self, found: Contents, read_types: Collection[str] = ()) -> Unfinished:
        """Bring the pipeline up to the last batch.

        A batch is committed only after the records of the one before it are out, so those need not
        be written again, but for as many as the program that reads them had not come to.
        """
        self.bookmarks.update(found.checkpoint.bookmarks)
        for name, kept in found.checkpoint.routes.items():
            types = self._types() if kept.types is None else kept.types
            route = self._add_route(name, route_of(kept.settings), types)
            route.bookmarks.update(kept.bookmarks)
            route.state_names.update(kept.state_names)
            stored.restore(route.intake, kept.intake)
            found.load_sensors(name, route.tracker)
            if not kept.active:
                self.dormant[name] = self.routes.pop(name)
        unread = deque(msgspec.msgpack.decode(found.checkpoint.unread, type=list[Record]))
        events: list[Event] = []
        entries, keeper = 0, self._keeper
        self._watch_routes(sinks=False)
        for entries, entry in enumerate(found.journal, 1):
            unread.extend(self.replay(events, read_types))
            is_new = keeper and found.checkpoint.number + entries > keeper.mark.batch
            self._keeper = keeper if is_new else None
            while len(unread) > entry.unread:
                unread.popleft()
            events = entry.events
        in_history, self._keeper = not self._keeper, keeper
        return Unfinished(list(unread), events, entries, in_history)

    @replaying()
    def replay(self, events: Sequence[Event], types: Collection[str] = ()) -> list[Record]:
        """Take events that were processed before. Nothing is written, logged or counted."""
        batches = self.records(events, types, lambda _: None)
        records = [record for _, batch in batches for record in batch.only(types)]
        for route in self.routes.values():
            route.readings = 0
        return records

    def _start(self, routes: Mapping[str, object]) -> None:
        self.dormant = {}

    def known_routes(self) -> Mapping[str, LiveRoute]:
        return ChainMap(self.dormant, self.routes) if self.dormant else self.routes
