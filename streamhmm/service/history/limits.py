"""How much history is kept. Importing this loads no numpy, since the help names the defaults."""

import re
from typing import NamedTuple

AGE = (3600.0, 36_500 * 86_400.0, "1h to 36500d")
_LEAST_SIZE, _MOST_SIZE = 10**6, 10**13
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


class Limits(NamedTuple):
    age: float = 90 * 86_400.0  # seconds
    size: int = 2 * 10**9  # bytes


DEFAULT = Limits()


def parse_size(given: object) -> int:
    """Bytes, from a number of them or text such as 500MB."""
    found = re.fullmatch(r"(\d{0,20}\.?\d{1,20}) ?([kmgt]?)b?", str(given).strip().lower())
    size = int(float(found[1]) * _UNITS[found[2]]) if found else 0
    if not _LEAST_SIZE <= size <= _MOST_SIZE:
        raise ValueError(f"give a size from 1MB to 10TB, such as 500MB or 2GB, not {given!r:.60}")
    return size
