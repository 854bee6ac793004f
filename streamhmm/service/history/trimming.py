"""Holds the history to its limits."""

import sqlite3
from math import inf

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.history import shelves
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.register import CUT_BY_SIZE, FIRST, KEPT_FROM, NEWEST, WRITTEN
from streamhmm.service.history.rows import HOURS, MINUTES, SECONDS, in_order, joined

_RUN_BYTES, _SECONDS_BYTES = 2 << 20, 16 << 20
_SLACK = 0.01  # of the age, so that the oldest blocks are not written anew all the time
_CUT = 0.03  # of the time that is kept, at each step of a cut by size


def run_bytes(limits: Limits) -> int:
    return min(_RUN_BYTES, limits.size // 32)


def coarsen(database: sqlite3.Connection, limits: Limits) -> bool:
    """Make the oldest stretches longer, and return whether it was the size that called for it."""
    while shelves.size_of(database, SECONDS) > min(_SECONDS_BYTES, limits.size // 16):
        _coarsen_oldest(database, SECONDS, MINUTES, limits)
    pressed = False
    while shelves.size_of(database) > limits.size:
        if shelves.size_of(database, MINUTES) <= limits.size // 8:
            break
        _coarsen_oldest(database, MINUTES, HOURS, limits)
        pressed = True
    return pressed


def is_overdue(standings: Array, lasts: IntArray, limits: Limits, now: float) -> bool:
    horizons = _clocks(standings, lasts, now) - limits.age
    kept = np.maximum(standings[:, FIRST], standings[:, KEPT_FROM] + _SLACK * limits.age)
    return bool((horizons > kept)[standings[:, KEPT_FROM] <= standings[:, NEWEST]].any())


def cut_by_age(
    database: sqlite3.Connection, standings: Array, lasts: IntArray, limits: Limits, now: float
) -> None:
    _cut(database, standings, _clocks(standings, lasts, now) - limits.age, by_size=False)


def cut_by_size(
    database: sqlite3.Connection, standings: Array, lasts: IntArray, limits: Limits, now: float
) -> float:
    """Shorten the age until the rest fits, and return what it has come to."""
    clocks, age = np.fmax(_clocks(standings, lasts, now), _newest(standings, lasts)), inf
    while age > 0 and shelves.size_of(database) > limits.size:
        oldest = np.maximum(standings[:, FIRST], standings[:, KEPT_FROM])
        ages = (clocks - oldest)[oldest <= standings[:, NEWEST]]
        age = min(age, ages.max(initial=0.0)) * (1 - _CUT) - 0.001
        _cut(database, standings, clocks - age, by_size=True)
    return max(age, 0.0)


def _clocks(standings: Array, lasts: IntArray, now: float) -> Array:
    """What each sensor's age counts back from: its newest time, and the time gone since.

    That is now for a live sensor, and an old recording ages from the day of its replay.
    """
    silence = np.maximum(now - standings[lasts, WRITTEN], 0)
    clocks: Array = np.minimum(_newest(standings, lasts) + silence, now)
    return clocks


def _newest(standings: Array, lasts: IntArray) -> Array:
    newest = np.full(len(lasts), np.nan)
    np.fmax.at(newest, lasts, standings[:, NEWEST])
    return newest[lasts]


def _cut(database: sqlite3.Connection, standings: Array, horizons: Array, by_size: bool) -> None:
    cut = horizons > np.maximum(standings[:, FIRST], standings[:, KEPT_FROM])
    standings[cut, KEPT_FROM], standings[cut, CUT_BY_SIZE] = horizons[cut], by_size
    shelves.drop_before(database, np.where(np.isnan(horizons), -inf, horizons))


def _coarsen_oldest(database: sqlite3.Connection, kind: str, longer: str, limits: Limits) -> None:
    if blocks := shelves.take_run(database, kind, shelves.oldest_run(database, kind)):
        shelves.add(database, longer, in_order(joined(blocks), longer), run_bytes(limits))
