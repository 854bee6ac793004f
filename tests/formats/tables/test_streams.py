import io
import json

import pytest

from streamhmm import HMM, Categorical
from streamhmm.formats.tables import Batch, Table


class Pipe(io.BufferedIOBase):
    """Gives one piece for each read, and counts them."""

    def __init__(self, *pieces):
        self.pieces = [piece if isinstance(piece, bytes) else piece.encode() for piece in pieces]
        self.reads = 0

    def read1(self, size=-1):
        self.reads += 1
        return self.pieces[self.reads - 1] if self.reads <= len(self.pieces) else b""


@pytest.mark.parametrize(
    ("above", "rows"),
    [
        ([], ["3\n", "1.5\n"]),
        ([], ['{"AMPS": 3}\n', '{"amps": 1.5, "rssi": -70}\n']),
        ([], ['{"amps": 3}\n', "1.5\n"]),
        (["amps\n"], ["3\n", "1.5\n"]),
        (["Pump 7\n", "\n", "time;amps\n", "s;A\n"], ["20;3\n", "10;1,5\n"]),
        (["time,amps\r\n"], ["2026-03-04 11:00,3\r\n", "2026-03-04 10:00,1.5\r\n"]),
    ],
)
def test_each_row_is_handed_on_before_the_next_is_asked_for(model_of, above, rows):
    pipe = Pipe(*above, *rows)
    seen = [(pipe.reads, b.values.tolist()) for b in Table(pipe, model=model_of("amps"))]
    assert seen == [(len(above) + 1, [[3]]), (len(above) + 2, [[1.5]])]


@pytest.mark.parametrize("above", [[], ["door\n"]])
def test_a_models_symbols_stay_words(above):
    words = ["ajar", "on", "unknown"]
    model = HMM([1], [[1]], Categorical([[0.5, 0.25, 0.25]], words), channels=["door"])
    batches = Table(Pipe(*above, *(word + "\n" for word in words)), model=model)
    assert [batch.values.tolist() for batch in batches] == [[[word]] for word in words]


@pytest.mark.parametrize(
    ("header", "row", "values"),
    [
        ("on,power", "1,4.5", {"on": 1, "power": 4.5}),
        ("power,ON", "4.5,off", {"power": 4.5, "ON": 0}),
        ("time,on", "1700000000,true", {"on": 1}),
        ("Pump 7,,\ntime,on,power", "1700000000,1,4.5", {"on": 1, "power": 4.5}),
        ("mode,on", "idle,true", {"on": 1}),
        ("on,off", "3,4", {"on": 3, "off": 4}),
        ("on", "0", {"on": 0}),
        ("time,400,500", "1700000000,3,4", {"400": 3, "500": 4}),
    ],
)
def test_a_header_may_have_names_that_look_like_values(read, model_of, header, row, values):
    rows = f"{header}\n", f"{row}\n", f"{row}\n"
    for model in (None, model_of(*values)):
        for table in (Table(Pipe(*rows), model=model), read("".join(rows), model)[0]):
            readings = Batch.join(list(table))
            assert (table.channels, readings.bad) == (tuple(values), [])
            assert readings.values.tolist() == [list(values.values())] * 2


@pytest.mark.parametrize("start", ["", "door,"])
def test_switches_with_no_header_are_readings(model_of, start):
    rows = f"{start}on\n", f"{start}off\n"
    assert Batch.join(list(Table(Pipe(*rows)))).values.tolist() == [[1], [0]]
    pipe = Pipe(*rows)
    seen = [(pipe.reads, b.values.tolist()) for b in Table(pipe, model=model_of("open"))]
    assert seen == [(1, [[1]]), (2, [[0]])]


@pytest.mark.parametrize("blank", ["", "nan"])
def test_a_column_that_starts_blank_is_a_channel_of_a_pipe(blank):
    rows = ["amps,heat\n", f"1.5,{blank}\n", f"2.5,{blank}\n", "3.5,20.5\n", "4.5,21.5\n"]
    table = Table(pipe := Pipe(*rows))
    assert (table.channels, pipe.reads) == (("amps", "heat"), 4)
    assert Batch.join(list(table)).values[:, 0].tolist() == [1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize(("header", "reads"), [("amps,heat", 33), ("amps,Notes", 2), ("amps,", 2)])
def test_a_pipe_does_not_wait_long_for_a_blank_column(header, reads):
    table = Table(pipe := Pipe(f"{header}\n", *["1.5,\n"] * 50))
    assert (table.channels, pipe.reads) == (("amps",), reads)


def test_fields_may_first_come_in_a_later_line(model_of):
    pipe = Pipe('{"a": 1}\n', '{"b": 2, "time": 5, "key": 7}\n', '{"c": 3}\n')
    readings = Batch.join(list(Table(pipe, model=model_of("a", "b"))))
    assert readings.keys.tolist() == ["stdin", "7"]
    assert (readings.times[1], readings.values[1, 1]) == (5, 2)
    assert readings.bad == [(3, "the row has none of the channels (a, b)")]


@pytest.mark.parametrize("first", ["oops\n", '{"amps": \n', '{"amps": "oops"}\n'])
def test_a_bad_first_line_is_reported(model_of, first):
    readings = Batch.join(list(Table(Pipe(first, '{"amps": 2}\n'), model=model_of("amps"))))
    assert ([row.line for row in readings.bad], readings.values.tolist()) == ([1], [[2]])


def test_a_stream_may_be_cut_inside_a_row_or_a_character():
    content = "key,°C\nKüche,1.5\nBad,2\n".encode()
    for cut in range(1, len(content)):
        readings = Batch.join(list(Table(Pipe(content[:cut], content[cut:]))))
        assert readings.keys.tolist() == ["Küche", "Bad"]
        assert readings.values.tolist() == [[1.5], [2]]


def test_a_date_that_turns_out_ambiguous_stops_the_stream():
    batches = iter(Table(Pipe("time,a\n10/10/2026,1\n", "10/11/2026,2\n")))
    assert len(next(batches)) == 1
    with pytest.raises(ValueError, match="--date-order"):
        next(batches)


@pytest.mark.parametrize("pieces", [[], ["time,amps\n"]])
def test_a_stream_may_end_without_a_reading(pieces):
    assert list(Table(Pipe(*pieces))) == []


@pytest.mark.parametrize(
    ("field", "values", "keys"),
    [
        ("device_id", ["a", "b"], ["a", "b"]),
        ("sensor", ["a", "b"], ["a", "b"]),
        ("device", [1, 2], ["1", "2"]),
        ("sensor", [512, 498], ["plant", "plant"]),
        ("machine", [0, 1], ["plant", "plant"]),
    ],
)
def test_json_has_the_same_keys_in_a_stream_as_in_a_file(tmp_path, field, values, keys):
    rows = [{"time": 1.7e9 + n, field: value, "amps": 0.5} for n, value in enumerate(values)]
    (path := tmp_path / "plant").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for source in (path, io.BytesIO(path.read_bytes())):
        assert Batch.join(list(Table(source, name="plant"))).keys.tolist() == keys
