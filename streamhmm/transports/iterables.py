"""An async iterable of readings, or of messages with a `topic` and a `payload`."""

import asyncio
from collections.abc import AsyncIterable, Callable
from copy import copy
from time import time
from typing import Any

from streamhmm.formats.events import End, Messages
from streamhmm.transports.source import Inbox, Source

_DEFAULT_KEY = "sensor"
_ITEMS_A_TURN, _SECONDS_A_TURN = 4096, 0.01


class IterableSource(Source):
    """Items are handed on together as soon as the iterable has to wait for the next."""

    def __init__(self, items: AsyncIterable[Any], number: int = 1) -> None:
        self.name = "an async iterable" + f" ({number})" * (number > 1)
        self._items = items

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        payloads: list[Any] = []
        topics: list[str] = []
        arrival, loop = 0.0, asyncio.get_running_loop()

        def hand_on() -> None:
            if payloads:
                origins, stamped = topics.copy() or _DEFAULT_KEY, bool(topics)
                inbox.add(
                    [Messages([*payloads], origins, arrival, stamped=stamped, input=self.name)]
                )
                del payloads[:], topics[:]

        ready()
        try:
            async for item in self._items:
                plain = type(item) is dict or not (
                    hasattr(item, "topic") and hasattr(item, "payload")
                )
                if payloads and plain == bool(topics):
                    hand_on()
                if first := not payloads:
                    arrival = time()
                    loop.call_soon(hand_on)
                if plain:  # a copy, since the iterable may fill it with its next reading
                    payloads.append(item.copy() if type(item) is dict else copy(item))
                else:
                    payloads.append(_payload(item.payload))
                    topics.append(str(item.topic))
                if first:
                    await inbox.room()
                elif len(payloads) >= _ITEMS_A_TURN or time() - arrival > _SECONDS_A_TURN:
                    await asyncio.sleep(0)  # the iterable itself may never let other tasks run
        finally:
            hand_on()
        await inbox.put([End(frozenset(), self.name)])


def _payload(payload: Any) -> Any:
    if isinstance(payload, str):
        return payload.encode(errors="backslashreplace")
    return bytes(payload) if isinstance(payload, bytearray | memoryview) else copy(payload)
