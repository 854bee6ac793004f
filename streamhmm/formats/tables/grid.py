"""A table as columns of text cells: what every file format is turned into first."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.cells import CellColumn
from streamhmm.kernels.runtime.layout import IntArray
from streamhmm.presentation.terminal import printable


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
        return starts[0] if len(starts) == 1 else None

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
    return unicodedata.normalize("NFC", text.strip().strip("\0"))


def fold(name: str) -> str:
    return tidy(name).casefold()


def listed(names: Iterable[str]) -> str:
    """Names for a message, where none can pass for two or steer the terminal."""
    return printable(", ".join(f"'{name}'" if "," in name else name for name in names))
