"""What each column of a table holds."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum, auto

import numpy as np

from streamhmm.formats.tables.cells import CellColumn
from streamhmm.formats.tables.dates import NUMERIC_DATE, take_apart
from streamhmm.formats.tables.grid import Piece
from streamhmm.formats.tables.numbers import SWITCHES, by_mark, is_missing, roughly, split_unit
from streamhmm.formats.tables.sample import Sample
from streamhmm.kernels.cells import digits
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.units import BARE, plainest, power_between

# Of the cells that are no plain decimals, so many are looked at in the first piece, and in others.
_FIRST_SAMPLE, _LATER_SAMPLE = 32, 8
_MANY_WORDS = 30
_DECIMAL = re.compile(r"-?[0-9]+\.?[0-9]*")
_ISO = re.compile(
    r"2\d{3}-(0[1-9]|1[0-2])-([01][1-9]|10|2[0-8])[T ]([01]\d|2[0-3])(:[0-5]\d){2}(\.\d{1,9})?Z?"
)


class Kind(IntEnum):
    MISSING = auto()
    NUMBER = auto()
    SWITCH = auto()
    MOMENT = auto()  # a date with a time of day
    DATE = auto()
    CLOCK = auto()
    TEXT = auto()


TIMES = frozenset({Kind.MOMENT, Kind.DATE, Kind.CLOCK})
VALUES = TIMES | {Kind.NUMBER, Kind.SWITCH}


def kind_of(cell: str) -> Kind:
    if _DECIMAL.fullmatch(cell):  # the usual cases first
        return Kind.NUMBER
    if _ISO.fullmatch(cell):
        return Kind.MOMENT
    if is_missing(cell):
        return Kind.MISSING
    if cell.strip().lower() in SWITCHES:
        return Kind.SWITCH
    if by_mark(split_unit(cell)[0]):
        return Kind.NUMBER
    written = take_apart(cell)
    if written is None:
        return Kind.TEXT
    return Kind.DATE if written.seconds is None else Kind.MOMENT if written.dates else Kind.CLOCK


class Column:
    """A summary of a column's cells, which does not grow with their number."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = self.filled = 0
        self.marks: Counter[str] = Counter()  # cells that fit one decimal mark alone
        self.doubtful: str | None = None  # a cell such as 1,234
        self.dates: set[str] = set()
        self.low, self.high = math.inf, -math.inf
        self.whole = True
        self._kinds: Counter[Kind] = Counter()
        self._units: Counter[str] = Counter()
        self._rises = self._falls = self._steps = self._even_steps = 0

    def add(self, cells: CellColumn) -> None:
        numbers, forms = cells.decimals
        size = _LATER_SAMPLE if self.filled else _FIRST_SAMPLE
        self.rows += len(cells)
        self.filled += int(np.count_nonzero(cells.filled))
        if plain := int(np.count_nonzero(forms)):
            self._kinds[Kind.NUMBER] += plain
            self._units[""] += plain
            self.marks["."] += int(np.count_nonzero(forms == digits.POINTED))
            self.marks[","] += int(np.count_nonzero(forms == digits.COMMAED))
            self.marks = +self.marks
            if len(rows := np.flatnonzero(forms == digits.COMMAED_OR_GROUPED)):
                [self.doubtful] = cells.take(rows[-1:]).texts()
        if len(rows := np.flatnonzero(cells.filled & (forms == digits.OTHER))):
            stride = len(rows) // size | 1  # an odd one does not fall in with rows that alternate
            kinds = {self._add_cell(cell, stride) for cell in cells.take(rows[::stride]).texts()}
            if Kind.MOMENT in kinds or Kind.DATE in kinds:
                found = filter(None, map(NUMERIC_DATE.search, cells.hours[0].texts))
                self.dates.update(match[0] for match in found)
            if Kind.NUMBER in kinds:
                numbers = numbers.copy()
                numbers[rows] = list(map(roughly, cells.take(rows).texts()))
        self._add_numbers(numbers if (usable := np.abs(numbers) < 1e300).all() else numbers[usable])

    @property
    def kind(self) -> Kind:
        """The commonest kind of cell. ON and OFF are numbers, unless among other words.

        Numbers among many words, as in stages called warm-up, 1 and 2, are names.
        """
        kinds = self._kinds.copy()
        del kinds[Kind.MISSING]
        switches = kinds.pop(Kind.SWITCH, 0)
        kinds[Kind.TEXT if kinds[Kind.TEXT] > kinds[Kind.NUMBER] else Kind.NUMBER] += switches
        if kinds[Kind.TEXT] > max(_MANY_WORDS, kinds[Kind.NUMBER] / 2):
            kinds[Kind.TEXT] += kinds.pop(Kind.NUMBER, 0)
        return max(Kind, key=kinds.__getitem__)

    @property
    def unit(self) -> str:
        """The commonest that the cells carry, or of its multiples among them the plainest."""
        units, bare = +self._units, self._units[""] / max(1, self._units.total())
        del units[""]
        usual = max(units, key=units.__getitem__, default="")
        if bare >= 0.05 and power_between(usual, BARE):
            return BARE
        if bare > 0.5:
            return ""
        return plainest([unit for unit in units if power_between(unit, usual) is not None] or [""])

    @property
    def is_epoch(self) -> bool:
        """Whether the numbers could count from 1970 to this century, in some unit."""
        return any(1e9 <= self.low / 1000**n <= self.high / 1000**n < 4e9 for n in range(4))

    @property
    def counts_rows(self) -> bool:
        """Whether nearly every number is the last plus one same step."""
        return self._steps >= 4 and self._even_steps >= 0.9 * self._steps

    @property
    def runs_one_way(self) -> bool:
        return min(self._rises, self._falls) <= 0.1 * max(self._rises, self._falls)

    def _add_cell(self, cell: str, weight: int) -> Kind:
        self._kinds[kind := kind_of(cell)] += weight
        if kind == Kind.NUMBER:
            number, unit = split_unit(cell)
            self._units[unit] += weight
            if len(marks := by_mark(number)) == 1:
                self.marks.update(dict.fromkeys(marks, weight))
            elif "," in number:
                self.doubtful = number
        return kind

    def _add_numbers(self, numbers: Array) -> None:
        if len(numbers):
            self.low = min(self.low, float(numbers.min()))
            self.high = max(self.high, float(numbers.max()))
            self.whole = self.whole and bool((numbers == np.floor(numbers)).all())
        if len(steps := numbers[1:] - numbers[:-1]):
            sample = np.sort(steps[:: len(steps) // 256 | 1])
            usual = sample[len(sample) // 2]
            self._steps += len(steps)
            self._even_steps += int(np.count_nonzero(np.abs(steps - usual) < 1e-6 * abs(usual)))
            self._rises += int(np.count_nonzero(steps > 0))
            self._falls += int(np.count_nonzero(steps < 0))


class Survey:
    """A summary of each of a table's columns, and a sample of its rows."""

    def __init__(self, names: Sequence[str]) -> None:
        self.columns, self.sample = list(map(Column, names)), Sample()

    def add(self, piece: Piece) -> None:
        for column, cells in zip(self.columns, piece.columns, strict=True):
            column.add(cells)
        self.sample.add(piece)
