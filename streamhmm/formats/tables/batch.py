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
    sensors: list[str]  # the keys that occur, each once
    owners: NDArray[np.int64]  # (T,) positions in `sensors`
    times: NDArray[np.float64]  # (T,) epoch seconds, NaN where there is none
    values: NDArray[Any]  # (T, D) floats, NaN where missing; objects if a channel holds symbols
    given_labels: NDArray[np.object_] | None = None  # if the table has a column of them
    bad: Sequence[BadRow] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def keys(self) -> NDArray[np.object_]:
        """(T,) text."""
        return np.array(self.sensors, object)[self.owners]

    @property
    def labels(self) -> NDArray[np.object_]:
        """(T,) text, None where there is none."""
        return np.full(len(self), None) if self.given_labels is None else self.given_labels

    def take(self, rows: slice | NDArray[Any], bad: Sequence[BadRow] = ()) -> Self:
        """The readings that an index, a mask or a slice picks."""
        owners = self.owners[rows]
        if len(self.sensors) == 1:
            sensors = self.sensors[: len(owners)]
        else:
            used, owners = np.unique(owners, return_inverse=True)
            sensors = [self.sensors[owner] for owner in used.tolist()]
        labels = None if self.given_labels is None else self.given_labels[rows]
        times, values = self.times[rows], self.values[rows]
        return type(self)(self.lines[rows], sensors, owners, times, values, labels, bad)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """One batch of all the readings of one or more."""
        roster: dict[str, int] = {}
        parts = [(b.lines, b.places_in(roster)[b.owners], b.times, b.values) for b in batches]
        lines, owners, times, values = map(np.concatenate, zip(*parts, strict=True))
        labelled = any(batch.given_labels is not None for batch in batches)
        labels = np.concatenate([batch.labels for batch in batches]) if labelled else None
        bad = [row for batch in batches for row in batch.bad]
        return cls(lines, list(roster), owners, times, values, labels, bad)

    def places_in(self, roster: dict[str, int]) -> NDArray[np.int64]:
        """Each sensor's number in a roster, which gains those that it lacks."""
        return np.array([roster.setdefault(key, len(roster)) for key in self.sensors], np.int64)

    def rows_by_key(self) -> dict[str, NDArray[np.int64]]:
        """The positions of each sensor's readings, the sensors by first appearance."""
        order = np.argsort(self.owners, kind="stable")
        groups = np.split(order, np.bincount(self.owners).cumsum())[:-1]
        return dict(sorted(zip(self.sensors, groups, strict=True), key=lambda pair: pair[1][0]))
