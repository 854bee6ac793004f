"""Copies extents of many sensors' rows to one run of floats, and back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamhmm.kernels.arithmetic import copy
from streamhmm.kernels.runtime.language import Floats, Ints, floats_at, routine
from streamhmm.kernels.runtime.layout import Array, IntArray

MEASURE, PACK, UNPACK = 0, 1, 2


class Extent(NamedTuple):
    offset: int
    size: int  # without its padding
    length: int  # of each of its lines
    stride: int  # from one line to the next
    per_slot: int  # if not 0, only this many floats are copied for each of the sensor's slots

    @classmethod
    def plain(cls, offset: int, size: int, per_slot: int = 0) -> Extent:
        return cls(offset, size, size, size, per_slot)


WORDS = len(Extent._fields)


class Packer:
    """`sensors` holds the rows' addresses, and `slots` a number for each if an extent needs it."""

    def __init__(self, extents: Iterable[Extent]) -> None:
        self._table = np.array(list(extents), np.int64)
        self._fixed = None if self._table[:, -1].any() else int(self._table[:, 1].sum())

    def size(self, sensors: IntArray, slots: IntArray | None = None) -> int:
        if self._fixed is not None:
            return self._fixed * len(sensors)
        return self._move(MEASURE, sensors, slots, None)

    def pack(self, sensors: IntArray, slots: IntArray | None = None) -> Array:
        cells = np.empty(self.size(sensors, slots))
        self._move(PACK, sensors, slots, cells)
        return cells

    def unpack(self, sensors: IntArray, slots: IntArray | None, cells: Array) -> None:
        """A sensor whose address is 0 is passed over."""
        if cells.shape != (self.size(sensors, slots),):
            raise ValueError("its numbers are not as many as its sensors need")
        self._move(UNPACK, sensors, slots, cells)

    def _move(
        self, way: int, sensors: IntArray, slots: IntArray | None, cells: Array | None
    ) -> int:
        moved = np.zeros(1, np.int64)
        move(way, self._table, len(self._table), sensors, slots, len(sensors), cells, moved)
        return int(moved[0])


@routine
def move(
    way: int,
    table: Ints,
    lines: int,
    sensors: Ints,
    slots: Ints,
    count: int,
    cells: Floats,
    moved: Ints,
) -> None:
    used = 0
    for sensor in range(count):
        for entry in range(0, lines * WORDS, WORDS):
            size, length, per_slot = table[entry + 1], table[entry + 2], table[entry + 4]
            if per_slot:
                size = min(size, per_slot * slots[sensor])
            if way != MEASURE and sensors[sensor]:
                line, done = floats_at(sensors[sensor]) + table[entry], 0
                while done < size:
                    if way == PACK:
                        copy(cells + (used + done), line, min(length, size - done))
                    else:
                        copy(line, cells + (used + done), min(length, size - done))
                    line, done = line + table[entry + 3], done + length
            used += size
    moved[0] = used


@routine
def fill_rows(sensors: Ints, count: int, template: Floats, size: int) -> None:
    for sensor in range(count):
        copy(floats_at(sensors[sensor]), template, size)


@routine
def count_slots_in_use(
    sensors: Ints, count: int, readings: int, every: int, starts: Ints, slots: Ints
) -> None:
    """Of rings that are emptied at each multiple of `every`, but for their first slot.

    With the `starts` of a batch, only those that the batch will write over.
    """
    for sensor in range(count):
        waiting = int(floats_at(sensors[sensor])[readings]) % every
        slots[sensor] = waiting + 1
        if starts:
            past = waiting + starts[sensor + 1] - starts[sensor] - every
            slots[sensor] = max(0, min(waiting, past) + 1)
