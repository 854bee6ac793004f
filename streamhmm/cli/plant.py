"""The demo's plant: a broker, the pumps that publish to it, and the service that watches them."""

import argparse
import asyncio
import json
import logging
from contextlib import suppress
from itertools import count

import aiomqtt

from streamhmm.cli import pumps, serving, web_options
from streamhmm.service.config import Route
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.runner import Runner
from streamhmm.transports.addresses import LOOPBACK
from streamhmm.transports.embedded_broker import embedded_broker
from streamhmm.transports.sinks import AlarmLog, standard_output
from streamhmm.transports.sources import subscribers

log = logging.getLogger(__name__)

_STORY = {
    0: "Each line is a pump's new state. Open the dashboard to see more; Ctrl-C stops.",
    pumps.DRIFT.start: f"> {pumps.DRIFTING} starts to draw more amps, little by little.",
    pumps.FAULT.start: f"> A bearing of {pumps.FAULTY} starts to overheat.",
    pumps.FAULT.stop: f"> {pumps.FAULTY} is repaired.",
}
_DRIFT_REPORTS = (pumps.DRIFT.stop - 150, pumps.DRIFT.stop + 100)


async def watch(args: argparse.Namespace) -> None:
    board = web_options.board(args)
    async with embedded_broker() as port:
        log.info("The pumps are simulated; the broker, the messages and the engine are real.")
        model = pumps.fitted_model()
        log.info("Fitted %s to %d labelled readings.", ", ".join(model.states), pumps.HISTORY)

        url = f"mqtt://{LOOPBACK}:{port}/plant/{{key}}/data"
        sinks = [standard_output(None, for_people=True), AlarmLog()] + ([board] if board else [])
        route = Route(url, model, lag=pumps.LAG, learn=pumps.LEARNING)
        runner = Runner(subscribers([("", url)]), Pipeline({"": route}, sinks))
        publishing = asyncio.create_task(_publish(port, runner, args.seconds))
        publishing.add_done_callback(lambda _: runner.stop(serving.GRACE_SECONDS))
        try:
            with web_options.served(args, board, runner):
                await serving.serve(runner)
        finally:
            publishing.cancel()
            with suppress(asyncio.CancelledError):
                await publishing


async def _publish(port: int, runner: Runner, seconds: float | None) -> None:
    await runner.ready.wait()
    loop, plant = asyncio.get_running_loop(), pumps.plant()
    start = loop.time()
    if seconds:
        loop.call_later(seconds, runner.stop, serving.GRACE_SECONDS)
    async with aiomqtt.Client(LOOPBACK, port) as client:
        for t in count():
            await asyncio.sleep(start + t * pumps.INTERVAL - loop.time())
            if runner.stopped:
                return
            _narrate(t, runner.pipeline)
            for key, pump in plant.items():
                _, reading = next(pump)
                payload = json.dumps(dict(zip(pumps.CHANNELS, reading, strict=True)))
                await client.publish(f"plant/{key}/data", payload, qos=1)


def _narrate(t: int, pipeline: Pipeline) -> None:
    if t in _STORY:
        log.info(_STORY[t])
    if t in _DRIFT_REPORTS:
        fleet = pipeline.routes[""].fleet_of(pumps.DRIFTING)
        amps = fleet.drift(pumps.DRIFTING).shift[fleet.model.states.index("running"), 0]
        log.info(
            "> Learning follows %s: its running level has moved by %+.1f amps.",
            pumps.DRIFTING,
            amps,
        )
