"""The main job on a real recording: fit from labels, then follow the office through a broker."""

import csv
import json

import numpy as np
import pytest

CHANNELS = ["Temperature", "Humidity", "Light", "CO2", "HumidityRatio"]


@pytest.mark.parametrize(("flags", "least_right"), [(["--no-learn"], 0.98), ([], 0.975)])
@pytest.mark.slow
def test_the_office_through_mosquitto(start, mosquitto, data, tmp_path, flags, least_right):
    model, recording = tmp_path / "office.model", data / "occupancy/datatest2.txt"
    start("fit", data / "occupancy/datatraining.txt", "--labels", "Occupancy", "-o", model).ended()
    _, *rows = csv.reader(recording.read_text().splitlines())
    readings = [
        {"time": row[1], **dict(zip(CHANNELS, map(float, row[2:7]), strict=True))} for row in rows
    ]
    options = ["--model", model, "--lag", 10, *flags]

    mosquitto.start("max_queued_messages 0")
    command = start("run", mosquitto.url("office/+"), *options).ready()
    mosquitto.publish([("office/room", json.dumps(reading)) for reading in readings])
    live = command.has_written(9742).stop().records
    assert [(r["type"], r["index"]) for r in live] == [("smoothed", n) for n in range(9742)]
    right = [record["state"] == row[7] for record, row in zip(live, rows, strict=False)]
    assert np.mean(right) >= least_right

    replayed = start("run", recording, *options).ended().records
    assert len(replayed) == len(rows) == 9752
    assert [{**record, "key": "office/room"} for record in replayed[:-10]] == live
