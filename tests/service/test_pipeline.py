import json
import math
import random

import msgpack
import numpy as np
import pytest

from streamhmm import HMM, Categorical, Gaussian, OnlineEM, Route, Stream
from streamhmm.formats.events import Command, End
from streamhmm.formats.records import json_lines
from streamhmm.service.pipeline import Pipeline
from tests.events import Kept, message


def replay(model, *batches, **fields):
    kept = Kept()
    pipeline = Pipeline({"": Route((), model, **fields)}, [kept])
    for events in batches:
        pipeline.process(list(events))
    return kept, pipeline


def probabilities(records):
    return np.array([list(record.probabilities.values()) for record in records])


def amps(model, count, rng=0):
    return model.sample(count, rng=rng)[1].ravel().tolist()


@pytest.mark.parametrize(("count", "lag"), [(200, 0), (200, 7), (3, 7)])
def test_records_hold_the_models_probabilities(pump, count, lag):
    x = amps(pump, count)
    events = [message(value, arrival=1e9 + n) for n, value in enumerate(x)]
    kept, _ = replay(pump, events, [End()], lag=lag)
    filtered, smoothed = kept.of("filtered"), kept.of("smoothed")
    np.testing.assert_allclose(probabilities(filtered), pump.filter(x), atol=1e-9)
    np.testing.assert_allclose(probabilities(smoothed), pump.smooth(x, lag=lag), atol=1e-9)
    assert sum(r.surprise for r in smoothed) == pytest.approx(-pump.log_likelihood(x))
    for n, (now, later) in enumerate(zip(filtered, smoothed, strict=True)):
        assert (later.index, later.time.timestamp(), later.surprise) == (n, 1e9 + n, now.surprise)
        assert later.state == max(later.probabilities, key=later.probabilities.get)


def test_only_the_streams_that_ended_lose_their_lag_and_no_reading_is_written_twice(pump):
    five_each = [message(1.0, key) for key in "ab" * 5]
    kept, _ = replay(pump, five_each, [End(frozenset("a"))], lag=3)
    assert sorted((r.key, r.index) for r in kept.of("smoothed")) == [
        *(("a", n) for n in range(5)),
        *(("b", n) for n in range(2)),
    ]
    kept, _ = replay(pump, five_each, [End()], five_each[:4], [End()], lag=3)
    assert [r.index for r in kept.of("smoothed") if r.key == "a"] == list(range(7))


def test_a_change_marks_each_new_smoothed_state_and_not_a_blip(pump):
    x = [1] * 10 + [3.9] + [1] * 10 + [4] * 10
    kept, _ = replay(pump, map(message, x), lag=4)
    assert kept.of("filtered")[10].state == "running"
    changes = [(r.index, r.previous, r.state) for r in kept.of("change")]
    assert changes == [(0, None, "idle"), (21, "idle", "running")]


def test_an_alarms_start_and_end_name_its_channel_and_do_not_wait_for_the_lag():
    emission = Gaussian([[1, 20], [4, 30]], [[1, 4], [1, 4]])
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, channels=["amps", "heat"])
    X = model.sample(600, rng=0)[1].copy()
    X[100:200, 1] += 100
    kept, _ = replay(model, map(message, X.tolist()), lag=1000)
    edges = np.flatnonzero(np.diff(Stream(model).update_many(X).alarm)) + 1
    start, end = kept.of("alarm")
    assert (start.index, start.alarm, start.channels) == (edges[0], True, ("heat",))
    assert (end.index, end.alarm, end.channels) == (edges[1], False, ("heat",))


def test_symbols_are_readings():
    emission = Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=["shut", "open"])
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, channels=["door"])
    kept, pipeline = replay(model, map(message, ["shut", {"door": "open"}, "ajar", None]))
    expected = model.filter(["shut", "open", None])
    np.testing.assert_allclose(probabilities(kept.of("filtered")), expected, atol=1e-9)
    assert pipeline.rejections.count == 1


BAD = [
    b"{",
    {"volts": 230},
    {"amps": "high"},
    {"amps": [1, "high"]},
    [1, 2],
    {"amps": 1, "time": "soon"},
]


def test_bad_messages_and_the_cutting_of_batches_change_no_record(pump):
    rng, options = random.Random(0), {"lag": 5, "learn": OnlineEM(every=32)}
    good = [message(rng.choice([x, {"amps": x}]), rng.choice("abc")) for x in amps(pump, 600)]
    mixed = good.copy()
    for bad in BAD * 3:
        mixed.insert(rng.randrange(len(mixed)), message(bad, rng.choice("abcd")))
    clean, _ = replay(pump, good, [End()], **options)
    for size in (1, 17, 1000):
        batches = [mixed[start : start + size] for start in range(0, len(mixed), size)]
        kept, pipeline = replay(pump, *batches, [End()], **options)
        assert kept.records == clean.records
        assert (pipeline.readings, pipeline.rejections.count) == (600, 3 * len(BAD))


def test_limits_on_sensors_and_keys_leave_the_other_sensors_served(pump, caplog):
    keys = ["a", "k" * 2000, "\ud800", "b", "c", "a"]
    kept, _ = replay(pump, [message({"amps": 1, "key": key}) for key in keys], max_sensors=2)
    assert [record.key for record in kept.of("filtered")] == ["a", "b", "a"]
    for reason in ("over 1,024 characters", "not valid Unicode", "over the limit of 2"):
        assert reason in caplog.text


def test_a_flood_of_bad_messages_is_counted_but_does_not_flood_the_log(pump, caplog):
    _, pipeline = replay(pump, [message(b"{")] * 1000)
    assert pipeline.rejections.count == 1000
    assert len(caplog.records) < 50
    assert "counted, but not shown" in caplog.text


def test_no_payload_can_stop_the_pipeline(pump):
    rng = random.Random(0)
    leaves = [None, True, -1, 2**63, 1e308, math.inf, math.nan, "", "x", "4", "2026-03-04"]

    def value(depth):
        kind = rng.randrange(3) if depth else 0
        if kind == 0:
            return rng.choice(leaves)
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        names = rng.sample(["amps", "AMPS", "key", "time", "x"], len(items))
        return items if kind == 1 else dict(zip(names, items, strict=True))

    odd = [b"x", msgpack.ExtType(1, b"x"), {b"amps": 1}, {"amps": b"1"}, msgpack.Timestamp(2**62)]
    payloads = [*map(msgpack.packb, odd + [[x] for x in odd]), b'{"amps": 1%s}' % (b"0" * 400)]
    for _ in range(3000):
        payload = bytearray(rng.choice([msgpack.packb, lambda v: json.dumps(v).encode()])(value(3)))
        if rng.random() < 0.3:
            payload[rng.randrange(len(payload))] = rng.randrange(256)
        payloads.append(bytes(payload))
    kept, pipeline = replay(pump, map(message, payloads), lag=2, learn=OnlineEM(every=16))
    assert pipeline.readings > 100
    assert pipeline.readings + pipeline.rejections.count >= len(payloads)
    np.testing.assert_allclose(
        probabilities(kept.of("filtered") + kept.of("smoothed")).sum(axis=1), 1
    )
    assert json_lines(kept.records).count(b"\n") == len(kept.records)


def test_a_sensor_that_never_gave_a_value_is_forgotten_with_its_last_records(pump):
    kept, _ = replay(pump, [message("unavailable")] * 3, [Command("forget", "pump1")], lag=5)
    assert [record.index for record in kept.of("smoothed")] == [0, 1, 2]
