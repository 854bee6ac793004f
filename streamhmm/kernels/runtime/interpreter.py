"""With STREAMHMM_INTERPRET=1, kernels run as the Python that they are, and nothing is compiled.

`primitives.py` has the operations. This is what stands in for memory: structs and addresses.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

INTERPRETED = os.environ.get("STREAMHMM_INTERPRET", "0") not in ("", "0")

# Each live buffer's memory, by the buffer's address, its size and that of a row, in bytes.
_buffers: weakref.WeakValueDictionary[tuple[int, int, int], Any] = weakref.WeakValueDictionary()


def enrol(buffer: NDArray[np.float64]) -> None:
    """Let kernels find its rows by their addresses, for as long as any view of it lives."""
    if buffer.size:
        _buffers[buffer.ctypes.data, buffer.nbytes, 8 * buffer.shape[-1]] = buffer.base


def row_at(address: int) -> NDArray[np.float64]:
    for (start, size, row_size), memory in list(_buffers.items()):
        if start <= address < start + size:
            first = (address - memory.ctypes.data) // 8
            rest: NDArray[np.float64] = memory[first:]
            return rest[: (row_size - (address - start) % row_size) // 8]
    raise IndexError(f"a kernel follows the address {address:#x}, which is in no buffer")


def value_of(kind: Any, given: Any) -> Any:
    """What a kernel sees where Python, or another kernel, gives this for a field or an argument."""
    if kind is int:
        return np.int64(given or 0)
    if kind is float:
        return np.float64(0.0 if given is None else given)
    if hasattr(kind, "dtype") and not isinstance(given, kind):
        return kind(None if given is None else given.reshape(-1))
    return getattr(given, "interpreted", given)


class StructFields:
    """A struct as a kernel sees it."""

    _kinds: Mapping[str, type]

    def __init__(self, kinds: Mapping[str, type]) -> None:
        vars(self).update({name: value_of(kind, None) for name, kind in kinds.items()})
        vars(self)["_kinds"] = kinds

    def __setattr__(self, name: str, value: object) -> None:
        vars(self)[name] = value_of(self._kinds[name], value)


def run(function: Callable[..., None], kinds: Mapping[str, type], *arguments: object) -> None:
    with np.errstate(all="ignore"):
        function(*map(value_of, kinds.values(), arguments))
