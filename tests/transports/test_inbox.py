import asyncio

from streamhmm.formats.events import Message
from streamhmm.transports.source import Inbox

MESSAGE = Message(b"1" * 1000, "topic", 0.0)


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
