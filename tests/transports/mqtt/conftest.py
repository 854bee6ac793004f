import asyncio
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

import msgpack
import pytest

from streamhmm.formats.events import Bookmark, Listening, Messages
from streamhmm.transports.mqtt.source import mqtt_sources
from streamhmm.transports.source import Inbox
from tests.brokers import PATIENCE


class Taken(NamedTuple):
    route: str | None
    topic: str
    key: str | None
    payload: bytes
    waited: bool


class Service:
    """Stands in for the service: what it has taken and its bookmarks outlast its runs."""

    def __init__(self):
        self.taken, self.bookmarks, self.listening = [], {}, []
        self.commits = self.acknowledges = True
        self.source, self._tasks = None, []
        self.delay = 0  # of each acknowledgement, in seconds

    @property
    def has_receipts(self):
        return any(" taken " in name for name in self.bookmarks)

    def numbers(self, route=None):
        return [int(each.payload) for each in self.taken if each.route == route]

    def begin(self, *urls, state=True, capacity=1 << 24, **routes):
        [self.source] = mqtt_sources([*((None, url) for url in urls), *routes.items()])
        if state:
            self.source.resume(msgpack.unpackb(msgpack.packb(self.bookmarks)))
        self.inbox, self.ready = Inbox(capacity), asyncio.Event()
        self.commits = self.acknowledges = True
        self.ignored = 0
        self.run = asyncio.create_task(self.source.run(self.inbox, self.ready.set))
        self._tasks = [self.run, asyncio.create_task(self._work())]
        return self

    async def start(self, *urls, **options):
        self.begin(*urls, **options)
        await self.until(self.ready.is_set)
        return self

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            if self.run.done():
                self.run.result()
            await asyncio.sleep(0.005)

    async def has(self, count):
        await self.until(lambda: len(self.taken) >= count)

    async def stop(self):
        self.run.cancel()
        await asyncio.wait([self.run])
        self.inbox.close()
        await self._tasks[1]
        self.source.close()

    async def kill(self):
        """Nothing more is committed or acknowledged."""
        for task in self._tasks:
            task.cancel()
        if self.source:
            self.source.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _work(self):
        while batch := await self.inbox.take():
            for delivery in batch:
                for event in delivery.events:
                    if self.commits:
                        self._commit(event)
                    elif isinstance(event, Messages):
                        self.ignored += len(event.payloads)
                if delivery.acknowledge and self.commits and self.acknowledges:
                    if self.delay:
                        asyncio.get_running_loop().call_later(self.delay, delivery.acknowledge)
                    else:
                        delivery.acknowledge()

    def _commit(self, event):
        if isinstance(event, Messages):
            keys = event.keys or [None] * len(event.payloads)
            for row in zip(event.origins, keys, event.payloads, strict=True):
                self.taken.append(Taken(event.route, *row, event.waited))
        elif isinstance(event, Listening):
            self.listening.append((event.route, event.on, len(self.taken)))
        elif isinstance(event, Bookmark):
            self.bookmarks[event.source] = event.mark
            if event.mark is None:
                del self.bookmarks[event.source]


@pytest.fixture
async def service():
    yield (made := Service())
    await made.kill()


@pytest.fixture
def opened():
    """Opens a sink, which lists what it gives up in `dead`, and is closed with the test."""
    with ExitStack() as stack:

        def opened(sink):
            sink.dead = []
            sink.give_up = sink.dead.append
            stack.enter_context(closing(sink)).open()
            return sink

        yield opened
