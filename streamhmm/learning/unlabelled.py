"""Finding states without labels, in the channels that show them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from streamhmm.learning import scales, state_count
from streamhmm.learning.baum_welch import Climb, Progress
from streamhmm.learning.forms import AUTOMATIC, Form
from streamhmm.learning.starts import Choice, Starts, race
from streamhmm.learning.training import Training
from streamhmm.model import inference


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

    jumping = [
        at
        for at, (family, column) in enumerate(zip(form.families, training.values.T, strict=True))
        if family not in ("auto", *AUTOMATIC) or not scales.creeps(column)
    ]
    if 0 < len(jumping) < len(form.families) and states != 1:
        narrow = training.of_channels(jumping)
        climb, tried = search_in(narrow, form.of_channels(jumping))
        if (count := len(climb.model.states)) > 1 and state_count.all_distinct(climb):
            path = inference.viterbi(climb.model, narrow.readings)
            held = replace(training, labels=path.astype(np.float64))
            guesses = [held.guess(each, np.eye(count)[path]) for each in form.candidates()]
            return Choice(race(guesses, held.for_search(), tell).model, held, tried)
    climb, tried = search_in(training, form)
    return Choice(climb.model, training, tried)
