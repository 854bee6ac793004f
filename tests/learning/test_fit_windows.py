"""`fit` gives states that are rhythms a window, and levels none."""

import numpy as np
import pytest

from streamhmm import HMM, fit

RATE = 1000
TRUTH = np.repeat([0, 1, 2, 1, 0, 2], [900, 1100, 1000, 800, 1200, 1000])


def tones(truth=TRUTH, seed=0, hertz=(30, 70, 180), noise=0.5):
    phase = 2 * np.pi * np.array(hertz)[truth].cumsum() / RATE
    return np.sin(phase) + np.random.default_rng(seed).normal(0, noise, len(truth))


def right(path, truth):
    """The share, where each state stands for the true one that it most often meets."""
    return sum(np.bincount(truth[path == k]).max() for k in set(path)) / len(truth)


@pytest.fixture(scope="module")
def motor():
    return fit(tones())


def test_tones_of_one_loudness_are_told_apart_live(motor):
    fresh = TRUTH[::-1]
    assert len(motor.states) == 3
    assert right(motor.filter(tones(fresh, 1)).argmax(axis=1), fresh) > 0.95
    assert f"windows of {motor.window}" in str(HMM.from_bytes(motor.to_bytes()).report)


def test_units_change_no_state(motor):
    changed = tones() * 1e-3 + 50
    assert np.mean(fit(changed).viterbi(changed) == motor.viterbi(tones())) > 0.99


@pytest.mark.slow
def test_repeating_a_recording_changes_neither_the_window_nor_the_states(motor):
    again = fit(np.tile(tones(), 10))
    assert (again.window, len(again.states)) == (motor.window, 3)


@pytest.mark.parametrize(("hertz", "noise"), [(50, 0.5), (49.9, 0.01), (199, 0.1)])
def test_a_hum_is_one_state_that_knows_its_rhythm(hertz, noise):
    hum = tones(np.zeros(3000, int), hertz=[hertz], noise=noise)
    model = fit(hum, labels=["healthy"] * 3000 if hertz == 199 else None)
    assert (len(model.states), bool(model.window)) == (1, True)


@pytest.mark.parametrize(
    "levels", [0 * TRUTH, 1.5 * TRUTH, 20 * TRUTH, 3 * (np.arange(6000) // 20 % 2)]
)
def test_levels_keep_a_plain_model(levels):
    readings = (levels + np.random.default_rng(0).normal(size=len(levels)))[:3000]
    model = fit(readings, stays=None)
    assert (model.window, len(model.states)) == (None, len(set(levels[:3000])))


def test_slow_tones_under_noise_are_no_levels():
    truth = np.repeat([0, 1, 0, 1], 4000)
    readings = tones(truth, hertz=(3, 6), noise=0.7)
    model = fit(readings)
    assert len(model.states) == 2
    assert right(model.viterbi(readings), truth) > 0.95


@pytest.mark.parametrize(
    ("first", "second", "windowed"),
    [([0, 1, 2, 3], [0, 3, 2, 1], True), ([0, 0, 3, 3], [0, 3, 0, 3], False)],
)
def test_steps_in_another_order_are_a_rhythm_but_on_and_off_are_levels(first, second, windowed):
    steps = np.r_[np.tile(first, 25), np.tile(second, 25)].repeat(20)
    model = fit(steps + np.random.default_rng(0).normal(0, 0.05, len(steps)), stays=None)
    assert (bool(model.window), len(model.states)) == (windowed, 2)


def test_a_count_a_window_or_the_plain_model_may_be_asked_for():
    readings = tones()[:3000]
    assert len(fit(readings, 2).states) == 2
    assert fit(readings, window=96).window == 96
    assert fit(readings, 1, window=None).window is None
    assert fit(readings, 1, emission="gaussian").window is None


def test_labels_name_rhythms_and_a_start_is_refined():
    model = fit(tones(), labels=np.array(["a", "b", "c"])[TRUTH])
    refined = fit(tones(seed=2), start=model)
    assert (refined.states, refined.window) == (("a", "b", "c"), model.window)
    for each in (model, refined):
        assert np.mean(each.viterbi(tones(seed=1)) == TRUTH) > 0.97


def test_missing_and_wild_values_and_other_channels_hide_no_rhythm():
    readings = np.c_[tones(), np.full(6000, 7.0), np.linspace(20, 30, 6000).round()]
    readings[::37, 0], readings[2500:2600], readings[4000, 0] = np.nan, np.nan, 1e9
    model = fit(np.split(readings, 2))
    assert len(model.states) == 3
    assert right(model.viterbi(readings), TRUTH) > 0.95


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 3}, "window is 3"),
        ({"window": "long"}, "window is 'long'"),
        ({"window": 4000}, "too few readings"),
        ({"window": 64, "emission": "student"}, "no other family"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(tones(), **options)
