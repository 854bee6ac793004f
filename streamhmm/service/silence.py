"""When a sensor has given no value for far longer than is usual for it."""

from math import inf, isnan, nan
from typing import NamedTuple, Self

from msgspec import Struct

from streamhmm.model.hmm import HMM
from streamhmm.service.holding import MOST_STEPS

FACTOR = 10  # times the usual silence
MOST_BLANKS = 20  # readings in a row with every channel missing
_LEAST_SECONDS, _UNKNOWN_SECONDS = 10.0, 86_400.0
_MEMORY = 50  # a long silence stays usual for this many times its length
_STAYS, _LONGEST_STAY, _UNKNOWN_STAY = 5, 2000, 100  # a count of stays, then two in steps


class Patience(NamedTuple):
    """Bounds, in seconds, on the silence after which a sensor is stale."""

    first: float  # while nothing is known of the sensor's pace
    least: float
    most: float

    @classmethod
    def of(cls, model: HMM | None, every: float | None = None, lag: int = 0) -> Self:
        interval = model.interval if model else None
        if every is None:
            least = max(_LEAST_SECONDS, FACTOR * (interval or 0))
            return cls(least if interval else _UNKNOWN_SECONDS, least, inf)
        # A device that reports only on change may be silent for as long as a state lasts,
        # and its last change must have the time to come through the lag.
        stay = min(float(model.expected_stay().max()), _LONGEST_STAY) if model else _UNKNOWN_STAY
        least = max(_LEAST_SECONDS, _STAYS * stay * (interval or every), (2 * lag + FACTOR) * every)
        most = MOST_STEPS * every
        return cls(min(least, most), min(least, most), most)


class Silence(Struct):
    """Times are on the sensor's own clock."""

    since: float = nan  # when it last gave a value
    usual: float = 0.0  # its longest recent silence, or 0 if unknown
    blanks: int = 0
    stale: bool = False

    def deadline(self, patience: Patience) -> float:
        first, least, most = patience
        return self.since + (min(max(least, FACTOR * self.usual), most) if self.usual else first)

    def hear_value(self, time: float, patience: Patience) -> None:
        gap = time - self.since
        if gap > self.usual:
            # An outage says little of the pace: it counts only as far as it was waited out.
            self.usual = min(time, self.deadline(patience)) - self.since
        elif gap > 0:
            self.usual = max(gap, self.usual - gap / _MEMORY)
        self.since, self.blanks, self.stale = self.since if isnan(time) else time, 0, False

    def hear_blank(self, time: float) -> None:
        self.blanks += 1
        if isnan(self.since) or time < self.since:  # the first reading, or a clock set back
            self.since = time
