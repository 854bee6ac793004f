"""Writes this version's model, snapshot and slice files: `python -m tests.stored.remake`.

Those of a released version are never made again. Until its release, `--again` writes over them.
"""

import json
import sys

import numpy as np

from streamhmm import Fleet, OnlineEM, Stream, fit
from streamhmm.engine.upgrades import VERSION
from tests.model.cases import ONE_WAY
from tests.stored.test_models_and_snapshots import (
    EVERY_FAMILY,
    HERE,
    READING,
    SETTINGS,
    going_on,
    observed,
)


def machine():
    """A model with all that `fit` can add, and readings like its own: timed jobs, and rests."""
    rng = np.random.default_rng(0)
    path = np.repeat(np.arange(80) % 2, np.tile([40, 25], 40) + rng.integers(-3, 4, 80))
    X, times = rng.normal(0.1 + 3 * path, 0.1), np.arange(len(path)) * 60.0
    model = fit(X, 2, times=times, emission="gaussian", stays=True)
    assert model.stays
    assert model.lengths
    return model, X


def files():
    fleet, stream = Fleet(EVERY_FAMILY, **SETTINGS), Stream(ONE_WAY, lag=2)
    X = EVERY_FAMILY.sample(90, rng=0)[1]
    fleet.update_many(["pump", 7] * 45, X, np.arange(90) * 1.3)
    stream.update_many([0.1, -0.4, 1.2, 2.0])
    fitted, X = machine()
    timed = Fleet(fitted, lag=5, learn=OnlineEM(every=32))
    timed.update_many("sound", X[:150])
    assert timed.update_many("faulty", np.append(X[:100], X[100:150] + 20)).alarm[-1]
    stored = {
        "every-family-{}.hmm": EVERY_FAMILY.to_bytes(),
        "fitted-{}.hmm": fitted.to_bytes(),
        "fleet-{}.snapshot": fleet.snapshot(),
        "sensor-{}.snapshot": fleet.snapshot_of("pump"),
        "stream-{}.snapshot": stream.snapshot(),
        "timed-{}.snapshot": timed.snapshot(),
        "timed-{}.slice": timed.save(timed.keys()),
    }
    expected = {
        "fitted": {
            "means": fitted.emission.means.tolist(),
            "limits": fitted.calibration.limits[:, 0].tolist(),
            "log_likelihood": fitted.report.log_likelihood,
            "stays": fitted.stays.means.tolist(),
        },
        "fleet": observed(fleet, "pump", READING),
        "stream": stream.update(1.5).smoothed.tolist(),
        "timed": going_on(timed),
    }
    return stored | {"expected-{}.json": json.dumps(expected).encode() + b"\n"}


if __name__ == "__main__":
    if (HERE / f"expected-{VERSION}.json").exists() and "--again" not in sys.argv:
        sys.exit(f"version {VERSION} has its files; if it is not yet released, add --again")
    for name, content in files().items():
        (HERE / name.format(VERSION)).write_bytes(content)
