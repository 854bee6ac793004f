"""The readings that a fit works on, and the smaller or simpler views of them that it searches."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamhmm.emissions.base import Restraints
from streamhmm.emissions.guessing import Evidence, moments
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.batch import scales
from streamhmm.learning.batch.forms import CONTINUOUS, Form
from streamhmm.model.arguments import edges_of
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series

LONG_GAP = 100  # steps
STRETCH, STRETCHES = 250, 80  # an excerpt has about so many stretches of so many readings


@dataclass(frozen=True, eq=False)
class Training:
    values: Array  # (T, D), with NaN for all that is missing or wild
    steps: Array  # (T,) with 0 where a sequence starts
    labels: Array | None  # (T,) each reading's state, or NaN
    restraints: Restraints

    @classmethod
    def of(
        cls,
        given: Series,
        labels: Array | None,
        families: Sequence[str],
        names: Sequence[object],
        pseudocount: float,
    ) -> Training:
        """Leave out the wild values, and find each channel's least variance."""
        values, least = given.values.copy(), np.full(len(families), pseudocount / len(given.values))
        for at, (family, column) in enumerate(zip(families, values.T, strict=True)):
            present = np.isfinite(column)
            if not present.any():
                raise ValueError(f"channel {names[at]!r} has no values to fit: leave it out")
            if family != "log-likelihoods":
                column[~present] = np.nan
            with np.errstate(over="ignore", invalid="ignore"):
                if family in (*CONTINUOUS, "poisson"):
                    _drop_wild(column, labels)
                if family in CONTINUOUS:
                    kept = column[np.isfinite(column)]
                    least[at] = scales.least_variance(kept)
                    if not (1e-280 < least[at] < 1e280 and np.ptp(kept) < 1e140):
                        raise ValueError(f"channel {names[at]!r} varies beyond 1e±140: rescale it")
        assert given.steps is not None
        return cls(values, given.steps, labels, Restraints(least, pseudocount))

    def __len__(self) -> int:
        return len(self.values)

    @functools.cached_property
    def readings(self) -> Series:
        return Series(self.values, self.steps)

    def take(self, rows: IntArray) -> Training:
        """A sequence starts wherever rows are skipped."""
        steps = np.where(np.diff(rows, prepend=-2) == 1, self.steps[rows], 0.0)
        labels = None if self.labels is None else self.labels[rows]
        return Training(self.values[rows], steps, labels, self.restraints)

    def of_channels(self, channels: list[int]) -> Training:
        least = self.restraints.least_variances[channels]
        restraints = replace(self.restraints, least_variances=least)
        return replace(self, values=self.values.take(channels, axis=1), restraints=restraints)

    def without(self, channels: list[int]) -> Training:
        """With every value of these channels missing."""
        hidden = np.isin(np.arange(self.values.shape[1]), channels)
        return replace(self, values=np.where(hidden, np.nan, self.values))

    def labelled_only(self) -> Training:
        assert self.labels is not None
        return replace(self, values=np.where(np.isnan(self.labels)[:, None], np.nan, self.values))

    def broken_at_long_gaps(self) -> Training:
        return replace(self, steps=np.where(self.steps > LONG_GAP, 0.0, self.steps))

    def for_search(self) -> Training:
        """Of a bounded size, and without the gaps, which make an E-step slow."""
        return replace(self, steps=np.minimum(self.broken_at_long_gaps().steps, 1.0)).excerpt()

    def excerpt(self, size: int = STRETCH, count: int = STRETCHES) -> Training:
        """Evenly spaced stretches, with those that hold a rare level or label."""
        starts = np.arange(0, len(self), size)
        if len(starts) <= count:
            return self
        means, variances = moments(self.values, np.ones((len(self), 1)))
        scaled = np.nan_to_num((self.values - means) / np.sqrt(variances + 1e-300))
        levels = (np.add.reduceat(scaled, starts) / size).round(3)
        chosen = [*np.linspace(0, len(starts) - 1, count).astype(int)]
        chosen += [*levels.argmin(axis=0), *levels.argmax(axis=0)]
        if self.labels is not None:
            labelled = np.flatnonzero(np.isfinite(self.labels))
            chosen += [*labelled[np.unique(self.labels[labelled], return_index=True)[1]] // size]
            chosen += [*labelled[:: len(labelled) // count + 1] // size]
        return self.take(np.flatnonzero(np.isin(np.arange(len(self)) // size, chosen)))

    def guess(self, form: Form, weights: Array) -> HMM:
        return self.guesses([form], weights)[0]

    def guesses(self, forms: Sequence[Form], weights: Array) -> list[HMM]:
        """A start for EM in each form, where (T, K) `weights` say which readings each state has."""
        firsts, states = np.flatnonzero(self.steps[1:] == 0), weights.shape[1]
        moves = weights[:-1].T @ weights[1:] - weights[firsts].T @ weights[firsts + 1]
        moves += np.eye(states) + 1 / states
        initial = np.full(states, 1 / states)
        transitions = edges_of(moves / moves.sum(axis=1, keepdims=True), states)
        evidence = Evidence.of(self.values, weights, self.restraints.least_variances)
        return [HMM(initial, transitions, form.guess(evidence)) for form in forms]


def weights_of(path: IntArray, states: int) -> Array:
    """(T, K): 1 for each reading's state."""
    return np.eye(states).take(path, axis=0)


def _drop_wild(column: Array, labels: Array | None) -> None:
    """A labelled value is judged among those of its state, and the others among all."""
    rows = np.flatnonzero(np.isfinite(column))
    wild = scales.wild(column[rows])
    if labels is not None:
        states = labels[rows]
        for state in np.unique(states[np.isfinite(states)]):
            wild[states == state] = scales.wild(column[rows[states == state]])
    column[rows[wild]] = np.nan
