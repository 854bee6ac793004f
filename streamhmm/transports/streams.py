"""Messages that come as one stream of bytes."""

import time
from collections.abc import Awaitable, Callable

from streamhmm.formats.events import Event, Message, Rejection
from streamhmm.formats.messages.framing import framing_of
from streamhmm.transports.source import Inbox

_CHUNK_BYTES = 1 << 16


async def relay(
    read: Callable[[int], Awaitable[bytes]], origin: str, inbox: Inbox, *, stamped: bool = True
) -> None:
    """Put the stream's messages in the inbox, until it ends or is damaged."""
    framing, sending = None, True
    while sending:
        events: list[Event] = []
        try:
            chunk = await read(_CHUNK_BYTES)
            sending, arrival = bool(chunk), time.time()
            framing = framing or framing_of(chunk)
            for payload in framing.feed(chunk):
                events.append(Message(payload, origin, arrival, None, None, stamped))
        except (ValueError, OSError) as error:
            sending = False
            events.append(Rejection(origin, f"{error}; the rest of this stream is not read"))
        await inbox.put(events)
