"""Models and snapshots as each format version wrote them. Never make these again: add the next.

`expected-N.json` holds what the release that wrote version N got from them. `remake.py` writes
those of a new version.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Fleet,
    Gaussian,
    GaussianMixture,
    LogLikelihoods,
    OnlineEM,
    Poisson,
    Product,
    Stream,
    StudentT,
    load,
)
from streamhmm.engine.upgrades import VERSION

HERE = Path(__file__).parent
MEANS = [[0.0, 1], [3, 4]]
EVERY_FAMILY = HMM(
    [0.25, 0.75],
    [[0.9, 0.1], [0.2, 0.8]],
    Product(
        [
            Gaussian([0, 3], [1, 2]),
            Gaussian(MEANS, covariances=[[[1, 0.5], [0.5, 2]]] * 2),
            StudentT([0, 3], 1, 5),
            Poisson([1, 5]),
            Bernoulli([0.1, 0.9]),
            Categorical([[0.7, 0.3], [0.4, 0.6]], symbols=["a", "b"]),
            Autoregressive([0, 3], 1, 0.5),
            GaussianMixture([[0.4, 0.6]] * 2, MEANS, 1),
            LogLikelihoods(2),
        ]
    ),
    states=["low", "high"],
    channels=list("abcdefghijk"),
    interval=2.0,
    every=2.0,
)
READING = [1, 2, 2, 1, 3, 1, "a", 1, 2, -1, -2]
SETTINGS = {"lag": 20, "learn": OnlineEM(every=8), "viterbi": 8}


def observed(fleet, key, reading):
    """What a restored sensor knows, and what it makes of one more reading."""
    found = [fleet.count(key), fleet.pending(key), fleet.model_of(key).transitions]
    estimate = fleet.update(key, reading, 1000.0)
    found += [estimate.filtered, estimate.smoothed, estimate.surprise, fleet.pending_path(key)]
    return np.concatenate([np.ravel(each) for each in found]).tolist()


def going_on(fleet):
    """Of each sensor: its stay, its alarm, and what it smooths and learns from more readings."""
    found = []
    for key in fleet:
        found.append(fleet.remaining(key))
        estimates = fleet.update_many(key, [3.1 + 20 * (key == "faulty")] * 12)
        found += [estimates.alarm[0], estimates.smoothed, fleet.model_of(key).emission.means]
    return np.concatenate([np.ravel(each) for each in found]).tolist()


def expected(version):
    return json.loads((HERE / f"expected-{version}.json").read_text())


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_models_open_whole(version):
    assert load(HERE / f"every-family-{version}.hmm") == EVERY_FAMILY
    fitted, then = load(HERE / f"fitted-{version}.hmm"), expected(version)["fitted"]
    assert fitted.anchored
    assert fitted.emission.means.tolist() == then["means"]
    if version == 1:  # whose limits were in deviations
        deviations = fitted.calibration.limits[:, 0] / np.sqrt(fitted.emission.variances[:, 0])
        assert deviations == pytest.approx(then["limits"][0], rel=0.05)
    else:
        assert fitted.calibration.limits[:, 0].tolist() == then["limits"]
        assert fitted.stays.means.tolist() == then["stays"]
    assert fitted.report.log_likelihood == then["log_likelihood"]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_snapshots_go_on(version):
    def stored(kind):
        return (HERE / f"{kind}-{version}.snapshot").read_bytes()

    then = expected(version)
    fleet = Fleet.restore(stored("fleet"))
    assert fleet.keys() == ["pump", 7]
    assert observed(fleet, "pump", READING) == pytest.approx(then["fleet"], abs=1e-9)

    alone = Fleet(EVERY_FAMILY, **SETTINGS)
    alone.restore_sensor("moved", stored("sensor"))
    assert observed(alone, "moved", READING) == pytest.approx(then["fleet"], abs=1e-9)

    stream = Stream.restore(stored("stream"))  # of a chain with a zero
    assert stream.update(1.5).smoothed.tolist() == pytest.approx(then["stream"], abs=1e-9)


@pytest.mark.parametrize("version", range(2, VERSION + 1))
def test_stored_sensors_keep_their_stays_and_alarms(version):
    restored = Fleet.restore((HERE / f"timed-{version}.snapshot").read_bytes())
    loaded = Fleet(load(HERE / f"fitted-{version}.hmm"), lag=restored.lag, learn=restored.learn)
    assert loaded.load((HERE / f"timed-{version}.slice").read_bytes()) == ["sound", "faulty"]
    for fleet in restored, loaded:
        assert going_on(fleet) == pytest.approx(expected(version)["timed"], abs=1e-9)
