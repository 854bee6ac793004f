import json
import math
import random

import msgpack
import numpy as np
import pytest

from streamhmm import HMM, Gaussian, Poisson
from streamhmm.formats.events import End, Message, Readings, Rejection, Stale, Tick
from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.service.intake import Intake

STAYS = [[0.95, 0.05], [0.05, 0.95]]  # 20 steps, so a value is held for 100
PLUG = HMM([0.5, 0.5], STAYS, Gaussian([1, 500], [1, 100]), channels=["watts"])
BOILER = HMM([0.5, 0.5], STAYS, Gaussian(np.eye(2), np.ones((2, 2))), channels=["a", "b"])


def intake(model=PLUG, **options):
    return Intake(MessageDecoder(model), model, **options)


def message(time, value, channel=None, key="k"):
    return Message(json.dumps(value).encode(), "topic", time, key, channel)


def ticks(start, stop):
    return [Tick(time) for time in range(start, stop)]


def table(times, values, key="k"):
    return Readings([key] * len(times), np.array(values, float), times, ["file"] * len(times))


def found(intake, events):
    """(time, *values) for each reading, with "missing" for NaN; other events as they are."""
    items = []
    for event in intake.feed(events):
        if not isinstance(event, Readings):
            items.append(event)
            continue
        for time, values in zip(event.times, event.values, strict=True):
            named = isinstance(values, dict)
            cells = [x if x == x else "missing" for x in (values.values() if named else values)]
            items.append((time, *(zip(values, cells, strict=True) if named else cells)))
    return items


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([message(0, 2, "b"), message(1, 1, "A")], [(0, 1, 2)]),
        ([message(0, 1, "a"), message(1, 3, "a"), message(2, 4, "b")], [(0, 1, None), (1, 3, 4)]),
        ([message(0, 1, "a"), Tick(4.9)], []),
        ([message(0, 1, "a"), Tick(5)], [(0, 1, None)]),
        ([message(0, 1, "a"), message(6, 2, "b")], [(0, 1, None)]),
        ([message(0, "unavailable", "a"), message(0, "ON", "b")], [(0, "missing", 1)]),
        ([message(0, 1, "a"), message(0, "text", "wifi"), message(0, 2, "b")], [(0, 1, 2)]),
        ([message(0, 1, "a"), message(0, 2, "b", key="other")], []),
        ([message(0, 1, "a"), End()], [(0, 1, None), End(frozenset("k"))]),
    ],
)
def test_a_reading_closes_when_all_have_come_one_repeats_or_an_interval_passes(events, expected):
    assert found(intake(BOILER.replace(interval=5)), events) == expected


def test_with_no_model_channels_are_joined_by_name():
    events = [message(0, 1, "a"), message(0, {"apower": 2}, "switch:0"), Tick(1)]
    assert found(intake(None), events) == [(0, ("a", 1), ("switch:0.apower", 2))]


def test_the_last_value_is_held_until_the_sensor_is_stale_and_again_when_it_returns():
    events = [message(0, 500), message(13, 500), message(27, 1), *ticks(28, 5000), message(5003, 7)]
    *steps, stale, back = found(intake(PLUG.replace(every=10)), events)
    assert steps == [(t, 500 if t < 27 else 1) for t in range(0, 27 + 1000, 10)]
    assert (stale, back) == (Stale("k"), (5003, 7))


def test_a_replay_holds_the_same_values_as_the_live_run():
    times, values = [0, 13, 27, 60, 4000, 4011], [[500], [400], [1], [2], [3], [4]]
    live = [*map(message, times, values), *ticks(0, 4011)]
    live.sort(key=lambda event: event.time if isinstance(event, Tick) else event.arrival)
    replayed = found(intake(every=10), [table(times, values), End()])
    assert found(intake(every=10), [*live, End()]) == replayed
    assert replayed[-4:-1] == [(4000, 3), (4010, 3), (4020, 4)]


def test_a_channel_is_held_until_the_device_says_that_it_is_missing():
    events = [message(0, {"a": 1, "b": 2}), message(10, {"a": 3}), message(20, {"b": "nan"})]
    assert found(intake(BOILER, every=10), events) == [(0, 1, 2), (10, 3, 2), (20, 3, "missing")]
    rows = table([0, 10, 20], [[1, 2], [3, math.nan], [math.nan, math.nan]])
    assert found(intake(BOILER, every=10), [rows])[1:] == [(10, 3, 2), (20, "missing", "missing")]


def test_held_values_follow_the_devices_clock_however_wrong_it_is():
    events = [message(1e6, {"watts": 1, "time": 50}), Tick(1e6 + 25)]
    events += [message(1e6 + 26, {"watts": 2, "time": 5}), Tick(1e6 + 40)]
    assert found(intake(every=10), events) == [(50, 1), (60, 1), (70, 1), (5, 2), (15, 2)]


@pytest.mark.parametrize("between", [[1], [math.nan]])
@pytest.mark.parametrize("time", [math.nan, -1e9])
def test_no_jump_in_time_makes_a_value_held_without_bound(between, time):
    rows = table([0, time, 1e6, 1e6 + 1], [[1], between, [1], [1]])
    assert 100 < len(found(intake(every=1), [rows])) < 110


def test_a_refused_value_is_rejected_once_and_not_held():
    model = HMM([1], [[1]], Poisson([3]), every=10)
    items = found(intake(model), [message(0, 2), message(5, -1), Tick(15)])
    assert [item for item in items if not isinstance(item, Rejection)] == [(0, 2), (10, 2)]
    assert len(items) == 3


@pytest.mark.parametrize(("pace", "patience"), [(0.1, 10), (3, 30), (300, 3000)])
def test_a_sensor_is_stale_once_after_ten_times_its_usual_silence(pace, patience):
    watching = intake()
    assert Stale("k") not in found(watching, [message(n * pace, 1) for n in range(-50, 1)])
    assert found(watching, [Tick(patience * 0.99)]) == []
    assert watching.due == pytest.approx(patience)
    assert found(watching, [Tick(patience * 1.01), Tick(patience * 9)]) == [Stale("k")]
    assert watching.due == math.inf


def test_a_sensor_that_sends_only_missing_values_is_stale():
    items = found(intake(), [message(0, 1), *[message(0, "unavailable")] * 50])
    assert (items.index(Stale("k")), len(items)) == (21, 52)


def test_the_services_own_absence_is_no_silence():
    assert Stale("k") not in found(intake(), [message(time, 1) for time in (0, 1, 2, 1000)])


def test_a_file_has_stale_sensors_by_its_own_times_only():
    rows = [table([0, 1, 2, 100], [[1]] * 4), table([0, 1], [[1]] * 2, "early")]
    items = found(intake(), [*rows, Tick(1e9), Tick(100, frozenset(["k", "early"]))])
    assert [(n, item.key) for n, item in enumerate(items) if type(item) is Stale] == [
        (3, "k"),
        (7, "early"),
    ]


def test_an_end_is_for_its_own_sensors_only():
    events = [Message(b"1", "stdin", 0, "piped"), Message(b"1", "topic", 0, "live")]
    assert found(intake(), [*events, End(frozenset(), "stdin")])[-1] == End(frozenset(["piped"]))


@pytest.mark.parametrize("every", [None, 2])
@pytest.mark.parametrize("model", [BOILER, None], ids=["model", "no model"])
def test_cuts_restores_and_ticks_that_are_not_due_change_nothing(model, every):
    rng, now, events = random.Random(0), 0.0, []
    for _ in range(1500):
        now += rng.choices([0.1, 1, 2000], [80, 20, 0.5])[0]
        value = rng.choice([rng.random(), rng.random(), None])
        reading = message(now, value, rng.choice("ab"), rng.choice("pq"))
        events.append(rng.choice([reading, Tick(now)]))
    expected = found(intake(model, every=every), events)
    assert Stale("p") in expected

    sparing, restored, saved, spared, pieces = intake(model, every=every), None, {}, [], []
    for event in events:
        if not isinstance(event, Tick) or event.time >= sparing.due:
            spared += found(sparing, [event])
        restored = intake(model, every=every)
        for key, state in saved.items():
            restored.restore_sensor(key, msgpack.unpackb(state))
        pieces += found(restored, [event])
        saved |= {key: msgpack.packb(restored.snapshot_of(key)) for key in sorted(restored.changed)}
    assert spared == pieces == expected
