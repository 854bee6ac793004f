"""How long each state lasts in the training readings, and whether inference should use that."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.batch.baum_welch import Climb
from streamhmm.learning.batch.training import LONG_GAP, Training
from streamhmm.learning.timing import rhythms_of
from streamhmm.model import inference
from streamhmm.model.hmm import HMM
from streamhmm.model.lengths import Lengths
from streamhmm.model.stays import LONGEST_MEAN, Stays

FOLDS, ROUNDS = 6, 3
FEWEST = 5  # whole stays, for a state to be given a law
EXCERPT = 200_000  # readings, at most, that the folds share
STANDARD_ERRORS = 2.0


class Runs(NamedTuple):
    """The stays whose start and end were both seen."""

    states: IntArray
    lengths: Array  # in steps
    firsts: IntArray  # the rows at which they start, and
    ends: IntArray  # those at which the next ones do

    @classmethod
    def of(cls, path: IntArray, steps: Array) -> Runs:
        broken = (steps == 0) | (steps > LONG_GAP)
        starts = np.flatnonzero(broken | (np.diff(path, prepend=-1) != 0))
        firsts, ends, clock = starts[:-1], starts[1:], np.cumsum(steps * ~broken)
        runs = cls(path[firsts], clock[ends] - clock[firsts], firsts, ends)
        return runs.where(~broken[firsts] & ~broken[ends])

    def where(self, kept: NDArray[np.bool_]) -> Runs:
        return Runs._make(column[kept] for column in self)

    def moments(self, count: int) -> tuple[Array, Array, Array]:
        """Each state's number of stays, and their mean and deviation."""
        counts = np.bincount(self.states, minlength=count).astype(np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = np.bincount(self.states, self.lengths, count) / counts
            squares = np.bincount(self.states, (self.lengths - means[self.states]) ** 2, count)
            return counts, means, np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))


def with_stays(model: HMM, training: Training, wanted: bool | None) -> HMM:
    """The plain model with its `lengths`, and with `stays` if they are wanted, or for None help."""
    count, runs = len(model.states), _runs(model, training)
    for _ in range(ROUNDS if wanted is not False else 0):
        plain = model.replace(stays=None)
        stays = _law(runs, plain, sure=not wanted)
        if stays is None or not (wanted or model.stays or _helps(plain, training, runs, stays)):
            break
        # Where states overlap, a plain path has blips and misses short stays.
        model, before = model.replace(stays=stays), runs
        runs = _runs(model, training)
        if len(runs.states) == len(before.states):
            break
    shortest, longest = np.full((2, count), np.nan)
    np.fmin.at(shortest, runs.states, runs.lengths)
    np.fmax.at(longest, runs.states, runs.lengths)
    rhythms = rhythms_of(model, training.readings)
    lengths = Lengths(*runs.moments(count), shortest, longest, rhythms)
    return model.replace(transitions=model.chain_edges, lengths=lengths)


def _runs(model: HMM, training: Training) -> Runs:
    labels, short = training.labels, training.broken_at_long_gaps()
    if labels is None:
        return Runs.of(inference.viterbi(model, short.readings), training.steps)
    if np.isnan(labels).any():
        labels = Climb(model.replace(stays=None), short).found.posteriors.argmax(axis=1)
    return Runs.of(labels.astype(np.int64), training.steps)


def _law(runs: Runs, model: HMM, sure: bool) -> Stays | None:
    """For the states that are more regular than geometric; if `sure`, beyond doubt."""
    counts, means, deviations = runs.moments(len(model.states))
    with np.errstate(divide="ignore", invalid="ignore"):
        limit = np.sqrt(means * (means - 1)) * (1 - sure * STANDARD_ERRORS / np.sqrt(counts + 1))
        timed = (counts >= (FEWEST if sure else 2)) & (deviations < limit) & (means <= LONGEST_MEAN)
        wider = np.sqrt((deviations**2 + 1 / 12) * (1 + 4 / counts))  # for what is yet to be seen
    timed &= np.isfinite(model.expected_stay())
    return Stays(*np.where(timed, [means, wider], np.nan)) if timed.any() else None


def _helps(plain: HMM, training: Training, runs: Runs, stays: Stays) -> bool:
    """Whether stretches are likelier under the others' stays, and their labels no worse told."""
    gains, right = np.zeros((2, FOLDS))
    for fold, rows in enumerate(np.array_split(np.arange(len(training)), FOLDS)):
        others = runs.where((runs.ends < rows[0]) | (runs.firsts > rows[-1]))
        law, held_out = _law(others, plain, sure=False), training.take(rows[: EXCERPT // FOLDS])
        if law is None:
            continue
        kept = np.where(np.isnan(stays.means), np.nan, [law.means, law.deviations])
        readings, surprise = held_out.broken_at_long_gaps().readings, np.empty(len(held_out))
        for sign, model in ((1, plain.replace(stays=Stays(*kept))), (-1, plain)):
            told = inference.filtered(model, readings, surprise=surprise).argmax(axis=1)
            gains[fold] -= sign * surprise.sum()
            right[fold] += sign * np.sum(told == held_out.labels)
    error = 1 / math.sqrt(FOLDS)
    likelier = gains.mean() > STANDARD_ERRORS * error * gains.std(ddof=1)
    return bool(likelier and right.mean() >= -error * right.std(ddof=1))
