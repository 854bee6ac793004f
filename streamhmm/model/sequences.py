"""A list of sequences, laid end to end for one call to the kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import numpy as np

from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.inference import Series
from streamhmm.model.readings import NUMERIC


def are_several(X: Any) -> bool:
    """Whether X lists tables. A list of rows is one sequence."""
    if not (isinstance(X, (list, tuple)) and X):
        return False
    first = X[0]
    if isinstance(first, (list, tuple)):
        return bool(first) and isinstance(first[0], (list, tuple))
    return len(getattr(first, "shape", ())) == 2


class Sequences:
    def __init__(self, tables: Any, times: Any) -> None:
        count = len(tables)
        if times is not None and not (isinstance(times, (list, tuple)) and len(times) == count):
            raise ValueError(f"X is {count} sequences, so times must be a list of {count} as well")
        self._tables, self._times = tables, times

    def each(self, work: Callable[[Any, Any], Any]) -> list[Any]:
        """`work(X, times)` for one after another."""
        results = []
        for number, table in enumerate(self._tables):
            with _naming(number):
                results.append(work(table, self._times and self._times[number]))
        return results

    def joined(self, read: Callable[[Any, Any], Series]) -> Series:
        values, parts = self._plainly_joined(read), []
        if values is None:
            parts = self.each(read)
            values = np.concatenate([part.values for part in parts])
        tables = [part.values for part in parts] or self._tables
        self._bounds = np.cumsum([0, *map(len, tables)])
        steps = np.ones(len(values) + 1)
        steps[self._bounds] = 0.0
        for start, part in zip(self._bounds.tolist(), parts, strict=False):
            if part.steps is not None:
                steps[start : start + len(part.steps)] = part.steps
        return Series(values, steps[:-1])

    def split(self, rows: Any) -> list[Any]:
        return [rows[start:end] for start, end in pairwise(self._bounds.tolist())]

    def sums(self, figures: Array) -> Array:
        sums, filled = np.zeros(len(self._tables)), np.diff(self._bounds) > 0
        with np.errstate(over="ignore"):
            sums[filled] = np.add.reduceat(figures, self._bounds[:-1][filled])
        return sums

    def _plainly_joined(self, read: Callable[[Any, Any], Series]) -> Array | None:
        """Arrays of numbers are checked at once. For a fault, `each` names the sequence."""
        if self._times is None and set(map(type, self._tables)) == {np.ndarray}:
            with suppress(ValueError, TypeError):
                if (table := np.concatenate(self._tables)).dtype.kind in NUMERIC:
                    return read(table, None).values
        return None


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"sequence {number}: {error}") from None
