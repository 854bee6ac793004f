"""The best model with a given number of states: several starts, raced against each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamhmm.kernels.layout import Array, IntArray
from streamhmm.learning.baum_welch import Climb, Progress
from streamhmm.learning.forms import Form, moments
from streamhmm.learning.training import Training
from streamhmm.model.hmm import HMM

ROUGH = 1e-4  # nats a reading: convergence enough to compare models
HEATS = ((3, 4), (6, 2), (20, 1))  # the iterations of each, and how many go on from it
SYMBOLS_CLUSTERED = 24  # the commonest of a channel
LLOYD_ROUNDS, LLOYD_POINTS = 8, 2000


class Choice(NamedTuple):
    """What a search hands to EM, and to the report."""

    start: HMM
    training: Training
    states_tried: int = 0
    accuracies: Mapping[str, float] = {}


class Starts:
    """Each start clusters one view of the readings, so that states are found whether they differ
    in level, in their average over a stay, or in spread."""

    def __init__(self, training: Training, forms: Sequence[Form], rng: np.random.Generator) -> None:
        self.training, self._forms, self._rng = training, forms, rng
        level = np.hstack([*map(_features, training.values.T, forms[0].symbols)])
        change = np.sqrt(abs(np.diff(level, axis=0, prepend=level[:1])))
        noise = np.maximum(np.mean(change**2, axis=0), 1e-3)
        spread = _standardised(_averaged(change, 16))
        views = [level, level / noise, _averaged(level, 4), _averaged(level, 16)]
        views.append(np.hstack([views[-1], spread]))
        # Rounding, so that other units or an offset break no tie another way.
        self._views = [view.round(3) for view in views]

    def best(self, states: int, progress: Progress, rounds: int = 1) -> Climb:
        partitions = self._partitions(states, rounds)
        guesses = [self.training.guess(form, each) for each in partitions for form in self._forms]
        return race(guesses, self.training, progress, rounds)

    def _partitions(self, states: int, rounds: int) -> Iterator[Array]:
        seen = set()
        for view in self._views * rounds:
            clusters = _k_means(view, states, self._rng)
            if (sizes := tuple(np.sort(np.bincount(clusters)))) not in seen:
                seen.add(sizes)
                yield np.eye(states)[clusters]


def race(guesses: Sequence[HMM], training: Training, progress: Progress, rounds: int = 1) -> Climb:
    """Every guess gets a few iterations, and the leaders more; `rounds` times as many do."""
    states = len(guesses[0].states)
    field: list[Climb] = []
    for heat, (iterations, places) in enumerate(HEATS):
        entrants, field = field or (Climb(guess, training) for guess in guesses), []
        for climb in entrants:
            done = (heat + len(field) / len(guesses)) / len(HEATS)
            progress(f"trying {states} state{'s' * (states > 1)}", done)
            field.append(climb.run(iterations, ROUGH))
        field = sorted(field, key=lambda climb: -climb.score)[: places * rounds]
    return field[0]


def _features(column: Array, symbols: Sequence[object]) -> Array:
    """A number in standard units, or a symbol as indicators. A missing value repeats the last."""
    present = np.isfinite(column)
    last = np.maximum.accumulate(np.where(present, np.arange(len(column)), present.argmax()))
    column = np.nan_to_num(column[last, None])
    if not symbols:
        return _standardised(column)
    commonest = np.argsort(-np.bincount(column[:, 0].astype(np.int64)), kind="stable")
    return np.asarray(column == commonest[:SYMBOLS_CLUSTERED], np.float64)


def _standardised(values: Array) -> Array:
    means, variances = moments(values, np.ones((len(values), 1)))
    return np.asarray((values - means) / np.sqrt(np.where(variances > 0, variances, 1.0)))


def _averaged(values: Array, reach: int) -> Array:
    """The mean of the rows within `reach` of each."""
    totals = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
    rows = np.arange(len(values))
    low, high = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, len(values))
    return np.asarray((totals[high] - totals[low]) / (high - low)[:, None])


def _k_means(points: Array, count: int, rng: np.random.Generator) -> IntArray:
    """Greedy k-means++ on all the points, then Lloyd's rounds on a sample."""
    norms = (points**2).sum(axis=1)
    seeds, nearest = [], np.full(len(points), 1e100)
    for _ in range(count):
        totals = nearest.cumsum()
        tried = np.searchsorted(totals, rng.random(4) * totals[-1])
        distances = norms[tried, None] - 2 * points[tried] @ points.T + norms
        distances = np.minimum(abs(distances), nearest)
        seeds.append(tried[best := distances.sum(axis=1).argmin()])
        nearest = distances[best]
    centres = points[seeds]
    sample = np.vstack([centres, points[:: len(points) // LLOYD_POINTS + 1]])
    for _ in range(LLOYD_ROUNDS):
        members = np.eye(count)[_nearest(sample, centres)].T
        centres = (members @ sample + centres) / (members.sum(axis=1, keepdims=True) + 1)
    return _nearest(points, centres)


def _nearest(points: Array, centres: Array) -> IntArray:
    return np.asarray((points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1))
