"""Columns that say something about a value in their row: its quality, its unit or its type."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.messages.fields import BAD_QUALITY
from streamhmm.formats.tables import names
from streamhmm.formats.tables.cells import CellColumn
from streamhmm.formats.tables.grid import Grid, Piece, fold
from streamhmm.formats.tables.names import is_like, spaced
from streamhmm.formats.tables.numbers import is_missing
from streamhmm.formats.tables.survey import Kind, kind_of
from streamhmm.model.units import is_unit

_GOOD = re.compile(r"good|192\b|0x0*c0$")
_FLOATS = re.compile(r"value|.*(float|double|real).*")
_OPC_GOOD = range(128, 224)
_RUNTIME = "$RT_"  # starts WinCC's notes of its own stops, which stand where a tag would


def with_marks_applied(grid: Grid, asked: Collection[int | None]) -> Grid:
    """A value of bad quality is missing, and one with a column of units carries its unit.

    A tag's value may stand in a column for its type, and those are made one.
    Columns that were `asked` for, as channels or otherwise, are no marks.
    """
    values, tags = grid.like(names.VALUE), grid.like(names.TAG)
    typed = []
    if tags and values[1:]:
        values.sort(key=lambda i: (i not in asked, not _FLOATS.fullmatch(spaced(grid.names[i]))))
        if values[1] not in asked:
            values, typed = values[:1], values[1:]
    stems = {spaced(name).removesuffix(" value"): i for i, name in enumerate(grid.names)}
    qualities, units = {}, {}
    for index, name in enumerate(grid.names):
        if index in asked:
            continue
        if not grid.named:  # tag, time, value, quality
            if index == len(grid.names) - 1 == 3 and _has_tags(grid) and _has_codes(grid, index):
                qualities[index] = index - 1
        elif found := names.QUALITY.fullmatch(spaced(name)):
            owner = stems.get(found[1]) if found[1] else values[0] if len(values) == 1 else None
            if owner is not None and (tags or "valid" in found[2] or _has_codes(grid, index)):
                qualities[index] = owner
        elif is_like(name, names.UNIT) and (values or index):
            texts = _first_cells(grid, index)
            if any(map(is_unit, texts)) and not any(len(t) == 1 and not is_unit(t) for t in texts):
                units[index] = values[0] if values else index - 1
    if not (qualities or units or (tags and values)):
        return grid

    def pieces() -> Iterator[Piece]:
        seen = {index: Counter[str]() for index in qualities}
        for piece in grid.pieces():
            if tags:
                texts, codes = piece.columns[tags[0]].coded
                if any(notes := [text.startswith(_RUNTIME) for text in texts]):
                    piece = piece.take(np.flatnonzero(~np.array(notes)[codes]))
            columns = list(piece.columns)
            for index in typed:
                pairs = zip(columns[values[0]].texts(), columns[index].texts(), strict=True)
                columns[values[0]] = CellColumn.of([b if is_missing(a) else a for a, b in pairs])
            for index, owner in units.items():
                pairs = zip(columns[owner].texts(), columns[index].texts(), strict=True)
                columns[owner] = CellColumn.of([_with_unit(*pair) for pair in pairs])
            for index, owner in qualities.items():
                if (bad := _bad(columns[index], spaced(grid.names[index]), seen[index])).any():
                    cells = np.array(columns[owner].texts(), object)
                    columns[owner] = CellColumn.of(np.where(bad, "null", cells).tolist())
            yield piece._replace(columns=columns)

    notes = grid.notes
    notes += [f"values that {grid.names[index]!r} calls bad are missing" for index in qualities]
    return replace(grid, pieces=pieces, marks=frozenset({*qualities, *units, *typed}))


def _first_cells(grid: Grid, index: int) -> Collection[str]:
    filled = (piece for piece in grid.pieces() if len(piece.lines))
    return next((piece.columns[index].coded.texts for piece in filled), ())


def _has_tags(grid: Grid) -> bool:
    firsts = (cell for index in (0, 1) for cell in islice(_first_cells(grid, index), 1))
    return Kind.TEXT in map(kind_of, firsts)


def _has_codes(grid: Grid, index: int) -> bool:
    """Whether it speaks as OPC does. A column called status or quality may well be a reading."""
    texts = _first_cells(grid, index)
    return len(texts) <= 12 and any(_GOOD.match(fold(text)) for text in texts)


def _with_unit(cell: str, unit: str) -> str:
    return f"{cell} {unit.replace(' ', '')}" if cell[-1:].isdigit() and is_unit(unit) else cell


def _code(word: str) -> str:
    """0xC0 and 192.0 as 192. PI's states are negative."""
    found = re.fullmatch(r"0x([\da-f]{1,8})|-?(\d{1,19})(?:[.,]0*)?", word)
    return str(int(found[1], 16) if found[1] else int(found[2])) if found else word


def _bad(cells: CellColumn, name: str, seen: Counter[str]) -> NDArray[np.bool_]:
    """Historians disagree on which code is good. Unless OPC's are met, it is the usual one."""
    texts, codes = cells.coded
    words = [_code(fold(text)) for text in texts]
    for word, count in zip(words, np.bincount(codes).tolist(), strict=True):
        seen[word] += count * word.isdecimal()
    opc = {word for word in +seen if len(word) == 3 and int(word) in _OPC_GOOD}
    good = opc or ({"1"} if "valid" in name else {word for word, _ in seen.most_common(1)})
    denial = "true" if "questionable" in name else "false" if "status" not in name else None
    return np.array(
        [
            word not in good
            if word.isdecimal()
            else word == denial or bool(BAD_QUALITY.match(word))
            for word in words
        ],
        bool,
    )[codes]
