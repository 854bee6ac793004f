"""The model of the states that a search of windows has found."""

from __future__ import annotations

import numpy as np

from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.guessing import moments
from streamhmm.learning.batch import ladder
from streamhmm.learning.windows.search import Found
from streamhmm.model.hmm import HMM

# The least deviations: of a level, as a share of its channel's, and of a log spread and a shape.
LEAST_LEVEL, LEAST_OTHER = 0.01, 0.02


def model_of(found: Found, ordered: bool) -> HMM:
    """Over the features, in steps of a hop. If `ordered`, from the quietest state to the loudest.

    EM would cut a long state into its varieties, so the path is taken as it is.
    """
    view, count = found.view, found.states
    weights = np.asarray(found.path[:, None] == np.arange(count), np.float64)
    features, shape = view.features.reshape(len(weights), -1), (-1, *view.features.shape[1:])
    means, variances = (each.reshape(shape) for each in moments(features, weights))
    shares = (weights.sum(axis=0) + 1) / (weights.sum() + count)
    # A state's few independent windows say little of its own variance.
    variances = (variances + np.tensordot(shares, variances, 1)) / 2
    levels = view.features[:, view.drifting, 0]
    means[:, view.drifting, 0], variances[:, view.drifting, 0] = levels.mean(0), levels.var(0)
    variances[..., 0] += (LEAST_LEVEL * view.front.scales) ** 2
    variances[..., 1:] += LEAST_OTHER**2

    moves = weights[:-1].T @ weights[1:] + np.eye(count)
    moves += np.exp(-ladder.CHANGE) * moves.diagonal()[:, None] / count
    order = np.argsort(means[:, 0, 1], kind="stable") if ordered else np.arange(count)
    emission = Gaussian(means[order].reshape(count, -1), variances[order].reshape(count, -1))
    return HMM(shares[order], (moves / moves.sum(axis=1)[:, None])[np.ix_(order, order)], emission)
