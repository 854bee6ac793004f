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
_THINNEST = 0.12  # of a lane's height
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
    name: str,
    x: Array,
    values: Array,
    state: IntArray,
    symbols: Sequence[str] | None,
    most: int,
    closer: Sequence[tuple[float, float]] = (),
) -> Curve | Strips:
    """One channel, in about `most` marks or fewer, and half as many more where `closer`."""
    present = np.isfinite(values)
    x, values, state = x[present], values[present], state[present]
    if symbols is None:
        return _curve(name, x, values.clip(-LARGEST, LARGEST), state, most, closer)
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


def stacked(start: Array, end: Array, state: IntArray, most: int) -> tuple[Array, ...]:
    """Stays as bars on one lane: their starts, ends, states and shares of its height.

    If there are too many, the brief ones of a slice become a stack, tallest first, in which each
    state shows for its share of the time, and no visit is too thin to see.
    """
    order = start.argsort(kind="stable")
    start, end, state = start[order], end[order], state[order]
    if len(start) <= most:
        return start, end, state.astype(np.float64), np.ones(len(start))
    count = max(2, most // (len(np.unique(state)) + 1))
    first, last = runs(_slices(start, count), end - start > 2 * np.ptp(start) / count)
    shares = np.zeros((len(first), state.max() + 1))
    np.add.at(shares, (np.repeat(range(len(first)), last - first + 1), state), end - start + 1e-9)
    shares = np.where(shares, np.maximum(shares / shares.sum(axis=1)[:, None], _THINNEST), 0)
    heights = shares[:, ::-1].cumsum(axis=1)[:, ::-1]
    stack, own = np.nonzero(shares)
    shown = heights[stack, own] / heights[stack, 0]
    return start[first][stack], end[last][stack], own.astype(np.float64), shown


def _curve(
    name: str, x: Array, y: Array, state: IntArray, most: int, closer: Sequence[tuple[float, float]]
) -> Curve:
    """Every point. If there are too many, each slice's lowest and highest, and the gaps' edges."""
    after_gap, kept = gaps(x), np.arange(len(x))
    if len(x) > most:
        cuts = np.zeros(len(x) + 1, bool)
        for start, end in closer:
            cuts[x.searchsorted(np.linspace(start, end, min(most // 4 // len(closer), 200)))] = True
        first, last = runs(_slices(x, most // 2), cuts[:-1])
        extremes = []
        for pick in np.minimum, np.maximum:
            rows = np.flatnonzero(y == np.repeat(pick.reduceat(y, first), last - first + 1))
            extremes.append(rows[rows.searchsorted(first)])
        after_gap &= np.diff(x, prepend=-np.inf) > np.ptp(x) * 32 / most
        edges = np.flatnonzero(after_gap | np.roll(after_gap, -1))
        kept = np.unique(np.concatenate([*extremes, edges]))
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
