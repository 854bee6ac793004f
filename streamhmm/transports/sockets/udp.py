"""A UDP port, whose datagrams each hold JSON lines or msgpack."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from streamhmm.formats.events import Event, Messages, Rejection
from streamhmm.formats.messages.framing import framing_of
from streamhmm.transports.sockets.ports import bind, port_named
from streamhmm.transports.source import Inbox, Source

_DATAGRAM_BYTES = 1 << 16
_BUFFER_BYTES = 4 << 20  # nothing slows a sender, so a burst must fit the system's buffer
_EVENTS_A_TURN = 256


class UdpSource(Source):
    def __init__(self, url: str) -> None:
        self._address = port_named(url)
        self.name = str(self._address)

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        bound, self.name = bind(self._address, socket.SOCK_DGRAM)
        with bound:
            bound.setblocking(False)
            with suppress(OSError):  # more than the system allows
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
            ready()
            while True:
                first = await asyncio.get_running_loop().sock_recvfrom(bound, _DATAGRAM_BYTES)
                events = _events(*first)
                with suppress(BlockingIOError):
                    while len(events) < _EVENTS_A_TURN:
                        events += _events(*bound.recvfrom(_DATAGRAM_BYTES))
                await inbox.put(events)
                await asyncio.sleep(0)  # under a flood, neither call above has to wait


def _events(datagram: bytes, sender: tuple[str, int]) -> list[Event]:
    framing, host, arrival = framing_of(datagram), sender[0], time.time()
    payloads: list[bytes] = []
    try:
        for chunk in (datagram, b""):
            payloads.extend(framing.feed(chunk))
    except ValueError as error:
        return [Messages(payloads, host, arrival), Rejection(host, str(error), datagram)]
    return [Messages(payloads or [b""], host, arrival)]
