"""What a glance at one channel says: whether it holds levels, has a rhythm, and at what period."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamhmm.kernels.runtime.layout import Array

LAGS, STRETCH = 16, 256  # readings
LONGEST_PERIOD = 2048


def running_median(values: Array) -> Array:
    return np.sort(sliding_window_view(values, 9), axis=1)[:, 4].copy()


def holds_levels(values: Array) -> bool:
    """Whether its running median is most of it, and is mostly still even where it moves most.

    A train of pulses is like that too, but its edges slope and it soon comes back.
    """
    levels = running_median(values)
    moves = _stretches(abs(levels[4:] - levels[:-4]), STRETCH // 2)
    sizes = np.sqrt((moves**2).mean(axis=1))
    still = np.median(moves, axis=1) @ sizes < sizes @ sizes / 5
    lasting = np.mean((levels[LAGS:] - levels[:-LAGS]) ** 2) < 0.8 * levels.var()
    abrupt = np.mean(np.diff(levels) ** 2) > 0.19 * np.mean(moves**2)  # a sheer step has 1/4
    return bool(levels.var() > values.var() / 2 and still and (lasting or abrupt))


def share_of_two_levels(values: Array) -> float:
    """Of its running median's variance, with the best threshold."""
    levels = np.sort(running_median(values))
    below = np.arange(1, len(levels))
    between = (levels - levels.mean()).cumsum()[:-1] ** 2 / (below * below[::-1])
    return float(between.max() / (levels.var() + 1e-300))


def has_rhythm(values: Array, pooled: int = 1) -> bool:
    """Whether the changes of its means of `pooled` values foretell later changes.

    Those of any level, jumping or wandering under noise, do no more than undo the last one.
    """
    changes = np.diff(_stretches(values, pooled).mean(axis=1))
    limit = np.quantile(abs(changes), 0.9)
    rows = _stretches(changes.clip(-limit, limit), STRETCH)
    echoes = np.array([(rows[:, lag:] * rows[:, :-lag]).sum(axis=1) for lag in range(1, LAGS + 1)])
    echoes[0] = echoes[0].clip(0)
    echoes /= (rows**2).sum(axis=1) + 1e-300
    by_chance = 1.5 * LAGS / rows.shape[1]
    return bool((echoes**2).sum(axis=0).mean() > 2.25 * by_chance)


def period_of(values: Array) -> int:
    """The first lag at which (T, C) standardised values clearly come back, or 0.

    A lag that is very long beside their own swings is a routine of states, and no period.
    """
    size, lags = len(values), np.arange(min(len(values) // 2, LONGEST_PERIOD))
    padded = 1 << (size + len(lags)).bit_length()
    power = (abs(np.fft.rfft(values, padded, axis=0)) ** 2).mean(axis=1)
    echo = np.fft.irfft(power)[: len(lags)] / (size - lags)
    clear = (echo - np.minimum.accumulate(echo) > 0.5 * echo[0]) & (echo > 0.3 * echo[0])
    clear &= lags <= max(STRETCH, 32 * int(np.argmax(echo < echo[1] / 2)))
    peaks = np.flatnonzero(clear[1:-1] & (echo[1:-1] >= echo[:-2]) & (echo[1:-1] > echo[2:]))
    return int(peaks[0]) + 1 if len(peaks) else 0


def drifts(values: Array, window: int) -> bool:
    """Whether it is mostly a level that never covers half its range from one window to the next."""
    totals = np.append(0.0, values.cumsum())
    levels = (totals[window:] - totals[:-window]) / window
    largest = abs(levels[window:] - levels[:-window]).max(initial=0)
    return bool(levels.var() > values.var() / 2 and largest < np.ptp(levels) / 2)


def _stretches(values: Array, size: int) -> Array:
    size = min(size, len(values))
    return values[: len(values) // size * size].reshape(-1, size)
