"""One dashboard for several routes."""

import asyncio
import threading

import numpy as np
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client import CollectorRegistry

from streamhmm.service import runner
from streamhmm.service.config import Route
from streamhmm.service.pipeline import Pipeline
from streamhmm.transports.embedded_broker import free_port
from streamhmm.transports.iterables import IterableSource
from streamhmm.web.access import Access
from streamhmm.web.app import application
from streamhmm.web.board import Board
from streamhmm.web.views import Views
from tests.brokers import PATIENCE
from tests.events import Kept
from tests.web.pages import until
from tests.web.services import FAULT, Service, fridge, readings


def test_two_routes_may_use_one_key(plant, start, tmp_path):
    plant.send(*readings("a", FAULT))
    plant.send(*fridge("a", 90), *fridge("b", 0), source=1)
    plant.send({"key": "a", "power": 3}, source=2)
    listed = [(s["route"], s["key"], s["state"], s["alarm"]) for s in plant.json("/api/sensors")]
    assert listed == [
        ("pumps", "a", "running", True),
        ("fridges", "a", "cooling", False),
        ("fridges", "b", "rest", False),
        ("plugs", "a", None, False),
    ]
    assert plant.json("/api/sensor", key="a", route="fridges")["channels"] == ["celsius", "watts"]
    assert plant.json("/api/sensor", key="b")["route"] == "fridges"
    assert plant.json("/api/sensor", key="a", route="plugs")["readings"] == 1
    assert plant.ask("/api/sensor?key=b&route=pumps").status == 404
    unclear = plant.ask("/api/sensor?key=a")
    assert (unclear.status, "pumps, fridges, plugs" in unclear.text) == (400, True)
    assert len(plant.json("/api/sensors", route="fridges")) == 2

    status, metrics = plant.json("/api/status"), plant.metrics()
    assert (status["sensors"], status["routes"]["fridges"]["sensors"]) == (4, 2)
    assert [metrics["streamhmm_alarms_total", route] for route in ("pumps", "fridges")] == [1, 0]
    assert metrics["streamhmm_sensor_state", "a", "fridges", "cooling"] == 1

    start("forget", tmp_path / "plant.state", "a", "--route", "pumps").ended()
    assert [each["route"] for each in plant.json("/api/sensors", search="a")] == [
        "fridges",
        "plugs",
    ]
    assert plant.json("/api/status")["in_alarm"] == 0


def test_alarms_and_notices_are_given_in_the_records_words(serve):
    service = serve("--emit", "alarm,notice")
    quiet = np.random.default_rng(0).normal(1, 0.3, 3000).tolist()
    service.send(*readings("spiky", [*quiet, 30, *quiet[:30]]), *readings("hot", FAULT))
    records = {(each["type"], each["key"]): each for each in service.command.records}
    hot, alarm = service.json("/api/sensor", key="hot"), records["alarm", "hot"]
    assert (hot["alarm_kind"], hot["alarm_message"]) == (alarm["kind"], alarm["message"])

    def notices():
        return service.json("/data/alarms", of="notices", search="spiky")["listed"]

    notice = until(lambda: [each for each in notices() if each["index"] == 3000])[0]
    assert (notice["index"], notice["message"]) == (3000, records["notice", "spiky"]["message"])


def test_a_stay_does_not_span_an_outage(serve):
    service = serve()
    service.send(*readings("a", [0.9, 1.1] * 25), *readings("a", [0.9, 1.1] * 25, 86_400))
    assert service.json("/api/sensor", key="a")["seconds_in_state"] == 49


def test_the_metrics_show_what_waits_for_a_sink_that_is_down(start, pump_file):
    sink = f"mqtt://127.0.0.1:{free_port()}/out"
    flags = "--model", pump_file, "--no-state", "--http", 0, "--emit", "filtered", "--to", sink
    service = Service(start("run", "tcp://:0", *flags).ready())
    service.send(*readings("a", [1, 1, 1]))
    waiting = [count for (name, *_), count in service.metrics().items() if "outbox_rec" in name]
    assert waiting == [3]
    assert service.ask("/healthz").status == 503


async def test_health_fails_while_the_pipeline_is_stuck(monkeypatch, pump):
    entered, released = threading.Event(), threading.Event()

    class Jammed(Kept):
        def write(self, records):
            entered.set()
            released.wait()

    async def one_reading():
        yield {"amps": 1}
        await asyncio.Event().wait()

    source = IterableSource(one_reading())
    source.route = ""
    running = runner.Runner(
        [source], Pipeline({"": Route("-", pump)}, [Jammed(), board := Board()])
    )
    app = application(Views(board, running), CollectorRegistry(), Access(frozenset(), True, None))
    monkeypatch.setattr(runner, "STUCK_SECONDS", 0)
    task = asyncio.create_task(running.run())
    try:
        async with TestClient(TestServer(app)) as client:
            await asyncio.to_thread(entered.wait, PATIENCE)
            response = await client.get("/healthz")
            assert (response.status, (await response.json())["status"]) == (503, "stuck")
    finally:
        released.set()
        running.stop()
        await task
