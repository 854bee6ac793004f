"""Gaussian readings that depend on the one before."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Site
from streamhmm.emissions.guessing import Evidence
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.kernels.scores import lagged
from streamhmm.kernels.scores.part import Part


class Autoregressive(Emission):
    """Each channel is mean + coefficient (its last value - mean) + noise of the given variance.

    With no last value (at the start, or after a gap or a missing one) it has the state's
    stationary distribution, of variance / (1 - coefficient^2). Each argument is (K, D) or (K,).
    """

    family = "autoregressive"
    means: Array
    variances: Array
    coefficients: Array

    def __init__(self, means: ArrayLike, variances: ArrayLike, coefficients: ArrayLike) -> None:
        centres = checks.shaped("means", means, "states, channels")
        slopes = checks.like("coefficients", coefficients, centres)
        checks.require("coefficients", slopes, abs(slopes) < 1, "strictly between -1 and 1")
        self._hold(
            means=centres,
            variances=checks.positive("variances", checks.like("variances", variances, centres)),
            coefficients=slopes,
            state_count=centres.shape[0],
            channel_count=centres.shape[1],
        )

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        return cls(evidence.means, evidence.variances, 0.0)

    def arguments(self) -> dict[str, Any]:
        return {"means": self.means, "variances": self.variances, "coefficients": self.coefficients}

    def bind(self, site: Site) -> Part:
        part = lagged.Lagged(prepare=lagged.prepare_lagged, score=lagged.score_lagged)
        site.place(part, self, lagged.tally_lagged, lagged.adapt_lagged, lagged.refit_lagged)
        site.moments(part, self.means, self.variances)
        slopes = self.coefficients.T
        derived = ("scales", "constants", "alone_scales", "alone_constants")
        part.set(
            **site.followed("coefficients", slopes),
            **{name: site.derived(name, *slopes.shape) for name in derived},
            pairs=site.statistic("pairs", lagged.PAIR_PLANES, *slopes.shape),
        )
        if site.start_weight is not None:
            spread = site.start_weight * self.variances.T / (1 - slopes**2)
            part.set(leverage=site.parameter("leverage", spread, 1.0))
        return part

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        means, slopes = self.means[states], self.coefficients[states]
        values = rng.standard_normal(means.shape) * np.sqrt(self.variances)[states]
        values[:1] /= np.sqrt(1 - slopes[:1] ** 2)
        lagged.run_recursion(values, means, slopes, values.size, self.channel_count)
        return values

    def learned(self, parameters: Fields) -> Self:
        return type(self)(**{name: parameters[name].T for name in self.arguments()})
