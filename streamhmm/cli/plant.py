"""The demo's plant: a broker, machines that publish to it, and the service that watches them."""

import argparse
import asyncio
import json
import logging
from contextlib import suppress
from itertools import count

import aiomqtt

from streamhmm.cli import pumps, serving, washers, web_options
from streamhmm.service.config import Route
from streamhmm.service.history.limits import Limits
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.runner import Runner
from streamhmm.transports.addresses import LOOPBACK
from streamhmm.transports.embedded_broker import embedded_broker
from streamhmm.transports.sinks import AlarmLog, standard_output
from streamhmm.transports.sources import subscribers

log = logging.getLogger(__name__)

_STORY = {
    0: "Each line is a machine's new state or job. Open the dashboard to see more; Ctrl-C stops.",
    pumps.DRIFT.start: f"> {pumps.DRIFTING} starts to draw more amps, little by little.",
    pumps.FAULT.start: f"> A bearing of {pumps.FAULTY} starts to overheat.",
    pumps.FAULT.stop: f"> {pumps.FAULTY} is repaired.",
}
_DRIFT_REPORTS = (pumps.DRIFT.stop - 150, pumps.DRIFT.stop + 100)


async def watch(args: argparse.Namespace) -> None:
    board = web_options.board(args)
    async with embedded_broker() as port:
        log.info("The machines are simulated; the broker, the messages and the engine are real.")
        urls = {name: f"mqtt://{LOOPBACK}:{port}/{name}/{{key}}" for name in ("pumps", "washers")}
        routes = {
            "pumps": Route(
                urls["pumps"], pumps.fitted_model(), lag=pumps.LAG, learn=pumps.LEARNING
            ),
            "washers": Route(urls["washers"], washers.fitted_model(), lag=2, wait=washers.WAIT),
        }
        log.info("Fitted a model for the pumps and one for the washers, to labelled readings.")

        jobs = standard_output(frozenset(["cycle"]), for_people=True)
        jobs.routes = frozenset(["washers"])
        sinks = [standard_output(None, for_people=True), jobs, AlarmLog()] + (
            [board] if board else []
        )
        runner = Runner(subscribers(list(urls.items())), Pipeline(routes, sinks, history=Limits()))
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
    loop = asyncio.get_running_loop()
    plant = [
        ("pumps", pumps.CHANNELS, pumps.plant()),
        ("washers", washers.CHANNELS, washers.laundry()),
    ]
    start = loop.time()
    if seconds:
        loop.call_later(seconds, runner.stop, serving.GRACE_SECONDS)
    async with aiomqtt.Client(LOOPBACK, port) as client:
        for t in count():
            await asyncio.sleep(start + t * pumps.INTERVAL - loop.time())
            if runner.stopped:
                return
            _narrate(t, runner.pipeline)
            for route, channels, machines in plant:
                for key, machine in machines.items():
                    payload = json.dumps(dict(zip(channels, next(machine)[1], strict=True)))
                    await client.publish(f"{route}/{key}", payload, qos=1)


def _narrate(t: int, pipeline: Pipeline) -> None:
    if t in _STORY:
        log.info(_STORY[t])
    if t in _DRIFT_REPORTS:
        fleet = pipeline.routes["pumps"].fleet_of(pumps.DRIFTING)
        amps = fleet.drift(pumps.DRIFTING).shift[fleet.model.states.index("running"), 0]
        log.info(
            "> Learning follows %s: its running level has moved by %+.1f amps.",
            pumps.DRIFTING,
            amps,
        )
