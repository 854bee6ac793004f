"""Finding states without labels, in the channels that show them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamhmm.emissions.guessing import moments
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.batch import scales, state_count
from streamhmm.learning.batch.baum_welch import Climb, Progress
from streamhmm.learning.batch.forms import AUTOMATIC, Form
from streamhmm.learning.batch.starts import Choice, Starts, race
from streamhmm.learning.batch.training import Training, weights_of
from streamhmm.model import inference

EXPLAINED = 0.25  # of a channel's variance: if the states explain more, it helps to tell them


def search(
    training: Training,
    form: Form,
    states: int | None,
    most: int,
    rng: np.random.Generator,
    tell: Progress,
) -> Choice:
    """Cutting a creeping channel into heights gains more likelihood than most real states do.

    So the channels that jump are searched first, alone, and any states found there are held fixed.
    """

    def search_in(training: Training, form: Form) -> tuple[Climb, int]:
        starts = Starts(training.for_search(), form.candidates(), rng)
        if states is None:
            return state_count.choose(starts, most, tell)
        return starts.thorough(states, tell), 0

    def without(is_slow: Callable[[Array], bool], channels: Iterable[int]) -> list[int]:
        return [
            at
            for at in channels
            if form.families[at] not in ("auto", *AUTOMATIC) or not is_slow(training.values[:, at])
        ]

    def found_in(channels: list[int]) -> Choice | None:
        """The states that these channels show alone, if there are several and all are distinct."""
        if not 0 < len(channels) < len(form.families) or (states or most) == 1:
            return None
        narrow = training.of_channels(channels)
        climb, tried = search_in(narrow, form.of_channels(channels))
        if (count := len(climb.model.states)) == 1 or not state_count.all_distinct(climb):
            return None
        path = inference.viterbi(climb.model, narrow.readings)
        held = replace(training, labels=path.astype(np.float64))
        guesses = held.guesses(form.candidates(), weights_of(path, count))
        return Choice(race(guesses, held.for_search(), tell).model, held, tried)

    jumping = without(scales.creeps, range(len(form.families)))
    quick = without(scales.wanders, jumping)
    unsure = found_in(quick) if quick != jumping else None
    if unsure and (telling := _following(unsure, jumping) - set(quick)):
        quick = sorted({*quick, *telling})
        unsure = found_in(quick) if quick != jumping else None
    if unsure and len(unsure.start.states) == (states or most):
        return unsure
    if not (choice := found_in(jumping)):
        climb, tried = search_in(training, form)
        choice = Choice(climb.model, training, tried)
    # Under noise, creeping is less sure, so setting such channels aside must lose no state.
    return unsure if unsure and len(unsure.start.states) >= len(choice.start.states) else choice


def _following(choice: Choice, channels: list[int]) -> set[int]:
    """Those of the channels that move with the held states, and only seemed to wander."""
    values, path = choice.training.values, choice.training.labels
    assert path is not None
    weights = np.asarray(path[:, None] == np.arange(len(choice.start.states)), float)
    within = weights.mean(axis=0) @ moments(values, weights)[1]
    overall = moments(values, np.ones((len(values), 1)))[1][0]
    return {at for at in channels if within[at] < (1 - EXPLAINED) * overall[at]}
