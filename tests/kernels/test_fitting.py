"""The kernels of a batch fit, each against a plain formula."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Gaussian,
    GaussianMixture,
    Poisson,
    Product,
    StudentT,
)
from streamhmm.emissions.base import Restraints
from streamhmm.emissions.guessing import moments
from streamhmm.learning.batch.baum_welch import Climb
from streamhmm.learning.batch.starts import k_means
from streamhmm.learning.batch.training import Training

pytestmark = pytest.mark.interpreted


def climb_of(emission, X, least=1e-9):
    count, X = emission.state_count, np.array(X, float).reshape(len(X), -1)
    model = HMM(np.full(count, 1 / count), np.full((count, count), 1 / count), emission)
    restraints = Restraints(np.full(X.shape[1], least), 0.1)
    return Climb(model, Training(X, np.minimum(np.arange(len(X)), 1.0), None, restraints))


def refitted(emission, X, least=1e-9):
    return climb_of(emission, X, least).run(1, 0.0).model.emission


@pytest.mark.parametrize("least", [1e-9, 0.5, 100.0])
def test_a_covariance_is_lifted_only_where_it_is_under_the_floor(least):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 4)) * [3, 1, 0.3, 0.01] @ stats.ortho_group.rvs(4, random_state=0)
    values, vectors = np.linalg.eigh(np.cov(X.T, bias=True))
    found = refitted(Gaussian(np.ones((1, 4)), covariances=[np.eye(4)]), X, least)
    expected = vectors * np.maximum(values, least) @ vectors.T
    np.testing.assert_allclose(found.covariances[0], expected, atol=1e-10)


def test_a_missing_value_adds_its_conditional_mean_and_variance():
    start = Gaussian([[0.0, 0.0]], covariances=[[[1.0, 0.5], [0.5, 1.0]]])
    found = refitted(start, [[2, np.nan], [np.nan, np.nan], [-1, 0], [np.nan, 4]])
    filled = np.array([[2, 1], [-1, 0], [2, 4]])
    np.testing.assert_allclose(found.means[0], filled.mean(axis=0))
    expected = np.cov(filled.T, bias=True) + np.eye(2) * 0.75 / 3
    np.testing.assert_allclose(found.covariances[0], expected)


@pytest.mark.parametrize("dof", [1.0, 4.0, 20.0, 200.0])
def test_the_next_degrees_of_freedom_solve_their_equation_within_their_limits(dof):
    x = np.random.default_rng(1).standard_t(5, 30)
    precisions = (dof + 1) / (dof + x**2)
    half = (dof + 1) / 2
    mean = np.mean(np.log(precisions) - precisions) + special.digamma(half) - np.log(half)
    best = optimize.brentq(lambda v: np.log(v / 2) - special.digamma(v / 2) + 1 + mean, 0.1, 1e4)
    # Beyond the limits, the present value may be better than any within them.
    expected = best if 2.5 <= dof <= 30 else dof
    assert refitted(StudentT([0.0], 1.0, dof), x).dof[0, 0] == pytest.approx(expected, rel=1e-8)


def test_an_autoregression_is_the_likeliest():
    x = 3 + np.random.default_rng(2).normal(size=25).cumsum()

    def loss(given):
        mean, variance, slope = given[0], np.exp(given[1]), np.tanh(given[2])
        first = stats.norm.logpdf(x[0], mean, np.sqrt(variance / (1 - slope**2)))
        later = stats.norm.logpdf(x[1:], mean + slope * (x[:-1] - mean), np.sqrt(variance))
        return -first - later.sum()

    found = climb_of(Autoregressive([0.0], 1.0, 0.0), x).run(1, 0.0).found
    assert found.log_likelihood == pytest.approx(-optimize.minimize(loss, [3, 0, 0]).fun, abs=1e-6)


def test_counts_and_shares_are_refitted_each_on_its_channel_and_zeros_stay():
    mixture = GaussianMixture([[0.5, 0.5]], [[0.0, 50.0]], 1.0)
    start = Product([Poisson([1.0]), Categorical([[0.5, 0, 0.5]]), Bernoulli([0.5]), mixture])
    climb = climb_of(start, [[3, 0, 1, -1], [5, 0, 1, 1], [1, 2, 1, 52]]).run(1, 0.0)
    counts, symbols, flags, mixture = climb.model.emission.parts
    shares = np.array([2.1, 1.1, 0.1, 3.1, 2.1, 1.1]) / 3.2
    assert counts.rates[0, 0] == pytest.approx(3)
    np.testing.assert_allclose(symbols.probabilities[0], [shares[0], 0, shares[1]])
    assert flags.probabilities[0, 0] == pytest.approx(shares[3])
    np.testing.assert_allclose(mixture.weights[0], shares[4:])
    np.testing.assert_allclose(mixture.means.ravel(), [0, 52], atol=1e-12)
    log_prior = climb.history[0] - climb.found.log_likelihood
    assert log_prior == pytest.approx(0.1 * np.log(shares).sum())


def test_climbs_of_one_shape_may_take_turns():
    x = np.random.default_rng(3).normal(size=12)
    cases = [(Gaussian([-1.0, 1.0], 1.0), x), (Gaussian([0.0, 5.0], 2.0), 3 * x[:7])]
    alone = [climb_of(*case).run(2, 0.0).history for case in cases]
    climbs = [climb_of(*case) for case in cases]
    for climb in climbs * 2:
        climb.run(1, 0.0)
    assert [climb.history for climb in climbs] == alone


def test_a_state_with_no_values_in_a_channel_gets_the_moments_of_all():
    values = np.array([[1, np.nan], [3, np.nan], [10, 4], [np.nan, 8]]) + 1e9
    means, variances = moments(values, np.eye(2)[[0, 0, 1, 1]])
    assert (means - 1e9).tolist() == [[2, 6], [10, 6]]
    assert variances.tolist() == [[1, 4], [0, 4]]


@pytest.mark.parametrize("seed", range(3))
def test_k_means_finds_clusters_of_any_size(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [14, 6, 1])
    points = np.array([[0, 0], [9, 0], [0, 30]])[truth] + rng.normal(0, 0.3, (21, 2))
    found = k_means(points, 3, rng)
    assert ((found[:, None] == found) == (truth[:, None] == truth)).all()
