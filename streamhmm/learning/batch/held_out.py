"""Fitting from labels, with the family chosen by its accuracy on readings that it has not seen."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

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
    assert training.labels is not None
    sources = {"": training}
    if np.isnan(training.labels).any():
        sources[" from labelled readings alone"] = training.labelled_only()
    candidates = [(each, source) for each in form.candidates() for source in sources]
    chosen, accuracies = 0, {}
    if len(candidates) > 1 and np.isfinite(training.labels).sum() >= FOLDS:
        excerpt, right = training.for_search(), np.empty((len(candidates), FOLDS))
        for at, (each, source) in enumerate(candidates):
            progress("comparing families", at / len(candidates))
            right[at] = list(_accuracies(excerpt, each, states, alone=bool(source)))
            accuracies[f"{each}{source}"] = float(right[at].mean())
        behind = right[right.mean(axis=1).argmax()] - right
        chosen = int(np.argmax(behind.mean(axis=1) <= behind.std(axis=1, ddof=1) / np.sqrt(FOLDS)))
    form, source = candidates[chosen]
    return Choice(_guess(training, form, states), sources[source], accuracies=accuracies)


def _guess(training: Training, form: Form, states: int) -> HMM:
    assert training.labels is not None
    return training.guess(form, np.asarray(training.labels[:, None] == np.arange(states), float))


def _accuracies(training: Training, form: Form, states: int, alone: bool) -> Iterator[float]:
    """A fold is a stretch of time, since neighbours are too alike to test each other."""
    assert training.labels is not None
    for tested in np.array_split(np.flatnonzero(np.isfinite(training.labels)), FOLDS):
        rest = training.take(np.r_[: tested[0], tested[-1] + 1 : len(training)])
        rest = rest.labelled_only() if alone else rest
        model = Climb(_guess(rest, form, states), rest).run(ITERATIONS, ROUGH).model
        told = inference.filtered(model, training.readings)[tested].argmax(axis=1)
        yield float(np.mean(told == training.labels[tested]))
