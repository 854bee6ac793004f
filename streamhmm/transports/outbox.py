"""What a network sink has yet to send. The state file keeps it, so a kill loses none of it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from itertools import islice
from math import inf

log = logging.getLogger(__name__)

OUTBOX_BYTES = 64 << 20
_PARCEL_BYTES = 150  # about what Python spends on holding one
_LAST_SECONDS, _WARNING_SECONDS = 5.0, 60.0

Parcel = tuple[str, bytes]  # where it goes, such as a topic, and what it says


class Outbox:
    """The pipeline's thread puts and the sink's takes. Parcels are numbered in order, from 0."""

    def __init__(self, name: str, capacity: int = OUTBOX_BYTES) -> None:
        self.name = name  # the state file knows it by this
        self.first = 0  # the number of the oldest parcel that is not yet delivered
        self.size = 0  # roughly, in bytes
        self.holds_back = True  # whether `put` waits while it is full
        self.draining = False  # whether no more will be put
        self._capacity = capacity
        self._parcels: deque[Parcel] = deque()
        self._changed = threading.Condition()
        self._deadline = inf
        self._failure: Exception | None = None

    def __len__(self) -> int:
        return len(self._parcels)

    @property
    def full(self) -> bool:
        return self.size > self._capacity

    def put(self, parcels: Iterable[Parcel]) -> None:
        """Add them, and then wait while it is full, unless the service is stopping."""
        self.restore(parcels)
        self._wait(
            self._capacity if self.holds_back else inf, "its outbox is full, so all readings wait"
        )

    def restore(self, parcels: Iterable[Parcel]) -> None:
        """Add them without waiting."""
        listed = list(parcels)
        with self._changed:
            self._parcels.extend(listed)
            self.size += _size(listed)
            self._changed.notify_all()

    def peek(self, start: int, most: int, timeout: float = 0.0) -> tuple[int, list[Parcel]]:
        """The undelivered parcels from this number on, and the first one's number. They stay."""
        with self._changed:
            self._changed.wait_for(lambda: self.first + len(self) > max(start, self.first), timeout)
            skipped = max(0, start - self.first)
            if skipped + most < len(self):
                return self.first + skipped, list(islice(self._parcels, skipped, skipped + most))
            newest = list(islice(reversed(self._parcels), max(0, len(self) - skipped)))
            return self.first + skipped, newest[::-1]

    def delivered(self, end: int) -> None:
        """Those before this number have arrived, or have been given up."""
        with self._changed:
            gone = [self._parcels.popleft() for _ in range(end - self.first)]
            self.first += len(gone)
            self.size -= _size(gone)
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        """Nothing can ever be delivered: the next `put` or `drain` raises this."""
        with self._changed:
            self._failure = error
            self._changed.notify_all()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def drain(self) -> None:
        """Wait until it is empty, or only briefly if the service is stopping."""
        self.draining = True
        self._wait(0, "waiting for it to take the last records")

    def hurry(self) -> None:
        """The service is stopping. From any thread."""
        self._deadline = min(self._deadline, time.monotonic() + _LAST_SECONDS)

    def _wait(self, size: float, why: str) -> None:
        warning = time.monotonic() + _LAST_SECONDS
        with self._changed:
            while self.size > size and not self._failure and time.monotonic() < self._deadline:
                self._changed.wait(0.2)
                if time.monotonic() > warning:
                    log.warning("%s: %s", self.name, why)
                    warning += _WARNING_SECONDS
        self.check()


def _size(parcels: list[Parcel]) -> int:
    return sum(len(target) + len(body) + _PARCEL_BYTES for target, body in parcels)
