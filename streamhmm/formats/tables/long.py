"""Tables with one value on each row, as Home Assistant and InfluxDB export them, made wide."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.grid import Grid, Piece, fold
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.times import parse_time

_PIECE_ROWS = 4096


class _Export(NamedTuple):
    channel: str
    value: str
    time: str
    window: float  # seconds within which values belong to one reading


_INFLUX = _Export("_field", "_value", "_time", 0.0)
# A device's entities are stored one after another, each with a time of its own.
_HOME_ASSISTANT = _Export("entity_id", "state", "last_changed", 1.0)
_NO_TAGS = {"result", "table", "_start", "_stop", "_time", "_value", "_field", "1"}


class _Value(NamedTuple):
    time: float
    line: int
    key: str
    channel: str
    cell: str
    time_cell: str


def widen(
    grid: Grid, options: TableOptions, channels: Sequence[str], live: bool
) -> tuple[Grid, TableOptions]:
    """Give each field or entity a column of its own. Any other table stays as it is.

    So does one whose value column is asked for as a channel, or whose entities are the keys.
    """
    exports = (_INFLUX, _HOME_ASSISTANT)
    export = next((e for e in exports if all(grid.find(n) is not None for n in e[:3])), None)
    if export is None:
        return grid, options
    channel, value, time = (grid.index(name, "--channels") for name in export[:3])
    if value in map(grid.find, channels) or grid.find(options.key or "") == channel:
        return grid, options
    tags = [i for i, name in enumerate(grid.names) if export is _INFLUX and name not in _NO_TAGS]
    series: set[tuple[str, ...]] = set()
    for piece in grid.pieces():
        series.update(zip(*(piece.columns[i].texts() for i in (channel, *tags)), strict=True))
    names = sorted({name for name, *_ in series})
    if export is _HOME_ASSISTANT and len(names) == 1 and not channels:
        return grid, options

    if options.key is None:
        tags = [tags[i] for i in _key_tags(series, [grid.names[i] for i in tags])]
    else:
        tags = [] if options.key == "none" else [grid.index(options.key, "--key")]
    if channels:  # other entities must not make readings
        known = {fold(name): name for name in (*(channels if live else ()), *names)}
        asked = [fold(name) for name in (*channels, options.labels or "")]
        if all(name in known for name in asked if name):
            names = [known[name] for name in asked if name]

    def values(piece: Piece, bad: list[BadRow]) -> Iterator[_Value]:
        bad += piece.bad
        for line, row in piece.rows():
            seconds = -math.inf  # a bad time is reported once the row is wide
            with suppress(ValueError):
                seconds = parse_time(row[time])
            key = "/".join(row[i] for i in tags)
            yield _Value(seconds, line, key, fold(row[channel]), row[value], row[time])

    def pieces() -> Iterator[Piece]:
        bad: list[BadRow] = []
        groups: Iterable[Iterable[_Value]] = (values(piece, bad) for piece in grid.pieces())
        if not live and not _in_order(v.time for b in grid.pieces() for v in values(b, [])):
            ordered = iter(sorted(value for group in groups for value in group))
            groups = iter(lambda: list(islice(ordered, _PIECE_ROWS)), [])
        for readings in _join(groups, list(map(fold, names)), export.window):
            lines, rows = [line for line, _ in readings], [row for _, row in readings]
            yield Piece.of_rows(lines, rows, 2 + len(names), bad[:])
            bad.clear()

    key_name = "/".join(grid.names[i] for i in tags) or "key"
    notes = [*grid.notes, f"each {export.channel} is a channel"]
    wide = Grid([export.time, key_name, *names], pieces, decimal=grid.decimal, notes=notes)
    return wide, replace(options, key=key_name if tags else "none")


def _key_tags(series: set[tuple[str, ...]], tags: list[str]) -> list[int]:
    """The tags that tell one field's series apart, else those that all series share."""
    seen: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
    for name, *cells in series:
        for tag, cell in enumerate(cells):
            seen[name, tag].add(cell)
    varying = sorted({tag for (_, tag), cells in seen.items() if len(cells) > 1})
    shared = [i for i in range(len(tags)) if len({cells[i + 1] for cells in series}) == 1]
    return varying or [i for i in shared if tags[i] != "_measurement"]


def _in_order(times: Iterable[float]) -> bool:
    last = -math.inf
    return all(last <= (last := time) for time in times)


def _join(
    groups: Iterable[Iterable[_Value]], channels: list[str], window: float
) -> Iterator[list[tuple[int, list[str]]]]:
    """A reading closes when all its channels have come, one repeats, or the window passes."""
    known = set(channels)
    unfinished: dict[str, dict[str, _Value]] = {}

    def close(key: str) -> tuple[int, list[str]]:
        values = unfinished.pop(key)
        first = next(iter(values.values()))
        cells = (values[name].cell if name in values else "" for name in channels)
        return first.line, [first.time_cell, key, *cells]

    for group in groups:
        readings = []
        for value in group:
            if value.channel not in known:
                continue
            if values := unfinished.get(value.key):
                started = next(iter(values.values())).time
                if value.channel in values or abs(value.time - started) > window:
                    readings.append(close(value.key))
            unfinished.setdefault(value.key, {})[value.channel] = value
            if len(unfinished[value.key]) == len(known):
                readings.append(close(value.key))
        yield readings
    yield [close(key) for key in list(unfinished)]
