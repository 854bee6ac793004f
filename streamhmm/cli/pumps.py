"""The demo's plant: simulated pumps, a broker, and the pipeline that watches them."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import suppress

import aiomqtt
import numpy as np

from streamhmm import OnlineEM, fit
from streamhmm.cli import serving
from streamhmm.formats.messages import MessageDecoder
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.runner import Runner
from streamhmm.service.tracker import Tracker
from streamhmm.transports.addresses import LOOPBACK, Address
from streamhmm.transports.embedded_broker import embedded_broker
from streamhmm.transports.mqtt import MqttSource

log = logging.getLogger(__name__)

_PUMPS = ("pump1", "pump2", "pump3")
_CHANNELS = ("amps", "vibration")
_LEVELS = {"idle": (1.0, 0.5), "running": (4.0, 2.0), "straining": (5.5, 3.0)}
_NOISE = (0.6, 0.5)  # enough for one reading to mislead, so that smoothing has work to do
_INTERVAL, _LAG, _HISTORY = 0.1, 5, 3000


async def watch(seconds: float | None) -> None:
    async with embedded_broker() as port:
        log.info("The pumps are simulated; the broker, the messages and the engine are real.")
        history = _pump(seed=0)
        labels, readings = zip(*(next(history) for _ in range(_HISTORY)), strict=True)
        model = fit(np.array(readings), labels=labels, channels=_CHANNELS, emission="gaussian")
        log.info("Fitted %s to %d labelled readings.", ", ".join(model.states), _HISTORY)

        source = MqttSource(Address("mqtt", LOOPBACK, port, "plant/{key}/data"))
        sinks = serving.standard_sinks(None, for_people=True)
        tracker = Tracker(model, lag=_LAG, learn=OnlineEM())
        runner = Runner([source], Pipeline(MessageDecoder(_CHANNELS), tracker, sinks))
        publishing = asyncio.create_task(_publish(port, runner, seconds))
        publishing.add_done_callback(lambda _: runner.stop(serving.GRACE_SECONDS))
        try:
            await serving.serve(runner)
        finally:
            publishing.cancel()
            with suppress(asyncio.CancelledError):
                await publishing


async def _publish(port: int, runner: Runner, seconds: float | None) -> None:
    await runner.ready.wait()
    log.info("Each line is a pump's new state, and how sure that is. Ctrl-C stops.")
    pumps = {key: _pump(seed) for seed, key in enumerate(_PUMPS, 1)}
    if seconds:
        asyncio.get_running_loop().call_later(seconds, runner.stop, serving.GRACE_SECONDS)
    async with aiomqtt.Client(LOOPBACK, port) as client:
        while not runner.stopped:
            for key, pump in pumps.items():
                _, reading = next(pump)
                payload = json.dumps(dict(zip(_CHANNELS, reading, strict=True)))
                await client.publish(f"plant/{key}/data", payload, qos=1)
            await asyncio.sleep(_INTERVAL)


def _pump(seed: int) -> Iterator[tuple[str, list[float]]]:
    """A pump's true states and its readings, without end."""
    rng, state = np.random.default_rng(seed), "running" if seed % 2 else "idle"
    while True:
        for _ in range(rng.integers(15, 60)):
            yield state, rng.normal(_LEVELS[state], _NOISE).round(2).tolist()
        state = str(rng.choice(["idle", "straining"])) if state == "running" else "running"
