"""The sensors' rows, in pages that never move, so that kernels may hold their addresses."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from numbers import Integral
from typing import TypeAlias

import numpy as np

from streamhmm.kernels.packing import fill_rows
from streamhmm.kernels.runtime.language import address_of
from streamhmm.kernels.runtime.layout import Array, IntArray, buffer

Key: TypeAlias = str | int

PAGE_BYTES = 16 << 20  # at most; the system gives so large a piece sooner for its size


def checked_key(key: object) -> Key:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and -(2**63) <= int(key) < 2**64:
        return int(key)
    raise ValueError(f"the key {key!r:.60} is neither text nor an integer of 64 bits")


def addresses_in(rows: Array) -> IntArray:
    return address_of(rows) + rows.strides[0] * np.arange(len(rows), dtype=np.int64)


class SensorRows:
    def __init__(self, template: Array) -> None:
        self.addresses: dict[Key, int] = {}
        self._template = template
        self._pages: list[Array] = []  # in order of address, like the next
        self._starts: list[int] = []
        self._free: list[int] = []

    def address(self, key: Key) -> int:
        """Of the key's row. A new one starts as the template."""
        if key not in self.addresses:
            self.addresses[key] = int(self._blank(1)[0])
        return self.addresses[key]

    def of(self, keys: Sequence[Key]) -> IntArray:
        """The addresses of sensors that must be there."""
        try:
            return np.fromiter(map(self.addresses.__getitem__, keys), np.int64, len(keys))
        except KeyError as error:
            raise KeyError(f"no sensor has the key {error.args[0]!r:.60}") from None

    def enrol(self, keys: Sequence[Key]) -> IntArray:
        """The addresses, with a new sensor for each key that has none."""
        with contextlib.suppress(KeyError):
            return self.of(keys)
        new = [checked_key(key) for key in dict.fromkeys(keys) if key not in self.addresses]
        self.addresses.update(zip(new, self._blank(len(new)).tolist(), strict=True))
        return self.of(keys)

    @contextlib.contextmanager
    def replacing(self, keys: Sequence[Key]) -> Iterator[IntArray]:
        """New rows to fill, which become these sensors' unless that fails."""
        if len(set(keys)) != len(keys):
            raise ValueError("a key is given twice")
        fresh = self._blank(len(keys))
        try:
            yield fresh
        except BaseException:
            self._free += fresh.tolist()
            raise
        self._free += filter(None, map(self.addresses.get, keys))
        self.addresses.update(zip(keys, fresh.tolist(), strict=True))

    def remove(self, keys: Iterable[Key]) -> None:
        self._free += map(self.addresses.pop, keys)

    def trim(self) -> None:
        """Give back the pages that hold no sensor."""
        free = np.array(self._free, np.int64)
        pages = np.searchsorted(self._starts, free, "right") - 1
        used = np.bincount(pages, minlength=len(self._pages)) < [*map(len, self._pages)]
        self._free = free[used[pages]].tolist()
        self._pages, self._starts = [*compress(self._pages, used)], [*compress(self._starts, used)]

    def __getitem__(self, key: Key) -> Array:
        address = self.addresses.get(key) or int(self.of([key])[0])
        page = bisect.bisect(self._starts, address) - 1
        row: Array = self._pages[page][(address - self._starts[page]) // self._template.nbytes]
        return row

    def _blank(self, count: int) -> IntArray:
        while len(self._free) < count:
            self._add_page(count - len(self._free))
        first = len(self._free) - count
        taken = np.array(self._free[first:][::-1], np.int64)
        del self._free[first:]
        fill_rows(taken, count, self._template, len(self._template))
        return taken

    def _add_page(self, wanted: int) -> None:
        count = min(max(len(self.addresses), wanted), PAGE_BYTES // self._template.nbytes)
        page = buffer(max(1, count), len(self._template))
        place = bisect.bisect(self._starts, address_of(page))
        self._pages.insert(place, page)
        self._starts.insert(place, address_of(page))
        self._free[:0] = addresses_in(page)[::-1].tolist()
