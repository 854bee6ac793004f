"""Tables with one value on each row, as historians and Home Assistant export them, made wide."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from streamhmm.formats.tables import names as hints
from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.grid import Grid, Piece, fold, listed, tidy
from streamhmm.formats.tables.names import Naming, is_like, naming
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.roles import Contest
from streamhmm.formats.tables.signs import combined
from streamhmm.formats.tables.survey import Kind, Survey
from streamhmm.model.units import power_between

_PIECE_ROWS = 4096
_MOST_CHANNELS = 1000
_WINDOW = 1.0  # seconds: a device's values are stored one after another, each with its own time
_VAGUE = "measurement", "id", "index"  # a tag's own name is better
_NO_TAGS = {"result", "table", "_start", "_stop", "_time", "_value", "_field", "1"}  # of InfluxDB's


class _Value(NamedTuple):
    time: float
    line: int
    key: str
    channel: str
    cell: str
    time_cells: list[str]


def widen(
    grid: Grid, options: TableOptions, channels: Sequence[str], live: bool
) -> tuple[Grid, TableOptions]:
    """Give each tag, field or entity a column of its own. Any other table stays as it is.

    So does one whose value column is asked for as a channel, or whose tags are the keys.
    """
    if not (found := _tag_and_value(grid, channels)):
        return grid, options
    channel, value = found
    asked = [*map(grid.find, channels), grid.find(options.labels or "")]
    if {channel, value} & set(asked) or grid.find(options.key or "") == channel:
        return grid, options
    influx = grid.names[channel] == "_field"
    tags = [i for i, name in enumerate(grid.names) if influx and name not in _NO_TAGS]
    survey, series = Survey(grid.names), set[tuple[str, ...]]()
    for piece in grid.pieces():
        survey.add(piece)
        series.update(zip(*(piece.columns[i].texts() for i in (channel, *tags)), strict=True))

    def title(tag: str) -> str:
        """A bare number would pass for a column's position when the model is run."""
        bare = not (tag := tidy(tag)).isdecimal() or tag in channels
        return tag if bare else f"{grid.names[channel]} {tag}"

    names = sorted({fold(name): title(name) for name, *_ in sorted(series)}.values())
    contest = Contest(grid, survey, replace(options, labels=None), found)
    lone = len(names) == 1 and not channels and grid.names[channel] == "entity_id"
    if lone or not (time := contest.time) or not (influx or _is_long(grid, survey, *found)):
        return grid, options
    if channels and None not in asked[:-1]:
        return grid, options
    if len(names) > _MOST_CHANNELS and not channels:
        raise ValueError(
            f"there are {len(names):,} tags: choose some with --channels, or make each a sensor "
            f"with --key {listed([grid.names[channel]])}"
        )
    if influx and options.key and options.key != "none" and not channels:
        _check_fields_are_shared(series, [grid.names[i] for i in tags], options.key)
    if influx and options.key is None:
        tags = [tags[i] for i in _key_tags(series, [grid.names[i] for i in tags])]
    else:
        tags = contest.key(given=channel)
        if options.key is None and len(names) > 1 and _describes(survey, tags, channel):
            tags = []
    clock = contest.clock(time)
    if channels:  # other entities must not make readings
        known = {fold(name): name for name in (*(channels if live else ()), *names)}
        wanted = [fold(name) for name in (*channels, options.labels or "") if name]
        if all(name in known for name in wanted):
            names = [known[name] for name in wanted]

    def values(piece: Piece, bad: list[BadRow]) -> Iterator[_Value]:
        bad += piece.bad
        # A bad time is reported once the row is wide.
        times = np.nan_to_num(clock.roughly([piece.columns[i] for i in time]), nan=-inf)
        for seconds, (line, row) in zip(times.tolist(), piece.rows(), strict=True):
            key, cells = "/".join(row[i] for i in tags), [row[i] for i in time]
            yield _Value(seconds, line, key, fold(title(row[channel])), row[value], cells)

    def pieces() -> Iterator[Piece]:
        bad: list[BadRow] = []
        groups: Iterable[Iterable[_Value]] = (values(piece, bad) for piece in grid.pieces())
        sorts = not (live or clock.dateless)
        if sorts and not _in_order(v.time for b in grid.pieces() for v in values(b, [])):
            ordered = iter(sorted(value for group in groups for value in group))
            groups = iter(lambda: list(islice(ordered, _PIECE_ROWS)), [])
        for readings in _join(groups, list(map(fold, names)), _WINDOW * (not influx)):
            lines, rows = [line for line, _ in readings], [row for _, row in readings]
            yield Piece.of_rows(lines, rows, len(time) + 1 + len(names), bad[:])
            bad.clear()

    key_name = "/".join(grid.names[i] for i in tags) or "key"
    notes = [*grid.notes, f"each {listed([grid.names[channel]])} is a channel"]
    heads = [grid.names[i].replace(",", "") if time[1:] else grid.names[i] for i in time]
    wide = Grid([*heads, key_name, *names], pieces, decimal=grid.decimal, notes=notes)
    return wide, replace(options, time=",".join(heads), key=key_name if tags else "none")


def _tag_and_value(grid: Grid, channels: Sequence[str]) -> tuple[int, int] | None:
    values, tags = [i for i in grid.like(hints.VALUE) if i not in grid.marks], grid.like(hints.TAG)
    ends = [hints.spaced(name).rpartition(" ")[2] for name in grid.names]
    tags.sort(key=lambda i: (ends[i].endswith("type"), ends[i].endswith(_VAGUE)))
    if (state := grid.find("state")) is not None and grid.find("entity_id") is not None:
        values.append(state)  # Home Assistant's
    units = [index for index in grid.marks if is_like(grid.names[index], hints.UNIT)]
    things = [i for i, name in enumerate(grid.names) if naming(name) >= Naming.THING]
    things = [index for index in things if index not in units]
    if values and not tags:  # sensors of different quantities are no fleet
        tags = [index for index in things if _names_quantities(grid, index, channels)]
    if values and units and not tags:
        first, *others = next(grid.pieces()).columns[units[0]].coded.texts or [""]
        if any(power_between(other, first) is None for other in others):
            tags = [index for index in things if index != grid.find("model")][-1:]
    return (tags[0], values[0]) if tags and values else None


def _names_quantities(grid: Grid, index: int, channels: Sequence[str]) -> bool:
    """A stream has shown only its first tags, so the channels asked for count too."""
    asked = {fold(name): name for name in channels if grid.find(name) is None}
    seen = hints.quantities(asked.values())
    for piece in (piece for piece in grid.pieces() if len(piece.lines)):
        own = hints.quantities(texts := piece.columns[index].coded.texts[:_MOST_CHANNELS])
        if asked.keys() & map(fold, texts):
            return True
        if not own or len(seen := seen | own) > 1:
            return bool(own)
    return False


def _is_long(grid: Grid, survey: Survey, tag: int, value: int) -> bool:
    """Else the tag is a reading of like name, or a key with several channels."""
    if survey.columns[tag].kind != Kind.TEXT:
        return hints.spaced(grid.names[tag]).endswith(("id", "index", "register"))
    if hints.spaced(grid.names[tag]).endswith("type"):  # a label lasts, and tags take turns
        codes = survey.sample.codes(tag)
        if np.count_nonzero(np.diff(codes)) < 0.3 * len(codes):
            return False
    return not any(
        column.kind == Kind.NUMBER
        and not (column.whole or index == value or column.runs_one_way)
        and not is_like(column.name, hints.VALUE)
        and not is_like(column.name, hints.TIME_WORD)
        for index, column in enumerate(survey.columns)
    )


def _describes(survey: Survey, columns: list[int], tag: int) -> bool:
    """Whether the columns only say more about each tag, as its number does."""
    tags = survey.sample.codes(tag)
    own = combined(np.zeros_like(tags), *map(survey.sample.codes, columns))
    return bool(combined(tags, own).max() == tags.max() == own.max())


def _check_fields_are_shared(series: set[tuple[str, ...]], tags: list[str], key: str) -> None:
    fields: defaultdict[str, set[str]] = defaultdict(set)
    for name, *cells in series if key in tags else ():
        fields[cells[tags.index(key)]].add(name)
    if fields and not set.intersection(*fields.values()):
        names = listed(sorted(set.union(*fields.values()))[:20])
        raise ValueError(f"the sensors share no field: choose among {names} with --channels")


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
    last = -inf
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
        return first.line, [*first.time_cells, key, *cells]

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
