"""The suite that every sink of records passes, and what is particular to each."""

import csv
import json
import math
import re
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import unquote

import pytest

from streamhmm.formats.records import Record
from streamhmm.transports.addresses import Address
from streamhmm.transports.files.sink import FileSink
from streamhmm.transports.mqtt.sink import MqttSink
from tests.brokers import wait_until
from tests.subscribers import subscribed

TYPES, STATES = frozenset(["smoothed"]), ["idle", "running"]
files = pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])


def record(index, key="pump1", state="idle", surprise=1.5):
    time, probabilities = datetime(2026, 3, 4, 11, tzinfo=UTC), {state: 0.75, "running": 0.25}
    return Record("smoothed", key, index, time, state, probabilities, surprise, False)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def indexes(rows):
    return [int(row["index"]) for row in rows]


@pytest.fixture(params=["out.jsonl", "out.csv", "mosquitto", "embedded", "hook"])
def sink(request, tmp_path):
    """How to open a sink, and how to read back at least so many records."""
    if "." in request.param:
        path = tmp_path / request.param
        yield lambda: FileSink(path, TYPES, STATES), lambda _count: rows(path)
        return
    if request.param == "hook":
        hook, open_sink = map(request.getfixturevalue, ["hook", "opened"])

        def taken(count):
            wait_until(lambda: len(hook.taken) >= count)
            return hook.taken

        yield lambda: open_sink(hook.origin), taken
        return
    broker = request.getfixturevalue(request.param)
    with subscribed(broker.start() if request.param == "mosquitto" else broker) as messages:

        def read(count):
            wait_until(lambda: len(messages) >= count)
            found = [json.loads(text) for _, text in messages]
            topics = [list(map(unquote, topic.split("/"))) for topic, _ in messages]
            assert topics == [["out", row["key"], "state"] for row in found]
            return found

        def opened():
            sink = MqttSink(Address.parse(broker.url("out/{key}/state")), TYPES)
            sink.open()
            return sink

        yield opened, read


def test_records_are_out_in_order_when_write_returns_and_a_later_run_adds_to_them(sink):
    opened, read = sink
    for stop in (100, 200):
        with closing(opened()) as each:
            each.write([record(index) for index in range(stop - 100, stop)])
            assert indexes(read(stop)) == list(range(stop))


def test_keys_stay_text_and_a_record_keeps_its_values(sink):
    opened, read = sink
    names = ["a/b", "#", 'say "hi", {key}', "kjøkken", "50%2F"]
    with closing(opened()) as each:
        each.write([record(0, key, surprise=math.inf) for key in names])
        found = read(len(names))
    assert [row["key"] for row in found] == names
    assert (found[0]["time"], found[0]["state"]) == ("2026-03-04T11:00:00Z", "idle")
    assert not found[0]["surprise"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "a;=1", "a\r\n=1"])
def test_users_text_is_no_formula_in_csv(tmp_path, text):
    with closing(FileSink(path := tmp_path / "out.csv", TYPES, [text])) as sink:
        sink.write([record(0, text, text)])
    [row] = rows(path)
    assert row["confidence"] == row[list(row)[-1]] == "0.75"
    assert not re.search(r'(^|[,;\t\r\n])["\s]*[-=+@]', path.read_text())


@files
def test_a_half_written_record_is_cut_off(tmp_path, name):
    path = tmp_path / name
    for batch in ([0, 1], [1, 2]):
        with closing(FileSink(path, TYPES, STATES)) as sink:
            sink.write(list(map(record, batch)))
        path.write_bytes(path.read_bytes()[: -9 if 0 in batch else None])
    assert indexes(rows(path)) == [0, 1, 2]


@files
@pytest.mark.parametrize("text", ["amps\n1\n2", '{"type":"FeatureCollection","features":[]}'])
def test_a_file_of_something_else_is_left_as_it_is(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match="something other than these records"):
        FileSink(path, TYPES, STATES).open()
    assert path.read_text() == text


@files
@pytest.mark.parametrize("rotate", [lambda p: p.rename(f"{p}.1"), lambda p: p.write_text("")])
def test_a_rotated_file_is_started_again(tmp_path, name, rotate):
    with closing(FileSink(path := tmp_path / name, TYPES, STATES)) as sink:
        sink.write([record(0)])
        rotate(path)
        sink.write([record(1)])
    assert indexes(rows(path)) == [1]
