"""Seeded models of every family on every kind of chain, with awkward readings for them.

STREAMHMM_SEED, a whole number, draws another set.
"""

import os
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Gaussian,
    GaussianMixture,
    LogLikelihoods,
    Poisson,
    Product,
    StudentT,
)

SEED = int(os.environ.get("STREAMHMM_SEED", "0"))
SIZES = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 20, 35]
COLUMNS = ["index", "state", "filtered", "smoothed", "surprise", "alarm"]

M = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Gaussian([0, 3], [1, 1]))
ONE_WAY = M.replace(initial=[1, 0], transitions=[[0.9, 0.1], [0, 1]])


def shares(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


def holey(rng, *shape):
    """Rows of probabilities with some zeros."""
    weights = rng.random(shape)
    return shares(weights * ((rng.random(shape) < 0.7) | (weights == weights.max(-1)[..., None])))


def covariances(rng, *shape):
    factors = rng.normal(0, 0.6, (*shape, shape[-1]))
    return factors @ factors.swapaxes(-1, -2) + 0.3 * np.eye(shape[-1])


def product(rng, k, d):
    names = ["autoregressive", "bernoulli", "poisson", "full mixture", "categorical", "student"]
    return Product([FAMILIES[name](rng, k, min(d, 2)) for name in rng.permutation(names)[:4]])


FAMILIES = {
    "gaussian": lambda rng, k, d: Gaussian(rng.normal(0, 2, (k, d)), rng.uniform(0.3, 2, (k, d))),
    "full": lambda rng, k, d: Gaussian(
        rng.normal(0, 2, (k, d)), covariances=covariances(rng, k, d)
    ),
    "student": lambda rng, k, d: StudentT(
        rng.normal(0, 2, (k, d)), rng.uniform(0.5, 2, (k, d)), rng.uniform(2.5, 9, (k, d))
    ),
    "poisson": lambda rng, k, d: Poisson(
        rng.uniform(0.5, 1.5, (k, d)) * rng.choice([0, 1, 4, 8, 260], (k, d))
    ),
    "bernoulli": lambda rng, k, d: Bernoulli(holey(rng, k, d, 2)[..., 0]),
    "categorical": lambda rng, k, d: Categorical(holey(rng, k, d + 2)),
    "mixture": lambda rng, k, d: GaussianMixture(
        holey(rng, k, 3), rng.normal(0, 2, (k, 3, d)), rng.uniform(0.3, 2, (k, 3, d))
    ),
    "full mixture": lambda rng, k, d: GaussianMixture(
        holey(rng, k, 2), rng.normal(0, 2, (k, 2, d)), covariances=covariances(rng, k, 2, d)
    ),
    "autoregressive": lambda rng, k, d: Autoregressive(
        rng.normal(0, 2, (k, d)), rng.uniform(0.3, 2, (k, d)), rng.uniform(-0.9, 0.9, (k, d))
    ),
    "product": product,
    "given": lambda rng, k, d: LogLikelihoods(k),
}

CHAINS = {
    "dense": lambda rng, k: shares(rng.random((k, k)) + k * np.eye(k)),
    "zeros": lambda rng, k: holey(rng, k, k),
    "banded": lambda rng, k: sparse.csr_array(shares(np.triu(np.tril(rng.random((k, k)), 1), -1))),
    "one way": lambda rng, k: shares(np.triu(np.tril(rng.random((k, k)), 2)) + 3 * np.eye(k)),
    "cycle": lambda rng, k: np.roll(np.eye(k), 1, axis=1),
    "small": lambda rng, k: shares(10 ** rng.uniform(-28, 0, (k, k)) + np.eye(k)),
    "tiny": lambda rng, k: shares(10 ** rng.uniform(-320, 0, (k, k)) + np.eye(k)),
}


@dataclass
class Case:
    rng: np.random.Generator
    model: HMM
    X: np.ndarray
    times: np.ndarray | None

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def time(self, rows):
        return None if self.times is None else self.times[rows]

    def cuts(self):
        """Slices that cover the readings, some of them empty or single."""
        ends = np.sort([0, *self.rng.integers(0, len(self.X), 8), len(self.X) - 1, len(self.X)])
        return list(map(slice, ends, ends[1:]))


def takes_reals(emission):
    """For each channel, whether any number is a reading."""
    if isinstance(emission, Product):
        return np.concatenate([takes_reals(part) for part in emission.parts])
    whole = isinstance(emission, Poisson | Bernoulli | Categorical | LogLikelihoods)
    return np.full(emission.channel_count, not whole)


def readings_for(rng, model, size):
    """The model's own, some out of turn so as to be unlikely or impossible, and some missing."""
    states = len(model.initial)
    if isinstance(model.emission, LogLikelihoods):
        X = np.where(rng.random((size, states)) < 0.1, -np.inf, rng.normal(-3, 3, (size, states)))
    else:
        anywhere = model.replace(transitions=np.full((states, states), 1 / states))
        own, other = model.sample(size, rng)[1], anywhere.sample(size, rng)[1]
        X = np.where(rng.random((size, 1)) < 0.15, other, own).astype(float)
        holes = rng.random(X.shape) < 0.1
        X[holes] = rng.choice([np.nan, np.nan, np.inf, -np.inf], holes.sum())
    X[rng.random(size) < 0.05] = np.nan
    return X


def new_case(seed, family, chain, size=90, sizes=SIZES, gaps=(2, 3, 5, 40, 1000), far=1000.0):
    """Half have times, with gaps and a bad clock; half have one value that is `far` off."""
    rng = np.random.default_rng([SEED, seed])
    states = int(rng.choice(sizes))
    model = HMM(
        holey(rng, states) if rng.random() < 0.5 else shares(rng.random(states)),
        CHAINS[chain](rng, states),
        FAMILIES[family](rng, states, int(rng.choice([1, 2, 3, 5, 8]))),
        interval=2.0,
        anchored=rng.random() < 0.5,
    )
    X, reals = readings_for(rng, model, size), np.flatnonzero(takes_reals(model.emission))
    if len(reals) and far and rng.random() < 0.5:
        X[rng.integers(size), rng.choice(reals)] = rng.choice([-far, far])
    steps = np.where(rng.random(size) < 0.15, rng.choice([0, -7, *gaps], size), 1)
    times = 1.7e9 + 2.0 * (steps.cumsum() + rng.uniform(-0.2, 0.2, size))
    return Case(rng, model, X, times if rng.random() < 0.5 else None)


def cases(salt, families=FAMILIES, chains=CHAINS, **options):
    """Runs a test of `case` on each family with each kind of chain."""
    kinds = [(family, chain) for family in families for chain in chains]
    made = [new_case(1000 * salt + n, *kind, **options) for n, kind in enumerate(kinds)]
    return pytest.mark.parametrize("case", made, ids=[", ".join(kind) for kind in kinds])


def close(actual, expected):
    """Probabilities to 1e-9, and the same with twelve digits for logarithms."""
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-9)


def table(*results):
    """Estimates, single or many, joined into columns."""
    columns = {name: [] for name in COLUMNS}
    for result in results:
        for name, column in columns.items():
            value = getattr(result, name)
            value = np.full_like(result.filtered, np.nan) if value is None else value
            column.append(value if np.ndim(result.index) else [value])
    return {name: np.concatenate(column) for name, column in columns.items()}


def identical(actual, expected):
    for name in COLUMNS:
        assert_array_equal(actual[name], expected[name], err_msg=name)


def follows_posterior(paths, pairs):
    """Each pair of neighbouring states is drawn about as often as it should be, or never."""
    for t, expected in enumerate(pairs):
        seen = np.zeros_like(expected)
        np.add.at(seen, (paths[:, t], paths[:, t + 1]), 1 / len(paths))
        noise = np.sqrt(abs(expected * (1 - expected)) / len(paths))
        allowed = np.where(expected < 1e-12, 0, 5 * noise + 5 / len(paths))
        np.testing.assert_array_less(abs(seen - expected), allowed + 1e-9)
