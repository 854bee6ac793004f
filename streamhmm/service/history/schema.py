"""The history's tables, in a state file or a database of their own."""

import sqlite3
from typing import NamedTuple

_TABLES = {
    "history_mark": "(batch INTEGER, save INTEGER, names INTEGER)",
    # register.py
    "history_series": "(page INTEGER PRIMARY KEY, content BLOB)",
    "history_standings": "(page INTEGER PRIMARY KEY, content BLOB)",
    # shelves.py. A run's level is how often its rows have been merged, or NULL once it is long.
    "history_runs": "(id INTEGER PRIMARY KEY, kind TEXT, width INTEGER, level INTEGER, "
    "bytes INTEGER)",
    # `first` and `last` are series, and `ended` is the earliest end of a row. The heads stand
    # before the tails, so that SQLite need not read past them.
    "history_blocks": "(id INTEGER PRIMARY KEY, kind TEXT, run INTEGER, first INTEGER, "
    "last INTEGER, since REAL, ended REAL, until REAL, bytes INTEGER, heads BLOB, tails BLOB)",
}
_INDEX = "history_contents ON history_blocks (kind, run, first, last, since, ended, until)"


class Mark(NamedTuple):
    batch: int = 0  # the last of the journal's that the history holds
    save: int = 0  # changes with each, so that a reader knows when to read the standings again
    names: int = 0  # the last save that changed the series


def make(database: sqlite3.Connection) -> None:
    """Call it within a transaction."""
    for name, columns in _TABLES.items():
        database.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
    database.execute(f"CREATE INDEX IF NOT EXISTS {_INDEX}")


def mark_of(database: sqlite3.Connection | None) -> Mark:
    query = "SELECT 1 FROM sqlite_master WHERE name = 'history_mark'"
    if not (database and database.execute(query).fetchone()):
        return Mark()
    return Mark(*database.execute("SELECT * FROM history_mark").fetchone() or ())
