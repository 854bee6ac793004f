"""Which acknowledgements may have crossed a repeat on their way to the broker. No I/O.

NATS gives such a repeat a new id, so only its flag and its content show it. But for one `ack_wait`
after a reconnection it also flags first copies, which it had meant for the last connection, and
these may equal a message just taken. Time tells the two apart: nothing is sent again that was
acknowledged promptly. Pings give the bound, since a stall or a slow network would hide it from our
own clock: a message that follows a ping's answer was sent after that ping.
"""

from collections.abc import Callable, Container
from math import inf
from time import monotonic

# Seconds. They allow for an `ack_wait` from 1 s to twice NATS's default.
PROMPT, LONGEST_WAIT = 0.5, 65.0
PING_SECONDS = 0.1


class Crossings:
    """On one connection. Messages are known by the page of their receipts."""

    def __init__(self, *, doubtful: bool) -> None:
        """`doubtful`: whether flagged first copies may come."""
        self.acknowledged = 0  # the latest page
        self._sent_after = monotonic()  # of whatever comes now
        self._doubt_ends = self._sent_after + LONGEST_WAIT if doubtful else -inf
        self._ping: tuple[int, float] | None = None  # the number and time of an unanswered one
        self._spans: dict[int, tuple[float, float]] = {}  # in which a page can have been in flight

    @property
    def doubtful(self) -> bool:
        return monotonic() < self._doubt_ends

    def end_doubt(self) -> None:
        """A whole `ack_wait` has passed."""
        self._doubt_ends = -inf

    def keep_time(self, ping: Callable[[], int]) -> None:
        """Call it every `PING_SECONDS` while `doubtful`, unless messages are held back."""
        if not self._ping and (now := monotonic()) >= self._sent_after + PING_SECONDS:
            self._ping = ping(), now

    def answered(self, pongs: int, *, holding: bool) -> None:
        """`holding`: whether messages that came before this answer have yet to be taken."""
        if self._ping and pongs >= self._ping[0]:
            self._sent_after, self._ping = self._sent_after if holding else self._ping[1], None
            recent = self._sent_after - PROMPT
            self._spans = {page: span for page, span in self._spans.items() if span[1] > recent}

    def took(self, page: int) -> None:
        if self.doubtful:
            self._spans.setdefault(page, (self._sent_after, inf))

    def settled(self, pages: range) -> None:
        """The broker has their acknowledgements."""
        for page in self._spans.keys() & pages:
            self._spans[page] = self._spans[page][0], monotonic()

    def suspects(self) -> Container[int]:
        """The pages whose messages may come again although they are acknowledged."""
        if not self.doubtful:
            return range(self.acknowledged + 1)
        now = monotonic()
        slow = (page for page, (a, b) in self._spans.items() if min(b, now) - a >= PROMPT)
        return {page for page in slow if page <= self.acknowledged}
