"""Baum-Welch: EM over whole sequences, with any known states held fixed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from streamhmm.emissions.base import log_prior_of, shares_of
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.product import Product
from streamhmm.kernels.runtime.layout import within
from streamhmm.learning.batch.forms import parameter_count
from streamhmm.learning.batch.training import Training
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Expectations, Series, expectations

Progress: TypeAlias = Callable[[str, float], None]
"""Is told the stage that a fit has reached, and the share of that stage that is done."""


class Climb:
    """EM from one start. `history` has the log-likelihood plus log prior after each iteration."""

    def __init__(self, model: HMM, training: Training, learn_initial: bool = False) -> None:
        self.model, self.training, self._learn_initial = model, training, learn_initial
        self.found = self._expect()
        self.history: list[float] = []
        self.converged = False

    def run(self, iterations: int, tolerance: float, progress: Progress | None = None) -> Climb:
        """Go on until an iteration gains under `tolerance` nats a reading, or for `iterations`."""
        enough = tolerance * len(self.training)
        for done in range(iterations):
            if self.converged:
                break
            self.model = self._maximise()
            self.found = self._expect()
            self.history.append(self.found.log_likelihood + self._log_prior())
            gain = self.history[-1] - self.history[-2] if len(self.history) > 1 else math.inf
            self.converged = gain < enough
            if progress and not self.converged:
                nearness = math.log(max(gain / len(self.training), tolerance)) / math.log(tolerance)
                progress("refining", max(nearness, done / iterations))
        return self

    @property
    def score(self) -> float:
        """The log-likelihood less BIC's charge, in which a move that is never made is free."""
        moves = np.count_nonzero(self.found.edge_counts > 0.5) - len(self.model.states)
        count = parameter_count(self.model.emission) + max(int(moves), 0)
        return self.found.log_likelihood - count * math.log(len(self.training)) / 2

    def _expect(self) -> Expectations:
        model, training = self.model, self.training
        if training.labels is None:
            return expectations(model, training.readings)
        # A label is one more channel, which only its own state can produce.
        emission = Product([model.emission, Categorical(np.eye(len(model.states)))])
        labelled = Series(np.column_stack([training.values, training.labels]), training.steps)
        found = expectations(HMM(model.initial, model.edges, emission), labelled)
        return replace(found, statistics=within(found.statistics, "0/"))

    def _maximise(self) -> HMM:
        model, found, restraints = self.model, self.found, self.training.restraints
        edges, initial = model.edges, model.initial
        counts = found.edge_counts + restraints.pseudocount
        transitions = edges.with_probabilities(counts / edges.row_sums(counts)[edges.sources])
        if self._learn_initial:
            firsts = found.posteriors[self.training.steps == 0].sum(axis=0)
            initial = shares_of(firsts, initial, restraints)
        return HMM(initial, transitions, model.emission.refit(found.statistics, restraints))

    def _log_prior(self) -> float:
        """What the M-step maximises beside the log-likelihood."""
        model, restraints = self.model, self.training.restraints
        initial = log_prior_of(model.initial, restraints) if self._learn_initial else 0.0
        transitions = log_prior_of(model.edges.probabilities, restraints)
        return float(initial + transitions + model.emission.log_prior(restraints))
