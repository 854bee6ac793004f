"""Gaussian readings that depend on the one before."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import UNSEEN, Emission, Restraints, Site, mean_of
from streamhmm.emissions.guessing import Evidence
from streamhmm.emissions.search import maximise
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
        return cls(*evidence.moments(), 0.0)

    def arguments(self) -> dict[str, Any]:
        return {"means": self.means, "variances": self.variances, "coefficients": self.coefficients}

    def bind(self, site: Site) -> Part:
        part = lagged.Lagged(prepare=lagged.prepare_lagged, score=lagged.score_lagged)
        site.place(part, self, lagged.tally_lagged, lagged.adapt_lagged)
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

    def refit(self, statistics: Fields, restraints: Restraints) -> Self:
        """For a given coefficient the best mean and variance are closed forms: search over it."""
        alone, sums, squares = (statistics[name].T for name in ("counts", "sums", "squares"))
        pairs, x, y, xx, xy, yy = statistics["pairs"].transpose(0, 2, 1)

        def solve(slope: Array) -> tuple[Array, Array, Array]:
            lone = 1 - slope**2
            pull = (1 - slope) * (x - slope * y) + lone * sums
            move = pull / (pairs * (1 - slope) ** 2 + alone * lone + UNSEEN**2)
            errors = xx - 2 * slope * xy + slope**2 * yy + lone * squares - move * pull
            variance = mean_of(errors, pairs + alone, self.variances)
            variance = np.maximum(variance, restraints.least_variances)
            score = alone * np.log(lone) - (pairs + alone) * np.log(variance) - errors / variance
            return move, variance, score

        limit = lagged.LARGEST_COEFFICIENT
        slopes = maximise(lambda slope: solve(slope)[2], -limit, limit, self.coefficients)
        moves, variances, _ = solve(slopes)
        return type(self)(self.means + moves, variances, slopes)

    def learned(self, parameters: Fields) -> Self:
        return type(self)(**{name: parameters[name].T for name in self.arguments()})
