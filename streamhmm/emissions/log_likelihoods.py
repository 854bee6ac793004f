"""Log-likelihoods that the user computes, from a neural network, say."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np

from streamhmm.emissions.base import Emission, Refusal, Site
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import INFINITY, Floats, routine
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.kernels.scores.part import Part, Rules
from streamhmm.kernels.scores.refitting import Prior


class LogLikelihoods(Emission):
    """A reading is log p(what was seen | state) for each of the `states`.

    Minus infinity rules a state out, and a row of NaN is missing. Only transitions are learned.
    """

    family = "log-likelihoods"
    states: int

    def __init__(self, states: int) -> None:
        if not isinstance(states, Integral) or states < 1:
            raise ValueError(f"states is {states!r}, but must be a whole number from 1")
        self._hold(states=int(states), state_count=int(states), channel_count=int(states))

    def arguments(self) -> dict[str, Any]:
        return {"states": self.states}

    def of_states(self, states: IntArray) -> Self:
        if not np.array_equal(states, np.arange(self.states)):
            raise ValueError("the states of given log-likelihoods are fixed by their columns")
        return self

    def refusals(self, values: Array) -> Iterator[Refusal]:
        missing = np.isnan(values)
        wrong = (values == np.inf) | (missing & ~missing.all(axis=1, keepdims=True))
        yield wrong, "no log-likelihood: give every state's, or NaN for all"

    def bind(self, site: Site) -> Part:
        part = Part(prepare=prepare_nothing, score=score_given)
        site.place(part, self, tally_nothing, adapt_nothing, refit_nothing)
        return part

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        """Nothing is known of the readings, so all are missing."""
        return np.full((len(states), self.states), np.nan)

    def learned(self, parameters: Fields) -> Self:
        return self


@routine
def score_given(part: Part, block: Block, scores: Floats) -> None:
    for t in range(block.size):
        given = block.values + (t * block.channels + part.column)
        if given[0] < INFINITY:  # false for NaN
            for j in range(part.states):
                scores[t * part.width + j] += given[j]


@routine
def prepare_nothing(part: Part, parameters: Floats) -> None:
    pass


@routine
def tally_nothing(part: Part, block: Block, weights: Floats) -> None:
    pass


@routine
def adapt_nothing(part: Part, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    pass


@routine
def refit_nothing(part: Part, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    pass
