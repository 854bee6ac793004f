"""What `fit` makes of how long the states last."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, Gaussian, fit


def three_states(size, seed=0, noise=1.5):
    rng, states = np.random.default_rng(seed), np.arange(size // 20) % 3
    lengths = np.array([60, 30, 100])[states] * rng.normal(1, 0.1, len(states))
    path = states.repeat(lengths.round().astype(int))[37 : 37 + size]
    return path, path + noise * rng.standard_normal(size)


@pytest.mark.parametrize(("labelled", "least"), [(1.0, 0.935), (0.5, 0.92), (0.0, 0.91)])
def test_regular_stays_tell_overlapping_states_apart(labelled, least):
    (path, X), (truth, later) = three_states(6000), three_states(40_000, seed=1)
    labels = [int(state) if t < labelled * len(X) else None for t, state in enumerate(path)]
    model = fit(X, 3, labels=labels if labelled else None)
    assert np.mean(model.filter(later).argmax(axis=1) == truth) >= least
    assert_allclose(model.stays.means, [60, 30, 100], rtol=0.15)
    assert model.report.log_likelihood == pytest.approx(model.log_likelihood(X))
    assert HMM.from_bytes(model.to_bytes()) == model


@pytest.mark.parametrize("seed", range(4))
def test_geometric_stays_give_the_plain_model(seed):
    path, X = HMM([0.5, 0.5], [[0.97, 0.03], [0.05, 0.95]], Gaussian([0, 2], [1, 1])).sample(
        3000, seed
    )
    model = fit(X, 2, labels=path if seed % 2 else None)
    assert model.stays is None
    assert model.lengths.counts.min() > 20


@pytest.mark.parametrize("named", [{"emission": "gaussian"}, {"initial": "free"}, {"start": True}])
def test_naming_a_choice_gives_the_plain_model_unless_stays_are_asked_for(named):
    X = three_states(2000, noise=0.1)[1]
    named = {"start": fit(X, 3, stays=None)} if "start" in named else named
    assert fit(X, 3, **named).stays is None
    assert_allclose(fit(X, 3, stays=True, **named).stays.means, [60, 30, 100], rtol=0.1)


def test_a_start_with_stays_has_them_refitted():
    X = three_states(2000, noise=0.1)[1]
    slower = fit(X.repeat(2), start=fit(X, 3))
    assert_allclose(slower.stays.means, [120, 60, 200], rtol=0.1)


def test_only_whole_stays_are_recorded_and_in_steps():
    path = np.repeat([0, 1, 0, 1, 0, 1, 0], [9, 5, 20, 7, 30, 6, 4])
    times = (
        np.arange(len(path)) + 3.0 * (np.arange(len(path)) > 20) + 900 * (np.arange(len(path)) > 50)
    )
    model = fit(path + np.random.default_rng(0).normal(0, 0.1, len(path)), labels=path, times=times)
    seen = model.lengths
    assert_array_equal([seen.counts, seen.shortest, seen.longest], [[1, 3], [23, 5], [23, 7]])
    assert_allclose([seen.means, seen.deviations], [[23, 6], [np.nan, 1]])
    assert "longest" in model.describe()


def test_another_word_for_stays_is_refused():
    with pytest.raises(ValueError, match="stays is 'yes', but must be"):
        fit([1.0, 2.0], stays="yes")
