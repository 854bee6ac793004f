"""With no count, `fit` finds the states that are there, and no others."""

import numpy as np
import pytest

from streamhmm import fit
from streamhmm.learning.batch import scales

SIZE = 1500
TIME = np.arange(SIZE)


def path(rng, states, stay=0.97, size=SIZE):
    return np.where(rng.random(size) < stay, 0, rng.integers(1, states, size)).cumsum() % states


def noise(rng, *channels):
    return rng.standard_normal((SIZE, *channels))


KINDS = {
    "noise": (1, noise),
    "correlated channels": (1, lambda r: noise(r, 4) @ r.standard_normal((4, 4))),
    "skewed noise": (1, lambda r: np.exp(noise(r))),
    "a coarse channel": (1, lambda r: (noise(r) / 2).round() + 0.004 * (r.random(SIZE) < 0.2)),
    "a random walk": (1, lambda r: noise(r).cumsum()),
    "a noisy walk": (1, lambda r: noise(r).cumsum() / 10 + noise(r)),
    "a daily swing": (1, lambda r: (3 * np.sin(TIME / 100) + noise(r) / 5).round()),
    "a coarse swing": (1, lambda r: (1.5 * np.sin(TIME / 100) + 0.2 + noise(r) / 8).round()),
    "a ramp": (1, lambda r: TIME / 150 + noise(r)),
    "overlapping levels": (2, lambda r: 1.5 * path(r, 2) + noise(r)),
    "two spreads": (2, lambda r: (1 + 2 * path(r, 2)) * noise(r)),
    "a switch": (2, lambda r: path(r, 2)),
    "off is exactly zero": (2, lambda r: path(r, 2) * (75 + 2 * noise(r)).round()),
    "drifting levels": (2, lambda r: 10 * path(r, 2) + TIME / 400 + noise(r)),
    "heavy tails": (2, lambda r: 6 * path(r, 2) + r.standard_t(3, SIZE)),
    "no stays at all": (2, lambda r: 5 * r.integers(2, size=SIZE) + noise(r)),
    "brief stays": (3, lambda r: 4 * path(r, 3, 0.6) + noise(r)),
    "levels near and far": (3, lambda r: np.array([0, 8, 2000])[path(r, 3)] + noise(r)),
    "beside walks": (3, lambda r: np.c_[5 * path(r, 3) + noise(r), noise(r, 2).cumsum(axis=0)]),
    "evenly spaced settings": (5, lambda r: 30 * path(r, 5)),
    "noise in proportion": (3, lambda r: np.array([1, 10, 2e3])[path(r, 3)] * (1 + noise(r) / 20)),
    "six levels": (6, lambda r: 5 * path(r, 6, 0.93) + noise(r)),
    "twelve speeds in turn": (12, lambda r: 100 * (TIME // 20 % 12) + noise(r)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_count_is_right(kind):
    states, draw = KINDS[kind]
    assert len(fit(draw(np.random.default_rng(10))).states) == states


@pytest.mark.parametrize("states", [None, 2])
@pytest.mark.parametrize("spoiled_by", ["noise", "rounding", "a blip"])
def test_slow_channels_do_not_hide_the_states(spoiled_by, states):
    rng = np.random.default_rng(3)
    truth, slow = path(rng, 2, 0.98), noise(rng, 2).cumsum(axis=0)
    slow /= slow.std(axis=0)
    spoiled = {
        "noise": slow + noise(rng, 2) / 4,
        "rounding": (2 * slow + noise(rng, 2) / 4).round(),
        "a blip": slow + 3 * (TIME == 700)[:, None],
    }
    readings = np.c_[3 * truth + noise(rng), spoiled[spoiled_by]]
    assert np.mean(fit(readings, states).viterbi(readings) == truth) > 0.98


def test_a_channel_that_only_seems_to_wander_keeps_its_say():
    rng = np.random.default_rng(1)
    truth = TIME // 500 % 2
    lagging = np.convolve(truth, np.ones(61) / 61, "same") + noise(rng) / 5
    readings = np.c_[truth + noise(rng), lagging]
    assert scales.wanders(lagging)
    model = fit(readings, 2, emission="gaussian")
    refined = fit(readings, start=model)
    assert model.report.log_likelihood == pytest.approx(refined.report.log_likelihood, abs=0.05)


def test_a_rare_state_in_a_long_recording_is_found():
    rng = np.random.default_rng(0)
    readings = 5 * path(rng, 2, size=100_000) + rng.standard_normal(100_000)
    readings[54_321:54_351] = 30 + rng.standard_normal(30)
    np.testing.assert_allclose(fit(readings).emission.means[:, 0], [0, 5, 30], atol=0.5)


def test_the_count_can_be_bounded():
    model = fit(KINDS["six levels"][1](np.random.default_rng(10)), most_states=3)
    assert len(model.states) <= model.report.states_tried == 3
