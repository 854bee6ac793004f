"""Fit a model to recordings."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamhmm.emissions.base import Restraints
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.learning.baum_welch import expect, maximise
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Readings
from streamhmm.model.readings import as_array, is_missing, named_columns
from streamhmm.model.report import FitReport
from streamhmm.model.times import all_epoch_seconds, steps_of


def fit(
    X: Any,
    states: int | None = None,
    *,
    labels: Any = None,
    times: Any = None,
    emission: Any = "auto",
    initial: str = "shares",
    rng: Any = 0,
    channels: Any = None,
) -> HMM:
    """A diagonal Gaussian model, from labels or a count of states."""
    if not (isinstance(X, list) and hasattr(X[0], "shape")):
        X, labels, times = (
            [X],
            None if labels is None else [labels],
            None if times is None else [times],
        )
    parts = []
    for x in X:
        if (columns := named_columns(x)) is not None:
            channels = channels or list(columns)
            x = np.column_stack([as_array(columns[name]) for name in channels])
        parts.append(np.asarray(x, float).reshape(len(x), -1))
    values, interval = np.concatenate(parts), None
    steps = [np.minimum(np.arange(len(part)), 1.0) for part in parts]
    if times is not None:
        seconds = [all_epoch_seconds(t, len(part)) for t, part in zip(times, parts, strict=True)]
        spacings = np.concatenate([np.diff(t) for t in seconds])
        interval = float(np.median(spacings[spacings > 0]))
        steps = [steps_of(t, interval) for t in seconds]
    readings, known, names = Readings(values, np.concatenate(steps)), None, None
    count = states or 2
    if labels is not None:
        given = [label for each in labels for label in as_array(each).tolist()]
        names = sorted({label for label in given if not is_missing(label)})
        known = np.array([np.nan if is_missing(at) else names.index(at) for at in given], float)
        count = len(names)
    spread = np.nanvar(values, axis=0) + 1e-12
    means = np.nanquantile(values, np.linspace(0.05, 0.95, count), axis=0)
    moves = 0.9 * np.eye(count) + 0.1 / count
    gaussian = Gaussian(means, np.tile(spread, (count, 1)))
    model = HMM(np.full(count, 1 / count), moves, gaussian, states=names, channels=channels)
    for _ in range(30):
        found = expect(model, readings, known)
        model = maximise(model, found, Restraints(1e-3 * spread, 0.1))
    shares = found.posteriors.mean(axis=0) + 1e-6
    report = FitReport(False, 30, found.log_likelihood)
    return model.replace(
        initial=shares / shares.sum(), interval=interval, anchored=True, report=report
    )
