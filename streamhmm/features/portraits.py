"""What each state of a model with a window is like, in its channels' own units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from streamhmm.emissions import checks
from streamhmm.kernels.runtime.layout import Array, IntArray

STRONGEST = 3
MOST_PIECES = 256  # of a state, for its spectrum
FAINTEST = 0.05  # of the strongest peak's power
PROMINENCE = 3.0  # of a peak's power over the median, once many pieces have averaged out the noise


@dataclass(frozen=True, eq=False)
class Portraits:
    """For K states and C channels. NaN is not known, or no such frequency."""

    levels: Array  # (K, C) the mean
    spreads: Array  # (K, C) the standard deviation
    frequencies: Array  # (K, C, 3) in cycles a step, strongest first

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            object.__setattr__(self, name, checks.read_only(np.array(given, np.float64)))

    @classmethod
    def unknown(cls, states: int, channels: int) -> Portraits:
        blank = np.full((states, channels, STRONGEST), np.nan)
        return cls(blank[..., 0], blank[..., 0], blank)

    @classmethod
    def of(
        cls, values: Array, steps: Array | None, path: IntArray, count: int, size: int
    ) -> Portraits:
        """From (T, C) readings and their states, under a window of `size` readings."""
        found = {name: at.copy() for name, at in vars(cls.unknown(count, values.shape[1])).items()}
        breaks = (np.diff(path) != 0) | (False if steps is None else steps[1:] != 1)
        starts = np.r_[0, 1 + np.flatnonzero(breaks)][: len(path)]
        lengths = np.diff(starts, append=len(path))
        for state in np.unique(path[path >= 0]):
            own = path[starts] == state
            length = int(min(max(4 * size, 256), lengths[own].max()))
            firsts = np.concatenate(
                [
                    np.arange(start, start + stay - length + 1, length // 2 + 1)
                    for start, stay in zip(starts[own], lengths[own], strict=True)
                ]
            )
            pieces = firsts[:: -(-len(firsts) // MOST_PIECES), None] + np.arange(length)
            for channel, column in enumerate(values.T):
                seen = column[(path == state) & np.isfinite(column)]
                if len(seen):
                    low, high = np.quantile(seen, [0.01, 0.99])
                    ends = 2 * low - high, 2 * high - low  # a wild value would drown the rest
                    level, spread = seen.clip(*ends).mean(), seen.clip(*ends).std()
                    found["levels"][state, channel], found["spreads"][state, channel] = (
                        level,
                        spread,
                    )
                    peaks = _peaks(np.nan_to_num(column[pieces].clip(*ends) - level))
                    found["frequencies"][state, channel, : len(peaks)] = peaks
        return cls(**found)

    def fits(self, states: int, channels: int) -> bool:
        shapes = [(states, channels)] * 2 + [(states, channels, STRONGEST)]
        return [field.shape for field in vars(self).values()] == shapes

    def moments(self, probabilities: Array) -> tuple[Array, Array]:
        """A reading's mean and variance under each row of probabilities."""
        mean = probabilities @ self.levels
        squares = self.spreads**2 + (self.levels - mean[:, None]) ** 2
        return mean, np.einsum("tk,tkc->tc", probabilities, squares)


def _peaks(pieces: Array) -> Array:
    """The frequencies that stand out of Welch's spectrum, placed between its bins by a parabola."""
    count, length = pieces.shape
    tapered = (pieces - pieces.mean(axis=1, keepdims=True)) * np.hanning(length)
    power = (abs(np.fft.fft(tapered)) ** 2).mean(axis=0) + np.finfo(float).tiny
    bins = np.arange(2, length // 2 + 1)
    near = power[(bins[:, None] + np.arange(-2, 3)) % length]
    floor = np.median(power) * (PROMINENCE + 12 / count)
    peaks = (near.argmax(axis=1) == 2) & (near[:, 2] > max(floor, FAINTEST * power.max()))
    order = np.argsort(-near[peaks, 2])[:STRONGEST]
    before, at, after = np.log(near[peaks][order, 1:4]).T
    return np.asarray(
        (bins[peaks][order] + (after - before) / (4 * at - 2 * (before + after))) / length
    )
