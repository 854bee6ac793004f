"""The best value of one parameter, where an M-step has no closed form."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from streamhmm.kernels.runtime.layout import Array

GRID, ROUNDS = 33, 6  # each round narrows the range sixteen times


def maximise(objective: Callable[[Array], Array], low: float, high: float, present: Array) -> Array:
    """For each cell its best value in [low, high], or the present one if that is no worse.

    The objective takes candidates along a new first axis.
    """
    lows, highs = np.full(present.shape, low), np.full(present.shape, high)
    for _ in range(ROUNDS):
        grid = np.linspace(lows, highs, GRID)
        best = np.take_along_axis(grid, objective(grid).argmax(axis=0)[None], axis=0)[0]
        spacing = grid[1] - grid[0]
        lows, highs = np.maximum(best - spacing, low), np.minimum(best + spacing, high)
    found, kept = objective(np.stack([best, present]))
    return np.where(found > kept, best, present)
