"""Feeds a pipeline from its sources: the asyncio shell that `run` and `monitor` share."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf
from typing import Any

from streamhmm.formats.events import RESTART, Command, Listening, Replacement
from streamhmm.service.handover import Handover
from streamhmm.service.pipeline import Pipeline
from streamhmm.transports.inbox import BATCH_BYTES, SMALL_BATCH_BYTES, Inbox, RouteInbox
from streamhmm.transports.source import Source

log = logging.getLogger(__name__)

_ATTEND_SECONDS = 0.1
_BATCH_SECONDS = 0.05  # no record comes out while a batch is at work
STUCK_SECONDS = 10.0


class Runner:
    """The sources live on the event loop. The pipeline works in a thread, a batch at a time."""

    def __init__(
        self, sources: Sequence[Source], pipeline: Pipeline, handover: Handover | None = None
    ) -> None:
        self.pipeline = pipeline
        self.ready = asyncio.Event()
        self.sources = sources
        self.on_latency: Callable[[float], None] = lambda _: None  # of a batch's oldest delivery
        self._starting = set(sources)
        self.inbox = Inbox()
        self._stop = asyncio.Event()
        self._grace = 0.0
        self._handover = handover
        self._thread = ThreadPoolExecutor(1, "streamhmm")  # one, so that all its work is in order
        self._taking_commands = True
        self._failure: Exception | None = None
        self._busy_since, self._last_took = inf, 0.0

    @property
    def stuck(self) -> bool:
        """Whether the pipeline has long been at one thing, such as a sink that takes nothing."""
        return self.busy_for > STUCK_SECONDS

    @property
    def busy_for(self) -> float:
        """The seconds that the pipeline has been at what it is doing."""
        return max(time.monotonic() - self._busy_since, 0.0)

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self, grace: float = 0.0) -> None:
        """End the intake, giving what is on its way `grace` seconds to arrive."""
        self._grace = grace
        self._stop.set()
        self.pipeline.hurry()

    async def control(self, command: Command | Replacement) -> None:
        """Carry out the command after the batch that is being processed."""
        if not self._taking_commands:
            raise RuntimeError("the run has ended, so it takes no more commands")
        await self._in_thread(self.pipeline.control, command)

    async def run(self) -> None:
        """Until the sources end, one fails, or `stop`; what was taken in is processed first."""
        for source in self.sources:
            self.pipeline.prepare(source)
        intake = asyncio.create_task(self._take_in())
        try:
            await self._work()
            self._taking_commands = False
            await self._in_thread(self.pipeline.finish)
            await intake
        finally:
            self._taking_commands = False
            self.pipeline.hurry()
            await _cancel([intake])
            for source in self.sources:
                source.close()
            await asyncio.wrap_future(self._thread.submit(self.pipeline.close))
            self._thread.shutdown(wait=False)

    async def _work(self) -> None:
        most = SMALL_BATCH_BYTES
        while True:
            if self._handover:
                await self._handover.room()
            most = SMALL_BATCH_BYTES if self.pipeline.wants_small_batches else most
            if not (batch := await self.inbox.take(most)):
                return
            events = [event for delivery in batch for event in delivery.events]
            started = time.process_time()  # a slow disk is no reason for small batches
            await self._in_thread(self.pipeline.process, events)
            pace = sum(delivery.size for delivery in batch) / (time.process_time() - started + 1e-6)
            most = min(max(SMALL_BATCH_BYTES, int(pace * _BATCH_SECONDS)), BATCH_BYTES)
            self.on_latency(time.monotonic() - batch[0].since)
            for delivery in batch:
                if delivery.acknowledge:
                    delivery.acknowledge()

    async def _attend(self) -> None:
        while True:
            more = await self._in_thread(self._attend_unless_late)
            if more is None:
                await asyncio.sleep(_BATCH_SECONDS / 10)  # so the next batch goes first
                more = await self._in_thread(self.pipeline.attend)
            await asyncio.sleep(0 if more else _ATTEND_SECONDS)

    def _attend_unless_late(self) -> bool | None:
        """Two long turns in a row would make one pause of both."""
        return None if self._last_took > 2 * _BATCH_SECONDS else self.pipeline.attend()

    async def _in_thread(self, call: Callable[..., object], *arguments: object) -> object:
        return await asyncio.wrap_future(self._thread.submit(self._unless_failed, call, *arguments))

    def _unless_failed(self, call: Callable[..., object], *arguments: object) -> object:
        """After a batch was left half done, the next commit would pass it off as finished."""
        if self._failure:
            raise self._failure
        self._busy_since = time.monotonic()
        try:
            return call(*arguments)
        except Exception as error:
            if not (isinstance(error, ValueError) and call == self.pipeline.control):
                self._failure = error
            raise
        finally:
            self._busy_since, self._last_took = inf, self.busy_for

    async def _take_in(self) -> None:
        runs = [asyncio.create_task(self._run(source)) for source in self.sources]
        all_ended = asyncio.gather(*runs)
        ticks = self.inbox.tick(lambda: self.pipeline.due)
        others = [asyncio.create_task(each) for each in (self._stopping(), self._attend(), ticks)]
        try:
            either: list[asyncio.Future[Any]] = [all_ended, *others]
            done, _ = await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            for future in done:
                future.result()
        finally:
            await _cancel([*runs, all_ended, *others])
            self.inbox.close()

    async def _run(self, source: Source) -> None:
        inbox = self.inbox if source.route is None else RouteInbox(self.inbox, source.route)
        await source.run(inbox, partial(self._on_ready, source))

    async def _stopping(self) -> None:
        await self._stop.wait()
        if self._grace:
            try:
                await asyncio.wait_for(self.inbox.settle(), self._grace)
            except TimeoutError:
                log.warning("stopping while input is still arriving; the rest is not read")

    def _on_ready(self, source: Source) -> None:
        self._starting.discard(source)
        if not self._starting:
            self.inbox.add([Listening(RESTART, True, time.time())])
            log.info("ready: %s", ", ".join(source.name for source in self.sources))
            self.ready.set()


async def _cancel(futures: Sequence[asyncio.Future[Any]]) -> None:
    for future in futures:
        future.cancel()
    await asyncio.gather(*futures, return_exceptions=True)
