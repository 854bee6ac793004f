"""Keeps messages in order where a broker sends new ones ahead of those that it still owes. No I/O.

NATS sends what was in flight at a kill only when its `ack_wait` has run out, and newer messages
meanwhile. Its ids count up from 1 until all is acknowledged, so they show what is missing.
"""

import zlib
from collections.abc import Mapping
from typing import Any

from streamhmm.transports.mqtt.packets import DUP, IDS, Publishes

_LONGEST = 65.0  # seconds: twice NATS's default

Row = tuple[int, bytes, bytes, bytes]  # of `Publishes`


class Gaps:
    def __init__(self, taken: Mapping[bytes, int], newest: int, *, reuses_ids: bool) -> None:
        """`taken`: the receipts of earlier connections. `newest`: the last id that counted."""
        self.closed = False  # nothing more is missing on this connection
        self.held: dict[int, Row] = {}
        self._taken, self._successor = taken, newest % IDS + 1
        # A broker that reuses ids may have started anew, and have come as far as that again.
        self._next = None if reuses_ids else self._successor
        self._deadline = 0.0

    def sort(self, run: Publishes | None, now: float) -> Publishes | None:
        """The messages that can be taken now, in the order in which they were published."""
        ready: list[Row] = []
        for row in zip(*run, strict=True) if run else ():
            flags, id_, topic, payload = row
            number = int.from_bytes(id_)
            if self.closed or not id_:
                ready.append(row)
            elif flags & DUP and self._taken.get(id_) == zlib.crc32(payload, zlib.crc32(topic)):
                ready.append(row)
                if number % IDS + 1 == self._successor:
                    self._release(self._next or self._successor, ready)
            elif number not in self.held:
                goes_on = flags & DUP and number == self._successor and not self.held
                self._deadline = self._deadline if self.held else now + _LONGEST
                self.held[number] = row
                if number in (1, self._next) or (goes_on and not self._next):
                    self._release(number, ready)
            elif number == next(iter(self.held)):  # a whole `ack_wait` has brought all there is
                self._give_up(ready)
        if self.held and now > self._deadline:
            self._give_up(ready)
        columns: list[Any] = [list(column) for column in zip(*ready, strict=True)]
        return Publishes(*columns) if ready else None

    def _release(self, number: int, ready: list[Row]) -> None:
        """All before this one has been taken."""
        while row := self.held.pop(number, None):
            ready.append(row)
            number = number % IDS + 1
            self.closed = not (row[0] & DUP or self.held)
        self._next = number

    def _give_up(self, ready: list[Row]) -> None:
        start = next(iter(self.held)) - IDS // 2
        ready += [self.held[n] for n in sorted(self.held, key=lambda n: (n - start) % IDS)]
        self.held, self.closed = {}, True
