"""Baum-Welch: EM over whole sequences, with any known states held fixed."""

from __future__ import annotations

import numpy as np

from streamhmm.emissions.base import Restraints, log_prior_of, mean_of
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.product import Product
from streamhmm.kernels.layout import Array, within
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Expectations, Readings, expectations


def expect(model: HMM, readings: Readings, labels: Array | None = None) -> Expectations:
    """The E-step. `labels` holds each reading's state, or NaN."""
    if labels is None:
        return expectations(model, readings)
    # A label is one more channel, which only its own state can produce.
    emission = Product([model.emission, Categorical(np.eye(len(model.states)))])
    labelled = Readings(np.column_stack([readings.values, labels]), readings.steps)
    found = expectations(HMM(model.initial, model.edges, emission), labelled)
    statistics = within(found.statistics, "0/")
    return Expectations(found.posteriors, found.edge_counts, statistics, found.log_likelihood)


def maximise(model: HMM, found: Expectations, restraints: Restraints) -> HMM:
    """The M-step, for the transitions and the emission."""
    edges, counts = model.edges, found.edge_counts + restraints.pseudocount
    probabilities = mean_of(counts, edges.row_sums(counts)[edges.sources], edges.probabilities)
    return model.replace(
        transitions=edges.with_probabilities(probabilities),
        emission=model.emission.refit(found.statistics, restraints),
    )


def log_prior(model: HMM, restraints: Restraints) -> float:
    """What the M-step maximises beside the log-likelihood."""
    return log_prior_of(model.edges.probabilities, restraints) + model.emission.log_prior(
        restraints
    )
