"""`evaluate`, against scikit-learn's scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streamhmm import HMM, Gaussian, evaluate

PUMP = HMM(
    [0.5, 0.5],
    [[0.9, 0.1], [0.1, 0.9]],
    Gaussian([0, 2], [1, 1]),
    states=["idle", "on"],
    channels=["amps"],
    interval=1,
)
SHARP = HMM(np.full(5, 0.2), np.full((5, 5), 0.2), Gaussian(range(5), [0.01] * 5))


@pytest.mark.parametrize("lag", [None, 0, 3])
def test_the_figures_are_of_the_smoothed_states(lag):
    states, X = PUMP.sample(500, rng=0)
    times = np.random.default_rng(0).integers(1, 4, 500).cumsum()
    found = evaluate(PUMP, X, np.array(PUMP.states)[states], times=times, lag=lag)
    path = PUMP.smooth(X, lag, times=times).argmax(axis=1)
    assert found.confusion.tolist() == metrics.confusion_matrix(states, path).tolist()
    assert found.accuracy == (states == path).mean() < 1
    assert found.baseline == max(states.mean(), 1 - states.mean())


@pytest.mark.parametrize("size", [1, 2, 7, 300, 50_000])
@pytest.mark.parametrize(("kinds", "states"), [(1, 1), (1, 3), (3, 1), (2, 5), (5, 5), (9, 2)])
def test_the_scores_that_ignore_names_are_scikit_learns(size, kinds, states):
    rng = np.random.default_rng(size)
    labels = rng.integers(kinds, size=size)
    path = np.where(rng.random(size) < 0.6, labels % states, rng.integers(states, size=size))
    found = evaluate(SHARP, path, [f"label {label}" for label in labels])
    assert found.adjusted_rand == pytest.approx(metrics.adjusted_rand_score(labels, path), abs=1e-9)
    expected = metrics.adjusted_mutual_info_score(labels, path)
    assert found.adjusted_mutual_information == pytest.approx(expected, abs=1e-8)


def test_a_model_with_other_names_is_matched_and_a_lucky_guess_shows():
    found = evaluate(SHARP, [0, 0, 1, 1, 1], ["on", "on", "off", "off", "on"])
    assert (found.accuracy, found.matched_accuracy) == (0, 0.8)
    assert found.matches == {"0": "on", "1": "off"}
    stuck = evaluate(PUMP, [0] * 4, ["Idle", "Idle", "Idle", "ON"])
    assert (stuck.accuracy, stuck.baseline, stuck.commonest) == (0.75, 0.75, "Idle")
    assert stuck.adjusted_rand == 0
    assert "accuracy 75.0%" in repr(stuck)


def test_frames_several_sequences_and_missing_labels():
    frame = pd.DataFrame({"truth": [0, np.nan, 1], "amps": [-3, 0, 9]})
    found = evaluate(PUMP.replace(states=["0", "1"]), [frame, frame[:1]], [frame["truth"], [1]])
    assert (found.readings, found.accuracy) == (3, 2 / 3)
    expected = {"label": ["0", "1"], "state_0": [1, 1], "state_1": [0, 1]}
    assert found.to_frame().to_dict("list") == expected


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([0], "X has 2 readings"), ([None, None], "every label is missing"), (None, "is None")],
)
def test_labels_that_cannot_be_used_are_named(labels, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(PUMP, [0, 1], labels)
