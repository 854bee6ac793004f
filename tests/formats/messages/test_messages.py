import json
import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgpack
import pytest

from streamhmm import HMM, Categorical, Gaussian
from streamhmm.formats.events import Messages
from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.formats.messages.payloads import MAX_BYTES, MAX_NESTING, parse_payload
from streamhmm.kernels.intake.desk import REFUSED

ELEVEN = datetime(2026, 3, 4, 11, tzinfo=UTC)
ARRIVAL = 5.0
both_encodings = pytest.mark.parametrize(
    "encode", [lambda value: json.dumps(value).encode(), msgpack.packb], ids=["json", "msgpack"]
)


def model_of(channels):
    count = len(channels or [0])
    return HMM([1], [[1]], Gaussian([[0] * count], [[1] * count]), channels=channels)


def decode(payload, topic_key=None, channels=("amps",), **options):
    """The (key, values, time) of each report, and the reasons for each rejection.

    Many of the same message, which are taken as columns, must each give the same.
    """
    decoder = MessageDecoder(options.pop("model", model_of(channels)), **options)
    one, many = (read(decoder, [payload] * count, topic_key) for count in (1, 10))
    assert repr(many) == repr((one[0] * 10, one[1] * 10))
    return one


def read(decoder, payloads, topic_key=None):
    rejections, keys = [], topic_key and [topic_key] * len(payloads)
    reports = decoder.read([Messages(payloads, "topic", ARRIVAL, keys)], rejections.append)
    if isinstance(reports, list):
        rows = [(r.key, r.values, r.time, r.flags) for r in reports]
    else:
        values = map(reports.row, range(len(reports.keys)))
        rows = zip(reports.keys, values, reports.times.tolist(), reports.flags, strict=True)
    found = [(k, v, t if t == t else ARRIVAL) for k, v, t, flags in rows if not flags & REFUSED]
    return found, [rejection.reason for rejection in rejections]


@both_encodings
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (4.5, [("topic", [4.5], ARRIVAL)]),
        (3, [("topic", [3], ARRIVAL)]),
        (-3, [("topic", [-3], ARRIVAL)]),
        (None, [("topic", [math.nan], ARRIVAL)]),
        ([1.5], [("topic", [1.5], ARRIVAL)]),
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
        (b"[1, 2]", "has 2 values"),
        (b'{"amps": {"a": 1}}', "{'a': 1} in channel 'amps' is not a number"),
        (b'{"amps": 1, "probabilities": {}, "surprise": 1}', "own records"),
        (b"{", "not valid JSON"),
        (b"x", "'x' in channel 'amps' is not a number"),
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


@pytest.mark.parametrize("word", ["nan", "NaN", "unavailable", "Unknown", "None", "", " \n", "inf"])
def test_words_for_a_missing_value_bare_or_in_an_object(word):
    for payload in (word, json.dumps(word), json.dumps({"a": word, "b": None})):
        [(_, values, _)], _ = decode(payload.encode(), channels=["a", "b"])
        assert list(map(math.isnan, values)) == [True, True]


@pytest.mark.parametrize(
    ("word", "number"),
    [("ON", 1), ("off", 0), ("true", 1), ("False", 0), ("+4.50", 4.5), ("007", 7), ("5\r\n", 5)],
)
def test_switches_and_numbers_as_text(word, number):
    for payload in (word, json.dumps({"amps": word})):
        assert decode(payload.encode()) == ([("topic", [number], ARRIVAL)], [])


def test_a_models_symbols_come_before_switches_and_missing_words():
    symbols = ["ON", "unknown", "true"]
    model = HMM([1], [[1]], Categorical([[0.5, 0.25, 0.25]], symbols=symbols))
    assert [decode(word.encode(), model=model)[0][0][1][0] for word in symbols] == symbols
    assert "one of the symbols" in decode(b"ajar", model=model)[1][0]


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_epoch_times_in_any_unit(scale):
    payload = json.dumps({"amps": 1, "time": int(ELEVEN.timestamp()) * scale}).encode()
    assert decode(payload)[0][0][2] == ELEVEN.timestamp()


TASMOTA = b'{"Time":"2026-03-04T11:00:00","ENERGY":{"Total":1.9,"Power":9,"Current":[0.1,0.2]}}'
ZIGBEE2MQTT = b'{"state":"ON","power":9,"linkquality":99,"update":{"state":"idle"},"action":"up"}'
SHELLY = (
    b'{"src":"plug","method":"NotifyStatus","params":{"ts":1772622000,"switch:0":{"apower":9}}}'
)


@pytest.mark.parametrize(
    ("payload", "channels", "options", "expected"),
    [
        (TASMOTA, ["ENERGY.Power", "energy.current.2"], {}, ("topic", [9, 0.2], 1772622000)),
        (ZIGBEE2MQTT, ["power", "state", "update.size"], {}, ("topic", [9, 1, None], ARRIVAL)),
        (
            SHELLY,
            ["params.switch:0.apower"],
            {"key": "src", "time": "params.ts"},
            ("plug", [9], 1772622000),
        ),
        (b'{"a": {"x": 0}, "a.b": {"c": 1}}', ["a.b.c"], {}, ("topic", [1], ARRIVAL)),
    ],
)
def test_devices_messages(payload, channels, options, expected):
    assert decode(payload, channels=channels, **options) == ([expected], [])


@pytest.mark.parametrize(
    ("payload", "values"),
    [
        (TASMOTA, {"ENERGY.Total": 1.9, "ENERGY.Power": 9}),
        (ZIGBEE2MQTT, {"state": 1, "power": 9, "linkquality": 99}),
        (b"4.5", {"value": 4.5}),
        (b"[4, 5]", {"1": 4, "2": 5}),
    ],
)
def test_with_no_model_every_number_is_a_channel(payload, values):
    assert decode(payload, model=None)[0][0][1] == values


@pytest.mark.parametrize("time", ["", "unknown", "N/A"])
def test_a_time_that_is_missing_in_words_is_the_time_of_arrival(pump, time):
    payload = f'{{"amps": 4, "time": "{time}"}}'.encode()
    assert decode(payload, model=pump) == ([("topic", [4], ARRIVAL)], [])


@pytest.mark.parametrize(
    "word", ["nan", "-nan", "NAN", "inf", "-nan(ind)", "1.#QNAN0", "ovf", "[]"]
)
def test_what_firmware_prints_for_no_number_costs_only_its_own_field(word):
    payload = f'{{"key": "nan inf", "amps": 4, "temp": {word}}}'.encode()
    assert decode(payload) == ([("nan inf", [4], ARRIVAL)], [])
    assert repr(decode(payload, channels=["amps", "temp"])[0][0][1]) == "[4.0, nan]"


@pytest.mark.parametrize("payload", [b'{"amps": 4}\0', b"4\0", b"4.0\r\n\0\0", b'\0{"amps": 4}'])
def test_the_nul_that_ends_a_string_in_c_is_no_part_of_it(payload):
    assert decode(payload) == ([("topic", [4], ARRIVAL)], [])


MS = 1772622000000


@both_encodings
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([{"name": "a", "value": 1}, {"name": "B", "value": 2}], [("topic", [1, 2], ARRIVAL)]),
        (
            {"key": "k", "timestamp": MS, "metrics": [{"name": "a", "value": 1}, {"name": "b"}]},
            [("k", [1, math.nan], MS / 1000)],
        ),
        (
            {"values": [{"id": n, "v": t, "q": True, "t": MS + t} for n in "ab" for t in (0, 500)]},
            [("topic", [0, 0], MS / 1000), ("topic", [500, 500], MS / 1000 + 0.5)],
        ),
        ([{"n": "a", "u": "W", "v": 1}, {"n": "b", "vb": True}], [("topic", [1, 1], ARRIVAL)]),
        (
            {"payload": {"timestamp": MS, "metrics": [{"Name": "b", "Value": "2"}]}},
            [("topic", [None, 2], MS / 1000)],
        ),
        ([{"name": "x", "value": 9, "a": 1, "b": 2}], [("topic", [1, 2], ARRIVAL)]),
        ({"a": 1, "b": 2, "limits": [{"name": "a", "value": 9}]}, [("topic", [1, 2], ARRIVAL)]),
    ],
)
def test_a_list_of_metrics_is_their_fields(encode, value, expected):
    rows, reasons = decode(encode(value), channels=["a", "b"])
    assert (rows, reasons) == ([(k, pytest.approx(v, nan_ok=True), t) for k, v, t in expected], [])


def test_metrics_cannot_multiply_the_fields_beside_them_without_limit():
    fields = dict.fromkeys(map(str, range(1000)), 0) | {"m": [{"n": "amps", "v": 1}] * 501}
    assert "limit of 500,000" in read(MessageDecoder(None), [json.dumps(fields).encode()])[1][0]


def test_names_and_values_can_still_be_keys_and_readings():
    payload = b'[{"name": "p", "value": 1}, {"name": "q", "value": 2}]'
    assert decode(payload, channels=["value"], key="name")[0] == [
        ("p", [1], ARRIVAL),
        ("q", [2], ARRIVAL),
    ]


@pytest.mark.parametrize(
    "form",
    [
        "0.50 {}",
        '{{"power": "0.50 {}"}}',
        '[{{"name": "power", "value": 0.5, "unit": "{}"}}]',
        '[{{"n": "power", "v": "0.5", "u": "{}"}}]',
    ],
)
def test_another_prefix_is_converted_and_another_unit_refused(form):
    model = model_of(["power"]).replace(units=["W"])
    assert decode(form.format("kW").encode(), model=model) == ([("topic", [500], ARRIVAL)], [])
    rows, [reason] = decode(form.format("kWh").encode(), model=model)
    assert not rows
    assert "kWh" in reason
    assert "'W'" in reason
