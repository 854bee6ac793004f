"""`track` on a local Spark."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from pyspark.errors import StreamingQueryException

from benchmarks.spark_session import ENVIRONMENT, SETTINGS, session
from streamhmm import HMM, Fleet, Gaussian, OnlineEM
from streamhmm.spark import track

ROOT = Path(__file__).parents[2]
PUMP = HMM(
    [0.5, 0.5],
    [[0.9, 0.1], [0.1, 0.9]],
    Gaussian([0, 3], [1, 1]),
    states=["idle", "running"],
    channels=["amps"],
    interval=1,
)
SCHEMA = "key string, time timestamp, amps double"


@pytest.fixture(scope="module")
def spark():
    # Times must not depend on the session's zone.
    with session("local[2]", {"spark.sql.session.timeZone": "Asia/Kolkata"}) as spark:
        yield spark


def records_of(frame):
    return sorted(
        frame.toArrow().to_pylist(maps_as_pydicts="strict"), key=lambda r: r["index"] or 0
    )


@pytest.fixture
def go_on(spark, tmp_path):
    """Starts a query from its checkpoint, on more rows, and gives all its records so far."""
    (folder := tmp_path / "in").mkdir()

    def run(rows, model=PUMP, **settings):
        lines = (json.dumps(dict(zip(["key", "time", "amps"], row, strict=True))) for row in rows)
        (folder / f"{len(os.listdir(folder))}.json").write_text("\n".join(lines))
        frame = spark.readStream.schema(SCHEMA).json(str(folder)).withWatermark("time", "1 second")
        writer = track(frame, model, key="key", time="time", **settings).writeStream
        writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
        return records_of(spark.read.parquet(str(tmp_path / "out")))

    return run


def test_a_batch_frame_gets_a_record_for_every_row(spark):
    X = PUMP.sample(40, rng=0)[1]
    times = [datetime(2026, 3, 4, 11, 0, second, 123_457, UTC) for second in range(40)]
    rows = [(7, time, float(x), "unused") for time, (x,) in zip(times, X, strict=True)]
    frame = spark.createDataFrame(
        rows[::-1], "`pump.id` int, at timestamp, AMPS double, note string"
    )
    records = records_of(track(frame, PUMP, key="pump.id", time="at", lag=5))

    smoothed, surprise = PUMP.smooth(X, lag=5), Fleet(PUMP).update_many(7, X).surprise
    assert records == [
        {
            "key": 7,
            "index": index,
            "time": times[index],
            "state": PUMP.states[row.argmax()],
            "probabilities": pytest.approx(dict(zip(PUMP.states, row, strict=True)), abs=1e-9),
            "surprise": pytest.approx(surprise[index], abs=1e-9),
            "alarm": False,
        }
        for index, row in enumerate(smoothed)
    ]


def test_other_types_of_record_have_their_own_columns(spark):
    amps = ["0.1", "-0.2", "3.2", "3.1", "broken", *map(str, range(1000, 1050))]
    rows = [("a", f"2026-03-04T11:00:{second:02}Z", value) for second, value in enumerate(amps)]
    frame = spark.createDataFrame([*rows, (None, None, None)], "key string, time string, x string")
    emit = ["change", "alarm", "rejected"]
    records = records_of(track(frame, PUMP, key="key", time="time", channels=["x"], emit=emit))

    def of(kind, *names):
        return [tuple(map(row.get, names)) for row in records if row["type"] == kind]

    assert of("change", "previous", "state") == [(None, "idle"), ("idle", "running")]
    assert of("alarm", "alarm", "channels") == [(True, ["amps"])]
    ((kind, message),) = of("alarm", "kind", "message")
    assert (kind, message[:10]) == ("level", "amps is 10")
    assert set(of("rejected", "key", "time", "probabilities", "reason")) == {
        (None, None, None, "the key is null"),
        (
            "a",
            datetime(2026, 3, 4, 11, 0, 4, 0, UTC),
            None,
            "'broken' in channel 'x' is not a number",
        ),
    }


def test_episodes_and_cycles_have_their_own_columns(spark):
    amps = [0.0] * 10 + [4.0] * 900 + [0.0] * 90
    frame = spark.createDataFrame([("a", *row) for row in enumerate(amps)], ["key", "time", "amps"])
    settings = {"emit": "episode,cycle", "rest": ["idle"], "wait": 30}
    records = records_of(track(frame, PUMP, key="key", time="time", **settings))

    def of(kind, *names):
        return [tuple(map(row.get, names)) for row in records if row["type"] == kind]

    assert of("episode", "state", "readings", "means", "probabilities") == [
        ("idle", 10, {"amps": 0.0}, None),
        ("running", 900, {"amps": 4.0}, None),
        ("idle", 90, {"amps": 0.0}, None),
    ]
    start = datetime.fromtimestamp(10, UTC)
    assert of("cycle", "state", "running", "start", "seconds", "integrals") == [
        (None, True, start, None, None),
        (None, False, start, 900.0, {"amps": pytest.approx(1.0)}),
    ]


def test_a_wild_date_is_no_time(spark):
    frame = spark.sql(
        "select 'a' key, date_from_unix_date(days) time, 1 power "
        "from values (1), (2000000000) dates(days)"
    )
    records = records_of(track(frame, PUMP, key="key", time="time", channels="power"))
    assert [row["time"] for row in records] == [datetime(1970, 1, 2, tzinfo=UTC), None]


def test_an_empty_frame_has_no_records(spark):
    frame = spark.createDataFrame([], SCHEMA)
    assert track(frame, PUMP, key="key", time="time").count() == 0


@pytest.mark.parametrize(
    ("schema", "settings", "message"),
    [
        (SCHEMA, {"key": "pump"}, r"no column 'pump' among \['key', 'time', 'amps'\]"),
        ("key string, time timestamp", {}, "no column 'amps'"),
        (SCHEMA, {"key": ["key", "time"]}, "is not a column's name"),
        (
            "key string, time timestamp, amps array<int>",
            {},
            "array<int>, which cannot be a channel",
        ),
        (SCHEMA, {"channels": ["amps", "time"]}, "one for each of the model's 1 channels"),
        (SCHEMA, {"emit": "stale"}, "cannot emit 'stale'"),
        (SCHEMA, {"lag": -1}, "lag is -1"),
        (SCHEMA, {"buckets": 0}, "buckets is 0"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(spark, schema, settings, message):
    with pytest.raises(ValueError, match=message):
        track(spark.createDataFrame([], schema), PUMP, **{"key": "key", "time": "time"} | settings)


def test_late_rows_and_nulls_are_readings_whatever_the_watermark(go_on):
    first = [("a", 1000, 0.1), ("a", 1001, None), (None, 1002, 1.0), ("a", 1005, 1e308)]
    second = [("a", 10, 2.9), ("a", None, 3.0), ("a", 1006, "Infinity")]
    go_on(first, lag=1)
    records = go_on(second, lag=1)

    _, times, amps = zip(*(row for row in first + second if row[0]), strict=True)
    wanted = Fleet(PUMP, lag=1).update_many("a", np.array(amps, float), times)
    assert [row["time"] and row["time"].timestamp() for row in records] == list(times[:-1])
    assert [row["surprise"] for row in records] == wanted.surprise[:-1].tolist()
    assert [row["probabilities"]["idle"] for row in records] == wanted.smoothed[1:, 0].tolist()


def test_a_stream_gives_every_type_of_record(go_on):
    rows = [("a", 0, 0.1), (None, 1, 0.1), *(("a", time, 1000.0) for time in range(1, 50))]
    records = go_on(rows, lag=1, emit="smoothed,filtered,change,alarm,rejected")
    counts = {"smoothed": 49, "filtered": 50, "change": 2, "alarm": 1, "rejected": 1}
    assert Counter(row["type"] for row in records) == counts
    last = {row["type"]: row for row in records}
    assert (last["alarm"]["channels"], last["change"]["previous"]) == (["amps"], "idle")
    assert (last["rejected"]["index"], last["rejected"]["reason"]) == (None, "the key is null")


def test_a_restart_with_other_settings_is_refused_and_loses_nothing(go_on):
    go_on([("a", 1, 0.1)], buckets=1)
    changes = {
        "buckets=1, not 1000": {"buckets": 1000},  # so the reading meets a bucket with no state
        "lag=0, not 3": {"lag": 3},
        "learn=None, not": {"learn": OnlineEM()},
        "another model": {"model": PUMP.replace(initial=[0.4, 0.6])},
    }
    for second, (cause, change) in enumerate(changes.items(), 2):
        with pytest.raises(StreamingQueryException, match=f"the checkpoint was made with {cause}"):
            go_on([("a", second, 0.1)], **{"buckets": 1} | change)
    records = go_on([("a", 9, 0.1)], buckets=1, sensitivity=2)
    assert [row["index"] for row in records] == list(range(6))


def test_an_idle_sensor_expires_though_its_bucket_has_no_rows(go_on):
    settings = {"lag": 10, "expire": 0.001}
    for rows in [("a", 1, 0.1), ("b", 1, 3.0)], [("a", 2, 0.1)], [("a", 3, 0.1)]:
        assert go_on(rows, **settings) == []
    (record,) = go_on([("a", 4, 0.1)], **settings)
    assert (record["key"], record["state"]) == ("b", "running")


def test_the_manuals_python_runs(spark, capsys):
    page, names = (ROOT / "docs/spark.md").read_text(), {}
    for block in re.findall(r"make test-spark runs it -->\n```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert "running" in capsys.readouterr().out

    payloads = b'{"time": 1800000000000, "amps": 4.2}', b"{not JSON", b'{"amps": "n/a"}'
    arrival = datetime(2027, 6, 1, tzinfo=UTC)
    rows = [(b"pump1", payload, arrival) for payload in payloads]
    messages = spark.createDataFrame(rows, "key binary, value binary, timestamp timestamp")
    first, second = records_of(track(names["readings_of"](messages), PUMP, key="key", time="time"))
    assert (first["time"].timestamp(), first["state"]) == (1.8e9, "running")
    assert (second["key"], second["time"]) == ("pump1", arrival)


def test_the_example_runs_as_it_is(tmp_path):
    example = ROOT / "examples/spark_job.py"
    private = [f"--conf {name}={value}" for name, value in SETTINGS.items()]
    environment = os.environ | ENVIRONMENT
    del environment["PYSPARK_PYTHON"]
    environment["PYSPARK_SUBMIT_ARGS"] = " ".join([*private, "pyspark-shell"])
    output = subprocess.check_output(
        [sys.executable, example, tmp_path], env=environment, text=True, timeout=300
    )
    assert "5,800 records so far" in output
