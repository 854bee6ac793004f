"""However a table was saved, it gives the clean table's readings, or an error that says why."""

import gzip
import json
import random
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from streamhmm import HMM, Gaussian
from streamhmm.formats.tables import Table

MOMENTS = [datetime(2026, 3, 14, 11, 57, tzinfo=UTC) + timedelta(minutes=n) for n in range(6)]
VALUES = [[1.5, 1200.25], [-0.25, 980.0], [7.0, 1010.5], [2.125, 12345.0], [0.0, 3.5], [4.5, 1.0]]
NAMES = ("Küche °C", "watts")


def text(separator=",", time="%Y-%m-%d %H:%M:%S", number=str, header=("time", *NAMES), under=""):
    rows = [[t.strftime(time), *map(number, row)] for t, row in zip(MOMENTS, VALUES, strict=True)]
    lines = [separator.join(row) + "\n" for row in [header, *rows]]
    return "".join([lines[0], under, *lines[1:]])


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def json_lines():
    return "".join(
        json.dumps({"time": t.timestamp() * 1000, **dict(zip(NAMES, row, strict=True))}) + "\n"
        for t, row in zip(MOMENTS, VALUES, strict=True)
    )


CLEAN = text()
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
FRAME = pd.DataFrame(VALUES, columns=NAMES).assign(time=MOMENTS)
FORMS = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    **{f"separator {mark!r}": text(mark) for mark in (";", "\t", "|", ", ")},
    "spaces": text("   ", "%Y-%m-%dT%H:%M:%S", header=("time", '"Küche °C"', "watts")),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "decimal commas": text(";", number=german),
    "quoted decimal commas": text(number=lambda n: f'"{german(n)}"'),
    "thousands commas": text(number=lambda n: f'"{n:,}"'),
    "thousands spaces": text(";", number=lambda n: german(n).replace(".", "\N{NO-BREAK SPACE}")),
    "units in cells": text(number=lambda n: f"{n} kW"),
    "title": "Pump 7, hall B\n\n" + CLEAN,
    "details": "sep=,\nSerial,1046,rev 2\nExported,2026-03-15 08:00,by Ann\n" + CLEAN,
    "dated title": "2026-03-15 08:00,export,v2\n" + CLEAN,
    "group names": ",Climate,Power\n" + CLEAN,
    "units row": text(under="UTC,°C,W\n"),
    "no units": text(under=",-,-\n"),
    "commented header": "# written by numpy\n# " + CLEAN,
    "empty rows": HEADER + "\n,,\n  \n".join(ROWS) + ",,\n",
    "footer": CLEAN + "\nTotal,14.875,15540.25\nEnd of report\n",
    "two files joined": "".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "newest first": HEADER + "".join(ROWS[::-1]),
    "shuffled": HEADER + "".join(random.Random(0).sample(ROWS, len(ROWS))),
    "row numbers without a name": HEADER + "".join(f'"{n}",{row}' for n, row in enumerate(ROWS)),
    "row counter": "n," + HEADER + "".join(f"{n + 40},{row}" for n, row in enumerate(ROWS)),
    "notes": HEADER[:-1] + ",note\n" + "".join(row[:-1] + ',"ok,\nI think"\n' for row in ROWS),
    "date and time apart": text(time="%d/%m/%Y,%H:%M", header=("Date", "Time", *NAMES)),
    **{
        time: text(";", time)
        for time in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M:%S %p",
            "%d.%m.%Y, %H:%M:%S,000",
            "%Y/%m/%d %H:%M:%S UTC",
            "%d-%b-%Y %H:%M:%S",
            "%B %d, %Y at %I:%M %p",
            "%a %b %d %H:%M:%S %Y",
            "%a, %d %b %Y %H:%M:%S +0000",
            "%Y%m%d%H%M%S",
        )
    },
    "epoch nanoseconds": FRAME.assign(time=[int(t.timestamp()) * 10**9 for t in MOMENTS]).to_csv(),
    "spreadsheet days": FRAME.assign(
        time=[round(t.timestamp() / 86400 + 25569, 8) for t in MOMENTS]
    ).to_csv(),
    "json lines": json_lines(),
    "json array": FRAME.to_json(orient="records", date_format="iso"),
    "parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_readings(read, form):
    table, readings = read(FORMS[form])
    assert table.channels == NAMES
    assert readings.values.tolist() == VALUES
    assert readings.times.tolist() == [moment.timestamp() for moment in MOMENTS]
    assert set(readings.keys) == {"pump"}
    assert not readings.bad


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("time,watts\n", "no rows of readings"),
        ("time,a\n01/02/2026 10:00,1\n01/03/2026 10:00,2\n", "--date-order dmy .2026-02-01. or"),
        ('a,b\n"1,234",2\n"5,678",3\n', "'5,678' could be 5.678 or 5678: .*--decimal"),
        (text(number=lambda n: str(n).replace(".", ",")), "line 1 names 3 columns, but .* 5"),
        (CLEAN + "time,watts,Küche °C\n" + ROWS[0], "line 8 starts a table with other columns"),
        ("time,a\nweek 11 of 2026,1\n", "'time' holds no times .*--time none"),
        (b"PK\3\4 a workbook", "an archive, or a locked or damaged workbook"),
        (gzip.compress(CLEAN.encode())[:-20], "ended before"),
        (FRAME.to_parquet()[:-20], "Parquet"),
        (HMM([1], [[1]], Gaussian([0], [1])).to_bytes(), "a model file, and no table: .*--model"),
    ],
    ids=range(11),
)
def test_a_table_that_cannot_be_read_says_why(read, content, cause):
    with pytest.raises(ValueError, match=f"pump.csv: .*{cause}"):
        read(content)


def test_parquet_without_its_extra_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match=r"streamhmm\[parquet\]"):
        read(FORMS["parquet"])


def test_flags_settle_what_is_ambiguous(read):
    _, readings = read("time;a\n01/02/1970;1,234\n", date_order="mdy", decimal=",")
    assert (readings.times[0], readings.values[0, 0]) == (86400, 1.234)


def test_the_last_row_can_settle_the_whole_column(read):
    rows = ["01/02/1970;1,500;x\n"] * 20_000 + ["13/02/1970;2,5;café\n"]
    _, readings = read("".join(["time;a;mode\n", *rows]).encode("cp1252"), labels="mode")
    assert (readings.times[0], readings.values[0, 0]) == (31 * 86400, 1.5)
    assert readings.labels[-1] == "café"


def test_one_column_may_have_decimal_commas(read):
    assert read("watts\n1,5\n2\n3,25\n")[1].values.tolist() == [[1.5], [2], [3.25]]


@pytest.mark.parametrize("content", ["nan\n1\n", "a\nnan\n1\n", "key,a\nx,\nx,1\n", 'a\n""\n1\n'])
def test_the_first_reading_may_be_missing(read, content):
    np.testing.assert_equal(read(content)[1].values, [[np.nan], [1]])


@pytest.mark.parametrize("content", ["a\noops\n1\n", "time,a\noops\n5,1\n"])
def test_a_word_under_the_header_is_a_bad_row(read, content):
    assert [row.line for row in read(content, channels=("a",))[1].bad] == [2]


def test_words_for_missing_and_for_switches(read):
    _, readings = read("a,b\n1,ON\n,off\nunavailable,True\nNaN,false\n#N/A,\n")
    nan = np.nan
    np.testing.assert_equal(readings.values, [[1, 1], [nan, 0], [nan, 1], [nan, 0], [nan, nan]])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("2026-03-14 11:58:30,oops,1", "column 'Küche °C': 'oops' is not a number"),
        ("2026-03-14 11:58:30,1_0,1", "'1_0' is not a number"),
        ("2026-03-14 11:58:30,1,2 kW", "'2 kW' is not a number"),
        ("2026-13-14 11:58:30,1,1", "column 'time': '2026-13-14 11:58:30' is not a time"),
        ("2026,1,1", "'2026' is not a time"),
        ("2026-03-14 11:58:30,1", "the row has 2 cells, not 3"),
        ("2026-03-14 11:58:30,1,2,3", "the row has 4 cells, not 3"),
        ('2026-03-14 11:58:30,"1,2', "the row has 2 cells"),
        ("9" * 2_000_000, "longer than"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("place", [0, 2, 6])
def test_a_bad_row_is_reported_with_its_line_and_spoils_no_other(read, row, reason, place):
    _, readings = read("".join([HEADER, *ROWS[:place], row + "\n", *ROWS[place:]]))
    assert readings.values.tolist() == VALUES
    [bad] = readings.bad
    assert bad.line == place + 2
    assert reason in bad.reason


def test_bad_json_lines_are_reported(read):
    lines = ['{"e": {"w": 1}}', '{"e": ', "[" * 100_000, '{"rssi": "low"}', '{"e": {"w": null}}']
    table, readings = read("\n".join(lines))
    assert table.channels == ("e.w",)
    np.testing.assert_equal(readings.values, [[1], [np.nan]])
    assert [row.line for row in readings.bad] == [2, 3, 4]


def test_damage_gives_readings_or_a_value_error(tmp_path):
    rng = random.Random(0)
    path, outcomes = tmp_path / "pump.csv", set()
    for form in [form for name, form in FORMS.items() if name != "parquet"] * 8:
        damaged = bytearray(form if isinstance(form, bytes) else form.encode())
        for _ in range(rng.randint(1, 30)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randint(0, 3)] = rng.choices(b'\n\r\0,;"#:/.-e0129 {[\xff', k=2)
        path.write_bytes(damaged)
        try:
            outcomes.add("read" if list(Table(path)) else "refused")
        except ValueError as error:
            outcomes.add("refused" if "pump.csv: " in str(error) else str(error))
    assert outcomes == {"read", "refused"}
