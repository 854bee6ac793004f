"""The readings that a table hands on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class BadRow(NamedTuple):
    """A row that gave no reading, and why."""

    line: int
    reason: str


@dataclass(frozen=True)
class Batch:
    """T readings as columns, ready for `Fleet.update_many`, and the bad rows among them."""

    lines: NDArray[np.int64]  # (T,), where each reading stands in the file, from 1
    keys: NDArray[np.object_]  # (T,) text
    times: NDArray[np.float64]  # (T,) epoch seconds, NaN where there is none
    values: NDArray[Any]  # (T, D) floats, NaN where missing; objects if a channel holds symbols
    labels: NDArray[np.object_]  # (T,) text, None where there is none
    bad: Sequence[BadRow] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: slice | NDArray[Any], bad: Sequence[BadRow] = ()) -> Self:
        """The readings that an index, a mask or a slice picks."""
        lines, keys, times, values, labels = (column[rows] for column in self._columns())
        return type(self)(lines, keys, times, values, labels, bad)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """One batch of all the readings of one or more."""
        columns = zip(*(batch._columns() for batch in batches), strict=True)
        lines, keys, times, values, labels = map(np.concatenate, columns)
        return cls(lines, keys, times, values, labels, [row for b in batches for row in b.bad])

    def rows_by_key(self) -> dict[str, list[int]]:
        """The positions of each sensor's readings."""
        rows: dict[str, list[int]] = {}
        for row, key in enumerate(self.keys.tolist()):
            rows.setdefault(key, []).append(row)
        return rows

    def _columns(self) -> tuple[NDArray[Any], ...]:
        return self.lines, self.keys, self.times, self.values, self.labels
