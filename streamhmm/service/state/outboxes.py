"""The sinks' outboxes in the state file."""

import logging
import sqlite3
import sys
from collections.abc import Sequence

from streamhmm.service.state.packing import pack, unpack
from streamhmm.transports.outbox import Outbox

log = logging.getLogger(__name__)


class StoredOutboxes:
    def __init__(self, outboxes: Sequence[Outbox]) -> None:
        self._outboxes = {outbox.name: outbox for outbox in outboxes}
        self._saved = dict.fromkeys(self._outboxes, (0, 0))  # each one's first and end

    @property
    def changed(self) -> bool:
        return any(each.first != self._saved[name][0] for name, each in self._outboxes.items())

    def restore(self, database: sqlite3.Connection) -> None:
        for name, first in database.execute("SELECT name, delivered FROM outboxes").fetchall():
            query = "SELECT first, parcels FROM parcels WHERE outbox = ? ORDER BY id"
            rows = database.execute(query, [name])
            parcels = [x for start, data in rows for x in unpack(data)[max(0, first - start) :]]
            if (outbox := self._outboxes.get(name)) is not None:
                outbox.first = first
                outbox.restore(map(tuple, parcels))
                self._saved[name] = first, first + len(parcels)
            elif parcels:
                log.warning("%d records are kept for %s, which is no sink now", len(parcels), name)

    def save(self, database: sqlite3.Connection) -> dict[str, tuple[int, int]]:
        """Within a transaction. Pass the result to `committed`."""
        spans = {}
        for name, outbox in self._outboxes.items():
            start, parcels = outbox.peek(self._saved[name][1], sys.maxsize)
            spans[name] = first, end = outbox.first, start + len(parcels)
            if parcels:
                row = name, start, end, pack(parcels)
                database.execute("INSERT INTO parcels VALUES (NULL, ?, ?, ?, ?)", row)
            if spans[name] != self._saved[name]:
                database.execute("REPLACE INTO outboxes VALUES (?, ?)", [name, first])
                database.execute("DELETE FROM parcels WHERE outbox = ? AND end <= ?", [name, first])
        return spans

    def committed(self, spans: dict[str, tuple[int, int]]) -> None:
        self._saved = spans
