import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.brokers", "tests.commands"]


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("STREAMHMM_DATA")
    if not folder:
        pytest.skip("STREAMHMM_DATA does not name the folder of real recordings")
    return Path(folder).resolve()
