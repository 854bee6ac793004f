"""Fitting from labels, with the family chosen by its accuracy on readings that it has not seen."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streamhmm.emissions.guessing import Evidence
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.batch import scales
from streamhmm.learning.batch.baum_welch import Climb, Progress
from streamhmm.learning.batch.forms import Form
from streamhmm.learning.batch.starts import ROUGH, Choice
from streamhmm.learning.batch.training import Training
from streamhmm.model import inference
from streamhmm.model.hmm import HMM

FOLDS, ITERATIONS = 8, 10


def search(training: Training, form: Form, states: int, progress: Progress) -> Choice:
    """The first candidate within a standard error of the most accurate.

    Unlabelled readings help if the family suits them, and otherwise pull the states away from
    what the labels mean. So each family is also a candidate without them.
    """
    whole, muted = training, _unhelpful(training, form, states)
    training = training.without(muted)
    assert training.labels is not None
    sources = {"": training}
    if np.isnan(training.labels).any():
        sources[" from labelled readings alone"] = training.labelled_only()
    candidates = [(each, source) for each in form.candidates() for source in sources]
    candidates = [pair for pair in candidates if not (muted and "full" in pair[0].families)]
    chosen, accuracies = 0, {}
    if len(candidates) > 1 and np.isfinite(training.labels).sum() >= FOLDS:
        excerpt, right = training.for_search(), np.empty((len(candidates), FOLDS))
        for at, (each, source) in enumerate(candidates):
            progress("comparing families", at / len(candidates))
            right[at] = list(_accuracies(excerpt, each, states, alone=bool(source)))
            accuracies[f"{each}{source}"] = float(right[at].mean())
        behind = right[right.mean(axis=1).argmax()] - right
        chosen = [*map(_is_level, behind)].index(True)
    form, source = candidates[chosen]
    start = _guess(training, form, states)
    if muted:  # every state is given all their values, and EM then sees none of them
        shared = whole.without([at for at in range(len(form.families)) if at not in muted]).values
        weights = _weights(training, states)
        evidence = Evidence.of(
            np.vstack([training.values, shared]),
            np.vstack([weights, np.ones_like(weights)]),
            training.restraints.least_variances,
        )
        start = start.replace(emission=form.guess(evidence))
    return Choice(start, sources[source], accuracies=accuracies, muted=muted)


def _unhelpful(training: Training, form: Form, states: int) -> list[int]:
    """The slow channels that tell held-out stretches no better than the others do alone.

    Such a channel went with the labels by chance, and a later week will find it elsewhere.
    """
    assert training.labels is not None
    channels, excerpt, muted = range(len(form.families)), training.for_search(), list[int]()
    slow = [
        at
        for at, column in enumerate(training.values.T)
        if form.families[at] == "auto" and (scales.creeps(column) or scales.wanders(column))
    ]
    if not slow or len(channels) == 1 or np.isfinite(training.labels).sum() < FOLDS:
        return muted

    def right(without: list[int]) -> Array:
        narrow = excerpt.without(without)
        return np.array(list(_accuracies(narrow, form.candidates()[0], states, alone=True)))

    slow.sort(key=lambda at: right([other for other in channels if other != at]).mean())
    best = right([])
    for at in slow[: len(channels) - 1]:
        if _is_level(best - (rest := right([*muted, at]))):
            muted, best = [*muted, at], max(best, rest, key=np.mean)
    return sorted(muted)


def _is_level(behind: Array) -> bool:
    """Whether these shortfalls, one a fold, are within a standard error of none."""
    return bool(behind.mean() <= behind.std(ddof=1) / np.sqrt(FOLDS))


def _guess(training: Training, form: Form, states: int) -> HMM:
    return training.guess(form, _weights(training, states))


def _weights(training: Training, states: int) -> Array:
    assert training.labels is not None
    return np.asarray(training.labels[:, None] == np.arange(states), float)


def _accuracies(training: Training, form: Form, states: int, alone: bool) -> Iterator[float]:
    """A fold is a stretch of time, since neighbours are too alike to test each other."""
    assert training.labels is not None
    for tested in np.array_split(np.flatnonzero(np.isfinite(training.labels)), FOLDS):
        rest = training.take(np.r_[: tested[0], tested[-1] + 1 : len(training)])
        rest = rest.labelled_only() if alone else rest
        model = Climb(_guess(rest, form, states), rest).run(ITERATIONS, ROUGH).model
        told = inference.filtered(model, training.readings)[tested].argmax(axis=1)
        yield float(np.mean(told == training.labels[tested]))
