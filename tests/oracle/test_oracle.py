"""The oracle agrees with adding up every path of a tiny model, and with SciPy's densities."""

import itertools
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.oracle.densities import log_densities
from tests.oracle.trellis import Trellis, log, log_power, spelt_out, steps_of


def family(name, **arguments):
    return type(name, (SimpleNamespace,), {})(**arguments)


def rows(rng, *shape):
    weights = rng.random(shape) * (rng.random(shape) < 0.7) + np.eye(*shape) / 10
    return weights / weights.sum(axis=1, keepdims=True)


def tiny_model(rng, states):
    symbols = family("Categorical", probabilities=rng.dirichlet(np.ones(3), states))
    start, moves = rows(rng, 1, states)[0], rows(rng, states, states)
    return SimpleNamespace(initial=start, transitions=moves, emission=symbols, interval=1.0)


def every_path(models, X, steps):
    """p(path, readings) with an axis for each reading, by multiplying it out."""
    joint = np.zeros((len(models[0].initial),) * len(X))
    for path in itertools.product(*map(range, joint.shape)):
        joint[path] = models[0].initial[path[0]]
        for t, state in enumerate(path):
            if t:
                power = np.linalg.matrix_power(models[t].transitions, steps[t])
                joint[path] *= power[path[t - 1], state]
            if not math.isnan(X[t]):
                joint[path] *= models[t].emission.probabilities[state, int(X[t])]
    return joint


def marginal(joint, *axes):
    return joint.sum(axis=tuple(set(range(joint.ndim)) - set(axes))) / joint.sum()


@pytest.mark.parametrize("seed", range(9))
def test_the_recursions_equal_sums_over_every_path(seed):
    rng = np.random.default_rng(seed)
    models = [tiny_model(rng, 1 + seed % 3) for _ in range(5)]
    X, steps = rng.choice([0, 1, 2, np.nan], 5), rng.choice([1, 1, 2, 7], 5)
    trellis = Trellis(models, X, np.cumsum(steps))
    joints = [every_path(models, X[: t + 1], steps) for t in range(5)]
    likelihoods, whole = np.array([joint.sum() for joint in joints]), joints[-1]
    assert_allclose(np.exp(-trellis.surprise.cumsum()), likelihoods)
    assert_allclose(trellis.filtered, [marginal(joints[t], t) for t in range(5)])
    assert_allclose(np.exp(trellis.log_alpha()), trellis.filtered * likelihoods[:, None])
    assert_allclose(trellis.smoothed(), [marginal(whole, t) for t in range(5)])
    product = np.exp(trellis.log_alpha() + trellis.log_beta())
    assert_allclose(product, trellis.smoothed() * whole.sum())
    for lag in range(7):
        expected = [marginal(joints[min(t + lag, 4)], t) for t in range(5)]
        assert_allclose(trellis.smoothed(lag), expected)
    assert_allclose(trellis.pairs(), [marginal(whole, t, t + 1) for t in range(4)])
    for size, joint in enumerate(joints, 1):
        assert joint[tuple(trellis.viterbi(size))] == pytest.approx(joint.max())
    scores = np.exp([trellis.path_score(path) for path in np.ndindex(whole.shape)])
    assert_allclose(scores / scores.sum(), whole.ravel() / whole.sum())
    assert_allclose(trellis.pruned(1e-200)[0], trellis.filtered)


def test_a_gap_is_missing_readings():
    model, X, steps = tiny_model(np.random.default_rng(0), 3), np.array([[0], [2], [1]]), [1, 6, 3]
    filled, positions = spelt_out(X, steps)
    gapped = Trellis(model, X, np.cumsum(steps))
    assert_allclose(gapped.smoothed(), Trellis(model, filled).smoothed()[positions])


def test_times_become_steps():
    assert steps_of([0, 2, 2, -50, -42.8, np.nan, 90, 90.4], 2.0, 8) == [1, 1, 1, 1, 4, 1, 1, 1]


def test_a_huge_power_keeps_what_a_float_cannot_hold():
    assert_allclose(np.exp(log_power(log([[0.9, 0.1], [0.3, 0.7]]), 10**15)), [[0.75, 0.25]] * 2)
    assert_allclose(log_power(log([[0.9, 0.1], [0, 1]]), 10**6)[0], [1e6 * math.log(0.9), 0], 1e-9)


def test_the_handwritten_densities_equal_scipys():
    X, nothing = np.array([[0.3, np.nan, -2.0]]), np.full((1, 3), np.nan)
    means, matrix = np.array([[1.0, 2, 3]]), np.array([[2, 0.5, -1], [0.5, 1, 0], [-1, 0, 3]])
    full = family("Gaussian", means=means, variances=None, covariances=matrix[None])
    expected = stats.multivariate_normal.logpdf([0.3, -2], [1, 3], [[2, -1], [-1, 3]])
    assert_allclose(log_densities(full, X, nothing), expected)
    student = family("StudentT", means=means, scales=means / 2, dof=means + 2)
    expected = stats.t.logpdf([0.3, -2], [3, 5], [1, 3], [0.5, 1.5]).sum()
    assert_allclose(log_densities(student, X, nothing), expected)


def test_the_oracle_imports_nothing_from_the_package():
    for path in Path(__file__).parent.glob("*.py"):
        assert not re.search(r"^\s*(from|import) streamhmm", path.read_text(), re.MULTILINE)
