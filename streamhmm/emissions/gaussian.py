"""Gaussian readings, with independent channels or a full covariance."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Site
from streamhmm.emissions.guessing import Evidence
from streamhmm.kernels.runtime.language import LANES
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, buffer, padded
from streamhmm.kernels.scores import diagonal, full
from streamhmm.kernels.scores.part import Part


class Gaussian(Emission):
    """`means` and `variances` are (K, D), or (K,) for one channel; `covariances` is (K, D, D).

    `variances` is always there; `covariances` is None unless it was given.
    """

    family = "gaussian"
    means: Array
    variances: Array
    covariances: Array | None

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
    ) -> None:
        centres, matrices = checks.shaped("means", means, "states, channels"), None
        if (variances is None) == (covariances is None):
            raise ValueError("a Gaussian takes either variances or covariances")
        if covariances is not None:
            matrices = checked_covariances(covariances, centres)
            variances = np.diagonal(matrices, axis1=-2, axis2=-1)
        self._hold(
            means=centres,
            variances=checks.positive("variances", checks.like("variances", variances, centres)),
            covariances=matrices,
            state_count=centres.shape[0],
            channel_count=centres.shape[1],
        )

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        return cls(evidence.means, evidence.variances)

    @classmethod
    def guess_full(cls, evidence: Evidence) -> Self:
        means, variances = evidence.means, evidence.variances
        return cls(means, covariances=variances[:, None] * np.eye(means.shape[1]))

    def arguments(self) -> dict[str, Any]:
        if self.covariances is None:
            return {"means": self.means, "variances": self.variances}
        return {"means": self.means, "covariances": self.covariances}

    def bind(self, site: Site) -> Part:
        states, channels = self.means.shape
        if self.covariances is None:
            part = diagonal.Diagonal(
                prepare=diagonal.prepare_diagonal,
                score=diagonal.score_diagonal.at_width(padded(states)),
            )
            site.place(
                part,
                self,
                diagonal.tally_diagonal,
                diagonal.adapt_diagonal,
                diagonal.refit_diagonal,
            )
            site.moments(part, self.means, self.variances)
            part.set(
                scales=site.derived("scales", channels, states),
                constants=site.derived("constants", channels, states),
            )
            return part
        joint = full.Full(prepare=full.prepare_full, score=full.score_full)
        site.place(joint, self, full.tally_full, full.adapt_full, full.refit_full)
        site.moments(joint, self.means, self.variances)
        pivots = np.diagonal(np.linalg.cholesky(self.covariances), axis1=1, axis2=2) ** 2
        joint.set(
            **site.followed("covariances", self.covariances.transpose(1, 2, 0)),
            pivots=site.parameter("pivots", pivots.T, 1.0),
            factor=site.derived("factor", channels * channels + 1, states),
            products=site.statistic("products", channels, channels, states),
            order=np.zeros(channels, np.int64),
            partial=buffer(channels * channels + 1, padded(states)),
            scratch=buffer(channels, LANES),
            distances=buffer(channels, full.TOGETHER, padded(states)),
            counted=buffer(full.TOGETHER, padded(states)),
            matrices=buffer(2, channels, channels),
        )
        return joint

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(states), self.channel_count))
        if self.covariances is None:
            noise *= np.sqrt(self.variances)[states]
        else:
            for state, factor in enumerate(np.linalg.cholesky(self.covariances)):
                noise[states == state] = noise[states == state] @ factor.T
        return noise + self.means[states]

    def learned(self, parameters: Fields) -> Self:
        means = parameters["means"].T
        if self.covariances is None:
            return type(self)(means, parameters["variances"].T)
        return type(self)(means, covariances=parameters["covariances"].transpose(2, 0, 1))


def checked_covariances(given: ArrayLike, means: Array) -> Array:
    """Symmetric positive definite matrices, one for each row of the means."""
    matrices, shape = checks.numbers("covariances", given), (*means.shape, means.shape[-1])
    if shape not in (matrices.shape, (*matrices.shape, 1, 1)):
        raise ValueError(f"covariances has shape {matrices.shape}, but the means need {shape}")
    matrices = matrices.reshape(shape)
    for at in np.ndindex(shape[:-2]):
        matrix, name = matrices[at], f"covariances[{', '.join(map(str, at))}]"
        deviations = np.sqrt(checks.positive(f"the variances in {name}", np.diagonal(matrix)))
        if (abs(matrix - matrix.T) > 1e-6 * np.outer(deviations, deviations)).any():
            raise ValueError(f"{name} is not symmetric")
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(f"{name} is not positive definite") from None
    return checks.read_only((matrices + matrices.swapaxes(-1, -2)) / 2)
