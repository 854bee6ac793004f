"""A state file's contents in the present version's terms, whichever version wrote it."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from streamhmm.service.state import requests
from streamhmm.service.state.packing import DamageError
from streamhmm.service.state.schema import (
    Checkpoint,
    JournalEntry,
    unpack_checkpoint,
    unpack_entry,
)
from streamhmm.service.tracking.tracker import Tracker


class Contents(NamedTuple):
    checkpoint: Checkpoint
    load_sensors: Callable[[str, Tracker], None]  # a route's, into a tracker with its settings
    journal: Iterable[JournalEntry]
    requests: list[requests.Request]


def read(database: sqlite3.Connection) -> Contents:
    row = database.execute("SELECT content FROM checkpoint ORDER BY rowid LIMIT 1").fetchone()
    if row is None:
        raise DamageError("its checkpoint cannot be found")
    checkpoint = unpack_checkpoint(row[0])

    def load_sensors(name: str, tracker: Tracker) -> None:
        query, count = "SELECT slice FROM sensors WHERE checkpoint = ? AND route = ?", 0
        for (data,) in database.execute(query, [checkpoint.number, name]):
            try:
                tracker.restore(data)  # it has a checksum of its own
            except ValueError as error:
                raise DamageError(str(error)) from None
            count += 1
        if count != checkpoint.routes[name].slices:
            raise DamageError("some of its sensors cannot be found")

    def journal() -> Iterator[JournalEntry]:
        query = "SELECT number, batch FROM journal WHERE number > ? ORDER BY number"
        rows = database.execute(query, [checkpoint.number])
        for expected, (number, data) in enumerate(rows, checkpoint.number + 1):
            if number != expected:
                raise DamageError("a part of its journal cannot be found")
            yield unpack_entry(data)

    return Contents(checkpoint, load_sensors, journal(), requests.waiting(database))
