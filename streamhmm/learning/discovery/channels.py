"""Which of a sensor's numeric fields measure something, when nobody has said."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from streamhmm.kernels.runtime.layout import Array

COUNTER_STEPS = 8  # rises, with no more than a reset among them, that make a field a counter
RARE = 0.05  # of the readings: a field that comes less often is no part of them

# What devices say of themselves, and meters, which stand still while their machine is idle.
_BOOKKEEPING = re.compile(
    r"(.* )?(id|uid|mac|seq|sequence|seqno|counter|cnt|fcnt|index|version|firmware|fw|qos|port"
    r"|time|timestamp|ts|epoch|uptime|millis|seen|linkquality|lqi|rssi|snr|heap|battery|batt"
    r"|energy|kwh|wh|total|today|yesterday|period)( (s|sec|ms|us|ns|no|num|number|level|low))?"
    r"|(wifi|update) .*"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def find_channels(readings: Sequence[Mapping[str, float]]) -> list[str]:
    """In order of appearance. Each rule gives way if it would leave nothing.

    A constant field stays: it may be an idle machine's power.
    """
    names = list(dict.fromkeys(name for reading in readings for name in reading))
    columns = {name: _present(readings, name) for name in names}
    commonest = max(map(len, columns.values()))
    for is_left_out in (
        lambda name: len(columns[name]) < RARE * commonest,
        _is_bookkeeping,
        lambda name: _is_counter(columns[name]),
    ):
        names = [name for name in names if not is_left_out(name)] or names
    return names


def _present(readings: Sequence[Mapping[str, float]], name: str) -> Array:
    values: Array = np.array([reading.get(name, np.nan) for reading in readings], float)
    return values[np.isfinite(values)]


def _is_bookkeeping(name: str) -> bool:
    words = _WORD.findall(name.replace("kWh", "Kwh"))
    return bool(_BOOKKEEPING.fullmatch(" ".join(words).lower()))


def _is_counter(values: Array) -> bool:
    """Whether it only rises, but for wrapping round or a restart from below all it has been."""
    before, after = values[:-1], values[1:]
    rises, falls = np.count_nonzero(after > before), after[after < before]
    lowest = values.min(initial=np.inf)
    return bool(rises >= COUNTER_STEPS * (1 + len(falls)) and (falls <= lowest).all())
