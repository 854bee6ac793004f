import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from itertools import takewhile
from types import SimpleNamespace
from urllib.parse import urljoin

import numpy as np
import pytest

from streamhmm import HMM, Categorical
from streamhmm.transports.embedded_broker import free_port
from tests.brokers import PATIENCE
from tests.web.services import FAULT, MARKUP, Service, readings


def test_a_sensor_is_listed_with_its_state_and_its_time_in_it(serve, pump):
    service, amps = serve(), [0.9, 1.1] * 10 + [5.1, 4.9] * 5
    assert service.json("/api/sensors") == []
    service.send(*readings("pump1", amps))
    assert service.json("/api/sensors") == [
        {
            "key": "pump1",
            "state": "running",
            "states": ["idle", "running"],
            "legend": [
                {"state": state, "name": None, "colour": n, "rest": not n}
                | {"level": pump.emission.means[n, 0], "channel": "amps"}
                for n, state in enumerate(pump.states)
            ],
            "confidence": pytest.approx(pump.filter(amps)[-1, 1]),
            "readings": 30,
            "time": "2026-03-04T11:00:29Z",
            "reported": "2026-03-04T11:00:29Z",
            "valued": "2026-03-04T11:00:29Z",
            "silent_seconds": pytest.approx(0, abs=PATIENCE),
            "since": "2026-03-04T11:00:20Z",
            "since_is_exact": True,
            "seconds_in_state": 9,
            "readings_in_state": 10,
            "alarm": False,
            "alarm_channels": [],
            "stale": False,
            "frozen": False,
            "drift": 0,
            "cycle": {"start": "2026-03-04T11:00:20Z", "remaining": None},
            "timeline": [[0, False, 20], [1, False, 10]],
        }
    ]


def test_a_sensors_history_is_strict_json_and_shows_its_drift(serve, pump):
    service, amps = serve(), np.random.default_rng(0).normal(4.5, 1, 900).tolist()
    service.send(*readings("a/b ?", [*amps, None, 1e300]))
    sensor = service.json("/api/sensor", key="a/b ?")
    assert sensor["history"]["values"] == [[*amps, None, 1e300]]
    assert sensor["history"]["smoothed"][1][-3:] == [None] * 3
    assert sensor["learned"]["shift"][1][0] == pytest.approx(0.5, abs=0.15)
    assert service.ask("/api/sensor?key=nobody").status == 404


def test_the_pages_of_the_list_hold_each_sensor_once(serve):
    service, keys = serve(), [f"pump{number}" for number in range(250)]
    service.send(*({"key": key, "amps": 1} for key in reversed(keys)))
    listed, path = [], "/api/sensors"
    while path:
        response = service.ask(path)
        listed += [each["key"] for each in json.loads(response.text)]
        link = response.getheader("Link")
        path = link and urljoin(path, re.fullmatch('<(.*)>; rel="next"', link)[1])
    assert listed == keys
    assert service.ask("/api/sensors?search=pump24").getheader("X-Total-Count") == "11"
    for query in ("limit=0", "limit=1001", "limit=ten", "offset=-1"):
        response = service.ask(f"/api/sensors?{query}")
        assert (response.status, query.split("=")[0] in response.text) == (400, True)


def test_metrics_count_readings_rejections_and_alarms(serve):
    service = serve()
    service.send(*readings("pump1", FAULT), {"volts": 1}, {"amps": "many"})
    metrics = service.metrics()
    assert metrics["streamhmm_readings_total",] == len(FAULT)
    assert metrics["streamhmm_alarms_total",] == metrics["streamhmm_sensors_in_alarm",] == 1
    rejections = {key[1]: count for key, count in metrics.items() if "rejections" in key[0]}
    assert [rejections[reason] for reason in ("channels", "value", "syntax")] == [1, 1, 0]
    assert metrics["streamhmm_latency_seconds_sum",] > metrics["streamhmm_queue_bytes",] == 0
    assert [up for key, up in metrics.items() if key[0] == "streamhmm_connected"] == [1]
    assert "pump1" not in service.ask("/metrics").text


def test_series_for_each_sensor_are_opt_in_and_keep_keys_as_text(serve):
    service, key = serve("--metrics-per-sensor"), MARKUP + '"} 1\nstreamhmm_sensors 9\\'
    service.send(*readings(key, [4, 5]))
    metrics = service.metrics()
    assert [metrics["streamhmm_sensor_state", key, each] for each in ("idle", "running")] == [0, 1]
    assert metrics["streamhmm_sensors",] == 1


def test_health_fails_while_the_broker_is_away(start, pump_file, serve):
    assert serve().json("/healthz")["status"] == "ok"
    source = f"mqtt://user:secret@127.0.0.1:{free_port()}/plant/+"
    command = start("run", source, "--model", pump_file, "--no-state", "--http", "0")
    response = Service(command.wait_for(lambda: "trying again" in command.errors)).ask("/healthz")
    assert response.status == 503
    assert "disconnected" in response.text
    assert "secret" not in response.text


def test_restored_sensors_are_listed_before_their_next_reading(serve, tmp_path):
    first = serve(state=tmp_path / "state")
    first.send(*readings("hot", FAULT), *readings("dead", [1] + [None] * 25))
    message = first.json("/api/sensor", key="hot")["alarm_message"]
    first.command.stop()
    listed = serve(state=tmp_path / "state").json("/api/sensors")
    facts = [[each[name] for name in ("key", "readings", "alarm", "stale")] for each in listed]
    assert facts == [["hot", len(FAULT), True, False], ["dead", 26, False, True]]
    why = [listed[0][f"alarm_{name}"] for name in ("kind", "channels", "message")]
    assert why == ["level", ["amps"], message]


def test_a_stay_goes_on_through_a_restart(serve, tmp_path):
    first = serve(state=tmp_path / "state")
    first.send(*readings("pump1", [0.9, 1.1] * 10))
    first.command.stop()
    service = serve(state=tmp_path / "state")
    service.send(*readings("pump1", [0.9, 1.1] * 5, 20))
    sensor = service.json("/api/sensor", key="pump1")
    assert (sensor["since_is_exact"], sensor["seconds_in_state"]) == (True, 29)
    service.send(*readings("pump1", [5.1, 4.9] * 5, 30))
    sensor = service.json("/api/sensor", key="pump1")
    assert (sensor["since_is_exact"], sensor["seconds_in_state"]) == (True, 9)


def test_a_clock_set_back_gives_no_negative_stay(serve):
    service = serve()
    service.send(*readings("pump1", [0.9, 1.1], 100), *readings("pump1", [1]))
    sensor = service.json("/api/sensor", key="pump1")
    assert (sensor["seconds_in_state"], sensor["readings_in_state"]) == (0, 1)


def test_symbols_are_shown_by_their_positions(serve, tmp_path):
    emission = Categorical([[0.9, 0.1], [0.1, 0.9]], symbols=["shut", "open"])
    HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, channels=["door"]).save(tmp_path / "m")
    service = serve(model=tmp_path / "m")
    service.send(*({"key": "a", "door": door} for door in ("open", "shut", None)))
    sensor = service.json("/api/sensor", key="a")
    assert (sensor["history"]["values"], sensor["symbols"]) == ([[1, 0, None]], [["shut", "open"]])


def test_a_browser_that_reads_nothing_holds_up_neither_readings_nor_the_stop(serve):
    service = serve()
    with socket.create_connection(("127.0.0.1", service.port)) as browser:
        browser.sendall(b"GET /static/chart.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)
        service.send(*readings("pump1", [1, 4] * 2000))
        assert "4000 readings" in service.command.stop().errors


def test_on_a_terminal_the_server_outlasts_a_file(start, pump_file, tmp_path):
    (tmp_path / "a.csv").write_text("amps\n1\n4\n")
    screen, terminal = pty.openpty()
    run = start("run", tmp_path / "a.csv", "--model", pump_file, "--http", "0", stderr=terminal)
    os.close(terminal)
    with open(screen) as lines:
        shown = "".join(takewhile(lambda line: "until Ctrl-C" not in line, lines))
        (sensor,) = Service(SimpleNamespace(errors=shown)).json("/api/sensors")
        assert (sensor["readings"], sensor["time"], sensor["seconds_in_state"]) == (2, None, None)
        run.stop(signal.SIGINT)


def test_the_web_libraries_load_only_with_http(pump_file, tmp_path):
    (tmp_path / "a.csv").write_text("amps\n1\n4\n")
    command = [sys.executable, "-X", "importtime", "-m", "streamhmm", "run", tmp_path / "a.csv"]
    for flags in [], ["--http", "0"]:
        run = subprocess.run([*command, "--model", pump_file, *flags], capture_output=True)
        assert run.returncode == 0
        for library in b"aiohttp", b"prometheus_client", b"streamhmm.web":
            assert (library in run.stderr) == bool(flags)
