"""What every family does. Its exactness on random models is under model/ and engine/."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Gaussian,
    GaussianMixture,
    LogLikelihoods,
    OnlineEM,
    Poisson,
    Product,
    Stream,
    StudentT,
    fit,
    load,
)
from streamhmm.emissions.families import FAMILIES
from tests.model.cases import M, cases, close
from tests.oracle.trellis import Trellis

MEANS = np.array([[0.0, 1], [5, -4]])
MODES = MEANS[:, None] + [[-1.5], [1.5]]


def correlated(r):
    return np.array([[[1, r], [r, 2]], [[2, -r], [-r, 1]]])


# Each family as the truth at 0, and as a wrong guess in every parameter at 1.
PATTERNS = {
    "gaussian": lambda off: Gaussian(MEANS + off, 1 + off),
    "full": lambda off: Gaussian(MEANS + off, covariances=correlated(1 - off)),
    "student": lambda off: StudentT(MEANS + off, 1 + off, 4),
    "poisson": lambda off: Poisson(np.array([[1, 20], [9, 4]]) * (1 + off / 2)),
    "bernoulli": lambda off: Bernoulli(np.array([[0.05], [0.75]]) + [0.1, 0, 0.05] + off / 8),
    "categorical": lambda off: Categorical(
        np.array([[0.8, 0.15, 0.05], [0.05, 0.25, 0.7]]) * (1 - off / 2) + off / 6
    ),
    "mixture": lambda off: GaussianMixture(
        [[0.3 + off / 5, 0.7 - off / 5]] * 2, MODES + off / 2, 0.5 + off / 2
    ),
    "full mixture": lambda off: GaussianMixture(
        [[0.3 + off / 5, 0.7 - off / 5]] * 2,
        MODES + off / 2,
        covariances=np.stack([correlated(off - 1) / 2] * 2, axis=1),
    ),
    "autoregressive": lambda off: Autoregressive(MEANS + off, 1 + off, 0.5 - off / 2),
    "product": lambda off: Product(
        [PATTERNS[name](off) for name in ("poisson", "categorical", "full", "autoregressive")]
    ),
}
each_family = pytest.mark.parametrize("name", PATTERNS)


def model_of(name, off=0):
    stay = 0.95 - 0.15 * off
    return HMM([0.5, 0.5], [[stay, 1 - stay], [1 - stay, stay]], PATTERNS[name](off))


def parameters(emission):
    if isinstance(emission, Product):
        return [array for part in emission.parts for array in parameters(part)]
    return [value for value in emission.arguments().values() if isinstance(value, np.ndarray)]


def with_holes(X, share):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


def test_the_suite_leaves_out_no_family():
    covered = {type(make(0)) for make in PATTERNS.values()}
    assert covered | {LogLikelihoods} == set(FAMILIES.values())


@each_family
@pytest.mark.parametrize(("missing", "every"), [(0, 256), (0.2, 64), (0, 1)])
def test_online_em_moves_every_parameter_most_of_the_way_to_the_truth(name, missing, every):
    truth, guess = model_of(name), model_of(name, off=1)
    stream = Stream(guess, learn=OnlineEM(every=every, memory=3000))
    stream.update_many(with_holes(truth.sample(40_000, rng=1)[1], missing))
    arrays = [[m.transitions, *parameters(m.emission)] for m in (truth, guess, stream.model)]
    for right, start, learned in zip(*arrays, strict=True):
        assert abs(learned - right).max() <= 0.35 * abs(start - right).max()


@pytest.mark.parametrize(
    "name", [name for name in PATTERNS if " " not in name and name != "product"]
)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_fit_explains_new_readings_about_as_well_as_the_truth(name, missing):
    truth = model_of(name)
    X, unseen = truth.sample(3000, rng=2)[1], truth.sample(3000, rng=3)[1]
    model = fit(with_holes(X, missing), 2, emission=name)
    assert type(model.emission) is type(truth.emission)
    assert (truth.log_likelihood(unseen) - model.log_likelihood(unseen)) / len(unseen) < 0.02


@each_family
def test_samples_come_from_the_density_that_scores_them(name):
    """Then the likelihood ratio of any other model has a mean of 1."""
    truth = model_of(name).replace(transitions=[[0.5, 0.5]] * 2)
    states, X = truth.sample(20_000, rng=4)
    assert states.shape == (20_000,)
    assert X.shape == (20_000, truth.channel_count)
    assert_array_equal(X, truth.sample(20_000, rng=np.random.default_rng(4))[1])
    near = truth.replace(emission=PATTERNS[name](0.1))
    own, other = (
        Trellis(model, X[:5000]).scores[range(5000), states[:5000]] for model in (truth, near)
    )
    ratios = np.exp(other - own)
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(len(ratios))


@each_family
def test_a_far_forecast_has_the_moments_of_a_long_sample(name):
    model = model_of(name)
    X = model.sample(200_000, rng=5)[1]
    forecast = model.forecast(X[:10], 300)
    numbers = ~np.isnan(forecast.mean[-1])
    noise = 4 * X.std(0).max() / np.sqrt(len(X) / 20)  # a state lasts 20 readings
    assert numbers.sum() == model.channel_count - (name in ("categorical", "product"))
    assert forecast.mean[-1, numbers] == pytest.approx(X.mean(0)[numbers], abs=noise)
    assert forecast.variance[-1, numbers] == pytest.approx(X.var(0)[numbers], rel=0.05)


@cases(51, chains=["dense", "one way"], size=25)
def test_a_forecast_moves_the_filter_by_the_model_in_force(case):
    stream = Stream(case.model, learn=OnlineEM(every=10))
    close(stream.forecast(1).probabilities, [case.model.initial])
    now, moves = stream.update_many(case.X, case.times).filtered[-1], stream.model.transitions
    close(
        stream.forecast(3).probabilities,
        [now @ np.linalg.matrix_power(moves, n) for n in (1, 2, 3)],
    )
    stream = Stream(case.model)
    stream.update_many(case.X, case.times)
    for name, expected in vars(case.model.forecast(case.X, 3, times=case.times)).items():
        close(getattr(stream.forecast(3), name), expected)


@cases(52, chains=["dense", "banded"], size=25)
def test_the_model_file_gives_back_the_same_bits(case, tmp_path):
    model = case.model.replace(
        states=[f"état {n}" for n in range(len(case.model.initial))],
        channels=[f"c{n}" for n in range(case.X.shape[1])],
    )
    model.save(tmp_path / "saved.model")
    for twin in (load(tmp_path / "saved.model"), copy.deepcopy(model)):
        assert (twin, hash(twin), twin.emission) == (model, hash(model), model.emission)
        assert (twin.states, twin.channels, twin.interval) == (model.states, model.channels, 2)
        assert_array_equal(
            twin.smooth(case.X, times=case.times), model.smooth(case.X, times=case.times)
        )
    assert model.states[0] in str(model)


@each_family
def test_a_model_cannot_be_changed(name):
    model = model_of(name)
    for array in (model.initial, model.transitions, *parameters(model.emission)):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    for owner in (model, model.emission):
        with pytest.raises(AttributeError, match="immutable"):
            owner.initial = None


def test_a_model_shares_no_array_with_its_maker():
    means, transitions = np.array([0.0, 3]), M.transitions.copy()
    model = HMM(M.initial, transitions, Gaussian(means, [1, 1]))
    means[:], transitions[:] = 0, 0
    assert model == M


@pytest.mark.parametrize("name", ["gaussian", "full", "student", "mixture", "autoregressive"])
def test_learning_is_the_same_at_an_offset_of_a_billion(name):
    X, guess, results = model_of(name).sample(3000, rng=6)[1], model_of(name, off=1), []
    for offset in (0, 1e9):
        moved = guess.emission.arguments() | {"means": guess.emission.means + offset}
        model = guess.replace(emission=type(guess.emission)(**moved))
        results.append(Stream(model, learn=OnlineEM()).update_many(X + offset).filtered)
    assert results[1] == pytest.approx(results[0], abs=1e-4)


@each_family
@pytest.mark.parametrize("anchored", [False, True])
def test_a_stuck_sensor_leaves_a_model_that_can_be_saved_and_used(name, anchored):
    model = model_of(name).replace(anchored=anchored)
    X = model.sample(20, rng=7)[1]
    stream = Stream(model, learn=OnlineEM(every=8, memory=5, variance_floor=1e-9), sensitivity=1e-6)
    stream.update_many(np.repeat(X[:1], 20_000, axis=0))
    assert np.isfinite(Stream.restore(stream.snapshot()).model.log_likelihood(X))


def test_given_log_likelihoods_stand_in_for_a_family():
    X = M.sample(50, rng=0)[1]
    given, scores = M.replace(emission=LogLikelihoods(2)), Trellis(M, X).scores
    close(given.log_likelihood(scores), M.log_likelihood(X))
    close(given.smooth(scores), M.smooth(X))
    close(given.smooth(scores + 5000), M.smooth(X))  # they need not be normalised


def test_symbols_may_be_text_or_any_integers():
    rows = [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]
    expected = M.replace(emission=Categorical(rows)).filter([2, None, 0, 1])
    for symbols in (["on", "off", "nan"], [7, -1, 0]):
        model, X = M.replace(emission=Categorical(rows, symbols)), [symbols[2], None, *symbols[:2]]
        close(model.filter(X), expected)
        close([estimate.filtered for estimate in map(Stream(model).update, X)], expected)
        assert set(model.sample(100, rng=0)[1].ravel()) == set(symbols)
        assert HMM.from_bytes(model.to_bytes()).emission.symbols == tuple(symbols)


@pytest.mark.parametrize("rate", [300.0, 1e4, 1e6, 1e9, 1e12])
def test_large_counts_lose_no_digits(rate):
    """Two rates a deviation apart: the odds have a form in which nothing large cancels."""
    rates, count = np.array([rate, rate + rate**0.5]), round(rate + 0.3 * rate**0.5)
    spread = rates[1] - rates[0]
    log_odds = count * np.log1p(spread / rate) - spread
    close(M.replace(emission=Poisson(rates)).filter([count])[0, 1], 1 / (1 + np.exp(-log_odds)))
