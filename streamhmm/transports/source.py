"""What every source is, and the bounded inbox that they all fill."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from streamhmm.formats.events import Event, Message, Messages, Readings, Rows

INBOX_BYTES = 16 << 20
BATCH_BYTES = 1 << 20
_EVENT_BYTES = 256  # about what Python spends on holding a message or a reading


class Delivery(NamedTuple):
    """Events that arrived together."""

    events: Sequence[Event]
    size: int
    acknowledge: Callable[[], None] | None  # called once the events are durable and processed
    since: float  # by time.monotonic


class Inbox:
    """The one queue between the sources and the pipeline. When it is full, the sources wait."""

    def __init__(self, capacity: int = INBOX_BYTES) -> None:
        self._delivered = 0
        self._deliveries: deque[Delivery] = deque()
        self._capacity = self._free = capacity
        self._closed = False
        self._has_room = asyncio.Event()
        self._has_news = asyncio.Event()

    @property
    def size(self) -> int:
        """Roughly the bytes that wait."""
        return self._capacity - self._free

    def add(self, events: Sequence[Event], acknowledge: Callable[[], None] | None = None) -> None:
        """Add the events even if the inbox is full: what has been read must not be dropped."""
        if events or acknowledge:
            size = sum(map(_size, events))
            self._deliveries.append(Delivery(events, size, acknowledge, time.monotonic()))
            self._free -= size
            self._delivered += 1
            self._has_news.set()

    async def put(
        self, events: Sequence[Event], acknowledge: Callable[[], None] | None = None
    ) -> None:
        """Add the events, and only then wait for room, so that cancelling loses nothing."""
        self.add(events, acknowledge)
        while self._free <= 0:
            self._has_room.clear()
            await self._has_room.wait()

    async def commit(self, events: Sequence[Event]) -> None:
        """Add the events, and wait until they are durable."""
        done = asyncio.Event()
        self.add(events, done.set)
        await done.wait()

    async def take(self) -> list[Delivery]:
        """Whatever has arrived, as soon as anything has; nothing once closed and empty."""
        while not self._deliveries and not self._closed:
            self._has_news.clear()
            await self._has_news.wait()
        batch, size = [], 0
        while self._deliveries and size < BATCH_BYTES:
            batch.append(self._deliveries.popleft())
            size += batch[-1].size
        self._free += size
        self._has_room.set()
        return batch

    async def settle(self) -> None:
        """Wait until the sources have nothing more to hand over."""
        before = None
        while self._free <= 0 or self._delivered != before:
            before = self._delivered
            await asyncio.sleep(0.05)

    def close(self) -> None:
        self._closed = True
        self._has_news.set()


class Source(ABC):
    """Where events come from."""

    name: str  # fit for a log: it holds no password
    live = True  # whether it is worth keeping state for by default

    def resume(self, bookmarks: Mapping[str, Any]) -> None:  # noqa: B027 (most need none)
        """State is kept, and these are the bookmarks in it. Called before `run`."""

    @abstractmethod
    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        """Call `ready` once nothing can be missed, and fill the inbox until done or cancelled."""

    def close(self) -> None:  # noqa: B027 (most sources keep nothing)
        """Let go of whatever was kept after `run` to acknowledge the last deliveries."""


def _size(event: Event) -> int:
    if isinstance(event, Messages):
        return sum(_EVENT_BYTES + len(payload) for payload in event.payloads)
    if isinstance(event, Rows):
        return event.values.nbytes + 3 * event.times.nbytes
    if isinstance(event, Message) and isinstance(event.payload, bytes):
        return _EVENT_BYTES + len(event.payload)
    return _EVENT_BYTES * (len(event) if isinstance(event, Readings) else 1)
