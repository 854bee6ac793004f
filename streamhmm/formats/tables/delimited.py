"""CSV and its relatives, as a grid."""

import csv
import re
from collections.abc import Iterator

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.grid import Block, Grid, tidy
from streamhmm.formats.tables.header import Layout, Row, find_layout, is_comment
from streamhmm.formats.tables.survey import TIMES, VALUES, Kind, kind_of
from streamhmm.formats.tables.text import Lines, Text

_ONE_COLUMN = "\x1f"  # a separator that no table has
_HEAD_LINES = 1000
_FOOTER_LINES = 30
_LINES_IN_A_CELL = 20


def delimited_grid(text: Text, separator: str | None, expected: Expected) -> Grid | None:
    """The grid that the text's head shows, or None while that holds no row of data."""
    head = text.head[:_HEAD_LINES]
    separator = separator or _find_separator(head)
    rows = {line: row for line, row in _split(Lines(1, head, []), separator) if _is_row(row)}
    layout = find_layout(rows, expected, may_be_words=any(expected.words) or not text.live)
    if layout is None:
        return None
    # Where files were joined, the lines above the data come again.
    preamble = [row for line, row in rows.items() if line < layout.first_line]
    notes: list[str] = []

    def is_data(row: Row) -> bool:
        return _is_row(row) and row not in preamble and not is_comment(row)

    def blocks() -> Iterator[Block]:
        held: list[tuple[int, Row]] = []
        for lines in text:
            held += [
                (line, row)
                for line, row in _split(lines, separator)
                if line >= layout.first_line and ((row and row[0][:1].isdigit()) or is_data(row))
            ]
            ready = len(held) if text.live else max(0, len(held) - _FOOTER_LINES)
            yield _block(held[:ready], layout, lines.bad)
            del held[:ready]
        while held and layout.is_footer(held[-1][1]):
            notes[:] = [f"the footer from line {held.pop()[0]} is left out"]
        yield _block(held, layout, [])

    return Grid(layout.names, blocks, named=layout.header is not None, notes=notes)


def _find_separator(head: list[str]) -> str:
    unquoted = re.sub(r'"[^"]*"', _stand_in, "\n".join(head).replace("\0", ""))
    lines = [line.strip(" ") for line in unquoted.split("\n") if line.strip()]
    last = lines[len(lines) // 2 :][-50:]
    common = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in last) >= len(last) > 0]
    if len(common) > 1:
        from clevercsv import Detector

        sample = "\n".join(line[:2000] for line in lines[-len(last) - 1 :])
        dialect = Detector().detect(sample, delimiters=common)
        return str((dialect and dialect.delimiter) or common[-1])
    if common == [","]:
        # Under a header of one name, 1,5 is one number.
        words = [line for line in lines if kind_of(line) not in (Kind.NUMBER, Kind.MISSING)]
        if words and words == lines[: len(words)] and not any("," in line for line in words):
            return _ONE_COLUMN
    if common:
        return common[0]
    # Titles and times have spaces too, but not two values.
    spaced = [
        line
        for line in last
        if sum(kind_of(cell) in VALUES for cell in line.split()[:100]) > 1
        and kind_of(line) not in TIMES
    ]
    return " " if 2 * len(spaced) > len(last) else _ONE_COLUMN


def _stand_in(quoted: re.Match[str]) -> str:
    return "0" if kind_of(quoted[0][1:-1]) in VALUES else "text"


def _split(lines: Lines, separator: str) -> Iterator[tuple[int, Row]]:
    """Each row with its line. A stray quote spoils no line but its own."""
    texts = [text.strip(" ") for text in lines.texts]

    def parse(texts: list[str], strict: bool = True) -> list[Row]:
        try:
            return list(
                csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
            )
        except csv.Error:
            return []

    if len(rows := parse(texts)) == len(texts):
        yield from enumerate(rows, lines.first)
        return
    start = 0
    while start < len(texts):
        span = [texts[start]]
        if span[0].count('"') % 2 and not parse(span):
            following = texts[start + 1 : start + _LINES_IN_A_CELL]
            closing = next((n for n, text in enumerate(following, 1) if text.count('"') % 2), 0)
            if parse(joined := [text + "\n" for text in span + following[:closing]]):
                span = joined
        yield lines.first + start, (parse(span, strict=False) or [span])[0]
        start += len(span)


def _is_row(row: Row) -> bool:
    """Whether a line is more than spaces and separators. A lone "" is a missing value."""
    return row == [""] or bool("".join(row).strip())


def _block(rows: list[tuple[int, Row]], layout: Layout, bad: list[BadRow]) -> Block:
    width = len(layout.names)
    names = set(layout.header or ()) - {""}
    lines, fitted, bad = [], [], list(bad)
    for line, row in rows:
        if not names.isdisjoint(row) and _is_other_header(row, layout):
            raise ValueError(f"line {line} starts a table with other columns: split the file there")
        if len(row) != width:
            if len(row) < layout.width or "".join(row[width:]).strip():
                bad.append(BadRow(line, f"the row has {len(row)} cells, not {width}"))
                continue
            row = (row + [""] * width)[:width]
        lines.append(line)
        fitted.append(row)
    return Block(lines, fitted, bad)


def _is_other_header(row: Row, layout: Layout) -> bool:
    known = sum(tidy(cell) in layout.names for cell in row)
    return known >= max(2, len(row) / 2) and VALUES.isdisjoint(map(kind_of, row))
