"""The history's rows, as columns. Each has a head, which queries scan, and a tail."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.grouping import sort_positions
from streamhmm.kernels.history import thinning
from streamhmm.kernels.history.thinning import FIGURES, HEAD, SERIES, Thinning
from streamhmm.kernels.runtime.layout import Array, IntArray

# The kinds of row. A stretch is of one of three lengths, and grows to the next as it ages.
EPISODES, CYCLES, ALARMS, NOTICES = LISTS = "episodes", "cycles", "alarms", "notices"
STEPS = {"seconds": 1.0, "minutes": 60.0, "hours": 3600.0}
SECONDS, MINUTES, HOURS = STEPS

# A record's head has a fourth column, and its tail is the record in msgpack.
PHASE = 3
OFF, ON, CHANGED = range(3)  # of an alarm

_LONG_AGO = -3600.0 * 2**25  # a whole hour before the year 1


class Slab(NamedTuple):
    heads: Array
    tails: NDArray[Any]

    @property
    def width(self) -> int:
        """Only rows of one width can be joined."""
        return 0 if self.tails.ndim == 1 else int(self.tails.shape[1])

    @property
    def size(self) -> int:
        """In bytes, as stored."""
        if not self.width:
            return self.heads.nbytes + sum(map(len, self.tails)) + 3 * len(self.tails)
        return self.heads.nbytes + self.tails.nbytes

    def at(self, chosen: Any) -> "Slab":
        return Slab(self.heads[chosen], self.tails[chosen])


def joined(parts: Sequence[Slab]) -> Slab:
    return parts[0] if len(parts) == 1 else Slab(*map(np.concatenate, zip(*parts, strict=True)))


def in_order(rows: Slab, kind: str) -> Slab:
    """By series, and within each as they came. Stretches of one step become one."""
    order = by_series(rows.heads[:, SERIES].astype(np.int64))
    if kind in STEPS:
        return as_stored(merged(rows, order, STEPS[kind]))
    return Slab(rows.heads.take(order, axis=0), rows.tails.take(order, axis=0))


def by_series(series: IntArray) -> IntArray:
    count, order = int(series.max(initial=0)) + 1, np.empty(len(series), np.int64)
    sort_positions(series, len(series), count, np.zeros(count + 2, np.int64), order)
    return order


def thinned(series: IntArray, readings: Array, step: float) -> Slab:
    channels = readings.shape[1] - thinning.VALUES
    job = _thinning(by_series(series), channels, step, _LONG_AGO)
    thinning.thin_readings(job, series, readings)
    return as_stored(_made(job))


def merged(rows: Slab, order: IntArray, step: float, origin: float = _LONG_AGO) -> Slab:
    job = _thinning(order, (rows.width - FIGURES) // 4, step, origin)
    thinning.merge_stretches(job, rows.heads, rows.tails.astype(float, copy=False))
    return _made(job)


def as_stored(stretches: Slab) -> Slab:
    """Seven digits are enough for a chart."""
    with np.errstate(over="ignore"):
        return Slab(stretches.heads.copy(), stretches.tails.astype(np.float32))


def _thinning(order: IntArray, channels: int, step: float, origin: float) -> Thinning:
    heads, tails = np.empty((len(order), HEAD)), np.empty((len(order), FIGURES + 4 * channels))
    job = Thinning(channels=channels, step=step, origin=origin, size=len(order), order=order)
    job.set(heads=heads, tails=tails, made=np.zeros(1, np.int64))
    return job


def _made(job: Thinning) -> Slab:
    [count] = job.get("made")
    return Slab(job.get("heads")[:count], job.get("tails")[:count])
