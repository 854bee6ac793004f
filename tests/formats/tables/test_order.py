import tracemalloc
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamhmm.formats.tables import Table

OSLO = ZoneInfo("Europe/Oslo")


def night(minutes):
    """The rows of the night when Oslo's clocks go back, and their true times."""
    start = datetime(2025, 10, 25, 22, tzinfo=UTC)
    moments = [start + timedelta(minutes=n) for n in range(0, 360, minutes)]
    rows = [f"{t.astimezone(OSLO):%Y-%m-%d %H:%M},{n * n}\n" for n, t in enumerate(moments)]
    return rows, [moment.timestamp() for moment in moments]


@pytest.mark.parametrize("minutes", [1, 30, 60])
@pytest.mark.parametrize("zone", [None, OSLO])
@pytest.mark.parametrize(
    "saved",
    [lambda rows: rows, lambda rows: rows[::-1], lambda rows: rows[-1:] + rows[:-1]],
    ids=["in order", "newest first", "one row astray"],
)
def test_the_hour_that_repeats_keeps_the_files_order(read, minutes, zone, saved):
    rows, times = night(minutes)
    _, readings = read("".join(["time,a\n", *saved(rows)]), timezone=zone)
    assert readings.values[:, 0].tolist() == [n * n for n in range(len(rows))]
    if zone:
        assert readings.times.tolist() == times


def test_any_other_hour_is_sorted(read):
    _, readings = read("time,a\n2025-07-15 02:00,1\n2025-07-15 02:50,9\n2025-07-15 02:10,4\n")
    assert readings.values[:, 0].tolist() == [1, 4, 9]
    assert readings.lines.tolist() == [2, 4, 3]


def test_a_row_without_a_time_stays_behind_the_row_before_it(read):
    _, readings = read("time,a\n20,5\n,6\n30,9\n40,11\n10,1\n")
    assert readings.values[:, 0].tolist() == [1, 5, 6, 9, 11]


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_day_run_on_over_midnight(read, step):
    rows = ["23:58,1\n", "23:59,4\n", "00:00,9\n", "00:01,16\n"]
    _, readings = read("".join(["time,a\n", *rows[::step]]))
    assert np.diff(readings.times).tolist() == [60, 60, 60]
    assert readings.values[:, 0].tolist() == [1, 4, 9, 16]


def test_each_sensor_is_put_in_order(read):
    _, readings = read("time,key,a\n2,x,4\n1,x,1\n1,y,2\n3,y,9\n")
    assert readings.values[:, 0].tolist() == [1, 2, 4, 9]


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("02.01.1970 00:00", 86400),
        ("01/01/1970 01:00 CET", 0),
        ("01/01/1970 12:30 a.m.", 1800),
        ("01/01/1970 24:00", 86400),
        ("1 Jan 1970 00:00 GMT-1", 3600),
    ],
)
def test_a_written_time(read, cell, seconds):
    assert read(f"time,a\n{cell},1\n")[1].times.tolist() == [seconds]


def test_two_digit_years_may_come_first(read):
    assert np.diff(read("time,a\n26-03-14,1\n26-03-15,5\n")[1].times).tolist() == [86400]


def test_a_file_in_order_is_handed_on_without_being_held(tmp_path):
    def held_at_first_batch(rows):
        path = tmp_path / f"{rows}.csv"
        path.write_text("time,a\n" + "".join(f"{n:040},{n % 7}\n" for n in range(rows)))
        batches = iter(Table(path))
        tracemalloc.start()
        next(batches)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert held_at_first_batch(40_000) < 1.5 * held_at_first_batch(4_000)


@pytest.mark.parametrize("wrong", ["1970-01-01T00:00:0", "2099-01-01T00:00:0"])
@pytest.mark.parametrize("place", [0, 20, 37])
@pytest.mark.parametrize("way", [1, -1], ids=["oldest first", "newest first"])
def test_rows_with_a_wrong_clock_stay_where_they_stand(read, wrong, place, way):
    times = [f"2026-03-14T11:{minute:02}:00" for minute in range(40)]
    times[place : place + 3] = [f"{wrong}{second}" for second in range(3)]
    rows = [f"{time},{n * n}\n" for n, time in enumerate(times)]
    table, readings = read("".join(["time,a\n", *rows[::way]]))
    assert readings.values[:, 0].tolist() == [n * n for n in range(40)]
    assert readings.times.tolist() == [datetime.fromisoformat(f"{t}Z").timestamp() for t in times]
    assert table.reordered == (way < 0)


def test_recordings_that_were_joined_in_the_wrong_order_are_sorted(read):
    months = [(3, 40), (1, 40), (2, 2)]
    rows = [f"2026-0{month}-01T11:{n:02},{month}\n" for month, size in months for n in range(size)]
    _, readings = read("".join(["time,a\n", *rows]), channels=("a",))
    assert readings.values[:, 0].tolist() == [1] * 40 + [2] * 2 + [3] * 40
