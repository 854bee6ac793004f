"""Writes this version's model, snapshot, slice and state files: `python -m tests.stored.remake`.

Those of a released version are never made again. Until its release, `--again` writes over them.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from streamhmm import Fleet, OnlineEM, Route, Stream, fit
from streamhmm.engine.upgrades import VERSION
from streamhmm.formats.events import RESTART, Bookmark, Command, Fitted, Listening
from streamhmm.service.state import outside
from streamhmm.service.state.durable import DurablePipeline
from tests.commands import PUMP
from tests.events import message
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


def killed_service(model, states):
    """As test_state_files.py describes it."""

    def readings(key, seconds):
        noise = np.random.default_rng(seconds[0]).normal(0, 0.2, len(seconds)).tolist()
        pairs = zip(seconds, noise, strict=True)
        return [message({"amps": 1.5 + 3 * (t // 50 % 2) + x}, key, 1.7e9 + t) for t, x in pairs]

    routes = {"": Route((), model, states=states, lag=3, learn=OnlineEM(every=32))}
    with tempfile.TemporaryDirectory() as folder:
        with closing(DurablePipeline(path := Path(folder, "state"), routes, [])) as pipeline:
            session = Bookmark("mqtt://127.0.0.1/plant/{key}/data", "streamhmm0123456789abcd")
            pipeline.process([Listening(RESTART, True, 1.7e9), session])
            pipeline.process([*readings("pump1", range(380)), *readings("pump2", range(370, 380))])
            pipeline.process([Fitted("pump1", route="")])
            pipeline.finish()
            for start in (380, 390):
                pipeline.process(readings("pump1", range(start, start + 10)))
        outside.request(path, Command("freeze", "pump1"))
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM INTO ?", [f"{path}.small"])
        return Path(f"{path}.small").read_bytes()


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
        "service-{}.state": killed_service(PUMP, None),
        "service-no-model-{}.state": killed_service(None, 2),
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
