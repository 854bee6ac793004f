import json

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from streamhmm.web.history_api import handlers
from tests.events import NOW, Kept, table
from tests.service.history.plants import service
from tests.web.services import readings


@pytest.fixture
async def client(tmp_path):
    with service(tmp_path / "state", sinks=[kept := Kept()]) as pipeline:
        values = np.tile(np.repeat([[0], [2000]], 60, axis=0), (6, 1))  # an hour each, from 11:00Z
        pipeline.process([table(NOW + 60 * np.arange(720), values, key) for key in "ab"])
        pipeline.finish()
    answers, app = (
        handlers(pipeline.history) | {"/none": handlers(None)["/api/totals"]},
        web.Application(),
    )

    async def answer(request):
        return answers[request.path](request)

    app.add_routes(web.get(address, answer) for address in answers)
    async with TestClient(TestServer(app)) as client:
        client.kept = kept
        yield client


async def test_lists_are_the_records_and_come_in_pages(client):
    for of in "episodes", "cycles":
        address, found = f"/api/{of}?key=a&limit=4", []
        while address:
            response = await client.get(address)
            found += await response.json()
            address = response.links and response.links["next"]["url"].path_qs
        written = [json.loads(x.to_json()) for x in client.kept.of(of[:-1]) if x.key == "a"]
        assert found == written
        assert int(response.headers["X-Total-Count"]) == len(found) > 4


@pytest.mark.parametrize("zone", ["timezone=Europe/Oslo", "timezone=+01:00", "timezone=%2B01:00"])
async def test_totals_take_the_commands_flags(client, zone):
    span = "since=2026-03-04T13:30&until=2026-03-04T16:30:00+01:00"
    found = await (await client.get(f"/api/totals?key=b&by=2h&{span}&{zone}")).json()
    assert [(x["start"], x["state"], x["seconds"], x["starts"]) for x in found] == [
        ("2026-03-04T13:30:00+01:00", "off", 3600, 1),
        ("2026-03-04T13:30:00+01:00", "running", 3600, 1),
        ("2026-03-04T15:30:00+01:00", "off", 1800, 1),
        ("2026-03-04T15:30:00+01:00", "running", 1800, 0),
    ]


@pytest.mark.parametrize(
    ("given", "start"), [("2026", "01-01"), ("2026-03", "03-01"), ("20260304", "03-04")]
)
async def test_a_year_a_month_or_a_day_is_its_first_moment(client, given, start):
    address = f"/api/totals?key=b&since={given}&until=2027&timezone=Europe/Oslo"
    found = await (await client.get(address)).json()
    assert {x["start"] for x in found} == {f"2026-{start}T00:00:00+01:00"}


async def test_a_refusal_names_its_cause(client):
    for address, status, cause in [
        ("/api/totals?key=c", 404, "no sensor with the key 'c'"),
        ("/api/totals?since=yesterday", 400, "since: 'yesterday' is not a time"),
        ("/api/totals?since=2026-03-05&until=2026-03-04", 400, "until: "),
        ("/api/totals?by=shift", 400, "06:00,14:00,22:00"),
        ("/api/totals?by=1s&since=0", 400, "over 100,000 periods"),
        ("/api/totals?timezone=Mars/Olympus", 400, "not a time zone"),
        ("/api/alarms?by=8h", 400, "only totals"),
        ("/api/cycles?limit=0", 400, "limit: "),
        ("/api/cycles?snice=0", 400, "did you mean 'since'"),
        ("/none", 404, "--no-history"),
    ]:
        response = await client.get(address)
        assert (response.status, cause in await response.text()) == (status, True), address


def test_metrics_count_seconds_and_starts_through_a_restart(serve, tmp_path):
    def counters(service):
        metrics = service.metrics()
        names = [f"streamhmm_sensor_state_{name}_total" for name in ("seconds", "starts")]
        return [metrics.get((name, "k", state)) for name in names for state in ("idle", "running")]

    first = serve("--metrics-per-sensor", state=tmp_path / "state")
    first.send(*readings("k", [0] * 10 + [5] * 20 + [0] * 10))
    first.command.wait_for(lambda: counters(first) == [16, 20, 2, 1])  # the lag is 3
    totals = [(each["state"], each["seconds"]) for each in first.json("/api/totals")]
    assert totals == [("idle", 20), ("running", 20)]
    first.command.process.kill()
    assert counters(serve("--metrics-per-sensor", state=tmp_path / "state")) == [16, 20, 2, 1]
