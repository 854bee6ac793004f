"""A standalone cluster on loopback, whose processes are killed in the middle of micro-batches."""

import contextlib
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.spark import MODEL, write_batches
from benchmarks.spark_session import ENVIRONMENT
from streamhmm import Fleet
from tests.spark.driver import READINGS, SETTINGS

SENSORS, BATCHES, PATIENCE = 1000, 5, 400
SPARK_CLASS = Path(pyspark.__file__).parent / "bin/spark-class"
DAEMON = ["--host", "127.0.0.1", "--port", "0", "--webui-port", "0"]
# A master's and a worker's web pages have no switch, so they are locked with a key that nobody has.
LOCK = "org.apache.spark.ui.JWSFilter"
PRIVATE = (
    "-Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false "
    f"-Dspark.ui.filters={LOCK} -Dspark.{LOCK}.param.secretKey={secrets.token_urlsafe(48)}"
)


class Process(subprocess.Popen):
    """In a group of its own, so that a kill takes its JVMs along, as a machine's failure would."""

    def __init__(self, log, *command):
        self.log = log
        environment = os.environ | ENVIRONMENT | {"SPARK_DAEMON_JAVA_OPTS": PRIVATE}
        with log.open("w") as out:
            super().__init__(
                command,
                stdout=out,
                stderr=out,
                env=environment | {"SPARK_LOCAL_DIRS": str(log.parent)},
                cwd=Path(__file__).parents[2],
                start_new_session=True,
            )

    def kill(self):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert self.poll() is None, self.log.read_text()[-5000:]
            assert time.monotonic() < deadline, self.log.read_text()[-5000:]
            time.sleep(0.1)
        return result


@pytest.fixture
def launch(tmp_path):
    started = []

    def launch(*command):
        started.append(Process(tmp_path / f"{len(started)}.log", *command))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
    for gate in tmp_path.glob("gate*/shut"):
        gate.unlink()


def test_the_records_are_a_single_fleets_after_a_worker_and_the_driver_are_killed(launch, tmp_path):
    write_batches(tmp_path / "in", [(SENSORS, READINGS)] * BATCHES)
    for gate in "gate1", "gate3":
        (tmp_path / gate).mkdir()
        (tmp_path / gate / "shut").touch()

    def committed():
        return len(list(tmp_path.glob("checkpoint/commits/[0-9]")))

    master = launch(SPARK_CLASS, "org.apache.spark.deploy.master.Master", *DAEMON)
    url = master.until(lambda: re.search(r"spark://127.0.0.1:\d+", master.log.read_text()))[0]
    worker = [SPARK_CLASS, "org.apache.spark.deploy.worker.Worker", *DAEMON, "-c", "1", "-m", "1g"]
    workers = [launch(*worker, "--work-dir", tmp_path / name, url) for name in ("one", "two")]
    job = [sys.executable, "-m", "tests.spark.driver", url, tmp_path]

    driver = launch(*job)
    driver.until(lambda: len(list(tmp_path.glob("gate1/task*"))) == 2)  # one on each worker
    assert committed() == 1
    workers[0].kill()
    (tmp_path / "gate1/shut").unlink()

    driver.until(lambda: list(tmp_path.glob("gate3/task*")))
    driver.kill()
    assert committed() == 3
    assert "Lost executor" in driver.log.read_text()
    (tmp_path / "gate3/shut").unlink()

    driver = launch(*job)
    assert driver.wait(PATIENCE) == 0, driver.log.read_text()[-5000:]
    assert_single_fleets(pd.read_parquet(tmp_path / "records"), pd.read_parquet(tmp_path / "in"))


def assert_single_fleets(records, readings):
    lag, count = SETTINGS["lag"], READINGS * BATCHES
    records, readings = records.sort_values(["key", "index"]), readings.sort_values(["key", "time"])
    fleet = Fleet(MODEL, **SETTINGS)
    wanted = fleet.update_many(readings["key"], readings, readings["time"])
    assert fleet.model_of("sensor0") != MODEL
    settled, smoothed = wanted.index < count - lag, wanted.smoothed[wanted.index >= lag]

    assert_array_equal(records["key"], readings["key"][settled])
    assert_array_equal(records["index"], wanted.index[settled])
    assert_array_equal(records["time"].values, readings["time"].values[settled])
    assert_array_equal(records["state"], np.array(MODEL.states)[smoothed.argmax(axis=1)])
    assert_array_equal(records["alarm"], wanted.alarm[settled])
    assert_allclose(records["surprise"], wanted.surprise[settled], rtol=0, atol=1e-9)
    found = [[dict(pairs)[state] for state in MODEL.states] for pairs in records["probabilities"]]
    assert_allclose(found, smoothed, rtol=0, atol=1e-9)
