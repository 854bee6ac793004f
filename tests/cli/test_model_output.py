"""`show` renames states, and writes out what a sensor has learned."""

import numpy as np
import pytest

from streamhmm import OnlineEM, Stream, load


@pytest.mark.parametrize(
    ("names", "states"),
    [
        ("off, on", ["off", "on"]),
        ("running=on", ["idle", "on"]),
        ("idle=running,running=idle", ["running", "idle"]),
    ],
)
def test_renaming_changes_only_the_names(start, pump, pump_file, names, states):
    assert states[1] in start("show", pump_file, "--rename", names, "-o", pump_file).ended().output
    assert load(pump_file) == pump.replace(states=states)


@pytest.mark.parametrize(
    ("names", "code", "cause"),
    [
        ("a,b,c", 1, "3 names, but the model has 2"),
        ("0=off", 1, "the states are 'idle', 'running'"),
        ("idle=running", 1, "more than once"),
        ("idle=a,b", 2, "OLD=NEW"),
    ],
)
def test_a_wrong_renaming_changes_nothing(start, pump, pump_file, names, code, cause):
    assert cause in start("show", pump_file, "--rename", names, "-o", pump_file).ended(code).errors
    assert load(pump_file) == pump


def test_renaming_with_nowhere_to_write_is_refused(start, pump_file):
    assert "needs -o" in start("show", pump_file, "--rename", "off,on").ended(2).errors


@pytest.mark.slow
def test_a_sensors_learned_model_comes_out_of_the_state_file(start, pump, pump_file, tmp_path):
    X = pump.sample(2000, rng=0)[1] + 0.4
    data, state, output = tmp_path / "pump1.csv", tmp_path / "plant.state", tmp_path / "new.model"
    np.savetxt(data, X, header="amps", comments="")
    start("run", data, "--model", pump_file, "--state", state).ended()
    start("show", state, "--key", "pump1", "--rename", "off,on", "-o", output).ended()

    stream = Stream(pump, lag=10, learn=OnlineEM())
    stream.update_many(X)
    assert load(output) == stream.model.replace(states=["off", "on"])
    assert (load(output).emission.means > pump.emission.means + 0.1).all()

    before = state.read_bytes()
    assert "--key" in start("show", state, "-o", output).ended(2).errors
    assert "is a state file" in start("show", state, "--key", "pump1", "-o", state).ended(1).errors
    assert state.read_bytes() == before


def test_no_output_replaces_a_state_file(start, pump_file, tmp_path):
    (data := tmp_path / "a.csv").write_text("amps\n1\n4\n")
    start("run", data, "--model", pump_file, "--state", state := tmp_path / "state").ended()
    before = state.read_bytes()
    assert "state file" in start("report", data, "--model", pump_file, "-o", state).ended(1).errors
    assert "state file" in start("fit", data, "-o", state).ended(1).errors
    assert state.read_bytes() == before


def test_a_report_replaces_no_model_but_an_earlier_report(start, pump_file, tmp_path):
    (data := tmp_path / "a.csv").write_text("amps\n1\n4\n")
    (other := tmp_path / "other").write_bytes(pump_file.read_bytes())
    assert "is a model" in start("report", data, "--model", pump_file, "-o", other).ended(1).errors
    assert other.read_bytes() == pump_file.read_bytes()
    other.write_text("<!doctype html>")
    start("report", data, "--model", pump_file, "-o", other).ended()
    assert other.stat().st_size > 1000
