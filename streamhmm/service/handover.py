"""The sink that carries records from the pipeline's thread to a program on the event loop."""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence

from streamhmm.formats.records import Record

_ROOM = 1024  # with this many records unread, no further batch is begun


class Handover:
    """`write` never waits, so that a reader can give commands between two records."""

    def __init__(self, types: frozenset[str]) -> None:
        self.types = types
        self._loop = asyncio.get_running_loop()
        self._records: deque[Record] = deque()
        self._in_hand: list[Record] = []  # counts as unread until the reader asks for the next
        self._lock = threading.Lock()
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()
        self._draining = self._ended = False

    def write(self, records: Sequence[Record]) -> None:
        with self._lock:
            self._records.extend(records)
        self._loop.call_soon_threadsafe(self._has_news.set)

    def unread(self) -> list[Record]:
        with self._lock:
            return [*self._in_hand, *self._records]

    async def read(self) -> Record | None:
        """The next record; None once there will be no more."""
        self._in_hand = []
        while not self._records:
            if self._ended:
                return None
            self._has_news.clear()
            await self._has_news.wait()
        with self._lock:
            self._in_hand = [record := self._records.popleft()]
        if len(self._records) < _ROOM:
            self._has_room.set()
        return record

    async def room(self) -> None:
        while len(self._records) >= _ROOM and not self._draining:
            self._has_room.clear()
            await self._has_room.wait()

    def drain(self) -> None:
        """The reader has left. What is still to come is bounded by the inbox."""
        self._draining, self._in_hand = True, []
        self._has_room.set()

    def end(self) -> None:
        self._ended = True
        self._has_news.set()
