"""What the commands that run a pipeline share: the event loop, signals and the summary."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from typing import Any

from streamhmm.service.runner import Runner

log = logging.getLogger(__name__)

GRACE_SECONDS = 2.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    # The default loop on Windows cannot watch the socket of the demo's aiomqtt client.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as loop:
        loop.run(main)


async def serve(runner: Runner, grace: float = GRACE_SECONDS) -> None:
    """Run to the end. Ctrl-C or SIGTERM stops cleanly, and a second one ends the process."""
    loop = asyncio.get_running_loop()

    def on_signal(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(runner.stop, grace)

    handlers = {number: signal.signal(number, on_signal) for number in _STOP_SIGNALS}
    try:
        await runner.run()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    pipeline = runner.pipeline
    log.info(
        "%s from %s, %d rejected",
        _counted(pipeline.readings, "reading"),
        _counted(sum(len(route.tracker.keys()) for route in pipeline.routes.values()), "sensor"),
        pipeline.rejections.count,
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
