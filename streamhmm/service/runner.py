"""Feeds a pipeline from its sources: the asyncio shell that `run` and `monitor` share."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from streamhmm.service.pipeline import Pipeline
from streamhmm.transports.source import Inbox, Source

log = logging.getLogger(__name__)


class Runner:
    """The sources live on the event loop. The pipeline works in a thread, a batch at a time."""

    def __init__(self, sources: Sequence[Source], pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.ready = asyncio.Event()
        self._sources = sources
        self._starting = set(sources)
        self._inbox = Inbox()
        self._stop = asyncio.Event()
        self._grace = 0.0

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self, grace: float = 0.0) -> None:
        """End the intake, giving what is on its way `grace` seconds to arrive."""
        self._grace = grace
        self._stop.set()

    async def run(self) -> None:
        """Until the sources end, one fails, or `stop`; what was taken in is processed first."""
        intake = asyncio.create_task(self._take_in())
        try:
            while batch := await self._inbox.take():
                events = [event for delivery in batch for event in delivery.events]
                await asyncio.to_thread(self.pipeline.process, events)
                for delivery in batch:
                    if delivery.acknowledge:
                        delivery.acknowledge()
            await intake
        finally:
            await _cancel([intake])
            for source in self._sources:
                source.close()

    async def _take_in(self) -> None:
        runs = [
            asyncio.create_task(source.run(self._inbox, partial(self._on_ready, source)))
            for source in self._sources
        ]
        all_ended = asyncio.gather(*runs)
        stopping = asyncio.create_task(self._stopping())
        try:
            either: list[asyncio.Future[Any]] = [all_ended, stopping]
            done, _ = await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            for future in done:
                future.result()
        finally:
            await _cancel([*runs, all_ended, stopping])
            self._inbox.close()

    async def _stopping(self) -> None:
        await self._stop.wait()
        if self._grace:
            try:
                await asyncio.wait_for(self._inbox.settle(), self._grace)
            except TimeoutError:
                log.warning("stopping while input is still arriving; the rest is not read")

    def _on_ready(self, source: Source) -> None:
        self._starting.discard(source)
        if not self._starting:
            log.info("ready: %s", ", ".join(source.name for source in self._sources))
            self.ready.set()


async def _cancel(futures: Sequence[asyncio.Future[Any]]) -> None:
    for future in futures:
        future.cancel()
    await asyncio.gather(*futures, return_exceptions=True)
