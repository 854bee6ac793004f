import asyncio

import pytest

from streamhmm.transports.source import Inbox
from tests.brokers import PATIENCE
from tests.events import one_by_one


class Running:
    """A source at work, with the test in the pipeline's place."""

    def __init__(self, source, inbox):
        self.source, self.inbox, self._ready = source, inbox, asyncio.Event()
        self.task = asyncio.create_task(source.run(inbox, self._ready.set))

    async def ready(self):
        await asyncio.wait_for(self._ready.wait(), PATIENCE)
        return self

    async def take(self, count, *, acknowledge=True, whole=False):
        """At least this many events, a message each unless `whole`."""
        events, split = [], (lambda event: [event]) if whole else one_by_one
        while len(events) < count:
            for delivery in await asyncio.wait_for(self.inbox.take(), PATIENCE):
                events += [e for event in delivery.events for e in split(event)]
                if acknowledge and delivery.acknowledge:
                    delivery.acknowledge()
        return events


@pytest.fixture
async def running():
    started = []

    def start(source, **inbox):
        started.append(Running(source, Inbox(**inbox)))
        return started[-1]

    yield start
    for each in started:
        each.task.cancel()
        await asyncio.gather(each.task, return_exceptions=True)
        each.source.close()
