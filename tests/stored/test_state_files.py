"""State files as each format version wrote them. Never make these again: add the next version's.

`service` and `service-no-model` are of a killed service. pump1 has sent 400 readings, a second
apart, that switch between 1.5 and 4.5 amps every 50: 380 are in the checkpoint, and two batches of
10 in the journal. pump2 has sent 10, and a command to freeze pump1 waits.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamhmm import OnlineEM, Route
from streamhmm.formats.events import Command, End, Replacement
from streamhmm.service.state import outside
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.service.state.schema import FORMAT_VERSION
from tests.events import NOW, Kept, message
from tests.service.state.test_recovery import TWO_CHANNELS

BOILER = TWO_CHANNELS.replace(interval=None)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["service", "service-no-model"])
def test_a_stored_service_goes_on(name, version, pump, tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name(f"{name}-{version}.state"), tmp_path))
    model, states = (pump, None) if name == "service" else (None, 2)
    routes, kept = {"": Route((), model, states=states, lag=3, learn=OnlineEM(every=32))}, Kept()
    with closing(DurablePipeline(path, routes, [kept])) as pipeline:
        pipeline.attend()
        pipeline.process([message({"amps": 1.5}, "pump1", 1.7e9 + t) for t in range(400, 410)])
        fleet = pipeline.routes[""].fleet_of("pump1")
    assert pipeline.routes[""].tracker.keys() == ["pump1", "pump2"]
    assert list(pipeline.bookmarks.values()) == ["streamhmm0123456789abcd"]
    assert fleet.is_frozen("pump1")
    np.testing.assert_allclose(fleet.model_of("pump1").emission.means, [[1.5], [4.5]], atol=0.15)
    low, high = fleet.model.states
    found = [(r.index, r.time.timestamp() - 1.7e9, r.state) for r in kept.of("smoothed")]
    assert found == [(t, t, high if t < 400 else low) for t in range(387, 407)]


def test_held_values_half_joined_readings_and_rows_go_on_as_in_version_1(tmp_path):
    """Its journal has every kind of event. The expected records are those that 0.1.0 went on to."""
    path = Path(shutil.copy(Path(__file__).with_name("service-held-1.state"), tmp_path))
    routes = {"": Route((), BOILER, lag=2, learn=OnlineEM(every=8), every=10)}
    DurablePipeline(path, routes, []).close()
    with closing(DurablePipeline(path, routes, [kept := Kept(["smoothed"])])) as pipeline:
        kiln = message({"amps": 1, "heat": 20, "time": NOW - 3600 + 112}, "kiln", NOW + 112.2)
        pipeline.process([message(21, "boiler", NOW + 112.1, "heat"), kiln, End()])
        route = pipeline.routes[""]
    assert (route.bookmarks, route.fleet_of("kiln").is_frozen("kiln")) == (
        {"tail /x.csv": [4, 10, 7]},
        True,
    )
    expected = sorted(json.loads(Path(__file__).with_name("service-held-1.json").read_text()))
    found = sorted(
        [r.key, r.index, r.time.timestamp() - NOW, r.probabilities["0"]] for r in kept.records
    )
    assert [each[:3] for each in found] == [each[:3] for each in expected]
    np.testing.assert_allclose([e[3] for e in found], [e[3] for e in expected], atol=1e-9)


KILLED_UPGRADE = """
import os, sys
from pathlib import Path
from streamhmm import OnlineEM, Route, load
from streamhmm.service.state import checkpoints, durable
setattr(checkpoints.CheckpointUnderWay, sys.argv[3], lambda *_: os._exit(9))
route = Route((), load(sys.argv[2]), lag=3, learn=OnlineEM(every=32))
durable.DurablePipeline(Path(sys.argv[1]), {"": route}, [])
"""


@pytest.mark.parametrize("moment", ["_save", "_put_in_force"])
def test_an_upgrade_that_is_killed_midway_loses_nothing(moment, pump_file, tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("service-1.state"), tmp_path))
    before = dump(path)
    command = [sys.executable, "-c", KILLED_UPGRADE, path, pump_file, moment]
    assert subprocess.run(command).returncode == 9
    assert dump(path) == before


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone(), [*database.iterdump()]


def test_commands_wait_in_a_version_1_file_for_its_upgrade(pump, tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("service-1.state"), tmp_path))
    other = pump.replace(transitions=[[0.8, 0.2], [0.2, 0.8]])
    for event in Replacement(other.to_bytes()), Command("forget", "pump2"):
        assert not outside.request(path, event)
    with closing(DurablePipeline(path, {"pumps": Route((), other)}, [])) as pipeline:
        tracker = pipeline.routes["pumps"].tracker
        assert (tracker.keys(), tracker.fleet_of("pump1").model) == (["pump1"], other)
        pipeline.process([message(1.5, "pump1", route="pumps")])
        assert tracker.last("pump1").index == 400


def test_the_sensors_of_version_1_go_to_the_route_that_has_their_topic(pump, tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("service-1.state"), tmp_path))
    routes = {
        "fans": Route("mqtt://localhost/fans/{key}", pump),
        "pumps": Route("mqtt://me@localhost/plant/{key}/data", pump, keys="pump*"),
    }
    with closing(DurablePipeline(path, routes, [])) as pipeline:
        keys = {name: route.tracker.keys() for name, route in pipeline.routes.items()}
    assert keys == {"fans": [], "pumps": ["pump1", "pump2"]}
