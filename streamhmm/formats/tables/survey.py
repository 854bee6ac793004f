"""What each column of a table holds."""

import math
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from streamhmm.formats.tables.dates import NUMERIC_DATE, take_apart
from streamhmm.formats.tables.grid import Grid
from streamhmm.formats.tables.numbers import SWITCHES, by_mark, is_missing, split_unit

_SAMPLE = 32  # cells of a block whose kind is looked at


class Kind(Enum):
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

    def add(self, cells: Sequence[str]) -> None:
        filled = [cell for cell in cells if cell]
        self.rows += len(cells)
        self.filled += len(filled)
        # An odd stride does not fall in with rows that alternate.
        sample = filled[:: len(filled) // _SAMPLE | 1]
        kinds = list(map(kind_of, sample))
        self._kinds.update(kinds)
        if Kind.MOMENT in kinds or Kind.DATE in kinds:
            self.dates.update(match[0] for match in NUMERIC_DATE.finditer("\n".join(filled)))
        if Kind.NUMBER in kinds:
            self._add_numbers(filled, sample)

    @property
    def kind(self) -> Kind:
        """The commonest kind of cell. ON and OFF are numbers, unless among other words."""
        kinds = self._kinds.copy()
        del kinds[Kind.MISSING]
        switches = kinds.pop(Kind.SWITCH, 0)
        kinds[Kind.TEXT if kinds[Kind.TEXT] > kinds[Kind.NUMBER] else Kind.NUMBER] += switches
        return max(Kind, key=kinds.__getitem__)

    @property
    def unit(self) -> str:
        return max(self._units, key=self._units.__getitem__, default="")

    @property
    def counts_rows(self) -> bool:
        """Whether nearly every number is the last plus one same step."""
        return self._steps >= 4 and self._even_steps >= 0.9 * self._steps

    @property
    def runs_one_way(self) -> bool:
        return min(self._rises, self._falls) <= 0.1 * max(self._rises, self._falls)

    def _add_numbers(self, cells: list[str], sample: list[str]) -> None:
        for digits, unit in map(split_unit, sample):
            marks = by_mark(digits)
            if len(marks) == 1:
                self.marks.update(marks.keys())
            if marks:
                self._units[unit] += 1
            if len(marks) == 2 and "," in digits:
                self.doubtful = digits
        try:
            numbers = np.array([cell.replace(",", ".") for cell in cells], dtype=float)
        except ValueError:
            numbers = np.array([float(cell) for cell in cells if cell.isdecimal()])
        numbers = numbers[np.abs(numbers) < 1e300]
        if len(numbers):
            self.low = min(self.low, float(numbers.min()))
            self.high = max(self.high, float(numbers.max()))
            self.whole &= bool((numbers % 1 == 0).all())
        if len(steps := np.diff(numbers)):
            usual = np.median(steps)
            self._steps += len(steps)
            self._even_steps += int((np.abs(steps - usual) < 1e-6 * abs(usual)).sum())
            self._rises += int((steps > 0).sum())
            self._falls += int((steps < 0).sum())


def survey(grid: Grid) -> list[Column]:
    columns = [Column(name) for name in grid.names]
    for block in grid.blocks():
        for column, cells in zip(columns, zip(*block.rows, strict=True), strict=False):
            column.add(cells)
    return columns
