"""The jobs in the readings that a model was fitted on."""

import numpy as np

from streamhmm.model import inference
from streamhmm.model.durations.columns import cycles_of
from streamhmm.model.durations.jobs import Jobs
from streamhmm.model.durations.rules import cycle_follower, jobs_in
from streamhmm.model.hmm import HMM


def jobs_of(model: HMM, readings: inference.Series) -> Jobs | None:
    """What the live rule would have learned from them. With no clock there is nothing to keep."""
    if model.interval is None or readings.steps is None or model.workload.channel < 0:
        return None
    clock = readings.steps.cumsum() * model.interval
    clock -= np.maximum.accumulate(np.where(readings.steps == 0, clock, 0))  # each sequence's own
    path = inference.filtered(model, readings).argmax(axis=1)
    return jobs_in(cycles_of(model, cycle_follower(model), readings.values, clock, path)[2])
