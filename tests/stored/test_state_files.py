"""State files as each format version wrote them. Never make these again: add the next version's.

Each is of a killed service. pump1 has sent 400 readings, a second apart, that switch between
1.5 and 4.5 amps every 50: 380 are in the checkpoint, and two batches of 10 in the journal.
pump2 has sent 10, and a command to freeze pump1 waits.
"""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamhmm import OnlineEM, Route
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.service.state.schema import FORMAT_VERSION
from tests.events import Kept, message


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
