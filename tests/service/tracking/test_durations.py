"""Live episodes and cycles, against the batch calls and the simulated jobs."""

import json
from itertools import pairwise

import numpy as np
import pytest

from benchmarks import appliances
from streamhmm import HMM, Gaussian, OnlineEM
from streamhmm.engine.readings import Readings
from streamhmm.service.tracking import new_tracker
from tests.model.durations.test_cycles import NIGHT, WASH, plug, recording

MODEL = plug(channels=["power"], interval=30)
TYPES = {"episode", "cycle", "progress"}
KEYS = ["dishwasher", "oven"]
PLUGS = [appliances.simulate(getattr(appliances, key), 3, 5, step=30) for key in KEYS]
TIMES, VALUES = (np.column_stack([each[part] for each in PLUGS]).ravel() for part in (0, 1))
OWNERS = np.arange(len(TIMES)) % 2


def flat(batches):
    return [record for batch in batches for record in batch]


def send(tracker, start=0, end=None):
    rows = slice(start, end)
    return flat(
        tracker.update(Readings(KEYS, OWNERS[rows], VALUES[rows, None], TIMES[rows]), TYPES)
    )


def whole_run(tracker):
    return send(tracker) + flat(tracker.finish(KEYS, TYPES))


def of(records, kind, key):
    return [record for record in records if (record.type, record.key) == (kind, key)]


@pytest.mark.parametrize("lag", [0, 6])
def test_records_are_the_rows_of_the_batch_calls(lag):
    records = whole_run(new_tracker(MODEL, lag=lag))
    for key, (times, watts, jobs) in zip(KEYS, PLUGS, strict=True):
        live, batch = of(records, "episode", key), MODEL.episodes(watts, lag, times=times)
        assert [
            (r.index, r.time.timestamp(), r.start.timestamp(), r.seconds, r.means["power"])
            for r in live
        ] == list(
            zip(batch.index, batch.time, batch.start, batch.seconds, *batch.means.T, strict=True)
        )
        assert [r.state for r in live] == [MODEL.states[state] for state in batch.state]
        assert sum(r.readings for r in live) == len(times)

        live, batch = of(records, "cycle", key), MODEL.cycles(watts, times=times)
        assert [r.index for r in live] == batch.index.tolist()
        assert [r.integrals["power"] for r in live[1::2]] == batch.integrals[1::2, 0].tolist()
        assert [r.end.timestamp() for r in live[1::2]] == [times[last] for _, last in jobs]

        left, (first, *progress) = MODEL.time_left(watts, times=times), of(records, "progress", key)
        assert (first.index, first.running) == (0, False)
        np.testing.assert_array_equal(
            [r.remaining for r in progress], [left[r.index] for r in progress]
        )
        assert len(progress) > 30


def test_cutting_saving_and_restoring_change_nothing():
    tracker, records = new_tracker(MODEL, lag=4, learn=OnlineEM()), []
    cuts = np.sort(np.random.default_rng(0).integers(0, len(TIMES), 60))
    for start, end in pairwise([0, *cuts, None]):
        records += send(tracker, start, end)
        saved, tracker = tracker.save(KEYS), new_tracker(MODEL, lag=4, learn=OnlineEM())
        tracker.restore(saved)
    records += flat(tracker.finish(KEYS, TYPES))
    assert records == whole_run(new_tracker(MODEL, lag=4, learn=OnlineEM()))


@pytest.mark.parametrize("later", [MODEL, plug(1.1, channels=["power"], interval=30)])
def test_a_job_goes_on_under_another_lag_or_model(later):
    middle = sum(PLUGS[0][2][1])  # of the second job, since there are two sensors
    first, second = new_tracker(MODEL, lag=4), new_tracker(later, lag=2)
    records = send(first, 0, middle) + flat(second.take_over(first, KEYS, TYPES))
    records += send(second, middle) + flat(second.finish(KEYS, TYPES))
    undisturbed = whole_run(new_tracker(MODEL, lag=4))
    assert of(records, "cycle", KEYS[0])[1::2] == of(undisturbed, "cycle", KEYS[0])[1::2]
    episodes = of(records, "episode", KEYS[0])
    assert all(one.end == other.start for one, other in pairwise(episodes))
    assert sum(a.state == b.state for a, b in pairwise(episodes)) == (later is not MODEL)


def test_jobs_are_remembered_when_the_load_moves_to_another_channel():
    def meter(deviations):
        emission = Gaussian([[0, 0], [2000, 8]], np.square([deviations, [900, 4]]))
        return HMM([1, 0], [[0.99, 0.01], [0.01, 0.99]], emission, channels=["power", "current"])

    by_power, by_current = meter([1, 0.02]), meter([1, 0.001])
    assert (by_power.workload.channel, by_current.workload.channel) == (0, 1)
    watts, times = recording(NIGHT, [(20, 2000)], NIGHT, [(20, 100), *WASH], NIGHT)
    values, owners = np.column_stack([watts, watts / 250]), np.zeros(len(times), int)
    first, second = new_tracker(by_power), new_tracker(by_current)
    first.update(Readings(["k"], owners, values, times), ())
    second.take_over(first, ["k"], ())
    later = Readings(["k"], owners, values, times + 10 * len(times))
    cycles = flat(second.update(later, {"cycle"}))
    assert [(r.time - r.end).total_seconds() for r in cycles[1::2]] == [240, 240]
    assert cycles[2].remaining == (cycles[3].end - cycles[2].time).total_seconds()


def test_sensors_saved_without_these_rules_gain_them():
    first, second = new_tracker(MODEL, types=["change"]), new_tracker(MODEL)
    assert send(first, 0, 10) == []
    second.restore(saved := first.save(KEYS))
    assert len(saved) < len(second.save(KEYS)) / 2
    assert len(of(send(second, 10), "cycle", "oven")) == 2 * len(PLUGS[1][2])


@pytest.mark.slow
def test_with_no_model_neither_is_broken_by_a_refit():
    records = whole_run(new_tracker(None, lag=4, learn=OnlineEM(), channels=["power"]))
    for key, (times, _, jobs) in zip(KEYS, PLUGS, strict=True):
        episodes, cycles = of(records, "episode", key), of(records, "cycle", key)
        assert all(a.end == b.start and a.state != b.state for a, b in pairwise(episodes))
        assert sum(r.readings for r in episodes) == len(times)
        assert [r.running for r in cycles] == [True, False] * (len(cycles) // 2)
        ends = [r.end.timestamp() for r in cycles[1::2]]
        # The first job is under way before it has a state, and may be told in pieces.
        assert ends[1 - len(jobs) :] == [times[last] for _, last in jobs[1:]]


def test_the_records_as_json_and_as_words():
    values, times = recording(NIGHT, WASH, NIGHT, WASH, NIGHT)
    readings = Readings(["washer"], np.zeros(len(times), int), values[:, None], times)
    records = flat(new_tracker(MODEL, wait=60, rest=["idle"]).update(readings, TYPES))
    cycles, episodes = of(records, "cycle", "washer"), of(records, "episode", "washer")
    assert json.loads(cycles[0].to_json())["remaining"] is None
    assert json.loads(cycles[1].to_json()) == {
        "type": "cycle",
        "key": "washer",
        "index": 2166,
        "time": "2026-01-05T06:01:00Z",
        "running": False,
        "start": "2026-01-05T05:00:00Z",
        "end": "2026-01-05T06:00:00Z",
        "seconds": 3600,
        "integrals": {"power": pytest.approx(416.667)},
    }
    assert [str(record).split("  ")[2] for record in (*cycles[:3], episodes[1])] == [
        "started",
        "finished after 1 h 0 min, power 416.7 x h",
        "started, about 59 min left",
        "episode: heat for 10 min",
    ]


@pytest.mark.parametrize("model", [MODEL, None])
def test_a_resting_state_that_cannot_exist_is_refused(model):
    with pytest.raises(ValueError, match=r"rest is \['off'\], but the states are"):
        new_tracker(model, rest=["off"])
