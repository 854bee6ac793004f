"""The contract of `fit`: what it takes, what it gives, and what it refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamhmm import HMM, Gaussian, LogLikelihoods, fit

TRUTH = HMM([0.5, 0.5], [[0.97, 0.03], [0.05, 0.95]], Gaussian([[0, 9], [4, 5]], [[1, 1], [2, 1]]))
PATH, X = TRUTH.sample(2000, rng=0)
WORDS = np.array(["off", "on"])[PATH]


def test_labels_give_the_counted_parameters():
    model = fit(X, labels=WORDS, emission="gaussian")
    assert model.states == ("off", "on")
    for state in (0, 1):
        np.testing.assert_allclose(model.emission.means[state], X[state == PATH].mean(axis=0))
        np.testing.assert_allclose(model.emission.variances[state], X[state == PATH].var(axis=0))
        following = PATH[1:][PATH[:-1] == state]
        assert model.transitions[state, 1] == pytest.approx(following.mean(), abs=1e-3)
    assert model.initial[1] == pytest.approx(PATH.mean(), abs=1e-3)


def test_numbered_labels_sort_as_numbers_and_may_be_missing():
    labels = np.where(np.arange(2000) % 200 < 5, np.array([10, 2])[PATH], np.nan)
    model = fit(X, labels=labels)
    assert model.states == ("2", "10")
    np.testing.assert_allclose(model.emission.means, TRUTH.emission.means[::-1], atol=0.15)


def test_with_labels_the_more_accurate_family_is_chosen():
    slanted = Gaussian(np.zeros((2, 2)), covariances=[[[1, 0.9], [0.9, 1]], [[1, -0.9], [-0.9, 1]]])
    path, readings = TRUTH.replace(emission=slanted).sample(2000, rng=0)
    assert fit(readings, labels=path).report.emission == "full"
    assert fit(X, labels=PATH).report.emission == "gaussian"


def test_labels_stand_up_to_a_week_whose_slow_channel_has_moved():
    rng = np.random.default_rng(0)
    busy = np.repeat([0, 1, 0, 1, 0, 1], [500, 100, 400, 400, 100, 500])
    amps, warming = 3 * busy + rng.normal(size=2000), np.linspace(20, 24, 2000)
    model = fit(np.c_[amps, warming], labels=busy, channels=["amps", "heat"])
    assert model.report.muted == ["heat"]
    assert np.mean(model.viterbi(np.c_[amps, warming + 15]) == busy) > 0.99


def test_a_fit_repeats_and_its_order_does_not_depend_on_the_seed():
    model = fit(X, 2)
    assert model == fit(X, 2) == HMM.from_bytes(model.to_bytes())
    assert model.anchored
    assert model.calibration is not None
    for seed in range(1, 4):
        means = fit(X, 2, rng=seed).emission.means
        np.testing.assert_allclose(means, TRUTH.emission.means, atol=0.15)


@pytest.mark.parametrize("states", [2, 3, None])
@pytest.mark.parametrize("digits", [0, 6])
def test_units_and_offsets_change_no_state(states, digits):
    readings = X[:800].round(digits)
    expected = fit(readings, states).viterbi(readings)
    for changed in (readings * 0.001, readings + 1e9, readings * [1e6, 1e-6]):
        np.testing.assert_array_equal(fit(changed, states).viterbi(changed), expected)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(X, columns=["a", "b"]),
        pl.DataFrame(X, schema=["a", "b"]),
        {"note": WORDS, "B": X[:, 1], "a": X[:, 0]},
        [{"a": a, "b": b} for a, b in X],
        X.tolist(),
        [X],
    ],
    ids=["pandas", "polars", "columns", "mappings", "lists", "one of several"],
)
def test_every_kind_of_table_gives_one_model(table):
    options = {"emission": "gaussian", "channels": ["a", "b"]}
    assert fit(table, 2, **options) == fit(X, 2, **options)


def test_no_move_is_counted_between_sequences_yet_it_stays_possible():
    model = fit([X[PATH == 0], X[PATH == 1]], labels=[WORDS[PATH == 0], WORDS[PATH == 1]])
    assert 0 < model.transitions[0, 1] < 0.5 / np.sum(PATH == 0)


def test_a_gap_counts_as_missing_readings():
    kept = np.random.default_rng(0).random(2000) < 0.7
    kept[[0, -1]] = True
    timed = fit(X[kept], 2, times=60.0 * np.flatnonzero(kept), emission="gaussian")
    padded = fit(np.where(kept[:, None], X, np.nan), 2, emission="gaussian")
    assert timed.interval == 60
    np.testing.assert_allclose(timed.transitions, padded.transitions, atol=3e-4)


def test_a_gap_of_years_does_not_hold_the_transitions_still():
    start = TRUTH.replace(transitions=np.full((2, 2), 0.5))
    times = np.arange(2000.0) + 1e9 * (np.arange(2000) > 1000)
    model = fit(X, start=start, times=times)
    np.testing.assert_allclose(model.transitions, TRUTH.transitions, atol=0.02)


def test_a_starting_model_keeps_its_names_and_zeros():
    moves = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    start = HMM([1, 0, 0], moves, Gaussian([7, 5, 1], [4, 4, 4]), states=["c", "b", "a"])
    noise = np.random.default_rng(0).standard_normal((20, 60))
    model = fit(list(np.repeat([8, 4, 0], 20) + noise), start=start)
    assert model.states == start.states
    np.testing.assert_array_equal(model.initial, [1, 0, 0])
    np.testing.assert_array_equal(model.transitions > 0, start.transitions > 0)
    np.testing.assert_allclose(model.emission.means[:, 0], [8, 4, 0], atol=0.15)


def test_given_log_likelihoods_have_their_transitions_learned():
    scores = np.where(PATH[:, None] == [0, 1], 0.0, -np.inf)
    model = fit(scores, start=HMM([0.5, 0.5], np.full((2, 2), 0.5), LogLikelihoods(2)))
    np.testing.assert_allclose(model.transitions, fit(X, labels=PATH).transitions)


def test_the_iteration_cap_is_not_convergence():
    start = TRUTH.replace(emission=Gaussian([[1, 7], [2, 7]], 9))
    capped = fit(X, start=start, max_iterations=2).report
    assert (capped.converged, capped.iterations) == (False, 2)
    assert "NOT converged" in str(capped)
    model = fit(X, start=start)
    assert model.report.converged
    assert model.report.log_likelihood == pytest.approx(model.log_likelihood(X))


def test_progress_is_told():
    told = []
    fit(X, 2, progress=lambda stage, share: told.append((stage, share)))
    assert (told[0], told[-1]) == (("trying 2 states", 0), ("done", 1))
    assert all(0 <= share <= 1 for _, share in told)


def test_wild_readings_take_no_state():
    readings = X.copy()
    readings[[5, 700, 701, 702, 1500], 0] = [1e308, 500, 500, 500, -80]
    for options in ({"states": 2}, {}, {"labels": PATH}):
        model = fit(readings, **options)
        assert model.report.wild == 5
        np.testing.assert_allclose(model.emission.means, TRUTH.emission.means, atol=0.15)


@pytest.mark.parametrize(
    ("burst", "wild"), [([700, 705, 690], 0), ([-700, -705], 0), ([700], 10), ([-127] * 3, 30)]
)
def test_brief_runs_are_not_wild_but_spikes_and_error_codes_are(burst, wild):
    rng = np.random.default_rng(0)
    readings = rng.normal(0, 1, (10, 500))
    readings[:, 100 : 100 + len(burst)] = burst + (burst[0] != -127) * rng.normal(0, 5, (10, 1))
    model = fit(readings.ravel(), stays=None)
    assert (model.report.wild, len(model.states)) == (wild, 1 if wild else 2)


AWKWARD = {
    "constant": np.full(50, 7.0),
    "constant channel": np.c_[X[:300, 0], np.zeros(300)],
    "duplicate channel": X[:300, [0, 0]],
    "exact zeros": X[:300, 0] * PATH[:300],
    "two values": PATH[:300],
    "one-reading sequences": list(X[:40, None]),
    "a state at the very end": np.append(X[PATH == 0, 0][:300], [9, 9]),
    "three readings": X[:3],
    "mostly missing": np.where(np.arange(600).reshape(300, 2) % 7, np.nan, X[:300]),
}


@pytest.mark.parametrize("emission", ["auto", "full", "student", "mixture", "autoregressive"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_gives_a_usable_model(name, emission):
    for states in (3, None):
        model = fit(AWKWARD[name], states, emission=emission)
        assert (model.transitions > 0).all()
        assert np.isfinite(model.report.log_likelihood)
        assert np.isfinite(model.log_likelihood(np.full((3, model.channel_count), 2.5)))


@pytest.mark.parametrize(
    ("readings", "options", "cause"),
    [
        ([], {}, "no readings"),
        (X[:2], {"states": 3}, "3 states are too many"),
        (X, {"states": 0}, "states is 0"),
        (X, {"states": 3, "labels": PATH}, "the labels name 2"),
        (X, {"labels": PATH[1:]}, "labels has shape"),
        (X, {"labels": [None] * 2000}, "every label is missing"),
        (X, {"labels": X[:, 0]}, "2,000 states are too many"),
        ([X, X], {"labels": PATH}, "labels must be a list of 2"),
        ([X, X[:, :1]], {}, "sequence 1: X has 1 channels, not 2"),
        ([[1, 2], [3]], {}, "rows of one length"),
        (X, {"emission": "normal"}, "'normal', not one of auto"),
        (X, {"emission": {"c": "full"}, "channels": ["a", "b"]}, "emission names 'c'"),
        (X, {"emission": "poisson"}, "not a count"),
        (X, {"emission": "categorical"}, "not text or a whole number"),
        (X, {"initial": "first"}, "initial is 'first'"),
        (X, {"start": TRUTH, "labels": WORDS}, "'off' is none of the states"),
        (X, {"start": TRUTH.replace(transitions=np.eye(2)), "labels": PATH}, "impossible"),
        ({"a": [1, 2, "oops", 4]}, {}, "'oops' in channel 'a' is not a number"),
        ({"a": [1, 2], "b": [None, None]}, {}, "channel 'b' has no values"),
        ({"id": [f"row {n}" for n in range(99)]}, {}, "hardly ever repeats"),
        (X * 1e200, {}, "rescale"),
    ],
)
def test_a_mistake_is_named(readings, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(readings, **options)
