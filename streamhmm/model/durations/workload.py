"""Which channel of a model shows a machine at work, and how much of it is rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.inference.edges import Edges
from streamhmm.kernels.runtime.layout import Array
from streamhmm.kernels.scores.part import MEAN, VARIANCE, WILD_DEVIATIONS

STANDBY = 0.01  # of the span: 20 W beside a heater's 2 kW
CONTRAST = 4.0  # the busiest state's mean is at least so many times the load at rest, and its noise
MOST_FLICKER = 0.6


class Workload(NamedTuple):
    """The fields of the same names in the cycle kernel. As it stands, no channel shows a load."""

    channel: int = -1
    lowest: int = 0
    floor: float = 0.0
    noise: float = 0.0
    span: float = 1.0
    line: float = 0.0


def workload_of(summary: Array, edges: Edges) -> Workload:
    """Of the channels that fall to almost nothing for long spells, the one that falls furthest.

    `summary` is a model's (planes, K, D) moments.
    """
    best, found = CONTRAST, Workload()
    deviations = np.sqrt(np.nan_to_num(summary[VARIANCE], posinf=0.0))
    for channel, (means, spreads) in enumerate(zip(summary[MEAN].T, deviations.T, strict=True)):
        lowest = int(means.argmin())
        floor, spread, top = float(means[lowest]), float(spreads[lowest]), float(means.max())
        contrast = top / max(abs(floor), spread, 1e-9 * top) if top > max(floor, 0) else 0.0
        span = float((means + np.minimum(2 * spreads, top)).max()) - floor
        line = max(STANDBY * span, floor)
        if contrast >= best and _flicker(means > floor + line, edges) <= MOST_FLICKER:
            noise = WILD_DEVIATIONS * spread
            best, found = contrast, Workload(channel, lowest, floor, noise, span, line)
    return found


def _flicker(working: NDArray[np.bool_], edges: Edges) -> float:
    """The chance that a step ends the steadiest rest, plus that for work. In noise it is 1."""
    crossing = working[edges.sources] != working[edges.targets]
    chances = edges.row_sums(edges.probabilities * crossing)
    return float(chances[working].min(initial=1.0) + chances[~working].min())
