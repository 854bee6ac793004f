"""The constants that the alarm's results turn on. The scoreboard halves and doubles each."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import Struct

REVIEW = 16  # readings: what changes slowly is brought up to date this often, by the count
SLOW = 0.8  # a channel gets the whole allowance if averaging leaves this share of its variance


class Tuning(Struct):
    window: float  # readings in the averages that are held to a limit
    clip: float  # limits: no reading counts for more, so a glitch cannot raise an alarm
    release: float  # limits: an alarm lasts while the distance is past this
    hold: float  # readings that an alarm outlasts its cause, at first
    noise: float  # a limit is this many times the usual distance,
    wander: float  # plus this many times the usual level,
    headroom: float  # or this many times the furthest lasting excursion in training
    allowance: float  # standard deviations, added to a slow channel's limit at first
    doubt: float  # and for good, since its mean and spread stay those of the training
    settling: float  # readings in range, over which the allowance goes
    upset: float  # the share of an alarm's offset that is allowed for after it
    warming: float  # in a warm-up, a limit is this many times as far as its centre has moved
    drift: float  # limits
    stuck: float  # longest runs
    margin: float  # of a remembered range: a notice needs that much more
    creep: float  # the share of a smaller excess that an average's range takes in a reading
    forgetting: float  # the share of a range lost at each end while the readings grow e-fold


TUNING = Tuning(
    window=10,
    clip=2,
    release=0.7,
    hold=4,
    noise=1.2,
    wander=3.65,
    headroom=1.25,
    allowance=60,
    doubt=4,
    settling=2048,
    upset=0.1,
    warming=10,
    drift=4,
    stuck=10,
    margin=0.08,
    creep=0.03,
    forgetting=0.015,
)


def least_limit() -> float:
    """In standard deviations: the limit that Gaussian noise gets. No smaller shift is an alarm."""
    averaged = (2 * TUNING.get("window") - 1) ** -0.5
    return float(0.8 * (TUNING.get("noise") + TUNING.get("wander") * averaged))
