"""Many rows at once give what each gives when it is read with care."""

import csv
import json
import math
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from streamhmm.formats.tables import Batch, Table, cells, delimited, json_lines, spool, text
from streamhmm.formats.tables.cells import CellColumn, cut_plain
from streamhmm.formats.tables.clock import TimeReader

START = datetime(2025, 10, 25, 23, 50, tzinfo=UTC)
ROWS = 600


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(text, "_FIRST_BYTES", 4000)
    monkeypatch.setattr(text, "_LATER_BYTES", 4000)
    for module in (cells, json_lines):
        monkeypatch.setattr(module, "MANY_CELLS", 8)


def test_plain_decimals_are_the_floats_that_python_reads():
    rng = random.Random(0)
    texts = [repr(rng.gauss(0, 10 ** rng.randint(-2, 12))) for _ in range(20_000)]
    texts += [f"{rng.uniform(-1e3, 1e3):.{rng.randint(0, 15)}f}" for _ in range(20_000)]
    for _ in range(20_000):  # as near to halfway between two floats as the digits allow
        low = rng.uniform(1, 2) * 2 ** rng.randint(0, 56)
        texts.append(str((Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2)[:19])
    texts += [
        "-0.0",
        "9" * 30,
        "1e-7",
        "0." + "0" * 21 + "1",
        "9007199254740993",
        "1700000000123456789",
    ]
    values, forms = CellColumn.of(texts).decimals
    plain = forms > 0
    assert plain[:40_000].mean() > 0.99
    assert plain[-6:].all()
    assert values[plain].tobytes() == np.array(list(map(float, texts)))[plain].tobytes()


@pytest.mark.parametrize(
    "odd", ["1.2.3", "1,2.3", "1,2,3", "1 2", "1]1", "1e999", "0x1", "1_0", "1:1"]
)
def test_nothing_else_passes_for_a_plain_decimal(odd):
    texts = ["", "-", ".", "+1", "1.", "-0", "007", "1 ", "--1", "9" * 40, odd]
    values, forms = CellColumn.of([each for text in texts for each in (text, "7")]).decimals
    assert np.isnan(values[::2]).all()
    assert not forms[::2].any()
    assert set(values[1::2]) == {7}


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_lines_are_cut_as_the_csv_module_cuts_them(separator):
    rng, outcomes = random.Random(1), set()
    for _ in range(3000):
        line = "".join(rng.choices(["a", "é" * 20, " ", '"', separator], [3, 1, 1, 1, 2], k=7))
        plain = separator.join("123") + "\n"
        cut = cut_plain((plain * 12 + line + "\n").encode(), separator, 3, 2)
        outcomes.add(cut is None)
        if cut and line.strip(" "):
            options = {"delimiter": separator, "skipinitialspace": True, "strict": True}
            [row] = csv.reader([line.strip(" ")], **options)
            assert [column.texts()[-1] for column in cut[1]] == [*row, ""][:3]
            assert not any(row[3:])
    assert outcomes == {True, False}


def table(time="%Y-%m-%dT%H:%M:%S", separator=",", number=str, key=None, odd=(), step=13.0):
    rng = random.Random(2)
    lines = [separator.join(["key"] * bool(key) + ["time", "a", "b"])]
    for n in range(ROWS):
        moment = START + timedelta(seconds=step * n)
        written = time(moment) if callable(time) else moment.strftime(time)
        numbers = number(round(rng.gauss(0, 900), rng.randint(0, 4))), number(rng.random())
        lines.append(separator.join([*([key(n)] if key else []), written, *numbers]))
    for place, line in enumerate(odd):
        lines.insert(100 + 90 * place, line)
    return "\n".join(lines) + "\n"


def objects(change=lambda n, row: row):
    rows = ({"time": 1.7e9 + n, "key": n % 3, "e": {"a": n % 7 / 3}, "b": 1.5} for n in range(ROWS))
    return "".join(json.dumps(change(n, row)) + "\n" for n, row in enumerate(rows))


def oslo(moment):
    return moment.astimezone(ZoneInfo("Europe/Oslo"))


NOW = "2025-10-26T00:00:00"
TABLES = {
    "iso": table(),
    "fractions": table("%Y-%m-%d %H:%M:%S.%f123Z", step=1.000_37),
    "offsets": table(lambda moment: oslo(moment).isoformat()),
    "a repeated hour": table(lambda moment: f"{oslo(moment):%Y-%m-%d %H:%M:%S}"),
    "twelve hours": table("%m/%d/%Y %I:%M %p", step=60),
    "times of day": table("%H:%M:%S"),
    "date and time apart": table("%d.%m.%Y;%H:%M:%S", ";").replace("time", "date;time"),
    "decimal commas": table("%d.%m.%Y %H:%M:%S", ";", lambda x: str(x).replace(".", ",")),
    "thousands": table(number=lambda x: f'"{x:,}"'),
    "exponents": table(number="{:.18e}".format),
    "spaces": table(separator="   "),
    "crlf": table().replace("\n", "\r\n"),
    **{
        f"epoch in 1/{unit}": table(lambda moment, unit=unit: str(int(moment.timestamp()) * unit))
        for unit in (1, 10**3, 10**9)
    },
    "keys": table(key=lambda n: ["a", '"b, c"', "a ", "Küche", ""][n % 5]),
    "odd cells": table(odd=[f"{NOW},NA,", f"{NOW},oops,1", "soon,1,2", ",1,2", f"{NOW}:00,1,2"]),
    "odd rows": table(odd=["time,a,b", ",,", "# 1,2,3", "1,2", f'{NOW},"1,2']),
    "odd rows after keys": table(key="k{}".format, odd=["key,time,a,b", ",,,", f"#k,{NOW},1,2"]),
    "footer": table() + "Total,1,2\n",
    "json": objects(),
    "odd json": objects(
        lambda n, row: {
            100: row | {"b": None},
            101: {"b": "NA", "e": {}},
            200: row | {"b": ""},
            300: row | {"b": [1]},
            400: row | {"b": {"c": 1}},
            500: row | {"key": 'a"b'},
        }.get(n, row)
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_the_same_in_bulk_as_with_care(read, monkeypatch, name):
    options = {"timezone": ZoneInfo("Europe/Oslo")} if name == "a repeated hour" else {}
    fast_table, fast = read(TABLES[name], **options)
    for module in (cells, json_lines):
        monkeypatch.setattr(module, "MANY_CELLS", 10**9)
    careful_table, careful = read(TABLES[name], **options)
    assert len(fast) >= ROWS - 1
    assert (fast_table.describe(), fast.bad) == (careful_table.describe(), careful.bad)
    for column in ("lines", "keys", "times", "values"):
        np.testing.assert_array_equal(getattr(fast, column), getattr(careful, column))


@pytest.mark.parametrize("name", ["iso", "fractions", "offsets", "crlf"])
def test_a_plain_table_agrees_with_pandas_and_needs_little_care(read, monkeypatch, tmp_path, name):
    reads, read_one = [], TimeReader.read
    monkeypatch.setattr(TimeReader, "read", lambda *given: reads.append(1) or read_one(*given))
    _, readings = read(TABLES[name])
    frame = pd.read_csv(tmp_path / "pump.csv", dtype=str)
    assert readings.values.tolist() == frame[["a", "b"]].map(float).to_numpy().tolist()
    moments = pd.to_datetime(frame["time"], utc=True).dt.floor("us")
    assert readings.times.tolist() == [moment.to_pydatetime().timestamp() for moment in moments]
    assert len(reads) < ROWS / 10


def test_a_file_is_parsed_once(tmp_path, monkeypatch):
    cut = []
    monkeypatch.setattr(delimited, "cut_plain", lambda *a: cut.append(a[0]) or cut_plain(*a))
    (path := tmp_path / "a.csv").write_text(TABLES["iso"])
    opened = Table(path)
    assert [len(Batch.join(list(opened))) for _ in range(2)] == [ROWS, ROWS]
    assert b"".join(cut).count(b"\n") == ROWS


def test_a_file_too_large_to_set_aside_is_read_again(read, monkeypatch):
    expected = read(TABLES["keys"])[1]
    monkeypatch.setattr(spool, "_MOST_BYTES", 5000)
    np.testing.assert_array_equal(read(TABLES["keys"])[1].values, expected.values)


def test_a_late_row_changes_how_the_early_ones_are_read(read):
    _, readings = read("a;b\n" + "1.234;7\n2.345;3\n5.678;9\n" * ROWS + "1,5;2\n")
    assert readings.values[[0, -1], 0].tolist() == [1234, 1.5]


def test_usual_files_need_no_detector(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLES["decimal commas"].replace("b", "°C"))
    code = "import sys; from streamhmm.formats.tables import Table; Table(sys.argv[1]); "
    code += "print({'clevercsv', 'charset_normalizer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, path]).strip() == b"set()"
