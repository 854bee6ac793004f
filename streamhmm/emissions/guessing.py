"""What a family makes its first guess from, as a start for EM."""

from typing import NamedTuple

import numpy as np

from streamhmm.emissions.base import Symbols, mean_of
from streamhmm.kernels.runtime.layout import Array

BLUR = 0.05  # of a first guess at probabilities, since EM is slow to leave one near zero


class Evidence(NamedTuple):
    values: Array  # (T, D) the family's own channels
    weights: Array  # (T, K) which readings each state has
    least_variances: Array  # (D,)
    symbols: Symbols  # of its first channel; empty for numbers
    components: int  # that a mixture is to have

    def moments(self) -> tuple[Array, Array]:
        means, variances = moments(self.values, self.weights)
        return means, np.maximum(variances, self.least_variances)


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """(K, D) means and variances. A state with no values in a channel gets those of them all."""
    present = np.isfinite(values)
    origin = np.nan_to_num(values[present.argmax(axis=0), np.arange(values.shape[1])])
    centred = np.where(present, values - origin, 0.0)
    weights = np.column_stack([weights, np.ones(len(values))]).T
    counts = weights @ present
    sums = [weights @ power for power in (centred, centred**2)]
    means, squares = (
        mean_of(at[:-1], counts[:-1], mean_of(at[-1], counts[-1], 0.0)) for at in sums
    )
    return origin + means, np.maximum(squares - means**2, 0.0)
