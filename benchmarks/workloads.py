"""The models and readings that the benchmarks run on."""

import numpy as np

from streamhmm import HMM, Categorical, Gaussian

SIZES = [(4, 3), (16, 8), (64, 8)]
SYMBOLS = 16


def model_of(states, channels, family="diagonal"):
    """States that overlap and last some twenty steps, with every transition possible."""
    rng = np.random.default_rng(states)
    transitions = 0.95 * np.eye(states) + 0.05 * rng.dirichlet(np.full(states, 5.0), states)
    means = rng.normal(0, 2, (states, channels))
    variances = rng.uniform(0.5, 1.5, (states, channels))
    if family == "categorical":
        emission = Categorical(rng.dirichlet(np.ones(SYMBOLS), states))
    elif family == "full":
        shared = rng.normal(0, 0.5, (states, channels, 1))
        covariances = shared @ shared.swapaxes(1, 2) + variances[:, None] * np.eye(channels)
        emission = Gaussian(means, covariances=covariances)
    else:
        emission = Gaussian(means, variances)
    return HMM(np.full(states, 1 / states), transitions, emission)


def banded_model(states=512, channels=8):
    """A ring in which each state reaches itself and two neighbours on either side."""
    shares = {-2: 0.02, -1: 0.08, 0: 0.8, 1: 0.08, 2: 0.02}
    ring = sum(share * np.roll(np.eye(states), by, axis=1) for by, share in shares.items())
    return model_of(states, channels).replace(transitions=ring)


def readings_of(model, size):
    return model.sample(size, rng=0)[1]
