"""Where a delimited table's header and rows stand among titles, units and footers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.grid import fold, tidy
from streamhmm.formats.tables.numbers import is_missing
from streamhmm.formats.tables.roles import TIME_NAME
from streamhmm.formats.tables.survey import TIMES, VALUES, Kind, kind_of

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


def find_outline(rows: dict[int, Row], expected: Expected, may_be_words: bool) -> Outline | None:
    """The outline that the first rows show, by line, or None while no row of data is among them.

    Unless the table `may_be_words` throughout, rows with no number or time are titles.
    """
    kinds = {line: list(map(kind_of, row)) for line, row in rows.items()}
    lines = [line for line, row in rows.items() if not is_comment(row)]
    values = _value_columns([kinds[line] for line in lines[len(lines) // 2 :]])
    if may_be_words and lines and not values:
        data = lines if _is_symbols([rows[line] for line in lines], expected) else lines[1:]
    else:
        data = [line for line in lines if _is_data(rows[line], kinds[line], values)]
    if len(data) > 1 and _numbers_columns(rows[data[0]], rows[data[1]]):
        del data[0]
    if not data:
        return None
    above = [line for line in rows if line < data[0] and Kind.TEXT in kinds[line]]
    widths = Counter(len(rows[line]) for line in data)
    width = max(widths, key=lambda cells: (widths[cells], cells))
    used = sorted(_used_width(rows[line]) for line in data)[len(data) // 2]

    # R writes no name over its row numbers, and a space in a time makes two cells of it.
    firsts = [rows[line][0] for line in data]
    numbered = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
    least = used - (numbered or kinds[data[0]][:2] == [Kind.DATE, Kind.CLOCK])
    headers = [line for line in above if len(rows[line]) >= least and TIMES.isdisjoint(kinds[line])]
    if not headers:
        if above and len(row := rows[above[-1]]) > 1 and set(kinds[above[-1]]) == {Kind.TEXT}:
            raise ValueError(
                f"line {above[-1]} names {len(row)} columns, but the rows have {used} cells: "
                "put quotes around cells that hold the separator, or give it with --separator"
            )
        timed = (n for n in above if len(rows[n]) == width and kinds[n][0] in TIMES)
        return Outline(None, _distinct([""] * width), next(timed, data[0]), width, values)

    top = max(headers, key=lambda line: (_header_score(rows[line], expected.names), line))
    header = rows[top]
    names = [""] * (len(header) < used) + [re.sub(r"^#\s*(?=\w)", "", header[0]), *header[1:]]
    below = (line for line in lines if line > top)
    first = next(n for n in below if n == data[0] or not _is_units(rows[n], kinds[n], values))
    return Outline(header, _distinct(names), first, min(width, len(names)), values)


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
    if not words or not VALUES.isdisjoint(kinds):
        return False
    return len(row) > max(1, *values) or all(_UNIT.fullmatch(word.strip()) for word in words)


def _used_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=1)


def _header_score(row: Row, wanted: Sequence[str]) -> tuple[int, ...]:
    names = {tidy(cell) for cell in row} - {""}
    known = len({fold(name) for name in names} & {fold(name) for name in wanted})
    words = [name for name in names if kind_of(name) == Kind.TEXT and not _UNIT.fullmatch(name)]
    return known, any(map(TIME_NAME.fullmatch, names)), len(words), len(names)


def _distinct(cells: Row) -> list[str]:
    """Names for all columns: the position stands in for an empty one, and follows a repeat."""
    names: dict[str, None] = {}
    for position, name in enumerate(map(tidy, cells), 1):
        name = name or str(position)
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)
