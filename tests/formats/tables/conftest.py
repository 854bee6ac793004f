import pytest

from streamhmm import HMM, Gaussian
from streamhmm.formats.tables import Batch, Table, TableOptions


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as pump.csv, and gives its table and all its readings."""

    def read(content, model=None, **options):
        path = tmp_path / "pump.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = Table(path, TableOptions(**options), model)
        return table, Batch.join(list(table))

    return read


@pytest.fixture
def model_of():
    """Makes a model with the given channel names."""

    def model_of(*channels):
        ones = [[1.0] * len(channels)]
        return HMM([1.0], [[1.0]], Gaussian(ones, ones), channels=channels)

    return model_of
