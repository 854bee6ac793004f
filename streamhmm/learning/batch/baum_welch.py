"""Baum-Welch: EM over whole sequences, with any known states held fixed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np

from streamhmm.emissions.base import shares_of
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.product import Product
from streamhmm.learning.batch.forms import parameter_count
from streamhmm.learning.batch.steps import Steps
from streamhmm.learning.batch.training import Training
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series

Progress: TypeAlias = Callable[[str, float], None]
"""Is told the stage that a fit has reached, and the share of that stage that is done."""


class Climb:
    """EM from one start. `history` has the log-likelihood plus log prior after each iteration."""

    def __init__(self, model: HMM, training: Training, learn_initial: bool = False) -> None:
        self.training, self._learn_initial = training, learn_initial
        self._model: HMM | None = model
        self._free_parameters = parameter_count(model.emission)
        readings, restraints = training.readings, training.restraints
        if training.labels is not None:
            # A label is one more channel, which only its own state can produce.
            emission = Product([model.emission, Categorical(np.eye(len(model.states)))])
            model = HMM(model.initial, model.edges, emission)
            readings = Series(np.column_stack([training.values, training.labels]), training.steps)
        self.found = Steps(model, readings, restraints)
        self.history: list[float] = []
        self.converged = False

    def run(self, iterations: int, tolerance: float, progress: Progress | None = None) -> Climb:
        """Go on until an iteration gains under `tolerance` nats a reading, or for `iterations`."""
        enough = tolerance * len(self.training)
        for done in range(iterations):
            if self.converged:
                break
            self._model, log_prior = None, self.found.maximise()
            if self._learn_initial:
                log_prior += self._refit_initial()
            self.found.expect()
            self.history.append(self.found.log_likelihood + log_prior)
            gain = self.history[-1] - self.history[-2] if len(self.history) > 1 else math.inf
            self.converged = gain < enough
            if progress and not self.converged:
                nearness = math.log(max(gain / len(self.training), tolerance)) / math.log(tolerance)
                progress("refining", max(nearness, done / iterations))
        return self

    @property
    def model(self) -> HMM:
        if self._model is None:
            model = self.found.model()
            if self.training.labels is not None:
                model = model.replace(emission=cast(Product, model.emission).parts[0])
            self._model = model
        return self._model

    @property
    def score(self) -> float:
        """The log-likelihood less BIC's charge, in which a move that is never made is free."""
        moves = np.count_nonzero(self.found.edge_counts > 0.5) - len(self.found.initial)
        count = self._free_parameters + max(int(moves), 0)
        return self.found.log_likelihood - count * math.log(len(self.training)) / 2

    def _refit_initial(self) -> float:
        """Returns its log prior."""
        initial, restraints = self.found.initial, self.training.restraints
        firsts = self.found.posteriors[self.training.steps == 0].sum(axis=0)
        initial[:] = shares_of(firsts, initial, restraints)
        return restraints.pseudocount * float(np.log(initial[initial > 0]).sum())
