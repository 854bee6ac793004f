"""The plain fields of many parsed messages at once, with no Python for each.

Whatever is not plain comes out as NaN or None, and is left to the decoder's general rules.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from math import nan
from typing import Any

import numpy as np

from streamhmm.kernels.runtime.layout import Array

_NUMBERS = frozenset([float, int, bool, np.float64, np.float32])


def cells_of(objects: Sequence[Any], name: str, fields: set[Any]) -> Sequence[Any]:
    """Each object's field of exactly this name. `fields` are all that any of the objects has."""
    path = name.split(".")
    if any(".".join(path[:end]) in fields for end in range(2, len(path) + 1)):
        path = [name]
    for step in path:
        try:
            objects = list(map(dict.get, objects, repeat(step)))
        except TypeError:
            objects = [each.get(step) if type(each) is dict else None for each in objects]
    return objects


def numbers_in(cells: Sequence[Any]) -> Array:
    if not _NUMBERS.issuperset(map(type, cells)):
        cells = [cell if type(cell) in _NUMBERS else nan for cell in cells]
    with suppress(OverflowError):
        return np.fromiter(cells, np.float64, len(cells))
    return np.full(len(cells), nan)


def keys_in(cells: Sequence[Any]) -> list[Any]:
    if {str}.issuperset(map(type, cells)):
        return list(cells)
    return [cell if type(cell) is str else str(cell) if _is_small(cell) else None for cell in cells]


def _is_small(cell: Any) -> bool:
    return type(cell) is int and abs(cell) < 1e30
