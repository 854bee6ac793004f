"""One sensor's latest readings, and what was believed of each."""

from array import array
from dataclasses import dataclass, field, replace
from math import nan
from typing import NamedTuple, Self

import numpy as np

from streamhmm.formats.records import Record
from streamhmm.kernels.runtime.layout import Array, IntArray

MOST_READINGS, FEWEST_READINGS = 1000, 16


class Columns(NamedTuple):
    time: Array  # (T,), epoch seconds or NaN
    surprise: Array  # (T,)
    alarm: Array  # (T,), 0 or 1
    values: Array  # (T, D)
    filtered: Array  # (T, K)
    smoothed: Array  # (T, K), NaN until the lag has passed

    def states(self) -> IntArray:
        """The best present guess at each reading."""
        best: IntArray = np.where(np.isnan(self.smoothed), self.filtered, self.smoothed).argmax(1)
        return best


@dataclass(slots=True)
class History:
    """A row of `Columns` for each reading, in one flat array: far smaller than objects."""

    states: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    end: int = 0  # the index of the next reading
    cells: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def width(self) -> int:
        return 3 + len(self.channels) + 2 * len(self.states)

    def add(self, reading: Record, time: float) -> None:
        row = [time, reading.surprise, bool(reading.alarm), *(reading.values or ())]
        self.cells.fromlist([*row, *reading.probabilities.values(), *[nan] * len(self.states)])
        self.end = reading.index + 1

    def smooth(self, record: Record) -> None:
        count = len(self.states)
        row_end = len(self.cells) - (self.end - 1 - record.index) * self.width
        if 0 < row_end <= len(self.cells):
            self.cells[row_end - count : row_end] = array("d", record.probabilities.values())

    def trim(self, room: int) -> None:
        """Forget the oldest readings beyond `room` bytes."""
        width = self.width
        kept = min(max(room // (8 * width), FEWEST_READINGS), MOST_READINGS)
        del self.cells[: -kept * width]

    def under(self, states: tuple[str, ...], channels: tuple[str, ...]) -> "History":
        """The same past under a model with further states; under any other, an empty one."""
        if channels != self.channels or not set(self.states) <= set(states):
            return History(states, channels)
        *facts, filtered, smoothed = self.columns()
        moved = np.array([[old == new for new in states] for old in self.states], float)
        rows = np.column_stack([*facts, filtered @ moved, smoothed @ moved])
        return History(states, channels, self.end, array("d", rows.tobytes()))

    def copy(self) -> Self:
        return replace(self, cells=self.cells[:])

    def columns(self) -> Columns:
        rows = np.array(self.cells).reshape(-1, self.width)
        first = 3 + len(self.channels)
        last = first + len(self.states)
        return Columns(
            rows[:, 0],
            rows[:, 1],
            rows[:, 2],
            rows[:, 3:first],
            rows[:, first:last],
            rows[:, last:],
        )
