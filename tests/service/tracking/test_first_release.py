"""Sensors as release 0.1.0 stored them. tests/stored/test_state_files.py says what they sent."""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np
import pytest

from streamhmm import OnlineEM
from streamhmm.engine.readings import Readings
from streamhmm.service.tracking import new_tracker

TYPES = frozenset(["smoothed", "change", "alarm"])


def stored(name):
    path = Path(__file__).parents[2] / f"stored/{name}-1.state"
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        rows = database.execute("SELECT key, snapshot FROM sensors").fetchall()
    return {key: msgpack.unpackb(snapshot[4:])[1][1] for key, snapshot in rows}  # after its CRC


@pytest.mark.parametrize("name", ["service", "service-no-model"])
def test_they_go_on_and_can_be_saved_again(name, pump):
    model, states = (pump, None) if name == "service" else (None, 2)
    upgraded, tracker = (
        new_tracker(model, states=states, lag=3, learn=OnlineEM(every=32)) for _ in range(2)
    )
    for key, snapshot in stored(name).items():
        upgraded.restore_version_1(key, snapshot)
    tracker.restore(upgraded.save(upgraded.keys()))
    times = 1.7e9 + np.arange(380.0, 410.0)
    amps = np.where(times < 1.7e9 + 400, 4.5, 1.5)[:, None]
    batches = tracker.update(Readings(["pump1"], np.zeros(30, int), amps, times, [["amps"]]), TYPES)
    batches += tracker.release("pump1", TYPES) + tracker.finish(["pump1", "pump2"], TYPES)

    records, (low, high) = (
        [r for batch in batches for r in batch],
        tracker.fleet_of("pump1").model.states,
    )
    own = [
        (r.type, r.index, r.time.timestamp() - 1.7e9, r.state) for r in records if r.key == "pump1"
    ]
    wanted = [("smoothed", t, t, high if t < 400 else low) for t in range(377, 410)]
    assert own == [*wanted[:24], ("change", 400, 400, low), *wanted[24:]]
    other = [r.index for r in records if (r.key, r.type) == ("pump2", "smoothed")]
    assert other == list(range(7 if model else 0, 10))
