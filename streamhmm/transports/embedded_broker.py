"""A small MQTT broker inside this process, for the demo and for tests."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from streamhmm.transports.addresses import LOOPBACK

_SHUTDOWN_SECONDS = 1


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@asynccontextmanager
async def embedded_broker() -> AsyncIterator[int]:
    """Serve on loopback, and yield the port."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise OSError(
            "the embedded broker, amqtt, is not installed: "
            'run pip install ".[demo]" in the streamhmm source folder'
        ) from None
    for name in ("amqtt", "transitions"):  # they warn of every client that comes or goes
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port = free_port()
    anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    listener = {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}
    broker = Broker({"listeners": {"default": listener}, "plugins": anonymous})
    serve = broker.stream_connected

    async def serve_quietly(*streams: object, **listener: object) -> None:
        with suppress(OSError):  # amqtt raises if a client that it refuses has hung up first
            await serve(*streams, **listener)

    broker.stream_connected = serve_quietly
    await broker.start()
    try:
        yield port
    finally:
        # On Python 3.11, amqtt waits for ever for a client whose packet came just as it stopped.
        with suppress(TimeoutError):
            await asyncio.wait_for(broker.shutdown(), _SHUTDOWN_SECONDS)
