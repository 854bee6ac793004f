"""How long each state lasts, and the law that a mean and a deviation stand for.

A stay lasts N ticks of a clock that ticks with one probability at each step. N peaks at R, the
number of phases, and falls off on either side by a factor, the *slack*. So every length is
possible, and the log of its probability is concave, which Viterbi needs. N has the mean
R / (1 - slack^R), and R = 1 is the geometric law.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Immutable
from streamhmm.kernels.inference.edges import Edges
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model import arguments
from streamhmm.model.phases import Clocks, lengths_of

MOST_PHASES, MOST_IN_ALL = 64, 1024
LONGEST_MEAN = 1e9  # steps
ENOUGH_SLACK = 0.5  # more phases would buy more, and cost time
LEAST_SLACK, LEAST_SHARE = 1e-3, 1e-20  # and that of the stays that start in the last phase


class Stays(Immutable):
    """Each state's mean stay and its standard deviation, in steps. NaN leaves a state geometric.

    A deviation that no law of the family has is taken as the nearest that one does: at most a
    geometric stay's, and for a long stay at least 13% of the mean.
    """

    means: Array
    deviations: Array

    def __init__(self, means: ArrayLike, deviations: ArrayLike) -> None:
        means, deviations = _row("means", means), _row("deviations", deviations)
        if means.shape != deviations.shape:
            raise ValueError(f"there are {len(means)} means, but {len(deviations)} deviations")
        checks.require("means", means, ~((means < 1) | (means > LONGEST_MEAN)), "from 1 to 1e9")
        usable = ~(deviations < 0) & ~np.isinf(deviations)
        checks.require("deviations", deviations, usable, "finite and not negative")
        self._hold(means=means, deviations=deviations)

    @functools.cached_property
    def clocks(self) -> Clocks:
        timed = np.flatnonzero(self.deviations + self.means >= 0)
        counts, slack = np.ones(len(self.means), np.int64), np.zeros(len(self.means))
        counts[timed], slack[timed] = _nearest_laws(self.means[timed], self.deviations[timed])
        return Clocks(counts, np.where(counts > 1, slack, 0.0))

    def distribution(self, n: int) -> Array:
        """(K, n): P(a stay lasts exactly 1 ... n steps). NaN for a state that has no mean."""
        rows = np.exp(lengths_of(self.clocks, self.means, arguments.whole("n", n))[:, 0])
        return np.where(np.isnan(self.means)[:, None], np.nan, rows)

    def on_diagonal(self, edges: Edges) -> Edges:
        """The transitions whose geometric stays have these means, and lead where `edges` do."""
        if len(self.means) != edges.states:
            raise ValueError(f"stays has {len(self.means)} states, but there are {edges.states}")
        given, own = np.isfinite(self.means), edges.sources == edges.targets
        leaving = edges.row_sums(np.where(own, 0.0, edges.probabilities))
        for state in np.flatnonzero(given & (leaving == 0))[:1]:
            raise ValueError(
                f"row {state} of transitions leads to no other state, so its stay cannot end: "
                "give it a move, or NaN for its mean"
            )
        kept, states = ~(own & given[edges.sources]), np.flatnonzero(given)
        shares = edges.probabilities / np.where(given, leaving * self.means, 1.0)[edges.sources]
        sources, targets = (
            np.append(ends[kept], states) for ends in (edges.sources, edges.targets)
        )
        shares = np.append(shares[kept], 1 - 1 / self.means[states])
        moves = Edges.of_entries(edges.states, sources, targets, shares)
        return moves.with_probabilities(moves.probabilities)

    def with_means(self, means: Array) -> Stays:
        """The same phases under faster or slower clocks."""
        counts, slack = self.clocks
        ticks, spread = _moments(counts, slack)
        means = np.where(np.isnan(self.means), np.nan, np.clip(means, ticks, LONGEST_MEAN))
        return Stays(means, np.sqrt(np.maximum(spread * means**2 - means, 0.0)))

    def __repr__(self) -> str:
        return f"Stays({self.means.tolist()}, {self.deviations.tolist()})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stays) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[type[Stays], tuple[Array, Array]]:
        return Stays, (self.means, self.deviations)


def _row(name: str, given: ArrayLike) -> Array:
    try:
        if (kind := np.asarray(given).dtype).kind in "cmM":  # which numpy would cast without a word
            raise TypeError(f"it is {kind}, not a count of steps")
        row = np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a number for each state: {error}") from None
    if row.ndim != 1 or not len(row):
        raise ValueError(f"{name} has shape {row.shape}, but must be (states)")
    return checks.read_only(row)


def _moments(counts: IntArray, slack: Array) -> tuple[Array, Array]:
    """The mean of N, and (variance + mean) / mean^2 of a stay, which no clock's rate changes."""
    cut = slack**counts
    ticks = counts / (1 - cut)
    return ticks, 1 / ticks + 2 * slack / ((1 - slack) * ticks) ** 2 - cut


def _nearest_laws(means: Array, deviations: Array) -> tuple[IntArray, Array]:
    """For each number of phases, the slack by bisection. Of the best, the fewest with enough."""
    most = min(max(MOST_IN_ALL // max(len(means), 1), 2), MOST_PHASES)
    counts, mean = np.arange(1, most + 1), means[:, None]
    wanted = (np.minimum(deviations[:, None], mean) ** 2 + mean) / mean**2
    # With less than half of P(no tick), the tail would take long to become geometric.
    low = np.maximum(LEAST_SHARE ** (1 / np.maximum(counts - 1, 1)), (1 - counts / mean) / 2)
    low = np.where(counts > 1, np.maximum(low, LEAST_SLACK), 0.0)
    high = np.where(counts > 1, np.full_like(low, 1 - LEAST_SLACK), 0.0)
    for _ in range(50):
        middle = (low + high) / 2
        ticks, spread = _moments(counts, middle)
        room = (spread <= wanted) & (ticks <= mean)
        low, high = np.where(room, middle, low), np.where(room, high, middle)
    ticks, spread = _moments(counts, low)
    misses = np.where(ticks <= mean * (1 + 1e-5), abs(spread - wanted), np.inf)
    nearest = misses <= misses.min(axis=1, keepdims=True) + 1e-9
    enough = np.where(counts > 1, np.minimum(low, ENOUGH_SLACK), ENOUGH_SLACK)
    chosen = np.where(nearest, enough, -1.0).argmax(axis=1)
    return counts[chosen], low[np.arange(len(means)), chosen]
