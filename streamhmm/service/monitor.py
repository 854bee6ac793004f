"""Live records for asyncio programs."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import tzinfo
from functools import partial
from itertools import chain
from typing import Self, TypedDict, Unpack

from streamhmm.engine.estimates import Drift
from streamhmm.engine.recorder.record import RecordType
from streamhmm.formats.events import Command, Replacement
from streamhmm.formats.records import Record, record_types
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM
from streamhmm.service.assembly import pipeline_of, sinks_of, sources_of
from streamhmm.service.config import (
    ROUTE_FIELDS,
    Config,
    Duration,
    Origin,
    Output,
    Route,
    refuse_unknown,
)
from streamhmm.service.handover import Handover
from streamhmm.service.history.limits import DEFAULT as HISTORY
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.runner import Runner


class RouteFields(TypedDict, total=False):
    """A `Route`'s keywords, for type checkers."""

    states: int | None
    lag: int
    learn: OnlineEM | None
    sensitivity: float
    keys: Sequence[str] | None
    channels: Sequence[str] | None
    key: str | None
    time: str | None
    timezone: tzinfo | str | None
    every: Duration | None
    rest: Sequence[str] | None
    wait: Duration | None
    forget_after: Duration | None
    max_sensors: int | None
    date_order: str | None
    epoch: int | str | None
    decimal: str | None
    separator: str | None
    sheet: str | None


class Live:
    """The records, as an async iterator. Cancelling a wait for the next one loses none.

    A command returns once it is in effect and saved. An unknown key raises ValueError, and so
    does one that several routes have, unless its `route` is given.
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

    def keys(self, route: str | None = None) -> list[str]:
        """Every sensor's key, or those of one route."""
        routes = [self._pipeline.route_of(None, route)] if route else self._pipeline.routes.values()
        return list(dict.fromkeys(chain.from_iterable(each.tracker.keys() for each in routes)))

    def model_of(self, key: str, route: str | None = None) -> HMM:
        """The model now in force for the sensor."""
        return self._pipeline.route_of(key, route).fleet_of(key).model_of(key)

    def drift(self, key: str, route: str | None = None) -> Drift:
        """How far each state and channel has moved from the starting model."""
        return self._pipeline.route_of(key, route).fleet_of(key).drift(key)

    async def accept(self, key: str, route: str | None = None) -> None:
        """Take the condition that the sensor is in alarm for as its new normal."""
        await self._runner.control(Command("accept", key, route=route))

    async def freeze(self, key: str, route: str | None = None) -> None:
        """Stop the sensor's learning, and keep what it has learned."""
        await self._runner.control(Command("freeze", key, route=route))

    async def resume(self, key: str, route: str | None = None) -> None:
        """Undo `freeze`."""
        await self._runner.control(Command("resume", key, route=route))

    async def reset(self, key: str, route: str | None = None) -> None:
        """Put the starting model back in force. The sensor's stream goes on."""
        await self._runner.control(Command("reset", key, route=route))

    async def forget(self, key: str, route: str | None = None) -> None:
        """Remove the sensor. If it is heard again, it starts anew."""
        await self._runner.control(Command("forget", key, route=route))

    async def replace(self, model: HMM, route: str | None = None) -> None:
        """Put another model in force for all of a route's sensors. Their indexes go on."""
        await self._runner.control(Replacement(model.to_bytes(), route=route))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        handover = self._handover
        if handover.records or await handover.wait():
            return handover.take()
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
    source: Origin | Sequence[Origin] | Mapping[str, Route],
    model: HMM | None = None,
    *,
    emit: RecordType | Iterable[RecordType] | None = None,
    to: str | Output | Iterable[str | Output] = (),
    state: str | os.PathLike[str] | None = None,
    dead_letters: str | os.PathLike[str] | None = None,
    history_age: Duration = HISTORY.age,
    history_size: int | str = HISTORY.size,
    no_history: bool = False,
    **fields: Unpack[RouteFields],
) -> AsyncIterator[Live]:
    """Follow every sensor of some sources, and yield the records of the types in `emit`.

    `source`, `model` and any further `fields` are a `Route`'s; or `source` is several routes by
    name. The block is entered once every source is subscribed or listening. With `state`, a file,
    the next `monitor` goes on where this one ends, however it ends. `to` is further sinks, as
    for `--to`. With no `emit`, the records are `smoothed`, and each sink has its usual ones.
    """
    refuse_unknown(fields, [*ROUTE_FIELDS, "emit", "to", "state", "dead_letters"], TypeError)
    if not isinstance(source, Mapping):
        source = {"": Route(source, model, **fields)}
    elif fields or model is not None:
        raise TypeError(
            f"{next(iter(fields), 'model')}: with several routes, give it to each Route"
        )
    types = None if emit is None else record_types(emit)
    named = [to] if isinstance(to, str | os.PathLike | Output) else to
    outputs = [x if isinstance(x, Output) else Output(os.fspath(x), types) for x in named]
    kept = {"history_age": history_age, "history_size": history_size, "no_history": no_history}
    config = Config(source, outputs, state, dead_letters=dead_letters, **kept)  # type: ignore[arg-type]
    sources, handover = sources_of(config), Handover(types or record_types("smoothed"))
    make = partial(pipeline_of, config, config.state, [handover, *sinks_of(config)])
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
