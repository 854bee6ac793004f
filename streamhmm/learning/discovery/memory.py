"""The bounded share of a sensor's readings that is kept for fitting it again."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.hmm import HMM

STRETCH = 16  # readings
MOST_KNOWN, THINNED = 256, 192  # stretches
MOST_VISITS, LONGEST_VISIT = 8, 16  # the latter in stretches
FLICKER_VALUES, DWARFING_WIDTHS = 4, 20.0


class Stretch(NamedTuple):
    """Some readings in a row."""

    start: int  # the index of the first
    times: Array  # (T,)
    values: Array  # (T, D), NaN where missing


def values_of(stretches: Iterable[Stretch]) -> Array:
    return np.concatenate([stretch.values for stretch in stretches])


@dataclass
class Memory:
    """Stretches that are known to be normal, and visits: times spent far from every state."""

    low: Array  # (D,) the range of all that was ever known, like the next; NaN if nothing
    high: Array
    known: list[Stretch] = field(default_factory=list)  # in order
    visits: list[list[Stretch]] = field(default_factory=list)

    def add_known(self, stretch: Stretch) -> None:
        self.known.append(stretch)
        self.widen(stretch.values)

    def add_to_visit(self, stretch: Stretch, new: bool) -> None:
        if new:
            self.visits = [*self.visits[1 - MOST_VISITS :], []]
        self.visits[-1] = [*self.visits[-1][1 - LONGEST_VISIT :], stretch]

    def with_visits(self, chosen: Iterable[int]) -> list[Stretch]:
        visited = [stretch for at in chosen for stretch in self.visits[at]]
        return sorted(self.known + visited, key=lambda stretch: stretch.start)

    def take_in(self, chosen: list[int]) -> None:
        """These visits are normal after all."""
        self.known = self.with_visits(chosen)
        self.visits = [visit for at, visit in enumerate(self.visits) if at not in chosen]
        self.widen(values_of(self.known))

    def widen(self, values: Array) -> None:
        self.low = np.fmin(self.low, np.fmin.reduce(values))
        self.high = np.fmax(self.high, np.fmax.reduce(values))

    def count_beyond_range(self, values: Array, widths: float) -> int:
        """The readings further outside it than it is wide, or than so many times that.

        This needs no unit, which a model has to make up for a channel that was constant.
        """
        margin = widths * (self.high - self.low)
        within = (values >= self.low - margin) & (values <= self.high + margin)
        return int((~within & ~np.isnan(values)).any(axis=1).sum())

    def is_dwarfed_by(self, values: Array) -> bool:
        """Whether all that is known is one level, by the scale of these readings."""
        return self.count_beyond_range(values, DWARFING_WIDTHS) >= len(values) / 2

    def is_flicker(self) -> bool:
        """Whether all that is known was a last digit wavering."""
        columns = (column[~np.isnan(column)] for column in values_of(self.known).T)
        return all(len(np.unique(column)) <= FLICKER_VALUES for column in columns)

    def thin(self, model: Callable[[], HMM]) -> None:
        """If full, forget the oldest stretches of the commonest states, to keep the rare ones."""
        if len(self.known) <= MOST_KNOWN:
            return
        path = model().viterbi(values_of(self.known))
        rarity = -np.bincount(path)[path]
        ends = np.cumsum([len(stretch.times) for stretch in self.known])
        by_state = defaultdict[int, deque[int]](deque)
        for at, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            by_state[path[start + rarity[start:end].argmax()]].append(at)
        dropped = {max(by_state.values(), key=len).popleft() for _ in self.known[THINNED:]}
        self.known = [stretch for at, stretch in enumerate(self.known) if at not in dropped]

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Memory:
        known, *visits = (
            [Stretch(*s) for s in each] for each in [saved["known"], *saved["visits"]]
        )
        return cls(saved["low"], saved["high"], known, visits)
