"""The command line, run as a user runs it, and a small model to run it with."""

import json
import signal
import subprocess
import sys

import pytest

import streamhmm
from tests.brokers import PATIENCE, wait_until

STREAMHMM = [sys.executable, "-m", "streamhmm"]
PUMP = streamhmm.HMM(
    [0.5, 0.5],
    [[0.95, 0.05], [0.05, 0.95]],
    streamhmm.Gaussian([1.0, 4.0], [1.0, 1.0]),
    states=["idle", "running"],
    channels=["amps"],
)


class Command:
    """A running command, with its output in files."""

    def __init__(self, arguments, folder, **streams):
        folder.mkdir()
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **streams}
            self.process = subprocess.Popen([*STREAMHMM, *map(str, arguments)], **streams)

    @property
    def output(self):
        return self._out.read_text()

    @property
    def errors(self):
        return self._err.read_text()

    @property
    def records(self):
        lines = self.output.split("\n")[:-1]
        return [json.loads(line, parse_constant=pytest.fail) for line in lines]

    def wait_for(self, condition):
        wait_until(lambda: self.process.poll() is not None or condition())
        assert condition(), self.errors
        return self

    def ready(self):
        return self.wait_for(lambda: "ready: " in self.errors)

    def has_written(self, count):
        return self.wait_for(lambda: self.output.count("\n") >= count)

    def ended(self, code=0):
        assert self.process.wait(PATIENCE) == code, self.errors
        assert "Traceback" not in self.errors
        return self

    def stop(self, number=signal.SIGTERM, code=0):
        self.process.send_signal(number)
        return self.ended(code)


@pytest.fixture
def start(tmp_path):
    """Starts `streamhmm ARGUMENTS`, and sees to it that the process ends with the test."""
    commands = []

    def start(*arguments, **streams):
        commands.append(Command(arguments, tmp_path / f"command{len(commands)}", **streams))
        return commands[-1]

    yield start
    for command in commands:
        with command.process:
            command.process.kill()


@pytest.fixture(scope="session")
def pump():
    return PUMP


@pytest.fixture
def pump_file(pump, tmp_path):
    pump.save(tmp_path / "pump.model")
    return tmp_path / "pump.model"
