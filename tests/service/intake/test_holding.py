import math

import numpy as np
import pytest

from streamhmm import HMM, Poisson
from streamhmm.formats.events import End, Tick
from tests.service.intake.feeding import (
    BOILER,
    PLUG,
    away,
    back,
    found,
    intake,
    message,
    table,
    tick,
    ticks,
    timed,
)


@pytest.mark.interpreted
def test_the_last_value_is_held_until_the_sensor_is_stale_and_again_when_it_returns():
    events = [message(0, 1), message(13, 1), message(27, 500), *ticks(28, 1100), message(5003, 7)]
    *steps, stale, again = found(intake(PLUG.replace(every=10)), events)
    assert steps == [(t, 1 if t < 27 else 500) for t in range(0, 27 + 1000, 10)]
    assert (stale, again) == ("stale k", (5003, 7))


def test_a_replay_holds_the_same_values_as_the_live_run():
    times, values = [0, 13, 27, 60, 4000, 4011], [[500], [400], [401], [402], [403], [404]]
    live = [*map(message, times, values), *ticks(0, 4011)]
    live.sort(key=lambda event: event.time if isinstance(event, Tick) else event.arrival)
    replayed = found(intake(every=10), [table(times, values), End()])
    assert found(intake(every=10), [*live, End()]) == replayed
    assert replayed[-3:] == [(4000, 403), (4010, 403), (4020, 404)]


def test_a_channel_is_held_until_the_device_says_that_it_is_missing():
    events = [message(0, {"a": 1, "b": 2}), message(10, {"a": 3}), message(20, {"b": "nan"})]
    assert found(intake(BOILER, every=10), events) == [(0, 1, 2), (10, 3, 2), (20, 3, None)]
    rows = table([0, 10, 20], [[1, 2], [3, math.nan], [math.nan, math.nan]])
    assert found(intake(BOILER, every=10), [rows])[1:] == [(10, 3, 2), (20, None, None)]


def test_held_values_follow_the_devices_clock():
    events = [timed(0, -3600, 1), tick(25), timed(26, -3574, 2), tick(40)]
    times = range(-3600, -3560, 10)
    assert found(intake(every=10), events) == list(zip(times, [1, 1, 1, 2], strict=True))


@pytest.mark.parametrize("between", [[500], [math.nan]])
@pytest.mark.parametrize("time", [math.nan, -1e9])
def test_no_jump_in_time_makes_a_value_held_without_bound(between, time):
    rows = table([0, time, 1e6, 1e6 + 1], [[500], between, [500], [500]])
    assert 100 < len(found(intake(every=1), [rows, End()])) < 110


def test_a_long_hold_comes_in_pieces_with_every_step():
    model = PLUG.replace(every=1, patience=90_000)
    readings = found(intake(model), [table([0, 50_000], [[500], [501]]), End()])
    np.testing.assert_array_equal([time for time, _ in readings], range(50_001))


def test_a_refused_value_is_rejected_once_and_not_held():
    model = HMM([1], [[1]], Poisson([3]), every=10)
    assert found(intake(model), [message(0, 2), message(5, -1), tick(15)]) == [
        "rejected",
        (0, 2),
        (10, 2),
    ]


def test_nothing_is_held_through_an_absence_and_each_waiting_message_is_a_reading():
    waiting = [message(600, watts, waited=True) for watts in (5.0, 0.2)]
    events = [message(0, 0.1), tick(15), away(16), *ticks(17, 600), *waiting, back(600), tick(615)]
    expected = [(0, 0.1), (10, 0.1), (600, 5.0), (600, 0.2), (610, 0.2)]
    assert found(intake(every=10), events) == expected


@pytest.mark.parametrize("heard", [message(615, 2), timed(615, 615, 2)])
def test_holding_goes_on_after_an_absence_from_its_end(heard):
    events = [message(0, 1), away(5), back(595), heard, tick(625)]
    assert found(intake(every=10), events) == [(0, 1), (600, 1), (610, 1), (620, 2)]


def test_waiting_messages_with_times_give_the_readings_of_an_unbroken_run():
    reports = [(0, 1), (42, 500), (71, 2)]
    unbroken = [*(timed(time, time, watts) for time, watts in reports), End()]
    waiting = [timed(600, time, watts, waited=True) for time, watts in reports[1:]]
    broken = [unbroken[0], away(5), *waiting, back(600), End()]
    assert found(intake(every=10), broken) == found(intake(every=10), unbroken)
