import asyncio
import time

from streamhmm.formats.events import LAG, PAUSE, Listening, Messages, Tick
from streamhmm.transports import inbox as inboxes
from streamhmm.transports.inbox import Inbox

MESSAGE = Messages([b"1" * 1000], "topic", 0.0)


async def test_a_batch_is_whatever_has_arrived():
    inbox = Inbox()
    for count in (1, 3):
        for _ in range(count):
            await inbox.put([MESSAGE])
        assert len(await inbox.take()) == count


async def test_a_full_inbox_holds_its_source_back_until_there_is_room():
    inbox = Inbox(capacity=1000)
    putting = asyncio.create_task(inbox.put([MESSAGE]))
    await asyncio.sleep(0)
    assert not putting.done()
    await inbox.take()
    await asyncio.sleep(0)
    assert putting.done()


async def test_what_a_cancelled_source_had_read_is_still_taken():
    inbox = Inbox(capacity=1000)
    putting = asyncio.create_task(inbox.put([MESSAGE]))
    await asyncio.sleep(0)
    putting.cancel()
    inbox.close()
    assert [delivery.events for delivery in await inbox.take()] == [[MESSAGE]]
    assert await inbox.take() == []


async def test_a_suspension_is_announced_before_what_waited_through_it(monkeypatch):
    monkeypatch.setattr(inboxes, "_PAUSE_SECONDS", 0.5)
    inbox, events = Inbox(), []
    ticking = asyncio.create_task(inbox.tick(lambda: 0))
    await asyncio.sleep(0)
    time.sleep(0.6)
    inbox.add([Messages([b"1"], "topic", time.time())])
    while not (events and isinstance(events[-1], Tick)):
        events += [event for delivery in await inbox.take() for event in delivery.events]
    ticking.cancel()
    left, waiting, returned = events[:3]
    assert (type(left), left.source, left.on, waiting.waited) == (Listening, PAUSE, False, True)
    assert returned.on
    assert returned.time - left.time > 0.6


async def test_a_short_stall_is_announced_once_and_is_no_absence(monkeypatch):
    monkeypatch.setattr(inboxes, "_PAUSE_SECONDS", 1000)
    inbox = Inbox()
    ticking = asyncio.create_task(inbox.tick(lambda: 0))
    await asyncio.sleep(0)
    time.sleep(0.4)
    inbox.add([message := Messages([b"1"], "topic", time.time())])
    ticking.cancel()
    lag, after = [event for delivery in await inbox.take() for event in delivery.events]
    assert (lag.source, lag.on, after, after.waited) == (LAG, True, message, False)
