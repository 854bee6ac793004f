import pytest

from tests.service.intake.feeding import PLUG, found, intake, message, timed


def times_of(route, events):
    return [item[0] for item in found(route, events) if not isinstance(item, str)]


def test_copies_are_dropped_at_once_if_the_step_is_far_longer():
    events = [timed(t + lag, t + lag, t) for t in (0, 30, 60) for lag in (0, 0.011)]
    assert times_of(intake(PLUG.replace(interval=30)), events) == [0, 30, 60]


@pytest.mark.parametrize("model", [PLUG, None])
def test_else_they_are_dropped_once_the_sensor_has_shown_some(model):
    events = [message(t + lag, {"watts": 5}) for t in (0, 30, 60) for lag in (0, 0.01, 0.02)]
    assert times_of(intake(model), events) == [0, 0.01, 0.02, 30, 60]


def test_a_fast_sensor_at_rest_loses_nothing_after_a_pause():
    times = [start + n / 100 for start in (0, 5, 10) for n in range(50)]
    assert len(times_of(intake(), [timed(t, t) for t in times])) == 150


def test_a_reading_that_differs_is_no_copy():
    events = [timed(t + lag, t + lag, t + lag) for t in (0, 30, 60) for lag in (0, 0.011)]
    assert len(times_of(intake(PLUG.replace(interval=30)), events)) == 6


def test_a_rare_double_is_kept():
    times = sorted([*range(0, 200, 2), 100, 102, 150])
    assert times_of(intake(), [timed(t, t) for t in times]) == times
