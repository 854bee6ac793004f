"""The one bounded queue between the sources and the pipeline."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamhmm.formats.events import LAG, PAUSE, Event, Listening, Messages, Rows, Tick

INBOX_BYTES = 16 << 20
BATCH_BYTES, SMALL_BATCH_BYTES = 1 << 20, 1 << 17
_MESSAGE_BYTES = 128  # about what Python spends on holding one, beside its payload
_TICK_SECONDS = 0.2
_PAUSE_SECONDS = 3.0  # without a tick's turn: the process was suspended, or had no room
_LAG_SECONDS = 0.35  # likewise, enough to make the parts of one reading seem to be of two


class Delivery(NamedTuple):
    """Events that arrived together."""

    events: Sequence[Event]
    size: int
    acknowledge: Callable[[], None] | None  # called once the events are durable and processed
    since: float  # by time.monotonic


class Inbox:
    """When it is full, the sources wait."""

    def __init__(self, capacity: int = INBOX_BYTES) -> None:
        self._delivered = 0
        self._deliveries: deque[Delivery] = deque()
        self._capacity = self._free = capacity
        self._closed = False
        self._has_room = asyncio.Event()
        self._has_news = asyncio.Event()
        self._listened: float | None = None  # when ticks last found that anyone could be heard
        self._paused, self._lagged = False, 0.0

    @property
    def size(self) -> int:
        """Roughly the bytes that wait."""
        return self._capacity - self._free

    def add(self, events: Sequence[Event], acknowledge: Callable[[], None] | None = None) -> None:
        """Add the events even if the inbox is full: what has been read must not be dropped."""
        if self._is_paused():
            for event in events:
                if isinstance(event, Messages | Rows):
                    event.waited = True
        if events or acknowledge:
            size = sum(map(_size, events))
            self._deliveries.append(Delivery(events, size, acknowledge, time.monotonic()))
            self._free -= size
            self._delivered += 1
            self._has_news.set()

    async def room(self) -> None:
        while self._free <= 0:
            self._has_room.clear()
            await self._has_room.wait()

    async def put(
        self, events: Sequence[Event], acknowledge: Callable[[], None] | None = None
    ) -> None:
        """Add the events, and only then wait for room, so that cancelling loses nothing."""
        self.add(events, acknowledge)
        await self.room()

    async def commit(self, events: Sequence[Event]) -> None:
        """Add the events, and wait until they are durable."""
        done = asyncio.Event()
        self.add(events, done.set)
        await done.wait()

    async def take(self, most: int = BATCH_BYTES) -> list[Delivery]:
        """Whatever has arrived, as soon as anything has; nothing once closed and empty."""
        while not self._deliveries and not self._closed:
            self._has_news.clear()
            await self._has_news.wait()
        batch, size = [], 0
        while self._deliveries and size < most:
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

    async def tick(self, due: Callable[[], float]) -> None:
        """Add the clock as events, until cancelled: the pipeline reads none of its own.

        A tick comes whenever the time has passed `due()`. Time in which nobody could be heard is
        no silence, so it is announced.
        """
        while True:
            self._listened = time.time()
            await asyncio.sleep(_TICK_SECONDS)
            await self.room()
            if self._is_paused():
                self._listened = None
                await asyncio.sleep(_TICK_SECONDS)  # for what was waiting to come in
                self._paused = False
                self.add([Listening(PAUSE, True, time.time())])
            elif (now := time.time()) >= due():
                self.add([Tick(now)])
                self._delivered -= 1  # it is no sign that more input is on its way

    def close(self) -> None:
        self._closed = True
        self._has_news.set()

    def _is_paused(self) -> bool:
        if self._listened and not self._paused:
            if (now := time.time()) - self._listened > _PAUSE_SECONDS:
                self._paused = True
                self.add([Listening(PAUSE, False, self._listened)])
            elif now - max(self._listened, self._lagged) > _LAG_SECONDS:
                self._lagged = now
                self.add([Listening(LAG, True, now)])
        return self._paused


class RouteInbox(Inbox):
    """The inbox as one route's source sees it: its events get the route's name."""

    def __init__(self, inbox: Inbox, route: str) -> None:
        self._inbox, self._route = inbox, route

    def add(self, events: Sequence[Event], acknowledge: Callable[[], None] | None = None) -> None:
        for event in events:
            event.route = self._route
        self._inbox.add(events, acknowledge)

    async def room(self) -> None:
        await self._inbox.room()


def _size(event: Event) -> int:
    if isinstance(event, Messages):
        count = len(event.payloads)
        if count and type(event.payloads[0]) is bytes:
            return _MESSAGE_BYTES * count + sum(len(p) for p in event.payloads if type(p) is bytes)
        return 2 * _MESSAGE_BYTES * count
    if isinstance(event, Rows):
        return event.values.nbytes + 2 * _MESSAGE_BYTES * len(event.times)  # as its records will
    return 2 * _MESSAGE_BYTES
