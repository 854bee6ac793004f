"""A model with stays, against the explicit-duration oracle."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, Autoregressive, Categorical, Gaussian, LogLikelihoods, Stays
from tests.oracle.durations import Durations
from tests.oracle.trellis import log_sum, spelt_out, steps_of

NAN = np.nan
KINDS = ["dense", "ring", "mixed", "tight", "six", "apart", "symbols", "persistent"]


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-200)


def model_of(kind, seed=0):
    rng, count = np.random.default_rng(seed), 6 if kind == "six" else 3
    transitions = rng.dirichlet(np.ones(count), count)
    means = rng.uniform(3, 25, count)
    deviations = means * rng.uniform(0.1, 0.7, count)
    emission = Gaussian(np.arange(count) * (60 if kind == "apart" else 1), np.ones(count))
    if kind in ("ring", "apart"):
        transitions = np.roll(np.eye(count), 1, axis=1)
    if kind == "mixed":
        means[0], deviations[1] = NAN, NAN
    if kind == "tight":
        means, deviations = [2, 5.5, 20], [0, 0, 0.5]
    if kind == "symbols":
        emission = Categorical([[0.7, 0.3, 0], [0, 0.5, 0.5], [0.2, 0.2, 0.6]])
    if kind == "persistent":
        emission = Autoregressive([0, 1, 2], [1, 1, 1], [0.5, 0.2, 0.7])
    stays = Stays(means, deviations)
    return HMM(rng.dirichlet(np.ones(count)), transitions, emission, interval=1.0, stays=stays)


def readings_of(model, size=70, gaps=False, seed=0):
    """With lengths that the law does not expect, and some values missing."""
    rng, count = np.random.default_rng(seed), len(model.states)
    path = np.repeat(np.arange(size) % count, rng.integers(1, 30, size))[:size]
    X = model.emission.draw(path, rng).astype(float).reshape(size, 1)
    X[rng.random(size) < 0.1] = NAN
    steps = rng.choice([1, 1, 1, 1, 1, 2, 3, 11], size) if gaps else np.ones(size)
    return X, steps.cumsum().astype(float)


def test_the_oracle_agrees_with_every_path_counted():
    model = model_of("dense").replace(stays=Stays([2.5, 3, NAN], [1, 1, NAN]))
    oracle = Durations(model, readings_of(model, 6)[0])
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    scores = np.array([oracle.path_score(path) for path in paths])
    close([log_sum(scores), scores.max()], [oracle.log_likelihood, oracle.best_score()])
    close(
        np.einsum("p,ptk->tk", np.exp(scores - log_sum(scores)), np.eye(3)[paths]),
        oracle.smoothed(),
    )


@pytest.mark.parametrize(
    ("mean", "deviation"),
    [(60, 6), (30, 3), (100, 10), (7.3, 2), (500, 400), (3000, 450), (4.2, 0.6)],
)
def test_the_law_has_the_mean_and_the_deviation(mean, deviation):
    law = Stays([mean], [deviation]).distribution(int(40 * mean))[0]
    lengths = np.arange(1, len(law) + 1)
    spread = (law @ (lengths - mean) ** 2) ** 0.5
    assert_allclose([law.sum(), law @ lengths, spread], [1, mean, deviation], rtol=1e-6)
    assert (np.diff(np.log(law[: int(3 * mean)]), 2) < 1e-9).all()


@pytest.mark.parametrize(
    ("mean", "asked", "least", "most"), [(1000, 0, 110, 130), (10, 50, 9.48, 9.49), (1, 0, 0, 0)]
)
def test_a_deviation_out_of_reach_becomes_the_nearest(mean, asked, least, most):
    law = Stays([mean], [asked]).distribution(40 * mean)[0]
    lengths = np.arange(1, len(law) + 1)
    assert law @ lengths == pytest.approx(mean)
    assert least <= (law @ (lengths - mean) ** 2) ** 0.5 <= most


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_filter_and_the_smoothers_are_exact(kind, gaps):
    model = model_of(kind)
    X, times = readings_of(model, 40 if gaps else 70, gaps)
    oracle = Durations(model, X, times)
    close(model.log_likelihood(X, times=times), oracle.log_likelihood)
    close(model.filter(X, times=times), oracle.filtered)
    close(model.smooth(X, times=times), oracle.smoothed())
    for lag in (1, 9):
        close(model.smooth(X, lag, times=times), oracle.smoothed(lag))
    found = model.forward_backward(X, times=times)
    close(found.gamma, oracle.smoothed())
    assert_allclose(found.log_alpha, oracle.log_alpha, rtol=1e-9, atol=1e-9)
    close(np.exp(found.log_alpha + found.log_beta - found.log_likelihood), found.gamma)
    moves = found.transition_counts
    close(moves - np.diag(moves.diagonal()), oracle.changes())
    close(moves.sum(), oracle.size - 1)


@pytest.mark.parametrize("kind", ["dense", "apart"])
def test_smoothing_is_exact_across_blocks_and_in_a_stay_far_too_long(kind):
    model = model_of(kind)
    X = readings_of(model, 600)[0]
    X[100:400] = 0.0
    oracle = Durations(model, X)
    close(model.smooth(X), oracle.smoothed())
    close(oracle.path_score(model.viterbi(X)), oracle.best_score())


@pytest.mark.parametrize("kind", KINDS)
def test_viterbi_finds_the_likeliest_path_of_states(kind):
    for seed in range(8):
        model = model_of(kind, seed)
        X = readings_of(model, 5 + 14 * seed, seed=seed)[0]
        oracle = Durations(model, X)
        close(oracle.path_score(model.viterbi(X)), oracle.best_score())


@pytest.mark.parametrize("kind", ["dense", "mixed"])
def test_viterbi_ends_in_a_stay_that_outlasts_its_tables(kind):
    model = model_of(kind).replace(emission=Gaussian([0, 30, 60], [1, 1, 1]))
    path = np.repeat([0, 2, 1], [10, 10, 20_000])
    assert_array_equal(model.viterbi(30.0 * path), path)


def test_viterbi_takes_a_gap_as_missing_readings():
    model = model_of("dense")
    X, times = readings_of(model, gaps=True)
    filled, read = spelt_out(X, steps_of(times, 1.0, len(X)))
    assert_array_equal(model.viterbi(X, times=times), model.viterbi(filled)[read])


@pytest.mark.parametrize("kind", ["dense", "ring", "mixed"])
def test_a_leap_over_a_long_gap_equals_the_walk(kind):
    model = model_of(kind).replace(stays=Stays([9000, 4000, 7000], [3000, 1500, 2000]))
    X = readings_of(model, 20)[0]
    times = np.arange(20.0) + np.repeat([0, 5003, 17_000, 17_000], 5)
    filled, read = spelt_out(X, steps_of(times, 1.0, len(X)))
    close(model.filter(X, times=times), model.filter(filled)[read])
    close(model.smooth(X, times=times), model.smooth(filled)[read])


def test_an_endless_gap_forgets_everything():
    model = model_of("ring")
    close(model.filter([0.0, NAN], times=[0, 1e15])[1], model.stationary())
    close(model.stationary(), model.stays.means / model.stays.means.sum())
    assert_array_equal(model.viterbi([-9.0, 12.0], times=[0, 1e15]), [0, 2])


@pytest.mark.parametrize("kind", ["dense", "ring", "mixed"])
def test_a_forecast_is_the_filter_over_missing_readings(kind):
    model = model_of(kind)
    X = readings_of(model)[0]
    expected = Durations(model, np.vstack([X, np.full((30, 1), NAN)])).filtered[-30:]
    forecast = model.forecast(X, 30)
    close(forecast.probabilities, expected)
    close(forecast.mean[:, 0], expected @ np.arange(3))
    close(forecast.variance[:, 0], 1 + expected @ np.arange(3) ** 2 - forecast.mean[:, 0] ** 2)


def test_sampled_stays_follow_the_law():
    model = model_of("dense")
    path = model.sample(300_000, rng=0)[0]
    starts = np.flatnonzero(np.diff(path)) + 1
    for state, law in enumerate(model.stays.distribution(200)):
        lengths = np.diff(starts)[path[starts[:-1]] == state]
        found = np.bincount(lengths, minlength=201)[1:] / len(lengths)
        assert abs(found.cumsum() - law.cumsum()).max() < 2 / len(lengths) ** 0.5


@pytest.mark.parametrize("kind", ["dense", "ring"])
def test_posterior_paths_have_the_posterior_and_its_moves(kind):
    model = model_of(kind)
    X, times = readings_of(model, 30, gaps=kind == "ring")
    paths, oracle = model.sample_posterior(X, 4000, rng=0, times=times), Durations(model, X, times)
    assert_allclose(np.eye(3)[paths].mean(axis=0), oracle.smoothed(), atol=0.03)
    if kind == "dense":
        assert (np.diff(paths) != 0).sum(axis=1).mean() == pytest.approx(
            oracle.changes().sum(), 0.03
        )


def test_a_beam_drops_states_and_says_how_much():
    model = model_of("dense")
    X = readings_of(model)[0]
    assert_allclose(model.filter(X, beam=1e-200).filtered, model.filter(X), atol=1e-12)
    assert_array_equal(model.viterbi(X, beam=1e-200).path, model.viterbi(X))
    filtered, dropped = model.filter(X, beam=0.05)
    assert not ((filtered > 0) & (filtered < 0.05 * filtered.max(axis=1, keepdims=True))).any()
    assert 0 < dropped.max() < 0.1
    assert 0 < model.viterbi(X, beam=0.05).dropped.max() < 0.1


@pytest.mark.parametrize("kind", ["dense", "ring"])
def test_a_reading_that_no_state_can_produce_counts_as_missing(kind):
    model = model_of(kind).replace(emission=LogLikelihoods(3))
    X = np.log(np.random.default_rng(0).dirichlet(np.ones(3), 40))
    wild, missing = X.copy(), X.copy()
    wild[20], missing[20] = -np.inf, NAN
    close(model.smooth(wild), model.smooth(missing))
    assert_array_equal(model.viterbi(wild), model.viterbi(missing))
    assert model.log_likelihood(wild) == -np.inf


@pytest.mark.parametrize("size", [0, 1])
def test_the_shortest_inputs(size):
    model, X = model_of("dense"), np.zeros((size, 1))
    assert model.smooth(X).shape == model.forward_backward(X).gamma.shape == (size, 3)
    assert_array_equal(model.viterbi(X), model.filter(X).argmax(axis=1))
    assert model.sample_posterior(X, 2).shape == (2, size)
    close(model.forecast(X[:0], 1).probabilities[0], model.initial)


def test_geometric_stays_give_the_plain_model():
    plain = model_of("dense").replace(stays=None)
    X = readings_of(plain)[0]
    assert_array_equal(plain.replace(stays=Stays([NAN] * 3, [NAN] * 3)).smooth(X), plain.smooth(X))


def test_stays_are_saved():
    model = model_of("mixed")
    assert HMM.from_bytes(model.to_bytes()).stays == model.stays
    assert pickle.loads(pickle.dumps(model)) == model != model.replace(stays=None)


@pytest.mark.parametrize(
    ("means", "deviations", "message"),
    [
        ([5, 0.5, 5], [1, 1, 1], r"means\[1\] is 0.5"),
        ([5, np.inf, 5], [1, 1, 1], r"means\[1\] is inf"),
        ([5, 5, 5], [1, 1, -1], r"deviations\[2\] is -1"),
        ([5, 5, 5], [1, 1], "3 means, but 2 deviations"),
        ([5, 5], [1, 1], "stays has 2 states, but there are 3"),
        (["long"], [1], "means must be a number"),
        (np.array([5, 5, 5], "m8[m]"), [1, 1, 1], "timedelta64.*not a count of steps"),
        ([5, 5, 5], [1, 1, 1], "row 2 of transitions leads to no other state"),
    ],
)
def test_bad_stays_are_refused(means, deviations, message):
    with pytest.raises(ValueError, match=message):
        model_of("dense").replace(transitions=np.eye(3)[[1, 2, 2]], stays=Stays(means, deviations))
