"""Readings and states as tracks to draw: few enough marks, with every spike and visit kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.base import Emission
from streamhmm.emissions.bernoulli import Bernoulli
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.product import Product
from streamhmm.kernels.runtime.layout import Array, IntArray

MOST_NAMES = 16  # of states, symbols or labels in one picture
LARGEST = 1e300  # an axis must be able to hold the difference of two values
_GAP = 5  # times the spacing that nine readings in ten keep
_FIRST_DATE = 1e8  # smaller times, before 1973, are seconds since a recording began


class Curve(NamedTuple):
    """Numbers. Each column has an entry for each point."""

    name: str
    x: Array
    y: Array
    state: IntArray
    joined: NDArray[np.bool_]  # to the point before: there is no gap between them


class Strips(NamedTuple):
    """Names, each on a lane of its own. Each column has an entry for each bar."""

    name: str
    names: Sequence[str]
    x: Array
    end: Array
    lane: IntArray
    state: IntArray


class Commonest:
    """The names that are used most, in their own order, and a last one for all the others."""

    def __init__(self, names: Sequence[str], used: IntArray) -> None:
        counts = np.bincount(used, minlength=len(names))
        self.kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_NAMES])
        others = len(names) - len(self.kept)
        self.names = [names[i] for i in self.kept] + [f"{others:,} more"] * (others > 0)
        self.places = np.full(len(names), len(self.kept))  # of each old name among the new
        self.places[self.kept] = np.arange(len(self.kept))


def symbols_of(emission: Emission) -> list[list[str] | None]:
    """For each channel the name of each value that it can take, or None if it holds numbers."""
    if isinstance(emission, Product):
        return [symbols for part in emission.parts for symbols in symbols_of(part)]
    if isinstance(emission, Categorical):
        return [list(map(str, emission.symbols))]
    return [["0", "1"] if isinstance(emission, Bernoulli) else None] * emission.channel_count


def positions(times: Array) -> tuple[Array, str]:
    """Where each reading stands along the axis, and whether in "date", "seconds" or "reading"."""
    rows, timed = np.arange(len(times), dtype=np.float64), np.isfinite(times)
    if not timed.any() or (len(times) > 1 and np.ptp(times[timed]) == 0):
        return rows, "reading"
    x = np.interp(rows, rows[timed], times[timed])
    return x, "date" if abs(x).max() >= _FIRST_DATE else "seconds"


def gaps(x: Array) -> NDArray[np.bool_]:
    """Whether each reading is the first, or follows an unusually long silence."""
    return np.diff(x, prepend=-np.inf) > _GAP * _spacing(x, 0.9)


def runs(codes: NDArray[np.generic], cuts: NDArray[np.bool_]) -> tuple[IntArray, IntArray]:
    """The first and last row of each run of equal codes. Each row in `cuts` starts one too."""
    starts = cuts | (codes != np.roll(codes, 1))
    starts[:1] = True
    return np.flatnonzero(starts), np.flatnonzero(np.roll(starts, -1))


def track(
    name: str, x: Array, values: Array, state: IntArray, symbols: Sequence[str] | None, most: int
) -> Curve | Strips:
    """One channel, in about `most` marks or fewer."""
    present = np.isfinite(values)
    x, values, state = x[present], values[present], state[present]
    if symbols is None:
        return _curve(name, x, values.clip(-LARGEST, LARGEST), state, most)
    codes = values.astype(np.int64)
    shown = Commonest(symbols, codes)
    return lanes(name, shown.names, x, shown.places[codes], state, most)


def lanes(
    name: str, names: Sequence[str], x: Array, lane: IntArray, state: IntArray, most: int
) -> Strips:
    """A bar for each run. If there are too many, those of a kind that share a slice are one."""
    kinds, after_gap = lane * (state.max(initial=0) + 1) + state, gaps(x)
    first, last = runs(kinds, after_gap)
    if len(first) > most:
        order = np.argsort(kinds[first], kind="stable")
        first, last = first[order], last[order]
        slices = _slices(x, most // len(np.unique(kinds[first])))
        opening, closing = runs(kinds[first], slices[first] > np.roll(slices[last], 1))
        first, last = first[opening], last[closing]
    ends = np.where(np.roll(after_gap, -1), x + _spacing(x, 0.5), np.roll(x, -1))
    return Strips(name, names, x[first], ends[last], lane[first], state[first])


def _curve(name: str, x: Array, y: Array, state: IntArray, most: int) -> Curve:
    """Every point. If there are too many, each slice's lowest and highest, and the gaps' edges."""
    after_gap, kept = gaps(x), np.arange(len(x))
    if len(x) > most:
        slices = _slices(x, most // 2)
        first, last = runs(slices, np.zeros(len(x), bool))
        by_size = np.lexsort((y, slices))
        after_gap &= np.diff(x, prepend=-np.inf) > np.ptp(x) * 32 / most
        edges = np.flatnonzero(after_gap | np.roll(after_gap, -1))
        kept = np.unique(np.concatenate([by_size[first], by_size[last], edges]))
    return Curve(name, x[kept], y[kept], state[kept], ~after_gap[kept])


def _slices(x: Array, count: int) -> IntArray:
    """Each reading's slice, of about `count`. None holds much of the time, or of the readings."""
    half = max(1, count // 2)
    by_time = (np.maximum.accumulate(x) - x[0]) * half / (np.ptp(x) or 1)
    return np.asarray(by_time.astype(np.int64) + np.arange(len(x)) * half // len(x))


def _spacing(x: Array, quantile: float) -> float:
    spacings = np.diff(x)
    spacings = spacings[spacings > 0]
    return float(np.quantile(spacings, quantile, method="lower")) if len(spacings) else 1.0
