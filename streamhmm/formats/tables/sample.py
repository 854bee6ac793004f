"""Some of a table's rows, on which the readings of it are compared."""

import numpy as np

from streamhmm.formats.tables.cells import CellColumn
from streamhmm.formats.tables.grid import Piece, tidy
from streamhmm.formats.tables.numbers import roughly
from streamhmm.kernels.runtime.layout import Array, IntArray

_FIRST_ROWS, _MOST_CELLS = 10_000, 400_000
_LATER_ROWS = 32  # of each further piece, since a file may be sorted by its key


class Sample:
    """The first rows, and a few from all along the rest."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.rows = 0
        self._later = 0

    def add(self, piece: Piece) -> None:
        width = len(piece.columns)
        if self.rows >= _FIRST_ROWS or self.rows * width >= _MOST_CELLS:
            if self._later * width >= _MOST_CELLS:
                return
            piece = piece.take(np.arange(min(len(piece.lines), _LATER_ROWS)))
            piece = piece._replace(columns=[CellColumn(each.texts()) for each in piece.columns])
            self._later += len(piece.lines)
        if len(piece.lines):
            self.pieces.append(piece)
            self.rows += len(piece.lines)

    def codes(self, index: int) -> IntArray:
        """Each cell as a number from 0, the same for the same text."""
        known: dict[str, int] = {}
        parts = [np.zeros(0, np.int64)]
        for piece in self.pieces:
            texts, codes = piece.columns[index].coded
            own = [known.setdefault(tidy(text), len(known)) for text in texts]
            parts.append(np.array(own, np.int64)[codes])
        return np.concatenate(parts)

    def numbers(self, index: int) -> Array:
        """Roughly: without their units, and NaN for any that is in doubt."""
        parts = [np.zeros(0)]
        for piece in self.pieces:
            numbers = (cells := piece.columns[index]).decimals[0]
            if len(rows := np.flatnonzero(cells.filled & np.isnan(numbers))):
                numbers = numbers.copy()
                numbers[rows] = list(map(roughly, cells.take(rows).texts()))
            parts.append(numbers)
        return np.where(np.abs(joined := np.concatenate(parts)) < 1e300, joined, np.nan)
