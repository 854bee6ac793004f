import numpy as np
import pytest

from benchmarks import alarms
from streamhmm import OnlineEM, Stream, fit

frozen_or_learning = pytest.mark.parametrize("learn", [None, OnlineEM()])


def test_skab_frozen(data):
    f1, false_alarms, _ = alarms.judge(data, alarms.frozen)
    assert f1 >= 0.80
    assert false_alarms <= 0.15


def test_skab_learning(data):
    f1, _, healthy = alarms.judge(data, alarms.learning)
    assert f1 >= 0.75
    assert healthy <= 0.02


@frozen_or_learning
@pytest.mark.parametrize(("name", "training"), [("fridge", 2000), ("washer", 9000)])
def test_a_healthy_appliance_is_seldom_in_alarm(data, name, training, learn):
    watts = np.loadtxt(data / "appliances" / f"{name}.csv", delimiter=";", usecols=1)
    assert Stream(fit(watts[:training], 2), learn=learn).update_many(watts).alarm.mean() < 0.01


@frozen_or_learning
def test_a_healthy_office_is_seldom_in_alarm(data, learn):
    def read(name):
        path = data / "occupancy" / f"{name}.txt"
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4, 5, 7))

    training = read("datatraining")
    stream = Stream(fit(training[:, :4], labels=training[:, 4]), learn=learn)
    for name in ("datatest", "datatest2"):
        assert stream.update_many(read(name)[:, :4]).alarm.mean() < 0.05
