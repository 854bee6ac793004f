"""A pipeline as it was, from a state file's checkpoint and journal. Nothing is written."""

import sqlite3
from collections import deque
from typing import Any, NamedTuple

import msgspec

from streamhmm.formats.events import Event
from streamhmm.formats.records import Record
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.recipe import Recipe
from streamhmm.service.state.packing import DamageError, events_from, unpack


class Unfinished(NamedTuple):
    """What the last process may not have got out."""

    unread: list[Record]  # by a program that had been handed them
    events: list[Event]  # of the last batch, which have not been replayed


def stored_recipe(database: sqlite3.Connection) -> Recipe | None:
    found = _checkpoint(database, "recipe")
    return found and Recipe.from_plain(found)


def recover(
    database: sqlite3.Connection, pipeline: Pipeline, read_types: frozenset[str] = frozenset()
) -> Unfinished:
    """Bring the pipeline up to the last batch.

    A batch is committed only after the records of the one before it are out, so those need not
    be written again, but for as many as the program that reads them had not come to.
    """
    pipeline.intake.bookmarks.update(_checkpoint(database, "bookmarks"))
    for key, snapshot in database.execute("SELECT key, snapshot FROM sensors ORDER BY rowid"):
        owner, state = unpack(snapshot)
        if owner != key:
            raise DamageError(f"the sensor {owner!r} is filed under another key")
        pipeline.restore_sensor(key, state)
    unread = deque(msgspec.msgpack.decode(_checkpoint(database, "unread"), type=list[Record]))
    events: list[Event] = []
    for (batch,) in database.execute("SELECT batch FROM journal ORDER BY number"):
        unread.extend(pipeline.replay(events, read_types))
        unread_count, plain = unpack(batch)
        while len(unread) > unread_count:
            unread.popleft()
        events = events_from(plain)
    return Unfinished(list(unread), events)


def _checkpoint(database: sqlite3.Connection, name: str) -> Any:
    row = database.execute("SELECT value FROM checkpoint WHERE name = ?", [name]).fetchone()
    if row is None and database.execute("SELECT count(*) FROM checkpoint").fetchone()[0]:
        raise DamageError(f"its {name} cannot be found")
    return row and unpack(row[0])
