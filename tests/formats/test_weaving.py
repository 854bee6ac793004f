"""Lines that are woven from columns are the bytes that objects give."""

import csv

import msgspec
import numpy as np
import pytest

from streamhmm.engine.recorder.records import Legend, Records
from streamhmm.formats import weaving
from streamhmm.formats.csv_records import CsvRecords, columns_for
from streamhmm.formats.records import Record, json_lines
from streamhmm.kernels.records import table as at

KEYS = ["pump", 'a"b,c\n\0+', "é" * 100, "x" * 30, "x" * 31, "=1+1"]
STATES = ("off", 'o"n,\0', "-3")
FLOATS = [0.0, -0.0, 1.0, 1e-5, 9e-6, 5e-324, 1e15, 1e16, 1.5e300, -2.5, np.inf, np.nan]
TIMES = [np.nan, 0.0, -0.25, 1.7e9 + 0.9999996, 1.7e9 + 0.001, -62_135_510_400, 2.5e11]


def random_records(size, times=TIMES, route=None):
    rng = np.random.default_rng(size)
    table = rng.random((size, at.PROBABILITIES + len(STATES))) ** 20
    table[:, at.TYPE] = rng.integers(at.FILTERED, at.CHANGE + 1, size)
    table[:, at.SENSOR] = rng.integers(len(KEYS), size=size)
    table[:, at.INDEX] = rng.integers(2**53, size=size) >> rng.integers(53, size=size)
    table[:, at.TIME] = rng.choice(times, size) + rng.random(size) * rng.integers(2, size=size)
    table[:, at.SURPRISE] = rng.choice(FLOATS, size)
    table[:, at.ALARM] = rng.integers(2, size=size)
    table[:, at.STATE] = rng.integers(len(STATES), size=size)
    table[:, at.PREVIOUS] = np.where(table[:, at.TYPE] == at.CHANGE, rng.integers(-1, 4, size), -1)
    names = Legend(np.array(KEYS, object), STATES, (*STATES, "former", None), ("amps",), route)
    places = sorted([0, 0, size, size, *range(0, size, 64), *rng.integers(size, size=5).tolist()])
    rare = [Record("notice", "pump", n, None, message="a, b") for n in range(len(places))]
    return Records(table, names, rare, places)


@pytest.mark.parametrize("size", [1, 63, 64, 65, 700])
@pytest.mark.parametrize("times", [TIMES, [np.nan], [1.7e9], [253_402_214_399]])
def test_woven_json_is_that_of_the_objects(size, times, monkeypatch):
    monkeypatch.setattr(weaving, "SLICE", 7 * 128)
    records = random_records(size, times, route="a\0route")
    one_by_one = b"".join(msgspec.json.encode(records[n]) + b"\n" for n in range(len(records)))
    assert json_lines(records) == json_lines(list(records)) == one_by_one


@pytest.mark.parametrize("times", [TIMES, [np.nan]])
@pytest.mark.parametrize("states", [STATES, (), ("other", *STATES[:0:-1])])
def test_woven_csv_is_that_of_the_objects(times, states):
    records, table = (
        random_records(300, times, "=a"),
        CsvRecords(columns_for({"notice"}, states, True)),
    )
    assert table.encode(records) == table.encode(list(records))
    rows = list(csv.DictReader((table.header + table.encode(records)).decode().splitlines()))
    assert [(int(row["index"]), float(row["confidence"] or 0)) for row in rows] == [
        (record.index, record.probabilities.get(record.state, 0)) for record in records
    ]


@pytest.mark.interpreted
def test_weaving_stays_within_its_buffers():
    records = random_records(70)
    assert json_lines(records) == json_lines(list(records))
