"""A chain with a few zeros passes between plain and wide numbers, and nothing shows it."""

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, OnlineEM, Stream
from tests.model.cases import close, identical, table
from tests.oracle.trellis import Trellis


def ladder(states, spacing):
    """The first and last states cannot reach each other, but the readings jump between them."""
    rng = np.random.default_rng(states)
    moves = rng.uniform(0.01, 0.1, (states, states)) + np.eye(states)
    moves[0, -1] = moves[-1, 0] = 0
    emission = Gaussian(spacing * np.arange(states), np.ones(states))
    model = HMM(np.full(states, 1 / states), moves / moves.sum(1, keepdims=True), emission)
    levels = rng.choice([0, 0, 1, states - 1, states - 1, -40, 60], 100).repeat(4)
    return model, rng.normal(spacing * levels)


@pytest.mark.parametrize("spacing", [1, 8, 16.6, 33, 1000])  # 16.6 lies at the threshold
@pytest.mark.parametrize("states", [3, 4, 6, 21])
def test_it_equals_the_oracle_and_gives_the_same_bits_however_it_is_cut(states, spacing):
    model, X = ladder(states, spacing)
    oracle = Trellis(model, X[:, None])
    close(model.log_likelihood(X), oracle.log_likelihood)
    close(model.filter(X), oracle.filtered)
    close(model.smooth(X), oracle.smoothed())
    close(model.forward_backward(X).transition_counts, oracle.pairs().sum(axis=0))
    close(oracle.path_score(model.viterbi(X)), oracle.path_score(oracle.viterbi()))
    whole, cut = (Stream(model, lag=3, learn=OnlineEM(every=50)) for _ in range(2))
    expected, pieces = table(whole.update_many(X)), [table(cut.update_many([x])) for x in X]
    identical(
        {name: np.concatenate([each[name] for each in pieces]) for name in expected}, expected
    )
    assert cut.snapshot() == whole.snapshot()
