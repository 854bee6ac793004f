import json
import os
import pty
import re
import signal
import socket
import subprocess

import msgpack
import numpy as np
import pytest

from streamhmm import OnlineEM, Stream


@pytest.fixture
def run(start, pump_file):
    return lambda *arguments, **streams: start("run", *arguments, "--model", pump_file, **streams)


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return write


def connect(command):
    port = re.search(r"ready: .*tcp://127.0.0.1:(\d+)", command.ready().errors)[1]
    return socket.create_connection(("127.0.0.1", int(port)))


def indexes(command):
    return [record["index"] for record in command.records]


@pytest.mark.parametrize(("flags", "learn"), [([], OnlineEM()), (["--no-learn"], None)])
def test_a_file_gives_every_reading_smoothed_at_lag_10(run, write, pump, flags, learn):
    x = pump.sample(1000, rng=0)[1].ravel() + 0.5
    command = run(write("pump1.csv", ["amps", *x]), *flags).ended()
    stream = Stream(pump, lag=10, learn=learn)
    expected = np.vstack([stream.update_many(x).smoothed[10:], stream.pending()])
    found = [list(record["probabilities"].values()) for record in command.records]
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert {(record["type"], record["key"]) for record in command.records} == {
        ("smoothed", "pump1")
    }
    assert "1000 readings from 1 sensor, 0 rejected" in command.errors


def test_a_sensors_stream_goes_on_in_the_next_file(run, write):
    rows = [json.dumps({"key": "a", "amps": x}) for x in (1, 1, 2.6, 4, 4, 4)]
    halves = run(write("day1.jsonl", rows[:3]), write("day2.jsonl", rows[3:])).ended()
    assert indexes(halves) == list(range(6))
    assert halves.records == run(write("both.jsonl", rows)).ended().records


def test_standard_input_is_answered_line_by_line(run):
    command = run("-", "--lag", 1, stdin=subprocess.PIPE).ready()
    command.process.stdin.write(b'{"amps": 1}\n{broken\n{"amps": 4}\n')
    command.process.stdin.flush()
    assert indexes(command.has_written(1)) == [0]
    command.process.stdin.close()
    assert indexes(command.ended()) == [0, 1]
    assert "line 2" in command.errors
    assert "2 readings from 1 sensor, 1 rejected" in command.errors


def test_standard_input_may_be_msgpack(run, write, tmp_path):
    readings = [{"key": "a", "amps": x} for x in (1.0, 2.6, 4.0)]
    (tmp_path / "packed").write_bytes(b"".join(map(msgpack.packb, readings)))
    with (tmp_path / "packed").open("rb") as packed:
        command = run("-", stdin=packed).ended()
    assert indexes(command) == [0, 1, 2]
    assert command.records == run(write("a.jsonl", map(json.dumps, readings))).ended().records


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_with_what_was_sent_processed(run, number):
    command = run("tcp://127.0.0.1:0", "-", stdin=subprocess.PIPE)
    with connect(command) as sender:
        sender.sendall(b"1.5\n" * 5000)
    assert indexes(command.stop(number)) == list(range(4990))


def test_mqtt_and_tcp_at_once_in_both_encodings_with_bad_messages(run, broker):
    command = run(broker.url("plant/{key}/data"), "tcp://127.0.0.1:0", "--lag", 0)
    with connect(command) as sender:
        sender.sendall(msgpack.packb({"amps": 4, "key": "c"}))
    payloads = [b"{broken", b'{"volts": 1}', b'{"amps": 4}', msgpack.packb({"amps": 4}), b"4"]
    broker.publish([("plant/a/data", payload) for payload in payloads])
    found = sorted((r["key"], r["index"]) for r in command.has_written(4).stop().records)
    assert found == [("a", 0), ("a", 1), ("a", 2), ("c", 0)]
    assert "plant/a/data: b'{broken' is not valid JSON" in command.errors
    assert "4 readings from 2 sensors, 1 rejected" in command.errors


def test_alarms_are_logged_whatever_is_emitted(run, write, pump):
    x = [*pump.sample(100, rng=0)[1].ravel(), *range(50, 100)]
    command = run(write("pump1.csv", ["amps", *x]), "--emit", "filtered,change").ended()
    assert {record["type"] for record in command.records} == {"filtered", "change"}
    assert "pump1  alarm started (amps)" in command.errors


def test_a_terminal_shows_changes_and_keys_stay_text(run, write):
    rows = [{"key": "a\x1b[2J", "time": 1772622000 + n, "amps": 1 + n // 5 * 3} for n in range(10)]
    screen, terminal = pty.openpty()
    run(write("a.jsonl", map(json.dumps, rows)), stdout=terminal).ended()
    first, second = os.read(screen, 4096).decode().splitlines()
    os.close(screen), os.close(terminal)
    assert first.startswith(r"2026-03-04 11:00:00Z  a\x1b[2J  idle (")
    assert second.startswith(r"2026-03-04 11:00:05Z  a\x1b[2J  idle -> running (")


def test_a_closed_pipe_ends_it_quietly(run, write):
    command = run(write("long.csv", ["amps", *[1.5, 0.5] * 20_000]), stdout=subprocess.PIPE)
    command.process.stdout.readline()
    command.process.stdout.close()
    assert "Broken" not in command.ended().errors


def test_an_interrupted_replay_does_not_pass_for_a_whole_one(run, write):
    command = run(write("long.csv", ["amps", *[1.5, 0.5] * 100_000]), stdout=subprocess.PIPE)
    command.process.stdout.readline()
    command.process.send_signal(signal.SIGINT)
    assert 0 < len(command.process.stdout.readlines()) < 199_999
    assert "interrupted" in command.ended(130).errors


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        (["absent\x1b.csv"], 1, r"absent\x1b.csv: No such file"),
        (["ftp://127.0.0.1/a"], 1, "mqtt://"),
        (["tcp://127.0.0.1:0", "--channels", "a,b"], 1, "the model has 1"),
        (["-", "--lag", "-1"], 2, "whole number"),
        (["-", "--emit", "smooth"], 2, "choose from"),
        (["-", "-"], 2, "twice"),
        (["tcp://127.0.0.1:0", "--separator", ";"], 2, "for files"),
    ],
)
def test_a_mistake_is_named(run, arguments, code, reason):
    command = run(*arguments).ended(code)
    assert reason in command.errors
    assert command.output == ""
