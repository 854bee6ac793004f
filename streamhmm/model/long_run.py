"""What the chain does in the long run."""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.inference.edges import Edges
from streamhmm.kernels.runtime.layout import Array

MOST_SQUARINGS = 1100  # 2^1100 steps outlast the smallest probability that a float holds


def stationary(initial: Array, transitions: Array) -> Array:
    """By squaring, which subtracts nothing, and so suits rare moves and chains in several parts."""
    power = (transitions + np.eye(len(initial))) / 2  # the same shares, and never periodic
    for _ in range(MOST_SQUARINGS):
        before, power = power, power @ power
        power /= power.sum(axis=1, keepdims=True)
        if np.allclose(power, before, rtol=1e-12, atol=0.0):
            break
    return initial @ power


def expected_stay(edges: Edges) -> Array:
    leaving = edges.row_sums(np.where(edges.sources != edges.targets, edges.probabilities, 0.0))
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / leaving
