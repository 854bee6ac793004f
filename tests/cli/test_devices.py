"""Devices' messages in and records out, through the command and a real broker."""

import asyncio
import csv
import json
import re
import signal
import socket
import subprocess

import msgpack
import numpy as np
import pytest

from streamhmm import HMM, Gaussian, load, monitor
from tests.brokers import wait_until
from tests.subscribers import subscribed

STAYS, STATES = [[0.95, 0.05], [0.05, 0.95]], ["idle", "running"]
PLUG = HMM([0.5, 0.5], STAYS, Gaussian([1, 500], [1, 100]), states=STATES, channels=["power"])
METER = PLUG.replace(
    emission=Gaussian([[1, 0], [500, 2]], [[1, 0.1], [100, 0.1]]), channels=["power", "current"]
)


@pytest.fixture
def run(start, tmp_path):
    def run(*arguments, model=PLUG, **streams):
        model.save(tmp_path / "model")
        return start("run", *arguments, "--model", tmp_path / "model", **streams)

    return run


def states(records):
    return [(record["key"], record["state"]) for record in records]


@pytest.mark.slow
def test_four_makes_of_device_at_once(run, mosquitto):
    topics = ["zigbee2mqtt/{key}", "{key}/sensor/{channel}/state", "shellies/{key}/+/0/{channel}"]
    mosquitto.start()
    nested = ["--channels", "ENERGY.Power,ENERGY.Current", "--timezone", "+01:00"]
    tasmota = run(mosquitto.url("tele/{key}/SENSOR"), *nested, "--lag", 0, model=METER).ready()
    others = run(*map(mosquitto.url, topics), "--lag", 0, model=METER).ready()
    energy = '{"Time": "2026-03-04T12:00:00", "ENERGY": {"Power": 500, "Current": 2}}'
    mosquitto.publish(
        [
            ("tele/kiln/SENSOR", energy),
            ("zigbee2mqtt/fridge", '{"power": 1, "current": 0, "state": "ON"}'),
            ("boiler/sensor/current/state", "nan"),
            ("boiler/sensor/wifi/state", "-70"),
            ("boiler/sensor/power/state", "500.0"),
            ("shellies/heater/relay/0/power", "500"),  # no current comes, so the clock closes it
        ]
    )
    [record] = tasmota.has_written(1).stop().records
    assert (*states([record]), record["time"]) == (("kiln", "running"), "2026-03-04T11:00:00Z")
    found = sorted(states(others.has_written(3).stop().records))
    assert found == [("boiler", "running"), ("fridge", "idle"), ("heater", "running")]
    assert "0 rejected" in others.errors


@pytest.mark.slow
def test_a_plug_that_falls_silent_reaches_idle_and_then_is_stale(run):
    flags = ["--every", "50ms", "--emit", "change,alarm,stale"]
    command = run("-", *flags, stdin=subprocess.PIPE).ready()
    command.process.stdin.write(b"500\n500\n1\n")
    command.process.stdin.flush()
    found = [(record["type"], record["state"]) for record in command.has_written(3).stop().records]
    assert found == [("change", "running"), ("change", "idle"), ("stale", "idle")]
    assert "stdin  stale" in command.errors


async def test_monitor_holds_values_for_a_model_that_remembers_every():
    async def plug():
        for watts in (500, 500, 1):
            yield watts
        await asyncio.Event().wait()

    async with monitor(plug(), PLUG.replace(every=0.05), lag=10, emit="change") as live:
        assert [(await anext(live)).state for _ in range(2)] == ["running", "idle"]


def test_fit_holds_a_recording_of_changes_and_run_remembers(start, tmp_path):
    rng, rows = np.random.default_rng(0), ["time,power,mode"]
    for cycle in range(40):  # 100 s on and 300 s off, and a week's outage half way
        begin = 1772622000 + 400 * cycle + 7 * 86_400 * (cycle >= 20)
        rows += [f"{begin + t},{rng.normal(500, 10)},on" for t in range(0, 100, 5)]
        rows.append(f"{begin + 100},{rng.normal(1, 0.1)},off")
    (data := tmp_path / "plug.csv").write_text("\n".join(rows[: 1 + 21 * 20]))
    start("fit", data, "--labels", "mode", "--every", "10s", "-o", tmp_path / "m").ended()
    model = load(tmp_path / "m")
    assert (model.every, model.interval) == (10, 10)
    np.testing.assert_allclose(model.expected_stay(), [30, 10], rtol=0.1)

    data.write_text("\n".join(rows))
    command = start("run", data, "--model", tmp_path / "m", "--emit", "filtered,stale").ended()
    before = [record["type"] for record in command.records].index("stale")
    assert [record["state"] for record in command.records[:800]] == (
        ["on"] * 10 + ["off"] * 30
    ) * 20
    assert (before, len(command.records) - before) == (pytest.approx(771 + 500, abs=20), 1 + 771)
    assert not any(record["alarm"] for record in command.records)


def test_the_end_of_msgpack_on_standard_input_ends_only_its_own_sensors(run):
    command = run("-", "udp://:0", "--lag", 2, stdin=subprocess.PIPE).ready()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        port = int(re.search(r"ready: .*udp://127.0.0.1:(\d+)", command.errors)[1])
        sender.sendto(b"1\n1\n1\n", ("127.0.0.1", port))
    command.has_written(1).process.stdin.write(msgpack.packb({"key": "piped", "power": 500}))
    command.process.stdin.close()
    found = states(command.has_written(2).stop().records)
    assert found == [("127.0.0.1", "idle"), ("piped", "running")]


def test_files_beside_a_growing_file_are_not_read_again_after_a_kill(run, tmp_path):
    (old := tmp_path / "old.csv").write_text("power\n1\n1\n")
    (growing := tmp_path / "plug.csv").write_text("power\n1\noops\n")
    dead = tmp_path / "dead"
    arguments = [old, f"tail://{growing}", "--lag", 0, "--dead-letters", dead]
    run(*arguments).has_written(3).stop(signal.SIGKILL, -signal.SIGKILL)
    with growing.open("a") as file:
        file.write("500\n")
    command = run(*arguments)
    command.wait_for(lambda: "running" in [record["state"] for record in command.records]).stop()
    found = {(record["key"], record["index"], record["state"]) for record in command.records}
    repeats = {("old", 0, "idle"), ("old", 1, "idle"), ("plug", 0, "idle")}  # if the kill was early
    assert found - repeats == {("plug", 1, "running")}
    assert f"{growing}, line 3" in dead.read_text()


def test_several_sinks_get_the_same_records(run, mosquitto, tmp_path):
    (data := tmp_path / "plug.csv").write_text("power\n1\n500\n")
    sinks = ["-", tmp_path / "out.jsonl", tmp_path / "out.csv", mosquitto.start().url("out")]
    with subscribed(mosquitto) as messages:
        command = run(data, *(f"--to={sink}" for sink in sinks)).ended()
        wait_until(lambda: len(messages) == 2)
    assert states(command.records) == [("plug", "idle"), ("plug", "running")]
    assert messages == [("out/plug", line) for line in command.output.splitlines()]
    assert sinks[1].read_text() == command.output
    assert states(csv.DictReader(sinks[2].read_text().splitlines())) == states(command.records)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("mqtt://localhost:{port}/a/# --to mqtt://127.0.0.1:{port}/a/out", "would read what"),
        ("mqtt://:{port}/+/+/+/+ --to mqtt://:{port}/out --home-assistant", "would read what"),
        ("tail://{folder}/a.csv --to {folder}/./a.csv", "also a source"),
        ("- --to {folder}/a --dead-letters {folder}/a", "twice"),
        ("- --to mqtt://:{port}/a/+", "no wildcard"),
        ("- --to tcp://:{port}", "cannot write to"),
        ("- --home-assistant", "needs its broker"),
        ("- --every 0s", "from 10ms to 1d"),
    ],
)
def test_a_loop_or_a_wrong_sink_is_refused(run, mosquitto, tmp_path, arguments, reason):
    arguments = arguments.format(port=mosquitto.port, folder=tmp_path).split()
    assert reason in run(*arguments).ended(2).errors


def entities(messages):
    """What Home Assistant would show for each (device, entity), following the discovery topics."""
    topics, shown = dict(messages), {}
    for topic, text in topics.items():
        if re.fullmatch(r"homeassistant/(binary_)?sensor/[a-zA-Z0-9_-]+/config", topic):
            config = json.loads(text)
            field = re.fullmatch(r"{{ value_json\.(\w+) }}", config["value_template"])[1]
            value = json.loads(topics.get(config["state_topic"], "{}")).get(field)
            online = all(topics.get(each["topic"]) == "online" for each in config["availability"])
            if config["state_topic"].endswith("/status"):
                shown[config["device"]["name"], config["name"]] = value if online else "unavailable"
    return shown


def expected(key, *values):
    return dict(zip([(key, "State"), (key, "Confidence"), (key, "Alarm")], values, strict=True))


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_home_assistant_sees_each_sensor_and_when_it_is_gone(run, mosquitto, number, code):
    def send(key, *values):
        mosquitto.publish([("in", json.dumps({"key": key, "power": x})) for x in values])

    gone = ["unavailable"] * 3
    sink = mosquitto.start().url("out")
    command = run(mosquitto.url("in"), "--to", sink, "--home-assistant").ready()
    send("a/#", 500)
    send("a/+", 1, *[None] * 30)
    shown = expected("a/#", "running", 100, "OFF") | expected("a/+", *gone)
    with subscribed(mosquitto) as messages:
        wait_until(lambda: entities(messages) == shown)
    mosquitto.stop()  # and it forgets all that was retained
    with subscribed(mosquitto.start()) as messages:
        wait_until(lambda: entities(messages) == shown and "subscribed again" in command.errors)
        send("a/+", *range(9000, 9050))
        wait_until(lambda: entities(messages)["a/+", "Alarm"] == "ON")
        command.stop(number, code)
        wait_until(lambda: entities(messages) == expected("a/#", *gone) | expected("a/+", *gone))


@pytest.mark.slow
def test_line_protocol_gives_the_same_records_from_a_broker_a_file_and_a_pipe(
    run, mosquitto, tmp_path
):
    lines = [
        line
        for n, watts in enumerate([1, 500, 500, 1])
        for line in (
            f"cpu,host=pi idle=9 {1772622000 + n}",
            f"m,id=7 power={watts}i {1772622000 + n}",
        )
    ]
    (data := tmp_path / "points.lp").write_text("\n".join(lines))
    live = run(mosquitto.start().url("telegraf/#"), "--lag", 0).ready()
    mosquitto.publish([("telegraf/pi", "\n".join(lines))])
    records = live.has_written(4).stop().records
    assert states(records) == [("m,id=7", s) for s in ("idle", "running", "running", "idle")]
    with data.open() as piped:
        commands = [run(data, "--lag", 0).ended(), run("-", "--lag", 0, stdin=piped).ended()]
    assert [command.records for command in commands] == [records] * 2
