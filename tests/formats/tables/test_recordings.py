import numpy as np
import pandas as pd
import pytest

from streamhmm.formats.tables import Batch, Table

OFFICE = ("Temperature", "Humidity", "Light", "CO2", "HumidityRatio", "Occupancy")


@pytest.mark.parametrize(
    ("name", "rows", "start", "first", "channels"),
    [
        ("occupancy/datatraining.txt", 8143, "2015-02-04T17:51Z", 23.18, OFFICE),
        ("occupancy/datatest.txt", 2665, "2015-02-02T14:19Z", 23.7, OFFICE),
        ("occupancy/datatest2.txt", 9752, "2015-02-11T14:48Z", 21.76, OFFICE),
        ("appliances/fridge.csv", 18265, "2012-05-28T00:00:06Z", 75, ("2", "3")),
        ("appliances/washer.csv", 16096, "2012-06-17T00:00:09Z", 0, ("2", "3")),
        ("run_log/stats.csv", 376, "2018-07-31T18:22:28Z", 0, ("HeartRate", "Pace", "Distance")),
        ("earthquakes.csv", 107, None, 13, ("count",)),
        ("exports/hobo.csv", 1993, "2019-10-10T11:00+01:00", 72.199, 1),
        ("exports/home-assistant.csv", 1184, "2025-09-17T16:00Z", 0.321, ("state",)),
        ("exports/thingspeak.csv", 41, "2017-01-09T21:15:52Z", 23, 5),
        ("exports/campbell.dat", 200, "2019-05-26T12:00Z", 913, 36),
    ],
)
def test_a_recording_is_read_as_it_is(data, name, rows, start, first, channels):
    table = Table(data / name)
    readings = Batch.join(list(table))
    assert channels in (table.channels, len(table.channels))
    assert (len(readings), readings.values[0, 0], readings.bad) == (rows, first, [])
    np.testing.assert_equal(readings.times[0], pd.Timestamp(start).timestamp() if start else np.nan)


def test_the_pump_runs_agree_with_pandas(data):
    paths = sorted(data.glob("skab/*/*.csv"))
    assert len(paths) == 35
    for path in paths:
        frame = pd.read_csv(path, sep=";", index_col=0)
        table = Table(path)
        assert table.channels == tuple(frame)
        np.testing.assert_equal(Batch.join(list(table)).values, frame.sort_index().to_numpy())
