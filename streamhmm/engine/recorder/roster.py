"""Each sensor's row in one table, found for a whole batch at once."""

from collections.abc import Iterable, Sequence
from itertools import filterfalse

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray


class Roster:
    def __init__(self, template: Array) -> None:
        self.positions: dict[str, int] = {}
        self.keys = np.empty(0, object)  # records hold it, so an entry in use is never changed
        self.rows = np.empty((0, len(template)))
        self._template = template
        self._free: list[int] = []
        self._given: Sequence[str] = ()  # the last batch's keys, and the positions found for them
        self._found = np.empty(0, np.int64)

    def of_owners(self, keys: Sequence[str], owners: IntArray) -> IntArray:
        """The position of `keys[owner]` for each owner. A new sensor starts as the template."""
        if keys is not self._given:
            self._given, self._found = keys, np.full(len(keys), -1)
        elif (more := len(keys) - len(self._found)) > 0:
            self._found = np.append(self._found, np.full(max(more, len(keys) // 4), -1))
        found: IntArray = self._found[owners]
        if len(found) and found[found.argmin()] < 0:
            new = list(dict.fromkeys(owners[found < 0].tolist()))
            self._found[new] = self.enrol(list(map(keys.__getitem__, new)))
            found = self._found[owners]
        return found

    def of(self, keys: Iterable[str]) -> IntArray:
        return np.fromiter(map(self.positions.__getitem__, keys), np.int64)

    def enrol(self, keys: Sequence[str]) -> IntArray:
        """As `of`, having added those that are new."""
        if new := list(dict.fromkeys(filterfalse(self.positions.__contains__, keys))):
            used = len(self.positions) + len(self._free)
            places = self._free[-len(new) :]
            if places:
                del self._free[-len(new) :]
                self.keys = self.keys.copy()
            end = used + len(new) - len(places)
            places += range(used, end)
            if end > len(self.rows):
                self._grow(max(end, 2 * used), used)
            self.rows[places], self.keys[places] = self._template, np.array(new, object)
            self.positions.update(zip(new, places, strict=True))
        return self.of(keys)

    def remove(self, keys: Iterable[str]) -> None:
        self._free += map(self.positions.pop, keys)
        self._given = ()
        self._found = self._found[:0]

    def _grow(self, size: int, used: int) -> None:
        rows, keys = np.empty((size, len(self._template))), np.full(size, "", object)
        rows[:used], keys[:used] = self.rows[:used], self.keys[:used]
        self.rows, self.keys = rows, keys
