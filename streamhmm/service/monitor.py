"""Live records for asyncio programs."""

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from streamhmm.engine.estimates import Drift
from streamhmm.formats.events import Command
from streamhmm.formats.records import Record, record_types
from streamhmm.formats.tables import Table
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM
from streamhmm.service.handover import Handover
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.recipe import Recipe
from streamhmm.service.rejections import Rejections
from streamhmm.service.runner import Runner
from streamhmm.service.state.database import dead_letters_of
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.transports.iterables import IterableSource
from streamhmm.transports.sinks import AlarmLog, Sink
from streamhmm.transports.source import Source
from streamhmm.transports.sources import sources_named


class Live:
    """The records, as an async iterator. Cancelling a wait for the next one loses none.

    A command returns once it is in effect and saved. An unknown key raises ValueError.
    """

    def __init__(self, runner: Runner, handover: Handover) -> None:
        self._runner, self._pipeline, self._handover = runner, runner.pipeline, handover
        self._running = asyncio.create_task(runner.run())
        self._running.add_done_callback(lambda _: handover.end())
        self._ended = False

    @property
    def readings(self) -> int:
        """How many readings have been used."""
        return self._pipeline.readings

    @property
    def rejected(self) -> int:
        """How many messages, rows and readings could not be used."""
        return self._pipeline.rejections.count

    def keys(self) -> list[str]:
        """Every sensor's key."""
        return list(self._pipeline.tracker.sensors)

    def model_of(self, key: str) -> HMM:
        """The model now in force for the sensor."""
        return self._pipeline.fleet_of(key).model_of(key)

    def drift(self, key: str) -> Drift:
        """How far each state and channel has moved from the starting model."""
        return self._pipeline.fleet_of(key).drift(key)

    async def accept(self, key: str) -> None:
        """Take the condition that the sensor is in alarm for as its new normal."""
        await self._runner.control(Command("accept", key))

    async def freeze(self, key: str) -> None:
        """Stop the sensor's learning, and keep what it has learned."""
        await self._runner.control(Command("freeze", key))

    async def resume(self, key: str) -> None:
        """Undo `freeze`."""
        await self._runner.control(Command("resume", key))

    async def reset(self, key: str) -> None:
        """Put the starting model back in force. The sensor's stream goes on."""
        await self._runner.control(Command("reset", key))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        if record := await self._handover.read():
            return record
        await self._end()
        raise StopAsyncIteration

    async def _start(self) -> None:
        ready = asyncio.create_task(self._runner.ready.wait())
        try:
            await asyncio.wait([ready, self._running], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ready.cancel()
        if not self._runner.ready.is_set():
            await self._end()

    async def _end(self) -> None:
        """Wait for the run to end, and raise its error if nobody has seen that yet."""
        await asyncio.wait([self._running])
        if not self._ended:
            self._ended = True
            self._running.result()


@asynccontextmanager
async def monitor(
    source: str | os.PathLike[str] | AsyncIterable[Any],
    model: HMM | None,
    *,
    lag: int = 0,
    learn: OnlineEM | None = None,
    emit: str | Iterable[str] = ("smoothed",),
    state: str | os.PathLike[str] | None = None,
    sensitivity: float = 1.0,
    states: int | None = None,
    max_sensors: int | None = None,
) -> AsyncIterator[Live]:
    """Follow every sensor of a source, and yield the records of the types in `emit`.

    `source` is a URL, a path, or an async iterable of readings or of messages with a `topic`
    and a `payload`. The block is entered once the source is subscribed or listening. With `state`,
    a file, the next `monitor` goes on where this one ends, however it ends. With no model, each
    sensor is fitted its own, of `states` states if that is given.
    """
    if not isinstance(model, HMM | None):
        raise TypeError(f"model is a {type(model).__name__}: give an HMM, from fit() or load()")
    if model and states is not None:
        raise ValueError("states is for starting with no model: give one or the other")
    recipe = Recipe(model, states, lag, learn, sensitivity, max_sensors=max_sensors)
    sources, handover = _sources(source, model), Handover(record_types(emit))
    sinks: list[Sink] = [handover, AlarmLog()]
    make: Callable[[], Pipeline] = partial(Pipeline, recipe, sinks)
    if state is not None:
        rejections = Rejections(dead_letters_of(Path(state)))
        make = partial(DurablePipeline, Path(state), recipe, sinks, rejections, handover)
    runner = Runner(sources, await _made_in_a_thread(make), handover)
    live = Live(runner, handover)
    try:
        await live._start()
        yield live
    finally:
        runner.stop()
        handover.drain()
        await live._end()


async def _made_in_a_thread(make: Callable[[], Pipeline]) -> Pipeline:
    making = asyncio.get_running_loop().run_in_executor(None, make)
    try:
        return await asyncio.shield(making)
    except asyncio.CancelledError:
        with suppress(ValueError, OSError):
            (await making).close()  # or it would keep the state file locked
        raise


def _sources(source: object, model: HMM | None) -> list[Source]:
    if isinstance(source, str | os.PathLike):
        return sources_named([os.fspath(source)], partial(Table, model=model))
    if isinstance(source, AsyncIterable):
        return [IterableSource(source)]
    raise TypeError(
        f"source is a {type(source).__name__}: give a URL, a path or an async iterable, "
        "or use Stream.update_many for readings that are already in memory"
    )
