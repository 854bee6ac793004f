"""Fleets that release 0.1.0 saved: two states at (0, 0) and (10, 10), with unit noise."""

from pathlib import Path

import numpy as np
import pytest

from streamhmm import Fleet, Stream


@pytest.fixture(params=["frozen", "learning"])
def fleet(request):
    return restored(request.param)


def restored(name):
    return Fleet.restore((Path(__file__).parent / f"alarms-{name}-1.snapshot").read_bytes())


def around(*means, size=2000):
    return np.random.default_rng(1).normal(means, 1, (size, 2))


def test_a_well_sensor_stays_quiet_and_still_raises_alarms_and_notices(fleet):
    assert not fleet.update_many("well", around(10, 10)).findings
    assert fleet.update("well", [10, 500]).notice
    assert fleet.update_many("well", around(10, 16)).alarm[10:].all()


def test_the_model_alone_does_too(fleet):
    stream = Stream(fleet.model)
    assert not stream.update_many(around(0, 0)).alarm.any()
    assert stream.update_many(around(0, -4)).alarm[15:].all()


def test_a_standing_alarm_goes_on_untold_and_can_be_accepted(fleet):
    estimates = fleet.update_many("faulty", around(10, 40, size=5))
    assert estimates.alarm_channels.tolist() == [[False, True]] * 5
    assert "alarm" not in [finding.type for finding in estimates.findings]
    fleet.accept("faulty")
    assert not fleet.update_many("faulty", around(10, 40)).alarm.any()


def test_a_stuck_value_stays_stuck_until_it_moves(fleet):
    assert fleet.update("stuck", [10.5, 10]).alarm
    (end,) = fleet.update_many("stuck", around(10, 10)).findings
    assert (end.on, end.kind, end.channels) == (False, "stuck", ("channel 0",))


def test_what_was_accepted_stays_normal(fleet):
    assert not fleet.update_many("accepted", around(10, 40)).alarm.any()
    assert fleet.update_many("accepted", around(10, 50)).alarm[-1]


def test_drift_that_was_learned_stays_normal():
    assert not restored("learning").update_many("drifted", around(15, 15)).alarm.any()
