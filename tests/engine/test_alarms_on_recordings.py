import numpy as np
import pytest

from benchmarks import alarm_scores as scores
from streamhmm import OnlineEM, Stream, fit

frozen_or_learning = pytest.mark.parametrize("learn", [None, OnlineEM()])


@pytest.mark.slow
@pytest.mark.parametrize("learns", [False, True])
def test_skab_s_faults(data, learns):
    f1, false_alarms = scores.on_faults(scores.skab(data), learns)
    assert f1 >= 0.82
    assert false_alarms <= 0.12


@pytest.mark.slow
def test_skab_s_healthy_run(data):
    assert scores.most_in_alarm(scores.healthy(data)) <= 0.02


@pytest.mark.slow
def test_nab(data):
    assert scores.nab_score(scores.nab(data), scores.by_artime) == pytest.approx(75.0, abs=0.05)
    assert scores.nab_score(scores.nab(data), scores.detections) >= 72


@pytest.mark.slow
def test_healthy_plugs(data):
    alarms, notices = scores.daily(scores.plugs(data))
    assert alarms <= 0.1
    assert notices <= 0.25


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
