"""The command, a real Mosquitto, and an edge node by pysparkplug."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamhmm import HMM, Gaussian
from streamhmm.formats.messages.sparkplug.payloads import payload_class
from streamhmm.transports.sources import subscribers
from tests.brokers import wait_until

HERE = Path(__file__).parent
PYTHON = Path(os.environ.get("PYSPARKPLUG_PYTHON", HERE.parents[2] / ".venv-sparkplug/bin/python"))
MODEL = HMM(
    [1 / 3] * 3,
    [[1 / 3] * 3] * 3,
    Gaussian([[1, -5], [9, -5], [9, -300]], [[1, 1]] * 3),
    states=["idle", "running", "braking"],
    channels=["amps", "Motor/Torque"],
)


class Node:
    def __init__(self, port, folder):
        self._out = folder / "node.out"
        with self._out.open("wb") as out:
            command = [PYTHON, "-I", HERE / "edge_node.py", str(port)]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out, bufsize=0)

    def update(self, changes):
        self.process.stdin.write(json.dumps(changes).encode() + b"\n")

    @property
    def commands(self):
        return list(map(json.loads, self._out.read_text().split("\n")[:-1]))


@pytest.fixture
def connect(mosquitto, tmp_path):
    if not PYTHON.exists():
        pytest.skip("pysparkplug has no environment: make test-slow sets it up")
    nodes, port = [], mosquitto.start("log_type all").port
    yield lambda: nodes.append(Node(port, tmp_path)) or nodes[-1]
    for node in nodes:
        with node.process:
            node.process.kill()


@pytest.fixture
def run(start, mosquitto, tmp_path):
    MODEL.save(model := tmp_path / "model")
    flags = ["--model", model, "--emit", "filtered,stale", "--state", tmp_path / "state"]
    return lambda topic: start("run", mosquitto.url(topic), *flags).ready()


def records(command, last):
    """Up to the one of this index, or to a `stale` one."""

    def found():
        return [
            (r["index"], "stale" if r["type"] == "stale" else r["state"]) for r in command.records
        ]

    command.wait_for(lambda: any(last in record for record in found()))
    assert {record["key"] for record in command.records} == {"plant/edge/pump"}
    return found()


@pytest.mark.slow
def test_aliases_and_values_outlast_a_kill_and_a_stop_until_the_will_comes(connect, run):
    command, node = run("spBv1.0/plant/DDATA/#"), connect()
    node.update({"amps": 9.0})
    assert records(command, 1) == [(0, "idle"), (1, "running")]
    command.stop(signal.SIGKILL, -signal.SIGKILL)

    command = run("spBv1.0/plant/DDATA/#")
    node.update({"amps": 1.0, "historical": True})
    node.update({"Motor/Torque": -300})
    assert records(command, 2)[-1] == (2, "braking")
    assert "0 rejected" in command.stop().errors

    command = run("spBv1.0/plant/DDATA/#")
    node.update({"amps": None})
    node.update({"Motor/Torque": -5, "amps": 1.0})
    assert records(command, 4) == [(3, "braking"), (4, "idle")]
    node.process.kill()
    assert records(command, "stale")[2:] == [(4, "stale")]
    assert not node.commands


@pytest.mark.slow
def test_data_with_no_birth_is_reported_and_only_the_setting_asks_for_one(connect, run, tmp_path):
    node = connect()
    wait_until(lambda: "DBIRTH" in (tmp_path / "mosquitto.log").read_text())
    command = run("spBv1.0/#")
    node.update({"amps": 9.0})
    command.wait_for(lambda: "no known birth names the alias 1" in command.errors).stop()
    assert not command.records
    assert "/NCMD/edge'," not in (tmp_path / "mosquitto.log").read_text()

    command = run("spBv1.0/#?rebirth=true")
    node.update({"Motor/Torque": -300})
    assert records(command, 0) == [(0, "braking")]
    assert node.commands == [["Node Control/Rebirth", True, 0, False]]
    assert "/NCMD/edge'," in (tmp_path / "mosquitto.log").read_text()
    node.process.stdin.close()  # so it takes its leave
    assert records(command, "stale") == [(0, "braking"), (0, "stale")]


@pytest.mark.parametrize(
    ("topic", "reason"),
    [
        ("plant/#?rebirth=true", "for a topic under spBv1.0/"),
        ("spBv1.0/#?rebirth=perhaps", "true or false"),
        ("spBv1.0/+/+/+/{channel}", "its metrics"),
        ("spBv1.0/#", r"pip install 'streamhmm\[sparkplug\]'"),
    ],
)
def test_a_url_that_cannot_work_is_refused_before_it_connects(topic, reason, monkeypatch):
    payload_class.cache_clear()
    monkeypatch.setitem(sys.modules, "google.protobuf", None)
    with pytest.raises(ValueError, match=reason):
        subscribers([(None, f"mqtt://127.0.0.1/{topic}")])
