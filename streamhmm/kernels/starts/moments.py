"""Each state's mean and variance in each channel, over the values that are present."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import Floats, is_finite, kernel, routine
from streamhmm.kernels.scores.refitting import UNSEEN


@routine
def weighted_moments(
    values: Floats,
    weights: Floats,
    size: int,
    channels: int,
    states: int,
    means: Floats,
    variances: Floats,
) -> None:
    """`values` is (T, D), `weights` (T, K), and the results (K, D)."""
    for channel in range(channels):
        column, origin = values + channel, 0.0  # sums are taken from a value, to keep their digits
        for t in range(size):
            if is_finite(column[t * channels]):
                origin = column[t * channels]
                break
        for state in range(states):
            count, total, squares = _sums(column, channels, origin, size, weights + state, states)
            if not count > UNSEEN:
                count, total, squares = _sums(column, channels, origin, size, weights, 0)
            mean, cell = total / max(count, UNSEEN), state * channels + channel
            means[cell] = origin + mean
            variances[cell] = max(squares / max(count, UNSEEN) - mean * mean, 0.0)


@kernel
def _sums(
    column: Floats, step: int, origin: float, size: int, weights: Floats, stride: int
) -> tuple[float, float, float]:
    """With a stride of zero, every value weighs 1."""
    count = total = squares = 0.0
    for t in range(size):
        if is_finite(column[t * step]):
            weight, distance = weights[t * stride] if stride else 1.0, column[t * step] - origin
            count += weight
            total += weight * distance
            squares += weight * (distance * distance)
    return count, total, squares
