import random
import re
from datetime import UTC, datetime

import pytest

from streamhmm.formats.influx_records import InfluxRecords
from streamhmm.formats.messages.framing import JsonLines, framing_of
from streamhmm.formats.messages.line_protocol import parse_point
from streamhmm.formats.messages.payloads import MAX_BYTES
from streamhmm.formats.records import Record
from tests.events import NOW
from tests.formats.messages.test_messages import ARRIVAL, decode
from tests.service.intake.feeding import BOILER, found, intake, message


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("pump amps=4.5", ("pump", [4.5], ARRIVAL)),
        (f"pump,site=a,id=7 volts=230,amps=-4i {NOW}000000000", ("pump,id=7,site=a", [-4], NOW)),
        (f"pump Amps=4u {NOW}\r\n", ("pump", [4], NOW)),
        (f"pump amps=1e3 {NOW}000\0", ("pump", [1000], NOW)),
        ('pump note="a, b=\\"c\\" 7",amps=T', ("pump", [1], ARRIVAL)),
        (r"opc\ ua,id=ns\=3;s\=P amps=.5", (r"opc\ ua,id=ns\=3;s\=P", [0.5], ARRIVAL)),
        ("# a comment\n\npump amps=2", ("pump", [2], ARRIVAL)),
        ("ток amps=2", ("ток", [2], ARRIVAL)),
        ("pump key=3,amps=2", ("pump", [2], ARRIVAL)),
    ],
)
def test_fields_are_channels_and_the_measurement_and_tags_the_key(line, row):
    assert decode(line.encode()) == ([row], [])
    assert type(framing_of(line.encode())) is JsonLines


def test_a_tag_or_the_measurement_can_be_chosen_as_the_key():
    for key, found_key in {"site": "a b", "measurement": "pump", "none": "topic"}.items():
        assert decode(rb"pump,site=a\ b,id=7 amps=1", key=key)[0][0][0] == found_key


def test_with_no_model_a_tag_is_no_channel():
    assert decode(b'm,slave=1 a=1,b=f,c="x"', model=None)[0][0][1] == {"a": 1, "b": 0}


def test_other_measurements_are_passed_over_and_a_bad_line_costs_only_itself():
    rows, [reason] = decode(b"cpu idle=99\npump amps=1\npump amps=1.2.3\npump amps=2\n")
    assert [values for _, values, _ in rows] == [[1], [2]]
    assert "'pump amps=1.2.3' is not line protocol" in reason


def test_fields_on_a_line_each_are_one_reading():
    lines = [f"m,type={name} {name}={t} {NOW + t}" for t in range(6) for name in ("a", "b", "c")]
    rows = found(intake(BOILER, key="measurement"), [message(0, "\n".join(lines).encode())])
    assert rows == [(t, t, t) for t in range(6)]


def test_any_names_and_text_come_back_as_they_were():
    rng = random.Random(0)

    def word():
        return "x" + "".join(rng.choices('ab, ="é#', k=rng.randrange(5)))

    def escaped(text, marks=", ="):
        return re.sub(f"[{marks}]", r"\\\g<0>", text)

    for _ in range(500):
        measurement, tags = word(), {word(): word() for _ in range(rng.randrange(3))}
        fields = {word(): rng.choice([rng.gauss(0, 1e9), word() + "\\"]) for _ in range(3)}
        head = [
            escaped(measurement, ", "),
            *(f"{escaped(n)}={escaped(v)}" for n, v in tags.items()),
        ]
        cells = (
            v if type(v) is float else '"' + escaped(v, '"\\\\') + '"' for v in fields.values()
        )
        body = ",".join(f"{escaped(name)}={cell}" for name, cell in zip(fields, cells, strict=True))
        point = parse_point(f"{','.join(head)} {body} 5")
        assert point[1:] == (tags | {"measurement": measurement}, fields, 5)


@pytest.mark.parametrize("name", ["pump", "a b,c=d", 'é "x"', r"a\b"])
def test_what_the_sink_writes_is_read_back(name):
    time = datetime.fromtimestamp(NOW + 0.25, UTC)
    record = Record("smoothed", name, 7, time, name, {name: 0.75, "off": 1e-300}, 2.5, True)
    line, channels = InfluxRecords().encode([record]), [f"p_{name}", "p_off", "index", "alarm"]
    assert decode(line, channels=channels, key="key") == (
        [(name, [0.75, 1e-300, 7, 1], NOW + 0.25)],
        [],
    )
    assert parse_point(line.decode()).fields["state"] == name


def test_any_damaged_line_gives_readings_or_reasons():
    rng, one, rows = random.Random(0), intake(BOILER), []
    splices = [*' ,="\\\n#-.eiu\0²', "", "", "nan", "9" * 400]
    for time in range(1500):
        line = f'm,t=v\\ w a=1.5,b=2i,c="x y",d=t {NOW + time}'
        while rng.random() < 0.7:
            start = rng.randrange(len(line) + 1)
            line = line[:start] + rng.choice(splices) + line[start + rng.randrange(3) :]
        rows += found(one, [message(time, line.encode())])
    assert 300 < rows.count("rejected") < len(rows) - 300


@pytest.mark.parametrize("filler", ['"', '\\"', "1", ",a=1", " ", "\\", "nan("])
@pytest.mark.parametrize("start", ["m a=", "m,a=", '{"a":'])
def test_the_longest_bad_message_is_refused_in_one_pass(start, filler):
    text = start + filler * ((MAX_BYTES // 8) // len(filler)) + " =x"
    assert found(intake(BOILER), [message(0, text.encode())]) == ["rejected"]
