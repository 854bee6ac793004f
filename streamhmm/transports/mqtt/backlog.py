"""Finds where the messages that waited for us end, and the live ones begin. No I/O.

No packet says so. But a broker sends its queue at once, up to a window of unacknowledged messages.
So the queue is taken in rounds: a ping, all that comes, and only then the acknowledgements. It is
empty once a round is not as full as the last, or a message comes although none was acknowledged.
"""

from math import inf

# How many messages may await their acknowledgement. Mosquitto's own window is 20, and it drops
# what does not fit the 1,000 queued behind that.
WINDOW = 20_000
# Some brokers answer a ping ahead of their queue. They get this long to start, and are then heard
# out for as long as they send faster than one message in `_BURST` seconds.
_GRACE, _BURST = 0.25, 0.001
# Live messages can fill a small window too, but more slowly than a queue does.
_SLOW_ROUNDS, _SLOWER, _NOISE = 8, 4, 0.005
_SILENCE, _LONGEST = 5.0, 120.0  # seconds for a ping's answer, and for everything


class Backlog:
    def __init__(self, now: float, *, in_order: bool | None) -> None:
        """`in_order`: whether the broker answers a ping behind its queue; None to find out."""
        self.in_order = in_order
        self.over = False
        self.has_had_a_round = False
        self._end = now + _LONGEST
        self._window: int | None = None
        self._fastest, self._slow_rounds = inf, 0
        self.start_round(now)

    @property
    def flooded(self) -> bool:
        """Whether the round was cut short, so that nothing is learned by withholding."""
        return self._count >= WINDOW

    def start_round(self, now: float) -> None:
        """All is acknowledged, and a ping has been sent."""
        self.in_round, self._answered, self._count = True, False, 0
        self._start = self._latest = now
        self._deadline = now + _SILENCE

    def arrived(self, count: int, now: float) -> None:
        """The messages have waited, unless they came between rounds and it is then `over`."""
        if not self.in_round:
            self.over |= not self.flooded or now > self._end
            return
        self._count, self._latest = self._count + count, now
        more = min(count * _BURST, _GRACE) if self._answered else _SILENCE
        self._deadline = max(self._deadline, now + more)
        self.check(now)

    def interrupt(self) -> None:
        """Go on with a new round once all is acknowledged, whatever comes until then."""
        self.in_round, self.over, self._count, self._window = False, False, WINDOW, None
        self.has_had_a_round = True

    def answered(self, now: float) -> None:
        """The round's ping has its answer."""
        if self.in_order is None:  # in a later round, messages can be ahead by chance
            self.in_order = self._count > 0
        self._answered, self._deadline = True, now + (0 if self.in_order else _GRACE)
        self.check(now)

    def check(self, now: float) -> None:
        """End the round, if it is full or its time is up."""
        count = self._count
        full = count >= WINDOW or (self._answered and count == self._window)
        if not self.in_round or not (full or now >= self._deadline):
            return
        seconds, self.has_had_a_round = self._latest - self._start, True
        slow = seconds > _SLOWER * self._fastest + _NOISE and not self.in_order
        self._fastest = min(self._fastest, seconds)
        self._slow_rounds = self._slow_rounds + 1 if slow else 0
        more = full or (count > 0 and self._window is None)
        self.over = not more or self._slow_rounds >= _SLOW_ROUNDS or now > self._end
        self.in_round, self._window = False, count if count < WINDOW else None
