"""Several routes in one `monitor`, and the fields that a route has."""

import asyncio
from datetime import timedelta, timezone, tzinfo

import pytest

from streamhmm import OnlineEM, Route, monitor
from streamhmm.service import runner
from tests.events import NOW


async def each(items):
    for item in items:
        yield item


async def records_of(*arguments, **fields):
    async with monitor(*arguments, **fields) as live:
        return [record async for record in live], live


def amps(key, count=40, name="amps"):
    return [{"key": key, name: 1 + 3 * (n // 10 % 2), "time": NOW + n} for n in range(count)]


async def test_each_route_gives_what_it_gives_alone_though_they_share_a_key(pump):
    def routes():
        return {
            "pumps": Route(each(amps("a")), pump, lag=3, learn=OnlineEM(every=8)),
            "fans": Route(
                [each(amps("a", 25, "I")), each(amps("b", 9, "I"))], pump, channels=["I"]
            ),
            "new": Route(each(amps("a", 30)), states=2),
        }

    together, live = await records_of(routes())
    for name, route in routes().items():
        alone, _ = await records_of({name: route})
        assert len(alone) == {"pumps": 40, "fans": 34, "new": 30}[name]
        assert sorted((r for r in together if r.route == name), key=str) == sorted(alone, key=str)
    assert live.model_of("b") == live.model_of("a", "fans") != live.model_of("a", "pumps")
    with pytest.raises(ValueError, match="a key in the routes pumps and fans and new"):
        live.model_of("a")


@pytest.mark.parametrize("count", [2, 20])
async def test_other_keys_are_passed_over_and_not_rejected(pump, count):
    others = [*amps("lamp", count), {"key": "door", "open": True}, {"key": "x", "amps": "high"}]
    items = [*others, *amps("plug_1", count), *amps("washer", count), *amps("washer2", count)]
    records, live = await records_of(each(items), pump, keys=["washer", "plug_*"])
    assert (live.keys(), live.rejected, len(records)) == (["plug_1", "washer"], 0, 2 * count)


async def test_python_has_the_fields_of_the_command_line(pump, tmp_path):
    items = [{"id": 7, "at": f"2026-03-04 12:00:{s:02}", "I": {"rms": 4}} for s in (0, 30)]
    fields = {"key": "id", "time": "at", "timezone": "Europe/Oslo", "every": "10s"}
    records, _ = await records_of(each(items), pump, channels=["I.rms"], **fields)
    assert [(r.key, r.time.timestamp() - NOW) for r in records] == [
        ("7", t) for t in (0, 10, 20, 30)
    ]
    (table := tmp_path / "a.csv").write_text("at;I\n04/03/2026 11:00;4,5\n")
    [record], _ = await records_of(table, pump, channels="I", date_order="dmy")
    assert (record.time.timestamp(), record.route) == (NOW, None)


@pytest.mark.parametrize(
    ("fields", "error", "reason"),
    [
        ({"chanels": ["a"]}, TypeError, "did you mean 'channels'"),
        ({"lag": -1}, ValueError, "lag: give a whole number from 0"),
        ({"every": "soon"}, ValueError, "every: give a time"),
        ({"states": 2}, ValueError, "no model"),
        ({"learn": True}, TypeError, r"learn: give OnlineEM\(\)"),
    ],
)
async def test_a_wrong_field_is_named(pump, fields, error, reason):
    with pytest.raises(error, match=reason):
        Route("tcp://:0", pump, **fields)
    with pytest.raises(error, match=reason):
        await records_of("tcp://:0", pump, **fields)


async def test_a_stop_with_no_state_says_what_a_warm_up_drops(caplog):
    async def forever():
        for item in amps("a", 30):
            yield item
        await asyncio.Event().wait()

    async with monitor(forever(), None) as live:
        while live.readings < 30:
            await asyncio.sleep(0.01)
    assert live.readings == 0
    assert "30 readings in warm-ups were dropped" in caplog.text


async def test_a_sensor_that_dies_in_its_warm_up_is_stale():
    silent = [*amps("dead", 5), {"key": "dead", "amps": None, "time": NOW + 500}]
    records, _ = await records_of(each(silent), None, emit="stale")
    assert [(record.key, record.state) for record in records] == [("dead", None)]


async def test_a_pipeline_that_is_long_at_one_thing_is_stuck(pump, monkeypatch):
    monkeypatch.setattr(runner, "STUCK_SECONDS", 0)
    async with monitor("udp://:0", pump) as live:
        assert await live._runner._in_thread(lambda: live._runner.stuck)
    assert not live._runner.stuck


async def test_two_routes_cannot_take_items_from_each_other(pump):
    route = Route(each([]), pump)
    with pytest.raises(ValueError, match="the route a has this iterable too"):
        await records_of({"a": route, "b": route})


@pytest.mark.parametrize("field", ["state", "dead_letters"])
async def test_nothing_is_written_into_a_source(pump, tmp_path, field):
    (path := tmp_path / "a.csv").write_text("amps\n1\nhigh\n")
    with pytest.raises(ValueError, match="is also a source"):
        await records_of(path, pump, **{field: path})


async def test_a_zone_with_a_name_of_its_own_leaves_a_state_file_that_opens(pump, tmp_path):
    fields = {"timezone": timezone(timedelta(hours=-8), "PST"), "state": tmp_path / "s"}
    for index in range(2):
        items = each([{"amps": 1, "time": f"2026-03-04 01:0{index}"}])
        [record], _ = await records_of(items, pump, **fields)
        assert (record.index, record.time.hour) == (index, 9)
    with pytest.raises(ValueError, match="is not a time zone"):
        Route("-", timezone=tzinfo())


def test_a_route_shows_no_password():
    assert "secret" not in repr(Route("mqtt://me:secret@localhost/a"))
