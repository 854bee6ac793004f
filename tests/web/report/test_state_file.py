"""A report of what a service has kept."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from streamhmm import HMM, Gaussian
from streamhmm.formats.events import Command
from streamhmm.service.history.reader import History
from streamhmm.service.state import outside
from tests.brokers import wait_until
from tests.commands import STREAMHMM
from tests.motors import motor, vibration
from tests.web.report.conftest import START, lanes, rows, shown

DAY = 1440  # readings
PUMP = HMM(
    [0.5, 0.5],
    [[0.998, 0.002], [0.002, 0.998]],
    Gaussian([[0, 50], [20, 50]], np.ones((2, 2))),
    states=["idle", "on"],
    channels=["amps", "heat"],
    interval=60,
)


def send(service, readings):
    """Each key and value, a second apart."""
    port = int(service.command.errors.split("ready: ")[1].split()[0].rpartition(":")[2].strip(","))
    with socket.create_connection(("127.0.0.1", port)) as sender:
        for second, (key, amps) in enumerate(readings):
            reading = {"key": key, "time": START + second, "amps": amps}
            sender.sendall(json.dumps(reading).encode() + b"\n")


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Nine days of two routes. Each pump runs from 08:00 to 16:00.

    On the last day, p1 is hot from 10:00 to 11:00, and p2 is unplugged at noon.
    """
    tmp_path = tmp_path_factory.mktemp("plant")
    minute, rng = np.arange(9 * DAY), np.random.default_rng(0)
    on = minute % DAY // 480 == 1
    frames = []
    for key in "p1", "p2":
        amps, heat = rng.uniform([-1, 49], [1, 51], (len(minute), 2)).round(2).T
        heat[minute // 60 == 8 * 24 + 10] += 40 * (key == "p1")
        frame = {"time": START + 60 * minute, "key": key, "amps": amps + 20 * on, "heat": heat}
        frames.append(pd.DataFrame(frame)[: None if key == "p1" else -720])
    pd.concat(frames).sort_values("time").to_csv(tmp_path / "pumps.csv", index=False)
    frames[0].assign(amps=frames[0]["amps"] - 20 * on, heat=frames[1]["heat"]).to_csv(
        tmp_path / "spare.csv", index=False
    )
    PUMP.save(tmp_path / "pump.model")
    (tmp_path / "plant.toml").write_text("""
        state = "plant.state"
        routes.pumps = { sources = ["pumps.csv"], model = "pump.model" }
        routes.spare = { sources = ["spare.csv"], model = "pump.model", no_learn = true }
        sinks = [{ to = "alarms.jsonl", emit = ["alarm"] }]
    """)
    subprocess.run([*STREAMHMM, "run", "--config", tmp_path / "plant.toml"], check=True)
    return tmp_path / "plant.state"


@pytest.mark.slow
def test_a_week_of_the_plant_is_one_page(plant, report_of, page):
    written = report_of(plant)
    assert len(written.text) < 1_500_000
    written.open_in(page)
    assert page.inner_text("#period") == "2026-03-06 00:00:00 to 2026-03-13 00:00:00, UTC"
    assert page.inner_text("#verdict h2") == "1 of 3 sensors had an alarm"
    assert sorted(row[:3] for row in rows(page, "sensors"))[:2] == [
        ["pumps/p1 fits well", "idle 112 h 0 min on 56 h 0 min", "7"],
        ["pumps/p2 fits well", "idle 104 h 0 min on 52 h 0 min no data 12 h 0 min", "7"],
    ]
    began = json.loads(plant.with_name("alarms.jsonl").read_text().split("\n")[0])
    ((start, key, _, cause),) = rows(page, "alarms")
    assert (start, key) == (began["time"][:19].replace("T", " "), "pumps/p1")
    assert cause == began["message"]

    page.click("#alarms a")
    page.reload()
    expect(page.locator(".lane.marked")).to_be_in_viewport()
    assert lanes(page) == ["cycles", "heat", "amps", "surprise, in nats"]
    hot = START + (8 * 24 + 10) * 3600
    assert hot - 7200 < shown(page)[0] < hot < shown(page)[1] < hot + 3 * 3600
    assert sum(hot <= x < hot + 3600 and y > 85 for x, y in written.points(0, 1)) >= 30
    _, on = rows(page, "states")
    assert on[:2] == ["on", "56 h 0 min 33.3%"]
    assert [float(cell.split()[0]) for cell in on[2:4]] == pytest.approx([20, 50], abs=0.2)
    assert rows(page, "cycles")[0][:3] == ["2026-03-06 08:00:00", "16:00:00", "8 h 0 min"]
    page.go_back()
    page.select_option("select", "pumps/p2")
    assert rows(page, "cycles")[-1][:2] == ["2026-03-12 08:00:00", "not finished"]


def test_a_span_a_sensor_a_zone_and_peoples_names_for_the_states(plant, report_of, page, tmp_path):
    plant = Path(shutil.copy(plant, tmp_path))
    outside.request(plant, Command("name", "p1", {"on": "pumping"}, route="pumps"))
    span = "--since", "2026-03-05T10:00", "--until", "2026-03-05T22:00", "--timezone", "+01:00"
    report_of(plant, "--sensor", "p1", "--route", "pumps", *span).open_in(page)
    assert rows(page, "episodes") == [
        ["pumping", "2026-03-05 10:00:00", "17:00:00", "7 h 0 min"],
        ["idle", "2026-03-05 17:00:00", "22:00:00", "5 h 0 min"],
    ]
    assert "Only the sensor “p1”" in page.inner_text(".caution")


def test_mistakes_are_named(plant, command, capsys):
    def refused(*flags):
        with suppress(SystemExit):
            assert command("report", plant, "-o", plant.with_name("page.html"), *flags) == 1
        return capsys.readouterr().err

    assert "no sensor with the key 'p9'" in refused("--sensor", "p9")
    assert "has a history from 2026-03-04 00:00:00" in refused("--since", "2027-01-01")
    assert "has a history from 2026-03-04 00:00:00" in refused("--until", "2020-01-01")
    assert "--since: " in refused("--since", "whenever")
    assert "--lag is for a recording" in refused("--lag", "0")
    assert not plant.with_name("page.html").exists()


@pytest.mark.slow
def test_a_running_service_shows_the_stay_under_way(serve, report_of, tmp_path, page):
    service, state = serve(state=tmp_path / "live.state"), tmp_path / "live.state"
    both = ([("dead", "unavailable"), ("on", 4 + np.sin(n))] for n in range(50))
    send(service, chain.from_iterable(both))
    history = History.of_file(state)
    wait_until(lambda: any(each.last > START + 98 for each in history.sensors("on")))
    report_of(state).open_in(page)
    assert rows(page, "sensors")[0][0] == "dead no data"
    page.select_option("select", "on")
    _, time, level, _ = rows(page, "states")[1]
    assert time.endswith(" s 100%")
    assert 3.5 < float(level.split()[0]) < 4.5


@pytest.mark.slow
def test_a_model_with_a_window_has_its_frequencies(saved, start, report_of, tmp_path, page):
    X, state = vibration(30, 180, 30), tmp_path / "motor.state"
    arguments = saved(motor(30, 180), {"time": np.arange(len(X)) / 1000, "shake": X.ravel()})
    start("run", *arguments, "--state", state, "--emit", "change").ended()
    report_of(state).open_in(page)
    assert [row[-2] for row in rows(page, "states")] == ["30", "180"]


@pytest.mark.slow
def test_a_sensor_in_its_warm_up_is_not_passed_over_in_silence(serve, report_of, tmp_path):
    service = serve(model=None, state=(state := tmp_path / "live.state"))
    send(service, [("new", 1.0), *(("old", np.sin(n)) for n in range(400))])
    wait_until(lambda: any(each.last > START + 300 for each in History.of_file(state).sensors()))
    assert "Still in a warm-up, and left out: 1 sensor." in report_of(state).text
