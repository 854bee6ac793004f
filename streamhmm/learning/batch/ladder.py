"""Cut readings into pieces, and merge them from many states down to one.

The points may be levels or the features of windows. They are in units of their own noise, and
`overlap` of them in a row are worth one independent point.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamhmm.emissions.gaussian import Gaussian
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.batch.starts import k_means
from streamhmm.model import inference
from streamhmm.model.hmm import HMM

CHANGE = 8.0  # nats that a change of state costs
EVIDENCE = 25.0  # the t squared at which a usual stay in one state is told from one in another
PARTS = 4  # of a usual stay, whose means show how a state wanders
MOST_PIECES = 64  # more are clustered before they are merged


class Rung(NamedTuple):
    path: IntArray
    states: int
    # The t squared of the two states that are most alike: between a usual stay in each, which
    # does not grow with the recording, and between all their points.
    by_stay: float
    in_all: float
    steady: float  # the same as the last, against how far the states wander within their stays


def rungs_of(points: Array, overlap: int, most: int, rng: np.random.Generator) -> list[Rung]:
    """From `most` states or fewer, down to one."""
    path, rungs = _pieces(points, overlap), list[Rung]()
    if path[-1] >= max(MOST_PIECES, 2 * most):
        path = k_means(_means(points, path)[1].round(3), max(MOST_PIECES, 2 * most), rng)[path]
    while not rungs or rungs[-1].states > 1:
        path = _merged(points, _renumbered(path), rungs[-1].states - 1 if rungs else most)
        for _ in range(2 if path.any() else 0):
            means = _means(points, path)[1]
            model = sticky(Gaussian(means, np.full(means.shape, float(overlap))))
            before, path = path, _renumbered(inference.viterbi(model, inference.Series(points)))
            if np.array_equal(before, path):
                break
        rungs.append(Rung(path, int(path.max()) + 1, *_evidence(points, path, overlap)))
    return rungs


def sticky(emission: Gaussian) -> HMM:
    count = emission.state_count
    moves = np.where(np.eye(count), 1.0, np.exp(-CHANGE))
    return HMM(np.full(count, 1 / count), moves / moves.sum(axis=1, keepdims=True), emission)


def _pieces(points: Array, reach: int) -> IntArray:
    """A cut wherever the points before and after differ more than they do anywhere near."""
    totals = np.vstack([np.zeros(points.shape[1]), points.cumsum(axis=0)])
    steps = ((totals[2 * reach :] - 2 * totals[reach:-reach] + totals[: -2 * reach]) ** 2).sum(1)
    highest = sliding_window_view(np.pad(steps, reach), 2 * reach + 1).max(axis=1)
    cuts = np.pad((steps >= highest) & (steps > 1e-6), (reach, reach - 1))
    return np.asarray(cuts.cumsum())


def _renumbered(path: IntArray) -> IntArray:
    return np.asarray((np.bincount(path) > 0).cumsum()[path] - 1)


def _means(points: Array, path: IntArray) -> tuple[Array, Array]:
    counts = np.bincount(path).astype(np.float64)
    return counts, np.column_stack([np.bincount(path, each) / counts for each in points.T])


def _merged(points: Array, path: IntArray, states: int) -> IntArray:
    """Ward's rule: the two states whose union adds least to the squared error go first."""
    counts, means = _means(points, path)
    owners = np.arange(len(counts))
    losses = ((means[:, None] - means) ** 2).sum(axis=2) * _joint(counts, counts[:, None])
    np.fill_diagonal(losses, np.inf)
    for _ in range(len(counts) - states):
        kept, gone = sorted(divmod(int(losses.argmin()), len(counts)))
        counts[kept] += counts[gone]
        means[kept] += (means[gone] - means[kept]) * counts[gone] / counts[kept]
        means[gone], owners[owners == gone] = np.inf, kept
        squares = ((means[kept] - means) ** 2).sum(axis=1)
        losses[kept] = losses[:, kept] = squares * _joint(counts, counts[kept])
        losses[gone] = losses[:, gone] = losses[kept, kept] = np.inf
    return _renumbered(owners[path])


def _evidence(points: Array, path: IntArray, overlap: int) -> tuple[float, float, float]:
    """The variance along a gap is the geometric mean of the noise's and the two states' own."""
    if not path.any():
        return np.inf, np.inf, np.inf
    counts, means = _means(points, path)
    stays = counts / np.bincount(path[np.diff(path, prepend=-1) != 0])
    residuals = [points[path == state] - mean for state, mean in enumerate(means)]
    gaps = means[:, None] - means
    squares, pairs = (gaps**2).sum(axis=2) + 1e-12, ~np.tri(len(means), dtype=bool)

    def deviations(scatters: Array) -> Array:
        scatters += 2 * overlap * scatters.sum(axis=0) / len(points)  # a brief state shows little
        along = ((gaps @ scatters) * gaps).sum(axis=2) / squares / (counts + 2 * overlap)[:, None]
        own = np.sqrt(abs(along) + 1e-9)
        return np.asarray((own + own.T) / 2)

    def least(variances: Array, sizes: Array) -> float:
        return float((squares / variances * _joint(sizes, sizes[:, None]))[pairs].min())

    quick = overlap * deviations(np.array([own.T @ own for own in residuals]))
    slow = deviations(np.array([*map(_scatter_of_sums, residuals, stays / PARTS)])) ** 2
    return least(quick, stays), least(quick, counts), least(slow, counts)


def _scatter_of_sums(residuals: Array, size: float) -> Array:
    """The plain scatter if the residuals are independent, and more if they wander."""
    size, totals = max(int(size), 1), np.vstack([0 * residuals[:1], residuals.cumsum(axis=0)])
    sums = totals[size:] - totals[:-size]
    return np.asarray(sums.T @ sums * (len(residuals) / len(sums) / size))


def _joint(sizes: Array, others: Array) -> Array:
    """For two means of so many points, one over the variance of their difference."""
    return np.asarray(1 / (1 / sizes + 1 / others))
