import logging
import random
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from streamhmm import Gaussian, Route
from streamhmm.formats.events import RESTART, Command, End, Listening, Replacement
from streamhmm.service.history import keeper, shelves
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.reader import History
from streamhmm.service.state import checkpoints, durable
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.service.state.outside import request
from tests.events import NOW, Kept, table
from tests.oracle import history as oracle
from tests.service.history.plants import MACHINE, recording, service

LISTS = {"episodes": "episode", "cycles": "cycle", "alarms": "alarm", "notices": "notice"}
DAY = 86_400


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plant.state"


def batches():
    recordings = {key: recording(NOW, 1500, seed=seed) for seed, key in enumerate("abc")}
    recordings["a"][2][700:760] += 900  # an alarm
    recordings["b"][2][1200] += 9000  # a notice
    for at in range(0, 1500, 10):
        yield [table(t[at : at + 10], x[at : at + 10], k) for k, (t, _, x) in recordings.items()]
        if at == 730:
            yield [Command("accept", "a", route="")]
        if at == 1000:
            yield [Command("forget", "c", route="")]
    yield [End()]


def lines(records):
    return sorted(record.to_json() for record in records)


def seconds_by_state(history):
    return {total.state: total.seconds for total in history.totals()}


def test_kills_saves_and_checkpoints_anywhere_keep_each_record_once(path, monkeypatch):
    with service(path.with_name("unbroken"), sinks=[kept := Kept()], lag=4) as unbroken:
        for batch in batches():
            unbroken.process(batch)
        unbroken.finish()

    monkeypatch.setattr(durable, "_JOURNAL_BYTES_A_SENSOR", 0)
    monkeypatch.setattr(durable, "_LEAST_JOURNAL_BYTES", 60_000)
    monkeypatch.setattr(checkpoints, "_FIRST_SLICE", 1)
    monkeypatch.setattr(durable, "_TURN_SECONDS", 0)
    monkeypatch.setattr(keeper, "_TURN_SECONDS", 0)  # so that batches come between a save's steps
    monkeypatch.setattr(keeper, "_WAITING_BYTES", 20_000)
    monkeypatch.setattr(shelves, "_BLOCK_BYTES", 1000)
    rng, coming = random.Random(0), list(batches())
    while coming:
        with service(path, lag=4) as pipeline:
            pipeline.process([Listening(RESTART, True, pipeline.routes[""].intake.latest)])
            for _ in range(min(len(coming), rng.randrange(25))):
                pipeline.process(coming.pop(0))
                if rng.random() < 0.3:
                    pipeline.save_history()
    with service(path, lag=4) as pipeline:
        pipeline.finish()

    history = History.of_file(path)
    for of, kind in LISTS.items():
        assert lines(history.records(of).records) == lines(kept.of(kind)) != []
    assert history.totals(by="1h") == unbroken.history.totals(by="1h")
    assert [history.readings(each).count.sum() for each in history.sensors()] == [1500] * 3


def test_a_kill_while_the_flags_change_keeps_each_episode_once(path, monkeypatch):
    rows = table(NOW + 60 * np.arange(22), [[0]] * 20 + [[2000]] * 2)
    with service(path, lag=5) as pipeline:
        pipeline.process([rows])
        pipeline.finish()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.CheckpointUnderWay, "_put_in_force", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError), service(path, lag=0):
            pass
    with service(path, lag=0) as pipeline:
        assert [each.state for each in pipeline.history.records("episodes").records] == ["off"]
        assert seconds_by_state(pipeline.history) == {"off": 1200, "running": 120}


def test_a_save_that_a_full_disk_refuses_is_made_once_there_is_room(path, monkeypatch):
    monkeypatch.setattr(durable, "_RETRY_SECONDS", 0)
    add, refusals = shelves.add, [1, 1]

    def add_until_full(database, kind, *rest):
        add(database, kind, *rest)
        if kind == "episodes" and refusals and refusals.pop():
            (error := sqlite3.OperationalError()).sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error

    monkeypatch.setattr(shelves, "add", add_until_full)
    times, _, values = recording(NOW, 300)
    with service(path, sinks=[kept := Kept()]) as pipeline:
        pipeline.process([table(times, values)])
        pipeline.finish()
        assert not refusals
        assert pipeline.history.records("episodes").records == kept.of("episode")


def test_lists_are_by_start_and_hold_what_overlaps_the_span(path):
    with service(path, sinks=[kept := Kept()]) as pipeline:
        for batch in batches():
            pipeline.process(batch)
        pipeline.finish()
    history, since, until = pipeline.history, NOW + 20_000, NOW + 50_000
    found, total = history.records("episodes", None, since, until)
    assert lines(found) == lines(
        x for x in kept.of("episode") if x.start.timestamp() < until and x.end.timestamp() > since
    )
    assert [each.start for each in found] == sorted(each.start for each in found)
    assert history.records("episodes", None, since, until, offset=5, limit=7) == (
        found[5:12],
        total,
    )
    newest = history.records("episodes", None, since, until, newest_first=True, limit=9)
    assert newest.records == found[::-1][:9]
    own = history.records("episodes", history.sensors("b"), since, until).records
    assert own == [each for each in found if each.key == "b"]

    began, ended, *_ = (each for each in kept.of("alarm") if each.key == "a" and not each.previous)
    span = began.time.timestamp(), ended.time.timestamp()
    [(record, *found)] = history.alarm_spans(history.sensors("a"), span[0] + 1, span[0] + 2)
    assert (record, *found) == (began, *span)


@pytest.mark.parametrize("size", [10**6, 10**9], ids=["thinned to minutes", "by the second"])
def test_stretches_keep_the_lowest_and_the_highest(size, path):
    times, _, values = recording(NOW, 6000, step=1)
    values[[100, 4000]], values[2000:2100] = [[-77.7], [12345.67]], np.nan
    with service(path, limits=Limits(size=size)) as pipeline:
        for at in range(0, 6000, 250):
            pipeline.process([table(times[at : at + 250], values[at : at + 250])])
            pipeline.save_history()
    [sensor] = pipeline.history.sensors()
    found = pipeline.history.readings(sensor, points=150)
    assert 90 <= len(found.start) <= 150
    assert (found.count.sum(), np.nanmin(found.low), np.nanmax(found.high)) == (
        5900,
        -77.7,
        12345.67,
    )
    for n, span in enumerate(zip(found.start, found.end, strict=True)):
        low, high, mean, count = oracle.stretch(times, values[:, 0], *span) or (*[np.nan] * 3, 0)
        np.testing.assert_equal(
            [found.low[n], found.high[n], found.count[n]], [[low], [high], [count]]
        )
        np.testing.assert_allclose(found.mean[n], mean, 1e-5, 1e-4)
    assert len(pipeline.history.readings(sensor, times[-100]).start) == 100


def test_age_counts_back_from_a_replays_end_and_then_by_the_clock(path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    old, now = recording(1_300_000_000, 2400, step=3600), time.time()  # 100 days, long ago
    with service(path, MACHINE.replace(interval=3600.0)) as pipeline:
        pipeline.process([table(old[0], old[2], "old"), table([now - 60, now], [[0], [0]], "new")])
        pipeline.process([Command("forget", "old", route="")])
        pipeline.save_history()
        history, horizon = pipeline.history, old[0][-1] + 3600 - 90 * DAY
        assert "last 90 days are kept" in caplog.text
        assert history.cut() == ("age", pytest.approx(horizon, abs=60))
        first = history.records("episodes").records[0]
        assert first.start.timestamp() - 60 < horizon <= first.end.timestamp()
        totals = history.totals(history.sensors("old"), since=0)
        assert sum(each.seconds for each in totals) == pytest.approx(90 * DAY, abs=60)

        monkeypatch.setattr(time, "time", lambda: now + 91 * DAY)
        pipeline.save_history()
        pipeline.process([table([now + 91 * DAY], [[0]], "newer")])
        pipeline.save_history()
        assert [sensor.key for sensor in history.sensors()] == ["new", "newer"]
        assert history.records("episodes").total == 0
        assert [history.readings(each).count.sum() for each in history.sensors()] == [0, 1]


def test_size_thins_readings_and_then_cuts_the_oldest_and_says_so(path, caplog):
    times, _, values = recording(NOW - 80 * DAY, 80 * 1440)
    with service(path, sinks=[kept := Kept(["episode"])], limits=Limits(size=10**6)) as pipeline:
        history, cuts = pipeline.history, []
        for at in range(0, len(times), 5760):
            pipeline.process([table(times[at:][:5760], values[at:][:5760], key) for key in "abcd"])
            pipeline.save_history()
            cuts.append((history.cut(), "thinned to an hour" in caplog.text))
        pipeline.finish()
    assert (None, True) in cuts
    assert caplog.text.count("reached its size of 1 MB, so only the last") == 1
    by, before = history.cut()
    assert by == "size"
    assert times[0] < before < times[-1] - 20 * DAY
    left = [each for each in kept.of("episode") if each.end.timestamp() >= before]
    assert lines(history.records("episodes").records) == lines(left)
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT sum(length(heads) + length(tails)) FROM history_blocks"
        assert 0.8e6 < database.execute(query).fetchone()[0] <= 1e6


def test_new_names_for_states_and_routes_carry_into_the_past(path):
    with service(path, name="old") as pipeline:
        values = [[0]] * 10 + [[2000]] * 20 + [[5000]] * 30
        pipeline.process([table(NOW + 60 * np.arange(60), values, route="old")])
        swapped = MACHINE.replace(states=["running", "idle", "off"])
        pipeline.control(Replacement(swapped.to_bytes(), route="old"))
    renamed = MACHINE.replace(states=["stopped", "idle", "busy"])
    with service(path, renamed, name="new") as pipeline:
        assert seconds_by_state(pipeline.history) == {"stopped": 600, "busy": 3000}
        pipeline.process([table([NOW + 3600], [[2000]], route="new")])
        pipeline.finish()
    [sensor] = pipeline.history.sensors()
    assert (sensor.route, sensor.states) == ("new", renamed.states)
    assert seconds_by_state(pipeline.history) == {"stopped": 600, "busy": 3060}
    alarm = pipeline.history.records("alarms").records[0]
    assert (alarm.route, alarm.state, alarm.confidence) == ("new", "busy", 1)


def test_another_model_leaves_the_past_under_its_own_states(path):
    emission = Gaussian([2000.0, 0.0], [25.0, 1.0])
    other = type(MACHINE)([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, states=["on", "off"])
    values = [[0]] * 10 + [[2000]] * 20
    with service(path, lag=2) as pipeline:
        pipeline.process([table(NOW + 60 * np.arange(30), values)])
        pipeline.control(Replacement(other.replace(channels=["watts"]).to_bytes(), route=""))
        pipeline.process([table(NOW + 60 * np.arange(30, 60), values)])
        pipeline.finish()
    [sensor] = pipeline.history.sensors()
    assert sensor.states == ("on", "off", "idle", "running")
    assert seconds_by_state(pipeline.history) == {"off": 1200, "running": 1200, "on": 1200}
    assert pipeline.history.stays(sensor).state.tolist() == [1, 3, 1, 0]


def test_a_forgotten_sensor_keeps_its_past_and_lacks_no_data(path):
    with service(path) as pipeline:
        pipeline.process([table(NOW + 60 * np.arange(10), [[2000]] * 10)])
        pipeline.control(Command("forget", "k"))
    with service(path) as pipeline:
        pipeline.finish()
    [sensor] = pipeline.history.sensors()
    assert (sensor.forgotten, sensor.stay) == (True, None)
    assert [(x.state, x.seconds) for x in pipeline.history.totals(until=NOW + DAY)] == [
        ("running", 600)
    ]


def test_a_history_begins_in_a_file_that_had_none(path):
    rows = [table(NOW + 60 * np.arange(at, at + 10), [[2000]] * 10) for at in (0, 10)]
    with closing(DurablePipeline(path, {"": Route((), MACHINE)}, [])) as pipeline:
        pipeline.process(rows[:1])
    assert History.of_file(path).totals() == []
    request(path, Command("accept", "k"))  # it is answered before episodes are followed
    with service(path) as pipeline:
        pipeline.process(rows[1:])
        pipeline.finish()
    assert seconds_by_state(pipeline.history) == {None: 600, "running": 600}


def test_a_slow_reader_does_not_keep_the_log_from_being_emptied(path):
    times, _, values = recording(NOW, 300)
    with service(path, sinks=[kept := Kept()]) as pipeline:
        pipeline.process([table(times, values)])
        pipeline.save_history()
        parts = pipeline.history.in_parts("episodes", None, None, None)
        assert next(parts) == kept.of("episode")
        pipeline.finish()
        with closing(sqlite3.connect(path, timeout=0)) as database:
            assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        assert list(parts) == []


def test_damage_is_an_error_to_a_reader_and_does_not_stop_the_service(path, caplog):
    times, _, values = recording(NOW, 1000)
    with service(path) as pipeline:
        pipeline.process([table(times[:100], values[:100])])
        pipeline.finish()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE history_blocks SET heads = zeroblob(99) WHERE kind = 'episodes'")
    with pytest.raises(ValueError, match="damaged"):
        pipeline.history.totals()
    with service(path) as pipeline:
        for at in range(100, 1000, 100):
            pipeline.process([table(times[at : at + 100], values[at : at + 100])])
            pipeline.save_history()
    assert "a block of the history is damaged" in caplog.text
    assert pipeline.history.totals()
