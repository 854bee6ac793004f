"""Records written to a real InfluxDB, and read back from it."""

import json
import math
import random
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from streamhmm.cli.main import main
from streamhmm.formats.events import Messages
from streamhmm.formats.influx_records import InfluxRecords
from streamhmm.formats.records import Record
from streamhmm.service.config import Route
from streamhmm.service.pipeline import Pipeline
from streamhmm.transports.sink import Sink
from tests.brokers import wait_until
from tests.receivers import InfluxDb

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
NANOSECONDS = 1_772_625_600 * 10**9


@pytest.fixture
def database(influxdb):
    influxdb.query(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
    return name


@pytest.fixture
def stored(influxdb, database, opened):
    """Writes records, and returns the points of their type, and the dead letters."""
    sink = opened(f"influx://127.0.0.1:{influxdb.port}/{database}")

    def write(records):
        sink.write(records)
        wait_until(lambda: not len(sink.outbox))
        return influxdb.query(f"SELECT * FROM streamhmm_{records[0].type}", database), sink.refused

    return write


def smoothed(index, key="pump1", state="idle", time=NOON):
    return Record("smoothed", key, index, time, state, {state: 1.0, "on": 1e-300}, math.inf, False)


def test_a_run_writes_the_values_of_its_json(influxdb, database, pump, pump_file, tmp_path):
    values = pump.sample(300, rng=0)[1].ravel()
    rows = [f"{NOON + timedelta(seconds=n // 2)},p {n % 2},{x}\n" for n, x in enumerate(values)]
    (log := tmp_path / "log.csv").write_text("time,key,amps\n" + "".join(rows))
    to = ["--to", f"influx://127.0.0.1:{influxdb.port}/{database}", "--to", f"{tmp_path}/o.jsonl"]
    assert main(["run", str(log), "--model", str(pump_file), *to]) == 0
    expected = []
    for line in map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()):
        shares = line["probabilities"]
        point = {name: line[name] for name in ("key", "index", "state", "surprise", "alarm")}
        point |= {"time": NANOSECONDS + line["index"] * 10**9, "confidence": shares[line["state"]]}
        expected.append(point | {f"p_{name}": share for name, share in shares.items()})
    found = influxdb.query("SELECT * FROM streamhmm_smoothed", database)
    assert len(found) == 300
    assert sorted(found, key=str) == sorted(
        ({k: x[k] for k in found[0]} for x in expected), key=str
    )


def test_a_cycle_keeps_its_figures_and_leaves_out_the_unknown(stored):
    job = {"running": False, "start": NOON - timedelta(hours=1), "end": NOON, "seconds": 3600.0}
    totals = {"power, L1": 610.0, "volts": math.nan}
    points, _ = stored([Record("cycle", "washer", 9, NOON, route="r", integrals=totals, **job)])
    milliseconds = NANOSECONDS // 10**6
    assert points == [
        {"time": NANOSECONDS, "key": "washer", "route": "r", "index": 9, "running": False}
        | {"start": milliseconds - 3_600_000, "end": milliseconds, "seconds": 3600}
        | {"integral_power, L1": 610}
    ]


def test_names_stay_text(stored):
    names = ["a b,c=d", 'say "hi"', '"', "kjøkken", "#1", "C:\\plant\\a", "x f=1 1", "it's"]
    points, refused = stored([smoothed(n, name, name) for n, name in enumerate(names)])
    assert not refused
    found = [(x["key"], x["state"], x[f"p_{x['key']}"]) for x in sorted(points, key=_index)]
    assert found == [(name, name, 1) for name in names]


def test_any_name_makes_exactly_one_point(stored):
    rng = random.Random(0)
    names = {"".join(rng.choices('a \\\\,="\n\r\0\t#é', k=rng.randint(1, 5))) for _ in range(400)}
    points, refused = stored([smoothed(n, name, name) for n, name in enumerate(sorted(names))])
    assert not refused
    assert sorted(map(_index, points)) == list(range(len(names)))
    assert len({point["key"] for point in points}) == len(names)
    assert {len(point) for point in points} == {8}


@pytest.mark.parametrize("time", [NOON, None])
def test_records_with_one_time_or_none_are_all_kept_in_order(stored, time):
    stored([smoothed(n, time=time) for n in range(5)])
    points, _ = stored([smoothed(n, time=time) for n in range(5, 10)])
    assert list(map(_index, points)) == list(range(10))


def test_a_refused_point_is_a_dead_letter_with_the_reason_and_the_rest_arrive(stored):
    times = [NOON.replace(year=2999 if n == 13 else 2026, minute=n) for n in range(40)]
    points, [letter] = stored([smoothed(n, time=time) for n, time in enumerate(times)])
    assert list(map(_index, points)) == [n for n in range(40) if n != 13]
    assert b"index=13i" in letter.payload
    assert "HTTP 400" in letter.reason
    assert "unable to parse" in letter.reason


def test_a_missing_database_stops_the_start(influxdb, opened):
    with pytest.raises(ValueError, match=r"HTTP 404 .*database not found"):
        opened(f"influx://127.0.0.1:{influxdb.port}/absent").outbox.put(_waiting())


def test_records_wait_for_a_database_that_is_dropped_later(influxdb, database, stored, opened):
    sink = opened(f"influx://127.0.0.1:{influxdb.port}/{database}/autogen")
    sink.write([smoothed(0)])
    wait_until(lambda: not len(sink.outbox))
    influxdb.query(f"DROP DATABASE {database}")
    sink.write([smoothed(1)])
    wait_until(lambda: not sink.connected)
    influxdb.query(f"CREATE DATABASE {database}")
    wait_until(lambda: not len(sink.outbox))
    assert list(map(_index, influxdb.query("SELECT * FROM streamhmm_smoothed", database))) == [1]


@pytest.mark.slow
def test_a_login_is_sent_and_a_wrong_one_stops_the_start(tmp_path, opened, monkeypatch):
    server, login = InfluxDb(tmp_path), {"u": "me", "p": "s3/cret"}
    try:
        server.start("auth-enabled = true")
        server.query("CREATE USER me WITH PASSWORD 's3/cret' WITH ALL PRIVILEGES")
        server.query("CREATE DATABASE plant", **login)
        monkeypatch.setenv("WORD", "s3/cret")
        sink = opened(f"influx://me@127.0.0.1:{server.port}/plant?password_env=WORD")
        sink.write([smoothed(0)])
        wait_until(lambda: server.query("SELECT * FROM streamhmm_smoothed", "plant", **login))
        with pytest.raises(ValueError, match="HTTP 401"):
            opened(f"influx://me:wrong@127.0.0.1:{server.port}/plant").outbox.put(_waiting())
    finally:
        server.stop()


def test_with_an_org_the_request_is_version_2s(hook, opened, monkeypatch):
    monkeypatch.setenv("INFLUX", "t0ken==")
    hook.rule = lambda body: 422 if body else 400
    sink = opened(f"influx://{hook.authority}/my%20plant?org=a%26b&token_env=INFLUX")
    sink.write([smoothed(0)])
    wait_until(lambda: not len(sink.outbox))
    assert hook.requests[-1].path == "/api/v2/write?org=a%26b&bucket=my+plant"
    assert hook.requests[-1].headers["Authorization"] == "Token t0ken=="
    assert sink.refused[0].reason.endswith("Token ***)")


def test_columns_give_the_same_bytes_as_single_records(pump):
    class Both(Sink):
        types = frozenset(["filtered", "smoothed", "change", "alarm", "episode"])

        def write(self, records):
            pairs.append((by_columns.encode(records), by_records.encode(list(records))))

    pairs, by_columns, by_records = [], InfluxRecords(), InfluxRecords()
    values = [*pump.sample(600, rng=0)[1].ravel().tolist(), *[1e9] * 60]
    payloads = [{"key": f"p ={n % 3}\\", "amps": x} for n, x in enumerate(values)]
    pipeline = Pipeline({"a": Route("-", pump, lag=2)}, [Both()])
    pipeline.process([Messages(payloads, "here", 1.7e9, route="a")])
    assert pairs[0][0].count(b"\n") > 1200
    assert b"streamhmm_alarm" in pairs[0][0]
    assert all(one == other for one, other in pairs)


def _index(point):
    return point["index"]


def _waiting():
    """More than an outbox holds, so that `put` waits for a failure that a busy machine delays."""
    return [("", bytes(65 << 20))]
