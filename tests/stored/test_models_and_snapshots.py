"""Models and snapshots as each format version wrote them. Never make these again: add the next.

`expected-N.json` holds what the release that wrote version N got from them.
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


def observed(fleet, key, reading):
    """What a restored sensor knows, and what it makes of one more reading."""
    found = [fleet.count(key), fleet.pending(key), fleet.model_of(key).transitions]
    estimate = fleet.update(key, reading, 1000.0)
    found += [estimate.filtered, estimate.smoothed, estimate.surprise, fleet.pending_path(key)]
    return np.concatenate([np.ravel(each) for each in found]).tolist()


def expected(version):
    return json.loads((HERE / f"expected-{version}.json").read_text())


@pytest.mark.parametrize("version", [1])
def test_stored_models_open_whole(version):
    assert load(HERE / f"every-family-{version}.hmm") == EVERY_FAMILY
    fitted, then = load(HERE / f"fitted-{version}.hmm"), expected(version)["fitted"]
    assert fitted.anchored
    assert fitted.emission.means.tolist() == then["means"]
    deviations = fitted.calibration.limits[:, 0] / np.sqrt(fitted.emission.variances[:, 0])
    assert deviations == pytest.approx(then["limits"][0], rel=0.05)
    assert fitted.report.log_likelihood == then["log_likelihood"]


@pytest.mark.parametrize("version", [1])
def test_stored_snapshots_go_on(version):
    def stored(kind):
        return (HERE / f"{kind}-{version}.snapshot").read_bytes()

    then = expected(version)
    fleet = Fleet.restore(stored("fleet"))
    assert fleet.keys() == ["pump", 7]
    assert observed(fleet, "pump", READING) == pytest.approx(then["fleet"], abs=1e-9)

    alone = Fleet(EVERY_FAMILY, lag=20, learn=OnlineEM(every=8), viterbi=8)
    alone.restore_sensor("moved", stored("sensor"))
    assert observed(alone, "moved", READING) == pytest.approx(then["fleet"], abs=1e-9)

    stream = Stream.restore(stored("stream"))  # of a chain with a zero
    assert stream.update(1.5).smoothed.tolist() == pytest.approx(then["stream"], abs=1e-9)
