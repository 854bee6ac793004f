"""Saving a service a slice at a time, while it goes on.

A checkpoint is of one moment. Each sensor is saved when its turn comes or, if that is sooner, just
before it changes. Until the last one is, the checkpoint before it and the journal stay in force.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from streamhmm.formats.records import Record
from streamhmm.service.intake import stored
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.state import schema

Commit = Callable[[Callable[[], object]], object]

_SLICE_BYTES = 2 << 20
_FIRST_SLICE = 16  # sensors, until their size is known
_CLEARED_SLICES, _CLEARED_BATCHES = 4, 64


class CheckpointUnderWay:
    def __init__(
        self,
        database: sqlite3.Connection,
        commit: Commit,
        conclude: Commit,
        number: int,
        routes: Mapping[str, LiveRoute],
        active: Iterable[str],
        bookmarks: dict[str, Any],
        unread: list[Record],
    ) -> None:
        """`number` is of the journal's last batch, all of whose records are out.

        `commit` is for the slices, and `conclude` for the write that puts them in force.
        """
        self._conclude = conclude
        self._database, self._commit, self._routes = database, commit, dict(routes)
        kept = {
            name: schema.StoredRoute(
                schema.settings_of(route.route),
                stored.saved(route.intake),
                dict(route.bookmarks),
                sorted(route.types),
                name in active,
                state_names=dict(route.state_names),
            )
            for name, route in routes.items()
        }
        content = schema.Checkpoint(number, kept, dict(bookmarks), msgspec.msgpack.encode(unread))
        self.number, self._content, self._packed = number, content, b""
        self.is_whole = False  # then the next step puts it in force
        self._owed = {name: dict.fromkeys(route.tracker.keys()) for name, route in routes.items()}
        self._sizes = dict.fromkeys(routes, _FIRST_SLICE)
        for name, route in routes.items():
            route.before_change = partial(self._save_first, name)

    def step(self) -> bool:
        """Save one more slice, or else put the checkpoint in force and return true."""
        for name, owed in self._owed.items():
            if owed:
                self._save(name, list(islice(reversed(owed), self._sizes[name]))[::-1])
                return False
        if not self._packed:
            self._packed = schema.pack_checkpoint(self._content)
            return False
        if not self.is_whole:
            self._commit(self._write_content)
            self.is_whole = True
            return False
        self._conclude(self._put_in_force)
        for route in self._routes.values():
            route.before_change = None
        return True

    def _save_first(self, name: str, keys: Iterable[str]) -> None:
        owed = list(filter(self._owed[name].__contains__, keys))
        while owed:
            size = self._sizes[name]
            self._save(name, owed[:size])
            del owed[:size]

    def _save(self, name: str, keys: list[str]) -> None:
        data = self._routes[name].tracker.save(keys)
        row = self.number, name, data
        self._commit(lambda: self._database.execute("INSERT INTO sensors VALUES (NULL,?,?,?)", row))
        self._content.routes[name].slices += 1
        self._sizes[name] = max(1, _SLICE_BYTES * len(keys) // len(data))
        for key in keys:
            self._owed[name].pop(key, None)

    def _write_content(self) -> None:
        """The table's first row is in force. Any other is left from a checkpoint cut short."""
        execute = self._database.execute
        execute("DELETE FROM checkpoint WHERE rowid > (SELECT min(rowid) FROM checkpoint)")
        execute("INSERT INTO checkpoint VALUES (?)", [self._packed])

    def _put_in_force(self) -> None:
        self._database.execute(
            "DELETE FROM checkpoint WHERE rowid < (SELECT max(rowid) FROM checkpoint)"
        )


def clear_some(database: sqlite3.Connection, number: int) -> bool:
    """Delete a little of what the checkpoint of this number has made needless; false if none."""
    slices = "SELECT id FROM sensors WHERE checkpoint != ? LIMIT ?"
    batches = "SELECT number FROM journal WHERE number <= ? LIMIT ?"
    deleted = (
        database.execute(f"DELETE FROM sensors WHERE id IN ({slices})", [number, _CLEARED_SLICES]),
        database.execute(
            f"DELETE FROM journal WHERE number IN ({batches})", [number, _CLEARED_BATCHES]
        ),
    )
    return any(cursor.rowcount for cursor in deleted)
