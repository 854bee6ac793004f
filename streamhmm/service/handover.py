"""The sink that carries records from the pipeline's thread to a program on the event loop."""

import asyncio
from collections import deque
from collections.abc import Sequence

from streamhmm.formats.records import Record
from streamhmm.transports.sink import Sink

_ROOM = 1024  # with this many records unread, no further batch is begun


class Handover(Sink):
    """`write` never waits, so that a reader can give commands between two records."""

    def __init__(self, types: frozenset[str]) -> None:
        self.types = types
        self.records: deque[Record] = deque()
        self._loop = asyncio.get_running_loop()
        self._in_hand: Record | None = None  # counts as unread until the reader asks for the next
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()
        self._draining = self._ended = False

    def write(self, records: Sequence[Record]) -> None:
        self.records.extend(list(records))
        self._loop.call_soon_threadsafe(self._has_news.set)

    def unread(self) -> list[Record]:
        """From any thread. If the reader moves meanwhile, it errs toward one more."""
        waiting, in_hand = list(self.records.copy()), self._in_hand
        if in_hand is None or any(record is in_hand for record in waiting):
            return waiting
        return [in_hand, *waiting]

    def unread_count(self) -> int:
        return len(self.records) + (self._in_hand is not None)

    def take(self) -> Record:
        """The next of `records`."""
        record = self._in_hand = self.records[0]
        self.records.popleft()
        if len(self.records) == _ROOM - 1:
            self._has_room.set()
        return record

    async def wait(self) -> bool:
        """Until there is a record to take; false once there will be no more."""
        self._in_hand = None
        self._has_room.set()
        while not (self.records or self._ended):
            self._has_news.clear()
            await self._has_news.wait()
        return bool(self.records)

    async def room(self) -> None:
        while len(self.records) >= _ROOM and not self._draining:
            self._has_room.clear()
            await self._has_room.wait()

    def drain(self) -> None:
        """The reader has left. What is still to come is bounded by the inbox."""
        self._draining, self._in_hand = True, None
        self._has_room.set()

    def end(self) -> None:
        self._ended = True
        self._has_news.set()
