"""Serves an application from a thread of its own, so that the sources' loop never waits for it."""

import asyncio
import logging
import socket
import threading
from asyncio import run_coroutine_threadsafe
from collections.abc import Iterator
from contextlib import closing, contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

log = logging.getLogger(__name__)
# A client is told what was wrong with its request, and must not be able to fill the log.
log.addFilter(lambda entry: not isinstance((entry.exc_info or [0, 0])[1], HttpProcessingError))

_SHUTDOWN_SECONDS = 0.2
_LINE_BYTES = 16_384  # the longest key takes 12,288 in an address, and so in a Referer header


@contextmanager
def serving(app: web.Application, listener: socket.socket) -> Iterator[None]:
    server = web.AppRunner(
        app,
        logger=log,
        access_log=None,
        shutdown_timeout=_SHUTDOWN_SECONDS,
        max_line_size=_LINE_BYTES,
        max_field_size=_LINE_BYTES,
    )
    with closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, name="streamhmm-http", daemon=True)
        thread.start()
        try:
            run_coroutine_threadsafe(server.setup(), loop).result()
            run_coroutine_threadsafe(web.SockSite(server, listener).start(), loop).result()
            yield
        finally:
            run_coroutine_threadsafe(server.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
