"""Counts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Refusal, Site
from streamhmm.emissions.guessing import BLUR, Evidence
from streamhmm.kernels.arithmetic import log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    is_finite,
    kernel,
    load,
    maximum,
    routine,
    splat,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.kernels.scores.diagonal import HALF_LOG_TWO_PI, tally_diagonal
from streamhmm.kernels.scores.following import LEAST_ANCHOR, Moments, follow_moments
from streamhmm.kernels.scores.part import WILD_DEVIATIONS, Part, Rules, summarise
from streamhmm.kernels.scores.refitting import Prior, mean_or

TABLE_SIZE = 256  # from here on, three terms of Stirling's series are exact
LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(TABLE_SIZE)])


class Poisson(Emission):
    """`rates` is (K, D), or (K,) for one channel: the mean count in each state."""

    family = "poisson"
    rates: Array

    def __init__(self, rates: ArrayLike) -> None:
        means = checks.shaped("rates", rates, "states, channels")
        checks.require("rates", means, means >= 0, "zero or more, not negative")
        self._hold(rates=means, state_count=means.shape[0], channel_count=means.shape[1])

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        return cls(np.maximum(evidence.means, BLUR))

    def arguments(self) -> dict[str, Any]:
        return {"rates": self.rates}

    def refusals(self, values: Array) -> Iterator[Refusal]:
        wrong = np.isfinite(values) & ((values < 0) | (values != np.floor(values)))
        yield wrong, "not a count: a Poisson reading is a whole number from 0"

    def bind(self, site: Site) -> Part:
        part = Counts(prepare=prepare_poisson, score=score_poisson, log_factorials=LOG_FACTORIALS)
        site.place(part, self, tally_diagonal, adapt_poisson, refit_poisson)
        site.moments(part, self.rates, self.rates + 1e-9)
        part.set(logs=site.derived("logs", *self.rates.T.shape))
        return part

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rates[states]).astype(np.float64)

    def learned(self, parameters: Fields) -> Self:
        return type(self)(parameters["means"].T)


class Counts(Moments):
    """A channel scores x log(rate) - rate - log(x!). `means` holds the rates."""

    logs: int
    log_factorials: Floats


@routine
def prepare_poisson(part: Counts, parameters: Floats) -> None:
    for cell in range(0, part.channels * part.width, LANES):
        rate = load(parameters + (part.means + cell))
        store(parameters + (part.logs + cell), log(rate))
        summarise(part, parameters, cell, rate, rate, WILD_DEVIATIONS * (sqrt(rate) + 1.0))


@kernel
def _score_large(rate: Lanes, count: float) -> Lanes:
    """By Stirling, x (log(1 + u) - u) - log(2 pi x) / 2 - series, for a rate of (1 + u) x.

    The plain form's terms are each about x log x, and would cancel away the digits that matter.
    """
    ratio, excess = rate / count, (rate - count) / count
    rounding = where(ratio > 0.5, (excess - (ratio - 1.0)) / ratio, 0.0)
    series = (1 / 12 - 1 / (360 * count * count)) / count
    constant = 0.5 * log(splat(count)) + (HALF_LOG_TWO_PI + series)
    return (log(ratio) - excess + rounding) * count - constant


@routine
def score_poisson(part: Counts, block: Block, scores: Floats) -> None:
    width = part.width
    for t in range(block.size):
        for channel in range(part.channels):
            count = block.values[t * block.channels + part.column + channel]
            if is_finite(count):
                for j in range(0, width, LANES):
                    at, row = block.parameters + (channel * width + j), scores + (t * width + j)
                    if count < TABLE_SIZE:
                        score = load(at + part.logs) * count if count > 0.0 else splat(0.0)
                        score -= load(at + part.means) + part.log_factorials[int(count)]
                    else:
                        score = _score_large(load(at + part.means), count)
                    store(row, load(row) + score)


@routine
def adapt_poisson(part: Counts, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    follow_moments(part, parameters, statistics, rules)
    for cell in range(0, part.channels * part.width, LANES):
        at = parameters + cell
        start = load(at + part.anchor_means)
        rate = maximum(load(at + part.means), start * LEAST_ANCHOR)
        store(at + part.means, where(start > 0.0, rate, 0.0))


@routine
def refit_poisson(part: Counts, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    """A rate is also a variance, and has that floor."""
    for cell in range(0, part.channels * part.width, LANES):
        at, tallied = parameters + (part.means + cell), statistics + cell
        rate = load(at) + mean_or(load(tallied + part.sums), load(tallied + part.counts), 0.0)
        least = prior.least_variances[part.column + cell // part.width]
        store(at, where(load(at) > 0.0, maximum(rate, least), 0.0))
