"""The records of a given model, against rules written out a reading at a time."""

import json
import re
from collections import Counter, deque
from datetime import UTC, datetime
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from streamhmm import HMM, Fleet, Gaussian, OnlineEM
from streamhmm.engine.readings import Readings
from streamhmm.formats.records import READING, Record, json_lines
from streamhmm.service.tracking import new_tracker

MODEL = HMM(
    [0.5, 0.5],
    [[0.95, 0.05], [0.05, 0.95]],
    Gaussian([[0.0, 0.0], [4.0, 4.0]], [[1.0, 1.0], [1.0, 1.0]]),
    states=["off", "on"],
    channels=["amps", "heat"],
)
KEYS = ["unused", "pump", 'f"an,\n', "é" * 40]
TYPES = frozenset([READING, "filtered", "smoothed", "change", "alarm", "notice"])
SIZE = 900

rng = np.random.default_rng(0)
OWNERS = rng.integers(1, len(KEYS), SIZE)
VALUES = rng.normal(size=(SIZE, 2)) + 4.0 * (np.arange(SIZE) // 70 % 2)[:, None]
VALUES[400:550, 1] += 30.0 * (OWNERS[400:550] == 1)
TIMES = np.where(OWNERS == 2, np.nan, 1.7e9 + np.arange(SIZE) / 3)


def send(tracker, start=0, end=SIZE, types=TYPES):
    rows = slice(start, end)
    return flat(tracker.update(Readings(KEYS, OWNERS[rows], VALUES[rows], TIMES[rows]), types))


def flat(batches):
    return [record for batch in batches for record in batch]


def expected(lag, learn=None):
    fleet, records, states, kinds = Fleet(MODEL, lag=lag, learn=learn), [], {}, {}
    waiting = {key: deque() for key in KEYS}

    def record(type_, key, facts, shares, **further):
        state, by_name = (
            MODEL.states[np.argmax(shares)],
            dict(zip(MODEL.states, shares.tolist(), strict=True)),
        )
        return Record(type_, key, *facts[:2], state, by_name, *facts[2:], **further)

    def settle(key, shares):
        records.append(last := record("smoothed", key, facts := waiting[key].popleft(), shares))
        if last.state != states.get(key):
            records.append(record("change", key, facts, shares, previous=states.get(key)))
        states[key] = last.state

    for owner, values, time in zip(OWNERS, VALUES, TIMES, strict=True):
        key, timed = KEYS[owner], not np.isnan(time)
        now = fleet.update(key, values, time if timed else None)
        facts = (
            now.index,
            datetime.fromtimestamp(time, UTC) if timed else None,
            now.surprise,
            now.alarm,
        )
        said = key, facts, now.filtered
        records.append(record(READING, *said, channels=MODEL.channels, values=values.tolist()))
        records.append(record("filtered", *said))
        if found := now.finding:
            words = {"channels": found.channels, "kind": found.kind, "message": found.message}
            if found.type == "alarm":
                words["previous"] = kinds.get(key) if found.on else None
                kinds[key] = found.kind if found.on else None
            records.append(record(found.type, *said, **words))
        waiting[key].append(facts)
        if now.smoothed is not None:
            settle(key, now.smoothed)
    for key in KEYS[1:]:
        for shares in fleet.pending(key):
            settle(key, shares)
    return records


@pytest.mark.parametrize("lag", [0, 1, 7, 400])
@pytest.mark.parametrize("cuts", [0, 30, SIZE - 1])
def test_records_follow_the_rules_however_batches_are_cut(lag, cuts):
    tracker, records = new_tracker(MODEL, lag=lag, learn=OnlineEM()), []
    edges = [0, *sorted(np.random.default_rng(1).choice(range(1, SIZE), cuts, replace=False)), SIZE]
    for start, end in pairwise(edges):
        records += send(tracker, start, end)
    assert records + flat(tracker.finish(KEYS, TYPES)) == expected(lag, OnlineEM())
    assert {True, False} <= {record.alarm for record in records if record.type == "alarm"}
    assert tracker.finish(KEYS, TYPES) == []


@pytest.mark.parametrize("types", [*({name} for name in sorted(TYPES)), {"alarm", "change"}])
def test_some_types_are_those_among_all(types):
    readings = Readings(KEYS, OWNERS, VALUES, TIMES)
    (everything,) = new_tracker(MODEL, lag=3).update(readings, TYPES)
    wanted = [record for record in everything if record.type in types]
    assert list(everything.only(types)) == everything.only(types)[:] == wanted
    tracker = new_tracker(MODEL, lag=3)
    send(tracker, 0, 450, ())
    later = new_tracker(MODEL, lag=3)
    send(later, 0, 450)
    assert send(tracker, 450, SIZE, types) == [r for r in send(later, 450) if r.type in types]


def test_an_alarm_starts_once_however_its_channels_change_across_restarts():
    X, tracker, said = np.random.default_rng(0).normal(size=(400, 2)), new_tracker(MODEL), []
    X[50:250, 1] -= 30
    X[150:350, 0] -= 30
    for piece in np.split(X, 4):
        readings = Readings(["pump"], np.zeros(100, np.int64), piece, np.full(100, np.nan))
        said += flat(tracker.update(readings, {"alarm"}))
        saved, tracker = tracker.save(["pump"]), new_tracker(MODEL)
        tracker.restore(saved)
        last = tracker.last("pump")
        assert last.channels == (said[-1].channels if last.alarm else None)
    assert [re.search(r"alarm (.*?):", str(record))[1] for record in said] == [
        "started (heat)",
        "changed (amps, heat)",
        "changed (amps)",
        "ended (amps)",
    ]


def test_a_route_is_in_every_record_and_its_json():
    tracker = new_tracker(MODEL, lag=2, route="pumps")
    records = send(tracker) + flat(tracker.finish(KEYS, TYPES) + tracker.stale("pump", 0.0))
    assert {json.loads(line)["route"] for line in json_lines(records).splitlines()} == {"pumps"}
    assert b"route" not in json_lines(send(new_tracker(MODEL)))


def test_stale_repeats_the_last_filtered_record():
    tracker = new_tracker(MODEL, lag=2)
    last = [record for record in send(tracker, types={"filtered"}) if record.key == "pump"][-1]
    assert tracker.last("pump") == last
    assert flat(tracker.stale("pump", 0.0)) == [msgspec.structs.replace(last, type="stale")]


@pytest.mark.parametrize("cut", [1, 7, 99])
def test_stale_names_only_a_state_that_was_seen(cut):
    model = HMM([0.5, 0.5], [[0.99, 0.01], [0.2, 0.8]], Gaussian([0, 9], [1, 1]), states=["a", "b"])
    values = np.full((50, 1), np.nan)
    values[[1, 3]] = [[0], [9]]
    readings = Readings(["never", "once"], np.arange(50) % 2, values, np.arange(50.0))
    tracker = new_tracker(model, lag=2)
    for start in range(0, 50, cut):
        tracker.update(readings.at(np.arange(50)[start : start + cut]), ())
    never, once = flat(tracker.stale("never", 0.0) + tracker.stale("once", 0.0))
    assert (never.index, never.state, once.index, once.state) == (24, None, 24, "b")
    assert str(never).endswith("stale: no recent value")


def test_a_sensor_that_has_had_no_reading_goes_stale_with_no_state():
    tracker = new_tracker(MODEL)
    assert json.loads(json_lines(tracker.stale("new", 60.0)[0])) == {
        "type": "stale",
        "key": "new",
        "index": -1,
        "time": "1970-01-01T00:01:00Z",
        "state": None,
        "surprise": None,
        "alarm": False,
    }
    assert (tracker.last("new"), tracker.keys()) == (None, [])


def test_accepting_ends_the_alarm_at_once_with_one_record():
    tracker = new_tracker(MODEL)
    start = [record for record in send(tracker, 0, 500) if record.type == "alarm"][-1]
    last = tracker.last("pump")
    [end] = flat(tracker.command("accept", "pump"))
    assert (end.type, end.index, tracker.last("pump").alarm) == ("alarm", last.index, False)
    assert tracker.command("accept", "pump") == []
    later = [
        each.alarm for each in send(tracker, 500) if (each.type, each.key) == ("alarm", "pump")
    ]
    assert later[:1] != [False]
    assert (start.alarm, end.alarm, end.channels, end.kind) == (True, False, ("heat",), start.kind)


def test_saved_sensors_go_on_as_they_would_have():
    settings = {"lag": 7, "learn": OnlineEM()}
    first, second, some = (new_tracker(MODEL, **settings) for _ in range(3))
    records, saved = send(first, 0, 500), first.save(KEYS)
    second.restore(saved)
    assert records + send(second, 500) + flat(second.finish(KEYS, TYPES)) == expected(**settings)
    some.restore(saved, only={"pump", "other"})
    assert (some.keys(), some.last("pump")) == (["pump"], first.last("pump"))


def test_a_forgotten_sensor_starts_anew_and_its_records_keep_their_key():
    tracker, roster = new_tracker(MODEL), ["old"]
    readings = Readings(roster, np.zeros(3, int), VALUES[:3], TIMES[:3])
    before = tracker.update(readings, {"smoothed"})
    tracker.forget("old")
    roster[0] = "new"
    records = flat(before + tracker.update(readings, {"smoothed"}))
    assert [(r.key, r.index) for r in records] == [(k, n) for k in ("old", "new") for n in range(3)]
    assert tracker.keys() == ["new"]


def test_renaming_states_changes_nothing_but_the_names():
    earlier = new_tracker(MODEL, lag=7, learn=OnlineEM())
    later = new_tracker(MODEL.replace(states=["on", "off"]), lag=7, learn=OnlineEM())
    done = len(send(earlier, 0, 500))
    assert later.take_over(earlier, KEYS, TYPES) == []
    assert earlier.keys() == []

    def numbers(records):
        return [(r.type, r.key, r.index, [*r.probabilities.values()]) for r in records]

    records = send(later, 500) + flat(later.finish(KEYS, TYPES))
    assert numbers(records) == numbers(expected(7, OnlineEM())[done:])


OTHER = HMM(
    [1.0], [[1.0]], Gaussian([[2.0, 2.0]], [[99.0, 999.0]]), states=["any"], channels=MODEL.channels
)


@pytest.mark.parametrize(("before", "after"), [(MODEL, OTHER), (MODEL, None), (None, MODEL)])
def test_under_another_model_sensors_keep_their_indexes_and_lose_no_record(before, after):
    earlier = new_tracker(before, states=None if before else 2, lag=7, channels=MODEL.channels)
    between, later = (new_tracker(after, lag=2, channels=MODEL.channels) for _ in range(2))
    records = send(earlier, 0, 500) + flat(between.take_over(earlier, KEYS, TYPES))
    later.restore(between.save(KEYS))
    records += send(later, 500) + flat(later.finish(KEYS, TYPES))
    assert earlier.keys() == []
    for owner, key in enumerate(KEYS[1:], 1):
        own = [record for record in records if record.key == key]
        indexes = [record.index for record in own if record.type == "smoothed"]
        assert indexes == list(range(np.count_nonzero(owner == OWNERS)))
        changes = [record for record in own if record.type == "change"]
        assert [r.previous for r in changes] == [None] + [r.state for r in changes[:-1]]
        assert not [False, *(record.alarm for record in own if record.type == "alarm")][-1]


@pytest.mark.parametrize("lag", [0, 2, 20])
def test_with_another_lag_sensors_keep_what_they_have_learned_and_lose_no_record(lag):
    learn = OnlineEM(every=32)
    earlier, later = (new_tracker(MODEL, lag=each, learn=learn) for each in (7, lag))
    records, last = send(earlier, 0, 500), earlier.last("pump")
    records += flat(later.take_over(earlier, KEYS, TYPES))
    assert later.last("pump") == last
    records += send(later, 500) + flat(later.finish(KEYS, TYPES))

    def pump(records):
        return [record for record in records if (record.type, record.key) == ("smoothed", "pump")]

    found, wanted = pump(records), pump(expected(lag, learn))
    assert [(r.index, r.time, r.surprise) for r in found] == [
        (r.index, r.time, r.surprise) for r in wanted
    ]
    moved = slice(last.index + 1, None)
    shares = [[r.probabilities["on"] for r in each[moved]] for each in (found, wanted)]
    np.testing.assert_allclose(*shares, rtol=0, atol=1e-9)


def test_turning_learning_off_keeps_what_was_learned_through_a_restart():
    earlier = new_tracker(MODEL, learn=OnlineEM(every=32))
    paused, restarted, never = (new_tracker(MODEL) for _ in range(3))
    send(earlier, 0, 300)
    learned = earlier.fleet_of("pump").model_of("pump")
    paused.take_over(earlier, ["pump"], TYPES)
    send(never, 0, 300)
    for saved in never.save(KEYS[2:3]), paused.save(KEYS), never.save(KEYS[3:]):
        restarted.restore(saved)
    send(restarted, 300)
    assert restarted.fleet_of("pump").model_of("pump") == learned != MODEL
    assert [restarted.fleet_of(key).model_of(key) for key in KEYS[2:]] == [MODEL, MODEL]


def test_with_no_model_another_lag_keeps_the_fits():
    earlier, later = (new_tracker(None, states=2, lag=lag, channels=["a", "b"]) for lag in (7, 2))
    records = send(earlier) + flat(earlier.release("pump", TYPES))
    model = earlier.fleet_of("pump").model
    records += flat(later.take_over(earlier, KEYS, TYPES))
    assert (later.fleet_of("pump").model, later.fleet_of("pump").lag) == (model, 2)
    records += flat(later.finish(KEYS, TYPES))
    assert sum(record.type == "smoothed" for record in records) == SIZE


@pytest.mark.interpreted
def test_recording_stays_within_its_tables():
    tracker = new_tracker(MODEL, lag=2, types=TYPES)
    records = send(tracker, 0, 3) + send(tracker, 3, 12) + flat(tracker.finish(KEYS, TYPES))
    counts = Counter(record.type for record in records)
    assert [counts[name] for name in (READING, "filtered", "smoothed")] == [12, 12, 12]
