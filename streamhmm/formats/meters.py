"""Which channel tells a job's energy."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from streamhmm.model.units import power_between

# Where the model knows no unit, a channel's name must tell: the first of these that one matches.
_BY_NAME = {
    r"(.*[^a-z])?kw[])]?": "kW",
    r"(?!.*(apparent|reactive))(.*power|(.*[^a-z])?(w|watts?))(_\w\d?)?[])]?": "W",
    r"(.*[^a-z])?(current|amps)": "A",
}


class Meter(NamedTuple):
    channel: str
    unit: str  # of the integral times `factor`: "kWh", "Wh", "Ah", or "" if it is unknown
    factor: float = 1.0


def meter(channels: Collection[str], units: Mapping[str, str]) -> Meter:
    """`units` are by channel, where they are known. A power goes before a current."""
    found = [(name, units[name]) for name in channels if units.get(name)]
    for pattern, unit in _BY_NAME.items():
        unknown = (name for name in channels if not units.get(name))
        found += [(name, unit) for name in unknown if re.fullmatch(pattern, name.lower())]
    for base in "W", "A":
        for name, unit in found:
            if (power := power_between(unit, base)) is not None:
                kilo = base == "W" and power >= 3
                return Meter(name, f"{'k' * kilo}{base}h", 10.0 ** (power - 3 * kilo))
    return Meter(next(iter(channels)) if len(channels) == 1 else "", "")
