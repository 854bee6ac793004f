"""The sensors' rows, in pages that never move, so that kernels may hold their addresses."""

from __future__ import annotations

import bisect
from numbers import Integral
from typing import TypeAlias

from streamhmm.kernels.runtime.layout import Array, buffer

Key: TypeAlias = str | int

PAGE_BYTES = 1 << 20


def checked_key(key: object) -> Key:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and -(2**63) <= int(key) < 2**64:
        return int(key)
    raise ValueError(f"the key {key!r:.60} is neither text nor an integer of 64 bits")


class SensorRows:
    def __init__(self, template: Array) -> None:
        self.addresses: dict[Key, int] = {}
        self._template = template
        self._pages: list[Array] = []  # in order of address, like the next
        self._starts: list[int] = []
        self._free: list[int] = []

    def address(self, key: Key) -> int:
        """Of the key's row. A new one starts as the template."""
        if key in self.addresses:
            return self.addresses[key]
        if not self._free:
            self._add_page()
        address = self._free.pop()
        self._at(address)[:] = self._template
        self.addresses[key] = address
        return address

    def remove(self, key: Key) -> None:
        self._free.append(self.addresses.pop(key))

    def __getitem__(self, key: Key) -> Array:
        if key not in self.addresses:
            raise KeyError(f"no sensor has the key {key!r:.60}")
        return self._at(self.addresses[key])

    def _at(self, address: int) -> Array:
        page = bisect.bisect(self._starts, address) - 1
        row: Array = self._pages[page][(address - self._starts[page]) // self._template.nbytes]
        return row

    def _add_page(self) -> None:
        size = self._template.nbytes
        count = max(1, min(len(self.addresses), PAGE_BYTES // size))
        page = buffer(count, len(self._template))
        start = page.ctypes.data
        place = bisect.bisect(self._starts, start)
        self._pages.insert(place, page)
        self._starts.insert(place, start)
        self._free.extend(range(start + (count - 1) * size, start - 1, -size))
