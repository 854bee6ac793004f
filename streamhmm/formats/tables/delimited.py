"""CSV and its relatives, as a grid."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.cells import CellColumn, cut_plain
from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.grid import Grid, Piece, distinct, tidy
from streamhmm.formats.tables.header import Outline, Row, find_outline, is_comment
from streamhmm.formats.tables.survey import TIMES, VALUES, Kind, kind_of
from streamhmm.formats.tables.text import Lines, Text
from streamhmm.kernels.cells.cutting import LONGEST_PLAIN_LINE
from streamhmm.kernels.cells.digits import OTHER

_ONE_COLUMN = "\x1f"  # a separator that no table has
_HEAD_LINES = 1000
_FOOTER_LINES = 30
_LINES_IN_A_CELL = 20


def delimited_grid(text: Text, separator: str | None, expected: Expected) -> Grid | None:
    """The grid that the text's head shows, or None while that holds no row of data."""
    head = text.head[:_HEAD_LINES]
    separator = separator or _find_separator(head)
    rows = {line: row for line, row in _split(1, head, separator) if _is_row(row)}
    outline = find_outline(rows, expected, separator, any(expected.words) or not text.live)
    if outline is None:
        return None
    # Where files were joined, the lines above the data come again.
    preamble = [row for line, row in rows.items() if line < outline.first_line]
    # A logger's details have other figures each time, under the same words.
    details = {row[0] for row in preamble if kind_of(row[0]) == Kind.TEXT}
    details = details if 0 in outline.value_columns and len(preamble) > 2 else set()
    details -= set((outline.header or [])[:1])
    notes: list[str] = []

    def is_data(row: Row) -> bool:
        if row and row[0][:1].isdigit():
            return True
        return (
            _is_row(row) and row not in preamble and row[0] not in details and not is_comment(row)
        )

    def pieces() -> Iterator[Piece]:
        held: list[tuple[int, Row]] = []
        for lines in text:
            lines = lines.from_line(outline.first_line)
            if plain := _plain_piece(lines, separator, outline, preamble, is_data):
                if held:
                    yield _piece(held, outline, [])
                    held.clear()
                yield plain
                continue
            held += [row for row in _split(lines.first, lines.texts, separator) if is_data(row[1])]
            ready = len(held) if text.live else max(0, len(held) - _FOOTER_LINES)
            yield _piece(held[:ready], outline, lines.bad)
            del held[:ready]
        while held and outline.is_footer(held[-1][1]):
            notes[:] = [f"the footer from line {held.pop()[0]} is left out"]
        yield _piece(held, outline, [])

    def timed_pieces() -> Iterator[Piece]:
        end = 0
        for piece in pieces():
            rows = range(end, end := end + len(piece.lines))
            times = CellColumn.of([f"{row * outline.step:.12f}" for row in rows])
            yield piece._replace(columns=[*piece.columns, times])

    grid = Grid(outline.names, pieces, outline.header is not None, units=outline.units, notes=notes)
    if outline.step:
        return replace(grid, names=distinct([*grid.names, "elapsed (s)"]), pieces=timed_pieces)
    return grid


def _plain_piece(
    lines: Lines,
    separator: str,
    outline: Outline,
    preamble: list[Row],
    is_data: Callable[[Row], bool],
) -> Piece | None:
    """The lines cut all at once, unless some row needs more care, or may be part of a footer."""
    cut = cut_plain(lines.content, separator, len(outline.names), outline.width)
    if cut is None:
        return None
    positions, columns = cut
    piece = Piece(positions + lines.first, columns, lines.bad)
    # A row is surely data if it has a value, and starts like no comment and no line above the data.
    doubtful = ~columns[0].start_with_digits()
    if doubtful.any():
        values = [columns[i] for i in outline.value_columns if i < len(columns)]
        for column in values:
            doubtful &= ~(column.start_with_digits() | (column.decimals[1] != OTHER))
        above = [row for row in preamble if len(row) >= outline.width]
        for first, *others in [["#"], *(row[:2] for row in above)]:
            second = columns[1].start_with(others[0].encode()) if others and columns[1:] else True
            doubtful |= columns[0].start_with(first.encode()) & second
    last = lines.content[-LONGEST_PLAIN_LINE:].rstrip(b" \n").rpartition(b"\n")[2]
    [(_, row)] = _split(0, [last.decode(errors="replace")], separator)
    if not is_data(row) or outline.is_footer(row):
        return None
    if not doubtful.any():
        return piece
    texts = lines.texts
    rows = [row for _, row in _split(0, [texts[n] for n in positions[doubtful]], separator)]
    names = set(outline.header or ()) - {""}
    if any(is_data(r) and not names.isdisjoint(r) and _is_other_header(r, outline) for r in rows):
        return None
    doubtful[doubtful] = [not is_data(row) for row in rows]
    return piece.take(np.flatnonzero(~doubtful))


def _find_separator(head: list[str]) -> str:
    unquoted = re.sub(r'"[^"]*"', _stand_in, "\n".join(head).replace("\0", ""))
    lines = [line.strip(" ") for line in unquoted.split("\n") if line.strip()]
    last = lines[len(lines) // 2 :][-50:]
    common = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in last) >= len(last) > 0]
    steady = [mark for mark in common if len({line.count(mark) for line in lines}) == 1]
    if len(common) > 1 == len(steady):
        return steady[0]
    if len(common) > 1:
        from clevercsv import Detector

        sample = "\n".join(line[:2000] for line in lines[-len(last) - 1 :])
        dialect = Detector().detect(sample, delimiters=common)
        return str((dialect and dialect.delimiter) or common[-1])
    if common == [","] and "," not in lines[0]:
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


def _split(first: int, texts: list[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Each row with its line. A stray quote spoils no line but its own."""
    texts = [text.strip(" ") for text in texts]

    def parse(texts: list[str], strict: bool = True) -> list[Row]:
        try:
            return list(
                csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
            )
        except csv.Error:
            return []

    if len(rows := parse(texts)) == len(texts):
        yield from enumerate(rows, first)
        return
    start = 0
    while start < len(texts):
        span = [texts[start]]
        if span[0].count('"') % 2 and not parse(span):
            following = texts[start + 1 : start + _LINES_IN_A_CELL]
            closing = next((n for n, text in enumerate(following, 1) if text.count('"') % 2), 0)
            if parse(joined := [text + "\n" for text in span + following[:closing]]):
                span = joined
        yield first + start, (parse(span, strict=False) or [span])[0]
        start += len(span)


def _is_row(row: Row) -> bool:
    """Whether a line is more than spaces and separators. A lone "" is a missing value."""
    return row == [""] or bool("".join(row).strip())


def _piece(rows: list[tuple[int, Row]], outline: Outline, bad: list[BadRow]) -> Piece:
    width = len(outline.names)
    names = set(outline.header or ()) - {""}
    lines, fitted, bad = [], [], list(bad)
    for line, row in rows:
        if not names.isdisjoint(row) and _is_other_header(row, outline):
            raise ValueError(f"line {line} starts a table with other columns: split the file there")
        if len(row) != width:
            if len(row) < outline.width or "".join(row[width:]).strip():
                bad.append(BadRow(line, f"the row has {len(row)} cells, not {width}"))
                continue
            row = (row + [""] * width)[:width]
        lines.append(line)
        fitted.append(row)
    return Piece.of_rows(lines, fitted, width, bad)


def _is_other_header(row: Row, outline: Outline) -> bool:
    known = sum(tidy(cell) in outline.names for cell in row)
    return known >= max(2, len(row) / 2) and VALUES.isdisjoint(map(kind_of, row))
