"""Channels' units. Another prefix is converted, and another unit refused."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

BARE = "1"  # the unit of a column in which 2.1 K stands beside 950
_POWERS = {"n": -9, "u": -6, "\N{GREEK SMALL LETTER MU}": -6, "m": -3, "c": -2, "h": 2}
_POWERS |= {"k": 3, "K": 3, "M": 6, "G": 9}
# Units are listed, since the m of min and the h of hp are no prefixes.
_PREFIXED = "W Wh VA VAh var varh V A Ah Hz Pa bar g m s l N Nm J \N{GREEK CAPITAL LETTER OMEGA} lx"
_PLAIN = "°C °F K ° % %RH ppm ppb rpm psi dB dBm dBA min h m2 m3 mph hp"
_BASES = {unit.lower(): unit for unit in _PREFIXED.split()} | {"ohm": "Ω", "watt": "W"}
_OTHERS = {unit.lower(): unit for unit in _PLAIN.split()} | {"%h": "%", "%rh": "%", "deg": "°"}
_OTHERS |= {
    f"{sign}{letter}": f"°{letter.upper()}" for sign in ("", "o", "*", "deg") for letter in "cf"
}
_MULTIPLES = {"k": 3, "K": 3, "M": 6, "Mil": 6, "Bil": 9}  # as dashboards shorten bare numbers


def convert(value: Any, unit: str, wanted: str) -> Any:
    """A number or an array in `unit`, as it is in `wanted`. ValueError if it cannot be.

    Where either unit is "", which is unknown, the value stays as it is.
    """
    power = power_between(unit, wanted) if unit and wanted else 0
    if power is None:
        raise ValueError(f"the unit is {unit!r:.20}, which is not {wanted!r} or a multiple of it")
    return value * 10**power if power >= 0 else value / 10**-power


def power_between(unit: str, wanted: str) -> int | None:
    """The power of ten that one `unit` is of `wanted`, or None."""
    if wanted == BARE:
        return _MULTIPLES.get(unit)
    (power, base), (own_power, own_base) = _taken_apart(unit), _taken_apart(wanted)
    return power - own_power if base == own_base else None


def plainest(units: Iterable[str]) -> str:
    """Of multiples of one unit, that which is nearest to having no prefix."""
    return min(units, key=lambda unit: (abs(_taken_apart(unit)[0]), unit))


def is_unit(text: str) -> bool:
    """Whether a word that might be anything is a known unit."""
    return _taken_apart(text)[1].partition("/")[0] in (*_BASES.values(), *_OTHERS.values())


def checked_units(units: Any, count: int) -> tuple[str, ...] | None:
    """One for each channel, "" where it is unknown; None if all are."""
    if units is None:
        return None
    given = [units] if isinstance(units, str) else [unit or "" for unit in units]
    if len(given) != count or not all(isinstance(unit, str) for unit in given):
        raise ValueError(f"units is {units!r:.60}, but must be a text for each of {count} channels")
    return tuple(given) if any(given) else None


def add_no_units(content: dict[str, Any]) -> None:
    """Version 1 of the model file kept none."""
    content["units"] = None


@lru_cache(maxsize=256)
def _taken_apart(unit: str) -> tuple[int, str]:
    """The prefix's power of ten, and the rest in its usual spelling."""
    head, slash, tail = re.sub(r"\s", "", unicodedata.normalize("NFKC", unit)).partition("/")
    if head != "nm" and (base := _BASES.get(head.lower()) or _OTHERS.get(head.lower())):
        return 0, base + slash + tail
    if head[:1] in _POWERS and (base := _BASES.get(head[1:].lower())):
        return _POWERS[head[0]], base + slash + tail
    return 0, head + slash + tail
