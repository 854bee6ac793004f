"""The best model with a given number of states: several starts, raced against each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamhmm.emissions.guessing import moments
from streamhmm.kernels.runtime.layout import Array, IntArray, padded
from streamhmm.kernels.starts.k_means import TRIALS, Cloud, Clustering, cluster
from streamhmm.learning.batch.baum_welch import Climb, Progress
from streamhmm.learning.batch.forms import Form
from streamhmm.learning.batch.training import Training, weights_of
from streamhmm.model.hmm import HMM

ROUGH = 1e-4  # nats a reading: convergence enough to compare models
HEATS = ((3, 4), (6, 2), (20, 1))  # the iterations of each, and how many go on from it
MOST_SPLITS = 12  # the largest states
SYMBOLS_CLUSTERED = 24  # the commonest of a channel
LLOYD_POINTS = 2000


class Choice(NamedTuple):
    """What a search hands to EM, and to the report."""

    start: HMM
    training: Training
    states_tried: int = 0
    accuracies: Mapping[str, float] = {}
    muted: Sequence[int] = ()  # the channels that are alike in every state


class Starts:
    """Each start clusters one view of the readings, to find states however they differ."""

    def __init__(self, training: Training, forms: Sequence[Form], rng: np.random.Generator) -> None:
        self.training, self.forms, self.rng = training, forms, rng
        level = np.hstack([*map(_features, training.values.T, forms[0].symbols)])
        last = np.vstack([level[:1], level[:-1]])
        change, slow = abs(level - last), _averaged(level, 16)
        spread = _standardised(_averaged(np.sqrt(change), 16))
        self.in_noise_units = level / np.maximum(change.mean(axis=0), 1e-3)
        views = [level, self.in_noise_units, _averaged(level, 4), slow, np.hstack([slow, spread])]
        # Rounding, so that other units or an offset break no tie another way.
        self._views = [view.round(3) for view in views]
        self._further_views = [view.round(3) for view in (spread, np.hstack([last, level]))]

    def best(
        self, states: int, progress: Progress, rounds: int = 1, fewer: Climb | None = None
    ) -> Climb:
        """`fewer` has one state less. Splitting its states finds those too close for a view of
        all the readings to part, such as standby and a fan beside a heater."""
        partitions = self._partitions(states, rounds)
        guesses = [
            guess for each in partitions for guess in self.training.guesses(self.forms, each)
        ]
        if fewer and states > 2:
            form, path = Form.of(fewer.model.emission), fewer.found.posteriors.argmax(axis=1)
            splits = self._splits(path, states - 1, states)
            guesses += [self.training.guess(form, each) for each in splits]
        return race(guesses, self.training, progress, rounds)

    def thorough(self, states: int, progress: Progress) -> Climb:
        """More starts. Then, since EM cannot carry a spare state to where one is lacking, the two
        that overlap most are merged and another is split, for as long as that helps."""
        best = self.best(states, progress, rounds=2)
        form = Form.of(best.model.emission)
        for _ in range(states - 2):
            guesses = [
                self.training.guess(form, each) for each in self._moves(best.found.posteriors)
            ]
            if (
                not guesses
                or (rival := race(guesses, self.training, progress)).score < best.score + 1
            ):
                break
            best = rival
        return best

    def _moves(self, posteriors: Array) -> Iterator[Array]:
        states, overlap = posteriors.shape[1], posteriors.T @ posteriors + 1e-9
        overlap /= np.sqrt(np.outer(overlap.diagonal(), overlap.diagonal()))
        kept, freed = divmod(int(np.triu(overlap, 1).round(6).argmax()), states)
        merged = posteriors.argmax(axis=1)
        merged[merged == freed] = kept
        return self._splits(merged, freed, states)

    def _splits(self, path: IntArray, freed: int, states: int) -> Iterator[Array]:
        for state in np.argsort(-np.bincount(path), kind="stable")[:MOST_SPLITS]:
            if len(rows := np.flatnonzero(path == state)) > 1:
                moved = path.copy()
                moved[rows[k_means(self._views[0][rows], 2, self.rng) == 1]] = freed
                yield weights_of(moved, states)

    def _partitions(self, states: int, rounds: int) -> Iterator[Array]:
        seen = set()
        for view in self._views + (self._views + self._further_views) * (rounds - 1):
            clusters = k_means(view, states, self.rng)
            if (sizes := tuple(np.sort(np.bincount(clusters)))) not in seen:
                seen.add(sizes)
                yield weights_of(clusters, states)


def race(guesses: Sequence[HMM], training: Training, progress: Progress, rounds: int = 1) -> Climb:
    """Every guess gets a few iterations, and the leaders more. `rounds` multiplies both."""
    states = len(guesses[0].states)
    field: list[Climb] = []
    for heat, (iterations, places) in enumerate(HEATS):
        entrants, field = field or (Climb(guess, training) for guess in guesses), []
        for number, climb in enumerate(entrants):
            done = (heat + number / len(guesses)) / len(HEATS)
            progress(f"trying {states} state{'s' * (states > 1)}", done)
            field.append(climb.run(iterations * rounds, ROUGH))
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


def k_means(points: Array, count: int, rng: np.random.Generator) -> IntArray:
    """The cluster of each of (T, C) points."""
    (size, columns), clusters = points.shape, np.empty(len(points), np.int64)
    job = Clustering(
        points=_by_columns(points, 0),
        sample=_by_columns(points[:: size // LLOYD_POINTS + 1], count),
        columns=columns,
        count=count,
        uniforms=rng.random((count, TRIALS)),
        centres=np.zeros((count, columns)),
        sums=np.zeros((count, columns + 1)),
        nearest=np.zeros(padded(size + count)),
        clusters=clusters,
    )
    cluster(job)
    return clusters


def _by_columns(points: Array, room: int) -> Cloud:
    size = room + len(points)
    values = np.zeros((points.shape[1], padded(size)))
    values[:, room:size] = points.T
    return Cloud(size=size, width=padded(size), values=values)
