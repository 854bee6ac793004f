import json
import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgpack
import pytest

from streamhmm.formats.events import Message, Rejection
from streamhmm.formats.messages import MessageDecoder
from streamhmm.formats.payloads import MAX_BYTES, MAX_NESTING, parse_payload

ELEVEN = datetime(2026, 3, 4, 11, tzinfo=UTC)
ARRIVAL = 5.0
both_encodings = pytest.mark.parametrize(
    "encode", [lambda value: json.dumps(value).encode(), msgpack.packb], ids=["json", "msgpack"]
)


def decode(payload, topic_key=None, channels=("amps",), **options):
    """The (key, values, time) of each reading, and the reasons for each rejection."""
    rows, reasons = [], []
    for event in MessageDecoder(channels, **options).decode(
        [Message(payload, "topic", ARRIVAL, topic_key)]
    ):
        if isinstance(event, Rejection):
            reasons.append(event.reason)
        else:
            rows += zip(event.keys, event.values, event.times, strict=True)
    return rows, reasons


@both_encodings
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (4.5, [("topic", [4.5], ARRIVAL)]),
        (3, [("topic", [3], ARRIVAL)]),
        (-3, [("topic", [-3], ARRIVAL)]),
        (None, [("topic", [None], ARRIVAL)]),
        ([1.5, None], [("topic", [1.5, None], ARRIVAL)]),
        ({"amps": 2, "key": 7}, [("7", [2], ARRIVAL)]),
        ({"amps": 2, "Time": "2026-03-04T11:00:00Z"}, [("topic", [2], ELEVEN.timestamp())]),
        (
            [{"amps": 1, "key": "a", "time": 10}, {"amps": 2, "key": None, "time": None}],
            [("a", [1], 10), ("topic", [2], ARRIVAL)],
        ),
    ],
)
def test_every_form_of_message(encode, value, expected):
    assert decode(encode(value)) == (expected, [])


def test_the_topics_key_comes_before_the_messages():
    assert decode(b'{"amps": 1, "key": "b"}', "a") == ([("a", [1], ARRIVAL)], [])


def test_msgpack_timestamps_are_times():
    payload = msgpack.packb({"amps": 1, "time": ELEVEN}, datetime=True)
    assert decode(payload)[0] == [("topic", [1], ELEVEN.timestamp())]


def test_fields_can_have_other_names_and_times_a_zone():
    payload = b'{"id": "a", "at": "2026-03-04 12:00", "y": 2, "x": 1}'
    options = {"key": "id", "time": "at", "timezone": ZoneInfo("Europe/Oslo")}
    rows, _ = decode(payload, channels=["x", "y", "z"], **options)
    assert rows == [("a", [1, 2, None], ELEVEN.timestamp())]
    assert "none of the channels ['z']" in decode(payload, channels=["z"])[1][0]
    assert decode(b'{"time": "soon", "amps": 1}', time="none")[0] == [("topic", [1], ARRIVAL)]


def test_channels_match_exactly_or_else_ignoring_case():
    [(_, values, _)], _ = decode(b'{"AMPS": 1, "T": 2, "other": 3}', channels=["amps", "t", "T"])
    assert values == [1, None, 2]


def test_a_model_without_channel_names_takes_an_objects_only_value():
    assert decode(b'{"key": "a", "value": 1}', channels=None)[0] == [("a", [1], ARRIVAL)]
    assert "no names" in decode(b'{"x": 1, "y": 2}', channels=None)[1][0]


def test_json_as_python_and_windows_write_it():
    assert math.isnan(parse_payload(b'{"amps": NaN}')["amps"])
    assert parse_payload(b'\xef\xbb\xbf{"amps": 1}\r\n') == {"amps": 1}


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "empty"),
        (b"{", "not valid JSON"),
        (b"x", "not valid JSON"),
        (b'{"amps": "\xff"}', "not valid JSON"),
        (b"\x81\xa4amps", "not valid msgpack"),
        (b"\xdd\xff\xff\xff\xff", "not valid msgpack"),
        (b'{"amps": 1, "time": "soon"}', "'soon' is not a time"),
        (b'{"amps": 1, "key": [1]}', "neither text nor an integer"),
        pytest.param(b"[" * 100_000, "deeper than the limit", id="deep JSON"),
        pytest.param(b"\x91" * 100_000, "deeper than the limit", id="deep msgpack"),
        pytest.param(b" " * MAX_BYTES + b"1", "limit of 1,048,576 bytes", id="large"),
    ],
)
def test_a_bad_message_is_rejected_with_its_cause(payload, reason):
    rows, [found] = decode(payload)
    assert not rows
    assert reason in found


@both_encodings
def test_the_nesting_limit_is_exact(encode):
    value = 1
    for _ in range(MAX_NESTING):
        value = {"a": value}
    assert parse_payload(encode(value)) == value
    with pytest.raises(ValueError, match="deeper"):
        parse_payload(encode([value]))


def test_a_bad_item_does_not_cost_the_rest_of_its_list():
    rows, reasons = decode(b'[{"amps": 1}, {"amps": 2, "time": "soon"}, {"amps": 3}]')
    assert [values for _, values, _ in rows] == [[1], [3]]
    assert len(reasons) == 1
