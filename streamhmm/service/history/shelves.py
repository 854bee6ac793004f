"""Rows in SQLite, as runs of blocks.

A run is rows of one kind in the order of their series, cut into blocks. So one sensor's month is a
block from each run, and everyone's day is a few runs. Each write adds a short run, and short runs
are merged until they are long enough to be left alone. All of it is within a caller's transaction.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

import numpy as np

from streamhmm.kernels.history.thinning import END, SERIES, START
from streamhmm.kernels.runtime.layout import Array
from streamhmm.service.history.rows import Slab, in_order, joined
from streamhmm.service.state.packing import DamageError, pack, unpack

log = logging.getLogger(__name__)

_BLOCK_BYTES = 64 << 10
_MERGED_AT_ONCE = 8  # runs of one level


def add(database: sqlite3.Connection, kind: str, rows: Slab, run_bytes: int) -> None:
    query = "SELECT id, level, bytes FROM history_runs "
    query += "WHERE kind = ? AND width = ? AND level IS NOT NULL ORDER BY id"
    short = database.execute(query, [kind, rows.width]).fetchall()
    full = rows.size + sum(size for *_, size in short) >= run_bytes
    level, kept = 0, 0 if full else len(short)
    while (alike := sum(each[1] == level for each in short[:kept])) >= _MERGED_AT_ONCE - 1:
        level, kept = level + 1, kept - alike
    earlier = [part for run, *_ in short[kept:] for part in take_run(database, kind, run)]
    rows = in_order(joined([*earlier, rows]), kind)
    size, count = rows.size, len(rows.heads)
    row = kind, rows.width, None if full else level
    run = database.execute("INSERT INTO history_runs VALUES (NULL, ?, ?, ?, 0)", row).lastrowid
    step = max(1, count * _BLOCK_BYTES // size)
    _put(database, kind, run, (rows.at(slice(at, at + step)) for at in range(0, count, step)))


def take_run(database: sqlite3.Connection, kind: str, run: int) -> list[Slab]:
    """Remove a run, and return its blocks."""
    place = "FROM history_blocks WHERE kind = ? AND run = ?"
    found = database.execute(f"SELECT heads, tails {place} ORDER BY id", [kind, run])
    blocks = list(_sound(found))
    database.execute(f"DELETE {place}", [kind, run])
    database.execute("DELETE FROM history_runs WHERE id = ?", [run])
    return blocks


def oldest_run(database: sqlite3.Connection, kind: str) -> int:
    query = "SELECT min(id) FROM history_runs WHERE kind = ?"
    return int(database.execute(query, [kind]).fetchone()[0])


def size_of(database: sqlite3.Connection, kind: str | None = None) -> int:
    query = "SELECT total(bytes) FROM history_runs WHERE kind = coalesce(?, kind)"
    return int(database.execute(query, [kind]).fetchone()[0])


def drop_before(database: sqlite3.Connection, horizons: Array) -> None:
    """Remove each row that ended before its series' horizon."""
    query = "SELECT id, kind, run, first, last, ended, until FROM history_blocks "
    query += "INDEXED BY history_contents WHERE ended < ?"
    for block, kind, run, first, last, ended, until in database.execute(
        query, [horizons.max()]
    ).fetchall():
        own = horizons[first : last + 1]
        if ended >= own.max():
            continue
        place = "FROM history_blocks WHERE id = ?"
        [size] = database.execute(f"SELECT bytes {place}", [block]).fetchone()
        query = f"SELECT heads, tails {place}"
        for rows in _sound(database.execute(query, [block])) if until >= own.min() else ():
            kept = rows.heads[:, END] >= horizons[rows.heads[:, SERIES].astype(np.int64)]
            if kept.any():
                _put(database, kind, run, [rows.at(kept)], block)
                break
        else:
            database.execute(f"DELETE {place}", [block])
        database.execute("UPDATE history_runs SET bytes = bytes - ? WHERE id = ?", [size, run])
    database.execute("DELETE FROM history_runs WHERE bytes <= 0")


def blocks_of(
    database: sqlite3.Connection, kind: str, wanted: Any, since: float = -inf, until: float = inf
) -> list[int]:
    """Those that may hold rows of this span, in order. `wanted` is true or false by series."""
    if not (series := np.flatnonzero(wanted)).size:
        return []
    query = "SELECT id, first, last FROM history_blocks WHERE kind = ? AND first <= ? "
    query += "AND last >= ? AND until >= ? AND since <= ? ORDER BY run, id"
    found = database.execute(query, [kind, int(series[-1]), int(series[0]), since, until])
    before = [0, *np.cumsum(wanted).tolist()]
    return [block for block, first, last in found if before[last + 1] > before[first]]


def heads_of(database: sqlite3.Connection, block: int) -> Array:
    query = "SELECT heads FROM history_blocks WHERE id = ?"
    heads: Array = unpack(database.execute(query, [block]).fetchone()[0])
    return heads


def rows_of(database: sqlite3.Connection, block: int) -> Slab:
    query = "SELECT heads, tails FROM history_blocks WHERE id = ?"
    return _rows(*database.execute(query, [block]).fetchone())


def copy_of(database: sqlite3.Connection, blocks: Iterable[int]) -> sqlite3.Connection:
    """A temporary database, with only these blocks."""
    copy, query = sqlite3.connect(""), "SELECT id, heads, tails FROM history_blocks WHERE id = ?"
    copy.execute("CREATE TABLE history_blocks (id INTEGER PRIMARY KEY, heads BLOB, tails BLOB)")
    found = (database.execute(query, [block]).fetchone() for block in blocks)
    copy.executemany("INSERT INTO history_blocks VALUES (?, ?, ?)", found)
    return copy


def _put(
    database: sqlite3.Connection,
    kind: str,
    run: int | None,
    blocks: Iterable[Slab],
    number: int | None = None,
) -> None:
    total = 0
    for heads, tails in blocks:
        starts, ends = heads[:, START], heads[:, END]
        series = int(heads[0, SERIES]), int(heads[-1, SERIES])
        span = np.fmin(starts, ends).min(), ends.min(), ends.max()
        content = pack(heads), pack(tails if tails.ndim > 1 else tails.tolist())
        total += (size := sum(map(len, content)))
        row = number, kind, run, *series, *span, size, *content
        database.execute("REPLACE INTO history_blocks VALUES (?,?,?,?,?,?,?,?,?,?,?)", row)
    database.execute("UPDATE history_runs SET bytes = bytes + ? WHERE id = ?", [total, run])


def _rows(heads: bytes, tails: bytes) -> Slab:
    plain = unpack(tails)
    return Slab(unpack(heads), np.array(plain, object) if isinstance(plain, list) else plain)


def _sound(found: Iterable[tuple[bytes, bytes]]) -> Iterator[Slab]:
    """The past is not worth stopping the present for."""
    for each in list(found):
        try:
            yield _rows(*each)
        except DamageError:
            log.error("a block of the history is damaged, and is dropped")
