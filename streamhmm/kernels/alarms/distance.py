"""A signal that stays far from its centre, or swings widely about it. With z its clipped deviation,

    distance += (|z| - distance) / window    and    level += (z - level) / window.

It is off when the distance passes 1. The level tells a shift from a spread. Just short of 1
the clip is lower, so that a glitch cannot finish what noise began.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import DRIFT, LEVEL, PATTERN, SPREAD
from streamhmm.kernels.alarms.stage import Alarm
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    Floats,
    Lanes,
    absolute,
    kernel,
    load,
    maximum,
    minimum,
    ramp,
    store,
    where,
)

NUDGE = 1e-100  # keeps the averages of a constant channel from sinking into slow subnormals
NEAR, NEAR_CLIP = 0.8, 1.4  # limits
ONE_SIDED = 0.6  # of the distance: a smaller level makes it a spread
ALL_ONE_SIDE = 0.95  # and this makes a spread a shift again


@kernel
def average_distance(job: Alarm, row: Floats, deviation: Lanes) -> Lanes:
    """Move both averages, unless the value is missing, and return the distance."""
    level, distance, clip = load(row + job.level), load(row + job.distance), job.tuning.clip
    z = minimum(maximum(deviation + NUDGE, -clip), clip)
    most = where(distance > NEAR, where(distance > 1.0, clip, NEAR_CLIP), clip)
    rate = where(absolute(deviation) >= 0.0, 1.0 / job.tuning.window, 0.0)
    distance += rate * (minimum(absolute(z), most) - distance)
    store(row + job.level, level + rate * (z - level))
    store(row + job.distance, distance)
    return distance


@kernel
def distance_verdict(job: Alarm, block: Block, j: int) -> Lanes:
    row = block.sensor + j
    level, distance, kind = load(row + job.level), load(row + job.distance), load(row + job.kinds)
    share = where(absolute(kind - SPREAD) < 1.0, ALL_ONE_SIDE, ONE_SIDED)
    found = where(absolute(level) > share * distance, float(LEVEL), float(SPREAD))
    found = where(ramp(j) < block.channels, found, float(PATTERN))
    lasting = where(kind > LEVEL, 0.0, where(kind > DRIFT, kind, 0.0))
    return where(distance > 1.0, found, where(distance > job.tuning.release, lasting, 0.0))
