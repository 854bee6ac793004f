"""Named arrays packed into one row of floats, which a kernel finds by their offsets."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.kernels.runtime import interpreter
from streamhmm.kernels.runtime.language import LANES, SPAN, address_of

Array: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
Fields: TypeAlias = dict[str, Array]

CACHE_LINE = 64


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def whole_lines(count: int) -> int:
    return count + -count % (CACHE_LINE // 8)


def buffer(*shape: int) -> Array:
    """Zeros that start on a cache line, so that no load of whole lanes straddles two."""
    size = math.prod(shape)
    raw = np.zeros(size + CACHE_LINE // 8)
    skip = -address_of(raw) % CACHE_LINE // 8
    aligned = raw[skip : skip + size].reshape(shape)
    if interpreter.INTERPRETED:
        interpreter.enrol(aligned)
    return aligned


class Field(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    stride: int
    start: ArrayLike
    padding: float
    derived: bool
    whole: tuple[float, float] | None


class Layout:
    """Each field's last axis is padded to whole lanes, and one that spans load starts a line."""

    def __init__(self) -> None:
        self.fields: dict[str, Field] = {}
        self._end, self._lined = 0, False

    @property
    def size(self) -> int:
        return whole_lines(self._end) if self._lined else self._end

    def add(self, name: str, start: Array, padding: float = 0.0) -> int:
        """Add a field with its starting values, and return its offset."""
        return self.reserve(name, *start.shape, start=start, padding=padding)

    def reserve(
        self,
        name: str,
        *shape: int,
        start: ArrayLike = 0.0,
        padding: float = 0.0,
        stride: int = 0,
        derived: bool = False,
        whole: tuple[float, float] | None = None,
    ) -> int:
        """Add a field by its shape, with `stride` floats to a row if that is more.

        A derived field can be computed again from the others. One that kernels count or index by
        holds whole numbers, from and to the limits in `whole`.
        """
        stride = padded(max(stride, shape[-1]))
        offset = whole_lines(self._end) if stride >= SPAN else self._end
        self._lined |= stride >= SPAN
        self.fields[name] = Field(offset, shape, stride, start, padding, derived, whole)
        self._end = offset + math.prod(shape[:-1]) * stride
        return offset

    def new_row(self) -> Array:
        row = buffer(self.size)
        for field in self.fields.values():
            stored = _stored(field, row)
            stored[...] = field.padding
            stored[..., : field.shape[-1]] = field.start
        return row

    def view(self, row: Array, name: str) -> Array:
        """One field of a row, or of each of many, without its padding."""
        field = self.fields[name]
        return _stored(field, row)[..., : field.shape[-1]]

    def views(self, row: Array) -> Fields:
        """Every field that is not derived: what a snapshot holds."""
        return {name: self.view(row, name) for name, at in self.fields.items() if not at.derived}

    def fill(self, rows: Array, fields: Fields) -> None:
        """Write back what `views` gave, unchecked but for its shapes."""
        for name, view in self.views(rows).items():
            given = fields.get(name)
            if given is None or given.shape != view.shape:
                raise ValueError(f"{name!r} does not have the shape {view.shape}")
            view[...] = given


def _stored(field: Field, row: Array) -> Array:
    shape = (*field.shape[:-1], field.stride)
    return row[..., field.offset : field.offset + math.prod(shape)].reshape(row.shape[:-1] + shape)


def within(fields: Fields, prefix: str) -> Fields:
    """The fields whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): at for name, at in fields.items() if name.startswith(prefix)}
