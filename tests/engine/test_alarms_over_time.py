"""What is a fault and what is not, as a machine warms up, wears and is accepted."""

import functools

import numpy as np
import pytest

from benchmarks import alarm_scores
from streamhmm import OnlineEM, Stream, fit

frozen_or_learning = pytest.mark.parametrize("learn", [None, OnlineEM()])
short_or_long = pytest.mark.parametrize("training", [300, 5000])


def noise(size, seed=1):
    return np.random.default_rng(seed).normal(0, 1, size)


def levels(size, *means, stay=150):
    return np.array(means, float)[np.arange(size) // stay % len(means)]


@functools.cache
def fitted(training, *means):
    readings = levels(training, *means) + noise(training, seed=0)
    return fit(readings, len(means), emission="gaussian")


def kinds(estimates):
    return [(f.on, f.kind) for f in estimates.findings if f.type == "alarm"]


@frozen_or_learning
@short_or_long
@pytest.mark.parametrize("step", [25, -25, 8])
def test_a_step_that_is_small_beside_a_steady_level_stays_in_alarm(step, training, learn):
    stream = Stream(fitted(training, 1000), learn=learn)
    assert not stream.update_many(1000 + noise(500)).alarm.any()
    assert stream.update_many(1000 + step + noise(20_000)).alarm[10:].all()


@frozen_or_learning
@short_or_long
@pytest.mark.parametrize("duration", [100, 1000])
def test_a_gross_ramp_soon_after_the_start_is_an_alarm(duration, training, learn):
    ramp = 40 * np.clip((np.arange(5000) - 50) / duration, 0, 1)
    alarm = Stream(fitted(training, 0), learn=learn).update_many(ramp + noise(5000)).alarm
    assert alarm[50 + duration // 4 :].all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("training", [300, 800])
def test_a_machine_that_warms_up_after_a_short_training_is_no_fault(training, seed):
    X = -12 * np.exp(-np.arange(20_000) / 2000) + noise(20_000, seed)
    stream = Stream(fit(X[:training], 1), learn=OnlineEM())
    assert not stream.update_many(X[training:]).alarm.any()
    assert stream.update_many(10 + noise(3000)).alarm[20:].all()


def test_a_slight_alarm_ends_by_itself_only_after_a_short_training():
    X = 3 + noise(3000)
    assert kinds(Stream(fitted(300, 0), learn=OnlineEM()).update_many(X))[-1] == (False, "level")
    assert Stream(fitted(5000, 0), learn=OnlineEM()).update_many(X).alarm[30:].all()


@pytest.mark.slow
def test_a_slow_temperature_that_slides_out_of_its_range_is_an_alarm():
    assert alarm_scores.slides_caught(alarm_scores.slides()) >= 0.9


@short_or_long
def test_wear_is_a_drift_alarm_that_learning_outlasts_and_accept_ends(training):
    stream, running = Stream(fitted(training, 0, 50), learn=OnlineEM()), levels(200_000, 0, 1)
    estimates = stream.update_many(running * np.linspace(50, 62, 200_000) + noise(200_000))
    (finding,) = [finding for finding in estimates.findings if finding.type == "alarm"]
    assert finding.kind == "drift"
    assert finding.message.startswith("channel 0 has drifted to 5")
    assert 90_000 < finding.row < 150_000
    stream.accept()
    assert not stream.update_many(levels(20_000, 0, 62) + noise(20_000)).alarm.any()


def test_the_states_are_still_told_apart_during_a_drift_alarm():
    truth = levels(300_000, 0, 1)
    X = 6 * truth + np.linspace(0, 20, 300_000) + noise(300_000)
    estimates = Stream(fitted(5000, 0, 6), learn=OnlineEM()).update_many(X)
    assert kinds(estimates) == [(True, "drift")]
    assert (estimates.state == truth)[-20_000:].mean() > 0.99


@frozen_or_learning
@pytest.mark.parametrize("seen", [100, 1000])
@pytest.mark.parametrize("means", [(0, 100), (0, 100, 200)])
def test_accepting_a_step_in_every_state_ends_the_alarm_for_good(means, seen, learn):
    stream = Stream(fitted(5000, *means), learn=learn)
    X = levels(30_000, *means) + 20 + noise(30_000)
    assert stream.update_many(X[:seen]).alarm[-1]
    stream.accept()
    assert not stream.update_many(X[seen:]).alarm.any()
    assert stream.update_many(X[:100] + 15).alarm[-1]


@frozen_or_learning
def test_so_does_accepting_one_that_is_wider_than_the_states_lie_apart(learn):
    stream = Stream(fitted(5000, 0, 6), learn=learn)
    X = levels(30_000, 0, 6) + 30 + noise(30_000)
    assert stream.update_many(X[:600]).alarm[-1]
    stream.accept()
    assert not stream.update_many(X[600:]).alarm.any()


@frozen_or_learning
def test_hundreds_of_glitches_of_three_readings_raise_no_alarm(learn):
    X = noise(50_000)
    X[np.arange(50_000) % 100 < 3] = 1000
    assert not Stream(fitted(5000, 0), learn=learn).update_many(X).alarm.any()


def test_a_gross_step_of_a_slow_channel_is_not_learned_as_a_warm_up():
    noise = np.random.default_rng(4).normal(0, 0.19**0.5, 4000)
    X = 50 + np.convolve(noise, 0.9 ** np.arange(400))[:4000]  # of standard deviation 1
    X[500:] -= 20
    assert Stream(fit(X[:400], 1), learn=OnlineEM()).update_many(X[400:]).alarm[120:].all()
