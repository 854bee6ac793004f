"""How long a sensor may be silent before it is stale, and its values are held no longer."""

from math import inf
from typing import NamedTuple, Self

from streamhmm.kernels.intake.holding import MOST_STEPS
from streamhmm.kernels.intake.silence import FACTOR, LEAST_SECONDS, UNKNOWN_SECONDS
from streamhmm.model.hmm import HMM

LEAST_STEPS = 500  # where nothing is known of the stays
_STAYS, _LONGEST_STAY = 5, 2000  # a count of stays, and one in steps


class Patience(NamedTuple):
    """Bounds in seconds. Between the last two, it follows the sensor's longest recent silence."""

    first: float  # while nothing is known of the sensor's pace
    least: float
    most: float

    @classmethod
    def of(cls, model: HMM | None, every: float | None = None, lag: int = 0) -> Self:
        interval = model.interval if model else None
        if every is None:
            least = max(LEAST_SECONDS, FACTOR * (interval or 0))
            return cls(least if interval else UNKNOWN_SECONDS, least, inf)
        # A device that reports only on change may be silent for as long as a state lasts.
        if model is None:
            return cls.holding(LEAST_STEPS * every, every, lag)
        stay = min(float(model.expected_stay().max()), _LONGEST_STAY)
        return cls.holding(model.patience or _STAYS * stay * (interval or every), every, lag)

    @classmethod
    def holding(cls, seconds: float, every: float, lag: int = 0) -> Self:
        # Its last change must have the time to come through the lag.
        most = MOST_STEPS * every
        least = min(max(LEAST_SECONDS, seconds, (2 * lag + FACTOR) * every), most)
        return cls(least, least, most)
