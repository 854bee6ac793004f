"""How many states the readings show.

Likelihood alone gives states to a skewed distribution's tail and to each height of a wandering
level. So a model with more states must score better by BIC, and every two must be distinct.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.guessing import moments
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.batch import ladder, scales
from streamhmm.learning.batch.baum_welch import Climb, Progress
from streamhmm.learning.batch.forms import AUTOMATIC, Form
from streamhmm.learning.batch.starts import ROUGH, Starts, race
from streamhmm.learning.batch.training import Training, weights_of
from streamhmm.model import inference

PATIENCE = 2  # counts in a row that may fail before the search ends
# Distances between two means, in the sum of their deviations. One mode has no valley in it;
# a wandering level may leave one by chance, but no gulf.
VALLEY, GULF = 2.0, 3.0
WINDOWS = (1, 2, 4, 16, 64)  # a wandering level is foretold by the means of so many last values


def choose(starts: Starts, most: int, progress: Progress) -> tuple[Climb, int]:
    """The chosen model, and the largest count that was tried."""
    best = climb = starts.best(1, progress)
    most = min(most, len(starts.training) // scales.HELD)
    if most > 2 and (leap := _from_above(starts, most, progress)) and leap.score > best.score:
        best = climb = leap
    states, top = len(best.model.states), best.score
    for states in range(len(best.model.states) + 1, most + 1):
        climb = starts.best(states, progress, fewer=climb)
        if climb.score > best.score and all_distinct(climb):
            best = climb
        # While the score still rises, the states may be lumps of several that are yet to part.
        elif states - len(best.model.states) >= PATIENCE + (climb.score > top):
            break
        top = max(top, climb.score)
    return best, states


def _from_above(starts: Starts, most: int, progress: Progress) -> Climb | None:
    """The ladder's count, if gulfs part all. From below, many levels look like one that wanders."""
    rungs = ladder.rungs_of(starts.in_noise_units.round(3), 1, most, starts.rng)
    rung = next(rung for rung in rungs if rung.by_stay > ladder.EVIDENCE)
    if rung.states <= 2:
        return None
    guesses = starts.training.guesses(starts.forms, weights_of(rung.path, rung.states))
    climb = race(guesses, starts.training, progress)
    widest = _apart(climb)[0].max(axis=2)[np.triu_indices(rung.states, 1)]
    return climb if widest.min() > GULF and all_distinct(climb) else None


def _apart(climb: Climb) -> tuple[Array, NDArray[np.bool_]]:
    """(K, K, D) distances between means, and (K, D) whether a state holds one exact value."""
    values = climb.training.values
    means, variances = moments(values, climb.found.posteriors)
    steps = [scales.resolution(column[np.isfinite(column)]) / 2 + 1e-300 for column in values.T]
    deviations = np.maximum(np.sqrt(variances), steps)
    apart = abs(means[:, None] - means) / (deviations[:, None] + deviations)
    apart *= [not symbols for symbols in Form.of(climb.model.emission).symbols]
    return apart, np.sqrt(variances) < deviations / 2


def all_distinct(climb: Climb) -> bool:
    """Whether each state has readings enough, and is more than a part of another."""
    form = Form.of(climb.model.emission)
    values, posteriors = climb.training.values, climb.found.posteriors
    if posteriors.sum(axis=0).min() < scales.HELD - 0.5:
        return False
    columns = [column[np.isfinite(column)] for column in values.T]
    varying = [at for at, column in enumerate(columns) if scales.resolution(column)]
    if varying and all(
        form.families[at] in AUTOMATIC and scales.flickers_along(columns[at]) for at in varying
    ):
        return False
    apart, exact = _apart(climb)
    # Between the values of a coarse channel there are valleys that mean nothing.
    valleys = (apart > VALLEY) @ np.array([not scales.repeats(column) for column in columns])
    widest = apart.max(axis=2)
    for at in filter(lambda at: scales.switches(columns[at]), varying):
        # Exact settings are told apart for sure, even if they are one step of the resolution apart.
        widest[np.outer(exact[:, at], exact[:, at]) & (apart[..., at] > 0.5)] = np.inf
    pairs = sorted(itertools.combinations(range(len(apart)), 2), key=lambda pair: widest[pair])
    return all(
        (valleys[pair] or _differ_in_time(climb, list(pair)))
        and (widest[pair] > GULF or not _one_level(climb, form, list(pair)))
        for pair in pairs
    )


def _differ_in_time(climb: Climb, pair: list[int]) -> bool:
    """Whether it matters to what follows which of the two the chain is in.

    If not, they are two parts of one state's distribution.
    """
    transitions, shares = (
        climb.model.transitions.copy(),
        climb.found.posteriors[:, pair].sum(axis=0),
    )
    transitions[pair] = shares @ transitions[pair] / shares.sum()
    pooled = climb.model.replace(transitions=transitions)
    loss = climb.found.log_likelihood - inference.log_likelihood(pooled, climb.training.readings)
    return loss > math.log(len(climb.training)) + len(transitions)


def _one_level(climb: Climb, form: Form, pair: list[int]) -> bool:
    """Whether one state whose level wanders explains the pair's readings as well as two do."""
    weights = climb.found.posteriors[:, pair]
    rows = np.flatnonzero(weights.sum(axis=1) > 0.5)
    if len(rows) < 2 * scales.HELD:
        return True
    own, weights = climb.training.take(rows), weights[rows]
    still, wandering = _scores(own, form, np.ones((len(own), 1)))
    return wandering > still and wandering > max(_scores(own, form, weights))


def _scores(training: Training, form: Form, weights: Array) -> tuple[float, float]:
    """For states with fixed levels, and for states that share a wandering offset.

    The offset is foretold from earlier readings alone, so both are likelihoods of the same data.
    """
    model = training.guess(form, weights)
    means = moments(training.values, weights)[0]
    residuals = training.values - inference.filtered(model, training.readings) @ means
    offsets, firsts = np.zeros_like(residuals), training.steps == 0
    wanders = [at for at, family in enumerate(form.families) if family in AUTOMATIC]
    for at in wanders:
        offsets[:, at] = _foretold(residuals[:, at], firsts)
    scores = []
    for values in (training.values, training.values - offsets):
        later = replace(training, values=np.where(firsts[:, None], np.nan, values))
        scores.append(Climb(later.guess(form, weights), later).run(3, ROUGH).score)
    return scores[0], scores[1] - len(wanders) * math.log(len(training))


def _foretold(values: Array, firsts: Array) -> Array:
    """Each value's least-squares forecast from the earlier ones of its sequence."""
    rows, present = np.arange(len(values)), np.isfinite(values)
    known, before = values[present], np.cumsum(present) - present
    totals = np.append(0.0, known.cumsum())
    earliest = before[np.maximum.accumulate(np.where(firsts, rows, 0))]
    since = np.maximum(before[:, None] - WINDOWS, earliest[:, None])
    means = (totals[before, None] - totals[since]) / np.maximum(before[:, None] - since, 1)
    return np.asarray(means @ np.linalg.lstsq(means[present], known)[0])
