"""What a channel's own values say is too fine, or too far out, to fit. None of it has a unit."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamhmm.kernels.runtime.layout import Array

HELD = 8  # readings in a row that make a level real, however far out it lies
BURSTS = 3  # briefer runs at one level that do so too
RARE, FEW = 0.01, 5  # the share, or if more the number, of values at each end that may be wild
# Changes of a median of HELD values, in their typical size. Gaussian ones hardly ever pass this.
JUMP = 7.0


def resolution(values: Array) -> float:
    """A small change from one value to the next: the step, if they are quantised."""
    changes = abs(np.diff(values))
    changes = changes[changes > 0]
    return float(np.quantile(changes, 0.1, method="lower")) if len(changes) else 0.0


def least_variance(values: Array) -> float:
    """The variance at which a Gaussian gives one step of the resolution all its probability.

    So a state gains nothing by closing in on a repeated value. Levels that are free of noise
    change seldom, and get the smaller variance that their changes amount to.
    """
    if step := resolution(values):
        return min(step * step / (2 * np.pi), float(np.mean(np.diff(values) ** 2)) / 2)
    level = float(values[0]) / 1000
    return level * level or 1.0  # a constant favours no state, whatever its variance


def repeats(values: Array) -> bool:
    """Whether a value is often the same as the last."""
    return bool(np.count_nonzero(np.diff(values) == 0) > len(values) / 10)


def creeps(column: Array) -> bool:
    """Whether it never moves as far as its own standard deviation in one reading."""
    values = column[np.isfinite(column)]
    return len(values) > 1 and bool(abs(np.diff(values)).max() < values.std())


def flickers_along(values: Array) -> bool:
    """Whether it is a coarse reading of a slow level, which wavers as it crosses each step.

    It holds three values or more, never skips one, and takes many of its changes back at once.
    """
    at = np.flatnonzero(np.diff(values))
    changes, stays = np.diff(values)[at], np.diff(at)
    if len(at) < 2 * HELD or abs(changes).max() > 1.5 * abs(changes).min():
        return False
    held = np.unique(values[at[1:]][stays >= HELD])
    undone = np.mean((stays <= 2) & (changes[1:] * changes[:-1] < 0))
    return bool(len(held) > 2 and undone > 1 / 3)


def switches(values: Array) -> bool:
    """Whether it goes between a few settings, often past others, as no slow level does."""
    settings, ranks = np.unique(values, return_inverse=True)
    moves = abs(np.diff(ranks))
    changes, skips = np.count_nonzero(moves), np.count_nonzero(moves > 1)
    return bool(4 * len(settings) <= changes <= len(values) / HELD and skips > changes / 8)


def wanders(column: Array) -> bool:
    """Whether it creeps beneath its noise and blips: its running median is slow, with no jumps."""
    values = column[np.isfinite(column)]
    if len(values) < HELD * HELD:
        return False
    levels = np.median(sliding_window_view(values, HELD)[:: HELD // 2], axis=1)
    changes = abs(levels[2:] - levels[:-2])
    slow = np.mean(changes**2) < levels.var() / 4
    smooth = changes.max() < max(levels.std(), JUMP * np.median(changes))
    return bool(slow and smooth) or flickers_along(values)


def wild(values: Array) -> NDArray[np.bool_]:
    """Which values are rare, brief, and further outside the others' range than it is wide."""
    tail = min(max(FEW, int(RARE * len(values))), len(values) // 20)
    if not tail:
        return np.zeros(len(values), bool)
    low, high = np.partition(values, [tail, -1 - tail])[[tail, -1 - tail]]
    runs = sliding_window_view(values, len(values) - HELD + 1)
    low, high = min(low, runs.max(axis=0).min()), max(high, runs.min(axis=0).max())
    step = resolution(values)
    margin = high - low + 3 * step
    low = _burst_level(values, values < low - margin, low)
    high = _burst_level(values, values > high + margin, high)
    margin = high - low + 3 * step
    return np.asarray((values < low - margin) | (values > high + margin))


def _burst_level(values: Array, far: NDArray[np.bool_], otherwise: float) -> float:
    """The level of the `far` values, if they are a machine's brief runs.

    Those come again and again, hold their level, and waver a little, as an error code does not.
    """
    at = np.flatnonzero(far[1:] & far[:-1])
    changes, level = abs(values[at + 1] - values[at]), values[at]
    held = changes < abs(level - otherwise) / 4
    bursts = np.count_nonzero(np.diff(at[held], prepend=-2) > 1)
    real = bursts >= BURSTS and 4 * held.sum() > far.sum() and np.ptp(level[held]) > 0
    return float(np.median(level[held])) if real else otherwise
