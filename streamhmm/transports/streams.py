"""Messages that come as one stream of bytes."""

import time
from collections.abc import Awaitable, Callable

from streamhmm.formats.events import Event, Messages, Rejection
from streamhmm.formats.messages.framing import framing_of
from streamhmm.transports.source import Inbox

_CHUNK_BYTES = 1 << 16


async def relay(
    read: Callable[[int], Awaitable[bytes]], origin: str, inbox: Inbox, *, stamped: bool = True
) -> None:
    """Put the stream's messages in the inbox, until it ends or is damaged."""
    framing, sending, finite = None, True, None if stamped else origin
    while sending:
        payloads: list[bytes] = []
        events: list[Event] = []
        try:
            chunk = await read(_CHUNK_BYTES)
            sending, framing = bool(chunk), framing or framing_of(chunk)
            payloads.extend(framing.feed(chunk))
        except (ValueError, OSError) as error:
            sending = False
            events.append(Rejection(origin, f"{error}; the rest of this stream is not read"))
        if payloads:
            events.insert(0, Messages(payloads, origin, time.time(), stamped=stamped, input=finite))
        await inbox.put(events)
