"""What the tasks do, with no JVM: rows to parcels, and parcels to records."""

import dataclasses
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from streamhmm import HMM, Categorical, Fleet, Gaussian, OnlineEM, Poisson, Product, Stays
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.rule import RecorderSettings
from streamhmm.engine.settings import FleetSettings
from streamhmm.formats.records import RECORD_TYPES, json_lines
from streamhmm.formats.tables import TableOptions
from streamhmm.formats.tables.expected import Expected
from streamhmm.service.tracking import new_tracker
from streamhmm.spark import parcels, shelf, workbench
from streamhmm.spark.bucket import Bucket
from streamhmm.spark.job import Job
from tests.motors import motor, vibration

CHAIN = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
MODEL = HMM(*CHAIN, Gaussian([[0, 0], [3, 1]], np.ones((2, 2))), channels=["a", "b"], interval=1)
TYPES = frozenset(RECORD_TYPES) - {"stale"}


def job_of(model=MODEL, lag=0, learn=None, expire=None, emit=("smoothed",), sensitivity=1.0):
    settings = FleetSettings(lag, learn, sensitivity, None, None)
    return Job(model.to_bytes(), settings, RecorderSettings(frozenset(emit)), 1, expire)


def packed(job, *columns):
    """The readings of the one bucket, and the rejected rows."""
    batch = pa.record_batch([pa.array(column) for column in columns], [*"012345"][: len(columns)])
    (out,) = parcels.pack(job, Expected.of(job.model, TableOptions()), 0, [batch])
    by_bucket = dict(zip(out["bucket"].to_pylist(), out["parcel"].to_pylist(), strict=True))
    readings = by_bucket.get(0) and parcels.unpack([by_bucket[0]])
    return readings, parcels.unpack_rejected([by_bucket[parcels.OFFICE]])


def readings_of(job, keys, times, X):
    return packed(job, [key.encode() for key in keys], times, *np.transpose(X))[0]


def listed(batches):
    return [record for records in batches for record in records]


def by_sensor(batches):
    return sorted(listed(batches), key=lambda record: record.key)


@pytest.mark.parametrize("stays", [None, Stays([12, 8], [4, 3])], ids=["plain", "stays"])
@pytest.mark.parametrize(("lag", "learn"), [(0, None), (1, None), (25, OnlineEM(every=16))])
def test_every_record_is_the_services_however_the_rows_are_cut(lag, learn, stays, monkeypatch):
    model = MODEL.replace(stays=stays)
    monkeypatch.setattr(workbench, "SENSORS", 3)
    rng, job = np.random.default_rng(lag), job_of(model, lag=lag, learn=learn, emit=TYPES)
    keys = rng.choice([*"abcd"], 3000, p=[0.6, 0.3, 0.098, 0.002]).tolist()
    times, X = 1.8e9 + np.arange(3000.0) * 0.7, MODEL.sample(3000, rng=0)[1]
    X[500:600, 0] += 30
    X[1800:1900, 1] -= 30
    X[rng.random(X.shape) < 0.05] = np.nan

    tracker, names = new_tracker(model, lag=lag, learn=learn), [*"abcd"]
    wanted = tracker.update(Readings(names, np.searchsorted(names, keys), X, times), TYPES)
    wanted = by_sensor(wanted + tracker.finish(names, TYPES))
    assert {record.type for record in wanted} >= {"smoothed", "filtered", "change", "alarm"}
    assert {"notice"} < {record.type for record in wanted if record.kind and record.message}

    saved, found = None, []
    for rows in np.split(np.arange(3000), np.unique(rng.integers(1, 3000, 90))):
        rng.shuffle(rows)
        bucket = Bucket(job, saved)
        found += bucket.update(readings_of(job, np.array(keys)[rows], times[rows], X[rows]))
        saved = bucket.save()
    assert json_lines(by_sensor(found + Bucket(job, saved).finish())) == json_lines(wanted)


def test_a_new_sensitivity_leaves_the_past_as_it_was():
    learn, times = OnlineEM(every=256), np.arange(400.0)
    X = MODEL.sample(400, rng=0)[1] + 4 * (times > 50)[:, None]
    settings = {"learn": learn, "emit": ["filtered"]}
    before, after = (job_of(sensitivity=each, **settings) for each in (4.0, 0.01))
    bucket = Bucket(before)
    assert listed(bucket.update(readings_of(before, "a" * 200, times[:200], X[:200])))[-1].alarm
    found = Bucket(after, bucket.save()).update(readings_of(after, "a" * 200, times[200:], X[200:]))

    first, second = before.new_fleet(), after.new_fleet()
    first.update_many("a", X[:200], times[:200])
    second.restore_sensor("a", first.snapshot_of("a"))
    wanted = second.update_many("a", X[200:], times[200:])
    assert [record.surprise for record in listed(found)] == wanted.surprise.tolist()


def test_an_expiring_learner_leaves_its_neighbours_as_they_were():
    job = job_of(lag=2, learn=OnlineEM(every=16), expire=60)
    times, X, saved, found = np.arange(40.0), MODEL.sample(40, rng=0)[1], None, []
    for step, keys in enumerate(["abc", "bc", "bc", "bc", "bc", "bc", "bc", "bc"]):
        rows = np.tile(np.arange(5 * step, 5 * step + 5), len(keys))
        bucket = Bucket(job, saved, now=30 * step)
        found += bucket.update(readings_of(job, np.repeat([*keys], 5), times[rows], X[rows]))
        found, saved = found + bucket.expire(), bucket.save()
    found = by_sensor(found + Bucket(job, saved).finish())
    for key, size in {"a": 5, "b": 40, "c": 40}.items():
        fleet = job.new_fleet()
        smoothed = [
            *fleet.update_many(key, X[:size], times[:size]).smoothed[2:],
            *fleet.pending(key),
        ]
        assert [r.probabilities["0"] for r in found if r.key == key] == [row[0] for row in smoothed]


def test_a_row_with_an_equal_time_or_none_stays_behind_the_one_before_it():
    job, X = job_of(), MODEL.sample(5, rng=0)[1]
    times = np.array([np.nan, 9, np.nan, 5, 5])
    records = listed(Bucket(job).update(readings_of(job, "aaaaa", times, X)))
    order = [0, 3, 4, 1, 2]
    wanted = Fleet(MODEL).update_many("a", X[order], times[order])
    assert [record.surprise for record in records] == wanted.surprise.tolist()


def test_an_unusable_row_costs_only_itself(caplog):
    emission = Product([Poisson([1, 5]), Categorical([[0.9, 0.1], [0.2, 0.8]], ["shut", "open"])])
    job = job_of(HMM(*CHAIN, emission, channels=["count", "door"]), emit=["rejected"])
    rows = {
        "the key is null": (None, b"1", b"1", b"open"),
        "not valid Unicode": (b"\xff", b"1", b"1", b"open"),
        "over 1,024 characters": (b"k" * 1025, b"1", b"1", b"open"),
        "'noon' is not a time": (b"a", b"noon", b"1", b"open"),
        "'many' in channel 'count' is not a number": (b"a", b"1", b"many", b"open"),
        "not a count": (b"a", b"1", b"-1", b"open"),
        "'ajar' in channel 'door'": (b"a", b"1", b"1", b"ajar"),
    }
    good = [(b"a", b"1970-01-01T00:00:07Z", b"ON", b"shut"), (b"b", None, b"n/a", None)]
    readings, rejected = packed(job, *zip(good[0], *rows.values(), good[1], strict=True))
    assert len(rejected) == len(rows)
    for cause in rows:
        assert sum(cause in reason for *_, reason in rejected) == 1
        assert cause in caplog.text
    assert readings.keys == ["a", "b"]
    np.testing.assert_array_equal(readings.times, [7, np.nan])
    np.testing.assert_array_equal(readings.values, [[1, 0], [np.nan] * 2])


@pytest.mark.parametrize(
    "times",
    [
        pa.array([86_400 * 10**6, None, 2**63 - 1, -(10**18)], pa.timestamp("us", "UTC")),
        pa.array([1, None, 2**31 - 1, -(10**6)], pa.date32()),
        [86_400.0, None, 1e300, -np.inf],
        [b"1970-01-02", b"", b" ", b"n/a"],
    ],
)
def test_a_time_that_is_blank_or_in_no_calendar_costs_no_reading(times):
    readings, _ = packed(job_of(), [b"a"] * 4, times, *np.zeros((2, 4)))
    np.testing.assert_array_equal(readings.times, [86_400, np.nan, np.nan, np.nan])


def test_rows_that_are_all_unusable_give_no_parcel():
    readings, rejected = packed(job_of(emit=["rejected"]), [b"a"], [b"noon"], [1.0], [1.0])
    assert (readings, len(rejected)) == (None, 1)


def test_a_keys_bucket_is_the_one_that_checkpoints_have_it_in():
    job = dataclasses.replace(job_of(), buckets=1000)
    batch = pa.record_batch([[b"123456789"], [0.0], [0.0], [0.0]], [*"0123"])
    (out,) = parcels.pack(job, Expected.of(MODEL, TableOptions()), 0, [batch])
    assert out["bucket"].to_pylist() == [parcels.OFFICE, 0xCBF43926 % 1000]  # CRC-32's check value


def micro_batches(job, keys_by_time):
    saved, records = None, {}
    for now, keys in keys_by_time.items():
        bucket = Bucket(job, saved, now)
        readings = readings_of(job, keys, np.full(len(keys), now), np.zeros((len(keys), 2)))
        found = listed(bucket.update(readings) + bucket.expire())
        records[now] = [(record.key, record.index) for record in found]
        saved = bucket.save()
    return records


def test_an_idle_sensor_gets_its_last_records_and_starts_afresh():
    records = micro_batches(
        job_of(lag=2, expire=60), {0: "abbb", 30: "a", 60: "a", 70: "a", 80: "bbb"}
    )
    assert records == {
        0: [("b", 0)],
        30: [],
        60: [("a", 0)],
        70: [("a", 1), ("b", 1), ("b", 2)],
        80: [("b", 0)],
    }


def test_an_outage_of_the_query_expires_no_sensor():
    records = micro_batches(job_of(expire=60), {0: "ab", 86_400: "a", 86_401: "b"})
    assert records[86_401] == [("b", 1)]


def test_a_bucket_with_no_rows_is_seldom_saved_and_still_expires_on_time():
    job = job_of(lag=2, expire=80)
    bucket = Bucket(job)
    bucket.update(readings_of(job, "a", [0.0], [[0.0, 0.0]]))
    saved, saves, ends = bucket.save(), [], []
    for now in range(1, 90):
        bucket = Bucket(job, saved, now)
        ends += [now] * len(listed(bucket.expire()))
        if bucket.needs_saving:
            saved = bucket.save()
            saves.append(now)
    assert ends == [81]
    assert saves == [*range(10, 81, 10), 81]


def test_only_the_shelves_with_readings_are_opened(monkeypatch):
    job, opened, open_shelf = job_of(), [], shelf.Shelf.open
    bucket = Bucket(job)
    bucket.update(readings_of(job, map(str, range(500)), np.zeros(500), np.zeros((500, 2))))
    monkeypatch.setattr(shelf.Shelf, "open", lambda it: opened.append(it.keys) or open_shelf(it))
    Bucket(job, bucket.save()).update(readings_of(job, ["7"], [1.0], [[0.0, 0.0]]))
    assert [("7" in keys, len(keys)) for keys in opened] == [(True, shelf.SENSORS)]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_bucket_goes_on(version):
    """It holds the first 40 of these readings."""
    times = np.arange(60.0)
    job = job_of(lag=3, learn=OnlineEM(every=16), emit=["smoothed", "change", "alarm"])
    X = np.column_stack([1.5 + 2 * np.sin(times / 4), np.cos(times)])
    upgraded = Bucket(
        job, (Path(__file__).parents[1] / f"stored/spark-{version}.bucket").read_bytes()
    )
    found = Bucket(job, upgraded.save()).update(readings_of(job, "a" * 20, times[40:], X[40:]))
    wanted = listed(Bucket(job).update(readings_of(job, "a" * 60, times, X)))
    found, wanted = listed(found), [record for record in wanted if record.index >= 37]
    assert [r.index for r in found if r.type == "smoothed"] == list(range(37, 57))
    for new, old in zip(found, wanted, strict=True):
        assert (new.type, new.time, new.previous) == (old.type, old.time, old.previous)
        assert (new.surprise, new.confidence) == pytest.approx(
            (old.surprise, old.confidence), abs=1e-9
        )


def test_a_window_gives_a_row_for_each_reading_however_they_are_cut():
    model, X, learn = motor(30, 180), vibration(30, 180, 70, each=500), OnlineEM(every=16)
    job, times = job_of(model, lag=100, learn=learn), 1.8e9 + np.arange(1500) / 1000
    saved, found = None, []
    for rows in np.split(np.arange(1500), [5, 6, 300, 777, 1400]):
        bucket = Bucket(job, saved)
        found += listed(bucket.update(readings_of(job, "a" * len(rows), times[rows], X[rows])))
        saved = bucket.save()
    wanted = job.new_fleet().update_many("a", X, times).smoothed[100:]
    assert [list(record.probabilities.values()) for record in found] == wanted.tolist()
