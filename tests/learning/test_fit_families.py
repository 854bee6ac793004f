"""EM reaches each family's true parameters, and never goes downhill."""

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy import stats

import streamhmm as sh
from streamhmm import HMM, fit

MEANS = [[0, 5], [4, 1]]
WEATHER = sh.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], ["fog", "rain", "sun"])
FAMILIES = {
    "gaussian": sh.Gaussian(MEANS, [[1, 2], [0.5, 1]]),
    "full": sh.Gaussian(MEANS, covariances=[[[1, 0.8], [0.8, 1]], [[2, -1], [-1, 1]]]),
    "student": sh.StudentT(MEANS, [[1, 0.5], [0.5, 1]], 4),
    "autoregressive": sh.Autoregressive(MEANS, [[1, 0.5], [0.5, 1]], [[0.7, 0], [-0.4, 0.5]]),
    "mixture": sh.GaussianMixture([[0.7, 0.3], [0.5, 0.5]], [[0, 10], [5, 15]], 1),
    "poisson": sh.Poisson([[0.5, 1e6], [6, 1.001e6]]),
    "bernoulli": sh.Bernoulli([[0.1, 0.7], [0.9, 0.2]]),
    "categorical": WEATHER,
    "gaussian,poisson,categorical": sh.Product(
        [sh.Gaussian([0, 2], 1), sh.Poisson([5, 2]), WEATHER]
    ),
}


def recording(name, size):
    truth = HMM([0.5, 0.5], [[0.97, 0.03], [0.04, 0.96]], FAMILIES[name])
    path, readings = truth.sample(size, rng=1)
    holes = np.random.default_rng(2).random(readings.shape) < 0.1
    families = name.split(",") if "," in name else name
    return truth, path, np.where(holes, np.nan, readings), families


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_true_model_is_found_despite_missing_values(name, labelled):
    truth, path, readings, families = recording(name, 8000)
    model = fit(readings, 2, emission=families, labels=path if labelled else None)
    assert (model.report.emission, model.report.converged) == (name, True)
    np.testing.assert_allclose(model.transitions, truth.transitions, atol=0.012)
    fresh = truth.sample(8000, rng=3)[1]
    assert (truth.log_likelihood(fresh) - model.log_likelihood(fresh)) / 8000 < 0.005


@pytest.mark.parametrize("initial", ["shares", "free"])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_penalised_likelihood_never_falls(name, initial):
    truth, path, readings, _ = recording(name, 300)
    rng = np.random.default_rng(4)
    emission = truth.emission.of_states(np.array([0, 1, 1]))
    start = HMM(np.full(3, 1 / 3), rng.dirichlet(np.ones(3), 3), emission)
    times = rng.choice([1, 1, 1, 4], 300).cumsum()
    labels = np.where((rng.random(300) < 0.05) & (path == 0), 0, np.nan)
    options = {"times": times, "labels": labels, "initial": initial, "max_iterations": 30}
    gains = np.diff(fit(readings, start=start, **options).report.history)
    assert len(gains) > 5
    assert gains.min() > -1e-6


def test_an_iteration_is_hmmlearns():
    truth, _, readings, _ = recording("full", 500)
    readings = readings[np.isfinite(readings).all(axis=1)]
    peer = GaussianHMM(2, "full", n_iter=1, init_params="", covars_prior=0, min_covar=0)
    peer.startprob_, peer.transmat_ = truth.initial, truth.transitions
    peer.means_, peer.covars_ = truth.emission.means, truth.emission.covariances
    peer.fit(readings)
    model = fit(readings, start=truth, initial="free", max_iterations=1)
    np.testing.assert_allclose(model.initial, peer.startprob_, atol=1e-4)
    np.testing.assert_allclose(model.transitions, peer.transmat_, atol=1e-6)
    np.testing.assert_allclose(model.emission.covariances, peer.covars_, atol=1e-9)


def test_one_student_state_is_scipys_fit():
    readings = np.random.default_rng(0).standard_t(8, 3000)
    found = fit(readings, 1, emission="student", initial="free").emission
    parameters = np.ravel([found.dof, found.means, found.scales])
    np.testing.assert_allclose(parameters, stats.t.fit(readings), rtol=0.02, atol=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "full", "student"])
def test_auto_finds_the_family(name):
    assert fit(recording(name, 3000)[2], 2).report.emission == name


def test_families_go_by_channel_name_and_text_is_categorical():
    _, _, readings, families = recording("gaussian,poisson,categorical", 500)
    names = ["watts", "pulses", "weather"]
    by_name = fit(dict(zip(names, readings.T, strict=True)), 2, emission={"pulses": "poisson"})
    assert by_name.emission.parts[2].symbols == WEATHER.symbols
    assert by_name.report.emission == ",".join(families)


@pytest.mark.parametrize(
    ("readings", "symbols"),
    [("GATTACA", ("A", "C", "G", "T")), ([1, 3, 1], (0, 1, 2, 3)), ([404, 200], (200, 404))],
)
def test_symbols_come_from_the_readings(readings, symbols):
    assert fit(readings, 1, emission="categorical").emission.symbols == symbols


@pytest.mark.parametrize("seed", range(4))
def test_many_states_are_fitted_at_least_as_well_as_the_truth(seed):
    rng = np.random.default_rng(seed)
    emission = sh.Gaussian(rng.normal(0, 2, (12, 3)), rng.uniform(0.3, 2, (12, 3)))
    moves = 0.9 * np.eye(12) + 0.1 * rng.dirichlet(np.ones(12), 12)
    truth = HMM(np.full(12, 1 / 12), moves, emission)
    readings = truth.sample(4000, rng)[1]
    model = fit(readings, 12, emission="gaussian")
    assert model.log_likelihood(readings) > truth.log_likelihood(readings)
