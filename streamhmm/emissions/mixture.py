"""Gaussian mixtures, for states that have several modes."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Emission, Site
from streamhmm.emissions.categorical import choose
from streamhmm.emissions.gaussian import Gaussian, checked_covariances
from streamhmm.emissions.guessing import Evidence
from streamhmm.kernels.block import block_capacity
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, buffer, padded, within
from streamhmm.kernels.scores import mixing
from streamhmm.kernels.scores.part import Part


class GaussianMixture(Emission):
    """`weights` is (K, M) for M components; `means` and `variances` are (K, M, D), or (K, M).

    `covariances`, in place of the variances, is (K, M, D, D).
    """

    family = "mixture"
    weights: Array
    means: Array
    variances: Array
    covariances: Array | None
    _components: Gaussian  # with component m of state k as its state m K + k

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
    ) -> None:
        shares = checks.shaped("weights", weights, "states, components")
        centres, matrices = checks.shaped("means", means, "states, components, channels"), None
        if centres.shape[:2] != shares.shape:
            raise ValueError(f"means has shape {centres.shape}, but weights has {shares.shape}")
        if (variances is None) == (covariances is None):
            raise ValueError("a GaussianMixture takes either variances or covariances")
        if covariances is None:
            spreads = checks.positive("variances", checks.like("variances", variances, centres))
            components = Gaussian(_flat(centres), _flat(spreads))
        else:
            matrices = checked_covariances(covariances, centres)
            components = Gaussian(_flat(centres), covariances=_flat(matrices))
        self._hold(
            weights=checks.distributions("weights", shares),
            means=centres,
            variances=_nested(components.variances, len(shares)),
            covariances=matrices,
            state_count=len(shares),
            channel_count=centres.shape[2],
            _components=components,
        )

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        """Each state's components lie along the direction in which its readings vary most."""
        means, variances = evidence.means, evidence.variances
        components, centres = evidence.components, []
        for own, mean, deviation in zip(evidence.weights.T, means, np.sqrt(variances), strict=True):
            scaled = np.nan_to_num((evidence.values - mean) / deviation)
            spreads, axes = np.linalg.eigh((scaled.T * own) @ scaled / max(own.sum(), 1.0))
            reach = axes[:, -1] * np.sqrt(spreads[-1]) * deviation
            centres.append(mean + np.linspace(-1, 1, components)[:, None] * reach)
        shares = np.full((len(means), components), 1 / components)
        return cls(shares, centres, np.repeat(variances[:, None] / 4, components, axis=1))

    def arguments(self) -> dict[str, Any]:
        return self._arguments(self.weights, self._components)

    def _arguments(self, weights: Array, components: Gaussian) -> dict[str, Any]:
        arrays = components.arguments().items()
        return {"weights": weights} | {name: _nested(at, self.state_count) for name, at in arrays}

    def bind(self, site: Site) -> Part:
        total = self.weights.size
        inner = site.inner("components").with_summary(total, self.channel_count)
        part = mixing.Mixture(prepare=mixing.prepare_mixture, score=mixing.score_mixture)
        site.place(part, self, mixing.tally_mixture, mixing.adapt_mixture, mixing.refit_mixture)
        site.shares(part, self.weights.T[None])
        part.set(
            components=self._components.bind(inner),
            logs=site.derived("logs", *self.weights.T.shape),
            scratch=buffer(block_capacity(padded(self.state_count)) + 1, padded(total)),
            terms=buffer(self.weights.shape[1], padded(self.state_count)),
        )
        return part

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        chosen = choose(self.weights, states, rng)
        return self._components.draw(chosen * self.state_count + states, rng)

    def learned(self, parameters: Fields) -> Self:
        components = self._components.learned(within(parameters, "components/"))
        return type(self)(**self._arguments(parameters["shares"][0].T, components))


def _flat(array: Array) -> Array:
    return array.swapaxes(0, 1).reshape(-1, *array.shape[2:])


def _nested(array: Array, states: int) -> Array:
    return array.reshape(-1, states, *array.shape[1:]).swapaxes(0, 1)
