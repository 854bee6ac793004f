import json
import math
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from streamhmm.formats.records import Record, json_lines, record_types

TIME = datetime(2026, 3, 4, 11, tzinfo=UTC)
RECORD = Record("smoothed", "pump1", 41, TIME, "on", {"off": 0.01, "on": 0.99}, 3.2, False)


def test_a_record_in_json():
    assert json.loads(RECORD.to_json()) == {
        "type": "smoothed",
        "key": "pump1",
        "index": 41,
        "time": "2026-03-04T11:00:00Z",
        "state": "on",
        "probabilities": {"off": 0.01, "on": 0.99},
        "surprise": 3.2,
        "alarm": False,
    }


def test_json_is_strict_and_one_line_a_record():
    odd = replace(RECORD, key="a\nb", time=None, surprise=math.inf)
    _, line = json_lines([RECORD, odd]).splitlines()
    found = json.loads(line)
    assert (found["key"], found["time"], found["surprise"]) == ("a\nb", None, None)


def test_records_for_people():
    change = replace(RECORD, type="change", previous="off")
    assert str(change) == "2026-03-04 11:00:00Z  pump1  off -> on (99%)"
    alarm = replace(RECORD, type="alarm", time=None, alarm=True, channels=("amps", "heat"))
    assert str(alarm) == "reading 41  pump1  alarm started (amps, heat)"


def test_a_key_cannot_act_on_the_terminal():
    assert r"Küche\x1b[2J\n\x9b\u202e" in str(replace(RECORD, key="Küche\x1b[2J\n\x9b\u202e"))


def test_record_types_are_checked():
    assert record_types("Smoothed, alarm") == {"smoothed", "alarm"}
    for names in ("smooth", []):
        with pytest.raises(ValueError, match="choose from filtered, smoothed"):
            record_types(names)
