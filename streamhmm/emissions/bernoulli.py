"""Channels that are on or off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Refusal, Site
from streamhmm.emissions.categorical import bind_table
from streamhmm.emissions.guessing import BLUR, Evidence
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.kernels.scores.part import Part


class Bernoulli(Emission):
    """`probabilities` is (K, D), or (K,) for one channel: that of a 1 rather than a 0."""

    family = "bernoulli"
    probabilities: Array

    def __init__(self, probabilities: ArrayLike) -> None:
        ones = checks.shaped("probabilities", probabilities, "states, channels")
        checks.require("probabilities", ones, (ones >= 0) & (ones <= 1), "from 0 to 1")
        self._hold(probabilities=ones, state_count=ones.shape[0], channel_count=ones.shape[1])

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        return cls(np.clip(evidence.means, BLUR, 1 - BLUR))

    def arguments(self) -> dict[str, Any]:
        return {"probabilities": self.probabilities}

    def refusals(self, values: Array) -> Iterator[Refusal]:
        wrong = np.isfinite(values) & (values != 0) & (values != 1)
        yield wrong, "neither 0 nor 1, as a Bernoulli reading must be"

    def _shares(self) -> Array:
        return np.stack([1 - self.probabilities, self.probabilities], axis=-1)

    def bind(self, site: Site) -> Part:
        return bind_table(site, self, self._shares().transpose(1, 2, 0), numeric=True)

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        ones = self.probabilities[states]
        return (rng.random(ones.shape) < ones).astype(np.float64)

    def learned(self, parameters: Fields) -> Self:
        shares = parameters["shares"]
        return type(self)((shares[:, 1] / shares.sum(axis=1)).T)
