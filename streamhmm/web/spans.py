"""Which stretch of time a chart shows, and the runs of states in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.runtime.layout import Array, IntArray

ROUND_SPANS = (10, 60, 300, 900, 3600, 8 * 3600, 24 * 3600)
MOST_STAYS = 60  # that a chart opens with
_LEAST_COVER = 0.3  # of the span that a chart opens with, by data
_OUTAGE_STEPS, _OUTAGE_SECONDS = 10, 10.0


class Bar(NamedTuple):
    start: float
    end: float
    state: str


def covering(seconds: float) -> float:
    """The span that a timeline opens with, of a history so long."""
    return min(max(seconds, ROUND_SPANS[0]), ROUND_SPANS[-1])


def readable_start(stays: Sequence[Bar], until: float) -> float:
    """As early as leaves each stay some room, and gives no outage most of the chart."""
    latest = sorted(bar for bar in stays if bar.start <= until)[::-1]
    crowded = until - latest[MOST_STAYS].end if len(latest) > MOST_STAYS else np.inf
    earliest = until - max(span for span in ROUND_SPANS if span <= max(crowded, ROUND_SPANS[0]))
    since, covered, reached = until, 0.0, until
    for start, end, _ in latest:
        if end < earliest:
            break
        start = max(start, earliest)
        covered, reached = covered + max(min(end, reached) - start, 0.0), start
        if covered >= _LEAST_COVER * (until - start):
            since = start
    return since


def bars_of(starts: Array, ends: Array, path: IntArray, states: Sequence[str]) -> list[Bar]:
    """Neighbours in one state are joined. A negative state is no data."""
    if not len(path):
        return []
    firsts = np.flatnonzero(np.r_[True, (path[1:] != path[:-1]) | (starts[1:] > ends[:-1])])
    lasts = np.r_[firsts[1:], len(path)] - 1
    runs = zip(starts[firsts].tolist(), ends[lasts].tolist(), path[firsts].tolist(), strict=True)
    return [Bar(start, end, states[state]) for start, end, state in runs if state >= 0]


def bars_of_readings(x: Array, path: IntArray, states: Sequence[str], step: float) -> list[Bar]:
    """A reading lasts until the next, or before an outage for one step."""
    order = np.argsort(x, kind="stable")[: np.isfinite(x).sum()]
    gaps = np.diff(x := x[order])
    ends = np.r_[np.where(outages(gaps, step), x[:-1] + _pace(gaps), x[1:]), x[-1:]]
    return bars_of(x, ends, path[order], states)


def outages(gaps: Array, step: float) -> NDArray[np.bool_]:
    """Which gaps between readings are too long to draw across."""
    return gaps > max(_OUTAGE_STEPS * max(_pace(gaps), step), _OUTAGE_SECONDS)


def _pace(gaps: Array) -> float:
    return float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else 0.0


def joined(earlier: list[Bar], later: list[Bar]) -> list[Bar]:
    if earlier and later and earlier[-1][1:] == (later[0].start, later[0].state):
        return [*earlier[:-1], later[0]._replace(start=earlier[-1].start), *later[1:]]
    return earlier + later


def clipped(bars: Sequence[Bar], since: float, until: float) -> list[Bar]:
    return [
        Bar(max(start, since), min(end, until), state)
        for start, end, state in bars
        if start <= until and end >= since
    ]
