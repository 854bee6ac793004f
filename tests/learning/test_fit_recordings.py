"""The default `fit` on real recordings."""

import numpy as np
import pytest

from benchmarks import accuracy
from streamhmm import fit


def test_the_office_from_labels(data):
    first, second = accuracy.office(data, fit, labelled=True)
    assert first >= 97.5
    assert second >= 98.3


def test_running_is_told_from_walking(data):
    assert accuracy.run_log(data, fit) >= 97


def test_the_fridge_follows_its_compressor(data):
    agreement, changes = accuracy.fridge(data, fit)
    assert agreement >= 99
    assert changes <= 50


def test_a_fridges_lamp_is_not_its_compressor(data):
    watts = np.loadtxt(data / "plugs/fridge-b.csv.gz", delimiter=",", skiprows=1, usecols=1)
    day = watts[2 * 8640 : 3 * 8640]
    on = fit(day, 2, stays=None).smooth(day, 10).argmax(axis=1)
    assert np.count_nonzero(np.diff(on)) <= np.count_nonzero(np.diff(day > 30)) + 2


@pytest.mark.parametrize(("states", "published"), accuracy.PUBLISHED_EARTHQUAKES.items())
def test_earthquakes_reach_the_published_likelihood(data, states, published):
    assert accuracy.earthquakes(data, fit, states) == pytest.approx(published, abs=0.001)
