"""Where a delimited table's header and rows stand among titles, units and footers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.grid import distinct, fold, tidy
from streamhmm.formats.tables.names import (
    SHORT_TIME,
    STEP,
    TIME,
    TIME_WORD,
    UNIT,
    is_like,
    seconds_in,
)
from streamhmm.formats.tables.numbers import is_missing, roughly
from streamhmm.formats.tables.survey import TIMES, VALUES, Kind, kind_of
from streamhmm.model.units import is_unit

Row = list[str]

_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,3}[°%/µ²³]\S{0,4}|[mk]?[AVWsm]|[CFK]|-|k?Wh|[hk]?Pa|ppm|units?"
)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|mean|average|avg|min|max|count)\b\W*", re.I)


@dataclass(frozen=True)
class Outline:
    header: Row | None
    names: list[str]
    first_line: int  # of the data
    width: int  # the cells that a row needs
    value_columns: frozenset[int]  # those that hold numbers or times
    units: Sequence[str] = ()
    step: float = 0.0  # the seconds from row to row, if only the header gives them

    def is_footer(self, row: Row) -> bool:
        """Whether a row at the very end is a total or a remark."""
        kinds = list(map(kind_of, row))
        first = next((index for index, kind in enumerate(kinds) if kind != Kind.MISSING), 0)
        if not self.value_columns or kinds[first] != Kind.TEXT:
            return False
        if len(row) < self.width:
            return first in self.value_columns or VALUES.isdisjoint(kinds)
        if _TOTAL.fullmatch(row[first].strip()):
            return TIMES.isdisjoint(kinds)
        return first in self.value_columns and VALUES.isdisjoint(kinds)


def find_outline(
    rows: dict[int, Row], expected: Expected, separator: str, may_be_words: bool
) -> Outline | None:
    """The outline that the first rows show, by line, or None while no row of data is among them.

    Unless the table `may_be_words` throughout, rows with no number or time are titles.
    """
    kinds = {line: list(map(kind_of, row)) for line, row in rows.items()}
    lines = [line for line, row in rows.items() if not is_comment(row)]
    full = [line for line in lines if len(rows[line]) == len(rows[lines[-1]])]
    while full and VALUES.isdisjoint(kinds[full[0]]) and "" in rows[full[0]]:
        del full[0]  # a title, padded to the table's width
    if full and _has_names_like_values([rows[line] for line in full], expected):
        kinds[full[0]] = [Kind.TEXT if kind in VALUES else kind for kind in kinds[full[0]]]
    values = _value_columns([kinds[line] for line in lines[len(lines) // 2 :]])
    if may_be_words and lines and not values:
        data = lines if _is_symbols([rows[line] for line in lines], expected) else lines[1:]
    else:
        data = [line for line in lines if _is_data(rows[line], kinds[line], values)]
    if len(data) > 1 and _numbers_columns(rows[data[0]], rows[data[1]]):
        del data[0]
    if not data:
        return None
    if (
        not (may_be_words or data[1:])
        and kinds[data[0]][0] == Kind.TEXT
        and _step([*rows.values()])
    ):
        return None  # a stream has come as far as the figure under Increment
    data = _below_details(data, rows, kinds, values, expected)
    above = [line for line in rows if line < data[0] and Kind.TEXT in kinds[line]]
    widths = Counter(len(rows[line]) for line in data)
    width = max(widths, key=lambda cells: (widths[cells], cells))
    used = sorted(_used_width(rows[line]) for line in data)[len(data) // 2]

    # R writes no name over its row numbers, and a space in a time makes two cells of it.
    firsts = [rows[line][0] for line in data]
    numbered = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
    least = used - (numbered or kinds[data[0]][:2] == [Kind.DATE, Kind.CLOCK])
    headers = [line for line in above if len(rows[line]) >= least and TIMES.isdisjoint(kinds[line])]
    short = not headers and above and len(rows[above[-1]]) > 1
    if short and set(kinds[above[-1]]) == {Kind.TEXT}:
        headers = above[-1:]
        if _may_be_split([rows[line] for line in data], separator):
            raise ValueError(
                f"line {above[-1]} names {len(rows[above[-1]])} columns, but the rows have {used} "
                "cells: put quotes around cells that hold the separator, "
                "or give it with --separator"
            )
    if not headers:
        timed = (n for n in above if len(rows[n]) == width and kinds[n][0] in TIMES)
        return Outline(None, distinct([""] * width), next(timed, data[0]), width, values)

    # Names come after any block of details, whose last line has figures or stands alone.
    named = [line for line in headers if _is_names(rows[line], kinds[line])]
    ends = (
        n
        for n in above
        if named
        and n < named[-1]
        and (n not in headers or set(kinds[n]) & VALUES or _used_width(rows[n]) < least)
    )
    block = max(ends, default=0)
    scores = {line: _header_score(rows[line], expected.names) for line in headers}
    top = max(headers, key=lambda line: (scores[line][0], line > block, scores[line], line))
    header = rows[top]
    names = [re.sub(r"^#\s*(?=\w)", "", header[0]), *header[1:]]
    if len(names) < used:
        unnamed_time = kinds[data[0]][0] in TIMES and not is_like(names[0], TIME)
        names = [""] * (len(names) >= least or unnamed_time) + names
        names += names[-1:] * (used - len(names))  # as Temperatures stands over two columns
    below = (line for line in lines if line > top)
    first = next(n for n in below if n == data[0] or not _is_units(rows[n], kinds[n], values))
    about = [rows[n] for n in rows if top < n < first or (n < top and is_like(rows[n][0], UNIT))]
    own = [names[index] for index in values if index < len(names)]
    has_time = any(is_like(name, words) for name in own for words in (SHORT_TIME, TIME_WORD))
    step = 0.0 if has_time or TIMES & set(kinds[data[0]]) else _step([rows[n] for n in above])
    width, units = min(width, len(names)), _units(about, len(names))
    return Outline(header, distinct(names), first, width, values, units, step)


def _has_names_like_values(rows: list[Row], expected: Expected) -> bool:
    """Whether the first row is a header such as `on,power`, or may be until another has come."""
    row, *below = rows
    kinds = list(map(kind_of, row))
    words = [cell for cell, kind in zip(row, kinds, strict=True) if kind != Kind.NUMBER]
    named = any(_header_score(words, expected.names)[:2])
    if VALUES.intersection(kinds) != {Kind.SWITCH}:
        return named and not below
    if named or not below:
        return named or not 0 < len(expected.words) <= kinds.count(Kind.SWITCH)
    at = kinds.index(Kind.SWITCH)
    pair = ("on", "off") if fold(row[at]) in ("on", "off") else ("true", "false")
    return not any(fold(other[at]) in pair for other in below)


def _step(rows: list[Row]) -> float:
    """The time beside a name such as Delta_X, or under it."""
    for row, below in zip(rows, [*rows[1:], []], strict=False):
        for at in (at for at, cell in enumerate(row) if is_like(cell, STEP)):
            for cells in filter(None, (row[at + 1 : at + 3], below[at : at + 1])):
                if 0 < (step := roughly(cells[0])) < 1e9:
                    words = re.sub(r"[-+.,\d]+(e[-+]?\d+)?", " ", " ".join(cells), flags=re.I)
                    return step * seconds_in(f"{row[at]} {words}")
    return 0.0


def _below_details(
    data: list[int],
    rows: dict[int, Row],
    kinds: dict[int, list[Kind]],
    values: frozenset[int],
    expected: Expected,
) -> list[int]:
    """The lines of data, less those of figures in a block above a header."""
    middle, usual = data[len(data) // 2], set(data)
    earlier = {cell for line, row in rows.items() if line < data[0] for cell in row} - {""}
    for line in reversed([n for n in rows if data[0] < n < middle and n not in usual]):
        row, above = rows[line], [n for n in data if n < line]
        if len(row) < max(2, _used_width(rows[middle])) or not _is_names(row, kinds[line]):
            continue
        if is_comment(row) or 2 * len(earlier.intersection(row)) >= len(row):
            continue  # files were joined
        if all(kinds[line][index] == Kind.TEXT for index in values if index < len(row)):
            unlike = all(kinds[n] != kinds[middle] for n in above)
            if unlike or any(_header_score(row, expected.names)[:2]) or line - 1 not in usual:
                return data[len(above) :]
    return data


def _is_names(row: Row, kinds: list[Kind]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    words = {cell for cell in cells if not (_UNIT.fullmatch(cell) and len(cell) > 1)}
    return VALUES.isdisjoint(kinds) and 2 * len(words) > len(row)


def _may_be_split(rows: list[Row], separator: str) -> bool:
    """Whether the separator may have cut a cell in two, as it does 1,5 and 1,200.5."""
    kinds = {kind_of(cell) for row in rows[:20] for cell in row}
    if separator != ",":
        return separator == " " and Kind.TEXT in kinds
    lines = [",".join(row) for row in rows]
    cut = re.compile(r"(^|,)-?\d+,\d+(,|$)|(^|,)-?\d{1,3},\d{3}\.")
    return Kind.TEXT in kinds or 2 * sum(map(bool, map(cut.search, lines))) > len(lines)


def _units(rows: list[Row], width: int) -> list[str]:
    """Those of the row about the columns that has the most. Min under Avg is no unit."""
    found = [[cell.strip(" []()") for cell in row] for row in rows if len(row) <= width + 1]
    known = [[cell if is_unit(cell) and cell != "Min" else "" for cell in row] for row in found]
    return max(known, key=lambda row: sum(map(bool, row)), default=[])


def is_comment(row: Row) -> bool:
    return row[0].startswith("#") and not row[0][1:2].isdigit() and not is_missing(row[0])


def _value_columns(body: list[list[Kind]]) -> frozenset[int]:
    balance: Counter[int] = Counter()
    for kinds in body:
        if not VALUES.isdisjoint(kinds):
            for index, kind in enumerate(kinds):
                balance[index] += (kind in VALUES) - (kind == Kind.TEXT)
    return frozenset(+balance)


def _is_data(row: Row, kinds: list[Kind], values: frozenset[int]) -> bool:
    own = [kind for index, kind in enumerate(kinds) if index in values]
    if set(kinds) == {Kind.MISSING}:
        return "-" not in row  # which is how a row of units says "none"
    return Kind.TEXT not in own and 2 * len(own) > len(values) and not VALUES.isdisjoint(own)


def _is_symbols(rows: list[Row], expected: Expected) -> bool:
    """Whether the first of some rows of words is a reading, and not their header."""
    first = set(rows[0])
    known = rows[0] in rows[1:] or any(first & words for words in expected.words)
    return known and first.isdisjoint(expected.names)


def _numbers_columns(row: Row, below: Row) -> bool:
    """Whether a row is the 0,1,2 that pandas writes over columns that have no names."""
    cells = row[1:] if row[0] == "" else row
    counts = len(row) > 1 and cells == list(map(str, range(len(cells))))
    return counts and (row[0] == "" or all("." in cell for cell in below))


def _is_units(row: Row, kinds: list[Kind], values: frozenset[int]) -> bool:
    """Whether a row under the header says more about the columns, rather than being bad data."""
    words = [row[i] for i in values if i < len(row) and (kinds[i] == Kind.TEXT or row[i] == "-")]
    if not words or any(kinds[i] in VALUES for i in values if i < len(row)):
        return False
    return len(row) > max(1, *values) or all(_UNIT.fullmatch(word.strip()) for word in words)


def _used_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=1)


def _header_score(row: Row, wanted: Sequence[str]) -> tuple[int, ...]:
    names = {tidy(cell) for cell in row} - {""}
    known = len({fold(name) for name in names} & {fold(name) for name in wanted})
    words = [name for name in names if kind_of(name) == Kind.TEXT and not _UNIT.fullmatch(name)]
    words = [name for name in words if len(name) < 3 or not is_unit(name)]
    return known, any(is_like(name, TIME) for name in names), len(words), len(names)
