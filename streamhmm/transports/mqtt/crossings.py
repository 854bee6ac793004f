"""Which messages may come again although they are acknowledged. No I/O.

A repeat can cross its acknowledgement, and NATS then gives it a new id, so that only its flag and
its content show it. But NATS also flags first copies, which may equal a message just taken:
- for one `ack_wait` after a reconnection, those that it had meant for the last connection;
- at any time, those that it put off because several filters had filled their common window.

Time tells the two apart, since nothing is sent again that was acknowledged promptly. A stall or a
slow network would hide from our own clock, so pings give the bound: what follows a ping's answer
was sent after that ping.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from math import inf
from time import monotonic

from streamhmm.transports.mqtt.backlog import WINDOW
from streamhmm.transports.mqtt.receipts import checksums_on
from streamhmm.transports.mqtt.retained import MAX_TOPICS

# Seconds. They allow for an `ack_wait` from 1 s to twice NATS's default.
PROMPT, LONGEST_WAIT = 0.5, 65.0
PING_SECONDS = 0.1
_LAG = 5.0  # seconds for which a busy broker may not act on an acknowledgement that it has read


class Recent:
    """The latest keys, at least `WINDOW` of them, each until its time is up."""

    def __init__(self) -> None:
        self._new: dict[Hashable, float] = {}
        self._old: dict[Hashable, float] = {}
        self._count = 0

    def add(self, keys: Iterable[Hashable], until: float = inf) -> None:
        if self._count >= WINDOW:
            self._old, self._new, self._count = self._new, {}, 0
        self._new |= (more := dict.fromkeys(keys, until))
        self._count += len(more)

    def __contains__(self, key: Hashable) -> bool:
        return (self._new.get(key) or self._old.get(key, -inf)) > monotonic()


class Crossings:
    """On one connection. Messages are known by the page of their receipts."""

    def __init__(self, *, reconnected: bool, crowded: bool) -> None:
        """The two causes of flagged first copies."""
        self._crowded = crowded
        self.acknowledged = 0  # the latest page
        self.recent = Recent()  # the checksums of settled pages that were suspect
        self._sent_after = monotonic()  # of whatever comes now
        self._doubt_ends = self._sent_after + LONGEST_WAIT if reconnected else -inf
        self._ping: tuple[int, float] | None = None  # the number and time of an unanswered one
        self._pages_sent_after: dict[int, float] = {}
        # After a stall, repeats come mixed with what was put off. Where a topic is known to say
        # the same again, it is better to count such a value twice than to drop a windowful.
        self.repetitive: set[bytes] = set()
        self._counted = Recent()

    @property
    def doubtful(self) -> bool:
        """Whether what was meant for an earlier connection may yet come."""
        return monotonic() < self._doubt_ends

    @property
    def _timed(self) -> bool:
        return self._crowded or self.doubtful

    def end_doubt(self) -> None:
        """A whole `ack_wait` has passed."""
        self._doubt_ends = -inf

    def keep_time(self, ping: Callable[[], int]) -> None:
        """Call it after each read, and every `PING_SECONDS` while `doubtful`."""
        if (
            self._timed
            and not self._ping
            and (now := monotonic()) >= self._sent_after + PING_SECONDS
        ):
            self._ping = ping(), now

    def answered(self, pongs: int, *, holding: bool) -> None:
        """`holding`: whether messages that came before this answer have yet to be taken."""
        if self._ping and pongs >= self._ping[0]:
            self._sent_after, self._ping = self._sent_after if holding else self._ping[1], None

    def took(self, page: int, topics: Sequence[bytes], checksums: Sequence[int]) -> None:
        """With the messages that count."""
        if self._timed:
            self._pages_sent_after.setdefault(page, self._sent_after)
        if self._crowded and len(self.repetitive) < MAX_TOPICS:
            times = Counter(checksums)
            again = (times[each] > 1 or each in self._counted for each in checksums)
            self.repetitive.update(compress(topics, again))
            self._counted.add(times)

    def is_suspect(self, page: int) -> bool:
        """Of a page that is not yet settled."""
        prompt = self._timed and monotonic() < self._pages_sent_after.get(page, -inf) + PROMPT
        return page <= self.acknowledged and not prompt

    def settled(self, pages: Mapping[int, bytes]) -> None:
        until = monotonic() + _LAG if self._timed else inf
        for number, page in pages.items():
            if self.is_suspect(number):
                self.recent.add(checksums_on(page), until)
            self._pages_sent_after.pop(number, None)
