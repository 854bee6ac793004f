"""Which columns are the time, the key, the labels and the channels."""

import math
import re
from functools import cache
from typing import NamedTuple

from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.grid import Grid, fold, listed
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.survey import Column, Kind

_TIME_UNITS = {
    1e-9: "ns nsec nanos nanoseconds",
    1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec micros microseconds",
    1e-3: "ms msec millis milliseconds",
    1.0: "s sec secs seconds",
    60.0: "min mins minutes",
    3600.0: "h hr hrs hours",
    86_400.0: "days",
}
SECONDS_IN = {unit: seconds for seconds, units in _TIME_UNITS.items() for unit in units.split()}
TIME_NAME = re.compile(
    r"_?(date[ _/]?time|(unix[ _]?|elapsed[ _]?)?time([ _]?stamp)?|date|epoch|zeit|datum"
    rf"|created_at|last_changed)([ _]?({'|'.join(SECONDS_IN)}|utc)| ?[\[(].*[\])]|,.*)?",
    re.IGNORECASE,
)
# These name other things too, so the numbers must also run one way.
_LOOSE_TIME_NAME = re.compile(r"(t|ts|[Ss]econds|[Ee]lapsed|millis)(_m?s| ?[\[(]m?s[\])])?")
_SENSOR = "sensor|device|machine|station|entity|asset|node|host"
_KEY_NAME = re.compile(rf"key|({_SENSOR})[ _]?(id|name)", re.IGNORECASE)
_TEXT_KEY_NAME = re.compile(rf"{_SENSOR}|id|_field", re.IGNORECASE)
_KEY_SAMPLE = 20_000  # rows
_COUNTER_NAME = re.compile(
    r"#|no\.?|nr\.?|id|index|row|record|seq|entry_id|unnamed: 0|__index_level_0__"
    r"|year|month|day|hour|minute",
    re.IGNORECASE,
)


class Roles(NamedTuple):
    """Positions of columns, from 0."""

    time: list[int]  # none, one, or a date and a time of day
    key: int | None
    labels: int | None
    channels: list[int]
    symbols: dict[int, frozenset[str]]  # the channels that hold words, with those known

    def describe(self, columns: list[Column], about_time: str) -> list[str]:
        def names(*indexes: int | None) -> str:
            return listed(columns[index].name for index in indexes if index is not None)

        used = {*self.time, self.key, self.labels, *self.channels}
        facts = {
            "time": (names(*self.time) or "none") + f" ({about_time})" * bool(about_time),
            "key": names(self.key) or "none",
            "channels": names(*self.channels),
            "labels": names(self.labels),
            "not used": names(*(i for i, c in enumerate(columns) if c.filled and i not in used)),
        }
        return [f"{role}: {text}" for role, text in facts.items() if text]


def assign_roles(
    grid: Grid, columns: list[Column], options: TableOptions, expected: Expected
) -> Roles:
    """Take what the options and the model name, and find the rest among the other columns."""
    labels = None if options.labels is None else grid.index(options.labels, "--labels")
    key = None if options.key in (None, "none") else grid.index(options.key or "", "--key")
    time = [] if options.time in (None, "none") else _named_time(grid, options.time or "")
    channels = _named_channels(grid, expected) if grid.named or options.channels else []

    def free() -> dict[int, Column]:
        taken = {labels, key, *time, *channels}
        return {index: column for index, column in enumerate(columns) if index not in taken}

    if options.time is None:
        time = _find_time(free(), grid)
    if options.key is None:
        key = _find_key(free(), time, grid)
    if not channels:
        channels = _find_channels(free(), grid)
    count = len(expected.words) or len(channels)
    if len(channels) != count:  # with no header, the model's names may be positions
        channels = _named_channels(grid, expected) or channels
    if len(channels) != count:
        raise ValueError(
            f"the model has {count} channel{'s' * (count != 1)}, but the table gives "
            f"{len(channels)} ({listed(grid.names[i] for i in channels)}): choose with --channels"
        )
    if expected.words:
        symbols = {i: words for i, words in zip(channels, expected.words, strict=True) if words}
    else:
        symbols = {i: frozenset() for i in channels if columns[i].kind == Kind.TEXT}
    return Roles(time, key, labels, channels, symbols)


def _named_time(grid: Grid, name: str) -> list[int]:
    names = [name] if grid.find(name) is not None else name.split(",", 1)
    return [grid.index(name.strip(), "--time") for name in names]


def _named_channels(grid: Grid, expected: Expected) -> list[int]:
    channels = [grid.index(name, "--channels") for name in expected.names]
    if len(set(channels)) < len(channels):
        raise ValueError(f"the channels name a column twice: {listed(expected.names)}")
    return channels


def _find_time(columns: dict[int, Column], grid: Grid) -> list[int]:
    def best(kind: Kind) -> list[int]:
        found = [index for index, column in columns.items() if column.kind == kind]
        return sorted(found, key=lambda index: not TIME_NAME.fullmatch(columns[index].name))[:1]

    def counts_time(index: int, column: Column) -> bool:
        if column.kind != Kind.NUMBER:
            return grid.sparse and column.name == "time" and column.kind == Kind.MISSING
        epoch = any(1e9 <= column.low / 1000**n <= column.high / 1000**n < 4e9 for n in range(4))
        likely = _LOOSE_TIME_NAME.fullmatch(column.name) or (epoch and index == 0)
        return bool(TIME_NAME.fullmatch(column.name) or (likely and column.runs_one_way))

    counted = [index for index, column in columns.items() if counts_time(index, column)][:1]
    date, clock = best(Kind.DATE), best(Kind.CLOCK)
    written = best(Kind.MOMENT) or (date + clock if date and clock else [])
    if counted and TIME_NAME.fullmatch(grid.names[counted[0]]) and not clock:
        # A number that is called the time comes before a date that is called something else.
        written = [index for index in written if TIME_NAME.fullmatch(grid.names[index])]
    found = written or clock or counted or date
    for column in columns.values():
        if not found and column.kind == Kind.TEXT and TIME_NAME.fullmatch(column.name):
            raise ValueError(
                f"the column {column.name!r} holds no times that can be read: write them "
                "like 2026-03-04 11:00:00, or take the rows as they are with --time none"
            )
    return found


def _find_key(columns: dict[int, Column], time: list[int], grid: Grid) -> int | None:
    texts = [index for index, column in columns.items() if column.kind == Kind.TEXT]
    named = [index for index, column in columns.items() if _KEY_NAME.fullmatch(column.name)]
    named.sort(key=lambda index: fold(grid.names[index]) != "key")
    # A stream of JSON has an empty column `key`, in case that field comes later.
    if filled := [index for index in named if columns[index].filled]:
        return filled[0]
    for index, column in columns.items():
        # A number called `sensor` is more often the reading, and one that can be 0 a switch.
        numbered = column.kind == Kind.NUMBER and column.whole and 1 <= column.low < math.inf
        if re.fullmatch(_SENSOR, name := fold(column.name)) and (
            (named and index in texts) or (numbered and name != "sensor" and len(grid.names) > 2)
        ):
            return index
    if named:
        return named[0]
    wholes = [i for i, column in columns.items() if column.kind == Kind.NUMBER and column.whole]
    if not texts + wholes:
        return None
    pieces, count = [], 0
    for piece in grid.pieces():
        pieces.append(piece)
        if (count := count + len(piece.lines)) >= _KEY_SAMPLE:
            break

    @cache
    def sample(index: int) -> list[str]:
        return [cell for piece in pieces for cell in piece.columns[index].texts()][:_KEY_SAMPLE]

    count = min(count, _KEY_SAMPLE)
    for index in texts:
        if _TEXT_KEY_NAME.fullmatch(grid.names[index]) and (
            len(set(sample(index))) < count or count < 10
        ):
            return index
    # Else the column that tells apart the rows that share a time.
    times = list(zip(*map(sample, time), strict=True))
    sharing = count / max(1, len(set(times)))
    if time and sharing > 1.3:
        for index in texts + wholes:
            keys = sample(index)
            few = len(set(keys)) <= min(count / 2, count if index in texts else sharing + 1)
            if few and len(set(zip(times, keys, strict=True))) > 0.98 * count:
                return index
    return None


def _find_channels(columns: dict[int, Column], grid: Grid) -> list[int]:
    numbers = [index for index, column in columns.items() if column.kind == Kind.NUMBER]
    texts = [index for index, column in columns.items() if column.kind == Kind.TEXT]
    # pandas and R leave the column of row numbers without a name.
    unnamed = 0 if grid.named and grid.names[0] == "1" else None
    numbers = [i for i in numbers if i != unnamed and not _COUNTER_NAME.fullmatch(grid.names[i])]
    measured = [index for index in numbers if not columns[index].counts_rows]
    channels = measured or (texts if len(texts) == 1 else numbers)
    if not channels:
        raise ValueError(
            f"no column holds readings: the columns are {listed(grid.names)}; "
            "choose with --channels"
        )
    return channels
