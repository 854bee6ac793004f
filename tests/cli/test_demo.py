import signal
from itertools import islice

import numpy as np
import pytest

from streamhmm import Stream
from streamhmm.cli import pumps, washers
from tests.web.services import Service

MINUTE = round(60 / pumps.INTERVAL)


def test_the_demo_shows_each_simulated_pump_and_stops_by_itself(start):
    demo = start("demo", "--seconds", 3).ended()
    assert "simulated" in demo.errors
    assert "from 7 sensors, 0 rejected" in demo.errors
    for shown in ("pump1  running", "pump2  idle", "pump3  running", "washer1  off"):
        assert shown in demo.output


@pytest.mark.slow
def test_the_demo_serves_the_dashboard_until_ctrl_c(start):
    demo = start("demo")
    demo.wait_for(lambda: "washer1  started, about" in demo.output)
    listed = {each["key"]: each for each in Service(demo).json("/api/sensors")}
    assert sorted(listed) == [*pumps.plant(), *washers.laundry()]
    assert "0 rejected" in demo.stop(signal.SIGINT).errors


def test_within_a_minute_one_pump_is_followed_and_one_raises_an_alarm():
    model = pumps.fitted_model()
    for key, pump in pumps.plant().items():
        states, X = zip(*islice(pump, MINUTE), strict=True)
        stream = Stream(model, lag=pumps.LAG, learn=pumps.LEARNING)
        estimates = stream.update_many(np.array(X))
        found = np.array(model.states)[estimates.smoothed[pumps.LAG :].argmax(1)]
        assert (found == states[: -pumps.LAG]).mean() > 0.95
        assert (stream.drift().shift[1, 0] > 0.7) == (key == pumps.DRIFTING)
        edges = np.flatnonzero(np.diff(estimates.alarm))
        if key == pumps.FAULTY:
            assert pumps.FAULT.start <= edges[0] < pumps.FAULT.stop < edges[1]
        assert len(edges) == 2 * (key == pumps.FAULTY)


def test_within_a_minute_each_washer_finishes_a_job_and_raises_no_alarm():
    model = washers.fitted_model()
    for washer in washers.laundry().values():
        X = np.array([reading for _, reading in islice(washer, MINUTE)])
        cycles = model.cycles(X, times=pumps.INTERVAL * np.arange(MINUTE), wait=washers.WAIT)
        assert 15 < min(lengths := cycles.seconds[~cycles.running]) <= max(lengths) < 20
        assert not Stream(model).update_many(X).alarm.any()
