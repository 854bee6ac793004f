"""Feeds a pipeline from its sources: the asyncio shell that `run` and `monitor` share."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from streamhmm.formats.events import Command, one_by_one
from streamhmm.service.handover import Handover
from streamhmm.service.pipeline import Pipeline
from streamhmm.transports.source import Inbox, Source
from streamhmm.transports.ticks import tick

log = logging.getLogger(__name__)

_ATTEND_SECONDS = 0.1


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

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self, grace: float = 0.0) -> None:
        """End the intake, giving what is on its way `grace` seconds to arrive."""
        self._grace = grace
        self._stop.set()
        self.pipeline.hurry()

    async def control(self, command: Command) -> None:
        """Carry out the command after the batch that is being processed."""
        if not self._taking_commands:
            raise RuntimeError(f"cannot {command.action} {command.key!r}: the run has ended")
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
        while True:
            if self._handover:
                await self._handover.room()
            if not (batch := await self.inbox.take()):
                return
            events = [e for each in batch for event in each.events for e in one_by_one(event)]
            await self._in_thread(self.pipeline.process, events)
            self.on_latency(time.monotonic() - batch[0].since)
            for delivery in batch:
                if delivery.acknowledge:
                    delivery.acknowledge()

    async def _attend(self) -> None:
        while True:
            await self._in_thread(self.pipeline.attend)
            await asyncio.sleep(_ATTEND_SECONDS)

    async def _in_thread(self, call: Callable[..., None], *arguments: object) -> None:
        await asyncio.wrap_future(self._thread.submit(self._unless_failed, call, *arguments))

    def _unless_failed(self, call: Callable[..., None], *arguments: object) -> None:
        """After a batch was left half done, the next commit would pass it off as finished."""
        if self._failure:
            raise self._failure
        try:
            call(*arguments)
        except Exception as error:
            if not (isinstance(error, ValueError) and call == self.pipeline.control):
                self._failure = error
            raise

    async def _take_in(self) -> None:
        runs = [
            asyncio.create_task(source.run(self.inbox, partial(self._on_ready, source)))
            for source in self.sources
        ]
        all_ended = asyncio.gather(*runs)
        ticks = tick(lambda: self.pipeline.intake.due, self.inbox)
        others = [asyncio.create_task(each) for each in (self._stopping(), self._attend(), ticks)]
        try:
            either: list[asyncio.Future[Any]] = [all_ended, *others]
            done, _ = await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            for future in done:
                future.result()
        finally:
            await _cancel([*runs, all_ended, *others])
            self.inbox.close()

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
            log.info("ready: %s", ", ".join(source.name for source in self.sources))
            self.ready.set()


async def _cancel(futures: Sequence[asyncio.Future[Any]]) -> None:
    for future in futures:
        future.cancel()
    await asyncio.gather(*futures, return_exceptions=True)
