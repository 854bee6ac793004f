"""Keeps messages in order where a broker sends new ones ahead of those that it still owes. No I/O.

NATS sends what was in flight at a kill only when its `ack_wait` has run out, and newer messages
meanwhile. Its ids count up from 1 until all is acknowledged, so they show what is missing, but for
what was published as the connection ended: that follows the rest closely, under new ids.
"""

import zlib
from collections.abc import Mapping
from typing import Any

from streamhmm.transports.mqtt.crossings import LONGEST_WAIT
from streamhmm.transports.mqtt.packets import DUP, IDS, Publishes

_LINGER = 0.25  # seconds that those under new ids get, once a gap is filled

Row = tuple[int, bytes, bytes, bytes]  # of `Publishes`


class Gaps:
    def __init__(self, taken: Mapping[bytes, int], newest: int, *, reuses_ids: bool) -> None:
        """`taken`: the receipts of earlier connections. `newest`: the last id that counted."""
        self.closed = False  # nothing more is missing on this connection
        self._ahead: dict[int, Row] = {}  # of a gap
        self._due: list[Row] = []  # with no gap before them
        self._taken, self._successor = taken, newest % IDS + 1
        self._seen: dict[int, int] = {}  # the checksums on this connection
        # A broker that reuses ids may have started anew, and have come as far as that again.
        self._next = None if reuses_ids else self._successor
        self._deadline = self._linger_ends = 0.0

    @property
    def holding(self) -> bool:
        return bool(self._ahead or self._due)

    def sort(self, run: Publishes | None, now: float) -> Publishes | None:
        """The messages that can be taken now, in the order in which they were published."""
        ready: list[Row] = []
        if not self.holding:
            self._deadline = now + LONGEST_WAIT
        for row in zip(*run, strict=True) if run else ():
            flags, id_, topic, payload = row
            number, checksum = int.from_bytes(id_), zlib.crc32(payload, zlib.crc32(topic))
            if self.closed or not id_:
                ready.append(row)
                continue
            if flags & DUP and self._seen.get(number) == checksum:
                # A whole `ack_wait` has brought all there is.
                ready += [*self._give_up(), row]
                continue
            self._seen[number] = checksum
            if self._ahead and flags & DUP:
                self._linger_ends = now + _LINGER
            if flags & DUP and self._taken.get(id_) == checksum:
                ready.append(row)
                if number % IDS + 1 == self._successor:
                    self._follow(self._next or self._successor)
            else:
                goes_on = flags & DUP and number == self._successor and not self._ahead
                self._ahead[number] = row
                if number in (1, self._next) or (goes_on and not self._next):
                    self._follow(number)
        if self.holding and now > self._deadline:
            ready += self._give_up()
        elif self._due and not self._ahead and now >= self._linger_ends:
            ready += self._release()
        columns: list[Any] = [list(column) for column in zip(*ready, strict=True)]
        return Publishes(*columns) if ready else None

    def _follow(self, number: int) -> None:
        """All before this one has come."""
        while row := self._ahead.pop(number, None):
            self._due.append(row)
            number = number % IDS + 1
        self._next = number

    def _release(self) -> list[Row]:
        """What is flagged was meant for an earlier connection, so it is older than the rest."""
        rows, self._due = sorted(self._due, key=lambda row: not row[0] & DUP), []
        self.closed = not rows[-1][0] & DUP
        return rows

    def _give_up(self) -> list[Row]:
        start = next(iter(self._ahead), 0) - IDS // 2
        order = sorted(self._ahead, key=lambda number: (number - start) % IDS)
        self._due += map(self._ahead.pop, order)
        rows, self.closed = self._release() if self._due else [], True
        return rows
