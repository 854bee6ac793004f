"""What a family makes its first guess from, as a start for EM."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamhmm.emissions.base import Symbols
from streamhmm.kernels.runtime.layout import Array
from streamhmm.kernels.starts.moments import weighted_moments

BLUR = 0.05  # of a first guess at probabilities, since EM is slow to leave one near zero


class Evidence(NamedTuple):
    values: Array  # (T, D) the family's own channels
    weights: Array  # (T, K) which readings each state has
    least_variances: Array  # (D,)
    means: Array  # (K, D), like the next
    variances: Array
    symbols: Symbols = ()  # of its first channel; empty for numbers
    components: int = 1  # that a mixture is to have

    @classmethod
    def of(cls, values: Array, weights: Array, least_variances: Array) -> Evidence:
        means, variances = moments(values, weights)
        return cls(values, weights, least_variances, means, np.maximum(variances, least_variances))

    def of_channels(self, span: slice, symbols: Symbols, components: int) -> Evidence:
        values, least = self.values[:, span], self.least_variances[span]
        means, variances = self.means[:, span], self.variances[:, span]
        return Evidence(values, self.weights, least, means, variances, symbols, components)


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """(K, D) means and variances. A state with no values in a channel gets those of them all."""
    (size, channels), states = values.shape, weights.shape[1]
    means, variances = np.empty((2, states, channels))
    values, weights = (np.ascontiguousarray(each, np.float64) for each in (values, weights))
    weighted_moments(values, weights, size, channels, states, means, variances)
    return means, variances
