"""Student-t readings: like Gaussian ones, but a wild value says little about the state."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Site
from streamhmm.emissions.guessing import Evidence
from streamhmm.kernels.arithmetic import log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Lanes,
    any_lane,
    fma,
    is_finite,
    kernel,
    load,
    maximum,
    minimum,
    routine,
    splat,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.kernels.scores.diagonal import Diagonal, adapt_diagonal, add_moments
from streamhmm.kernels.scores.gamma import log_gamma, log_less_digamma
from streamhmm.kernels.scores.part import WILD_DEVIATIONS, Part, summarise
from streamhmm.kernels.scores.refitting import UNSEEN, Prior, mean_or

LEAST_DOF, MOST_DOF = 2.5, 30.0  # as fitted: from just enough for a variance to all but Gaussian
DOF_ROUNDS = 10  # of solving for the best, each of which gains a digit


class StudentT(Emission):
    """Each channel is mean + scale t, with `dof` degrees of freedom, independently of the others.

    Each argument is (K, D), or (K,) for one channel; `scales` and `dof` may be one number.
    """

    family = "student"
    means: Array
    scales: Array
    dof: Array

    def __init__(self, means: ArrayLike, scales: ArrayLike, dof: ArrayLike = 4.0) -> None:
        centres = checks.shaped("means", means, "states, channels")
        self._hold(
            means=centres,
            scales=checks.positive("scales", checks.like("scales", scales, centres)),
            dof=checks.positive("dof", checks.like("dof", dof, centres)),
            state_count=centres.shape[0],
            channel_count=centres.shape[1],
        )
        checks.require("scales", self.scales, abs(np.log10(self.scales)) < 150, "within 1e±150")
        checks.require("dof", self.dof, self.dof <= 1e6, "at most 1e6: beyond that, use a Gaussian")

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        means, variances = evidence.means, evidence.variances
        return cls(means, np.sqrt(np.maximum(variances / 2, evidence.least_variances)), 4.0)

    def arguments(self) -> dict[str, Any]:
        return {"means": self.means, "scales": self.scales, "dof": self.dof}

    def bind(self, site: Site) -> Part:
        part = Student(prepare=prepare_student, score=score_student)
        site.place(part, self, tally_student, adapt_diagonal, refit_student)
        site.moments(part, self.means, self.scales**2)
        dof, shape = self.dof.T, self.dof.T.shape
        part.set(
            dof=site.parameter("dof", dof, 4.0),
            scales=site.derived("scales", *shape),
            constants=site.derived("constants", *shape),
            precisions=site.statistic("precisions", *shape),
            log_precisions=site.statistic("log_precisions", *shape),
        )
        return part

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        return self.means[states] + self.scales[states] * rng.standard_t(self.dof[states])

    def learned(self, parameters: Fields) -> Self:
        means, squares, dof = (parameters[name].T for name in ("means", "variances", "dof"))
        return type(self)(means, np.sqrt(squares), dof)


class Student(Diagonal):
    """A channel scores constant - (dof + 1) / 2 log(1 + ((x - mean) scale)^2).

    `variances` holds the squares of the family's scales.
    """

    dof: int
    precisions: int  # in the statistics, like the next
    log_precisions: int


@routine
def prepare_student(part: Student, parameters: Floats) -> None:
    for cell in range(0, part.channels * part.width, LANES):
        at = parameters + cell
        square, dof = load(at + part.variances), load(at + part.dof)
        store(at + part.scales, 1.0 / sqrt(square * dof))
        peak = log_gamma(fma(dof, 0.5, 0.5)) - log_gamma(dof * 0.5) - log(dof * math.pi) * 0.5
        store(at + part.constants, fma(log(square), -0.5, peak))
        variance = where(dof > 2.0, square * dof / (dof - 2.0), INFINITY)
        reach = WILD_DEVIATIONS * sqrt(square) * (1.0 + 8.0 / dof)
        summarise(part, parameters, cell, load(at + part.means), variance, reach)


@routine
def score_student(part: Student, block: Block, scores: Floats) -> None:
    width = part.width
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            at = block.parameters + (channel * width + j)
            mean, scale = load(at + part.means), load(at + part.scales)
            power = fma(load(at + part.dof), -0.5, -0.5)
            for t in range(block.size):
                value = block.values[t * block.channels + part.column + channel]
                if is_finite(value):
                    z, row = (value - mean) * scale, scores + (t * width + j)
                    logs, huge = log(fma(z, z, 1.0)), z * z > 1e300
                    if any_lane(huge):  # the square overflows, though its log does not
                        distance = maximum(value - mean, mean - value)
                        logs = where(huge, 2.0 * (log(distance) + log(scale)), logs)
                    store(row, load(row) + fma(power, logs, load(at + part.constants)))


@routine
def tally_student(part: Student, block: Block, weights: Floats) -> None:
    width = part.width
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            at = block.parameters + (channel * width + j)
            mean, scale = load(at + part.means), load(at + part.scales)
            at_centre = 1.0 + 1.0 / load(at + part.dof)
            count = total = squares = precisions = logs = splat(0.0)
            for t in range(block.size):
                value = block.values[t * block.channels + part.column + channel]
                if is_finite(value):
                    weight, z = load(weights + (t * width + j)), (value - mean) * scale
                    precision = at_centre / minimum(fma(z, z, 1.0), 1e300)
                    pull = weight * precision * (value - mean)
                    count, precisions = count + weight, fma(weight, precision, precisions)
                    total, squares = total + pull, fma(pull, value - mean, squares)
                    logs = fma(weight, log(precision), logs)
            at = block.statistics + (channel * width + j)
            add_moments(part, at, count, total, squares)
            store(at + part.precisions, load(at + part.precisions) + precisions)
            store(at + part.log_precisions, load(at + part.log_precisions) + logs)


@routine
def refit_student(part: Student, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    """A t is a Gaussian of random precision; the E-step gave each reading its expectation."""
    for cell in range(0, part.channels * part.width, LANES):
        at, tallied = parameters + cell, statistics + cell
        count, total = load(tallied + part.counts), load(tallied + part.sums)
        precisions, dof = load(tallied + part.precisions), load(at + part.dof)
        move = mean_or(total, precisions, 0.0)
        square = mean_or(
            load(tallied + part.squares) - move * total, count, load(at + part.variances)
        )
        excess = load(tallied + part.log_precisions) - precisions
        excess -= count * log_less_digamma(fma(dof, 0.5, 0.5))
        best = _best_dof(mean_or(excess, count, 0.0))
        gain = count * (_constant(best) - _constant(dof)) + (best - dof) * 0.5 * excess
        least = prior.least_variances[part.column + cell // part.width]
        # Values narrower than the floor would pass for light tails, though they show none at all.
        store(at + part.dof, where(square > least, where(gain > UNSEEN, best, dof), dof))
        store(at + part.means, load(at + part.means) + move)
        store(at + part.variances, maximum(square, least))


@kernel
def _constant(dof: Lanes) -> Lanes:
    """The M-step maximises this plus dof / 2 times the mean of log(precision) - precision."""
    return dof * 0.5 * log(dof * 0.5) - log_gamma(dof * 0.5)


@kernel
def _best_dof(mean: Lanes) -> Lanes:
    """Where log_less_digamma(dof / 2) = -1 - mean. Its product with dof hardly varies."""
    wanted = maximum(-1.0 - mean, 0.5 / MOST_DOF)
    dof = 1.0 / wanted
    for _ in range(DOF_ROUNDS):
        dof *= log_less_digamma(dof * 0.5) / wanted
    return minimum(maximum(dof, LEAST_DOF), MOST_DOF)
