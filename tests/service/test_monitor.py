import asyncio
import itertools
import json
import subprocess

import aiomqtt
import numpy as np
import pytest

import streamhmm
from streamhmm import OnlineEM, Stream, monitor
from tests.brokers import wait_until


async def each(items):
    for item in items:
        yield item


async def first(count, live):
    return [await anext(live) for _ in range(count)]


def running(records):
    return [record.probabilities["running"] for record in records]


async def test_an_iterable_gives_what_a_stream_gives_to_its_end(pump):
    X, learn = pump.sample(1000, rng=0)[1], OnlineEM(every=64)
    async with monitor(each(X), pump, lag=5, learn=learn) as live:
        records = [record async for record in live]
    stream = Stream(pump, lag=5, learn=learn)
    expected = np.vstack([stream.update_many(X).smoothed[5:], stream.pending()])
    np.testing.assert_allclose(running(records), expected[:, 1], atol=1e-9)
    assert (live.readings, live.rejected) == (1000, 0)


async def test_an_iterable_may_reuse_its_reading(pump):
    async def refilled():
        reading = {}
        for reading["amps"] in (0, 5, 0):
            yield reading

    async with monitor(refilled(), pump) as live:
        records = [record async for record in live]
    np.testing.assert_allclose(running(records), pump.filter([0, 5, 0])[:, 1])


async def test_a_path_is_replayed(pump, tmp_path):
    (tmp_path / "pump7.csv").write_text("amps\n1.1\n0.9\n4.2\n3.8\n")
    async with monitor(tmp_path / "pump7.csv", pump, lag=2, emit=["change"]) as live:
        changes = [(record.key, record.index, record.state) async for record in live]
    assert changes == [("pump7", 0, "idle"), ("pump7", 2, "running")]


async def test_a_url_is_subscribed_before_the_block_begins(pump, broker):
    messages = [(f"plant/{key}/data", json.dumps({"amps": 4})) for key in "abababa"]
    async with monitor(broker.url("plant/{key}/data"), pump, lag=2) as live:
        await asyncio.to_thread(broker.publish, messages)
        records = await first(3, live)
    assert [(r.key, r.index) for r in records] == [("a", 0), ("b", 0), ("a", 1)]
    assert [record async for record in live] == [], "stopping leaves the last readings pending"


async def test_an_aiomqtt_clients_messages_are_a_source(pump, broker):
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("plant/#", qos=1)
        async with monitor(client.messages, pump) as live:
            await client.publish("plant/a", "broken", qos=1)
            await client.publish("plant/a", 4.5, qos=1)
            record = await anext(live)
    assert (record.key, record.state, live.rejected) == ("plant/a", "running", 1)


async def test_a_lone_reading_is_not_held_back_and_a_timeout_loses_nothing(pump):
    go = asyncio.Event()

    async def one_then_silence():
        await go.wait()
        yield 1.0
        await asyncio.Event().wait()

    tasks = asyncio.all_tasks()
    async with monitor(one_then_silence(), pump) as live:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(live), 0.05)
        go.set()
        assert (await anext(live)).index == 0
    assert asyncio.all_tasks() == tasks


async def test_a_slow_consumer_slows_the_source_and_leaving_drains(pump):
    taken = itertools.count()
    async with monitor(each(1.0 for _ in taken), pump) as live:
        await anext(live)
        async with asyncio.timeout(60):
            marks = [-2, next(taken)]
            while marks[-1] > marks[-2] + 1:  # until only this loop is counting
                await asyncio.sleep(0.2)
                marks.append(next(taken))
    assert marks[-1] < 100_000
    assert [record.index async for record in live] == list(range(1, live.readings))
    assert live.readings == next(taken) - (len(marks) - 1)


async def test_a_sources_error_comes_after_the_records_before_it(pump):
    async def failing():
        yield 1.0
        raise ConnectionError("cable cut")

    async with monitor(failing(), pump) as live:
        assert (await anext(live)).index == 0
        with pytest.raises(ConnectionError, match="cable cut"):
            await anext(live)


async def test_cancelling_while_the_broker_is_down_leaves_nothing_running(pump, mosquitto):
    tasks = asyncio.all_tasks()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.3), monitor(mosquitto.url("plant/#"), pump):
            pytest.fail("there is no broker to be subscribed to")
    assert asyncio.all_tasks() == tasks


@pytest.mark.parametrize(
    ("source", "options", "error", "reason"),
    [
        ("absent.csv", {}, FileNotFoundError, "absent.csv"),
        ([1.0, 2.0], {}, TypeError, "async iterable"),
        ("mqtt://127.0.0.1", {}, ValueError, "no topic"),
        ("absent.csv", {"emit": ["smooth"]}, ValueError, "choose from"),
    ],
)
async def test_a_mistake_is_raised_on_entering(pump, source, options, error, reason):
    with pytest.raises(error, match=reason):
        async with monitor(source, pump, **options):
            pytest.fail("the block was entered")


async def test_with_state_the_next_monitor_starts_at_the_first_unread_record(pump, tmp_path):
    async def ten_then_silence():
        for _ in range(10):
            yield 1.0
        await asyncio.Event().wait()

    read = []
    for count in (3, 12, 15):
        async with monitor(ten_then_silence(), pump, state=tmp_path / "state") as live:
            read += await first(count, live)
    assert [record.index for record in read] == list(range(30))


async def test_a_kill_repeats_the_record_in_hand_and_loses_none_that_waited(pump, tmp_path):
    readings, state, copy = asyncio.Queue(), tmp_path / "running", tmp_path / "killed"

    async def fed():
        while True:
            yield await readings.get()

    state.mkdir()
    async with monitor(fed(), pump, state=state / "state") as live:
        for count in range(1, 7):
            readings.put_nowait(1.0)
            await asyncio.to_thread(wait_until, lambda count=count: live.readings == count)
            if count <= 3:
                await anext(live)
        subprocess.run(["cp", "-r", state, copy], check=True)  # the files as a kill leaves them
    async with monitor(each([]), pump, state=copy / "state") as live:
        assert [record.index async for record in live] == [2, 3, 4, 5]


@pytest.mark.slow
async def test_a_command_works_between_records_however_many_wait(pump, tmp_path):
    X, options = pump.sample(5000, rng=0)[1] + 0.5, {"learn": OnlineEM(), "state": tmp_path / "s"}
    async with monitor(each(itertools.cycle(X)), pump, **options) as live:
        await first(2000, live)
        await live.freeze("sensor")
        with pytest.raises(ValueError, match="no sensor has the key 'other'"):
            await live.freeze("other")
        frozen = live.model_of("sensor")
        assert (live.drift("sensor").shift > 0.2).all()
    async with monitor(each(itertools.cycle(X)), pump, **options) as live:
        async for _ in live:
            if live.readings > 1000:
                break
        assert (live.keys(), live.model_of("sensor")) == (["sensor"], frozen)
        await live.reset("sensor")
        assert live.model_of("sensor") == pump
    with pytest.raises(RuntimeError, match="has ended"):
        await live.resume("sensor")


async def test_sensitivity_sets_the_alarm(pump):
    X, counts = pump.sample(1000, rng=0)[1] + 1.5, []
    for sensitivity in (0.3, 3):
        async with monitor(each(X), pump, sensitivity=sensitivity) as live:
            counts.append(sum([record.alarm async for record in live]))
        assert counts[-1] == Stream(pump, sensitivity=sensitivity).update_many(X).alarm.sum()
    assert counts[0] < counts[1]


async def test_it_takes_every_reading_that_a_stream_takes(pump):
    async def records(model, readings):
        async def source():
            for reading in readings:
                yield reading

        async with monitor(source(), model) as live:
            return [record async for record in live]

    times = [np.datetime64("2020-01-01"), np.int64(1_577_836_801), np.nan, 1e300]
    found = await records(pump, [{"amps": 3.0, "time": time} for time in times])
    assert [record.index for record in found] == [0, 1, 2, 3]
    assert [record.time.timestamp() for record in found[:2]] == [1_577_836_800, 1_577_836_801]

    scored = pump.replace(emission=streamhmm.LogLikelihoods(2), channels=None)
    (record,) = await records(scored, [[-np.inf, 0.0]])
    assert list(record.probabilities.values()) == [0, 1]
