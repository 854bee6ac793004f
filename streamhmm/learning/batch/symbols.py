"""Finding a categorical channel, and its symbols, in the training data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.base import Symbols
from streamhmm.model.readings import is_missing, to_number

FEW = 32  # so many symbols are never too many


def holds_text(column: NDArray[Any], name: object) -> bool:
    """Whether most cells are words. A stray word among numbers is left to be refused."""
    if column.dtype != object:
        return False
    cells = [cell for cell in column.tolist() if not is_missing(cell)]
    words = [cell for cell in cells if isinstance(cell, str) and not _is_number(cell)]
    if len(set(words)) > max(FEW, 0.9 * len(cells)):
        raise ValueError(
            f"channel {name!r} is text that hardly ever repeats, such as {words[0]!r:.40}: "
            "leave it out, or ask for the categorical family"
        )
    return len(words) > len(cells) / 2


def symbols_in(column: NDArray[Any], name: object) -> Symbols:
    """In order. Small whole numbers run from 0, so that each is its own column's index."""
    cells = (np.unique(column) if column.dtype != object else column).tolist()
    seen = {cell for cell in cells if not is_missing(cell)}
    words = {cell for cell in seen if isinstance(cell, str)}
    for cell in seen - words:
        if not (_is_number(cell) and to_number(cell).is_integer()):
            raise ValueError(f"{cell!r:.40} in channel {name!r} is not text or a whole number")
    numbers = sorted(int(cell) for cell in seen - words) or [0] * (not words)
    if words:
        return tuple(sorted(words.union(map(str, numbers))))
    small = numbers[0] >= 0 and numbers[-1] < max(FEW, 2 * len(numbers))
    return tuple(range(numbers[-1] + 1) if small else numbers)


def _is_number(cell: object) -> bool:
    try:
        to_number(cell)
    except (TypeError, ValueError):
        return False
    return True
