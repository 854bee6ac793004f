"""Finding states without labels, in the channels that show them."""

from __future__ import annotations

import numpy as np

from streamhmm.learning import scales, state_count
from streamhmm.learning.baum_welch import Climb, Progress
from streamhmm.learning.forms import Form
from streamhmm.learning.starts import Starts, race
from streamhmm.learning.training import Training
from streamhmm.model.hmm import HMM


def search(
    training: Training, form: Form, states: int | None, rng: np.random.Generator, tell: Progress
) -> tuple[HMM, int]:
    """A start for EM, and the largest count that was tried if one had to be chosen.

    Cutting a creeping channel into heights gains more likelihood than most real states do, so the
    channels that jump are searched first, alone.
    """

    def search_in(training: Training, form: Form) -> tuple[Climb, int]:
        starts = Starts(training, form.candidates(), rng)
        if states is None:
            return state_count.choose(starts, tell)
        return starts.best(states, tell, rounds=2), 0

    jumping = [at for at, column in enumerate(training.values.T) if not scales.creeps(column)]
    if 0 < len(jumping) < len(form.families) and states != 1:
        narrow = form.of_channels(jumping)
        climb, tried = search_in(training.of_channels(jumping), narrow)
        if len(climb.model.states) > 1 and state_count.all_distinct(climb):
            guesses = [training.guess(each, climb.found.posteriors) for each in form.candidates()]
            return race(guesses, training, tell).model, tried
    climb, tried = search_in(training, form)
    return climb.model, tried
