"""Live records for asyncio programs."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from streamhmm.formats.messages import MessageDecoder
from streamhmm.formats.records import Record, record_types
from streamhmm.formats.tables import Table
from streamhmm.learning.online import OnlineEM
from streamhmm.model.hmm import HMM
from streamhmm.service.limits import MAX_SENSORS
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.runner import Runner
from streamhmm.service.tracker import Tracker
from streamhmm.transports.iterables import IterableSource
from streamhmm.transports.source import Source
from streamhmm.transports.sources import sources_named

_UNREAD_BATCHES = 2


class _Handover:
    """The sink that carries records from the pipeline's thread to the event loop."""

    def __init__(self, types: frozenset[str]) -> None:
        self.types = types
        self._loop = asyncio.get_running_loop()
        self._batches: asyncio.Queue[Sequence[Record]] = asyncio.Queue()
        self._room = threading.Semaphore(_UNREAD_BATCHES)
        self._draining = False

    def write(self, records: Sequence[Record]) -> None:
        if not self._draining:
            self._room.acquire()
        self._loop.call_soon_threadsafe(self._batches.put_nowait, records)

    async def read(self) -> Sequence[Record]:
        """The next batch; an empty one, from then on, after `end`."""
        if batch := await self._batches.get():
            self._room.release()
        else:
            self.end()
        return batch

    def drain(self) -> None:
        """Stop waiting for the reader. What is still to come is bounded by the inbox."""
        self._draining = True
        self._room.release()

    def end(self) -> None:
        self._batches.put_nowait(())


class Live:
    """The records, as an async iterator. Cancelling a wait for the next one loses none."""

    def __init__(
        self, pipeline: Pipeline, handover: _Handover, running: asyncio.Task[None]
    ) -> None:
        self._pipeline, self._handover, self._running = pipeline, handover, running
        self._unread: deque[Record] = deque()
        self._ended = False

    @property
    def readings(self) -> int:
        """How many readings have been used."""
        return self._pipeline.readings

    @property
    def rejected(self) -> int:
        """How many messages, rows and readings could not be used."""
        return self._pipeline.rejections.count

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        if not self._unread:
            self._unread.extend(await self._handover.read())
        if self._unread:
            return self._unread.popleft()
        await self._end()
        raise StopAsyncIteration

    async def _end(self) -> None:
        """Wait for the run to end, and raise its error if nobody has seen that yet."""
        await asyncio.wait([self._running])
        if not self._ended:
            self._ended = True
            self._running.result()


@asynccontextmanager
async def monitor(
    source: str | os.PathLike[str] | AsyncIterable[Any],
    model: HMM,
    *,
    lag: int = 0,
    learn: OnlineEM | None = None,
    emit: str | Iterable[str] = ("smoothed",),
    max_sensors: int = MAX_SENSORS,
) -> AsyncIterator[Live]:
    """Follow every sensor of a source, and yield the records of the types in `emit`.

    `source` is a URL, a path, or an async iterable of readings or of messages with a `topic`
    and a `payload`. The block is entered once the source is subscribed or listening.
    """
    if not isinstance(model, HMM):
        raise TypeError(f"model is a {type(model).__name__}: give an HMM, from fit() or load()")
    sources, handover = _sources(source, model), _Handover(record_types(emit))
    tracker = await asyncio.to_thread(Tracker, model, lag=lag, learn=learn)
    pipeline = Pipeline(MessageDecoder(model.channels), tracker, [handover], max_sensors)
    runner = Runner(sources, pipeline)
    running = asyncio.create_task(runner.run())
    running.add_done_callback(lambda _: handover.end())
    live = Live(pipeline, handover, running)
    ready = asyncio.create_task(runner.ready.wait())
    try:
        await asyncio.wait([ready, running], return_when=asyncio.FIRST_COMPLETED)
        if not runner.ready.is_set():
            await live._end()
        yield live
    finally:
        ready.cancel()
        runner.stop()
        handover.drain()
        await live._end()


def _sources(source: object, model: HMM) -> list[Source]:
    if isinstance(source, str | os.PathLike):
        return sources_named([os.fspath(source)], partial(Table, model=model))
    if isinstance(source, AsyncIterable):
        return [IterableSource(source)]
    raise TypeError(
        f"source is a {type(source).__name__}: give a URL, a path or an async iterable, "
        "or use Stream.update_many for readings that are already in memory"
    )
