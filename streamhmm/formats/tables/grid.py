"""A table as columns of text cells: what every file format is turned into first."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.cells import CellColumn
from streamhmm.formats.tables.names import is_like, without_unit
from streamhmm.kernels.runtime.layout import IntArray
from streamhmm.presentation.terminal import printable

_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_UNSEEN = re.compile(r"^\0+|(?<!\0)\0+$|[\xad\u200b\u200e\u200f\u2060\ufeff]")


class Piece(NamedTuple):
    """Neighbouring rows, each with a cell for every column."""

    lines: IntArray
    columns: Sequence[CellColumn]
    bad: Sequence[BadRow] = ()

    @classmethod
    def of_rows(
        cls, lines: Sequence[int], rows: Sequence[Sequence[str]], width: int, bad: Sequence[BadRow]
    ) -> Self:
        columns = zip(*rows, strict=True) if rows else [()] * width
        return cls(np.array(lines, np.int64), list(map(CellColumn.of, columns)), bad)

    def take(self, rows: IntArray) -> Self:
        return type(self)(self.lines[rows], [cells.take(rows) for cells in self.columns], self.bad)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line, for what cannot be done by columns."""
        rows = zip(*(cells.texts() for cells in self.columns), strict=True)
        return zip(self.lines.tolist(), map(list, rows), strict=True)


@dataclass(frozen=True)
class Grid:
    """Named columns, and a way to go through their rows from the start."""

    names: Sequence[str]
    pieces: Callable[[], Iterator[Piece]]
    named: bool = True  # else the names are only positions
    decimal: str | None = None  # where the format fixes it
    sparse: bool = False  # rows name their own fields, and an empty cell is a field not named
    units: Sequence[str] = ()  # by column, where the header has a row of them
    marks: frozenset[int] = frozenset()  # the columns of other columns' quality or unit
    notes: list[str] = field(default_factory=list)  # what the user should know was decided

    def find(self, name: str) -> int | None:
        """The column with this name, else this name in another case, else this position."""
        if name in self.names:
            return self.names.index(name)
        for index, own in enumerate(self.names):
            if fold(own) == fold(name):
                return index
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        # A logger's "Temp, °F (S/N: 1046)" is too much to type.
        starts = [i for i, own in enumerate(self.names) if fold(own).startswith(fold(name) + ",")]
        stem, unit = without_unit(name)
        if unit and not starts:  # Power (kW) can stand for Power (W)
            others = enumerate(map(without_unit, self.names))
            starts = [i for i, (own, own_unit) in others if own_unit and fold(own) == fold(stem)]
        return starts[0] if len(starts) == 1 else None

    def like(self, pattern: re.Pattern[str]) -> list[int]:
        return [index for index, name in enumerate(self.names) if is_like(name, pattern)]

    def unit(self, index: int) -> str:
        """That which the header gives a column, or ""."""
        in_row = self.units[index] if index < len(self.units) else ""
        return in_row or without_unit(self.names[index])[1]

    def index(self, name: str, flag: str) -> int:
        """As `find`, but a missing column is an error that points to the flag."""
        index = self.find(name)
        if index is None:
            has = f"the columns are {listed(self.names)}"
            if not self.named:
                has = f"there is no header, and the columns are 1 to {len(self.names)}"
            raise ValueError(f"no column {name!r}: {has}; choose with {flag}")
        return index


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _SPACE.sub(" ", _UNSEEN.sub("", text)))
    return text.strip()


def fold(name: str) -> str:
    return tidy(name).casefold()


def distinct(cells: Iterable[str]) -> list[str]:
    """Names for all columns: the position stands in for an empty one, and follows a repeat."""
    names: dict[str, None] = {}
    for position, name in enumerate(map(tidy, cells), 1):
        name = name or str(position)
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def listed(names: Iterable[str]) -> str:
    """Names for a message, where none can pass for two or steer the terminal."""
    return printable(", ".join(f"'{name}'" if "," in name else name for name in names))
