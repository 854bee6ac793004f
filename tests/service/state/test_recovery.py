"""A pipeline that is closed without `finish` has left on disk just what a killed one would."""

import json
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, OnlineEM, Route
from streamhmm.formats.events import RESTART, Command, End, Fitted, Listening, Messages, Tick
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.state import checkpoints, durable
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.transports.files.sink import FileSink
from tests.events import Kept, message, table

TWO_CHANNELS = HMM(
    [0.5, 0.5],
    [[0.9, 0.1], [0.1, 0.9]],
    Gaussian([[1, 20], [4, 30]], [[1, 4], [1, 4]]),
    channels=["amps", "heat"],
    interval=1.0,
)


def route(model, **fields):
    return {"": Route((), model, **fields)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plant.state"


def plant(seconds, *, fits=False):
    """Batches in which `a` sends a topic per channel, and `b` falls silent and comes back."""
    X = TWO_CHANNELS.sample(seconds, rng=0)[1].copy()
    X[150:170, 1] += 50
    for second, (amps, heat) in enumerate(X.tolist()):
        now = 1e9 + second
        yield [message(amps, "a", now, "amps")]
        batch = [message(heat, "a", now + 0.1, "heat"), Tick(now + 0.5)]
        if not 40 < second < seconds - 300:
            batch.insert(0, message({"amps": amps, "heat": heat}, "b", now))
        if second % 100 == 99:
            batch.append(Fitted("a") if fits else Command(("freeze", "accept")[second > 99], "a"))
        yield batch
    yield [End()]


@pytest.mark.parametrize(
    "routes",
    [
        route(TWO_CHANNELS, lag=5, learn=OnlineEM(every=16)),
        route(TWO_CHANNELS, lag=5, learn=OnlineEM(every=16), every=2.0),
        route(None, states=2, lag=5, learn=OnlineEM(every=16), channels=("amps", "heat")),
    ],
    ids=["joined", "held", "no model"],
)
@pytest.mark.slow
def test_kills_and_checkpoints_anywhere_change_no_record(routes, path, monkeypatch):
    monkeypatch.setattr(durable, "_JOURNAL_BYTES_A_SENSOR", 0)
    monkeypatch.setattr(durable, "_LEAST_JOURNAL_BYTES", 60_000)
    monkeypatch.setattr(checkpoints, "_FIRST_SLICE", 1)
    monkeypatch.setattr(checkpoints, "_SLICE_BYTES", 1)
    monkeypatch.setattr(durable, "_TURN_SECONDS", 0)  # so that kills fall within checkpoints
    unbroken, broken, rng = Kept(), Kept(), random.Random(0)
    with closing(Pipeline(routes, [unbroken])) as pipeline:
        for batch in plant(700, fits=not routes[""].model):
            pipeline.process(batch)

    pipeline = DurablePipeline(path, routes, [broken])
    for batch in plant(700, fits=not routes[""].model):
        written = len(broken.records)
        pipeline.process(batch)
        if pipeline._backlog and rng.random() < 0.02:
            del broken.records[written:]  # killed between the commit and the writing
            pipeline.close()
            pipeline = DurablePipeline(path, routes, [broken])
            pipeline.process([Listening(RESTART, True, pipeline.routes[""].intake.latest)])
    pipeline.close()
    assert broken.records == unbroken.records
    assert {"smoothed", "change", "stale" if routes[""].model else "change"} <= {
        record.type for record in unbroken.records
    }


def test_a_checkpoint_that_is_written_but_not_in_force_is_passed_over(pump, path, monkeypatch):
    monkeypatch.setattr(durable, "_JOURNAL_BYTES_A_SENSOR", 0)
    monkeypatch.setattr(durable, "_LEAST_JOURNAL_BYTES", 0)
    monkeypatch.setattr(durable, "_TURN_SECONDS", 0)
    routes, sink, sent = route(pump, lag=0), Kept(), 0
    for _ in range(3):
        with closing(DurablePipeline(path, routes, [sink])) as pipeline:
            while not (pipeline._under_way and pipeline._under_way.is_whole):
                pipeline.process([message(1.0, "a", 1e9 + sent)])
                sent += 1
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("SELECT count(*) FROM checkpoint").fetchone() == (2,)
    assert sent >= 3
    with closing(DurablePipeline(path, routes, [sink])) as pipeline:
        pipeline.process([message(1.0, "a", 1e9 + sent)])
    assert sink.records[-1].index == sent


def test_whatever_an_iterable_or_a_table_gives_is_replayed_the_same(pump, path):
    values = [np.float32(1.5), np.array([4.0]), (1,), {"amps": 4, "time": datetime.now(UTC)}]
    rows = table([1e9, np.nan], [[1.0], [np.nan]], "a")
    batch = [Messages([*values, object(), 10**400, 1j], "c", np.nan)]
    runs = Kept(), Kept()
    with closing(DurablePipeline(path, route(pump, lag=1), [runs[0]])) as pipeline:
        pipeline.process([*batch, rows, End(frozenset("a"))])
    DurablePipeline(path, route(pump, lag=1), [runs[1]]).close()
    assert len(runs[0].of("filtered")) >= 6
    assert runs[1].records == runs[0].records


def test_the_journal_is_read_as_it_was_though_the_flags_have_changed(pump, path):
    kept = Kept()
    with closing(DurablePipeline(path, route(pump, channels=("old",)), [])) as pipeline:
        for _ in range(3):
            pipeline.process([message({"old": 1})])
    with closing(
        DurablePipeline(path, route(pump, channels=("new",), sensitivity=2), [kept])
    ) as pipeline:
        pipeline.process([message({"new": 1})])
    assert [record.index for record in kept.of("filtered")] == [2, 3]


def test_the_file_stays_bounded(pump, path):
    batch, sizes = [message({"amps": 1, "note": "x" * 1000}, str(n % 10)) for n in range(100)], []
    with closing(DurablePipeline(path, route(pump), [])) as pipeline:
        for _ in range(400):
            pipeline.process(batch)
            sizes.append(sum(file.stat().st_size for file in path.parent.iterdir()))
    assert sizes[-1] < 1.1 * sizes[100] < 8e6


def execute(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return change


def overwrite(text):
    def change(path):
        data = path.read_bytes()
        assert text in data
        path.write_bytes(data.replace(text, text[::-1]))

    return change


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "damaged"),
        (lambda path: path.write_text(json.dumps({"a": [1] * 500})), "no state file"),
        (overwrite(b"learning/frozen"), "damaged"),
        (overwrite(b"a note"), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"TABLE j", b"TABL\xe6 j")),
            "damaged",
        ),
        (execute("UPDATE sensors SET route = 'another'"), "damaged"),
        (execute("DELETE FROM checkpoint"), "damaged"),
        (execute("DROP TABLE journal"), "damaged"),
        (execute("PRAGMA application_id = 7"), "another program's"),
        (execute("PRAGMA user_version = 3"), "version 3.*upgrade"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_as_it_was(pump, path, change, reason):
    routes = route(pump, learn=OnlineEM())
    with closing(DurablePipeline(path, routes, [])) as pipeline:
        pipeline.process([message(1)])
        pipeline.finish()
        pipeline.process([message({"amps": 1, "x": "a note"})])
    change(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{reason}.*move it away"):
        DurablePipeline(path, routes, [])
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model": TWO_CHANNELS}, "another model.*streamhmm replace"),
        ({"model": None}, "another model"),
        ({"every": 10.0}, "no --every"),
    ],
)
def test_another_model_or_step_is_refused_with_the_way_out(pump, path, change, reason):
    routes = route(pump, lag=3)
    DurablePipeline(path, routes, []).close()
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{reason}.*--state"):
        DurablePipeline(path, {"": replace(routes[""], **change)}, [])
    assert path.read_bytes() == before
    DurablePipeline(path, routes, []).close()


def test_a_second_service_is_refused_under_any_name(pump, path):
    (link := path.with_name("link")).symlink_to(path)
    with closing(DurablePipeline(path, route(pump), [])), pytest.raises(OSError, match="in use"):
        DurablePipeline(link, route(pump), [])


def test_a_missing_folder_is_named(pump, path):
    with pytest.raises(OSError, match="check that its folder exists"):
        DurablePipeline(path / "plant.state", route(pump), [])


def test_records_are_on_the_disk_before_the_state_moves_past_them(pump, path, monkeypatch):
    output, synced = path.with_name("out.jsonl"), []

    def note(_descriptor):
        with closing(sqlite3.connect(path)) as database:
            [(batches,)] = database.execute("SELECT count(*) FROM journal")
        synced.append((output.read_text().count("\n"), batches))

    sink = FileSink(output, frozenset(["filtered"]), [])
    with closing(DurablePipeline(path, route(pump), [sink])) as pipeline:
        monkeypatch.setattr("os.fsync", note)
        for second in range(2):
            pipeline.process([message({"amps": 1}, "a", 1e9 + second)])
        pipeline.finish()
    assert synced == [(1, 2), (2, 3)]  # the first batch is the start's
