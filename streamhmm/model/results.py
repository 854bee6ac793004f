"""What the algorithms return, where that is more than one array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from streamhmm.kernels.runtime.layout import Array, IntArray


@dataclass(frozen=True, eq=False)
class ForwardBackward:
    """A reading that no state can produce counts as missing in all but the log-likelihood."""

    log_alpha: Array  # (T, K) log p(the readings to t, state t)
    log_beta: Array  # (T, K) log p(the readings after t | state t)
    gamma: Array  # (T, K) P(state t | all the readings)
    transition_counts: Array  # (K, K) the expected number of moves from i to j
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Forecast:
    """Row h is about the reading h + 1 steps ahead. Symbols have no mean or variance: NaN."""

    probabilities: Array  # (steps, K)
    mean: Array  # (steps, D)
    variance: Array  # (steps, D)


class PrunedFilter(NamedTuple):
    filtered: Array  # (T, K)
    dropped: Array  # (T,) the probability that the beam took away at each reading


class PrunedPath(NamedTuple):
    path: IntArray  # (T,)
    dropped: Array  # (T,) the share of the surviving paths' probability taken away at each
