"""An async iterable of readings, or of messages with a `topic` and a `payload`."""

import asyncio
import time
from collections.abc import AsyncIterable, Callable
from copy import copy
from typing import Any

from streamhmm.formats.events import End, Message
from streamhmm.transports.source import Inbox, Source

_DEFAULT_KEY = "sensor"
_ITEMS_A_TURN = 256


class IterableSource(Source):
    name = "an async iterable"

    def __init__(self, items: AsyncIterable[Any]) -> None:
        self._items = items

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        ready()
        count = 0
        async for item in self._items:
            await inbox.put([_message(item)])
            count += 1
            if count % _ITEMS_A_TURN == 0:  # the iterable itself may never let other tasks run
                await asyncio.sleep(0)
        await inbox.put([End()])


def _message(item: Any) -> Message:
    if not (hasattr(item, "topic") and hasattr(item, "payload")):
        # A copy, since the iterable may fill the same array or dict with its next reading.
        return Message(copy(item), _DEFAULT_KEY, time.time(), stamped=False)
    payload = item.payload
    if isinstance(payload, str):
        payload = payload.encode(errors="backslashreplace")
    elif isinstance(payload, bytearray | memoryview):
        payload = bytes(payload)
    return Message(copy(payload), str(item.topic), time.time())
