import numpy as np

from streamhmm.engine.readings import Readings
from streamhmm.service.config_file import route_from_flags
from streamhmm.service.tracking import new_tracker
from tests.motors import motor, vibration

TYPES = ("filtered", "smoothed", "change", "episode", "alarm")


def records_of(tracker, X, first=0):
    times = (first + np.arange(len(X))) / 1000
    readings = Readings(["motor"], np.zeros(len(X), np.int64), X, times)
    return [record for some in tracker.update(readings, TYPES) for record in some]


def test_records_come_once_a_hop_and_a_change_where_it_happened():
    model, X = motor(30, 180), vibration(30, 180, 30, seed=5)
    lag = route_from_flags({"sources": "-", "model": model}).lag
    assert lag > model.delay
    first, second = new_tracker(model, lag=lag), new_tracker(model, lag=lag)
    records = records_of(first, X[:2101])
    second.restore(first.save(["motor"]))
    records += records_of(second, X[2101:], 2101)
    assert records == records_of(new_tracker(model, lag=lag), X)

    of = {kind: [record for record in records if record.type == kind] for kind in TYPES}
    assert [record.index for record in of["filtered"]] == list(range(15, 6000, 16))
    assert [record.index for record in of["smoothed"]] == list(range(15, 6000 - lag, 16))
    assert [record.state for record in of["change"]] == ["30 Hz", "180 Hz", "30 Hz"]
    np.testing.assert_allclose([record.index for record in of["change"]], [0, 2000, 4000], atol=24)
    np.testing.assert_allclose([record.seconds for record in of["episode"]], 2, atol=0.05)
