import msgpack
import numpy as np
import pytest

from streamhmm import HMM, Categorical
from tests.events import NOW
from tests.service.intake.feeding import BOILER, PLUG, found, intake, message, ticks


def block(arrival, time, size=4, rate=4, **more):
    return message(arrival, {"watts": [1] * size, "rate": rate, "time": NOW + time, **more})


def times_of(items):
    return [item if isinstance(item, str) else item[0] for item in items]


def test_samples_are_one_step_apart_or_as_the_rate_says():
    fields = {"time": NOW, "A": [1, None], "b": [3, 4.5]}
    model = BOILER.replace(interval=0.5)
    assert found(intake(model), [message(0, fields)]) == [(0, 1, 3), (0.5, None, 4.5)]
    packed = msgpack.packb({"time": NOW, "a": [1, 2], "rate": 10})
    assert found(intake(model), [message(0, packed)]) == [(0, 1, None), (0.1, 2, None)]


@pytest.mark.parametrize("model", [PLUG, None])
def test_blocks_keep_their_place_among_single_readings(model):
    batch = [
        block(n, n, 2) if n % 3 else message(n, {"watts": 1, "time": NOW + n}) for n in range(12)
    ]
    batch.insert(4, message(3, b"{"))
    expected = [time for n in range(12) for time in ([n, n + 0.25] if n % 3 else [n])]
    assert times_of(found(intake(model), batch)) == ["rejected", *expected]


def test_a_channel_named_by_position_is_one_value():
    sent = [message(0, {"Power": [5, 7], "Total": 2})]
    assert found(intake(PLUG.replace(channels=["Power.2"])), sent) == [(0, 7)]
    assert found(intake(None), sent) == [(0, ("Total", 2))]


def test_with_no_model_the_arrays_beside_a_rate_are_the_channels():
    sent = [message(0, {"seq": 9, "rate": 2, "accel": {"x": [1, 2]}, "tags": ["a"]})]
    assert found(intake(None), sent) == [(0, ("accel.x", 1)), (0.5, ("accel.x", 2))]


def test_symbols_come_in_blocks_too():
    door = HMM([1], [[1]], Categorical([[0.5, 0.5]], symbols=["shut", "open"]), channels=["door"])
    assert found(intake(door), [message(0, {"door": ["open", "shut"]})]) == [(0, 1), (0, 0)]


@pytest.mark.parametrize(
    "fields",
    [
        {"a": [1, 2], "b": [1]},
        {"a": [1, 2], "b": 1},
        {"a": [1, "x"]},
        {"a": [[1], [2]], "b": [[1], [2]]},
        {"a": [1, {}]},
        {"a": [1, 2], "rate": 0},
        {"a": [1, 2], "rate": "fast"},
    ],
)
def test_a_bad_block_is_rejected_whole(fields):
    assert found(intake(BOILER), [message(0, fields)]) == ["rejected"]


@pytest.mark.parametrize("model", [PLUG.replace(interval=0.25), None])
@pytest.mark.parametrize(("seconds", "period"), [(1, 1), (60, 60), (1, 8)])
@pytest.mark.parametrize("live", [True, False])
def test_the_clock_leaves_the_times_alone(model, seconds, period, live):
    batch, starts = [], range(0, 20 * period, period)
    for start in starts:
        batch += ticks(start + seconds - period, start + seconds) if live else []
        batch.append(block(start + seconds if live else 0, start, 4 * seconds))
    expected = [start + n / 4 for start in starts for n in range(4 * seconds)]
    assert times_of(found(intake(model), batch)) == expected


def test_a_block_from_a_rebooted_clock_is_moved_whole():
    batch = [block(n, -NOW if n == 5 else n) for n in range(8)]
    assert times_of(found(intake(), batch)) == (np.arange(32) / 4).tolist()


def test_blocks_with_no_times_follow_on_despite_jitter():
    batch = [message(at, {"watts": [1, 1], "rate": 2}) for at in (0, 1.3, 1.9, 30)]
    assert times_of(found(intake(), batch)) == [0, 0.5, 1, 1.5, 2, 2.5, 30, 30.5]
