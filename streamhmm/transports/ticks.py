"""The clock, as events. The pipeline reads none of its own, so its work can be replayed."""

import asyncio
import time
from collections.abc import Callable

from streamhmm.formats.events import Tick
from streamhmm.transports.source import Inbox

_PERIOD = 0.2
_CATCH_UP = 2.0  # seconds for queued messages to come in before silence is judged


async def tick(due: Callable[[], float], inbox: Inbox) -> None:
    """Put a tick in the inbox whenever the time has passed `due()`, until cancelled."""
    deaf = True
    while True:
        await asyncio.sleep(_CATCH_UP if deaf else _PERIOD)
        before = time.time()
        await inbox.put([])  # while the inbox is full nobody is heard, which is not silence
        now = time.time()
        deaf = now - before > _PERIOD
        if not deaf and now >= due():
            inbox.add([Tick(now)])
