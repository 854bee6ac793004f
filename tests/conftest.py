import os
from pathlib import Path

import pytest

from streamhmm.kernels.runtime.interpreter import INTERPRETED
from streamhmm.learning import calibration

pytest_plugins = ["tests.brokers", "tests.commands", "tests.receivers"]


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """Where `run` keeps state by default: never the real user's folder."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder / "streamhmm"


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("STREAMHMM_DATA")
    if not folder:
        pytest.skip("STREAMHMM_DATA does not name the folder of real recordings")
    return Path(folder).resolve()


def pytest_configure(config):
    config.addinivalue_line("markers", "interpreted: so small that make test-interpreted runs it")
    if INTERPRETED:  # which would take minutes over the samples that calibrate a model's alarm
        calibration.SAMPLE_COUNTS = (2, 2)
