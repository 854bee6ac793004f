"""Fitting from labels, with the family chosen by its accuracy on readings that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamhmm.learning.baum_welch import Climb, Progress
from streamhmm.learning.forms import Form
from streamhmm.learning.starts import ROUGH
from streamhmm.learning.training import Training
from streamhmm.model import inference
from streamhmm.model.hmm import HMM

FOLDS, ITERATIONS = 8, 10


def from_labels(training: Training, form: Form, states: int) -> HMM:
    """A start for EM."""
    assert training.labels is not None
    return training.guess(form, np.asarray(training.labels[:, None] == np.arange(states), float))


def most_accurate(
    training: Training, forms: Sequence[Form], states: int, progress: Progress
) -> tuple[Form, list[float]]:
    """The first form within a standard error of the best, and the accuracy of each.

    A fold is one stretch of time, since neighbouring readings are too alike to test each other.
    """
    assert training.labels is not None
    labelled = np.flatnonzero(np.isfinite(training.labels))
    if len(forms) == 1 or len(labelled) < FOLDS:
        return forms[0], []
    right = np.empty((len(forms), FOLDS))
    for fold, tested in enumerate(np.array_split(labelled, FOLDS)):
        progress("comparing families", fold / FOLDS)
        rest = training.take(np.r_[: tested[0], tested[-1] + 1 : len(training)])
        for at, form in enumerate(forms):
            model = Climb(from_labels(rest, form, states), rest).run(ITERATIONS, ROUGH).model
            told = inference.filtered(model, training.readings)[tested].argmax(axis=1)
            right[at, fold] = np.mean(told == training.labels[tested])
    behind = right[right.mean(axis=1).argmax()] - right
    close = behind.mean(axis=1) <= behind.std(axis=1, ddof=1) / np.sqrt(FOLDS)
    return forms[close.argmax()], right.mean(axis=1).tolist()
